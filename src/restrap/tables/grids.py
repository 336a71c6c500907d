"""Cells of text by row and column, before the table's place among them is known.

They come in batches: every row's `LINE` and `WIDTH`, then columns "0", "1" and so on.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any, Self

import numpy as np
import polars as pl

from restrap.tables.context import ReadContext
from restrap.tables.numerals import EITHER_WAY
from restrap.tables.spellings import PADDING, kind_of

LINE, WIDTH = "line", "width"
HEAD_ROWS = 200
"""How many rows are searched for the header, beyond those that `header_row` skips."""
TYPED_ROWS = 12
_DECIMAL_COMMA = r"^\D{0,4}[\d. ]*(?:[,\uff0c]\d|\.\d{3}\.\d{3})"


def unmistakable(columns: list[pl.Series], stored: Any, context: ReadContext) -> list[pl.Series]:
    """Writes `stored` numbers so that no decimal comma nearby can turn 1.234 into 1234."""
    texts = {place: each for place, each in enumerate(columns) if each.dtype == pl.String}
    has_commas = any(text.str.contains(_DECIMAL_COMMA).any() for text in texts.values())
    for place, text in texts.items() if has_commas or context.options.decimal == "," else ():
        is_stored = pl.Series([isinstance(cell, float) for cell in stored[place]])
        columns[place] = text.str.replace(EITHER_WAY, "${0}0").zip_with(is_stored, text)
    return columns


def numbered(cells: pl.DataFrame, first: int) -> pl.DataFrame:
    """A batch of full rows, one on each line."""
    places = {LINE: first + np.arange(cells.height), WIDTH: np.full(cells.height, cells.width)}
    return pl.DataFrame(places).hstack(cells)


def cells_of(batch: pl.DataFrame) -> list[pl.Series]:
    return batch.get_columns()[2:]


@dataclass(frozen=True)
class Row:
    """Cells without their padding, with the lines on which they start and end."""

    line: int
    end: int
    cells: list[str]

    @cached_property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @cached_property
    def first(self) -> str:
        return next(filter(None, self.cells), "")

    @cached_property
    def words(self) -> set[int]:
        return {place for place, cell in enumerate(self.cells) if kind_of(cell) == "word"}

    @cached_property
    def is_wordy(self) -> bool:
        return "value" not in map(kind_of, self.cells)

    def touches(self, lower: Self) -> bool:
        return self.end + 1 == lower.line

    def heads(self, below: Sequence[Self], unnamed: Collection[int] = ()) -> bool:
        """Whether it is all words, with one over each column of numbers or dates."""
        return self.is_wordy and set() < value_columns(below).difference(unnamed) <= self.words


def rows_of(batch: pl.DataFrame, context: ReadContext) -> list[Row]:
    rows = []
    for line, width, *row in batch.iter_rows():
        end = line + "".join(filter(None, row)).count("\n") * (context.format == "text")
        rows.append(Row(line, end, [cell.strip(PADDING) if cell else "" for cell in row[:width]]))
    return rows


def value_columns(rows: Sequence[Row]) -> set[int]:
    """The places of the columns that start with more numbers or dates than words."""
    columns = zip_longest(*(map(kind_of, row.cells[:HEAD_ROWS]) for row in rows[:TYPED_ROWS]))
    return {n for n, kinds in enumerate(columns) if kinds.count("value") > kinds.count("word")}
