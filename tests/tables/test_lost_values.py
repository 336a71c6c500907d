"""Files from which a column, a label or a class could be lost without a word."""

import io
import json

import pandas as pd
import pytest

YEARS = pd.DataFrame({"year": [2019, 2020, 2021], "a": [0.5, 0.25, 1.5]}).set_index("year")


@pytest.mark.parametrize("name", ["probs", "data"])
def test_an_object_of_columns_keeps_them_all_beside_one_of_arrays(columns, name):
    found = columns(json.dumps({"y": [1, 0], name: [[0.1, 0.9], [0.8, 0.2]]}))
    assert found == {"y": [1, 0], name: ["[0.1, 0.9]", "[0.8, 0.2]"]}


def test_a_single_value_beside_the_columns_is_every_rows(columns):
    found = columns('{"y": [1, 0], "model": "a", "config": {"k": 5}}')
    assert found == {"y": [1, 0], "model": ["a", "a"], "config.k": [5, 5]}


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
def test_the_labels_of_rows_in_json_are_kept_unless_they_only_count_them(columns, orient):
    assert columns(YEARS.to_json(orient=orient)) == {"index": [2019, 2020, 2021], "a": [*YEARS.a]}
    assert columns(YEARS.reset_index(drop=True).to_json(orient=orient)) == {"a": [*YEARS.a]}


def test_parquet_keeps_a_named_index_of_evenly_spaced_numbers(columns):
    frame = YEARS.set_index(pd.RangeIndex(2019, 2025, 2, name="year"))
    assert columns(frame.to_parquet()) == pd.read_parquet(
        io.BytesIO(frame.to_parquet())
    ).reset_index().to_dict("list")
    assert list(columns(frame.reset_index(drop=True).to_parquet())) == ["a"]


def test_unknown_is_a_third_answer_beside_true_and_false(columns):
    content = "x,y\nTrue,True\nUnknown,NA\nFalse,False\n"
    assert columns(content) == {"x": ["True", "Unknown", "False"], "y": [True, None, False]}
    assert columns(content, missing=["Unknown"])["x"] == [True, None, False]


def test_commas_beside_decimal_points_may_be_lists(columns, doubt):
    content = 'x,score\n"1,2",0.91\n3,0.85\n"64,64",0.77\n'
    assert "may be a list" in doubt(content)
    assert columns(content)["x"] == ["1,2", "3", "64,64"]
    assert columns(content, decimal=",")["x"] == [1.2, 3, 64.64]
    assert columns('x,y\n"1,2","0,5"\n3,1\n')["x"] == [1.2, 3]


def test_leading_zeros_before_a_point_are_a_codes_unless_they_fill_the_column(columns, doubt):
    assert "part of a code" in doubt("x,y\n038.9,1\n008.45,2\n250.00,3\n")
    assert columns("x,y\n038.90,1\n008.45,2\n250.00,3\n")["x"] == [38.9, 8.45, 250]


def test_a_gap_between_spaces_is_refused_since_it_would_shift_the_row(refusal):
    assert "line 3" in refusal("a b c\n1 0.1 5\n2  6\n3 0.3 7\n", separator="space")


def test_the_levels_of_a_pandas_summary_are_joined_beside_its_row_numbers(columns):
    frame = pd.DataFrame({"model": [*"aabbcc"], "acc": [0.5, 0.7, 0.6, 0.9, 0.1, 0.2]})
    summary = frame.groupby("model").agg({"acc": ["mean", "std"]}).reset_index()
    assert list(columns(summary.to_csv())) == ["column_1", "model", "acc_mean", "acc_std"]


def test_half_an_emoji_or_a_long_first_record_does_not_block_a_log(columns, codes):
    content = '{"a": "ok \\ud83d", "s": 1}\n{"a": "fine", "s": 0}\n'
    assert columns(content) == {"a": ["ok \ufffd", "fine"], "s": [1, 0]}
    assert codes(content) == ["broken_text"]
    assert columns(content.replace("ok", "o" * 2**20))["s"] == [1, 0]
