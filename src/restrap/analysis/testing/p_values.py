"""Reads p-values off a null distribution, and raises them to what the safeguards allow."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from restrap.analysis.chunks import Outcome
from restrap.analysis.resampling.design import CompleteCases
from restrap.analysis.testing.models import Alternative, HypothesisResult, HypothesisSpec
from restrap.core.arrays import Floats
from restrap.core.permutations.p_value import monte_carlo_p_value
from restrap.records import Histogram, Notice

_NOTABLY_MORE = 2
_RAISED = Notice(
    code="p_raised",
    message=(
        "Allowing for unequal spreads, skew and few rows, the evidence is weaker than "
        "`textbook_p_value` says, so `p_value` is larger."
    ),
)


@dataclass(frozen=True)
class Safeguard:
    """The least that each tail may be, by a method that assumes less than the textbook's does."""

    less: float
    greater: float
    notice: Notice | None = None
    resamples: int = 0
    """How many random draws the tails come from."""

    def folded(self) -> Self:
        """For a statistic without its sign, of which either tail is a large value."""
        return replace(self, less=0.0, greater=min(2 * min(self.less, self.greater), 1.0))


@dataclass(frozen=True)
class NullDistribution:
    observed: float
    values: Floats
    tolerance: float
    """A value this close to the observed one is a tie, and counts in both tails."""
    exact: bool = False

    @property
    def centre(self) -> float:
        finite = self.values[np.isfinite(self.values)]
        return float(finite.mean()) if finite.size else self.observed

    @property
    def smaller_tail(self) -> float:
        return _tail(self._textbook, "two_sided")

    def outcome(
        self,
        result: type[HypothesisResult],
        usable: CompleteCases,
        spec: HypothesisSpec[Any],
        safeguards: Sequence[Safeguard],
    ) -> Outcome:
        alternative = spec.alternative or "two_sided"
        bounds = [self._textbook, *safeguards]
        less = max(bounds, key=lambda each: each.less)
        greater = max(bounds, key=lambda each: each.greater)
        tail = _tail(Safeguard(less.less, greater.greater), alternative)
        draws = (greater if tail == greater.greater else less).resamples
        sides = 2 if alternative == "two_sided" else 1
        p, textbook = min(sides * tail, 1.0), min(sides * _tail(self._textbook, alternative), 1.0)
        level = round(1 - spec.confidence, 12)
        notices = list(dict.fromkeys(each.notice for each in safeguards if each.notice))
        if not notices and (p > _NOTABLY_MORE * textbook or textbook <= level < p):
            notices.append(_RAISED)
        fields = {
            "rows_used": usable.table.height,
            "rows_dropped": usable.dropped,
            "warnings": [*usable.notices(), *notices, *self._notices(tail, sides, level)],
            "statistic": self.observed,
            "alternative": alternative,
            "p_value": p,
            "textbook_p_value": textbook,
            "p_less": less.less,
            "p_greater": greater.greater,
            "significant": p <= level,
            "level": level,
            "exact": self.exact,
            "resamples": self.values.size,
            "monte_carlo_error": sides * math.sqrt(tail * (1 - tail) / draws) if draws else 0.0,
            "histogram": Histogram.of(self.values),
        }
        tables = {"replicates": lambda: pl.DataFrame({"statistic": self.values}, nan_to_null=True)}
        return Outcome(result.model_validate(fields), tables)

    @cached_property
    def _defined(self) -> Floats:
        return self.values[~np.isnan(self.values)]

    @cached_property
    def _textbook(self) -> Safeguard:
        gaps, count = self._defined - self.observed, self._defined.size
        hits = (int(np.count_nonzero(side * gaps >= -self.tolerance)) for side in (-1, 1))
        less, greater = (
            max(each, 1) / max(count, 1) if self.exact else monte_carlo_p_value(each, count)
            for each in hits
        )
        return Safeguard(less, greater, resamples=0 if self.exact else max(count, 1))

    def _notices(self, tail: float, sides: int, alpha: float) -> Iterator[Notice]:
        count = self._defined.size
        if lost := self.values.size - count:
            message = f"The statistic is undefined in {lost:,} resamples, which are left out."
            yield Notice(code="undefined_resamples", message=message)
        if (np.abs(self._defined - self.observed) <= self.tolerance).all():
            message = "The statistic is the same in every resample, so the test can show nothing."
            yield Notice(code="no_variation", message=message)
        elif self.exact and sides / count > alpha:
            message = f"With only {count} arrangements, p can never fall below {sides / count:.3g}."
            yield Notice(code="few_arrangements", message=message)
        if not self.exact and tail <= 1 / (count + 1):
            message = f"No resample was as extreme, so p is at its floor for {count:,} resamples."
            yield Notice(code="p_floor", message=message)


def _tail(tails: Safeguard, alternative: Alternative) -> float:
    if alternative == "less":
        return tails.less
    return tails.greater if alternative == "greater" else min(tails.less, tails.greater)
