"""Any table survives any way of saving it, and no file gives anything but a table or a refusal."""

import csv
import io
import json
from contextlib import suppress
from datetime import date, datetime
from unittest.mock import patch

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from restrap.errors import FileError, TooLargeError
from restrap.tables import delimited

QUICK = settings(max_examples=80, derandomize=True, deadline=None, database=None)

WORDS = st.text('abé中 ,;|\t"\n', max_size=6).map(lambda middle: f"w{middle}z")
VALUES = [
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False),
    st.booleans(),
    st.dates(date(1000, 1, 1)),
    st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)).map(lambda at: at.replace(hour=1)),
    WORDS,
]


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 8))
    table = {"key": [f"k{row}" for row in range(rows)]}
    for place, values in enumerate(draw(st.lists(st.sampled_from(VALUES), min_size=1, max_size=4))):
        table[f"c{place}"] = draw(st.lists(st.none() | values, min_size=rows, max_size=rows))
    return table


@QUICK
@given(
    tables(),
    st.sampled_from([(",", "."), ("\t", "."), ("|", "."), (";", ","), ("\t", ",")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", "A title\r\n\r\n"]),
    st.sampled_from([20, 2**23]),
)
def test_csv_round_trip(columns, table, marks, encoding, quoting, title, block):
    separator, decimal = marks
    writer = csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting)
    writer.writerow(table)
    for row in zip(*table.values(), strict=True):
        writer.writerow(str(v).replace(".", decimal) if type(v) is float else v for v in row)
    with patch.object(delimited, "BLOCK", block):
        assert columns((title + text.getvalue()).encode(encoding), decimal=decimal) == table


@QUICK
@given(tables())
def test_json_and_parquet_round_trip(columns, table):
    frame = pl.DataFrame(table)
    frame.write_parquet(parquet := io.BytesIO())
    assert columns(parquet.getvalue()) == table
    assert columns(json.dumps(table, default=str)) == table
    assert columns("\n".join(json.dumps(row, default=str) for row in frame.to_dicts())) == table


PIECES = [*'ab01,,;\t\n\n\r"" .-%$#([]{}:é\0', "NA", "Total", "1,234", "03/04/2024", "sep=", "kg"]


@settings(QUICK, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=40), st.sampled_from([None, 0, 1, 2]))
def test_any_text_gives_a_table_or_a_refusal(read, pieces, header_row):
    with suppress(FileError, TooLargeError):
        assert not read("".join(pieces), header_row=header_row).table.is_empty()
