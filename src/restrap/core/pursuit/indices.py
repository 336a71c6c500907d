"""The clustering indices, from sorted scores, each with its derivative in every score."""

import math
from typing import NamedTuple

import numpy as np

from restrap.core.arrays import Floats, OutVector, Vector
from restrap.core.jit import helper, kernel
from restrap.core.pursuit.kmeans import best_bounds
from restrap.core.pursuit.vectors import dot


class Index(NamedTuple):
    """A projection index: the dynamic one if `clusters` is set, and else Friedman and Tukey's.

    The latter's window is spread·sd + extent·range + fixed.
    """

    spread: float = 0.0
    extent: float = 0.0
    fixed: float = 0.0
    clusters: float = 0.0

    def window(self, scores: Floats) -> float:
        return float(self.spread * scores.std(ddof=1) + self.extent * np.ptp(scores) + self.fixed)

    def of(self, scores: Floats) -> float:
        """
        >>> Index(fixed=2.0).of(np.array([0.0, 1.0, 2.0]))  # sd 1, times 3·2 + 4·1
        10.0
        >>> Index(clusters=2).of(np.array([0.0, 1.0, 5.0]))  # twice 5 + 4
        18.0
        """
        return _measure(np.sort(scores), np.array(self, dtype=float), np.empty(scores.size))


@kernel
def _measure(ordered: Vector, index: Vector, gradient: OutVector) -> float:
    return measure(ordered, index, gradient)


@helper
def measure(ordered: Floats, index: Floats, gradient: Floats) -> float:
    """The index of sorted scores. Fills in its gradient. `index` holds an `Index`'s fields."""
    spread, extent, fixed, clusters = index
    if clusters > 0:
        return _dynamic(ordered, int(clusters), gradient)
    return _windowed(ordered, spread, extent, fixed, gradient)


@helper
def _windowed(
    ordered: Floats, spread: float, extent: float, fixed: float, gradient: Floats
) -> float:
    """Q = s·d (Friedman and Tukey, 1974), where d = N·R − 2Σcᵢzᵢ over the N pairs in the window."""
    rows = ordered.size
    centred = _centred(ordered)
    sd = math.sqrt(dot(centred, centred) / (rows - 1))
    window = spread * sd + extent * (ordered[-1] - ordered[0]) + fixed
    pairs = _count_neighbours(centred, window, gradient)
    density = pairs * window - 2 * dot(gradient, centred)
    through_sd = (density + sd * pairs * spread) / max((rows - 1) * sd, 1e-300)
    for row in range(rows):
        gradient[row] = through_sd * centred[row] - 2 * sd * gradient[row]
    gradient[0] -= sd * pairs * extent
    gradient[-1] += sd * pairs * extent
    return float(sd * density)


@helper
def _count_neighbours(ordered: Floats, window: float, balance: Floats) -> float:
    """Fills in each row's neighbours below minus those above, and counts the ordered pairs."""
    # One pass with no unpredictable branch: each step takes in a row above or lets go of one below.
    rows = np.uint64(ordered.size)
    reach, tail = np.empty(ordered.size, dtype=np.uint32), np.empty(ordered.size, dtype=np.uint32)
    low = high = np.uint64(0)
    while high < rows:
        reach[low], tail[high] = high, low
        inside = np.uint64(ordered[high] - ordered[low] <= window)
        high, low = high + inside, low + np.uint64(1) - inside
    for row in range(low, rows):
        reach[row] = rows
    pairs = np.int64(0)
    for row in range(ordered.size):
        below, above = row - np.int64(tail[row]), np.int64(reach[row]) - row - 1
        balance[row] = below - above
        pairs += below + above + 1
    return float(pairs)


@helper
def _dynamic(ordered: Floats, clusters: int, gradient: Floats) -> float:
    """Q = s − d. What is left are the pairs from different clusters, so Q is linear in z."""
    bounds = best_bounds(ordered, clusters)
    for cluster in range(bounds.size - 1):
        below, above = bounds[cluster], ordered.size - bounds[cluster + 1]
        for row in range(bounds[cluster], bounds[cluster + 1]):
            gradient[row] = 2.0 * (below - above)
    return dot(gradient, _centred(ordered))


@helper
def _centred(values: Floats) -> Floats:
    centred, total = np.empty(values.size), 0.0
    for row in range(values.size):
        total += values[row]
    mean = total / values.size
    for row in range(values.size):
        centred[row] = values[row] - mean
    return centred
