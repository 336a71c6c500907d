"""Statistics of a Gram matrix: least squares and the leading eigenvalue."""

from functools import cached_property

import numpy as np

from restrap.core.aggregates.definition import aggregate
from restrap.core.aggregates.leaves import Gram
from restrap.core.aggregates.quantity import Quantity, Traits
from restrap.core.aggregates.rows import Numbers, Predictors, Rows
from restrap.core.arrays import Floats
from restrap.errors import InputError

MAX_COLUMNS = 200

# In an orthonormal basis a pivot is the share of a direction that the resample still spans.
_SINGULAR = 1e-10


class LeastSquares(Quantity):
    """A vector of coefficients: the full fit, plus each resample's fit to its residuals.

    Working in the full fit's orthonormal basis keeps badly scaled columns accurate.
    """

    def __init__(self, rows: Rows, y: Floats, predictors: list[Floats]) -> None:
        design = rows.scaled(1.0, *map(rows.centred, predictors)).mT
        basis, triangle = np.linalg.qr(design)
        pivots = np.abs(np.diagonal(triangle, axis1=-2, axis2=-1))
        self.dependent = pivots <= 1e-9 * np.linalg.norm(design, axis=-2)
        singular = self.dependent.any(axis=-1)[..., None, None]
        # `unmix` maps coefficients on the basis to those on the user's uncentred columns.
        unmix = np.linalg.inv(np.where(singular, np.eye(pivots.shape[-1]), triangle))
        for place, x in enumerate(predictors, 1):
            unmix[..., 0, :] -= rows.centre(x) * unmix[..., place, :]
        self.unmix = np.where(singular, np.nan, unmix)
        self.basis = basis.mT
        target = rows.scaled(rows.centred(y))[..., 0, :]
        projection = np.matvec(self.basis, target)
        self.residuals = target - np.vecmat(projection, self.basis)
        self.fit = np.matvec(self.unmix, projection)
        self.fit[..., :1] += rows.centre(y)
        columns = np.broadcast_arrays(*np.moveaxis(self.basis, -2, 0), self.residuals)
        self._gram = Gram(np.stack(columns, axis=-2), rows.weight)
        self._count = rows.count()
        super().__init__(self._solve, [self._gram], self._differentiate)

    @cached_property
    def classical_errors(self) -> Quantity:
        """A vector: each coefficient's standard error if the errors' spread were constant."""

        def errors(triangle: Floats, count: Floats) -> Floats:
            gram = self._gram.square(triangle)[..., 0]
            inverse = np.linalg.pinv(gram[:-1, :-1], hermitian=True)
            unexplained = gram[-1, -1] - gram[-1, :-1] @ inverse @ gram[:-1, -1]
            factors = np.vecdot(self.unmix @ inverse, self.unmix)[:, None]
            return np.asarray(np.sqrt(factors * unexplained / (count - len(inverse))))

        return Quantity(errors, [self._gram, self._count])

    def _solve(self, triangle: Floats) -> Floats:
        gram = self._gram.square(triangle)
        step = np.moveaxis(_solve_positive(gram[:-1, :-1], gram[:-1, -1]), 0, -1)
        return np.asarray(np.moveaxis(self.fit + np.matvec(self.unmix, step), -1, 0))

    def _differentiate(self, adjoint: Floats, _: Floats, triangle: Floats) -> tuple[Floats]:
        gram = self._gram.square(triangle)
        step = _solve_positive(gram[:-1, :-1], gram[:-1, -1])
        pull = _solve_positive(gram[:-1, :-1], np.tensordot(self.unmix.T, adjoint, 1))
        gram[:] = 0
        gram[:-1, :-1], gram[:-1, -1] = -pull[:, None] * step, pull
        return (self._gram.triangle(gram),)


class Term(Quantity):
    """One coefficient, which remembers its fit for the schemes that redraw residuals."""

    def __init__(self, fit: LeastSquares, place: int) -> None:
        super().__init__(lambda value: value, [fit[place]], lambda adjoint, *_: (adjoint,))
        self.fit, self.place = fit, place
        self.traits = Traits(model_error=lambda: fit.classical_errors[place])


@aggregate
def coef(rows: Rows, y: Numbers, *predictors: Predictors) -> dict[str, Quantity]:
    """Least squares with an intercept: one estimate per term."""
    terms = [term for predictor in predictors for term in predictor.items()]
    names = ["intercept", *(name for name, _ in terms)]
    if "intercept" in names[1:]:
        raise InputError("it adds its own `intercept`, so leave out or rename that column.")
    if len(names) > min(rows.size, MAX_COLUMNS):
        limit = f"{rows.size} rows" if rows.size < MAX_COLUMNS else f"a limit of {MAX_COLUMNS}"
        raise InputError(f"{len(names)} terms are too many for {limit}.")
    fit = LeastSquares(rows, y, [column for _, column in terms])
    if fit.dependent.ndim == 1 and fit.dependent.any():
        name = names[int(fit.dependent.argmax())]
        raise InputError(f"{name!r} is constant, or a combination of the terms before it.")
    return {name: Term(fit, place) for place, name in enumerate(names)}


@aggregate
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


def _solve_positive(matrices: Floats, sides: Floats) -> Floats:
    """Gaussian elimination on a stack of systems (the last axes), giving NaN for singular ones."""
    matrices, sides = matrices.copy(), sides.copy()
    for place in range(len(sides)):
        pivot = matrices[place, place]
        matrices[place, place] = pivot = np.where(pivot > _SINGULAR, pivot, np.nan)
        factors = matrices[place, place + 1 :] / pivot
        matrices[place + 1 :, place + 1 :] -= factors[:, None] * matrices[place, place + 1 :]
        sides[place + 1 :] -= factors * sides[place]
    for place in reversed(range(len(sides))):
        sides[place] -= (matrices[place, place + 1 :] * sides[place + 1 :]).sum(axis=0)
        sides[place] /= matrices[place, place]
    return sides
