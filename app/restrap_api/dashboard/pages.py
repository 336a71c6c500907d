"""Serves the pages. They are static files, and get everything else from the public routes."""

from pathlib import Path

from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

_STATIC = Path(__file__).parent / "static"
# A page is checked on every load, so that an upgrade never mixes old modules with new.
_HEADERS = {"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'"
)
# Trusted Types make the browser refuse any string as markup, so users' text can only be text.
_DASHBOARD = (
    f"{_POLICY}; style-src 'self'; img-src 'self' blob:; require-trusted-types-for 'script'"
)
_DOCS = f"{_POLICY}; style-src 'self' 'unsafe-inline'; img-src 'self' data:"

_router = APIRouter(include_in_schema=False)


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


def install(app: FastAPI) -> None:
    app.include_router(_router)
    app.mount("/static/swagger", _Files(packages=[("fastapi_offline", "static")]))
    app.mount("/static", _Files(directory=_STATIC))


@_router.get("/")
async def home_page() -> Response:
    return _page("home.html", _DASHBOARD)


@_router.get("/jobs/{id}")
async def job_page() -> Response:
    return _page("job.html", _DASHBOARD)


@_router.get("/docs")
async def docs_page() -> Response:
    return _page("docs.html", _DOCS)


def _page(name: str, policy: str) -> Response:
    headers = {"Content-Security-Policy": policy, "Referrer-Policy": "same-origin", **_HEADERS}
    return FileResponse(_STATIC / name, headers=headers)
