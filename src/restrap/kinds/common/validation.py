"""Turns pydantic's errors into one sentence that names the field."""

from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from restrap.errors import InputError, suggestion


def explain(error: ValidationError, given: object) -> InputError:
    """The first field at fault. Where a union was tried, the branch that got furthest speaks."""
    faults = [(_path(fault, given), fault) for fault in error.errors()]
    first = faults[0][0]
    path = max((path for path, _ in faults if path[: len(first)] == first), key=len)
    here = [fault for other, fault in faults if other == path]
    telling = [fault for fault in here if not fault["type"].endswith("_type")] or here
    messages = dict.fromkeys(_message(fault) for fault in telling)
    field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return InputError(" Or: ".join(messages), field=field.removeprefix(".") or None)


def _path(fault: ErrorDetails, given: Any) -> tuple[str | int, ...]:
    """The fault's place in the user's own JSON, without the names of union branches."""
    path: list[str | int] = []
    for step in fault["loc"]:
        with suppress(LookupError, TypeError):
            given = given[step]
            path.append(step)
    return (*path, fault["loc"][-1]) if fault["type"] == "missing" else tuple(path)


def _message(fault: ErrorDetails) -> str:
    context = fault.get("ctx", {})
    match fault["type"]:
        case "missing":
            return "this field is required."
        case "union_tag_invalid":
            return _unknown_choice(context["tag"], context["expected_tags"])
        case "union_tag_not_found":
            return f"this object needs the field {context['discriminator']}."
        case "literal_error" if isinstance(fault["input"], str):
            return _unknown_choice(fault["input"], context["expected"])
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return message if message.endswith((".", "?", "…")) else f"{message}."


def _unknown_choice(given: str, expected: str) -> str:
    choices = [choice.strip("'") for choice in expected.replace(" or ", ", ").split(", ")]
    return f"{given[:100]!r} is not a choice here. {suggestion(given, choices)}"
