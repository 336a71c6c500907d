"""Reads numbers as people write them: 1,234.5 and 1.234,5 and (12) and 5% and $3."""

import re
from math import isnan
from typing import cast

import polars as pl

from restrap.tables import spellings
from restrap.tables.context import Cells, Column, ReadContext, shown
from restrap.tables.options import DecimalMark
from restrap.tables.spellings import CURRENCY, MEASURE, present, sample_of, trimmed, without

_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
# Groups of two are Indian, and so go with commas; 12 34 567 is a telephone number.
_BY_COMMAS = r"[1-9][0-9]{0,2}(?:(?:,[0-9]{2,3})*,[0-9]{3}|(?: [0-9]{3})+)"
_BY_POINTS = r"[1-9][0-9]{0,2}(?:(?:\.[0-9]{3})+|(?: [0-9]{3})+)"
_WITH_POINT = rf"(?:[0-9]+\.?[0-9]*|\.[0-9]+){_EXPONENT}|{_BY_COMMAS}(?:\.[0-9]*)?|(?i:inf(inity)?)"
_WITH_COMMA = rf"(?:[0-9]*,)?[0-9]+{_EXPONENT}|{_BY_POINTS}(?:,[0-9]+)?"
_BARE = re.compile(rf"[-+]?(?:[0-9]*+\.?[0-9]*{_EXPONENT}|[iI]nf)")
_NUMERIC = re.compile(r"(?im)^\W*[A-Z]{0,3}\W*\d|^[-+]?inf")
"""Rules out a column of words at a glance."""
EITHER_WAY = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_DECIMAL = re.compile(r"[0-9]{4}\.|^[^1-9]*\.[0-9]|\.(?:[0-9]{1,2}\b|[0-9]{4}|[0-9]+[eE])")
"""A point that cannot part thousands."""
_ONLY_DECIMAL = r"\.0\d|\.\d{3}|-\d"
_YEAR_AND_PART = r"^(?:18|19|20)\d\d\.[1-5]?\d$"
_UNIT = rf"{CURRENCY}|%| (?:{MEASURE})$|°[CF]?$"
_FULL_WIDTH = {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789+-.,%$()"} | {"￥": "¥"}


def plain_values(text: pl.Series, context: ReadContext) -> pl.Series:
    """A short cut for numbers and booleans as programs write them. Other cells stay as they are."""
    if text.dtype != pl.String or context.format not in ("text", "sheet"):
        return text
    digits = without(text, text.is_in(context.options.missing)) if context.options.missing else text
    written = sample_of(digits, 20)
    sample = [cell.replace(",", ".") for cell in written]
    if not all(map(_BARE.fullmatch, sample)):
        return text if (flags := spellings.booleans(digits)) is None else flags
    mark: DecimalMark = "." if sample == written else ","
    if mark == "," and may_hold_lists(context):
        return text
    if mark == "," and not text.str.contains(".", literal=True).any():
        digits = digits.str.replace(",", ".", literal=True)
    if "." not in "".join(sample) and (integers := _cast(digits, pl.Int64())) is not None:
        return integers if sample and not _has_leading_zero(digits) else text
    shows_mark = any(map(_DECIMAL.search, sample)) or digits.str.contains(_DECIMAL.pattern).any()
    may_count = not re.search(_ONLY_DECIMAL, " ".join(sample)) and digits.str.ends_with(".10").any()
    may_count = may_count and not digits.str.contains(_ONLY_DECIMAL).any()
    may_count |= all(each[:2].isdecimal() for each in sample) and unevenly_padded(digits).any()
    floats = _cast(digits, pl.Float64()) if shows_mark and not may_count else None
    if floats is None or rounded(digits, floats).any():
        return text
    if mark == "," or context.format == "text":
        context.decimal_marks.add(mark)
    return floats.fill_nan(None) if isnan(floats.sum()) else floats


def rounded(text: pl.Series, floats: pl.Series) -> pl.Series:
    """The whole numbers that a float cannot hold."""
    if all(abs(cast(float, end or 0)) < 2**53 for end in (floats.min(), floats.max())):
        return pl.Series([False])
    return trimmed(text).cast(pl.Int128, strict=False) != floats.cast(pl.Int128, strict=False)


def _cast(text: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """The cast column, if all that fails to cast is padding or a word for missing."""
    values = text.cast(dtype, strict=False)
    is_whole = values.null_count() == text.null_count()
    if is_whole or not (padded := present(trimmed(text.filter(values.is_null())))).count():
        return values
    is_padding = padded.cast(dtype, strict=False).count() == padded.count()
    return trimmed(text).cast(dtype, strict=False) if is_padding else None


def _has_leading_zero(text: pl.Series) -> bool:
    # Comparing is far quicker than matching, and rules out all that start with 1 to 9.
    suspects = text.filter(((text < "1") & (text != "0")) | (text > ":"))
    return not suspects.is_empty() and suspects.str.contains(r"^[^1-9]*0[0-9]").any()


def unevenly_padded(text: pl.Series) -> pl.Series:
    """The cells such as 038.9 beside 008.45. Zeros that only fill a column make all as long."""
    padded = (text >= "00") & (text < "0:")
    return padded & (padded.any() and text.filter(padded).str.len_bytes().n_unique() > 1)


def may_hold_lists(context: ReadContext) -> bool:
    """Whether nothing says that the comma in 1,2 is a decimal mark."""
    return context.separator != ";" and context.options.decimal is None


def are_two_counts(text: pl.Series) -> pl.Series:
    """The cells such as 3.10 beside 3.9, where the point parts two counts and the 0 matters."""
    if not (tens := text.str.ends_with(".10")).any() or text.str.contains(_ONLY_DECIMAL).any():
        return tens & False
    ones = text.filter(text.str.contains(r"\.\d$")).unique()
    return tens & text.is_in([*ones.str.head(-1) + "10"])


class Numerals:
    """A column's cells, taken apart into signed digits and a unit."""

    def __init__(self, text: pl.Series) -> None:
        self.digits, self.units = _taken_apart(text)
        # Which cells are numbers if the point is the decimal mark, and which if the comma is.
        self.with_point = self.digits.str.contains(rf"^[-+]?(?:{_WITH_POINT})$")
        self.with_comma = self.digits.str.contains(rf"^[-+]?(?:{_WITH_COMMA})$")
        self.readable = self.with_point | self.with_comma

    def are_names(self) -> bool:
        """Whether numbers would lose leading zeros, digits, or the month of 2015.10."""
        digits = self.digits.filter(self.readable)
        if digits.str.contains(r"[.,]").any():
            return digits.str.contains(_YEAR_AND_PART).all() and are_two_counts(digits).any()
        whole = digits.filter(digits.str.contains(r"^[-+]?[0-9]+$"))
        return whole.cast(pl.Int64, strict=False).has_nulls() or _has_leading_zero(whole)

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

    def lists(self, column: Column) -> pl.Series:
        """The cells such as 1,2, if the same file's other columns have decimal points."""
        cells = self.with_comma & ~self.with_point
        files = (it for it, rows in column.parts if cells.any() and self.marks(it, rows) == {","})
        return cells & any(may_hold_lists(it.context) and "." in _marks_in(it) for it in files)

    def are_plain(self, column: Column) -> bool:
        """Whether each number means what a program would take it for."""
        as_written = without(column.text, ~self.readable).cast(pl.Float64, strict=False)
        return self.pointed(self._commas(column)).cast(pl.Float64).equals(as_written)

    def pointed(self, commas: bool | pl.Series) -> pl.Series:
        """The numbers as a program writes them. `commas` says where 1,234 is about one."""
        by_comma = ~self.with_point | (self.with_comma & commas)
        pointed = self.digits.str.replace_all(r"[, ]", "")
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
        return integers if integers.count() == pointed.count() else pointed.cast(pl.Float64)

    def _commas(self, column: Column) -> bool | pl.Series:
        """Where the decimal mark of a cell such as 1,234 is the comma. Each file has its own."""
        if not (is_open := self.digits.str.contains(EITHER_WAY)).any():
            return False
        commas = []
        for file, rows in column.parts:
            is_text = file.columns[column.name].dtype == pl.String
            mark = self._mark(file, rows) if is_text and is_open[rows].any() else "."
            if mark is None:
                reason = "where the mark could be a decimal mark or a thousands separator. Set the "
                reason += "option `decimal` to '.' or ',', whichever this file uses for decimals"
                column.doubt(is_open, reason, start=rows.start)
            commas.append(pl.repeat(mark == ",", len(file.lines), eager=True))
        return pl.concat(commas)

    def _mark(self, file: Cells, rows: slice) -> DecimalMark | None:
        """The column's own mark, the user's, the other columns', or the separator's usual one."""
        own, context = self.marks(file, rows), file.context
        if own or context.options.decimal:
            return min(own) if len(own) == 1 else context.options.decimal
        marks, separator, has = _marks_in(file), context.separator, self.digits[rows].str.contains
        if separator == "," and not has(",").any():
            return None if marks == {","} else "."  # Another column's "1,2" may be a list.
        if marks or has(",").any():
            return min(marks) if len(marks) == 1 else None
        # No program writes both 15 and 1.200 for decimals: it would be 15.000, or 1.2.
        grouped = has(r"^[-+]?[1-9][0-9]*$").any() and has(r"\.[0-9]{2}0$").any()
        return None if separator == ";" or grouped else "."


def are_numbers(sample: pl.Series) -> bool:
    """Whether enough of a sample is numbers to look at its whole column."""
    has_digits = _NUMERIC.search("\n".join(sample))
    return bool(has_digits) and spellings.prevail(Numerals(sample).readable, sample, 1 / 3)


def _marks_in(file: Cells) -> set[DecimalMark]:
    """The decimal marks that a file shows. Its text is searched only once one is in question."""
    context = file.context
    for name in file.columns.keys() - context.options.text if not context.has_all_marks else ():
        sample = sample_of(text) if (text := file.columns[name]).dtype == pl.String else []
        if sample and are_numbers(own := pl.Series(sample)):
            context.decimal_marks |= Numerals(own).marks(file)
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
