"""Scores of predicted probabilities. With more than two classes, each has a column."""

from collections.abc import Callable
from functools import cache, reduce

import numpy as np

from restrap.core.aggregates.definition import (
    ALWAYS_POOLED,
    Classes,
    Probabilities,
    metric,
)
from restrap.core.aggregates.leaves import Rows
from restrap.core.aggregates.metrics import UNIT, by_class
from restrap.core.aggregates.quantity import Quantity, RateGaps, UnseenShare
from restrap.core.arrays import Bools, Floats

BINS = 15
# A calibrated model's error is rarely above the root of the bins' noise: twice this share of it.
_NOISE_SHARE = 0.55
_UNSEEN_ROWS = 3  # The rule of three: so many surprises may be due, though none was seen.
_SEEN_REACH = 2  # By simulation: resampling allows for losses up to this times the largest seen.
_LEAST_PROBABILITY = float(np.finfo(float).eps)


@metric("probability", "lower")
def log_loss(
    rows: Rows, truth: Classes, probability: Probabilities, *more: Probabilities
) -> Quantity:
    columns = by_class(truth, (probability, *more))
    given = sum(np.where(member, p, 0 if more else 1 - p) for member, p in columns)

    def loss(p: Floats | int) -> Floats:
        return np.asarray(-np.log(np.maximum(p, _LEAST_PROBABILITY)))

    return _mean_loss(rows, loss(given), lambda: loss(_least(probability, more)))


@metric("probability", "lower", (0.0, 2.0))
def brier(rows: Rows, truth: Classes, probability: Probabilities, *more: Probabilities) -> Quantity:
    """At most 1 for two classes. For more it sums over them, and is at most 2."""
    losses = sum((member - p) ** 2 for member, p in by_class(truth, (probability, *more)))

    def worst() -> Floats:
        least = _least(probability, more)
        return 1 - 2 * least + sum(p**2 for p in ((probability, *more) if more else [least]))

    score = _mean_loss(rows, np.asarray(losses), worst)
    return score if more else score.having(bounds=UNIT)


@metric("probability", "lower", UNIT, least_rows=ALWAYS_POOLED, kinked=True)
def calibration_error(
    rows: Rows, truth: Classes, probability: Probabilities, *more: Probabilities
) -> Quantity:
    """The root mean square gap between probability and frequency, in bins of equal weight.

    Each bin's own variance is taken out (Kumar, Liang and Ma, 2019), so a bin needs two rows. With
    more than two classes, it is of the likeliest class's probability.
    """
    columns = by_class(truth, (probability, *more))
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


def _mean_loss(rows: Rows, losses: Floats, worst: Callable[[], Floats]) -> Quantity:
    """`worst` is each row's loss if its least likely class were true.

    A model's surest rows may never be wrong in the table, and yet decide its score when they are.
    """
    mean = rows.sum(losses) / rows.sum()

    @cache
    def beyond() -> float:
        return rows.largest(worst()) - _SEEN_REACH * rows.largest(losses)

    def unseen(share: UnseenShare) -> list[Quantity]:
        return [mean + beyond() * share(rows.count())] if beyond() > 0 else []

    return mean.having(unseen=unseen)


def _least(probability: Floats, more: tuple[Floats, ...]) -> Floats:
    """The probability of each row's least likely class."""
    return np.asarray(reduce(np.minimum, more or [1 - probability], probability))
