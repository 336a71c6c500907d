"""Reads JSON and JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from typing import Any, TextIO

import polars as pl

from restrap.errors import FileError, InputError, TooLargeError, suggestion
from restrap.tables import logs
from restrap.tables.context import ReadContext, shown
from restrap.tables.grids import LINE, read_whole_grid
from restrap.tables.headers import column_names
from restrap.tables.inference import finish, without_declared_missing
from restrap.tables.normal import families_of, from_values
from restrap.tables.numerals import unmistakable
from restrap.tables.spellings import PADDING

Columns = dict[str, list[Any]]

# A CSV header can open with a bracket too, as in `[mg],[s]`.
_OPENING = re.compile(
    r"\s*+(?:(?://|#|```).*+\s*+)*+"
    r"""(?:\{\s*["'}]|\[\s*(?:[\[\]{"]|-?\d[\d.eE+-]*\s*,|(?:null|true|false)\b))"""
)
_LINE_OF_LINES = re.compile(r"\s*(?:\{.*\}|\[.*\])[ \t]*\n\s*[{\[]")
_PEEK = 2**20
_GROWTH = 4
"""A document is parsed whole, into objects several times its size; so its limit is lower."""


def is_json(opening: str) -> bool:
    return bool(_OPENING.match(opening[:4096]))


def read_json(text: TextIO, size: int, context: ReadContext) -> pl.DataFrame:
    context.row_noun, context.stores_numbers = "record", True
    start = text.tell()
    has_lines = _LINE_OF_LINES.match(text.read(_PEEK))
    text.seek(start)
    if has_lines:
        return _from_list((parse(line, n) for n, line in enumerate(text) if line.strip()), context)
    check_document(size, context)
    return from_document(parse(text.read()), context)


def check_document(size: int, context: ReadContext) -> None:
    if size > (limit := context.limits.max_unpacked_bytes // _GROWTH):
        raise TooLargeError(
            f"A JSON document may have up to {limit:,} bytes. Save it as JSON Lines or CSV."
        )


def from_document(document: Any, context: ReadContext) -> pl.DataFrame:
    if isinstance(document, list):
        return _from_list(document, context)
    if context.options.sheet is None and (log := logs.in_document(document, context)):
        return from_log(log, context)
    return _from_object(document, context)


def from_log(answers: Iterable[logs.Record], context: ReadContext) -> pl.DataFrame:
    context.is_log = True
    try:
        columns = _columns_of(answers, context)
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise FileError(f"The log is damaged, or its tool's format is new ({error!r}).") from None
    return _from_columns({name: columns.get(name, []) for name in logs.COLUMNS} | columns, context)


def parse(text: str, lines_before: int = 0) -> Any:
    try:
        return _DECODER.decode(text.rstrip(PADDING))
    except json.JSONDecodeError as error:
        place = f"line {lines_before + error.lineno}, column {error.colno}"
        raise FileError(
            f"The JSON is not valid at {place}: {error.msg}. Correct it there."
        ) from None
    except FileError:
        raise
    except ValueError:
        raise FileError("The JSON holds a number with thousands of digits. Quote it.") from None


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        key = next(key for (key, _), kept in zip_longest(pairs, members) if key != kept)
        raise FileError(f"A JSON object has the key {shown(key)} twice. Rename one.")
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_distinct)


def _from_object(document: dict[str, Any], context: ReadContext) -> pl.DataFrame:
    if (key := context.options.sheet) is not None:
        if not isinstance(document.get(key), list | dict):
            hint = suggestion(key, document)
            raise FileError(f"there is no table under {shown(key)}. {hint}", field="sheet")
        return _from_member(document[key], context)
    if isinstance(names := document.get("columns"), list) and _is_nested(document.get("data")):
        return _from_arrays([names, *document["data"]], context)
    if holders := [key for key, value in document.items() if _holds_table(value)]:
        return _from_member(document[_only(holders)], context)
    return _from_member(document, context)


def _is_nested(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], list | dict)


def _holds_table(value: Any) -> bool:
    if isinstance(value, dict):
        return bool(value) and all(isinstance(column, list) for column in value.values())
    return _is_nested(value)


def _only(keys: list[str]) -> str:
    if len(keys) > 1 and "data" not in keys:
        listed = ", ".join(map(shown, keys[:12]))
        raise FileError(f"The JSON holds several tables: {listed}. Name one in the option `sheet`.")
    return keys[0] if len(keys) == 1 else "data"


def _from_member(member: list[Any] | dict[str, Any], context: ReadContext) -> pl.DataFrame:
    if isinstance(member, list):
        return _from_list(member, context)
    values = list(member.values())
    if all(isinstance(value, list) for value in values):
        return _from_columns(member, context)
    if not all(isinstance(value, dict) for value in values):
        return _from_list([member], context)
    # pandas writes {column: {row number: value}} by default, and {row: {column: value}} on request.
    if all(label.isdecimal() for label in values[0]):
        labels = list(dict.fromkeys(label for column in values for label in column))
        context.check_shape(len(labels), len(values))
        return _from_columns({k: list(map(v.get, labels)) for k, v in member.items()}, context)
    if all(map(str.isdecimal, member)):
        return _from_list(values, context)
    raise FileError(
        "The JSON is an object of objects, which could be rows or columns. Save it as a list of "
        "records, or name the key that holds the table in the option `sheet`."
    )


def _from_list(items: Iterable[Any], context: ReadContext) -> pl.DataFrame:
    rest = iter(items)
    first = list(islice(rest, 1))
    records = chain(first, rest)
    if first and isinstance(first[0], list):
        return _from_arrays(list(records), context)
    if first and (log := logs.in_lines(first[0], records, context)):
        return from_log(log, context)
    return _from_columns(_columns_of(records, context), context)


def _columns_of(records: Iterable[Any], context: ReadContext) -> Columns:
    columns: Columns = {}
    rows = 0
    for record in records:
        for key, value in _fields(record) if isinstance(record, dict) else [("value", record)]:
            column = columns.setdefault(key, [])
            if len(column) > rows:
                raise FileError(f"Record {rows + 1} has the key {shown(key)} twice. Rename one.")
            if len(column) < rows:
                column.extend([None] * (rows - len(column)))
            column.append(value)
        rows += 1
        context.check_shape(rows, len(columns))
    for column in columns.values():
        column.extend([None] * (rows - len(column)))
    return columns


def _fields(record: dict[str, Any]) -> Iterable[tuple[str, Any]]:
    return _flattened(record, "") if dict in map(type, record.values()) else record.items()


def _flattened(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _from_arrays(rows: list[Any], context: ReadContext) -> pl.DataFrame:
    """Rows as arrays, with or without a first one of names."""
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(rows[0]) or not row:
            raise FileError(f"Record {number} is not an array of values as long as the first.")
    context.check_shape(len(rows) - 1, len(rows[0]))
    grid = {str(place): _as_text(cells) for place, cells in enumerate(zip(*rows, strict=True))}
    return read_whole_grid(pl.DataFrame(grid | {LINE: pl.Series(range(1, len(rows) + 1))}), context)


def _from_columns(columns: Columns, context: ReadContext) -> pl.DataFrame:
    rows = max(map(len, columns.values()), default=0)
    if not rows:
        raise FileError("The JSON holds no rows.")
    context.check_shape(rows, len(columns))
    typed = {}
    names = column_names([key.strip(PADDING) for key in columns], context)
    for name, values in zip(names, columns.values(), strict=True):
        if len(values) != rows:
            raise FileError(
                f"Column {shown(name)} has {len(values)} values, but another has {rows}. Write "
                "null for a missing value."
            )
        families = families_of(values)
        stored = families <= {"integer", "number"} or families == {"boolean"}
        column = (
            from_values(values) if stored and name not in context.options.text else _as_text(values)
        )
        typed[name] = without_declared_missing(column, context)
    if context.is_log:  # Its text is questions and answers, whatever they look like.
        return pl.DataFrame(typed)
    return finish(typed, pl.Series(range(1, rows + 1)), context)


def _as_text(values: Iterable[Any]) -> pl.Series:
    """Cells for the same reading as a CSV file's. An array stays as its JSON."""
    cells = list(values)
    text = pl.Series(
        [
            c if c is None or isinstance(c, str) else json.dumps(c, ensure_ascii=False)
            for c in cells
        ],
        dtype=pl.String,
    )
    stored = pl.Series([isinstance(cell, float) for cell in cells])
    return unmistakable(text).zip_with(stored, text) if stored.any() else text
