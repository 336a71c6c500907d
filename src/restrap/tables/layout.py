"""Cuts a table out of a grid: below its header, and above another table, notes or totals.

A row is left out only if it says or shows that it is no data. One that could be either is refused.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from itertools import chain, pairwise, repeat, takewhile
from math import isclose
from typing import Any

import polars as pl

from restrap.errors import FileError
from restrap.tables import grids
from restrap.tables.context import Cells, ReadContext, shown
from restrap.tables.grids import HEAD_ROWS, LINE, WIDTH, Row, cells_of, rows_of, value_columns
from restrap.tables.headers import Header, are_names, find_header, scale_of
from restrap.tables.numerals import Numerals, plain_values
from restrap.tables.sources import as_text, in_one_type
from restrap.tables.spellings import kind_of, trimmed

_TAIL_ROWS, _FIRST_BREAKS, _MOST_BREAKS, _LONGEST_WORD = 30, 20, 100, 15
_ROUNDING = 0.005  # Of a sum whose terms were rounded.
_SUM = re.compile(r"(?i)((grand |sub-?)?totaa?l[se]?|s[uo]mme|sum|(ins)?gesamt|[合总][计計]):?")
_MARGIN = re.compile(r"(?i:average|mean):?|All|(?i:.*\btotal\b.*)")
"""These may be categories too. `All` is pandas' name for a margin, which is a sum or a mean."""
_NOTE_WORDS = (
    "sources?|(?:foot)?not[ae]s?|remarks?|legend|updated|quellen?|anmerkung(?:en)?|hinweis|fuentes?"
    "|fontes?|bron|källa|kilde|źródło|kaynak|sumber|источник|примечани[ея]|[来來]源|出[典所处]|資料"
    "|[注註说說][释釋明意]?|備考|주|자료|출처|المصدر|स्रोत"
)
_COLON, _MADE = r"(?::\s|:$|\uff1a)", "(?:generated|exported|printed|downloaded) "
_NOTE = re.compile(
    rf"(?i)(?P<said>```|©|copyright |[-=_+]{{5}}|\(\d+ \w+.*\)$|{_MADE}.*\d{{4}}"
    r"|\W*end of (?:data|file|report|table)\W*$"
    rf"|(?:\w+ |[^ -~]*)(?:{_NOTE_WORDS}) ?{_COLON})|(?P<end>\W*(?:eof|end)\W*$)"
    rf"|(?P<mark>(?!\*+\w+\*)[*※†#]+ ?|\(?\w\) )|[^:]{{1,30}}{_COLON}|{_MADE}(?:by|on|at|from) "
)
"""How a note may start. A tag, a film's title or a message may too, unless it is `said`."""

Parts = list[pl.Series]
"""A column in blocks, each as plain values or as text."""


def table_of(rows: Sequence[Sequence[Any]], context: ReadContext) -> Cells:
    """The table in the rows of a sheet or a JSON array, whose values are first made text."""
    values = list(zip(*rows, strict=True))
    columns = grids.unmistakable([*map(as_text, values)], values, context)
    batch = grids.numbered(pl.DataFrame({str(n): each for n, each in enumerate(columns)}), 1)
    head = rows_of(batch.head(HEAD_ROWS + (context.options.header_row or 0)), context)
    return table_in(head, [batch], context)


def table_in(head: list[Row], batches: Iterable[pl.DataFrame], context: ReadContext) -> Cells:
    """The table in these batches. Plain values are typed as they come, to spare memory."""
    header = find_header(head, context)
    parts: dict[str, Parts] = {name: [] for name in context.column_names(header.labels)}
    lines, short, texts = pl.Series(dtype=pl.Int64), [], {*context.mixed, *context.options.text}
    for rows in filter(len, _body(batches, header, [*parts.values()], context)):
        context.check_shape(len(lines.append(rows[LINE])), len(parts))
        _check_widths(rows, header, context)
        short += rows[LINE].filter(rows[WIDTH] < header.named)[:1].to_list()
        for (name, own), text in zip(parts.items(), cells_of(rows), strict=False):
            is_text = name in texts or (own and own[0].dtype == pl.String)
            own.append(text.alias("") if is_text else plain_values(text.alias(""), context))
    if lines.is_empty():
        raise FileError("The table has column names but no rows.")
    for line in short[:1]:
        message = f"Some rows have too few cells, first in {context.at(line)}."
        if context.separator == " ":
            raise FileError(f"{message} Spaces do not show which are missing, so write NA there.")
        context.warn("short_rows", f"{message} Their last columns are read as missing.")
    columns = {}
    for (name, own), label in zip(parts.items(), header.labels, strict=True):
        has_flags_and_more = len({part.dtype == pl.Boolean for part in own if part.count()}) > 1
        if has_flags_and_more or not (alike := in_one_type(own)):
            context.mixed.add(name)
        elif label or len(parts) == 1 or any(trimmed(part).count() for part in alike):
            columns[name] = pl.concat(alike, rechunk=True)
        own.clear()
    return Cells(columns, lines, context)


def _body(
    batches: Iterable[pl.DataFrame], header: Header, so_far: list[Parts], context: ReadContext
) -> Iterator[pl.DataFrame]:
    """The rows of data, without blank rows, repeats of the header, a footer or a table below."""
    reach = 2 * (_TAIL_ROWS + (context.options.footer_rows or 0))
    held = pl.DataFrame()  # Its last rows may turn out to be a footer.
    for batch in batches:
        if held.height > HEAD_ROWS + reach:  # Fewer may not show their type.
            yield _without_repeats(held[:-reach], header, context)
            held = held[-reach:]
        rows = _below(header, batch, context)
        held = pl.concat([held, rows], how="diagonal") if held.height else rows
        if (end := _next_table(held, header, context)) is not None:
            held = held[:end]
            break
    yield _without_footer(_without_repeats(held, header, context), so_far, header, context)


def _below(header: Header, batch: pl.DataFrame, context: ReadContext) -> pl.DataFrame:
    """The batch's filled rows under the header."""
    batch = batch[batch[LINE].search_sorted(header.end, side="right") :]
    blank = _rows_like(batch, [""] * batch.width) if batch.height else []
    if blank and len(header.labels) == 1 and blank[0] < batch.height - len(blank):
        message = "Empty cells of the only column are skipped. Write NA to keep such a row."
        context.warn("blank_rows", message)
    return batch.filter(~pl.int_range(pl.len()).is_in(blank)) if blank else batch


def _without_repeats(rows: pl.DataFrame, header: Header, context: ReadContext) -> pl.DataFrame:
    is_telling = sum(map(bool, header.labels)) > 1 and "word" in map(kind_of, header.labels)
    if not (is_telling and rows.height and (repeats := _rows_like(rows, header.labels))):
        return rows
    where = context.at(rows[LINE][repeats[0]])
    context.warn("header_repeated", f"The header is repeated in {where}, and skipped.")
    return rows.filter(~pl.int_range(pl.len()).is_in(repeats))


def _rows_like(rows: pl.DataFrame, cells: list[str]) -> list[int]:
    """The rows that hold just these cells. The first column rules out nearly all."""
    first = rows["0"]
    is_padded = ((first < "!") | (first > "~")).fill_null(True)  # Far quicker than trimming.
    found = (is_padded | first.str.starts_with(cells[0]) if cells[0] else is_padded).arg_true()
    for column, cell in zip(cells_of(rows), cells, strict=False):
        if len(found):
            found = found.filter(trimmed(column.gather(found)).eq_missing(cell or None))
    return found.to_list()


def _check_widths(rows: pl.DataFrame, header: Header, context: ReadContext) -> None:
    """Refuses a value that no column is named for: the cells before it may have shifted."""
    for extra in map(trimmed, cells_of(rows)[len(header.labels) :]):
        for row in extra.is_not_null().arg_true()[:1]:
            raise FileError(
                f"There is a cell too many in {context.at(rows[LINE][row])}: {shown(extra[row])} "
                "comes after the last column. Put quotes around a value that holds the separator, "
                "or set the option `separator`, `header_row` or `footer_rows`."
            )


def _next_table(rows: pl.DataFrame, header: Header, context: ReadContext) -> int | None:
    """Where another table starts: at its titles, or else at its names."""
    for start in _breaks(rows, header) if context.options.footer_rows is None else ():
        last, *rest = rows_of(rows.slice(start - 1, 12), context)
        titles = len(list(takewhile(lambda row: row.filled == 1 and row.is_wordy, rest)))
        own = rest[titles:]
        if own[1:] and own[0].touches(own[1]) and _is_table(last, rest[:titles], own, header):
            found = f"Another table starts in {context.at(rest[0].line)} ({shown(rest[0].first)})"
            if context.options.header_row is not None:
                context.warn("table_skipped", f"{found}, and is skipped.")
                return start
            has_names = are_names(own[0], own[1:]) is not False
            other = f", or to {own[0].line} to read this one" * has_names
            advice = f"Set the option `header_row` to {header.line} to read the first{other}."
            raise FileError(f"{found}. {advice} To read both as one, set `footer_rows` to 0.")
    return None


def _breaks(rows: pl.DataFrame, header: Header) -> list[int]:
    """Rows that may start a table: after a gap or a change of width, or at a repeated name."""
    is_named = rows["0"].eq_missing(header.labels[0] or None) & (header.line > 0)
    is_break = (rows[LINE].diff() > 1) | (rows[WIDTH].diff() != 0) | is_named | is_named.shift(-1)
    starts = wordy = is_break[1:].arg_true() + 1
    for place in sorted(header.values)[:3]:  # A file may have too many breaks to look at each.
        is_number = rows[str(place)].gather(wordy).str.contains(r"^\s*[-+]?[\d.]")
        wordy = wordy.filter(~is_number.fill_null(False))
    return sorted({*starts[:_FIRST_BREAKS], *wordy[:_MOST_BREAKS]})


def _is_table(last: Row, titles: list[Row], rows: list[Row], header: Header) -> bool:
    """Whether rows are a table of their own: they are set apart, and have names or a title."""
    names, labels = rows[0], header.labels
    below = list(takewhile(lambda row: len(row.cells) == len(rows[1].cells), rows[1:]))
    above = [*(row for row in header.head if header.end < row.line < last.line), last]
    has_gap = not last.touches([*titles, names][0])
    # A lone word may also be a row of data, or the label of a group, as the first row then is.
    is_short = titles and len(titles[0].cells) < header.named and above[0].filled > 1
    has_title = is_short or (titles and 0 in header.values and (has_gap or titles[0].cells[0]))
    if names.cells[: len(labels)] == labels:
        page = list(takewhile(lambda row: row.cells != names.cells, below))
        is_anew = (has_gap or titles) and _start_over(above, page)
        return bool(has_title or (has_gap and titles) or is_anew)
    is_series = scale_of(names) in ("year", "date")
    shares_name = names.cells[0] == labels[0] and bool(labels[0] or is_series)
    shares_name &= all(row.cells[0] != labels[0] for row in above)
    if names.is_wordy:
        has_names = names.heads(below) or (shares_name and not header.values)
    else:  # Among values, a word is likelier a failure than a name.
        is_likely = (shares_name or is_series) and not names.words & value_columns(below)
        has_names = is_likely and bool(are_names(names, below))
    is_section = len(labels) != len(set(names.cells)) == len(rows[1].cells) > 2
    is_new = has_names and (has_gap or is_section or (header.values and (shares_name or has_title)))
    if below[1:] and below[1].filled > 1:
        return bool(is_new or (has_gap and has_title))
    return bool(is_new) and below[0].filled >= names.filled and not _NOTE.match(names.first)


def _start_over(above: list[Row], below: list[Row]) -> bool:
    """Whether distinct labels come again, or years follow months: 2020 under 202012.

    If not, rows under the same header are the next page of a table.
    """
    labels, later = ([row.cells[0] for row in rows if row.cells[0]] for rows in (above, below))
    digits, more = ({len(re.findall(r"\d", each)) for each in some} for some in (labels, later[:2]))
    is_other_form = len(digits) == len(more) == 1 and abs(min(digits) - min(more)) > 1
    are_distinct = len({*labels}) == len(labels) and len({*later}) == len(later)
    return len(later) > 1 and (is_other_form or (are_distinct and bool({*later[:2]} & {*labels})))


def _without_footer(
    rows: pl.DataFrame, so_far: list[Parts], header: Header, context: ReadContext
) -> pl.DataFrame:
    if (count := context.options.footer_rows) is None and rows.height:
        count = _count_notes(tail := rows_of(rows.tail(_TAIL_ROWS), context), header, context)
        last = cells_of(rows[: -count or None])
        table = [[*own, part] for own, part in zip(chain(so_far, repeat([])), last, strict=False)]
        count += _count_totals(tail[: -count or None], table, header, context)
    if skipped := min(count or 0, rows.height):
        found = f"Everything from {context.at(rows[LINE][-skipped])} on is skipped as totals or"
        context.warn("footer_skipped", f"{found} notes. If it is data, set `footer_rows` to 0.")
    return rows[: rows.height - skipped]


def _count_notes(tail: list[Row], header: Header, context: ReadContext) -> int:
    """Notes stand apart from the table, in any language, or start as only a note does."""
    start, is_prose, is_sure = len(tail), False, True
    # In a file with short lines or gaps all along, they set nothing apart.
    apart = [len(row.cells) < header.named or not up.touches(row) for up, row in pairwise(tail)]
    for at in reversed(range(1, len(tail))):
        row, data, place = tail[at], tail[: min(at, 3)], tail[at].cells.index(tail[at].first)
        labels = ["".join(other.cells[place : place + 1]) for other in tail[:at]]
        is_apart = apart[at - 1] and not any(apart[: len(data) - 1])
        sign = None if any(map(_NOTE.match, labels[: len(data)])) else _NOTE.match(row.first)
        filled = {n for n in header.values if any(row.cells[n : n + 1])}
        is_misfit = 2 * len(row.words & filled) >= max(len(filled), 1)
        is_lone = row.filled == 1 and place in row.words
        if not (is_misfit or is_lone or (sign and (is_apart or row.first.endswith(":")))):
            break
        # A row with missing values is sparse too, so the notes must open with more than that.
        is_sparse = row.filled < min(other.filled for other in data)
        longest = max(len(label.encode()) for label in labels)
        is_long = len(row.first.encode()) > max(_LONGEST_WORD, 2 * longest)
        is_prose |= any(" " in cell or len(cell.encode()) > _LONGEST_WORD for cell in row.cells)
        is_remark = (is_sparse and (is_apart or is_long)) or (is_apart and is_misfit)
        if sign and (is_sparse or is_apart or is_misfit or is_long):
            is_out_of_place = place in header.values and (sign["mark"] or sign["end"])
            is_footnote = sign["mark"] and _is_footnote(sign["mark"], labels, header.head + tail)
            start, is_sure = at, bool(sign["said"] or is_apart or is_out_of_place or is_footnote)
        elif is_remark and is_prose and row.first not in labels:
            start, is_sure = at, is_apart and is_sparse and row.is_wordy
    if not is_sure:
        raise _unclear(tail[start], "a note", context)
    return len(tail) - start


def _is_footnote(mark: str, labels: list[str], rows: list[Row]) -> bool:
    """Whether a cell calls for it, or it stands by itself under labels that are short."""
    call = re.compile(rf"[^*#(]+\(?{re.escape(mark.strip('( '))}")
    is_free_text = 2 * sum(label.count(" ") > 1 for label in labels) > len(labels)
    is_alone = (mark.endswith(" ") or not mark.isascii()) and not is_free_text
    return is_alone or any(call.fullmatch(cell) for row in rows for cell in row.cells)


def _count_totals(tail: list[Row], table: list[Parts], header: Header, context: ReadContext) -> int:
    """Every number in a total must add up, and the less its label says, the more digits must."""

    def is_labelled(row: Row) -> bool:
        is_total = (_SUM.fullmatch(row.first) or _MARGIN.fullmatch(row.first)) and not row.is_wordy
        return bool(is_total) and _count(table[row.cells.index(row.first)], [row.first]) == 1

    labelled = list(takewhile(is_labelled, reversed(tail[2:])))
    is_named = tail[-1].is_wordy or tail[-1].words - header.values or len(header.labels) == 1
    totals = labelled or ([] if is_named else tail[2:][-1:])
    for count in range(len(totals), 0, -1):
        if all(_adds_up(row, table, count, bool(labelled), context) for row in totals[:count]):
            top = totals[count - 1]
            digits = sum(len(re.sub(r"\D", "", cell).lstrip("0")) for cell in top.cells)
            fewest = 10 if kind_of(top.cells[0]) == "value" else 2
            if digits < fewest and not _SUM.fullmatch(top.first):
                raise _unclear(top, "the sum or the mean of the rows above", context)
            return count
    for row in (row for row in labelled if _SUM.fullmatch(row.first)):
        raise _unclear(row, "a total, though the rows above do not add up to it", context)
    texts = [own for n, own in enumerate(table[:9]) if n not in header.values]
    if labelled or (texts and _count(texts[0], ["Total", "TOTAL", "Subtotal"])):
        message = "Some rows are labelled as totals or means, and are read as data."
        context.warn("totals_kept", f"{message} If they are not, leave them out.")
    return 0


def _count(column: Parts, words: list[str]) -> int:
    return sum(int(trimmed(part).is_in(words).sum()) for part in column if part.dtype == pl.String)


def _adds_up(
    row: Row, table: list[Parts], skip: int, is_labelled: bool, context: ReadContext
) -> bool:
    """Whether each number is the sum or the mean of its column, but for its last `skip` rows."""
    pairs = [pair for pair in zip(row.cells, table, strict=False) if kind_of(pair[0]) == "value"]

    def numbers(text: pl.Series, commas: bool) -> pl.Series:
        is_text = (values := plain_values(text, context)).dtype == pl.String
        return (Numerals(trimmed(text)).pointed(commas) if is_text else values).cast(pl.Float64)

    def matches(cell: str, parts: Parts, commas: bool) -> bool:
        above = (numbers(part, commas) for part in [*parts[:-1], parts[-1][:-skip]])
        stated = Decimal(Numerals(pl.Series([cell, "0"])).pointed(commas)[0] or "nan")
        if not stated.is_finite():
            return False
        if not is_labelled:  # A few small counts, or mixed signs, often add up to a usual value.
            last = numbers(parts[-1][:-skip].tail(_TAIL_ROWS), commas).abs()
            is_long = (last != 0).sum() > (5 if len(pairs) == len(row.cells) else 2)
            is_largest = is_long and (last < abs(float(stated))).all()
            return is_largest and isclose(stated, pl.concat(above).sum())
        total = float((column := pl.concat(above)).sum())
        last_digit = 10.0 ** min(int(stated.as_tuple().exponent), 0)
        is_near = partial(isclose, stated, abs_tol=0.5001 * last_digit)
        is_sum = is_near(total, rel_tol=_ROUNDING if _SUM.fullmatch(row.first) else 1e-9)
        is_sum &= not re.match("(?i)average|mean", row.first)
        return is_sum or is_near(total / max(column.count(), 1))

    return all(matches(*pair, False) or matches(*pair, True) for pair in pairs)


def _unclear(row: Row, what: str, context: ReadContext) -> FileError:
    return FileError(
        f"{shown(row.first)} in {context.at(row.line)} could be data, or {what}. Set the option "
        "`footer_rows` to the number of filled rows to skip at the end, or to 0 to read them all."
    )
