"""Fits a sum of ridge functions, one term at a time (Friedman and Stuetzle, 1981).

`columns` is (features, rows) and whitened, so every unit direction gives standardised scores.
"""

import math

import numpy as np

from restrap.core.arrays import Floats, Matrix, OutMatrix, OutVector
from restrap.core.jit import helper, kernel
from restrap.core.pursuit.axes import combine
from restrap.core.pursuit.smoother import DEGREES, STIFFNESS, criterion, evaluate, smooth
from restrap.core.pursuit.vectors import copy, dot, move, normalise, solve

_FIRST_STIFFNESS = 1.0
_FIRST_STEPS = 6
_DAMPING = 1e-3
_WIDE = 100
_SETTLED = 3e-3  # A sweep that removes less than this share of the squared error is the last.


@kernel
def add_term(
    columns: Matrix, residuals: OutVector, trials: Matrix, direction: OutVector, curve: OutVector
) -> None:
    """Starts a term on the best of the trial directions, and takes it out of the residuals."""
    work, tried, best = np.empty((5, residuals.size)), np.zeros(curve.size), math.inf
    for trial in range(len(trials)):
        combine(columns, trials[trial], work[0])
        tried[STIFFNESS] = _FIRST_STIFFNESS
        score = smooth(work[0], residuals, tried)
        if score < best:
            best = score
            copy(trials[trial], direction)
            copy(tried, curve)
    _subtract(columns, direction, curve, residuals, residuals, work)
    for _ in range(_FIRST_STEPS):
        _improve(columns, residuals, direction, curve, work)


@kernel
def backfit(
    columns: Matrix, residuals: OutVector, directions: OutMatrix, curves: OutMatrix, sweeps: int
) -> None:
    work = np.empty((5, residuals.size))
    for _ in range(sweeps):
        before = dot(residuals, residuals)
        for term in range(len(directions)):
            _improve(columns, residuals, directions[term], curves[term], work)
        if dot(residuals, residuals) >= before * (1 - _SETTLED):
            break


@kernel
def subtract_terms(columns: Matrix, values: OutVector, directions: Matrix, curves: Matrix) -> None:
    work = np.empty((3, values.size))
    for term in range(len(directions)):
        _subtract(columns, directions[term], curves[term], values, values, work)


@helper
def _subtract(
    columns: Floats, direction: Floats, curve: Floats, values: Floats, rest: Floats, work: Floats
) -> None:
    combine(columns, direction, work[0])
    evaluate(curve, work[0], work[1], work[2])
    for row in range(values.size):
        rest[row] = values[row] - work[1, row]


@helper
def _improve(
    columns: Floats, residuals: Floats, direction: Floats, curve: Floats, work: Floats
) -> None:
    """Turns one term's direction and refits its curve, with shorter turns until that helps."""
    z, heights, slopes, partial = work[0], work[1], work[2], work[3]
    combine(columns, direction, z)
    evaluate(curve, z, heights, slopes)
    move(residuals, 1.0, heights, partial)
    if len(columns) > _WIDE:
        turn = _scaled_gradient(columns, residuals, slopes, work[4])
    else:
        turn = _gauss_newton(columns, residuals, slopes, work[4])
    current = criterion(dot(residuals, residuals), curve[DEGREES], z.size)
    turned, refitted = np.empty(direction.size), np.empty(curve.size)
    for length in (1.0, 0.3, 0.0):
        move(direction, length, turn, turned)
        normalise(turned)
        combine(columns, turned, z)
        copy(curve, refitted)
        if smooth(z, partial, refitted) < current:
            copy(turned, direction)
            copy(refitted, curve)
            evaluate(curve, z, heights, slopes)
            move(partial, -1.0, heights, residuals)
            return


@helper
def _scaled_gradient(
    columns: Floats, residuals: Floats, slopes: Floats, weighted: Floats
) -> Floats:
    """Whitening makes the Gauss-Newton matrix near a multiple of I, which saves forming it."""
    turn, curvature = np.empty(len(columns)), dot(slopes, slopes) + 1e-100
    for row in range(slopes.size):
        weighted[row] = slopes[row] * residuals[row] / curvature
    for feature in range(len(columns)):
        turn[feature] = dot(weighted, columns[feature])
    return turn


@helper
def _gauss_newton(columns: Floats, residuals: Floats, slopes: Floats, weighted: Floats) -> Floats:
    features = len(columns)
    normal, turn = np.empty((features, features)), np.empty(features)
    damping = _DAMPING * dot(slopes, slopes) + 1e-100
    for feature in range(features):
        column = columns[feature]
        for row in range(slopes.size):
            weighted[row] = column[row] * slopes[row]
        turn[feature] = dot(weighted, residuals)
        for row in range(slopes.size):
            weighted[row] *= slopes[row]
        for other in range(feature + 1):
            normal[feature, other] = dot(weighted, columns[other])
        normal[feature, feature] += damping
    solve(normal, turn)
    return turn
