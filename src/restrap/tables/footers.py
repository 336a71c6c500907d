"""Finds where a table ends: above another table, notes or totals."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial
from itertools import pairwise, starmap, takewhile
from math import isclose

import polars as pl

from restrap.errors import FileError
from restrap.tables.context import ReadContext, shown
from restrap.tables.headers import LINE, Header, Row, heads_values, rows_of, touch
from restrap.tables.numerals import Numerals
from restrap.tables.spellings import PADDING, kind_of

TAIL_ROWS = 30
"""How many rows may be notes or totals, beyond those that `footer_rows` names."""
_SUM = r"(?:grand |sub-?)?totals?|sum|summe|gesamt|insgesamt|totale|totaal|somme|合计|总计|合計"
_TOTAL = re.compile(rf"(?i)(?:{_SUM}|average|mean):?")
_COLON = r"(?::\s|:$|\uff1a)"
_NOTE = re.compile(
    rf"```|[*©※†]|#(?!\w)|\(?\w\) |\(\d+ \w+.*\)$|[^:\s]{{1,30}} ?{_COLON}"
    rf"|(?P<weak>#|[^:]{{1,30}}{_COLON})"
)
"""How a note starts: with a sign, a count in brackets, or a word and a colon. A tag or a film's
title may start in the weak ways."""
_MOST_GAPS, _LONGEST_WORD = 100, 15
_ROUNDING = 0.005  # Of a sum whose terms were rounded.


def next_table(rows: pl.DataFrame, header: Header, context: ReadContext) -> int | None:
    """Where another table starts: after a gap, with a title or with other names."""
    starts = rows[LINE].diff() > 1
    if context.options.footer_rows is not None or not header.values or not starts.any():
        return None
    for place in sorted(header.values)[:3]:
        starts &= ~rows[str(place)].str.contains(r"^\s*[-+]?[\d.]").fill_null(False)
    for start in starts.arg_true()[:_MOST_GAPS]:
        last, *rest = rows_of(rows.slice(start - 1, 12), context.format == "text")
        titles = len(list(takewhile(lambda row: row.filled == 1 and row.is_wordy, rest)))
        if len(rest) < titles + 3 or touch(last, rest[0]):
            continue
        names, *below = rest[titles:]
        is_repeat = names.cells[: len(header.labels)] == header.labels
        has_data = touch(names, below[0]) and below[1].filled > 1
        is_titled = titles and (is_repeat or 0 in header.values)
        if has_data and (is_titled or (not is_repeat and heads_values(names, below))):
            found = f"Another table starts in {context.at(rest[0].line)} ({shown(rest[0].first)})"
            if context.options.header_row is None:
                other = f", or to {names.line} to read this one" * (is_repeat or names.is_wordy)
                advice = f"Set the option `header_row` to {header.line} to read the first{other}."
                raise FileError(f"{found}. {advice}")
            context.warn("table_skipped", f"{found}, and is skipped.")
            return int(start)
    return None


def count_notes(tail: Sequence[Row], header: Header, short: set[int], context: ReadContext) -> int:
    """How many of the last rows are notes. Their shape tells, in any language."""
    if context.options.footer_rows is not None:
        return min(context.options.footer_rows, len(tail))
    start, texts, is_prose, is_sure = len(tail), header.texts, False, True
    # In a file with short lines or gaps all along, they set nothing apart.
    apart = [row.line in short or not touch(above, row) for above, row in pairwise(tail)]
    for at in reversed(range(1, len(tail))):
        row, data = tail[at], tail[: min(at, 3)]
        labels = [other.cells[row.cells.index(row.first)] for other in tail[:at]]
        is_apart = apart[at - 1] and not any(apart[: len(data) - 1])
        sign = None if any(map(_NOTE.match, labels[: len(data)])) else _NOTE.match(row.first)
        kinds = [kind_of(cell) for n, cell in enumerate(row.cells) if cell and n not in texts]
        is_misfit = 2 * kinds.count("word") >= max(len(kinds), 1)
        is_lone = row.filled == 1 and kind_of(row.first) == "word"
        if not (is_misfit or is_lone or (sign and (is_apart or row.first.endswith(":")))):
            break
        # A row with missing values is sparse too, so the notes must open with more than that.
        is_sparse = row.filled < min(other.filled for other in data)
        is_odd = is_apart or is_misfit or len(row.first) > 2 * max(map(len, labels))
        is_prose |= any(" " in cell or len(cell.encode()) > _LONGEST_WORD for cell in row.cells)
        is_remark = (is_sparse and is_odd) or (is_apart and is_misfit)
        if (is_remark and is_prose and row.first not in labels) or (sign and (is_sparse or is_odd)):
            start = at
            is_sure = (
                (not sign["weak"] or is_apart) if sign else is_apart and is_sparse and row.is_wordy
            )
    if not is_sure:
        raise _unclear(tail[start], "a note", context)
    return _skipped(tail, len(tail) - start, context)


def count_totals(
    tail: Sequence[Row], columns: Sequence[pl.Series], header: Header, context: ReadContext
) -> int:
    """How many of the last rows are totals: every number in them must add up."""
    if context.options.footer_rows is not None or not tail:
        return 0

    def is_labelled(row: Row) -> bool:
        column = columns[row.cells.index(row.first)]
        is_total = _TOTAL.fullmatch(row.first) and column.dtype == pl.String and not row.is_wordy
        return bool(is_total and (column.str.strip_chars(PADDING) == row.first).sum() == 1)

    labelled = list(takewhile(is_labelled, reversed(tail[2:])))
    for count in range(len(labelled), 0, -1):
        above = [column.head(-count) for column in columns]
        if all(_adds_up(row, above) for row in labelled[:count]):
            top = labelled[count - 1]
            # A model called `mean` may score the others' mean by chance, to two digits.
            if not _is_sum(top) and len(re.sub(r"\D", "", "".join(top.cells)).lstrip("0")) < 3:
                raise _unclear(top, "the mean of the rows above", context)
            return _skipped(tail, count, context)
    for row in filter(_is_sum, labelled):
        raise _unclear(row, "a total, though the rows above do not add up to it", context)
    labels = next((column for column in columns if column.dtype == pl.String), pl.Series([""]))
    if labelled or labels.is_in(["Total", "TOTAL", "Subtotal"]).any():
        message = "Some rows are labelled as totals or means, and are read as data."
        context.warn("totals_kept", f"{message} If they are not, leave them out.")
    return _skipped(tail, int(_is_bare_total(tail[-1], columns, header)), context)


def _is_sum(row: Row) -> bool:
    return bool(re.match(f"(?i){_SUM}", row.first))


def _adds_up(row: Row, columns: Sequence[pl.Series]) -> bool:
    """Whether each number is its column's mean or, if the label allows, its sum."""

    def matches(stated: Decimal, above: pl.Series) -> bool:
        last_digit = 10.0 ** min(int(stated.as_tuple().exponent), 0)
        is_near = partial(isclose, stated, abs_tol=0.5001 * last_digit)
        is_sum = _is_sum(row) and is_near(above.sum(), rel_tol=_ROUNDING)
        return is_sum or is_near(float(above.sum()) / max(above.count(), 1))

    pairs = [pair for pair in zip(row.cells, columns, strict=False) if kind_of(pair[0]) == "value"]
    return all(any(starmap(matches, _readings(*pair))) for pair in pairs)


def _is_bare_total(row: Row, columns: Sequence[pl.Series], header: Header) -> bool:
    """Whether a row with no known label holds only the exact sums of the columns above it."""
    kinds = dict(enumerate(map(kind_of, row.cells[: len(columns)])))
    places = [place for place, kind in kinds.items() if kind == "value"]
    is_full = len(places) == len(columns)
    if len(places) <= is_full or any(kinds[place] == "word" for place in header.texts):
        return False

    def matches(stated: Decimal, above: pl.Series) -> bool:
        value, sizes = float(stated), above.abs()
        # A few small counts, or values of mixed signs, can add up to an ordinary one by chance.
        is_telling = (sizes > 0).sum() > (5 if is_full else 2) and (sizes < abs(value)).all()
        return is_telling and abs(value - float(above.sum())) <= 1e-9 * float(sizes.sum())

    places.sort(key=lambda place: columns[place].dtype == pl.String)  # The cheap ones first.
    return all(any(starmap(matches, _readings(row.cells[n], columns[n].head(-1)))) for n in places)


def _readings(cell: str, column: pl.Series) -> Iterator[tuple[Decimal, pl.Series]]:
    """A cell and the column above it as numbers, under each decimal mark."""
    for mark in (".", ","):
        stated = Numerals(pl.Series([cell, "0"])).pointed(mark)[0]
        if stated and Decimal(stated).is_finite():
            is_text = column.dtype == pl.String
            above = Numerals(column.str.strip_chars(PADDING)).pointed(mark) if is_text else column
            yield Decimal(stated), above.cast(pl.Float64, strict=False)


def _unclear(row: Row, what: str, context: ReadContext) -> FileError:
    return FileError(
        f"{shown(row.first)} in {context.at(row.line)} could be data, or {what}. Set the option "
        "`footer_rows` to the number of filled rows to skip at the end, or to 0 to read them all."
    )


def _skipped(tail: Sequence[Row], count: int, context: ReadContext) -> int:
    if count:
        context.warnings[:] = [each for each in context.warnings if each.code != "footer_skipped"]
        where = f"Everything from {context.at(tail[-count].line)} on is skipped as totals or notes."
        context.warn("footer_skipped", f"{where} If it is data, set `footer_rows` to 0.")
    return count
