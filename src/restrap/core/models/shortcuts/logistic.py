"""Logistic regression on every fold, by quasi-Newton steps from the fit to all rows.

The folds step together, so that each pass over the rows serves them all. With two classes a model
is one line of weights. With more it has a line for each class, and the lines add up to 0.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.models.estimators import softmax
from restrap.core.models.least_squares import Centred
from restrap.core.models.logistic import Outcomes, has_whole_hessian, lacks_a_class, newton
from restrap.core.models.preparation import Recipe
from restrap.core.models.problem import LearningProblem
from restrap.core.models.secants import descend
from restrap.core.models.shortcuts.basis import KEPT_CELLS, Basis, FoldColumns, orthogonal
from restrap.core.models.shortcuts.regression import at_tests, training_grams
from restrap.core.splits.folds import Folds

_STEPS = 60
_TOLERANCE = 1e-9
# For fits with too many unknowns for a whole Hessian. Their refits come about as close.
_LARGE_TOLERANCE = 1e-5
# From no weights, this many steps are taken before the Hessian is worked out again.
_STEPS_PER_HESSIAN = 12
_HESSIANS = 6
# Under separation, Newton's method leaves the separated rows' margins beyond this.
_SEPARATED = 18
# With no penalty, a logit that has to move this far is on its way to infinity.
_RUNAWAY = 10
# With no penalty, a pivot this small is a direction that the training rows lack.
_SMALLEST_PIVOT = 1e-6
# With fewer folds than this, most of them test a separated row.
_MANY_FOLDS = 24
# With fewer cells than this, Newton's method is the quicker way to the full fit.
_SMALL = 20_000
_BATCH_CELLS = 2**21
_MOST_CELLS = 2**24
_TILE_CELLS = 2**15


@dataclass(frozen=True)
class _Optimum:
    """Weights, with a Hessian for each line at or near them."""

    weights: Floats
    rows: Floats
    roots: Floats
    """(lines, rows): what the rows are multiplied by, for their Gram matrix to be the Hessian."""
    hessians: Floats

    @classmethod
    def at(cls, weights: Floats, rows: Floats, roots: Floats) -> Self:
        scaled = (rows * line[:, None] for line in roots)
        return cls(weights, rows, roots, np.stack([each.T @ each for each in scaled]))

    def training_hessians(self, folds: Folds) -> Floats:
        """By fold and line."""
        lines = zip(self.roots[..., None], self.hessians, strict=True)
        return np.stack([training_grams(self.rows * a, b, folds) for a, b in lines], axis=1)


@dataclass(frozen=True)
class FullFit:
    """The fit to all rows at one penalty, from which each fold's fit starts."""

    basis: Basis
    strength: float
    balanced: bool
    codes: Ints
    classes: int
    kept: Bools | None = None
    """The rows that count, if some do not."""

    @classmethod
    def of(
        cls, problem: LearningProblem, recipe: Recipe, codes: Ints, penalty: float, balanced: bool
    ) -> "FullFit":
        """It is kept with the problem while there is room: folds and training scores share it."""
        basis = Basis.of(problem, recipe)
        known: dict[object, FullFit] = problem.cache.setdefault("logistic", {})
        fit = known.get(key := (recipe, penalty, balanced))
        if fit is None or fit.basis is not basis or not np.array_equal(fit.codes, codes):
            if sum(each.basis.rows.size + each._cells for each in known.values()) > KEPT_CELLS // 4:
                known.clear()
            fit = known[key] = cls(basis, penalty, balanced, codes, problem.classes)
        return fit

    def predict(self, folds: Folds, into: Floats) -> Bools:
        """Puts probabilities `into` an array by fold, class and row. Says which folds converged."""
        converged, rows, cells = np.zeros(len(folds), dtype=bool), self.basis.rows, self._cells
        if cells > _MOST_CELLS or not self._members.any(axis=1).all():
            return converged
        if self._optimum is None:
            return self._predict_around_separation(folds, into)
        size = max(_BATCH_CELLS // (len(rows) + cells), min(10, _MOST_CELLS // cells))
        for batch in (slice(start, start + size) for start in range(0, len(folds), size)):
            weights, converged[batch] = self._refitted(folds[batch], self._optimum)
            logits = at_tests(weights, rows, folds[batch])
            logits = np.hstack([0 * logits, logits]) if self.classes == 2 else logits
            into[batch] = softmax(logits.swapaxes(0, 1)).swapaxes(0, 1)
        return converged

    def _predict_around_separation(self, folds: Folds, into: Floats) -> Bools:
        """Separated rows cost no loss, so the other rows are predicted as if they were not there.

        This spares leave-one-out a refit for every row when one rare level has a single class.
        """
        converged = np.zeros(len(folds), dtype=bool)
        many = folds.rows > _MANY_FOLDS * folds.tests.shape[1]
        if many and self.kept is None and (rest := self._without_separated) is not None:
            assert rest.kept is not None
            clear = np.flatnonzero((rest.kept[folds.tests] | ~folds.real).all(axis=1))
            made = into[clear]
            converged[clear] = rest.predict(folds[clear], made)
            into[clear] = made
        return converged

    @cached_property
    def _without_separated(self) -> "FullFit | None":
        rows = self.basis.rows
        if self.classes > 2 or self.strength or self._by_newton is None:
            return None
        kept = self._signs * (rows @ self._by_newton[0][0]) < _SEPARATED
        if 2 * kept.sum() < kept.size:
            return None
        rest = replace(self.basis, rows=orthogonal(rows, Centred.of(rows[kept, 1:].T).columns))
        return replace(self, basis=rest, kept=kept)

    @cached_property
    def _optimum(self) -> _Optimum | None:
        """None under separation, where the result depends on the start."""
        if not self.strength and self.kept is None:
            indicators = self.basis.design.encoding.indicators(self.basis.features)
            if lacks_a_class(indicators, self.codes):
                return None
        rows, small = self.basis.rows, self.basis.rows.size * self._lines < _SMALL
        if not small or self.kept is not None or not self._suits_newton:
            found = self._from_nothing()
            if found or self.kept is not None:
                return found
        if self._by_newton is None or self._by_newton[1]:
            return None
        weights = self._by_newton[0]
        if self.classes > 2:
            weights = Outcomes.of(self.codes).contrasts @ weights
        return _Optimum.at(weights, rows, self._roots(weights))

    @cached_property
    def _by_newton(self) -> tuple[Floats, bool] | None:
        if not self._suits_newton:
            return None
        outcomes, start = Outcomes.of(self.codes, balanced=self.balanced), self._zeros
        return newton(self.basis.rows.T, outcomes, self._penalty, start[: self.classes - 1])

    def _from_nothing(self) -> _Optimum | None:
        """The Hessian at zero is free. It is worked out again only when steps with it stall."""
        rows, weights, penalty = self.basis.rows, self._zeros[None], np.diag(self._penalty)[None]
        counts, near = self._counts(Folds.whole(len(rows))), None
        hessians = np.tile(self.basis.gram / max(self.classes, 4), (self._lines, 1, 1))
        for _ in range(_HESSIANS if self.strength else _HESSIANS // 2):
            limits = (self._tolerance, _STEPS // 2) if near else (1e-3, _STEPS_PER_HESSIAN)
            (arrived,) = self._descend(weights, counts, penalty, hessians[None].copy(), *limits)
            if near and arrived and np.abs((weights[0] - near.weights) @ rows.T).max() < 0.5:
                return replace(near, weights=weights[0])
            if not self.strength and self._separates(weights[0]):
                break
            near = _Optimum.at(weights[0].copy(), rows, self._roots(weights[0]))
            hessians = near.hessians
        return None

    def _separates(self, weights: Floats) -> bool:
        logits = weights @ self.basis.rows.T
        called = logits[0] > 0 if self.classes == 2 else logits.argmax(axis=0)
        return np.array_equal(called, self.codes)

    def _refitted(self, folds: Folds, optimum: _Optimum) -> tuple[Floats, Bools]:
        basis, weights = self.basis, np.tile(optimum.weights, (len(folds), 1, 1))
        if folds.is_whole:
            return weights, np.ones(1, dtype=bool)
        counts, hessians = self._counts(folds), optimum.training_hessians(folds)
        usable = (counts @ self._members.T > 0).all(axis=1)
        if not self.strength:
            usable &= self._descend(weights, counts, None, hessians, self._tolerance, _STEPS // 2)
            moves = (weights - optimum.weights)[usable]
            far = np.linalg.norm(moves, axis=2).max(axis=1) * self._reach > _RUNAWAY
            shifts = np.abs(moves[far] @ basis.rows.T).max(axis=(1, 2))
            usable[np.flatnonzero(usable)[far]] = shifts < _RUNAWAY
            return weights, usable
        columns = FoldColumns.of(basis, folds, training_grams(basis.rows, basis.gram, folds))
        penalties, own = np.zeros((len(folds), basis.width, basis.width)), np.arange(1, basis.width)
        # Any penalty drives a column that the fold lacks to 0.
        sizes = self.strength * columns.scales**-2
        if columns.mixing is None:
            penalties[:, own, own] = sizes
        else:
            inverses = np.linalg.inv(columns.mixing)
            penalties[:, 1:, 1:] = inverses * sizes[:, None] @ inverses.mT
        usable &= self._descend(weights, counts, penalties, hessians, self._tolerance)
        levels = weights[..., 0] + np.matvec(weights[..., 1:], columns.means)
        return columns.weights(levels, weights[..., 1:]), usable & columns.usable

    def _descend(
        self,
        weights: Floats,
        counts: Array,
        penalties: Floats | None,
        hessians: Floats,
        tolerance: float,
        most: int = _STEPS,
    ) -> Bools:
        """Moves each fold's `weights` to its optimum, and says which arrived."""

        def pulls(folds: slice | Ints, rough: bool) -> Floats:
            found = self._gradients(weights[folds], counts[folds], rough)
            return found if penalties is None else found - weights[folds] @ penalties[folds]

        if penalties is not None:
            hessians += penalties[:, None]
        least = 0.0 if self.strength else _SMALLEST_PIVOT
        return descend(weights, pulls, hessians, least, tolerance, most)

    def _gradients(self, weights: Floats, counts: Array, rough: bool) -> Floats:
        """How fast each fold's loss falls as each weight rises."""
        rows, (folds, lines, width) = self._single_rows if rough else self.basis.rows, weights.shape
        flat = weights.reshape(-1, width) / (2 if lines == 1 else 1)
        own, total, step = flat.astype(rows.dtype), 0 * flat, max(256, _TILE_CELLS // len(flat))
        for tile in (slice(start, start + step) for start in range(0, len(rows), step)):
            made = own @ rows[tile].T
            if lines == 1:
                np.subtract(self._signs[tile], np.tanh(made, out=made), out=made)
                made *= counts[:, tile]
            else:
                odds = made.reshape(folds, lines, -1)
                odds -= odds.max(axis=1, keepdims=True)
                np.exp(odds, out=odds)
                odds *= 1 / odds.sum(axis=1, keepdims=True)
                np.subtract(self._members[:, tile], odds, out=odds)
                odds *= counts[:, None, tile]
            total += made @ rows[tile]
        return total.reshape(weights.shape) / (2 if lines == 1 else 1)

    def _roots(self, weights: Floats) -> Floats:
        """(lines, rows): the root of what each row adds to each line's Hessian."""
        logits = weights @ self.basis.rows.T
        if self.classes == 2:
            roots = 0.5 / np.cosh(np.clip(logits / 2, -300, 300))
        else:
            roots = np.sqrt((shares := softmax(logits)) * (1 - shares))
        return np.asarray(roots * np.sqrt(self._counts(Folds.whole(logits.shape[1]))))

    def _counts(self, folds: Folds) -> Array:
        """(folds, rows): what each row's loss counts for."""
        counts = folds.train_weights().astype(float if self.balanced else np.float32)
        if self.balanced:
            sizes = counts @ self._members.T
            counts *= (sizes.mean(axis=1, keepdims=True) / np.maximum(sizes, 1))[:, self.codes]
        return counts if self.kept is None else counts * self.kept

    @property
    def _lines(self) -> int:
        return 1 if self.classes == 2 else self.classes

    @property
    def _cells(self) -> int:
        """In one fit's Hessians."""
        return self._lines * self.basis.width**2

    @property
    def _zeros(self) -> Floats:
        return np.zeros((self._lines, self.basis.width))

    @property
    def _suits_newton(self) -> bool:
        return has_whole_hessian(self.classes, self.basis.width)

    @property
    def _tolerance(self) -> float:
        return _TOLERANCE if self._suits_newton else _LARGE_TOLERANCE

    @property
    def _penalty(self) -> Floats:
        return np.append(0, self.strength * self.basis.scales(np.ones(self.basis.width - 1)) ** -2)

    @cached_property
    def _reach(self) -> float:
        """The length of the longest row."""
        return float(np.sqrt(np.vecdot(self._single_rows, self._single_rows).max()))

    @cached_property
    def _single_rows(self) -> Array:
        return self.basis.rows.astype(np.float32)

    @cached_property
    def _signs(self) -> Array:
        return (2 * self.codes - 1).astype(np.float32)

    @cached_property
    def _members(self) -> Array:
        return np.asarray(self.codes == np.arange(self.classes)[:, None], np.float32)
