"""Reads an evaluation log, long or wide, as samples of each model on each item."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from restrap.analysis.resampling.design import missing_values, segment_rows
from restrap.analysis.specs import listed
from restrap.core.arrays import Bools, Floats, Ints
from restrap.errors import InputError, LimitError
from restrap.kinds.leaderboard.grades import read_scores
from restrap.records import Notice, Segment
from restrap.tables.columns import (
    codes,
    is_complete,
    joint_codes,
    one_row_each,
    plain,
    rows_of_each,
    select,
)
from restrap.tables.outline import Outline

MAX_CELLS = 30_000_000
"""Models times items."""
FEWEST_LABELS = 5

_MOST_GRADES = 11
# A run has a set number of samples if this share of the items has it, among at least so many.
_STEADY_SHARE, _FEWEST_STEADY = 0.8, 10
_COLLECTION = re.compile(r"(?i)(task|benchmark|data_?set|subset|subject|suite)([ _]?(name|id))?")


@dataclass(frozen=True)
class LogColumns:
    """A wide table has no `model`, and a column of `scores` for each model."""

    model: str | None
    item: str | None
    scores: Sequence[str]
    task: str | None
    cluster: str | None
    by: Sequence[str]
    human: str | None
    within: Sequence[str] = ()
    """Columns that the spec leaves out, and within whose values the items are numbered."""

    @property
    def of_items(self) -> list[str]:
        """Those that tell items apart. An item's number may start again in each task."""
        named = (self.task, self.cluster, self.item)
        return [*self.by, *self.within, *(name for name in named if name is not None)]


@dataclass(frozen=True)
class Samples:
    """Arrays with a place for each score in the log. One that is missing is NaN."""

    model: Ints
    item: Ints
    score: Floats
    human: Floats | None

    def take(self, kept: Ints | Bools) -> "Samples":
        human = None if self.human is None else self.human[kept]
        return Samples(self.model[kept], self.item[kept], self.score[kept], human)


class Log:
    """Models are in the order of their names, and items in the order in which they first appear."""

    def __init__(self, outline: Outline, columns: LogColumns, *, higher: bool, drop: bool) -> None:
        assert outline.table is not None
        self.columns, self.higher, self._drop, self._whole = columns, higher, drop, outline.table
        self._keys = [*listed(columns.model), *columns.of_items]
        complete = is_complete(outline.table, self._keys)
        self.table = outline.table if complete.all() else outline.table.filter(complete)
        if not self.table.height:
            gaps = missing_values(outline.table, self._keys)
            raise InputError(f"No row is left to use. {gaps[0].message if gaps else ''}".strip())
        if columns.model is None:
            self.names, self._models = list(columns.scores), np.zeros(1, dtype=np.int64)
        else:
            self._models, levels = codes(self.table.get_column(columns.model))
            self.names = list(map(str, levels))
        self.first_in_table = int(self._models[0])
        self.columns = replace(columns, within=list(self._collections()))

    def _collections(self) -> Iterator[str]:
        """Columns such as `benchmark` that part rows which would pass for one item's samples."""
        table, taken = self.table, {*self._keys, *self.columns.scores}
        for name in table.columns if self.columns.item is not None else ():
            if name not in taken and _COLLECTION.fullmatch(name):
                collection = joint_codes([table.get_column(name)], table.height)
                items = joint_codes(map(table.get_column, self.columns.of_items), table.height)
                # Some logs name each model's own run like this.
                model = np.broadcast_to(self._models, collection.shape)
                shared = self.columns.model is None or _varies_within(model, collection)
                if shared and _varies_within(collection, items):
                    yield name

    @cached_property
    def row_items(self) -> Ints:
        """Each row's item, before any is left out."""
        if self.columns.item is None:
            return np.arange(self.table.height)
        return codes_as_seen([*map(self.table.get_column, self.columns.of_items)])

    @cached_property
    def _all_samples(self) -> Samples:
        columns, table, items = self.columns, self.table, self.row_items
        if (cells := len(self.names) * (int(items.max()) + 1)) > MAX_CELLS:
            raise LimitError(
                f"{len(self.names):,} models on {items.max() + 1:,} items make {cells:,} scores; "
                f"the limit is {MAX_CELLS:,}. Do the models share their items?"
            )
        scores = np.concatenate([read_scores(table.get_column(it)) for it in columns.scores])
        if columns.model is None:
            models = np.arange(len(self.names)).repeat(table.height)
            return Samples(models, np.tile(items, len(self.names)), scores, None)
        human = None if columns.human is None else read_scores(table.get_column(columns.human))
        return Samples(self._models, items, scores, human)

    @cached_property
    def _answered(self) -> Bools:
        """(models, items), before any is left out."""
        found = self._all_samples
        answered = np.zeros((len(self.names), int(self.row_items.max()) + 1), dtype=bool)
        known = ~np.isnan(found.score)
        answered.ravel()[(found.model * answered.shape[1] + found.item)[known]] = True
        return answered

    @cached_property
    def _kept_items(self) -> Bools:
        return np.asarray(self._answered.all(axis=0) if self._drop else self._answered.any(axis=0))

    @cached_property
    def _kept_samples(self) -> Bools:
        found = self._all_samples
        kept = self._kept_items[found.item]
        return kept & ~np.isnan(found.score) if self._drop else kept

    @cached_property
    def samples(self) -> Samples:
        """With the items that are kept numbered anew."""
        if self._kept_samples.all():
            return self._all_samples
        found = self._all_samples.take(self._kept_samples)
        items = (np.cumsum(self._kept_items) - 1)[found.item]
        return Samples(found.model, items, found.score, found.human)

    @property
    def rows_used(self) -> int:
        return int(self._kept_samples.reshape(-1, self.table.height).any(axis=0).sum())

    @cached_property
    def item_rows(self) -> Ints:
        """A row of `table` for each item that is kept."""
        return one_row_each(self.row_items)[self._kept_items]

    def of_items(self, name: str) -> pl.Series:
        return self.table.get_column(name)[self.item_rows]

    @cached_property
    def segments(self) -> list[tuple[Segment | None, Ints]]:
        """Each segment with the items that it keeps. One that keeps none must still stop a gate."""
        by, kept = self.columns.by, self._kept_items
        places = np.cumsum(kept) - 1
        if not by:
            return [(None, places[kept])]
        found = segment_rows(select(self.table, by)[one_row_each(self.row_items)], by)
        return [(segment, places[items][kept[items]]) for segment, items in found]

    def averaged(self, values: Floats) -> Floats:
        """(models, items): the mean of each one's samples, with `worst` for what is missing."""
        if not self.gaps.any():
            return self.by_cell(values) / self.counts
        sums = self.by_cell(np.where(np.isnan(values), self.worst, values))
        sums += self.worst * (self.counts - self._rows)
        return np.where(self.counts > 0, sums / np.maximum(self.counts, 1), self.worst)

    def by_cell(self, values: Floats | Bools | None = None) -> Floats:
        """(models, items): the sum over the samples of each, or with no values their number."""
        shape = (len(self.names), self.item_rows.size)
        return np.bincount(self.cells, values, shape[0] * shape[1]).reshape(shape).astype(float)

    @cached_property
    def cells(self) -> Ints:
        return self.samples.model * self.item_rows.size + self.samples.item

    @cached_property
    def _rows(self) -> Floats:
        return self.by_cell()

    @cached_property
    def counts(self) -> Floats:
        """(models, items): the number of samples, with any whose rows are gone from the log."""
        if self._drop or not _uneven(self._rows):
            return self._rows
        columns, counts = self.columns, self._rows.copy()
        parts = (*columns.by, *columns.within, *listed(columns.task))
        for items in rows_of_each(joint_codes(map(self.of_items, parts), self.item_rows.size)):
            counts[:, items] = _planned_samples(counts[:, items])
        return counts

    @cached_property
    def gaps(self) -> Bools:
        """(models, items): where the item, or any sample of it, has no score."""
        blank = np.isnan(self.samples.score)
        absent = (self._rows == 0) | (self._rows < self.counts)
        return np.asarray(absent | (self.by_cell(blank) > 0) if blank.any() else absent)

    @cached_property
    def _trusted(self) -> Floats:
        """The known scores on the scale that the result has."""
        values = self.samples.score if self.samples.human is None else self.samples.human
        return values[~np.isnan(values)]

    @cached_property
    def _range(self) -> tuple[float, float]:
        return float(self._trusted.min()), float(self._trusted.max())

    @cached_property
    def _is_rate(self) -> bool:
        """Whether the scores run from 0 to 1, and are often at one end."""
        values, (low, high) = self._trusted, self._range
        return low >= 0 and high in (0, 1) and bool(np.mean((values == 0) | (values == 1)) >= 0.25)

    @cached_property
    def grades(self) -> tuple[float, float] | None:
        """The range of the scores, if they are passes and failures or a few whole grades."""
        if self._is_rate:
            return 0.0, 1.0
        values, (low, high) = self._trusted, self._range
        some = values[:: values.size // 1000 + 1]
        if low == high or (some % 1).any() or np.unique(values).size > _MOST_GRADES:
            return None
        return (min(low, self.worst), high) if self.gaps.any() else (low, high)

    @property
    def least(self) -> float:
        """The lowest mean that is possible."""
        return 0.0 if self._range[0] >= 0 else -np.inf

    @property
    def worst(self) -> float:
        """What a missing score counts as."""
        if self.higher:
            return min(self._range[0], 0.0)
        return 1.0 if self._is_rate else self._range[1]

    @property
    def has_floor(self) -> bool:
        """Whether no true score can be worse than `worst`."""
        return self.least == 0 if self.higher else self._is_rate

    def check(self, pass_at: Sequence[int]) -> None:
        self._check_items()
        if self.samples.human is not None:
            self._check_labels(self.samples.human)
        if pass_at:
            self._check_passes(max(pass_at))

    def _check_items(self) -> None:
        answered, columns = self._answered, self.columns
        if np.count_nonzero(has_scores := answered.any(axis=1)) < 2:
            blank = f" for {self.names[has_scores.argmin()][:100]!r}" if has_scores.any() else ""
            field = "models" if columns.model is None else "score"
            raise InputError(f"every score is missing{blank}.", field=field)
        if columns.cluster is not None and columns.item is not None and not answered.all():
            others = replace(columns, cluster=None).of_items
            whole = joint_codes(map(self.table.get_column, others), self.table.height)
            if whole.max() + 1 < 0.9 * answered.shape[1] and answered.mean() < 0.9:
                raise InputError(
                    f"the rows of one item have different values of {columns.cluster!r} for "
                    "different models. A cluster must hold whole items.",
                    field="cluster",
                )
        if (apart := has_scores & ~_linked_to_first(answered)).any():
            ours, theirs = (self.names[each.argmax()][:100] for each in (has_scores, apart))
            keys = " and ".join(map(repr, dict.fromkeys(columns.of_items)))
            hint = f" Do all the models give an item the same {keys}?" if columns.model else ""
            raise InputError(
                f"{ours!r} has no shared items with {theirs!r}, even through other models, so they "
                f"cannot be compared.{hint}",
                field="item" if columns.model else "models",
            )
        if not self._kept_items.any():
            fewest = self.names[answered.sum(axis=1).argmin()]
            raise InputError(
                f"there are no shared items: none has a score from every model. {fewest[:100]!r} "
                "has the fewest.",
                field="missing",
            )

    def _check_labels(self, human: Floats) -> None:
        usable = ~np.isnan(human) & ~np.isnan(self.samples.score)
        labels = np.bincount(self.samples.model[usable], minlength=len(self.names))
        if labels.min() < FEWEST_LABELS:
            raise InputError(
                f"{self.names[labels.argmin()][:100]!r} has {labels.min()} rows with a trusted "
                f"score. A judge's bias differs from model to model, so each needs {FEWEST_LABELS} "
                "at the very least.",
                field="human",
            )

    def _check_passes(self, k: int) -> None:
        if (other := self._trusted[(self._trusted != 0) & (self._trusted != 1)]).size:
            problem = f"pass@k needs scores of 0 or 1, and one is {other[0]:g}."
            raise InputError(problem, field="pass_at")
        if (short := np.argwhere((self.counts > 0) & (self.counts < k))).size:
            model, item = short[0]
            named = self.columns.item
            which = f"the item {plain(self.of_items(named))[item]!r:.100}" if named else "a row"
            raise InputError(
                f"pass@{k} needs {k} samples of each item, and {self.names[model][:100]!r} has "
                f"{self.counts[model, item]:.0f} of {which}.",
                field="pass_at",
            )

    def notices(self) -> Iterator[Notice]:
        yield from missing_values(self._whole, self._keys)
        for name in self.columns.within:
            message = (
                f"Items recur under several values of {name!r}, and count as different items "
                "there. To give each value the same weight, set `task`."
            )
            yield Notice(code="items_within", message=message)
        if lost := np.count_nonzero(~self._kept_items):
            why = "some model has" if self._drop else "every model has"
            message = f"{lost:,} items are left out, since {why} no score for them."
            yield Notice(code="missing_values", message=message)
        if self.gaps.any():
            yield Notice(code="missing_values", message=self._about_gaps)
        if _uneven(self.counts):
            message = (
                "Models have different numbers of rows for the same item, and each item's rows are "
                "averaged. If items are numbered within tasks, set `task`. If a sample failed, "
                "keep its row with no score, so that it counts."
            )
            yield Notice(code="uneven_samples", message=message)

    @property
    def _about_gaps(self) -> str:
        counts = self.gaps.sum(axis=1)
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        named = [f"{counts[at]:,} for {self.names[at][:100]!r}" for at in order[:5]]
        more = f", and some for {order.size - 5:,} more models" if order.size > 5 else ""
        policy = f"A missing score counts as {self.worst:g}"
        if lost := int((self.counts - self._rows).sum()):
            policy = f"Runs lack the rows of {lost:,} of their usual samples. {policy}"
        if not self.has_floor:
            policy += ", the worst in the table, and a model ranks after those that answered more"
        return (
            f"Items with a missing score: {', '.join(named)}{more}. {policy}. To leave such items "
            'out for every model, set `missing: "drop"`.'
        )


def _uneven(counts: Floats) -> bool:
    """Whether the models that have an item differ in its number of samples."""
    return bool(((counts > 0) & (counts < counts.max(axis=0))).any())


def _varies_within(values: Ints, groups: Ints) -> bool:
    return bool((values != values[one_row_each(groups)][groups]).any())


def codes_as_seen(columns: Sequence[pl.Series]) -> Ints:
    """Numbers the distinct combinations of these columns in the order that they first appear."""
    found = joint_codes(columns, len(columns[0]))
    from_the_end = one_row_each(found[::-1])
    return np.argsort(np.argsort(-from_the_end))[found]


def _planned_samples(rows: Floats) -> Floats:
    """(models, items): the samples that were drawn, given the `rows` that one task's log kept.

    A run draws the same number for every item. A model with no steady number is taken to have drawn
    the least of the others' that covers its rows. Rows count as lost only from an item for which
    another model has that many, so items may differ in their numbers.
    """
    if rows.shape[1] < _FEWEST_STEADY:
        return rows
    most, usual = rows.max(axis=1, keepdims=True), np.median(rows, axis=1, keepdims=True)
    constant = ((rows == most) | (rows == 0)).all(axis=1, keepdims=True)
    usual = np.where(constant, most, usual)
    steady = (np.mean(rows == usual, axis=1, keepdims=True) >= _STEADY_SHARE) & (usual > 0)
    known = np.unique(usual[steady])
    planned = np.where(steady | constant, usual, np.append(known, 0)[np.searchsorted(known, most)])
    return np.where((rows > 0) & (planned <= rows.max(axis=0)), np.maximum(rows, planned), rows)


def _linked_to_first(answered: Bools) -> Bools:
    """The models that a chain of shared items joins to the first one with any."""
    linked = np.zeros(len(answered), dtype=bool)
    seen, new = np.zeros(answered.shape[1], dtype=bool), answered[answered.any(axis=1).argmax()]
    while new.any():
        joined = answered[:, new].any(axis=1) & ~linked
        linked, seen = linked | joined, seen | new
        new = answered[joined].any(axis=0) & ~seen
    return linked
