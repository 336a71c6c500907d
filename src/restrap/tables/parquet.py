"""Reads Parquet, whose columns already have types.

polars is the quicker, but pyarrow reads the files of Spark and pandas that it would misread.
"""

import io
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from polars.exceptions import PanicException, PolarsError

from restrap.errors import FileError, InputError
from restrap.tables.context import Cells, ReadContext, shown
from restrap.tables.dates import in_own_zone, simplest
from restrap.tables.normal import from_array, from_series

_BRACKETS = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}


def read_parquet(path: Path, context: ReadContext) -> Cells:
    context.format = "parquet"
    try:
        footer, columns, size = _footer(path, context), {}, 0
        labels, stored = _by_arrow(path, footer) if _needs_arrow(path, footer) else _by_polars(path)
        for name, column in zip(context.column_names(labels), map(_unwrapped, stored), strict=True):
            if column.dtype.is_nested() or column.dtype == pl.Binary:
                what = f"it holds {column.dtype.base_type()} values"
                context.warn("column_left_out", f"Column {shown(name)} is left out: {what}.")
                continue
            if column.dtype in (pl.String, pl.Categorical, pl.Enum):
                # A dictionary stores once what a saved copy would repeat in every row.
                size += int(column.cast(pl.String).str.len_bytes().cast(pl.Int64).sum())
                context.check_unpacked(size)
            try:
                values = from_series(column)
            except InputError as error:
                raise FileError(f"Column {shown(name)} {error}") from None
            written = values if column.dtype == pl.Duration else column
            columns[name] = written.cast(pl.String) if name in context.options.text else values
    except (pa.ArrowException, PolarsError, PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise FileError(f"The Parquet file is damaged or cut short ({reason:.200}).") from error
    if not columns or not footer.num_rows:
        raise FileError("The table has no rows, or no column of plain values.")
    return Cells(columns, pl.int_range(1, footer.num_rows + 1, eager=True), context)


def _footer(path: Path, context: ReadContext) -> pq.FileMetaData:
    """Without its Arrow types, since pyarrow does not know all those of polars, such as Int128."""
    with path.open("rb") as file:
        file.seek(-8, io.SEEK_END)
        file.seek(-8 - int.from_bytes(file.read(4), "little"), io.SEEK_END)
        footer = pq.read_metadata(io.BytesIO(file.read().replace(b"ARROW:schema", b"ARROW:unread")))
    groups = [footer.row_group(n) for n in range(footer.num_row_groups)]
    rows = sum(abs(group.num_rows) for group in groups)
    context.check_shape(rows, footer.num_columns)
    context.check_unpacked(sum(abs(group.total_byte_size) for group in groups))
    context.check_unpacked(rows * footer.num_columns * 8)
    return footer


def _needs_arrow(path: Path, footer: pq.FileMetaData) -> bool:
    """For Spark's times, decimals, zones such as +05:30, and names that repeat."""
    if (footer.created_by or "").startswith("Polars"):
        return False
    schema = pq.read_schema(pa.OSFile(str(path)))
    is_odd = any(each.physical_type in ("INT96", "FIXED_LEN_BYTE_ARRAY") for each in footer.schema)
    has_offsets = any("tz=+" in each or "tz=-" in each for each in map(str, schema.types))
    return is_odd or has_offsets or len(set(schema.names)) < len(schema)


def _by_polars(path: Path) -> tuple[list[str], Iterable[pl.Series]]:
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    schema = scan.collect_schema()
    places = [place for place, dtype in enumerate(schema.dtypes()) if not dtype.is_nested()]
    read = scan.select(pl.nth(places)).collect().to_dict()
    return schema.names(), (read.get(n, pl.Series(dtype=dtype)) for n, dtype in schema.items())


def _by_arrow(path: Path, footer: pq.FileMetaData) -> tuple[list[str], Iterable[pl.Series]]:
    texts = [each.path for each in footer.schema if each.physical_type == "BYTE_ARRAY"]
    with path.open("rb") as file:
        table = pq.ParquetFile(file, read_dictionary=texts, coerce_int96_timestamp_unit="us").read()
    return table.column_names, map(_from_arrow, table.columns)


def _from_arrow(values: pa.ChunkedArray) -> pl.Series:
    if str(getattr(values.type, "tz", "")).startswith(("+", "-")):
        from pyarrow import compute

        utc = values.cast(pa.timestamp(values.type.unit))
        return in_own_zone(pl.Series(compute.local_timestamp(values)), pl.Series(utc))
    if pa.types.is_decimal256(values.type):  # BigQuery writes these, and polars has none.
        return pl.Series(values.cast(pa.float64() if values.type.scale else pa.string()))
    return pl.DataFrame(pa.table({"x": values})).to_series()


def _unwrapped(column: pl.Series) -> pl.Series:
    """Text that older writers store as bytes, and pandas' intervals and periods."""
    if (kind := (column := column.alias("")).dtype) == pl.Binary:
        with suppress(PolarsError):
            return column.cast(pl.String)
    if not isinstance(kind, pl.BaseExtension):
        return column
    column = column.ext.storage()
    about = json.loads(kind.ext_metadata() or "{}") if "pandas" in kind.ext_name() else {}
    if brackets := _BRACKETS.get(about.get("closed", "")):
        left, right = (end.cast(pl.String) for end in column.struct.unnest())
        return brackets[0] + left + ", " + right + brackets[1]
    if "freq" in about:
        import pandas as pd

        ordinals = column.fill_null(pd.NaT.value).to_numpy()
        starts = pd.PeriodIndex.from_ordinals(ordinals, freq=about["freq"]).to_timestamp()
        return simplest(from_array(starts.to_numpy()))
    return column
