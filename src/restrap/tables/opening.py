"""Gets at a file's bytes and text: out of gzip and zip, and in the encoding that chardet names."""

import errno
import gzip
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, TextIO

import chardet

from restrap.errors import FileError
from restrap.tables.context import ReadContext, shown

if sys.version_info >= (3, 14):
    from zipfile import BadZipFile, ZipFile

    from compression.zstd import ZstdError
else:  # Inspect packs its logs with Zstandard.
    from backports.zstd import ZstdError
    from backports.zstd.zipfile import BadZipFile, ZipFile

GZIP, ZIP = b"\x1f\x8b", b"PK\x03\x04"
_DAMAGE = (BadZipFile, zlib.error, ZstdError, EOFError, NotImplementedError, UnicodeError, OSError)
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_GUESSED = ("cp1252", "gb18030")
_BLOCK, _LINES = 2**16, 500
_ADVICE = "Save it as UTF-8, or name its encoding in the option `encoding`."


def start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(64)


@contextmanager
def unpacked(context: ReadContext) -> Iterator[tuple[Path, Any]]:
    """The file inside any packing. If that is a zip of several parts, its archive comes too."""
    with ExitStack() as stack:
        try:
            path, archive = context.file.path, None
            if start_of(path).startswith(GZIP):
                path = _written_out(gzip.open(path), stack, context)  # noqa: SIM115
            for _ in range(2):  # A workbook is a zip, and may be packed again.
                if archive is None and start_of(path).startswith(ZIP):
                    archive = stack.enter_context(ZipFile(path))
                    parts = [p for p in archive.infolist() if "__MACOSX/" not in p.filename]
                    if any(part.flag_bits & 1 for part in parts):
                        raise FileError("The archive has a password. Save it without one.")
                    if len(filled := [part for part in parts if part.file_size]) == 1:
                        path, archive = _written_out(archive.open(filled[0]), stack, context), None
            yield path, archive
        except _DAMAGE as error:
            if isinstance(error, OSError) and error.errno not in (errno.EINVAL, None):
                raise  # A fault of this machine, such as a full disk, is not the file's.
            raise FileError("The packed file is damaged or cut short. Save it again.") from error


def _written_out(packed: IO[bytes] | gzip.GzipFile, stack: ExitStack, context: ReadContext) -> Path:
    """Measures before it writes, so that a file past the limit takes no disk."""
    with packed:
        while packed.read(_BLOCK):
            context.check_unpacked(packed.tell())
        path = stack.enter_context(context.scratch.file(packed.tell()))
        packed.seek(0)
        with path.open("wb") as file:
            shutil.copyfileobj(packed, file)
    return path


def find_encoding(path: Path, context: ReadContext) -> str:
    """Goes by the first lines that are not plain ASCII, since the rest would drown them out."""
    if context.options.encoding:
        return context.options.encoding
    with path.open("rb") as file:
        blocks = filter(_tells, iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b""))
        lines = filter(_tells, (line for block in blocks for line in block.splitlines(True)))
        sample = b"".join(islice(lines, _LINES))
    found = chardet.detect(sample, include_encodings=_ENCODINGS + _GUESSED, compat_names=False)
    if (encoding := found["encoding"]) is None:
        raise FileError(f"The file is not CSV, xlsx, JSON or Parquet, or not valid text. {_ADVICE}")
    if encoding not in _ENCODINGS:
        message = f"The text is read as {encoding}. If letters look wrong, set `encoding`."
        context.warn("encoding_guessed", message)
    return encoding


def _tells(text: bytes) -> bool:
    return b"\0" in text or not text.isascii()  # UTF-16 pads ASCII with zeros.


@contextmanager
def open_text(path: Path, encoding: str, newline: str | None = None) -> Iterator[TextIO]:
    """The text without a byte-order mark. `newline` is as for `open`."""
    try:
        with path.open(encoding=encoding, newline=newline) as text:
            if text.read(1) != "\ufeff":
                text.seek(0)
            yield text
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20].decode("ascii", "replace")
        raise FileError(f"The file is not {encoding} text near {shown(near)}. {_ADVICE}") from None
    except UnicodeEncodeError:
        raise FileError("The file holds an escape that is not valid Unicode. Remove it.") from None
    except UnicodeError:
        raise FileError(f"The file is not {encoding} text. {_ADVICE}") from None
