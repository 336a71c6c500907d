"""Streams an upload to disk, and reads it as a dataset."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import BinaryIO

from anyio import to_thread
from fastapi import Request
from pydantic import Field
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from restrap.errors import FileError, InputError
from restrap.jobs.backend import Backend
from restrap.jobs.models import Dataset
from restrap.jobs.storage import storage_errors
from restrap.tables.options import ReadOptions
from restrap.tables.reading import read_table
from restrap.tables.scratch import Scratch, require_room
from restrap_api.bodies import pieces
from restrap_api.queries import QueryOptions
from restrap_api.service import Service

_LONGEST_NAME = 255
_HOW = "Send the file as the form's one field, `file`, and put any options in the query string."


class UploadOptions(QueryOptions, ReadOptions):
    name: str | None = Field(None, min_length=1, max_length=_LONGEST_NAME)
    """What to call the dataset. By default, the file's name."""


@dataclass(frozen=True)
class Upload:
    """A file that has come in whole."""

    owner: str
    id: str
    name: str | None
    path: Path
    options: ReadOptions


async def accept(service: Service, owner: str, request: Request, given: UploadOptions) -> Dataset:
    backend = service.backend
    options = ReadOptions(**given.model_dump(exclude={"name"}))
    with storage_errors():
        scratch = TemporaryDirectory(prefix="restrap-", dir=backend.settings.scratch_dir)
    try:
        path = Path(scratch.name, "upload")
        file = await _receive(backend, request, path)
        upload = Upload(owner, file.dataset_id(options), given.name or file.name, path, options)
        known = await to_thread.run_sync(backend.datasets.add_again, owner, upload.id, upload.name)
        return known or await service.sandboxes.run(path.stat().st_size, _read, upload)
    finally:
        await to_thread.run_sync(scratch.cleanup)


def _read(backend: Backend, upload: Upload) -> Dataset:
    settings = backend.settings
    # Beside the upload, so that what is unpacked goes with it even if this process is killed.
    scratch = Scratch(upload.path.parent, settings.min_free_bytes)
    reading = read_table(upload.path, upload.options, settings.table_limits, upload.name, scratch)
    return backend.datasets.add(upload.owner, upload.id, upload.name, reading)


async def _receive(backend: Backend, request: Request, path: Path) -> "_File":
    settings = backend.settings
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    advice = "Compress it, send it as Parquet, or raise RESTRAP_MAX_UPLOAD_BYTES on the server."
    with storage_errors(), path.open("wb") as stream:
        file = _File(stream, settings.min_free_bytes)
        is_form = media_type.lower() == b"multipart/form-data"
        sink = _Form(parameters.get(b"boundary", b""), file) if is_form else file
        async for piece in pieces(request, settings.max_upload_bytes, advice):
            await to_thread.run_sync(sink.write, piece)
        sink.finish()
    return file


class _File:
    """Hashes what it writes."""

    def __init__(self, stream: BinaryIO, min_free_bytes: int) -> None:
        self.name: str | None = None
        self._stream = stream
        self._min_free_bytes = min_free_bytes
        self._hash = hashlib.sha256()

    def write(self, content: bytes) -> None:
        require_room(Path(self._stream.name), self._min_free_bytes)
        self._hash.update(content)
        self._stream.write(content)

    def finish(self) -> None:
        if not self._stream.tell():
            raise FileError("The file is empty. Send it as the body, or as the form field `file`.")

    def dataset_id(self, options: ReadOptions) -> str:
        settled = options.model_dump_json(exclude_defaults=True).encode()
        return f"ds_{hashlib.sha256(self._hash.digest() + settled).hexdigest()[:32]}"


class _Form:
    """Passes on a multipart form's one field, as it comes."""

    def __init__(self, boundary: bytes, file: _File) -> None:
        self._file = file
        self._header = bytearray()
        self._disposition = b""
        self._parts = 0
        self._ended = False
        with _form_errors():
            self._parser = MultipartParser(
                boundary,
                {
                    "on_header_field": self._on_header_text,
                    "on_header_value": self._on_header_text,
                    "on_header_end": self._on_header_end,
                    "on_headers_finished": self._on_headers_finished,
                    "on_part_data": lambda data, start, end: file.write(data[start:end]),
                    "on_end": self._on_end,
                },
            )

    def write(self, content: bytes) -> None:
        with _form_errors():
            self._parser.write(content)

    def finish(self) -> None:
        if not self._ended or not self._parts:
            raise InputError(f"The multipart form is empty or cut short. {_HOW}")
        self._file.finish()

    def _on_header_text(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_end(self) -> None:
        name = b"content-disposition"
        if self._header.lower().startswith(name):
            self._disposition = bytes(self._header[len(name) :])
        self._header.clear()

    def _on_headers_finished(self) -> None:
        _, parameters = parse_options_header(self._disposition)
        field = parameters.get(b"name", b"").decode(errors="replace")
        self._parts += 1
        if field != "file" or self._parts > 1:
            raise InputError(f"The form has an unexpected field {field[:100]!r}. {_HOW}")
        filename = parameters.get(b"filename", b"").decode(errors="replace")
        self._file.name = PureWindowsPath(filename).name[-_LONGEST_NAME:] or None

    def _on_end(self) -> None:
        self._ended = True


@contextmanager
def _form_errors() -> Iterator[None]:
    try:
        yield
    except FormParserError as error:
        raise InputError(f"The body is not a valid multipart form ({error}). {_HOW}") from None
