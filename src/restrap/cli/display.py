"""Prints results and jobs."""

import json
import sys
from collections.abc import Mapping, Sequence

from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from restrap.analysis.results import Result
from restrap.reports.shapes import MOST_ROWS
from restrap.reports.terminal import ROWS_ON_A_SCREEN, UNLIMITED_WIDTH, Printed, plain_text
from restrap.reports.text import printable


def show_json(records: object) -> None:
    """In ASCII, so that no character in it can steer a terminal."""
    print(json.dumps(to_jsonable_python(records), indent=2))


def show_result(result: Result, *, title: str = "", all_rows: bool = False) -> None:
    """Fitted to a terminal, or else as plain text whose first line is the answer."""
    report = result.report()
    if not sys.stdout.isatty():
        print(plain_text(report, None if all_rows else MOST_ROWS))
        return
    console = Console()
    if title:
        console.print(Text(printable(title), style="dim"))
    console.print(Printed(report, None if all_rows else ROWS_ON_A_SCREEN))
    if not all_rows and any(table.total_rows > ROWS_ON_A_SCREEN for table in report.tables):
        console.print(Text("--all-rows prints the tables whole.", style="dim"))


def show_fields(fields: Mapping[str, object]) -> None:
    for name, value in fields.items():
        print(f"{printable(name)}: {_cell(value)}")


def show_table(rows: Sequence[Mapping[str, object]]) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    columns = (Column(Text(printable(name)), overflow="fold") for name in names)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(_cell(row.get(name))) for name in names))
    Console(width=None if sys.stdout.isatty() else UNLIMITED_WIDTH).print(table)


def _cell(value: object) -> str:
    if value is None:
        return "–"
    return f"{value:.6g}" if isinstance(value, float) else printable(str(value))
