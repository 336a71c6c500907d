"""Chooses the method of a split that does not name one."""

from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationInfo

from restrap.analysis.modelling.splits import AnySplit, SplitSpec
from restrap.analysis.prepare import reach
from restrap.analysis.specs import Prepare
from restrap.errors import InputError

_TELLING_FIELDS = {
    "time": "time_series",
    "window": "time_series",
    "test_size": "time_series",
    "gap": "time_series",
    "test_fraction": "holdout",
    "estimator": "bootstrap",
    "resamples": "bootstrap",
    "column": "predefined",
}


def reads_other_rows(prepare: Prepare, target: str, features: list[str] | None) -> bool:
    """Whether the target or a possible feature has a lag or a lead, which rules out shuffling."""
    return any(
        each.back or each.ahead
        for name, each in reach(prepare).items()
        if features is None or name == target or name in features
    )


def shifts_target(prepare: Prepare, target: str, features: list[str]) -> bool:
    """Whether lags or leads make the target, or read it, and so say when it is known."""
    return any(
        (each.back or each.ahead) and (name == target or target in each.sources)
        for name, each in reach(prepare).items()
        if name == target or name in features
    )


def is_open(split: SplitSpec) -> bool:
    """Whether the split would shuffle single rows, having been told of no group and no time."""
    return getattr(split, "group", "") is None


def _with_method(split: Any, spec: ValidationInfo) -> Any:
    if not isinstance(split, dict) or "method" in split:
        return split
    prepare, target = spec.data.get("prepare", Prepare()), spec.data.get("target", "")
    try:
        in_time = reads_other_rows(prepare, target, spec.data.get("features"))
    except InputError:  # `prepare` is refused later, under its own name.
        in_time = True
    told = next((_TELLING_FIELDS[name] for name in split if name in _TELLING_FIELDS), "auto")
    return {**split, "method": "time_series" if in_time else told}


SplitField = Annotated[AnySplit | None, BeforeValidator(_with_method)]
"""A spec's `split`, whose `method` may be left out. It comes after `target` and `features`."""
