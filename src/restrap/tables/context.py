"""What the steps of reading share: a file's options, limits and warnings, and its cells."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from typing import Literal

import polars as pl

from restrap.errors import TooLargeError
from restrap.tables.files import File, distinct
from restrap.tables.options import DecimalMark, ReadOptions, TableLimits
from restrap.tables.outline import NUMBER_FORMAT, DoubtError
from restrap.tables.sources import spelled

_WARNINGS_PER_CODE = 20
_ROW_NOUNS = {"text": "line", "json": "record", "log": "record"}


@dataclass(frozen=True)
class ReadWarning:
    """Something that was skipped or assumed, with the option that changes it."""

    code: str
    message: str


@dataclass
class ReadContext:
    """The reading of one file. The files of one table share `warnings` and `mixed`."""

    options: ReadOptions
    limits: TableLimits
    file: File
    warnings: list[ReadWarning] = field(default_factory=list)
    mixed: set[str] = field(default_factory=set)
    """Columns that were typed early, but must be read again as they are written."""
    prefix: str = ""
    """Names the file in messages, if it is one of several."""
    cells_before: int = 0
    unpacked_before: int = 0
    """What the files before this one have taken of the limits."""
    unpacked: int = 0
    size: int = 0
    """The length of its text in bytes, once unpacked."""
    format: Literal["text", "sheet", "json", "log", "parquet"] = "text"
    separator: str = ","
    decimal_marks: set[DecimalMark] = field(default_factory=set, init=False)
    """The decimal marks that some column has shown beyond doubt."""
    has_all_marks: bool = False
    has_quotes: bool = False
    may_have_row_names: bool = False
    quotes_text: bool = False
    """Whether every word is in quotes but NA, which is then missing, as R writes it."""

    def warn(self, code: str, message: str, *, name_file: bool = True) -> None:
        warning = ReadWarning(code, self.prefix * name_file + message)
        alike = [earlier for earlier in self.warnings if earlier.code == code]
        if warning not in alike and len(alike) < _WARNINGS_PER_CODE:
            self.warnings.append(warning)

    def at(self, line: int) -> str:
        return f"{_ROW_NOUNS.get(self.format, 'row')} {line}"

    def check_shape(self, rows: int, columns: int) -> None:
        check_limit(columns, self.limits.max_columns, "The table has", "columns")
        cells = self.cells_before + rows * columns
        check_limit(cells, self.limits.max_cells, "The table has", "cells")

    def check_unpacked(self, size: int) -> None:
        self.unpacked = max(self.unpacked, size)
        size += self.unpacked_before
        check_limit(size, self.limits.max_unpacked_bytes, "The data unpacks to", "bytes")

    def column_names(self, labels: Sequence[str]) -> list[str]:
        """Distinct names: a blank one becomes column_3, and a second x becomes x_2."""
        tidy = [unicodedata.normalize("NFC", re.sub(r"\s*\n\s*", " ", label)) for label in labels]
        names = distinct([label or f"column_{place}" for place, label in enumerate(tidy, 1)])
        for place, (label, name) in enumerate(zip(tidy, names, strict=True), 1):
            if label and name != label:
                found = f"Column {place} repeats the name {shown(label)}"
                self.warn("column_renamed", f"{found}, so it is {shown(name)}.")
        return names


def check_limit(amount: int, limit: int, subject: str, unit: str) -> None:
    if amount > limit:
        advice = "Leave out the rows or columns that you do not need."
        raise TooLargeError(f"{subject} more than {limit:,} {unit}, which is the limit. {advice}")


@dataclass(frozen=True, eq=False)
class Cells:
    """A file's columns, as text unless it stores their types, and the line of each row."""

    columns: dict[str, pl.Series]
    lines: pl.Series
    context: ReadContext


@dataclass(frozen=True)
class Column:
    """The cells of one column, from one file or from several end to end."""

    name: str
    text: pl.Series
    files: Sequence[Cells]

    @cached_property
    def parts(self) -> list[tuple[Cells, slice]]:
        ends = accumulate((len(file.lines) for file in self.files), initial=0)
        return list(zip(self.files, starmap(slice, pairwise(ends)), strict=True))

    def first(self, among: pl.Series, start: int = 0) -> str:
        """The opening of a sentence about the first of these cells, from row `start` on."""
        row = start + among[start:].arg_true()[0]
        file, rows = next((file, rows) for file, rows in self.parts if row < rows.stop)
        cell, line = spelled(self.text[row : row + 1])[0], file.lines[row - rows.start]
        found = f"{shown(cell)} in {file.context.at(line)}"
        return f"{file.context.prefix}Column {shown(self.name)} holds {found}"

    def doubt(self, odd: pl.Series, reason: str, code: str = NUMBER_FORMAT, start: int = 0) -> None:
        """Puts the column in doubt, if it has any of these cells."""
        if odd.any():
            raise DoubtError(code, f"{self.first(odd, start)}, {reason}.")

    def warn(self, code: str, message: str) -> None:
        self.files[0].context.warn(code, message, name_file=False)


def shown(text: str) -> str:
    """Users' text, quoted and cut to fit in a message."""
    return repr(text if len(text) <= 60 else f"{text[:60]}…")
