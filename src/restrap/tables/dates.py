"""Reads dates and times as people write them.

Times keep a zone, so that they compare as instants and still have their own day and hour.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from zoneinfo import available_timezones

import numpy as np
import polars as pl

from restrap.tables.options import DateOrder

SEVERAL = "Etc/Universal"
"""UTC by another name. It marks times of several zones, whose own days it does not show."""
_LIKELY = ("UTC", "Asia/Kolkata", "America/New_York", "Europe/London", "Europe/Berlin")
_all_zones = cache(lambda: sorted(available_timezones()))
_BARE = pl.Datetime("us")
_NAME = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
# A dash after another mark is a minus sign, as in the code for an unknown day in 10/-9/2001.
_GAP = "(?:st|nd|rd|th)?(?:[-/., 年月][/., 年月]?|[. ]-)"
_TIME = (
    r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}(?:[.,][0-9]+)?))?"
    r"\s?(?P<half>[ap]m)?\s?(?P<utc>z|utc|gmt)?(?P<zone>[-+][0-9]{2}(?::?[0-9]{2})?)?"
)
DATE = re.compile(
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<first>[0-9]{{4}}|[0-9]{{1,2}}|{_NAME}){_GAP}(?P<middle>[0-9]{{1,2}}|{_NAME}){_GAP}"
    rf"(?P<last>[0-9]{{4}}|[0-9]{{1,2}})日?(?:[t ,]{{1,2}}{_TIME})?$"
)
# Versions (1.2.10) and lists (1, 2, 3) have a date's shape, but nobody writes a date so.
_LOOKALIKE = r"^(?:\d{1,2}[-., ]+\d{1,2}[-., ]+\d{1,2}|\d\d?/\d\d?/\d)$"
_PADDED = r"^\d\d[-.]\d\d[-.]\d\d$"
_ISO = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d(?::?\d\d)?)?)?$"


def is_date(text: pl.Series) -> pl.Series:
    """Which cells have the shape of a date."""
    has = text.str.contains
    return has(DATE.pattern) & (~has(_LOOKALIKE) | has(_PADDED))


def iso_dates(text: pl.Series) -> pl.Series | None:
    """The column as dates, if every value is a real date or time in ISO 8601."""
    first = text.first(ignore_nulls=True)
    if not isinstance(first, str) or not re.match(_ISO, first) or not text.str.contains(_ISO).all():
        return None
    zone = "UTC" if first.endswith("Z") else None
    fraction = "%.f" * text.str.contains(".", literal=True).any()  # It is far slower to parse.
    form = "%Y-%m-%d" + f"{first[10:11]}%H:%M:%S{fraction}{'Z' if zone else ''}" * bool(first[10:])
    moments = text.str.strptime(pl.Datetime("us", zone), form, strict=False, cache=False)
    if moments.null_count() > text.null_count():
        moments = in_own_zone(*_clock_and_utc(_parts(text), "ymd")).alias("")
    return simplest(moments) if moments.null_count() == text.null_count() else None


def simplest(moments: pl.Series) -> pl.Series:
    """Dates, if every time is midnight and has no zone."""
    days = moments.cast(pl.Date)
    are_days = not zone_of(moments.dtype) and days.cast(moments.dtype).equals(moments)
    return days if are_days else moments


def read_dates(
    text: pl.Series, order: DateOrder | None, files: Iterable[slice]
) -> tuple[pl.Series, pl.Series]:
    """Each cell's moment or null, and whether another order of day and month would fit as well.

    Each file has an order of its own. The century and the zone are the whole column's.
    """
    distinct = text.drop_nulls().unique()
    places = text.replace_strict(distinct, range(len(distinct)), default=None)
    parts = _parts(distinct.set(~is_date(distinct), None))
    has_dashes = distinct.str.contains(r"^\d\d-\d\d-\d\d\b").any()
    orders: list[DateOrder] = ["dmy", "mdy", "ymd"] if has_dashes else ["dmy", "mdy"]
    if order or distinct.str.contains(r"^\d\d?\.\d\d?\.\d{4}").all():
        orders = [order or "dmy"]  # No country puts the month first and writes points.
    readings = [_clock_and_utc(parts, each).select(pl.all().gather(places)) for each in orders]
    best = [_best([reading[rows] for reading in readings]) for rows in files]
    differ = pl.concat(one["clock"].ne_missing(other["clock"]) for one, other in best)
    return in_own_zone(*pl.concat(one for one, _ in best)).alias(""), differ


def _best(readings: list[pl.DataFrame]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The reading that fits the most cells and has even steps, and any other that does as well."""
    ranks = [(each["clock"].null_count(), not _are_regular(each["clock"])) for each in readings]
    best, *rivals = (each for each, rank in zip(readings, ranks, strict=True) if rank == min(ranks))
    return best, next((rival for rival in rivals if not rival.equals(best)), best)


def _parts(text: pl.Series) -> pl.DataFrame:
    return text.str.to_lowercase().str.extract_groups(DATE.pattern).struct.unnest()


def _clock_and_utc(parts: pl.DataFrame, order: DateOrder) -> pl.DataFrame:
    """As `in_own_zone` takes them. `order` counts only where a cell leaves it open."""
    first, middle, last = pl.col("first"), pl.col("middle"), pl.col("last")
    named = first.str.contains("^[a-z]")
    short = (first.str.len_bytes() < 4) & (last.str.len_bytes() < 4)
    year_first = ~named & ((first.str.len_bytes() == 4) | (short & (order == "ymd")))
    month_first = ~year_first & (named | (middle.str.contains("^[0-9]") & (order == "mdy")))
    year = pl.when(year_first).then(first).otherwise(last)
    month = pl.when(month_first).then(first).otherwise(middle)
    day = pl.when(year_first).then(last).when(month_first).then(middle).otherwise(first)
    years = _full_years(parts.select(year).to_series())
    days = pl.concat_str(pl.lit(years), month.str.head(3), day, separator="-").str
    forms = (days.to_datetime(f"%Y-%{form}-%d", time_unit="us", strict=False) for form in "mb")
    clock = pl.coalesce(forms) + _time_of_day()
    zone = pl.col("zone").str.replace(":", "").str.pad_end(5, "0").cast(pl.Int64).fill_null(0)
    ahead = pl.duration(minutes=zone.sign() * (zone.abs() // 100 * 60 + zone.abs() % 100))
    utc = pl.when(pl.coalesce("utc", "zone").is_not_null()).then(clock - ahead)
    return parts.select(clock=clock, utc=utc)


def _are_regular(moments: pl.Series) -> bool:
    """Whether they run at even steps, as months do. With day and month swapped, they seldom do."""
    steps = moments.drop_nulls().unique().sort().to_physical().diff().drop_nulls().to_numpy()
    return steps.size >= 5 and bool(steps.max() <= steps.min() * 31 / 28)


def first_short_year(years: Iterable[float]) -> float:
    """Which two-digit year is the first of the 1900s: 69, unless the run starts before that."""
    seen = np.unique(list(years) or [69])
    start = float(seen[np.diff(seen, prepend=seen[-1] - 100).argmax()])
    return start if start >= 50 or seen[0] < 69 <= seen[-1] else 69


def _full_years(text: pl.Series) -> pl.Series:
    years, is_short = text.cast(pl.Int64, strict=False), text.str.len_bytes() == 2
    first = first_short_year(years.filter(is_short).drop_nulls().unique())
    full = (years + 1900 + 100 * (years < first).cast(pl.Int64)).zip_with(is_short, years)
    return full.set((text.str.len_bytes() == 1).fill_null(False), None)


def _time_of_day() -> pl.Expr:
    hour, minute = (pl.col(part).cast(pl.Int64).fill_null(0) for part in ("hour", "minute"))
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    half = pl.col("half")
    real = (hour <= pl.when(half.is_null()).then(24).otherwise(12)) & (minute < 60) & (second < 61)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    microseconds = (second * 1e6).round().cast(pl.Int64)
    return pl.when(real).then(pl.duration(hours=hour, minutes=minute, microseconds=microseconds))


def zone_of(dtype: pl.DataType) -> str | None:
    return dtype.time_zone if isinstance(dtype, pl.Datetime) else None


def in_own_zone(clock: pl.Series, utc: pl.Series, named: str = "UTC") -> pl.Series:
    """The times in a zone that shows each one's clock, or else in UTC. `named` is tried first.

    `utc` is null for a time that has no zone. Among others that have one, it is placed only if it
    is a plain date or they are in UTC, and otherwise is null.
    """
    clock, utc = clock.cast(_BARE), utc.cast(_BARE)
    if not utc.count():
        return clock
    zone = _zone_that_shows(clock, utc, named)
    moments = utc.dt.convert_time_zone(zone)
    if utc.count() == clock.count():
        return moments
    is_clear = (clock == clock.dt.truncate("1d")) | (clock == utc).all()
    placed = clock.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
    return placed.zip_with(is_clear.fill_null(False) & utc.is_null(), moments)


def _zone_that_shows(clock: pl.Series, utc: pl.Series, named: str) -> str:
    """polars knows zones only by name, so this finds one that has every offset in the column."""
    misfits = utc.is_not_null().arg_true()[:1]  # They rule out most zones at little cost.
    hours = (clock - utc)[misfits].dt.total_hours()[0]
    for zone in (named, f"Etc/GMT{-hours:+}", *_LIKELY, *_all_zones()):
        with suppress(pl.exceptions.ComputeError):  # The system may know a name that it does not.
            if _shown(utc[misfits], zone).equals(clock[misfits]):
                if (wrong := (_shown(utc, zone) != clock).arg_true()).is_empty():
                    return zone
                misfits.append(wrong[:1])
    return SEVERAL if (clock.dt.date() != utc.dt.date()).any() else "UTC"


def _shown(utc: pl.Series, zone: str) -> pl.Series:
    return utc.dt.convert_time_zone(zone).dt.replace_time_zone(None)
