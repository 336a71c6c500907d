"""Finds the header among a file's first rows, and names the columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, pairwise, takewhile, zip_longest
from statistics import fmean, median_high

import polars as pl

from restrap.errors import FileError
from restrap.tables.context import ReadContext, shown
from restrap.tables.spellings import MISSING_IN_TEXT, PADDING, UNIT, is_date, kind_of

LINE = "line"
HEAD_ROWS = 200
"""How many rows a reader passes to `find_header`, beyond those that `header_row` skips."""
_TYPED_ROWS = 12
_YEAR = re.compile(r"(?:1[789]|20)\d\d|2100")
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
    def first(self) -> str:
        return next(filter(None, self.cells), "")

    @property
    def is_wordy(self) -> bool:
        return all(kind_of(cell) != "value" for cell in self.cells)


def rows_of(batch: pl.DataFrame, context: ReadContext) -> list[Row]:
    rows = []
    for line, row in zip(batch[LINE], batch.drop(LINE).iter_rows(), strict=True):
        end = line + sum(cell.count("\n") for cell in row if cell) * (context.format == "text")
        rows.append(Row(line, end, [cell.strip(PADDING) if cell else "" for cell in row]))
    return rows


@dataclass(frozen=True)
class Header:
    labels: list[str]
    """One for each column, blank where the file has none."""
    line: int
    end: int
    """The last line before the data."""
    below: list[Row]
    """The first rows of data."""

    @cached_property
    def values(self) -> set[int]:
        """The places of the columns that start with numbers or dates."""
        return _value_columns(self.below) & set(range(len(self.labels)))

    @property
    def texts(self) -> set[int]:
        return set(range(min(len(self.labels), HEAD_ROWS))) - self.values


def find_header(head: Sequence[Row], may_have_row_names: bool, context: ReadContext) -> Header:
    if not (rows := [row for row in head if row.filled]):
        raise FileError("The file is empty.")
    place, is_header = _chosen(rows, context) or _guess(rows)
    if is_header is None:
        raise _unclear(rows[place], 0, context)
    start, stop = _extent(rows, place, context) if is_header else (place, place)
    is_guess = context.options.header_row is None
    if start and is_guess:
        title = f"Everything up to {context.at(rows[start - 1].end)} ({shown(rows[0].first)})"
        context.warn("title_skipped", f"{title} is skipped as a title. If not, set `header_row`.")
    if not is_header:
        if is_guess:
            context.warn(
                "no_header",
                f"The values in {context.at(rows[place].line)} look like data, so the columns are "
                "named column_1, column_2 and so on. If they are names, set `header_row`.",
            )
        width = max(len(rows[place].cells), median_high(len(row.cells) for row in rows[place:]))
        return Header([""] * width, 0, rows[place].line - 1, rows[place:])
    labels = _labels(rows[start:stop])
    if stop - start > 1:
        message = f"The header runs to {context.at(rows[stop - 1].end)}."
        context.warn("header_joined", f"{message} If not, set `header_row` and `units_rows`.")
    stop += _units_rows(rows[stop:], context)
    below = rows[stop:]
    if is_guess and context.options.units_rows is None and below and _may_be_names(below):
        raise _unclear(below[0], rows[place].line, context)
    one_more = all(len(row.cells) == len(labels) + 1 for row in below)
    distinct = len({row.cells[0] for row in below}) == len(below) > 1
    if may_have_row_names and one_more and distinct and any(row.cells[-1] for row in below):
        # R's write.table gives its row names no cell in the header.
        context.warn("row_names", "The header is one name short, so the first column is column_1.")
        labels = ["", *labels]
    return Header(labels, rows[place].line, rows[stop - 1].end, below)


def _unclear(row: Row, otherwise: int, context: ReadContext) -> FileError:
    return FileError(
        f"The cells in {context.at(row.line)} ({shown(', '.join(row.cells))}) could be column "
        f"names or data. Set the option `header_row` to {row.line} if they are names, or to "
        f"{otherwise} if they are data.{' For units, set `units_rows`.' * bool(otherwise)}"
    )


def _may_be_names(rows: list[Row]) -> bool:
    """Whether the row under a header has distinct words over values, unlike any row below it."""
    first, *below = rows
    columns = _value_columns(below)
    is_only = not any(place in columns for place, _ in _labels_in(below))
    is_unlike = _labels_in([first]).isdisjoint(_labels_in(below))
    words = {cell for place, cell in enumerate(first.cells) if place in columns}
    return len(words) == len(columns) > 1 and heads_values(first, below) and is_only and is_unlike


def _labels_in(rows: list[Row]) -> set[tuple[int, str]]:
    """Words by their column, with any count taken out so that q1 is like q2, and a like b."""
    cells = (pair for row in rows for pair in enumerate(row.cells[:HEAD_ROWS]))
    return {
        (n, re.sub(r"\d+|^[a-dA-D]$", "0", cell)) for n, cell in cells if kind_of(cell) == "word"
    }


def _chosen(rows: list[Row], context: ReadContext) -> tuple[int, bool] | None:
    line = context.options.header_row
    if not line:
        return None if line is None else (0, False)
    for place, row in enumerate(rows):
        if row.line <= line <= row.end:
            return place, True
    raise FileError(f"{context.at(line)} is empty. Give the one with names.", field="header_row")


def _guess(rows: list[Row]) -> tuple[int, bool | None]:
    """Where the table starts, and whether it starts with names. None if that is open."""
    usual = _usual_fill(rows)
    place = next(place for place, row in enumerate(rows) if row.filled >= usual)
    while place + 2 < len(rows) and _is_preamble(rows[place], rows[place + 1 :], usual):
        place += 1
    for at in range(place - 3):  # What looks like a title may be a narrower table.
        names, *data = rows[at : at + 4]
        if all(len(_value_columns([row])) > 1 for row in data) and heads_values(names, data):
            return at, True
    first, above, below = rows[place], rows[:place], rows[place + 1 :]
    are_names = _are_names(first, below)
    # A header with blank names is less full than the data under it.
    if partial := [n for n, row in enumerate(above) if _is_partial(row, rows[place:], usual)]:
        lacks_one = above[-1].filled + 1 == first.filled == len(above[-1].cells)
        is_text = lacks_one and touch(above[-1], first) and not _value_columns(below)
        if is_text or not are_names:
            return max(reversed(partial), key=lambda n: above[n].filled), True
    while are_names is False and place and _is_sparse_data(rows[place - 1], rows[place], first):
        place -= 1
    return place, are_names


def touch(upper: Row, lower: Row) -> bool:
    return upper.end + 1 == lower.line


def _usual_fill(rows: list[Row]) -> int:
    """How many cells a row of the table fills: over half the header's, however sparse the data."""
    later = rows[len(rows) // 2 :] + rows[-3:-1]
    names = max((row.filled for row in rows[:_TYPED_ROWS] if row.is_wordy), default=0)
    width = median_high(len(row.cells) for row in later)
    return max(median_high(row.filled for row in later), min(names, width) // 2 + 1)


def _is_sparse_data(row: Row, following: Row, full: Row) -> bool:
    pairs = zip(row.cells, full.cells, strict=False)
    alike = all(not cell or kind_of(cell) in ("missing", kind_of(other)) for cell, other in pairs)
    return alike and len(row.cells) == len(full.cells) and touch(row, following)


def _is_preamble(row: Row, below: list[Row], usual: int) -> bool:
    """Whether a row as full as the table's is still a comment or a title."""
    if row.filled < usual:
        return True
    following = below[0]
    if _COMMENT.match(row.cells[0]) and row.cells[0] != "#":
        return bool(_COMMENT.match(following.cells[0])) or heads_values(following, below[1:])
    if touch(row, following) and usual > 2:
        return False
    # In a narrow table, a few lines of details can be told only by the gap under them.
    for above, candidate, place in zip([row, *below[:8]], below[:-1], count(1), strict=False):
        if not touch(above, candidate):
            tabular = place > 2 and heads_values(row, below[: place - 1])
            return not tabular and heads_values(candidate, below[place:])
    return False


def heads_values(row: Row, below: list[Row]) -> bool:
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


def _is_partial(row: Row, below: list[Row], usual: int) -> bool:
    """Whether a row is a header with blank names. pandas and R leave the first one blank."""
    if not row.cells[0] and row.filled + 1 == len(row.cells) == len(below[0].cells):
        return row.is_wordy or bool(_are_names(row, below))
    return row.is_wordy and row.filled >= max(2, usual / 2)


def _are_names(row: Row, below: list[Row]) -> bool | None:
    """Whether a row names the columns, or None if it has signs of both names and data.

    Signs of names are words over values, and a run such as 0, 1, 2 that is unlike what is under
    it. Signs of data are values like those below, and a label like those below.
    """
    places = sorted(_value_columns([row]))
    own = [row.cells[n] for n in places]
    others = [[each.cells[n] for n in places if each.cells[n:]] for each in below[:_TYPED_ROWS]]
    pairs = [pair for cells in others for pair in zip(own, cells, strict=False)]
    unlike = fmean([_form(a) != _form(b) for a, b in pairs if kind_of(b) == "value"] or [1])
    run, labels, labels_below = _run(own), _labels_in([row]), _labels_in(below)
    over = [row.cells[n] for n in _value_columns(below) if row.cells[n:]]
    if words := {cell for cell in over if kind_of(cell) == "word"}:
        is_numbered = any(re.search(r"\d", row.cells[n]) for n, _ in labels & labels_below)
        are_stray = len(words) <= len(own) + 1  # Words for a failure are few, and names are many.
        is_scale = run == "whole" and len(own) > 2 and row.cells[0] in words  # As in k, 1, 5, 10.
        is_like_data = are_stray and unlike < 0.75 and run in (None, "whole", "dates")
        return None if (is_numbered or is_like_data) and row.cells[0] and not is_scale else True
    if not own:
        return None if over and set(over) <= {"NA", *MISSING_IN_TEXT} else True
    if run in ("dates", "years") and unlike >= 0.5:
        return True
    from_zero, from_one = (own == [str(n + first) for n in range(len(own))] for first in (0, 1))
    if labels & labels_below:
        return False
    if not (from_zero or (run and len(own) < len(row.cells))):
        return None if labels and pairs and unlike == 1 and _form(own[0]) == "years" else False
    is_array = from_zero and not row.cells[0]  # As pandas names an array's columns.
    is_chance = ((from_zero or from_one) and len(own) < 5) or run in map(_run, others)
    if is_array or (run and unlike > 0.5) or (run == "even" and not is_chance):
        return True
    is_odd = from_one or run in ("years", "even") or len(labels_below) == 1
    return None if from_zero or (labels and is_odd) else False


def _run(cells: list[str]) -> str | None:
    """What two or more values are, if they are distinct dates or rising numbers."""
    forms = set(map(_form, cells))
    if len(set(cells)) == len(cells) > 1 and forms == {"dates"}:
        return "dates"
    plain = [float(cell.rstrip("%")) for cell in cells if re.fullmatch(r"\d{1,9}(\.\d+)?%?", cell)]
    steps = {round(high - low, 9) for low, high in pairwise(plain)}
    if len(plain) < len(cells) or min(steps, default=0) <= 0:
        return None
    if forms == {"years"}:
        return "years"
    if len(cells) > 2 and len(steps) == 1:
        return "even"
    return "long" if len(cells) > 3 else None if "other" in forms else "whole"


def _form(value: str) -> str:
    if is_date(value) or value.isalpha():
        return "letters" if value.isalpha() else "dates"
    if value.endswith("%"):
        return "shares"
    return "years" if _YEAR.fullmatch(value) else "whole" if value.isdecimal() else "other"


def _extent(rows: list[Row], place: int, context: ReadContext) -> tuple[int, int]:
    """The rows of a header. There are several as pandas writes its levels, or if names repeat."""
    if context.options.units_rows is not None:
        return place, place + 1
    is_open = place and context.options.header_row is None
    top = place - 1 if is_open and touch(rows[place - 1], rows[place]) else place
    start = top if any(rows[top].cells[1:]) else place
    for stop in range(start + 3, min(start + 6, len(rows))):
        if _are_levels(rows[start:stop], _value_columns(rows[stop:])):
            return start, stop
    if rows[place + 2 :] and heads_values(rows[place + 1], rows[place + 2 :]):
        top = place
    elif top == place:
        return place, place + 1
    is_needed = _repeats(rows[place : place + 1]) and not _repeats(rows[top : top + 2])
    return (top, top + 2) if is_needed else (place, place + 1)


def _are_levels(rows: list[Row], values: set[int]) -> bool:
    """pandas ends its levels with a row that names only the index."""
    *levels, index = rows
    named = {place for place, cell in enumerate(index.cells) if cell}
    corners = [row.cells[0] for row in levels]
    # A row of data with nothing but its label has that shape too, so it takes one more sign.
    are_words = 0 in values and all(kind_of(corner) != "value" for corner in corners)
    is_sure = are_words or not any(corners) or _repeats(levels[:1])
    return (
        is_sure and index.is_wordy and 0 in named and bool(values - named) and values & named <= {0}
    )


def _repeats(levels: list[Row]) -> bool:
    names = list(filter(None, _labels(levels)))
    return len(set(names)) < len(names)


def _labels(levels: list[Row]) -> list[str]:
    """Joins the levels that tell columns apart. A blank in an upper one goes on from its left."""
    *upper, last = (row.cells for row in levels)
    if not upper:
        return [last[0].removeprefix("# "), *last[1:]]
    index = list(takewhile(bool, last)) if len(upper) > 1 and not last[-1] else []
    spans = [pl.Series(cells).replace("", None).forward_fill().to_list() for cells in upper]
    spans = [cells[len(index) :] for cells in (spans if index else [*spans, last])]
    telling = [cells for cells in spans if len(set(cells)) > 1] or spans[:1]
    return index + ["_".join(filter(None, parts)) for parts in zip_longest(*telling)]


def _units_rows(below: list[Row], context: ReadContext) -> int:
    if context.options.units_rows is not None:
        return min(context.options.units_rows, len(below))
    if not below:
        return 0
    cells = {place: cell for place, cell in enumerate(below[0].cells) if cell}
    is_rule = all(re.fullmatch(r":?-{2,}:?", cell) for cell in cells.values())
    # Dashes alone are units, but beside a label such as L they are its missing values.
    places = {place for place, _ in _labels_in(below[:1])} or set(cells)
    values = _value_columns(below[1:])
    is_captioned = 0 in values and below[0].cells[0].endswith(":")  # As in `Transform:,5,2`.
    are_units = below[0].is_wordy and all(map(UNIT.fullmatch, cells.values())) and values & places
    if is_rule or is_captioned or are_units:
        message = f"The units in {context.at(below[0].line)} are skipped."
        context.warn("units_skipped", f"{message} If they are data, set `units_rows` to 0.")
        return 1
    return 0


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
