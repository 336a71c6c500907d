"""Intervals and tests for a cross-validated score."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtr, stdtrit

from restrap.core.aggregates.catalog import Metric
from restrap.core.arrays import Floats, Ints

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
_UNSQUARED = ("rmse", "mae", "mape", "brier", "log_loss")


@dataclass(frozen=True)
class Uncertainty:
    std_error: float
    df: float

    @classmethod
    def corrected(cls, scores: Floats, overlap: float) -> Self:
        """Nadeau and Bengio's (2003) corrected resampled t, from the scores of J folds.

        Folds share training rows, so their mean has the variance (1/J + overlap)·s², where
        `overlap` is the test rows over the training rows.
        """
        scores = scores[~np.isnan(scores)]
        if scores.size < 2:
            return cls(math.nan, math.nan)
        return cls(math.sqrt((1 / scores.size + overlap) * scores.var(ddof=1)), scores.size - 1)

    def unshrunk(self, overlap: float) -> "Uncertainty":
        """As if J were one round of folds: repeats add no rows, so they cannot add certainty."""
        folds, one_round = self.df + 1, max(1 / overlap + 1, 10)
        growth = (1 / min(folds, one_round) + overlap) / (1 / folds + overlap)
        return Uncertainty(self.std_error * math.sqrt(growth), self.df)

    @classmethod
    def conservative(cls, gaps: Floats) -> Self:
        """Their conservative Z, from the gaps between the same score on disjoint halves."""
        gaps = gaps[~np.isnan(gaps)]
        return cls(math.sqrt((gaps**2).mean() / 2) if gaps.size else math.nan, gaps.size)

    def plus(self, *errors: float) -> "Uncertainty":
        """With further independent errors."""
        return Uncertainty(math.hypot(self.std_error, *errors), self.df)

    def of_difference(self, metric: Metric, least: float, class_counts: Ints) -> "Uncertainty":
        error = self.std_error * _allowance(metric)
        if metric.reads == "probability":
            common = class_counts.max()
            error *= 1 + np.clip(_RARE / (class_counts.sum() - common) - _RARE / common, 0, 1)
        return Uncertainty(float(np.maximum(error, least)), self.df)

    def no_surer_than(self, p_value: float, difference: float) -> "Uncertainty":
        """Widened, if need be, so that this difference's p-value is at least the one given."""
        if not self.p_value(difference) < p_value:
            return self
        quantile = -float(stdtrit(self.df, min(p_value, 0.5) / 2))
        return Uncertainty(max(abs(difference) / quantile, self.std_error), self.df)

    def quantile(self, level: float) -> float:
        return float(stdtrit(self.df, (1 + level) / 2))

    def p_value(self, difference: float) -> float:
        """Two-sided. With no spread at all, it is the chance that every fold agrees in sign."""
        if self.std_error == 0:
            return 1.0 if difference == 0 else 0.5**self.df
        return float(2 * stdtr(self.df, -abs(difference) / self.std_error))


def is_rate(metric: Metric) -> bool:
    return metric.reads in ("label", "score")


def chance_error(metric: Metric, value: float, trials: float) -> float:
    """The least standard error of a rate that may be no better than chance; 0 for any other score.

    With no signal, what sets a fold apart misleads the model trained on the others. So the folds
    agree on a score below chance, and hide an error of twice the binomial variance.
    """
    low, high = metric.bounds
    rate = (value - low) / (high - low) if is_rate(metric) else math.nan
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
    number of trials that its standard error implies, but never more than `trials`.
    """
    (low, high), error, quantile = bounds, uncertainty.std_error, uncertainty.quantile(level)
    if math.isnan(value) or math.isnan(error):
        return math.nan, math.nan
    if is_rate(metric):
        span, error = high - low, max(error, chance_error(metric, value, trials))
        ends = _wilson(min(max((value - low) / span, 0), 1), error / span, quantile, trials)
        return low + span * ends[0], low + span * ends[1]
    loss = high - value if metric.higher_is_better else value - low
    factor = math.exp(min(quantile * error / loss, 50)) if loss > 0 else 1.0
    power = 2 if metric.name in _UNSQUARED else 1
    unseen = math.exp(_UNSEEN / trials / power)
    if metric.reads == "value" and loss > 0:
        # The correction for shared training rows about doubles the variance.
        relative_variance = trials * min(power * error / loss, 1e6) ** 2 / 2
        unseen *= factor ** (min(max((relative_variance / _HEAVY) ** 0.33, 1), _MOST_STRETCH) - 1)
    if metric.higher_is_better:
        return high - loss * factor * unseen, high - loss / factor
    return low + loss / factor, min(low + loss * factor * unseen, high)


def _allowance(metric: Metric) -> float:
    return _RANKING_ALLOWANCE if metric.reads == "score" else 1.0


def _wilson(rate: float, error: float, quantile: float, trials: float) -> tuple[float, float]:
    if error > 0 and 0 < rate < 1:
        trials = min(trials, rate * (1 - rate) / error**2)
    pull = quantile**2 / trials
    centre, half = rate + pull / 2, math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low, high = (centre - half) / (1 + pull), (centre + half) / (1 + pull)
    return min(max(low, 0), rate), max(min(high, 1), rate)
