"""The errors that users see. The API turns each into an RFC 9457 problem."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Self


class RestrapError(Exception):
    """A failure whose `detail` names the cause and says what to do."""

    code = "error"
    title = "Restrap could not do this"
    status = 500

    def __init__(self, detail: str, *, field: str | None = None) -> None:
        super().__init__(f"{field}: {detail}" if field else detail)
        self.field = field

    @property
    def detail(self) -> str:
        return str(self)


class InputError(RestrapError, ValueError):
    """The spec, or the data that it names, cannot give an answer."""

    code = "invalid_input"
    title = "The request cannot be answered as it stands"
    status = 422


class FormulaError(InputError):
    code = "invalid_formula"
    title = "A formula has a mistake"
    problem = ""
    """The sentence alone, without the pointer into the formula."""


class FileError(InputError):
    code = "unreadable_file"
    title = "The file cannot be read as a table"


class LimitError(InputError):
    code = "over_limit"
    title = "The request is past a limit"


class TooLargeError(LimitError):
    code = "too_large"
    title = "The upload is past a limit"
    status = 413


class JobTimeoutError(RestrapError):
    code = "timeout"
    title = "The job ran out of time"
    status = 422

    @classmethod
    def after(cls, seconds: float) -> Self:
        return cls(f"The job ran past {seconds:g} s. Raise `timeout_seconds`, or ask for less.")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists the first few.

    >>> suggestion("Dyas", ["group", "days"])
    "Did you mean 'days'?"
    """
    names = list(known)
    folded = {known_name.casefold(): known_name for known_name in names}
    if near := get_close_matches(name[:100].casefold(), folded, n=1):
        return f"Did you mean {folded[near[0]]!r}?"
    listed = ", ".join(map(repr, names[:12]))
    return f"Choose from {listed}{', …' if len(names) > 12 else '.'}"
