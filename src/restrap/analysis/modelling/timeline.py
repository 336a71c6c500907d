"""Puts a table's rows in time order."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from restrap.analysis.column_names import is_time_name
from restrap.analysis.periods import sort_key
from restrap.analysis.specs import Prepare, listed
from restrap.analysis.time_columns import date_columns
from restrap.core.arrays import Ints
from restrap.errors import InputError
from restrap.tables.columns import Level, joint_codes, one_row_each, plain, select
from restrap.tables.outline import DATE_FORMAT, Outline

# With more distinct times a row than this, ties are accidents rather than a second series.
_PANEL_SHARE = 0.75

Time = str | list[str] | None


def time_columns(outline: Outline, prepare: Prepare, time: Time, field: str) -> list[str]:
    """The columns that give the time. With none, it is each row's place in its series."""
    if time is not None:
        for name in listed(time):
            outline.require(name, "number", "date", "datetime", "text", field=field)
        return listed(time)
    dates = [name for name, kind in outline.types.items() if kind in ("date", "datetime")]
    if ordered := [name for name in listed(prepare.order_by) if name not in listed(prepare.per)]:
        # What is sorted by before a date, such as a shop's number, is not part of the time.
        # Nor is text after it, such as a ticker, unless it is the month of that year.
        dates += _dated_text(outline, ordered)
        first, *later = ordered[next((at for at, name in enumerate(ordered) if name in dates), 0) :]
        parts = (name for name in later if outline.types[name] != "text" or is_time_name(name))
        return [first, *parts]
    outline.refuse_doubts(outline.in_doubt(DATE_FORMAT), field=field)
    dates = [name for name in dates if name not in prepare.derive]
    if len(dates) > 1:
        raise InputError(f"say which column is the time: {dates[0]!r} or another.", field=field)
    return dates or _dated_text(outline, outline.types)[:1]


def _dated_text(outline: Outline, names: Iterable[str]) -> list[str]:
    texts = [name for name in names if outline.types[name] == "text"]
    return date_columns(select(outline.table, texts)) if texts and outline.table is not None else []


def ranks_of(columns: list[pl.Series], field: str) -> Ints:
    """Each row's rank in the time that these columns tell together, such as a year and a month."""
    keys = [sort_key(each, field, leading=each is columns[0]) for each in columns]
    first = columns[0]
    if keys[0].dtype == pl.String:
        raise InputError(
            f"column {first.name!r} is text such as {first[0][:50]!r}, which does not sort into "
            "time order. Use numbers, or dates written as 2024-01-31.",
            field=field,
        )
    return joint_codes(keys, len(first))


@dataclass(frozen=True)
class Timeline:
    """Where each row stands in time, and which series it belongs to."""

    ranks: Ints
    """Each row's rank among the distinct time values."""
    series: Ints
    """Which value of `prepare.per` each row has."""
    columns: list[pl.Series]
    """The columns that tell the time, if any."""

    @classmethod
    def of(cls, table: pl.DataFrame, prepare: Prepare, time: Time, field: str) -> Self:
        columns = list(map(table.get_column, time_columns(Outline.of(table), prepare, time, field)))
        series = joint_codes(map(table.get_column, listed(prepare.per)), table.height)
        if not columns:
            order, sizes = np.argsort(series, kind="stable"), np.bincount(series)
            return cls(np.argsort(order) - (np.cumsum(sizes) - sizes)[series], series, columns)
        return cls(ranks_of(columns, field), series, columns)

    @property
    def length(self) -> int:
        return int(self.ranks.max()) + 1

    def check_shifts(self, table: pl.DataFrame, rows: Ints, target: str, field: str) -> None:
        """Refuses what `lag` and `lead` would misread. The timeline is of these `rows`."""
        order = np.argsort(self.series, kind="stable")
        if ((np.diff(self.ranks[order]) < 0) & (np.diff(self.series[order]) == 0)).any():
            raise InputError(
                f"lags and leads go by the rows' order, and not by {self.columns[0].name!r}, so "
                "they would mix up past and future. Sort by it, and give `prepare.per` if the "
                "table holds several series.",
                field="prepare.order_by",
            )
        if name := self._mixed_series(it.gather(rows) for it in table if it.name != target):
            or_else = f"; or if it is one series, sort by that column too, and leave out `{field}`"
            raise InputError(
                f"the table holds a series for each value of {name!r}, so lags and leads would "
                f"read another series at the same time. Add {name!r} here"
                f"{'' if table.schema[name] == pl.String else or_else}.",
                field="prepare.per",
            )

    def _mixed_series(self, columns: Iterable[pl.Series]) -> str | None:
        """If times repeat within a series, the column whose few values tell those rows apart."""
        moments = self.series * self.length + self.ranks
        ties = np.unique_counts(moments).counts
        if ties.size > moments.size * _PANEL_SHARE:
            return None
        for column in columns:
            if not column.dtype.is_float() and column.n_unique() <= 2 * ties.max():
                pairs = joint_codes([column], moments.size, moments)
                if pairs.max() + 1 == moments.size:
                    return column.name
        return None

    def ahead(self, steps: int) -> Ints | None:
        """The time of the row this far ahead in each row's series, which gaps can make later."""
        if not steps:
            return None
        order, last = np.argsort(self.series, kind="stable"), np.zeros_like(self.ranks)
        np.maximum.at(last, self.series, self.ranks)
        found = last[self.series] + 1
        now, later = order[:-steps], order[steps:]
        same = self.series[now] == self.series[later]
        found[now[same]] = self.ranks[later[same]]
        return found

    def values(self, ranks: Ints) -> list[Level]:
        if len(self.columns) != 1:
            return list(ranks.tolist())
        return plain(self.columns[0].alias("").gather(one_row_each(self.ranks)[ranks]))
