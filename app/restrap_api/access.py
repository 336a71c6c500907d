"""Authentication: middleware that checks each request's key or origin, and names its owner."""

from functools import lru_cache
from hashlib import sha256
from urllib.parse import urlsplit

from fastapi import Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from restrap.jobs.errors import ForbiddenError, UnauthorizedError
from restrap.jobs.settings import Settings, is_loopback
from restrap_api.problems import problem_response

# Other pages hold nobody's data, and a browser has to load them before it can send a key.
KEYED = ("/v1", "/metrics")
_KEYLESS_OWNER = "local"


class AccessControl:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._origins = settings.origins
        # Looked up by hash, so that the time taken says nothing of a secret.
        self._owners = {_hashed(secret): owner for secret, owner in settings.owners.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                self._admit(scope)
            except (ForbiddenError, UnauthorizedError) as error:
                return await problem_response(error)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _admit(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        if not self._owners:
            self._require_local(headers.get("host", ""), headers.get("origin"))
            scope["owner"] = _KEYLESS_OWNER
        elif scope["path"].startswith(KEYED):
            scope["owner"] = self._owner(headers.get("authorization", ""))

    def _owner(self, authorization: str) -> str:
        scheme, _, secret = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise UnauthorizedError("Send your key in the header `Authorization: Bearer SECRET`.")
        if (owner := self._owners.get(_hashed(secret.strip()))) is None:
            raise UnauthorizedError("The key is not known. Send the secret alone, not its owner.")
        return owner

    def _require_local(self, host: str, origin: str | None) -> None:
        """Without keys, a web page could otherwise reach the service through its user's browser."""
        if not _names_this_machine(host):
            raise ForbiddenError(
                "With no keys, Restrap answers only at localhost. "
                "Use that name, or set RESTRAP_API_KEYS on the server.",
                field="Host",
            )
        if origin not in (None, f"http://{host}", f"https://{host}", *self._origins):
            raise ForbiddenError(
                "pages from this origin are not allowed. Add it to RESTRAP_CORS_ORIGINS.",
                field="Origin",
            )


def owner_of(request: Request) -> str:
    owner: str = request.scope["owner"]
    return owner


@lru_cache(maxsize=16)
def _names_this_machine(host: str) -> bool:
    try:
        return "@" not in host and is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _hashed(secret: str) -> bytes:
    return sha256(secret.encode()).digest()
