"""`--require`: lets a CI step pass or fail on a result's verdicts."""

import argparse
from typing import TYPE_CHECKING

from restrap.cli.status import Exit, tell
from restrap.errors import InputError, suggestion

if TYPE_CHECKING:
    from restrap.analysis.results import Result
    from restrap.records import Comparison

_FILTERS = ("model", "metric")


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("failing on a verdict")
    group.add_argument(
        "--require",
        choices=("better", "non_inferior"),
        help=f"exit with {Exit.REQUIREMENT_NOT_MET} unless every comparison is at least this good",
    )
    for name in _FILTERS:
        group.add_argument(f"--{name}", metavar="NAME", help=f"require it of this {name} alone")


def check_options(given: argparse.Namespace) -> None:
    """A filter with nothing to filter would look like a gate, and let everything through."""
    for name in _FILTERS:
        if getattr(given, name) is not None and given.require is None:
            raise InputError("this narrows `--require`, so give that too.", field=f"--{name}")


def judge(result: "Result", given: argparse.Namespace) -> Exit:
    if given.require is None:
        return Exit.DONE
    from restrap.analysis.comparing import failures  # `--help` loads no NumPy.

    short = failures(_judged(result, given), given.require)
    for each in short:
        tell(f"{_subject(each)} is {each.verdict}, and {given.require} is required.")
    return Exit.REQUIREMENT_NOT_MET if short else Exit.DONE


def _subject(comparison: "Comparison") -> str:
    subject = f"{comparison.model!r} against {comparison.baseline!r} on {comparison.metric}"
    segment = getattr(comparison, "segment", None)
    return f"{subject}, in {segment}," if segment else subject


def _judged(result: "Result", given: argparse.Namespace) -> "list[Comparison]":
    comparisons: list[Comparison] = getattr(result, "comparisons", [])
    if not comparisons:
        raise InputError(
            "this result has no comparisons to judge. "
            "Use score_predictions or cross_validation, with two models or more.",
            field="--require",
        )
    for name in _FILTERS:
        wanted = getattr(given, name)
        known = dict.fromkeys(getattr(each, name) for each in comparisons)
        if wanted is not None and wanted not in known:
            hint = suggestion(wanted, known)
            raise InputError(f"no comparison is of {wanted!r}. {hint}", field=f"--{name}")
        comparisons = [each for each in comparisons if wanted in (None, getattr(each, name))]
    return comparisons
