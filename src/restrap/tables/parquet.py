"""Reads Parquet, whose columns already have types.

pyarrow reads it, since polars misreads or refuses some of what Spark and pandas write.
"""

import json
from contextlib import suppress
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from restrap.errors import FileError, InputError
from restrap.tables.context import Cells, ReadContext, shown
from restrap.tables.headers import column_names
from restrap.tables.normal import from_array, from_series, is_supported

# pandas counts periods from 1970. Each is a unit of NumPy's, times a step, plus an offset.
_PERIODS = {"Y-DEC": ("Y", 1, 0), "Q-DEC": ("M", 3, 0), "W-SUN": ("D", 7, -10), "min": ("m", 1, 0)}
_PERIODS |= {unit: (unit, 1, 0) for unit in "MDhs"}
_BRACKETS = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}


def read_parquet(path: Path, context: ReadContext) -> Cells:
    context.format = "parquet"
    try:
        stored, columns, size = _within_limits(path, context), {}, 0
        for place, name in enumerate(column_names(stored.column_names, context)):
            column = _series(stored.select([place]).rename_columns(["x"]))
            if not is_supported(column.dtype):
                what = f"it holds {column.dtype.base_type()} values"
                context.warn("column_left_out", f"Column {shown(name)} is left out: {what}.")
                continue
            if column.dtype in (pl.String, pl.Categorical, pl.Enum):
                # A dictionary stores once what a saved copy would repeat in every row.
                size += int(column.cast(pl.String).str.len_bytes().cast(pl.Int64).sum())
                context.check_unpacked(size)
            columns[name] = _plain(name, column, context)
    except (pa.ArrowException, pl.exceptions.PolarsError, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise FileError(f"The Parquet file is damaged or cut short ({reason:.200}).") from error
    if not columns or not stored.num_rows:
        raise FileError("The table has no rows, or no column of plain values.")
    return Cells(columns, pl.int_range(1, stored.num_rows + 1, eager=True))


def _within_limits(path: Path, context: ReadContext) -> pa.Table:
    with path.open("rb") as file:
        footer = pq.read_metadata(file)
        groups = [footer.row_group(n) for n in range(footer.num_row_groups)]
        rows = sum(abs(group.num_rows) for group in groups)
        context.check_shape(rows, footer.num_columns)
        context.check_unpacked(sum(abs(group.total_byte_size) for group in groups))
        context.check_unpacked(rows * footer.num_columns * 8)
        texts = [each.path for each in footer.schema if each.physical_type == "BYTE_ARRAY"]
        return pq.ParquetFile(file, read_dictionary=texts, coerce_int96_timestamp_unit="us").read()


def _series(alone: pa.Table) -> pl.Series:
    field, values = alone.field(0), alone.column(0)
    if str(getattr(field.type, "tz", "")).startswith(("+", "-")):  # polars knows zones by name.
        from pyarrow import compute

        return pl.Series(compute.local_timestamp(values))
    if pa.types.is_dictionary(field.type) and not field.metadata and values.num_chunks:
        column = pl.concat(map(_looked_up, values.chunks))
    else:
        column = pl.DataFrame(alone).to_series().alias("")
    if isinstance(column.dtype, pl.BaseExtension):
        return _from_extension(column.ext.storage(), column.dtype)
    if column.dtype == pl.Binary:  # Older writers do not mark their text.
        with suppress(pl.exceptions.PolarsError):
            return column.cast(pl.String)
    return column


def _looked_up(chunk: pa.DictionaryArray) -> pl.Series:
    words = pl.Series(chunk.dictionary).extend_constant(None, 1)
    return words.gather(pl.Series(chunk.indices).cast(pl.Int64).fill_null(-1))


def _from_extension(column: pl.Series, kind: pl.BaseExtension) -> pl.Series:
    about = json.loads(kind.ext_metadata() or "{}") if "pandas" in kind.ext_name() else {}
    if brackets := _BRACKETS.get(about.get("closed", "")):
        left, right = (end.cast(pl.String) for end in column.struct.unnest())
        return brackets[0] + left + ", " + right + brackets[1]
    if about.get("freq") in _PERIODS:
        unit, step, offset = _PERIODS[about["freq"]]
        counts = (column * step + offset).fill_null(-(2**63))  # NumPy's missing time.
        return from_array(counts.to_numpy().astype(f"datetime64[{unit}]"))
    return column


def _plain(name: str, column: pl.Series, context: ReadContext) -> pl.Series:
    try:
        values = from_series(column)
    except InputError as error:
        raise FileError(f"Column {shown(name)} {error}") from None
    return column.cast(pl.String) if name in context.options.text else values
