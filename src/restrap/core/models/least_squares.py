"""Least squares and ridge, which stay accurate on badly scaled or collinear columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from restrap.core.arrays import Floats
from restrap.core.models.preparation import TINY, Scaler

# A direction this much shorter than the longest is rounding error, not data.
_NULL = 1e-11
# Above this eigenvalue ratio, the Gram matrix gives at least ten good digits.
_SAFE = 1e-6
# With a penalty, this ratio is enough: the digits lost are in directions that the rows hardly have.
_SAFE_WITH_PENALTY = 1e-9
# An eigendecomposition costs about as much as this many solves.
_FEW_PENALTIES = 4


@dataclass(frozen=True)
class Centred:
    """(columns, rows), less their means. A constant one becomes exactly 0."""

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


@dataclass(eq=False)
class RidgeRegression:
    """Minimises the squared error plus `alpha` times the squared coefficients.

    With no penalty and too little data to fix them, it takes the smallest standardised ones.
    """

    alpha: float = 0.0

    def fit(self, x: Floats, y: Floats) -> Self:
        self.fit_all([self], x, y)
        return self

    @staticmethod
    def fit_all(models: Sequence["RidgeRegression"], x: Floats, y: Floats) -> None:
        centred, level = Centred.of(x.T), y.mean()
        alphas = np.array([each.alpha for each in models], dtype=float)
        path = np.empty((alphas.size, len(centred.columns)))
        if alphas.any():
            path[alphas > 0] = _ridge_path(centred.columns, y - level, alphas[alphas > 0])
        if not alphas.all():
            path[alphas == 0] = _least_squares(centred.columns, y - level)
        for model, slopes in zip(models, path, strict=True):
            model._keep(centred.means, level, slopes)

    def _keep(self, means: Floats, level: float, slopes: Floats) -> None:
        self._means, self._level, self.coef_ = means, level, slopes

    def predict(self, x: Floats) -> Floats:
        return np.asarray((x - self._means) @ self.coef_ + self._level)


def _least_squares(columns: Floats, y: Floats) -> Floats:
    transform = whitening(columns)
    slopes = transform.T @ (transform @ (columns @ y))
    # One step of refinement wins back the digits that products with T lose.
    return np.asarray(slopes + transform.T @ (transform @ (columns @ (y - slopes @ columns))))


def _ridge_path(columns: Floats, y: Floats, alphas: Floats) -> Floats:
    """From the products of the columns, or of the rows if they are fewer."""
    wide = len(columns) > y.size
    gram, side = (columns.T @ columns, y) if wide else (columns @ columns.T, columns @ y)
    safe = alphas > _SAFE_WITH_PENALTY * gram.trace()
    if alphas.size <= _FEW_PENALTIES and safe.all():
        path = np.array([np.linalg.solve(gram + each * np.eye(side.size), side) for each in alphas])
    else:
        values, vectors = np.linalg.eigh(gram)
        # Centred rows always have one null direction, in which y has nothing.
        safe = alphas + values[int(wide)] > _SAFE_WITH_PENALTY * values[-1]
        path = side @ vectors / (np.abs(values) + alphas[:, None]) @ vectors.T
    path = path @ columns.T if wide else path
    if not safe.all():
        path[~safe] = _careful_ridge(columns, y, alphas[~safe])
    return np.asarray(path)


def _careful_ridge(columns: Floats, y: Floats, alphas: Floats) -> Floats:
    """From orthogonal factors, which keep the digits that products of the columns lose."""
    width, rows = columns.shape
    if width > 2 * rows:
        left, sizes, right = np.linalg.svd(columns, full_matrices=False)
        shrunk = np.where(sizes > 1e-15 * sizes[0], sizes / (sizes**2 + alphas[:, None]), 0)
        return np.asarray(shrunk * (right @ y) @ left.T)
    reduced, path = np.asarray(np.linalg.qr(np.vstack([columns, y]).T, mode="r")), []
    padded, squares = np.append(reduced[:, -1], np.zeros(width)), np.vecdot(columns, columns)
    for alpha in alphas:
        scales = 1 / np.sqrt(squares + alpha)
        stacked = np.vstack([reduced[:, :-1], np.sqrt(alpha) * np.eye(width)]) * scales
        path.append(scales * np.linalg.lstsq(stacked, padded, rcond=_NULL)[0])
    return np.array(path)
