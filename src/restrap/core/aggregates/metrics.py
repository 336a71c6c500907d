"""Scores of predicted values, labels and rankings of rows against the truth.

With more than two classes, a metric of one class against the rest is averaged over the classes,
and scores come one column per class.
"""

import math
from collections.abc import Callable

import numpy as np

from restrap.core.aggregates.definition import (
    Answers,
    Classes,
    Fraction,
    Numbers,
    Share,
    Whole,
    metric,
)
from restrap.core.aggregates.leaves import Groups, Rows, has_two_values
from restrap.core.aggregates.quantity import Holding, Quantity, Tail, UnseenShare, constant
from restrap.core.aggregates.scan import PRECISION, RECALL, SPECIFICITY
from restrap.core.arrays import Bools, Floats
from restrap.errors import InputError

UNIT = (0.0, 1.0)


@metric("value", "lower", rests_on="squared_error", squared=True)
def mse(rows: Rows, truth: Numbers, prediction: Numbers) -> Quantity:
    error = truth - prediction
    return (rows.sum(error, error) / rows.sum()).having(
        tail=lambda: None if has_two_values(truth) else Tail(error**2, rows.weight, truth=truth)
    )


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
    def score(hits: Quantity, actual: Quantity, _: Quantity) -> Quantity:
        return hits.over(actual).sum() / actual.present().sum()

    return _of_confusion(rows, truth, prediction, score)


@metric("label", "higher", (-1.0, 1.0), least_rows=5)
def mcc(rows: Rows, truth: Classes, prediction: Classes) -> Quantity:
    """Gorodkin's (2004) form for any number of classes; 0 if either side has only one."""

    def score(hits: Quantity, actual: Quantity, called: Quantity) -> Quantity:
        square = rows.sum() ** 2
        scale = square.excess_over((actual**2).sum()) * square.excess_over((called**2).sum())
        return (hits.sum() * rows.sum() - (actual * called).sum()).over(scale.sqrt())

    return _of_confusion(rows, truth, prediction, score)


@metric("label", "higher", (-1.0, 1.0), least_rows=5)
def kappa(rows: Rows, truth: Classes, prediction: Classes) -> Quantity:
    """Cohen's (1960): the share of the disagreement by chance that is avoided."""

    def score(hits: Quantity, actual: Quantity, called: Quantity) -> Quantity:
        by_chance = (rows.sum() ** 2).excess_over((actual * called).sum())
        return 1 - rows.sum() * rows.sum().excess_over(hits.sum()) / by_chance

    return _of_confusion(rows, truth, prediction, score)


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
    columns = by_class(truth, (score, *more))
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


def _of_confusion(
    rows: Rows, truth: Groups, prediction: Groups, score: Callable[..., Quantity]
) -> Quantity:
    """A `score` of `_confusion`. Of two classes, one with no hits or misses may yet have some."""
    hits, actual, called = _confusion(rows, truth, prediction)

    def with_more_hits(more: Quantity) -> Quantity:
        """The other class loses as many calls as one gains."""
        return score(hits + more, actual, (called + more).excess_over(more.sum() - more))

    def unseen(share: UnseenShare) -> list[Quantity]:
        changed = actual * share(actual * rows.count() / rows.sum())
        gained, lost = (changed * (1 - it.present()) for it in (hits, actual.excess_over(hits)))
        return [with_more_hits(gained), with_more_hits(0 - lost)]

    rate = _rate(score(hits, actual, called), rows, truth)
    return rate.having(unseen=unseen) if truth.count == 2 else rate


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
    areas = [area(member, score) for member, score in by_class(truth, scores)]
    return _rate(sum(areas, constant(0)) / len(areas), rows, truth)


def by_class(truth: Groups, columns: tuple[Floats, ...]) -> list[tuple[Bools, Floats]]:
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
