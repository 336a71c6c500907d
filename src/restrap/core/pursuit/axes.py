"""Scaling, principal axes and projection, as every kind of pursuit needs them."""

import numpy as np

from restrap.core.arrays import Floats, Matrix, OutVector, Vector
from restrap.core.jit import helper, kernel

# An axis with less than this share of the first one's variance is rounding error.
_NEGLIGIBLE = 1e-12


def standardise(x: Floats) -> tuple[Floats, Floats, Floats]:
    """The standardised table `(x - centre) * gain`, its centre and its gain.

    `x` is (rows, features). The gain is 1 / sd, or 0 for a constant feature.
    """
    low = x.min(axis=0)
    width = x.max(axis=0) - low
    # Going through [0, 1] keeps the squares of very large or small values in range.
    gain = reciprocal(width)
    unit = (x - low) * gain
    middle = unit.mean(axis=0)
    unit -= middle
    stretch = reciprocal(np.sqrt(np.einsum("ij,ij->j", unit, unit) / len(x)))
    unit *= stretch
    return unit, low + middle * width, gain * stretch


def to_unit_range(columns: Floats, *, together: bool = False) -> Floats:
    """(features, rows) scaled to [0, 1]: each feature alone, or all by one minimum and maximum."""
    scaled = columns / 2  # So that no difference overflows.
    axis = None if together else 1
    scaled -= scaled.min(axis=axis, keepdims=True)
    width = scaled.max(axis=axis, keepdims=True)
    scaled /= np.where(width > 0, width, 1.0)
    return scaled


def reciprocal(values: Floats) -> Floats:
    """1 / values, or 0 where that would overflow."""
    usable = values >= np.finfo(float).tiny
    return np.asarray(np.divide(1.0, values, out=np.zeros_like(values), where=usable))


def principal_axes(centred: Floats) -> tuple[Floats, Floats]:
    """The positive variances (over n), largest first, and their axes as columns."""
    if len(centred) >= centred.shape[1]:
        squares, axes = np.linalg.eigh(centred.T @ centred)
        squares, axes = squares[::-1], axes[:, ::-1]
    else:
        _, lengths, across = np.linalg.svd(centred, full_matrices=False)
        squares, axes = lengths**2, across.T
    real = squares > _NEGLIGIBLE * squares[0]
    axes[~centred.any(axis=0)] = 0.0  # A constant's weight, without the rounding error.
    return squares[real] / len(centred), axes[:, real]


def orientation(weights: Floats) -> float:
    """The sign that makes the weights' sum positive, or else the first large weight."""
    largest = np.abs(weights).max()
    total = weights.sum()
    if abs(total) <= 1e-9 * largest:
        total = weights[np.argmax(np.abs(weights) >= largest / 2)]
    return -1.0 if total < 0 else 1.0


def project(columns: Floats, weights: Floats) -> Floats:
    """`weights @ columns`. Unlike BLAS, it rounds every row alike, so equal rows stay equal."""
    scores = np.empty(columns.shape[1])
    _project(np.ascontiguousarray(columns), np.ascontiguousarray(weights), scores)
    return scores


@kernel
def _project(columns: Matrix, weights: Vector, scores: OutVector) -> None:
    combine(columns, weights, scores)


@helper
def combine(columns: Floats, weights: Floats, scores: Floats) -> None:
    for row in range(scores.size):
        scores[row] = 0.0
    for feature in range(weights.size):
        column, weight = columns[feature], weights[feature]
        for row in range(scores.size):
            scores[row] += weight * column[row]
