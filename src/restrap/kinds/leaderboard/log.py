"""Reads an evaluation log, long or wide, as samples of each model on each item."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from restrap.analysis.column_names import is_run_name
from restrap.analysis.resampling.design import first_rows, missing_values, segment_rows, stray_keys
from restrap.analysis.specs import listed
from restrap.analysis.unit_columns import count_distinct
from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.dependence import SURE, clustering, sample_rows
from restrap.errors import InputError, LimitError
from restrap.kinds.leaderboard.grades import read_scores
from restrap.kinds.leaderboard.lost_samples import SAMPLE_NUMBER, by_numbering, by_steady_runs
from restrap.records import Segment
from restrap.tables.columns import codes, complete_rows, joint_codes, one_row_each, select, unnamed
from restrap.tables.outline import Outline

MAX_CELLS = 30_000_000
"""The most models times items."""

_MOST_GRADES = 11
_SHORTER, _NEARLY_ALL = 0.8, 0.9
COLLECTION = re.compile(r"(?i)(task|benchmark|data_?set|subset|subject|suite)([ _]?(name|id))?")


@dataclass(frozen=True)
class LogColumns:
    """The columns of a log, by role. A wide table has no `model`, and `scores` for each model."""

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
        """The columns that tell items apart. An item's number may start again in each task."""
        named = (self.task, self.cluster, self.item)
        return [*self.by, *self.within, *(name for name in named if name is not None)]


@dataclass(frozen=True)
class Samples:
    """The log in long form. Arrays are (samples,), and a missing score is NaN."""

    model: Ints
    item: Ints
    score: Floats
    human: Floats | None

    def take(self, kept: Ints | Bools) -> "Samples":
        human = None if self.human is None else self.human[kept]
        return Samples(self.model[kept], self.item[kept], self.score[kept], human)


class Log:
    """An evaluation log. Models are sorted by name, and items come as they first appear."""

    def __init__(self, outline: Outline, columns: LogColumns, *, higher: bool, drop: bool) -> None:
        assert outline.table is not None
        self.columns, self.higher, self.drop = columns, higher, drop
        self.keys = [*listed(columns.model), *columns.of_items]
        self.whole = _with_keys_filled(outline.table, columns)
        named = [*listed(columns.model), *listed(columns.task), *listed(columns.item)]
        answers = [] if drop else columns.scores
        self.required = [*named, *stray_keys(self.whole, columns.by, columns.cluster, answers)]
        self.table = complete_rows(self.whole, self.required)
        if not self.table.height:
            gaps = missing_values(self.whole, self.required)
            raise InputError(f"No row is left to use. {gaps[0].message if gaps else ''}".strip())
        if columns.model is None:
            self.names, self._models = list(columns.scores), np.zeros(1, dtype=np.int64)
        else:
            self._models, levels = codes(self.table.get_column(columns.model))
            self.names = list(map(str, levels))
        self.first_in_table = int(self._models[0])
        self.columns = replace(columns, within=list(self._collections()))

    def _collections(self) -> Iterator[str]:
        """Columns such as `benchmark`, under whose values one item number means different items."""
        table, columns = self.table, self.columns
        others = [it for it in table.columns if it not in {*self.keys, *columns.scores}]
        if columns.item is None or not others:
            return
        items = joint_codes(map(table.get_column, columns.of_items), table.height)
        sizes, models = np.bincount(items), np.broadcast_to(self._models, items.shape)
        repeated = sizes.max() > (len(self.names) if columns.model else 1)
        uneven = repeated and np.mean(sizes < sizes.max()) > 1 - _SHORTER
        for name in others:
            named = COLLECTION.fullmatch(name)
            if not (named or (uneven and _may_hold_collections(table.get_column(name)))):
                continue
            collection = joint_codes([table.get_column(name)], table.height)
            # Some logs name each model's own run like this.
            shared = columns.model is None or _varies_within(models, collection)
            recur = shared and _varies_within(collection, items)
            if recur and (named or self._restarts_under(collection, items, models)):
                yield name

    def _restarts_under(self, collection: Ints, items: Ints, models: Ints) -> bool:
        """Whether every model numbers each collection's items from the first, to unequal ends.

        If the ends were equal, averaging an item's rows would give each the same weight anyway.
        If one number's scores agree, it is one item, and some pass over the items was cut short.
        """
        column = self.table.get_column(self.columns.item or "")
        ranks = codes(column)[0] if column.dtype.is_numeric() else codes_as_seen([column])
        cells = joint_codes([pl.Series(ranks)], ranks.size, within=collection)
        rows = one_row_each(cells)
        owners, sizes = collection[rows], np.bincount(collection[rows])
        ends = ranks[rows][sizes.cumsum() - 1] + 1
        if sizes.min() > _SHORTER * sizes.max() or (sizes < _NEARLY_ALL * ends).any():
            return False
        answered = joint_codes([pl.Series(models)], ranks.size, within=cells).max() + 1
        if answered < _NEARLY_ALL * rows.size * (models.max() + 1):
            return False
        scores = np.nan_to_num(read_scores(self.table.get_column(self.columns.scores[0])))
        means = np.bincount(cells, scores) / np.bincount(cells)
        residuals = means - (np.bincount(owners, means) / sizes)[owners]
        return clustering(residuals, items[rows])[0] < SURE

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
    def answered(self) -> Bools:
        """(models, items): whether there is any score, before any item is left out."""
        found = self._all_samples
        answered = np.zeros((len(self.names), int(self.row_items.max()) + 1), dtype=bool)
        known = ~np.isnan(found.score)
        answered.ravel()[(found.model * answered.shape[1] + found.item)[known]] = True
        return answered

    @cached_property
    def kept_items(self) -> Bools:
        return np.asarray(self.answered.all(axis=0) if self.drop else self.answered.any(axis=0))

    @cached_property
    def _kept_samples(self) -> Bools:
        found = self._all_samples
        kept = self.kept_items[found.item]
        return kept & ~np.isnan(found.score) if self.drop else kept

    @cached_property
    def samples(self) -> Samples:
        """The samples of the items that are kept, with those items renumbered from 0."""
        if self._kept_samples.all():
            return self._all_samples
        found = self._all_samples.take(self._kept_samples)
        return replace(found, item=(np.cumsum(self.kept_items) - 1)[found.item])

    @property
    def rows_used(self) -> int:
        return int(self._kept_samples.reshape(-1, self.table.height).any(axis=0).sum())

    @cached_property
    def item_rows(self) -> Ints:
        """A row of `table` for each item that is kept."""
        return one_row_each(self.row_items)[self.kept_items]

    def of_items(self, name: str) -> pl.Series:
        return self.table.get_column(name)[self.item_rows]

    def of_samples(self, name: str) -> Ints:
        """The code of each sample's value in this column."""
        return self.by_sample(joint_codes([self.table.get_column(name)], self.table.height))

    def by_sample(self, by_row: Ints) -> Ints:
        return np.resize(by_row, self._kept_samples.size)[self._kept_samples]

    @cached_property
    def segments(self) -> list[tuple[Segment | None, Ints]]:
        """Each segment with the items that it keeps. One that keeps none must still stop a gate."""
        by, kept = self.columns.by, self.kept_items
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
        sums += self.worst * (self.counts - self.rows)
        return np.where(self.counts > 0, sums / np.maximum(self.counts, 1), self.worst)

    def by_cell(self, values: Floats | Bools | None = None) -> Floats:
        """(models, items): the sum over the samples of each, or with no values their number."""
        shape = (len(self.names), self.item_rows.size)
        return np.bincount(self.cells, values, shape[0] * shape[1]).reshape(shape).astype(float)

    @cached_property
    def cells(self) -> Ints:
        return self.samples.model * self.item_rows.size + self.samples.item

    @cached_property
    def rows(self) -> Floats:
        """(models, items): the number of samples that the log has."""
        return self.by_cell()

    @cached_property
    def counts(self) -> Floats:
        """(models, items): the number of samples, with any whose rows are gone from the log."""
        columns = self.columns
        if self.drop or (self.rows[self.rows > 0] == self.rows.max()).all():
            return self.rows
        parts = (*columns.by, *columns.within, *listed(columns.task))
        tasks = joint_codes(map(self.of_items, parts), self.item_rows.size)
        counts = by_steady_runs(self.rows, tasks)
        others = set(self.table.columns) - {*self.keys, *columns.scores}
        for name in filter(SAMPLE_NUMBER.fullmatch, others):
            numbers = self.of_samples(name)
            counts = np.maximum(counts, by_numbering(self.rows, tasks, self.cells, numbers))
        return counts

    @cached_property
    def gaps(self) -> Bools:
        """(models, items): where the item, or any sample of it, has no score."""
        blank = np.isnan(self.samples.score)
        absent = (self.rows == 0) | (self.rows < self.counts)
        return np.asarray(absent | (self.by_cell(blank) > 0) if blank.any() else absent)

    @cached_property
    def trusted(self) -> Floats:
        """The known scores on the scale that the result has."""
        values = self.samples.score if self.samples.human is None else self.samples.human
        return values[~np.isnan(values)]

    @cached_property
    def _range(self) -> tuple[float, float]:
        return float(self.trusted.min()), float(self.trusted.max())

    @cached_property
    def _is_rate(self) -> bool:
        """Whether the scores run from 0 to 1, and are often at one end."""
        values, (low, high) = self.trusted, self._range
        return low >= 0 and high in (0, 1) and bool(np.mean((values == 0) | (values == 1)) >= 0.25)

    @cached_property
    def grades(self) -> tuple[float, float] | None:
        """The range of the scores, if they are passes and failures or a few whole grades."""
        if self._is_rate:
            return 0.0, 1.0
        values, (low, high) = self.trusted, self._range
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


def _with_keys_filled(table: pl.DataFrame, columns: LogColumns) -> pl.DataFrame:
    """A failed call may be logged with no task, segment or cluster. It takes those of its item.

    If every model lacks the value, the item is another that has the same number.
    """
    for name in (*columns.by, *listed(columns.task), *listed(columns.cluster)):
        if columns.model and columns.item and table.get_column(name).has_nulls():
            roles = {"key": name, "item": columns.item, "model": columns.model}
            own = pl.DataFrame({role: unnamed(table, it) for role, it in roles.items()})
            key, model = pl.col("key"), pl.col("model")
            is_lapse = model.filter(key.is_null()).n_unique() < model.n_unique()
            known = key.drop_nulls()
            only = pl.when(is_lapse & (known.n_unique() == 1)).then(known.first()).over("item")
            table = table.with_columns(own.select(key.fill_null(only)).to_series().alias(name))
    return table


def _may_hold_collections(column: pl.Series) -> bool:
    if SAMPLE_NUMBER.fullmatch(column.name) or is_run_name(column.name):
        return False
    rows = sample_rows(len(column))
    return count_distinct(column, rows) <= rows.size / 10


def _varies_within(values: Ints, groups: Ints) -> bool:
    return bool((values != values[one_row_each(groups)][groups]).any())


def codes_as_seen(columns: Sequence[pl.Series]) -> Ints:
    """Numbers the distinct combinations of these columns in the order that they first appear."""
    found = joint_codes(columns, len(columns[0]))
    return np.argsort(np.argsort(first_rows(found)))[found]
