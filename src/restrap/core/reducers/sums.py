"""Reduces every linear leaf at once: the weights times a matrix of terms."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from restrap.core.aggregates.leaves import Linear
from restrap.core.aggregates.quantity import Values
from restrap.core.arrays import Array, Floats, Ints, Matrix, OutMatrix, Weights
from restrap.core.jit import summing_kernel

_KEPT_NUMBERS = 2**25  # More terms than this are made again for each batch, so memory stays linear.
_TILE_NUMBERS = 2**18
_BLAS_FROM = 9  # Below this many terms, widening the weights to floats costs more than BLAS saves.
_CACHED_UNITS = 2048


class Sums:
    """`starts` holds each unit's first row, then the number of rows; None if rows are units."""

    def __init__(self, leaves: Sequence[Linear], units: int, starts: Ints | None) -> None:
        self._leaves = leaves
        self._units = units
        self._starts = starts
        sizes = [math.prod(leaf.shape) for leaf in leaves]
        self._lines = [
            slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)
        ]
        self.width = sum(sizes)

    @property
    def uses_blas(self) -> bool:
        return self.width >= _BLAS_FROM

    @cached_property
    def kept_terms(self) -> Floats | None:
        if self.width * self._units > max(_KEPT_NUMBERS, self._units):
            return None
        terms = np.empty((self.width, self._units))
        for units in self._tiles():
            terms[:, units] = self._make_terms(units)
        return terms

    def terms(self, units: slice) -> Floats:
        """What each unit adds to each sum."""
        return self._make_terms(units) if self.kept_terms is None else self.kept_terms[:, units]

    def largest_shares(self) -> Floats:
        """For each unit, the largest share that it holds of any sum's absolute terms."""
        totals = sum(np.abs(self.terms(tile)).sum(axis=1) for tile in self._tiles())
        scale = 1 / np.maximum(totals, 1e-300)[:, None]
        shares = (np.abs(self.terms(tile)) * scale for tile in self._tiles())
        return np.concatenate([each.max(axis=0, initial=0) for each in shares])

    def restricted(self, units: Ints) -> "Sums":
        """The same sums over only these units, which are in order."""
        twin = Sums(self._leaves, units.size, None)
        parts = [np.empty((self.width, 0))]
        for tile in self._tiles():
            first, last = units.searchsorted([tile.start, tile.stop])
            parts.append(self.terms(tile).take(units[first:last] - tile.start, axis=1))
        twin.kept_terms = np.hstack(parts)
        return twin

    def reduce(self, weights: Array) -> Floats:
        sums = np.zeros((self.width, len(weights)))
        if self.kept_terms is not None and not self.uses_blas:
            add_products(sums, self.kept_terms, weights)
            return sums
        for units in self._tiles(len(weights)):
            sums += self.terms(units) @ weights[:, units].astype(float, copy=False).T
        return sums

    def split(self, sums: Floats) -> Values:
        return {
            leaf: sums[lines].reshape(*leaf.shape, -1)
            for leaf, lines in zip(self._leaves, self._lines, strict=True)
        }

    def influence(self, adjoints: Values, lines: int) -> Floats:
        """A quantity's derivative by each unit's weight, through these sums."""
        stacked = np.zeros((self.width, lines))
        for leaf, place in zip(self._leaves, self._lines, strict=True):
            stacked[place] = adjoints.get(leaf, 0.0)
        if self.kept_terms is not None:
            return stacked.T @ self.kept_terms
        return np.hstack([stacked.T @ self.terms(units) for units in self._tiles()])

    def _tiles(self, lines: int = 1) -> Iterator[slice]:
        rows = self._units if self._starts is None else int(self._starts[-1])
        size = max(1, _TILE_NUMBERS // max(self.width * rows // self._units, lines, 1))
        return (slice(at, min(at + size, self._units)) for at in range(0, self._units, size))

    def _make_terms(self, units: slice) -> Floats:
        if not self._leaves:
            return np.empty((0, units.stop - units.start))
        if self._starts is None:
            return np.concatenate([leaf.terms(units) for leaf in self._leaves])
        rows = slice(self._starts[units.start], self._starts[units.stop])
        firsts = self._starts[units] - rows.start
        by_leaf = [np.add.reduceat(leaf.terms(rows), firsts, axis=1) for leaf in self._leaves]
        return np.concatenate(by_leaf)


@summing_kernel
def add_products(sums: OutMatrix, terms: Matrix, weights: Weights) -> None:
    for first in range(0, terms.shape[1], _CACHED_UNITS):
        for term in range(len(terms)):
            values = terms[term, first : first + _CACHED_UNITS]
            for line in range(len(weights)):
                counts = weights[line, first : first + _CACHED_UNITS]
                total = 0.0
                for unit in range(values.size):
                    total += counts[unit] * values[unit]
                sums[term, line] += total
