"""Reads numbers as people write them: 1,234.5 and 1.234,5 and (12) and 5% and $3."""

import re
from collections.abc import Sequence
from functools import cached_property
from math import isnan
from typing import Any

import polars as pl

from restrap.tables.context import Cells, Column, ReadContext, shown
from restrap.tables.doubts import NUMBER_FORMAT, DoubtError
from restrap.tables.options import DecimalMark
from restrap.tables.spellings import (
    CURRENCY,
    MEASURE,
    MISSING,
    PADDING,
    booleans,
    is_missing,
    present,
    prevail,
    sample_of,
    trimmed,
    without,
)

_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
# Groups of two are Indian, and so go with commas; 12 34 567 is a telephone number.
_BY_COMMAS = r"[1-9][0-9]{0,2}(?:(?:,[0-9]{2,3})*,[0-9]{3}|(?: [0-9]{3})+)"
_BY_POINTS = r"[1-9][0-9]{0,2}(?:(?:\.[0-9]{3})+|(?: [0-9]{3})+)"
_WITH_POINT = rf"(?:[0-9]+\.?[0-9]*|\.[0-9]+){_EXPONENT}|{_BY_COMMAS}(?:\.[0-9]*)?|(?i:inf(inity)?)"
_WITH_COMMA = rf"(?:[0-9]*,)?[0-9]+{_EXPONENT}|{_BY_POINTS}(?:,[0-9]+)?"
_NUMERIC = re.compile(r"(?im)^\W*[A-Z]{0,3}\W*\d|^[-+]?inf")
"""Rules out a column of words at a glance."""
_EITHER_WAY = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_DECIMALS = r"(?m)[0-9]{4}\.|^[^1-9\n]*\.[0-9]|\.(?:[0-9]{1,2}(?:[^0-9]|$)|[0-9]{4}|[0-9]{3}[eE])"
"""A point that cannot be a thousands separator."""
_ONLY_DECIMAL = r"\.0\d|\.\d{3}|-\d"
_YEAR_AND_PART = r"^(?:18|19|20)\d\d\.[1-5]?\d$"
_DECIMAL_COMMA = r"^\D{0,4}[\d. ]*(?:[,\uff0c]\d|\.\d{3}\.\d{3})"
_LEADING_ZERO = r"^[-+]?0[0-9]+$"
_UNIT = rf"{CURRENCY}|%| (?:{MEASURE})$|°[CF]?$"
_FULL_WIDTH = {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789+-.,%$()"} | {"￥": "¥"}
_SAMPLE = 20


def plain_values(text: pl.Series, context: ReadContext) -> pl.Series | None:
    """The cells as numbers or booleans, if no other cell could make them mean something else."""
    if words := [word for word in context.options.missing if word.strip("0123456789+-.")]:
        text = without(text, text.is_in(words))
    head = (cell.strip(PADDING) for cell in text.head(_SAMPLE).to_list() if cell)
    sample = "\n".join(cell for cell in head if cell.lower() not in MISSING)
    if sample.strip("0123456789+-.,eE\n") or context.format == "json" or not text.count():
        return booleans(text) if text.count() else text.cast(pl.Float64)
    mark: DecimalMark = "," if "," in sample else "."
    if mark == ",":
        if text.str.contains(".", literal=True).any():
            return None
        text, sample = text.str.replace(",", ".", literal=True), sample.replace(",", ".")
    if "." not in sample and (integers := _cast(text, pl.Int64())) is not None:
        return integers if integers.count() and not _has_leading_zero(text) else None
    floats = _cast(text, pl.Float64())
    if floats is None or (not re.search(_ONLY_DECIMAL, sample) and _tens(text).any()):
        return None
    shows_mark = re.search(_DECIMALS, sample) or text.str.contains(_DECIMALS).any()
    if shows_mark and (mark == "," or context.format == "text"):
        context.decimal_marks.add(mark)
    is_sure = shows_mark or (context.trusts_points and mark == "." and "." in sample)
    if not is_sure or rounded(text, floats).any():
        return None
    return floats.fill_nan(None) if isnan(floats.sum()) else floats


def rounded(text: pl.Series, floats: pl.Series) -> pl.Series:
    """The whole numbers that a float cannot hold."""
    ends: list[Any] = [floats.min() or 0, floats.max() or 0]
    if max(map(abs, ends)) < 2**53:
        return pl.Series([False])
    return trimmed(text).cast(pl.Int128, strict=False) != floats.cast(pl.Int128, strict=False)


def _cast(text: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """The cast column, if all that fails to cast is padding or a word for missing."""
    values = text.cast(dtype, strict=False)
    if values.null_count() == text.null_count():
        return values
    failed = text.filter(values.is_null()).drop_nulls().str.strip_chars(PADDING)
    padded = failed.filter(~is_missing(failed))
    if padded.is_empty():
        return values
    if padded.cast(dtype, strict=False).has_nulls():
        return None
    return text.str.strip_chars(PADDING).cast(dtype, strict=False)


def _has_leading_zero(text: pl.Series) -> bool:
    # Comparing is far quicker than matching, and rules out all that start with 1 to 9.
    suspects = text.filter(((text < "1") & (text != "0")) | (text > ":"))
    return not suspects.is_empty() and suspects.str.contains(r"^[^1-9]*0[0-9]").any()


def are_two_counts(text: pl.Series) -> pl.Series:
    """The cells such as 3.10 beside 3.9, where the point parts two counts and the 0 matters."""
    if not (tens := _tens(text)).any():
        return tens
    ones = text.filter(text.str.contains(r"\.\d$")).unique()
    return tens & text.is_in([*ones.str.head(-1) + "10"])


def _tens(text: pl.Series) -> pl.Series:
    tens = text.str.ends_with(".10")
    return tens & (tens.any() and not text.str.contains(_ONLY_DECIMAL).any())


class Numerals:
    """A column's cells, taken apart into signed digits and a unit."""

    def __init__(self, text: pl.Series) -> None:
        floats = text.cast(pl.Float64, strict=False)
        self.is_bare = floats.null_count() == text.null_count()
        if self.is_bare:
            self.digits, self.units = text, text.clear(len(text))
            self.with_point = self.readable = floats.abs() >= 0
            return
        self.digits, self.units = _taken_apart(text)
        self.with_point = self.digits.str.contains(rf"^[-+]?(?:{_WITH_POINT})$")
        self.readable = self.with_point | self.with_comma

    @cached_property
    def with_comma(self) -> pl.Series:
        """Which cells are numbers if the comma is the decimal mark; `with_point` is its twin."""
        return self.digits.str.contains(rf"^[-+]?(?:{_WITH_COMMA})$")

    def are_names(self) -> bool:
        """Whether numbers would lose leading zeros, digits, or the month of 2015.10."""
        digits = self.digits.filter(self.readable)
        if digits.str.contains(r"[.,]").any():
            return digits.str.contains(_YEAR_AND_PART).all() and are_two_counts(digits).any()
        whole = digits.filter(digits.str.contains(r"^[-+]?[0-9]+$"))
        too_long = whole.cast(pl.Int64, strict=False).has_nulls()
        return too_long or whole.str.contains(_LEADING_ZERO).any()

    def odd_units(self) -> pl.Series:
        """The cells whose unit differs from the first. Only a percentage must always have it."""
        unit = self.units.drop_nulls().first()
        if unit == "%":
            return self.units.ne_missing(unit) & self.readable & (self.digits != "0")
        return self.units.is_not_null() & self.units.ne_missing(unit)

    def marks(self, file: Cells, rows: slice = slice(None)) -> set[DecimalMark]:
        """The decimal marks that some cell shows beyond doubt. A stored number shows none."""
        point, comma = self.with_point[rows], self.with_comma[rows]
        marked = self.digits[rows].str.contains("[.,]" if file.context.format == "text" else ",")
        signs: dict[DecimalMark, pl.Series] = {".": marked & point & ~comma, ",": comma & ~point}
        return {mark for mark, cells in signs.items() if cells.any()}

    def are_plain(self, column: Column) -> bool:
        """Whether each number means what a program would take it for."""
        as_written = without(column.text, ~self.readable).cast(pl.Float64, strict=False)
        return self.pointed(self._commas(column)).cast(pl.Float64).equals(as_written)

    def pointed(self, commas: bool | pl.Series) -> pl.Series:
        """The numbers as a program writes them. `commas` says where 1,234 is about one."""
        by_comma = ~self.with_point | (commas is not False and self.with_comma & commas)
        pointed = self.digits if self.is_bare else self.digits.str.replace_all(r"[, ]", "")
        if by_comma.any():
            swapped = self.digits.str.replace_all(r"[. ]", "").str.replace(",", ".", literal=True)
            pointed = swapped.zip_with(by_comma.fill_null(False), pointed)
        return without(pointed, ~self.readable)

    def values(self, column: Column) -> pl.Series:
        pointed = self.pointed(self._commas(column))
        if unit := self.units.filter(self.readable).drop_nulls().first():
            done = "as fractions, so 5% is 0.05" if unit == "%" else f"without their {unit!r}"
            column.warn("unit_removed", f"The numbers in {shown(column.name)} are read {done}.")
        if unit == "%":
            # Moving the exponent rounds once, so 1.1% is the very float 0.011.
            moved = (pointed + "e-2").cast(pl.Float64, strict=False)
            floats = pointed.cast(pl.Float64)
            return moved.fill_null(floats / 100).zip_with(self.units.eq_missing("%"), floats)
        integers = pointed.cast(pl.Int64, strict=False)
        whole = integers.null_count() == pointed.null_count()
        return integers if whole else pointed.cast(pl.Float64)

    def _commas(self, column: Column) -> bool | pl.Series:
        """Where the decimal mark of a cell such as 1,234 is the comma. Each file has its own."""
        if not (is_open := self.digits.str.contains(_EITHER_WAY)).any():
            return False
        commas = []
        for file, rows in column.by_file():
            mark = self._mark(file, rows) if is_open[rows].any() else "."
            if mark is None:
                raise DoubtError(
                    NUMBER_FORMAT,
                    f"{column.first(is_open, rows.start)}, where the mark could be a decimal mark "
                    "or a thousands separator. Set the option `decimal` to '.' or ',', whichever "
                    "this file uses for decimals.",
                )
            commas.append(pl.repeat(mark == ",", len(file.lines), eager=True))
        return pl.concat(commas)

    def _mark(self, file: Cells, rows: slice) -> DecimalMark | None:
        """The column's own mark, the user's, the other columns', or the separator's usual one."""
        own, context = self.marks(file, rows), file.context
        if context.format == "parquet" or len(own) == 1:
            return min(own, default=".")
        if context.options.decimal or own:
            return context.options.decimal
        marks, separator, has = _marks_in(file), context.separator, self.digits[rows].str.contains
        if has(",").any():
            return min(marks) if len(marks) == 1 else None
        if "." in marks:
            return "." if separator == "," or len(marks) == 1 else None
        if marks:
            # Between commas, another column's "1,2" may be a list and not a number.
            return None if separator == "," else ","
        # No program writes both 15 and 1.200 for decimals: it would be 15.000, or 1.2.
        grouped = has(r"^[-+]?[1-9][0-9]*$").any() and has(r"\.[0-9]{2}0$").any()
        return None if separator == ";" or (grouped and separator != ",") else "."


def numerals_in(text: pl.Series) -> Numerals | None:
    """The column taken apart, if it is mostly numbers."""
    has_digits = _NUMERIC.search("\n".join(sample := sample_of(text)))
    if not has_digits or not prevail(Numerals(sample).readable, sample, 1 / 3):
        return None
    numerals = Numerals(text := present(text))
    return numerals if prevail(numerals.readable, text) and not numerals.are_names() else None


def _marks_in(file: Cells) -> set[DecimalMark]:
    """The decimal marks that a file shows. Its text is searched only once one is in question."""
    context = file.context
    for name, text in file.columns.items() if not context.has_all_marks else ():
        is_open = text.dtype == pl.String and name not in context.options.text
        if is_open and (numerals := numerals_in(trimmed(text))):
            context.decimal_marks |= numerals.marks(file)
    context.has_all_marks = True
    return context.decimal_marks


def _taken_apart(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    if text.str.contains(r"[^ -~]|'").any():
        text = text.str.replace_all(r"[−–]", "-").str.replace_all(r"[\s'\u2019]", " ")
        text = text.str.replace_many(_FULL_WIDTH)
    units = text.str.extract(_UNIT, 0).str.strip_chars()
    if units.count():
        text = text.str.replace(rf" ?(?:{_UNIT}) ?", "")
    signed = text.str.replace(r"^\((.*)\)$|^(.*[0-9])-$", "-${1}${2}")
    # If every cell is like 50- or (1), they are age bands or labels, not negative numbers.
    return text if (signed != text).all() else signed, units


def unmistakable(
    columns: list[pl.Series], stored: Sequence[Sequence[Any]], context: ReadContext
) -> list[pl.Series]:
    """Writes stored numbers so that no decimal comma nearby can turn 1.234 into 1234."""
    texts = {place: each for place, each in enumerate(columns) if each.dtype == pl.String}
    has_commas = any(text.str.contains(_DECIMAL_COMMA).any() for text in texts.values())
    for place, text in texts.items() if has_commas or context.options.decimal == "," else ():
        is_stored = pl.Series([isinstance(cell, float) for cell in stored[place]])
        columns[place] = text.str.replace(_EITHER_WAY, "${0}0").zip_with(is_stored, text)
    return columns
