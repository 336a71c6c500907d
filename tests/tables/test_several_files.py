"""Several files, stacked or joined into one table."""

import gzip
from datetime import date, datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import restrap
from restrap.errors import FileError, InputError, TooLargeError
from restrap.tables.options import ReadOptions, TableLimits
from restrap.tables.outline import doubt_in
from restrap.tables.reading import read_table

MEAN = {"kind": "jackknife", "statistics": ["mean(x)"]}


@pytest.fixture
def combined(saved):
    return lambda files, **options: read_table(saved(files), ReadOptions(**options))


def test_files_are_stacked_by_name_whatever_their_format(combined):
    reading = combined(
        {
            "llama-3.1.csv": "x,*\n1,u\n",
            "b.jsonl.gz": gzip.compress(b'{"y": true, "x": 2.5}'),
            "c": "Report\n*;x\nv;0,5\n",
        }
    )
    assert reading.table.to_dict(as_series=False) == {
        "x": [1, 2.5, 0.5],
        "*": ["u", None, "v"],
        "y": [None, True, None],
        "file": ["llama-3.1", "b", "c"],
    }
    title, lacking = (warning.message for warning in reading.warnings)
    assert title.startswith("c: Everything up to line 1")
    assert "lack '*', 'y'" in lacking


def test_a_job_takes_a_list_of_paths(saved):
    paths = saved({"a.csv": "x\n1\n2\n", "b.csv": "x\n6\n"})
    assert restrap.run(MEAN, paths).estimates[0].value == 3
    with pytest.raises(FileError, match=r"'a\.csv' is given twice"):
        restrap.run(MEAN, [*paths, paths[0].parent / "." / "a.csv"])
    with pytest.raises(FileError, match="list of files is empty"):
        restrap.run(MEAN, [])


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["a/run.csv", "b/run.csv", "b/other.csv"], ["a/run", "b/run", "other"]),
        (["run.csv", "run.tsv"], ["run.csv", "run.tsv"]),
        (["gpt-4.1", "gpt-4.5"], ["gpt-4.1", "gpt-4.5"]),
    ],
)
def test_files_that_share_a_name_stay_apart(combined, names, labels):
    assert combined(dict.fromkeys(names, "x\n1\n")).table["file"].to_list() == labels


def test_a_files_own_column_file_is_kept(combined):
    table = combined({"a": "file,x\nu,1\n", "b": "file,x\nv,2\n"}).table
    assert (table["file"].to_list(), table["file_2"].to_list()) == (["a", "b"], ["u", "v"])


def one_column(**cells):
    return {name: "k,x\n" + "".join(f"u,{cell}\n" for cell in own) for name, own in cells.items()}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("true", "0.5", [1, 0.5]),
        ("NA", "word", [None, "word"]),
        ("12", "007", ["12", "007"]),
        ("2024-01-31", "2024-02-01 12:00", [datetime(2024, 1, 31), datetime(2024, 2, 1, 12)]),
        ("13/04/2024", "04/14/2024", [date(2024, 4, 13), date(2024, 4, 14)]),
        ("1/31/68", "1/31/69", [date(1968, 1, 31), date(1969, 1, 31)]),
    ],
)
def test_a_stacked_column_is_typed_as_a_whole(combined, first, second, expected):
    column = combined(one_column(a=[first], b=[second])).table["x"]
    assert column.to_list() == expected
    assert doubt_in(column.dtype) is None


@pytest.mark.parametrize(
    ("first", "second", "code"),
    [
        ("3.10", "latest", "stray_words"),
        ("5%", "error", "number_format"),
        ("2024-01-31", "45000", "date_format"),
        ("13/04/2024", "03/04/2024", "date_format"),
    ],
)
def test_a_doubt_names_the_file_that_raises_it(combined, first, second, code):
    column = combined(one_column(a=[first] * 2, b=[second])).table["x"]
    assert column.to_list() == [first, first, second]
    assert doubt_in(column.dtype).code == code
    assert doubt_in(column.dtype).message.startswith(f"b: Column 'x' holds {second!r} in line 2")


@pytest.mark.parametrize(
    "first", [["1", "2"], ["5%", "7%"], ["True", "false"], ["2024-01-31", "2024-02-01"]], ids=str
)
def test_words_in_one_file_do_not_make_categories_of_anothers_values(combined, first):
    words = ["low", "mid", "high", "top", "error"]
    files = one_column(a=first * 3, b=words * 3)
    table = combined(files).table.with_row_index("y")
    assert table["x"].to_list() == first * 3 + words * 3
    with pytest.raises(InputError, match="b: Column 'x' holds 'low' in line 2"):
        restrap.run({"kind": "cross_validation", "target": "y", "features": ["x"]}, table)
    assert doubt_in(combined(files, text=["x"]).table["x"].dtype) is None


def test_stored_types_meet_text(combined):
    frame = pd.DataFrame({"x": [1.234], "t": pd.to_datetime(["2024-01-31 12:00"]), "k": ["1"]})
    files = {"a": frame.to_parquet(), "b": "x;t\n1.234,5;31.01.2024\n"}
    assert combined(files, decimal=",").table.rows() == [
        (1.234, datetime(2024, 1, 31, 12), "1", "a"),
        (1234.5, datetime(2024, 1, 31), None, "b"),
    ]


def test_a_clash_of_types_blocks_only_the_job_that_needs_numbers(combined):
    files = {"a": "k,x\n1,2\n2,NA\n3,4\n", "b": "k,x\n4,error\n"}
    table = combined(files).table
    assert table["x"].to_list() == ["2", None, "4", "error"]
    assert restrap.run(MEAN | {"statistics": ["mean(k)"]}, table).estimates[0].value == 2.5
    with pytest.raises(InputError, match="b: Column 'x' holds 'error' in line 2"):
        restrap.run(MEAN, table)
    assert combined(files, missing=["error"]).table["x"].to_list() == [2, None, 4, None]


def test_the_option_text_may_name_a_column_of_one_file(combined):
    files = {"a": "k,x\n1,2\n", "b": "k\n2\n"}
    assert combined(files, text=["x"]).table["x"].to_list() == ["2", None]
    with pytest.raises(FileError, match="no column 'y'"):
        combined(files, text=["y"])


def test_a_join_keeps_once_what_the_files_agree_on(combined):
    files = {"old": "id,y,p\n1,5,4\n2,6,6\n3,7,8\n", "new": "id,y,p\n4,8,8\n2,6,\n1,5,4\n"}
    reading = combined(files, join=["id"])
    assert reading.table.to_dict(as_series=False) == {
        "id": [1, 2, 3, 4],
        "y": [5, 6, 7, 8],
        "old.p": [4, 6, 8, None],
        "new.p": [4, None, None, 8],
    }
    assert "old lacks 1 of the 4 keys" in reading.warnings[0].message


def test_a_column_in_doubt_is_kept_once_if_the_files_agree(combined):
    files = {"a": "id,y,z\n1,4,4\n2,6,6\n3,odd,x\n", "b": "id,y,z\n3,odd,\n2,6,\n1,4,\n"}
    table = combined(files, join=["id"]).table
    assert table.columns == ["id", "y", "a.z", "b.z"]
    assert doubt_in(table["y"].dtype).code == "stray_words"


def test_keys_match_across_types_as_they_are_written(combined):
    files = {"a": "id,p\n1,5\n2,6\n", "b": "id,q\n2,7\nextra,8\n1b,9\n"}
    assert combined(files, join=["id"]).table.row(1) == ("2", 6, 7)


KEYS = st.lists(st.tuples(st.sampled_from("uv"), st.integers(1, 4)), unique=True)


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(st.lists(KEYS, min_size=2, max_size=3))
def test_a_join_on_two_keys_agrees_with_pandas(tmp_path_factory, keys):
    folder, frames = tmp_path_factory.mktemp("join"), []
    for place, own in enumerate(keys):
        frame = pd.DataFrame([("w", 0), *own], columns=["g", "n"])
        frames.append(frame.assign(**{f"x{place}": frame.index * 1.5}))
        frames[-1].to_csv(folder / f"{place}.csv", index=False)
    table = read_table(sorted(folder.iterdir()), ReadOptions(join=["g", "n"])).table
    expected = pd.concat([frame.set_index(["g", "n"]) for frame in frames], axis=1).sort_index()
    assert table.to_pandas().set_index(["g", "n"]).sort_index().equals(expected)


@pytest.mark.parametrize(
    ("second", "join", "message"),
    [
        ("id,q\n1,5\n1,6\n", ["id"], "b has the key '1' more than once"),
        ("id,q\n1,5\n,6\n", ["id"], "b has a row with no 'id'"),
        ("ID,q\n1,5\n", ["id"], "b has no column 'id'. Did you mean 'ID'"),
        ("id,q\n7,5\n", ["id"], "shares no key"),
        ("u,v\n1,5\n", [], "shares no column"),
        ("id,p\n1,5\n2,6,7\n3,8\n", [], "b: There is a cell too many in line 3"),
    ],
)
def test_refusals_name_the_file(combined, second, join, message):
    with pytest.raises(FileError, match=message):
        combined({"a": "id,p\n1,5\n2,6\n", "b": second}, join=join)


@pytest.mark.parametrize(
    "limit",
    [{"max_bytes": 100}, {"max_unpacked_bytes": 300}, {"max_cells": 150}, {"max_columns": 3}],
)
def test_limits_hold_for_the_files_together(saved, limit):
    paths = saved({n: gzip.compress(f"x,{n}\n".encode() + b"1,2\n" * 50) for n in "abcd"})
    assert read_table(paths[:1], limits=TableLimits(**limit)).table.height == 50
    with pytest.raises(TooLargeError, match=str(*limit.values())):
        read_table(paths, limits=TableLimits(**limit))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["5 kg", "6 kg"], ["5 lb", "7 lb"]),
        (["50%", "60%"], ["50", "70"]),
        (["3.1", "3.1"], ["3.10", "3.10"]),
        (["-999", "-999"], ["1", "2", "3"]),
        (["9007199254740993", "9007199254740992"], ["1.5", "2.5"]),
        (["NA", "NA"], ["EU", "APAC"]),
    ],
)
def test_values_that_read_otherwise_side_by_side_stay_as_written(combined, first, second):
    assert combined(one_column(a=first, b=second)).table["x"].to_list() == first + second


def test_each_stacked_file_keeps_its_decimal_mark(combined):
    files = {"a": "k;x\nu;1,1 kg\nv;2,25 kg\n", "b": "k,x\nu,1.234 kg\nv,3 kg\n"}
    assert combined(files).table["x"].to_list() == [1.1, 2.25, 1.234, 3]
    files = dict.fromkeys("ab", 'rate,x\n0.5,"$1,234"\n0.25,$15\n')
    assert combined(files).table["x"].to_list() == [1234, 15] * 2


def test_a_joined_files_word_leaves_the_others_numbers_alone(combined):
    files = {"a": "id,p\n1,4\n2,error\n3,5\n", "b": "id,p\n1,4\n2,6\n3,5\n"}
    assert combined(files, join=["id"]).table["b.p"].to_list() == [4, 6, 5]
