"""Vector arithmetic for kernels, as loops: NumPy's own forms are slow to compile."""

import math

from restrap.core.arrays import Floats
from restrap.core.jit import helper, summing_helper


@summing_helper
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for place in range(left.size):
        total += left[place] * right[place]
    return total


@helper
def move(start: Floats, length: float, way: Floats, end: Floats) -> None:
    """end = start + length * way"""
    for place in range(start.size):
        end[place] = start[place] + length * way[place]


@helper
def copy(source: Floats, target: Floats) -> None:
    for place in range(source.size):
        target[place] = source[place]


@helper
def normalise(vector: Floats) -> None:
    length = math.sqrt(dot(vector, vector))
    for place in range(vector.size):
        vector[place] /= length


@helper
def extremes(values: Floats) -> tuple[float, float]:
    low = high = values[0]
    for place in range(values.size):
        low, high = min(low, values[place]), max(high, values[place])
    return low, high


@helper
def solve(matrix: Floats, vector: Floats) -> None:
    """Cholesky's method, in place, on the lower triangle of a positive definite matrix."""
    for row in range(vector.size):
        for column in range(row + 1):
            rest = matrix[row, column] - dot(matrix[row, :column], matrix[column, :column])
            matrix[row, column] = rest / matrix[column, column] if column < row else math.sqrt(rest)
        vector[row] = (vector[row] - dot(matrix[row, :row], vector[:row])) / matrix[row, row]
    for row in range(vector.size - 1, -1, -1):
        vector[row] /= matrix[row, row]
        for column in range(row):
            vector[column] -= matrix[row, column] * vector[row]
