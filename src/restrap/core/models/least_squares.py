"""Least squares and ridge that stay accurate on badly scaled and rank-deficient columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from restrap.core.arrays import Floats
from restrap.core.models.scaling import TINY, Scaler

# A direction this much shorter than the longest is rounding error, not data.
_NULL = 1e-11
# Above this eigenvalue ratio, the Gram matrix gives at least ten good digits.
_SAFE = 1e-6


@dataclass(frozen=True)
class Centred:
    """Columns (one per line) less their means. A constant one becomes exactly 0."""

    columns: Floats
    means: Floats

    @classmethod
    def of(cls, columns: Floats) -> Self:
        # Taking off a value of the column first is exact, however large its offset.
        shifted = columns - columns[:, :1]
        means = shifted.mean(axis=1)
        shifted -= means[:, None]
        return cls(shifted, columns[:, 0] + means)


def whitening(columns: Floats) -> Floats:
    """T such that the lines of `T @ columns` are an orthonormal basis of the centred columns.

    Columns are brought to one length first, so that no real direction is lost to its units.
    """
    width, rows = columns.shape
    lengths = np.sqrt(np.vecdot(columns, columns))
    if (lengths < TINY).any() and (spreads := Scaler.learn(columns, "range").spread).min() < TINY:
        return np.asarray(whitening(columns / spreads[:, None]) / spreads)
    scales = np.divide(1, lengths, out=np.zeros(width), where=lengths > 0)
    if not scales.any():
        return np.zeros((0, width))
    if width <= rows:
        values, vectors = np.linalg.eigh(columns @ columns.T * scales * scales[:, None])
        clear, directions = values > _SAFE * values[-1], vectors.T * scales
        if np.linalg.norm(directions[~clear] @ columns) < _NULL:
            return np.asarray(directions[clear] / np.sqrt(values[clear, None]))
    unit = columns.T * scales
    reduced = np.linalg.qr(unit, mode="r") if width < rows else unit
    _, sizes, vectors = np.linalg.svd(reduced, full_matrices=False)
    real = sizes > _NULL * sizes[0]
    return np.asarray(vectors[real] * scales / sizes[real, None])


class LeastSquares:
    """Minimises the squared error plus `penalty` times the squared coefficients.

    With no penalty and too little data to fix them, it takes the smallest standardised ones.
    """

    def __init__(self, penalty: float = 0.0) -> None:
        self.penalty = penalty

    def fit(self, x: Floats, y: Floats) -> Self:
        centred = Centred.of(x.T)
        self._means, self._level = centred.means, y.mean()
        if self.penalty:
            self.coef_ = _ridge(centred.columns, y - self._level, self.penalty)
            return self
        transform = whitening(centred.columns)
        self.coef_ = transform.T @ (transform @ (centred.columns @ (y - self._level)))
        # One step of refinement wins back the digits that products with T lose.
        residuals = y - self._level - self.coef_ @ centred.columns
        self.coef_ += transform.T @ (transform @ (centred.columns @ residuals))
        return self

    def predict(self, x: Floats) -> Floats:
        return np.asarray((x - self._means) @ self.coef_ + self._level)


def _ridge(columns: Floats, y: Floats, penalty: float) -> Floats:
    width, rows = columns.shape
    if width > 2 * rows:
        left, sizes, right = np.linalg.svd(columns, full_matrices=False)
        shrunk = np.where(sizes > 1e-15 * sizes[0], sizes / (sizes**2 + penalty), 0)
        return np.asarray(left @ (shrunk * (right @ y)))
    gram = columns @ columns.T + penalty * np.eye(width)
    scales = 1 / np.sqrt(gram.diagonal())
    values, vectors = np.linalg.eigh(gram * scales * scales[:, None])
    if width == 0 or values[0] > _SAFE:
        return np.asarray(scales * (vectors @ (vectors.T @ (scales * (columns @ y)) / values)))
    stacked = np.vstack([columns.T, np.sqrt(penalty) * np.eye(width)]) * scales
    padded = np.concatenate([y, np.zeros(width)])
    return np.asarray(scales * np.linalg.lstsq(stacked, padded, rcond=_NULL)[0])
