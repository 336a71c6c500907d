"""Least squares, ridge and the lasso on every fold, from the Gram matrix of all rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Protocol

import numpy as np

from restrap.core.arrays import Array, Bools, Floats, Ints, Matrix, Stack, Vector
from restrap.core.jit import kernel
from restrap.core.models.cholesky import copy, factorise, substitute, substitute_each
from restrap.core.models.problem import LearningProblem
from restrap.core.models.shortcuts.basis import KEPT_CELLS, Basis, FoldColumns
from restrap.core.products import counted_grams, gram_of_rows
from restrap.core.splits.folds import Folds

# With a smaller eigenvalue than this, a system with a unit diagonal loses too many digits.
_SMALLEST = 1e-6
# The same limit where the digits are lost only in the null space of the rows.
_SMALLEST_IF_NULL = 1e-11
# An error this far below the terms that it is the difference of has too few digits left.
_LEAST_SHARE = 1e-5
_LEAST_CELL = 300
_LONG_FOLD = 500  # Gathered one at a time, these stay in the cache.
_CACHED_CELLS = 2**19
_MANY_FOLDS = 32
_FEW_COLUMNS = 64


class Solver(Protocol):
    def __call__(self, columns: FoldColumns, sides: Floats) -> tuple[Floats, Bools]:
        """Slopes by fold, model, target and column; and by fold and model, whether they are exact.

        `sides` holds the columns' covariances with the targets, by fold, target and column.
        """


@dataclass(frozen=True)
class RidgeSolver:
    alphas: Floats

    def __call__(self, columns: FoldColumns, sides: Floats) -> tuple[Floats, Bools]:
        penalties = columns.scales**-2 / columns.counts[:, None]
        slopes, least = _solve_penalised(columns.covariances, penalties, self.alphas, sides)
        exact, faint = least > _SMALLEST, (least > _SMALLEST_IF_NULL) & (self.alphas > 0)
        if (faint & ~exact).any() and columns.basis.null_space is not None:
            exact |= faint
        return slopes, exact


def smallest_slopes(columns: FoldColumns, sides: Floats) -> tuple[Floats, Bools]:
    """Least squares where the columns are dependent, with the smallest standardised slopes."""
    units = columns.variances[:, None] ** -0.5
    values, vectors = np.linalg.eigh(columns.covariances * units * units.mT)
    real = values > _SMALLEST / 10
    slopes = (sides * units @ vectors / np.where(real, values, np.inf)[:, None]) @ vectors.mT
    clear = (real | (values < _SMALLEST_IF_NULL)).all(axis=1, keepdims=True)
    return (slopes * units)[:, None], np.asarray(clear & (columns.basis.null_space is not None))


@dataclass(frozen=True)
class ElasticNetSolver:
    """Models with the same `l1_ratio` are on one path."""

    alphas: Floats
    l1_ratios: Floats

    def __call__(self, columns: FoldColumns, sides: Floats) -> tuple[Floats, Bools]:
        from restrap.core.models.lasso.gram import solve_checked

        folds, targets, width = sides.shape
        slopes = np.zeros((folds, self.alphas.size, targets, width))
        exact = np.ones(slopes.shape[:2], dtype=bool)
        paths = {l1_ratio: self.l1_ratios == l1_ratio for l1_ratio in self.l1_ratios.tolist()}
        for fold in np.flatnonzero(columns.usable).tolist():
            scales = columns.scales[fold]
            gram = columns.covariances[fold] * scales * scales[:, None]
            for line, side in enumerate(sides[fold] * scales):
                for l1_ratio, own in paths.items():
                    path, optimal = solve_checked(gram, side, self.alphas[own], l1_ratio)
                    slopes[fold, own, line] = path * scales
                    exact[fold, own] &= optimal
        return slopes, exact


def predict_folds(
    basis: Basis, solver: Solver, targets: Floats, folds: Folds, into: Floats, served: Bools
) -> None:
    """Writes the predictions that are not yet `served` to `into`: (models, targets, folds, rows).

    It then marks the exact ones in `served`, which is (models, folds).
    """
    rest = np.flatnonzero(~served.all(axis=0))
    levels = targets.mean(axis=1, keepdims=True)
    centred = targets - levels
    sides = cache(partial(basis.sides, centred))
    for batch in fold_batches(basis, folds, rest):
        own = folds[batch]
        grams, sums, tested = training_sums(basis, own, centred, sides)
        weights, exact = _coefficients(FoldColumns.of(basis, own, grams), solver, sums)
        weights[..., 0] += levels[:, 0]
        lines = weights.reshape(len(own), -1, basis.width)
        made = at_tests(lines, basis.rows, own) if tested is None else lines @ tested.mT
        made = np.moveaxis(made.reshape(*weights.shape[:3], -1), 0, 2)
        if (known := served[:, batch]).any():
            made = np.where(known[:, None, :, None], into[:, :, batch], made)
        into[:, :, batch], served[:, batch] = made, known | exact.T


def predict_dependent_folds(
    problem: LearningProblem,
    basis: Basis,
    targets: Floats,
    folds: Folds,
    into: Floats,
    served: Bools,
) -> None:
    """`predict_folds` for least squares, in the folds whose training rows are rank deficient."""
    if basis.recipe.degree == 1 and not served.all():
        plain = Basis.of(problem, replace(basis.recipe, any_basis=False))
        predict_folds(plain, smallest_slopes, targets, folds, into, served)


def _coefficients(columns: FoldColumns, solver: Solver, sums: Floats) -> tuple[Floats, Bools]:
    """By fold, model, target and column of the basis; and by fold and model, which are exact."""
    levels, sides = columns.centred(sums)
    slopes, exact = solver(columns, sides)
    folds, models, targets, width = slopes.shape
    lines = columns.unmixed(slopes.reshape(folds, models * targets, width))
    weights = columns.weights(np.tile(levels, models), lines)
    return weights.reshape(folds, models, targets, -1), exact & columns.usable[:, None]


def fold_batches(basis: Basis, folds: Folds, wanted: Ints) -> Sequence[slice | Ints]:
    """The wanted folds, in runs whose arrays stay in the cache."""
    tested = folds.tests.shape[1] * basis.width if folds.weights is None else folds.rows // 4
    size = max(1, _CACHED_CELLS // (tested + 2 * basis.width**2))
    if folds.weights is not None and basis.width <= _FEW_COLUMNS:
        size = max(size, 2 * _MANY_FOLDS)
    runs = [slice(start, start + size) for start in range(0, wanted.size, size)]
    return runs if wanted.size == len(folds) else [wanted[run] for run in runs]


def training_sums(
    basis: Basis, folds: Folds, targets: Floats, sides: Callable[[], Floats]
) -> tuple[Floats, Floats, Floats | None]:
    """Each fold's Gram matrix, its sums of each target times the basis, and any test rows gathered.

    `sides` gives those sums over all the rows.
    """
    if folds.weights is None:
        tested = _tested_rows(basis.rows, folds)
        left_out = targets.take(folds.tests, axis=1).swapaxes(0, 1) @ tested
        totals = left_out.sum(axis=0) if _is_partition(folds) else sides()
        return basis.gram - tested.mT @ tested, totals - left_out, tested
    if len(targets) == 1 and _by_products(basis.rows, folds):
        grams = counted_grams(np.column_stack([basis.rows, targets.T]), folds.weights)
        return grams[:, :-1, :-1], grams[:, -1:, :-1], None
    sums = np.stack([(folds.weights * target) @ basis.rows for target in targets], axis=1)
    return training_grams(basis.rows, basis.gram, folds), sums, None


def training_grams(rows: Floats, gram: Floats, folds: Folds) -> Floats:
    """The Gram matrix of each fold's training rows, given that of all rows."""
    if folds.weights is None and folds.sizes.min() > _LONG_FOLD:
        each = (rows.take(folds.test(fold), axis=0) for fold in range(len(folds)))
        return np.stack([gram - own.T @ own for own in each])
    if folds.weights is None:
        tested = _tested_rows(rows, folds)
        return np.asarray(gram - tested.mT @ tested)
    if _by_products(rows, folds):
        return counted_grams(rows, folds.weights)
    return np.stack([_weighted_gram(rows, gram, weights) for weights in folds.weights])


def at_tests(coefficients: Floats, rows: Floats, folds: Folds) -> Floats:
    """Each fold's lines of coefficients, times its test rows."""
    if folds.is_whole:
        return coefficients @ rows.T
    if coefficients.shape[1] > 2 or folds.tests.shape[1] * 8 < len(rows):
        pairs = zip(coefficients, folds.tests, strict=True)
        return np.stack([lines @ rows.take(test, axis=0).T for lines, test in pairs])
    # Predicting every row in one product is quicker than gathering each fold's.
    everywhere = coefficients.reshape(-1, rows.shape[1]) @ rows.T
    starts = np.arange(0, everywhere.size, len(rows)).reshape(len(folds), -1, 1)
    return everywhere.take(starts + folds.tests[:, None])


def _tested_rows(rows: Floats, folds: Folds) -> Floats:
    """Each fold's test rows, padded with zeros."""
    tested = rows.take(folds.tests, axis=0)
    if not folds.real.all():
        tested[~folds.real] = 0
    return tested


def _weighted_gram(rows: Floats, gram: Floats, weights: Array) -> Floats:
    if (weights == 1).all():
        return gram
    used = np.flatnonzero(weights)
    scaled = rows.take(used, axis=0)
    if weights.dtype != bool:
        scaled *= np.sqrt(weights[used, None], dtype=float)
    return scaled.T @ scaled


def _by_products(rows: Floats, folds: Folds) -> bool:
    """With many folds and few columns, it pays to multiply each pair of columns once."""
    return len(folds) >= _MANY_FOLDS and rows.shape[1] <= _FEW_COLUMNS


def squared_errors(basis: Basis, solver: Solver, folds: Folds) -> Floats | None:
    """Mean squared errors as (models, folds), from Gram matrices alone, if quick and exact."""
    if not (folds.weights is None or folds.is_whole) or folds.sizes.min() < _LONG_FOLD:
        return None
    if len(folds) * basis.width**2 > KEPT_CELLS // 8:
        return None
    centred = basis.centred_target
    (sides,) = basis.sides(centred[None])
    if folds.is_whole:
        grams, rest = test_grams, test_sides = basis.gram[None], sides[None]
    else:
        test_grams, test_sides = _test_sums(basis, centred, folds)
        grams, rest = basis.gram - test_grams, sides - test_sides
    solved, exact = _coefficients(FoldColumns.of(basis, folds, grams), solver, rest[:, None])
    weights, own = solved[:, :, 0], centred.take(folds.tests) * folds.real
    terms = np.vecdot(own, own)[:, None] + np.vecdot(weights @ test_grams, weights)
    errors = terms - 2 * np.matvec(weights, test_sides)
    size = terms + np.vecdot(weights, weights) * folds.sizes[:, None]
    return errors.T / folds.sizes if (exact & (errors > _LEAST_SHARE * size)).all() else None


def _test_sums(basis: Basis, target: Floats, folds: Folds) -> tuple[Floats, Floats]:
    """The test rows' Gram matrices, and their products with the target."""
    grams = np.zeros((len(folds), basis.width + 1, basis.width + 1))
    for testing, rows in _cells(folds):
        gram = gram_of_rows(basis.rows, target, rows)
        for fold in testing:
            grams[fold] += gram
    return grams[:, :-1, :-1], grams[:, -1, :-1]


def _cells(folds: Folds) -> Iterator[tuple[list[int], Ints]]:
    """Sets of rows, each with the folds that test it.

    Two repeats of k-fold cross into k² cells, so one pass over the rows serves them both.
    """
    count = int(np.searchsorted(np.cumsum(folds.sizes), folds.rows)) + 1
    first, labels = 0, np.empty(folds.rows, dtype=np.int16)
    while folds.rows >= _LEAST_CELL * count**2 and all(
        _is_partition(folds[start : start + count]) for start in (first, first + count)
    ):
        for fold in range(count):
            labels[folds.test(first + count + fold)] = fold
        for fold in range(first, first + count):
            rows = folds.test(fold)
            others = labels.take(rows)
            ends = np.cumsum(np.bincount(others))[:-1]
            for other, cell in enumerate(np.split(rows[others.argsort(kind="stable")], ends)):
                yield [fold, first + count + other], cell
        first += 2 * count
    yield from (([fold], folds.test(fold)) for fold in range(first, len(folds)))


def _is_partition(folds: Folds) -> bool:
    """Whether the folds test every row once."""
    if folds.sizes.sum() != folds.rows:
        return False
    covered = np.zeros(folds.rows, dtype=bool)
    covered[folds.tested] = True
    return bool(covered.all())


@kernel
def _solve_penalised(
    covariances: Stack, penalties: Matrix, alphas: Vector, sides: Stack
) -> tuple[Floats, Floats]:
    """Solves (covariances + alpha·diag(penalties)) x = side, for each fold, alpha and side.

    Also estimates each system's least eigenvalue, once its diagonal is scaled to 1.
    """
    folds, count, width = sides.shape
    solved, least = np.zeros((folds, alphas.size, count, width)), np.zeros((folds, alphas.size))
    system, probe, sizes = np.empty((width, width)), np.empty(width), np.empty(width)
    signs = np.cos(np.arange(width) ** 2.0)
    for fold in range(folds):
        for place in range(alphas.size):
            for row in range(width):
                copy(covariances[fold, row, : row + 1], system[row])
                system[row, row] += alphas[place] * penalties[fold, row]
                # A column that the fold all but lacks is judged by its size in the whole table.
                sizes[row] = np.sqrt(max(system[row, row], 1.0))
                probe[row] = signs[row] * sizes[row]
            if not factorise(system, width):
                continue
            # One step of inverse iteration shows up a small eigenvalue.
            substitute(system, probe)
            least[fold, place] = 1.0
            for row in range(width):
                least[fold, place] = min(least[fold, place], 1 / abs(probe[row] * sizes[row]))
            substitute_each(system, sides[fold], solved[fold, place])
    return solved, least
