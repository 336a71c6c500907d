"""Room for the huge values that a table tends to lack, where those that it has suggest them.

A tail is judged by the values' distances from their median, so no shift or change of units moves
it. The constants were set on samples of about 300 pairs of models of real tables.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from restrap.core.aggregates.quantity import Tail, ratio
from restrap.core.arrays import Floats, Ints, Matrix, Vector
from restrap.core.jit import summing_kernel

# The relative variance of one side's distances over which room grows. It is 0.6 for normal values,
# 1 for exponential ones, and 1.25 for the squares of normal ones.
_HEAVY = (1.75, 4.5)
# The same for Σd³·Σd/(Σd²)², which is 1 if the largest distances are alike, as against a bound.
_UNBOUNDED = (1.1, 1.3)
# A few rows show a tail better by their mean over their median. That is 1.4 for exponential values,
# 2.2 for the squares of normal ones, and 7.4 for lognormal(0, 2). It fades as rows grow.
_LOPSIDED, _FEW_ROWS = (2.0, 4.0), (250, 500)
_MOST_ROOM = 4.0
# The further a mean's error falls below this share of its distances, the more tail the table shows.
_TAIL_UNSEEN = 0.35
# A tail keeps all its room in a difference if at least this share of its error is its own.
_UNSHARED = 0.4
# Another tail lends at most this many times a side's mean distance.
_MOST_LENT = 4.0
# A truth's tail lends up to two errors of its variance, growing over these ranges: of its squares'
# relative variance, and of that variance's relative error.
_TRUTH_ROOM, _HEAVY_TRUTH, _TRUTH_UNSEEN = 2.0, (6.0, 14.0), (0.05, 0.2)
_ROWS_FOR_MEDIAN = 1000


class Side(NamedTuple):
    """The tail above a mean, or below it. Arrays hold those of many means."""

    heaviness: Floats
    """From 0 to 1."""
    size: Floats
    """The mean distance beyond the median."""
    error: Floats
    """The mean's standard error."""
    least_room: float = 0.0

    @property
    def room(self) -> Floats:
        """The standard error that unseen rows may add."""
        unseen = np.minimum(ratio(self.error, self.size) / _TAIL_UNSEEN, 1)
        return np.asarray(
            self.heaviness * np.fmax(_MOST_ROOM * unseen * self.error, self.least_room)
        )

    def added(
        self, error: Floats | float, rivals_room: Floats | float, correlation: Floats | float
    ) -> Floats:
        """What it adds to a statistic with this `error`, in which a rival's tail pulls against it.

        Unseen rows cost models alike if they err alike. If not, the next huge row may cost this one
        what the last ones cost its rival.
        """
        lent = self.heaviness * np.minimum(rivals_room, _MOST_LENT * self.size)
        left = np.minimum(ratio(error, self.error), 1)
        unshared = np.minimum(left, np.sqrt(1 - np.clip(correlation, 0, 1) ** 2))
        return np.asarray(np.maximum(self.room, lent) * left * np.minimum(unshared / _UNSHARED, 1))


@dataclass(frozen=True)
class HeavyTail:
    """One heavy side of a mean that a statistic is made of."""

    factor: float
    """How far the statistic moves as that side grows by 1."""
    side: Side
    moves: Floats
    """How far each unit makes it grow, scaled to a length of 1."""

    @classmethod
    def sides(
        cls, tail: Tail, counts: Floats | None, influence: Callable[[], Floats]
    ) -> list[Self]:
        """`counts` are the rows' frequencies. The squares of the `influence` sum to a variance."""
        own = np.ones(tail.values.size) if tail.weight is None else tail.weight.astype(float)
        weights = own if counts is None else own * counts
        if not 0 < (total := weights.sum()) < math.inf:
            return []
        values = _squares(tail.values, weights) if tail.is_variance else tail.values
        in_rows = weights * (total / (weights @ own))  # They sum to Kish's effective count.
        heaviness, sizes = _shapes(values[None], in_rows, has_counts=counts is not None)[..., 0]
        if not heaviness.any() or not (error := _length(moves := influence())) > 0:
            return []
        found = []
        for sign, heavy, size in zip((1, -1), heaviness, sizes * total**tail.is_total, strict=True):
            least = 0.0 if tail.truth is None else _from_truth(tail, weights, error)
            side = Side(heavy, size, np.array(error), min(least, _MOST_LENT * size))
            found += [cls(sign, side, sign * moves / error)] if heavy else []
        return found

    def added(self, error: float, rivals: Sequence[object]) -> float:
        """The standard error that it adds to a statistic that has this one."""
        tails = [each for each in rivals if isinstance(each, HeavyTail)]
        if not (factor := abs(self.factor)):
            return 0.0
        room = np.max([abs(it.factor) * it.side.room / factor for it in tails], initial=0)
        paired = (each.moves for each in tails if each.moves.shape == self.moves.shape)
        correlation = np.max([self.moves @ each for each in paired], initial=0)
        return factor * float(self.side.added(error / factor, room, correlation))


def pair_errors(
    values: Floats, covariance: Floats, pairs: tuple[Ints, Ints], errors: Floats
) -> tuple[Floats | float, Floats | float]:
    """What unseen rows add below and above differences between the means of (lines, rows)."""
    heaviness, sizes = _shapes(values, np.ones(values.shape[1]))
    if not heaviness.any():
        return 0.0, 0.0
    own, (first, second) = np.sqrt(covariance.diagonal()), pairs
    correlation = ratio(covariance[first, second], own[first] * own[second])

    def added(side: int, lines: Ints, rivals: Ints) -> Floats:
        ours, theirs = (
            Side(heaviness[side, it], sizes[side, it], own[it]) for it in (lines, rivals)
        )
        return ours.added(errors, theirs.room, correlation)

    below = np.hypot(added(1, first, second), added(0, second, first))
    return below, np.hypot(added(0, first, second), added(1, second, first))


def _shapes(values: Floats, weights: Floats, *, has_counts: bool = False) -> Floats:
    """The heaviness and then the size of each line's tails, each as (above and below, lines)."""
    rows = np.arange(0, weights.size, 1 if has_counts else weights.size // _ROWS_FOR_MEDIAN + 1)
    if not weights[rows].all():
        rows = np.flatnonzero(weights > 0)
        rows = rows if has_counts else rows[:: rows.size // _ROWS_FOR_MEDIAN + 1]
    medians = np.array([_median(line, weights[rows]) for line in values[:, rows]])
    units, counts, first, second, third = _distance_sums(
        np.ascontiguousarray(values, float), weights, medians
    )
    heavy = np.interp(ratio(counts * second, first**2) - 1, _HEAVY, (0, 1))
    few = np.interp(counts, _FEW_ROWS, (1, 0)) * (first > 2 * first[::-1])
    for side, line in np.argwhere(few > heavy).tolist():
        lopsided = np.interp(_mean_over_median(values[line], weights, side), _LOPSIDED, (0, 1))
        heavy[side, line] = max(heavy[side, line], few[side, line] * lopsided)
    unbounded = np.interp(ratio(third * first, second**2), _UNBOUNDED, (0, 1))
    return np.array([heavy * unbounded, units * first / weights.sum()])


def _mean_over_median(values: Floats, weights: Floats, side: int) -> float:
    """Of the distances from the other side's end. Rows at that end, such as zeros, are left out."""
    values, weights = (1 - 2 * side) * values[weights > 0], weights[weights > 0]
    distances = values - values.min()
    distances, weights = distances[distances > 0], weights[distances > 0]
    return float(distances @ (weights / weights.sum()) / _median(distances, weights))


def _length(vector: Floats) -> float:
    largest = float(np.abs(vector).max())  # Its squares may overflow.
    return largest * float(np.linalg.norm(ratio(vector, largest)))


def _median(values: Floats, weights: Floats) -> float:
    order = values.argsort()
    below = weights[order].cumsum()
    low, high = (below.searchsorted(below[-1] / 2, side) for side in ("left", "right"))
    return float(values[order[low]] / 2 + values[order[high]] / 2)


@summing_kernel
def _distance_sums(values: Matrix, weights: Vector, medians: Vector) -> Floats:
    """(5, above and below, lines): a unit of distance, and the sums of powers 0 to 3 in it."""
    found = np.zeros((5, 2, len(values)))
    for line in range(len(values)):
        own, median, unit = values[line], medians[line], 1e-300
        for at in range(own.size):
            unit += abs(own[at] - median) if weights[at] else 0.0
        for side in range(2):
            factor, count, first, second, third = (1 - 2 * side) / unit, 0.0, 0.0, 0.0, 0.0
            for at in range(own.size):
                gap = (own[at] - median) * factor
                weight, distance = (weights[at], gap) if gap > 0 and weights[at] else (0.0, 0.0)
                count += weight
                first += weight * distance
                second += weight * distance * distance
                third += weight * distance * distance * distance
            found[:, side, line] = unit, count, first, second, third
    return found


def _squares(values: Floats, weights: Floats) -> Floats:
    counted = np.where(weights > 0, values, 0)  # The others may be undefined.
    return np.asarray(np.where(weights > 0, counted - counted @ weights / weights.sum(), 0) ** 2)


def _from_truth(tail: Tail, weights: Floats, error: float) -> float:
    """Room for a row beyond the largest truths, which a model may not reach at all."""
    assert tail.truth is not None

    def mean_and_spread(squares: Floats) -> tuple[float, float]:
        mean = float(squares @ weights / weights.sum())
        return mean, math.sqrt(_squares(ratio(squares, mean), weights) @ weights / weights.sum())

    variance, spread = mean_and_spread(_squares(tail.truth, weights))
    loss, own_spread = mean_and_spread(np.where(weights > 0, tail.values, 0))
    unseen = error / loss * spread / own_spread
    share = np.interp(spread**2, _HEAVY_TRUTH, (0, 1)) * np.interp(unseen, _TRUTH_UNSEEN, (0, 1))
    return float(share * _TRUTH_ROOM * unseen * variance)
