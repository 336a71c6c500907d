"""Finds where the relevant rows stand in their queries, without sorting the many others."""

import numpy as np

from restrap.core.arrays import Ints, IntVector, Vector
from restrap.core.jit import kernel

_ONE = np.uint64(1)  # An unsigned index needs no check for its sign.
_FEW = np.uint64(32)  # Counting this many is quicker than guessing the branches of a bisection.


@kernel
def places(query: IntVector, score: Vector, starts: IntVector, own: Vector) -> tuple[Ints, Ints]:
    """For each of `own`: how many rows of its query score higher, and how many the same.

    `own` has some of each query's scores, from the top down, beginning at `starts`. A row whose
    score is NaN is never counted.
    """
    above, tied = np.zeros(own.size, np.int64), np.zeros(own.size, np.int64)
    for row in range(score.size):
        value, code = score[row], np.uint64(query[row])
        place, left = np.uint64(starts[code]), np.uint64(starts[code + _ONE] - starts[code])
        if not left:
            continue
        while left > _FEW:  # For the first that is no higher, or else the last.
            half = left >> _ONE
            place += half * np.uint64(own[place + half - _ONE] > value)
            left -= half
        for at in range(place, place + left - _ONE):
            place += np.uint64(own[at] > value)
        above[place] += value > own[place]
        tied[place] += value == own[place]
    for each in range(starts.size - 1):
        for at in range(starts[each] + 1, starts[each + 1]):
            if own[at] == own[at - 1]:
                above[at], tied[at] = above[at - 1], tied[at - 1]
            else:
                above[at] += above[at - 1] + tied[at - 1]
    return above, tied
