"""Draws whole contingency tables, at a cost per cell instead of per row."""

import numpy as np

from restrap.core.arrays import Ints

MOST_ROWS = 10**9 - 1  # NumPy's limit for a hypergeometric draw.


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
