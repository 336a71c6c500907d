"""Opens a file as text. chardet names the encoding, and Python decodes it."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

import chardet

from restrap.errors import FileError
from restrap.tables.context import ReadContext, shown

_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "gb18030"),
)
_BLOCK, _LINES = 2**16, 500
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
    """The first lines that are not plain ASCII. The rest read alike, and would drown them out."""
    with path.open("rb") as file:
        blocks = filter(_tells, iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b""))
        lines = filter(_tells, (line for block in blocks for line in block.splitlines(True)))
        return b"".join(islice(lines, _LINES))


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
    except RecursionError:
        raise FileError("The file is nested too deeply to be a table.") from None
    except UnicodeEncodeError:
        raise FileError("The file holds an escape that is not valid Unicode. Remove it.") from None
    except UnicodeError:
        raise FileError(f"The file is not {encoding} text. {_ADVICE}") from None
