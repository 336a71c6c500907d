"""Turns a server's problems back into the errors that it raised."""

from collections.abc import Iterator

import httpx
from pydantic import ValidationError

from restrap.errors import InputError, RestrapError
from restrap.jobs.errors import UnavailableError
from restrap.jobs.models import Problem


class UnreachableError(UnavailableError):
    code = "unreachable"
    title = "The server cannot be reached"


class JobCancelledError(RestrapError):
    code = "cancelled"
    title = "The job was cancelled"
    status = 409


def error_of(problem: Problem) -> RestrapError:
    nearest = InputError if problem.status == InputError.status else RestrapError
    sort = next((each for each in _subclasses(RestrapError) if each.code == problem.code), nearest)
    error = sort(problem.detail)  # The detail already starts with the field.
    error.field, error.code, error.status = problem.field, problem.code, problem.status
    return error


def refusal_in(response: httpx.Response) -> RestrapError:
    try:
        return error_of(Problem.model_validate_json(response.content))
    except ValidationError:
        return foreign_answer(response)


def foreign_answer(response: httpx.Response) -> RestrapError:
    """The error for an answer that is not Restrap's, such as a proxy's."""
    error = RestrapError(
        f"{address(response.url)} answered {response.status_code} {response.reason_phrase}, "
        "and not as Restrap does. Check the URL, and any proxy on the way."
    )
    error.status = response.status_code
    return error


def address(url: httpx.URL) -> str:
    """The server's part of a URL, without any password."""
    return f"{url.scheme}://{url.netloc.decode()}"


def _subclasses(sort: type[RestrapError]) -> Iterator[type[RestrapError]]:
    yield sort
    for each in sort.__subclasses__():
        yield from _subclasses(each)
