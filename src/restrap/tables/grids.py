"""Finds the table in a grid of text: the lines of a CSV file, or the cells of a sheet."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import polars as pl

from restrap.errors import FileError
from restrap.tables import footers
from restrap.tables.context import Cells, ReadContext, shown
from restrap.tables.headers import HEAD_ROWS, LINE, Header, Row, column_names, find_header, rows_of
from restrap.tables.normal import as_text
from restrap.tables.numerals import plain_numbers, unmistakable
from restrap.tables.spellings import PADDING, kind_of


@dataclass(frozen=True)
class Grid:
    head: list[Row]
    batches: Callable[[Header], Iterable[pl.DataFrame]]
    """The rows under a header, in frames of text columns named "0", "1" and so on, and `LINE`."""
    may_have_row_names: bool = False
    short_lines: set[int] = field(default_factory=set)
    """The first and last few lines of each batch so far that have too few cells."""

    @classmethod
    def of(cls, rows: Sequence[Sequence[Any]], context: ReadContext) -> Self:
        """For cells that have types of their own. They are read again as if they were typed in."""
        values = list(zip(*rows, strict=True))
        columns = unmistakable(list(map(as_text, values)), values, context)
        cells = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
        cells = cells.with_columns(pl.int_range(1, len(rows) + 1).alias(LINE))
        head = rows_of(cells.head(HEAD_ROWS + (context.options.header_row or 0)))
        return cls(head, lambda header: [cells.slice(header.end)])


def table_in(grid: Grid, context: ReadContext) -> Cells:
    header = find_header(grid.head, grid.may_have_row_names, context)
    names = column_names(header.labels, context)
    body, as_text = _Body(grid, header, context), set(context.options.text)
    parts, lines = _gather(body.batches(), names, as_text, context)
    if lines.is_empty():
        raise FileError("The table has column names but no rows.")
    if any(pl.String == each[-1].dtype != each[0].dtype for each in parts.values()):
        # A late cell has shown that a column's numbers are needed as they were written.
        as_text = {name for name, each in parts.items() if each[-1].dtype == pl.String}
        parts.clear()
        parts, _ = _gather(body.batches(), names, as_text, context)
    columns = {name: _joined(parts.pop(name)) for name in names}
    rows = len(lines) - footers.count_totals(body.tail, [*columns.values()], header, context)
    if rows < len(lines):
        columns = {name: _whole_again(column.head(rows)) for name, column in columns.items()}
    for name, label in zip(names, header.labels, strict=True):
        if not label and not _filled(columns[name]).any() and len(columns) > 1:
            del columns[name]
    if short := [line for line in grid.short_lines if line <= lines[rows - 1]]:
        message = f"Some rows have too few cells, first in {context.at(min(short))}."
        context.warn("short_rows", f"{message} Their last columns are read as missing.")
    return Cells(columns, lines.head(rows))


def _gather(
    batches: Iterable[pl.DataFrame], names: list[str], as_text: set[str], context: ReadContext
) -> tuple[dict[str, list[pl.Series]], pl.Series]:
    """Each column's parts: numbers for as long as they are plain, and text from then on."""
    columns: dict[str, list[pl.Series]] = {name: [] for name in names}
    lines = [pl.Series(LINE, [], pl.Int64)]
    for batch in batches:
        lines.append(batch[LINE])
        context.check_shape(sum(map(len, lines)), len(names))
        for place, (name, parts) in enumerate(columns.items()):
            text = batch[str(place)].alias("")
            is_text = name in as_text or (parts and parts[-1].dtype == pl.String)
            numbers = None if is_text else plain_numbers(text, context)
            parts.append(text if numbers is None else numbers)
    return columns, pl.concat(lines)


def _filled(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column.is_not_null()
    return column.str.strip_chars(PADDING) != ""


def _whole_again(column: pl.Series) -> pl.Series:
    """A mean under whole numbers has made floats of them."""
    whole = column.cast(pl.Int64, strict=False) if column.dtype.is_float() else column
    return whole if whole.count() and whole.equals(column) else column


def _joined(parts: list[pl.Series]) -> pl.Series:
    if parts[0].dtype != pl.String and (
        any(part.dtype == pl.Float64 for part in parts) or not any(map(pl.Series.count, parts))
    ):
        parts = [part.cast(pl.Float64) for part in parts]
    return parts[0] if len(parts) == 1 else pl.concat(parts, rechunk=True)


@dataclass
class _Body:
    """The rows of data, without blank rows, repeats of the header, notes, or a table below."""

    grid: Grid
    header: Header
    context: ReadContext
    tail: list[Row] = field(default_factory=list)

    def batches(self) -> Iterator[pl.DataFrame]:
        reach = footers.TAIL_ROWS + (self.context.options.footer_rows or 0)
        held = pl.DataFrame(schema={LINE: pl.Int64})  # Its last rows may turn out to be notes.
        for batch in self.grid.batches(self.header):
            if held.height > 2 * reach:
                yield self._checked(self._without_repeats(held.head(-2 * reach)))
                held = held.tail(2 * reach)
            batch = self._without(batch, self._rows_like(batch, [""] * batch.width))
            held = pl.concat([held, batch], how="diagonal") if held.height else batch
            if (end := footers.next_table(held, self.header, self.context)) is not None:
                held = held.head(end)
                break
        if held.height:
            held = self._without_repeats(held)
            tail = rows_of(held.tail(reach), self.context.format == "text")
            notes = footers.count_notes(tail, self.header, self.grid.short_lines, self.context)
            self.tail = tail[: len(tail) - notes]
            yield self._checked(held.head(held.height - notes))

    def _without_repeats(self, batch: pl.DataFrame) -> pl.DataFrame:
        names = self.header.labels
        is_telling = sum(map(bool, names)) > 1 and "word" in map(kind_of, names)
        repeats = self._rows_like(batch, names) if is_telling else []
        if repeats:
            where = self.context.at(batch[LINE][repeats[0]])
            self.context.warn("header_repeated", f"The header is repeated in {where}, and skipped.")
        return self._without(batch, repeats)

    def _without(self, batch: pl.DataFrame, rows: list[int]) -> pl.DataFrame:
        if rows and len(self.header.labels) == 1 and rows[0] < batch.height - len(rows):
            message = "Empty cells of the only column are skipped. Write NA to keep such a row."
            self.context.warn("blank_rows", message)
        return batch.filter(~pl.int_range(pl.len()).is_in(rows)) if rows else batch

    @staticmethod
    def _rows_like(batch: pl.DataFrame, cells: list[str]) -> list[int]:
        """The rows that hold just these cells. The first column rules out nearly all."""
        rows = pl.int_range(batch.height, eager=True)
        for place, cell in enumerate(cells[: batch.width - 1]):
            column = batch[str(place)].gather(rows) if place else batch["0"]
            rows = rows.filter((column.str.strip_chars(PADDING) == cell).fill_null(not cell))
            if rows.is_empty():
                break
        return rows.to_list()

    def _checked(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Refuses a value that no column is named for: the cells before it may have shifted."""
        for place in range(width := len(self.header.labels), batch.width - 1):
            for row in _filled(column := batch[str(place)]).arg_true()[:1]:
                raise FileError(
                    f"There is a cell too many in {self.context.at(batch[LINE][row])}: "
                    f"{shown(column[row])} comes after the last of {width} columns. Put quotes "
                    "around a value that holds the separator, or set the option `separator`, "
                    "`header_row` or `footer_rows`."
                )
        return batch
