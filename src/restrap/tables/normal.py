"""Brings columns that already have types to the six that a table may hold.

Those are Float64, Int64, Boolean, String, Date and Datetime (microseconds, with a zone or none).
A column that mixes them becomes text, and is marked as in doubt.
Columns here have no name, because polars reads a name such as `^a$` as a pattern.
"""

import datetime as dt
import json
from collections.abc import Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from restrap.errors import InputError
from restrap.tables.dates import iso_dates
from restrap.tables.doubts import (
    DATE_FORMAT,
    MIXED_TYPES,
    NUMBER_FORMAT,
    STRAY_WORDS,
    Doubt,
    doubt_in,
    marked,
)
from restrap.tables.zones import in_own_zone

_INT64 = range(-(2**63), 2**63)
_NUMBERS: list[pl.DataType] = [pl.Boolean(), pl.Int64(), pl.Float64()]
# In this order, since a bool is an int and a datetime is a date.
_FAMILIES: dict[str, tuple[type, ...]] = {
    "boolean": (bool, np.bool_),
    "duration": (dt.timedelta, np.timedelta64),
    "integer": (Integral,),
    "number": (Real, Decimal),
    "text": (str,),
    "datetime": (dt.datetime, np.datetime64),
    "date": (dt.date,),
    "time": (dt.time,),
}


def is_supported(dtype: pl.DataType) -> bool:
    return not (dtype.is_nested() or dtype in (pl.Binary, pl.Object))


def common_type(parts: Sequence[pl.Series]) -> pl.DataType | None:
    """The type that holds these parts of one column exactly, if there is one."""
    types = {part.dtype for part in parts if part.count()} or {parts[0].dtype}
    if len(types) > 1 and types <= set(_NUMBERS):
        long = (part.cast(pl.Float64).abs() >= 2**53 for part in parts if part.dtype == pl.Int64)
        is_rounded = pl.Float64() in types and any(each.any() for each in long)
        return None if is_rounded else max(types, key=_NUMBERS.index)
    return None if len(types) > 1 else types.pop()


def in_common_type(parts: Sequence[pl.Series]) -> list[pl.Series]:
    blank = pl.Series(dtype=common_type(parts))
    return [part.cast(blank.dtype) if part.count() else blank.clear(len(part)) for part in parts]


def end_to_end(parts: Sequence[pl.Series]) -> pl.Series:
    return pl.concat(in_common_type(parts), rechunk=True) if parts[1:] else parts[0]


def from_series(column: pl.Series) -> pl.Series:
    column, dtype = column.alias(""), column.dtype
    if isinstance(dtype, pl.Decimal) and not dtype.scale:  # Databases keep identifiers so.
        return from_series(column.cast(pl.Int128))
    if dtype.is_float() or dtype.is_decimal() or dtype == pl.Null:
        column = column.cast(pl.Float64)
        return column.fill_nan(None) if np.isnan(float(column.sum())) else column
    if dtype.is_integer():
        integers = column.cast(pl.Int64, strict=False)
        return integers if integers.null_count() == column.null_count() else column.cast(pl.String)
    if dtype == pl.Boolean or doubt_in(dtype):
        return column
    if dtype in (pl.Date, pl.Datetime):
        return _on_the_calendar(column)
    if dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if not is_supported(dtype):
        raise InputError(f"holds values of type {dtype.base_type()}. Flatten it, or leave it out.")
    text = column.cast(pl.String)
    dates = iso_dates(text)
    return text if dates is None else dates


def from_array(values: np.ndarray[Any, Any]) -> pl.Series:
    """A contiguous array of float64 or int64 is shared, not copied."""
    if values.ndim != 1:
        raise InputError(f"has shape {values.shape}. Give each column as one array of values.")
    kind = values.dtype.kind
    if isinstance(values, np.ma.MaskedArray):
        return from_array(values.data).scatter(np.flatnonzero(values.mask), None)
    if kind == "f":
        floats = np.ascontiguousarray(values, dtype=np.float64)
        return pl.Series(floats, nan_to_null=bool(np.isnan(floats.min(initial=0))))
    if kind in "iub":
        return from_series(pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False)))
    if kind == "m":
        return from_array(values / np.timedelta64(1, "s"))
    if kind == "M":
        whole_days = np.datetime_data(values.dtype)[0] in ("Y", "M", "W", "D")
        unit = "datetime64[D]" if whole_days else "datetime64[us]"
        return from_series(pl.Series(values.astype(unit)))
    return from_values(values.tolist())


def from_values(values: Sequence[Any]) -> pl.Series:
    families = families_of(values)
    if "number" in families and not families <= {"integer", "number"}:
        values = [None if isinstance(value, Real) and value != value else value for value in values]
        families = families_of(values)
    if families <= {"integer", "number"}:
        return _from_numbers(values, families == {"integer"})
    if families in ({"datetime"}, {"date", "datetime"}):
        pairs = zip(*map(_clock_and_utc, values), strict=True)
        clock, utc = (pl.Series(each, dtype=pl.Datetime("us")) for each in pairs)
        moments = in_own_zone(clock, utc)
        return moments if moments.count() == clock.count() else as_text(values)
    if families == {"boolean"}:
        return pl.Series([None if value is None else bool(value) for value in values])
    if families == {"duration"}:
        return from_array(np.array(values, dtype="timedelta64[us]"))
    if len(families) > 1 or "other" in families:
        doubt = _mixture(values)  # First, since it refuses what cannot be written as text.
        return marked(as_text(values), doubt)
    return from_series(pl.Series(values))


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
            found = f"holds {values[row]!s:.60} in row {row} (counting from 0)"
            message = f"{found}, which a decimal would round. Give it as a float, or as text."
            return marked(as_text(values), Doubt.of(NUMBER_FORMAT, message))
    return from_array(floats)


def families_of(values: Sequence[Any]) -> set[str]:
    return {_family(kind) for kind in set(map(type, values)) - {type(None)}}


def _family(kind: type) -> str:
    return next((name for name, kinds in _FAMILIES.items() if issubclass(kind, kinds)), "other")


def _on_the_calendar(column: pl.Series) -> pl.Series:
    """Databases write an open end as the largest date that fits, which nothing can print."""
    days = column.cast(pl.Date, strict=False)
    outside = column.is_not_null() & ~days.is_between(dt.date.min, dt.date.max).fill_null(False)
    if outside.any():
        raise InputError(
            f"holds a date outside the years 1 to 9999 in row {outside.arg_max()} (counting from "
            "0). Make it a missing value, or a real date."
        )
    return column if column.dtype == pl.Date else column.dt.cast_time_unit("us")


def _clock_and_utc(moment: dt.date | np.datetime64 | None) -> tuple[Any, Any]:
    if isinstance(moment, np.datetime64):
        moment = moment.astype("datetime64[us]").item()
    if not isinstance(moment, dt.datetime):
        return moment and dt.datetime.combine(moment, dt.time()), None
    clock, ahead = moment.replace(tzinfo=None), moment.utcoffset()
    return clock, None if ahead is None else clock - ahead


def as_text(values: Sequence[Any]) -> pl.Series:
    """Equal numbers are written alike, so that 1 and 1.0 are one label. An array stays as JSON."""
    cells = [each if each is None or type(each) is str else _written(each) for each in values]
    return pl.Series(cells, dtype=pl.String)


def _written(value: Any) -> str:
    if isinstance(value, dt.timedelta):
        value = value.total_seconds()
    if isinstance(value, float | np.floating | Decimal):
        return str(value).removesuffix(".0")
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return str(value).lower() if isinstance(value, _FAMILIES["boolean"]) else str(value)


def _mixture(values: Sequence[Any]) -> Doubt:
    """Points to the first value of the rarest family, which is the likeliest mistake."""
    rows: dict[str, list[int]] = {}
    for row, value in enumerate(values):
        if value is not None:
            rows.setdefault(_family(type(value)).replace("integer", "number"), []).append(row)
    if "other" in rows:
        row = rows["other"][0]
        raise InputError(
            f"holds a {type(values[row]).__name__} in row {row} (counting from 0). "
            "A cell must be one number, boolean, text or date."
        )
    usual, *_, rarest = sorted(rows, key=lambda family: -len(rows[family]))
    row = rows[rarest][0]
    codes = {"number": STRAY_WORDS, "date": DATE_FORMAT, "datetime": DATE_FORMAT}
    return Doubt.of(
        next((code for family, code in codes.items() if family in rows), MIXED_TYPES),
        f"holds {values[row]!r:.60} in row {row} (counting from 0), among values of type {usual}. "
        "Give a column one type, with null for a missing value.",
    )
