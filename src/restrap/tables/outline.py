"""What can be known of a table before a job runs on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

import polars as pl

from restrap.core.arrays import Ints
from restrap.errors import InputError, suggestion

ColumnType = Literal["number", "boolean", "text", "date", "datetime"]

NUMERIC: tuple[ColumnType, ...] = ("number", "boolean")


def column_type(dtype: pl.DataType) -> ColumnType:
    if dtype.is_numeric():
        return "number"
    if dtype == pl.Boolean:
        return "boolean"
    if dtype == pl.Date:
        return "date"
    return "datetime" if dtype == pl.Datetime else "text"


@dataclass(frozen=True)
class Outline:
    """A table's column types and size, with its rows when they are at hand.

    They always are when a job runs. The API has them for all but large datasets, where `table` is
    None and `rows` is an upper bound. Once rows are sorted or filtered, `origin` holds each one's
    number in the user's own table.
    """

    types: Mapping[str, ColumnType]
    rows: int
    table: pl.DataFrame | None = None
    origin: Ints | None = None

    @classmethod
    def of(cls, table: pl.DataFrame) -> Self:
        types = {name: column_type(dtype) for name, dtype in table.schema.items()}
        return cls(types, table.height, table)

    def require(self, name: str, *allowed: ColumnType, field: str) -> ColumnType:
        """The type of the column that `field` names, which must be among `allowed`, if given."""
        if name not in self.types:
            hint = suggestion(name, self.types)
            raise InputError(f"there is no column {name!r}. {hint}", field=field)
        found = self.types[name]
        if allowed and found not in allowed:
            wanted = " or ".join(allowed)
            raise InputError(f"column {name!r} is of type {found}, not {wanted}.", field=field)
        return found
