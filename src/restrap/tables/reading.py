"""Reads a file as a table."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from restrap.errors import FileError
from restrap.tables.options import ReadOptions, TableLimits
from restrap.tables.sources import as_table


@dataclass(frozen=True)
class ReadWarning:
    code: str
    message: str


@dataclass(frozen=True)
class Reading:
    table: pl.DataFrame
    warnings: list[ReadWarning]


def read_table(
    path: str | Path,
    options: ReadOptions = ReadOptions(),  # noqa: B008
    limits: TableLimits = TableLimits(),  # noqa: B008
    name: str | None = None,
) -> Reading:
    try:
        table = pl.read_csv(Path(path).read_bytes(), null_values="NA", infer_schema_length=None)
        return Reading(as_table(table), [])
    except (OSError, ValueError, pl.exceptions.PolarsError) as error:
        raise FileError(str(error)) from error
