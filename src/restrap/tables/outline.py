"""What can be known of a table before a job runs on it: its size, and its columns' types.

A column whose type is in doubt stays text, and serves only as labels. In a data frame its mark is
its type: categories that are named after the doubt. So the mark lasts through filters, joins and
Parquet files, and a cast to any other type takes it off.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, Self, cast

import polars as pl

from restrap.core.arrays import Ints
from restrap.errors import InputError, suggestion
from restrap.tables.dates import zone_of

ColumnType = Literal["number", "boolean", "text", "date", "datetime"]

NUMERIC: tuple[ColumnType, ...] = ("number", "boolean")
_NAMES: dict[object, str] = {pl.Boolean: "boolean", pl.Date: "date", pl.Datetime: "datetime"}

# What may be in doubt.
STRAY_WORDS = "stray_words"
"""Words among plain numbers, which need no option to be read."""
NUMBER_FORMAT = "number_format"
"""An open decimal mark, or words among numbers such as `1,5` and `5%`."""
DATE_FORMAT = "date_format"
"""An open order of day and month, or other values among dates."""
MIXED_TYPES = "mixed_types"
"""Any other mixture in a data frame or inline data."""

_NAMESPACE = "restrap.doubt."


class Doubt(str):
    """The column type `text`, with the reason why the column may have been meant as another."""

    __slots__ = ("code", "message")
    code: str
    message: str

    @classmethod
    def of(cls, code: str, message: str) -> Self:
        doubt = cls("text")
        doubt.code, doubt.message = code, message
        return doubt


class DoubtError(Exception):
    """Stops the typing of one column, with the code and the message of its doubt."""


def doubt_in(dtype: pl.DataType) -> Doubt | None:
    if isinstance(dtype, pl.Categorical):
        namespace = dtype.categories.namespace()
        if namespace.startswith(_NAMESPACE):
            return Doubt.of(namespace.removeprefix(_NAMESPACE)[:50], dtype.categories.name()[:1000])
    return None


def marked(text: pl.Series, doubt: Doubt) -> pl.Series:
    return text.cast(pl.Categorical(pl.Categories(doubt.message, _NAMESPACE + doubt.code)))


def unmarked(table: pl.DataFrame) -> pl.DataFrame:
    plain = (each.cast(pl.String) if doubt_in(each.dtype) else each for each in table)
    return pl.DataFrame(list(plain)) if any(map(doubt_in, table.dtypes)) else table


def code_of(kind: str) -> str | None:
    """What is in doubt about a column of this type, if anything."""
    return kind.code if isinstance(kind, Doubt) else None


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

    def original_rows(self, rows: Ints) -> Ints:
        """Where these rows of the prepared table stand in the user's own, counting from 0."""
        return rows if self.origin is None else self.origin[rows]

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
