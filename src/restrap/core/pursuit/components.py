"""Orthogonal directions of greatest spread, by the variance or by the MAD."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space
from scipy.special import ndtri

from restrap.core.arrays import Floats
from restrap.core.pursuit.axes import orientation, principal_axes, reciprocal

_NORMAL_MAD = float(ndtri(0.75))
_SEARCH_ROWS = 4_000
_CANDIDATES = 300
_CYCLES = 8
_ANGLES = np.linspace(-np.pi / 2, np.pi / 2, 8)
_NO_SPREAD = 1e-9


@dataclass(frozen=True)
class Components:
    variances: Floats
    directions: Floats
    """(components, features), from the greatest variance down."""


def by_sd(scaled: Floats) -> Floats:
    """Standardises (features, rows) by each feature's mean and standard deviation."""
    centred = scaled - scaled.mean(axis=1, keepdims=True)
    return np.asarray(centred * reciprocal(centred.std(axis=1, ddof=1, keepdims=True)))


def by_mad(scaled: Floats) -> Floats:
    """The same by the median and MAD, or by the sd for a feature that is mostly one value."""
    centred, spreads = scaled - _median(scaled)[:, None], mad(scaled)
    return centred * reciprocal(np.where(spreads > 0, spreads, centred.std(axis=1)))[:, None]


def classical(standard: Floats) -> Components:
    rows = standard.shape[1]
    variances, axes = principal_axes(standard.T)
    return _oriented(variances * rows / (rows - 1), axes.T)


def robust(standard: Floats, generator: np.random.Generator) -> Components:
    """Li and Chen (1985), with the MAD as index. Directions with no MAD are left out."""
    rows = standard.shape[1]
    sample = standard[:, generator.choice(rows, min(rows, _SEARCH_ROWS), replace=False)]
    left, found = _span(standard), []
    while left.shape[1]:
        direction = _widest(left.T @ sample)
        found.append(left @ direction)
        left = left @ null_space(direction[None])
    spreads = np.array([mad(direction @ standard) for direction in found])
    order = np.argsort(-spreads, kind="stable")[: np.count_nonzero(spreads > _NO_SPREAD)]
    return _oriented(spreads[order] ** 2, np.array(found)[order])


def mad(values: Floats) -> Floats:
    """The median absolute deviation along the last axis, scaled to match a normal sd."""
    return _median(np.abs(values - _median(values)[..., None])) / _NORMAL_MAD


def _median(values: Floats) -> Floats:
    """NumPy's vectorised sort is several times faster than its median."""
    ordered, size = np.sort(values), values.shape[-1]
    return np.asarray((ordered[..., (size - 1) // 2] + ordered[..., size // 2]) / 2)


def _span(standard: Floats) -> Floats:
    """A basis for the ways in which rows differ from the most central one."""
    apart = standard - standard[:, [np.abs(standard).sum(axis=0).argmin()]]
    # Far rows are drawn in, lest one make the other axes look like rounding error.
    return principal_axes((apart / np.maximum(np.abs(apart).max(axis=0), 1)).T)[1]


def _widest(columns: Floats) -> Floats:
    """The best direction through a row (Croux and Ruiz-Gazen, 2005), then turned a plane at a
    time over ever finer angles (Croux, Filzmoser and Oliveira, 2007)."""
    axes = np.eye(len(columns))
    candidates = np.vstack([axes, columns[:, :_CANDIDATES].T])
    candidates *= reciprocal(np.linalg.norm(candidates, axis=1, keepdims=True))
    best: Floats = candidates[np.argmax(mad(candidates @ columns))]
    for cycle in range(_CYCLES if len(columns) > 1 else 0):
        angles = np.append(0, _ANGLES / 2**cycle)[:, None]
        for axis in axes:
            across = axis - (axis @ best) * best
            if (length := np.linalg.norm(across)) > 1e-6:
                turns = np.hstack([np.cos(angles), np.sin(angles)])
                plane = np.array([best, across / length])
                best = turns[np.argmax(mad(turns @ (plane @ columns)))] @ plane
    return best / np.linalg.norm(best)


def _oriented(variances: Floats, directions: Floats) -> Components:
    signs = np.array([orientation(direction) for direction in directions])
    return Components(variances, directions * signs[:, None] + 0.0)
