"""Data frames and dicts of columns."""

import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from math import inf, nan

import numpy as np
import pandas as pd
import polars as pl
import pytest

import restrap
from restrap.errors import InputError
from restrap.tables.sources import as_table

NOON = datetime(2024, 1, 5, 12)
DAY = NOON.date()
MOMENT = pl.Datetime("us")
UTC_NOON = NOON.replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([1, None], pl.Int64, [1, None]),
        ([1, 2.5, nan, None, inf], pl.Float64, [1, 2.5, None, None, inf]),
        ([np.float32(0.5), np.int8(2), Decimal("1.5")], pl.Float64, [0.5, 2, 1.5]),
        ([True, None, np.False_], pl.Boolean, [True, None, False]),
        (["a", nan, None, "NA"], pl.String, ["a", None, None, "NA"]),
        (["1", "2"], pl.String, ["1", "2"]),
        ([None], pl.Float64, [None]),
        ([2**70, 1], pl.String, [str(2**70), "1"]),
        (pl.Series([Decimal(2**53 + 1)]), pl.Int64, [2**53 + 1]),
        (range(2), pl.Int64, [0, 1]),
        ([None, "2024-01-05"], pl.Date, [None, DAY]),
        (["2024-01-05T13:00:00+01:00"], pl.Datetime("us", "Etc/GMT-1"), [UTC_NOON]),
        (["2024-01-05", "2024-02-30"], pl.String, ["2024-01-05", "2024-02-30"]),
        ([DAY, NOON], MOMENT, [datetime(2024, 1, 5), NOON]),
        (
            [UTC_NOON.astimezone(timezone(timedelta(hours=2)))],
            pl.Datetime("us", "Etc/GMT-2"),
            [UTC_NOON],
        ),
        ([timedelta(minutes=1), None], pl.Float64, [60, None]),
        (np.array([0.5, nan], dtype=np.float32), pl.Float64, [0.5, None]),
        (np.arange(6.0).reshape(3, 2)[:, 1], pl.Float64, [1, 3, 5]),
        (np.array([1, 2], dtype=">u2"), pl.Int64, [1, 2]),
        (np.array([2**63], dtype=np.uint64), pl.String, [str(2**63)]),
        (np.array(["a", "b"]), pl.String, ["a", "b"]),
        (np.array(["2024-01-05", "NaT"], dtype="datetime64[D]"), pl.Date, [DAY, None]),
        (np.array([NOON], dtype="datetime64[s]"), MOMENT, [NOON]),
        (np.ma.array([1.0, 2.0], mask=[0, 1]), pl.Float64, [1, None]),
        (pl.Series("^a$", [nan, 1]), pl.Float64, [None, 1]),
        (pl.Series(["b", "a"], dtype=pl.Enum(["a", "b"])), pl.String, ["b", "a"]),
        (
            pl.Series([UTC_NOON]).dt.convert_time_zone("Asia/Tokyo"),
            pl.Datetime("us", "Asia/Tokyo"),
            [UTC_NOON],
        ),
        (pd.Series([1, None], dtype="Int32"), pl.Int64, [1, None]),
        (pd.Series([True, None], dtype="boolean"), pl.Boolean, [True, None]),
        (pd.Series(["a", None], dtype="category"), pl.String, ["a", None]),
        (pd.cut([1], [0, 2]), pl.String, ["(0, 2]"]),
        (pd.to_datetime(["2024-01-05 12:00Z", None]), pl.Datetime("us", "UTC"), [UTC_NOON, None]),
    ],
)
def test_columns(values, dtype, expected):
    column = as_table({"^x.*$": values}).to_series()
    assert (column.name, column.dtype, column.to_list()) == ("^x.*$", dtype, expected)


def test_float_arrays_are_shared_and_left_alone():
    values, masked = np.arange(1000.0), np.ma.array([1.0, 2.0], mask=[0, 1])
    assert np.shares_memory(as_table({"x": values})["x"].to_numpy(), values)
    as_table({"x": masked})
    assert masked.data.tolist() == [1, 2]


def test_frames_and_paths(tmp_path):
    frame = pl.DataFrame({"g": ["a", "b"], "x": [1, 2]})
    frame.write_csv(path := tmp_path / "t.csv")
    pandas = pd.DataFrame(frame.to_dict(as_series=False))
    for source in (frame, frame.lazy(), pandas):
        assert as_table(source).equals(frame)
    spec = {"kind": "jackknife", "statistics": ["mean(x)"]}
    assert restrap.run(spec, path) == restrap.run(spec, str(path)) == restrap.run(spec, frame)


def test_a_files_warnings_reach_a_python_caller(tmp_path):
    (path := tmp_path / "t.csv").write_text("Report\ng,x\na,1\nb,2\n")
    with pytest.warns(UserWarning, match="skipped as a title"):
        restrap.run({"kind": "bootstrap", "statistics": ["mean(x)"]}, path)


def test_a_pandas_index_is_kept_if_it_means_something():
    frame = pd.DataFrame({0: [1, 2]}, index=pd.date_range("2024-01-05", periods=2))
    assert as_table(frame).columns == ["index", "0"]
    assert as_table(frame.rename_axis("day"))["day"].dt.date().to_list() == [DAY, date(2024, 1, 6)]
    assert as_table(frame.reset_index(drop=True).iloc[[1, 0]]).columns == ["0"]


def test_neither_pyarrow_nor_the_file_readers_are_needed():
    script = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "import pandas as pd; from restrap.tables.sources import as_table\n"
        "assert as_table(pd.DataFrame({'g': ['a', None]}))['g'].to_list() == ['a', None]\n"
        "assert 'restrap.tables.reading' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({}, "no columns"),
        ({"x": []}, "no rows"),
        ({"x": [1, 2], "y": [1]}, "'y' has 1 values, but 'x' has 2"),
        ({"x": [1, [2]]}, "'x' holds a list in row 1"),
        ({"x": [1j]}, "'x' holds a complex"),
        ({"x": [0.5, 10**400]}, "above 1e308"),
        ({"x": ["a", "\ud800"]}, "Unicode"),
        ({"\ud800": [1]}, "Unicode"),
        ({"x": 1}, "Give a list"),
        ({"x": "abc"}, "Give a list"),
        ({"x": np.ones((2, 2))}, "shape"),
        ({("a", "b"): [1]}, "Name it with text"),
        ({1: [1], "1": [2]}, "Two columns"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "Two columns are named 'x'"),
        ({"x": pl.Series([[1]])}, "List"),
        ([1, 2], "not a list"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(InputError, match=message):
        as_table(source)


@pytest.mark.parametrize("unit", ["Y", "M", "D", "h", "ns"])
def test_a_list_of_numpy_times_is_read_in_any_unit(unit):
    column = as_table({"t": [np.datetime64("2024", unit), np.datetime64("NaT", unit)]})["t"]
    assert column.dt.to_string("%F %R").to_list() == ["2024-01-01 00:00", None]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_column_of_lists_does_not_block_the_rest_of_a_frame(frame):
    with pytest.warns(UserWarning, match="'tags' is left out"):
        table = as_table(frame({"tags": [None, ["a"], []], "x": [1, 2, 3]}))
    assert table.to_dict(as_series=False) == {"x": [1, 2, 3]}
