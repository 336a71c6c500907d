"""Kernels that average sorted values over a window of cumulative weight.

With weights scaled to sum to n, row ranks fill [0, n]. The type 7 quantile is then the mean over
[h, h + 1] with h = q(n − 1), which holds for repeated rows and fractional weights alike.
"""

import numpy as np

from restrap.core.arrays import Floats, Matrix, Vector
from restrap.core.jit import helper, kernel, summing_helper

_STRIDE = 64


@kernel
def quantiles(weights: Matrix, sizes: Vector, values: Vector, q: float) -> Floats:
    found = np.empty(sizes.size)
    for line in range(sizes.size):
        found[line] = _quantile(weights[line], sizes[line], values, q)
    return found


@kernel
def trimmed_means(weights: Matrix, sizes: Vector, values: Vector, cut: float) -> Floats:
    found = np.empty(sizes.size)
    for line in range(sizes.size):
        trimmed = np.floor(cut * sizes[line] + 1e-9)
        found[line] = _window(weights[line], sizes[line], values, trimmed, sizes[line] - trimmed)
    return found


@kernel
def median_distances(weights: Matrix, sizes: Vector, values: Vector) -> Floats:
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
