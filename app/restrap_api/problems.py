"""Every refusal is an RFC 9457 problem."""

import logging
import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, cast

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from redis import RedisError, ResponseError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from restrap.analysis.specs import explain
from restrap.errors import InputError, RestrapError
from restrap.jobs.database import explained
from restrap.jobs.errors import InternalError
from restrap.jobs.models import Problem

MEDIA_TYPE = "application/problem+json"

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "1"},
}
_MEANINGS = {
    401: "The server has keys, and the request carries none of them.",
    403: "The server has no keys, and the `Host` or `Origin` is not local.",
    404: "You have nothing by this name.",
    409: "The job has not succeeded.",
    413: "The body is past a limit.",
    422: "The request cannot be answered. `detail` says why, and what to do.",
    429: "Too many of your jobs are unfinished. Try again after `Retry-After` seconds.",
    503: "Redis or storage is out of reach. Try again after `Retry-After` seconds.",
    507: "The server's disk is full.",
}

log = logging.getLogger(__name__)


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`, for the statuses that it can refuse with."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": _MEANINGS[status], "content": content} for status in statuses}


def problem_response(error: RestrapError, headers: Mapping[str, str] | None = None) -> Response:
    body = Problem.of(error).model_dump_json()
    return Response(body, error.status, headers or _HEADERS.get(error.status), MEDIA_TYPE)


def install(app: FastAPI) -> None:
    known = (RestrapError, RedisError, RequestValidationError, HTTPException, ClientDisconnect)
    for kind in (*known, Exception):
        app.add_exception_handler(kind, _handle)


async def _handle(request: Request, error: Exception) -> Response:
    if isinstance(error, RestrapError) and error.status >= 500 and error.__cause__:
        log.warning(error.detail, extra={"cause": str(error.__cause__)})
    headers = error.headers if isinstance(error, HTTPException) else None
    return problem_response(_translated(request, error), headers)


def _translated(request: Request, error: Exception) -> RestrapError:
    match error:
        case RestrapError():
            return error
        case RedisError():
            if isinstance(error, ResponseError):
                log.error("Redis refused a command: %s", error)
            return explained(error)
        case RequestValidationError():
            given = {"query": dict(request.query_params), "header": request.headers}
            refusal = explain(cast(ValidationError, error), given)
            # People know the option by its own name. `field` still says where it was sent.
            refusal.args = (re.sub(r"^query(\.|: )", "", refusal.detail),)
            return refusal
        case HTTPException():
            return _routing_error(request, HTTPStatus(error.status_code))
        case ClientDisconnect():
            return InputError("The connection closed before the whole body had come.")
    return InternalError.logged()


def _routing_error(request: Request, status: HTTPStatus) -> RestrapError:
    route = f"{request.method} {request.scope['path'][:200]}"
    error = RestrapError(f"{route}: {status.phrase.lower()}. /docs lists the routes.")
    error.status, error.title, error.code = status.value, status.phrase, status.name.lower()
    return error
