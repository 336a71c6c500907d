"""Statistics of a Gram matrix: least squares and the leading eigenvalue."""

from functools import cached_property

import numpy as np

from restrap.core.aggregates.definition import Numbers, Predictors, aggregate
from restrap.core.aggregates.design import (
    MAX_COLUMNS,
    Design,
    Fit,
    NormalEquations,
    lines_first,
    lines_last,
)
from restrap.core.aggregates.leaves import Groups, Rows
from restrap.core.aggregates.quantity import Quantity, Values, ratio
from restrap.core.arrays import Floats, Ints
from restrap.errors import InputError


class LeastSquares(Fit):
    """The fit to all rows, plus each resample's fit to its residuals.

    Its leaves are the Gram matrix of the basis and the residuals, each level's weight, and each
    level's total of those columns.
    """

    def __init__(self, design: Design, y: Floats) -> None:
        self.design, rows = design, design.rows
        heights = design.means(rows.centred(y))
        within = rows.centred(y) - design.by_row(heights)
        slopes = np.matvec(design.basis, within if rows.weight is None else within * rows.weight)
        self.residuals = within - np.vecmat(slopes, design.basis)
        self.fit = design.coefficients(heights, slopes)
        self.fit[..., :1] += rows.centre(y)
        columns = [*np.moveaxis(design.basis, -2, 0), self.residuals]
        self._gram, levels = rows.gram(*columns), Groups(design.codes, design.levels)
        totals = [rows.sums(levels), *(rows.sums(levels, each) for each in columns)]
        super().__init__(self._solve, [self._gram, *totals], self._differentiate)

    @cached_property
    def classical_errors(self) -> Quantity:
        """A vector: each coefficient's standard error if the errors' spread were constant."""

        def errors(count: Floats, *leaves: Floats) -> Floats:
            design, (equations, sides, squares) = self.design, self._equations(*leaves)
            explained = sum(map(np.vecdot, equations.solve(*sides), sides))
            variance = (squares - explained) / (count - len(design.names))
            loadings, shares = design.loadings(equations), 1 / equations.sizes
            factors = np.vecdot(loadings @ equations.inverse, loadings)
            factors[..., : design.levels] += shares[..., :1]
            factors[..., 1 : design.levels] += shares[..., 1:]
            return np.asarray(np.sqrt(lines_last(factors)[np.argsort(design.places)] * variance))

        return Quantity(errors, [self.design.rows.count(), *self.inputs])

    def linearised(
        self, known: Values, rows: Ints, counts: Floats
    ) -> tuple[NormalEquations, Floats]:
        equations, sides, _ = self._equations(*(known[leaf] for leaf in self.inputs))
        by_level, by_column = equations.solve(*sides)
        residuals = self.residuals[rows] - by_column @ self.design.basis.take(rows, axis=1)
        residuals -= by_level.take(self.design.codes[rows], axis=1)
        return equations, residuals

    @cached_property
    def leverage(self) -> Floats:
        design = self.design
        distances = ratio(np.ones(1), design.sizes)[design.codes] + (design.basis**2).sum(axis=0)
        return np.asarray(distances * design.rows.scaled(1.0)[0] ** 2)

    def _equations(
        self, triangle: Floats, sizes: Floats, *totals: Floats
    ) -> tuple[NormalEquations, tuple[Floats, Floats], Floats]:
        """The equations, their right-hand sides, and the residuals' sum of squares."""
        gram = np.moveaxis(self._gram.square(triangle), (0, 1), (-2, -1))
        sums = np.moveaxis(np.stack(totals), (0, 1), (-1, -2))
        equations = NormalEquations(lines_first(sizes), sums[..., :-1], gram[..., :-1, :-1])
        return equations, (sums[..., -1], gram[..., :-1, -1]), gram[..., -1, -1]

    def _solve(self, *leaves: Floats) -> Floats:
        equations, sides, _ = self._equations(*leaves)
        by_level, by_column = equations.solve(*sides)
        by_level = np.where(equations.sizes > 0, by_level, np.nan)
        return lines_last(self.fit + self.design.coefficients(by_level, by_column))

    def _differentiate(self, adjoint: Floats, _: Floats, *leaves: Floats) -> list[Floats]:
        """A row's influence is adjointᵀ(XᵀX)⁻¹x times its residual. Both are linear in the row."""
        equations, sides, _ = self._equations(*leaves)
        level_step, step = (each.T for each in equations.solve(*sides))
        level_adjoint, solved_adjoint = (
            each.T for each in equations.solve(*self.design.pullback(adjoint.T))
        )
        square = np.zeros((len(step) + 1, len(step) + 1, adjoint.shape[1]))
        square[:-1, :-1], square[:-1, -1] = -solved_adjoint[:, None] * step, solved_adjoint
        by_total = -level_adjoint * step[:, None] - level_step * solved_adjoint[:, None]
        return [self._gram.triangle(square), -level_adjoint * level_step, *by_total, level_adjoint]


@aggregate(has_residuals=True)
def coef(rows: Rows, y: Numbers, *predictors: Predictors) -> dict[str, Quantity]:
    """Least squares with an intercept: one estimate per term."""
    fit = LeastSquares(Design(rows, predictors), y)
    return fit.terms(lambda: fit.classical_errors)


@aggregate()
def variance_share(rows: Rows, a: Numbers, b: Numbers, *more: Numbers) -> Quantity:
    """The covariance matrix's largest eigenvalue over the sum of them all."""
    if len(more) + 2 > MAX_COLUMNS:
        raise InputError(f"it takes {MAX_COLUMNS} columns at most.")
    gram = rows.gram(1.0, *map(rows.centred, (a, b, *more)))

    def scatter(triangle: Floats) -> tuple[Floats, Floats]:
        sums = np.moveaxis(gram.square(triangle), (0, 1), (-2, -1))
        means = np.nan_to_num(sums[..., 1:, :1] / sums[..., :1, :1])
        return sums[..., 1:, 1:] - means * sums[..., :1, 1:], means

    def share(triangle: Floats) -> Floats:
        eigenvalues = np.linalg.eigvalsh(scatter(triangle)[0])
        total, raw = eigenvalues.sum(-1), np.trace(gram.square(triangle)[1:, 1:])
        return np.where(total > 1e-13 * raw, eigenvalues[..., -1] / total, np.nan)

    def pullback(adjoint: Floats, value: Floats, triangle: Floats) -> tuple[Floats]:
        matrix, means = scatter(triangle)
        eigenvalues, vectors = np.linalg.eigh(matrix)
        top, identity = vectors[..., -1:], np.eye(matrix.shape[-1])
        by_scatter = top * top.mT - value[..., None, None] * identity
        centring = np.concatenate([-means, np.broadcast_to(identity, matrix.shape)], axis=-1)
        by_sums = np.moveaxis(centring.mT @ by_scatter @ centring, (-2, -1), (0, 1))
        return (gram.triangle(by_sums * adjoint / eigenvalues.sum(-1)),)

    return Quantity(share, [gram], pullback).having(bounds=(1 / (len(more) + 2), 1.0))
