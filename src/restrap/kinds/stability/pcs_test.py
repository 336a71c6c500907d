"""The PCS test: the whole analysis, screening included, repeated on null tables.

The real table goes through the very same steps as the others, so under the null its rank among
them is uniform. Each feature is held against the strongest feature of each null table (Westfall and
Young, 1993), and only once the test as a whole has rejected.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from restrap.core.arrays import Array, Floats
from restrap.core.models.problem import as_loss
from restrap.core.stability import spread
from restrap.core.stability.spread import Band
from restrap.core.validation.no_signal import permutation_p_value
from restrap.kinds.stability.fitting import FitOutcome, RivalFit
from restrap.kinds.stability.setup import REAL, StabilitySetup
from restrap.kinds.stability.spec import NullTest
from restrap.records import Histogram, Interval

# p is a ratio, and 1 − confidence is rounded.
_SLACK = 1e-12

_ByHalf = dict[tuple[int, int], list[FitOutcome]]  # By table and half.


class PcsTest:
    """Compares the real table's `PcsTestFit` outcomes with those of the null tables."""

    def __init__(self, setup: StabilitySetup, outcomes: Iterable[FitOutcome]) -> None:
        self._setup = setup
        self._own: _ByHalf = defaultdict(list)
        self._rivals: _ByHalf = defaultdict(list)
        for outcome in outcomes:
            if outcome.failure is None:
                found = self._rivals if isinstance(outcome.fit, RivalFit) else self._own
                found[outcome.fit.table, outcome.fit.half].append(outcome)

    @cached_property
    def scores(self) -> Floats:
        """Each table's mean held-out score."""
        return self._means(lambda outcome: outcome.scores.mean(keepdims=True), 1)[:, 0]

    @cached_property
    def textbook_p_value(self) -> float:
        if np.isnan(self.scores[REAL]):
            return np.nan
        losses = as_loss(self._setup.metric, self.scores)
        return permutation_p_value(losses[REAL], losses[1:])

    @cached_property
    def p_value(self) -> float:
        """In time, the strongest feature's evidence must stand out as well as the score.

        Sliding the features parts their calm spells from the target's, which alone moves a score.
        The evidence is in standard errors, so it does not move.
        """
        if self._setup.rows.units.times is None or np.isnan(self.scores[REAL]):
            return self.textbook_p_value
        strongest = self._evidence.max(axis=1)
        studentised = permutation_p_value(-strongest[REAL], -strongest[1:])
        return float(np.maximum(self.textbook_p_value, studentised))

    @cached_property
    def feature_p_values(self) -> Floats:
        """NaN for a feature that the null leaves alone.

        With real signal, screening keeps richer models than it does on a null table, and these
        give useless features more chances. So each null table also meets the real table's models.
        """
        width, tested = len(self._setup.features), self._setup.null_tables.tested
        own = self._evidence
        rival = self._means(lambda outcome: outcome.evidence, width, rivals=True)[:, tested]
        strongest = np.fmax(own, rival)[1:].max(axis=1)
        found = np.full(width, np.nan)
        found[tested] = [permutation_p_value(-each, -strongest) for each in own[REAL]]
        return np.asarray(np.maximum(found, self.p_value))

    def null_band(self, width: int) -> Band:
        """Each estimate's mean and percentiles over the null tables."""
        values = self._means(lambda outcome: outcome.values, width)[1:]
        ends = spread.percentiles(values, self._setup.spec.percentiles)
        return Band(spread.mean(values, 0), *ends)

    def record(self, *, about_features: bool) -> NullTest:
        setup, null = self._setup, self.scores[1:]
        level = 1 - setup.spec.confidence + _SLACK
        found = np.flatnonzero(about_features and self.feature_p_values <= level)
        low, high = spread.percentiles(null[:, None], setup.spec.percentiles)[:, 0]
        return NullTest(
            statistic=self.scores[REAL],
            p_value=self.p_value,
            textbook_p_value=self.textbook_p_value,
            rejected=self.p_value <= level,
            significant=[setup.features[place] for place in found],
            repeats=setup.spec.null_repeats,
            null_interval=perturbation_interval(setup, low, high),
            histogram=Histogram.of(null, bins=20),
        )

    @cached_property
    def _evidence(self) -> Floats:
        """(tables, tested features)."""
        found = self._means(lambda outcome: outcome.evidence, len(self._setup.features))
        return found[:, self._setup.null_tables.tested]

    def _means(
        self, pick: Callable[[FitOutcome], Array | None], width: int, *, rivals: bool = False
    ) -> Floats:
        """(tables, width): the mean over each table's halves of the mean over their models."""
        means = np.full((1 + self._setup.spec.null_repeats, 2, width), np.nan)
        for table, half in np.ndindex(means.shape[:2]):
            # There are no rival fits where they would only repeat the table's own.
            outcomes = (rivals and self._rivals[table, half]) or self._own[table, half]
            if outcomes:
                counts = [len(outcome.fit.models) for outcome in outcomes]
                by_model = np.repeat(np.array([pick(each) for each in outcomes]), counts, axis=0)
                means[table, half] = spread.mean(by_model, 0)
        return spread.mean(means, 1)


def perturbation_interval(setup: StabilitySetup, low: float, high: float) -> Interval:
    first, last = setup.spec.percentiles
    return Interval(method="perturbation", level=(last - first) / 100, low=low, high=high)
