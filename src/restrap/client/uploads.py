"""Turns whatever a caller passes as data into the files of a form."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import SEEK_END, SEEK_SET
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, cast

from restrap.errors import InputError
from restrap.tables.files import files_at
from restrap.tables.sources import Source, are_paths, as_table

_URL = re.compile(r"(https?|s3)://", re.IGNORECASE)
_BLOCK = 2**20
_IN_MEMORY = 64 * _BLOCK


def addresses_in(data: Source) -> list[str]:
    """The URLs, if that is what the data are."""
    items = data if isinstance(data, list | tuple) else [data]
    urls = [item for item in items if isinstance(item, str) and _URL.match(item)]
    if 0 < len(urls) < len(items):
        raise InputError("Give either addresses or local files, but not both.")
    return urls


@contextmanager
def upload_of(data: Source) -> Iterator[list[tuple[str, IO[bytes]]]]:
    """Names and contents. Files go as they are; a frame as Parquet, which keeps every digit."""
    if are_paths(data):
        yield [
            (file.name, cast(IO[bytes], _LazyFile(file.path, file.size())))
            for file in files_at(data)
        ]
    else:
        with SpooledTemporaryFile(_IN_MEMORY) as spool:
            as_table(data).write_parquet(spool, compression="lz4", statistics=False)
            yield [("table.parquet", spool)]


@dataclass
class _LazyFile:
    """A file that is open only during a read, since a process may hold only a few hundred."""

    path: Path
    size: int
    place: int = 0

    def tell(self) -> int:
        return self.place

    def seek(self, offset: int, whence: int = SEEK_SET) -> int:
        self.place = offset + (self.size if whence == SEEK_END else 0)
        return self.place

    def read(self, _: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.place)
            block = file.read(min(_BLOCK, self.size - self.place))
        self.place += len(block)
        return block
