"""Decides what a column of text holds: booleans, numbers, dates, or just text."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import polars as pl

from restrap.tables import dates
from restrap.tables.categories import categories
from restrap.tables.context import ColumnText, ReadContext, shown
from restrap.tables.doubts import (
    DATE_FORMAT,
    NUMBER_FORMAT,
    STRAY_WORDS,
    DoubtError,
    doubt_in,
    marked,
)
from restrap.tables.numerals import Numerals
from restrap.tables.options import DateOrder
from restrap.tables.spellings import FALSE, MISSING, PADDING, TRUE, is_missing, without

_SAMPLE = 200
_NUMERIC = r"(?i)\d|^[-+]?inf(?:inity)?$"
_STRAY_SHARE = 0.05
"""Up to this share of words (or one word) among numbers raise a doubt. More make a text column."""
_DATE_SERIALS = (20_000, 60_000)  # 1954 to 2064, as a spreadsheet counts days.


def finish(
    columns: Mapping[str, pl.Series], lines: pl.Series, context: ReadContext
) -> pl.DataFrame:
    """The table, with a type for each column that is still text."""
    drafts = {
        name: _Draft(ColumnText(name, column, lines, context))
        for name, column in columns.items()
        if column.dtype == pl.String
    }
    typed = []
    for name, column in columns.items():
        values = drafts.pop(name).typed() if name in drafts else column
        _warn_of_date_serials(name, values, context)
        typed.append(values.alias(name))
    return pl.DataFrame(typed)


def without_declared_missing(column: pl.Series, context: ReadContext) -> pl.Series:
    """Applies the option `missing`. A number matches by value, so -999 covers -999.0."""
    if not context.options.missing:
        return column
    if doubt := doubt_in(column.dtype):
        return marked(without_declared_missing(column.cast(pl.String), context), doubt)
    words = pl.Series(context.options.missing).str.strip_chars(PADDING)
    numbers = words.cast(pl.Float64, strict=False).drop_nulls().to_list()
    if column.dtype.is_numeric():
        return without(column, column.cast(pl.Float64).is_in(numbers))
    if column.dtype != pl.String:
        return column
    text = column.str.strip_chars(PADDING)
    fraction = text.str.replace(r"^([^.,]*)[.,]0{1,2}$", "${1}")
    return without(column, text.is_in(words.to_list()) | fraction.is_in(words.to_list()))


class _Draft:
    """A column whose decimal mark is still open, since another column may settle it."""

    def __init__(self, cells: ColumnText) -> None:
        text = cells.text.str.strip_chars(PADDING)
        self.cells = replace(cells, text=without(text, text == ""))
        self.numerals: Numerals | None = None
        self.values = self.cells.text
        self.sample = _sample(self.values)
        self.as_text = cells.name in cells.context.options.text
        self.has_digits = not self.as_text and _is_common(self.sample.str.contains(_NUMERIC))
        self.iso_dates = dates.iso_dates(self.values) if self.has_digits else None
        if self.has_digits and self.iso_dates is None:
            self.values = without(self.values, is_missing(self.values))
            self._draft_numerals()

    def _draft_numerals(self) -> None:
        if len(self.values) > _SAMPLE and not _is_common(Numerals(self.sample).readable):
            return
        numerals = Numerals(self.values)
        if _is_most(numerals.readable) and not numerals.are_identifiers():
            self.numerals = numerals
            self.cells.context.decimal_marks |= numerals.marks(self.cells.context)

    def typed(self) -> pl.Series:
        try:
            return self._typed()
        except DoubtError as error:
            self.cells.context.warn(
                "type_in_doubt", f"{error} Until then it serves only as labels."
            )
            return marked(self.values, error.doubt)

    def _typed(self) -> pl.Series:
        if self.as_text:
            return self.cells.text
        if self.iso_dates is not None:
            return self.iso_dates
        if self.sample.is_empty():
            return _empty_or_words(self.cells)
        if self.numerals:
            typed = _numbers(self.cells, self.numerals)
        elif self.has_digits:
            typed = self._dates()
        else:
            typed = self._booleans()
        return categories(self.cells) if typed is None else typed

    def _dates(self) -> pl.Series | None:
        if not _is_common(dates.is_date(self.sample)):
            return None
        return _dates(replace(self.cells, text=self.values))

    def _booleans(self) -> pl.Series | None:
        if not {cell.lower() for cell in self.sample} <= {*TRUE, *FALSE}:
            return None
        words = self.values.str.to_lowercase()
        found = set(words.drop_nulls().unique()) - MISSING
        # A lone F is likelier female, or a grade.
        if not found <= {*TRUE, *FALSE} or found in ({"f"}, {"t"}):
            return None
        return without(words.is_in(TRUE), is_missing(words))


def _sample(text: pl.Series) -> pl.Series:
    """Values from all along the column, other than words for missing."""
    filled = text.drop_nulls()
    spread = filled.gather_every(len(filled) // _SAMPLE + 1).to_list()
    if sample := [cell for cell in spread if cell.lower() not in MISSING]:
        return pl.Series(sample)
    return filled.filter(~is_missing(filled)).head(_SAMPLE)


def _empty_or_words(cells: ColumnText) -> pl.Series:
    """With no number beside them, words such as None and unknown are categories."""
    text = categories(cells)
    return text if text.count() else text.cast(pl.Float64)


def _is_common(in_sample: pl.Series) -> bool:
    """Whether a sample has enough of something to make a look at the whole column worthwhile."""
    return 3 * in_sample.sum() > len(in_sample)


def _is_most(readable: pl.Series) -> bool:
    return 2 * readable.sum() > readable.count()


def _accepts(cells: ColumnText, readable: pl.Series, noun: str, code: Callable[[], str]) -> bool:
    """Whether all cells can be read. A few that cannot raise a doubt; many make a text column."""
    strays = int((~readable).sum())
    if not strays:
        return True
    others = f" ({strays - 1:,} more cells are not either)" if strays > 1 else ""
    found = f"{cells.first(~readable)}, which is not a {noun}{others}."
    if strays > max(1, _STRAY_SHARE * readable.count()):
        cells.context.warn("mixed_column", f"{found} The column is read as text.")
        return False
    row = (~readable).arg_true()[0]
    hint = " If that row is not data, set `header_row` or `units_rows`." if row < 3 else ""
    if row == len(readable) - 1:
        hint = " If that row is not data, set `footer_rows`."
    raise DoubtError(
        code(),
        f"{found} Correct it, name it in the option `missing`, or name the column in `text`.{hint}",
    )


def _numbers(cells: ColumnText, numerals: Numerals) -> pl.Series | None:
    def code() -> str:
        return STRAY_WORDS if numerals.are_plain(cells) else NUMBER_FORMAT

    if not _accepts(cells, numerals.readable, "number", code):
        return None
    if (odd := numerals.odd_units()).any():
        message = f"{cells.first(odd)}, among numbers in another unit. The column is read as text."
        cells.context.warn("mixed_column", message)
        return None
    return numerals.values(cells)


def _dates(cells: ColumnText) -> pl.Series | None:
    distinct = cells.text.drop_nulls().unique()
    parts = dates.date_parts(without(distinct, ~dates.is_date(distinct)))
    readings = {
        order: cells.text.replace_strict(distinct, dates.moments_in(parts, order), default=None)
        for order in _date_orders(cells)
    }
    best, *rivals = sorted(readings.values(), key=pl.Series.null_count)
    readable = without(best.is_not_null(), cells.text.is_null())
    if not _is_most(readable):
        return None
    _check_one_order(cells, best, rivals)
    return dates.simplest(best) if _accepts(cells, readable, "date", lambda: DATE_FORMAT) else None


def _date_orders(cells: ColumnText) -> tuple[DateOrder, ...]:
    if order := cells.context.options.date_order:
        return (order,)
    if cells.text.str.contains(r"^\d\d?\.\d\d?\.\d{4}").all():
        return ("dmy",)  # No country puts the month first and writes points.
    if cells.text.str.contains(r"^\d\d-\d\d-\d\d\b").any():
        return ("dmy", "mdy", "ymd")
    return ("dmy", "mdy")


def _check_one_order(cells: ColumnText, best: pl.Series, rivals: list[pl.Series]) -> None:
    for rival in rivals:
        if rival.null_count() == best.null_count() and (differ := best.ne_missing(rival)).any():
            raise DoubtError(
                DATE_FORMAT,
                f"{cells.first(differ)}, and its values do not settle the order of day and month. "
                "Set the option `date_order` to dmy, mdy or ymd, or name the column in `text`.",
            )


def _warn_of_date_serials(name: str, values: pl.Series, context: ReadContext) -> None:
    named_as_date = "date" in name.lower().replace("_", " ").split()
    if not (named_as_date and values.dtype.is_numeric() and values.count()):
        return
    if values.is_between(*_DATE_SERIALS).all():
        context.warn(
            "date_serials",
            f"Column {shown(name)} is read as numbers, but they look like a spreadsheet's count "
            "of days. If you need dates, give the cells a date format and save the file again.",
        )
