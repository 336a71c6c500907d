"""Exact lasso solutions at many penalties, by homotopy.

The objective is scikit-learn's: Σ wᵢ(yᵢ − b − xᵢ·β)² / (2 Σ wᵢ) + α‖β‖₁. The path is followed on a
working set of columns, which grows until the KKT conditions hold for all of them. Only that set's
Gram matrix is formed, so a wide table costs time and memory in step with its width.
"""

import math

import numpy as np

from restrap.core.arrays import Array, Bools, Floats, Ints, IntVector, Matrix, OutMatrix, Vector
from restrap.core.jit import kernel, summing_kernel
from restrap.core.models.lasso_path_steps import promise, walk

# With no more columns than this, choosing a working set costs more than it saves.
_NARROW = 64
# The sweeps that choose it, from the first penalty (0) to the last (1) on a log scale.
_SWEEPS = np.array([0, 1 / 3, 2 / 3, 1, 1, 1])
_WARM_UP = np.array([1.5, 1.0])
# A column is in it if its pull came to this share of a penalty.
_NEAR = 0.93
_RESIDUAL_CELLS = 2_000_000
_KKT_TOLERANCE = 1e-6
_ROUNDING = 1e-11


class Lasso:
    """One set of weighted rows, ready to be solved at any penalties.

    A constant column gets no weight. Where columns are copies of each other, up to sign, any split
    of their coefficient is optimal; they share it equally, so that their order does not matter.

    >>> x = np.array([[-1.0, -1.0], [1.0, 1.0]])
    >>> Lasso(x, np.array([0.0, 6.0])).solve(np.array([4.0, 1.0]))[0].round(9).tolist()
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
        self._target = target[0]

    @property
    def largest_penalty(self) -> float:
        """The least penalty at which every coefficient is zero."""
        return float(np.abs(self._columns @ self._target).max(initial=0))

    def solve(self, penalties: Floats) -> tuple[Floats, Floats]:
        """Coefficients and an intercept for each penalty, checked against the KKT conditions."""
        order = np.argsort(-penalties)
        path = np.empty((penalties.size, self._norms.size))
        path[order] = self._follow(penalties[order])
        path /= self._units
        return path, self._y_mean - path @ self._means

    def _follow(self, penalties: Floats) -> Floats:
        working, scale = self._first_guess(penalties), self._y_norm * self._norms
        while True:
            path, excess = self._solved_on(np.flatnonzero(working), penalties)
            worst = excess.max(axis=0)
            missed = np.count_nonzero(~working & (worst > _ROUNDING * scale))
            if not missed:
                break
            more = min(16 * missed, max(working.sum(), _NARROW))
            near = np.flatnonzero(~working & (worst > -penalties[-1] / 2))
            working[near[np.argsort(-worst[near])[:more]]] = True
        if not (worst <= _KKT_TOLERANCE * scale).all():
            raise ArithmeticError("The features are too nearly collinear for an exact lasso.")
        tied = (excess > -_ROUNDING * scale) & (path == 0)
        return self._shared(path) if tied.any() else path

    def _first_guess(self, penalties: Floats) -> Bools:
        (width, height), first, last = self._columns.shape, penalties[0], penalties[-1]
        if width <= _NARROW or last == 0:
            return np.ones(width, dtype=bool)
        sweeps = np.concatenate([first * _WARM_UP, first * (last / first) ** _SWEEPS])
        pulls = promise(self._columns, self._target, self._norms, sweeps, _WARM_UP.size)
        count = max(int(np.count_nonzero(pulls > _NEAR)), 1)
        # A long path is hard to guess, and costly to walk twice.
        count = min(count * (4 if first > 4 * last else 1), 3 * height)
        working = np.zeros(width, dtype=bool)
        working[np.argsort(-pulls)[:count]] = True
        return working

    def _solved_on(self, chosen: Ints, penalties: Floats) -> tuple[Floats, Floats]:
        """The path on these columns, and how far every column is from the KKT conditions.

        They are that no correlation with the residual passes the penalty, and active ones equal it.
        """
        own = self._columns if chosen.size == self._norms.size else self._columns[chosen]
        found = walk(own @ own.T, own @ self._target, penalties, min(own.shape))
        found[np.abs(found) * self._norms[chosen] <= _ROUNDING * self._y_norm] = 0
        path = np.zeros((penalties.size, self._norms.size))
        path[:, chosen] = found
        size = max(_RESIDUAL_CELLS // self._target.size, 1)
        residuals = (
            self._target - found[at : at + size] @ own for at in range(0, len(found), size)
        )
        correlations = np.concatenate([each @ self._columns.T for each in residuals])
        return path, _excess(correlations, path, penalties)

    def _shared(self, path: Floats) -> Floats:
        originals, signs = self._originals()
        totals = np.zeros_like(path)
        np.add.at(totals.T, originals, (path * signs).T)
        return np.asarray(totals[:, originals] * signs / np.bincount(originals)[originals] + 0.0)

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


@kernel
def _excess(correlations: OutMatrix, path: Matrix, penalties: Vector) -> Floats:
    """Overwrites each correlation with how far it is from what the penalty allows."""
    for line, penalty in enumerate(penalties):
        for place in range(path.shape[1]):
            value, pull = path[line, place], correlations[line, place]
            gap = abs(pull - math.copysign(penalty, value))
            correlations[line, place] = abs(pull) - penalty if value == 0 else gap
    return correlations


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
