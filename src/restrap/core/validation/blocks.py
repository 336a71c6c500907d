"""Blocks of rows or of periods, which stand in for folds in the corrected t."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Floats, Ints
from restrap.core.models.problem import LearningProblem, Prediction
from restrap.core.models.scoring import mean_defined, rows_needed, score_rows, score_squared_errors
from restrap.core.streams import stream

_BLOCKS = 50
_BLOCKS_IN_TIME = 10
# A block this long can be scored by itself, which is much quicker than leaving it out.
_LONG_BLOCK = 40
_HISTORIES = 100


def in_blocks(scores: Floats) -> Floats:
    """The mean scores of runs of periods, since neighbouring short periods are correlated."""
    if scores.shape[-1] <= _BLOCKS_IN_TIME:
        return scores
    runs = np.array_split(scores, _BLOCKS_IN_TIME, axis=-1)
    return np.stack([mean_defined(run) for run in runs], axis=-1)


@dataclass(frozen=True)
class PooledBlocks:
    """Stands in for folds, where a metric is computed once, on pooled predictions.

    The tested rows are put in blocks that keep groups whole and are consecutive in time.
    """

    problem: LearningProblem
    rows: Ints
    seed: int

    def scores(self, metric: Metric, made: Prediction) -> Floats:
        """One model's value in each block. They vary as the scores of folds would.

        They are the jackknife's pseudo-values less a constant: for a mean, the blocks' own means.
        """
        problem, truth, long = self.problem, self.problem.target[self.rows], self._long
        if long is not None and self._suits(metric, long.shape[1]):
            return score_rows(problem, metric, truth[long], made.take(long))
        if metric.rests_on == "squared_error":  # Sums by block spare a pass for each.
            centred = truth - truth.mean()
            variances = self._means_without(centred**2) - self._means_without(centred) ** 2
            errors = self._means_without(np.square(truth - made.values))
            return (1 - errors.size) * score_squared_errors(
                metric, errors, variances.clip(0) ** 0.5
            )
        blocks, step = np.arange(self._labels.max() + 1)[:, None], max(1, 2**21 // truth.size)
        masks = (
            self._labels != blocks[start : start + step] for start in range(0, len(blocks), step)
        )
        without = [score_rows(problem, metric, truth, made, kept) for kept in masks]
        return (1 - len(blocks)) * np.concatenate(without)

    def histories(self, metric: Metric, made: Prediction) -> Floats:
        """One model's value on new series of the same length, by the circular block bootstrap.

        A drawdown rests on one stretch of the rows, so leaving out blocks does not show its error.
        """
        size, truth, found = self.rows.size, self.problem.target[self.rows], []
        length, step = math.isqrt(size), max(1, 2**20 // size)
        starts = stream(self.seed, "histories").integers(
            size, size=(_HISTORIES, size // length + 1)
        )
        for some in np.split(starts, range(step, _HISTORIES, step)):
            drawn = (some[..., None] + np.arange(length)).reshape(len(some), -1)[:, :size] % size
            found.append(score_rows(self.problem, metric, truth[drawn], made.take(drawn)))
        return np.concatenate(found)

    def overlap(self, trained: float) -> float:
        """The term for shared training rows, as if the blocks were folds."""
        blocks = _BLOCKS if self._long is not None else int(self._labels.max()) + 1
        return min(self.rows.size / trained, 1) / max(blocks - 1, 1)

    def _suits(self, metric: Metric, length: int) -> bool:
        """Whether blocks may be scored alone. Those of a pooled formula have no other way."""
        if metric.always_pooled:
            return True
        return length >= rows_needed(metric, self.problem.target, self.problem.units)

    def _means_without(self, values: Floats) -> Floats:
        """For each block, the mean over all the other rows."""
        sums, counts = np.bincount(self._labels, values), np.bincount(self._labels)
        # Subtracting from the total would lose digits to an outlier.
        others = 1 - np.eye(sums.size)
        return np.asarray(others @ sums / (others @ counts))

    @cached_property
    def _long(self) -> Ints | None:
        units, length = self.problem.units, self.rows.size // _BLOCKS
        independent = units.groups is None and units.times is None
        repeated = np.bincount(self.rows).max() > 1
        if not independent or repeated or self.problem.classes or length < _LONG_BLOCK:
            return None
        order = stream(self.seed, "blocks").permutation(self.rows.size)
        return order[: length * _BLOCKS].reshape(_BLOCKS, length)

    @cached_property
    def _labels(self) -> Ints:
        units = self.problem.units.take(self.rows)
        if units.times is not None:
            count = units.time_count
            return np.asarray(units.times * min(count, _BLOCKS_IN_TIME) // count)
        return units.by_row(stream(self.seed, "blocks").permutation(units.count) % _BLOCKS)
