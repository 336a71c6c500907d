"""Workbooks, JSON and Parquet, and the limits on all formats."""

import gzip
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from restrap.errors import FileError, TooLargeError
from restrap.tables.reading import read_table

TABLE = {
    "id": ["007", "012", "113"],
    "x": [0.1234567890123456, None, 1e-12],
    "n": [1, 2, 30000000000],
    "ok": [True, False, None],
    "day": [date(2024, 1, 31), date(2024, 3, 4), None],
    "at": [datetime(2024, 1, 31, 14, 5, 9), None, datetime(2024, 3, 4)],
}
ROWS = [list(TABLE), *map(list, zip(*TABLE.values(), strict=True))]
RECORDS = [dict(zip(TABLE, row, strict=True)) for row in ROWS[1:]]


def workbook(corner=(0, 0), **sheets):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(corner[0] + number, corner[1], row)
    return file.getvalue()


def parquet(table, **options):
    pl.DataFrame(table).write_parquet(file := io.BytesIO(), **options)
    return file.getvalue()


def zipped(content):
    with ZipFile(file := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        archive.writestr("table", content)
    return file.getvalue()


def dumped(document, **options):
    return json.dumps(document, default=str, **options)


FORMS = {
    "xlsx": workbook(data=ROWS),
    "xlsx with a title and a total": workbook(
        (3, 2), data=[["Report"], [], *ROWS, ["Total", None, 30000000003]]
    ),
    "xlsx after a cover sheet": workbook(empty=[], cover=[["Read me"]], data=ROWS),
    "records": dumped(RECORDS, indent=2),
    "records without nulls": dumped(
        [{k: v for k, v in r.items() if v is not None} for r in RECORDS]
    ),
    "records under a key": dumped({"count": 3, "items": RECORDS}),
    "records in utf-16": dumped(RECORDS).encode("utf-16"),
    "columns": dumped(TABLE),
    "columns under a key": dumped({"data": TABLE}),
    "columns by row number": dumped({name: dict(enumerate(v)) for name, v in TABLE.items()}),
    "names and rows": dumped({"columns": ROWS[0], "index": [0, 1, 2], "data": ROWS[1:]}),
    "arrays": dumped(ROWS),
    "lines": "\r\n\r\n".join(map(dumped, RECORDS)),
    "gzip of lines": gzip.compress("\n".join(map(dumped, RECORDS)).encode()),
    "parquet": parquet(TABLE),
    "gzip of xlsx": gzip.compress(workbook(data=ROWS)),
    "zip of xlsx": zipped(workbook(data=ROWS)),
    "gzip of parquet": gzip.compress(parquet(TABLE)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_table(columns, form):
    assert columns(FORMS[form]) == TABLE


def test_sheets(columns, codes, refusal):
    book = workbook(first=ROWS, second=[["y"], [5]])
    assert codes(book) == ["other_sheets"]
    assert columns(book, sheet="second") == {"y": [5]}
    assert "Did you mean 'second'" in refusal(book, sheet="secnd")


def test_a_stray_word_is_reported_by_the_sheets_own_row(doubt):
    assert "'oops' in row 7" in doubt(workbook((3, 1), data=[["x"], [1], [2], ["oops"], [4]]))


def test_a_stray_word_is_reported_by_its_record(doubt):
    assert "'two' in record 3" in doubt('[{"x": 1}, {"x": 2}, {"x": "two"}]')


def test_stored_numbers_ignore_decimal_commas(columns, doubt):
    rows = [["a", "b", "c"], [1.234, "0,5", "2.000"], [5.678, 1.234, "3.000"]]
    expected = {"a": [1.234, 5.678], "b": [0.5, 1.234], "c": [2000, 3000]}
    assert columns(workbook(data=rows), decimal=",") == expected
    assert columns(dumped(rows), decimal=",") == expected
    assert "`decimal`" in doubt(workbook(data=[["a", "b"], [1.5, "1,234"]]), "b")


def test_error_cells_are_missing(columns):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["a", 1, 2])
        sheet.write_column(0, 1, ["b", 5])
        sheet.write_formula(2, 1, "=1/0", value="#DIV/0!")
    assert columns(file.getvalue()) == {"a": [1, 2], "b": [5, None]}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('[{"a": {"b": 1}, "c": [1, 2]}]', {"a.b": [1], "c": ["[1, 2]"]}),
        ('[{"a": 1}, {"a": "2.5"}, {"a": "n/a"}, {"a": NaN}]', {"a": [1, 2.5, None, None]}),
        ('{"a": [12345678901234567890123, 1]}', {"a": ["12345678901234567890123", "1"]}),
        ('{"a": 1, "b": "x"}\n', {"a": [1], "b": ["x"]}),
        ('{"columns": ["a"], "index": ["u"], "data": [[1]]}', {"index": ["u"], "a": [1]}),
        ("[1.5, 2]", {"value": [1.5, 2]}),
    ],
)
def test_json_shapes(columns, content, expected):
    assert columns(content) == expected


@pytest.mark.parametrize(
    ("content", "part"),
    [
        ('{"a": 1}\n{"a": 2}\n{"a": }\n', "line 3"),
        ('[{"a": 1},\n{"a": 2', "line 2"),
        ('[{"a": 1, "a": 2}]', "'a' twice"),
        ('{"a": [1, 2], "b": [1]}', "'b' has 1 values"),
        ('{"u": [{"a": 1}], "v": [{"a": 2}]}', "`sheet`"),
        ('[{"\\ud800": 1}]', "Unicode"),
        ('// exported\n[{"a": 1}]', "not valid at line 1"),
        ("[]", "no rows"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(FORMS["parquet"][:-20], "cut short", id="parquet"),
        pytest.param(FORMS["xlsx"][:-200], "cut short", id="xlsx"),
    ],
)
def test_refusals(refusal, content, part):
    assert part in refusal(content)


def rezipped(content, change):
    with ZipFile(io.BytesIO(content)) as old, ZipFile(file := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(change(name), change(old.read(name).decode()))
    return file.getvalue()


def test_a_new_kind_of_error_cell_is_missing(columns):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        for sheet in (book.add_worksheet(), book.add_worksheet()):
            sheet.write_column(0, 0, ["a", 1, 2])
            sheet.write_column(0, 1, ["b", 5])
            sheet.write_formula(2, 1, "=1/0", value="#DIV/0!")
    content = rezipped(file.getvalue(), lambda text: text.replace("#DIV/0!", "#SPILL!"))
    assert columns(content) == {"a": [1, 2], "b": [5, None]}


def test_a_workbooks_parts_may_lie_anywhere(columns):
    assert columns(rezipped(FORMS["xlsx"], lambda text: text.replace("xl/", ""))) == TABLE


def test_a_duration_is_seconds_and_a_time_of_day_is_no_date(columns):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["worked", "start"])
        for column, form in enumerate(["[h]:mm", "h:mm"]):
            days = [[40.5 / 24, 1 / 24], [0.5, 0.75]][column]
            sheet.write_column(1, column, days, book.add_format({"num_format": form}))
    expected = {"worked": [145_800, 3600], "start": ["12:00:00", "18:00:00"]}
    assert columns(file.getvalue()) == expected


def test_notes_scattered_under_a_sheets_table(columns):
    notes = [[], ["Notes"], [None, None, "* estimated from the survey"], ["a", "revised in May"]]
    assert columns(workbook(data=[*ROWS, *notes])) == TABLE


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (
            pa.array([datetime(9999, 12, 31)]),
            {"use_deprecated_int96_timestamps": True, "store_schema": False},
            [datetime(9999, 12, 31)],
        ),
        (pa.array([0], pa.timestamp("ms", "+05:30")), {}, [datetime(1970, 1, 1, tzinfo=UTC)]),
        (
            pa.array([Decimal("1.25")]),
            {"use_dictionary": False, "column_encoding": "BYTE_STREAM_SPLIT"},
            [1.25],
        ),
        (pa.array([Decimal("1.5")], pa.decimal256(76, 38)), {}, [1.5]),
        (pa.array(["é".encode(), None]), {}, ["é", None]),
        (pa.array(["u", None, "v"]), {"row_group_size": 1}, ["u", None, "v"]),
    ],
)
def test_parquet_as_other_programs_write_it(columns, values, options, expected):
    pq.write_table(pa.table({"x": values}), file := io.BytesIO(), **options)
    assert columns(file.getvalue()) == {"x": expected}


@pytest.mark.parametrize("unit", ["Y", "Q", "M", "W", "D", "h", "min", "Q-MAR", "Y-JUN", "W-WED"])
def test_pandas_periods_and_intervals_in_parquet(read, unit):
    periods = pd.PeriodIndex([pd.Period("2024-05-15 10:30", unit), None])
    frame = pd.DataFrame({"p": periods, "i": pd.interval_range(0, 2, closed="left")})
    table = read(frame.to_parquet()).table
    assert table["p"].cast(pl.Datetime).to_list() == [periods[0].start_time, None]
    assert table["i"].to_list() == ["[0, 1)", "[1, 2)"]


def test_parquet_with_integers_of_128_bits(columns):
    table = {"n": pl.Series([1, 2], dtype=pl.Int128), "id": pl.Series([2**100, 1], dtype=pl.Int128)}
    assert columns(parquet(table)) == {"n": [1, 2], "id": [str(2**100), "1"]}


def test_text_beside_a_column_that_only_pyarrow_reads(columns):
    table = {"d": [Decimal("1.5")] * 3, "s": ["u", None, "v"], "b": [b"u", b"v", None]}
    pq.write_table(pa.table(table), file := io.BytesIO(), row_group_size=2)
    assert columns(file.getvalue()) == {"d": [1.5] * 3, "s": table["s"], "b": ["u", "v", None]}


def test_parquet_types_are_made_plain(read):
    table = {
        "*": pl.Series([1.5, float("nan")], dtype=pl.Float32),
        "^a$": pl.Series(["u", "v"], dtype=pl.Categorical),
        "list": [["a"], ["b"]],
        "bytes": [b"\xff", b""],
    }
    reading = read(parquet(table))
    assert reading.table.schema == {"*": pl.Float64, "^a$": pl.String}
    assert reading.table.rows() == [(1.5, "u"), (None, "v")]
    assert [warning.code for warning in reading.warnings] == ["column_left_out"] * 2


def test_a_file_that_is_not_there(tmp_path):
    with pytest.raises(FileError, match="cannot be opened"):
        read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize("form", ["csv", "xlsx", "records", "columns", "lines", "parquet"])
@pytest.mark.parametrize("limits", [{"max_bytes": 20}, {"max_cells": 17}, {"max_columns": 5}])
def test_limits(read, form, limits):
    content = FORMS.get(form) or pl.DataFrame(TABLE).write_csv()
    with pytest.raises(TooLargeError, match=f"{next(iter(limits.values()))}"):
        read(content, limits=limits)
    assert read(content, limits={"max_cells": 24, "max_columns": 6}).table.shape == (3, 6)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gzip.compress(b"a\n" + b"1\n" * 10**6),
        lambda: gzip.compress(b"1\n" * 10**5) * 10,
        lambda: zipped(b"a\n" + b"1\n" * 10**6),
        lambda: gzip.compress(b"PAR1\x15" + bytes(10**7)),
        lambda: workbook(data=[["a"], *[["x" * 30_000]] * 100]),
        lambda: parquet({"a": [0] * 10**6}),
        lambda: parquet({"a": ["x" * 30_000] * 100}),
        lambda: parquet({"a": [f"{n}" + "x" * 30_000 for n in range(100)]}),
    ],
    ids=["gzip", "parts", "zip", "held", "shared text", "constants", "dictionary", "long text"],
)
def test_small_files_that_unpack_hugely(read, make):
    content = make()
    assert len(content) < 100_000
    with pytest.raises(TooLargeError, match="unpacks to more than 1,000,000 bytes"):
        read(content, limits={"max_unpacked_bytes": 10**6})


def test_a_sheet_with_one_far_cell(read):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD1048576", 1)
    with pytest.raises(TooLargeError):
        read(file.getvalue())


@pytest.mark.parametrize(
    ("largest", "dtype"),
    [(2**31 - 1, pl.Date), (2**63 - 1, pl.Datetime("us")), (2**63 - 1, pl.Datetime("ms"))],
)
def test_a_date_that_stands_for_an_open_end_is_refused_by_row(refusal, largest, dtype):
    content = parquet({"until": pl.Series([0, None, largest]).cast(dtype)})
    assert "'until' holds a date outside the years 1 to 9999 in row 2" in refusal(content)


def test_text_that_starts_like_a_compressed_stream(tmp_path):
    path = tmp_path / "powers.csv"
    path.write_text("term,y\nx^2,1\nx^3,2\n")
    assert read_table(path).table["term"].to_list() == ["x^2", "x^3"]
