"""Turns whatever a caller passes as data into a table."""

from collections.abc import Mapping
from os import PathLike
from typing import Any, Protocol, TypeAlias

import polars as pl


class PandasFrame(Protocol):
    """A pandas data frame, described so that pandas need not be installed."""

    @property
    def iloc(self) -> Any: ...


Source: TypeAlias = (
    str | PathLike[str] | pl.DataFrame | pl.LazyFrame | PandasFrame | Mapping[str, Any]
)


def as_table(source: Source) -> pl.DataFrame:
    if isinstance(source, str | PathLike):
        from restrap.tables.reading import read_table

        return read_table(str(source)).table
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    return pl.DataFrame([_plain(column) for column in pl.DataFrame(source, strict=False)])


def _plain(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return column.cast(pl.Float64).fill_nan(None)
    if column.dtype.is_integer():
        return column.cast(pl.Int64)
    return column.cast(pl.String) if column.dtype == pl.Categorical else column
