"""What can be known of a table before a job runs on it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, Self, cast

import polars as pl

from restrap.core.arrays import Ints
from restrap.errors import InputError, suggestion
from restrap.tables.dates import zone_of
from restrap.tables.doubts import Doubt, code_of, doubt_in, unmarked

ColumnType = Literal["number", "boolean", "text", "date", "datetime"]

NUMERIC: tuple[ColumnType, ...] = ("number", "boolean")
_NAMES: dict[object, str] = {pl.Boolean: "boolean", pl.Date: "date", pl.Datetime: "datetime"}


class Zoned(str):
    """The column type `datetime`, for times that have a zone."""

    zone: str


def column_type(dtype: pl.DataType) -> ColumnType:
    if dtype.is_numeric():
        return "number"
    if zone := zone_of(dtype):
        kind = Zoned("datetime")
        kind.zone = zone
        return cast(ColumnType, kind)
    return cast(ColumnType, doubt_in(dtype) or _NAMES.get(dtype.base_type(), "text"))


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
        return cls(types, table.height, unmarked(table))

    def require(self, name: str, *allowed: ColumnType, field: str) -> ColumnType:
        """The type of the column that `field` names, which must be among `allowed`, if given.

        A column in doubt will do only where any type would.
        """
        if name not in self.types:
            hint = suggestion(name, self.types)
            raise InputError(f"there is no column {name!r}. {hint}", field=field)
        found = self.types[name]
        self.refuse_doubts([name] if allowed else [], field=field)
        if allowed and found not in allowed:
            wanted = " or ".join(allowed)
            raise InputError(f"column {name!r} is of type {found}, not {wanted}.", field=field)
        return found

    def refuse_doubts(self, names: Iterable[str], *, field: str, advice: str = "") -> None:
        """Refuses these columns if one is in doubt. `advice` is another way out."""
        for name in names:
            if isinstance(doubt := self.types.get(name), Doubt):
                raise InputError(f"{doubt.message} {advice}".rstrip(), field=field)

    def in_doubt(self, *codes: str) -> list[str]:
        return [name for name, kind in self.types.items() if code_of(kind) in codes]
