"""The rows to be split, and the folds that they have been split into."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from restrap.core.arrays import Array, Bools, Floats, Ints


@dataclass(frozen=True)
class Units:
    """The rows to split, in units: groups, or else rows. Arrays are (rows,) of codes from 0."""

    size: int
    strata: Ints | None = None
    """Each row's stratum. Strata are spread evenly over the folds."""
    groups: Ints | None = None
    """Each row's group. A group is never split between folds."""
    times: Ints | None = None
    """Each row's rank among the distinct time values."""
    gap: int = 0
    """The time values to leave between training and test rows."""
    known_at: Ints | None = None
    """For a target that looks ahead, the rank of the last time value that each row's reads."""

    @cached_property
    def count(self) -> int:
        """The number of units."""
        return self.size if self.groups is None else int(self.groups.max()) + 1

    @cached_property
    def effective(self) -> float:
        """Kish's effective number of units, which uneven groups make fewer."""
        if self.groups is None:
            return self.size
        return float(self.size**2 / (np.bincount(self.groups) ** 2).sum())

    @cached_property
    def largest(self) -> int:
        """The rows in the largest unit."""
        return 1 if self.groups is None else int(np.bincount(self.groups).max())

    @cached_property
    def time_count(self) -> int:
        """How many distinct time values there are."""
        assert self.times is not None
        return int(self.times.max()) + 1

    @property
    def rarest(self) -> int:
        """The number of units that hold the scarcest stratum."""
        if self.strata is None:
            return self.count
        if self.groups is None:
            return int(np.bincount(self.strata).min())
        pairs = np.unique(self.strata * self.count + self.groups)
        return int(np.bincount(pairs // self.count).min())

    def by_row(self, by_unit: Array) -> Array:
        return by_unit if self.groups is None else by_unit[..., self.groups]

    def totals(self, by_row: Floats) -> Floats:
        """Sums the values within each unit, from (…, rows) to (…, units)."""
        if self.groups is None:
            return by_row
        lines = by_row.reshape(-1, self.size)
        sums = [np.bincount(self.groups, line, self.count) for line in lines]
        return np.reshape(sums, (*by_row.shape[:-1], self.count))

    def restratified(self, codes: Ints) -> "Units":
        return self if self.strata is None else replace(self, strata=_dense(codes))

    def take(self, rows: Ints) -> "Units":
        """The units of these rows alone. The copies of a row that is taken twice form a group."""
        groups = None if self.groups is None else self.groups[rows]
        if groups is None and np.bincount(rows).max(initial=0) > 1:
            groups = rows
        strata, times = (None if each is None else each[rows] for each in (self.strata, self.times))
        known_at = None
        if times is not None and self.known_at is not None:
            known_at = np.searchsorted(np.unique(times), self.known_at[rows], side="right") - 1
        return Units(rows.size, _dense(strata), _dense(groups), _dense(times), self.gap, known_at)


@dataclass(frozen=True)
class Folds:
    """Several folds, with their test rows padded to one length so that they are scored at once."""

    rows: int
    tests: Ints
    """(folds, longest): the row numbers that each fold tests."""
    sizes: Ints
    """(folds,): how many rows each fold tests. The rest of its row of `tests` is padding."""
    weights: Array | None = None
    """(folds, rows): how often each fold trains on each row. None is once on every untested row."""

    @classmethod
    def of(cls, rows: int, tests: Sequence[Ints]) -> Self:
        return cls.joined(rows, np.concatenate(tests), np.array([test.size for test in tests]))

    @classmethod
    def joined(cls, rows: int, tested: Ints, sizes: Ints, weights: Array | None = None) -> Self:
        """Builds the folds from all their test rows, end to end, and the folds' sizes."""
        if sizes.min() == sizes.max() > 0:
            return cls(rows, tested.reshape(sizes.size, -1), sizes, weights)
        tests = np.zeros((sizes.size, max(sizes.max(), 1)), dtype=np.int64)
        tests[np.arange(tests.shape[1]) < sizes[:, None]] = tested
        return cls(rows, tests, sizes, weights)

    @classmethod
    def masked(cls, tested: Bools, weights: Array | None = None) -> Self:
        rows, places = tested.shape[1], np.flatnonzero(tested)
        starts = np.arange(len(tested) + 1) * rows
        sizes = np.diff(places.searchsorted(starts))
        places -= starts[:-1].repeat(sizes)
        return cls.joined(rows, places, sizes, weights)

    @classmethod
    def whole(cls, rows: int) -> Self:
        """The one fold that trains and tests on every row."""
        return cls(rows, np.arange(rows)[None], np.array([rows]), np.ones((1, rows), np.uint8))

    def __len__(self) -> int:
        return self.sizes.size

    def __getitem__(self, folds: slice | Ints) -> "Folds":
        weights = None if self.weights is None else self.weights[folds]
        return Folds(self.rows, self.tests[folds], self.sizes[folds], weights)

    @cached_property
    def real(self) -> Bools:
        """(folds, longest): marks the entries of `tests` that are not padding."""
        return np.arange(self.tests.shape[1]) < self.sizes[:, None]

    @property
    def tested(self) -> Ints:
        """Every fold's test rows, end to end."""
        return self.tests[self.real]

    @property
    def is_whole(self) -> bool:
        return len(self) == 1 and self.sizes[0] == self.rows

    @property
    def leaves_one_out(self) -> bool:
        return self.weights is None and self.tests.shape[1] == 1

    @cached_property
    def train_sizes(self) -> Ints:
        """The number of distinct rows that each fold trains on."""
        if self.weights is None:
            return self.rows - self.sizes
        return np.asarray(np.count_nonzero(self.weights, axis=1))

    def test(self, fold: int) -> Ints:
        return self.tests[fold, : self.sizes[fold]]

    def train(self, fold: int) -> Ints:
        """The training rows in table order, each as many times as it counts."""
        if self.weights is None:
            return np.delete(np.arange(self.rows), self.test(fold))
        return np.repeat(np.arange(self.rows), self.weights[fold].astype(np.int64))

    def training_means(self, values: Floats) -> Floats:
        """From (…, rows) to (…, folds): each fold's mean over its training rows."""
        if self.weights is not None:
            return np.asarray(values @ self.weights.T / self.weights.sum(axis=1))
        tested = (values.take(self.tests, axis=-1) * self.real).sum(axis=-1)
        return np.asarray((values.sum(axis=-1, keepdims=True) - tested) / self.train_sizes)

    def train_weights(self) -> Array:
        if self.weights is not None:
            return self.weights
        weights = np.ones((len(self), self.rows), dtype=np.uint8)
        weights[np.repeat(np.arange(len(self)), self.sizes), self.tested] = 0
        return weights


def _dense(codes: Ints | None) -> Ints | None:
    return None if codes is None else (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
