"""Prints results and jobs."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from restrap.cli.text import printable
from restrap.kinds.common.results import Result

_SHOWN_ROWS = 30
_FOR_CHARTS = {"convergence", "histogram", "other_intervals"}


def show_json(records: object) -> None:
    """In ASCII, so that no character in it can steer a terminal."""
    print(json.dumps(to_jsonable_python(records), indent=2))


def show_result(result: Result) -> None:
    """Any kind's result: a line for each single value, and a table for each list of records."""
    fields = result.model_dump(mode="json", exclude={"warnings"})
    show_fields(dict(_flat(fields)))
    for name, value in fields.items():
        if value and isinstance(value, list) and isinstance(value[0], dict):
            rows = [dict(_flat(each)) for each in value[:_SHOWN_ROWS]]
            more = f" (the first {len(rows)} of {len(value):,})" if len(value) > len(rows) else ""
            print(f"\n{name}{more}")
            show_table(rows)
    for warning in result.warnings:
        print(f"\nwarning: {printable(warning.message)}")


def show_fields(fields: Mapping[str, object]) -> None:
    for name, value in fields.items():
        print(f"{printable(name)}: {_cell(value)}")


def show_table(rows: Sequence[Mapping[str, object]]) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    columns = (Column(Text(printable(name)), overflow="fold") for name in names)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(_cell(row.get(name))) for name in names))
    # A log or a pipe has no width to fit, and a folded cell cannot be searched for.
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def _flat(record: Mapping[str, Any], within: Iterable[str] = ()) -> Iterator[tuple[str, object]]:
    for name, value in record.items():
        path = [*within, name]
        if name in _FOR_CHARTS or value is None or isinstance(value, list):
            continue
        if name == "interval":
            ends = f"{_cell(value['low'])} to {_cell(value['high'])}"
            yield ".".join(path), f"{ends} ({100 * value['level']:g}%, {value['method']})"
        elif isinstance(value, dict):
            yield from _flat(value, path)
        else:
            yield ".".join(path), value


def _cell(value: object) -> str:
    if value is None:
        return "–"
    return f"{value:.6g}" if isinstance(value, float) else printable(str(value))
