"""Makes a table from a grid of text: the lines of a CSV file, or the cells of a sheet.

A grid arrives in batches. Each is a frame of text columns named "0", "1" and so on, and `LINE`.
"""

from collections.abc import Callable, Iterable, Iterator

import polars as pl

from restrap.errors import FileError
from restrap.tables import footers
from restrap.tables.context import ReadContext, shown
from restrap.tables.headers import HEAD_ROWS, Header, Row, column_names, find_header
from restrap.tables.inference import finish, without_declared_missing
from restrap.tables.numerals import plain_numbers
from restrap.tables.spellings import PADDING

LINE = "line"


def read_whole_grid(grid: pl.DataFrame, context: ReadContext) -> pl.DataFrame:
    """The table in a grid that is all in memory, header included."""
    head = grid.head(HEAD_ROWS + (context.options.header_row or 0))
    header = find_header(_rows(head), context)
    return read_grid(header, lambda: [grid.filter(grid[LINE] > header.end)], context)


def read_grid(
    header: Header, batches: Callable[[], Iterable[pl.DataFrame]], context: ReadContext
) -> pl.DataFrame:
    """The table under `header`. `batches` is called again if a column turns out not to be plain."""
    names = column_names(header.labels, context)
    body = _Body(header, context)
    columns, lines = _columns(lambda: body.batches(batches()), names, context)
    for name, label in zip(names, header.labels, strict=True):
        if not label and _is_blank(columns[name]) and len(columns) > 1:
            del columns[name]
    if context.short_line and context.short_line <= lines[-1]:
        message = f"Some rows have too few cells, first in {context.at(context.short_line)}."
        context.warn("short_rows", f"{message} Their last columns are read as missing.")
    table = finish(columns, lines, context)
    return footers.settle_footer(table, body.footer, lines[-1], context)


def _columns(
    batches: Callable[[], Iterable[pl.DataFrame]], names: list[str], context: ReadContext
) -> tuple[dict[str, pl.Series], pl.Series]:
    """Each column as plain numbers or else as text, and the line of each row."""
    as_text = set(context.options.text)
    columns, lines = _gather(batches(), names, as_text, context)
    if lines.is_empty():
        raise FileError("The table has column names but no rows.")
    if any(map(_is_mixed, columns.values())):
        as_text = {name for name, parts in columns.items() if parts[-1].dtype == pl.String}
        columns.clear()
        columns, _ = _gather(batches(), names, as_text, context)
    return {name: _joined(columns.pop(name)) for name in names}, lines


def _gather(
    batches: Iterable[pl.DataFrame], names: list[str], as_text: set[str], context: ReadContext
) -> tuple[dict[str, list[pl.Series]], pl.Series]:
    """Each column's parts: numbers for as long as they are plain, and text from then on."""
    columns: dict[str, list[pl.Series]] = {name: [] for name in names}
    lines, rows = [pl.Series(LINE, [], pl.Int64)], 0
    for batch in batches:
        rows += batch.height
        context.check_shape(rows, len(names))
        lines.append(batch[LINE])
        for place, (name, parts) in enumerate(columns.items()):
            text = without_declared_missing(batch[str(place)].alias(""), context)
            is_text = name in as_text or (parts and parts[-1].dtype == pl.String)
            numbers = None if is_text else plain_numbers(text, context)
            parts.append(text if numbers is None else numbers)
    return columns, pl.concat(lines)


def _is_blank(column: pl.Series) -> bool:
    if column.dtype == pl.String:
        return not (column.str.strip_chars(PADDING) != "").any()
    return not column.count()


def _is_mixed(parts: list[pl.Series]) -> bool:
    return parts[0].dtype != pl.String and parts[-1].dtype == pl.String


def _joined(parts: list[pl.Series]) -> pl.Series:
    if parts[0].dtype != pl.String and (
        any(part.dtype == pl.Float64 for part in parts) or not any(map(pl.Series.count, parts))
    ):
        parts = [part.cast(pl.Float64) for part in parts]
    return parts[0] if len(parts) == 1 else pl.concat(parts, rechunk=True)


class _Body:
    """The rows of data, without blank rows, repeats of the header, or the footer."""

    def __init__(self, header: Header, context: ReadContext) -> None:
        self.labels = header.labels
        self.context = context
        self.footer: list[Row] = []

    def batches(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        reach = footers.TAIL_ROWS + (self.context.options.footer_rows or 0)
        held = None  # Held back until it is known not to hold the footer.
        for batch in map(self._without_filler, batches):
            if held is None:
                held = batch
            elif batch.height < reach:
                held = pl.concat([held, batch], how="diagonal")
            else:
                yield self._checked(held)
                held = batch
        if held is not None:
            self.footer = footers.find_footer(_rows(held.tail(reach)), self.context)
            yield self._checked(held.head(held.height - len(self.footer)))

    def _without_filler(self, batch: pl.DataFrame) -> pl.DataFrame:
        cells = batch.drop(LINE).get_columns()
        cells[0] = cells[0].str.strip_chars(PADDING)
        blank = _rows_of(cells, [""] * len(cells))
        repeats = _rows_of(cells, self.labels) if sum(map(bool, self.labels)) > 1 else []
        if len(repeats):
            where = self.context.at(batch[LINE][repeats[0]])
            self.context.warn("header_repeated", f"The header is repeated in {where}, and skipped.")
        if len(blank) and len(self.labels) == 1 and blank[0] < batch.height - len(blank):
            message = "Empty cells of the only column are skipped. Write NA to keep such a row."
            self.context.warn("blank_rows", message)
        if not len(blank) + len(repeats):
            return batch
        return batch.filter(~pl.int_range(pl.len()).is_in([*blank, *repeats]))

    def _checked(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Refuses a value that no column is named for: the cells before it may have shifted."""
        for column in batch.drop(LINE).get_columns()[len(self.labels) :]:
            if (filled := column.str.strip_chars(PADDING) != "").any():
                row = filled.arg_true()[0]
                raise FileError(
                    f"There is a cell too many in {self.context.at(batch[LINE][row])}: "
                    f"{shown(column[row])} comes after the last of {len(self.labels)} columns. Put "
                    "quotes around a value that holds the separator, or set the option "
                    "`separator`, `header_row` or `footer_rows`."
                )
        return batch


def _rows_of(columns: list[pl.Series], cells: list[str]) -> list[int]:
    """The rows that hold just these cells. The first column, unpadded, rules out nearly all."""
    rows = (columns[0] == cells[0]).fill_null(not cells[0]).arg_true()
    for column, cell in zip(columns[1:], cells[1:], strict=False):
        if rows.is_empty():
            break
        rows = rows.filter(
            (column.gather(rows).str.strip_chars(PADDING) == cell).fill_null(not cell)
        )
    return rows.to_list()


def _rows(grid: pl.DataFrame) -> list[Row]:
    return [
        Row(line, line, [cell.strip(PADDING) if cell else "" for cell in cells])
        for line, cells in zip(grid[LINE], grid.drop(LINE).iter_rows(), strict=True)
    ]
