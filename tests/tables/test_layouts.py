"""Separators, encodings, headers and footers of text files."""

import csv
import gzip
import io
import zipfile
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from restrap.tables import delimited
from restrap.tables.reading import read_table

HEADER = "city,days,dose\n"
BODY = "Zürich,94,1.5\nKöln,197,2.25\nNew York,16,-3.5\nParis,38,4.0\n"
CLEAN = HEADER + BODY
TABLE = {
    "city": ["Zürich", "Köln", "New York", "Paris"],
    "days": [94, 197, 16, 38],
    "dose": [1.5, 2.25, -3.5, 4.0],
}
QUOTED = "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines())
SPACED = CLEAN.replace("New York", '"New York"')

FORMS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": SPACED.replace(",", " "),
    "aligned": SPACED.replace(",", "    ").replace("\n", "  \n  "),
    "markdown": "".join(
        f"| {line.replace(',', ' | ')} |\n" for line in f"{HEADER}---,---,--:\n{BODY}".splitlines()
    ),
    "sep line": "sep=^\n" + CLEAN.replace(",", "^"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": QUOTED.replace(".", ","),
    "quoted": QUOTED,
    "padded quotes": QUOTED.replace(",", " , "),
    "padded": CLEAN.replace(",", " ,\xa0 "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("Köln", "\n  \n,,\nKöln") + ",,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators under the header": HEADER + BODY.replace("\n", ",\n"),
    "empty first column": "," + CLEAN.replace("\n", "\n,"),
    "title": "Trial report\n" + CLEAN,
    "padded title": "Trial report,,\n,,\n" + CLEAN,
    "title with commas": "Trial report, Basel, spring\n\n" + CLEAN,
    "details": "Exported:,2024-01-05\nRows,4\n\n" + CLEAN,
    "comments": "# one, two, three\n# four\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "group names": "Place,Measures,\n" + CLEAN,
    "units": HEADER + ",(d),mg/kg\n" + BODY,
    "dashes for units": HEADER + ",-,-\n" + BODY,
    "no-break space": CLEAN.replace(" ", "\xa0"),
    "full-width letter": CLEAN.replace("P", "\uff30"),
    "fenced": f"```csv\n{CLEAN}```\n",
    "total": CLEAN + "Total,345,4.25\n",
    "total, mean and source": CLEAN + "\nTotal,345,\nMean,86.3,1.06\n\nSource: the ward\n",
    "total without a label": CLEAN + ",345,\n",
    "note": CLEAN + "\nFigures are provisional\n",
    "long note": CLEAN + "Note: one, two, three, four, five\n",
    "notes in Chinese": CLEAN + "注\uff1a本表为初步统计数。,,\n数据来源\uff1a国家统计局,,\n",
    "notes in Russian": CLEAN + "Источник: Росстат,,\n",
    "a note with no sign": CLEAN + "Daten sind vorläufig\n",
    "scattered notes": CLEAN + ",,\nNotes,,\n,see the annex,\nUpdated:,2024-01-05,\n,,draft\n",
    "row count": CLEAN + "(4 rows)\n",
    "repeated header": CLEAN.replace("New York", HEADER + "New York"),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip of utf-16": gzip.compress(CLEAN.encode("utf-16")),
} | {
    encoding: CLEAN.encode(encoding)
    for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(read, form):
    assert_frame_equal(read(FORMS[form]).table, pl.DataFrame(TABLE), check_exact=True)


@pytest.mark.parametrize("path", sorted(Path("examples").glob("*.csv")), ids=str)
def test_examples_read_as_polars_reads_them_and_without_warnings(path):
    reading = read_table(path)
    assert_frame_equal(reading.table, pl.read_csv(path, try_parse_dates=True), check_exact=True)
    assert reading.warnings == []


@pytest.mark.parametrize(
    ("form", "code"),
    [
        ("title", "title_skipped"),
        ("units", "units_skipped"),
        ("total", "footer_skipped"),
        ("total without a label", "footer_skipped"),
        ("note", "footer_skipped"),
        ("repeated header", "header_repeated"),
        ("cp1252", "encoding_guessed"),
    ],
)
def test_what_is_skipped_or_guessed_is_reported(codes, form, code):
    assert codes(FORMS[form]) == [code]


@pytest.mark.parametrize("gaps", [0, 1, 2])
def test_a_stray_word_among_numbers_does_not_outrank_a_header_with_a_blank_name(read, gaps):
    rows = ["16,,3"] * gaps + ["16,1.7,5+"] + ["15,1.6,2"] * 6
    content = ",age,height,hours\n" + "".join(f"{n},{row}\n" for n, row in enumerate(rows, 380))
    table = read(content).table
    assert table.columns == ["column_1", "age", "height", "hours"]
    assert table["age"].to_list() == [16] * (gaps + 1) + [15] * 6


def test_one_zipped_table(columns):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("trial/days.csv", CLEAN)
    assert columns(packed.getvalue()) == TABLE


def test_chinese_in_gb18030(columns):
    content = "城市,天数\n北京,3\n上海,4\n".encode("gb18030")
    assert columns(content) == {"城市": ["北京", "上海"], "天数": [3, 4]}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_first_accent_far_into_the_file(columns, encoding):
    content = "city,n\n" + "Paris,1\n" * 50_000 + "Zürich,2\n"
    assert columns(content.encode(encoding))["city"][-1] == "Zürich"


@pytest.mark.parametrize("pairs", [1, 5, 20, 200])
def test_first_chinese_far_into_the_file(columns, pairs):
    content = "city,n\n" + "Paris,1\n" * 50_000 + "北京,3\n上海,4\n" * pairs
    assert columns(content.encode("gb18030"))["city"][-2:] == ["北京", "上海"]


def test_encoding_option(columns, refusal):
    content = "city,n\nПляж,1\n".encode("cp1251")
    assert columns(content, encoding="cp1251")["city"] == ["Пляж"]
    assert "not utf-8 text near 'city,n" in refusal(content, encoding="utf-8")
    assert "not utf-16 text" in refusal(content, encoding="utf-16")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x\n1\n2\n", {"x": [1, 2]}),
        ("x\n1,5\n2\n3,25\n", {"x": [1.5, 2, 3.25]}),
        ("x\n1,234.5\n2,000.25\n", {"x": [1234.5, 2000.25]}),
        ("x\n1\nNA\n3\n", {"x": [1, None, 3]}),
        ("Report\n\nx\n1\n2\n", {"x": [1, 2]}),
        ("Report\n\ndays\n1\n2\n", {"days": [1, 2]}),
        ("1.5\n2.5\n", {"column_1": [1.5, 2.5]}),
        ("net sum\n1 234\n2 345\n", {"net sum": [1234, 2345]}),
        ("full name\nAnn Lee\nBo Li\n", {"full name": ["Ann Lee", "Bo Li"]}),
        ("note\nred\nred, ripe\nblue\ngrey\n", {"note": ["red", "red, ripe", "blue", "grey"]}),
        ('name\n"Lee, Ann"\n"Li, Bo"\n', {"name": ["Lee, Ann", "Li, Bo"]}),
    ],
)
def test_one_column(columns, content, expected):
    assert columns(content) == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x,x,x_2,x\n1,2,3,4\n", {"x": [1], "x_3": [2], "x_2": [3], "x_4": [4]}),
        (",a\n0,5\n1,6\n", {"column_1": [0, 1], "a": [5, 6]}),
        (",a,b\nr,u,v\ns,w,x\n", {"column_1": ["r", "s"], "a": ["u", "w"], "b": ["v", "x"]}),
        ("a,,c\n1,2,3\n4,5,6\n", {"a": [1, 4], "column_2": [2, 5], "c": [3, 6]}),
        ("a,,c\nu,v,w\nx,y,z\n", {"a": ["u", "x"], "column_2": ["v", "y"], "c": ["w", "z"]}),
        ("1,2\n3,4\n", {"column_1": [1, 3], "column_2": [2, 4]}),
        (
            "1,,\n3,4,5\n6,7,8\n",
            {"column_1": [1, 3, 6], "column_2": [None, 4, 7], "column_3": [None, 5, 8]},
        ),
        ("a,1\nb,2\n", {"column_1": ["a", "b"], "column_2": [1, 2]}),
        ("land,2019,2020\nCH,5,6\n", {"land": ["CH"], "2019": [5], "2020": [6]}),
        ("id,0,1\na,.5,.5\nb,0.25,0.75\n", {"id": ["a", "b"], "0": [0.5, 0.25], "1": [0.5, 0.75]}),
        ("id,3,7\na,.1,.9\n", {"id": ["a"], "3": [0.1], "7": [0.9]}),
        ("id,0.1,0.5,0.9\na,4,5,9\n", {"id": ["a"], "0.1": [4], "0.5": [5], "0.9": [9]}),
        ("id,1/22/20,1/23/20\na,4,5\n", {"id": ["a"], "1/22/20": [4], "1/23/20": [5]}),
        ("a,1,2\nb,3,5\n", {"column_1": ["a", "b"], "column_2": [1, 3], "column_3": [2, 5]}),
        ("id,x\na,\nb,2\n", {"id": ["a", "b"], "x": [None, 2]}),
        (",v,v\n,min,max\ng,,\na,1,2\n", {"g": ["a"], "min": [1], "max": [2]}),
        (",x\na,1\nb,\nc,2\n", {"column_1": ["a", "b", "c"], "x": [1, None, 2]}),
        ("u,u\nmin,max\n1,2\n3,4\n", {"min": [1, 3], "max": [2, 4]}),
        ("id,x\na,NA\nb,\nc,2\n", {"id": ["a", "b", "c"], "x": [None, None, 2]}),
        (
            "Land,2019,,2020,\n,m,f,m,f\nCH,1,2,4,8\n",
            {"Land": ["CH"], "2019_m": [1], "2019_f": [2], "2020_m": [4], "2020_f": [8]},
        ),
        ('"a","b"\n"1",5,6\n"2",7,8\n', {"column_1": [1, 2], "a": [5, 7], "b": [6, 8]}),
        ("a,b\nu,5.5,6\nv,7,\n", {"column_1": ["u", "v"], "a": [5.5, 7], "b": [6, None]}),
        ("0,1,2\n.5,.6,.7\n", {"0": [0.5], "1": [0.6], "2": [0.7]}),
        ('"a"\t"b"\n"1"\t5\t6\n"2"\t7\t8\n', {"column_1": [1, 2], "a": [5, 7], "b": [6, 8]}),
        ('"net\nsum",b\n1,2\n', {"net sum": [1], "b": [2]}),
        (
            "*,^a.*$,line\n1.5,u,NA\n2,v,3\n",
            {"*": [1.5, 2], "^a.*$": ["u", "v"], "line": [None, 3]},
        ),
        ("#,name\n1,a\n2,b\n", {"#": [1, 2], "name": ["a", "b"]}),
        ("m,s\n1,2\n", {"m": [1], "s": [2]}),
        ("[mg],[s]\n1,2\n", {"[mg]": [1], "[s]": [2]}),
        ("a,b\nu,v\n\nw,x\ny,z\n", {"a": ["u", "w", "y"], "b": ["v", "x", "z"]}),
        ("By,Ann\nOn,2024-01-05\n\ng,n\na,1\nb,2\n", {"g": ["a", "b"], "n": [1, 2]}),
    ],
)
def test_headers(columns, content, expected):
    assert columns(content) == expected


@pytest.mark.parametrize(
    ("content", "line", "otherwise"),
    [
        ("id,0,1\na,0,1\nb,1,0\n", 1, 0),
        ("id,1,2,3\nAnn,1,2,3\nBob,3,2,1\n", 1, 0),
        ("id,3,7\ns1,0,1\ns2,1,0\n", 1, 0),
        ("0,1\n1,0\n0,1\n", 1, 0),
        ("0\n0.5\n0.25\n", 1, 0),
        ("land,2019,2020\nCH,2005,2011\nDE,1998,1850\n", 1, 0),
        ("Place,Measure\ncity,days\nRome,3\nOslo,4\n", 2, 1),
        ("Truth,Old,New\ny,p,q\n1,0,1\n0,0,1\n", 2, 1),
    ],
)
def test_a_row_that_could_be_names_or_data_is_not_guessed(read, refusal, content, line, otherwise):
    assert f"`header_row` to {line} if they are names, or to {otherwise} if" in refusal(content)
    assert read(content, header_row=line).table.height == 2
    assert read(content, header_row=otherwise).table.height == 3


@pytest.mark.parametrize(
    "content",
    [
        "s1,0,1\ns2,1,0\n",
        "id,x\nq1,I cannot\nq2,4\nq3,5\n",
        ",0,1\n0,0,1\n1,1,0\n",
        ",0\n0,5\n1,7\n",
    ],
)
def test_a_row_like_those_below_is_data_and_an_arrays_header_is_not(read, content):
    assert read(content).table.height == content.count("\n") - (not content.startswith("s1"))


def test_numbers_as_names_that_pandas_has_made_distinct(read):
    assert read("-113.8,-113.8.1\n260,258\n254,252\n").table.columns == ["-113.8", "-113.8.1"]


@pytest.mark.parametrize("notes", ["", "\nSource: the census\n"])
@pytest.mark.parametrize(
    ("ages", "last"), [(["0-4", "5-9"], "85 and over,,"), (["0", "1"], "85 and over,12,")]
)
def test_a_last_row_that_could_be_a_note_is_not_dropped(read, refusal, ages, last, notes):
    content = "age,men,women\n" + "".join(f"{age},30,31\n" for age in ages * 2) + f"{last}\n{notes}"
    assert "'85 and over' in line 6 could be data" in refusal(content)
    assert read(content, footer_rows=bool(notes)).table["age"][-1] == "85 and over"


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("last", ["", "short\n"])
def test_a_carriage_return_in_a_cell_does_not_end_the_line(columns, end, last):
    found = columns(f"text,n\nup\rdown,1\n{last}left,2\nright,3\n".replace("\n", end))
    assert (found["text"][0], found["n"][0], len(found["n"])) == ("up\rdown", 1, 3 + bool(last))


@pytest.mark.parametrize(
    "last", ["Star Wars: A New Hope,", "#blessed,", "mean,2", "\n1,See the annex"]
)
def test_a_last_row_is_not_dropped_on_a_weak_sign(refusal, last):
    assert "`footer_rows`" in refusal(f"name,n\nAlien,1\nJaws,2\nRocky,4\n{last}\n")


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("a,2024-01-01,2024-01-05\nb,2024-02-01,\nc,2024-03-01,\n", 3),
        ("s1,1,2,3\ns2,5,3,9\ns3,4,4,1\n", 3),
        ("s1,3,7\ns2,1.5,2.5\ns3,4.5,4.1\n", 3),
        ("land,2019,2020\nCH,1800,1900\nDE,50,7\nAT,3,4\n", 3),
        ("size,x\nL,-\nM,1\nS,2\n", 3),
        ("year,x\n2020,1\n2021,2\n1) Provisional figures,\n", 2),
        ("a,b\n1,2\r3,4\r5,6\r", 3),
    ],
)
def test_no_row_is_lost_or_gained(read, content, rows):
    assert read(content).table.height == rows


def test_a_titled_table_with_no_header_is_not_mixed_in(columns, refusal):
    content = "m,r\n202001,1.5\n202002,1.2\n\nAnnual\n2020,5.5\n2021,3.3\n2022,1.1\n"
    assert refusal(content).endswith("`header_row` to 1 to read the first.")
    assert columns(content, header_row=1)["r"] == [1.5, 1.2]


def test_layout_options(columns):
    assert columns("dose,10,20\na,1,2\n", header_row=1) == {"dose": ["a"], "10": [1], "20": [2]}
    assert columns("a,b\nc,d\n", header_row=0) == {"column_1": ["a", "c"], "column_2": ["b", "d"]}
    assert columns("u,v\na,b\n1,2\n", header_row=2) == {"a": [1], "b": [2]}
    assert columns("a,b\nfirst,second\n1,2\n", units_rows=1) == {"a": [1], "b": [2]}
    assert columns("a,b\n1,2\nx,y,z\n", footer_rows=1) == {"a": [1], "b": [2]}
    assert columns("a:b\n1:2\n", separator=":") == {"a": [1], "b": [2]}


def test_a_total_that_does_not_add_up_is_not_dropped(columns, refusal):
    content = "firm,sales\nShell,10\nEni,20\nTotal,17\n"
    assert all(part in refusal(content) for part in ("'Total'", "line 4", "footer_rows"))
    assert columns(content, footer_rows=0)["sales"] == [10, 20, 17]


@pytest.mark.parametrize("last", ["mean,5,2.5", "Average,5,0.96", "mean,10,1.9"])
def test_a_row_is_a_mean_only_if_every_number_is(columns, last):
    content = "model,folds,rmse\nridge,5,1.0\nforest,5,0.9\n"
    assert len(columns(f"{content}{last}\n")["model"]) == 3
    assert len(columns(f"{content}mean,5,0.95\n")["model"]) == 2


@pytest.mark.parametrize("label", ["Average", "Total"])
def test_a_label_that_recurs_is_data(columns, label):
    content = f"grade,n\n{label},2\n" + "Good,2\n" * 100 + f"{label},2\n"
    assert columns(content)["n"] == [2] * 102


@pytest.mark.parametrize(
    ("levels", "names", "expected"),
    [
        ([["Close"], ["ABC"]], ["Price", "Ticker"], ["Close"]),
        ([["Close", "Open"], ["ABC"]], ["Price", "Ticker"], ["Close", "Open"]),
        ([["Close", "Open"], [600519]], ["Price", "Ticker"], ["Close", "Open"]),
        ([["a"], ["mean", "sd"]], None, ["mean", "sd"]),
        ([["a"], [2019, 2020]], [None, "year"], ["2019", "2020"]),
        ([["ABC"], ["Close", "Open"]], ["Ticker", "Price"], ["Close", "Open"]),
        ([["a", "b"], ["mean", "sd"]], None, ["a_mean", "a_sd", "b_mean", "b_sd"]),
        ([["a", "b"], ["u", "v"]], ["Price", "Ticker"], ["a_u", "a_v", "b_u", "b_v"]),
    ],
)
def test_headers_of_several_lines_as_pandas_writes_them(read, levels, names, expected):
    index = pd.date_range("2024-01-01", periods=5, name="Date")
    frame = pd.DataFrame(1.5, index, pd.MultiIndex.from_product(levels, names=names))
    table = read(frame.to_csv()).table
    assert table.columns == ["Date", *expected]
    assert table.rows() == [(day.date(), *[1.5] * len(expected)) for day in index]


@pytest.mark.parametrize("block", [100, 2**23])
@pytest.mark.parametrize(
    "second", [" Annual Factors: January-December \n,Mkt,RF", "year,gain,loss"]
)
def test_a_second_table_is_never_mixed_in(columns, refusal, monkeypatch, block, second):
    monkeypatch.setattr(delimited, "BLOCK", block)
    months = [f"{2000 + n // 12}{n % 12 + 1:02},  1.25,  0.1\n" for n in range(120)]
    years = [f"  {2000 + n}, 15.5,  1.2\n" for n in range(10)]
    content = "".join(
        [
            "Made from a database.\n\n,Mkt,RF\n",
            *months,
            f"\n{second}\n",
            *years,
            "\nCopyright 2024 A. Author\n",
        ]
    )
    line = 125 + second.count("\n")
    assert f"starts in line 125 ({second.strip().splitlines()[0].strip()[:4]!r}"[:-1] in refusal(
        content
    )
    assert f"`header_row` to 3 to read the first, or to {line}" in refusal(content)
    assert columns(content, header_row=3)["Mkt"] == [1.25] * 120
    assert list(columns(content, header_row=line).values())[1] == [15.5] * 10


def test_a_narrow_table_above_is_no_title(refusal):
    content = "a,b\n1,2\n4,5\n7,9\n\nTable 2\nx,y,z\n" + "1,2,3\n" * 9
    assert "Another table starts in line 6" in refusal(content)


def test_a_gap_between_groups_does_not_end_the_table(columns):
    content = "land,n\nChad,1\nMali,2\n\nAsia,\nLaos,3\nOman,4\n\nland,n\nPeru,5\nCuba,6\n"
    assert columns(content)["n"] == [1, 2, None, 3, 4, 5, 6]


@pytest.mark.parametrize(
    "last",
    ["llama3:8b,error,error", "Rome,NA,NA", "Rome,,", "San Remo,,", "Rome,345,", "#12,3,4", ",7,"],
)
def test_a_sparse_last_row_is_data(columns, last):
    assert len(columns(f"{CLEAN}{last}\n")["city"]) == 5


def test_short_rows_are_padded_and_reported(read):
    reading = read("a,b,c\n1,2,3\n4,5\n6,7,8\n")
    assert reading.table["c"].to_list() == [3, None, 8]
    assert "line 3" in reading.warnings[0].message


def test_quotes(columns):
    content = 'a,b\n"x, ""y""\nz",1\n5" disk,2\n'
    assert columns(content) == {"a": ['x, "y"\nz', '5" disk'], "b": [1, 2]}


@pytest.mark.parametrize(
    ("content", "parts"),
    [
        ("a,b\n1,2\n3,4,5\n6,7\n", ["line 3", "'5'", "too many"]),
        ("a,b\n1,2,5\n3,4,5\n6,7,5\n", ["line 2", "too many"]),
        ('a,b\n"x\ny",2\n\n3,4,5\n6,7\n', ["line 5"]),
        ('a,b\nu,1\n"v,2\nw,3\n', ["line 3", "quote"]),
        ('a,b\nu,1\n"v,2\n"w",3\nx,4\n', ["line 3", "quote"]),
        ("a,b\n", ["no rows"]),
        ("", ["empty"]),
        (" \n,\n", ["empty"]),
        (b"%PDF-1.7\n", ["PDF"]),
        (b"\xd0\xcf\x11\xe0" + bytes(50), ["xls"]),
        (b"<!DOCTYPE html>\n<p>Sign in", ["web page"]),
        (bytes(range(256)), ["not CSV"]),
        (gzip.compress(CLEAN.encode())[:-12], ["cut short"]),
        (gzip.compress(gzip.compress(b"a\n1\n")), ["twice"]),
    ],
)
def test_refusals(refusal, content, parts):
    message = refusal(content)
    assert all(part in message for part in parts), message


@pytest.mark.parametrize(
    ("late", "first", "last"), [("007", "10", "007"), ("2.5", 10.0, 2.5), ('"$4"', 10, 4)]
)
def test_a_late_block_can_change_a_columns_type(columns, monkeypatch, late, first, last):
    monkeypatch.setattr(delimited, "BLOCK", 300)
    values = columns("a,b\n" + "10,x\n" * 500 + f"{late},y\n\nSource: us\n")["a"]
    assert values == [first] * 500 + [last]
    assert type(values[0]) is type(first)


def test_a_long_cell_is_read_and_the_csv_modules_limit_is_left_alone(columns):
    long = "x" * 200_000
    assert columns(f"note,n\n{long},1\nshort,2\n")["note"] == [long, "short"]
    with pytest.raises(csv.Error, match="field limit"):
        next(csv.reader([long]))
