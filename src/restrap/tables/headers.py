"""Finds where a table starts, and which of its rows are names.

A row that could be names as well as data is refused, since either guess would change the table.
"""

import re
from dataclasses import dataclass
from itertools import pairwise, takewhile, zip_longest
from math import inf, nan
from statistics import fmean, median_high

import polars as pl

from restrap.errors import FileError
from restrap.tables.context import ReadContext, shown
from restrap.tables.dates import DATE
from restrap.tables.grids import HEAD_ROWS, TYPED_ROWS, Row, value_columns
from restrap.tables.spellings import MISSING_IN_TEXT, RULE, UNIT, kind_of

_COMMENT = re.compile(r"#|```|//|.*:$")
_FORMS = {"year": r"(?:1[789]|20)\d\d|2100", "whole": r"\d+", "share": r".*%", "word": r"-?[A-z]+"}
_QUANTILE = re.compile(r"0?[.,](?:[1-9][05]?0?|0[15]0?|[0-9][27]5|00[15]|99[059]?)")
_SURE = {"year": 3, "quantile": 3, "even": 3, "index": 5, "count": 5}
"""How many values on each scale are too many for chance."""


@dataclass(frozen=True)
class Header:
    labels: list[str]
    """One for each column, blank where the file has none."""
    line: int
    end: int
    """The last line before the data."""
    head: list[Row]
    """The file's first rows."""
    values: set[int]
    """The places of the columns that start with numbers or dates."""
    named: int
    """How many cells a row must have."""


def find_header(head: list[Row], context: ReadContext) -> Header:
    chosen = context.options.header_row
    if context.options.units_rows is None:
        head = [row for row in head if not RULE.fullmatch("|".join(row.cells))]
    if not (rows := [row for row in head if row.filled]):
        raise FileError("The file is empty.")
    start, stop = _names(rows, context)
    if start and chosen is None:
        title = f"Everything up to {context.at(rows[start - 1].end)} ({shown(rows[0].first)})"
        context.warn("title_skipped", f"{title} is skipped as a title. If not, set `header_row`.")
    if start == stop and chosen is None:
        found = f"The values in {context.at(rows[start].line)} look like data, so the columns"
        advice = "are named column_1, column_2 and so on. If they are names, set `header_row`."
        context.warn("no_header", f"{found} {advice}")
    if stop - start > 1:
        message = f"The header runs to {context.at(rows[stop - 1].end)}."
        context.warn("header_joined", f"{message} If not, set `header_row` and `units_rows`.")
    if start == stop:
        width = max(len(rows[start].cells), median_high(len(row.cells) for row in rows[start:]))
        labels, line, below = [""] * width, 0, rows[start:]
    else:
        labels, line = _labels(rows[start:stop]), chosen or rows[start].line
        below = rows[stop + _units_rows(rows[stop:], line, context) :]
    one_more = all(len(row.cells) == len(labels) + 1 for row in below)
    distinct = len({row.cells[0] for row in below}) == len(below) > 1
    if context.may_have_row_names and one_more and distinct and any(row.cells[-1] for row in below):
        # R's write.table gives its row names no cell in the header.
        context.warn("row_names", "The header is one name short, so the first column is column_1.")
        labels = ["", *labels]
    named = max((n for n, name in enumerate(labels, 1) if name), default=len(labels))
    end = below[0].line - 1 if below else rows[-1].end
    return Header(labels, line, end, rows, value_columns(below) & set(range(len(labels))), named)


def _names(rows: list[Row], context: ReadContext) -> tuple[int, int]:
    """The range of the rows that hold names. If it is empty, the data starts there."""
    if (line := context.options.header_row) is None:
        place, has_names = _first_row(rows)
    else:
        place, has_names = sum(row.end < line for row in rows), line > 0
        if line and (place == len(rows) or rows[place].line > line):
            raise FileError(f"{context.at(line)} holds no names.", field="header_row")
    if has_names is None:
        raise _unclear(rows[place], 0, context)
    if not has_names or context.options.units_rows is not None:
        return place, place + has_names
    # A header has several rows as pandas writes its levels, or if one row's names repeat.
    is_under = line is None and place and rows[place - 1].touches(rows[place])
    top = place - 1 if is_under and any(rows[place - 1].cells[1:]) else place
    for stop in range(top + 3, min(top + 6, len(rows))):
        if _are_levels(rows[top:stop], value_columns(rows[stop:])):
            return top, stop
    lower = rows[place + 1 :]
    unnamed = [] if rows[place].cells[0] else [0]  # As pandas leaves its row numbers.
    if lower[1:] and lower[0].heads(lower[1:], unnamed):
        top = place
    elif top == place:
        return place, place + 1
    is_needed = _repeats(rows[place : place + 1]) and not _repeats(rows[top : top + 2])
    return (top, top + 2) if is_needed else (place, place + 1)


def _unclear(row: Row, otherwise: int, context: ReadContext) -> FileError:
    return FileError(
        f"The cells in {context.at(row.line)} ({shown(', '.join(row.cells))}) could be column "
        f"names or data. Set the option `header_row` to {row.line} if they are names, or to "
        f"{otherwise} if they are data.{' For units, set `units_rows`.' * bool(otherwise)}"
    )


def _first_row(rows: list[Row]) -> tuple[int, bool | None]:
    """Where the table starts, and whether it starts with names. None if that is open."""
    # A row of the table fills over half as many cells as the header, however sparse the data.
    records = found if len(found := [row for row in rows if not row.is_wordy]) > 2 else rows
    later = records[len(records) // 2 :] + records[-3:-1]
    widest = max((row.filled for row in rows[:TYPED_ROWS] if row.is_wordy), default=0)
    width = median_high(len(row.cells) for row in later)
    usual = max(median_high(row.filled for row in later), min(widest, width) // 2 + 1)
    place = next(place for place, row in enumerate(rows) if row.filled >= usual)
    while place + 2 < len(rows) and _is_title(rows[place:], usual):
        place += 1
    for at in range(place - 2):  # What looks like a title may be a narrower table, or a section.
        names, *data = rows[at : at + 4]
        is_table = all(len(value_columns([row])) > 1 for row in data) and names.heads(data)
        is_even = all(2 < row.filled == len(names.cells) < width for row in (names, *data[:2]))
        is_section = is_even and names.is_wordy and rows[place - 1].touches(rows[place])
        if (is_table and at + 3 < place) or (is_section and not _COMMENT.match(names.first)):
            return at, True
    full, above, below = rows[place], rows[:place], rows[place + 1 :]
    has_names = are_names(full, below)
    # A header with blank names is less full than its data, and so is a row with missing values.
    if partial := [n for n, row in enumerate(above) if _is_partial(row, rows[place:], usual)]:
        lacks_one = above[-1].filled + 1 == full.filled == len(above[-1].cells)
        if not has_names or (lacks_one and above[-1].touches(full) and not value_columns(below)):
            return max(reversed(partial), key=lambda n: above[n].filled), True
    is_ragged = len({len(row.cells) for row in below[:TYPED_ROWS]}) > 2
    for row in reversed(above if has_names is False else []):
        fits = len(row.cells) == len(full.cells) or (is_ragged and not row.is_wordy)
        is_title = row.is_wordy and not row.touches(rows[place])
        if is_title or not (fits and row.words <= full.words):
            break
        place -= 1
    return place, has_names


def _is_title(rows: list[Row], usual: int) -> bool:
    """Whether the first of these rows is too empty for the table, a comment, or a detail."""
    row, following, *below = rows
    if row.filled < usual:
        return True
    if _COMMENT.match(row.cells[0]) and row.cells[0] != "#":
        return bool(_COMMENT.match(following.cells[0])) or following.heads(below)
    # In a narrow table, a few lines of details can be told only by the gap under them.
    reach = min(10 if usual < 3 else 2, len(rows) - 1)
    gap = next((at for at in range(1, reach) if not rows[at - 1].touches(rows[at])), 0)
    is_table = gap > 2 and row.heads(rows[1:gap])
    return gap > 0 and not is_table and rows[gap].heads(rows[gap + 1 :])


def _is_partial(row: Row, below: list[Row], usual: int) -> bool:
    """Whether a row is a header with blank names. pandas and R leave the first one blank."""
    if not row.cells[0] and row.filled + 1 == len(row.cells) == len(below[0].cells):
        return row.is_wordy or bool(are_names(row, below))
    return row.is_wordy and row.filled >= max(2, usual / 2)


def are_names(row: Row, below: list[Row]) -> bool | None:
    """Whether a row names the columns, or None if it has signs of both names and data.

    The signs of names are words over values, and values that rise along a scale or are unlike
    those under them. The sign of data is a label like those below.
    """
    places = sorted(value_columns([row]))
    own = [row.cells[n] for n in places]
    others = [[each.cells[n] for n in places if each.cells[n:]] for each in below[:TYPED_ROWS]]
    pairs = [pair for cells in others for pair in zip(own, cells, strict=False)]
    unlike = fmean([_form(a) != _form(b) for a, b in pairs if kind_of(b) == "value"] or [1])
    scale, labels, labels_below = _scale(own), _labels_in([row]), _labels_in(below)
    over = {row.cells[n] for n in value_columns(below) if row.cells[n:]}
    if words := {cell for cell in over if kind_of(cell) == "word"}:
        # A word may also stand for a failure. Those are few, and leave the rest of a row as it is.
        is_numbered = any(re.search(r"\d", row.cells[n]) for n, _ in labels & labels_below)
        is_like_data = len(words) <= len(own) + 1 and unlike < 0.75
        is_scale = scale not in (None, "date") and (len(own) > 2 or scale in ("quantile", "year"))
        opens_scale = is_scale and (row.cells[0] in words or scale != "rising")
        return None if (is_numbered or is_like_data) and row.cells[0] and not opens_scale else True
    if not own and not over:  # Categories come again in other rows, and names only all together.
        seen = {pair for each in below if each.cells != row.cells for pair in enumerate(each.cells)}
        is_doubled = any(each.cells == row.cells for each in below[:1])
        return row.filled < 2 or not (is_doubled or seen >= set(enumerate(row.cells)))
    if not own:
        return None if over <= {"NA", *MISSING_IN_TEXT} else True
    if scale in ("date", "year") and unlike >= 0.5:
        return True
    if labels & labels_below or (len(own) == len(row.cells) and scale not in ("index", "quantile")):
        return False
    if scale is None:
        return None if labels and pairs and unlike == 1 and _form(own[0]) == "year" else False
    # The ends of an interval add up to 1. So do probabilities, but they do so in every row.
    is_interval = [round(sum(_numbers(cells)), 6) == 1 for cells in (own, *others)]
    is_unique = scale not in map(_scale, others) and not (scale == "quantile" and all(is_interval))
    is_long = len(own) >= _SURE.get(scale, inf) or (scale == "quantile" and is_interval[0])
    is_array = scale == "index" and not row.cells[0]  # As pandas names an array's columns.
    if is_array or (own[1:] and unlike > 0.5) or (is_long and is_unique):
        return True
    if scale in ("rising", "date", "quantile"):  # Data often has these too.
        is_odd = (labels and len(labels_below) == 1) or (scale == "quantile" and is_unique)
        return None if is_odd else False
    return None if labels or scale == "index" else False


def _labels_in(rows: list[Row]) -> set[tuple[int, str]]:
    """Words by their column, with any count taken out so that q1 is like q2, and a like b."""
    cells = (pair for row in rows for pair in enumerate(row.cells[:HEAD_ROWS]))
    return {(n, re.sub(r"\d+|^[a-dA-D]$", "0", c)) for n, c in cells if kind_of(c) == "word"}


def scale_of(row: Row) -> str | None:
    return _scale([row.cells[n] for n in sorted(value_columns([row]))])


def _scale(cells: list[str]) -> str | None:
    """What some values are, if they count from 0, or are distinct dates or rising numbers."""
    if cells and cells == [str(n) for n in range(len(cells))]:
        return "index"
    if (forms := set(map(_form, cells))) == {"date"}:
        return "date" if len(set(cells)) == len(cells) > 1 else None
    steps = {round(high - low, 9) for low, high in pairwise(_numbers(cells))}
    if not steps or not all(step > 0 for step in steps):
        return None
    if "other" in forms:
        is_quantile = all(map(_QUANTILE.fullmatch, cells))
        return "quantile" if is_quantile else "rising" if len(cells) > 3 else None
    if forms == {"year"} or (cells[0] == "1" and steps == {1}):
        return "year" if forms == {"year"} else "count"
    return "even" if len(cells) > 2 and len(steps) == 1 else "rising"


def _numbers(cells: list[str]) -> list[float]:
    found = (re.fullmatch(r"(\d{0,9}[.,]\d+|\d{1,9}) ?%?", cell) for cell in cells)
    return [float(each[1].replace(",", ".")) if each else nan for each in found]


def _form(value: str) -> str:
    forms = (name for name, pattern in _FORMS.items() if re.fullmatch(pattern, value))
    return "date" if DATE.match(value) else next(forms, "other")


def _are_levels(rows: list[Row], values: set[int]) -> bool:
    """pandas ends its levels with a row that names only the index."""
    *levels, index = rows
    named = {place for place, cell in enumerate(index.cells) if cell}
    corners = [row.cells[0] for row in levels]
    # A row of data with nothing but its label has that shape too, so it takes one more sign.
    are_words = 0 in values and all(kind_of(corner) != "value" for corner in corners)
    is_sure = are_words or not any(corners) or _repeats(levels[:1])
    is_index = index.is_wordy and 0 in named and values & named <= {0}
    return is_sure and is_index and bool(values - named)


def _repeats(levels: list[Row]) -> bool:
    names = list(filter(None, _labels(levels)))
    return len(set(names)) < len(names)


def _labels(levels: list[Row]) -> list[str]:
    """Joins the levels that tell columns apart. A blank in an upper one goes on from its left."""
    *upper, last = (row.cells for row in levels)
    if not upper:
        return [re.sub(r"^#\s", "", last[0]), *last[1:]]
    index = list(takewhile(bool, last)) if len(upper) > 1 and not last[-1] else []
    spans = [pl.Series(cells).replace("", None).forward_fill().to_list() for cells in upper]
    spans = [cells[len(index) :] for cells in (spans if index else [*spans, last])]
    telling = [cells for cells in spans if len(set(cells)) > 1] or spans[:1]
    return index + ["_".join(filter(None, parts)) for parts in zip_longest(*telling)]


def _units_rows(rows: list[Row], line: int, context: ReadContext) -> int:
    """How many of the rows under the header in `line` are not data."""
    if context.options.units_rows is not None or not rows:
        return min(context.options.units_rows or 0, len(rows))
    row, *below = rows
    cells, values, labels = set(row.cells) - {""}, value_columns(below), _labels_in([row])
    # Dashes alone are units, but beside a label such as L they are its missing values.
    places = row.words or {n for n, cell in enumerate(row.cells) if cell}
    is_unlabelled = row.words and not row.cells[0] and all(each.cells[0] for each in below)
    are_units = row.is_wordy and (is_unlabelled or all(map(UNIT.fullmatch, cells)))
    is_captioned = 0 in values and row.cells[0].endswith(":")  # As in `Transform:,5,2`.
    if is_captioned or (are_units and values & places):
        message = f"The units in {context.at(row.line)} are skipped."
        context.warn("units_skipped", f"{message} If they are data, set `units_rows` to 0.")
        return 1
    # A different word over each column of values, in a row like no other, may be the true names.
    if context.options.header_row is None and row.heads(below):
        is_only = not any(n in values or (n, word) in labels for n, word in _labels_in(below))
        if is_only and len({row.cells[n] for n in values}) == len(values) > 1:
            raise _unclear(row, line, context)
    return 0
