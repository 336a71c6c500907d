"""Finds where a table ends: above another table, notes or totals.

A row is left out only if it says or shows that it is no data. One that could be either is refused.
"""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import partial
from itertools import pairwise, starmap, takewhile
from math import isclose

import polars as pl

from restrap.errors import FileError
from restrap.tables.context import ReadContext, shown
from restrap.tables.headers import LINE, Header, Row, heads_values, rows_of, touch
from restrap.tables.numerals import Numerals
from restrap.tables.spellings import kind_of, trimmed

TAIL_ROWS = 30
"""How many rows may be notes or totals, beyond those that `footer_rows` names."""
_SUM = re.compile(
    r"(?i)((grand |sub-?)?total[se]?|totaal|s[uo]mme|sum|(ins)?gesamt|[合总][计計]):?"
)
_MEAN = re.compile(r"(?i:average|mean):?|All")
"""These may be categories too. `All` is pandas' name for a margin, which is a sum or a mean."""
_NOTE_WORDS = (
    "sources?|not[ae]s?|remarks?|legend|updated|quellen?|anmerkung(?:en)?|hinweis|fuentes?|fontes?"
    "|bron|källa|kilde|źródło|kaynak|sumber|источник|примечани[ея]|[来來]源|[注註说說][释釋明意]?"
    "|出[典所处]|資料|備考|주|자료|출처|المصدر|स्रोत"
)
_COLON = r"(?::\s|:$|\uff1a)"
_NOTE = re.compile(
    rf"(?i)```|[*©※†]|#(?!\w)|\(?\w\) |\(\d+ \w+.*\)$|(?:\w+ |[^ -~]*)(?:{_NOTE_WORDS}) ?{_COLON}"
    rf"|(?:copyright|generated|exported|printed|downloaded) |(?P<weak>#|[^:]{{1,30}}{_COLON})"
)
"""How a note starts: with a sign, a count in brackets, or a word that says so. A tag, a film's
title or an error message may start in the weak ways."""
_MOST_GAPS, _LONGEST_WORD = 100, 15
_ROUNDING = 0.005  # Of a sum whose terms were rounded.

Parts = list[pl.Series]
"""A column in batches, each of them numbers or text."""


def next_table(rows: pl.DataFrame, header: Header, context: ReadContext) -> int | None:
    """Where another table starts: after a gap, with a title, other names, or other labels."""
    starts = rows[LINE].diff() > 1
    if context.options.footer_rows is not None or not header.values or not starts.any():
        return None
    for place in sorted(header.values)[:3]:
        starts &= ~rows[str(place)].str.contains(r"^\s*[-+]?[\d.]").fill_null(False)
    for start in starts.arg_true()[:_MOST_GAPS]:
        last, *rest = rows_of(rows.slice(start - 1, 12), context)
        titles = len(list(takewhile(lambda row: row.filled == 1 and row.is_wordy, rest)))
        if len(rest) < titles + 3 or touch(last, rest[0]):
            continue
        names, *below = rest[titles:]
        if is_repeat := names.cells[: len(header.labels)] == header.labels:
            above = [*(row for row in header.below if row.line < last.line), last]
            is_new = titles or not _go_on(above, below)
        else:
            is_new = (titles and 0 in header.values) or heads_values(names, below)
        if is_new and touch(names, below[0]) and below[1].filled > 1:
            found = f"Another table starts in {context.at(rest[0].line)} ({shown(rest[0].first)})"
            if context.options.header_row is None:
                other = f", or to {names.line} to read this one" * (is_repeat or names.is_wordy)
                both = " To read both as one, set `footer_rows` to 0." * is_repeat
                advice = f"Set the option `header_row` to {header.line} to read the first{other}."
                raise FileError(f"{found}. {advice}{both}")
            context.warn("table_skipped", f"{found}, and is skipped.")
            return int(start)
    return None


def _go_on(above: list[Row], below: list[Row]) -> bool:
    """Whether rows under the same header are the next page of a table.

    They are not if distinct labels come again, or if years follow months: 2020 under 202012.
    """
    labels, later = [row.cells[0] for row in above], [row.cells[0] for row in below[:2]]
    digits, more = ({len(re.findall(r"\d", each)) for each in some} for some in (labels, later))
    is_other_form = len(digits) == len(more) == 1 and abs(min(digits) - min(more)) > 1
    return not (is_other_form or (len(set(labels)) == len(labels) and set(later) & set(labels)))


def without_footer(
    rows: pl.DataFrame, earlier: Iterable[Parts], header: Header, context: ReadContext
) -> pl.DataFrame:
    """The last batch without its notes and totals. `earlier` has the columns of those before."""
    if (count := context.options.footer_rows) is None:
        count = _count_notes(tail := rows_of(rows.tail(TAIL_ROWS), context), header, context)
        last = rows.head(rows.height - count)
        columns = [[*own, text] for own, text in zip(earlier, last, strict=False)]
        count += _count_totals(tail[: len(tail) - count], columns, header, context)
    if not (count := min(count, rows.height)):
        return rows
    where = f"Everything from {context.at(rows[LINE][-count])} on is skipped as totals or notes."
    context.warn("footer_skipped", f"{where} If it is data, set `footer_rows` to 0.")
    return rows.head(-count)


def _count_notes(tail: list[Row], header: Header, context: ReadContext) -> int:
    """Notes stand apart from the table, in any language, or start as only a note does."""
    start, texts, is_prose, is_sure = len(tail), header.texts, False, True
    # In a file with short lines or gaps all along, they set nothing apart.
    apart = [row.line in context.short_lines or not touch(up, row) for up, row in pairwise(tail)]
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
        longest = max(len(label.encode()) for label in labels)
        is_long = len(row.first.encode()) > max(_LONGEST_WORD, 2 * longest)
        is_prose |= any(" " in cell or len(cell.encode()) > _LONGEST_WORD for cell in row.cells)
        is_remark = (is_sparse and (is_apart or is_long)) or (is_apart and is_misfit)
        is_odd = is_sparse or is_apart or is_misfit or is_long
        if (is_remark and is_prose and row.first not in labels) or (sign and is_odd):
            start = at
            is_sure = (
                (not sign["weak"] or is_apart) if sign else is_apart and is_sparse and row.is_wordy
            )
    if not is_sure:
        raise _unclear(tail[start], "a note", context)
    return len(tail) - start


def _count_totals(
    tail: list[Row], columns: list[Parts], header: Header, context: ReadContext
) -> int:
    """Every number in a total must add up, and the less its label says, the more digits must."""

    def times(labels: list[str], place: int) -> int:
        texts = (part for own in columns[place:][:1] for part in own if part.dtype == pl.String)
        return sum(int(trimmed(text).is_in(labels).sum()) for text in texts)

    def is_labelled(row: Row) -> bool:
        is_total = (_SUM.fullmatch(row.first) or _MEAN.fullmatch(row.first)) and not row.is_wordy
        return bool(is_total) and times([row.first], row.cells.index(row.first)) == 1

    labelled = list(takewhile(is_labelled, reversed(tail[2:])))
    is_named = tail[-1].is_wordy or any(kind_of(tail[-1].cells[n]) == "word" for n in header.texts)
    rows = labelled or ([] if is_named or len(columns) == 1 else tail[2:][-1:])
    for count in range(len(rows), 0, -1):
        if all(_adds_up(row, columns, count, bool(labelled)) for row in rows[:count]):
            top = rows[count - 1]
            digits = sum(len(re.sub(r"\D", "", cell).lstrip("0")) for cell in top.cells)
            fewest = 10 if kind_of(top.cells[0]) == "value" else 2
            if digits < fewest and not _SUM.fullmatch(top.first):
                raise _unclear(top, "the sum or the mean of the rows above", context)
            return count
    for row in (row for row in labelled if _SUM.fullmatch(row.first)):
        raise _unclear(row, "a total, though the rows above do not add up to it", context)
    if labelled or (header.texts and times(["Total", "TOTAL", "Subtotal"], min(header.texts))):
        message = "Some rows are labelled as totals or means, and are read as data."
        context.warn("totals_kept", f"{message} If they are not, leave them out.")
    return 0


def _adds_up(row: Row, columns: list[Parts], totals: int, is_labelled: bool) -> bool:
    """Whether each number is the sum or the mean of its column, less the last `totals` rows."""
    pairs = [pair for pair in zip(row.cells, columns, strict=False) if kind_of(pair[0]) == "value"]

    def matches(stated: Decimal, column: pl.Series) -> bool:
        total = float((above := column.head(-totals)).sum())
        if not is_labelled:  # A few small counts, or mixed signs, often add up to a usual value.
            is_long = (above != 0).sum() > (5 if len(pairs) == len(columns) else 2)
            return is_long and isclose(stated, total) and (above.abs() < abs(float(stated))).all()
        last_digit = 10.0 ** min(int(stated.as_tuple().exponent), 0)
        is_near = partial(isclose, stated, abs_tol=0.5001 * last_digit)
        is_sum = bool(_SUM.fullmatch(row.first)) and is_near(total, rel_tol=_ROUNDING)
        is_sum |= row.first == "All" and is_near(total)
        return is_sum or is_near(total / max(above.count(), 1))

    return all(any(starmap(matches, _readings(*pair))) for pair in pairs)


def _readings(cell: str, parts: Parts) -> Iterator[tuple[Decimal, pl.Series]]:
    """A cell and its column as numbers, with a decimal point and with a decimal comma."""
    numbers = [part for part in parts if part.dtype != pl.String]
    for commas in (False, True):
        stated = Numerals(pl.Series([cell, "0"])).pointed(commas)[0]
        if stated and Decimal(stated).is_finite():
            texts = [Numerals(trimmed(text)).pointed(commas) for text in parts[len(numbers) :]]
            yield Decimal(stated), pl.concat(part.cast(pl.Float64) for part in numbers + texts)


def _unclear(row: Row, what: str, context: ReadContext) -> FileError:
    return FileError(
        f"{shown(row.first)} in {context.at(row.line)} could be data, or {what}. Set the option "
        "`footer_rows` to the number of filled rows to skip at the end, or to 0 to read them all."
    )
