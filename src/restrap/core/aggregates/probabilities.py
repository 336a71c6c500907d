"""Scores of predicted probabilities. With more than two classes, each has a column."""

from collections.abc import Callable

import numpy as np

from restrap.core.aggregates.definition import ALWAYS_POOLED, Classes, Probabilities, metric
from restrap.core.aggregates.leaves import Rows
from restrap.core.aggregates.metrics import UNIT, by_class
from restrap.core.aggregates.quantity import Quantity, RateGaps, RowLosses
from restrap.core.arrays import Bools, Floats, Ints

BINS = 15
# A calibrated model's error is rarely above the root of the bins' noise: twice this share of it.
_NOISE_SHARE = 0.55
_UNSEEN_ROWS = 3  # The rule of three: so many surprises may be due, though none was seen.
_LEAST_PROBABILITY = float(np.finfo(float).eps)


@metric("probability", "lower")
def log_loss(
    rows: Rows, truth: Classes, probability: Probabilities, *more: Probabilities
) -> Quantity:
    columns = by_class(truth, (probability, *more))
    given = sum(np.where(member, p, 0 if more else 1 - p) for member, p in columns)
    return _mean_loss(rows, _surprisal(np.asarray(given)), (probability, *more), _surprisal)


@metric("probability", "lower", (0.0, 2.0))
def brier(rows: Rows, truth: Classes, probability: Probabilities, *more: Probabilities) -> Quantity:
    """At most 1 for two classes. For more it sums over them, and is at most 2."""
    losses = sum((member - p) ** 2 for member, p in by_class(truth, (probability, *more)))

    def of_classes(given: Floats) -> Floats:
        return 1 - 2 * given + (given**2).sum(axis=0) if more else (1 - given) ** 2

    score = _mean_loss(rows, np.asarray(losses), (probability, *more), of_classes)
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


def _mean_loss(
    rows: Rows, losses: Floats, columns: tuple[Floats, ...], of_classes: Callable[[Floats], Floats]
) -> Quantity:
    """`of_classes` turns (classes, rows) of probabilities into the loss if each class were true."""

    def counted(values: Floats, chosen: Ints | slice) -> Floats:
        return values if rows.weight is None else np.where(rows.weight[chosen] > 0, values, 0)

    def possible(chosen: Ints) -> Floats:
        given = [each[chosen] for each in columns]
        return counted(of_classes(np.array(given if given[1:] else [1 - given[0], *given])), chosen)

    mean = rows.sum(losses) / rows.sum()
    return mean.having(losses=lambda: RowLosses(counted(losses, np.s_[:]), possible, rows.count()))


def _surprisal(probability: Floats) -> Floats:
    return np.asarray(-np.log(np.maximum(probability, _LEAST_PROBABILITY)))
