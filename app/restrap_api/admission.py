"""Checks a spec as far as its table allows, before anything is queued."""

import hashlib
from codecs import BOM_UTF8
from contextlib import suppress
from functools import lru_cache

import polars as pl
from anyio import to_thread
from pydantic_core import from_json, to_json

from restrap.errors import InputError
from restrap.jobs.backend import Backend
from restrap.jobs.board import Draft, Retry
from restrap.jobs.datasets import DatasetRecord, table_key
from restrap.jobs.errors import MissingFileError, UnknownDatasetError
from restrap.jobs.records import spec_json
from restrap.jobs.storage import Storage
from restrap.kinds import catalog
from restrap.tables.outline import Outline
from restrap.tables.sources import as_table
from restrap_api.service import Service

# Up to these sizes, a dataset's rows are used in checking a spec. Past them, only its columns are.
_SMALL_CELLS, _SMALL_BYTES = 10**6, 2**25
_SMALL_BODY = 2**16


async def submit(service: Service, owner: str, body: bytes, key: str | None) -> str:
    """The id of the job that this body asks for."""
    if len(body) > _SMALL_BODY:
        return await _submit_large(service, owner, body, key)
    return await to_thread.run_sync(
        lambda: _queue(service.backend, owner, *_admit(service.backend, owner, body, key)),
        limiter=service.computing,
    )


async def _submit_large(service: Service, owner: str, body: bytes, key: str | None) -> str:
    """Parsing holds the interpreter's lock throughout, so a thread would not do."""
    admitted, retry = await service.sandboxes.run(len(body), _admit, owner, body, key)
    return await to_thread.run_sync(_queue, service.backend, owner, admitted, retry)


def _queue(backend: Backend, owner: str, admitted: Draft | str, retry: Retry | None) -> str:
    return admitted if isinstance(admitted, str) else backend.jobs.submit(owner, admitted, retry)


def _admit(
    backend: Backend, owner: str, body: bytes, key: str | None
) -> tuple[Draft | str, Retry | None]:
    """A draft, or the id of an earlier job, which a retry finds even if its dataset has gone."""
    given = _parsed(body)
    retry = Retry(key, _fingerprint(given)) if key else None
    earlier = backend.jobs.repeated(owner, retry) if retry else None
    return earlier or _draft(backend, owner, given), retry


def _parsed(body: bytes) -> dict[str, object]:
    try:
        given = from_json(body.removeprefix(BOM_UTF8), allow_inf_nan=False)
    except ValueError as error:
        raise InputError(f"The body is not valid JSON: {error}.") from None
    if not isinstance(given, dict):
        raise InputError("A spec is a JSON object with a `kind`.")
    return given


def _fingerprint(given: dict[str, object]) -> str:
    """Blind to spacing and to the order of the spec's own fields. Deeper down, order matters."""
    return hashlib.sha256(to_json(dict(sorted(given.items())))).hexdigest()


def _draft(backend: Backend, owner: str, given: dict[str, object]) -> Draft:
    spec = catalog.parse_spec(given)
    documents = {"request": to_json({**given, "data": None})}
    if spec.data is not None:
        folder, outline = None, Outline.of(as_table(spec.data))
        documents["data"] = to_json(given["data"])
    elif spec.dataset is not None:
        folder, outline = _dataset(backend, owner, spec.dataset, len(spec.prepare.derive))
    else:
        raise InputError("give the id of an uploaded dataset, or inline `data`.", field="dataset")
    documents["spec"] = spec_json(catalog.check(spec, outline))
    return Draft(spec.kind, spec.labels, spec.timeout_seconds, spec.dataset, folder, documents)


def _dataset(backend: Backend, owner: str, id: str, derived: int) -> tuple[str, Outline]:
    if record := backend.datasets.find(owner, id):
        with suppress(MissingFileError):  # It has just been deleted.
            return record.folder, _outline(backend.storage, record, derived)
    raise UnknownDatasetError.named(id)


def _outline(storage: Storage, record: DatasetRecord, derived: int) -> Outline:
    """Derived columns count, since they too would be made in the API's own process."""
    rows, columns = record.dataset.rows, record.dataset.columns
    if rows * (len(columns) + derived) <= _SMALL_CELLS and record.bytes_in_memory <= _SMALL_BYTES:
        return Outline.of(_small_table(storage, record.folder).clone())
    return Outline({column.name: column.type for column in columns}, rows)


@lru_cache(maxsize=16)
def _small_table(storage: Storage, folder: str) -> pl.DataFrame:
    return storage.read_table(table_key(folder))
