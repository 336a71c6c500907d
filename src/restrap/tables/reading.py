"""Reads files as a table. Content tells each one's format, since an upload's name may not."""

import errno
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import polars as pl

from restrap.errors import FileError, InputError, TooLargeError, suggestion
from restrap.tables import combining, documents, logs
from restrap.tables.context import ReadContext, ReadWarning, shown
from restrap.tables.decoding import find_encoding, open_text
from restrap.tables.delimited import read_delimited
from restrap.tables.files import File, Paths, files_at, labelled
from restrap.tables.options import ReadOptions, TableLimits
from restrap.tables.parquet import read_parquet
from restrap.tables.scratch import Scratch
from restrap.tables.separators import split
from restrap.tables.workbooks import read_workbook

__all__ = ["ReadWarning", "Reading", "read_files", "read_table"]

_GZIP, _ZIP, _PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"PAR1\x15"
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an xls workbook, or one with a password",
    b"%pdf-": "a PDF document",
    b"<!doctype": "a web page",
    b"<html": "a web page",
    b"<?xml": "an XML document",
    b"arrow1\0": "an Arrow file",
    b"sqlite format 3": "an SQLite database",
    b"(\xb5/\xfd": "packed with Zstandard",
    b"bzh91ay": "packed with bzip2",
    b"\xfd7zxz": "packed with xz",
}
_BEST_DEFLATE_RATIO = 1032
_DAMAGED = "The packed file is damaged or cut short. Save it again."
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
    _check_files(files, limits)
    whole = ReadContext(options, limits, scratch, files[0])
    files = _with_run_names(labelled(files), whole)
    if len(files) > 1 or options.join:
        table, names = _read_several(files, whole)
    else:
        whole.file = files[0]
        table = _read_file(whole)
        names = table.columns
    for name in set(options.text).difference(names):
        hint = suggestion(name, names)
        raise FileError(f"there is no column {shown(name)}. {hint}", field="text")
    return Reading(table, whole.warnings)


def _check_files(files: Sequence[File], limits: TableLimits) -> None:
    size = 0
    for each in files:
        try:
            with each.path.open("rb") as file:
                size += file.seek(0, io.SEEK_END)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise FileError(f"The file {shown(each.name)} cannot be opened: {reason}.") from None
    if size > limits.max_bytes:
        raise TooLargeError(
            f"The data has {size:,} bytes, and the limit is {limits.max_bytes:,}. Leave out the "
            "rows or columns that you do not need."
        )


def _with_run_names(files: list[File], context: ReadContext) -> list[File]:
    """Takes out the harness's results files, which name the model of samples with no folder."""
    runs = {file: found[1] for file in files if (found := logs.RUN.search(file.name))}
    sampled = {run for file, run in runs.items() if not file.name.endswith(".json")}
    results = {file for file, run in runs.items() if run in sampled and file.name.endswith(".json")}
    models = {}
    for file in results:
        documents.check_document(file.path.stat().st_size, context)
        with _naming(file), _file_errors(), open_text(file.path, "utf-8") as text:
            summary = documents.parse(text.read())
        if isinstance(summary, dict) and (model := summary.get("model_name")):
            models[runs[file]] = model
    return [
        replace(file, name=f"{models[runs[file]]}/{file.name}")
        if "/" not in file.name and runs.get(file) in models
        else file
        for file in files
        if file not in results
    ]


def _read_several(files: list[File], whole: ReadContext) -> tuple[pl.DataFrame, list[str]]:
    """The table, and the names that its columns have in the files."""
    tables: combining.Tables = {}
    cells, unpacked, are_logs = 0, 0, True
    for file in files:
        context = ReadContext(whole.options, whole.limits, whole.scratch, file, cells, unpacked)
        with _naming(file):
            table = _read_file(context)
        tables[file.label] = {column.name: column.alias("") for column in table}
        cells, unpacked = cells + table.height * table.width, unpacked + context.unpacked
        are_logs &= context.is_log
        for each in context.warnings:
            place = "" if each.code == "score_chosen" else f"{file.label}: "
            whole.warn(each.code, place + each.message)

    def as_written(label: str, names: list[str]) -> pl.DataFrame:
        options = whole.options.model_copy(update={"text": [*whole.options.text, *names]})
        file = next(file for file in files if file.label == label)
        return _read_file(ReadContext(options, whole.limits, whole.scratch, file))

    combining.agree_on_types(tables, as_written)
    names = [name for table in tables.values() for name in table]
    if whole.options.join:
        return combining.joined(tables, whole.options.join, whole), names
    whole.is_log = are_logs
    return combining.stacked(tables, whole), names


@contextmanager
def _naming(file: File) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.args = (f"{file.label}: {error}",)
        raise


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except (FileError, TooLargeError):
        raise
    except (BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError) as error:
        raise FileError(_DAMAGED) from error
    except OSError as error:
        if error.errno not in (errno.EINVAL, None):
            raise  # A fault of this machine, such as a failing disk, is not the file's.
        raise FileError(_DAMAGED) from error
    except RecursionError:
        raise FileError("The file is nested too deeply to be a table.") from None
    except InputError as error:
        raise FileError(f"A column {error}") from error


def _read_file(context: ReadContext) -> pl.DataFrame:
    with _file_errors():
        return _read(context.file.path, context)


def _read(path: Path, context: ReadContext, *, may_unpack: bool = True) -> pl.DataFrame:
    with path.open("rb") as file:
        start = file.read(64)
    parts = _parts(path) if start.startswith(_ZIP) else []
    if "xl/workbook.xml" in parts:
        return read_workbook(path, context)
    if "header.json" in parts or "_journal/start.json" in parts:
        return _read_inspect_archive(path, context)
    if start.startswith((_GZIP, _ZIP)):
        if not may_unpack:
            raise FileError("The file is packed twice. Unpack it once.")
        return _read_gzip(path, context) if start.startswith(_GZIP) else _read_zip(path, context)
    if start.startswith(_PARQUET):
        return read_parquet(path, context)
    for opening, description in _OTHER_FORMATS.items():
        if start.lstrip().lower().startswith(opening):
            raise FileError(f"The file is {description}. {_FORMATS}")
    return _read_text(path, context)


def _read_text(path: Path, context: ReadContext) -> pl.DataFrame:
    encoding = find_encoding(path, context)
    with open_text(path, encoding) as text:
        start = text.tell()
        opening = text.read(2**16)
        text.seek(start)
        if logs.PROMPTFOO_CSV.match(opening) and not documents.is_json(opening):
            names, *rows = (cells for _, _, cells in split(list(text), ",") if cells)
            return documents.from_log(logs.in_promptfoo_csv(names, rows), context)
        if context.options.separator is None and documents.is_json(opening):
            return documents.read_json(text, path.stat().st_size, context)
    return read_delimited(path, encoding, context)


def _parts(path: Path) -> list[str]:
    with ZipFile(path) as archive:
        if any(part.flag_bits & 1 for part in archive.infolist()):
            raise FileError("The archive has a password. Save it without one.")
        return archive.namelist()


def _read_inspect_archive(path: Path, context: ReadContext) -> pl.DataFrame:
    """A finished run has a header and its samples' summaries; a broken one, only whole samples."""
    if sys.version_info >= (3, 14):
        from zipfile import BadZipFile, ZipFile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError
        from backports.zstd.zipfile import BadZipFile, ZipFile

    def load(name: str) -> Any:
        documents.check_document(size := archive.getinfo(name).file_size, context)
        context.check_unpacked(context.unpacked + size)
        return documents.parse(archive.read(name).decode())

    try:
        with ZipFile(path) as archive:
            names = dict.fromkeys(archive.namelist())
            log = load("header.json" if "header.json" in names else "_journal/start.json")
            whole = (load(name) for name in names if re.fullmatch(r"samples/.*json", name))
            samples = load("summaries.json") if "summaries.json" in names else whole
            return documents.from_log(logs.in_inspect(log, samples, context), context)
    except (BadZipFile, ZstdError) as error:
        raise FileError(_DAMAGED) from error


def _read_gzip(path: Path, context: ReadContext) -> pl.DataFrame:
    with path.open("rb") as file:
        size = file.seek(0, io.SEEK_END)
        file.seek(max(0, size - 4))
        stated = int.from_bytes(file.read(), "little")  # The unpacked size, modulo 4 GiB.
    if context.limits.max_unpacked_bytes < stated <= size * _BEST_DEFLATE_RATIO:
        raise TooLargeError(
            f"The file unpacks to more than {context.limits.max_unpacked_bytes:,} bytes, which is "
            "the limit, or else it is cut short."
        )
    with gzip.open(path) as packed:
        return _read_packed(packed, context)


def _read_zip(path: Path, context: ReadContext) -> pl.DataFrame:
    with ZipFile(path) as archive:
        parts = [p for p in archive.infolist() if p.file_size and "__MACOSX/" not in p.filename]
        if len(parts) != 1:
            raise FileError(
                f"The file is neither an xlsx workbook nor one zipped table. {_FORMATS}"
            )
        context.check_unpacked(parts[0].file_size)
        with archive.open(parts[0]) as packed:
            return _read_packed(packed, context)


def _read_packed(packed: IO[bytes] | gzip.GzipFile, context: ReadContext) -> pl.DataFrame:
    """Measures before it writes, so that a file past the limit takes no disk."""
    while packed.read(2**20):
        context.check_unpacked(packed.tell())
    with context.scratch.file(packed.tell()) as path:
        packed.seek(0)
        with path.open("wb") as file:
            file.writelines(iter(lambda: packed.read(2**20), b""))
        return _read(path, context, may_unpack=False)
