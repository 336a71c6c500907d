"""Exact k-means on a line, in O(k n log n) time and O(n) memory.

Clusters are runs of the sorted scores, so a dynamic program finds the best ones (Grønlund and
others, 2017). In place of a k × n table of choices, each pass keeps only the middle cut, and the
two halves are then solved alone (Hirschberg, 1975).
"""

import math

import numpy as np

from restrap.core.arrays import Floats, Ints, Vector
from restrap.core.jit import helper, kernel

_DEEPEST = 64


@kernel
def cluster_bounds(ordered: Vector, clusters: int) -> Ints:
    """Where each cluster of the sorted scores begins, then their number.

    Equal scores stay together, so there are no more clusters than distinct scores.

    >>> cluster_bounds(np.array([1.0, 2, 3, 10, 11, 30]), 3).tolist()
    [0, 3, 5, 6]
    """
    return best_bounds(ordered, clusters)


@helper
def best_bounds(ordered: Floats, clusters: int) -> Ints:
    counts, sums = _running_totals(ordered)
    clusters = min(clusters, counts.size - 1)
    cuts = np.zeros(clusters + 1, dtype=np.int64)
    cuts[clusters] = counts.size - 1
    first = 0
    while first < clusters:
        last = first + 1
        while cuts[last] == 0:
            last += 1
        if last == first + 1:
            first = last
        else:
            start, end, parts = cuts[first], cuts[last] + 1, last - first
            cuts[first + parts // 2] = start + _middle_cut(
                counts[start:end], sums[start:end], parts
            )
    for place in range(clusters + 1):
        cuts[place] = int(counts[cuts[place]])
    return cuts


@helper
def _running_totals(ordered: Floats) -> tuple[Floats, Floats]:
    """The number and the centred sum of the scores below each distinct one, then of all."""
    counts, sums = np.zeros(ordered.size + 1), np.zeros(ordered.size + 1)
    centre, total, distinct = ordered[ordered.size // 2], 0.0, 0
    for row in range(ordered.size):
        total += ordered[row] - centre
        if row + 1 == ordered.size or ordered[row + 1] != ordered[row]:
            distinct += 1
            counts[distinct], sums[distinct] = row + 1, total
    return counts[: distinct + 1], sums[: distinct + 1]


@helper
def _middle_cut(counts: Floats, sums: Floats, parts: int) -> int:
    """Where the first `parts // 2` of the best `parts` clusters end."""
    size = counts.size - 1
    gains, earlier = np.empty(size + 1), np.empty(size + 1)
    middles, choices = np.empty(size + 1, dtype=np.int64), np.empty(size + 1, dtype=np.int64)
    for end in range(1, size + 1):
        gains[end], middles[end] = (sums[end] - sums[0]) ** 2 / (counts[end] - counts[0]), end
    for part in range(2, parts + 1):
        gains, earlier = earlier, gains
        first, last = size if part == parts else part, size - (parts - part)
        _extend(counts, sums, earlier, gains, choices, (first, last, part - 1, last - 1))
        if part > parts // 2:
            for end in range(last, first - 1, -1):
                middles[end] = middles[choices[end]]
    return int(middles[size])


@helper
def _extend(
    counts: Floats,
    sums: Floats,
    earlier: Floats,
    gains: Floats,
    choices: Ints,
    span: tuple[int, int, int, int],
) -> None:
    """Adds one cluster, for every end in the span. A later end never takes an earlier cut."""
    pending, depth = np.empty((_DEEPEST, 4), dtype=np.int64), 0
    first, last, least, most = span
    while True:
        end = (first + last) // 2
        best, choice = -math.inf, least
        for cut in range(np.uint64(least), np.uint64(min(most, end - 1) + 1)):
            gain = earlier[cut] + (sums[end] - sums[cut]) ** 2 / (counts[end] - counts[cut])
            if gain > best:
                best, choice = gain, int(np.int64(cut))
        gains[end], choices[end] = best, choice
        if end < last:
            pending[depth, 0], pending[depth, 1] = end + 1, last
            pending[depth, 2], pending[depth, 3] = choice, most
            depth += 1
        if first < end:
            last, most = end - 1, choice
        elif depth == 0:
            return
        else:
            depth -= 1
            first, last = pending[depth, 0], pending[depth, 1]
            least, most = pending[depth, 2], pending[depth, 3]
