"""Reduces a sum within each of many groups, at a cost per row and not per row and group."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from restrap.core.aggregates.leaves import Tally
from restrap.core.arrays import Array, Floats, Ints, OutMatrix, Places, Vector, Weights
from restrap.core.jit import kernel


@dataclass(frozen=True)
class SparseTally:
    """A matrix of terms, (groups, units), as its entries that are not 0, in the order of units."""

    shape: tuple[int, int]
    groups: Places
    units: Places
    values: Floats

    @classmethod
    def of(cls, leaf: Tally, units: int, starts: Ints | None) -> Self:
        (count,), values = leaf.shape, leaf.values
        places = np.flatnonzero(values)
        groups, values = leaf.codes[places], values[places]
        if starts is not None:
            cells = (starts.searchsorted(places, "right") - 1) * count + groups
            cells, inverse = np.unique(cells, return_inverse=True)
            places, groups = divmod(cells, count)
            values = np.bincount(inverse, values).astype(float)
        return cls((count, units), _narrow(groups), _narrow(places), values)

    def terms(self, units: slice) -> Floats:
        own = slice(*self.units.searchsorted(_narrow(np.array([units.start, units.stop]))))
        terms = np.zeros((self.shape[0], units.stop - units.start))
        terms[self.groups[own], self.units[own] - units.start] = self.values[own]
        return terms

    def largest_shares(self) -> Floats:
        sizes, largest = np.abs(self.values), np.zeros(self.shape[1])
        totals = np.maximum(np.bincount(self.groups, sizes), 1e-300)
        np.maximum.at(largest, self.units, sizes / totals[self.groups])
        return largest

    def restricted(self, units: Ints) -> Self:
        kept = np.isin(self.units, units)
        places = _narrow(units.searchsorted(self.units[kept]))
        return type(self)((self.shape[0], units.size), self.groups[kept], places, self.values[kept])

    def reduce(self, weights: Array) -> Floats:
        """(groups, lines)."""
        sums = np.zeros((len(weights), self.shape[0]))
        _add_entries(sums, self.groups, np.ascontiguousarray(weights), self.units, self.values)
        return sums.T

    def add_influence(self, influence: Floats, adjoint: Floats) -> None:
        """Adds to (lines, units), from the derivatives by the sums: (groups, lines)."""
        by_line = np.ascontiguousarray(np.broadcast_to(adjoint.T, (len(influence), self.shape[0])))
        _add_entries(influence, self.units, by_line, self.groups, self.values)


def _narrow(places: Array) -> Places:
    return places.astype(np.uint32)


@kernel
def _add_entries(
    sums: OutMatrix, targets: Places, given: Weights, sources: Places, values: Vector
) -> None:
    """Adds each line of `given` times a sparse matrix. Four lines share each read of an entry."""
    whole = len(given) // 4 * 4
    for line in range(0, whole, 4):
        for entry in range(values.size):
            target, source, value = targets[entry], sources[entry], values[entry]
            for lane in range(4):
                sums[line + lane, target] += value * given[line + lane, source]
    for line in range(whole, len(given)):
        for entry in range(values.size):
            sums[line, targets[entry]] += values[entry] * given[line, sources[entry]]
