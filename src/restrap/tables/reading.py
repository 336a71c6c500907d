"""Reads files as a table, in four steps: bytes, cells, the table's place among them, and types.

Content tells a file's format, since an upload's name may not.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from restrap.errors import FileError, InputError, suggestion
from restrap.tables import combining, documents, logs
from restrap.tables.context import Cells, ReadContext, ReadWarning, check_limit, shown
from restrap.tables.decoding import find_encoding, open_text
from restrap.tables.delimited import read_delimited, split
from restrap.tables.doubts import doubt_in
from restrap.tables.files import File, Paths, files_at, labelled
from restrap.tables.grids import Grid, table_in
from restrap.tables.inference import typed
from restrap.tables.normal import common_type
from restrap.tables.options import ReadOptions, TableLimits
from restrap.tables.scratch import Scratch

__all__ = ["ReadWarning", "Reading", "read_files", "read_table"]

_GZIP, _ZIP, _PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"PAR1\x15"
_OTHER_FORMATS = {
    (b"\xd0\xcf\x11\xe0",): "an xls workbook, or one with a password",
    (_GZIP, _ZIP.lower()): "packed twice",
    (b"%pdf-",): "a PDF document",
    (b"<!doctype", b"<html", b"<?xml"): "a web page, or an XML document",
    (b"arrow1\0",): "an Arrow file",
    (b"sqlite format 3",): "an SQLite database",
    (b"(\xb5/\xfd", b"bzh91ay", b"\xfd7zxz"): "packed with Zstandard, bzip2 or xz",
}
_FORMATS = "Save the table as CSV, xlsx, JSON, JSON Lines or Parquet."
_NO_OPTIONS, _DEFAULT_LIMITS, _SYSTEM_SCRATCH = ReadOptions(), TableLimits(), Scratch()


@dataclass(frozen=True)
class Reading:
    table: pl.DataFrame
    warnings: list[ReadWarning]


def read_table(
    paths: Paths,
    options: ReadOptions = _NO_OPTIONS,
    limits: TableLimits = _DEFAULT_LIMITS,
    scratch: Scratch = _SYSTEM_SCRATCH,
) -> Reading:
    """The table in a file or a list of files, or a FileError or TooLargeError."""
    return read_files(files_at(paths), options, limits, scratch)


def read_files(
    files: Sequence[File], options: ReadOptions, limits: TableLimits, scratch: Scratch
) -> Reading:
    check_limit(sum(file.size() for file in files), limits.max_bytes, "The data has", "bytes")
    whole = ReadContext(options, limits, scratch, files[0])
    read = _read_each(_with_run_names(labelled(files), whole), whole)
    names = combining.by_column(read)
    for option in ("text", "numbers"):
        for name in set(getattr(options, option)).difference(names):
            hint = suggestion(name, names)
            raise FileError(f"there is no column {shown(name)}. {hint}", field=option)
    if options.join or len(read) > 1:
        table = (combining.joined if options.join else combining.stacked)(_alike(read), whole)
    else:
        table = pl.DataFrame([typed(name, read).alias(name) for name in names])
    if any(cells.context.format != "log" for cells in read):
        for doubt in filter(None, map(doubt_in, table.dtypes)):
            whole.warn("type_in_doubt", f"{doubt.message} Until then it serves only as labels.")
    return Reading(table, whole.warnings)


def _with_run_names(files: list[File], context: ReadContext) -> list[File]:
    """Takes out the harness's results files, which name the model of samples with no folder."""
    runs = {file: found[1] for file in files if (found := logs.RUN.search(file.name))}
    sampled = {run for file, run in runs.items() if ".jsonl" in file.name}
    results = {file for file, run in runs.items() if run in sampled and file.name.endswith(".json")}
    folders: dict[str | None, str] = {}
    for file in results:
        with _naming(f"{file.label}: "), open_text(file.path, "utf-8") as text:
            documents.check_size(file.size(), context)
            match documents.parse(text.read()):
                case {"model_name": str(model)} if model and "/" not in file.name:
                    folders[runs[file]] = f"{model}/"
    kept = (file for file in files if file not in results)
    return [replace(file, name=folders.get(runs.get(file), "") + file.name) for file in kept]


def _read_each(files: list[File], whole: ReadContext) -> list[Cells]:
    read, cells, unpacked = [], 0, 0
    for file in files:
        prefix = f"{file.label}: " * (len(files) > 1)
        shared = (whole.options, whole.limits, whole.scratch, file, whole.warnings)
        read.append(last := _read(ReadContext(*shared, prefix, cells, unpacked)))
        cells += len(last.lines) * len(last.columns)
        unpacked += last.context.unpacked
    return read


def _alike(files: list[Cells]) -> list[Cells]:
    """Reads a column again as text, if it goes on in another file with another type."""
    key, mixed = files[0].context.options.join, set()
    for name, own in combining.by_column(files).items():
        if (name in key or not key) and not common_type([file.columns[name] for file in own]):
            mixed.add(name)
    for place, file in enumerate(files):
        if again := {n for n, own in file.columns.items() if n in mixed and own.dtype != pl.String}:
            file.context.mixed |= again
            files[place] = _read(file.context)
    return files


@contextmanager
def _naming(prefix: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.args = (f"{prefix}{error}",) if prefix else error.args
        raise


def _read(context: ReadContext) -> Cells:
    with _naming(context.prefix), ExitStack() as stack:
        found: Path | Grid | Cells = context.file.path
        for opening in (_GZIP, _ZIP, _ZIP):  # A workbook is a zip, and may be packed again.
            if isinstance(found, Path) and _start(found).startswith(opening):
                from restrap.tables.archives import unpacked

                found = stack.enter_context(unpacked(found, opening == _ZIP, context))
        if isinstance(found, Path):
            found = _cells(found, context)
        return table_in(found, context) if isinstance(found, Grid) else found


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(64)


def _cells(path: Path, context: ReadContext) -> Grid | Cells:
    if (start := _start(path)).startswith(_PARQUET):
        from restrap.tables.parquet import read_parquet

        return read_parquet(path, context)
    for openings, description in _OTHER_FORMATS.items():
        if start.lstrip().lower().startswith(openings):
            raise FileError(f"The file is {description}. {_FORMATS}")
    encoding = find_encoding(path, context)
    with open_text(path, encoding) as text:
        opening = text.read(2**16)
    with open_text(path, encoding) as text:
        if context.options.separator is None and documents.is_json(opening):
            return documents.read_json(text, path.stat().st_size, context)
        if logs.PROMPTFOO_CSV.match(opening):
            names, *rows = (cells for _, _, cells in split(list(text), ",") if cells)
            return documents.from_log(logs.in_promptfoo_csv(names, rows), context)
    return read_delimited(path, encoding, context)
