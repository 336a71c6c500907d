"""Finds the table in a grid of text: the lines of a CSV file, or the cells of a sheet."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from restrap.errors import FileError
from restrap.tables import footers
from restrap.tables.context import Cells, ReadContext, shown
from restrap.tables.headers import HEAD_ROWS, LINE, Header, Row, column_names, find_header, rows_of
from restrap.tables.normal import as_text, common_type, end_to_end
from restrap.tables.numerals import plain_values, unmistakable
from restrap.tables.spellings import kind_of, trimmed


@dataclass(frozen=True)
class Grid:
    head: list[Row]
    batches: Callable[[Header], Iterable[pl.DataFrame]]
    """The rows under a header, in frames of text columns named "0", "1" and so on, and `LINE`."""
    may_have_row_names: bool = False

    @classmethod
    def of(cls, rows: Sequence[Sequence[Any]], context: ReadContext) -> Self:
        """For cells that have types of their own. They are read again as if they were typed in."""
        values = list(zip(*rows, strict=True))
        columns = unmistakable(list(map(as_text, values)), values, context)
        cells = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
        cells = cells.with_columns(pl.int_range(1, len(rows) + 1).alias(LINE))
        head = rows_of(cells.head(HEAD_ROWS + (context.options.header_row or 0)), context)
        return cls(head, lambda header: [cells.slice(header.end)])


def table_in(grid: Grid, context: ReadContext) -> Cells:
    """Plain values are read batch by batch, so that a large file's text is never all held."""
    header = find_header(grid.head, grid.may_have_row_names, context)
    parts: dict[str, list[pl.Series]] = {name: [] for name in column_names(header.labels, context)}
    lines = pl.Series(LINE, [], pl.Int64)
    for batch in filter(len, _body(grid, header, parts.values(), context)):
        context.check_shape(len(lines.append(batch[LINE])), len(parts))
        _check_width(batch, len(parts), context)
        for (name, own), text in zip(parts.items(), batch, strict=False):
            is_text = context.needs_text(name) or (own and own[-1].dtype == pl.String)
            values = None if is_text else plain_values(text.alias(""), context)
            own.append(text.alias("") if values is None else values)
    if lines.is_empty():
        raise FileError("The table has column names but no rows.")
    if late := {name for name, own in parts.items() if own[1:] and not common_type(own)}:
        context.mixed |= late  # A late cell has shown that their values are needed as written.
        parts.clear()
        return table_in(grid, context)
    columns = {name: end_to_end(parts.pop(name)) for name in list(parts)}
    for name, label in zip(list(columns), header.labels, strict=True):
        if not label and not trimmed(columns[name]).count() and len(columns) > 1:
            del columns[name]
    if short := [line for line in context.short_lines if line <= lines[-1]]:
        message = f"Some rows have too few cells, first in {context.at(min(short))}."
        context.warn("short_rows", f"{message} Their last columns are read as missing.")
    return Cells(columns, lines, context)


def _body(
    grid: Grid, header: Header, so_far: Iterable[footers.Parts], context: ReadContext
) -> Iterator[pl.DataFrame]:
    """The rows of data, without blank rows, repeats of the header, a footer, or a table below."""
    reach = 2 * (footers.TAIL_ROWS + (context.options.footer_rows or 0))
    held = pl.DataFrame()  # Its last rows may turn out to be a footer.
    for batch in grid.batches(header):
        if held.height > reach:
            yield _without_repeats(held.head(-reach), header, context)
        batch = _without_blanks(batch, header, context)
        held = pl.concat([held.tail(reach), batch], how="diagonal") if held.height else batch
        if (end := footers.next_table(held, header, context)) is not None:
            held = held.head(end)
            break
    if (held := _without_repeats(held, header, context)).height:
        yield footers.without_footer(held, so_far, header, context)


def _without_blanks(batch: pl.DataFrame, header: Header, context: ReadContext) -> pl.DataFrame:
    rows = _rows_like(batch, [""] * batch.width)
    if rows and len(header.labels) == 1 and rows[0] < batch.height - len(rows):
        message = "Empty cells of the only column are skipped. Write NA to keep such a row."
        context.warn("blank_rows", message)
    return batch.filter(~pl.int_range(pl.len()).is_in(rows)) if rows else batch


def _without_repeats(batch: pl.DataFrame, header: Header, context: ReadContext) -> pl.DataFrame:
    is_telling = sum(map(bool, header.labels)) > 1 and "word" in map(kind_of, header.labels)
    if not (is_telling and batch.height) or not (rows := _rows_like(batch, header.labels)):
        return batch
    where = context.at(batch[LINE][rows[0]])
    context.warn("header_repeated", f"The header is repeated in {where}, and skipped.")
    return batch.filter(~pl.int_range(pl.len()).is_in(rows))


def _rows_like(batch: pl.DataFrame, cells: list[str]) -> list[int]:
    """The rows that hold just these cells. The first column rules out nearly all."""
    first = batch["0"]
    is_padded = ((first < "!") | (first > "~")).fill_null(True)  # Far quicker than trimming.
    rows = (is_padded | first.str.starts_with(cells[0]) if cells[0] else is_padded).arg_true()
    for place, cell in enumerate(cells[: batch.width - 1]):
        if rows.is_empty():
            break
        rows = rows.filter(trimmed(batch[str(place)].gather(rows)).eq_missing(cell or None))
    return rows.to_list()


def _check_width(batch: pl.DataFrame, width: int, context: ReadContext) -> None:
    """Refuses a value that no column is named for: the cells before it may have shifted."""
    for column in (batch[str(place)] for place in range(width, batch.width - 1)):
        for row in trimmed(column).is_not_null().arg_true()[:1]:
            raise FileError(
                f"There is a cell too many in {context.at(batch[LINE][row])}: "
                f"{shown(column[row])} comes after the last of {width} columns. Put quotes "
                "around a value that holds the separator, or set the option `separator`, "
                "`header_row` or `footer_rows`."
            )
