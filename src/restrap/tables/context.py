"""What every reader shares: the options, the limits and the warnings so far."""

from dataclasses import dataclass, field

import polars as pl

from restrap.errors import TooLargeError
from restrap.tables.files import File
from restrap.tables.options import DecimalMark, ReadOptions, TableLimits
from restrap.tables.scratch import Scratch

_WARNINGS_PER_CODE = 20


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
    is_log: bool = False
    warnings: list[ReadWarning] = field(default_factory=list)
    row_noun: str = "line"
    """What the file's own program calls a row, for messages."""
    separator: str = ","
    decimal_marks: set[DecimalMark] = field(default_factory=set)
    """The decimal marks that some column has shown beyond doubt."""
    trusts_points: bool = False
    """Whether a column of values such as 1.234 needs no more proof that they are decimals."""
    stores_numbers: bool = False
    """Whether numbers were written out here, so that their points say nothing of the file's."""
    quotes_text: bool = False
    """Whether every word is in quotes but NA, which is then missing, as R writes it."""
    short_line: int | None = None
    """The first line with too few cells. It is reported only if it is not part of a footer."""

    def warn(self, code: str, message: str) -> None:
        warning = ReadWarning(code, message)
        alike = [earlier for earlier in self.warnings if earlier.code == code]
        if warning not in alike and len(alike) < _WARNINGS_PER_CODE:
            self.warnings.append(warning)

    def at(self, line: int) -> str:
        return f"{self.row_noun} {line}"

    def check_shape(self, rows: int, columns: int) -> None:
        if columns > self.limits.max_columns:
            raise TooLargeError(
                f"The table has more than {self.limits.max_columns:,} columns, which is the "
                "limit. Leave out those that you do not need."
            )
        if self.cells_before + rows * columns > self.limits.max_cells:
            raise TooLargeError(
                f"The table has more than {self.limits.max_cells:,} cells, which is the limit. "
                "Leave out the rows or columns that you do not need."
            )

    def check_unpacked(self, size: int) -> None:
        self.unpacked = max(self.unpacked, size)
        if self.unpacked_before + size > self.limits.max_unpacked_bytes:
            raise TooLargeError(
                f"The data unpacks to more than {self.limits.max_unpacked_bytes:,} bytes, which "
                "is the limit. Leave out the rows or columns that you do not need."
            )


@dataclass(frozen=True)
class ColumnText:
    """One column's text, with the line that each cell came from."""

    name: str
    text: pl.Series
    lines: pl.Series
    context: ReadContext

    def first(self, among: pl.Series) -> str:
        """The start of a sentence about the first of these cells."""
        row = among.arg_true()[0]
        place = self.context.at(self.lines[row])
        return f"Column {shown(self.name)} holds {shown(self.text[row])} in {place}"


def shown(text: str) -> str:
    """Users' text, quoted and cut to fit in a message."""
    return repr(text if len(text) <= 60 else f"{text[:60]}…")
