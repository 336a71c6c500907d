"""Sends a stored table as JSON, CSV or Parquet, a little at a time."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from io import BytesIO
from itertools import chain
from typing import Any, Literal

import numpy as np
import polars as pl
from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from pydantic_core import from_json, to_json

from restrap.jobs import parquet
from restrap.jobs.parquet import StoredTable
from restrap.jobs.storage import Storage
from restrap.tables.outline import unmarked
from restrap_api.queries import QueryOptions

Format = Literal["json", "csv", "parquet"]

MEDIA_TYPES: dict[Format, str] = {
    "json": "application/json",
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
}
TABLE_RESPONSE: dict[str, Any] = {
    "description": "The rows. As JSON, an array with one object for each.",
    "headers": {
        "X-Total-Count": {
            "description": "The rows in the whole table.",
            "schema": {"type": "integer"},
        }
    },
    "content": {
        MEDIA_TYPES["json"]: {"schema": {"type": "array", "items": {"type": "object"}}},
        MEDIA_TYPES["csv"]: {"schema": {"type": "string"}},
        MEDIA_TYPES["parquet"]: {"schema": {"type": "string", "format": "binary"}},
    },
}

_BLOCK = 2**20
_WEIGHT = re.compile(r";\s*q=([01](?:\.\d*)?)")
_ISO_TIME = "%Y-%m-%dT%H:%M:%S%.f"
# Text that starts so is a formula to a spreadsheet, unless an apostrophe comes first (OWASP).
_FORMULA = r"^([\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])"


class TableQuery(QueryOptions):
    format: Format | None = None
    """By default, what the `Accept` header asks for, or else JSON."""
    offset: int = Field(default=0, ge=0, le=2**31)
    """How many rows to skip."""
    limit: int | None = Field(default=None, ge=1, le=2**31)
    """The most rows to send. By default, all."""
    bom: bool = False
    """Whether CSV starts with a byte-order mark. Excel needs one, and many programs trip on it."""


def download(storage: Storage, key: str, name: str, query: TableQuery, accept: str) -> Response:
    return _response(storage.open_table(key), name, query, accept)


def download_frame(table: pl.DataFrame, name: str, query: TableQuery, accept: str) -> Response:
    parquet.write(table, file := BytesIO())
    return _response(nullcontext(StoredTable(file)), name, query, accept)


def _response(
    opening: AbstractContextManager[StoredTable], name: str, query: TableQuery, accept: str
) -> Response:
    format = query.format or _accepted(accept)
    headers = {"Vary": "Accept", "X-Content-Type-Options": "nosniff"}
    if format != "json":
        headers["Content-Disposition"] = f'attachment; filename="{name}.{format}"'

    def body() -> Iterator[bytes]:
        with opening as table:
            headers["X-Total-Count"] = str(table.height)
            yield from _WRITERS[format](table, range(table.height)[query.offset :][: query.limit])

    pieces = body()
    mark = BOM_UTF8 if query.bom and format == "csv" else b""
    first = mark + next(pieces)  # Up to here, a failure can still be told as a problem.
    return StreamingResponse(chain([first], pieces), 200, headers, MEDIA_TYPES[format])


def _accepted(accept: str) -> Format:
    """The first of the formats that an `Accept` header weighs highest. A weight of 0 rules one out.

    >>> _accepted("application/json;q=0.5, application/x-parquet, text/csv"), _accepted("*/*")
    ('parquet', 'json')
    >>> _accepted("text/csv;q=0"), _accepted("application/json;q=0, */*"), _accepted("text/*")
    ('json', 'csv', 'csv')
    """
    choices = [choice.strip() for choice in accept.lower().split(",")]

    def preference(format: Format) -> tuple[float, float]:
        family = MEDIA_TYPES[format].partition("/")[0]
        for pattern in (format, f"{family}/*", "*/*"):  # The most specific choice counts.
            for place, choice in enumerate(choices):
                if pattern in choice:
                    return _weight(choice), -place if pattern == format else -len(choices)
        return 0, 0  # Not asked for, but still ahead of one that is ruled out.

    return max(MEDIA_TYPES, key=preference)


def _weight(choice: str) -> float:
    return (float(given[1]) or -1) if (given := _WEIGHT.search(choice)) else 1


def _json(table: StoredTable, rows: range) -> Iterator[bytes]:
    bare, zoned = pl.selectors.datetime(time_zone=None), pl.selectors.datetime(time_zone="*")
    iso_times = bare.dt.to_string(_ISO_TIME), zoned.dt.to_string(f"{_ISO_TIME}%:z")
    names = sum(len(name.encode()) for name in table.empty.columns)
    opening = b"["
    for batch in table.batches(rows):
        for piece in _pieces(batch.with_columns(iso_times), names):
            yield opening + _json_rows(piece)[1:-1]
            opening = b","
    yield b"]" if rows else b"[]"


def _json_rows(batch: pl.DataFrame) -> bytes:
    """JSON has no infinity, and polars' null would pass for a missing value. So it is text."""
    written = batch.write_json().encode()
    floats = batch.select(pl.selectors.float())
    names, values = floats.columns, floats.to_numpy()
    if not (infinite := np.argwhere(np.isinf(values)).tolist()):
        return written
    rows = from_json(written)
    for row, place in infinite:
        rows[row][names[place]] = values.item(row, place)
    return to_json(rows, inf_nan_mode="strings")


def _csv(table: StoredTable, rows: range) -> Iterator[bytes]:
    # The header is written as a row of text, since two names may be the same once made harmless.
    names = pl.Series(table.empty.columns).to_frame().transpose()
    for batch in chain([names], table.batches(rows)):
        for piece in _pieces(unmarked(batch)):
            harmless = piece.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'${1}"))
            yield harmless.write_csv(include_header=False, quote_style="non_numeric").encode()


def _parquet(table: StoredTable, rows: range) -> Iterator[bytes]:
    if len(rows) == table.height:
        table.file.seek(0)
        yield from iter(partial(table.file.read, _BLOCK), b"")
        return
    with parquet.writer(table.empty, unsent := BytesIO()) as writer:
        for batch in table.batches(rows):
            writer.write_table(parquet.to_arrow(batch))
            yield unsent.getvalue()
            unsent.truncate(unsent.seek(0))  # The writer keeps its own count of bytes.
    yield unsent.getvalue()


def _pieces(batch: pl.DataFrame, more_per_row: int = 0) -> Iterator[pl.DataFrame]:
    """Small enough to write out, even if the rows differ in length or repeat one long text."""
    most = max(_BLOCK, 2**9 * batch.width)
    return parquet.pieces(batch, parquet.row_bytes(batch) + more_per_row, most)


_WRITERS: dict[Format, Callable[[StoredTable, range], Iterator[bytes]]] = {
    "json": _json,
    "csv": _csv,
    "parquet": _parquet,
}
