"""What the steps of reading one file share: the options, the limits and the warnings so far."""

from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from restrap.errors import TooLargeError
from restrap.tables.files import File
from restrap.tables.options import DecimalMark, ReadOptions, TableLimits
from restrap.tables.scratch import Scratch

_WARNINGS_PER_CODE = 20
_ROW_NOUNS = {"text": "line", "json": "record", "log": "record"}


@dataclass(frozen=True)
class ReadWarning:
    """Something that was skipped or assumed, with the option that changes it."""

    code: str
    message: str


@dataclass
class ReadContext:
    options: ReadOptions
    limits: TableLimits
    scratch: Scratch
    file: File
    cells_before: int = 0
    unpacked_before: int = 0
    """What the files before this one have taken of the limits."""
    unpacked: int = 0
    warnings: list[ReadWarning] = field(default_factory=list)
    format: Literal["text", "sheet", "json", "log", "parquet"] = "text"
    separator: str = ","
    decimal_marks: set[DecimalMark] = field(default_factory=set)
    """The decimal marks that some column has shown beyond doubt."""
    trusts_points: bool = False
    """Whether a column of values such as 1.234 needs no more proof that they are decimals."""
    quotes_text: bool = False
    """Whether every word is in quotes but NA, which is then missing, as R writes it."""
    rewritten: set[str] = field(default_factory=set)
    """The columns that lost a unit or an NA, which another file's values may call in question."""

    def warn(self, code: str, message: str) -> None:
        warning = ReadWarning(code, message)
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


def check_limit(amount: int, limit: int, subject: str, unit: str) -> None:
    if amount > limit:
        advice = "Leave out the rows or columns that you do not need."
        raise TooLargeError(f"{subject} more than {limit:,} {unit}, which is the limit. {advice}")


@dataclass(frozen=True)
class Cells:
    """A table's columns, some of them still text, and the line that each row came from."""

    columns: dict[str, pl.Series]
    lines: pl.Series


@dataclass(frozen=True)
class ColumnText:
    name: str
    text: pl.Series
    lines: pl.Series
    context: ReadContext

    def first(self, among: pl.Series) -> str:
        """The start of a sentence about the first of these cells."""
        row = among.arg_true()[0]
        place = self.context.at(self.lines[row])
        return f"Column {shown(self.name)} holds {shown(str(self.text[row]))} in {place}"


def shown(text: str) -> str:
    """Users' text, quoted and cut to fit in a message."""
    return repr(text if len(text) <= 60 else f"{text[:60]}…")
