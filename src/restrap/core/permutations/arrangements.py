"""Arrangements of labels within strata: counted, listed by number, or drawn as whole tables."""

import math

import numpy as np
from scipy.special import gammaln

from restrap.core.arrays import Floats, Ints, IntVector, OutIntMatrix
from restrap.core.jit import kernel

MOST_ROWS = 10**9 - 1  # NumPy's limit for a hypergeometric draw.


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


def random_tables(
    generator: np.random.Generator, table: Ints, count: int, *, replace: bool
) -> Ints:
    """Tables with the margins of `table` (labels × cells), as shuffling the labels would give.

    With `replace`, each label instead draws its rows from the pool of all cells.
    """
    label_totals, cell_totals = table.sum(axis=1), table.sum(axis=0)
    if replace:
        shares = cell_totals / cell_totals.sum()
        return generator.multinomial(label_totals, shares, (count, label_totals.size))
    drawn = np.empty((count, *table.shape), dtype=np.int64)
    left = np.tile(cell_totals, (count, 1))
    for label, total in enumerate(label_totals[:-1]):
        needed, later = np.full(count, total), left.sum(axis=1)
        for cell in range(cell_totals.size):
            later -= left[:, cell]
            drawn[:, label, cell] = generator.hypergeometric(left[:, cell], later, needed)
            needed -= drawn[:, label, cell]
        left -= drawn[:, label]
    drawn[:, -1] = left
    return drawn


def monte_carlo_p_value(hits: int, draws: int) -> float:
    """The observed table counts as one more draw, so p is never 0 (Phipson and Smyth, 2010).

    >>> monte_carlo_p_value(0, 99)
    0.01
    """
    return (hits + 1) / (draws + 1)
