"""Times keep their own zone's calendar, and compare, sort and match as instants."""

import json
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest

from restrap.analysis.prepare import prepared
from restrap.analysis.specs import Prepare
from restrap.errors import FileError, InputError
from restrap.tables.options import ReadOptions
from restrap.tables.outline import Outline
from restrap.tables.reading import read_table
from restrap.tables.sources import as_table


def derived(table, formula, **fields):
    prepare = Prepare(derive={"new": formula}, **fields)
    return prepared(prepare, Outline.of(table)).table["new"].to_list()


@pytest.mark.parametrize(
    ("zone", "step"),
    [
        ("Asia/Kolkata", "B"),
        ("Asia/Kathmandu", "h"),
        ("America/New_York", "B"),
        ("Australia/Adelaide", "D"),
        ("Europe/Berlin", "15min"),
    ],
)
def test_a_time_keeps_its_own_clock_and_its_instant(read, zone, step):
    times = pd.date_range("2023-10-27", periods=300, freq=step, tz=zone)
    frame = pd.DataFrame({"x": times})
    sources = [frame, pl.from_pandas(frame), {"x": list(times.to_pydatetime())}]
    texts = [frame.to_csv(index=False), json.dumps({"x": list(map(str, times))})]
    files = [read(content).table for content in (*texts, frame.to_parquet())]
    for table in [*files, *map(as_table, sources)]:
        assert [each.isoformat() for each in table["x"]] == [each.isoformat() for each in times]
        assert derived(table, "weekday(x)") == list(times.day_of_week + 1)
        assert derived(table, "x >= '2023-10-30'") == list(times.strftime("%F") >= "2023-10-30")
        assert derived(table, "x < '2023-10-29T01:10Z'") == list(times < "2023-10-29T01:10Z")
        assert derived(table, "diff(x)")[1:] == pytest.approx(times.diff()[1:] / pd.Timedelta("1D"))


def test_columns_of_different_zones_compare_as_instants(read):
    table = read("left,landed\n2024-01-08T01:00+09:00,2024-01-07T20:00-08:00\n").table
    assert derived(table, "landed - left") == [0.5]
    assert derived(table, "left < landed") == [True]
    assert derived(table, "weekday(left) * 10 + weekday(landed)") == [17]
    assert derived(table, "(left if left < landed else landed) == left") == [True]


def test_times_of_several_zones_are_instants_with_no_calendar(read):
    table = read("x,n\n2024-01-31T01:00Z,2\n2024-01-31T09:00+09:00,1\n2024-01-30T21:00-05:00,3\n")
    assert derived(table.table, "n", order_by="x") == [1, 2, 3]
    assert derived(table.table, "x > '2024-01-31T01:00Z'") == [False, False, True]
    for formula in ("weekday(x)", "x < '2024-01-31'"):
        with pytest.raises(InputError, match="several zones"):
            derived(table.table, formula)
    on_the_same_days = read("x\n2024-01-31T12:00Z\n2024-01-31T12:00+09:00\n").table
    assert derived(on_the_same_days, "weekday(x)") == [3, 3]


def test_a_time_with_no_zone_is_not_given_one(read, doubt):
    with pytest.raises(InputError, match="`b` has no time zone"):
        derived(read("a,b\n2024-01-08T01:00+09:00,2024-01-07 20:00\n").table, "a - b")
    content = "x\n2024-01-08T01:00+09:00\n2024-01-07 20:00\n2024-01-07 21:00\n"
    assert "line 3, which is not a time with a zone" in doubt(content)
    in_utc = read("x\n2024-01-08T01:00Z\n2024-01-07 20:00\n").table
    assert in_utc["x"][1] == datetime(2024, 1, 7, 20, tzinfo=UTC)


@pytest.mark.parametrize(
    ("second", "order", "weekdays"),
    [
        ("2024-07-01T23:30-04:00", [1, 2], [1, 1]),
        ("2024-01-09", [1, 2], [1, 2]),
        ("2024-01-09T08:00+09:00", [2, 1], None),
    ],
)
def test_stacked_files_sort_as_instants(saved, second, order, weekdays):
    table = read_table(saved({"a": "t,n\n2024-01-08T23:30-05:00,1\n", "b": f"t,n\n{second},2\n"}))
    assert derived(table.table, "n", order_by="t") == order
    if weekdays:
        assert derived(table.table, "weekday(t)") == weekdays


def test_joined_files_match_as_instants(saved):
    files = {"a": "t,p\n2024-01-05T09:00Z,5\n", "b": "t,q\n2024-01-05 10:00+01:00,6\n"}
    table = read_table(saved(files), ReadOptions(join=["t"])).table
    assert table.rows() == [(datetime(2024, 1, 5, 9, tzinfo=UTC), 5, 6)]
    with pytest.raises(FileError, match="c shares no key"):
        read_table(saved(files | {"c": "t,r\n2024-01-05T09:00+01:00,7\n"}), ReadOptions(join=["t"]))
