"""The kernel that grows one boosted tree, from a histogram of each node's rows.

A bin holds two whole numbers: a tally of its rows, with their hessians in the high bits and their
count in the low; and the sum of their residuals. Whole numbers add up exactly, so a child's
histogram is its parent's less its sibling's, and two columns that part the rows alike tie.
"""

from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from restrap.core.arrays import (
    Array,
    Bytes,
    Floats,
    Ints,
    IntVector,
    OutIntMatrix,
    OutVector,
    Vector,
)
from restrap.core.draws.bits import Word
from restrap.core.jit import inner_helper, kernel
from restrap.core.models.trees.growing import part

_LEAST_HESSIAN = 1e-3  # As in scikit-learn. Below it, a Newton step can be of any size.
_STEPS = 2.0**61
_NEARLY = 1 - 1e-12
_ROWS, _BUNDLES = 2048, 24  # A block of this size stays in the cache, with its bins.


class Binned(NamedTuple):
    """The training rows. The bins of all the columns are numbered in one series."""

    codes: Array
    """(columns, rows): each value's bin, counted from its column's first."""
    thresholds: Floats
    """For each bin but a column's first, the value that its rows exceed."""
    firsts: Ints
    """Where each column's bins start, and where the last end."""
    bundles: Array
    """(rows, bundles). Columns of which no row leaves the first bin in two share a byte, so that a
    category costs one step a row (Ke et al., 2017). The sums in first bins are never read."""
    origins: Ints
    """The bin that each bundle counts from."""


class _Rules(NamedTuple):
    bits: int
    """How many of a tally's bits hold its count."""
    least: int
    """The fewest rows in a leaf."""
    least_hessian: float
    penalty: float


@kernel
def grow(
    codes: Bytes,
    edges: Vector,
    firsts: IntVector,
    bundles: Bytes,
    origins: IntVector,
    rate: float,
    penalty: float,
    least_leaf: int,
    most_depth: int,
    most_leaves: int,
    bins: OutIntMatrix,
    residuals: Vector,
    hessians: Vector,
    scores: OutVector,
) -> tuple[Ints, Ints, Floats, Floats]:
    """A `Tree`'s children, columns, thresholds and values. Each row's value is added to `scores`.

    The node that gains most is split first. The lines of `bins` are lent to the nodes in turn, and
    the children of one that has lost its line are both summed from their rows.
    """
    size, amounts = scores.size, np.empty((scores.size, 2), np.int64)
    rows, spare = np.arange(size, dtype=np.uint32), np.empty((2, size), np.uint32)
    bits, steps, reach = _in_whole_numbers(residuals, hessians, amounts)
    rules = _Rules(bits, least_leaf, _LEAST_HESSIAN * steps, penalty * steps)
    tally, total = amounts[:, 0].sum(), amounts[:, 1].sum()

    room = 2 * min(most_leaves, 1 << min(most_depth, 40)) - 1
    children, columns = np.zeros(room, np.int64), np.zeros(room, np.int64)
    thresholds, values = np.zeros(room, np.float64), np.zeros((room, 1), np.float64)
    # The start and stop of a node's rows, its depth, its line of `bins`, its tally and its total.
    made, borrowers = [(0, size, 0, 0, tally, total)], np.zeros(len(bins), np.int64)
    pending = [(0.0, 0, (0, 0, 0, 0))]
    pending.pop()
    _fill(bundles, origins, amounts, rows, bins[0])
    at, growing = 0, True
    while True:
        while at < len(made):
            start, stop, depth, line, tally, total = made[at]
            # As in scikit-learn, a tree that cannot be split takes no step.
            step = total / ((tally >> bits) + rules.penalty) if at else 0.0
            values[at, 0] = rate * (step * steps / _STEPS) * reach
            if growing and stop - start >= 2 * least_leaf:
                score, split = _best_split(bins[line], firsts, tally, total, step * total, rules)
                if split[1]:
                    heappush(pending, (step * total - score, at, split))
            at += 1
        if not pending or at == room:
            break
        _, parent, (column, cut, right_tally, right_total) = heappop(pending)
        start, stop, depth, line, tally, total = made[parent]
        children[parent], columns[parent], thresholds[parent] = at, column, edges[cut]
        last = cut - 1 - firsts[column]
        middle = start + part(rows[start:stop], codes[column], last, spare[0], spare[1])[0]
        left, right = rows[start:middle], rows[middle:stop]
        small, large = (left, right) if left.size < right.size else (right, left)
        new = (at + 1) // 2 % len(bins)
        new = new if new != line else (new + 1) % len(bins)
        lines = (new, line) if left.size < right.size else (line, new)
        growing = at + 2 < room and depth + 1 < most_depth and large.size >= 2 * least_leaf
        if growing:
            _fill(bundles, origins, amounts, small, bins[new])
            if borrowers[line] == parent:
                _subtract(bins[line], bins[new])
            else:
                _fill(bundles, origins, amounts, large, bins[line])
            borrowers[lines[0]], borrowers[lines[1]] = at, at + 1
        made.append((start, middle, depth + 1, lines[0], tally - right_tally, total - right_total))
        made.append((middle, stop, depth + 1, lines[1], right_tally, right_total))

    for node in range(at):
        value = values[node, 0]
        for row in rows[made[node][0] : 0 if children[node] else made[node][1]]:
            scores[row] += value
    return children, columns, thresholds, values


@inner_helper
def _in_whole_numbers(
    residuals: Floats, hessians: Floats, amounts: Ints
) -> tuple[int, float, float]:
    """Fills in what each row adds to a bin, in the finest steps that leave room for the sums.

    Returns the bits of a count, the steps in a hessian of 1, and the residual of `_STEPS` steps.
    """
    bits, reach, curvature = int(np.log2(residuals.size + 0.5)) + 1, 1e-300, 1.0
    for row in range(residuals.size):
        reach, curvature = reach + abs(residuals[row]), curvature + hessians[row]
    steps = _STEPS / 2.0 ** (bits + np.ceil(np.log2(curvature)))
    for row in range(residuals.size):
        amounts[row, 0] = (int(np.ceil(hessians[row] * steps)) << bits) + 1
        amounts[row, 1] = int(residuals[row] / reach * _STEPS)
    return bits, steps, reach


@inner_helper
def _fill(bundles: Array, origins: Ints, amounts: Ints, rows: Array, bins: Ints) -> None:
    for at in range(bins.size):
        bins[at] = 0
    for start in range(0, rows.size, _ROWS):
        for first in range(0, origins.size, _BUNDLES):
            own = origins[first : first + _BUNDLES]
            for row in rows[start : start + _ROWS]:
                tally, amount, codes = amounts[row, 0], amounts[row, 1], bundles[row, first:]
                for bundle in range(own.size):
                    place = Word(2 * (own[bundle] + codes[bundle]))
                    bins[place] += tally
                    bins[place + Word(1)] += amount


@inner_helper
def _subtract(bins: Ints, others: Ints) -> None:
    for at in range(bins.size):
        bins[at] -= others[at]


@inner_helper
def _best_split(
    bins: Ints, firsts: Ints, whole: int, total: int, unsplit: float, rules: _Rules
) -> tuple[float, tuple[int, int, int, int]]:
    """The best split's score; and its column, and its right side's first bin and two sums.

    A score is the sum over both sides of their residual squared, over their hessian. Of equal
    splits, the first is best. The bin is 0 if none beats the `unsplit` score by more than rounding.
    """
    bits, penalty, best, split = rules.bits, rules.penalty, unsplit / _NEARLY, (0, 0, 0, 0)
    both, counted, limit = (whole >> bits) + 2 * penalty, (1 << bits) - 1, unsplit
    for column in range(firsts.size - 2, -1, -1):
        tally, amount = 0, 0
        for cut in range(firsts[column + 1] - 1, firsts[column], -1):
            tally, amount = tally + bins[Word(2 * cut)], amount + bins[Word(2 * cut + 1)]
            right = (tally >> bits) + penalty
            left, on_left, on_right = both - right, float(total - amount) ** 2, float(amount) ** 2
            # Most cuts fail this rough test, which needs no division.
            if on_left * right + on_right * left > limit * left * right:
                rest = whole - tally
                enough = min(tally & counted, rest & counted) >= rules.least
                if enough and min(tally, rest) >> bits >= rules.least_hessian:
                    score = on_left / ((rest >> bits) + penalty) + on_right / right
                    if score >= best:
                        best, limit, split = score, score * _NEARLY, (column, cut, tally, amount)
    return best, split
