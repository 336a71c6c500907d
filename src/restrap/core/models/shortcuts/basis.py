"""The columns of a linear model on all rows, in a form that serves every fold.

A fold fills gaps with its own medians, centres its polynomials on its own means and scales by its
own standard deviations. Its columns are then a linear map of the basis, so only the penalty moves.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import comb

from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.models.estimators import whitening
from restrap.core.models.preparation import TINY, ColumnDesign, Preparation, Recipe
from restrap.core.models.problem import Features, LearningProblem
from restrap.core.models.shortcuts import kernels
from restrap.core.splits.folds import Folds

# A column with less than this share of its variance left in a fold is constant there.
VANISHED = 1e-7
_WELL_APART = 0.05
_MANY_FOLDS = 32
LONG_FOLD = 500  # Gathered one at a time, these stay in the cache.
_CACHED_CELLS = 2**19
KEPT_CELLS = 2**25


@dataclass(frozen=True)
class Basis:
    """A recipe's columns on all rows. With no penalty, correlated ones are made orthogonal."""

    rows: Floats
    """(rows, columns): a 1 for the intercept, then centred columns of mean square 1."""
    gram: Floats
    recipe: Recipe
    features: Features
    target: Array
    design: ColumnDesign
    spreads: Floats
    """The standard deviation of each of the design's columns."""

    @classmethod
    def of(cls, problem: LearningProblem, recipe: Recipe) -> Self:
        features, unscaled = problem.features, Recipe(recipe.degree, None, False, recipe.any_basis)
        design, columns = ColumnDesign.learn(problem, unscaled, Preparation(), features.incomplete)
        columns = np.ascontiguousarray(columns)
        means, spreads = kernels.moments(columns)
        varying = np.flatnonzero(spreads)
        rows = np.empty((columns.shape[1], varying.size + 1))
        kernels.standardise(rows, columns, varying, means, spreads)
        gram = rows.T @ rows
        if recipe.any_basis and np.linalg.eigvalsh(gram)[0] < _WELL_APART * len(rows):
            rows = _orthogonal(rows)
            gram = rows.T @ rows
        return cls(rows, gram, recipe, features, problem.target, design, spreads)

    @property
    def width(self) -> int:
        return int(self.rows.shape[1])

    def sides(self, targets: Floats) -> Floats:
        """Each line of `targets`, less its mean, times the rows. The problem's own is kept."""
        if len(targets) == 1 and np.array_equal(targets[0], self.target):
            return self._own_sides
        return np.asarray((targets - targets.mean(axis=1, keepdims=True)) @ self.rows)

    @cached_property
    def _own_sides(self) -> Floats:
        return np.asarray((self.target - self.target.mean())[None] @ self.rows)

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
        smallest = (self.rows[:3, 1:] ** 2).min(axis=0, initial=1)
        for column in np.flatnonzero(smallest < 4 / size + 1e-5):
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
    if folds.weights is None and tested is None and folds.sizes.min() > LONG_FOLD:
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
    folds, width = len(grams), grams.shape[-1]
    flat = (np.ascontiguousarray(each).reshape(folds, -1) for each in (grams, penalties, sides))
    grams, penalties, sides = flat
    return kernels.solve_penalised(grams, penalties, weights, sides, width)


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


@dataclass(frozen=True)
class Penalties:
    """Each fold's own penalty, written in the basis of all rows."""

    basis: Basis

    @cached_property
    def scaled(self) -> Bools:
        """The columns that a fold scales by its own standard deviation."""
        basis = self.basis
        if basis.recipe.any_basis:
            return np.zeros(basis.width, dtype=bool)
        return np.append(False, basis.recipe.scale & (basis.varying < len(basis.design.products)))

    @cached_property
    def fixed(self) -> Floats:
        """For each other column, the weight that is 1 in its own units."""
        basis = self.basis
        if basis.recipe.any_basis:
            return np.zeros(basis.width)
        spreads = np.maximum(basis.spreads[basis.varying], TINY)
        return np.where(self.scaled, 0, np.append(0, spreads**-2.0))

    @property
    def diagonal(self) -> bool:
        """Whether the folds' columns differ from the basis in their scales alone."""
        recipe = self.basis.recipe
        gaps = self.basis.features.incomplete.any()
        return recipe.any_basis or not (recipe.degree > 1 or gaps)

    def of(self, folds: Folds, grams: Floats) -> tuple[Floats, Bools]:
        """Each fold's penalty matrix, and whether it holds.

        It does not where a column is constant: a level that a fold never sees is coded otherwise.
        """
        means = grams[:, 0] / grams[:, :1, 0]
        covariances = grams / grams[:, :1, :1] - means[:, None] * means[..., None]
        variances = np.diagonal(covariances, axis1=1, axis2=2)
        usable = np.asarray((variances[:, 1:] > VANISHED).all(axis=1) & self._complete)
        if self.diagonal:
            weights = np.where(self.scaled, variances, self.fixed)
            return weights[:, None] * np.eye(self.basis.width), usable
        if self.basis.recipe.degree > 1:
            maps = self._recentring(means, np.maximum(variances, VANISHED))
        else:
            maps = self._refilling(folds)
        own = ((maps @ covariances) * maps).sum(axis=2)
        usable &= (own[:, 1:] > VANISHED).all(axis=1)
        inverses = np.linalg.inv(np.where(usable[:, None, None], maps, np.eye(self.basis.width)))
        return inverses * np.where(self.scaled, own, self.fixed)[:, None] @ inverses.mT, usable

    @cached_property
    def _complete(self) -> bool:
        """A term that is constant on all rows may vary once a fold has moved it."""
        return self.diagonal or bool(self.basis.spreads[: len(self.basis.design.products)].all())

    def _identities(self, folds: int) -> Floats:
        return np.tile(np.eye(self.basis.width), (folds, 1, 1))

    def _recentring(self, means: Floats, variances: Floats) -> Floats:
        """Expands each product of (x − mean)/sd by the binomial theorem."""
        maps, design = self._identities(len(means)), self.basis.design
        if not self._complete:
            return maps
        terms = slice(1, len(design.products) + 1)
        spreads = self.basis.spreads[: len(design.products)]
        block = np.tile(spreads / spreads[:, None], (len(means), 1, 1))
        for place, feature in enumerate(design.encoding.numeric, start=1):
            powers = np.array([factors.count(feature) for factors in design.products])
            mean, variance = means[:, place, None, None], variances[:, place, None, None]
            block *= comb(powers[:, None], powers) * variance ** (-powers[:, None] / 2)
            block *= (-mean) ** np.maximum(powers[:, None] - powers, 0)
        maps[:, terms, terms] = block
        return maps

    def _refilling(self, folds: Folds) -> Floats:
        """A fold's own median adds a multiple of the gaps' flag to a column."""
        maps, basis, encoding = self._identities(len(folds)), self.basis, self.basis.design.encoding
        for count, feature in enumerate(encoding.flagged if self._complete else ()):
            number, flag = np.searchsorted(encoding.numeric, feature), encoding.numeric.size + count
            moved = _medians(*self._sorted[count], folds) - encoding.fills[feature]
            maps[:, number + 1, flag + 1] = moved * basis.spreads[flag] / basis.spreads[number]
        return maps

    @cached_property
    def _sorted(self) -> list[tuple[Floats, Ints, Ints]]:
        """For each feature with gaps: its values in order, their rows, and each row's rank."""
        found = []
        for column in self.basis.features.columns[self.basis.design.encoding.flagged]:
            order, known = np.argsort(column), np.count_nonzero(~np.isnan(column))
            found.append((column[order[:known]], order[:known], np.argsort(order)))
        return found


def _medians(values: Floats, rows: Ints, ranks: Ints, folds: Folds) -> Floats:
    """The median of each fold's training rows."""
    if folds.weights is None:
        gone = np.sort(np.where(folds.real, ranks[folds.tests], ranks.size), axis=1)
        counts = values.size - (gone < values.size).sum(axis=1, keepdims=True)
        kept_below = np.where(gone < values.size, gone - np.arange(gone.shape[1]), ranks.size)
        middles = [
            k[:, 0] + (kept_below <= k).sum(axis=1) for k in ((counts - 1) // 2, counts // 2)
        ]
    else:
        passed = np.cumsum(folds.weights[:, rows], axis=1, dtype=np.int64)
        counts = passed[:, -1:]
        middles = [(passed <= k).sum(axis=1) for k in ((counts - 1) // 2, counts // 2)]
    return np.asarray(values.take(middles, mode="clip").mean(axis=0))


def penalties_of(problem: LearningProblem, recipe: Recipe) -> Penalties:
    """The basis and its penalties, kept with the problem for as long as there is room."""
    known: dict[Recipe, Penalties] = problem.cache.setdefault("bases", {})
    if recipe not in known:
        if sum(each.basis.rows.size for each in known.values()) > KEPT_CELLS:
            known.clear()
        known[recipe] = Penalties(Basis.of(problem, recipe))
    return known[recipe]
