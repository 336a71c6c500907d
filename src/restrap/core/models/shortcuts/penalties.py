"""Each fold's own penalty, written in the basis of all rows.

A fold fills gaps with its own medians, centres its polynomials on its own means and scales by its
own standard deviations. Its columns are then a linear map of the basis, so only the penalty moves.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import comb

from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.models.scaling import TINY
from restrap.core.models.shortcuts.basis import VANISHED, Basis
from restrap.core.splits.folds import Folds


@dataclass(frozen=True)
class Penalties:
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
        gaps = self.basis.problem.features.incomplete.any()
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
        for column in self.basis.problem.features.columns[self.basis.design.encoding.flagged]:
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
