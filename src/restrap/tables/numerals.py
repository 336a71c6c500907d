"""Reads numbers as people write them: 1,234.5 and 1.234,5 and (12) and 5% and $3."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import polars as pl

from restrap.tables.context import ColumnText, ReadContext, shown
from restrap.tables.doubts import NUMBER_FORMAT, DoubtError
from restrap.tables.options import DecimalMark
from restrap.tables.spellings import CURRENCY, MEASURE, MISSING, PADDING, is_missing, without

_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
_GROUPED = r"[1-9][0-9]{0,2}(?:[G][0-9]{2,3})*[G][0-9]{3}"
_WITH_POINT = rf"(?:(?:[0-9]+|{_GROUPED.replace('G', ', ')})(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}"
_WITH_COMMA = rf"(?:(?:[0-9]+|{_GROUPED.replace('G', '. ')})(?:,[0-9]+)?|,[0-9]+){_EXPONENT}"
_GROUPS_OF_THREE = r"^[^ .]*(?:[ .][0-9]{3})*(?:[,.][^ .]*)?$"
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


def plain_numbers(text: pl.Series, context: ReadContext) -> pl.Series | None:
    """The cells as numbers, if they are bare and can be read only one way.

    This is the quick road, taken batch by batch, so that a large file's text is never all held.
    """
    if words := [word for word in context.options.missing if word.strip("0123456789+-.")]:
        text = without(text, text.is_in(words))
    head = (cell.strip(PADDING) for cell in text.head(_SAMPLE).to_list() if cell)
    sample = "\n".join(cell for cell in head if cell.lower() not in MISSING)
    if sample.strip("0123456789+-.,eE\n"):
        return None
    mark: DecimalMark = "," if "," in sample else "."
    if mark == ",":
        if text.str.contains(".", literal=True).any():
            return None
        text, sample = text.str.replace(",", ".", literal=True), sample.replace(",", ".")
    if "." not in sample and (integers := _cast(text, pl.Int64())) is not None:
        only_words = text.count() and not integers.count()
        return None if only_words or _has_leading_zero(text) else integers
    floats = _cast(text, pl.Float64())
    if floats is None or (not re.search(_ONLY_DECIMAL, sample) and are_two_counts(text).any()):
        return None
    if re.search(_DECIMALS, sample) or text.str.contains(_DECIMALS).any():
        if mark == "," or context.format == "text":
            context.decimal_marks.add(mark)
    elif not (context.trusts_points and mark == "." and "." in sample):
        return None
    return floats.fill_nan(None) if floats.is_nan().any() else floats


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


def are_two_counts(text: pl.Series, quoted: bool = False) -> pl.Series:
    """The cells such as 3.10 beside 3.9, where the point parts two counts and the 0 matters.

    Where text is `quoted` and numbers are not, so does the 0 of 2.50 beside 2.5.
    """
    tens = text.str.contains(r"\.[1-9]0$") if quoted else text.str.ends_with(".10")
    if not tens.any() or (not quoted and text.str.contains(_ONLY_DECIMAL).any()):
        return tens.clear()
    ones = text.filter(text.str.contains(r"\.\d$")).unique()
    are_counts = not text.str.contains(_ONLY_DECIMAL).any()
    return tens & text.is_in([*(ones + "0"), *(ones.str.head(-1) + "10" if are_counts else [])])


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
        self.with_point = self.digits.str.contains(rf"^[-+]?(?:{_WITH_POINT}|(?i:inf|infinity))$")
        # Groups of two are Indian, and so go with commas; 12 34 567 is a telephone number.
        well_grouped = self.digits.str.contains(_GROUPS_OF_THREE)
        self.readable = (self.with_point | self.with_comma) & well_grouped

    @cached_property
    def with_comma(self) -> pl.Series:
        """Which cells are numbers if the comma is the decimal mark; `with_point` is its twin."""
        return self.digits.str.contains(rf"^[-+]?{_WITH_COMMA}$")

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

    def marks(self, context: ReadContext) -> set[DecimalMark]:
        """The decimal marks that some cell shows beyond doubt."""
        marked = self.readable & self.digits.str.contains(
            "[.,]" if context.format == "text" else ","
        )
        marks: set[DecimalMark] = set()
        if (marked & self.with_point & ~self.with_comma).any():
            marks.add(".")
        if (self.readable & self.with_comma & ~self.with_point).any():
            marks.add(",")
        return marks

    def are_plain(self, cells: ColumnText) -> bool:
        """Whether each number means what a program would take it for."""
        floats = cells.text.filter(self.readable).cast(pl.Float64, strict=False)
        return self._mark(cells) == "." and not floats.has_nulls()

    def pointed(self, mark: str) -> pl.Series:
        """The numbers as a program writes them, given the decimal mark of cells such as 1,234."""
        by_comma = self.with_comma if mark == "," else ~self.with_point
        pointed = self.digits if self.is_bare else self.digits.str.replace_all(r"[, ]", "")
        if by_comma.any():
            swapped = self.digits.str.replace_all(r"[. ]", "").str.replace(",", ".", literal=True)
            pointed = swapped.zip_with(by_comma.fill_null(False), pointed)
        return without(pointed, ~self.readable)

    def values(self, cells: ColumnText) -> pl.Series:
        pointed = self.pointed(self._mark(cells))
        if unit := self.units.filter(self.readable).drop_nulls().first():
            done = "as fractions, so 5% is 0.05" if unit == "%" else f"without their {unit!r}"
            message = f"The numbers in column {shown(cells.name)} are read {done}."
            cells.context.warn("unit_removed", message)
            cells.context.rewritten.add(cells.name)
        if unit == "%":
            # Moving the exponent rounds once, so 1.1% is the very float 0.011.
            moved = (pointed + "e-2").cast(pl.Float64, strict=False)
            floats = pointed.cast(pl.Float64)
            return moved.fill_null(floats / 100).zip_with(self.units.eq_missing("%"), floats)
        integers = pointed.cast(pl.Int64, strict=False)
        whole = integers.null_count() == pointed.null_count()
        return integers if whole else pointed.cast(pl.Float64)

    def _mark(self, cells: ColumnText) -> DecimalMark:
        """The decimal mark for cells such as 1,234: the column's, the user's, or the file's."""
        context, own = cells.context, self.marks(cells.context)
        doubtful = self.digits.str.contains(_EITHER_WAY)
        if len(own) == 1 or not doubtful.any():
            return min(own, default=".")
        if mark := context.options.decimal or (not own and self._files_mark(context)):
            return mark
        raise DoubtError(
            NUMBER_FORMAT,
            f"{cells.first(doubtful)}, where the mark could be a decimal mark or a thousands "
            "separator. Set the option `decimal` to '.' or ',', whichever this file uses for "
            "decimals.",
        )

    def _files_mark(self, context: ReadContext) -> DecimalMark | None:
        """What the other columns show, or what is usual with this separator."""
        marks, separator = context.decimal_marks, context.separator
        if self._has(","):
            return min(marks) if len(marks) == 1 else None
        if "." in marks:
            return "." if separator == "," or len(marks) == 1 else None
        if marks:
            # Between commas, another column's "1,2" may be a list and not a number.
            return None if separator == "," else ","
        # No program writes both 15 and 1.200 for decimals: it would be 15.000, or 1.2.
        grouped = self._has(r"^[-+]?[1-9][0-9]*$") and self._has(r"\.[0-9]{2}0$")
        return None if separator == ";" or (grouped and separator != ",") else "."

    def _has(self, pattern: str) -> bool:
        return self.digits.str.contains(pattern).any()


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
