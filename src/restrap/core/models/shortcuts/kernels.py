"""The shortcuts' inner loops."""

import numpy as np

from restrap.core.arrays import Bools, Floats, IntVector, Matrix, OutMatrix, OutVector, Vector
from restrap.core.jit import helper, kernel, summing_helper, summing_kernel
from restrap.core.models.preparation import NEGLIGIBLE

# With a smaller eigenvalue than this, a system with a unit diagonal loses too many digits.
_SMALLEST = 1e-6
_TILE = 256


@summing_kernel
def moments(columns: Matrix) -> tuple[Floats, Floats]:
    """Each line's mean and standard deviation, which is exactly 0 if it is constant."""
    means, spreads = np.empty(len(columns)), np.empty(len(columns))
    for line in range(len(columns)):
        column, total, size, squares = columns[line], 0.0, 0.0, 0.0
        for row in range(column.size):
            total += column[row] - column[0]
            size += abs(column[row] - column[0])
        means[line] = mean = column[0] + total / column.size
        # In these units, squares neither overflow nor round to 0.
        unit = size / column.size
        scale = 1 / unit if unit > NEGLIGIBLE else 0.0
        for row in range(column.size):
            squares += _rescaled(column[row], mean, scale) ** 2
        spreads[line] = np.sqrt(squares / column.size) * unit
    return means, spreads


@helper
def _rescaled(value: float, mean: float, scale: float) -> float:
    """Apart from its caller, which is free to reorder products."""
    return (value - mean) * scale


@kernel
def standardise(
    rows: OutMatrix, columns: Matrix, kept: IntVector, means: Vector, spreads: Vector
) -> None:
    """Fills each of `rows` with a 1, then its standardised values in the `kept` columns."""
    for start in range(0, len(rows), _TILE):
        tile = rows[start : start + _TILE]
        tile[:, 0] = 1.0
        for place in range(kept.size):
            line = kept[place]
            values, mean, scale = (
                columns[line, start : start + _TILE],
                means[line],
                1 / spreads[line],
            )
            for row in range(len(tile)):
                tile[row, place + 1] = (values[row] - mean) * scale


@kernel
def pair_products(rows: Matrix) -> Floats:
    """For each row, the upper triangle of its outer product."""
    width = rows.shape[1]
    products = np.empty((len(rows), width * (width + 1) // 2))
    for row in range(len(rows)):
        place = 0
        for first in range(width):
            rest, into = rows[row, first:], products[row, place:]
            for second in range(rest.size):
                into[second] = rest[0] * rest[second]
            place += rest.size
    return products


@kernel
def solve_penalised(
    grams: Matrix, penalties: Matrix, weights: Vector, sides: Matrix, width: int
) -> tuple[Floats, Bools]:
    """Solves (gram + weight·penalty) x = side, for each fold, weight and side.

    A fold's matrices are flat, on one line, and so are its sides. Also says which systems were well
    enough conditioned to trust.
    """
    count = sides.shape[1] // width
    solved = np.zeros((len(grams), weights.size, count, width))
    sound = np.zeros((len(grams), weights.size), dtype=np.bool_)
    system, probe = np.empty((width, width)), np.empty(width)
    signs, sizes = np.cos(np.arange(width) ** 2.0), np.empty(width)
    flat = system.reshape(-1)
    for fold in range(len(grams)):
        for place in range(weights.size):
            for cell in range(flat.size):
                flat[cell] = grams[fold, cell] + weights[place] * penalties[fold, cell]
            # A column that the fold all but lacks is judged by its size in the whole table.
            for row in range(width):
                sizes[row] = np.sqrt(max(system[row, row], system[0, 0]))
            if not _cholesky(system):
                continue
            # One step of inverse iteration shows up a small eigenvalue.
            _substitute(system, signs * sizes, probe)
            sound[fold, place] = np.abs(probe * sizes).max() * _SMALLEST < 1
            for side in range(count):
                _substitute(system, sides[fold, side * width :], solved[fold, place, side])
    return solved, sound


@summing_helper
def _cholesky(system: Floats) -> bool:
    """Overwrites the lower triangle with its factor, but with the diagonal's reciprocals."""
    for column in range(len(system)):
        pivot = system[column, :column]
        for row in range(column, len(system)):
            known, rest = system[row, :column], system[row, column]
            for inner in range(column):
                rest -= known[inner] * pivot[inner]
            if row > column:
                system[row, column] = rest * system[column, column]
            elif rest > 1e-100:
                system[row, row] = 1 / np.sqrt(rest)
            else:
                return False
    return True


@summing_helper
def _substitute(factor: Floats, side: Floats, solved: Floats) -> None:
    for row in range(len(factor)):
        rest = side[row]
        for inner in range(row):
            rest -= factor[row, inner] * solved[inner]
        solved[row] = rest * factor[row, row]
    for row in range(len(factor) - 1, -1, -1):
        solved[row] = value = solved[row] * factor[row, row]
        for inner in range(row):
            solved[inner] -= factor[row, inner] * value


@kernel
def held_out_residuals(targets: Matrix, fitted: Matrix, slack: Matrix) -> Floats:
    """By penalty, target and row. `fitted` has a line per row, by penalty and then target."""
    residuals = np.empty((len(slack), len(targets), len(fitted)))
    for place in range(len(slack)):
        for line in range(len(targets)):
            own, column = residuals[place, line], place * len(targets) + line
            for row in range(own.size):
                own[row] = targets[line, row] - fitted[row, column]
            for row in range(own.size):
                own[row] /= slack[place, row]
    return residuals


@summing_kernel
def rescale_residuals(
    residuals: OutVector,
    slack: OutVector,
    rows: Matrix,
    pulls: Matrix,
    coefficients: Vector,
    relief: Vector,
    smallest: float,
) -> None:
    """Corrects leave-one-out residuals for each fold's own scaling, to first order.

    Leaving out row z lowers the penalty on column j by relief[j]·z[j]². `pulls` holds M⁻¹z for the
    full system M, whose least eigenvalue is `smallest`. `slack` comes in as 1 − leverage, and goes
    out as a bound on the error that remains.
    """
    for row in range(len(rows)):
        shift = on_pull = on_fit = size = 0.0
        for column in range(rows.shape[1]):
            lowered = relief[column] * rows[row, column] ** 2
            refitted = coefficients[column] - pulls[row, column] * residuals[row]
            shift += pulls[row, column] * lowered * refitted
            on_pull += (lowered * pulls[row, column]) ** 2
            on_fit += (lowered * refitted) ** 2
            size += lowered**2
        floor = slack[row] * smallest - np.sqrt(size)
        residuals[row] -= shift / slack[row]
        slack[row] = np.sqrt(on_pull * on_fit) / (slack[row] * floor) if floor > 0 else np.inf
