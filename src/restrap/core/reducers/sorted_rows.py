"""Reduces an ordered leaf: gathers each unit's weight to its rows in sorted order, and scans."""

from functools import cached_property
from typing import Self

import numpy as np

from restrap.core.aggregates.leaves import Ordered
from restrap.core.arrays import Array, Floats, Ints, IntVector, OutMatrix, Vector, Weights
from restrap.core.jit import summing_kernel

_CACHED_NUMBERS = 2**16


class SortedRows:
    def __init__(self, leaf: Ordered, units: int, starts: Ints | None) -> None:
        covered = np.flatnonzero(leaf.weight)
        self.leaf = leaf
        self.scan = leaf.scan(*(column[covered] for column in leaf.columns))
        self.rows = covered[self.scan.order]
        self._unit_count = units
        self._units = self.rows if starts is None else starts.searchsorted(self.rows, "right") - 1
        base = leaf.weight[self.rows].astype(float)
        self._base = np.empty(0) if (base == 1).all() else base

    @property
    def weighted(self) -> bool:
        return self._base.size > 0

    @property
    def plain_quantile(self) -> float | None:
        """q, if this is a quantile of rows that are units and weigh the same."""
        plain = self.leaf.method == "quantile" and self._units is self.rows and not self.weighted
        return self.leaf.options[0] if plain and self.rows.size else None

    @cached_property
    def sorted_values(self) -> Floats:
        return self.leaf.columns[0][self.rows]

    def same_rows_as(self, other: Self) -> bool:
        same_column = self.leaf.columns[0] is other.leaf.columns[0]
        return same_column and (self is other or np.array_equal(self.rows, other.rows))

    def centred_ranks(self) -> Floats:
        """For each unit, the sum of its rows' ranks about the middle. Ties share a rank."""
        values, ordered = self.sorted_values, np.sort(self.sorted_values)
        ranks = ordered.searchsorted(values) + ordered.searchsorted(values, "right") - values.size
        return np.bincount(self._units, ranks, self._unit_count).astype(float)

    def reduce(self, weights: Array) -> Floats:
        step = max(1, _CACHED_NUMBERS // max(self.rows.size, 1))
        gathered = np.empty((min(step, len(weights)), self.rows.size))
        values = []
        for first in range(0, len(weights), step):
            batch = weights[first : first + step]
            sizes = _gather(gathered, batch, self._units, self._base)
            values.append(self.scan.reduce(gathered[: len(batch)], sizes))
        return np.concatenate(values)

    def slopes(self, weights: Array) -> Floats:
        """The leaf's derivative by each unit's weight."""
        assert self.scan.slopes is not None
        lines = len(weights)
        gathered = np.empty((lines, self.rows.size))
        _gather(gathered, weights, self._units, self._base)
        by_row = self.scan.slopes(gathered) * (self._base if self.weighted else 1)
        cells = self._units + self._unit_count * np.arange(lines)[:, None]
        by_unit = np.bincount(cells.ravel(), by_row.ravel(), lines * self._unit_count)
        return by_unit.reshape(lines, -1).astype(float, copy=False)


@summing_kernel
def _gather(gathered: OutMatrix, weights: Weights, units: IntVector, base: Vector) -> Floats:
    """Fills `gathered`, times `base` if there is one, and returns each line's count of rows."""
    sizes = np.empty(len(weights))
    for line in range(len(weights)):
        source, target = weights[line], gathered[line]
        size = 0.0
        for row in range(units.size):
            target[row] = weight = source[np.uint64(units[row])]
            size += weight
        for row in range(base.size):
            target[row] *= base[row]
        sizes[line] = size
    return sizes
