"""Brings a caller's data, whose columns already have types, to the six that a table may hold.

Those are Float64, Int64, Boolean, String, Date and Datetime (microseconds, with a zone or none).
A column that mixes them becomes text, and is marked as in doubt.
Columns here have no name, because polars reads a name such as `^a$` as a pattern.
"""

import datetime as dt
import json
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from numbers import Integral, Real
from os import PathLike
from typing import Any, Protocol, TypeAlias, TypeGuard

import numpy as np
import polars as pl

from restrap.errors import InputError
from restrap.tables.dates import in_own_zone, iso_dates, zone_of
from restrap.tables.files import Paths
from restrap.tables.outline import (
    DATE_FORMAT,
    MIXED_TYPES,
    NUMBER_FORMAT,
    STRAY_WORDS,
    Doubt,
    DoubtError,
    doubt_in,
    marked,
)

_INT64 = range(-(2**63), 2**63)
_NUMBERS: list[pl.DataType] = [pl.Boolean(), pl.Int64(), pl.Float64()]
# In this order, since a bool is an int and a datetime is a date.
_FAMILIES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "boolean": (bool, np.bool_),
    "duration": (dt.timedelta, np.timedelta64),
    "integer": (Integral,),
    "number": (Real, Decimal),
    "text": (str,),
    "datetime": (dt.datetime, np.datetime64),
    "date": (dt.date,),
    "time": (dt.time,),
}


class PandasFrame(Protocol):
    """A pandas data frame, described so that pandas need not be installed."""

    @property
    def iloc(self) -> Any: ...


Source: TypeAlias = Paths | pl.DataFrame | pl.LazyFrame | PandasFrame | Mapping[str, Any]


def are_paths(source: object) -> TypeGuard[Paths]:
    listed = source if isinstance(source, list | tuple) else [source]
    return all(isinstance(each, str | PathLike) for each in listed)


def as_table(source: Source) -> pl.DataFrame:
    """The table in a data frame or a dict of columns. NaN becomes null.

    >>> as_table({"x": [1, 2.5, float("nan")]})["x"].to_list()
    [1.0, 2.5, None]
    """
    columns: dict[str, pl.Series] = {}
    for place, (label, values) in enumerate(_labelled_columns(source), 1):
        if not isinstance(label, str | Integral):
            raise InputError(f"Column {place} is named {label!r:.60}. Name it with text.")
        if (name := str(label) or f"column_{place}") in columns:
            raise InputError(f"Two columns are named {name!r}. Rename one.")
        if not isinstance(source, Mapping) and _is_nested(values):
            warnings.warn(f"Column {name!r} is left out: it holds lists or records.", stacklevel=2)
            continue
        try:
            columns[name] = as_column(name, values).alias(name)
        except UnicodeEncodeError:
            raise InputError(f"Column {name!r} holds text that is not valid Unicode.") from None
    first = next(iter(columns.values()), pl.Series())
    for other in (column for column in columns.values() if len(column) != len(first)):
        found = f"{other.name!r} has {len(other)} values, but {first.name!r} has {len(first)}"
        raise InputError(f"Column {found}. Give every column one value a row, with null for none.")
    if first.is_empty():
        raise InputError(f"The table has no {'rows' if columns else 'columns'}.")
    return pl.DataFrame(list(columns.values()))


def _labelled_columns(source: object) -> Iterable[tuple[object, object]]:
    if isinstance(source, Mapping):
        return source.items()
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        frame = source.collect() if isinstance(source, pl.LazyFrame) else source
        return frame.to_dict().items()
    if is_pandas(source, "DataFrame"):
        return _pandas_columns(source)
    wanted = "a path or a list of them, a data frame, or a dict of columns"
    raise InputError(f"The data must be {wanted}, not a {type(source).__name__}.")


def _is_nested(column: Any) -> bool:
    if isinstance(column, pl.Series):
        return column.dtype.is_nested()
    first = islice(column.dropna(), 1) if column.dtype == np.dtype("O") else ()
    return any(isinstance(each, list | tuple | set | dict | np.ndarray) for each in first)


def _pandas_columns(frame: Any) -> Iterator[tuple[object, object]]:
    """An index comes first, unless it only numbers the rows or repeats a column."""
    for level, label in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if label is None and values.dtype.kind not in "iu":
            label = "index" if frame.index.nlevels == 1 else f"level_{level}"
        if label is not None and label not in frame.columns:
            yield label, values
    yield from frame.items()


def as_column(name: str, values: Any, fault: type[InputError] = InputError) -> pl.Series:
    """A column from pandas, NumPy, polars or a list. Bad values raise `fault`, with its name."""
    try:
        if is_pandas(values, "Series", "Index", "Categorical"):
            values = _from_pandas(sys.modules["pandas"].Series(values, copy=False))
        if hasattr(values, "__array__") and not isinstance(values, pl.Series):
            values = _from_array(np.asanyarray(values))
        return _from_series(values if isinstance(values, pl.Series) else _from_values(values))
    except DoubtError as error:
        code, found = error.args
        return marked(as_text(values), Doubt.of(code, f"Column {name!r:.60} {found}"))
    except InputError as error:
        raise fault(f"Column {name!r:.60} {error}") from None


def is_pandas(value: object, *classes: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and any(isinstance(value, getattr(pandas, name)) for name in classes)


def _from_pandas(column: Any) -> Any:
    if column.dtype.name.startswith("period"):
        column = column.dt.to_timestamp()
    if zone := getattr(column.dtype, "tz", None):
        clock, utc = column.dt.tz_localize(None).to_numpy(), column.dt.tz_convert(None).to_numpy()
        return in_own_zone(_from_array(clock), _from_array(utc), str(zone))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return column.to_numpy()
    if column.dtype.name.startswith(("str", "category", "interval")):
        codes, distinct = column.factorize()  # Each distinct value is read once.
        labels = [str(each) if is_pandas(each, "Interval") else each for each in distinct.tolist()]
        return _from_series(_from_values([*labels, None])).gather(codes)
    return column.astype(object).where(column.notna(), None).tolist()


def _from_array(values: np.ndarray[Any, Any]) -> Any:
    """A contiguous array of float64 or int64 is shared, not copied."""
    if values.ndim != 1:
        raise InputError(f"has shape {values.shape}. Give each column as one array of values.")
    if (kind := values.dtype.kind) not in "fiubmM":
        return values.tolist()
    if isinstance(values, np.ma.MaskedArray):
        return _from_array(values.data).scatter(np.flatnonzero(values.mask), None)
    if kind == "M":
        unit = "D" if np.datetime_data(values.dtype)[0] in ("Y", "M", "W", "D") else "us"
        return pl.Series(values.astype(f"datetime64[{unit}]"))
    if kind in "fm":
        floats = values / np.timedelta64(1, "s") if kind == "m" else values
        return pl.Series(np.ascontiguousarray(floats, dtype=np.float64))
    return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False))


def _from_values(values: Any) -> pl.Series:
    if not isinstance(values, Sequence) or isinstance(values, str | bytes):
        raise InputError(f"is a {type(values).__name__}. Give a list or an array of values.")
    families = families_of(values)
    if "number" in families and not families <= {"integer", "number"}:
        values = [None if isinstance(value, Real) and value != value else value for value in values]
        families = families_of(values)
    if families <= {"integer", "number"}:
        return _from_numbers(values, families == {"integer"})
    if families in ({"datetime"}, {"date", "datetime"}):
        whole = [v.astype("datetime64[us]") if type(v) is np.datetime64 else v for v in values]
        moments = iso_dates(text := as_text(whole).replace("NaT", None))
        return text if moments is None else moments.cast(pl.Datetime("us", zone_of(moments.dtype)))
    if families == {"duration"}:
        return pl.Series(np.array(values, dtype="timedelta64[us]"))
    if len(families) > 1 or "other" in families:
        raise _mixture(values)
    return pl.Series(values, dtype=pl.Boolean if "boolean" in families else None)


def _from_numbers(values: Sequence[Any], are_whole: bool) -> pl.Series:
    if are_whole:
        integers = [None if value is None else int(value) for value in values]
        if all(value in _INT64 for value in integers if value):
            return pl.Series(integers, dtype=pl.Int64)
        return as_text([value and Decimal(value) for value in integers])  # They are identifiers.
    try:
        floats = np.array(values, dtype=np.float64)
    except OverflowError:
        raise InputError("holds a number above 1e308. Rescale it.") from None
    for row in np.flatnonzero(np.isfinite(floats) & (np.abs(floats) >= 2**53)).tolist():
        if int(values[row]) != int(floats[row]):
            found = f"holds {values[row]!s:.60} {_at(row)}, which a decimal would round"
            raise DoubtError(NUMBER_FORMAT, f"{found}. Give it as a float, or text.")
    return pl.Series(floats)


def _mixture(values: Sequence[Any]) -> Exception:
    """Points to the first value of the rarest family, which is the likeliest mistake."""
    families = [_family(type(value)).replace("integer", "number") for value in values]
    counts = Counter(family for family in families if family != "null")
    if "other" in counts:
        kind = type(values[row := families.index("other")]).__name__
        return InputError(f"holds a {kind} {_at(row)}. Give one number, boolean, text or date.")
    (usual, _), *_, (rarest, _) = counts.most_common()
    code = DATE_FORMAT if {"date", "datetime"} & set(counts) else MIXED_TYPES
    found = f"holds {values[(row := families.index(rarest))]!r:.60} {_at(row)}"
    message = f"{found}, among values of type {usual}. Give a column one type, with null for none."
    return DoubtError(STRAY_WORDS if "number" in counts else code, message)


def _from_series(column: pl.Series) -> pl.Series:
    column, dtype = column.alias(""), column.dtype
    if dtype.is_integer() or (isinstance(dtype, pl.Decimal) and not dtype.scale):
        integers = column.cast(pl.Int64, strict=False)  # Longer ones are identifiers.
        return integers if integers.null_count() == column.null_count() else column.cast(pl.String)
    if dtype.is_numeric() or dtype == pl.Null:
        column = column.cast(pl.Float64)
        return column.fill_nan(None) if np.isnan(float(column.sum())) else column
    if dtype == pl.Boolean or doubt_in(dtype):
        return column
    if dtype in (pl.Date, pl.Datetime):
        # Databases write an open end as the largest date that fits, which nothing can print.
        fits = column.cast(pl.Date, strict=False).is_between(dt.date.min, dt.date.max)
        for row in (column.is_not_null() & ~fits.fill_null(False)).arg_true()[:1]:
            found = f"holds a date outside the years 1 to 9999 {_at(row)}"
            raise InputError(f"{found}. Make it a missing value, or a real date.")
        return column if dtype == pl.Date else column.dt.cast_time_unit("us")
    if dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        raise InputError(f"holds values of type {dtype.base_type()}. Flatten it, or leave it out.")
    dates = iso_dates(text := column.cast(pl.String))
    return text if dates is None else dates


def families_of(values: Sequence[Any]) -> set[str]:
    return {_family(kind) for kind in set(map(type, values))} - {"null"}


def _family(kind: type) -> str:
    return next((name for name, kinds in _FAMILIES.items() if issubclass(kind, kinds)), "other")


def as_text(values: Sequence[Any]) -> pl.Series:
    """Equal numbers are written alike, so that 1 and 1.0 are one label. An array stays as JSON."""
    cells = [each if each is None or type(each) is str else _written(each) for each in values]
    return pl.Series(cells, dtype=pl.String)


def spelled(column: pl.Series) -> pl.Series:
    """A typed column as text, with 1.0 written as 1, as `as_text` writes it."""
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def _written(value: Any) -> str | None:
    if isinstance(value, dt.timedelta):
        value = value.total_seconds()
    if isinstance(value, float | np.floating | Decimal):
        return None if value != value else str(value).removesuffix(".0")
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return str(value).lower() if isinstance(value, _FAMILIES["boolean"]) else str(value)


def in_one_type(parts: Sequence[pl.Series]) -> list[pl.Series] | None:
    """The parts of one column in a type that holds them all exactly, if there is one."""
    if len({part.dtype for part in parts}) == 1:
        return list(parts)
    types = {part.dtype for part in parts if part.count()} or {parts[0].dtype}
    long = (part.cast(pl.Float64).abs() >= 2**53 for part in parts if part.dtype == pl.Int64)
    if types <= set(_NUMBERS) and not (pl.Float64() in types and any(each.any() for each in long)):
        types = {max(types, key=_NUMBERS.index)}
    blank = pl.Series(dtype=types.pop())
    alike = (part.cast(blank.dtype) if part.count() else blank.clear(len(part)) for part in parts)
    return None if types else list(alike)


def _at(row: int) -> str:
    return f"in row {row} (counting from 0)"
