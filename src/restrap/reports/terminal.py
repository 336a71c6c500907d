"""A report in a terminal."""

from collections.abc import Iterator
from io import StringIO

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from restrap.reports.shapes import Report, ReportTable
from restrap.reports.text import printable

# A log or a pipe has no width to fit, and a folded cell cannot be searched for.
UNLIMITED_WIDTH = 10_000

_VERDICT_STYLES = {"better": "green", "non_inferior": "blue", "worse": "red"}


def renderable(report: Report) -> Group:
    return Group(*_parts(report))


def plain_text(report: Report) -> str:
    page = StringIO()
    console = Console(file=page, width=UNLIMITED_WIDTH, color_system=None, force_jupyter=False)
    console.print(renderable(report))
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def _parts(report: Report) -> Iterator[RenderableType]:
    yield Text(printable(report.sentence), style="bold")
    for table in report.tables:
        yield Text(f"\n{printable(table.title)}", style="bold")
        yield _table(table)
    yield Text(f"\n{printable(' '.join(report.notes))}", style="dim")
    for warning in report.warnings:
        yield Text.assemble(("warning: ", "yellow"), printable(warning.message))


def _table(table: ReportTable) -> Table:
    columns = (
        Column(
            Text(printable(column.name)),
            justify="right" if column.role == "number" else "left",
            overflow="fold",
        )
        for column in table.columns
    )
    drawn = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="")
    verdicts = [_VERDICT_STYLES if column.role == "verdict" else {} for column in table.columns]
    for row in table.rows:
        cells = zip(row, verdicts, strict=True)
        drawn.add_row(*(Text(printable(cell), styles.get(cell, "")) for cell, styles in cells))
    return drawn
