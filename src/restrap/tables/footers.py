"""Takes notes and totals off the end of a table."""

import re
from collections.abc import Sequence

import polars as pl

from restrap.errors import FileError
from restrap.tables.context import ReadContext, shown
from restrap.tables.doubts import doubt_in
from restrap.tables.headers import Row
from restrap.tables.numerals import Numerals
from restrap.tables.spellings import kind_of

TAIL_ROWS = 30
"""How many rows `find_footer` looks at, beyond those that `footer_rows` names."""
_TOTAL = (
    r"(?i)^(?:(?:grand |sub-?)?totals?|sum|summe|gesamt|insgesamt|totale|totaal|somme"
    r"|合计|总计|合計|average|mean):?$"
)
_NOTE = re.compile(
    r"(?i)```|#|\*|©|\(?\d+ rows?\b|(?:sources?|notes?|quelle)\s?:|end of |copyright"
    r"|(?:generated|exported|printed|downloaded|created)\b"
)
_ROUNDING = 0.005


def find_footer(tail: Sequence[Row], context: ReadContext) -> list[Row]:
    """The last rows, if they are notes or are labelled as totals."""
    if (rows := context.options.footer_rows) is not None:
        return list(tail[max(0, len(tail) - rows) :])
    start = len(tail)
    while start > 1 and (_total_label(tail[start - 1]) or _may_be_note(tail[start - 1])):
        start -= 1
    # A lone cell may be a row with missing values, so the footer must open with more than that.
    while start < len(tail) and not _opens_footer(tail[start], tail[:start]):
        start += 1
    return list(tail[start:])


def _total_label(row: Row) -> str | None:
    label = next((cell for cell in row.cells if kind_of(cell) == "word"), "")
    return label if re.match(_TOTAL, label) and not row.is_wordy else None


def _may_be_note(row: Row) -> bool:
    if row.filled == 1:
        return kind_of(row.cells[0]) == "word"
    return bool(_NOTE.match(row.cells[0])) and (" " in row.cells[0] or row.cells[0][-1] == ":")


def _opens_footer(row: Row, above: Sequence[Row]) -> bool:
    first, recent = row.cells[0], above[-TAIL_ROWS:]
    if label := _total_label(row):
        return all(label not in other.cells for other in recent)
    under_values = all(kind_of(other.cells[0]) != "word" for other in recent)
    sparse = all(other.filled > row.filled for other in recent[-3:])
    after_gap = row.line > above[-1].end + 1
    if _NOTE.match(first):
        alike = any(_NOTE.match(other.cells[0]) for other in recent)
        stands_out = sparse or under_values or after_gap or (":" in first and row.is_wordy)
        return first == "```" or (stands_out and not alike)
    is_new = all(other.cells[0] != first for other in recent)
    return sparse and is_new and " " in first and (after_gap or under_values)


def settle_footer(
    table: pl.DataFrame, footer: Sequence[Row], last_line: int, context: ReadContext
) -> pl.DataFrame:
    """Checks the footer against the numbers, which alone can show what is a total."""
    if context.options.footer_rows is not None:
        return table
    totals = [row for row in footer if _total_label(row)]
    if totals and not any(_adds_up(table, row) for row in totals):
        raise FileError(
            f"The label {shown(_total_label(totals[0]) or '')} is in {context.at(totals[0].line)}, "
            "but the rows above do not add up to it. Set the option `footer_rows` to "
            f"{len(footer)} to skip it, or to 0 to read it as data."
        )
    _warn_of_subtotals(table, context)
    if not totals and _ends_in_bare_totals(table):
        _warn_of_footer(last_line, context)
        return table.head(-1)
    if footer:
        _warn_of_footer(footer[0].line, context)
    return table


def _adds_up(table: pl.DataFrame, row: Row) -> bool:
    """Whether a number in the row is, within rounding, the sum or the mean of some column."""
    digits = Numerals(pl.Series(row.cells)).digits.str.replace_all(" ", "")
    spellings = pl.concat([digits.str.replace_all(",", ""), _with_point(digits)])
    stated = spellings.cast(pl.Float64, strict=False).drop_nulls()
    columns = [column.alias("").cast(pl.Float64) for column in table if column.dtype.is_numeric()]
    found = [float(column.sum()) / rows for column in columns for rows in (1, column.count() or 1)]
    return any(((stated - value).abs() <= _ROUNDING * abs(value)).any() for value in found)


def _with_point(digits: pl.Series) -> pl.Series:
    return digits.str.replace_all(".", "", literal=True).str.replace(",", ".")


def _ends_in_bare_totals(table: pl.DataFrame) -> bool:
    """Whether the last row has no label, and only the exact sums of the columns above it."""
    certain = [column for column in table if not doubt_in(column.dtype)]
    filled = [column for column in certain if column[-1] is not None]
    # In a full row of small counts, a sum or two can match by chance.
    least = 2 if len(filled) < len(certain) else 5
    enough = len(filled) > (len(filled) == len(certain))
    return enough and all(_ends_in_its_sum(column.alias(""), least) for column in filled)


def _ends_in_its_sum(column: pl.Series, least: int) -> bool:
    if not column.dtype.is_numeric() or not column[-1]:
        return False
    above = column.head(-1).cast(pl.Float64)
    if not abs(above.sum() - column[-1]) <= 1e-9 * float(above.abs().sum()) < float("inf"):
        return False
    # With mixed signs, the last value could be an ordinary one.
    return (above != 0).sum() > least and bool((above.abs() < abs(column[-1])).all())


def _warn_of_footer(line: int, context: ReadContext) -> None:
    context.warn(
        "footer_skipped",
        f"Everything from {context.at(line)} on is skipped as totals or notes. If it is data, "
        "set `footer_rows` to 0.",
    )


def _warn_of_subtotals(table: pl.DataFrame, context: ReadContext) -> None:
    labels = next((column for column in table if column.dtype == pl.String), None)
    if labels is not None and labels.alias("").is_in(["Total", "TOTAL", "Subtotal"]).any():
        context.warn(
            "totals_kept",
            f"Column {shown(labels.name)} labels some rows as totals, and they are read as data. "
            "Leave them out with `prepare.where`.",
        )
