"""Reads Parquet, whose columns already have types.

polars is the quicker, but pyarrow reads the files of Spark and pandas that it would misread.
"""

import io
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from typing import IO, Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from polars.exceptions import PanicException, PolarsError

from restrap.errors import FileError
from restrap.tables.context import Cells, ReadContext, shown
from restrap.tables.dates import simplest
from restrap.tables.sources import as_column

_OF_PANDAS = re.compile(r"tz=[-+]|pandas\.(?:period|interval)")
"""Types that polars lacks: zones such as +05:30, periods and intervals."""


def read_parquet(data: IO[bytes], context: ReadContext) -> Cells:
    context.format = "parquet"
    try:
        footer, columns, size = _footer(data, context), {}, 0
        labels, stored = _by_arrow(data, footer) if _needs_arrow(data, footer) else _by_polars(data)
        index = _ranges(footer)
        names = context.column_names([*labels, *index])
        for name, column in zip(names, map(_unwrapped, chain(stored, index.values())), strict=True):
            if column.dtype.is_nested() or column.dtype == pl.Binary:
                what = f"it holds {column.dtype.base_type()} values"
                context.warn("column_left_out", f"Column {shown(name)} is left out: {what}.")
                continue
            if column.dtype in (pl.String, pl.Categorical, pl.Enum):
                # A dictionary stores once what a saved copy would repeat in every row.
                size += int(column.cast(pl.String).str.len_bytes().cast(pl.Int64).sum())
                context.check_unpacked(size)
            values = as_column(name, column, FileError)
            written = values if column.dtype == pl.Duration else column
            columns[name] = written.cast(pl.String) if name in context.options.text else values
    except (pa.ArrowException, PolarsError, PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise FileError(f"The Parquet file is damaged or cut short ({reason:.200}).") from error
    if not columns or not footer.num_rows:
        raise FileError("The table has no rows, or no column of plain values.")
    return Cells(columns, pl.int_range(1, footer.num_rows + 1, eager=True), context)


def _footer(data: IO[bytes], context: ReadContext) -> pq.FileMetaData:
    """Without its Arrow types, since pyarrow does not know all those of polars, such as Int128."""
    data.seek(-8, io.SEEK_END)
    data.seek(-8 - int.from_bytes(data.read(4), "little"), io.SEEK_END)
    footer = pq.read_metadata(io.BytesIO(data.read().replace(b"ARROW:schema", b"ARROW:unread")))
    groups = [footer.row_group(n) for n in range(footer.num_row_groups)]
    rows = sum(abs(group.num_rows) for group in groups)
    context.check_shape(rows, footer.num_columns)
    context.check_unpacked(sum(abs(group.total_byte_size) for group in groups))
    context.check_unpacked(rows * footer.num_columns * 8)
    return footer


def _ranges(footer: pq.FileMetaData) -> dict[str, pl.Series]:
    """pandas keeps a named index of evenly spaced numbers, such as years, in its notes alone."""
    rows = pl.int_range(footer.num_rows, eager=True)
    with suppress(ValueError, LookupError, TypeError):
        match json.loads(footer.metadata[b"pandas"])["index_columns"]:
            case [{"name": str(name), "start": int(start), "stop": int(stop), "step": int(step)}]:
                # Another program may have filtered the rows, and kept the notes.
                return (
                    {name: start + step * rows}
                    if len(range(start, stop, step)) == len(rows)
                    else {}
                )
    return {}


def _needs_arrow(data: IO[bytes], footer: pq.FileMetaData) -> bool:
    """For Spark's times, decimals, the types of pandas, and names that repeat."""
    if (footer.created_by or "").startswith("Polars"):
        return False
    schema = pq.read_schema(data)
    is_odd = any(each.physical_type in ("INT96", "FIXED_LEN_BYTE_ARRAY") for each in footer.schema)
    has_pandas = any(_OF_PANDAS.search(f"{each.type} {each.metadata}") for each in schema)
    return is_odd or has_pandas or len(set(schema.names)) < len(schema)


def _by_polars(data: IO[bytes]) -> tuple[list[str], Iterable[pl.Series]]:
    data.seek(0)
    schema = (scan := pl.scan_parquet(data)).collect_schema()
    places = [place for place, dtype in enumerate(schema.dtypes()) if not dtype.is_nested()]
    read = scan.select(pl.nth(places)).collect().to_dict()
    return schema.names(), (read.get(n, pl.Series(dtype=dtype)) for n, dtype in schema.items())


def _by_arrow(data: IO[bytes], footer: pq.FileMetaData) -> tuple[list[str], Iterable[pl.Series]]:
    import pandas as pd

    pd.io.parquet.get_engine("pyarrow")  # Teaches pyarrow its periods and intervals.
    texts = [each.path for each in footer.schema if each.physical_type == "BYTE_ARRAY"]
    table = pq.ParquetFile(data, read_dictionary=texts, coerce_int96_timestamp_unit="us").read()
    return table.column_names, map(_from_arrow, table.column_names, table.columns)


def _from_arrow(name: str, values: Any) -> pl.Series:
    if _OF_PANDAS.search(str(values.type)):
        column = as_column(name, values.to_pandas(), FileError)
        return simplest(column) if "period" in str(values.type) else column
    if pa.types.is_decimal256(values.type):  # BigQuery writes these, and polars has none.
        return pl.Series(values.cast(pa.float64() if values.type.scale else pa.string()))
    return pl.DataFrame(pa.table({"x": values})).to_series()


def _unwrapped(column: pl.Series) -> pl.Series:
    """Older writers store text as bytes. An extension type is read as what it stores."""
    if (column := column.alias("")).dtype == pl.Binary:
        with suppress(PolarsError):
            return column.cast(pl.String)
    return column.ext.storage() if isinstance(column.dtype, pl.BaseExtension) else column
