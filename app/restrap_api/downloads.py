"""Sends a stored table as JSON, CSV or Parquet."""

import re
from collections.abc import Callable, Iterator
from itertools import chain
from tempfile import TemporaryFile
from typing import Any, Literal

import numpy as np
import polars as pl
from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from pydantic_core import from_json, to_json

from restrap.jobs.storage import Storage
from restrap.tables.doubts import unmarked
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

_BATCH_CELLS = 2**20
_BLOCK = 2**20
_WEIGHT = re.compile(r";\s*q=([01](?:\.\d*)?)")
# Text that starts so is a formula to a spreadsheet, unless an apostrophe comes first (OWASP).
_ISO_TIME = "%Y-%m-%dT%H:%M:%S%.f"
_FORMULA = r"^([\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])"


class TableQuery(QueryOptions):
    format: Format | None = None
    """By default, what the `Accept` header asks for, or else JSON."""
    offset: int = Field(default=0, ge=0, le=2**31)
    """How many rows to skip."""
    limit: int | None = Field(default=None, ge=1, le=2**31)
    """The most rows to send. By default, all."""


def download(storage: Storage, key: str, name: str, query: TableQuery, accept: str) -> Response:
    format = query.format or _accepted(accept)
    headers = {"Vary": "Accept", "X-Content-Type-Options": "nosniff"}
    if format != "json":
        headers["Content-Disposition"] = f'attachment; filename="{name}.{format}"'

    def body() -> Iterator[bytes]:
        with storage.scanning(key) as table:
            total: int = table.select(pl.len()).collect().item()
            headers["X-Total-Count"] = str(total)
            yield from _WRITERS[format](table, range(total)[query.offset :][: query.limit])

    pieces = body()
    first = next(pieces)  # Up to here, a failure can still be told as a problem.
    return StreamingResponse(chain([first], pieces), 200, headers, MEDIA_TYPES[format])


def _accepted(accept: str) -> Format:
    """The first of the formats that an `Accept` header weighs highest.

    >>> _accepted("application/json;q=0.5, application/x-parquet, text/csv"), _accepted("*/*")
    ('parquet', 'json')
    """
    choices = sorted(accept.lower().split(","), key=_weight, reverse=True)
    return next((name for choice in choices for name in MEDIA_TYPES if name in choice), "json")


def _weight(choice: str) -> float:
    return float(given[1]) if (given := _WEIGHT.search(choice)) else 1


def _json(table: pl.LazyFrame, rows: range) -> Iterator[bytes]:
    opening = b"["
    for batch in _batches(table, rows):
        yield opening + _json_rows(batch)[1:-1]
        opening = b","
    yield b"]"


def _json_rows(batch: pl.DataFrame) -> bytes:
    """JSON has no infinity, and polars' null would pass for a missing value. So it is text."""
    bare, zoned = pl.selectors.datetime(time_zone=None), pl.selectors.datetime(time_zone="*")
    iso_times = bare.dt.to_string(_ISO_TIME), zoned.dt.to_string(f"{_ISO_TIME}%:z")
    written = batch.with_columns(iso_times).write_json().encode()
    floats = batch.select(pl.selectors.float())
    names, values = floats.columns, floats.to_numpy()
    if not (infinite := np.argwhere(np.isinf(values)).tolist()):
        return written
    rows = from_json(written)
    for row, place in infinite:
        rows[row][names[place]] = values.item(row, place)
    return to_json(rows, inf_nan_mode="strings")


def _csv(table: pl.LazyFrame, rows: range) -> Iterator[bytes]:
    # The header is written as a row of text, since two names may be the same once made harmless.
    names = pl.Series(table.collect_schema().names()).to_frame().transpose()
    for batch in chain([names], _batches(table, rows)):
        harmless = unmarked(batch).with_columns(pl.col(pl.String).str.replace(_FORMULA, "'${1}"))
        yield harmless.write_csv(include_header=False, quote_style="non_numeric").encode()


def _parquet(table: pl.LazyFrame, rows: range) -> Iterator[bytes]:
    with TemporaryFile() as file:
        table.slice(rows.start, len(rows)).sink_parquet(file)
        file.seek(0)
        while block := file.read(_BLOCK):
            yield block


def _batches(table: pl.LazyFrame, rows: range) -> Iterator[pl.DataFrame]:
    """At least one, which may be empty."""
    size = max(1, _BATCH_CELLS // max(1, len(table.collect_schema())))
    for start in range(0, max(len(rows), 1), size):
        yield table.slice(rows.start + start, min(size, len(rows) - start)).collect()


_WRITERS: dict[Format, Callable[[pl.LazyFrame, range], Iterator[bytes]]] = {
    "json": _json,
    "csv": _csv,
    "parquet": _parquet,
}
