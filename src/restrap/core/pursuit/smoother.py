"""A smooth curve through points, in linear time and without a sort.

The curve is a line through evenly spaced knots, with a penalty on its second differences (Eilers
and Marx, 1996), and runs straight on past the outer ones. It is held in one vector: the knots'
heights, then the values at `LOW`, `HIGH`, `STIFFNESS` and `DEGREES` (of freedom).
"""

import math

import numpy as np

from restrap.core.arrays import Floats
from restrap.core.jit import helper
from restrap.core.pursuit.vectors import copy, dot, extremes

KNOTS = 40
LOW, HIGH, STIFFNESS, DEGREES, CURVE_SIZE = range(KNOTS, KNOTS + 5)

_REACH = 4.0  # Knots stay within this many standard deviations, so outliers cannot thin them out.
_LOOSEST, _STIFFEST = 1e-4, 1e4
_DEGREE_COST = 2.0  # Plain cross-validation undersmooths, the more so along a fitted direction.


@helper
def smooth(z: Floats, y: Floats, curve: Floats) -> float:
    """Refits `curve` to standardised `z`, trying the stiffnesses next to its own.

    Returns the best one's `criterion`.
    """
    low, high = extremes(z)
    curve[LOW], curve[HIGH] = max(low, -_REACH), min(high, _REACH)
    sums = _bin(z, y, curve)
    total, best, stiffness = dot(y, y), math.inf, curve[STIFFNESS]
    heights, bands = np.zeros(KNOTS + 2), np.zeros((3, KNOTS + 2))
    for factor in (1.0, 0.25, 4.0):
        tried = min(max(stiffness * factor, _LOOSEST), _STIFFEST)
        _factorise(sums, tried * z.size, bands)
        _substitute(bands, sums[2], heights)
        degrees = _degrees_of_freedom(sums, bands)
        score = criterion(total - _explained(sums, heights), degrees, z.size)
        if score < best:
            best, curve[STIFFNESS], curve[DEGREES] = score, tried, degrees
            copy(heights[:KNOTS], curve)
    return best


@helper
def criterion(squares: float, degrees: float, rows: int) -> float:
    """Generalised cross-validation (Craven and Wahba, 1979)."""
    return max(squares, 0.0) / max(1 - _DEGREE_COST * degrees / rows, 0.01 / degrees) ** 2


@helper
def evaluate(curve: Floats, z: Floats, heights: Floats, slopes: Floats) -> None:
    low, density = curve[LOW], (KNOTS - 1) / (curve[HIGH] - curve[LOW])
    for row in range(z.size):
        knot, past = _locate((z[row] - low) * density)
        rise = curve[knot + np.uint64(1)] - curve[knot]
        heights[row], slopes[row] = curve[knot] + past * rise, rise * density


@helper
def _locate(position: float) -> tuple[np.uint64, float]:
    """The knot to the left, and how far past it. Unsigned indices need no wrap-around check."""
    knot = int(min(KNOTS - 2.0, max(0.0, position)))
    return np.uint64(knot), position - knot


@helper
def _bin(z: Floats, y: Floats, curve: Floats) -> Floats:
    """The normal equations: their diagonal, the band beside it, and the right-hand side."""
    low, density = curve[LOW], (KNOTS - 1) / (curve[HIGH] - curve[LOW])
    cells = np.zeros((KNOTS, 5))
    for row in range(z.size):
        knot, past = _locate((z[row] - low) * density)
        cells[knot, 0] += 1.0
        cells[knot, 1] += past
        cells[knot, 2] += past * past
        cells[knot, 3] += y[row]
        cells[knot, 4] += y[row] * past
    sums = np.zeros((3, KNOTS))
    for left in range(KNOTS - 1):
        sums[0, left] += cells[left, 0] - 2 * cells[left, 1] + cells[left, 2]
        sums[0, left + 1] += cells[left, 2]
        sums[1, left] += cells[left, 1] - cells[left, 2]
        sums[2, left] += cells[left, 3] - cells[left, 4]
        sums[2, left + 1] += cells[left, 4]
    return sums


@helper
def _factorise(sums: Floats, penalty: float, bands: Floats) -> None:
    """LDLᵀ of the penalised equations: 1/D, then L's two bands."""
    for knot in range(KNOTS):
        bands[0, knot], bands[1, knot], bands[2, knot] = sums[0, knot], sums[1, knot], 0.0
    for knot in range(KNOTS - 2):
        bands[0, knot] += penalty
        bands[0, knot + 1] += 4 * penalty
        bands[0, knot + 2] += penalty
        bands[1, knot] -= 2 * penalty
        bands[1, knot + 1] -= 2 * penalty
        bands[2, knot] = penalty
    for knot in range(KNOTS):
        inverse, near, far = 1 / bands[0, knot], bands[1, knot], bands[2, knot]
        bands[0, knot], bands[1, knot], bands[2, knot] = inverse, near * inverse, far * inverse
        bands[0, knot + 1] -= near * near * inverse
        bands[1, knot + 1] -= near * far * inverse
        bands[0, knot + 2] -= far * far * inverse


@helper
def _substitute(bands: Floats, right: Floats, heights: Floats) -> None:
    copy(right, heights)
    for knot in range(KNOTS):
        heights[knot + 1] -= bands[1, knot] * heights[knot]
        heights[knot + 2] -= bands[2, knot] * heights[knot]
    for knot in range(KNOTS - 1, -1, -1):
        later = bands[1, knot] * heights[knot + 1] + bands[2, knot] * heights[knot + 2]
        heights[knot] = heights[knot] * bands[0, knot] - later


@helper
def _degrees_of_freedom(sums: Floats, bands: Floats) -> float:
    """The hat matrix's trace, from the inverse's central bands (Hutchinson and de Hoog, 1985)."""
    trace = following = between = beyond = 0.0
    for knot in range(KNOTS - 1, -1, -1):
        near, far = bands[1, knot], bands[2, knot]
        beside = -near * following - far * between
        own = bands[0, knot] - near * beside + far * (near * between + far * beyond)
        trace += own * sums[0, knot] + 2 * beside * sums[1, knot]
        following, between, beyond = own, beside, following
    return trace


@helper
def _explained(sums: Floats, heights: Floats) -> float:
    total = 0.0
    for knot in range(KNOTS):
        fitted = sums[0, knot] * heights[knot] + 2 * sums[1, knot] * heights[knot + 1]
        total += heights[knot] * (2 * sums[2, knot] - fitted)
    return total
