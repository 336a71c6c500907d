"""Immutable files behind one URL. A file is either there whole, or not there at all."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from urllib.parse import unquote, urlsplit

import obstore
import polars as pl
from obstore.exceptions import BaseError as ObjectStoreError
from obstore.store import from_url

from restrap.jobs.errors import MissingFileError, SetupError, UnavailableError
from restrap.jobs.settings import Settings
from restrap.tables.scratch import Scratch, full_disk_errors, require_room

_PAGE = 2**17  # The most rows that a preview has to read.
_INLINE, _IN_FILE = b"=", b"@"


class Storage(ABC):
    """Keys are paths such as `jobs/<id>/result.json`, and are never made of users' text."""

    @abstractmethod
    def writing(self, key: str) -> AbstractContextManager[Path]:
        """A path to write to. The file is kept, durably, if the block ends without an error."""

    @abstractmethod
    def reading(self, key: str) -> AbstractContextManager[Path]:
        """A path that holds the file until the block ends."""

    @abstractmethod
    def delete(self, folder: str) -> None:
        """Delete every file under `folder`, if there are any."""

    def write(self, key: str, content: bytes) -> None:
        with self.writing(key) as path:
            path.write_bytes(content)

    def read(self, key: str) -> bytes:
        with self.reading(key) as path:
            return path.read_bytes()

    def reference(self, folder: str, content: bytes) -> bytes:
        """A value for Redis: small content itself, or else the key of a new file that holds it."""
        if fits_in_redis(content):
            return _INLINE + content
        key = f"{folder}/{token_hex(8)}"
        self.write(key, content)
        return _IN_FILE + key.encode()

    def dereference(self, value: bytes) -> bytes:
        return self.read(value[1:].decode()) if value.startswith(_IN_FILE) else value[1:]

    def write_table(self, key: str, table: pl.DataFrame) -> None:
        with self.writing(key) as path, path.open("wb") as file:
            table.write_parquet(file, compression="lz4", statistics=False, row_group_size=_PAGE)

    def read_table(self, key: str) -> pl.DataFrame:
        with self.scanning(key) as table:
            return table.collect().rechunk()

    @contextmanager
    def scanning(self, key: str) -> Iterator[pl.LazyFrame]:
        with self.reading(key) as path, path.open("rb") as file:
            yield pl.scan_parquet(file)


class Folder(Storage):
    """A folder on disk. It leaves some room free, since Redis may share the disk."""

    def __init__(self, root: Path, min_free_bytes: int) -> None:
        self._root = root
        self._min_free_bytes = min_free_bytes

    @contextmanager
    def writing(self, key: str) -> Iterator[Path]:
        path = self._root / key
        draft = path.with_name(f".{token_hex(8)}")
        try:
            with storage_errors():
                _make_durably(path.parent)
                yield draft
                require_room(draft, self._min_free_bytes)
                _flush(draft)
                draft.replace(path)
                _flush(path.parent)
        finally:
            with suppress(OSError):
                draft.unlink()

    @contextmanager
    def reading(self, key: str) -> Iterator[Path]:
        with storage_errors():
            yield self._root / key

    def delete(self, folder: str) -> None:
        with storage_errors(), suppress(FileNotFoundError):
            shutil.rmtree(self._root / folder)


class Bucket(Storage):
    """S3, set up by the usual `AWS_*` variables."""

    def __init__(self, url: str, scratch: Scratch) -> None:
        # By default a download is cut off after 30 s. Options given in code would hide the user's.
        os.environ.setdefault("AWS_TIMEOUT", "30m")
        os.environ.setdefault("AWS_READ_TIMEOUT", "30s")
        self._store = from_url(url, retry_config={"max_retries": 3})
        self._scratch = scratch

    @contextmanager
    def writing(self, key: str) -> Iterator[Path]:
        with storage_errors(), self._scratch.file() as path:
            yield path
            obstore.put(self._store, key, path)

    @contextmanager
    def reading(self, key: str) -> Iterator[Path]:
        with storage_errors(), self._scratch.file() as path:
            with path.open("wb") as file:
                file.writelines(obstore.get(self._store, key).stream())
            yield path

    def read(self, key: str) -> bytes:
        with storage_errors():
            return bytes(obstore.get(self._store, key).bytes())

    def delete(self, folder: str) -> None:
        with storage_errors():
            for files in obstore.list(self._store, folder, chunk_size=1000):
                obstore.delete(self._store, [file["path"] for file in files])


def fits_in_redis(content: bytes) -> bool:
    return len(content) <= 2**16


def open_storage(settings: Settings) -> Storage:
    _, url = settings.shared_urls()
    parts = urlsplit(url)
    if parts.scheme == "s3":
        with storage_errors():
            return Bucket(url, Scratch(settings.scratch_dir))
    if parts.scheme not in ("", "file"):
        raise SetupError("should be a folder, or s3://bucket/prefix.", field="RESTRAP_STORAGE_URL")
    root = Path(unquote(parts.netloc + parts.path) if parts.scheme else url)
    return Folder(root.absolute(), settings.min_free_bytes)


@contextmanager
def storage_errors() -> Iterator[None]:
    """Say what went wrong in users' terms, which hold no path or address."""
    try:
        with full_disk_errors():
            yield
    except FileNotFoundError as error:
        raise MissingFileError(
            "A file is not in storage. Either it was just deleted, "
            "or the API and the workers do not share one RESTRAP_STORAGE_URL."
        ) from error
    except (OSError, ObjectStoreError, pl.exceptions.ComputeError) as error:
        raise UnavailableError("Storage cannot be reached. Try again shortly.") from error


def _make_durably(folder: Path) -> None:
    if not folder.is_dir():
        _make_durably(folder.parent)
        folder.mkdir(exist_ok=True)
        _flush(folder.parent)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
