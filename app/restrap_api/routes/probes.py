"""Liveness and readiness probes, and Prometheus metrics."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from restrap.jobs.errors import UnavailableError
from restrap.records import Record
from restrap_api.metrics import exposition
from restrap_api.problems import refusals
from restrap_api.service import service_of

router = APIRouter(tags=["Operations"], responses=refusals(403))


class Health(Record):
    """The API is up."""

    status: Literal["ok"] = "ok"
    """Always `ok`."""


class Readiness(Health):
    """A job can run."""

    workers: int
    """The worker processes that are alive."""


@router.get("/healthz")
async def get_health() -> Health:
    """Whether this process is up. It asks nothing of Redis."""
    return Health()


@router.get("/readyz", responses=refusals(503))
def get_readiness(request: Request) -> Readiness:
    """Whether a job can run: Redis and storage have room for it, and a worker is ready."""
    backend = service_of(request).backend
    backend.database.call("probe")
    workers, *_ = backend.database.call("statistics")
    backend.check_storage()
    if not workers:
        raise UnavailableError("No worker is ready. A first start compiles code, which takes time.")
    return Readiness(workers=workers)


@router.get("/metrics", response_class=PlainTextResponse, responses=refusals(401, 503))
def get_metrics(request: Request) -> Response:
    """Prometheus metrics."""
    database = service_of(request).backend.database
    return Response(exposition(database), media_type="text/plain; version=0.0.4; charset=utf-8")
