"""A report: what the dashboard, the terminal and a notebook all show."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, Self, TypeVar

from restrap.records import Notice, Record
from restrap.reports.text import shown
from restrap.reports.wording import UNDEFINED, counted

T = TypeVar("T")
Chart = dict[str, Any]
Role = Literal["text", "number", "verdict"]
Cells = Mapping[str, str]

MOST_ROWS = 50
# The most estimates, terms or metrics that get charts of their own.
MOST_CHARTS = 6


class _Result(Protocol):
    @property
    def rows_used(self) -> int: ...
    @property
    def rows_dropped(self) -> int: ...
    @property
    def warnings(self) -> list[Notice]: ...


class Words(str):
    """A cell that is read as words. Any other is set as a number."""


class ReportColumn(Record):
    """A column of a report's table."""

    name: str
    """Its heading."""
    role: Role
    """What its cells hold, which says how to set them."""


class ReportTable(Record):
    """A table for people. The result has the figures in full."""

    title: str
    """What it shows, and whether rows were left out."""
    columns: list[ReportColumn]
    """The columns, in order."""
    rows: list[list[str]]
    """The cells, as text."""

    @classmethod
    def of(cls, title: str, items: Sequence[T], cells: Callable[[T], Cells]) -> Self:
        """A row for each of the first items. A column with nothing in it is left out."""
        rows = [cells(item) for item in items[:MOST_ROWS]]
        if len(rows) < len(items):
            title = f"{title} (the first {len(rows)} of {len(items):,})"
        names = dict.fromkeys(name for row in rows for name in row)
        columns = {name: [row.get(name, UNDEFINED) for row in rows] for name in names}
        filled = {name: each for name, each in columns.items() if set(each) - {UNDEFINED, ""}}
        return cls(
            title=title,
            columns=[ReportColumn(name=name, role=_role(name, filled[name])) for name in filled],
            rows=[list(map(str, row)) for row in zip(*filled.values(), strict=True)],
        )


class Report(Record):
    """A result, as people read it."""

    sentence: str
    """The answer, in plain words."""
    notes: list[str]
    """What the answer rests on, and how to read the tables."""
    warnings: list[Notice]
    """The result's warnings."""
    tables: list[ReportTable]
    """The main figures, most important first."""
    charts: dict[str, Chart]
    """Vega-Lite specs with inline data, by name."""

    @classmethod
    def of(
        cls,
        result: _Result,
        sentence: str,
        tables: Iterable[ReportTable],
        charts: Mapping[str, Chart | None],
        notes: Iterable[str] = (),
    ) -> Self:
        """Empty tables, and charts with nothing to draw, are left out."""
        dropped = f", {result.rows_dropped:,} dropped" if result.rows_dropped else ""
        return cls(
            sentence=sentence,
            notes=[f"{counted(result.rows_used, 'row')} used{dropped}.", *filter(None, notes)],
            warnings=result.warnings,
            tables=[table for table in tables if table.rows],
            charts={name: chart for name, chart in charts.items() if chart},
        )


def words(name: object) -> Words:
    return Words(shown(name))


def numbered(
    name: str, items: Sequence[T], draw: Callable[[T], Chart | None]
) -> dict[str, Chart | None]:
    """A chart for each of the first items, as `name`, `name_2`, `name_3` and so on."""
    return {
        name if place == 1 else f"{name}_{place}": draw(item)
        for place, item in enumerate(items[:MOST_CHARTS], 1)
    }


def _role(name: str, cells: Sequence[str]) -> Role:
    if name == "Verdict":
        return "verdict"
    return "text" if any(isinstance(cell, Words) for cell in cells) else "number"
