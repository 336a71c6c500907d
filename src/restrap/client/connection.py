"""Requests to one server, tried again while it is away or busy.

Every request can be repeated safely: a job is submitted under an Idempotency-Key, a dataset's id
comes from its content, and cancelling or deleting twice does no more than doing it once.
"""

import random
import re
import ssl
import time
import weakref
from collections.abc import Iterator
from itertools import count
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from restrap.client.errors import UnreachableError, address, foreign_answer, refusal_in
from restrap.errors import InputError

Model = TypeVar("Model", bound=BaseModel)

_BUSY = {429, 502, 503, 504}
_TIMEOUT = httpx.Timeout(60, connect=10)
# A server that has never answered is more likely a wrong address than a restart.
_FIRST_CONTACT_SECONDS = 2.0
_NO_PROXY = dict.fromkeys(["all://127.0.0.1", "all://localhost", "all://[::1]"])


class Connection:
    def __init__(self, url: str, api_key: str, retry_seconds: float) -> None:
        base = _checked(url)
        self._http = httpx.Client(
            base_url=base,
            headers=_authorization(api_key),
            timeout=_TIMEOUT,
            mounts=_NO_PROXY,
            # Loading the trusted certificates takes longer than a small job, and HTTP needs none.
            verify=base.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )
        self._retry_seconds = retry_seconds
        self._reached = False
        self.close = weakref.finalize(self, self._http.close)

    def fetch(self, model: type[Model], method: str, path: str, **options: Any) -> Model:
        response = self.send(method, path, **options)
        try:
            return model.model_validate_json(response.content)
        except ValidationError:
            raise foreign_answer(response) from None

    def send(self, method: str, path: str, **options: Any) -> httpx.Response:
        pauses = _pauses()
        first_failure = None
        while True:
            outcome = self._attempt(method, path, options)
            if isinstance(outcome, httpx.Response) and outcome.status_code not in _BUSY:
                break
            first_failure = first_failure or time.monotonic()
            pause = max(next(pauses), _retry_after(outcome))
            if time.monotonic() + pause > first_failure + self._patience():
                break
            time.sleep(pause)
        return self._accepted(outcome, repeated_delete=method == "DELETE" and bool(first_failure))

    def _attempt(
        self, method: str, path: str, options: dict[str, Any]
    ) -> httpx.Response | httpx.RequestError:
        try:
            response = self._http.request(method, path, **options)
        except httpx.RequestError as error:
            self._reached |= not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            return error
        self._reached = True
        return response

    def _patience(self) -> float:
        return min(self._retry_seconds, float("inf") if self._reached else _FIRST_CONTACT_SECONDS)

    def _accepted(
        self, outcome: httpx.Response | httpx.RequestError, *, repeated_delete: bool
    ) -> httpx.Response:
        if isinstance(outcome, httpx.RequestError):
            raise UnreachableError(
                f"{address(self._http.base_url)} cannot be reached: {outcome}. "
                "Check the URL, and that the server is running."
            ) from outcome
        # The attempt whose answer was lost may have done the deleting.
        if outcome.is_success or (repeated_delete and outcome.status_code == 404):
            return outcome
        raise refusal_in(outcome)


def _checked(url: str) -> httpx.URL:
    try:
        base = httpx.URL(url)
    except httpx.InvalidURL:
        base = httpx.URL()
    if base.scheme not in ("http", "https") or not base.host:
        raise InputError("give the server's address, such as http://127.0.0.1:8000.", field="url")
    return base


def _authorization(api_key: str) -> dict[str, str]:
    # Checked here, since the HTTP library's complaint about a header would show the key.
    if not re.fullmatch(r"[!-~]*", api_key):
        raise InputError("a key is ASCII, without spaces or line breaks.", field="api_key")
    return {"Authorization": f"Bearer {api_key}"} if api_key else {}


def _pauses() -> Iterator[float]:
    """Growing, and jittered so that clients do not all come back at once."""
    for attempt in count():
        yield 0.1 * 2 ** min(attempt, 5) * random.uniform(0.5, 1)


def _retry_after(outcome: httpx.Response | httpx.RequestError) -> float:
    asked = outcome.headers.get("Retry-After", "") if isinstance(outcome, httpx.Response) else ""
    return float(asked) if asked.isdecimal() else 0
