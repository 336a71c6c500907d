"""Decides what a column of text holds: numbers, booleans, dates or categories.

It is of the first type that most cells of some file spell. Any cell that would then be lost or
changed puts the column in doubt.
"""

from collections.abc import Sequence
from string import ascii_letters, digits

import numpy as np
import polars as pl

from restrap.tables import dates, spellings
from restrap.tables.context import Cells, Column, shown
from restrap.tables.numerals import Numerals, are_numbers, are_two_counts, rounded, unevenly_padded
from restrap.tables.outline import (
    DATE_FORMAT,
    MIXED_TYPES,
    NUMBER_FORMAT,
    STRAY_WORDS,
    Doubt,
    DoubtError,
    doubt_in,
    marked,
)
from restrap.tables.sources import in_one_type, spelled
from restrap.tables.spellings import present, prevail, sample_of, trimmed, without

_ENDS = ("9", "8", "7", "6", "9.9", "9.99", "9.999", "9.9999", "9.25")
_CODES = {
    sign * float(code)
    for n in range(1, 9)
    for code in (*("9" * n + end for end in _ENDS), "8" * n + "8", "7" * n + "7")
    for sign in (1, -1)
} | {-9.0, -8.0, -7.0, -9.9, -9.99, -9.999, -32768.0, 1e20, 1e30, -1e30}
"""The numbers that surveys and instruments write for no value."""
_TO_SETTLE = "name the column in `numbers` or `text`"
_PLAIN = {chr(ord(plain) + 0xFEE0): plain for plain in ascii_letters + digits}
_PLAIN |= {"\xa0": " ", "\u202f": " "}
_MOST_LEVELS = 200


def typed(name: str, files: Sequence[Cells]) -> pl.Series:
    """A column of these files, end to end, in the type that its cells show or else in doubt."""
    options, written = files[0].context.options, [file.columns[name] for file in files]
    parts = in_one_type(written)
    cells = pl.concat(parts or map(spelled, written)).rechunk()
    cells = _without_declared(cells, options.missing)
    has_type = parts and all(file.context.format in ("log", "parquet") for file in files)
    if name not in options.numbers and (has_type or name in options.text):
        return cells
    column = Column(name, text := trimmed(cells), files)
    try:
        if name in options.numbers:
            return Numerals(present(text)).values(column) if text.dtype == pl.String else text
        if text.dtype != pl.String:
            return _without_codes(text, column)
        samples = [pl.Series(sample_of(text[rows]), dtype=pl.String) for _, rows in column.parts]
        readings = (read(column, samples) for read in (_dates, _numbers, _booleans))
        values = next((each for each in readings if each is not None), None)
        return _categories(column) if values is None else values
    except DoubtError as error:
        is_label = (text := spelled(text)).str.contains("(?i)^(?:none|unknown)$")
        labels = text.zip_with(is_label.fill_null(False), present(text))  # As in other text.
        return marked(labels, Doubt.of(*error.args))


def needs_text(name: str, files: Sequence[Cells]) -> bool:
    """Whether a column that was typed early must be read again, to be kept as it is written."""
    if not any(file.context.format in ("text", "sheet") for file in files):
        return False
    if (parts := in_one_type([file.columns[name] for file in files])) is None:
        return True
    columns = parts if files[0].context.options.join else [pl.concat(parts)]
    return parts[0].dtype.is_float() and any(far_code(each) is not None for each in columns)


def _without_declared(column: pl.Series, missing: list[str]) -> pl.Series:
    """Applies the option `missing`. A number matches by value, so -999 covers -999.0."""
    if not missing or column.dtype.is_temporal() or column.dtype == pl.Boolean:
        return column
    if doubt := doubt_in(column.dtype):
        return marked(_without_declared(column.cast(pl.String), missing), doubt)
    words, cells = trimmed(pl.Series(missing)), trimmed(column)
    found = _floats(cells).is_in([*_floats(words).drop_nulls()])
    return without(column, found | cells.is_in([*words]) if cells.dtype == pl.String else found)


def _floats(cells: pl.Series) -> pl.Series:
    cells = cells.str.replace(r",(\d\d?)$", ".${1}") if cells.dtype == pl.String else cells
    return cells.cast(pl.Float64, strict=False)


def _prevail(readable: pl.Series, column: Column) -> bool:
    """One file's words do not make categories of another's numbers or dates."""
    text = without(column.text, readable.is_null())
    return any(prevail(readable[rows], text[rows]) for _, rows in column.parts)


def _require_all(readable: pl.Series, column: Column, noun: str, code: str) -> None:
    if not (strays := (~readable).arg_true()).is_empty():
        more = f" ({len(strays) - 1:,} more cells are not either)" * (len(strays) > 1)
        advice = _TO_SETTLE if noun == "number" else "name the column in `text`"
        if strays[0] < 3 or strays[0] == len(readable) - 1:
            options = "`header_row` or `units_rows`" if strays[0] < 3 else "`footer_rows`"
            advice += f". If that row is not data, set {options}"
        advice = f"Correct it, name it in the option `missing`, or {advice}"
        column.doubt(~readable, f"which is not a {noun}{more}. {advice}", code)


def _numbers(column: Column, samples: list[pl.Series]) -> pl.Series | None:
    if not any(map(are_numbers, samples)):
        return None
    numerals, advice = Numerals(present(column.text)), f"Correct it, or {_TO_SETTLE}"
    if not _prevail(numerals.readable, column) or numerals.are_names():
        return None
    if not numerals.readable.all():
        code = STRAY_WORDS if numerals.are_plain(column) else NUMBER_FORMAT
        _require_all(numerals.readable, column, "number", code)
    column.doubt(numerals.odd_units(), f"among numbers in another unit. {advice}")
    versions = are_two_counts(column.text)
    column.doubt(versions, f"whose last 0 may be part of a name, as in a version. {advice}")
    column.doubt(unevenly_padded(column.text), f"whose first 0 may be part of a code. {advice}")
    reason = f"which may be a list, as other columns have decimal points. {advice}"
    column.doubt(numerals.lists(column), reason)
    values = numerals.values(column)
    if values.dtype.is_float():
        long = rounded(numerals.pointed(False), values)
        column.doubt(long, f"which a decimal would round. {advice}")
    # Where text has a type of its own, "1.0" and "1.00" may be two names. A float may be -0.
    is_quoted = all(file.context.format not in ("text", "sheet") for file in column.files)
    if is_quoted and numerals.are_plain(column):
        again = column.text.replace("-0", "0").is_first_distinct() & ~values.is_first_distinct()
        reason = f"which is an earlier number written another way. {advice}"
        column.doubt(again & values.is_not_null(), reason, STRAY_WORDS)
    return _without_codes(values, column)


def _without_codes(values: pl.Series, column: Column) -> pl.Series:
    if (code := far_code(values)) is not None:
        advice = f"If it stands for no value, set the option `missing`. Or {_TO_SETTLE}"
        column.doubt(values == code, f"far from its other values. {advice}")
    return values


def far_code(values: pl.Series) -> float | None:
    """A usual code for no value, if it lies further out than a measurement would."""
    ends = (values.min(), values.max()) if values.dtype.is_numeric() else ()
    for code in sorted(_CODES.intersection(ends)):
        rest = values.filter(~values.cast(pl.Float64).is_in(_CODES)).to_numpy()
        low, high = (rest.min(), rest.max()) if rest.size else (0, 0)
        beyond = values.filter(values > high if code > 0 else values < low).to_numpy()
        distance = abs(beyond - float(high if code > 0 else low)).min(initial=np.inf)
        gap = distance / max(high - low, 1)
        others, recurs = (values.count() - beyond.size) * bool(rest.size), beyond.size > 1
        if code > 0:  # Long tails run upwards, and prices end in 9 as these codes do.
            is_far = gap > 10 or (gap > 3 and recurs and (np.unique(rest) % 10 >= 9).mean() < 0.5)
            is_far &= low < high or beyond.size < others
        else:  # It may be nearer the more it looks like a code, or if nothing else is negative.
            is_alone = low >= 0 and (code <= -99 or recurs or gap > 1 or others > 30)
            is_far = is_alone or gap > (3, 1, 0.1)[(code <= -99) + recurs] * (1 if high > 0 else 3)
        if beyond.size and is_far and (code <= -99 or others > 2):
            return code
    return None


def _booleans(column: Column, samples: list[pl.Series]) -> pl.Series | None:
    """In one file, true and false among other words are just two of the categories."""
    flags = spellings.booleans(column.text)
    parts = (spellings.booleans(column.text[rows]) for _, rows in column.parts)
    if flags is None and samples[1:] and any(part is not None for part in parts):
        readable = present(column.text).str.to_lowercase().is_in(spellings.TRUE + spellings.FALSE)
        _require_all(readable, column, "boolean", MIXED_TYPES)
    return flags


def _dates(column: Column, samples: list[pl.Series]) -> pl.Series | None:
    shaped = (each for each in samples if any(map(dates.DATE.match, each)))
    if not any(prevail(dates.is_date(each), each, 1 / 3) for each in shaped):
        return None
    if (moments := dates.iso_dates(column.text)) is not None:
        return moments
    text, order = present(column.text), column.files[0].context.options.date_order
    moments, is_open = dates.read_dates(text, order, [rows for _, rows in column.parts])
    readable = without(moments.is_not_null(), text.is_null())
    noun = "time with a zone" if dates.zone_of(moments.dtype) else "date"
    if noun == "date" and not _prevail(readable, column):
        return None
    reason = "and its values do not settle the order of day and month. Set the option `date_order`"
    reason += " to dmy, mdy or ymd, or name the column in `text`"
    column.doubt(is_open, reason, DATE_FORMAT)
    _require_all(readable, column, noun, DATE_FORMAT)
    return dates.simplest(moments)


def _categories(column: Column) -> pl.Series:
    """The text in one Unicode form, so that the same word from two systems is one category."""
    text = column.text
    found = set(text.filter(text.is_in([*spellings.MISSING_IN_TEXT, "NA", "None"])).unique())
    if kept := found & ({"None", "NA"} if "NA" in found and _has_real_na(column) else {"None"}):
        message = f"{column.first(text.is_in(kept))}, read as a category."
        column.warn("kept_as_category", f"{message} If not, name it in `missing`.")
    if found != kept:
        message = f"{column.first(missing := text.is_in(found - kept))}, read as missing."
        column.warn("read_as_missing", f"{message} If not, name the column in `text`.")
        text = without(text, missing)
    if text.str.contains(r"[^\x00-\x7f]").any():
        text = text.str.normalize("NFC").str.replace_many(_PLAIN)
    if text.head(10 * _MOST_LEVELS).n_unique() <= _MOST_LEVELS:
        _warn_of_near_twins(text, column)
    return text if text.count() else text.cast(pl.Float64)


def _has_real_na(column: Column) -> bool:
    """Whether NA stands among codes like it (EU, APAC), or blanks already stand for missing."""
    others = column.text.filter(column.text != "NA")
    if others.is_empty() or all(file.context.quotes_text for file in column.files):
        return False
    return column.text.has_nulls() or 2 * others.str.contains(r"^[A-Z]{2,5}$").sum() > len(others)


def _warn_of_near_twins(text: pl.Series, column: Column) -> None:
    """Warn of categories that differ only in case. They stay apart, like genotypes AA and aa."""
    first: dict[str, str] = {}
    for level in text.drop_nulls().unique(maintain_order=True).head(_MOST_LEVELS):
        if (twin := first.setdefault(level.casefold().rstrip("."), level)) != level and twin[2:]:
            rare, usual = sorted((level, twin), key=lambda each: (text == each).sum())
            found = f"{column.first(text == rare)}, and {shown(usual)} elsewhere."
            advice = "They are read as two categories; if they are one, spell them alike."
            column.warn("similar_categories", f"{found} {advice}")
            break
