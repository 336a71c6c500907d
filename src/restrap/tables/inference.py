"""Decides what a column of text holds: booleans, numbers, dates, or just text."""

import re

import polars as pl

from restrap.tables import dates
from restrap.tables.categories import categories
from restrap.tables.context import Cells, ColumnText, ReadContext
from restrap.tables.doubts import (
    DATE_FORMAT,
    NUMBER_FORMAT,
    STRAY_WORDS,
    DoubtError,
    doubt_in,
    marked,
)
from restrap.tables.numerals import Numerals, are_two_counts
from restrap.tables.options import DateOrder
from restrap.tables.spellings import FALSE, MISSING, PADDING, TRUE, is_date, is_missing, without
from restrap.tables.zones import zone_of

_SAMPLE = 200
_NUMERIC = re.compile(r"(?im)^\W*[A-Z]{0,3}\W*\d|^[-+]?inf")
"""Rules out a column of words at a glance."""
NINES = {
    float(f"{sign}{'9' * n}.{'9' * k}") for sign in "+-" for n in range(2, 10) for k in range(4)
}
_TO_SETTLE = "name the column in `numbers` or `text`"


def with_types(cells: Cells, context: ReadContext) -> pl.DataFrame:
    options, is_typed = context.options, context.format in ("log", "parquet")
    columns = {name: _without_declared(each, context) for name, each in cells.columns.items()}
    untyped = {
        name: ColumnText(name, _trimmed(column), cells.lines, context)
        for name, column in columns.items()
        if name in options.numbers or not (is_typed or name in options.text)
    }
    # Every column's numbers are looked at first, since one may settle another's decimal mark.
    numerals = {name: found for name, each in untyped.items() if (found := _numerals(each))}
    for found in numerals.values():
        context.decimal_marks |= found.marks(context)
    for name in list(untyped):
        columns[name] = _typed(untyped.pop(name), numerals.pop(name, None))
    return pl.DataFrame([column.alias(name) for name, column in columns.items()])


def _without_declared(column: pl.Series, context: ReadContext) -> pl.Series:
    """Applies the option `missing`. A number matches by value, so -999 covers -999.0."""
    if not context.options.missing:
        return column
    if doubt := doubt_in(column.dtype):
        return marked(_without_declared(column.cast(pl.String), context), doubt)
    words = pl.Series(context.options.missing).str.strip_chars(PADDING)
    numbers = _floats(words).drop_nulls().to_list()
    if column.dtype.is_numeric():
        return without(column, column.cast(pl.Float64).is_in(numbers))
    if column.dtype != pl.String:
        return column
    text = column.str.strip_chars(PADDING)
    return without(column, text.is_in(words.to_list()) | _floats(text).is_in(numbers))


def _floats(text: pl.Series) -> pl.Series:
    return text.str.replace(r",(\d\d?)$", ".${1}").cast(pl.Float64, strict=False)


def _trimmed(column: pl.Series) -> pl.Series:
    if column.dtype not in (pl.String, pl.Categorical):
        return column
    text = column.cast(pl.String).str.strip_chars(PADDING)
    return without(text, text == "")


def _present(text: pl.Series) -> pl.Series:
    return without(text, is_missing(text))


def _sample(text: pl.Series) -> pl.Series:
    """Values from all along the column, other than words for missing."""
    filled = text.drop_nulls()
    spread = filled.gather_every(len(filled) // _SAMPLE + 1).to_list()
    if sample := [cell for cell in spread if cell.lower() not in MISSING]:
        return pl.Series(sample)
    return _present(filled).drop_nulls().head(_SAMPLE)


def _prevail(readable: pl.Series, text: pl.Series, share: float = 1 / 2) -> bool:
    """Whether over this share of the cells can be read, or of the distinct ones."""
    if readable.sum() > share * readable.count() or not readable.any():
        return readable.any()
    return text.filter(readable).n_unique() > share * text.drop_nulls().n_unique()


def _numerals(cells: ColumnText) -> Numerals | None:
    if cells.text.dtype != pl.String:
        return None
    if cells.name in cells.context.options.numbers:
        return Numerals(_present(cells.text))
    sample = _sample(cells.text)
    if not _NUMERIC.search("\n".join(sample.to_list())) or not _prevail(
        Numerals(sample).readable, sample, 1 / 3
    ):
        return None
    numerals = Numerals(text := _present(cells.text))
    return numerals if _prevail(numerals.readable, text) and not numerals.are_names() else None


def _typed(cells: ColumnText, numerals: Numerals | None) -> pl.Series:
    try:
        if cells.name in cells.context.options.numbers:
            return numerals.values(cells) if numerals else cells.text
        if numerals:
            return _checked(_numbers(cells, numerals), cells)
        return _other(cells) if cells.text.dtype == pl.String else _checked(cells.text, cells)
    except DoubtError as error:
        text = cells.text.cast(pl.String)
        is_label = text.str.contains(r"(?i)^(?:none|unknown)$")  # As they are in other text.
        return marked(without(text, is_missing(text) & ~is_label), error.doubt)


def _other(cells: ColumnText) -> pl.Series:
    if (moments := dates.iso_dates(cells.text)) is not None:
        return moments
    sample = _sample(cells.text)
    spellings = {cell.lower() for cell in sample.to_list()}
    if any(map(is_date, spellings)) and _prevail(dates.is_date(sample), sample, 1 / 3):
        moments = _dates(cells)
        return categories(cells) if moments is None else moments
    if spellings and spellings <= {*TRUE, *FALSE}:
        words = _present(cells.text).str.to_lowercase()
        found = set(words.drop_nulls().unique())
        if found <= {*TRUE, *FALSE} and found not in ({"f"}, {"t"}):  # F alone is likelier female.
            return words.is_in(TRUE)
    text = categories(cells)
    return text if text.count() else text.cast(pl.Float64)


def _stray(cells: ColumnText, readable: pl.Series, noun: str, advice: str) -> str:
    first, others = (~readable).arg_true()[0], int((~readable).sum()) - 1
    more = f" ({others:,} more cells are not either)" if others else ""
    found = f"{cells.first(~readable)}, which is not a {noun}{more}."
    if first < 3 or first == len(readable) - 1:
        options = "`header_row` or `units_rows`" if first < 3 else "`footer_rows`"
        advice += f". If that row is not data, set {options}"
    return f"{found} Correct it, name it in the option `missing`, or {advice}."


def _numbers(cells: ColumnText, numerals: Numerals) -> pl.Series:
    if not numerals.readable.all():
        code = STRAY_WORDS if numerals.are_plain(cells) else NUMBER_FORMAT
        raise DoubtError(code, _stray(cells, numerals.readable, "number", _TO_SETTLE))
    if (odd := numerals.odd_units()).any():
        found = f"{cells.first(odd)}, among numbers in another unit"
    elif (odd := are_two_counts(cells.text, cells.context.format == "json")).any():
        found = f"{cells.first(odd)}, whose last 0 may be part of a name, as in a version"
    else:
        return numerals.values(cells)
    raise DoubtError(NUMBER_FORMAT, f"{found}. Correct it, or {_TO_SETTLE}.")


def _checked(values: pl.Series, cells: ColumnText) -> pl.Series:
    """Looks for nines that stand for a missing value."""
    if not values.dtype.is_numeric() or values.count() < 2:
        return values
    for code in NINES.intersection([values.min(), values.max()]):
        rest = values.filter(~values.cast(pl.Float64).is_in(NINES)).cast(pl.Float64).to_numpy()
        low, high = (rest.min(), rest.max()) if rest.size > 2 else (code, code)
        # Long tails run upwards far more often than downwards.
        if code > high + 10 * max(high - low, 1) or code < min(low - (high - low) * (low < 0), 0):
            found = f"{cells.first(values == code)}, far from its other values."
            advice = f"If it stands for no value, set the option `missing`. Or {_TO_SETTLE}."
            raise DoubtError(NUMBER_FORMAT, f"{found} {advice}")
    return values


def _dates(cells: ColumnText) -> pl.Series | None:
    text = _present(cells.text)
    distinct = text.drop_nulls().unique()
    parts = dates.date_parts(without(distinct, ~dates.is_date(distinct)))
    readings = [
        text.replace_strict(distinct, dates.moments_in(parts, order), default=None)
        for order in _date_orders(text, cells.context)
    ]
    ranked = [((each.null_count(), not dates.are_regular(each)), each) for each in readings]
    (rank, best), *rivals = sorted(ranked, key=lambda pair: pair[0])
    readable = without(best.is_not_null(), text.is_null())
    noun = "time with a zone" if zone_of(best.dtype) else "date"
    if noun == "date" and not _prevail(readable, text):
        return None
    for other, rival in rivals:
        if other == rank and (differ := best.to_physical().ne_missing(rival.to_physical())).any():
            raise DoubtError(
                DATE_FORMAT,
                f"{cells.first(differ)}, and its values do not settle the order of day and month. "
                "Set the option `date_order` to dmy, mdy or ymd, or name the column in `text`.",
            )
    if not readable.all():
        raise DoubtError(DATE_FORMAT, _stray(cells, readable, noun, "name the column in `text`"))
    return dates.simplest(best)


def _date_orders(text: pl.Series, context: ReadContext) -> tuple[DateOrder, ...]:
    if order := context.options.date_order:
        return (order,)
    if text.str.contains(r"^\d\d?\.\d\d?\.\d{4}").all():
        return ("dmy",)  # No country puts the month first and writes points.
    return (
        ("dmy", "mdy", "ymd") if text.str.contains(r"^\d\d-\d\d-\d\d\b").any() else ("dmy", "mdy")
    )
