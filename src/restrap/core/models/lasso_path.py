"""Exact lasso solutions at many penalties, by homotopy.

The objective is scikit-learn's: Σ wᵢ(yᵢ − b − xᵢ·β)² / (2 Σ wᵢ) + α‖β‖₁. Only the rows of the Gram
matrix that the path needs are formed, so wide tables cost time and memory in step with their width.
"""

from functools import cached_property

import numpy as np

from restrap.core.arrays import Array, Floats, Ints, IntVector, Matrix, OutMatrix, Vector
from restrap.core.jit import summing_kernel
from restrap.core.models.lasso_path_steps import BARRED, FREE, REACHED, STOPPED, walk

_BATCH = 64
# Paths have a few knots per column that they can hold. Many more would mean a cycle.
_KNOTS_PER_COLUMN = 50
_KKT_TOLERANCE = 1e-6
_ROUNDING = 1e-11


class Lasso:
    """One set of weighted rows, ready to be solved at any penalties.

    A constant column gets no weight. Where columns are copies of each other, up to sign, any split
    of their coefficient is optimal; they share it equally, so that their order does not matter.

    >>> x = np.array([[-1.0, -1.0], [1.0, 1.0]])
    >>> Lasso(x, np.array([0.0, 6.0])).solve(np.array([3.0, 1.0]))[0].tolist()
    [[0.0, 0.0], [1.0, 1.0]]
    """

    def __init__(
        self, x: Floats, y: Floats, weights: Array | None = None, *, standardise: bool = False
    ) -> None:
        """With `standardise`, each coefficient is penalised in its column's standard deviations."""
        weights = np.ones(len(y)) if weights is None else weights
        rows = np.flatnonzero(weights)
        shares = weights[rows] / weights.sum()
        self._columns, target = np.empty((x.shape[1], rows.size)), np.empty((1, rows.size))
        columns, response = np.ascontiguousarray(x.T), np.ascontiguousarray(y[None])
        self._means, spreads = _centre(columns, rows, shares, standardise, self._columns)
        (self._y_mean,), (self._y_norm,) = _centre(response, rows, shares, False, target)
        self._units = np.where(standardise & (spreads > 0), spreads, 1.0)
        self._norms = spreads / self._units
        self._correlations = self._columns @ target[0]

    @property
    def largest_penalty(self) -> float:
        """The least penalty at which every coefficient is zero."""
        return float(np.abs(self._correlations).max(initial=0))

    def solve(self, penalties: Floats) -> tuple[Floats, Floats]:
        """Coefficients and an intercept for each penalty, checked against the KKT conditions."""
        order = np.argsort(-penalties)
        path = np.empty((penalties.size, self._norms.size))
        path[order] = self._follow(penalties[order])
        path[np.abs(path) * self._norms <= _ROUNDING * self._y_norm] = 0
        self._verify(path, penalties)
        originals, signs = self._originals
        path = path[:, originals] * (signs / np.bincount(originals)[originals] / self._units)
        return path, self._y_mean - path @ self._means

    def _follow(self, penalties: Floats) -> Floats:
        width, most = self._norms.size, min(self._columns.shape)
        gram = _GramRows(self._columns)
        path, correlations = np.zeros((penalties.size, width)), self._correlations.copy()
        usable = (self._norms > 0) & (self._originals[0] == np.arange(width))
        states = np.where(usable, FREE, BARRED)
        counters = np.array([0, 0, _KNOTS_PER_COLUMN * (most + 1) + 2 * width])
        members = (np.empty(most, dtype=np.int64), np.empty((3, most)), np.empty((most, most)))
        progress = (correlations, states, *members, np.array([self.largest_penalty]), counters)
        while (needed := walk(gram.rows, gram.slots, penalties, path, *progress)) != STOPPED:
            gram.add(needed, np.abs(correlations))
        if counters[REACHED] < penalties.size:
            raise ArithmeticError("the lasso path did not reach its smallest penalty")
        return path

    def _verify(self, path: Floats, penalties: Floats) -> None:
        """No correlation with the residual passes the penalty, and active ones equal it."""
        used = np.flatnonzero(path.any(axis=0))
        correlations = self._correlations - path[:, used] @ self._columns[used] @ self._columns.T
        bounds = penalties[:, None]
        gaps = np.abs(correlations - np.sign(path) * bounds) - (path == 0) * bounds
        if not np.all(gaps <= _KKT_TOLERANCE * self._y_norm * self._norms):
            raise ArithmeticError("the features are too nearly collinear for an exact lasso")

    @cached_property
    def _originals(self) -> tuple[Ints, Floats]:
        """For each column, the column that stands for all its copies, and the sign between them.

        Copies have the same projection on any vector, so a sort puts them side by side.
        """
        columns = self._columns
        projections = columns @ np.sin(np.arange(1.0, columns.shape[1] + 1) ** 2)
        order = np.argsort(np.abs(projections), kind="stable")
        originals, signs = np.arange(order.size), np.ones(order.size)
        slack = _ROUNDING * self._norms[order[1:]]
        for place in np.flatnonzero(np.diff(np.abs(projections[order])) < slack):
            first, copy = originals[order[place]], order[place + 1]
            sign = np.copysign(1, columns[first] @ columns[copy])
            if np.linalg.norm(columns[first] - sign * columns[copy]) < slack[place]:
                originals[copy], signs[copy] = first, sign
        return originals, signs


class _GramRows:
    """Rows of XᵀX, formed in batches: the one needed now, and those likely to be needed next."""

    def __init__(self, columns: Floats) -> None:
        width, height = columns.shape
        self._columns = columns
        self._count = 0
        self.rows = np.empty((min(height + _BATCH, width), width))
        self.slots = np.full(width, -1)

    def add(self, needed: int, promise: Floats) -> None:
        promise[needed] = np.inf
        missing = np.flatnonzero(self.slots < 0)
        batch = missing[np.argsort(-promise[missing])[:_BATCH]]
        start, self._count = self._count, self._count + batch.size
        if self._count > len(self.rows):
            self.rows = np.concatenate([self.rows, np.empty_like(self.rows)])
        np.matmul(self._columns[batch], self._columns.T, out=self.rows[start : self._count])
        self.slots[batch] = np.arange(start, self._count)


@summing_kernel
def _centre(
    columns: Matrix, rows: IntVector, shares: Vector, standardise: bool, centred: OutMatrix
) -> tuple[Floats, Floats]:
    """Writes √share · (x − mean) for these rows; returns the means and standard deviations.

    A column's first value is taken off before summing, so a constant one becomes exact zeros.
    """
    means, spreads, roots = np.empty(len(columns)), np.empty(len(columns)), np.sqrt(shares)
    for place in range(len(columns)):
        column, out, shift, squares = columns[place], centred[place], 0.0, 0.0
        origin = column[rows[0]]
        for row in range(rows.size):
            out[row] = column[np.uint64(rows[row])] - origin
        for row in range(rows.size):
            shift += shares[row] * out[row]
        for row in range(rows.size):
            out[row] = roots[row] * (out[row] - shift)
            squares += out[row] * out[row]
        means[place], spreads[place] = origin + shift, np.sqrt(squares)
        if standardise and squares > 0:
            factor = 1 / spreads[place]
            for row in range(rows.size):
                out[row] *= factor
    return means, spreads
