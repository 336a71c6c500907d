"""Reads p-values off a null distribution."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from restrap.core.arrays import Floats
from restrap.kinds.common.results import Histogram, Notice
from restrap.kinds.common.work import Outcome
from restrap.kinds.resampling.design import Usable
from restrap.kinds.testing.models import HypothesisResult, HypothesisSpec


@dataclass(frozen=True)
class NullDistribution:
    observed: float
    values: Floats
    tolerance: float
    """A value this close to the observed one is a tie, and counts in both tails."""
    exact: bool = False
    least_tail: float = 0.0
    """The chance, which no resample can show, that a sample has no variation by luck alone."""

    def outcome(
        self, result: type[HypothesisResult], usable: Usable, spec: HypothesisSpec[Any]
    ) -> Outcome:
        alternative = spec.alternative or "two_sided"
        tails = {"less": self._tail(-1), "greater": self._tail(1)}
        tail = tails.get(alternative, min(tails.values()))
        sides = 2 if alternative == "two_sided" else 1
        spread = sides * math.sqrt(tail * (1 - tail) / max(self._defined.size, 1))
        level = round(1 - spec.confidence, 12)
        fields = {
            "rows_used": usable.table.height,
            "rows_dropped": usable.dropped,
            "warnings": [*usable.notices(), *self._notices(tail, sides, level)],
            "statistic": self.observed,
            "alternative": alternative,
            "p_value": min(sides * tail, 1.0),
            "p_less": tails["less"],
            "p_greater": tails["greater"],
            "significant": sides * tail <= level,
            "level": level,
            "exact": self.exact,
            "resamples": self.values.size,
            "monte_carlo_error": 0.0 if self.exact else spread,
            "histogram": Histogram.of(self.values),
        }
        tables = {"replicates": lambda: pl.DataFrame({"statistic": self.values}, nan_to_null=True)}
        return Outcome(result.model_validate(fields), tables)

    @cached_property
    def _defined(self) -> Floats:
        return self.values[~np.isnan(self.values)]

    def _tail(self, side: int) -> float:
        """Random draws count the observed table as one more (Phipson and Smyth, 2010)."""
        hits = int(np.count_nonzero(side * (self._defined - self.observed) >= -self.tolerance))
        if self.exact:
            return max(hits, 1) / max(self._defined.size, 1)
        return max((hits + 1) / (self._defined.size + 1), self.least_tail)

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
        if tail == self.least_tail:
            message = "One sample never varies, so p is the chance of that in the pooled rows."
            yield Notice(code="no_variation", message=message)
        elif not self.exact and tail <= 1 / (count + 1):
            message = f"No resample was as extreme, so p is at its floor for {count:,} resamples."
            yield Notice(code="p_floor", message=message)
