"""Turns whatever a caller passes as data into a request's body."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from os import SEEK_END, PathLike
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from restrap.errors import FileError
from restrap.tables.sources import Source, as_table

_BLOCK = 2**20
_IN_MEMORY = 64 * _BLOCK


@dataclass(frozen=True)
class Upload:
    """A file that is streamed, from its start each time, so that a request can be repeated."""

    name: str
    file: IO[bytes]

    def __iter__(self) -> Iterator[bytes]:
        self.file.seek(0)
        return iter(partial(self.file.read, _BLOCK), b"")

    @property
    def size(self) -> int:
        return self.file.seek(0, SEEK_END)


@contextmanager
def upload_of(data: Source) -> Iterator[Upload]:
    """A file goes as it is. A frame goes as Parquet, which keeps every type and digit."""
    if isinstance(data, str | PathLike):
        with _opened(Path(data)) as file:
            yield Upload(Path(data).name, file)
    else:
        with SpooledTemporaryFile(_IN_MEMORY) as spool:
            as_table(data).write_parquet(spool, compression="lz4", statistics=False)
            yield Upload("table.parquet", spool)


def _opened(path: Path) -> IO[bytes]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise FileError(f"The file {path.name!r} cannot be opened: {error.strerror}.") from None
    if not file.seekable():
        file.close()
        raise FileError(f"The file {path.name!r} is a pipe. Save the table to a file.")
    return file
