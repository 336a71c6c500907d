"""Gives times a zone, so that they compare as instants and keep their own day and hour."""

from collections.abc import Iterator
from contextlib import suppress
from zoneinfo import available_timezones

import polars as pl

SEVERAL = "Etc/Universal"
"""UTC by another name. It marks times of several zones, whose own days it does not show."""
_LIKELY = ("UTC", "Asia/Kolkata", "America/New_York", "Europe/London", "Europe/Berlin")
_BARE = pl.Datetime("us")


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
    for zone in _zones(named, (clock - utc)[misfits].dt.total_hours()[0]):
        with suppress(pl.exceptions.ComputeError):  # The system may know a name that it does not.
            if _shown(utc[misfits], zone).equals(clock[misfits]):
                if (wrong := (_shown(utc, zone) != clock).arg_true()).is_empty():
                    return zone
                misfits.append(wrong[:1])
    return SEVERAL if (clock.dt.date() != utc.dt.date()).any() else "UTC"


def _zones(named: str, hours: int) -> Iterator[str]:
    yield from (named, f"Etc/GMT{-hours:+}", *_LIKELY)
    yield from sorted(available_timezones())


def _shown(utc: pl.Series, zone: str) -> pl.Series:
    return utc.dt.convert_time_zone(zone).dt.replace_time_zone(None)
