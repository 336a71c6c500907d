"""Reads a file as a table. Its content tells its format, since an upload's name may not."""

import errno
import gzip
import io
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

import polars as pl

from restrap.errors import FileError, InputError, TooLargeError
from restrap.tables.context import ReadContext, ReadWarning, shown
from restrap.tables.decoding import find_encoding, open_text
from restrap.tables.delimited import read_delimited
from restrap.tables.documents import is_json, read_json
from restrap.tables.options import ReadOptions, TableLimits
from restrap.tables.parquet import read_parquet
from restrap.tables.scratch import Scratch
from restrap.tables.workbooks import read_workbook

__all__ = ["ReadWarning", "Reading", "read_table"]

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
    path: str | Path,
    options: ReadOptions = _NO_OPTIONS,
    limits: TableLimits = _DEFAULT_LIMITS,
    name: str | None = None,
    scratch: Scratch = _SYSTEM_SCRATCH,
) -> Reading:
    """The table in a file, or a FileError or TooLargeError. `name` is only for messages."""
    path, context = Path(path), ReadContext(options, limits, scratch)
    _check_file(path, name or str(path), limits)
    try:
        return Reading(_read(path, context), context.warnings)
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


def _check_file(path: Path, name: str, limits: TableLimits) -> None:
    try:
        with path.open("rb") as file:
            size = file.seek(0, io.SEEK_END)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise FileError(f"The file {shown(name)} cannot be opened: {reason}.") from None
    if size > limits.max_bytes:
        raise TooLargeError(
            f"The file has {size:,} bytes, and the limit is {limits.max_bytes:,}. Leave out the "
            "rows or columns that you do not need."
        )


def _read(path: Path, context: ReadContext, *, may_unpack: bool = True) -> pl.DataFrame:
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(_ZIP) and _is_workbook(path):
        return read_workbook(path, context)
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
        if context.options.separator is None and is_json(text):
            text.seek(start)
            return read_json(text, path.stat().st_size, context)
    return read_delimited(path, encoding, context)


def _is_workbook(path: Path) -> bool:
    with ZipFile(path) as archive:
        if any(part.flag_bits & 1 for part in archive.infolist()):
            raise FileError("The archive has a password. Save it without one.")
        return "xl/workbook.xml" in archive.namelist()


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
