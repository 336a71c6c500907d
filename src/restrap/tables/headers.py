"""Finds the header among a file's first rows, and names the columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from statistics import median_high

from restrap.errors import FileError
from restrap.tables.context import ReadContext, shown
from restrap.tables.spellings import is_unit, kind_of

HEAD_ROWS = 200
"""How many rows a reader passes to `find_header`, beyond those that `header_row` skips."""
_TYPED_ROWS = 12
_COMMENT = re.compile(r"#|```|//|.*:$")


@dataclass(frozen=True)
class Row:
    """Cells without their padding, with the lines on which they start and end."""

    line: int
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def is_wordy(self) -> bool:
        return all(kind_of(cell) != "value" for cell in self.cells)


@dataclass(frozen=True)
class Header:
    labels: list[str]
    """One for each column, blank where the file has none."""
    end: int
    """The last line before the data."""


def find_header(head: Sequence[Row], context: ReadContext) -> Header:
    rows = [row for row in head if row.filled]
    if not rows:
        raise FileError("The file is empty.")
    place, is_header = _chosen(rows, context) or _guess(rows)
    _warn_of_title(rows[:place], context)
    if not is_header:
        return _no_header(rows[place:], context)
    header, below = rows[place], rows[place + 1 :]
    units = _units_rows(below, context)
    labels = _with_row_names(header, below[len(units) :], context)
    return Header(labels, (units or [header])[-1].end)


def _chosen(rows: list[Row], context: ReadContext) -> tuple[int, bool] | None:
    line = context.options.header_row
    if not line:
        return None if line is None else (0, False)
    for place, row in enumerate(rows):
        if row.line <= line <= row.end:
            return place, True
    raise FileError(f"{context.at(line)} is empty. Give the one with names.", field="header_row")


def _guess(rows: list[Row]) -> tuple[int, bool]:
    """Where the table starts, and whether it starts with names."""
    usual = _usual_fill(rows)
    place = next(place for place, row in enumerate(rows) if row.filled >= usual)
    while place + 2 < len(rows) and _is_preamble(rows[place], rows[place + 1 :], usual):
        place += 1
    first, above, below = rows[place], rows[:place], rows[place + 1 :]
    if above and not _heads_values(first, below) and _lacks_one_name(above[-1], rows[place:]):
        return place - 1, True
    if _names_the_columns(first, below) and not _is_data_under_names(first, above, below):
        return place, True
    # A header with blank names is less full than the data under it.
    partial = [
        n
        for n, row in enumerate(above)
        if (row.is_wordy and row.filled >= max(2, usual / 2)) or _lacks_corner(row, rows[place:])
    ]
    if partial:
        return max(reversed(partial), key=lambda n: above[n].filled), True
    while (
        place
        and rows[place - 1].end + 1 == rows[place].line
        and _is_sparse_data(rows[place - 1], first)
    ):
        place -= 1
    return place, False


def _usual_fill(rows: list[Row]) -> int:
    """How many cells a row of the table fills: over half the header's, however sparse the data."""
    later = rows[len(rows) // 2 :] + rows[-3:-1]
    names = max((row.filled for row in rows[:_TYPED_ROWS] if row.is_wordy), default=0)
    width = median_high(len(row.cells) for row in later)
    return max(median_high(row.filled for row in later), min(names, width) // 2 + 1)


def _is_sparse_data(row: Row, full: Row) -> bool:
    pairs = zip(row.cells, full.cells, strict=False)
    alike = all(not cell or kind_of(cell) in ("missing", kind_of(other)) for cell, other in pairs)
    return alike and len(row.cells) == len(full.cells)


def _is_preamble(row: Row, below: list[Row], usual: int) -> bool:
    """Whether a row as full as the table's is still a comment or a title."""
    if row.filled < usual:
        return True
    following = below[0]
    if _COMMENT.match(row.cells[0]) and row.cells[0] != "#":
        return bool(_COMMENT.match(following.cells[0])) or _heads_values(following, below[1:])
    if following.line == row.end + 1 and usual > 2:
        return False
    # In a narrow table, a few lines of details can be told only by the gap under them.
    for above, candidate, place in zip([row, *below[:8]], below[:-1], count(1), strict=False):
        if candidate.line > above.end + 1:
            tabular = place > 2 and _heads_values(row, below[: place - 1])
            return not tabular and _heads_values(candidate, below[place:])
    return False


def _heads_values(row: Row, below: list[Row]) -> bool:
    """Whether the row is all words, with one over each column of numbers or dates."""
    columns = _value_columns(below)
    worded = {place for place, cell in enumerate(row.cells) if kind_of(cell) == "word"}
    return bool(columns) and columns <= worded and row.is_wordy


def _value_columns(rows: list[Row]) -> set[int]:
    votes: Counter[int] = Counter()
    for row in rows[:_TYPED_ROWS]:
        for place, cell in enumerate(row.cells[:HEAD_ROWS]):
            votes[place] += {"value": 1, "word": -1}.get(kind_of(cell), 0)
    return {place for place, balance in votes.items() if balance > 0}


def _lacks_one_name(row: Row, below: list[Row]) -> bool:
    first = below[0]
    one_blank = row.filled == first.filled - 1 == len(row.cells) - 1
    if first.is_wordy:
        return one_blank and (row.filled > 1 or not row.cells[0]) and row.end + 1 == first.line
    return one_blank and _lacks_corner(row, below)


def _lacks_corner(row: Row, below: list[Row]) -> bool:
    """pandas and R, for one, leave the name of the first column blank."""
    others = not row.cells[0] and row.filled == len(row.cells) - 1 == len(below[0].cells) - 1
    return others and (_names_the_columns(row, below) or _is_series(row))


def _names_the_columns(row: Row, below: list[Row]) -> bool:
    if row.is_wordy or not below:
        return row.is_wordy
    columns = _value_columns(below)
    if any(place in columns and kind_of(cell) == "word" for place, cell in enumerate(row.cells)):
        return True
    return _is_series(row) and not any(map(_is_series, below[:_TYPED_ROWS]))


def _is_data_under_names(row: Row, above: list[Row], below: list[Row]) -> bool:
    """A stray word among numbers, such as 5+, counts for less than a row of names above it."""
    columns = _value_columns(below)
    kinds = Counter(kind_of(cell) for place, cell in enumerate(row.cells) if place in columns)
    named = any(other.is_wordy and other.filled >= max(2, row.filled - 1) for other in above)
    return named and kinds["value"] > kinds["word"] and not _is_series(row)


def _is_series(row: Row) -> bool:
    """Whether the row's numbers run as names do: 0, 1, 2, or rising years."""
    values = [cell for cell in row.cells if kind_of(cell) == "value"]
    if len(values) < 2 or not all(cell.isdecimal() for cell in values):
        return False
    numbers = list(map(int, values))
    years = numbers[0] >= 1700 and numbers[-1] <= 2100 and numbers == sorted(set(numbers))
    return years or (numbers == list(range(row.filled)) and row.filled > 2)


def _no_header(rows: list[Row], context: ReadContext) -> Header:
    if context.options.header_row is None:
        context.warn(
            "no_header",
            f"The values in {context.at(rows[0].line)} look like data, so the columns are named "
            "column_1, column_2 and so on. If they are names, set `header_row`.",
        )
    width = max(len(rows[0].cells), median_high(len(row.cells) for row in rows))
    return Header([""] * width, rows[0].line - 1)


def _warn_of_title(rows: list[Row], context: ReadContext) -> None:
    if rows and context.options.header_row is None:
        start = next(filter(None, rows[0].cells))
        context.warn(
            "title_skipped",
            f"Everything up to {context.at(rows[-1].end)} ({shown(start)}) is skipped as a title. "
            "If it is not, set `header_row`.",
        )


def _units_rows(below: list[Row], context: ReadContext) -> list[Row]:
    if context.options.units_rows is not None:
        return below[: context.options.units_rows]
    if not below or not below[0].is_wordy:
        return []
    row, columns = below[0], _value_columns(below[1:])
    cells = {place: cell for place, cell in enumerate(row.cells) if cell}
    is_rule = all(re.fullmatch(r":?-{2,}:?", cell) for cell in cells.values())
    if not (is_rule or (all(map(is_unit, cells.values())) and not columns.isdisjoint(cells))):
        return []
    message = f"The units in {context.at(row.line)} are skipped. If they are data, set `units_rows`"
    context.warn("units_skipped", f"{message} to 0.")
    return [row]


def _with_row_names(header: Row, below: list[Row], context: ReadContext) -> list[str]:
    """R's write.table gives its row names no cell in the header."""
    labels = [header.cells[0].removeprefix("# "), *header.cells[1:]]
    one_more = all(len(row.cells) == len(labels) + 1 and row.cells[-1] for row in below)
    distinct = len({row.cells[0] for row in below}) == len(below) > 1
    # Between commas, a cell too many is likelier a comma in a number or a name.
    if not (one_more and distinct and context.separator in "\t "):
        return labels
    context.warn("row_names", "The header is one name short, so the first column is `column_1`.")
    return ["", *labels]


def column_names(labels: Sequence[str], context: ReadContext) -> list[str]:
    """Distinct names: a blank one becomes column_3, and a second x becomes x_2."""
    tidy = [unicodedata.normalize("NFC", re.sub(r"\s*\n\s*", " ", label)) for label in labels]
    taken, uses, names = set(tidy), Counter[str](), []
    for place, label in enumerate(tidy, 1):
        name = stem = label or f"column_{place}"
        uses[stem] += 1
        while name in taken and (name != label or uses[stem] > 1):
            uses[stem] += name != stem or uses[stem] == 1
            name = f"{stem}_{uses[stem]}"
        if label and name != label:
            message = f"Column {place} repeats the name {shown(label)}, so it is {shown(name)}."
            context.warn("column_renamed", message)
        taken.add(name)
        names.append(name)
    return names
