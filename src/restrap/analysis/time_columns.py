"""Finds the columns that tell the time, and puts rows in their order."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from restrap.analysis.column_names import (
    LEAST_UNNAMED,
    YEAR_WORDS,
    is_counter_name,
    is_time_name,
    words_of,
)
from restrap.analysis.periods import periods, sort_key
from restrap.analysis.unit_columns import is_whole, outermost
from restrap.core.arrays import Array, Ints
from restrap.core.dependence import sample_rows
from restrap.errors import InputError
from restrap.tables.columns import joint_codes, unnamed

_ABBREVIATIONS = {"qtr": "quarter", "mon": "month", "hr": "hour"}
_ATTRIBUTE = re.compile(
    r"birth|born|\bdob\b|\byob\b|built|build|construct|remod|renov|found|establish|hire|expir"
    r"|death|died|graduat|\bblt\b"
)
_TWO_DIGITS = re.compile(r"\d\d")
_COMPACT = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])")
_STEP = re.compile(r"(?i)^(?:[dtw]_|day[ _]?|week[ _]?)(\d+)$")
_STAMP = re.compile(r"(?i)stamp|time|^ts$|^created([ _]?at)?$")
_UNIX_SECONDS = (6e8, 4e9)  # From 1989 to 2096.

_HEAD, _FIRST_VALUES, _FEWEST_LABELS = 2_000, 10, 10
LEAST_UNDATED_ROWS = 50


def date_columns(table: pl.DataFrame, exclude: Collection[str] = ()) -> list[str]:
    """Columns of dates, periods or years, likeliest first. Birth dates and the like are not."""
    skipped, found = set(exclude), []
    types = dict(zip(table.columns, table.dtypes, strict=True))
    texts = outermost([name for name, of in types.items() if isinstance(of, pl.String)])
    searched = {name for name in texts if _may_be_dated(table.get_column(name))}
    whole = outermost([name for name, of in types.items() if of.is_integer()])
    searched |= {name for name in whole if _are_compact_dates(table.get_column(name))}
    for name, dtype in types.items():
        if dtype.is_temporal() or name in searched or is_time_name(name):
            if name in skipped or _ATTRIBUTE.search(" ".join(words_of(name))):
                continue
            column = table.get_column(name)
            sample = column.alias("").gather(sample_rows(table.height)).drop_nulls()
            if sample.n_unique() > 2 and (
                _are_compact_dates(column) or _tells_time(column, sample)
            ):
                unsorted = not (sample.is_sorted() or sample.is_sorted(descending=True))
                found.append((dtype.is_numeric(), unsorted, -sample.n_unique(), name))
    return [each[-1] for each in sorted(found, key=lambda each: each[:-1])]


def days_of(column: pl.Series) -> pl.Series | None:
    """The calendar days of a column of timestamps, if each day has several of them."""
    if column.dtype == pl.Datetime:
        days = column.alias("").dt.date()
    elif column.dtype.is_numeric() and _STAMP.search(column.name[-100:]):
        seconds = column.alias("").cast(pl.Float64)
        days = (seconds // 86_400).cast(pl.Int64, strict=False)
        if not seconds.is_between(*_UNIX_SECONDS).all():
            return None
    else:
        return None
    return (
        days.alias(column.name) if 2 < days.n_unique() <= column.alias("").n_unique() / 3 else None
    )


def parts_of_year(table: pl.DataFrame, year: str, exclude: Collection[str] = ()) -> list[str]:
    """If a column of dates holds years, the columns that refine it, coarsest first.

    The largest `day` shows whether it counts within the week, the month or the year.
    """
    if not is_whole(table.get_column(year)):
        return []
    short = [name for name in table.columns if len(name) < 10 and name not in exclude]
    named = {_ABBREVIATIONS.get(word := "".join(words_of(name)), word): name for name in short}
    last_day = _whole_numbers(unnamed(table, named["day"])).max(initial=0) if "day" in named else 0
    if last_day > (7 if "month" in named else 31):
        parts = ["month", "day", "hour"]
    elif 0 < last_day <= 7 and "week" in named:
        parts = ["month", "week", "day", "hour"]
    else:  # A week may count within its month or its year. After the month, either sorts.
        parts = ["month" if "month" in named else "quarter", "week"]
    return [named[part] for part in parts if part in named]


def step_columns(table: pl.DataFrame, exclude: Collection[str] = ()) -> list[str]:
    """Columns that count many steps of time, as `day` or `d_1` do, each with about as many rows."""
    found = []
    for name in (each for each in table.columns if each not in exclude):
        column = table.get_column(name)
        labelled = column.dtype == pl.String and len(column) and _STEP.match(column[0] or "")
        if labelled or is_counter_name(name):
            column = column.alias("")
            column = column.str.replace(_STEP.pattern, "$1") if labelled else column
            steps, sizes = np.unique_counts(_whole_numbers(column))
            even = steps.size >= LEAST_UNNAMED and sizes.max() <= 2 * np.median(sizes)
            found += [name] if even and steps.size > np.ptp(steps) / 2 else []
    return found


def is_sorted_by_label(table: pl.DataFrame) -> bool:
    """Whether the rows are sorted by a name, such as a car's maker, and so not by time."""
    texts = (each.alias("").head(_HEAD) for each in table if each.dtype == pl.String)
    runs = (each for each in texts if _FEWEST_LABELS <= each.n_unique() < len(each) / 2)
    return any(each.is_sorted() and not each.str.contains(r"\d").any() for each in runs)


def time_ranks(column: pl.Series, *parts: pl.Series) -> Ints:
    """Each row's rank in time order, from 0, with ties equal. Missing values come first.

    `parts` refine the column, as a month does a year.
    """
    keys = [sort_key(each, "time", leading=each is column) for each in (column, *parts)]
    return joint_codes(keys, len(column))


def _whole_numbers(column: pl.Series) -> Array:
    """Its values, if they are whole numbers, or text such as `01`. Otherwise none."""
    column = column.drop_nulls()
    numbers = column.cast(pl.Int64, strict=False) if column.dtype == pl.String else column
    return numbers.to_numpy() if is_whole(numbers) and not numbers.has_nulls() else np.empty(0)


def _may_be_dated(texts: pl.Series) -> bool:
    """One value rules out most text, which keeps a wide table quick."""
    first = texts[0] if len(texts) else None
    return first is None or bool(_TWO_DIGITS.search(first))


def _are_compact_dates(column: pl.Series) -> bool:
    """Whether it holds days such as 20210131, which chance hardly gives under any name."""
    if not (len(column) and _COMPACT.fullmatch(str(column[0]))):
        return False
    sample = column.alias("").gather(sample_rows(len(column))).cast(pl.String)
    return sample.str.contains(f"^{_COMPACT.pattern}$").all()


def _may_be_periods(values: pl.Series) -> bool:
    """Reading periods is slow on varied text, such as addresses, so a few values go first."""
    try:
        found = all(map(_TWO_DIGITS.search, values)) and periods(values)
    except InputError:  # More values may settle their order.
        return True
    return bool(found and found.dated)


def _tells_time(column: pl.Series, sample: pl.Series) -> bool:
    if column.dtype.is_temporal():
        return column.dtype in (pl.Date, pl.Datetime)
    if column.dtype == pl.String:
        # Text such as `01` is a month, a day or a code, unless it is named as a year.
        if YEAR_WORDS.isdisjoint(words_of(column.name)) and (sample.str.len_bytes() == 2).all():
            return False
        if not _may_be_periods(sample.head(_FIRST_VALUES)):
            return False
        try:
            found = periods(column) if len(column) <= _HEAD or periods(sample) else None
        except InputError:
            return False
        return found is not None and found.dated
    if not column.dtype.is_numeric():
        return False
    values = sample.cast(pl.Float64).to_numpy()
    low, high = values.min(), values.max()
    if low >= 1500 and high < 2200:
        return True
    if words_of(column.name) == ("date",):
        return bool(high > 366)  # Such as 800102 or a spreadsheet's 43831, but no day of a year.
    if words_of(column.name) in (("year",), ("yr",)):
        return bool(low >= 40 and high < 100 and is_whole(sample))
    # Such as 201901, 20190131, and seconds or milliseconds since 1970.
    scales = [(1800 * scale, 2200 * scale) for scale in (1e1, 1e2, 1e4)]
    scales += [(3e8 * scale, 4e9 * scale) for scale in (1, 1e3, 1e6, 1e9)]
    return any(least <= low and high < most for least, most in scales)
