"""Parquet files whose row groups are cut by their bytes, so that reading takes little memory."""

from collections.abc import Iterator
from math import isqrt
from typing import IO

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from restrap.core.arrays import Ints

ENDING = b"PAR1"

_GROUP_BYTES, _BATCH_BYTES, _BATCH_ROWS = 2**21, 2**19, 2**13
_FOOTER_ENTRY_BYTES = 2**10  # In memory, for each column of each row group.
_WIDE_BATCH_ROWS = 32


def write(table: pl.DataFrame, file: IO[bytes]) -> None:
    sizes = row_bytes(table)
    # A reader holds the footer and one row group. Their sum is least when they are the same size.
    balanced = isqrt(int(sizes.sum()) * table.width * _FOOTER_ENTRY_BYTES)
    with writer(table, file) as parquet:
        for group in pieces(table, sizes, max(_GROUP_BYTES, balanced)):
            parquet.write_table(to_arrow(group))


def writer(like: pl.DataFrame, file: IO[bytes]) -> pq.ParquetWriter:
    schema = to_arrow(like.clear()).schema
    return pq.ParquetWriter(
        file, schema, use_dictionary=_text_columns(like), write_statistics=False
    )


def to_arrow(table: pl.DataFrame) -> pa.Table:
    numbered = table.clone()
    numbered.columns = _numbers(table.width)
    return numbered.to_arrow().rename_columns(table.columns)


def row_bytes(table: pl.DataFrame) -> Ints:
    sizes = np.full(table.height, 8 * table.width, np.int64)
    for name in _text_columns(table):
        text = table.get_column(name).alias("")  # polars takes a name like ^a$ for a pattern.
        sizes += text.cast(pl.String).str.len_bytes().fill_null(0).to_numpy()
    return sizes


def pieces(table: pl.DataFrame, sizes: Ints, most: int) -> Iterator[pl.DataFrame]:
    """Runs of rows whose sizes add up to `most` or less. A larger row comes alone."""
    ends, start = np.cumsum(sizes), 0
    while start < table.height:
        room = ends[start] - sizes[start] + most
        stop = max(start + 1, int(np.searchsorted(ends, room, side="right")))
        yield table.slice(start, stop - start)
        start = stop


class StoredTable:
    """An open file. Only its footer is read at first."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        # Page by page, since a file of format 1 may have gigabytes in one row group.
        self._parquet = pq.ParquetFile(file, buffer_size=2**14, pre_buffer=False)
        self.height: int = self._parquet.metadata.num_rows
        schema = self._parquet.schema_arrow
        self.empty = _from_arrow(pa.record_batch([pa.nulls(0, f.type) for f in schema], schema))

    def batches(self, rows: range) -> Iterator[pl.DataFrame]:
        footer, start = self._parquet.metadata, 0
        for number in range(footer.num_row_groups):
            stop = start + footer.row_group(number).num_rows
            if wanted := range(max(rows.start, start) - start, min(rows.stop, stop) - start):
                yield from self._batches_of(number, wanted)
            start = stop

    def _batches_of(self, number: int, rows: range) -> Iterator[pl.DataFrame]:
        group = self._parquet.metadata.row_group(number)
        # Each column of a batch costs some time, so a wide table gets larger ones.
        most = max(_BATCH_BYTES, 8 * group.num_columns * _WIDE_BATCH_ROWS)
        size = min(_BATCH_ROWS, rows.stop, 1 + most * group.num_rows // group.total_byte_size)
        batches = self._parquet.iter_batches(size, [number], use_threads=False)
        for start, batch in zip(range(0, rows.stop, size), batches, strict=False):
            if start + size > rows.start:
                yield _from_arrow(batch[max(0, rows.start - start) : rows.stop - start])


def _from_arrow(batch: pa.RecordBatch) -> pl.DataFrame:
    table = pl.DataFrame(batch.rename_columns(_numbers(batch.num_columns)))
    table.columns = batch.schema.names
    return table


def _numbers(count: int) -> list[str]:
    """Stand-ins for names, which pass between polars and Arrow as C strings: with no NUL."""
    return list(map(str, range(count)))


def _text_columns(table: pl.DataFrame) -> list[str]:
    kinds = (pl.String, pl.Categorical, pl.Enum)
    return [name for name, dtype in table.schema.items() if isinstance(dtype, kinds)]
