"""Turns a statistic's replicates into an estimate, with the warnings that go with it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from restrap.analysis.resampling.bootstrap import Bootstrapped, in_segment
from restrap.core.intervals.choice import Method, choose
from restrap.records import Estimate, Interval, Notice

_MOST_NOTICES_OF_A_CODE = 20
_FEWEST_REPLICATES = 10
_LOST_WITH_ONE_UNIT = 0.3  # A resample lacks any given unit about 37% of the time.


@dataclass(frozen=True)
class Estimated:
    estimate: Estimate
    method: Method | None
    notices: list[Notice]


def estimated(replicated: Bootstrapped, name: str, asked: str, level: float) -> Estimated:
    evidence = replicated.evidence
    name = in_segment(name, replicated.segment)
    if cause := _why_undefined(replicated):
        estimate = unknown(name, evidence.value, level)
        return Estimated(estimate, None, [Notice(code="undefined", message=f"{name} {cause}")])
    method = choose(asked, evidence, level)
    interval = interval_of(method, level)
    estimate = Estimate(
        name=name, value=evidence.value, std_error=evidence.std_error, interval=interval
    )
    return Estimated(
        estimate, method, [*replicated.notices(name), *_caveats(name, asked, method, interval)]
    )


def unknown(name: str, value: float | None, level: float) -> Estimate:
    """An estimate whose error cannot be told."""
    interval = Interval(method="none", level=level, low=None, high=None)
    return Estimate(name=name, value=value, std_error=None, interval=interval)


def interval_of(method: Method, level: float) -> Interval:
    low, high = method.ends(level).tolist()
    return Interval(method=method.name, level=level, low=low, high=high)


def trimmed(notices: Iterable[Notice]) -> list[Notice]:
    """Without repeats, and with no more than a screenful of any one code."""
    by_code: dict[str, list[Notice]] = {}
    for notice in dict.fromkeys(notices):
        by_code.setdefault(notice.code, []).append(notice)
    kept = []
    for code, alike in by_code.items():
        kept += alike[:_MOST_NOTICES_OF_A_CODE]
        if (more := len(alike) - _MOST_NOTICES_OF_A_CODE) > 0:
            kept.append(Notice(code=code, message=f"There are {more:,} more warnings like these."))
    return kept


def _why_undefined(replicated: Bootstrapped) -> str | None:
    if replicated.statistic.refusal:
        return f"is undefined: {replicated.statistic.refusal}"
    if math.isnan(replicated.evidence.value):
        return (
            "is undefined on these rows: a column may be constant, a class or group may have no "
            "rows, there may be too few rows, or it may take the log of 0 or less."
        )
    if not replicated.resamplable:
        return "has no interval, since one row or cluster leaves nothing to resample."
    if replicated.resampler.refusal:
        return f"has no interval. {replicated.resampler.refusal}"
    if replicated.evidence.replicates.size < _FEWEST_REPLICATES:
        return "has no interval, since it is undefined in nearly every resample."
    exact = replicated.evidence.binomial or replicated.evidence.order is not None
    if replicated.undefined_share > _LOST_WITH_ONE_UNIT and not exact:
        return (
            f"has no interval. It is undefined in {replicated.undefined_share:.0%} of resamples, "
            "so it hangs on a group or level of one row or cluster, whose variation is unknown."
        )
    return None


def _caveats(name: str, asked: str, method: Method, interval: Interval) -> Iterable[Notice]:
    if asked not in ("auto", method.name):
        message = f"The {asked} interval is undefined for {name}, so {method.name} is used."
        yield Notice(code="interval_fallback", message=message)
    if not method.evidence.varies:
        message = (
            f"{name} is the same in every resample, so its standard error of 0 proves nothing."
        )
        yield Notice(code="no_variation", message=message)
    if interval.low is None or interval.high is None:
        message = f"There are too few rows to bound {name} on both sides at this confidence."
        yield Notice(code="unbounded", message=message)
