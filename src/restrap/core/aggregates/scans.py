"""Reductions of rows that are sorted once, and then scanned under each set of weights.

Each of `SCANS` takes its options and its columns, and returns a `Scan`.

Statistics of ranks take ties together. Quantiles average the values over a window of cumulative
weight: with weights scaled to sum to n, row ranks fill [0, n], and the type 7 quantile is the mean
over [h, h + 1] with h = q(n − 1), which holds for repeated rows and fractional weights alike.
"""

from collections.abc import Callable

import numpy as np

from restrap.core.aggregates.scan import Scan, Sequences
from restrap.core.aggregates.thresholds import best_rate, binned
from restrap.core.arrays import (
    Bools,
    Floats,
    Ints,
    IntVector,
    Matrix,
    Places,
    Vector,
    Weights,
)
from restrap.core.jit import helper, kernel, summing_helper, summing_kernel

_STRIDE = 64


def quantile(q: float, x: Floats) -> Scan:
    order, values = _sorted(x)
    return Scan(order, lambda w, sizes: _quantiles(w, sizes, values, q), smooth=False)


def trimmed_mean(cut: float, x: Floats) -> Scan:
    order, values = _sorted(x)
    return Scan(order, lambda w, sizes: _trimmed_means(w, sizes, values, cut))


def mad(x: Floats) -> Scan:
    order, values = _sorted(x)
    return Scan(order, lambda w, sizes: _median_distances(w, sizes, values), smooth=False)


def ks(x: Floats, condition: Bools) -> Scan:
    order, values = _sorted(x)
    member = condition[order].astype(float)
    return Scan(order, lambda w, _: _largest_gaps(w, values, member), smooth=False)


def spearman(x: Floats, y: Floats) -> Scan:
    order, values = _sorted(x)
    by_y, y_values = _sorted(y[order])
    return Scan(order, lambda w, _: _rank_correlations(w, values, by_y, y_values))


def precision_sum(score: Floats, positive: Bools) -> Scan:
    """Over the positives, the sum of the precision at each one's score."""
    order, values = _sorted(-score)
    member = positive[order].astype(float)
    return Scan(order, lambda w, _: _precision_sums(w, values, member))


def pairs_won(score: Floats, positive: Bools) -> Scan:
    """Mann and Whitney's U: the pairs in which the positive scores higher, a tie being half."""
    negatives, positives = np.flatnonzero(~positive), np.flatnonzero(positive)
    (by_low, low), (by_high, high) = _sorted(score[negatives]), _sorted(score[positives])
    below, up_to = _places(low, high)

    return Scan(
        np.concatenate([negatives[by_low], positives[by_high]]),
        lambda w, _: _pairs_won(w, below, up_to),
        influence=lambda w: _pair_influence(w, below, up_to),
        takes_bytes=True,
    )


def drawdown(growth: Floats) -> Scan:
    """The deepest fall of the running total. A row of weight 2 is two rows running."""
    in_turn = np.arange(growth.size, dtype=np.uint32)[None]
    return Scan(
        np.arange(growth.size),
        lambda w, _: np.concatenate([_deepest_falls(in_turn, each) for each in w * growth]),
        smooth=False,
        in_sequence=lambda sequences: _deepest_falls(sequences, growth),
    )


SCANS: dict[str, Callable[..., Scan]] = {
    each.__name__: each
    for some in (
        (quantile, trimmed_mean, mad, ks, spearman, drawdown),
        (precision_sum, pairs_won, best_rate, binned),
    )
    for each in some
}


def _sorted(x: Floats) -> tuple[Ints, Floats]:
    order = np.argsort(x)
    return order, x[order]


@kernel
def _places(among: Vector, values: Vector) -> tuple[Places, Places]:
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
def _pairs_won(weights: Weights, below: Places, up_to: Places) -> Floats:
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
def _pair_influence(weights: Matrix, below: Places, up_to: Places) -> Floats:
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
def _precision_sums(weights: Matrix, values: Vector, positive: Vector) -> Floats:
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
def _deepest_falls(rows: Sequences, growth: Vector) -> Floats:
    """Each step waits for the last, so four lines go side by side."""
    found, last = np.empty(len(rows) + 3), len(rows) - 1
    for line in range(0, len(rows), 4):
        w, x = rows[line], rows[min(line + 1, last)]
        y, z = rows[min(line + 2, last)], rows[min(line + 3, last)]
        a = b = c = d = most_a = most_b = most_c = most_d = 0.0
        for row in range(w.size):
            a, b = max(a - growth[w[row]], 0.0), max(b - growth[x[row]], 0.0)
            c, d = max(c - growth[y[row]], 0.0), max(d - growth[z[row]], 0.0)
            most_a, most_b = max(most_a, a), max(most_b, b)
            most_c, most_d = max(most_c, c), max(most_d, d)
        found[line], found[line + 1] = most_a, most_b
        found[line + 2], found[line + 3] = most_c, most_d
    return found[: len(rows)]


@kernel
def _largest_gaps(weights: Matrix, values: Vector, member: Vector) -> Floats:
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
def _rank_correlations(weights: Matrix, x: Vector, by_y: IntVector, y: Vector) -> Floats:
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


@kernel
def _quantiles(weights: Matrix, sizes: Vector, values: Vector, q: float) -> Floats:
    found = np.empty(sizes.size)
    for line in range(sizes.size):
        found[line] = _quantile(weights[line], sizes[line], values, q)
    return found


@kernel
def _trimmed_means(weights: Matrix, sizes: Vector, values: Vector, cut: float) -> Floats:
    found = np.empty(sizes.size)
    for line in range(sizes.size):
        trimmed = np.floor(cut * sizes[line] + 1e-9)
        found[line] = _window(weights[line], sizes[line], values, trimmed, sizes[line] - trimmed)
    return found


@kernel
def _median_distances(weights: Matrix, sizes: Vector, values: Vector) -> Floats:
    found = np.empty(sizes.size)
    distances, carried = np.empty(values.size), np.empty(values.size)
    for line in range(sizes.size):
        middle = _quantile(weights[line], sizes[line], values, 0.5)
        right = 0
        while right < values.size and values[right] < middle:
            right += 1
        left = right - 1
        for place in range(values.size):  # Merging outwards sorts the distances.
            if left < 0 or (right < values.size and values[right] + values[left] < 2 * middle):
                row, right = right, right + 1
            else:
                row, left = left, left - 1
            distances[place], carried[place] = abs(values[row] - middle), weights[line, row]
        found[line] = _quantile(carried, sizes[line], distances, 0.5)
    return found


@helper
def _quantile(weights: Floats, size: float, values: Floats, q: float) -> float:
    if 0 < q < 1:
        start = q * max(size - 1, 0.0)
        return _window(weights, size, values, start, min(start + 1, size))
    for step in range(values.size):
        row = step if q == 0 else values.size - 1 - step
        if weights[row] > 0:
            return float(values[row])
    return np.nan


@helper
def _window(weights: Floats, size: float, values: Floats, start: float, stop: float) -> float:
    scale = _total(weights) / size
    start, stop = start * scale, stop * scale
    row, passed = 0, 0.0
    while row + _STRIDE < values.size:
        ahead = passed + _total(weights[row : row + _STRIDE])
        if ahead > start:
            break
        row, passed = row + _STRIDE, ahead
    while row < values.size - 1 and passed + weights[row] <= start:
        row, passed = row + 1, passed + weights[row]
    if not stop > start:
        return np.nan
    first, excess = values[row], 0.0  # Summing differences gives a run of ties back exactly.
    while row < values.size and passed < stop:
        excess += (min(passed + weights[row], stop) - max(passed, start)) * (values[row] - first)
        row, passed = row + 1, passed + weights[row]
    return float(first + excess / (stop - start))


@summing_helper
def _total(weights: Floats) -> float:
    total = 0.0
    for row in range(weights.size):
        total += weights[row]
    return total
