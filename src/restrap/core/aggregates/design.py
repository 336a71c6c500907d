"""What regressions share: their predictors, their normal equations and their coefficients.

The text column with most levels is absorbed, as fixed effects are: it gets a mean for each level
and no indicator columns, so its cost does not multiply with the rows'. With no text, all rows are
one level. The other columns are centred within levels and made orthonormal, which keeps badly
scaled ones accurate. A fit is then one number for each level and one for each of that basis.

Any leading axes are for resamples, or for a stack of tables.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from restrap.core.aggregates.definition import Predictor
from restrap.core.aggregates.leaves import Rows, Tally
from restrap.core.aggregates.quantity import Quantity, Traits, Values, ratio
from restrap.core.arrays import Array, Floats, Ints
from restrap.errors import InputError

MAX_COLUMNS = 200

# In an orthonormal basis a pivot is the share of a direction that the resample still spans.
_SINGULAR = 1e-10


class Design:
    """`names` has the terms as they were asked for. `basis` is (columns, rows)."""

    def __init__(self, rows: Rows, predictors: Sequence[Predictor]) -> None:
        self.rows = rows
        self.names = ["intercept", *(name for each in predictors for name in each.names)]
        texts = (each for each in predictors if each.is_text)
        absorbed = max(texts, key=lambda each: len(each.names), default=None)
        self.levels = 1 + len(absorbed.names) if absorbed else 1
        self.codes = absorbed.values if absorbed else np.zeros(rows.size, dtype=np.int64)
        self._check_size()
        others = [each for each in predictors if each is not absorbed]
        is_column = [False, *(each is not absorbed for each in predictors for _ in each.names)]
        self.places = np.argsort(is_column, kind="stable")
        """Where the intercept, the other levels and the columns stand in `names`."""
        self._orthogonalise([column for each in others for column in each.columns])

    def _check_size(self) -> None:
        terms, size = len(self.names), self.rows.size
        if "intercept" in self.names[1:]:
            raise InputError("it adds its own `intercept`, so leave out or rename that column.")
        if terms > size:
            raise InputError(f"{terms} terms are too many for {size} rows.")
        if terms - self.levels >= MAX_COLUMNS:
            raise InputError(
                f"{terms} terms are too many. The limit is {MAX_COLUMNS}, besides the levels of "
                "one text column."
            )

    def _orthogonalise(self, columns: list[Floats]) -> None:
        rows, root = self.rows, self.rows.scaled(1.0)
        centred = _stacked([rows.centred(each) for each in columns], rows.size)
        self._centres = _stacked([rows.centre(each) for each in columns], 1)[..., 0]
        means = [self.means(each) for each in np.moveaxis(centred, -2, 0)]
        self._means = _stacked(means, self.levels).mT
        within = (centred - _stacked([self.by_row(each) for each in means], rows.size)) * root
        basis, triangle = np.linalg.qr(within.mT)
        pivots = np.abs(np.diagonal(triangle, axis1=-2, axis2=-1))
        dependent = pivots <= 1e-9 * np.linalg.norm(centred * root, axis=-1)
        if dependent.ndim == 1 and dependent.any():
            name = self.names[self.places[self.levels + int(dependent.argmax())]]
            raise InputError(f"{name!r} is constant, or a combination of the other terms.")
        singular = dependent.any(axis=-1)[..., None, None]
        unmix = np.linalg.inv(np.where(singular, np.eye(len(columns)), triangle))
        self._unmix = np.where(singular, np.nan, unmix)  # From the basis to the user's columns.
        self.basis = np.ascontiguousarray(ratio(basis.mT, root))

    @cached_property
    def sizes(self) -> Floats:
        return level_sums(self.codes, self.levels, self.rows.scaled(1.0)[..., 0, :] ** 2)

    def means(self, values: Floats) -> Floats:
        weight = 1.0 if self.rows.weight is None else self.rows.weight
        return ratio(level_sums(self.codes, self.levels, values * weight), self.sizes)

    def by_row(self, by_level: Floats) -> Floats:
        if self.codes.ndim == 1:
            return by_level.take(self.codes, axis=-1)
        by_level = np.broadcast_to(by_level, (*self.codes.shape[:-1], self.levels))
        return np.take_along_axis(by_level, self.codes, axis=-1)

    def coefficients(self, by_level: Floats, by_column: Floats) -> Floats:
        """The terms of a fit, in the order of `names`."""
        slopes = np.matvec(self._unmix, by_column)
        heights = by_level - np.matvec(self._means, slopes)
        intercept = heights[..., :1] - np.vecdot(self._centres, slopes)[..., None]
        terms = np.concatenate([intercept, heights[..., 1:] - heights[..., :1], slopes], axis=-1)
        return terms.take(np.argsort(self.places), axis=-1)

    def pullback(self, adjoint: Floats) -> tuple[Floats, Floats]:
        """The transpose of `coefficients`."""
        by_level, slopes = np.split(adjoint.take(self.places, axis=-1), [self.levels], axis=-1)
        slopes = slopes - by_level[..., :1] * self._centres
        by_level[..., 0] -= by_level[..., 1:].sum(axis=-1)
        return by_level, (slopes - by_level @ self._means) @ self._unmix

    def loadings(self, equations: "NormalEquations") -> Floats:
        """(terms, columns), in the order of `places`: how each term moves with each column's
        coefficient, as the levels follow."""
        levels = -(equations.means + self._means @ self._unmix)
        intercept = levels[..., :1, :] - self._centres @ self._unmix
        slopes = np.broadcast_to(self._unmix, equations.within.shape)
        return np.concatenate([intercept, levels[..., 1:, :] - levels[..., :1, :], slopes], axis=-2)


class NormalEquations:
    """From the weight of each level, its totals of each column, and the columns' Gram matrix."""

    def __init__(self, sizes: Floats, totals: Floats, gram: Floats) -> None:
        self.sizes = sizes
        self.means = ratio(totals, sizes[..., None])
        self.within = gram - np.einsum("...li,...lj->...ij", totals, self.means)

    def solve(self, by_level: Floats, by_column: Floats) -> tuple[Floats, Floats]:
        """A level with no weight gets 0, and the other levels and the columns do without it."""
        sides = by_column - np.vecmat(by_level, self.means)
        slopes = _solve_positive(self.within, sides[..., None])[..., 0]
        return ratio(by_level, self.sizes) - np.matvec(self.means, slopes), slopes

    @cached_property
    def inverse(self) -> Floats:
        identity = np.broadcast_to(np.eye(self.within.shape[-1]), self.within.shape)
        return _solve_positive(self.within, identity)


class Fit(Quantity):
    """A vector of coefficients, whose equations set weighted sums of residuals to 0."""

    design: Design

    def linearised(
        self, known: Values, rows: Ints, counts: Floats
    ) -> tuple[NormalEquations, Floats]:
        """For resamples that hold only these rows, each so often: the equations at the solution,
        and each row's residual."""
        raise NotImplementedError

    @property
    def leverage(self) -> Floats:
        raise NotImplementedError

    def terms(self, errors: Callable[[], Quantity] | None = None) -> dict[str, Quantity]:
        return {name: Term(self, place, errors) for place, name in enumerate(self.design.names)}


class Term(Quantity):
    """One coefficient, which remembers its fit. `errors` gives every term's by normal theory."""

    def __init__(self, fit: Fit, place: int, errors: Callable[[], Quantity] | None) -> None:
        picked = fit[place]
        super().__init__(picked.function, [fit], picked.pullback)
        self.fit, self.place = fit, place
        self.traits = Traits(model_error=errors and (lambda: errors()[place]))


def level_sums(codes: Array, levels: int, *factors: Array) -> Floats:
    """The sums of a product over the last axis within each level, which become that axis."""
    return lines_first(Tally(codes, levels, factors).observed())


def lines_first(vector: Floats) -> Floats:
    return vector.transpose(*range(1, vector.ndim), 0)


def lines_last(vector: Floats) -> Floats:
    """As a quantity holds a vector."""
    return vector.transpose(-1, *range(vector.ndim - 1))


def _stacked(columns: list[Floats], size: int) -> Floats:
    return np.stack(np.broadcast_arrays(*columns), axis=-2) if columns else np.empty((0, size))


def _solve_positive(matrices: Floats, sides: Floats) -> Floats:
    """Gaussian elimination on a stack of systems, giving NaN for singular ones."""
    width = matrices.shape[-1]
    # With the stack last, each step is a long run of numbers however small the systems.
    both = np.empty((width, width + sides.shape[-1], *matrices.shape[:-2]))
    np.concatenate([matrices, sides], axis=-1, out=lines_first(lines_first(both)))
    for place in range(width):
        pivot, after = both[place, place], slice(place + 1, None)
        row = both[place, after] / np.where(pivot > _SINGULAR, pivot, np.nan)
        both[after, after] -= both[place, place + 1 : width, None] * row
        both[place, after] = row
    solved = both[:, width:]
    for place in reversed(range(width)):
        solved[:place] -= both[:place, place, None] * solved[place]
    return lines_first(lines_first(solved))
