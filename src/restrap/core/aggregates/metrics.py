"""Scores of predictions against the truth.

With more than two classes, a metric of one class against the rest is averaged over the classes,
and scores or probabilities come one column per class.
"""

import math
from collections.abc import Callable

import numpy as np

from restrap.core.aggregates.definition import (
    ALWAYS_POOLED,
    Answers,
    Classes,
    Fraction,
    Numbers,
    Probabilities,
    Share,
    Whole,
    metric,
)
from restrap.core.aggregates.leaves import Groups, Rows
from restrap.core.aggregates.quantity import Holding, Quantity, RateGaps, constant
from restrap.core.aggregates.scan import PRECISION, RECALL, SPECIFICITY
from restrap.core.arrays import Bools, Floats
from restrap.errors import InputError

UNIT = (0.0, 1.0)
BINS = 15
# A calibrated model's error is rarely above the root of the bins' noise: twice this share of it.
_NOISE_SHARE = 0.55
_UNSEEN_ROWS = 3  # The rule of three: so many surprises may be due, though none was seen.
_LEAST_PROBABILITY = float(np.finfo(float).eps)


@metric("value", "lower", rests_on="squared_error", squared=True)
def mse(rows: Rows, truth: Numbers, prediction: Numbers) -> Quantity:
    error = truth - prediction
    mean = rows.sum(error, error) / rows.sum()
    return mean.having(tail=lambda: rows.tail(error**2, about=truth))


@metric("value", "lower", least_rows=10, rests_on="squared_error")
def rmse(rows: Rows, truth: Numbers, prediction: Numbers) -> Quantity:
    return mse(rows, truth, prediction).sqrt()


@metric("value", "lower")
def mae(rows: Rows, truth: Numbers, prediction: Numbers) -> Quantity:
    return rows.sum(np.abs(truth - prediction)) / rows.sum()


@metric("value", "lower")
def mape(rows: Rows, truth: Numbers, prediction: Numbers) -> Quantity:
    """A fraction, not a percentage. It is undefined if a truth is 0."""
    zero = truth == 0
    total = rows.sum(np.abs((truth - prediction) / np.where(zero, 1, truth)))
    return total / (rows.sum() * (1 - rows.sum(zero).present()) if zero.any() else rows.sum())


@metric("value", "lower", least_rows=10)
def wape(rows: Rows, truth: Numbers, prediction: Numbers) -> Quantity:
    """The total absolute error, as a fraction of the total absolute truth."""
    return rows.sum(np.abs(truth - prediction)) / rows.sum(np.abs(truth))


@metric("value", "lower")
def pinball(rows: Rows, truth: Numbers, prediction: Numbers, q: Fraction) -> Quantity:
    """The loss that the q quantile minimises."""
    error = truth - prediction
    return rows.sum(np.maximum(q * error, (q - 1) * error)) / rows.sum()


@metric(
    "value",
    "higher",
    (-math.inf, 1.0),
    least_rows=20,
    rests_on="squared_error",
    squared=True,
    relative=True,
)
def r2(rows: Rows, truth: Numbers, prediction: Numbers) -> Quantity:
    return 1 - mse(rows, truth, prediction) / rows.spread(truth)


@metric("label", "higher", UNIT, rests_on="hits")
def accuracy(rows: Rows, truth: Answers, prediction: Answers) -> Quantity:
    return rows.share(truth.codes == prediction.codes)


@metric("label", "lower", UNIT, rests_on="hits")
def error_rate(rows: Rows, truth: Answers, prediction: Answers) -> Quantity:
    return rows.share(truth.codes != prediction.codes)


@metric("label", "higher", UNIT, needs_positive=True, least_rows=5)
def precision(rows: Rows, truth: Classes, prediction: Classes) -> Quantity:
    if truth.binary:
        return rows.where(prediction.codes).share(truth.codes, "rows predicted positive")
    return _macro(rows, truth, prediction, lambda _, called: called)


@metric("label", "higher", UNIT, needs_positive=True, least_rows=1, rests_on="positive_hits")
def recall(rows: Rows, truth: Classes, prediction: Classes) -> Quantity:
    if truth.binary:
        return rows.where(truth.codes).share(prediction.codes, "positive rows")
    return _macro(rows, truth, prediction, lambda actual, _: actual)


@metric("label", "higher", UNIT, needs_positive=True, least_rows=1, rests_on="negative_hits")
def specificity(rows: Rows, truth: Classes, prediction: Classes) -> Quantity:
    if truth.binary:
        return rows.where(~truth.codes).share(~prediction.codes, "negative rows")
    _require_positive(truth)
    hits, actual, called = _confusion(rows, truth, prediction)
    alarms = (called - hits).over(rows.sum().excess_over(actual))
    return _rate(1 - alarms.sum() / (actual + called).present().sum(), rows, truth)


@metric("label", "higher", UNIT, needs_positive=True, least_rows=5)
def f1(rows: Rows, truth: Classes, prediction: Classes) -> Quantity:
    if not truth.binary:
        return _macro(rows, truth, prediction, lambda actual, called: (actual + called) / 2)
    hits = rows.sum(truth.codes, prediction.codes)
    score = 2 * hits / (rows.sum(truth.codes) + rows.sum(prediction.codes))
    return score.having(trials=((rows.where(truth.codes).count(), "positive rows"),))


@metric("label", "higher", UNIT, least_rows=1, rests_on="hits")
def balanced_accuracy(rows: Rows, truth: Classes, prediction: Classes) -> Quantity:
    hits, actual, _ = _confusion(rows, truth, prediction)
    return _rate(hits.over(actual).sum() / actual.present().sum(), rows, truth)


@metric("label", "higher", (-1.0, 1.0), least_rows=5)
def mcc(rows: Rows, truth: Classes, prediction: Classes) -> Quantity:
    """Gorodkin's (2004) form for any number of classes; 0 if either side has only one."""
    hits, actual, called = _confusion(rows, truth, prediction)
    square = rows.sum() ** 2
    scale = square.excess_over((actual**2).sum()) * square.excess_over((called**2).sum())
    agreement = hits.sum() * rows.sum() - (actual * called).sum()
    return _rate(agreement.over(scale.sqrt()), rows, truth)


@metric("label", "higher", (-1.0, 1.0), least_rows=5)
def kappa(rows: Rows, truth: Classes, prediction: Classes) -> Quantity:
    """Cohen's (1960): the share of the disagreement by chance that is avoided."""
    hits, actual, called = _confusion(rows, truth, prediction)
    by_chance = (rows.sum() ** 2).excess_over((actual * called).sum())
    return _rate(1 - rows.sum() * rows.sum().excess_over(hits.sum()) / by_chance, rows, truth)


@metric("score", "higher", UNIT, of_ranks=False)
def top_k_accuracy(
    rows: Rows, truth: Classes, score: Numbers, *more: Numbers, k: Whole
) -> Quantity:
    """Of classes that tie, the later in sorted order ranks higher, as in scikit-learn."""
    if len(more) + 1 != truth.count or k >= truth.count:
        raise InputError(
            f"the top {k:g} needs more classes than that, and a column of scores for each. There "
            f"are {truth.count}; for the single likeliest class, use `{accuracy.name}`."
        )
    columns = _by_class(truth, (score, *more))
    own = sum(member * column for member, column in columns)
    ahead = sum(
        np.where(place > truth.codes, column >= own, column > own)
        for place, (_, column) in enumerate(columns)
    )
    return rows.share(np.asarray(ahead) < k)


@metric("score", "higher", UNIT, least_rows=1, chance=0.5)
def roc_auc(rows: Rows, truth: Classes, score: Numbers, *more: Numbers) -> Quantity:
    def area(positive: Bools, score: Floats) -> Quantity:
        pairs = rows.sum(positive) * rows.sum().excess_over(rows.sum(positive))
        return rows.ordered("pairs_won", (score, positive)) / pairs

    auc = _each_against_rest(rows, truth, (score, *more), area)

    def model_error() -> Quantity:
        """Newcombe's (2006) form of Hanley and McNeil's. Few positives may hide their spread."""
        (positives, _), (negatives, _) = auc.traits.trials
        shape = (1 - auc) / (2 - auc) + auc / (1 + auc)
        pairs = 1 + ((positives + negatives) / 2 - 1) * shape
        return (auc * (1 - auc) * pairs / (positives * negatives)).sqrt()

    return auc.having(model_error=model_error) if truth.binary else auc


@metric("score", "higher", UNIT, needs_positive=True, least_rows=1, averages_precision=True)
def average_precision(rows: Rows, truth: Classes, score: Numbers, *more: Numbers) -> Quantity:
    def area(positive: Bools, score: Floats) -> Quantity:
        return rows.ordered("precision_sum", (score, positive)) / rows.sum(positive)

    return _each_against_rest(rows, truth, (score, *more), area)


@metric("score", "higher", UNIT, needs_positive=True, least_rows=1, averages_precision=True)
def precision_at_recall(
    rows: Rows, truth: Classes, score: Numbers, *more: Numbers, r: Share
) -> Quantity:
    """The best precision of any threshold whose recall is r or more."""
    return _operating_point(rows, truth, (score, *more), PRECISION, RECALL, r)


@metric("score", "higher", UNIT, needs_positive=True, least_rows=1)
def recall_at_precision(
    rows: Rows, truth: Classes, score: Numbers, *more: Numbers, p: Share
) -> Quantity:
    """The best recall of any threshold whose precision is p or more; 0 if there is none."""
    return _operating_point(rows, truth, (score, *more), RECALL, PRECISION, p)


@metric("score", "higher", UNIT, needs_positive=True, least_rows=1)
def tpr_at_fpr(rows: Rows, truth: Classes, score: Numbers, *more: Numbers, f: Fraction) -> Quantity:
    """The best recall of any threshold that calls at most the share f of the negatives."""
    return _operating_point(rows, truth, (score, *more), RECALL, SPECIFICITY, 1 - f)


@metric("probability", "lower")
def log_loss(
    rows: Rows, truth: Classes, probability: Probabilities, *more: Probabilities
) -> Quantity:
    columns = _by_class(truth, (probability, *more))
    given = sum(np.where(member, p, 0 if more else 1 - p) for member, p in columns)
    return rows.sum(-np.log(np.maximum(given, _LEAST_PROBABILITY))) / rows.sum()


@metric("probability", "lower", (0.0, 2.0))
def brier(rows: Rows, truth: Classes, probability: Probabilities, *more: Probabilities) -> Quantity:
    """At most 1 for two classes. For more it sums over them, and is at most 2."""
    losses = sum((member - p) ** 2 for member, p in _by_class(truth, (probability, *more)))
    score = rows.sum(np.asarray(losses)) / rows.sum()
    return score if more else score.having(bounds=UNIT)


@metric("probability", "lower", UNIT, least_rows=ALWAYS_POOLED, kinked=True)
def calibration_error(
    rows: Rows, truth: Classes, probability: Probabilities, *more: Probabilities
) -> Quantity:
    """The root mean square gap between probability and frequency, in bins of equal weight.

    Each bin's own variance is taken out (Kumar, Liang and Ma, 2019), so a bin needs two rows. With
    more than two classes, it is of the likeliest class's probability.
    """
    columns = _by_class(truth, (probability, *more))
    happened = truth.codes
    if more:
        stacked = np.array(np.broadcast_arrays(*(column for _, column in columns)))
        happened, probability = stacked.argmax(axis=0) == truth.codes, stacked.max(axis=0)
    weight, predicted, observed, count = _calibration_bins(rows, happened, probability)
    usable = weight * (count - 1.5).present()
    shares = usable / usable.sum()
    predicted, observed = predicted.over(weight), observed.over(weight)
    gaps = shares.sqrt() * (observed - predicted)
    noise = (shares * observed * (1 - observed)).over(count - 1).sum()
    if_calibrated = (shares * predicted * (1 - predicted)).over(count)
    error = (gaps**2).sum().excess_over(noise).sqrt()

    def model_error() -> Quantity:
        """Near 0 it is a root of noise, whose spread neither resamples nor deletions show."""
        variance = if_calibrated.sum()
        spread = (variance**2).over(variance + error**2) * _NOISE_SHARE**2
        return (spread + (_UNSEEN_ROWS / count.sum()) ** 2).sqrt()

    vector = RateGaps(gaps, if_calibrated, shares.sqrt(), observed, count)
    return error.having(kinked=True, length_of=vector, model_error=model_error)


def _calibration_bins(rows: Rows, happened: Bools, probability: Floats) -> tuple[Quantity, ...]:
    """For each bin: its weight, its totals of probability and of outcomes, and Kish's count."""
    own = np.ones(rows.size) if rows.weight is None else 1.0 * rows.weight
    columns = (probability, probability, 1.0 * happened, own)
    sums = rows.ordered("binned", columns, BINS, width=4 * BINS)
    weight, predicted, observed, squares = (sums[at : at + BINS] for at in range(0, 4 * BINS, BINS))
    return weight, predicted, observed, (weight**2).over(squares)


def best_rates(
    rows: Rows, positive: Bools, score: Floats, gain: int, held: int, floors: Floats
) -> list[Quantity]:
    """The most of the rate `gain`, with `held` at each floor or above. The threshold is chosen
    again in every resample."""
    positives, negatives = _trials(rows, Groups(positive, 2))

    def at(floors: Floats) -> Quantity:
        return rows.ordered("best_rate", (score, positive), gain, held, floors, width=floors.size)

    def point(value: Quantity, floor: float) -> Quantity:
        # A precision at a low recall rests on only the few rows at the top.
        recalled = (1 + (positives[0] - 1) * floor, "recalled rows")
        trials = (recalled if held == RECALL else positives), negatives
        counts = {RECALL: positives[0], SPECIFICITY: negatives[0], PRECISION: value * positives[0]}
        return value.having(bounds=UNIT, trials=trials, holding=Holding(floor, counts[held], at))

    found = at(floors)
    return [point(found[place], floor) for place, floor in enumerate(floors)]


def _operating_point(
    rows: Rows, truth: Groups, scores: tuple[Floats, ...], gain: int, held: int, floor: float
) -> Quantity:
    def point(positive: Bools, score: Floats) -> Quantity:
        (found,) = best_rates(rows, positive, score, gain, held, np.array([floor]))
        return found

    if truth.binary and len(scores) == 1:
        return point(truth.codes, scores[0])
    return _each_against_rest(rows, truth, scores, point)


def _confusion(rows: Rows, truth: Groups, prediction: Groups) -> tuple[Quantity, ...]:
    """For each class: the rows rightly called so, the rows in it, and the rows called so."""
    right = truth.codes == prediction.codes
    hits = rows.sums(truth, right)  # Only the wrong rows are then added up twice.
    return hits, hits + rows.sums(truth, ~right), hits + rows.sums(prediction, ~right)


def _macro(
    rows: Rows, truth: Groups, prediction: Groups, base: Callable[[Quantity, Quantity], Quantity]
) -> Quantity:
    _require_positive(truth)
    hits, actual, called = _confusion(rows, truth, prediction)
    average = hits.over(base(actual, called)).sum() / (actual + called).present().sum()
    return _rate(average, rows, truth)


def _require_positive(truth: Groups) -> None:
    if truth.count <= 2:
        raise InputError('say which class is positive, as in `f1(truth == "a", called == "a")`.')


def _each_against_rest(
    rows: Rows,
    truth: Groups,
    scores: tuple[Floats, ...],
    area: Callable[[Bools, Floats], Quantity],
) -> Quantity:
    areas = [area(member, score) for member, score in _by_class(truth, scores)]
    return _rate(sum(areas, constant(0)) / len(areas), rows, truth)


def _by_class(truth: Groups, columns: tuple[Floats, ...]) -> list[tuple[Bools, Floats]]:
    if truth.binary and len(columns) == 1:
        return [(truth.codes, columns[0])]
    if len(columns) == 1 or len(columns) != truth.count:
        raise InputError(
            'say which class is positive, as in `roc_auc(status == "bad", score)`, or give one '
            f"column for each of the {truth.count} classes, in sorted order."
        )
    return [(truth.codes == place, column) for place, column in enumerate(columns)]


def _rate(score: Quantity, rows: Rows, truth: Groups) -> Quantity:
    return score.having(trials=_trials(rows, truth))


def _trials(rows: Rows, truth: Groups) -> tuple[tuple[Quantity, str], ...]:
    if not truth.binary:
        return ((rows.count(), "rows"),)
    sides = ((truth.codes, "positive rows"), (~truth.codes, "negative rows"))
    return tuple((rows.where(side).count(), name) for side, name in sides)
