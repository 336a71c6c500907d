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
from restrap.core.validation.no_signal import permutation_p_value
from restrap.kinds.stability.records import NullTest
from restrap.kinds.stability.study import REAL, Study
from restrap.kinds.stability.trials import Reading, Stage
from restrap.records import Histogram, Interval

# p is a ratio, and 1 − confidence is rounded.
_SLACK = 1e-12


class NullComparison:
    def __init__(self, study: Study, readings: Iterable[Reading]) -> None:
        assert study.spec.null
        self._study, self._repeats = study, study.spec.null.repeats or 0
        self._readings: dict[tuple[Stage, int, int], list[Reading]] = defaultdict(list)
        for reading in readings:
            if reading.failure is None:
                trial = reading.trial
                self._readings[trial.stage, trial.world, trial.half].append(reading)

    @cached_property
    def scores(self) -> Floats:
        return self._means(lambda reading: reading.scores.mean(keepdims=True), 1)[:, 0]

    @cached_property
    def textbook_p_value(self) -> float:
        if np.isnan(self.scores[REAL]):
            return np.nan
        losses = as_loss(self._study.metric, self.scores)
        return permutation_p_value(losses[REAL], losses[1:])

    @cached_property
    def p_value(self) -> float:
        """In time, the strongest feature's evidence must stand out as well as the score.

        Sliding the features parts their calm spells from the target's, which alone moves a score.
        The evidence is in standard errors, so it does not move.
        """
        if self._study.layout.units.times is None or np.isnan(self.scores[REAL]):
            return self.textbook_p_value
        strongest = self._evidence.max(axis=1)
        studentised = permutation_p_value(-strongest[REAL], -strongest[1:])
        return float(np.maximum(self.textbook_p_value, studentised))

    @cached_property
    def feature_p_values(self) -> Floats:
        """NaN for a feature that the null leaves alone.

        With real signal, screening keeps richer models than it does on a null table, and these
        give useless features more probabilities. So each null table also meets the real table's models.
        """
        width, tested = len(self._study.features), self._study.null_tables.tested
        own = self._evidence
        rival = self._means(lambda reading: reading.evidence, width, "rival")[:, tested]
        strongest = np.fmax(own, rival)[1:].max(axis=1)
        found = np.full(width, np.nan)
        found[tested] = [permutation_p_value(-each, -strongest) for each in own[REAL]]
        return np.asarray(np.maximum(found, self.p_value))

    def null_bands(self, width: int) -> Floats:
        """Each estimate's mean and percentiles over the null tables."""
        values = self._means(lambda reading: reading.values, width)[1:]
        ends = spread.percentiles(values, self._study.spec.percentiles)
        return np.vstack([spread.mean(values, 0), ends])

    def record(self, *, about_features: bool) -> NullTest:
        study, null = self._study, self.scores[1:]
        level = 1 - study.spec.confidence + _SLACK
        found = np.flatnonzero(about_features and self.feature_p_values <= level)
        low, high = spread.percentiles(null[:, None], study.spec.percentiles)[:, 0]
        return NullTest(
            statistic=self.scores[REAL],
            p_value=self.p_value,
            textbook_p_value=self.textbook_p_value,
            rejected=self.p_value <= level,
            significant=[study.features[place] for place in found],
            repeats=self._repeats,
            null_interval=perturbation_interval(study, low, high),
            histogram=Histogram.of(null, bins=20),
        )

    @cached_property
    def _evidence(self) -> Floats:
        """By table, for each feature that the null cuts loose."""
        found = self._means(lambda reading: reading.evidence, len(self._study.features))
        return found[:, self._study.null_tables.tested]

    def _means(
        self, pick: Callable[[Reading], Array | None], width: int, stage: Stage = "test"
    ) -> Floats:
        """A line per table: the mean over its halves of the mean over their fits."""
        means = np.full((1 + self._repeats, 2, width), np.nan)
        for world, half in np.ndindex(means.shape[:2]):
            # There are no rival trials where they would only repeat the table's own.
            readings = self._readings[stage, world, half] or self._readings["test", world, half]
            if readings:
                counts = [len(reading.trial.models) for reading in readings]
                lines = np.repeat(np.array([pick(each) for each in readings]), counts, axis=0)
                means[world, half] = spread.mean(lines, 0)
        return spread.mean(means, 1)


def perturbation_interval(study: Study, low: float, high: float) -> Interval:
    first, last = study.spec.percentiles
    return Interval(method="perturbation", level=(last - first) / 100, low=low, high=high)
