"""Logistic regression by Newton's method, under many sets of row weights at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from restrap.core.aggregates.definition import Condition, Predictors, aggregate
from restrap.core.aggregates.design import (
    Design,
    Fit,
    NormalEquations,
    level_sums,
    lines_first,
    lines_last,
)
from restrap.core.aggregates.leaves import Ordered, Rows, observe
from restrap.core.aggregates.quantity import Quantity, Values, ratio
from restrap.core.aggregates.scan import Scan
from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.errors import InputError

_MOST_STEPS = 40
_LONGEST_STEP = 2.0  # In log odds. A longer one can overshoot.
_LAST_STEP = 1e-5  # What a step leaves to do is about its square.
_FEW_COLUMNS = 5  # Their dot products take less time than a matrix product takes to set up.


@dataclass(frozen=True)
class Likelihood:
    """The likelihood of changes to the log odds in `start`: one per level, then one per column.

    `total` is the weight under which the basis is orthonormal.
    """

    outcome: Bools
    codes: Ints
    start: Floats
    basis: Floats
    levels: int
    total: float

    def maximum(self, weights: Floats) -> Floats:
        """The best changes for (resamples, rows) of weights. NaN where outcomes are separated."""
        mixed = self._mixed(weights)
        weights = weights if mixed.all() else weights * mixed.take(self.codes, axis=1)
        moves = np.zeros((len(weights), self.levels + len(self.basis)))
        going, observed = np.arange(len(weights)), self._sides(weights * self._outcomes[0])
        for count in range(_MOST_STEPS):
            fitted = self._probabilities(moves[going]) if count else self._at_start
            curvature = weights * fitted
            gradient = observed[going] - self._sides(curvature)
            curvature -= curvature * fitted
            sides = gradient[:, : self.levels], gradient[:, self.levels :]
            by_level, by_column = self._equations(curvature).solve(*sides)
            lengths = np.linalg.norm(by_column, axis=1) / np.sqrt(self.total)
            lengths = np.maximum(lengths, np.abs(by_level).max(axis=1))
            damping = np.maximum(lengths / _LONGEST_STEP, 1)[:, None]
            moves[going] += np.hstack([by_level, by_column]) / damping
            if not (unsettled := lengths > _LAST_STEP).all():
                going, weights = going[unsettled], weights[unsettled]
            if not going.size:
                break
        moves[going] = np.nan
        moves[:, : self.levels][~mixed] = np.nan
        return moves

    def linearised(self, weights: Floats, moves: Floats) -> tuple[NormalEquations, Floats]:
        """At the maximum: the equations, and each row's residual."""
        fitted = self._probabilities(np.nan_to_num(moves))
        counted = ~np.isnan(moves).take(self.codes, axis=1)
        curvature = weights * counted * fitted * (1 - fitted)
        return self._equations(curvature), (self.outcome - fitted) * counted

    def pullback(self, weights: Floats, moves: Floats, adjoint: Floats) -> Floats:
        equations, residuals = self.linearised(weights, moves)
        by_level, by_column = equations.solve(*np.split(adjoint, [self.levels], axis=1))
        return np.asarray((by_level.take(self.codes, axis=1) + by_column @ self.basis) * residuals)

    def log_odds(self, moves: Floats) -> Floats:
        if self.levels == 1:
            return np.asarray(np.hstack([moves, np.ones((len(moves), 1))]) @ self._terms)
        found = moves[:, self.levels :] @ self.basis
        found += self.start
        found += moves.take(self.codes, axis=1)
        return found

    def _probabilities(self, moves: Floats) -> Floats:
        return _expit(self.log_odds(moves))

    @cached_property
    def _at_start(self) -> Floats:
        return _expit(self.start[None].copy())

    def _sides(self, values: Floats) -> Floats:
        """The totals in each level, and of the products with each column."""
        return np.hstack([self._by_level(values), np.matvec(self.basis, values)])

    def _equations(self, curvature: Floats) -> NormalEquations:
        basis, weighted = self.basis, self.basis * curvature[:, None]
        sizes, totals = self._by_level(curvature), self._by_level(weighted)
        narrow = len(basis) <= _FEW_COLUMNS
        gram = np.vecdot(weighted[:, :, None], basis) if narrow else weighted @ basis.T
        return NormalEquations(sizes, totals.mT, gram)

    def _mixed(self, weights: Floats) -> Bools:
        """Which levels hold both outcomes."""
        ones, zeros = (self._by_level(weights * each) for each in self._outcomes)
        return (ones > 0) & (zeros > 0)

    @cached_property
    def _outcomes(self) -> Floats:
        return np.array([self.outcome, ~self.outcome], dtype=float)

    @cached_property
    def _terms(self) -> Floats:
        """Ones, the basis and the start. With one level, a product with these is one pass."""
        return np.vstack([np.ones(self.start.size), self.basis, self.start])

    def _by_level(self, values: Floats) -> Floats:
        if self.levels == 1:  # A tally would take longer to set up than this takes to add.
            return np.asarray(np.vecdot(values[..., None, :], self._terms[:1]))
        return level_sums(self.codes, self.levels, values)


def _expit(log_odds: Floats) -> Floats:
    """In place, since new arrays would cost as much as the arithmetic."""
    found = np.negative(log_odds, out=log_odds)
    with np.errstate(over="ignore"):
        np.exp(found, out=found)
    found += 1
    return np.reciprocal(found, out=found)


class _Moves(Ordered):
    """The maximum of the `Likelihood` that has these columns."""

    def __init__(self, columns: Sequence[Array], weight: Array | None, levels: int, total: float):
        super().__init__("logistic", columns, weight, width=levels + len(columns[3:]))
        self._levels, self._total = levels, total

    def scan(self, *columns: Array) -> Scan:
        outcome, codes, start, *rest = columns
        basis = np.reshape(rest, (len(rest), start.size))
        found = Likelihood(outcome, codes, start, basis, self._levels, self._total)
        return Scan(np.arange(start.size), lambda w, _: found.maximum(w), pullback=found.pullback)


class LogisticFit(Fit):
    """The fit to all rows, plus each resample's move from it."""

    def __init__(self, design: Design, outcome: Bools) -> None:
        self.design, self._outcome, rows = design, outcome, design.rows
        self._weight = np.ones(rows.size) if rows.weight is None else rows.weight.astype(float)
        self._start = np.zeros(design.levels + design.basis.shape[-2])
        self._log_odds = np.zeros(rows.size)
        if outcome.ndim == design.codes.ndim == design.basis.ndim - 1 == self._weight.ndim == 1:
            self._fit_all_rows()
        columns = (outcome, design.codes, self._log_odds, *np.moveaxis(design.basis, -2, 0))
        self._moves = _Moves(columns, rows.weight, design.levels, self._total)
        super().__init__(self._coefficients, [self._moves], self._differentiate)

    def _fit_all_rows(self) -> None:
        likelihood = self._likelihood(np.arange(self.design.rows.size))
        moves = likelihood.maximum(self._weight[None])
        if np.isnan(moves[0, : self.design.levels]).all():
            raise InputError(
                "the outcome never varies, or the predictors separate it perfectly, so the "
                "coefficients have no finite value."
            )
        self._start = np.nan_to_num(moves[0])
        self._log_odds = likelihood.log_odds(self._start[None])[0]

    def linearised(
        self, known: Values, rows: Ints, counts: Floats
    ) -> tuple[NormalEquations, Floats]:
        moves = lines_first(known[self._moves])
        return self._likelihood(rows).linearised(counts * self._weight[rows], moves)

    @cached_property
    def leverage(self) -> Floats:
        """Each row's leverage (Pregibon, 1981)."""
        design, moves = self.design, observe([self._moves])[self._moves][None]
        likelihood = self._likelihood(np.arange(design.rows.size))
        equations, residuals = likelihood.linearised(self._weight[None], moves)
        centred = design.basis.T - equations.means[0, design.codes]
        distances = np.vecdot(centred @ equations.inverse[0], centred)
        distances += ratio(np.ones(1), equations.sizes[0])[design.codes]
        missed = np.abs(residuals[0])
        return np.asarray(self._weight * missed * (1 - missed) * distances)

    @property
    def _total(self) -> float:
        return float(self._weight.sum(axis=-1).mean())

    def _likelihood(self, rows: Ints) -> Likelihood:
        design = self.design
        columns: tuple[Array, ...] = (self._outcome, design.codes, self._log_odds, design.basis)
        outcome, codes, start, basis = (each.take(rows, axis=-1) for each in columns)
        return Likelihood(outcome, codes, start, basis, design.levels, self._total)

    def _coefficients(self, moves: Floats) -> Floats:
        fit = np.split(self._start + lines_first(moves), [self.design.levels], axis=-1)
        return lines_last(self.design.coefficients(*fit))

    def _differentiate(self, adjoint: Floats, *_: Floats) -> tuple[Floats]:
        return (lines_last(np.concatenate(self.design.pullback(lines_first(adjoint)), axis=-1)),)


@aggregate()
def logit_coef(rows: Rows, y: Condition, *predictors: Predictors) -> dict[str, Quantity]:
    """Logistic regression with an intercept and no penalty: one estimate per term, in log odds."""
    return LogisticFit(Design(rows, predictors), y).terms()
