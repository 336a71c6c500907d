"""Splits lines into cells with the csv module, and finds the character that separates them.

The manual promises to find the separator past titles, comments and notes, and to read one column of
words as one column. `csv.Sniffer` gives up on the first, and splits the second at its spaces.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.util import find_spec, module_from_spec
from typing import Any

from restrap.errors import FileError
from restrap.tables.spellings import CURRENCY, MEASURE, kind_of

LONGEST_LINE = 2**24
NO_SEPARATOR = "\x1f"
"""Stands in for the separator of a file with one column."""
_RETURN = "\ud800"  # No text holds this. The csv module would end a record at the real one.
# On a tie the rarer character wins, since commas also come in numbers and in text.
_USUAL = "\t;|,"
_ONE_SPACED_VALUE = re.compile(
    rf"-?\d{{1,3}}(?: \d{{3}})+|[-\d.]+ (?:%|{CURRENCY}|{MEASURE})|[-\d./]+ \d+:[\d:.]+"
)


def _own_csv() -> Any:
    """A second instance of the csv parser, since the first one's limit is the whole program's."""
    spec: Any = find_spec("_csv")
    parser = module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(LONGEST_LINE)
    return parser


_csv = _own_csv()


def split(lines: Sequence[str], separator: str) -> Iterator[tuple[int, int, list[str]]]:
    """Each record's cells, after the places of its first line and of the line that follows it."""
    if separator == " ":
        lines = [line.strip(" \n") + "\n" for line in lines]
    if has_returns := any("\r" in line for line in lines):
        lines = [line.replace("\r", _RETURN) for line in lines]
    reader = _csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 0
    try:
        for cells in reader:
            own = [cell.replace(_RETURN, "\r") for cell in cells] if has_returns else cells
            yield start, reader.line_num, own
            start = reader.line_num
    except _csv.Error as error:
        raise FileError("A cell runs on for millions of characters. Close its quote.") from error


def check_quotes(lines: Sequence[str], separator: str, line: int) -> None:
    """Refuses a record that runs over line ends only because a quote was left open."""
    padding = "" if separator == " " else " *"
    mark = re.escape(separator)
    cell = rf'(?: *"(?:[^"]|"")*+"{padding}|(?! *")[^{mark}\n]*+)'
    if not re.fullmatch(rf"{cell}(?:{mark}{cell})*+\n?", "".join(lines)):
        raise FileError(
            f"A quote opens in line {line} and is not closed. Close it; a quote inside a quoted "
            'value is written twice ("").'
        )


def find_separator(head: Sequence[str]) -> str:
    """The character that splits the most lines into the same number of cells."""
    lines = [line for line in head if line.strip()]
    lines = [line for line in lines if not line.startswith(("#", "```"))] or lines
    text = "".join(lines)
    scores = {mark: _agreement(lines, mark) for mark in _USUAL if mark in text}
    best = max(scores, key=lambda mark: scores[mark], default=None)
    if best and scores[best] and not (best == "," and _is_one_column_of_numbers(lines)):
        return best
    return " " if " " in text and _is_aligned_by_spaces(lines) else NO_SEPARATOR


def _agreement(lines: Sequence[str], separator: str) -> float:
    """The share of records that have the usual number of cells; 0 if few are split at all."""
    widths = [len(cells) for _, _, cells in split(lines, separator)]
    several = Counter(width for width in widths if width > 1)
    if not several or (widths[0] == 1 and 2 * several.total() <= len(widths)):
        return 0
    if widths[0] == 1 and min(widths[widths.index(next(iter(several))) :][:3]) == 1:
        return 0
    return max(several.values()) / len(widths)


def _is_one_column_of_numbers(lines: Sequence[str]) -> bool:
    """Whether a lone name stands over numbers such as 1,5."""
    name, *below = (line.strip() for line in lines)
    return "," not in name and all(line == '""' or kind_of(line) != "word" for line in below)


def _is_aligned_by_spaces(lines: Sequence[str]) -> bool:
    """Text has spaces too, so this takes even rows and a column of numbers."""
    first, *rest = (cells for _, _, cells in split(lines, " "))
    widths = {len(cells) for cells in rest}
    has_row_names = lines[0].startswith('"') and widths == {len(first) + 1}
    if not (has_row_names or widths == {len(first)}) or widths == {1}:
        return False
    if all(_ONE_SPACED_VALUE.fullmatch(line.strip()) for line in lines[1:]):
        return False
    return any(
        all(kind_of(cell) != "word" for cell in column) for column in zip(*rest, strict=True)
    )
