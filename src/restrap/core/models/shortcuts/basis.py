"""The columns of a linear model on all rows, in a form that serves every fold."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from restrap.core.arrays import Array, Floats, Ints
from restrap.core.models.candidates import Preparation
from restrap.core.models.design import Design, Recipe
from restrap.core.models.least_squares import whitening
from restrap.core.models.problem import Problem
from restrap.core.models.shortcuts import kernels
from restrap.core.splits.folds import Folds

# A column with less than this share of its variance left in a fold is constant there.
VANISHED = 1e-7
_WELL_APART = 0.05
_MANY_FOLDS = 32
_LONG_FOLD = 500  # Gathered one at a time, these stay in the cache.
_CACHED_CELLS = 2**19


@dataclass(frozen=True)
class Basis:
    """Without a penalty only the span counts, so correlated columns are made orthogonal."""

    rows: Floats
    """One line per row: a 1 for the intercept, then centred columns of mean square 1."""
    gram: Floats
    recipe: Recipe
    problem: Problem
    design: Design
    spreads: Floats
    """The standard deviation of each of the design's columns."""

    @classmethod
    def of(cls, problem: Problem, recipe: Recipe) -> Self:
        features, unscaled = problem.features, Recipe(recipe.degree, None, False, recipe.any_basis)
        design, columns = Design.learn(problem, unscaled, Preparation(), features.incomplete)
        columns = np.ascontiguousarray(columns)
        means, spreads = kernels.moments(columns)
        varying = np.flatnonzero(spreads)
        rows = np.empty((columns.shape[1], varying.size + 1))
        kernels.standardise(rows, columns, varying, means, spreads)
        gram = rows.T @ rows
        if recipe.any_basis and np.linalg.eigvalsh(gram)[0] < _WELL_APART * len(rows):
            rows = _orthogonal(rows)
            gram = rows.T @ rows
        return cls(rows, gram, recipe, problem, design, spreads)

    @property
    def width(self) -> int:
        return int(self.rows.shape[1])

    def sides(self, targets: Floats) -> Floats:
        """Each line of `targets`, less its mean, times the rows. The problem's own is kept."""
        if len(targets) == 1 and np.array_equal(targets[0], self.problem.target):
            return self._own_sides
        return np.asarray((targets - targets.mean(axis=1, keepdims=True)) @ self.rows)

    @cached_property
    def _own_sides(self) -> Floats:
        return np.asarray((self.problem.target - self.problem.target.mean())[None] @ self.rows)

    @cached_property
    def varying(self) -> Ints:
        """Which of the design's columns are in a penalised basis, after the intercept."""
        return np.flatnonzero(self.spreads)

    @cached_property
    def lone_rows(self) -> Ints:
        """The rows without which some column would be constant."""
        size, found = len(self.rows), [np.empty(0, dtype=np.int64)]
        limit = (size - 1) * (1 - VANISHED)
        # In such a column, every other row has the same small value.
        for column in np.flatnonzero(
            (self.rows[:3, 1:] ** 2).min(axis=0, initial=1) < 4 / size + 1e-5
        ):
            found.append(np.flatnonzero(self.rows[:, column + 1] ** 2 >= limit))
        return np.concatenate(found)

    def batches(self, folds: Folds) -> list[slice]:
        """Runs of folds whose arrays stay in the cache."""
        tested = folds.tests.shape[1] * self.width if folds.weights is None else folds.rows // 4
        size = max(1, _CACHED_CELLS // (tested + 2 * self.width**2))
        if folds.weights is not None:
            size = max(size, 2 * _MANY_FOLDS)
        return [slice(start, start + size) for start in range(0, len(folds), size)]


def tested_rows(rows: Floats, folds: Folds) -> Floats:
    """Each fold's test rows, padded with zeros."""
    tested = rows.take(folds.tests, axis=0)
    if not folds.real.all():
        tested[~folds.real] = 0
    return tested


def training_grams(
    rows: Floats, gram: Floats, folds: Folds, tested: Floats | None = None
) -> Floats:
    """The Gram matrix of each fold's training rows, given that of all rows."""
    if folds.weights is None and tested is None and folds.sizes.min() > _LONG_FOLD:
        each = (rows.take(folds.test(fold), axis=0) for fold in range(len(folds)))
        return np.stack([gram - own.T @ own for own in each])
    if folds.weights is None:
        tested = tested_rows(rows, folds) if tested is None else tested
        return np.asarray(gram - tested.mT @ tested)
    if len(folds) < _MANY_FOLDS:
        return np.stack([_weighted_gram(rows, gram, weights) for weights in folds.weights])
    return _grams_by_products(rows, folds.weights)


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


def solve(grams: Floats, penalties: Floats, weights: Floats, sides: Floats) -> tuple[Floats, Array]:
    """Solutions by fold, weight and side; and by fold and weight, whether they can be trusted."""
    flat = (
        np.ascontiguousarray(each).reshape(len(grams), -1) for each in (grams, penalties, sides)
    )
    return kernels.solve_penalised(next(flat), next(flat), weights, next(flat), grams.shape[-1])


def _orthogonal(rows: Floats) -> Floats:
    transform = whitening(rows[:, 1:].T) * np.sqrt(len(rows))
    mapping = np.zeros((rows.shape[1], len(transform) + 1))
    mapping[0, 0], mapping[1:, 1:] = 1, transform.T
    return rows @ mapping


def _weighted_gram(rows: Floats, gram: Floats, weights: Array) -> Floats:
    if (weights == 1).all():
        return gram
    used = np.flatnonzero(weights)
    scaled = rows.take(used, axis=0)
    if weights.dtype != bool:
        scaled *= np.sqrt(weights[used, None], dtype=float)
    return scaled.T @ scaled


def _grams_by_products(rows: Floats, weights: Array) -> Floats:
    """With many folds, it pays to multiply each pair of columns once."""
    width = rows.shape[1]
    first, second = np.triu_indices(width)
    step = max(32, 2**16 // first.size)
    triangles = np.zeros((len(weights), first.size))
    for tile in (slice(start, start + step) for start in range(0, len(rows), step)):
        triangles += weights[:, tile].astype(float) @ kernels.pair_products(rows[tile])
    places = np.empty((width, width), dtype=np.int64)
    places[first, second] = places[second, first] = np.arange(first.size)
    return triangles.take(places, axis=1)
