"""Splits rows into folds. Each fold depends on the seed and its number alone."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.dependence import effective_count
from restrap.core.streams import stream

# With this many groups a fold, dealing in turn evens the folds as well as placing each with care.
_MANY_GROUPS = 200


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
        return self.size if self.groups is None else effective_count(np.bincount(self.groups))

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

    def class_counts(self, codes: Array, classes: int) -> Ints:
        """(folds, classes): how many rows of each class are tested, given every row's class."""
        cells = np.nonzero(self.real)[0] * classes + codes[self.tested]
        return np.bincount(cells, minlength=len(self) * classes).reshape(-1, classes)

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


class Split(ABC):
    """A scheme that draws numbered folds."""

    @abstractmethod
    def count(self, units: Units) -> int:
        """The number of folds, over all repeats."""

    @abstractmethod
    def draw(self, units: Units, numbers: range, seed: int) -> Folds: ...

    def cells(self, units: Units) -> int:
        """About how many numbers it takes to describe one fold."""
        return units.size

    def resized(self, units: Units) -> "Split":
        """The nearest thing to this split that fits fewer rows."""
        return self

    def all_folds(self, units: Units, seed: int) -> Folds:
        return self.draw(units, range(self.count(units)), seed)


@dataclass(frozen=True)
class KFold(Split):
    folds: int
    repeats: int = 1

    def count(self, units: Units) -> int:
        return self.folds * self.repeats

    def cells(self, units: Units) -> int:
        return units.size // self.folds + units.largest

    def resized(self, units: Units) -> Split:
        return KFold(min(self.folds, units.count), self.repeats)

    def draw(self, units: Units, numbers: range, seed: int) -> Folds:
        repeats = range(numbers.start // self.folds, (numbers.stop - 1) // self.folds + 1)
        tests = [
            test
            for repeat in repeats
            for test in _members(deal(units, self.folds, stream(seed, "folds", repeat)))
        ]
        return Folds.of(units.size, tests[numbers.start % self.folds :][: len(numbers)])


@dataclass(frozen=True)
class Holdout(Split):
    test_fraction: float
    repeats: int

    def count(self, units: Units) -> int:
        return self.repeats

    def draw(self, units: Units, numbers: range, seed: int) -> Folds:
        streams = (stream(seed, "holdout", number) for number in numbers)
        tests = [shuffled_share(units, self.test_fraction, each) for each in streams]
        return Folds.of(units.size, tests)


@dataclass(frozen=True)
class LeaveOut(Split):
    """Tests on each row in turn, or on each group."""

    def count(self, units: Units) -> int:
        return units.count

    def cells(self, units: Units) -> int:
        return units.largest

    def draw(self, units: Units, numbers: range, seed: int) -> Folds:
        if units.groups is None:
            tests = np.arange(numbers.start, numbers.stop)[:, None]
            return Folds(units.size, tests, np.ones(len(numbers), dtype=np.int64))
        rows = np.flatnonzero((units.groups >= numbers.start) & (units.groups < numbers.stop))
        folds = units.groups[rows] - numbers.start
        return Folds.joined(units.size, rows[np.argsort(folds, kind="stable")], np.bincount(folds))


@dataclass(frozen=True)
class Predefined(Split):
    labels: Ints
    """Each row's fold, counting from 0."""
    first: int = 0
    """The folds before this one are never tested."""

    def count(self, units: Units) -> int:
        return int(self.labels.max()) + 1 - self.first

    def draw(self, units: Units, numbers: range, seed: int) -> Folds:
        labels = range(numbers.start + self.first, numbers.stop + self.first)
        return LeaveOut().draw(Units(units.size, groups=self.labels), labels, seed)


class FoldEdges(NamedTuple):
    """A fold's training and test periods, as ranks among the distinct times."""

    train_start: int
    train_stop: int
    test_start: int
    test_stop: int


@dataclass(frozen=True)
class Forward(Split):
    """Tests on the last `folds` stretches of time, each trained on what came before the gap."""

    folds: int
    test_size: int
    window: int | None = None

    def count(self, units: Units) -> int:
        return self.folds

    def draw(self, units: Units, numbers: range, seed: int) -> Folds:
        assert units.times is not None
        edges = FoldEdges(*np.array([self.edges(units, number) for number in numbers]).T[..., None])
        trained = (units.times >= edges.train_start) & (units.times < edges.train_stop)
        if units.known_at is not None:
            trained &= units.known_at < edges.test_start
        tested = (units.times >= edges.test_start) & (units.times < edges.test_stop)
        return Folds.masked(tested, trained)

    def edges(self, units: Units, number: int) -> FoldEdges:
        start = units.time_count - (self.folds - number) * self.test_size
        stop = start - units.gap
        return FoldEdges(max(stop - (self.window or stop), 0), stop, start, start + self.test_size)


def inner_split(units: Units, folds: int = 5) -> Split:
    """How to split training rows again, for tuning: by the same groups, or forward in time."""
    if units.times is None:
        return KFold(min(folds, units.count))
    usable = units.time_count - units.gap
    folds = min(folds, usable - 1)
    return Forward(folds, usable // max(folds + 1, 1))


def _members(folds: Ints) -> list[Ints]:
    order = np.argsort(folds.astype(np.min_scalar_type(folds.max())), kind="stable")
    return np.split(order, np.cumsum(np.bincount(folds))[:-1])


def deal(units: Units, folds: int, random: np.random.Generator) -> Ints:
    """Each row's fold. No fold is empty, given at least as many units as folds."""
    if units.groups is not None and units.count < _MANY_GROUPS * folds:
        return _placed(_contents(units), folds, random)[units.groups]
    dealt = np.empty(units.count, dtype=np.int64)
    turns = np.tile(np.arange(folds), units.count // folds + 1)
    dealt[_shuffled(units, random)[0]] = turns[: units.count]
    return units.by_row(dealt)


def shuffled_share(units: Units, fraction: float, random: np.random.Generator) -> Ints:
    """The rows of a random share of the units, with each stratum on both sides if it can be."""
    order, sizes = _shuffled(units, random)
    wanted = np.clip(round(units.count * fraction), 1, units.count - 1)
    quotas = np.diff(np.round(np.cumsum(sizes) * wanted / units.count), prepend=0)
    quotas = np.minimum(np.maximum(quotas, 1), sizes - 1).astype(np.int64)
    places = np.arange(units.count) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    chosen = np.zeros(units.count, dtype=bool)
    chosen[order[places < np.repeat(quotas, sizes)] if quotas.any() else order[:1]] = True
    return np.flatnonzero(units.by_row(chosen))


def _shuffled(units: Units, random: np.random.Generator) -> tuple[Ints, Ints]:
    """The units in random order within each stratum, and the strata's sizes."""
    order = random.permutation(units.count)
    if units.strata is None:
        return order, np.array([units.count])
    strata = units.strata if units.groups is None else _rarest_held(_contents(units))
    sizes = np.bincount(strata)
    keys = strata[order].astype(np.min_scalar_type(sizes.size))
    return order[np.argsort(keys, kind="stable")], sizes[sizes > 0]


def _contents(units: Units) -> Floats:
    """(groups, strata): the share of each stratum that each group holds."""
    assert units.groups is not None
    strata = np.zeros(units.size, dtype=np.int64) if units.strata is None else units.strata
    width = int(strata.max()) + 1
    cells = np.bincount(units.groups * width + strata, minlength=units.count * width)
    return np.asarray(cells.reshape(-1, width) / np.bincount(strata))


def _rarest_held(contents: Floats) -> Ints:
    held = contents > 0
    return np.asarray((held / held.sum(axis=0)).argmax(axis=1))


def _placed(contents: Floats, folds: int, random: np.random.Generator) -> Ints:
    """Puts each group where its strata are scarcest, those that hold a rare stratum first.

    Groups of about the same size come in random order, so that repeats differ.
    """
    holders = np.count_nonzero(contents, axis=0)[_rarest_held(contents)]
    bulk = contents.max(axis=1) * random.uniform(1, 3, len(contents))
    filled = np.zeros((folds, contents.shape[1]))
    placed = np.empty(len(contents), dtype=np.int64)
    for count, group in enumerate(np.lexsort((-bulk, holders))):
        fold = count if count < folds else (filled @ (contents[group] + 1e-9)).argmin()
        filled[fold] += contents[group]
        placed[group] = fold
    return placed


def _dense(codes: Ints | None) -> Ints | None:
    return None if codes is None else (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
