"""Counts the distinct arrangements of labels within strata, and lists them by number."""

import math

import numpy as np
from scipy.special import gammaln

from restrap.core.arrays import Floats, Ints, IntVector, OutIntMatrix
from restrap.core.jit import kernel


def count_arrangements(
    labels: Ints, strata: Ints, most: int, frequency: Floats | None = None
) -> Ints | None:
    """The number of arrangements in each stratum, or None if their product is above `most`."""
    stratum = np.repeat(np.arange(strata.size - 1), np.diff(strata))
    kinds = int(labels.max()) + 1
    pairs, pair = np.unique(stratum * kinds + labels, return_inverse=True)
    repeats = gammaln(np.bincount(pair, frequency) + 1)
    logs = gammaln(np.bincount(stratum, frequency) + 1) - np.bincount(pairs // kinds, repeats)
    if logs.sum() > math.log(most) + 1:
        return None
    ways = np.ones(logs.size, dtype=np.int64)
    for place in np.flatnonzero(logs > 0.1):  # Logs lose digits on large strata, so count exactly.
        units = slice(strata[place], strata[place + 1])
        sizes = np.bincount(labels[units], None if frequency is None else frequency[units])
        placed = 0
        for size in map(int, sizes[sizes > 0]):
            placed += size
            ways[place] *= math.comb(placed, size)
    return ways if math.prod(ways.tolist()) <= most else None


def list_arrangements(labels: Ints, strata: Ints, ways: Ints, numbers: range) -> Ints:
    """One line per arrangement: the label that each unit takes."""
    stratum = np.repeat(np.arange(strata.size - 1), np.diff(strata))
    lines = np.empty((len(numbers), labels.size), dtype=np.int64)
    _unrank(lines, numbers.start, labels[np.lexsort((labels, stratum))], strata, ways)
    return lines


@kernel
def _unrank(
    lines: OutIntMatrix, first: int, ordered: IntVector, strata: IntVector, ways: IntVector
) -> None:
    """Each stratum takes one digit of the number, and reads it as a rank in dictionary order."""
    kinds, left = np.empty(ordered.size, dtype=np.int64), np.empty(ordered.size, dtype=np.int64)
    for line in range(len(lines)):
        number = first + line
        for stratum in range(ways.size):
            begin, end, count = strata[stratum], strata[stratum + 1], 0
            for unit in range(begin, end):
                if unit == begin or ordered[unit] != ordered[unit - 1]:
                    kinds[count], left[count] = ordered[unit], 0
                    count += 1
                left[count - 1] += 1
            remaining = ways[stratum]
            number, rank = number // remaining, number % remaining
            for unit in range(begin, end):
                for kind in range(count):
                    starting_so = remaining * left[kind] // (end - unit)
                    if rank < starting_so:
                        lines[line, unit], remaining = kinds[kind], starting_so
                        left[kind] -= 1
                        break
                    rank -= starting_so
