"""Logistic regression on every fold, by Newton steps from the fit to all rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.models.estimators import contrasts_for, newton, softmax, suits_newton
from restrap.core.models.preparation import Recipe
from restrap.core.models.problem import LearningProblem
from restrap.core.models.shortcuts.basis import (
    Penalties,
    at_tests,
    penalties_of,
    solve,
    training_grams,
)
from restrap.core.splits.folds import Folds

_STEPS = 25
_LARGE = 50_000
# Until steps are this small, single precision is enough to take them.
_ROUGH = 2e-6
_TOLERANCE = 1e-9
_BATCH_CELLS = 2**20
_TILE_CELLS = 2**14


@dataclass(frozen=True)
class _Optimum:
    weights: Floats
    scaled: Floats
    """For two classes: the rows, each times the root of p(1 − p). `hessian` is their Gram."""
    hessian: Floats

    @classmethod
    def at(cls, weights: Floats, rows: Floats) -> Self:
        scaled = rows * (0.5 / np.cosh(np.clip(rows @ weights[0] / 2, -300, 300)))[:, None]
        return cls(weights, scaled, scaled.T @ scaled)


@dataclass(frozen=True)
class FullFit:
    """The fit to all rows at one penalty, from which each fold's fit starts."""

    penalties: Penalties
    strength: float
    codes: Ints
    classes: int

    def predict(self, folds: Folds, into: Floats) -> Bools:
        """Puts probabilities `into` an array by fold, class and row. Says which folds converged."""
        converged, rows = np.zeros(len(folds), dtype=bool), self.penalties.basis.rows
        if self._optimum is None:
            return converged
        size = max(10, _BATCH_CELLS // (len(rows) + rows.shape[1] ** 2))
        for batch in (slice(start, start + size) for start in range(0, len(folds), size)):
            weights, converged[batch] = self._refitted(folds[batch], self._optimum)
            logits = contrasts_for(self.classes) @ at_tests(weights, rows, folds[batch])
            into[batch] = softmax(logits.swapaxes(0, 1)).swapaxes(0, 1)
        return converged

    @cached_property
    def _optimum(self) -> _Optimum | None:
        """None under separation, where the result depends on the start, or if it is too wide."""
        basis = self.penalties.basis
        if not suits_newton(self.classes, basis.width):
            return None
        (penalty,), _ = self.penalties.of(Folds.whole(len(basis.rows)), basis.gram[None])
        penalty = self.strength * penalty
        large = self.classes == 2 and basis.rows.size > _LARGE
        if large and (found := self._by_secants(penalty)):
            return found
        weights, separated = newton(basis.rows.T, self.codes, self.classes, penalty)
        return None if separated else _Optimum.at(weights, basis.rows)

    def _by_secants(self, penalty: Floats) -> _Optimum | None:
        """BFGS needs no Hessian but the one at 0, and no more than single precision."""
        gram = self.penalties.basis.gram
        inverse, weights = np.linalg.inv(gram / 4 + penalty), np.zeros(len(gram))
        gradient = self._gradient(weights, penalty, self._single_rows)
        for _ in range(_STEPS):
            if (step := inverse @ gradient) @ gradient < 1e-7:
                return self._settled(weights, penalty)
            weights += step
            new = self._gradient(weights, penalty, self._single_rows)
            change, gradient = gradient - new, new
            turn = np.eye(len(gram)) - np.outer(step, change) / (step @ change)
            inverse = turn @ inverse @ turn.T + np.outer(step, step) / (step @ change)
        return None

    def _settled(self, weights: Floats, penalty: Floats) -> _Optimum | None:
        """The optimum, if one Newton step in full precision is all that is left to take."""
        rows = self.penalties.basis.rows
        near, gradient = _Optimum.at(weights[None], rows), self._gradient(weights, penalty, rows)
        last = np.linalg.solve(near.hessian + penalty + 1e-9 * np.eye(weights.size), gradient)
        return replace(near, weights=near.weights + last) if np.abs(last).max() < 1e-5 else None

    def _gradient(self, weights: Floats, penalty: Floats, rows: Array) -> Floats:
        residuals = self._signs - np.tanh(rows @ (weights / 2).astype(rows.dtype))
        return np.asarray(residuals @ rows / 2 - penalty @ weights)

    def _refitted(self, folds: Folds, optimum: _Optimum) -> tuple[Floats, Bools]:
        basis, start = self.penalties.basis, optimum.weights
        weights = np.tile(start, (len(folds), 1, 1))
        if folds.is_whole:
            return weights, np.ones(1, dtype=bool)
        counts = folds.train_weights().astype(np.float32)
        usable = (counts @ self._members > 0).all(axis=1)
        matrices = np.zeros((len(folds), basis.width, basis.width))
        if self.strength:
            grams = training_grams(basis.rows, basis.gram, folds)
            matrices, holds = self.penalties.of(folds, grams)
            matrices, usable = self.strength * matrices, usable & holds
        if self.classes == 2:
            return weights, usable & self._together(folds, counts, matrices, weights[:, 0])
        grams = training_grams(basis.rows, basis.gram, folds)
        usable &= solve(grams, matrices, np.ones(1), grams[:, :1])[1][:, 0]
        for fold in np.flatnonzero(usable).tolist():
            train = folds.train(fold)
            columns, codes = basis.rows[train].T, self.codes[train]
            weights[fold], separated = newton(columns, codes, self.classes, matrices[fold], start)
            usable[fold] = not separated
        return weights, usable

    def _together(self, folds: Folds, counts: Array, matrices: Floats, weights: Floats) -> Bools:
        """Steps all the folds at once, each keeping the Hessian that it had at the start."""
        assert self._optimum is not None
        scaled, hessian = self._optimum.scaled, self._optimum.hessian
        identities = np.broadcast_to(np.eye(len(hessian)), matrices.shape)
        hessians = training_grams(scaled, hessian, folds)
        inverses, sound = solve(hessians, matrices, np.ones(1), identities)
        converged, active = np.zeros(len(folds), dtype=bool), np.flatnonzero(sound[:, 0])
        last, ahead = np.full((2, len(folds)), np.inf)
        for _ in range(_STEPS):
            rough = bool(np.median(ahead[active]) > _ROUGH) if active.size else False
            own = counts if active.size == len(counts) else counts[active]
            gradients = self._gradients(weights[active], own, rough)
            gradients -= np.matvec(matrices[active], weights[active])
            steps = np.matvec(inverses[active, 0], gradients)
            weights[active] += steps
            sizes = np.linalg.norm(steps, axis=1)
            # Steps shrink by a steady ratio, so the error left is about the next one.
            ratios = np.where(np.isfinite(last[active]), sizes / last[active], 0.5)
            ahead[active], last[active] = sizes * ratios, sizes
            converged[active] = (ahead[active] < _TOLERANCE) & (not rough)
            active = active[~converged[active] & (ratios < 0.7)]
            if not active.size:
                break
        return converged

    def _gradients(self, weights: Floats, counts: Array, rough: bool) -> Floats:
        rows = self._single_rows if rough else self.penalties.basis.rows
        halved, signs = (weights / 2).astype(rows.dtype), self._signs.astype(rows.dtype)
        total, step = np.zeros_like(weights), max(256, _TILE_CELLS // max(len(weights), 1))
        for tile in (slice(start, start + step) for start in range(0, len(rows), step)):
            residuals = halved @ rows[tile].T
            np.subtract(signs[tile], np.tanh(residuals, out=residuals), out=residuals)
            residuals *= counts[:, tile]
            total += residuals @ rows[tile]
        return total / 2

    @cached_property
    def _single_rows(self) -> Array:
        return self.penalties.basis.rows.astype(np.float32)

    @cached_property
    def _signs(self) -> Array:
        return (2 * self.codes - 1).astype(np.float32)

    @cached_property
    def _members(self) -> Array:
        return np.asarray(self.codes == np.arange(self.classes)[:, None], np.float32).T


def full_fit(problem: LearningProblem, recipe: Recipe, strength: float, codes: Ints) -> FullFit:
    """The latest is kept with the problem, since the folds and the training score share it."""
    penalties = penalties_of(problem, recipe)
    known: FullFit | None = problem.cache.get("logistic")
    same = known and known.penalties is penalties and known.strength == strength
    if known is None or not same or not np.array_equal(known.codes, codes):
        known = problem.cache["logistic"] = FullFit(penalties, strength, codes, problem.classes)
    return known
