"""What the corrected t needs beyond the folds' scores: blocks in their place, and class shares."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Array, Floats, Ints
from restrap.core.models.learner import likeliest
from restrap.core.models.problem import LearningProblem, Prediction, mean_defined, score_rows
from restrap.core.streams import stream

_BLOCKS = 50
_BLOCKS_IN_TIME = 10
# A block this long can be scored by itself, which is much quicker than leaving it out.
_LONG_BLOCK = 40
_HISTORIES = 100
_SAMPLED_ROWS = 1000
_LEAST_SAMPLED = 20
_MOST_SHIFTS = 10
_STEP = 1e-3
_LABEL_STEP = 3.0  # Labels change in jumps, which only a long step finds.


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
        problem, truth = self.problem, self._truth
        if self._long is not None:
            return score_rows(problem, metric, truth, made.take(self._long))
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

    @cached_property
    def _truth(self) -> Array:
        return self.problem.target[self.rows if self._long is None else self.rows[self._long]]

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


@dataclass(frozen=True)
class ClassShares:
    """The error that stratified folds hide.

    Every such fold has the table's own shares of the classes, so the folds' scores cannot show that
    another table would have other shares. With a rare class, that is most of a score's error.
    """

    problem: LearningProblem
    rows: Ints
    """The rows that were predicted, which may repeat."""
    seed: int

    def effects(self, metric: Metric, made: Prediction) -> Floats:
        """How far each model's score moves as each class's count moves by one standard error.

        By the delta method, the squares along the last axis add up to the hidden variance.
        """
        truth, kept = self.problem.target[self.rows[self._sample]], made.take(self._sample)
        scores = score_rows(self.problem, metric, truth, kept[:, None], self._weights)
        return np.nan_to_num((scores[:, 1:] - scores[:, :1]) / _STEP)

    def effects_on_labels(self, metric: Metric, made: Prediction) -> Floats:
        """The same, through the fits, whose errors all the folds share.

        A class that is commoner in training is called more often, since by Bayes' rule its odds
        rise as its count does. So is a rare class, by a fit whose probabilities spread wider.
        """
        truth, kept = self.problem.target[self.rows[self._sample]], made.take(self._sample)
        assert kept.probabilities is not None
        odds, usual, weights = kept.probabilities, likeliest(kept.probabilities), self._weights[0]

        def score(moved: Floats) -> Floats:
            # A model with a rule of its own keeps the labels that its odds do not explain.
            called = np.where(kept.values == usual, likeliest(moved), kept.values)
            return score_rows(self.problem, metric, truth, replace(kept, values=called), weights)

        shares = weights / weights.sum()
        spread = odds - (odds @ shares)[..., None]
        size = np.sqrt(np.square(spread).sum(axis=-2) @ shares) + 1e-300
        wider = spread * (self._spread_error / size)[:, None, None]
        steps = (_LABEL_STEP, -_LABEL_STEP)
        moved = [odds + step * wider for step in steps]
        moved += [
            odds * np.exp(step * each)[:, None] for step in steps for each in self._shifts[1:]
        ]
        changes = np.column_stack(list(map(score, moved))) - score(odds)[:, None]
        return np.nan_to_num(changes / (_LABEL_STEP * math.sqrt(len(steps))))

    @cached_property
    def _spread_error(self) -> float:
        """One parameter's error in the probabilities, as a root mean square."""
        shares = np.bincount(self.problem.target) / self.problem.target.size
        variance = shares * (1 - shares) @ design_effects(self.problem) / (shares.size - 1)
        return math.sqrt(variance / self.problem.target.size)

    @cached_property
    def _sample(self) -> Ints:
        """Places in `rows`, evenly spaced within each class. A rare class keeps them all."""
        truth, classes = self.problem.target[self.rows], self.problem.classes
        most = max(_SAMPLED_ROWS // classes, _LEAST_SAMPLED)
        members = (np.flatnonzero(truth == code) for code in range(classes))
        return np.concatenate([each[:: each.size // most + 1] for each in members])

    @cached_property
    def _shifts(self) -> Floats:
        """(shifts, classes): the relative change in each count. The first line has none.

        Many classes share shifts, with random signs so that their cross terms cancel on average.
        """
        codes = np.arange(self.problem.classes)
        counts = np.bincount(self.problem.target, minlength=codes.size)
        relative_errors = np.sqrt(design_effects(self.problem) / counts)  # Poisson's, if ungrouped.
        shifts = np.zeros((1 + min(codes.size, _MOST_SHIFTS), codes.size))
        signs = stream(self.seed, "class shares").choice([-1, 1], codes.size)
        shifts[1 + codes % _MOST_SHIFTS, codes] = signs * relative_errors
        return shifts

    @cached_property
    def _weights(self) -> Floats:
        """The sample's weights as it stands, and then after a small step along each shift."""
        classes, truth = self.problem.classes, self.problem.target[self.rows[self._sample]]
        counts = np.bincount(self.problem.target, minlength=classes)
        sampled = np.maximum(np.bincount(truth, minlength=classes), 1)
        return np.asarray((counts / sampled * (1 + self._shifts * _STEP))[:, truth])


def design_effects(problem: LearningProblem) -> Floats:
    """For each class, the variance of its count, over what independent rows would give (Kish)."""
    units, classes = problem.units, problem.classes
    if units.groups is None:
        return np.ones(classes)
    cells = units.groups * classes + problem.target
    held = np.bincount(cells, minlength=units.count * classes).reshape(-1, classes)
    shares = held.sum(axis=0) / units.size
    squares = ((held - held.sum(axis=1, keepdims=True) * shares) ** 2).sum(axis=0)
    return np.asarray(squares / (units.size * shares * (1 - shares)))
