"""Standard errors, intervals and tests for a cross-validated score."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np
from scipy.special import stdtr, stdtrit

from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Array, Floats, Ints
from restrap.core.models.problem import LearningProblem, Prediction, mean_defined, score_rows
from restrap.core.streams import stream

# Set by simulation: the least that keeps coverage for ten rows with skewed errors.
_UNSEEN = 8.0
# Also by simulation: with no signal, the corrected t alone rejects equal AUCs 7% of the time.
_RANKING_ALLOWANCE = 1.2
# Likewise: the few rows of a rare class carry a difference in probabilities' losses, and skew it.
_RARE = 6.0
# Squared errors with a larger relative variance than this, which is that of exponential errors, are
# heavy-tailed. The stretch of their interval, and its limit, were also set by simulation.
_HEAVY = 8.0
_MOST_STRETCH = 1.6
_BLOCKS = 50
_BLOCKS_IN_TIME = 10
# A block this long can be scored by itself, which is much quicker than leaving it out.
_LONG_BLOCK = 40
_SAMPLED_ROWS = 1000
_LEAST_SAMPLED = 20
_MOST_SHIFTS = 10
_STEP = 1e-3


@dataclass(frozen=True)
class Uncertainty:
    """Standard errors and their degrees of freedom: of one score, or of many pairs' differences."""

    std_error: Floats
    df: Floats

    @classmethod
    def corrected(cls, scores: Floats, overlap: float) -> Self:
        """Nadeau and Bengio's (2003) corrected resampled t, from J folds along the last axis.

        Folds share training rows, so their mean has the variance (1/J + overlap)·s², where
        `overlap` is the test rows over the training rows.
        """
        folds = (~np.isnan(scores)).sum(axis=-1)
        folds = np.where(folds > 1, folds, np.nan)
        centred = scores - (np.nansum(scores, axis=-1) / folds)[..., None]
        variance = np.nansum(centred**2, axis=-1) / (folds - 1)
        return cls(np.sqrt((1 / folds + overlap) * variance), folds - 1)

    def unshrunk(self, overlap: float) -> "Uncertainty":
        """As if J were one round of folds: repeats add no rows, so they cannot add certainty."""
        folds, one_round = self.df + 1, max(1 / overlap + 1, 10)
        growth = (1 / np.minimum(folds, one_round) + overlap) / (1 / folds + overlap)
        return Uncertainty(self.std_error * np.sqrt(growth), self.df)

    @classmethod
    def conservative(cls, gaps: Floats) -> Self:
        """Their conservative Z, from the gaps between the same score on disjoint halves."""
        return cls(np.sqrt(mean_defined(gaps**2) / 2), (~np.isnan(gaps)).sum(axis=-1, dtype=float))

    def plus(self, *errors: Floats | float) -> "Uncertainty":
        """With further independent errors."""
        return Uncertainty(reduce(np.hypot, errors, self.std_error), self.df)

    def of_difference(self, metric: Metric, least: Floats, class_counts: Ints) -> "Uncertainty":
        error = self.std_error * _allowance(metric)
        if metric.reads == "probability":
            common = class_counts.max()
            error *= 1 + np.clip(_RARE / (class_counts.sum() - common) - _RARE / common, 0, 1)
        return Uncertainty(np.maximum(error, least), self.df)

    def no_surer_than(self, p_value: float, difference: Floats) -> "Uncertainty":
        """Widened, if need be, so that each difference's p-value is at least the one given."""
        too_sure = self.p_value(difference) < p_value
        least = np.abs(difference / t_quantile(self.df, min(p_value, 0.5) / 2))
        return Uncertainty(np.maximum(self.std_error, np.where(too_sure, least, 0)), self.df)

    def quantile(self, level: float) -> Floats:
        return t_quantile(self.df, (1 + level) / 2)

    def p_value(self, difference: Floats) -> Floats:
        """Two-sided. With no spread at all, it is the chance that every fold agrees in sign."""
        flat = self.std_error == 0
        by_t = 2 * stdtr(self.df, -np.abs(difference) / np.where(flat, 1, self.std_error))
        return np.where(flat & (difference != 0), 0.5**self.df, by_t)


def t_quantile(df: Floats, probability: float) -> Floats:
    """Each takes microseconds, and half a million pairs may share a few degrees of freedom."""
    if np.size(df) == 1:
        return np.asarray(stdtrit(df, probability))
    distinct, places = np.unique_inverse(df)
    return np.asarray(stdtrit(distinct, probability)[places])


def chance_error(metric: Metric, value: float, trials: float) -> float:
    """The least standard error of a rate that may be no better than chance; 0 for any other score.

    With no signal, what sets a fold apart misleads the model trained on the others. So the folds
    agree on a score below chance, and hide an error of twice the binomial variance.
    """
    low, high = metric.bounds
    rate = (value - low) / (high - low) if metric.scale == "binomial" else math.nan
    if not (0 < rate < 0.5 if metric.higher_is_better else 0.5 < rate < 1):
        return 0.0
    return _allowance(metric) * (high - low) * math.sqrt(2 * rate * (1 - rate) / trials)


def score_interval(
    metric: Metric,
    bounds: tuple[float, float],
    value: float,
    uncertainty: Uncertainty,
    level: float,
    trials: float,
) -> tuple[float, float]:
    """A t interval on a scale where the score's error hardly depends on its size.

    A loss takes the log of its distance from perfect, with room on the bad side for the rare large
    errors that few `trials`, or a heavy tail, tend to hide. A rate takes Wilson's interval, for the
    number of trials that its standard error implies, but never more than `trials`. A score with no
    perfect value stays on its own scale.
    """
    low, high = bounds
    error, quantile = float(uncertainty.std_error), float(uncertainty.quantile(level))
    if math.isnan(value) or math.isnan(error):
        return math.nan, math.nan
    if metric.scale == "linear":
        return max(value - quantile * error, low), min(value + quantile * error, high)
    if metric.scale == "binomial":
        span, error = high - low, max(error, chance_error(metric, value, trials))
        ends = _wilson(min(max((value - low) / span, 0), 1), error / span, quantile, trials)
        return low + span * ends[0], low + span * ends[1]
    loss = high - value if metric.higher_is_better else value - low
    factor = math.exp(min(quantile * error / loss, 50)) if loss > 0 else 1.0
    power = 1 if metric.squared else 2
    unseen = math.exp(_UNSEEN / trials / power)
    if metric.reads == "value" and loss > 0:
        # The correction for shared training rows about doubles the variance.
        relative_variance = trials * min(power * error / loss, 1e6) ** 2 / 2
        unseen *= factor ** (min(max((relative_variance / _HEAVY) ** 0.33, 1), _MOST_STRETCH) - 1)
    if metric.higher_is_better:
        return high - loss * factor * unseen, high - loss / factor
    return low + loss / factor, min(low + loss * factor * unseen, high)


def _allowance(metric: Metric) -> float:
    return _RANKING_ALLOWANCE if metric.of_ranks else 1.0


def _wilson(rate: float, error: float, quantile: float, trials: float) -> tuple[float, float]:
    if error > 0 and 0 < rate < 1:
        trials = min(trials, rate * (1 - rate) / error**2)
    pull = quantile**2 / trials
    centre, half = rate + pull / 2, math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low, high = (centre - half) / (1 + pull), (centre + half) / (1 + pull)
    return min(max(low, 0), rate), max(min(high, 1), rate)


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

    @cached_property
    def _sample(self) -> Ints:
        """Places in `rows`, evenly spaced within each class. A rare class keeps them all."""
        truth, classes = self.problem.target[self.rows], self.problem.classes
        most = max(_SAMPLED_ROWS // classes, _LEAST_SAMPLED)
        members = (np.flatnonzero(truth == code) for code in range(classes))
        return np.concatenate([each[:: each.size // most + 1] for each in members])

    @cached_property
    def _weights(self) -> Floats:
        """The sample's weights as it stands, and then after each shift.

        Many classes share shifts, with random signs so that their cross terms cancel on average.
        """
        codes, truth = np.arange(self.problem.classes), self.problem.target[self.rows[self._sample]]
        counts = np.bincount(self.problem.target, minlength=codes.size)
        relative_errors = np.sqrt(design_effects(self.problem) / counts)  # Poisson's, if ungrouped.
        shifts = np.zeros((1 + min(codes.size, _MOST_SHIFTS), codes.size))
        signs = stream(self.seed, "class shares").choice([-1, 1], codes.size)
        shifts[1 + codes % _MOST_SHIFTS, codes] = signs * relative_errors * _STEP
        sampled = np.maximum(np.bincount(truth, minlength=codes.size), 1)
        return np.asarray((counts / sampled * (1 + shifts))[:, truth])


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
