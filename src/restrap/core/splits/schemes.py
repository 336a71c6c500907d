"""The splits. Folds are numbered, and each depends on the seed and its number alone."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from restrap.core.arrays import Ints
from restrap.core.splits.dealing import deal, shuffled_share
from restrap.core.splits.folds import Folds, Units
from restrap.core.streams import stream


class Split(ABC):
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
    """Each row in turn, or each group."""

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
        edges = np.array([self.edges(units, number) for number in numbers]).T[..., None]
        trained = (units.times >= edges[0]) & (units.times < edges[1])
        if units.known_at is not None:
            trained &= units.known_at < edges[2]
        return Folds.masked((units.times >= edges[2]) & (units.times < edges[3]), trained)

    def edges(self, units: Units, number: int) -> tuple[int, int, int, int]:
        """The start and stop of training, then of testing, as ranks of time values."""
        assert units.times is not None
        start = int(units.times.max()) + 1 - (self.folds - number) * self.test_size
        stop = start - units.gap
        return max(stop - (self.window or stop), 0), stop, start, start + self.test_size


def inner_split(units: Units, folds: int = 5) -> Split:
    """How to split training rows again, for tuning: by the same groups, or forward in time."""
    if units.times is None:
        return KFold(min(folds, units.count))
    usable = int(units.times.max()) + 1 - units.gap
    folds = min(folds, usable - 1)
    return Forward(folds, usable // max(folds + 1, 1))


def _members(folds: Ints) -> list[Ints]:
    order = np.argsort(folds.astype(np.min_scalar_type(folds.max())), kind="stable")
    return np.split(order, np.cumsum(np.bincount(folds))[:-1])
