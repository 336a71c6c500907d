"""Standard errors, intervals and tests for a cross-validated score."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
from scipy.special import stdtr, stdtrit

from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.models.problem import LearningProblem, Prediction, mean_defined, score_rows
from restrap.core.streams import stream

# Set by simulation: with no signal, the corrected t alone rejects equal AUCs 7% of the time.
_RANKING_ALLOWANCE = 1.2
# Likewise: the few rows of a rare class carry a difference in probabilities' losses, and skew it.
_RARE = 6.0
# The fewest rows or groups whose own spread can be trusted.
LEAST_UNITS = 40
# A ranking's influences are bounded, so this few of a rare class will do.
LEAST_DF = 9
# A loss's variance grows by about this many times the share of it that training hides.
_PER_GAP = 1.5
# That is for a difference. One model's own score is steadier.
_OWN_SHARE = 0.7
# The largest of n squared normal values is seldom over this many times log n.
_LIGHT_REACH = 3.0
# Set by simulation, with lognormal features.
_FARTHER = 1.5
# An effect of z standard errors gains z²σ²/n, give or take 2zσ²/n. One this large may be dropped.
_DROPPED_Z = 2.5
# Set by simulation, with trees and lognormal errors.
_CHASED, MOST_HIDDEN = 2.0, 2 / 3
# Squared errors have about four times the relative variance of absolute ones, but `mae` feels their
# tail less.
_ABSOLUTE = 2.2
# Poisson's upper limit for a few events lies about this far beyond the normal one.
_MORE_EVENTS = 2.5
_STEP = 1e-3
# Standard errors lean to the safe side, and taken whole they would overcorrect a pick.
_TYPICAL_SHARE = 0.85
_PICKS = 500


@dataclass(frozen=True)
class Tails:
    """Room on a loss's bad side, for the rare large errors that a table tends to lack.

    These were set by simulation. The corrected t needs less stretch, being wide already, but it
    also serves tables of ten rows.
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
        return float(min(max((relative_variance / self.heavy) ** 0.33, 1), self.most_stretch) - 1)


FOLD_TAILS = Tails(unseen=8.0, fading=1.0, heavy=16.0, most_stretch=1.6)
ROW_TAILS = Tails(unseen=13.0, fading=1.5, heavy=2.5, most_stretch=2.2)


@dataclass(frozen=True)
class Uncertainty:
    """Standard errors and their degrees of freedom: of scores, or of pairs' differences."""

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

    def __getitem__(self, place: int) -> "Uncertainty":
        return Uncertainty(self.std_error[place], self.df[place])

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


@dataclass(frozen=True)
class InfluenceErrors:
    """The errors of some models' scores, from each row's influence on them.

    Rows are not quite independent, since each trains the models that predict the others. That adds
    nothing to the variance for a stable model, and doubles it for the least stable. Two things
    measure it. How much better a model does in training serves best for its own score. How far a
    row's influence moves between repeats overstates it for a model that jumps about, but shows
    what two models share, so a difference takes the geometric mean. With neither, the worst is
    assumed. Matrices are (models, models).
    """

    covariance: Floats
    """As if the rows were independent."""
    by_repeats: Floats
    """What the repeats say that shared training rows add; NaN with one repeat."""
    by_gap: Floats
    """For each model, what its training score says of that; NaN with no such score."""
    df: float

    @classmethod
    def of(cls, repeats: Floats, others: Floats, remainders: Floats, folds: int, df: float) -> Self:
        """From each unit's influence when tested, (repeats, models, units), and when trained on.

        `remainders`, (models, folds), are the parts of the folds' scores that those do not explain.
        """
        mean = repeats.mean(axis=0)
        lines, count = mean + others, remainders.shape[1]
        covariance = _products(lines) * (1 + 1 / df) + _products(remainders) / max(count, 1) ** 2
        # Two repeats train a row's model on sets that differ by one part in `folds`.
        scale = (folds - 1) / (len(repeats) - 1) if len(repeats) > 1 else np.nan
        moved = sum(map(_products, repeats - mean)) if len(repeats) > 1 else covariance
        return cls(covariance, np.asarray(scale * moved), np.full(len(mean), np.nan), df)

    def with_gaps(self, metric: Metric, held_out: Floats, train: Floats) -> Self:
        variances, gaps = self.covariance.diagonal(), np.abs(held_out - train)
        if metric.scale != "log":
            # With no signal, a rate's gap is about twice its error, however many rows there are.
            share = 1.0 if metric.of_ranks else 0.5
            return replace(self, by_gap=share * gaps * np.sqrt(variances))
        losses = np.maximum(np.abs(held_out - metric.perfect), gaps) + 1e-300
        power = 2 if metric.reads == "value" and not metric.squared else 1
        return replace(self, by_gap=_PER_GAP * power * variances * gaps / losses)

    def uncertainty(self, model: Ints, baseline: Ints | None = None) -> Uncertainty:
        """Of some models' scores, or of their differences from others'."""

        def variance(matrix: Floats) -> Floats:
            if baseline is None:
                return np.asarray(matrix[model, model])
            both = matrix[model, model] + matrix[baseline, baseline]
            # Near twins leave only rounding error, which must not pass for certainty.
            return np.asarray(np.maximum(both - 2 * matrix[model, baseline], 1e-14 * both))

        plain, by_repeats = variance(self.covariance), variance(self.by_repeats)
        if baseline is None:
            by_gap = best = _OWN_SHARE * self.by_gap[model]
        else:
            by_gap = self.by_gap[model] + self.by_gap[baseline]
            best = np.sqrt(by_repeats) * np.sqrt(by_gap)
        shared = np.where(np.isnan(best), np.fmax(by_repeats, by_gap), best)
        return Uncertainty(np.sqrt(plain + np.fmin(shared, plain)), np.full(plain.shape, self.df))


def follows_calls(metric: Metric) -> bool:
    """Whether it moves with how often each class is called, which swings from fit to fit.

    Accuracy hardly does, since a row that is a toss-up is as often right either way.
    """
    return metric.reads == "label" and (metric.rests_on != "hits" or metric.least_rows > 0)


def training_influence(
    problem: LearningProblem, metric: Metric, made: Prediction, selects: Bools | bool = False
) -> Floats:
    """(models, rows): how each row moves the score of the others, by being trained on.

    It does not, for a fit that is already the best by this metric. But a mean's `mae` moves with
    the predictions' level, and a shrunken model's loss with their spread. Repeats cannot show
    either, so here each is taken to follow the training rows as it would under ridge regression.
    A model that `selects` subtracts from its slopes, or switches them on, so however small they are
    they follow the rows as closely as those of least squares.
    """
    truth, rows = problem.target, problem.target.size
    found = np.zeros(made.values.shape)
    if metric.reads not in ("value", "probability"):
        return found
    fitted, wanted = made.values[:, None], truth[None]
    if made.probabilities is not None:
        fitted, wanted = made.probabilities, truth == np.arange(problem.classes)[:, None]

    def score(moved: Floats) -> Floats:
        given = (
            replace(made, probabilities=moved)
            if problem.classes
            else replace(made, values=moved[:, 0])
        )
        return score_rows(problem, metric, truth, given)

    errors, spread = wanted - fitted, fitted - fitted.mean(axis=-1, keepdims=True)
    if not problem.classes and metric.rests_on != "squared_error":
        step = errors.std(axis=-1, keepdims=True) / math.sqrt(rows) + 1e-300
        slopes = (score(fitted + step) - score(fitted - step))[:, None] / (2 * step[:, 0])
        found += slopes * errors[:, 0] / rows
    products = np.einsum("mcr,mcr->mr", spread, errors)
    unexplained, explained = products.sum(axis=-1), np.vecdot(spread, spread).sum(axis=-1)
    # A step must be small beside the errors too, which in a near-exact fit are far the smaller.
    sizes = np.vecdot(errors, errors).sum(axis=-1) / (explained + 1e-300)
    steps = _STEP * np.sqrt(np.minimum(sizes, 1)) + 1e-300
    slopes = (score(fitted) - score(fitted - steps[:, None, None] * spread)) / steps
    shrunken = (unexplained > 0) & ((slopes > 0) == metric.higher_is_better)
    stiffness = explained + np.where(selects, 0, unexplained)
    gains = np.divide(slopes, stiffness, out=np.zeros_like(slopes), where=shrunken)
    found += gains[:, None] * products
    return np.asarray(found - found.mean(axis=-1, keepdims=True))


def optimism_of_picking(losses: Floats, errors: Floats, seed: int) -> float:
    """How much worse than the first and least of these losses a pick among them truly does.

    `errors` are the (models, models) standard errors of their differences. This is the bootstrap
    of Tsamardinos and others (2018), in its normal limit: what noise favours in the rows drawn, it
    disfavours in the rest. So it picks with the noise added, and scores with it taken away.
    """
    squares = (_TYPICAL_SHARE * errors) ** 2
    # Classical scaling finds a covariance with these differences, and no noise that all share.
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1, keepdims=True) + squares.mean()
    values, vectors = np.linalg.eigh(-centred / 2)
    root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    noise = stream(seed, "picks").standard_normal((_PICKS, losses.size)) @ root
    noise = np.vstack([noise, -noise])
    scored = np.take_along_axis(losses - noise, (losses + noise).argmin(axis=1)[:, None], axis=1)
    return max(float(scored.mean() - losses[0]), 0.0)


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
        span, error = high - low, max(error, chance_error(metric, value, trials))
        ends = _wilson(min(max((value - low) / span, 0), 1), error / span, quantile, trials)
        return low + span * ends[0], low + span * ends[1]
    loss = high - value if metric.higher_is_better else value - low
    factor = math.exp(min(quantile * error / loss, 50)) if loss > 0 else 1.0
    power = 1 if metric.squared else 2
    unseen = math.exp((tails.unseen / trials) ** tails.fading / power)
    if loss > 0:
        unseen *= factor ** tails.stretch(metric, error / loss, trials)
    if metric.higher_is_better:
        return high - loss * factor * unseen, high - loss / factor
    return low + loss / factor, min(low + loss * factor * unseen, high)


def tail_room(
    metric: Metric, loss: float, uncertainty: Uncertainty, level: float, trials: float, tails: Tails
) -> float:
    """What training on large errors that the table lacks may add to a loss, as a share of it.

    It is what a heavy tail adds to the loss's upper end; and more, the heavier the tail, since one
    large error spoils many predictions.
    """
    if not (loss > 0 and uncertainty.std_error > 0):
        return 0.0
    error = float(uncertainty.std_error) / loss
    factor = math.exp(min(float(uncertainty.quantile(level)) * error, 50))
    stretch = tails.stretch(metric, error, trials)
    return float(factor * (factor**stretch - 1) * max(_CHASED * stretch, 1))


def hidden_shares(truth: Floats, repeats: Floats, folds: int) -> Floats:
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
    still and be predicted wholly wrong. This is a share of the loss, and at most all of it.
    """
    if metric.rests_on != "squared_error":
        return np.zeros(len(predicted))
    spread = np.square(predicted - predicted.mean(axis=-1, keepdims=True))
    beyond = spread.max(axis=-1) - _LIGHT_REACH * math.log(truth.size) * spread.mean(axis=-1)
    errors = np.square(truth - predicted).sum(axis=-1) + 1e-300
    share = np.clip(_FARTHER**2 * beyond, 0, errors) / errors
    return np.asarray(share if metric.squared else np.sqrt(1 + share) - 1)


def sure_misses(problem: LearningProblem, metric: Metric) -> float:
    """What a few rows would add to a loss, if their own class had been given no probability."""
    wrong = Prediction(np.array([1]), np.eye(problem.classes)[:, 1:2])
    loss = score_rows(problem, metric, np.array([0]), wrong)
    return float(_MORE_EVENTS * loss / problem.units.size)


def least_loss_error(loss: Floats, rows: float, selects: Bools) -> Floats:
    """The least standard error of a difference between two losses, of which `loss` is the lower.

    One parameter gains σ²χ²(1)/n by chance, and where that happens to be small, so is the spread
    that should have measured it. A model that `selects` shows nothing of an effect that it dropped.
    """
    return np.asarray(np.where(selects, 2 * _DROPPED_Z, math.sqrt(2)) * loss / rows)


def understated_gain(difference: Floats, half_width: Floats) -> Floats:
    """How much farther from 0 a difference's interval reaches, if it is even on the log scale.

    A gain is the square of an effect, so a table that understates it understates its error too.
    """
    size = np.maximum(np.abs(difference), half_width) + 1e-300
    return np.asarray(np.sign(difference) * half_width * (half_width / size) / 2)


def _products(lines: Floats) -> Floats:
    """Of every pair of lines. A line's own is summed alone, so no other moves its last digits."""
    products = lines @ lines.T
    np.fill_diagonal(products, np.square(lines).sum(axis=1))
    return products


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
