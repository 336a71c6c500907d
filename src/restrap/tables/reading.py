"""Reads files as a table, in four steps: bytes, cells, the table's place among them, and types.

Content tells a file's format, since an upload's name may not.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import TextIOWrapper
from typing import IO, Any

import polars as pl

from restrap.errors import FileError, InputError, suggestion
from restrap.tables import combining, documents, logs, opening
from restrap.tables.context import Cells, ReadContext, ReadWarning, check_limit, shown
from restrap.tables.delimited import read_delimited, split
from restrap.tables.files import File, Paths, files_at, labelled
from restrap.tables.inference import needs_text
from restrap.tables.opening import decoded, rewound
from restrap.tables.options import ReadOptions, TableLimits
from restrap.tables.outline import doubt_in

__all__ = ["ReadWarning", "Reading", "read_files", "read_table"]

_OTHER_FORMATS = {
    (b"\xd0\xcf\x11\xe0",): "an xls workbook, or one with a password",
    (opening.GZIP, opening.ZIP.lower()): "packed twice",
    (b"%pdf-",): "a PDF document",
    (b"<!doctype", b"<html", b"<?xml"): "a web page, or an XML document",
    (b"arrow1\0",): "an Arrow file",
    (b"sqlite format 3",): "an SQLite database",
    (b"(\xb5/\xfd", b"bzh91ay", b"\xfd7zxz"): "packed with Zstandard, bzip2 or xz",
}
_NO_OPTIONS, _DEFAULT_LIMITS = ReadOptions(), TableLimits()


@dataclass(frozen=True)
class Reading:
    table: pl.DataFrame
    warnings: list[ReadWarning]


def read_table(
    paths: Paths, options: ReadOptions = _NO_OPTIONS, limits: TableLimits = _DEFAULT_LIMITS
) -> Reading:
    """The table in a file or a list of files, or a FileError or TooLargeError."""
    return read_files(files_at(paths), options, limits)


def read_files(files: Sequence[File], options: ReadOptions, limits: TableLimits) -> Reading:
    check_limit(sum(file.size() for file in files), limits.max_bytes, "The data has", "bytes")
    whole = ReadContext(options, limits, files[0])
    read = _read_each(files := _with_run_names(labelled(files), whole), whole)
    whole.mixed |= {
        name for name, own in combining.by_column(read).items() if needs_text(name, own)
    }
    if whole.mixed:
        read.clear()  # Frees their memory first.
        read = _read_each(files, whole)
    names = combining.by_column(read)
    for option in ("text", "numbers"):
        for name in set(getattr(options, option)).difference(names):
            hint = suggestion(name, names)
            raise FileError(f"there is no column {shown(name)}. {hint}", field=option)
    table = (combining.joined if options.join else combining.stacked)(read, whole)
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
        with (
            _naming(f"{file.label}: "),
            file.path.open("rb") as data,
            decoded(data, context) as text,
        ):
            match documents.load(text, file.size(), context):
                case {"model_name": str(model)} if model and "/" not in file.name:
                    folders[runs[file]] = f"{model}/"
    kept = (file for file in files if file not in results)
    return [replace(file, name=folders.get(runs.get(file), "") + file.name) for file in kept]


def _read_each(files: list[File], whole: ReadContext) -> list[Cells]:
    read, cells, size = [], 0, 0
    for file in files:
        prefix = f"{file.label}: " * (len(files) > 1)
        context = replace(whole, file=file, prefix=prefix, cells_before=cells, unpacked_before=size)
        with _naming(prefix), opening.unpacked(context) as (data, archive):
            read.append(_in_archive(data, archive, context) if archive else _in_file(data, context))
        cells += len(read[-1].lines) * len(read[-1].columns)
        size += context.unpacked
    return read


@contextmanager
def _naming(prefix: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.args = (f"{prefix}{error}",) if prefix else error.args
        raise
    except RecursionError:
        raise FileError(f"{prefix}The file is nested too deeply to be a table.") from None


def _in_archive(data: IO[bytes], archive: Any, context: ReadContext) -> Cells:
    if any(re.search(r"(?i)workbook\d*\.xml$", name) for name in archive.namelist()):
        from restrap.tables.workbooks import read_workbook

        return read_workbook(data, archive, context)

    def load(name: str) -> Any:
        context.check_unpacked(context.unpacked + (size := archive.getinfo(name).file_size))
        with TextIOWrapper(archive.open(name), "utf-8") as text:
            return documents.load(text, size, context)

    return documents.from_log(logs.in_archive(archive.namelist(), load, context), context)


def _in_file(data: IO[bytes], context: ReadContext) -> Cells:
    if (start := opening.start_of(data)).startswith(opening.PARQUET):
        from restrap.tables.parquet import read_parquet

        return read_parquet(data, context)
    for openings, description in _OTHER_FORMATS.items():
        if start.lstrip().lower().startswith(openings):
            raise FileError(f"The file is {description}. Save it as CSV, xlsx, JSON or Parquet.")
    with decoded(data, context) as text:
        first = text.read(2**20)
        if context.options.separator is None and documents.OPENING.match(first[:4096]):
            return documents.read_json(rewound(text), first, context)
        if logs.PROMPTFOO_CSV.match(first[: 2**16]):
            names, *rows = (cells for _, _, cells in split(rewound(text).read(), ",") if cells)
            return documents.from_log(logs.in_promptfoo_csv(names, rows), context)
        return read_delimited(text, context)
