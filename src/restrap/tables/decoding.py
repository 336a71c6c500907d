"""Opens a file as text. chardet names the encoding, and Python decodes it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import TextIO

import chardet

from restrap.errors import FileError
from restrap.tables.context import ReadContext, shown

_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "gb18030"),
)
_BLOCK = 2**16
_ADVICE = "Save it as UTF-8, or name its encoding in the option `encoding`."


def find_encoding(path: Path, context: ReadContext) -> str:
    if context.options.encoding:
        return context.options.encoding
    found = chardet.detect(_sample(path), include_encodings=_ENCODINGS, compat_names=False)
    encoding = found["encoding"]
    if encoding is None:
        raise FileError(f"The file is not CSV, xlsx, JSON or Parquet, or not valid text. {_ADVICE}")
    if not encoding.startswith(("utf", "ascii")):
        message = f"The text is read as {encoding}. If letters look wrong, set `encoding`."
        context.warn("encoding_guessed", message)
    return encoding


def _sample(path: Path) -> bytes:
    """The first block of whole lines that is not all ASCII.

    The manual promises Windows-1252 and GB18030 without an option. Their first letter may be far
    into the file, and chardet tells them apart only by the first 256 KiB that it is given.
    """
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b"")
        first = next(blocks, b"")
        return next((block for block in chain([first], blocks) if not block.isascii()), first)


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """The text, with every kind of line end as a line feed, and without a byte-order mark."""
    try:
        with path.open(encoding=encoding) as text:
            if text.read(1) != "\ufeff":
                text.seek(0)
            yield text
    except UnicodeEncodeError:
        raise FileError("The file holds an escape that is not valid Unicode. Remove it.") from None
    except UnicodeError:
        raise FileError(
            f"The file is not {encoding} text{_bad_line(path, encoding)}. {_ADVICE}"
        ) from None


def _bad_line(path: Path, encoding: str) -> str:
    """Where decoding fails, for the refusal. Python's error gives only a place in its buffer."""
    # Without its byte-order mark, UTF-16 fails whatever `errors` says.
    with suppress(UnicodeError), path.open(encoding=encoding, errors="replace") as text:
        for number, line in enumerate(text, 1):
            if near := re.search(".{0,20}\ufffd.{0,20}", line[:_BLOCK]):
                return f" in line {number}, near {shown(near[0])}"
    return ""
