"""One table, in the many forms that people save it in."""

import gzip
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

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
