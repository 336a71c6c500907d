"""Streams an upload to disk, and reads it as a dataset."""

import hashlib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_origin

from anyio import to_thread
from fastapi import Request
from pydantic import Field, ValidationError
from python_multipart.multipart import parse_options_header

from restrap.analysis.specs import explain
from restrap.errors import FileError
from restrap.jobs.models import Dataset
from restrap.jobs.settings import Settings
from restrap.jobs.storage import storage_errors
from restrap.tables.options import ReadOptions
from restrap.tables.scratch import require_room
from restrap_api.bodies import Form, body_blocks
from restrap_api.queries import QueryOptions
from restrap_api.sandboxed import ReceivedFile, read_dataset
from restrap_api.service import Service

_LONGEST_NAME = 255


class UploadOptions(QueryOptions, ReadOptions):
    name: str | None = Field(None, min_length=1, max_length=_LONGEST_NAME)
    """What to call the dataset. By default, the file's name."""


async def accept(service: Service, owner: str, request: Request, given: UploadOptions) -> Dataset:
    backend = service.backend
    with storage_errors():
        scratch = TemporaryDirectory(prefix="restrap-", dir=backend.settings.scratch_dir)
    try:
        path = Path(scratch.name, "upload")
        digest, form = await _receive(request, path, backend.settings)
        fields, filename = (form.finish(), form.filename[-_LONGEST_NAME:]) if form else ({}, "")
        if not (size := path.stat().st_size):
            raise FileError("The file is empty. Send it as the body, or as the form field `file`.")
        given = _with_fields(given, fields)
        options = ReadOptions(**given.model_dump(exclude={"name"}))
        id, name = _dataset_id(digest, options), given.name or filename or None
        known = await to_thread.run_sync(backend.datasets.add_again, owner, id, name)
        file = ReceivedFile(owner, id, name, path, options)
        return known or await service.sandboxes.run(size, read_dataset, file)
    finally:
        await to_thread.run_sync(scratch.cleanup)


async def _receive(request: Request, path: Path, settings: Settings) -> tuple[bytes, Form | None]:
    """Write the file to `path`. Returns its SHA-256, and the form if it came in one."""
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    advice = "Compress it, send it as Parquet, or raise RESTRAP_MAX_UPLOAD_BYTES on the server."
    checksum = hashlib.sha256()
    with storage_errors(), path.open("wb") as file:

        def write(content: bytes) -> None:
            require_room(path, settings.min_free_bytes)
            checksum.update(content)
            file.write(content)

        is_form = media_type.lower() == b"multipart/form-data"
        form = Form(parameters.get(b"boundary", b""), write) if is_form else None
        async for block in body_blocks(request, settings.max_upload_bytes, advice):
            await to_thread.run_sync(form.write if form else write, block)
    return checksum.digest(), form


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


def _dataset_id(digest: bytes, options: ReadOptions) -> str:
    settled = options.model_dump_json(exclude_defaults=True).encode()
    return f"ds_{hashlib.sha256(digest + settled).hexdigest()[:32]}"
