"""Decides what a column of text holds: booleans, numbers, dates or categories."""

import string
from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from restrap.tables import dates
from restrap.tables.context import Cells, Column, shown
from restrap.tables.doubts import (
    DATE_FORMAT,
    MIXED_TYPES,
    NUMBER_FORMAT,
    STRAY_WORDS,
    DoubtError,
    doubt_in,
    marked,
)
from restrap.tables.normal import end_to_end
from restrap.tables.numerals import Numerals, are_two_counts, numerals_in, rounded
from restrap.tables.options import DateOrder
from restrap.tables.spellings import (
    FALSE,
    MISSING_IN_TEXT,
    TRUE,
    booleans,
    is_date,
    is_missing,
    present,
    prevail,
    sample_of,
    trimmed,
    without,
)
from restrap.tables.zones import zone_of

_ENDS = ("9", "8", "7", "9.9", "9.99", "9.999", "9.9999", "9.25")
_CODES = {
    sign * float(digits)
    for n in range(1, 9)
    for digits in (*("9" * n + end for end in _ENDS), "8" * n + "8", "7" * n + "7")
    for sign in (1, -1)
} | {-32768.0, 1e20, 1e30, -1e30}
"""The numbers that surveys and instruments write for no value."""
_TO_SETTLE = "name the column in `numbers` or `text`"
_PLAIN = {chr(ord(plain) + 0xFEE0): plain for plain in string.ascii_letters + string.digits}
_PLAIN |= {"\xa0": " ", "\u202f": " "}
_MOST_LEVELS = 200


def typed(name: str, files: Sequence[Cells]) -> pl.Series:
    """A column of these files, end to end, in the type that its cells show or else in doubt."""
    options = files[0].context.options
    cells = _without_declared(end_to_end([file.columns[name] for file in files]), options.missing)
    contexts = (file.context for file in files)
    has_type = all(own.format in ("log", "parquet") and name not in own.mixed for own in contexts)
    if name not in options.numbers and (has_type or name in options.text):
        return cells
    column = Column(name, text := trimmed(cells), files)
    try:
        if name in options.numbers:
            return Numerals(present(text)).values(column) if text.dtype == pl.String else text
        if text.dtype != pl.String:
            return _checked(text, column)
        if numerals := numerals_in(text):
            return _checked(_numbers(numerals, column), column)
        if (flags := booleans(text)) is not None:
            return flags
        if (moments := _dates(column, options.date_order)) is not None:
            return moments
        if len(files) > 1:
            _require_words_in_each_file(column)
        return text if (text := _categories(column)).count() else text.cast(pl.Float64)
    except DoubtError as error:
        text = text.cast(pl.String)
        is_label = text.str.contains(r"(?i)^(?:none|unknown)$")  # As they are in other text.
        return marked(without(text, is_missing(text) & ~is_label), error.doubt)


def _without_declared(column: pl.Series, missing: list[str]) -> pl.Series:
    """Applies the option `missing`. A number matches by value, so -999 covers -999.0."""
    if not missing:
        return column
    if doubt := doubt_in(column.dtype):
        return marked(_without_declared(column.cast(pl.String), missing), doubt)
    words = trimmed(pl.Series(missing))
    numbers = _floats(words).drop_nulls().to_list()
    if column.dtype.is_numeric():
        return without(column, column.cast(pl.Float64).is_in(numbers))
    if column.dtype != pl.String:
        return column
    return without(column, (text := trimmed(column)).is_in([*words]) | _floats(text).is_in(numbers))


def _floats(text: pl.Series) -> pl.Series:
    return text.str.replace(r",(\d\d?)$", ".${1}").cast(pl.Float64, strict=False)


def _stray(column: Column, readable: pl.Series, noun: str, advice: str) -> str:
    first, others = (~readable).arg_true()[0], int((~readable).sum()) - 1
    more = f" ({others:,} more cells are not either)" if others else ""
    found = f"{column.first(~readable)}, which is not a {noun}{more}."
    if first < 3 or first == len(readable) - 1:
        options = "`header_row` or `units_rows`" if first < 3 else "`footer_rows`"
        advice += f". If that row is not data, set {options}"
    return f"{found} Correct it, name it in the option `missing`, or {advice}."


def _numbers(numerals: Numerals, column: Column) -> pl.Series:
    """The values, unless reading them would lose something that tells two cells apart."""
    if not numerals.readable.all():
        code = STRAY_WORDS if numerals.are_plain(column) else NUMBER_FORMAT
        raise DoubtError(code, _stray(column, numerals.readable, "number", _TO_SETTLE))

    def require_none(odd: pl.Series, reason: str, code: str = NUMBER_FORMAT) -> None:
        if odd.any():
            raise DoubtError(code, f"{column.first(odd)}, {reason}. Correct it, or {_TO_SETTLE}.")

    require_none(numerals.odd_units(), "among numbers in another unit")
    require_none(are_two_counts(column.text), "whose last 0 may be part of a name, as in a version")
    values = numerals.values(column)
    if values.dtype.is_float():
        require_none(rounded(numerals.pointed(False), values), "which a decimal would round")
    # Where text has a type of its own, "1.0" and "1.00" may be two names. A float may be -0.
    if numerals.is_bare and all(f.context.format not in ("text", "sheet") for f in column.files):
        text = column.text.replace("-0", "0")
        again = text.is_first_distinct() & ~values.is_first_distinct() & values.is_not_null()
        require_none(again, "which is an earlier number written another way", STRAY_WORDS)
    return values


def _require_words_in_each_file(column: Column) -> None:
    """One file's words do not make categories of another's numbers, dates or booleans."""
    parts, advice = [column.text[rows] for _, rows in column.by_file()], "name the column in `text`"
    if any(map(numerals_in, parts)) and not (whole := Numerals(present(column.text))).are_names():
        _numbers(whole, column)
    if any(_are_dates(own, 1 / 2) for own in parts):
        readable = dates.is_date(present(column.text))
        if not readable.all():
            raise DoubtError(DATE_FORMAT, _stray(column, readable, "date", advice))
    if any(booleans(own) is not None for own in parts):
        readable = present(column.text).str.to_lowercase().is_in(TRUE + FALSE)
        raise DoubtError(MIXED_TYPES, _stray(column, readable, "boolean", advice))


def _checked(values: pl.Series, column: Column) -> pl.Series:
    """Looks for a number that stands for a missing value."""
    if not values.dtype.is_numeric() or values.count() < 2:
        return values
    for code in _CODES.intersection([values.min(), values.max()]):
        rest = values.filter(~values.cast(pl.Float64).is_in(_CODES)).cast(pl.Float64).to_numpy()
        low, high = (rest.min(), rest.max()) if rest.size > 2 else (code, code)
        # Long tails mostly run upwards. A negative code may be nearer if it is long, or recurs.
        signs = (code < 0) * ((code <= -99) + int((values == code).sum() > 1))
        gap = (code - high if code > 0 else low - code) / max(high - low, 1)
        if gap > (10, 1, 0.1)[signs] or (signs and low >= 0):
            found = f"{column.first(values == code)}, far from its other values."
            advice = f"If it stands for no value, set the option `missing`. Or {_TO_SETTLE}."
            raise DoubtError(NUMBER_FORMAT, f"{found} {advice}")
    return values


def _are_dates(text: pl.Series, share: float) -> bool:
    sample = sample_of(text)
    return any(map(is_date, sample)) and prevail(dates.is_date(sample), sample, share)


def _dates(column: Column, order: DateOrder | None) -> pl.Series | None:
    if (moments := dates.iso_dates(column.text)) is not None:
        return moments
    if not _are_dates(column.text, 1 / 3):
        return None
    text, files = present(column.text), [rows for _, rows in column.by_file()]
    moments, is_open = dates.read_dates(text, order, files)
    readable = without(moments.is_not_null(), text.is_null())
    noun = "time with a zone" if zone_of(moments.dtype) else "date"
    if noun == "date" and not prevail(readable, text):
        return None
    if is_open.any():
        raise DoubtError(
            DATE_FORMAT,
            f"{column.first(is_open)}, and its values do not settle the order of day and month. "
            "Set the option `date_order` to dmy, mdy or ymd, or name the column in `text`.",
        )
    if not readable.all():
        raise DoubtError(DATE_FORMAT, _stray(column, readable, noun, "name the column in `text`"))
    return dates.simplest(moments)


def _categories(column: Column) -> pl.Series:
    """The text in one Unicode form, so that the same word from two systems is one category."""
    text = column.text
    found = set(text.filter(text.is_in([*MISSING_IN_TEXT, "NA", "None"])).unique())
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
    return text


def _has_real_na(column: Column) -> bool:
    """Whether NA stands among codes like it (EU, APAC), or blanks already stand for missing."""
    others = column.text.filter(column.text != "NA")
    if others.is_empty() or all(file.context.quotes_text for file in column.files):
        return False
    return column.text.has_nulls() or 2 * others.str.contains(r"^[A-Z]{2,5}$").sum() > len(others)


def _warn_of_near_twins(text: pl.Series, column: Column) -> None:
    """Warn of categories that differ only in case. They stay apart, like genotypes AA and aa."""
    spellings = defaultdict(list)
    for level in text.drop_nulls().unique(maintain_order=True).head(_MOST_LEVELS):
        spellings[level.casefold().rstrip(".")].append(level)
    for twins in [each for each in spellings.values() if len(each) > 1 and len(each[0]) > 2][:1]:
        rare, *_, usual = sorted(twins, key=lambda level: (text == level).sum())
        column.warn(
            "similar_categories",
            f"{column.first(text == rare)}, and {shown(usual)} elsewhere. They are read as two "
            "categories; if they are one, spell them alike.",
        )
