"""Climbs an index from a start, by BFGS with a weak Wolfe line search.

The indices have kinks, and that pairing copes with them well (Lewis and Overton, 2013). A point
stands for the weights `point`, or `point²` when they may not be negative, scaled so that
wᵀ·metric·w = 1. That leaves the climb with no constraints.
"""

import math

import numpy as np

from restrap.core.arrays import Floats, Matrix, OutVector, Vector
from restrap.core.jit import helper, kernel
from restrap.core.pursuit.axes import combine
from restrap.core.pursuit.indices import measure
from restrap.core.pursuit.sorting import sort_scores
from restrap.core.pursuit.vectors import copy, dot, move, normalise

# The table's columns, the metric, the index, and whether points are squared.
Terrain = tuple[Floats, Floats, Floats, bool]

_MOST_TRIES = 40
_FINER = 0.01  # A line search ends when it could gain no more than this share of `settled`.
_STALLS = 2
_LONGEST_STEP = 0.5


@kernel
def climb(
    columns: Matrix,
    metric: Matrix,
    index: Vector,
    squared: bool,
    point: OutVector,
    settled: float,
    steps: int,
) -> float:
    """Moves `point` uphill until steps gain less than the share `settled`. Returns its index."""
    terrain, size = (columns, metric, index, squared), point.size
    slope, way, inverse = np.empty(size), np.empty(size), np.zeros((size, size))
    ahead, slope_ahead = np.empty(size), np.empty(size)
    for place in range(size):
        inverse[place, place] = 1.0
    normalise(point)
    height, stalls = _survey(terrain, point, slope), 0
    for _ in range(steps):
        _multiply(inverse, slope, way)
        reached = _line_search(terrain, point, height, slope, way, ahead, slope_ahead, settled)
        if not reached > height:
            break
        _update(inverse, point, ahead, slope, slope_ahead)
        stalls = stalls + 1 if reached - height < settled else 0
        height = reached
        copy(ahead, point)
        copy(slope_ahead, slope)
        if stalls == _STALLS:
            break
    normalise(point)
    return math.exp(height)


@helper
def _line_search(
    terrain: Terrain,
    point: Floats,
    height: float,
    slope: Floats,
    way: Floats,
    ahead: Floats,
    slope_ahead: Floats,
    settled: float,
) -> float:
    """Finds a point that is higher, and where the ground has flattened. Returns its height."""
    rise, best = dot(slope, way), height
    if not rise > 1e-18:
        return height
    tried, slope_tried = np.empty(point.size), np.empty(point.size)
    length = min(1.0, _LONGEST_STEP * math.sqrt(dot(point, point) / dot(way, way)))
    short, long = 0.0, math.inf
    for _ in range(_MOST_TRIES):
        move(point, length, way, tried)
        reached = _survey(terrain, tried, slope_tried)
        if reached > height + 1e-4 * length * rise:
            best, short = reached, length
            copy(tried, ahead)
            copy(slope_tried, slope_ahead)
            if dot(slope_tried, way) < 0.9 * rise:
                break
        else:
            long = length
        if (long - short) * rise < settled * _FINER:
            break
        length = 2 * length if long == math.inf else (short + long) / 2
    return best


@helper
def _update(
    inverse: Floats, point: Floats, ahead: Floats, slope: Floats, slope_ahead: Floats
) -> None:
    size = point.size
    step, change, bent = np.empty(size), np.empty(size), np.empty(size)
    move(ahead, -1.0, point, step)
    move(slope, -1.0, slope_ahead, change)
    curvature = dot(step, change)
    if curvature > 1e-30:
        _multiply(inverse, change, bent)
        along = 1 + dot(change, bent) / curvature
        for row in range(size):
            by_step, by_bent = (along * step[row] - bent[row]) / curvature, step[row] / curvature
            for column in range(size):
                inverse[row, column] += by_step * step[column] - by_bent * bent[column]


@helper
def _survey(terrain: Terrain, point: Floats, slope: Floats) -> float:
    """The logarithm of the index at a point. Fills in its gradient."""
    columns, metric, index, squared = terrain
    weights, normal = np.empty(point.size), np.empty(point.size)
    for place in range(point.size):
        weights[place] = point[place] ** 2 if squared else point[place]
    _multiply(metric, weights, normal)
    length = math.sqrt(max(dot(weights, normal), 1e-200))
    for place in range(point.size):
        weights[place] /= length
    value = max(_index_along(columns, index, weights, slope), 1e-100)
    radial = dot(slope, weights) / length
    for place in range(point.size):
        chain = 2 * point[place] if squared else 1.0
        slope[place] = chain * (slope[place] - radial * normal[place]) / (length * value)
    return math.log(value)


@helper
def _index_along(columns: Floats, index: Floats, weights: Floats, slope: Floats) -> float:
    rows = columns.shape[1]
    by_row, ordered, by_rank = np.empty(rows), np.empty(rows), np.empty(rows)
    order = np.empty(rows, dtype=np.int64)
    combine(columns, weights, by_row)
    sort_scores(by_row, ordered, order)
    value = measure(ordered, index, by_rank)
    for rank in range(rows):
        by_row[np.uint64(order[rank])] = by_rank[rank]
    _multiply(columns, by_row, slope)
    return value


@helper
def _multiply(matrix: Floats, vector: Floats, product: Floats) -> None:
    for row in range(product.size):
        product[row] = dot(matrix[row], vector)
