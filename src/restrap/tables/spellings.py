"""How people spell missing values, booleans and units, and a first look at cells of text."""

import re
from functools import lru_cache
from typing import Literal

import polars as pl

from restrap.tables.dates import DATE

PADDING = " \t\r\n\0\x1a\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"

_ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#N/A", "#NV")
MISSING_IN_TEXT = (*_ERRORS, "N/A", "n/a", "<NA>", "NULL", "null", "NaN", "nan", "\\N")
"""Spellings that are nobody's category. The case counts: Nan is a name, and Na an element."""
MISSING = frozenset(
    {word.lower() for word in MISSING_IN_TEXT}
    | {"", "na", "n.a.", "n.a", "#na", "n/d", "-nan", "nat", "none", "nil", "(null)", "missing"}
    | {"undefined", "unknown", "(blank)", "?", ".", "..", "...", "…", "-", "--", "---", "–", "—"}
)
"""In lower case: what stands for a missing value among numbers, dates or booleans."""

TRUE = ("true", "t", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar")
FALSE = ("false", "f", "falsch", "faux", "falso", "onwaar")

CURRENCY = r"(?:US|[ACR])?\$|[€£¥₹₩₽₺₪元]|USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|INR|SEK|NOK|DKK|kr\.?|zł"
_BASE_UNIT = r"[kmµμnc]?[gmlLs]|dL|min|h|hrs?|d|lbs?|oz|ft|in|mi|k?(?:Wh?|Pa|Hz|J|N|V)|[kKMG]B"
MEASURE = rf"(?:{_BASE_UNIT})[²³]?(?:/(?:{_BASE_UNIT})[²³]?)?|°[CF]?|mmHg|mph|ppm|kcal"

UNIT = re.compile(
    rf"\(\D.*\)|\[.*\]|[-:=–—]+|%|{CURRENCY}|{MEASURE}"
    r"|(?i:units?|count|pcs|seconds|minutes|hours|days|weeks|months|years|points|percent)"
    r"|(?i:yrs?|secs?|deg ?[CF]?|yyyy-mm-dd)|m[VAW]|m[23](?:/s)?"
)
RULE = re.compile(r"(?=.*(?:---|===|___))[-=_+:|,;\s]+")
"""A line that is drawn across a printed table."""
_DIGITS = r"[.,]?\d[\d,'\s]*(?:\.\d{3})*(?:[.,][\d\s]*)?"
_NUMBER = re.compile(rf"[-+−(]?(?:{CURRENCY})? ?-?{_DIGITS}(?:[eE][-+]?\d+)?[-)%€]?")
_spread = lru_cache(lambda rows, size: pl.Series(range(0, rows, rows // size + 1), dtype=pl.UInt32))


def kind_of(cell: str) -> Literal["missing", "value", "word"]:
    """Roughly what a cell holds: enough to tell a header or a note from data."""
    if cell.lower() in MISSING:
        return "missing"
    if len(cell) < 50 and (_NUMBER.fullmatch(cell) or DATE.match(cell)):
        return "value"
    return "value" if cell.lower() in ("true", "false", "inf", "-inf") else "word"


def trimmed(column: pl.Series) -> pl.Series:
    """Text without its padding, and null for an empty cell. Other types stay as they are."""
    if column.dtype != pl.String:
        return column
    return without(text := column.str.strip_chars(PADDING), text == "")


def present(text: pl.Series) -> pl.Series:
    return without(text, text.str.to_lowercase().is_in(MISSING))


def sample_of(text: pl.Series, size: int = 200) -> list[str]:
    """Values from all along the column, without their padding, other than words for missing."""
    cells = (cell.strip(PADDING) for cell in text[_spread(len(text), size)].to_list() if cell)
    sample = [cell for cell in cells if cell.lower() not in MISSING]
    return sample or present(trimmed(text.drop_nulls())).drop_nulls().head(size).to_list()


def prevail(readable: pl.Series, text: pl.Series, share: float = 1 / 2) -> bool:
    """Whether over this share of the cells can be read, or of the distinct ones."""
    if readable.sum() > share * readable.count() or not readable.any():
        return readable.any()
    return text.filter(readable).n_unique() > share * text.drop_nulls().n_unique()


def booleans(text: pl.Series) -> pl.Series | None:
    if not all(cell.lower() in TRUE + FALSE for cell in sample_of(text, 20)):
        return None
    spelled = text.drop_nulls().unique()
    found = set((words := present(trimmed(spelled)).str.to_lowercase()).drop_nulls())
    found |= set(trimmed(spelled).str.to_lowercase()) & {"unknown"}  # It is a third answer.
    if not (found - {"f"} and found - {"t"} and found <= {*TRUE, *FALSE}):  # F alone is female.
        return None
    return text.replace_strict(spelled, words.is_in(TRUE), default=None)


def without(column: pl.Series, unwanted: pl.Series) -> pl.Series:
    """The column with null in these rows."""
    kept = ~unwanted.fill_null(False)
    return column if kept.all() else column.zip_with(kept, column.clear(1))
