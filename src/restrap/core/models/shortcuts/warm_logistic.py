"""Logistic regression on every fold, by Newton steps from the fit to all rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.models.logistic import contrasts_for, newton, softmax
from restrap.core.models.shortcuts.basis import solve, training_grams
from restrap.core.models.shortcuts.penalties import Penalties
from restrap.core.splits.folds import Folds

_STEPS = 25
_TOLERANCE = 1e-9
_BATCH_CELLS = 2**20
_TILE_CELLS = 2**14


@dataclass(frozen=True)
class FullFit:
    penalties: Penalties
    strength: float
    codes: Ints
    classes: int

    def predict(self, folds: Folds, into: Floats) -> Bools:
        """Puts probabilities `into` an array by fold, class and row. Says which folds converged."""
        converged, rows = np.zeros(len(folds), dtype=bool), self.penalties.basis.rows
        if self._weights is None:
            return converged
        size = max(10, _BATCH_CELLS // (len(rows) + rows.shape[1] ** 2))
        for batch in (slice(start, start + size) for start in range(0, len(folds), size)):
            weights, converged[batch] = self._refitted(folds[batch], self._weights)
            logits = contrasts_for(self.classes) @ weights @ rows.take(folds.tests[batch], 0).mT
            into[batch] = softmax(logits.swapaxes(0, 1)).swapaxes(0, 1)
        return converged

    @cached_property
    def _weights(self) -> Floats | None:
        """None under separation, where the result depends on the starting point."""
        basis = self.penalties.basis
        (penalty,), _ = self.penalties.of(Folds.whole(len(basis.rows)), basis.gram[None])
        weights, separated = newton(basis.rows.T, self.codes, self.classes, self.strength * penalty)
        return None if separated else weights

    def _refitted(self, folds: Folds, start: Floats) -> tuple[Floats, Bools]:
        basis, weights = self.penalties.basis, np.tile(start, (len(folds), 1, 1))
        counts = folds.train_weights()
        usable = (counts @ self._members > 0).all(axis=1)
        matrices = np.zeros((len(folds), basis.width, basis.width))
        if self.strength:
            matrices, holds = self.penalties.of(
                folds, training_grams(basis.rows, basis.gram, folds)
            )
            matrices, usable = self.strength * matrices, usable & holds
        if (counts == 1).all():
            return weights, usable
        if self.classes == 2:
            return weights, usable & self._together(folds, counts, matrices, weights[:, 0])
        grams = training_grams(basis.rows, basis.gram, folds)
        usable &= solve(grams, matrices, np.ones(1), grams[:, :1])[1][:, 0]
        for fold in np.flatnonzero(usable):
            train = folds.train(fold)
            found = newton(
                basis.rows[train].T, self.codes[train], self.classes, matrices[fold], start
            )
            weights[fold], usable[fold] = found[0], not found[1]
        return weights, usable

    def _together(self, folds: Folds, counts: Floats, matrices: Floats, weights: Floats) -> Bools:
        """Steps all the folds at once, each keeping the Hessian that it had at the start."""
        scaled, hessian = self._curvature
        identities = np.broadcast_to(np.eye(len(hessian)), matrices.shape)
        solved, sound = solve(
            training_grams(scaled, hessian, folds), matrices, np.ones(1), identities
        )
        converged, active = np.zeros(len(folds), dtype=bool), np.flatnonzero(sound[:, 0])
        last = np.full(len(folds), np.inf)
        for _ in range(_STEPS):
            slopes = self._gradients(weights[active], counts[active])
            slopes -= np.matvec(matrices[active], weights[active])
            steps = np.matvec(solved[active, 0], slopes)
            weights[active] += steps
            sizes = np.linalg.norm(steps, axis=1)
            # Steps shrink by a steady ratio, so the error left is about the next one.
            ratios = np.where(np.isfinite(last[active]), sizes / last[active], 0.5)
            converged[active], last[active] = sizes * ratios < _TOLERANCE * 0.1, sizes
            active = active[~converged[active] & (ratios < 0.7)]
            if not active.size:
                break
        return converged

    def _gradients(self, weights: Floats, counts: Floats) -> Floats:
        rows, total = self.penalties.basis.rows, np.zeros_like(weights)
        step, halved = max(256, _TILE_CELLS // max(len(weights), 1)), weights / 2
        for tile in (slice(start, start + step) for start in range(0, len(rows), step)):
            residuals = halved @ rows[tile].T
            np.subtract(self._signs[tile], np.tanh(residuals, out=residuals), out=residuals)
            residuals *= counts[:, tile]
            total += residuals @ rows[tile]
        return total / 2

    @cached_property
    def _signs(self) -> Floats:
        return 2.0 * self.codes - 1

    @cached_property
    def _members(self) -> Floats:
        return (self.codes[:, None] == np.arange(self.classes)).astype(np.float32)

    @cached_property
    def _curvature(self) -> tuple[Floats, Floats]:
        """The rows, each times the root of p(1 − p), and their Gram matrix."""
        assert self._weights is not None
        rows = self.penalties.basis.rows
        scaled = rows * (0.5 / np.cosh(np.clip(rows @ self._weights.T / 2, -300, 300)))
        return scaled, scaled.T @ scaled
