"""Standard errors of cross-validated scores, from the folds' scores or the rows' influences."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
from scipy.special import stdtr, stdtrit

from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.models.problem import LearningProblem, Prediction
from restrap.core.models.scoring import mean_defined, score_rows

# The fewest rows or groups whose own spread can be trusted.
LEAST_UNITS = 40
# A ranking's influences are bounded, so this few of a rare class will do.
LEAST_DF = 9
# A loss's variance grows by about this many times the share of it that training hides.
_PER_GAP = 1.5
# That is for a difference. One model's own score is steadier.
_OWN_SHARE = 0.7
# The corrected t's variance is twice a stable model's, so this share of it is a floor for any.
_OF_CORRECTED = 0.4
# The share rises to 1 over this range of the variance that instability adds, over the rows' own:
# for one model's score, and for a difference.
_UNSTABLE, _UNSTABLE_PAIR = (0.7, 1.05), (2.0, 3.2)
# Set by simulation: what moving splits add, per unit of coarseness and of the rows' cube root.
_LABEL_SPLITS, _GAP_SPLITS, _OWN_SPLITS = 0.2, 0.16, 0.04
# And what a few large leaves leave of the degrees of freedom.
_LEAF_DF, _LEAST_LEAF_DF = 0.2, 5
_STEP = 1e-3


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
        """Nadeau and Bengio's conservative Z, from a score's gaps between disjoint halves."""
        return cls(np.sqrt(mean_defined(gaps**2) / 2), (~np.isnan(gaps)).sum(axis=-1, dtype=float))

    def plus(self, *errors: Floats | float) -> "Uncertainty":
        """With further independent errors."""
        return Uncertainty(reduce(np.hypot, errors, self.std_error), self.df)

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
    by_folds: Floats | None = None
    """The corrected t's covariance, from the folds' scores. A share of it is a floor."""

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

    def with_gaps(
        self, metric: Metric, held_out: Floats, train: Floats, least_error: Floats | float = 0.0
    ) -> Self:
        """`least_error` stands for a score's own, where a ratio cancels much of that."""
        variances = np.maximum(self.covariance.diagonal(), np.square(least_error))
        gaps = np.abs(held_out - train)
        if metric.scale != "log":
            # With no signal, a rate's gap is about twice its error, however many rows there are.
            share = 1.0 if metric.of_ranks else 0.5
            return replace(self, by_gap=share * gaps * np.sqrt(variances))
        losses = np.maximum(np.abs(held_out - metric.perfect), gaps) + 1e-300
        power = 2 if metric.reads == "value" and not metric.squared else 1
        return replace(self, by_gap=_PER_GAP * power * variances * gaps / losses)

    def with_folds(self, by_fold: Floats, folds: int) -> Self:
        """`by_fold` is (models, folds × repeats), with NaN where a score is undefined."""
        centred = np.nan_to_num(by_fold - mean_defined(by_fold)[:, None])
        spread = _products(centred) / (by_fold.shape[1] - 1)
        return replace(self, by_folds=(1 / folds + 1 / (folds - 1)) * spread)

    def uncertainty(self, model: Ints, baseline: Ints | None, splits: Floats) -> Uncertainty:
        """The errors of some models' scores, or of their differences from others'.

        `splits` is what moving splits add to each, as a share of the rows' own variance.
        """
        plain = variance_of(self.covariance, model, baseline)
        by_repeats = variance_of(self.by_repeats, model, baseline)
        if baseline is None:
            by_gap = best = _OWN_SHARE * self.by_gap[model]
        else:
            by_gap = self.by_gap[model] + self.by_gap[baseline]
            best = np.sqrt(by_repeats) * np.sqrt(by_gap)
        shared = np.where(np.isnan(best), np.fmax(by_repeats, by_gap), best)
        variance = plain + np.maximum(np.fmin(shared, plain), splits * plain)
        if self.by_folds is not None:
            # The least stable models are those that the corrected t assumes, so they get it all.
            instability = np.nan_to_num(shared / (plain + 1e-300))
            rising = _UNSTABLE if baseline is None else _UNSTABLE_PAIR
            share = np.interp(instability, rising, (_OF_CORRECTED, 1))
            variance = np.maximum(variance, share * variance_of(self.by_folds, model, baseline))
        return Uncertainty(np.sqrt(variance), np.full(plain.shape, self.df))


def values_of(values: Floats, model: Ints, baseline: Ints | None) -> Floats:
    """Some candidates' values, or their differences from others'."""
    return np.asarray(values[model] - (0 if baseline is None else values[baseline]))


def variance_of(covariance: Floats, model: Ints, baseline: Ints | None) -> Floats:
    """The variances of some models' scores, or of their differences from others'."""
    if baseline is None:
        return np.asarray(covariance[model, model])
    both = covariance[model, model] + covariance[baseline, baseline]
    # Near twins leave only rounding error, which must not pass for certainty.
    return np.asarray(np.maximum(both - 2 * covariance[model, baseline], 1e-14 * both))


def coarseness(made: Prediction, folds: Ints) -> float:
    """The probability that two rows fall in one leaf of a fit, from one model's predictions.

    Such rows tie within a fold. Rows that tie across folds too, as votes of neighbours or pure
    leaves do, show no leaf. `folds` has each prediction's fold.
    """
    keys = made.values
    if made.probabilities is not None:
        keys = np.sqrt(np.arange(len(made.probabilities))) @ made.probabilities
    codes = np.unique_inverse(keys).inverse_indices

    def pairs(labels: Ints) -> float:
        sizes = np.unique_counts(labels).counts
        return float(sizes @ (sizes - 1))

    within, tied_within = pairs(folds), pairs(folds * codes.size + codes)
    across, tied_across = codes.size * (codes.size - 1) - within, pairs(codes) - tied_within
    return max(tied_within / max(within, 1) - tied_across / max(across, 1), 0.0)


def split_variances(metric: Metric, coarse: Floats, model: Ints, baseline: Ints | None) -> Floats:
    """What a tree's splits add to a variance by lying elsewhere in another table, as a share of it.

    A split settles only as the cube root of the rows (Bühlmann and Yu, 2002), so with few leaves
    it outgrows the rows' own error. The folds hardly show that, since they share most rows.
    `coarse` is each model's coarseness times that cube root.
    """
    for_labels = _LABEL_SPLITS * (metric.reads == "label")
    if baseline is None:
        return np.asarray((_OWN_SPLITS + for_labels) * coarse[model])
    return np.asarray((_GAP_SPLITS + for_labels) * (coarse[model] + coarse[baseline]))


def leaves_df(coarse: Floats) -> Floats:
    """Degrees of freedom for a tree's own score, whose error rests on its few large leaves."""
    return np.asarray(_LEAF_DF / (coarse**2 + 1e-300) + _LEAST_LEAF_DF)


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
    sizes = np.minimum(np.vecdot(errors, errors).sum(axis=-1), explained) / (explained + 1e-300)
    steps = _STEP * np.sqrt(sizes) + 1e-300
    slopes = (score(fitted) - score(fitted - steps[:, None, None] * spread)) / steps
    # Least squares leaves nothing unexplained, yet may be too flat for a loss such as `mae`.
    other_loss = not problem.classes and metric.rests_on != "squared_error"
    shrunken = ((unexplained > 0) | other_loss) & ((slopes > 0) == metric.higher_is_better)
    shrunken |= metric.always_pooled  # A quantile may want less spread, too.
    stiffness = explained + np.where(selects, 0, np.abs(unexplained))
    shrunken &= stiffness > 0  # Predictions that are all alike have no spread to move.
    gains = np.divide(slopes, stiffness, out=np.zeros_like(slopes), where=shrunken)
    found += gains[:, None] * products
    return np.asarray(found - found.mean(axis=-1, keepdims=True))


def t_quantile(df: Floats, probability: float) -> Floats:
    """Student's quantiles, found once for each df, since half a million pairs may share a few."""
    if np.size(df) == 1:
        return np.asarray(stdtrit(df, probability))
    distinct, places = np.unique_inverse(df)
    return np.asarray(stdtrit(distinct, probability)[places])


def _products(lines: Floats) -> Floats:
    """Every pair's dot product. A line's own is summed alone, so no other moves its last digits."""
    products = lines @ lines.T
    np.fill_diagonal(products, np.square(lines).sum(axis=1))
    return products
