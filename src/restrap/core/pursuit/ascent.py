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

# The columns (features, rows), the metric, the `Index` as a vector, and whether points are squared.
Objective = tuple[Floats, Floats, Floats, bool]

_MOST_TRIES = 40
_FINER = 0.01  # A line search ends when it could gain no more than this share of the tolerance.
_STALLS = 2
_LONGEST_STEP = 0.5


@kernel
def climb(
    columns: Matrix,
    metric: Matrix,
    index: Vector,
    squared: bool,
    point: OutVector,
    tolerance: float,
    steps: int,
) -> float:
    """Moves `point` uphill until a step's relative gain is below `tolerance`. Returns its index."""
    objective, size = (columns, metric, index, squared), point.size
    gradient, direction, inverse = np.empty(size), np.empty(size), np.zeros((size, size))
    ahead, gradient_ahead = np.empty(size), np.empty(size)
    for place in range(size):
        inverse[place, place] = 1.0
    normalise(point)
    value, stalls = _log_index(objective, point, gradient), 0
    for _ in range(steps):
        _multiply(inverse, gradient, direction)
        reached = _line_search(
            objective, point, value, gradient, direction, ahead, gradient_ahead, tolerance
        )
        if not reached > value:
            break
        _update_inverse(inverse, point, ahead, gradient, gradient_ahead)
        stalls = stalls + 1 if reached - value < tolerance else 0
        value = reached
        copy(ahead, point)
        copy(gradient_ahead, gradient)
        if stalls == _STALLS:
            break
    normalise(point)
    return math.exp(value)


@helper
def _line_search(
    objective: Objective,
    point: Floats,
    value: float,
    gradient: Floats,
    direction: Floats,
    ahead: Floats,
    gradient_ahead: Floats,
    tolerance: float,
) -> float:
    """Fills `ahead` with a point that meets the weak Wolfe conditions. Returns its log index."""
    rise, best = dot(gradient, direction), value
    if not rise > 1e-18:
        return value
    tried, gradient_tried = np.empty(point.size), np.empty(point.size)
    length = min(1.0, _LONGEST_STEP * math.sqrt(dot(point, point) / dot(direction, direction)))
    short, long = 0.0, math.inf
    for _ in range(_MOST_TRIES):
        move(point, length, direction, tried)
        reached = _log_index(objective, tried, gradient_tried)
        if reached > value + 1e-4 * length * rise:
            best, short = reached, length
            copy(tried, ahead)
            copy(gradient_tried, gradient_ahead)
            if dot(gradient_tried, direction) < 0.9 * rise:
                break
        else:
            long = length
        if (long - short) * rise < tolerance * _FINER:
            break
        length = 2 * length if long == math.inf else (short + long) / 2
    return best


@helper
def _update_inverse(
    inverse: Floats, point: Floats, ahead: Floats, gradient: Floats, gradient_ahead: Floats
) -> None:
    """The BFGS update of the inverse Hessian."""
    size = point.size
    step, change, bent = np.empty(size), np.empty(size), np.empty(size)
    move(ahead, -1.0, point, step)
    move(gradient, -1.0, gradient_ahead, change)
    curvature = dot(step, change)
    if curvature > 1e-30:
        _multiply(inverse, change, bent)
        along = 1 + dot(change, bent) / curvature
        for row in range(size):
            by_step, by_bent = (along * step[row] - bent[row]) / curvature, step[row] / curvature
            for column in range(size):
                inverse[row, column] += by_step * step[column] - by_bent * bent[column]


@helper
def _log_index(objective: Objective, point: Floats, gradient: Floats) -> float:
    """The logarithm of the index at a point. Fills in its gradient."""
    columns, metric, index, squared = objective
    weights, normal = np.empty(point.size), np.empty(point.size)
    for place in range(point.size):
        weights[place] = point[place] ** 2 if squared else point[place]
    _multiply(metric, weights, normal)
    length = math.sqrt(max(dot(weights, normal), 1e-200))
    for place in range(point.size):
        weights[place] /= length
    value = max(_index_along(columns, index, weights, gradient), 1e-100)
    radial = dot(gradient, weights) / length
    for place in range(point.size):
        chain = 2 * point[place] if squared else 1.0
        gradient[place] = chain * (gradient[place] - radial * normal[place]) / (length * value)
    return math.log(value)


@helper
def _index_along(columns: Floats, index: Floats, weights: Floats, gradient: Floats) -> float:
    rows = columns.shape[1]
    by_row, ordered, by_rank = np.empty(rows), np.empty(rows), np.empty(rows)
    order = np.empty(rows, dtype=np.int64)
    combine(columns, weights, by_row)
    sort_scores(by_row, ordered, order)
    value = measure(ordered, index, by_rank)
    for rank in range(rows):
        by_row[np.uint64(order[rank])] = by_rank[rank]
    _multiply(columns, by_row, gradient)
    return value


@helper
def _multiply(matrix: Floats, vector: Floats, product: Floats) -> None:
    for row in range(product.size):
        product[row] = dot(matrix[row], vector)
