"""The columns of a linear model on all rows, in a form that serves every fold.

A fold fills gaps with its own medians, centres its polynomials on its own means and scales by its
own standard deviations. Its columns are then a linear map of the basis, so sums over the basis are
enough to fit it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import comb

from restrap.core.arrays import Array, Bools, Floats, Ints, IntVector, Matrix, OutMatrix, Vector
from restrap.core.jit import helper, kernel, summing_kernel
from restrap.core.models.least_squares import whitening
from restrap.core.models.preparation import NEGLIGIBLE, TINY, ColumnDesign, Preparation, Recipe
from restrap.core.models.problem import Features, LearningProblem
from restrap.core.splits.folds import Folds

# With less than this share of its variance left in a fold, a column has too few digits there.
_VANISHED = 1e-7
_WELL_APART = 0.05
_TILE = 256
KEPT_CELLS = 2**25


@dataclass(frozen=True)
class Basis:
    """A recipe's columns on all rows. With no penalty, correlated ones are made orthogonal.

    Arrays by column leave out the intercept, and do not apply to orthogonal ones.
    """

    rows: Floats
    """(rows, 1 + columns): a 1 for the intercept, then centred columns of mean square 1."""
    recipe: Recipe
    features: Features
    target: Array
    design: ColumnDesign
    places: Ints
    """Each column's place in the design. Those that are constant are left out."""
    means: Floats
    spreads: Floats
    peaks: Floats
    """No one row holds more than this share of a column's variance."""

    @classmethod
    def of(cls, problem: LearningProblem, recipe: Recipe) -> "Basis":
        """It is kept with the problem for as long as there is room."""
        known: dict[Recipe, Basis] = problem.cache.setdefault("bases", {})
        if recipe not in known:
            if sum(each.rows.size for each in known.values()) > KEPT_CELLS:
                known.clear()
            known[recipe] = cls._learn(problem, recipe)
        return known[recipe]

    @classmethod
    def _learn(cls, problem: LearningProblem, recipe: Recipe) -> Self:
        features, unscaled = problem.features, Recipe(recipe.degree, None, False, recipe.any_basis)
        design, columns = ColumnDesign.learn(problem, unscaled, Preparation(), features.incomplete)
        columns = np.ascontiguousarray(columns)
        moments = _moments(columns)
        places = np.flatnonzero(moments[1])
        rows = np.empty((columns.shape[1], places.size + 1))
        _standardise(rows, columns, places, moments[0], moments[1])
        basis = cls(rows, recipe, features, problem.target, design, places, *moments[:, places])
        tall = basis.width <= len(rows)
        if not recipe.any_basis or (
            tall and np.linalg.eigvalsh(basis.gram)[0] > _WELL_APART * len(rows)
        ):
            return basis
        return replace(basis, rows=orthogonal(rows, rows[:, 1:].T))

    @property
    def width(self) -> int:
        return int(self.rows.shape[1])

    @cached_property
    def gram(self) -> Floats:
        return self.rows.T @ self.rows

    @cached_property
    def null_space(self) -> Floats | None:
        """(1 + columns, directions) that no row has any of, such as the sum of a category's levels.

        None if a direction is real, but too faint for a Gram matrix to tell it from those.
        """
        values, vectors = np.linalg.eigh(self.gram / len(self.rows))
        faint = vectors[:, values < _VANISHED]
        return faint if np.square(self.rows @ faint).sum() < 1e-20 * len(self.rows) else None

    @cached_property
    def centred_target(self) -> Floats:
        return np.asarray(self.target - self.target.mean())

    def sides(self, centred: Floats) -> Floats:
        """Each line of centred targets times the rows. The problem's own is kept."""
        if len(centred) == 1 and np.array_equal(centred[0], self.centred_target):
            return self._own_sides
        return centred @ self.rows

    @cached_property
    def _own_sides(self) -> Floats:
        return self.centred_target[None] @ self.rows

    @cached_property
    def terms(self) -> list[tuple[int, ...]]:
        """The features multiplied in each numeric column. Those come before the 0/1 columns."""
        products = self.design.products
        return [products[place] for place in self.places.tolist() if place < len(products)]

    @cached_property
    def categories(self) -> Floats:
        """(columns, categories): 1 where the column is one of the category's levels."""
        sources = np.append(np.full(len(self.design.products), -1), self.design.indicator_sources)
        return np.asarray(sources[self.places, None] == np.flatnonzero(self.features.levels), float)

    def scales(self, variances: Floats) -> Floats:
        """What brings columns with these variances to the units in which a model sees them."""
        if self.recipe.any_basis:
            return np.ones_like(variances)
        scaled = np.arange(self.places.size) < len(self.terms) * self.recipe.scale
        return np.where(scaled, variances**-0.5, np.maximum(self.spreads, TINY))

    def is_constant(self, column: int, rows: Ints) -> bool:
        """Whether a numeric column is exactly constant on these rows, however they fill gaps."""
        values = self.features.columns[list(self.terms[column])].take(rows, axis=1)
        return not (np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)).all()

    def mixing(self, folds: Folds, means: Floats, variances: Floats) -> Floats | None:
        """(folds, columns, columns): each fold's columns in terms of these, if they differ."""
        if self.recipe.any_basis or not (self.recipe.degree > 1 or self._gaps):
            return None
        maps, terms = np.tile(np.eye(self.width - 1), (len(folds), 1, 1)), len(self.terms)
        if self.recipe.degree > 1:
            maps[:, :terms, :terms] = self._recentring(means, np.maximum(variances, _VANISHED))
        # A fold's own median adds a multiple of the gaps' flag to a column.
        for number, flag, order in self._gaps:
            (feature,) = self.terms[number]
            moved = _medians(self.features.columns[feature], order, folds)
            moved -= self.design.encoding.fills[feature]
            maps[:, number, flag] = moved * self.spreads[flag] / self.spreads[number]
        return maps

    @cached_property
    def spans_folds(self) -> bool:
        """Not if a product of varying features is constant, since it varies once they are moved."""
        varying = {term[0] for term in self.terms if len(term) == 1}
        wanted = sum(varying.issuperset(each) for each in self.design.products)
        return self.recipe.any_basis or wanted == len(self.terms)

    def _recentring(self, means: Floats, variances: Floats) -> Floats:
        """Expands each product of (x − mean)/sd by the binomial theorem."""
        spreads = self.spreads[: len(self.terms)]
        block = np.tile(spreads / spreads[:, None], (len(means), 1, 1))
        for place, (feature,) in enumerate(term for term in self.terms if len(term) == 1):
            powers = np.array([term.count(feature) for term in self.terms])
            mean, variance = means[:, place, None, None], variances[:, place, None, None]
            block *= comb(powers[:, None], powers) * variance ** (-powers[:, None] / 2)
            block *= (-mean) ** np.maximum(powers[:, None] - powers, 0)
        return block

    @cached_property
    def _gaps(self) -> list[tuple[int, int, Ints]]:
        """For each varying number with gaps: its column, its flag's, and its rows in order."""
        columns, first = {term: at for at, term in enumerate(self.terms)}, len(self.design.products)
        return [
            (
                columns[feature,],
                int(np.searchsorted(self.places, first + count)),
                np.fmin(self.features.columns[feature], np.inf).argsort(),  # NaN sorts slowly.
            )
            for count, feature in enumerate(self.design.encoding.flagged.tolist())
            if (feature,) in columns
        ]


def orthogonal(rows: Floats, columns: Floats) -> Floats:
    """The rows, on axes along which these centred columns are uncorrelated, with variance 1."""
    transform = whitening(columns) * np.sqrt(columns.shape[1])
    mapping = np.zeros((rows.shape[1], len(transform) + 1))
    mapping[0, 0], mapping[1:, 1:] = 1, transform.T
    return rows @ mapping


def _medians(column: Floats, order: Ints, folds: Folds) -> Floats:
    """The median of each fold's training rows. `order` sorts the column, with its gaps last."""
    known = np.count_nonzero(~np.isnan(column))
    if folds.weights is None:
        ranks = np.empty_like(order)
        ranks[order] = np.arange(order.size)
        gone = np.sort(np.where(folds.real, ranks[folds.tests], order.size), axis=1)
        counts = known - (gone < known).sum(axis=1, keepdims=True)
        kept_below = np.where(gone < known, gone - np.arange(gone.shape[1]), order.size)
        middles = [
            k[:, 0] + (kept_below <= k).sum(axis=1) for k in ((counts - 1) // 2, counts // 2)
        ]
    else:
        passed = np.cumsum(folds.weights[:, order[:known]], axis=1, dtype=np.int64)
        counts = passed[:, -1:]
        middles = [(passed <= k).sum(axis=1) for k in ((counts - 1) // 2, counts // 2)]
    return np.asarray(column[order[:known].take(middles, mode="clip")].mean(axis=0))


@dataclass(frozen=True)
class FoldColumns:
    """Some folds' own columns, each in the units of its column of the basis. Folds come first."""

    basis: Basis
    counts: Floats
    """The training rows, with their repeats."""
    means: Floats
    """Those of the basis, over the training rows."""
    mixing: Floats | None
    covariances: Floats
    """A column that is not `present` is given variance 1, and no covariances."""
    present: Bools
    """Whether the column varies in training. A level or a gap may be in test rows alone."""
    usable: Bools
    """Whether the fold's sums can stand for its rows."""

    @classmethod
    def of(cls, basis: Basis, folds: Folds, grams: Floats) -> Self:
        """`grams` are those of each fold's training rows."""
        counts, own = grams[:, 0, 0], np.arange(basis.width - 1)
        means = grams[:, 0, 1:] / counts[:, None]
        covariances = grams[:, 1:, 1:] / counts[:, None, None]
        covariances -= means[:, None] * means[..., None]
        mixing = basis.mixing(folds, means, covariances[:, own, own])
        if mixing is not None:
            covariances = mixing @ covariances @ mixing.mT
        present, usable = covariances[:, own, own] > _VANISHED, np.full(len(folds), True)
        lacking = np.nonzero(~present)
        for fold, column in zip(*lacking, strict=True):
            number = column < len(basis.terms)
            if basis.recipe.any_basis or (
                number and not basis.is_constant(column, folds.train(fold))
            ):
                usable[fold] = False
        covariances[lacking] = covariances.mT[lacking] = 0
        covariances[*lacking, lacking[1]] = 1
        return cls(basis, counts, means, mixing, covariances, present, usable & basis.spans_folds)

    @cached_property
    def variances(self) -> Floats:
        return np.diagonal(self.covariances, axis1=1, axis2=2)

    @cached_property
    def scales(self) -> Floats:
        """What brings each column to the units in which the model sees it."""
        return self.basis.scales(self.variances)

    @property
    def shares(self) -> Floats:
        """For a 0/1 column, the share of the training rows that have a 1."""
        return self.basis.means + self.means * self.basis.spreads

    def centred(self, sums: Floats) -> tuple[Floats, Floats]:
        """From (folds, targets, 1 + columns) training sums of each target times the basis:

        the targets' means, and their covariances with the folds' columns.
        """
        products = sums / self.counts[:, None, None]
        levels = products[..., 0]
        sides = products[..., 1:] - products[..., :1] * self.means[:, None]
        sides = sides if self.mixing is None else sides @ self.mixing.mT
        return levels, sides * self.present[:, None]

    def unmixed(self, slopes: Floats) -> Floats:
        """(folds, lines, columns) slopes on the folds' columns, as slopes on the basis."""
        return slopes if self.mixing is None else slopes @ self.mixing

    def weights(self, levels: Floats, slopes: Floats) -> Floats:
        """Lines to multiply rows of the basis by, from their values at the training means.

        A level that a fold never saw gets the mean effect of those that it did, as in `OneHot`.
        """
        if not (self.present.all() or self.basis.recipe.any_basis):
            basis, unseen = self.basis, ~self.present[:, None] & self.basis.categories.any(axis=1)
            shares = self.shares / basis.spreads * self.present
            effects = slopes * shares[:, None] @ basis.categories @ basis.categories.T
            slopes = np.where(unseen, effects * basis.spreads, slopes)
        return np.dstack([levels - np.matvec(slopes, self.means), slopes])


@summing_kernel
def _moments(columns: Matrix) -> Floats:
    """The lines' means, standard deviations (exactly 0 if constant), and bounds on their peaks."""
    found = np.empty((3, len(columns)))
    for line in range(len(columns)):
        column, total, size, squares, fourths = columns[line], 0.0, 0.0, 0.0, 0.0
        for row in range(column.size):
            total += column[row] - column[0]
            size += abs(column[row] - column[0])
        mean = column[0] + total / column.size
        # In these units, squares neither overflow nor round to 0.
        unit = size / column.size
        scale = 1 / unit if unit > NEGLIGIBLE else 0.0
        for row in range(column.size):
            square = _rescaled(column[row], mean, scale) ** 2
            squares, fourths = squares + square, fourths + square * square
        found[0, line], found[1, line] = mean, np.sqrt(squares / column.size) * unit
        found[2, line] = np.sqrt(fourths) / squares
    return found


@helper
def _rescaled(value: float, mean: float, scale: float) -> float:
    """Apart from its caller, which is free to reorder products."""
    return (value - mean) * scale


@kernel
def _standardise(
    rows: OutMatrix, columns: Matrix, kept: IntVector, means: Vector, spreads: Vector
) -> None:
    """Fills each of `rows` with a 1, then its standardised values in the `kept` columns."""
    for start in range(0, len(rows), _TILE):
        tile = rows[start : start + _TILE]
        tile[:, 0] = 1.0
        for place in range(kept.size):
            line = kept[place]
            values = columns[line, start : start + _TILE]
            mean, scale = means[line], 1 / spreads[line]
            for row in range(len(tile)):
                tile[row, place + 1] = (values[row] - mean) * scale
