"""The statistic under each rearrangement of a table, by the fastest route that applies.

- A column with few values, or a swap, gives each unit a few variants. Stacked, they make one table
  in which an arrangement is only a set of weights, and with few distinct rows a contingency table.
- Sums of one side's values times the other's need one shuffle and one product.
- Anything else is evaluated afresh on a stack of rearranged tables.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from restrap.analysis.testing.rearrangement import Rearrangement
from restrap.core.aggregates.leaves import Gram, Leaf, Ordered, leaves_of, observe
from restrap.core.arrays import Array, Floats, Ints
from restrap.core.draws.bits import Word, generator_for
from restrap.core.draws.subsets import Subsets, coin_flips, shuffled
from restrap.core.permutations.arrangements import list_arrangements
from restrap.core.permutations.masks import MaskReducer
from restrap.core.permutations.products import MOVES, STAYS, Products
from restrap.core.permutations.tables import random_tables
from restrap.core.resampling.replicates import batch_size, batches
from restrap.formula.syntax import Node, columns_in

_CACHED_NUMBERS = 2**17
_STACKED_NUMBERS = 2**18
_MOST_VARIANTS = 16
_MOST_VARIANT_ROWS = 20_000_000


class Null(ABC):
    seconds_per_row: float

    def __init__(self, plan: Rearrangement, key: Word) -> None:
        self.plan = plan
        self.sample = plan.sample
        self.key = key

    @abstractmethod
    def values(self, replicates: range) -> Floats:
        """NaN where the statistic is undefined. Infinite values stay: they are the most extreme."""

    def seconds_per_replicate(self) -> float:
        return self.seconds_per_row * self.sample.table.height * len(self.sample.formulas.calls)

    def _labels(self, replicates: range) -> Ints:
        """One line per replicate: the label that each unit takes."""
        plan, strata = self.plan, self.sample.strata
        if plan.ways is None:
            return shuffled(self.key, strata, replicates, plan.labels)
        return list_arrangements(plan.labels, strata, plan.ways, replicates)

    def _pooled(self, replicates: range) -> Ints:
        """One line per replicate: the unit, drawn with replacement, that goes with each label."""
        units = np.arange(self.sample.units)
        return shuffled(self.key, self.sample.strata, replicates, units, replace=True)


class _Variants(Null):
    seconds_per_row = 3e-9
    batch_factor = 1

    def __init__(self, plan: Rearrangement, key: Word) -> None:
        super().__init__(plan, key)
        if plan.crosstab is None:
            self._reducer = plan.variant_reducer
        else:
            self._reducer = plan.reducer_of(plan.variants(self.sample.table[plan.crosstab.rows]))
        (self._quantity,) = self._reducer.quantities

    def values(self, replicates: range) -> Floats:
        size = batch_size(self._reducer.units, for_blas=self._reducer.sums.uses_blas)
        size *= self.batch_factor
        sheets = batches(replicates, _STACKED_NUMBERS // max(self._reducer.sums.width, 1))
        lines = (_joined(self._lines, sheet, size) for sheet in sheets)
        known = (self._reducer.known(each, self._reducer.total) for each in lines)
        return np.concatenate([self._quantity.value(each) for each in known])

    def _lines(self, replicates: range) -> Floats:
        units, count = self.sample.units, len(replicates)
        if self.plan.replace:
            taken = self.plan.labels * units + self._pooled(replicates)
        else:
            taken = self._labels(replicates) * units + np.arange(units)
        width = self._reducer.units
        counts = np.bincount(
            (taken + width * np.arange(count)[:, None]).ravel(), None, count * width
        )
        return self._reducer.reduce(counts.reshape(count, width).astype(np.uint8))


class _Masks(_Variants):
    """Two variants: two samples, or a pair kept or swapped."""

    batch_factor = 2  # A mask is half as long as the weights that it stands for.

    def seconds_per_replicate(self) -> float:
        listing = 0 if self.plan.ways is None else 1e-8 * self.sample.units
        return self._reducer.seconds_per_replicate / 2 + listing

    @cached_property
    def _masked(self) -> MaskReducer:
        return MaskReducer(self._reducer, None if self.plan.swap else int(self.plan.labels.sum()))

    @cached_property
    def _subsets(self) -> Subsets:
        strata = self.sample.strata
        return Subsets(self.key, strata, np.add.reduceat(self.plan.labels, strata[:-1]))

    def _lines(self, replicates: range) -> Floats:
        return self._masked.reduce(self._masks(replicates))

    def _masks(self, replicates: range) -> Array:
        exact, units = self.plan.ways is not None, self.sample.units
        if not self.plan.swap:
            return (
                self._labels(replicates).astype(np.uint8)
                if exact
                else self._subsets.weights(replicates)
            )
        if not exact:
            return coin_flips(self.key, units, replicates)
        digits = np.cumsum(self.plan.labels) - 1  # Only the pairs that differ are counted out.
        numbers = np.array(replicates)[:, None]
        return np.array((numbers >> digits.clip(min=0)) & self.plan.labels, dtype=np.uint8)


class _FewSwaps(_Variants):
    """Every swap of the few pairs that differ. The sums of all the others are taken just once."""

    def seconds_per_replicate(self) -> float:
        return 1e-7 * (1 + self._reducer.sums.width)

    def values(self, replicates: range) -> Floats:
        known = self._reducer.known(self._lines(replicates), self._reducer.total)
        return self._quantity.value(known)

    @cached_property
    def _kept_and_changes(self) -> tuple[Floats, Floats]:
        units, terms = self.sample.units, self._reducer.sums.terms
        kept = self._reducer.reduce(np.repeat(np.array([[1, 0]], dtype=np.uint8), units, axis=1))
        changes = [
            terms(slice(units + at, units + at + 1)) - terms(slice(at, at + 1))
            for at in np.flatnonzero(self.plan.labels)
        ]
        return kept, np.hstack(changes)

    def _lines(self, replicates: range) -> Floats:
        kept, changes = self._kept_and_changes
        swapped = np.array(replicates) >> np.arange(changes.shape[1])[:, None] & 1
        return np.asarray(kept + changes @ swapped)


class _Tables(_Variants):
    """Few distinct rows, however many rows they stand for."""

    def seconds_per_replicate(self) -> float:
        return 1e-7 * self._reducer.units

    def _lines(self, replicates: range) -> Floats:
        assert self.plan.crosstab is not None
        generator = generator_for(self.key, replicates)
        tables = [
            random_tables(generator, each, len(replicates), replace=self.plan.replace)
            for each in self.plan.crosstab.tables
        ]
        weights = np.concatenate(tables, axis=2, dtype=float).reshape(len(replicates), -1)
        return self._reducer.reduce(weights)


class _Products(Null):
    seconds_per_row = 1.5e-9

    def __init__(self, plan: Rearrangement, key: Word, products: Products) -> None:
        super().__init__(plan, key)
        self._products = products

    def values(self, replicates: range) -> Floats:
        sheets = batches(replicates, _STACKED_NUMBERS // self._products.width)
        return np.concatenate([self._sheet(sheet) for sheet in sheets])

    def _sheet(self, replicates: range) -> Floats:
        parts = batches(replicates, _CACHED_NUMBERS // self.sample.units)
        sums = [self._products.sums(self.key, self.sample.strata, each) for each in parts]
        by_leaf = [np.hstack(each) for each in zip(*sums, strict=True)]
        return self._products.values(by_leaf, len(replicates))


class _Afresh(Null):
    seconds_per_row = 4e-8

    def values(self, replicates: range) -> Floats:
        return _joined(self._stack, replicates, _STACKED_NUMBERS // self.sample.table.height)

    def _stack(self, replicates: range) -> Floats:
        quantity = self.plan.pick(self.sample.stacked(self._changed(replicates)))
        return quantity.value(observe([quantity], (len(replicates),)))

    def _changed(self, replicates: range) -> Sequence[pl.Series]:
        levels, table = self.plan.levels, self.sample.table
        if self.plan.replace:
            rows = self._pooled(replicates).ravel()
            others = (name for name in self.sample.formulas.columns if name != levels.name)
            return [table.get_column(name)[rows] for name in others]
        return [self.plan.column(self._labels(replicates))]


def null_for(plan: Rearrangement, key: Word) -> Null:
    variants, rows = plan.levels.len(), plan.sample.table.height
    if plan.crosstab is not None:
        return _Tables(plan, key)
    if plan.swap and plan.ways is not None and plan.labels.any() and not _has(plan, Ordered):
        return _FewSwaps(plan, key)
    if plan.swap or (variants == 2 and not plan.replace):
        return _Masks(plan, key)
    if products := _products(plan):
        return _Products(plan, key, products)
    few = variants <= _MOST_VARIANTS and variants * rows <= _MOST_VARIANT_ROWS
    pooled_clusters = plan.replace and plan.sample.starts is not None  # They differ in size.
    return _Variants(plan, key) if few or pooled_clusters else _Afresh(plan, key)


def _products(plan: Rearrangement) -> Products | None:
    sample, name = plan.sample, plan.levels.name
    reads = {node: columns_in(node) for node in sample.formulas.row_expressions}
    mixed = any(name in each and len(each) > 1 for each in reads.values())
    if mixed or plan.replace or plan.ways is not None or sample.starts is not None:
        return None
    if _has(plan, Gram, Ordered):
        return None

    def marked(node: Node, values: Array) -> Array:
        return np.broadcast_to(values, (*(MOVES if name in reads[node] else STAYS), values.size))

    quantity = plan.pick(sample.formulas.build(sample.arguments.rearranged(marked)))
    return Products.of(quantity, sample.units)


def _has(plan: Rearrangement, *kinds: type[Leaf]) -> bool:
    return any(isinstance(leaf, kinds) for leaf in leaves_of(plan.reducer.quantities))


def _joined(make: Callable[[range], Floats], replicates: range, size: int) -> Floats:
    return np.hstack([make(batch) for batch in batches(replicates, size)])
