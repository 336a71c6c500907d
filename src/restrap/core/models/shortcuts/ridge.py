"""Least squares and ridge on every fold, from the Gram matrix of all rows."""

from collections.abc import Iterator

import numpy as np

from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.models.preparation import Recipe
from restrap.core.models.problem import LearningProblem
from restrap.core.models.shortcuts import kernels
from restrap.core.models.shortcuts.basis import (
    KEPT_CELLS,
    LONG_FOLD,
    Basis,
    Penalties,
    at_tests,
    penalties_of,
    solve,
    tested_rows,
    training_grams,
)
from restrap.core.splits.folds import Folds

_TILE = 768
# A leverage nearer to 1 than this leaves too few digits, so its row is refitted.
_LEAST_SLACK = 1e-5
# The error allowed in the correction for scaling, as a share of the target's standard deviation.
_TOLERANCE = 1e-10
# Single precision gets a leverage below this right to 1e-9, if the columns are uncorrelated.
_TINY_LEVERAGE = 2e-3
# An error this far below the terms that it is the difference of has too few digits left.
_LEAST_SHARE = 1e-5
_LEAST_CELL = 300


def ridge_folds(
    problem: LearningProblem,
    recipe: Recipe,
    alphas: Floats,
    targets: Floats,
    folds: Folds,
    into: Floats,
) -> Bools:
    """Predicts `into` (alphas, targets, folds, rows). Says which (alphas, 1, folds) are exact."""
    penalties = penalties_of(problem, recipe)
    levels = targets.mean(axis=1, keepdims=True)
    centred = targets - levels
    sides = penalties.basis.sides(targets)
    if folds.leaves_one_out and penalties.diagonal:
        exact = leave_one_out(penalties, alphas, targets, sides, folds.tests[:, 0], into[..., 0])
        for place in np.flatnonzero(~exact.all(axis=1) & (alphas > 0)):
            rest = np.flatnonzero(~exact[place])
            solved = np.empty((1, len(targets), rest.size, 1))
            weight = alphas[place : place + 1]
            exact[place, rest] = _solved(penalties, weight, centred, sides, folds[rest], solved)
            into[place][:, rest] = solved[0] + levels[..., None]
    else:
        exact = _solved(penalties, alphas, centred, sides, folds, into)
        into += levels[..., None]
    return exact[:, None]


def _solved(
    penalties: Penalties, alphas: Floats, targets: Floats, sides: Floats, folds: Folds, into: Floats
) -> Bools:
    exact = np.empty((alphas.size, len(folds)), dtype=bool)
    for batch in penalties.basis.batches(folds):
        made, sound = _batch(penalties, alphas, targets, sides, folds[batch])
        into[:, :, batch], exact[:, batch] = np.moveaxis(made, 0, 2), sound.T
    return exact


def _batch(
    penalties: Penalties, alphas: Floats, targets: Floats, sides: Floats, folds: Folds
) -> tuple[Floats, Bools]:
    rows, gram = penalties.basis.rows, penalties.basis.gram
    if folds.weights is None:
        tested = tested_rows(rows, folds)
        grams = training_grams(rows, gram, folds, tested)
        sides = sides - targets.take(folds.tests, axis=1).swapaxes(0, 1) @ tested
    else:
        grams = training_grams(rows, gram, folds)
        sides = np.stack([(folds.weights * target) @ rows for target in targets], axis=1)
    matrices, usable = penalties.of(folds, grams)
    solved, sound = solve(grams, matrices, alphas, sides)
    lines = solved.reshape(len(folds), -1, rows.shape[1])
    made = lines @ tested.mT if folds.weights is None else at_tests(lines, rows, folds)
    return made.reshape(*solved.shape[:3], -1), sound & usable[:, None]


def leave_one_out(
    penalties: Penalties, alphas: Floats, targets: Floats, sides: Floats, tests: Ints, into: Floats
) -> Bools:
    """A row's held-out residual is its own, over 1 − leverage.

    Puts predictions `into` (alphas, targets, rows), and says which (alphas, rows) are exact.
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
            fitted, left = coefficients[place], residuals[place]
            bounds = systems.rescale(place, tested, fitted, left, slack[place])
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
        relief = self._relief[place]
        for own, bound, line in zip(residuals, bounds, coefficients, strict=True):
            kernels.rescale_residuals(own, bound, tested, pulls, line, relief, self._least)
        return bounds


def _leverages(tested: Array, axes: Array, shrinkage: Array) -> Array:
    turned = axes.T @ tested.T
    return np.asarray(shrinkage @ np.square(turned, out=turned))


def _inverse_root(system: Floats) -> tuple[Floats, float]:
    """W with Wᵀ·system·W = I, and the least eigenvalue once the diagonal is scaled to 1."""
    scales = 1 / np.sqrt(system.diagonal())
    values, vectors = np.linalg.eigh(system * scales * scales[:, None])
    return scales[:, None] * vectors / np.sqrt(np.maximum(values, 1e-14)), float(values[0])


def squared_errors(
    problem: LearningProblem, recipe: Recipe, alphas: Floats, folds: Folds
) -> Floats | None:
    """Mean squared errors as (alphas, folds), from Gram matrices alone, if quick and exact."""
    if not (folds.weights is None or folds.is_whole) or folds.sizes.min() < LONG_FOLD:
        return None
    penalties, target = penalties_of(problem, recipe), problem.target
    if len(folds) * penalties.basis.width**2 > KEPT_CELLS // 8:
        return None
    basis, centred = penalties.basis, target - target.mean()
    (sides,) = basis.sides(target[None])
    if folds.is_whole:
        grams, rest = test_grams, test_sides = basis.gram[None], sides[None]
    else:
        test_grams, test_sides = _test_sums(basis, centred, folds)
        grams, rest = basis.gram - test_grams, sides - test_sides
    matrices, usable = penalties.of(folds, grams)
    solved, sound = solve(grams, matrices, alphas, rest[:, None])
    coefficients, own = solved[:, :, 0], centred.take(folds.tests) * folds.real
    terms = np.vecdot(own, own)[:, None] + np.vecdot(coefficients @ test_grams, coefficients)
    errors = terms - 2 * np.matvec(coefficients, test_sides)
    size = terms + np.vecdot(coefficients, coefficients) * folds.sizes[:, None]
    exact = usable.all() and sound.all() and (errors > _LEAST_SHARE * size).all()
    return errors.T / folds.sizes if exact else None


def _test_sums(basis: Basis, target: Floats, folds: Folds) -> tuple[Floats, Floats]:
    """The test rows' Gram matrices, and their products with the target."""
    grams = np.zeros((len(folds), basis.width, basis.width))
    sides = np.zeros((len(folds), basis.width))
    for owners, rows in _cells(folds):
        cell = basis.rows.take(rows, axis=0)
        gram, side = cell.T @ cell, target.take(rows) @ cell
        for fold in owners:
            grams[fold] += gram
            sides[fold] += side
    return grams, sides


def _cells(folds: Folds) -> Iterator[tuple[list[int], Ints]]:
    """Sets of rows, each with the folds that test it.

    Two repeats of k-fold cross into k² cells, so one pass over the rows serves them both.
    """
    count = int(np.searchsorted(np.cumsum(folds.sizes), folds.rows)) + 1
    first, labels = 0, np.empty(folds.rows, dtype=np.int16)
    while folds.rows >= _LEAST_CELL * count**2 and _two_partitions(folds[first:], count):
        for fold in range(count):
            labels[folds.test(first + count + fold)] = fold
        for fold in range(first, first + count):
            rows = folds.test(fold)
            others = labels.take(rows)
            for other in range(count):
                yield [fold, first + count + other], rows[others == other]
        first += 2 * count
    yield from (([fold], folds.test(fold)) for fold in range(first, len(folds)))


def _two_partitions(folds: Folds, count: int) -> bool:
    """Whether the first `count` folds test every row once, and so do the next."""
    for run in (folds[:count], folds[count : 2 * count]):
        covered = np.zeros(folds.rows, dtype=bool)
        covered[run.tests[run.real]] = True
        if run.sizes.sum() != folds.rows or not covered.all():
            return False
    return True
