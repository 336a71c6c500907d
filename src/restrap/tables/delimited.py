"""Reads CSV and its relatives, a block of lines at a time.

polars parses each block that has one full record on every line. The csv module parses the others,
because the manual promises to name the line of a short row, a long row or an unclosed quote, and
polars does not say which line that is.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from statistics import median_high
from typing import TextIO

import polars as pl

from restrap.errors import TooLargeError
from restrap.tables.context import ReadContext
from restrap.tables.decoding import open_text
from restrap.tables.footers import TAIL_ROWS
from restrap.tables.grids import Grid
from restrap.tables.headers import HEAD_ROWS, LINE, Header, Row
from restrap.tables.separators import LONGEST_LINE, check_quotes, find_separator, split
from restrap.tables.spellings import PADDING

BLOCK = 2**23
"""Characters parsed at once."""
_COLUMNS_PER_BLOCK = 1000  # Each column of each block has a fixed cost, so wide files take more.
_HEAD = 2**20
_LINES_IN_A_CELL = 10_000
_CODE = re.compile("[A-Z]{2,5}")
_SEPARATOR_LINE = re.compile(r'(?i)"?sep=([\t -!#-~])"?[,;\t]*\n')


def read_delimited(path: Path, encoding: str, context: ReadContext) -> Grid:
    with open_text(path, encoding, "") as text:
        ends = re.findall(r'"[^"]*"|(\r{0,2}\n|\r)', text.read(_HEAD))
    # Where lines end in line feeds, pandas leaves a carriage return in a cell without quotes.
    newline = None if 2 * ends.count("\r") >= len(ends) - ends.count("") else "\n"
    opened = partial(open_text, path, encoding, newline)
    with opened() as text:
        head = _head(text, context.options.header_row or 0)
    if declared := _SEPARATOR_LINE.fullmatch(head[0]) if head else None:  # Excel's own line.
        head[0] = "\n"
    separator = context.options.separator or (declared[1] if declared else find_separator(head))
    rows = [
        Row(start + 1, end, [cell.strip(PADDING) for cell in cells])
        for start, end, cells in split(head, separator)
    ]
    context.check_shape(0, max((len(row.cells) for row in rows), default=0))
    has_commas = any(re.search(r",\d", "\n".join(row.cells)) for row in rows)
    usual = "." if separator == "," and not has_commas else None
    context.separator, context.trusts_points = separator, (context.options.decimal or usual) == "."
    context.quotes_text = _quotes_text(rows, "".join(head))

    def batches(header: Header) -> Iterator[pl.DataFrame]:
        for row in rows:
            if row.line < row.end <= header.end:
                check_quotes(head[row.line - 1 : row.end], separator, row.line)
        widths = [len(row.cells) for row in rows if row.line > header.end and row.filled]
        width = max(len(header.labels), median_high(widths or [0]))
        with opened() as text:
            yield from _BlockReader(header, width, grid.short_lines, context).batches(text)

    grid = Grid(rows, batches, separator != "," or not _splits_values(head))
    return grid


def _splits_values(head: list[str]) -> bool:
    """Whether a comma in each line may be part of a value: Lee, Ann or 1,234 or 2,5."""
    number = r"\d,\d{3}\b" if re.search(r"\d\.\d", "".join(head)) else r"\d,\d"
    return all(
        re.match(rf'(?!").*(?:, |{number})', line) for line in head[1:][-20:] if line.strip()
    )


def _quotes_text(rows: list[Row], text: str) -> bool:
    """Whether the file quotes its text, judged by codes such as EU, which NA could be one of."""
    codes = {cell for row in rows[1:] for cell in row.cells if _CODE.fullmatch(cell)}
    codes -= {"NA", "TRUE", "FALSE"}
    return text.startswith('"') and codes <= set(re.findall(f'"({_CODE.pattern})(?=")', text))


def _head(text: TextIO, header_row: int) -> list[str]:
    """The first lines; fewer of them if they are long."""
    lines: list[str] = []
    size, least, most = 0, header_row + 5, header_row + HEAD_ROWS
    while len(lines) < most and (size < _HEAD or len(lines) < least) and (line := _line(text)):
        lines.append(_with_line_feeds(line))
        size += len(line)
    return lines


def _line(text: TextIO) -> str:
    line = text.readline(LONGEST_LINE)
    if len(line) == LONGEST_LINE:
        raise TooLargeError(f"A line is longer than {LONGEST_LINE:,} characters, the limit.")
    return line


def _blocks(text: TextIO, size: int) -> Iterator[str]:
    """Runs of whole lines that do not end inside quotes."""
    while start := text.read(size):
        parts = [start, _line(text)]
        quotes = sum(part.count('"') for part in parts if '"' in part)
        while quotes % 2 and len(parts) < _LINES_IN_A_CELL and (line := _line(text)):
            parts.append(line)
            quotes += line.count('"')
        if not (parts[-1] or start).endswith("\n"):
            parts.append("\n")
        yield _with_line_feeds("".join(parts))


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r\n", "\n") if "\r" in text else text


@dataclass(frozen=True)
class _BlockReader:
    """Reads the lines under the header as `width` columns of text, with their line numbers."""

    header: Header
    width: int
    short_lines: set[int]
    context: ReadContext

    def batches(self, text: TextIO) -> Iterator[pl.DataFrame]:
        line = 1 + sum(1 for _ in islice(text, self.header.end))
        for block in _blocks(text, BLOCK * min(16, 1 + self.width // _COLUMNS_PER_BLOCK)):
            lines = block.count("\n")
            self.context.quotes_text = self.context.quotes_text and '"NA"' not in block
            batch = self._regular(block, line, lines)
            yield self._irregular(block, line) if batch is None else batch
            line += lines

    def _regular(self, block: str, line: int, lines: int) -> pl.DataFrame | None:
        """The block by polars, if it has one full record on each line."""
        separator = self.context.separator
        quoted = '"' in block
        # A full record takes a character a cell, so this bounds what short lines can allocate.
        if lines * self.width > len(block) or (quoted and _has_loose_quotes(block, separator)):
            return None
        try:
            schema = dict.fromkeys(map(str, range(self.width)), pl.String)
            batch = pl.read_csv(
                block.encode(), has_header=False, separator=separator, schema=schema
            )
        except (pl.exceptions.PolarsError, OSError):  # It takes text that starts `x^` for zlib.
            return None
        if batch.height != lines or not self._is_full(batch, block, quoted):
            return None
        return batch.with_columns(pl.int_range(line, line + lines).alias(LINE))

    def _is_full(self, batch: pl.DataFrame, block: str, quoted: bool) -> bool:
        """polars pads a short record with nulls, so these are told apart by counting separators."""
        separator = self.context.separator
        if separator == " ":
            return not any(column.has_nulls() for column in batch)
        if not batch[:, -1].has_nulls():
            return True
        between = block.count(separator)
        if quoted:
            inside = pl.all().str.count_matches(separator, literal=True).sum()
            between -= sum(batch.select(inside).row(0))
        return between == batch.height * (self.width - 1)

    def _irregular(self, block: str, line: int) -> pl.DataFrame:
        """The block by the csv module, which takes uneven rows and stray quotes."""
        separator, lines = self.context.separator, [f"{text}\n" for text in block.split("\n")[:-1]]
        records, numbers = [], []
        for start, end, cells in split(lines, separator):
            if cells and (end > start + 1 or cells[-1].endswith("\n")):
                check_quotes(lines[start:end], separator, line + start)
            if len(cells) > self.width:
                cells[self.width :] = [next(filter(str.strip, cells[self.width :]), "")]
            if any(cells):
                records.append(cells)
                numbers.append(line + start)
        self.context.check_shape(len(records), self.width)
        named = max((n for n, name in enumerate(self.header.labels, 1) if name), default=self.width)
        rows = zip(numbers, records, strict=True)
        short = [n for n, cells in rows if len(cells) < named and any(map(str.strip, cells))]
        self.short_lines.update(short[:1], short[-TAIL_ROWS:])
        columns = list(zip_longest(*records))
        columns += [(None,) * len(records)] * (self.width - len(columns))
        cells_by_place = {str(n): pl.Series(c, dtype=pl.String) for n, c in enumerate(columns)}
        return pl.DataFrame(cells_by_place | {LINE: pl.Series(numbers, dtype=pl.Int64)})


def _has_loose_quotes(block: str, separator: str) -> bool:
    """Whether a quote follows padding, where polars would keep it as part of the value."""
    return f'{separator} "' in block or '  "' in block or '\n "' in block or block.startswith(' "')
