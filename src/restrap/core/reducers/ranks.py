"""Kernels for statistics of ranks. Rows come sorted by `values`, and ties are taken together."""

import numpy as np

from restrap.core.arrays import Floats, IntVector, Matrix, Places, Vector, Weights
from restrap.core.jit import helper, kernel, summing_kernel


@kernel
def places(among: Vector, values: Vector) -> tuple[Places, Places]:
    """How many of `among` are below each value, and how many up to it. Both are sorted."""
    below, up_to = np.empty(values.size, np.uint32), np.empty(values.size, np.uint32)
    low = high = 0
    for row in range(values.size):
        while low < among.size and among[low] < values[row]:
            low += 1
        high = max(high, low)
        while high < among.size and among[high] <= values[row]:
            high += 1
        below[row], up_to[row] = low, high
    return below, up_to


@kernel
def pairs_won(weights: Weights, below: Places, up_to: Places) -> Floats:
    """Negatives come first. Each positive beats `below` of them, and ties those `up_to` there."""
    negatives = weights.shape[1] - below.size
    zero = weights[:0].sum()  # Bytes add up as integers, which is faster.
    found, running = np.empty(len(weights)), np.full(negatives + 1, zero)
    for line in range(len(weights)):
        negative, positive = weights[line, :negatives], weights[line, negatives:]
        passed, after = zero, running[1:]
        for row in range(after.size):
            after[row] = passed = passed + negative[row]
        won = zero
        for row in range(below.size):
            won += positive[row] * (running[below[row]] + running[up_to[row]])
        found[line] = won / 2
    return found


@kernel
def pair_influence(weights: Matrix, below: Places, up_to: Places) -> Floats:
    """The weight that each positive beats, and that beats each negative, ties being half."""
    negatives = weights.shape[1] - below.size
    influence, running = np.empty(weights.shape), np.zeros(negatives + 1)
    steps = np.zeros(negatives + 1)
    for line in range(len(weights)):
        for row in range(negatives):
            running[row + 1], steps[row] = running[row] + weights[line, row], 0
        above = 0.0
        for row in range(below.size):
            weight = weights[line, negatives + row]
            influence[line, negatives + row] = (running[below[row]] + running[up_to[row]]) / 2
            steps[below[row]] += weight / 2
            steps[up_to[row]] += weight / 2
            above += weight
        for row in range(negatives):
            above -= steps[row]
            influence[line, row] = above
    return influence


@kernel
def precision_sums(weights: Matrix, values: Vector, positive: Vector) -> Floats:
    found = np.zeros(len(weights))
    for line in range(len(weights)):
        called = hits = counted = total = 0.0
        for row in range(values.size):
            called += weights[line, row]
            hits += weights[line, row] * positive[row]
            if _ends_tie(values, row):
                total += (hits - counted) * hits / max(called, 1e-300)
                counted = hits
        found[line] = total
    return found


@kernel
def largest_gaps(weights: Matrix, values: Vector, member: Vector) -> Floats:
    found = np.empty(len(weights))
    for line in range(len(weights)):
        inside = outside = 0.0
        for row in range(values.size):
            inside += weights[line, row] * member[row]
            outside += weights[line, row] * (1 - member[row])
        gap = largest = 0.0
        for row in range(values.size):
            gap += weights[line, row] * (member[row] * (inside + outside) - inside)
            if _ends_tie(values, row):
                largest = max(largest, abs(gap))
        found[line] = largest / (inside * outside) if inside * outside > 0 else np.nan
    return found


@summing_kernel
def rank_correlations(weights: Matrix, x: Vector, by_y: IntVector, y: Vector) -> Floats:
    found = np.empty(len(weights))
    x_ranks, y_ranks, carried = np.empty(x.size), np.empty(x.size), np.empty(x.size)
    for line in range(len(weights)):
        for row in range(x.size):
            carried[row] = weights[line, by_y[row]]
        middle = _mid_ranks(weights[line], x, x_ranks) / 2
        _mid_ranks(carried, y, y_ranks)
        xx = yy = xy = 0.0
        for row in range(x.size):
            a, b = x_ranks[by_y[row]] - middle, y_ranks[row] - middle
            xx += carried[row] * a * a
            yy += carried[row] * b * b
            xy += carried[row] * a * b
        found[line] = xy / np.sqrt(xx * yy) if min(xx, yy) > 1e-20 * middle**3 else np.nan
    return found


@helper
def _mid_ranks(weights: Floats, values: Floats, ranks: Floats) -> float:
    """Fills `ranks`, and returns the total weight."""
    first, before, passed = 0, 0.0, 0.0
    for row in range(values.size):
        passed += weights[row]
        if _ends_tie(values, row):
            for tied in range(first, row + 1):
                ranks[tied] = (before + passed) / 2
            first, before = row + 1, passed
    return passed


@helper
def _ends_tie(values: Floats, row: int) -> bool:
    return bool(row + 1 == values.size or values[row + 1] != values[row])
