"""Streams an upload to disk, and reads it as a dataset."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, get_origin

from anyio import to_thread
from fastapi import Request
from pydantic import Field, ValidationError
from python_multipart.multipart import parse_options_header

from restrap.analysis.specs import explain
from restrap.errors import FileError
from restrap.jobs.backend import Backend
from restrap.jobs.models import Dataset
from restrap.jobs.storage import storage_errors
from restrap.tables.options import ReadOptions
from restrap.tables.reading import read_table
from restrap.tables.scratch import Scratch, require_room
from restrap_api.bodies import pieces
from restrap_api.forms import Form
from restrap_api.queries import QueryOptions
from restrap_api.service import Service

_LONGEST_NAME = 255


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
    with storage_errors():
        scratch = TemporaryDirectory(prefix="restrap-", dir=backend.settings.scratch_dir)
    try:
        path = Path(scratch.name, "upload")
        file = await _receive(backend, request, path)
        given = _with_fields(given, file.fields)
        options = ReadOptions(**given.model_dump(exclude={"name"}))
        upload = Upload(owner, file.dataset_id(options), given.name or file.name, path, options)
        known = await to_thread.run_sync(backend.datasets.add_again, owner, upload.id, upload.name)
        return known or await service.sandboxes.run(path.stat().st_size, _read, upload)
    finally:
        await to_thread.run_sync(scratch.cleanup)


def _with_fields(given: UploadOptions, fields: dict[str, list[str]]) -> UploadOptions:
    """The query's options, and those that came as fields of a form."""
    options = given.model_dump()
    for name, values in fields.items():
        known = UploadOptions.model_fields.get(name)
        options[name] = values if known and get_origin(known.annotation) is list else values[-1]
    try:
        return UploadOptions.model_validate(options)
    except ValidationError as error:
        raise explain(error, options) from None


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
        form = Form(parameters.get(b"boundary", b""), file.write) if is_form else None
        async for piece in pieces(request, settings.max_upload_bytes, advice):
            await to_thread.run_sync((form or file).write, piece)
        if form:
            file.fields = form.finish()
            file.name = form.filename[-_LONGEST_NAME:] or None
        file.finish()
    return file


class _File:
    """Hashes what it writes."""

    def __init__(self, stream: BinaryIO, min_free_bytes: int) -> None:
        self.name: str | None = None
        self.fields: dict[str, list[str]] = {}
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
