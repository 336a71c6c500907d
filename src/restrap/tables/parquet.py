"""Reads Parquet, whose columns already have types."""

import io
from pathlib import Path
from typing import Any

import polars as pl

from restrap.errors import FileError, InputError
from restrap.tables.context import ReadContext, shown
from restrap.tables.headers import column_names
from restrap.tables.inference import without_declared_missing
from restrap.tables.normal import from_series, is_supported

_DAMAGED = "The Parquet file is damaged or cut short. Write it again."


def read_parquet(path: Path, context: ReadContext) -> pl.DataFrame:
    try:
        stored = _within_limits(path, context)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise FileError(_DAMAGED) from error
    if stored.is_empty():
        raise FileError("The table has no rows, or no column of plain values.")
    names = column_names(stored.columns, context)
    columns, size = [], 0
    for name, column in zip(names, stored, strict=True):
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            # A dictionary stores once what a saved copy of the table would repeat in every row.
            size += int(column.alias("").cast(pl.String).str.len_bytes().cast(pl.Int64).sum())
            context.check_unpacked(size)
        columns.append(without_declared_missing(_plain(name, column, context), context).alias(name))
    return pl.DataFrame(columns)


def _plain(name: str, column: pl.Series, context: ReadContext) -> pl.Series:
    try:
        values = from_series(column)
    except InputError as error:
        raise FileError(f"Column {shown(name)} {error}") from None
    return column.alias("").cast(pl.String) if name in context.options.text else values


def _within_limits(path: Path, context: ReadContext) -> pl.DataFrame:
    rows, unpacked = _declared_size(path)
    context.check_unpacked(unpacked)
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    schema = scan.collect_schema()
    context.check_shape(rows, len(schema))
    context.check_unpacked(rows * len(schema) * 8)
    kept = []
    for place, (name, dtype) in enumerate(schema.items()):
        if is_supported(dtype):
            kept.append(place)
        else:
            message = f"Column {shown(name)} is left out: it holds {dtype.base_type()} values."
            context.warn("column_left_out", message)
    return scan.select(pl.nth(kept)).collect()


def _declared_size(path: Path) -> tuple[int, int]:
    """Rows and unpacked bytes, from the row groups in the footer, which polars does not expose.

    The field numbers are those of FileMetaData and RowGroup in parquet.thrift.
    """
    with path.open("rb") as file:
        file.seek(-8, io.SEEK_END)
        length = int.from_bytes(file.read(4), "little")
        file.seek(-8 - length, io.SEEK_END)
        footer = _Thrift(file.read(length))
    try:
        groups = footer.struct()[4]
        return sum(abs(group[3]) for group in groups), sum(abs(group[2]) for group in groups)
    except (LookupError, TypeError):
        raise FileError(_DAMAGED) from None


class _Thrift(io.BytesIO):
    """Thrift's compact protocol, as far as a Parquet footer uses it."""

    def struct(self) -> dict[int, Any]:
        fields, number = {}, 0
        while lead := self.read(1)[0]:
            number = number + (lead >> 4) if lead >> 4 else self.integer()
            is_boolean = lead & 15 in (1, 2)
            fields[number] = lead & 15 == 1 if is_boolean else self.value(lead & 15)
        return fields

    def value(self, kind: int) -> Any:
        if kind in (4, 5, 6):
            return self.integer()
        if kind == 12:
            return self.struct()
        if kind in (9, 10):
            lead = self.read(1)[0]
            size = self.unsigned() if lead >> 4 == 15 else lead >> 4
            return [self.value(lead & 15) for _ in range(size)]
        if kind == 8:
            return self.read(self.unsigned())
        return self.read({1: 1, 2: 1, 3: 1, 7: 8}[kind])[0]

    def integer(self) -> int:
        zigzag = self.unsigned()
        return (zigzag >> 1) ^ -(zigzag & 1)

    def unsigned(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            byte = self.read(1)[0]
            number |= (byte & 127) << shift
            if byte < 128:
                break
        return number % 2**63
