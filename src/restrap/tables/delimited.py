"""Reads CSV and its relatives, a block of lines at a time.

polars parses each block that has one full record on every line. The csv module parses the others,
because the manual promises to name the line of a short row, a long row or an unclosed quote, and
polars does not say which line that is. The manual also promises to find the separator past titles
and notes, and to leave one column of words whole, neither of which `csv.Sniffer` does.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from importlib.util import find_spec, module_from_spec
from io import StringIO, TextIOWrapper
from itertools import groupby, islice, zip_longest
from statistics import median_high
from typing import Any, TextIO

import polars as pl

from restrap.errors import FileError, TooLargeError
from restrap.tables.context import Cells, ReadContext
from restrap.tables.grids import HEAD_ROWS, LINE, WIDTH, Row, numbered
from restrap.tables.layout import table_in
from restrap.tables.opening import rewound
from restrap.tables.spellings import CURRENCY, MEASURE, PADDING, RULE, kind_of

BLOCK = 2**23
"""Characters parsed at once."""
_COLUMNS_PER_BLOCK = 1000  # Each column of each block has a fixed cost, so wide files take more.
_HEAD, _LONGEST_LINE, _LINES_IN_A_CELL = 2**20, 2**24, 10_000
_USUAL = "\t;|,"  # On a tie the rarer one wins, since commas also come in numbers and in text.
_NO_SEPARATOR = "\x1f"  # Stands in for the separator of a file with one column.
_SEPARATOR_LINE = re.compile(r'(?i)"?sep=([\t -!#-~])"?[,;\t]*\n')  # As Excel writes it.
_SPACED_VALUE = rf"-?\d{{1,3}}(?: \d{{3}})+|[-\d.]+ (?:%|{CURRENCY}|{MEASURE})|[-\d./]+ \d+:[\d:.]+"
_QUOTED = '"(?:[^"]|"")*"'
_BARE_CODE = r"(?m)(?:^|[,;\t])(?!NA\b|TRUE|FALSE)[A-Z]{2,5}(?:[,;\t]|$)"

# A second instance of the csv parser, since the first one's limit is the whole program's.
_spec: Any = find_spec("_csv")
_csv = module_from_spec(_spec)
_spec.loader.exec_module(_csv)
_csv.field_size_limit(2**31 - 1)


def read_delimited(text: TextIOWrapper, context: ReadContext) -> Cells:
    ends = re.findall(r'"[^"]*"|(\r{0,2}\n|\r)', rewound(text, "").read(_HEAD))
    # Where lines end in line feeds, pandas leaves a carriage return in a cell without quotes.
    newline = None if 2 * ends.count("\r") >= len(ends) - ends.count("") else "\n"
    skipped, text = context.options.header_row or 0, rewound(text, newline)
    start = "".join(_line(text) for _ in range(skipped + 4)) + text.read(_HEAD) + _line(text)
    head = list(islice(StringIO(_standard(start)), skipped + HEAD_ROWS))
    if declared := head and _SEPARATOR_LINE.fullmatch(head[0]):
        head[0] = "\n"
    given = context.options.separator or (declared[1] if declared else None)
    context.separator = separator = given or _separator(head)
    context.may_have_row_names = separator != "," or not _splits_values(head)
    unquoted = re.sub(r'"[^"]*"', '"', "".join(head))
    context.quotes_text = unquoted.startswith('"') and not re.search(_BARE_CODE, unquoted)
    # Many programs write TSV with no quoting. One stray quote shows it, and then all are text.
    names = next((line for line in head if "\t" in line), "")
    may_be_bare = separator == "\t" and context.has_quotes and '"' not in names
    blocks = _blocks(rewound(text, newline), BLOCK, BLOCK) if may_be_bare else ()
    is_bare = not all(_are_all(block, "\t", rf'[^"\t\n]*| *{_QUOTED} *') for block in blocks)
    records = split("".join(head), separator)
    rows = [Row(n + 1, end, [cell.strip(PADDING) for cell in cells]) for n, end, cells in records]
    widths = [len(row.cells) for row in rows if row.cells] or [1]
    width, most = median_high(widths), max(widths)
    context.check_shape(0, most)

    def batches() -> Iterator[pl.DataFrame]:
        size = BLOCK * min(16, 1 + width // _COLUMNS_PER_BLOCK)
        # An uneven head is a block of its own, so that its titles do not slow the rest.
        first = size if widths == [width] * len(rows) else sum(map(len, head))
        rewound(text, newline)
        line = 1 + bool(declared and text.readline())
        for block in _blocks(text, first, size):
            context.quotes_text = context.quotes_text and '"NA"' not in block
            lines = range(line, line := line + block.count("\n"))
            block = _strict(block, separator, is_bare, lines.start)
            batch = _regular(block, lines, width, separator)
            yield _irregular(block, lines, width, most, context) if batch is None else batch

    with ThreadPoolExecutor(1) as pool:
        ahead = _read_ahead(batches(), pool) if context.size > BLOCK else batches()
        return table_in(rows, ahead, context)


def _read_ahead(batches: Iterator[pl.DataFrame], pool: Executor) -> Iterator[pl.DataFrame]:
    """Parses each block while the one before it is typed."""
    batch = next(batches, None)
    while batch is not None:
        following = pool.submit(lambda: next(batches, None))
        yield batch
        batch = following.result()


def split(text: str, separator: str) -> Iterator[tuple[int, int, list[str]]]:
    """Each record's cells, after the places of its first line and of the line that follows it."""
    if is_aligned := separator == " ":  # The sign of a comment is no cell.
        text = re.sub("(?m)^# +", "#\xa0", re.sub("(?m)^ +|(?<! ) ++$", "", text))
    source, start = StringIO(_strict(text, separator)), 0
    for cells in (reader := _csv.reader(source, delimiter=separator, skipinitialspace=is_aligned)):
        yield start, (start := reader.line_num), cells


def _strict(text: str, separator: str, is_bare: bool = False, line: int = 0) -> str:
    """The text as CSV that both parsers read alike, with `"Great" film` in quotes of its own.

    Given the `line` on which the text starts, it refuses a quote that is left open.
    """
    mark, padding = rf"\x{ord(separator):02x}", PADDING.replace(separator, "").replace("\n", "")
    indent = " *" * (separator != " ")
    plain = rf'{indent}(?:[^ "{mark}\r\n][^{mark}\r\n]*)?'
    usual = plain if is_bare else f"{_QUOTED}|{plain}"
    if not ('"' in text or "\r" in text) or _are_all(text, mark, usual):
        return text

    def quoted(cell: re.Match[str]) -> str:
        if cell[1] and (not is_bare or "\t" in cell[1] or "\n" in cell[1]):
            return cell[1].lstrip(" ")
        if line and "\n" in cell[0]:
            first = line + text.count("\n", 0, cell.start())
            advice = 'Close it; a quote inside a quoted value is written twice ("").'
            raise FileError(f"A quote opens in line {first} and is not closed. {advice}")
        return '"' + cell[0].replace('"', '""') + '"'

    opening = rf'{indent}"(?:[^"]++|"")*+'
    whole = rf'({opening}")[{padding}]*+(?={mark}|$)'
    loose = rf'{opening}(?:"[^{mark}\n]*|\Z)|[^{mark}\r\n]*+\r[^{mark}\n]*'
    return re.sub(rf"(?m)(?<![^{mark}\n])(?:{whole}|{loose})", quoted, text)


def _are_all(text: str, mark: str, cell: str) -> bool:
    """Whether every cell has this form. polars matches far faster than `re`."""
    return pl.Series([text]).str.contains(rf"^(?:(?:{cell})[{mark}\n])*$").any()


def _separator(head: Sequence[str]) -> str:
    """The character that splits the most lines into the same number of cells."""
    lines = [line for line in head if line.strip() and not RULE.fullmatch(line)]
    lines = [line for line in lines if not line.startswith(("#", "```"))] or lines
    scores = {mark: _agreement(lines, mark) for mark in _USUAL if mark in "".join(lines)}
    if "," in scores and "," not in lines[0] and _are_values(lines[1:]):
        del scores[","]  # A lone name stands over numbers such as 1,5.
    if any(scores.values()):
        return max(scores, key=lambda mark: scores[mark])
    # Text has spaces too, so they take even rows and a column of numbers. R has one name less.
    if not all(re.fullmatch(_SPACED_VALUE, line.strip()) for line in lines[1:]):
        names, *rows = (cells for _, _, cells in split("".join(lines), " "))
        more = len(names) + (lines[0].startswith('"') or len(names) > 1)
        if {len(cells) for cells in rows} in ({len(names)}, {more}) and _have_values(rows):
            return " "
    return _NO_SEPARATOR


def _agreement(lines: Sequence[str], separator: str) -> float:
    """The share of records that have the usual number of cells; 0 if only some text is split."""
    records = [cells for _, _, cells in split("".join(lines), separator)]
    widths = list(map(len, records))
    several = Counter(width for width in widths if width > 1)
    start = widths.index(next(iter(several), 1))
    are_most = 2 * several.total() > len(widths) and 1 not in widths[start:][:3]
    runs = (list(run)[1:] for _, run in groupby(records, len))
    has_table = not start or are_most or any(_have_values(run) for run in runs if run[2:])
    return max(several.values(), default=0) * has_table / len(widths)


def _have_values(rows: list[list[str]]) -> bool:
    return len(rows[0]) > 1 and any(map(_are_values, zip(*rows, strict=True)))


def _are_values(cells: Sequence[str]) -> bool:
    return all(kind_of(cell.strip().replace('""', "")) != "word" for cell in cells)


def _splits_values(head: list[str]) -> bool:
    """Whether a comma in each line may be part of a value: Lee, Ann or 1,234 or 2,5."""
    number = r"\d,\d{3}\b" if re.search(r"\d\.\d", "".join(head)) else r"\d,\d"
    lines = filter(str.strip, head[1:][-20:])
    return all(re.match(rf'(?!").*(?:, |{number})', line) for line in lines)


def _line(text: TextIO) -> str:
    if len(line := text.readline(_LONGEST_LINE)) == _LONGEST_LINE:
        raise TooLargeError(f"A line is longer than {_LONGEST_LINE:,} characters, the limit.")
    return line


def _blocks(text: TextIO, first: int, size: int) -> Iterator[str]:
    """Runs of whole lines that do not end inside quotes."""
    while block := _standard(text.read(first) + _line(text)):
        rest, quotes = list[str](), block.count('"') if '"' in block else 0
        while quotes % 2 and len(rest) < _LINES_IN_A_CELL and (line := _standard(_line(text))):
            rest.append(line)
            quotes += line.count('"')
        yield block if (block := block + "".join(rest)).endswith("\n") else f"{block}\n"
        first = size


def _standard(text: str) -> str:
    """With line feeds for line ends, and doubled quotes for those that Spark escapes."""
    if "\\" in text and re.search(r'(?m)(?:^|[,;\t])"[^"\n]*\\"[^"\s,;|]', text):
        text = re.sub(r'\\([\\"])', lambda found: found[1].replace('"', '""'), text)
    return text.replace("\r\n", "\n").replace("\r\n", "\n") if "\r" in text else text


def _regular(block: str, lines: range, width: int, separator: str) -> pl.DataFrame | None:
    """The block by polars, if it has one full record on each line."""
    # A full record takes a character a cell, so this bounds what short lines can allocate.
    if len(lines) * width > len(block):
        return None
    try:
        schema = dict.fromkeys(map(str, range(width)), pl.String)
        batch = pl.read_csv(block.encode(), has_header=False, separator=separator, schema=schema)
    except (pl.exceptions.PolarsError, OSError):  # It takes text that starts `x^` for zlib.
        return None
    if batch.height != len(lines) or (separator == " " and any(map(pl.Series.has_nulls, batch))):
        return None
    if batch[:, -1].has_nulls():  # polars pads a short record, which a count of separators shows.
        inside = pl.all().str.count_matches(separator, literal=True).sum()
        between = block.count(separator) - (sum(batch.select(inside).row(0)) if '"' in block else 0)
        if between != len(lines) * (width - 1):
            return None
    return numbered(batch, lines.start)


def _irregular(
    block: str, lines: range, width: int, most: int, context: ReadContext
) -> pl.DataFrame:
    """A block by the csv module. Of the cells past `most`, only the first value is kept."""
    records = {}
    tabs = [line.count("\t") for line in block.split("\n")] if context.separator == "\t" else []
    for start, end, cells in split(block, context.separator):
        # Lines that are each as wide as a row may lie between two stray quotes.
        if end > start + 1 and len(set(tabs[start:end])) == 1 and tabs[start] >= max(width - 1, 1):
            found = f"The quotes in lines {lines[start]} to {lines[end - 1]} enclose what may be"
            raise FileError(f"{found} rows. Save the file as CSV, or write its quotes twice.")
        if len(cells) > most:
            cells[most:] = [next(filter(str.strip, cells[most:]), "")]
        if any(cells):
            records[lines[start]] = cells
    context.check_shape(len(records) - 1, max(map(len, records.values()), default=0))
    columns = enumerate(zip_longest([None], *records.values()))
    batch = [pl.Series(str(n), cells[1:], pl.String).replace("", None) for n, cells in columns]
    places = {LINE: list(records), WIDTH: list(map(len, records.values()))}
    return pl.DataFrame(places, dict.fromkeys(places, pl.Int64)).hstack(batch)
