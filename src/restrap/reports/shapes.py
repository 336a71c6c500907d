"""A report: what the dashboard, the terminal and a notebook all show."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, Self, TypeVar

import polars as pl

from restrap.errors import InputError, suggestion
from restrap.records import Notice, Record
from restrap.reports.text import distinct
from restrap.reports.wording import UNDEFINED, Figure, counted, listing

T = TypeVar("T")
Chart = dict[str, Any]
Role = Literal["text", "number", "verdict"]
Tone = Literal["good", "bad", "neutral"]
RowCells = Mapping[str, str]

MOST_ROWS = 50
# The most segments or terms that get charts of their own. What a spec asks for by name always does.
MOST_CHARTS = 6

_LONGEST_CELL = 240
_BLANKS = {UNDEFINED, ""}


class _Result(Protocol):
    @property
    def rows_used(self) -> int: ...
    @property
    def rows_dropped(self) -> int: ...
    @property
    def warnings(self) -> list[Notice]: ...


class Words(str):
    """A cell that is read as words. Any other is set as a number."""

    whole: str | None = None
    """What a download has, if the cell leaves something out."""


class VerdictWord(Words):
    """A cell that is coloured by what it says."""


@dataclass(frozen=True)
class _Source:
    """What a table is made from. Cells are worded only for the rows that someone asks for."""

    title: str
    items: Sequence[Any] = field(compare=False)
    cells: Callable[[Any], RowCells] = field(compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A lambda cannot be pickled, but the cells that it makes can."""
        return _Source, (self.title, list(map(self.cells, self.items)), dict)

    def columns(self, most: int | None) -> dict[str, list[str]]:
        """The cells of the first `most` rows, by column. An empty column is left out."""
        rows = [self.cells(item) for item in self.items[:most]]
        names = dict.fromkeys(name for row in rows for name in row)
        columns = {name: [row.get(name, UNDEFINED) for row in rows] for name in names}
        return {name: cells for name, cells in columns.items() if set(cells) - _BLANKS}


class ReportColumn(Record):
    """A column of a report's table."""

    name: str
    """Its heading."""
    role: Role
    """What its cells hold, which says how to set them."""


class ReportTable(Record):
    """A table for people, with the rows that matter most first."""

    name: str
    """Unique in the report. The whole table can be downloaded by it."""
    title: str
    """What it shows, and whether rows were left out."""
    columns: list[ReportColumn]
    """The columns, in order."""
    rows: list[list[str]]
    """The cells, as text."""
    total_rows: int
    """The rows in the whole table."""
    _source: _Source

    @classmethod
    def of(
        cls,
        title: str,
        items: Sequence[T],
        cells: Callable[[T], RowCells],
        *,
        name: str | None = None,
        most: int | None = MOST_ROWS,
    ) -> Self:
        """A row for each of the first items. By default, the name is made from the title."""
        source = _Source(title, items, cells)
        columns = source.columns(most)
        texts = (distinct(cells, _LONGEST_CELL) for cells in columns.values())
        cut = most is not None and most < len(items)
        table = cls(
            name=name or "_".join(re.findall("[a-z0-9]+", title.lower())[:4]) or "table",
            title=f"{title} (the first {most} of {len(items):,})" if cut else title,
            columns=[ReportColumn(name=it, role=_role(each)) for it, each in columns.items()],
            rows=list(map(list, zip(*texts, strict=True))),
            total_rows=len(items),
        )
        table._source = source
        return table

    def first(self, rows: int | None) -> Self:
        """The same table with this many rows, or with all of them."""
        source = self._source
        return self.of(source.title, source.items, source.cells, name=self.name, most=rows)

    def frame(self) -> pl.DataFrame:
        """Every row, with names in full and numbers unrounded. A range is two columns."""
        columns = self._source.columns(None).items()
        return pl.DataFrame({it.name: it for each in columns for it in _series(*each)})


class Report(Record):
    """A result, as people read it."""

    sentence: str
    """The answer, in plain words. What fails comes first."""
    advice: str
    """What to do next. It may be empty."""
    tone: Tone
    """`bad` if the gate fails or a candidate is worse, and `good` if every candidate passes."""
    notes: list[str]
    """What the answer rests on, and how to read the tables."""
    warnings: list[Notice]
    """The result's warnings."""
    tables: list[ReportTable]
    """The main figures, most important first."""
    charts: dict[str, Chart]
    """Vega-Lite specs with inline data, by name, most important first."""

    @classmethod
    def of(
        cls,
        result: _Result,
        sentence: str,
        tables: Iterable[ReportTable],
        charts: Mapping[str, Chart | None],
        notes: Iterable[str] = (),
        *,
        advice: str = "",
        tone: Tone = "neutral",
    ) -> Self:
        """Builds a report, leaving out empty tables and charts with nothing to draw."""
        dropped = f", {result.rows_dropped:,} dropped" if result.rows_dropped else ""
        return cls(
            sentence=sentence,
            advice=advice,
            tone=tone,
            notes=[f"{counted(result.rows_used, 'row')} used{dropped}.", *filter(None, notes)],
            warnings=result.warnings,
            tables=_named_apart(table for table in tables if table.rows),
            charts={name: chart for name, chart in charts.items() if chart},
        )

    def table(self, name: str) -> pl.DataFrame:
        """One of the tables, whole: every row, with names in full and numbers unrounded."""
        tables = {table.name: table for table in self.tables}
        if name not in tables:
            raise InputError(f"The report has no table {name[:100]!r}. {suggestion(name, tables)}")
        return tables[name].frame()


def words(name: object) -> Words:
    return Words("(missing)" if name is None else name)


def some_of(names: Sequence[str], most: int) -> Words:
    """A cell that lists the first few names. A download has them all."""
    cell = Words(listing(names, most))
    cell.whole = "; ".join(names)
    return cell


def numbered(
    name: str,
    items: Sequence[T],
    draw: Callable[[T], Chart | None],
    most: int | None = MOST_CHARTS,
) -> dict[str, Chart | None]:
    """A chart for each of the first items, as `name`, `name_2`, `name_3` and so on."""
    return {_nth(name, place): draw(item) for place, item in enumerate(items[:most], 1)}


def _nth(name: str, place: int) -> str:
    return name if place == 1 else f"{name}_{place}"


def _named_apart(tables: Iterable[ReportTable]) -> list[ReportTable]:
    seen, named = Counter[str](), []
    for table in tables:
        seen[table.name] += 1
        named.append(table.model_copy(update={"name": _nth(table.name, seen[table.name])}))
    return named


def _role(cells: Sequence[str]) -> Role:
    if any(isinstance(cell, VerdictWord) for cell in cells):
        return "verdict"
    return "text" if any(isinstance(cell, Words) for cell in cells) else "number"


def _series(name: str, cells: Sequence[str]) -> list[pl.Series]:
    if not all(isinstance(cell, Figure) or cell in _BLANKS for cell in cells):
        texts = (getattr(cell, "whole", None) or str(cell) for cell in cells)
        return [pl.Series(name, [None if it in _BLANKS else it for it in texts], pl.String)]
    numbers = [cell.numbers if isinstance(cell, Figure) else (None,) for cell in cells]
    firsts, lasts = ([each[end] for each in numbers] for end in (0, -1))
    if max(map(len, numbers)) == 1:
        return [pl.Series(name, firsts, strict=False)]
    ends = {"low": firsts, "high": lasts}
    return [pl.Series(f"{name}, {end}", each, strict=False) for end, each in ends.items()]
