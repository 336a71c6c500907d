"""Chooses among a lasso's equally good solutions.

Where the columns at the penalty's bound are dependent, many solutions fit the training rows alike
but predict other rows differently (Tibshirani, 2013). The one with the least sum of squares is
unique, and is the limit of the elastic net. It does not depend on the solver, or on the columns'
order: copies of a column share their coefficient equally.
"""

import math

import numpy as np

from restrap.core.arrays import Floats, Ints, IntVector, Matrix, Vector
from restrap.core.jit import helper, kernel
from restrap.core.models.cholesky import add_scaled, dot, finish_row, solve_back

# A correlation within this share of the penalty may be at its bound.
TIED = 1e-5
# A column with less than this share in a dependence is there by rounding.
_UNINVOLVED = 1e-7
# A trade that changes the penalty by more than this share is no tie.
_EVEN = 1e-8
_ROUNDING = 1e-11


def smallest_solution(gram: Floats, values: Floats, signs: Floats) -> Floats:
    """Of the solutions as good as `values`, the one with the least sum of squares.

    `signs` are those of the correlations at the bound, and 0 for the other columns.
    """
    own, directions, sizes = _least_sizes(gram, values, signs)
    if not own.size:
        return values
    if (least := sizes.min()) < 0:
        largest = np.abs(values[own]).max()
        if least < -(slack := _ROUNDING / 100 * largest):
            sizes += _shortest_lift(directions, (sizes + slack) / largest) * largest
    return _with_sizes(gram, values, signs, own, sizes)


def _shortest_lift(directions: Floats, sizes: Floats) -> Floats:
    """The shortest blend of the directions that leaves no size negative.

    This is the least distance problem of Lawson and Hanson (1974, chapter 23).
    """
    from scipy.optimize import nnls

    system = np.vstack([directions, -sizes])
    last = np.append(np.zeros(len(directions)), 1)
    residual = system @ nnls(system, last, maxiter=30 * sizes.size)[0] - last
    return np.asarray(residual[:-1] / -residual[-1] @ directions)


@kernel
def _least_sizes(gram: Matrix, values: Vector, signs: Vector) -> tuple[Ints, Floats, Floats]:
    """The columns that can trade, their free directions, and their sizes with none of those.

    A size may come out negative.
    """
    own, count = np.empty(values.size, np.int64), 0
    for active in (True, False):
        for column in range(values.size):
            if signs[column] != 0 and (values[column] != 0) == active:
                own[count], count = column, count + 1
    free = _free_directions(gram, own[:count], signs)
    involved = [place for place in range(count) if free[:, place].any()]
    directions, sizes = np.empty((len(free), len(involved))), np.empty(len(involved))
    for at, place in enumerate(involved):
        own[at], sizes[at] = own[place], abs(values[own[place]])
        for line in range(len(free)):
            directions[line, at] = free[line, place]
    for line in range(len(free)):
        add_scaled(sizes, directions[line], -dot(sizes, directions[line], sizes.size))
    return own[: sizes.size], directions, sizes


@kernel
def _with_sizes(
    gram: Matrix, values: Vector, signs: Vector, own: IntVector, sizes: Vector
) -> Floats:
    """`values` with these sizes, but for those that are there by rounding."""
    effects = [sizes[place] * math.sqrt(gram[column, column]) for place, column in enumerate(own)]
    least, found = _ROUNDING * max(effects), values.copy()
    for place, column in enumerate(own):
        found[column] = sizes[place] * signs[column] if effects[place] > least else 0.0
    return found


@helper
def _free_directions(gram: Floats, own: Ints, signs: Floats) -> Floats:
    """Orthonormal changes to these coefficients' sizes that move neither the fit nor their sum."""
    factor, directions = np.empty((own.size, own.size)), np.empty((own.size, own.size))
    independent, size, count = np.empty(own.size, dtype=np.int64), 0, 0
    for place, column in enumerate(own):
        independent[size], row = place, factor[size]
        for at in range(size + 1):
            row[at] = gram[column, own[independent[at]]]
        if finish_row(factor, size, 0):
            size += 1
            continue
        # The column is a blend of the earlier ones, so it can take over from them.
        solve_back(factor, row[:size])
        new, total = directions[count], 1.0
        new[:] = 0.0
        new[place] = 1.0
        for at in range(size):
            other = own[independent[at]]
            if row[at] ** 2 * gram[other, other] > _UNINVOLVED**2 * gram[column, column]:
                new[independent[at]] = -row[at] * signs[other] * signs[column]
                total += new[independent[at]]
        if abs(total) < _EVEN:
            for earlier in range(count):
                add_scaled(new, directions[earlier], -dot(new, directions[earlier], own.size))
            length = math.sqrt(dot(new, new, own.size))
            for at in range(own.size):
                new[at] /= length
            count += 1
    return directions[:count]
