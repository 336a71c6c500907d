"""A table as models see it, and their predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.splits.folds import Units

MAX_LEVELS = 250


@dataclass(frozen=True)
class Shape:
    """What the cost of a fit depends on."""

    rows: int
    features: int
    numbers: int
    indicators: int
    """The 0/1 columns for categories and for missing numbers."""
    incomplete: bool = False
    """Whether any number is missing."""
    merges_rare_levels: bool = False
    """Whether a category has more than `MAX_LEVELS` levels."""


@dataclass(frozen=True)
class Features:
    """The table's feature columns, with nothing yet learned from them."""

    columns: Floats
    """(features, rows): numbers, with NaN where missing, or a category's codes."""
    levels: Ints
    """(features,): each category's number of levels, counting "missing", and 0 for a number."""
    frame: Callable[[Ints], Any] | None = None
    """Gives these rows of the user's own columns, as a polars frame."""
    taken_from: "tuple[Features, Ints] | None" = None
    """If these are a subset of rows: the original features, and the rows' indices in them."""

    @cached_property
    def cache(self) -> dict[object, Any]:
        """Where a learner keeps its converted frame, for every subset of these rows to reuse."""
        return {}

    @property
    def source(self) -> "tuple[Features, Ints]":
        return self.taken_from or (self, np.arange(self.columns.shape[1]))

    @cached_property
    def incomplete(self) -> Bools:
        with np.errstate(all="ignore"):
            return np.asarray(~np.isfinite(np.vecdot(self.columns, self.columns)))

    @cached_property
    def shape(self) -> Shape:
        (features, rows), gaps = self.columns.shape, int(self.incomplete.sum())
        indicators = int(np.minimum(self.levels, MAX_LEVELS + 1).sum()) + gaps
        merges = bool(self.levels.max() > MAX_LEVELS)
        return Shape(rows, features, int((self.levels == 0).sum()), indicators, gaps > 0, merges)

    def take(self, rows: Ints) -> "Features":
        frame = self.frame
        taken = None if frame is None else lambda inner: frame(rows[inner])
        source = (self.source[0], self.source[1][rows]) if self.taken_from else (self, rows)
        return Features(self.columns.take(rows, axis=1), self.levels, taken, source)

    def shuffled(self, features: Ints, order: Ints) -> "Features":
        """For importance: a copy of the rows for each of these features, with that one reordered.

        A short `order` copies only the first rows, and may give them values from any of the rest.
        """
        copies = np.repeat(self.columns[:, None, : order.size], features.size, axis=1)
        copies[features, np.arange(features.size)] = self.columns[features][:, order]

        def frame(wanted: Ints) -> Any:
            whole, (copy, rows) = self.as_given(), np.divmod(wanted, order.size)
            moved, donors = features[copy], order[rows]
            return whole[rows].with_columns(
                whole.to_series(each).gather(np.where(moved == each, donors, rows))
                for each in features.tolist()
            )

        return Features(copies.reshape(len(copies), -1), self.levels, self.frame and frame)

    def altered(self, columns: Floats, given: Callable[[Ints], list[Any]]) -> "Features":
        """The features with new `columns`. `given` makes rows of the changed ones, as series."""
        frame = self.frame
        altered = None if frame is None else lambda rows: frame(rows).with_columns(given(rows))
        return Features(columns, self.levels, altered)

    def as_given(self) -> Any:
        """(rows, features), unprepared: the user's frame if there is one, or else an array."""
        return self.frame(np.arange(self.columns.shape[1])) if self.frame else self.columns.T


@dataclass(frozen=True)
class LearningProblem:
    """The features, the target, and the rows' groups, strata or times."""

    features: Features
    target: Array
    """Numbers, or the codes of classes."""
    units: Units
    classes: int = 0
    """The number of classes; 0 for regression."""
    positive: int = 1
    """With two classes, the code of the one that metrics call positive."""
    origin: Ints | None = None
    """Each row's index in the original problem. It is kept only if a metric reads the table."""
    labels: Sequence[Any] = ()
    """The classes as the table spells them."""

    @cached_property
    def cache(self) -> dict[str, Any]:
        """Where a learner's fast route keeps what it has worked out, for the next batch."""
        return {}

    def take(self, rows: Ints) -> "LearningProblem":
        features, units = self.features.take(rows), self.units.take(rows)
        origin = None if self.origin is None else self.origin[rows]
        return replace(
            self, features=features, target=self.target[rows], units=units, origin=origin
        )

    def narrowed(self, columns: tuple[int, ...]) -> "LearningProblem":
        """The problem with only these features. The latest is cached, and so is its own `cache`."""
        if self.cache.get("narrowed to") != columns:
            places = list(columns)
            features = Features(self.features.columns[places], self.features.levels[places])
            self.cache.update(
                {"narrowed to": columns, "narrowed": replace(self, features=features)}
            )
        return cast(LearningProblem, self.cache["narrowed"])

    def scored_by(self, metrics: Sequence[Metric]) -> "LearningProblem":
        """The problem with its `origin` set, if any of these metrics reads the table."""
        needed = any(each.scorer for each in metrics)
        return replace(self, origin=np.arange(self.target.size)) if needed else self

    def rows_of(self, made: "Prediction") -> Ints:
        """The `origin` of the rows predicted, which by default are all of them."""
        assert self.origin is not None
        return self.origin if made.rows is None else made.rows

    def with_target(self, target: Array) -> "LearningProblem":
        """The same rows with their targets rearranged, which the strata then follow."""
        return replace(self, target=target, units=self.units.restratified(target))


@dataclass(frozen=True)
class Prediction:
    """Predictions, as (…, rows). Any leading axes are for candidates and folds."""

    values: Array
    """Numbers, or the codes of classes."""
    probabilities: Floats | None = None
    """(…, classes, rows). If the learner gives no probabilities, these only rank the rows."""
    rows: Ints | None = None
    """(…, rows): the problem's `origin` of each value, if it has one and these are a subset."""
    margins: Floats | None = None
    """(…, classes, rows). If there are any, they rank the rows instead of the probabilities."""

    def read_by(self, metric: Metric) -> Array:
        if metric.reads in ("value", "label"):
            return self.values
        assert self.probabilities is not None
        by_margin = metric.reads == "score" and self.margins is not None
        return cast(Floats, self.margins) if by_margin else self.probabilities

    def map(self, change: Callable[[Array], Array]) -> "Prediction":
        """With the same change made to each of its arrays."""
        return Prediction(**{name: change(it) for name, it in vars(self).items() if it is not None})

    def __getitem__(self, leading: int | slice | tuple[int | slice | None, ...]) -> "Prediction":
        return self.map(lambda array: array[leading])

    def put(self, leading: tuple[int, ...], made: "Prediction") -> None:
        """Stores one model's predictions at this leading index, before the fold's padding."""
        self.values[leading][: made.values.size] = made.values
        if self.probabilities is not None:
            self.probabilities[leading][:, : made.values.size] = made.probabilities
        if self.margins is not None:
            ranks = made.probabilities if made.margins is None else made.margins
            self.margins[leading][:, : made.values.size] = ranks

    def take(self, rows: Ints) -> "Prediction":
        """The predictions of these rows. A 2-D `rows` adds an axis before the classes."""

        def taken(array: Array) -> Array:
            found = array.take(rows, axis=-1, mode="clip")
            return (
                np.moveaxis(found, -1 - rows.ndim, -2) if array.ndim > self.values.ndim else found
            )

        return self.map(taken)
