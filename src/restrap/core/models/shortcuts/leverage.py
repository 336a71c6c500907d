"""Leave-one-out from one fit: a row's held-out residual is its own over 1 − leverage."""

from collections.abc import Iterator

import numpy as np

from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.models.shortcuts import kernels
from restrap.core.models.shortcuts.penalties import Penalties

_TILE = 768
# A leverage nearer to 1 than this leaves too few digits, so its row is refitted.
_LEAST_SLACK = 1e-5
# The error allowed in the correction for scaling, as a share of the target's standard deviation.
_TOLERANCE = 1e-10
# Single precision gets a leverage below this right to 1e-9, if the columns are uncorrelated.
_TINY_LEVERAGE = 2e-3


def leave_one_out(
    penalties: Penalties, alphas: Floats, targets: Floats, sides: Floats, tests: Ints, into: Floats
) -> Bools:
    """Puts predictions `into` an array by alpha, target and row.

    Returns, by alpha and row, where they are exact.
    """
    rows, exact = penalties.basis.rows, np.zeros((alphas.size, tests.size), dtype=bool)
    systems = _Systems(penalties, alphas)
    if not systems.sound.any():
        return exact
    coefficients = (sides @ systems.axes) * systems.shrinkage[:, None] @ systems.axes.T
    centred = targets - targets.mean(axis=1, keepdims=True)
    lines = np.ascontiguousarray(coefficients.reshape(-1, rows.shape[1]).T)
    tolerances = _TOLERANCE * targets.std(axis=1)
    rescaled = np.flatnonzero(systems.sound & penalties.scaled.any()).tolist()
    for tile, own in _tiles(tests):
        tested, slack = rows[own], systems.slack(rows[own])
        truth = np.ascontiguousarray(centred[:, own])
        residuals = kernels.held_out_residuals(truth, tested @ lines, slack)
        np.greater(slack, _LEAST_SLACK, out=exact[:, tile])
        for place in rescaled:
            bounds = systems.rescale(
                place, tested, coefficients[place], residuals[place], slack[place]
            )
            exact[place, tile] &= (bounds <= tolerances[:, None]).all(axis=0)
        np.subtract(targets[:, own], residuals, out=into[..., tile])
    exact[~systems.sound] = exact[:, np.isin(tests, penalties.basis.lone_rows)] = False
    return exact


def _tiles(tests: Ints) -> Iterator[tuple[slice, slice | Ints]]:
    """Places in `tests`, with their rows. Consecutive rows need no copying."""
    first, consecutive = int(tests[0]), bool((np.diff(tests) == 1).all())
    for start in range(0, tests.size, _TILE):
        tile = slice(start, min(start + _TILE, tests.size))
        yield tile, slice(first + start, first + tile.stop) if consecutive else tests[tile]


class _Systems:
    """The inverse of gram + alpha·penalty, for every alpha: axes · diag(shrinkage) · axesᵀ."""

    def __init__(self, penalties: Penalties, alphas: Floats) -> None:
        gram, size = penalties.basis.gram, len(penalties.basis.rows)
        # Without row z, a scaled column's variance is (n − n·z²/(n − 1))/(n − 1).
        weights = np.where(penalties.scaled, size / (size - 1), penalties.fixed)
        self._relief = alphas[:, None] * penalties.scaled * size / (size - 1) ** 2
        systems = gram + alphas[:, None, None] * np.diag(weights)
        middle = np.sqrt(alphas.min() * alphas.max())
        whitener, _ = _inverse_root(gram + middle * np.diag(weights))
        values, vectors = np.linalg.eigh(whitener.T * weights @ whitener)
        stretch = 1 + (alphas[:, None] - middle) * values
        self.axes, self.shrinkage = whitener @ vectors, 1 / np.maximum(stretch, 1e-9)
        self._least = _inverse_root(systems[alphas.argmin()])[1] * size
        self.sound = (stretch.min(axis=1) > 1e-5) & (self._least > 1e-9 * size)
        self._size, self._tiny = size, _TINY_LEVERAGE * np.sqrt(max(self._least / size, 0))
        self._single = self.axes.astype(np.float32), self.shrinkage.astype(np.float32)
        self._inverses = (self.axes * self.shrinkage[:, None]) @ self.axes.T

    def slack(self, tested: Floats) -> Floats:
        """One less each row's leverage, by alpha.

        A tiny leverage needs few digits of its own, so single precision is tried first.
        """
        if tested.shape[1] < self._tiny * self._size:
            leverages = _leverages(tested.astype(np.float32), *self._single)
            if leverages.max() < self._tiny:
                return np.asarray(np.subtract(1, leverages, dtype=float))
        return 1 - _leverages(tested, self.axes, self.shrinkage)

    def rescale(
        self, place: int, tested: Floats, coefficients: Floats, residuals: Floats, slack: Floats
    ) -> Floats:
        """Corrects `residuals` for each fold's own scales, and bounds what error is left."""
        pulls, bounds = tested @ self._inverses[place], np.tile(slack, (len(residuals), 1))
        for own, bound, line in zip(residuals, bounds, coefficients, strict=True):
            kernels.rescale_residuals(
                own, bound, tested, pulls, line, self._relief[place], self._least
            )
        return bounds


def _leverages(tested: Array, axes: Array, shrinkage: Array) -> Array:
    turned = axes.T @ tested.T
    return np.asarray(shrinkage @ np.square(turned, out=turned))


def _inverse_root(system: Floats) -> tuple[Floats, float]:
    """W with Wᵀ·system·W = I, and the least eigenvalue once the diagonal is scaled to 1."""
    scales = 1 / np.sqrt(system.diagonal())
    values, vectors = np.linalg.eigh(system * scales * scales[:, None])
    return scales[:, None] * vectors / np.sqrt(np.maximum(values, 1e-14)), float(values[0])
