"""Shuffles fast when each sum is of one side's values times the other's, as in F or a correlation.

Which side a factor belongs to is read from its shape. The statistic is built with the shuffled
column's expressions as a (2, 1, n) stack and the others as (1, 2, n), so broadcasting marks a
factor that mixes the two as (2, 2, n).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from restrap.core.aggregates.leaves import Leaf, Sum, Tally, Upscale, leaves_of
from restrap.core.aggregates.quantity import Quantity, Values
from restrap.core.arrays import Array, Floats, Ints
from restrap.core.draws.bits import Word
from restrap.core.draws.subsets import shuffled

MOVES, STAYS = (2, 1), (1, 2)
_MOST_NUMBERS = 2**25


@dataclass(frozen=True)
class _Product:
    """Sums that pair each line of `fixed` with `values`. Shuffling either side will do."""

    values: Floats
    fixed: Floats


@dataclass(frozen=True)
class Products:
    quantity: Quantity
    leaves: dict[Leaf, _Product | Floats]

    @classmethod
    def of(cls, quantity: Quantity, rows: int) -> Self | None:
        """None if the statistic has some other form."""
        leaves = {leaf: _split(leaf, rows) for leaf in leaves_of([quantity])}
        usable = {leaf: split for leaf, split in leaves.items() if split is not None}
        return cls(quantity, usable) if len(usable) == len(leaves) else None

    @property
    def width(self) -> int:
        return sum(math.prod(leaf.shape) for leaf in self.leaves)

    def sums(self, key: Word, strata: Ints, replicates: range) -> list[Floats]:
        """The changing leaves' sums. The same key gives all of them the same shuffles."""
        return [
            split.fixed @ shuffled(key, strata, replicates, split.values).T
            for split in self.leaves.values()
            if isinstance(split, _Product)
        ]

    def values(self, sums: Sequence[Floats], count: int) -> Floats:
        changing = iter(sums)
        known: Values = {}
        for leaf, split in self.leaves.items():
            lines = next(changing) if isinstance(split, _Product) else split[:, None]
            known[leaf] = lines.reshape(*leaf.shape, -1, 1, 1)
        stack = self.quantity.value(
            known
        )  # Centres keep the marking axes, and are equal along them.
        return np.broadcast_to(stack[:, 0, 0], count)


def _split(leaf: Leaf, rows: int) -> _Product | Floats | None:
    if isinstance(leaf, Upscale):
        return np.ones(1)
    if not isinstance(leaf, Sum | Tally):
        return None
    codes = [leaf.codes] if isinstance(leaf, Tally) else []
    if any(each.shape[:-1] not in (MOVES, STAYS) for each in (*leaf.factors, *codes)):
        return None
    if len({each.shape for each in (*leaf.factors, *codes)}) < 2:
        return leaf.observed().reshape(*(leaf.shape or (1,)), -1)[:, 0]
    fixed = _product(leaf.factors, MOVES, rows)[None]
    if codes:
        if codes[0].shape[:-1] == STAYS or leaf.shape[0] * rows > _MOST_NUMBERS:
            return None
        fixed = fixed * (codes[0][0, 0] == np.arange(leaf.shape[0])[:, None])
    return _Product(_product(leaf.factors, STAYS, rows), fixed)


def _product(factors: Sequence[Array], side: tuple[int, int], rows: int) -> Floats:
    own = (each[0, 0] for each in factors if each.shape[:-1] == side)
    return np.asarray(reduce(np.multiply, own, np.ones(rows)))
