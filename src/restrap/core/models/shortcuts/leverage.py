"""Leave-one-out from one fit: a row's held-out residual is its own over 1 − leverage."""

import numpy as np

from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.models.shortcuts import kernels
from restrap.core.models.shortcuts.penalties import VANISHED, Penalties

_TILE = 1024
# A leverage nearer to 1 than this leaves too few digits, so its row is refitted.
_LEAST_SLACK = 1e-5
# The error allowed in the correction for scaling, as a share of the target's standard deviation.
_TOLERANCE = 1e-10


def leave_one_out(
    penalties: Penalties, alphas: Floats, targets: Floats, sides: Floats, tests: Ints, into: Floats
) -> Bools:
    """Puts predictions `into` an array by alpha, target and row; says by alpha and row if exact."""
    rows, exact = penalties.basis.rows, np.zeros((alphas.size, tests.size), dtype=bool)
    systems = _Systems(penalties, alphas)
    if not systems.sound.any():
        return exact
    coefficients = (sides @ systems.axes) * systems.shrinkage[:, None]
    lines, tolerances = coefficients.reshape(-1, rows.shape[1]), _TOLERANCE * targets.std(axis=1)
    for tile in (slice(start, start + _TILE) for start in range(0, tests.size, _TILE)):
        tested, truth = rows.take(tests[tile], axis=0), targets.take(tests[tile], axis=1)
        turned = tested @ systems.axes
        residuals = truth - (lines @ turned.T).reshape(alphas.size, len(targets), -1)
        slack = 1 - systems.shrinkage @ np.square(turned, out=turned).T
        exact[:, tile] = (
            (slack > _LEAST_SLACK) & systems.sound[:, None] & ~_alone(tested, len(rows))
        )
        residuals /= np.maximum(slack, _LEAST_SLACK, out=slack)[:, None]
        for place in np.flatnonzero(systems.sound & penalties.scaled.any()):
            bounds = systems.rescale(
                place, tested, coefficients[place], residuals[place], slack[place]
            )
            exact[place, tile] &= (bounds <= tolerances[:, None]).all(axis=0)
        np.subtract(truth, residuals, out=into[..., tile])
    return exact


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
        self._inverses = (self.axes * self.shrinkage[:, None]) @ self.axes.T

    def rescale(
        self, place: int, tested: Floats, coefficients: Floats, residuals: Floats, slack: Floats
    ) -> Floats:
        """Corrects `residuals` for each fold's own scales, and bounds what error is left."""
        pulls, bounds = tested @ self._inverses[place], np.tile(slack, (len(residuals), 1))
        for own, bound, line in zip(residuals, bounds, coefficients @ self.axes.T, strict=True):
            kernels.rescale_residuals(
                own, bound, tested, pulls, line, self._relief[place], self._least
            )
        return bounds


def _inverse_root(system: Floats) -> tuple[Floats, float]:
    """W with Wᵀ·system·W = I, and the least eigenvalue once the diagonal is scaled to 1."""
    scales = 1 / np.sqrt(system.diagonal())
    values, vectors = np.linalg.eigh(system * scales * scales[:, None])
    return scales[:, None] * vectors / np.sqrt(np.maximum(values, 1e-14)), float(values[0])


def _alone(tested: Floats, size: int) -> Bools:
    """The rows without which some column would be constant."""
    limit = (size - 1) * (1 - VANISHED)
    if max(tested.max(), -tested.min()) ** 2 < limit:
        return np.zeros(len(tested), dtype=bool)
    return np.asarray((tested[:, 1:] ** 2 >= limit).any(axis=1))
