"""Files as pandas and R write them."""

from datetime import date

import pandas as pd
import pytest


@pytest.mark.parametrize("name", ["inf", "true", "1990", "2020-01-31"])
def test_a_header_with_a_blank_corner_may_hold_a_name_like_a_value(columns, name):
    found = columns(f",year,{name}\n0,1948,8.1\n1,1949,-1.2\n2,1950,1.3\n")
    assert found == {"column_1": [0, 1, 2], "year": [1948, 1949, 1950], name: [8.1, -1.2, 1.3]}


def test_a_header_with_a_blank_corner_may_stand_over_a_gap(columns):
    assert columns(",x\n0,\n1,2.5\n2,1.0\n3,4.0\n")["x"] == [None, 2.5, 1.0, 4.0]


def test_years_of_earlier_centuries_are_names(columns):
    assert columns("1790,1850\n3.9,23.2\n0.1,0.4\n") == {"1790": [3.9, 0.1], "1850": [23.2, 0.4]}


def test_one_column_of_text_beside_row_names_keeps_its_first_row(columns):
    found = columns(",colour\nAfrica,brown\nAsia,red\nEurope,green\n")
    assert found["colour"] == ["brown", "red", "green"]


def test_one_column_of_decimal_commas_may_have_a_gap(columns):
    assert columns('num\n2,5\n""\n4,0\n1,5\n') == {"num": [2.5, 4.0, 1.5]}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (('"IN"', "NA", '"OUT"'), ["IN", None, "OUT"]),
        (('"EU"', '"NA"', '"APAC"'), ["EU", "NA", "APAC"]),
        (("EU", "NA", "APAC"), ["EU", "NA", "APAC"]),
    ],
)
def test_a_bare_na_among_quoted_codes_is_missing(columns, cells, expected):
    rows = "".join(f'"{row}",{cell},TRUE\n' for row, cell in enumerate(cells, 1))
    assert columns(f'"","code","flag"\n{rows}')["code"] == expected


def test_a_negative_code_for_an_unknown_day_is_no_date(columns):
    days = ["10/-9/2001", "10/25/2001", "3/-9/1999", "3/14/1999"]
    assert columns("end\n" + "\n".join(days)) == {"end": days}
    assert columns("end\n31-Jan.-2024\n") == {"end": [date(2024, 1, 31)]}


def test_a_numbered_first_row_is_data_though_most_of_its_numbers_are_words(columns):
    bags = enumerate(["1 and 2", "3", "4", "5", "6"])
    rows = "".join(f"{at},{bag},{bag},{bag},{30 + at}\n" for at, bag in bags)
    found = columns(",bag,left,right,count\n" + rows)
    assert list(found) == ["column_1", "bag", "left", "right", "count"]
    assert found["count"] == [30, 31, 32, 33, 34]


def test_labels_that_pandas_merges_down_a_sheet_belong_to_every_row(columns, tmp_path):
    table = {"model": ["a", "a", "a", "b", "b"], "year": [2020, 2020, 2021, 2020, 2021]}
    table |= {"fold": [1, 2, 1, 1, 1], "score": [0.5, None, 0.7, 0.8, 0.9]}
    pd.DataFrame(table).set_index(["model", "year", "fold"]).to_excel(tmp_path / "a.xlsx")
    assert columns((tmp_path / "a.xlsx").read_bytes()) == table
