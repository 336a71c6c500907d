"""Intervals around cross-validated scores, with room for what a standard error does not show.

The constants were set by simulation, and the calibration study checks them.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.dependence import autocorrelations
from restrap.core.models.problem import LearningProblem, Prediction
from restrap.core.models.scoring import score_rows
from restrap.core.validation.uncertainty import Uncertainty

# With no signal, the corrected t alone rejects equal AUCs 7% of the time.
_RANKING_ALLOWANCE = 1.2
# It fades over this range of standard errors above chance, where a model clearly has signal.
_CLEAR_SIGNAL = (2.5, 4.0)
# The few rows of a rare class carry a difference in probabilities' losses, and skew it.
_RARE = 6.0
# The largest of n squared normal values is seldom over this many times log n.
_LIGHT_REACH = 3.0
# How much farther a new row may lie than the farthest seen, with lognormal features.
_FARTHER = 1.5
# An effect of z standard errors gains z²σ²/n, give or take 2zσ²/n. One this large may be dropped.
_DROPPED_Z = 2.5
# For trees under lognormal errors: how far one large error spreads, and the most training hides.
_CHASED, MOST_HIDDEN = 2.0, 2 / 3
# Squared errors have about four times the relative variance of absolute ones, but `mae` feels their
# tail less.
_ABSOLUTE = 2.2
# Poisson's upper limit for a few events lies about this far beyond the normal one.
_MORE_EVENTS = 2.5
# The further a loss's relative error falls below this, the more of its tail the table shows.
_TAIL_SHOWN = 0.2
# For least squares under heavy tails: what its noise costs, as a multiple of what training hides.
_NOISE_COST = 1.5
_BURST_LAGS = 10
# Over this range of z scores for the errors' persistence, the room for bursts grows to its most.
_BURST_Z, _BURST_ROOM = (1.5, 3.5), 0.8
# A longer history than this shows more of its bursts.
_CALM_PERIODS = 400


@dataclass(frozen=True)
class Tails:
    """Room on a loss's bad side, for the rare large errors that a table tends to lack.

    The corrected t needs less stretch, being wide already, but it also serves tables of ten rows.
    """

    unseen: float
    fading: float
    """The upper end's logarithm rises by (`unseen` / rows) to the power `fading`."""
    heavy: float
    """The relative variance of squared errors past which the interval is stretched."""
    most_stretch: float

    def stretch(self, metric: Metric, error: float, trials: float) -> float:
        """How much farther a heavy tail moves the upper end's logarithm, as a share of its reach.

        `error` is relative to the loss.
        """
        if metric.reads != "value":
            return 0.0
        of_squares = 1 if metric.squared else 4 if metric.rests_on == "squared_error" else _ABSOLUTE
        relative_variance = of_squares * trials * min(error, 1e6) ** 2
        stretch = min(max((relative_variance / self.heavy) ** 0.4, 1), self.most_stretch) - 1
        return float(stretch * math.sqrt(min(error / _TAIL_SHOWN, 1)))


FOLD_TAILS = Tails(unseen=8.0, fading=1.0, heavy=16.0, most_stretch=1.6)
ROW_TAILS = Tails(unseen=13.0, fading=1.5, heavy=3.0, most_stretch=2.2)


def ranking_allowance(metric: Metric, lead: Floats) -> Floats:
    """The factor that widens a standard error, for scores that are so many of them above chance."""
    return np.asarray(np.interp(lead, _CLEAR_SIGNAL, (_allowance(metric), 1)))


def difference_allowance(metric: Metric, class_counts: Ints, lead: Floats) -> Floats | float:
    """The factor that widens each difference's standard error. `lead` is the weaker model's."""
    if metric.reads != "probability":
        return ranking_allowance(metric, lead)
    common = class_counts.max()
    return float(1 + np.clip(_RARE / (class_counts.sum() - common) - _RARE / common, 0, 1))


def chance_error(metric: Metric, value: float, trials: float, guessed: float) -> float:
    """The least standard error of a rate that may be no better than chance; 0 for any other score.

    With no signal, what sets a fold apart misleads the model trained on the others. So the folds
    agree on a score below chance, and hide an error of twice the binomial variance. `guessed` is
    the best rate that guessing gets.
    """
    low, high = metric.bounds
    rate = (value - low) / (high - low) if metric.scale == "binomial" else math.nan
    if not 0 < (rate if metric.higher_is_better else 1 - rate) < guessed:
        return 0.0
    return _allowance(metric) * (high - low) * math.sqrt(2 * rate * (1 - rate) / trials)


def score_interval(
    metric: Metric,
    bounds: tuple[float, float],
    value: float,
    uncertainty: Uncertainty,
    level: float,
    trials: float,
    tails: Tails,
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
        span = high - low
        ends = _wilson(min(max((value - low) / span, 0), 1), error / span, quantile, trials)
        return low + span * ends[0], low + span * ends[1]
    loss = high - value if metric.higher_is_better else value - low
    reach = min(quantile * error / loss, 50) if loss > 0 else 0.0
    unseen = (tails.unseen / trials) ** tails.fading / (1 if metric.squared else 2)
    stretch = tails.stretch(metric, error / loss, trials) if loss > 0 else 0.0
    # An error near the loss's own size says that a row or two are most of it, and may be flukes.
    least = loss * math.exp(-reach * (1 + 2 * reach**3))
    most = loss * math.exp(reach * (1 + stretch) + unseen)
    if metric.higher_is_better:
        return high - most, high - least
    return low + least, min(low + most, high)


class TailRoom(NamedTuple):
    """What large errors that the table lacks may add to a loss, as a share of it."""

    plain: float
    """What a heavy tail adds to the loss's upper end."""
    chased: float
    """More, the heavier the tail, for a fit that lets one large error spoil many predictions."""


def tail_room(
    metric: Metric, loss: float, uncertainty: Uncertainty, level: float, trials: float, tails: Tails
) -> TailRoom:
    if not (loss > 0 and uncertainty.std_error > 0):
        return TailRoom(0.0, 0.0)
    error = float(uncertainty.std_error) / loss
    factor = math.exp(min(float(uncertainty.quantile(level)) * error, 50))
    stretch = tails.stretch(metric, error, trials)
    plain = float(factor * (factor**stretch - 1))
    return TailRoom(plain, plain * max(_CHASED * stretch, 1))


def squares_spread(errors: Floats) -> float:
    """The coefficient of variation of the squared errors."""
    squares = np.square(errors / (np.abs(errors).max() or 1))
    return float(squares.std() / (squares.mean() or 1))


def squares_influence(errors: Floats) -> Floats:
    """Each row's influence on the logarithm of the mean squared error, along the last axis."""
    squares = np.square(errors / (np.abs(errors).max(axis=-1, keepdims=True) + 1e-300)) + 1e-300
    return np.asarray(squares / squares.sum(axis=-1, keepdims=True) - 1 / errors.shape[-1])


def noise_influence(errors: Floats, hidden: Floats) -> Floats:
    """(models, rows): what each row adds to a linear model's loss, by making the fit noisy.

    That noise grows with the squared errors, whatever the loss. `hidden` is the loss that training
    hides. Under a light tail that allows for it already, so only the excess counts.
    """
    spreads = np.array([squares_spread(each) for each in errors])
    excess = 1 - math.sqrt(2) / np.maximum(spreads, math.sqrt(2))
    return np.asarray((_NOISE_COST * excess * hidden)[:, None] * squares_influence(errors))


def burst_room(metric: Metric, errors: Floats, periods: Ints) -> float:
    """What bursts that a calm history lacks may add to a loss, as a share of it.

    They are to be feared if large errors follow large ones, as they do in returns.
    """
    sizes = np.bincount(periods, np.abs(errors)) / np.bincount(periods)
    if metric.relative or sizes.size < 4 * _BURST_LAGS or not np.ptp(sizes) > 0:
        return 0.0
    persistence = autocorrelations(sizes / sizes.max(), _BURST_LAGS).mean()
    z = persistence * math.sqrt(_BURST_LAGS * sizes.size)
    room = np.interp(z, _BURST_Z, (0, _BURST_ROOM)) * min(_CALM_PERIODS / sizes.size, 1)
    return float(room if metric.squared else room / 2)


def optimism_shares(truth: Floats, repeats: Floats, folds: int) -> Floats:
    """The share of each model's squared errors that training would hide, with no fit to all rows.

    `repeats` are its predictions, (models, repeats, rows). Least squares hides twice the variance
    of its predictions, and two repeats' training sets differ by one part in `folds`.
    """
    hidden = 2 * (folds - 1) * repeats.var(axis=1, ddof=1).mean(axis=-1)
    losses = np.square(truth - repeats).mean(axis=(1, 2)) + 1e-300
    return np.asarray(np.minimum(hidden / losses, MOST_HIDDEN))


def reach_room(metric: Metric, truth: Floats, predicted: Floats) -> Floats:
    """For each line of predictions, what a far row that the table lacks may add to its loss.

    Where the farthest prediction lies beyond a light tail's reach, a new row may lie farther
    still and be predicted wholly wrong. So it may if the farthest truth does, by more than the
    largest error explains. This is a share of the loss, and at most all of it.
    """
    if metric.rests_on != "squared_error":
        return np.zeros(len(predicted))
    spread = np.square(predicted - predicted.mean(axis=-1, keepdims=True))
    squares = np.square(truth - predicted)
    of_truth = np.square(truth - truth.mean()).max() - squares.max(axis=-1)
    light = _LIGHT_REACH * math.log(truth.size) * spread.mean(axis=-1)
    beyond = np.maximum(spread.max(axis=-1), of_truth) - light
    errors = squares.sum(axis=-1) + 1e-300
    share = np.clip(_FARTHER**2 * beyond, 0, errors) / errors
    return np.asarray(share if metric.squared else np.sqrt(1 + share) - 1)


def sure_misses(problem: LearningProblem, metric: Metric) -> float:
    """What a few rows would add to a loss, if their own class had been given no probability."""
    wrong = Prediction(np.array([1]), np.eye(problem.classes)[:, 1:2])
    loss = score_rows(problem, metric, np.array([0]), wrong)
    return float(_MORE_EVENTS * loss / problem.units.size)


def least_loss_error(metric: Metric, loss: Floats, rows: float, selects: Bools) -> Floats:
    """The least standard error of a difference between two losses, of which `loss` is the lower.

    One parameter gains σ²χ²(1)/n by chance, and where that happens to be small, so is the spread
    that should have measured it. A model that `selects` shows nothing of an effect that it dropped.
    """
    # A loss that is not squared gains half as much of itself.
    dropped = _DROPPED_Z * (1 if metric.reads == "value" and not metric.squared else 2)
    return np.asarray(np.where(selects, dropped, math.sqrt(2)) * loss / rows)


def understated_gain(difference: Floats, half_width: Floats) -> Floats:
    """How much farther from 0 a difference's interval reaches, if it is even on the log scale.

    A gain is the square of an effect, so a table that understates it understates its error too.
    """
    size = np.maximum(np.abs(difference), half_width) + 1e-300
    return np.asarray(np.sign(difference) * half_width * (half_width / size) / 2)


def fieller_room(distance: Floats, half_width: Floats, cancelled: Floats) -> Floats:
    """How much nearer to 0 the interval of a ratio reaches, from this `distance` (Fieller, 1954).

    The denominator cancels part of the numerator's error, but less of it the nearer the ratio is
    to 0. So a difference in r2 is no surer of its sign than the same one in `rmse`.
    """
    share = np.minimum(cancelled, distance) / (distance + 1e-300)
    short_of_zero = half_width / np.sqrt(np.maximum(1 - share**2, 1e-100))
    return np.asarray(np.minimum(short_of_zero, np.hypot(half_width, cancelled)) - half_width)


def _allowance(metric: Metric) -> float:
    return _RANKING_ALLOWANCE if metric.of_ranks else 1.0


def _wilson(rate: float, error: float, quantile: float, trials: float) -> tuple[float, float]:
    if error > 0:
        inside = rate if 0 < rate < 1 else min(error, 0.5)  # At an end, one error away from it.
        trials = min(trials, inside * (1 - inside) / error**2)
    pull = quantile**2 / trials
    centre, half = rate + pull / 2, math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low, high = (centre - half) / (1 + pull), (centre + half) / (1 + pull)
    return min(max(low, 0), rate), max(min(high, 1), rate)


class RelativeLosses(NamedTuple):
    """Models' losses, for a test of their ratio. Arrays are (models,).

    In time, a poor model's loss drifts so much that no difference from it looks sure, even where it
    is a thousand times the other's in every fold.
    """

    losses: Floats
    unseen: Floats
    """What rows that the table lacks may add."""
    errors: Floats

    def compared(
        self, first: Ints, second: Ints, df: Floats, quantile: Floats
    ) -> tuple[Floats, Floats]:
        """Each pair's p-value against a ratio of 2 or less, and the least gap that this leaves."""
        is_worse = self.losses[first] > self.losses[second]
        worse, better = np.where(is_worse, first, second), np.where(is_worse, second, first)
        with np.errstate(all="ignore"):
            most, relative = (self.losses + self.unseen)[better], self.errors / self.losses
            excess = np.log(self.losses[worse] / (2 * most)).clip(min=0)
            error = relative[worse] + relative[better]  # However the two are correlated.
            return 2 * stdtr(df, -excess / error), most * np.expm1(excess - quantile * error)
