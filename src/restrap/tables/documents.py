"""Reads JSON and JSON Lines."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from io import TextIOWrapper
from itertools import chain, islice, zip_longest
from typing import Any, TextIO

import polars as pl

from restrap.errors import FileError, InputError, suggestion
from restrap.tables import logs
from restrap.tables.context import Cells, ReadContext, check_limit, shown
from restrap.tables.files import distinct
from restrap.tables.grids import unmistakable
from restrap.tables.layout import table_of
from restrap.tables.opening import rewound
from restrap.tables.sources import as_column, as_text, families_of
from restrap.tables.spellings import PADDING

Columns = dict[str, list[Any]]

# A CSV header can open with a bracket too, as in `[mg],[s]`.
OPENING = re.compile(
    r"\s*+(?:(?://|#|```).*+\s*+)*+"
    r"""(?:\{\s*["'}]|\[\s*(?:[\[\]{"]|-?\d[\d.eE+-]*\s*,|(?:null|true|false)\b))"""
)
_LINE_OF_LINES = re.compile(r"\s*(?:\{.*\}|\[.*\])[ \t]*\n\s*[{\[]")
_HALF = re.compile("[\ud800-\udfff]")
_LONGEST_FIRST_LINE = 2**25
_GROWTH = 4
"""A document is parsed whole, into objects several times its size; so its limit is lower."""


def read_json(text: TextIOWrapper, first: str, context: ReadContext) -> Cells:
    """`first` is how the text starts."""
    context.format = "json"
    if "\n" not in first:  # One record may be long.
        first = text.readline(_LONGEST_FIRST_LINE) + text.read(100)
        rewound(text)
    if _LINE_OF_LINES.match(first):
        return _from_list((_parse(line, n) for n, line in enumerate(text) if line.strip()), context)
    if isinstance(document := load(text, context.size, context), dict):
        if context.options.sheet is None and (log := logs.in_document(document, context)):
            return from_log(log, context)
        if isinstance(document := _table_in(document, context), dict):
            return _from_object(document, context)
    return _from_list(document, context)


def load(text: TextIO, size: int, context: ReadContext) -> Any:
    """One document of `size` bytes."""
    limit = context.limits.max_unpacked_bytes // _GROWTH
    check_limit(size, limit, "A JSON document, unlike JSON Lines, cannot have", "bytes")
    return _parse(text.read())


def from_log(answers: Iterable[logs.Record], context: ReadContext) -> Cells:
    context.format = "log"
    try:
        columns = _columns_of(answers, context)
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise FileError(f"The log is damaged, or its tool's format is new ({error!r}).") from None
    return _from_columns({name: columns.get(name, []) for name in logs.COLUMNS} | columns, context)


def _parse(text: str, lines_before: int = 0) -> Any:
    try:
        return _DECODER.decode(text.rstrip(PADDING))
    except json.JSONDecodeError as error:
        place = f"line {lines_before + error.lineno}, column {error.colno}"
        raise FileError(f"The JSON is not valid at {place}: {error.msg}. Correct it.") from None
    except FileError:
        raise
    except ValueError:
        raise FileError("The JSON holds a number with thousands of digits. Quote it.") from None


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        key = next(key for (key, _), kept in zip_longest(pairs, members) if key != kept)
        raise FileError(f"A JSON object has the key {shown(key)} twice. Rename one.")
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_distinct)


def _table_in(document: dict[str, Any], context: ReadContext) -> Any:
    """The part of the document that holds the table, which may be all of it."""
    if (key := context.options.sheet) is not None:
        if not isinstance(document.get(key), list | dict):
            hint = suggestion(key, document)
            raise FileError(f"there is no table under {shown(key)}. {hint}", field="sheet")
        return document[key]
    keys = [key for key, value in document.items() if _holds_table(value)]
    lengths = [len(value) for value in document.values() if isinstance(value, list)]
    if len(lengths) > len(keys) and len(set(lengths)) == 1 and "columns" not in document:
        return document  # Its columns are all as long, though some may hold arrays.
    if "data" in keys:
        match document:  # pandas keeps the rows' labels apart.
            case {"columns": [*names], "data": [[*_], *_] as rows, "index": [*labels]} if (
                not _count_rows(labels)
            ):
                return [["index", *names], *map(lambda a, b: [a, *b], labels, rows)]
            case {"columns": [*names], "data": [*rows]}:
                return [names, *rows]
        return document["data"]
    if len(keys) > 1:
        listed = ", ".join(map(shown, keys[:12]))
        raise FileError(f"The JSON holds several tables: {listed}. Name one in the option `sheet`.")
    return document[keys[0]] if keys else document


def _holds_table(value: Any) -> bool:
    if isinstance(value, dict):
        return bool(value) and all(isinstance(column, list) for column in value.values())
    return isinstance(value, list) and bool(value) and isinstance(value[0], list | dict)


def _from_object(member: dict[str, Any], context: ReadContext) -> Cells:
    values = list(member.values())
    if lengths := [len(value) for value in values if isinstance(value, list)]:
        # A single value beside the columns is every row's.
        columns = ((k, v if isinstance(v, list) else [v] * lengths[0]) for k, v in _fields(member))
        context.check_shape(lengths[0], len(values))
        return _from_columns(dict(columns), context)
    if not (values and all(isinstance(value, dict) for value in values)):
        return _from_list([member], context)
    # pandas writes {column: {row: value}} by default, and {row: {column: value}} on request.
    if all(label.isdecimal() for label in values[0]):
        labels = list(dict.fromkeys(label for column in values for label in column))
        context.check_shape(len(labels), len(values))
        by_label = {name: list(map(own.get, labels)) for name, own in member.items()}
        return _from_columns(_with_index(by_label, labels), context)
    if all(map(str.isdecimal, member)):
        return _from_columns(_with_index(_columns_of(values, context), list(member)), context)
    advice = "Save it as a list of records, or name the table's key in the option `sheet`."
    raise FileError(f"The JSON is an object of objects, which could be rows or columns. {advice}")


def _count_rows(labels: list[Any]) -> bool:
    return all(str(label) == str(place) for place, label in enumerate(labels))


def _with_index(columns: Columns, labels: list[str]) -> Columns:
    name = distinct([*columns, "index"])[-1]
    return columns if _count_rows(labels) else {name: labels, **columns}


def _from_list(items: Iterable[Any], context: ReadContext) -> Cells:
    ahead = list(islice(rest := iter(items), 1))
    first, records = next(iter(ahead), None), chain(ahead, rest)
    if log := logs.in_lines(first, records, context):
        return from_log(log, context)
    if not isinstance(first, list):
        return _from_columns(_columns_of(records, context), context)
    for number, row in enumerate(rows := list(records), 1):  # The first may hold the names.
        if not isinstance(row, list) or len(row) != len(first) or not row:
            raise FileError(f"Record {number} is not an array of values as long as the first.")
    context.check_shape(len(rows) - 1, len(first))
    return table_of(rows, context)


def _columns_of(records: Iterable[Any], context: ReadContext) -> Columns:
    columns: Columns = defaultdict(list)
    rows = 0
    for rows, record in enumerate(records, 1):
        for key, value in _fields(record) if isinstance(record, dict) else [("value", record)]:
            if (lacking := rows - 1 - len(column := columns[key])) < 0:
                raise FileError(f"Record {rows} has the key {shown(key)} twice. Rename one.")
            column += [None] * lacking + [value] if lacking else (value,)
        context.check_shape(rows, len(columns))
    return {key: column + [None] * (rows - len(column)) for key, column in columns.items()}


def _fields(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A nested object gives fields such as `size.width`."""
    for key, value in record.items():
        if type(value) is dict:
            yield from _fields(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _from_columns(columns: Columns, context: ReadContext) -> Cells:
    if not (rows := max(map(len, columns.values()), default=0)):
        raise FileError("The JSON holds no rows.")
    context.check_shape(rows, len(columns))
    # Encoding fails for a name with half of an escaped pair.
    names = context.column_names([key.encode().decode().strip(PADDING) for key in columns])
    stored, cells = list(columns.values()), []
    for name, values in zip(names, stored, strict=True):
        if len(values) != rows:
            found = f"Column {shown(name)} has {len(values)} values, but another has {rows}."
            raise FileError(f"{found} Write null for a missing value.")
        is_plain = (kinds := families_of(values)) <= {"integer", "number"} or kinds == {"boolean"}
        is_typed = is_plain and name not in context.options.text
        try:
            cells.append(as_column(name, values, FileError) if is_typed else as_text(values))
        except UnicodeEncodeError:  # An answer that was cut short may end in half an emoji.
            cells.append(
                as_text([_HALF.sub("\ufffd", it) if type(it) is str else it for it in values])
            )
            context.warn(
                "broken_text", f"Column {shown(name)} has half a character, read as \ufffd."
            )
    cells = unmistakable(cells, stored, context) if context.format == "json" else cells
    lines = pl.int_range(1, rows + 1, eager=True)
    return Cells(dict(zip(names, cells, strict=True)), lines, context)
