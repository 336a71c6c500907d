"""Checks a spec as far as its table allows, before anything is queued."""

from codecs import BOM_UTF8
from functools import lru_cache
from typing import cast

import polars as pl
from pydantic_core import from_json, to_json

from restrap.analysis.modelling import plugins
from restrap.errors import InputError
from restrap.jobs.backend import Backend
from restrap.jobs.datasets import DatasetRecord, table_key
from restrap.jobs.documents import JobHeading, Request, spec_json
from restrap.jobs.errors import MissingFileError, UnknownDatasetError
from restrap.jobs.models import DatasetColumn
from restrap.jobs.queue import IdempotencyKey, Submission, digest
from restrap.jobs.storage import Storage
from restrap.jobs.webhooks import allowed_address
from restrap.kinds import catalog
from restrap.reports.titles import title_of
from restrap.tables.outline import ColumnType, Doubt, Outline
from restrap.tables.sources import as_table

# Up to these sizes, a dataset's rows are used in checking a spec. Past them, only its columns are.
_SMALL_CELLS, _SMALL_BYTES = 10**6, 2**25


def admit(
    backend: Backend, owner: str, body: bytes, key: str | None
) -> tuple[Submission | str, IdempotencyKey | None]:
    """The checked job. A retry gives the earlier job's id instead, even if its dataset has gone."""
    given = _parsed(body)
    retry = IdempotencyKey(digest(key.encode()), _fingerprint(given)) if key else None
    earlier = backend.jobs.repeated(owner, retry) if retry else None
    return earlier or _submission(backend, owner, given), retry


def enqueue(
    backend: Backend, owner: str, admitted: Submission | str, retry: IdempotencyKey | None
) -> str:
    return admitted if isinstance(admitted, str) else backend.jobs.submit(owner, admitted, retry)


def _parsed(body: bytes) -> dict[str, object]:
    try:
        given = from_json(body.removeprefix(BOM_UTF8), allow_inf_nan=False)
    except ValueError as error:
        raise InputError(f"The body is not valid JSON: {error}.") from None
    if not isinstance(given, dict):
        raise InputError("A spec is a JSON object with a `kind`.")
    return given


def _fingerprint(given: dict[str, object]) -> str:
    """A hash of the spec that ignores spacing, and the order of its top-level fields only."""
    return digest(to_json(dict(sorted(given.items()))))


def _submission(backend: Backend, owner: str, given: dict[str, object]) -> Submission:
    spec = catalog.parse_spec(given)
    if spec.notify is not None:
        allowed_address(backend.settings, owner, spec.notify)
    if spec.data is not None:
        dataset, outline = None, Outline.of(as_table(spec.data))
    elif spec.dataset is not None:
        dataset, outline = _dataset(backend, owner, spec.dataset, len(spec.prepare.derive))
    else:
        raise InputError("give the id of an uploaded dataset, or inline `data`.", field="dataset")
    with plugins.unloaded():
        checked, name = spec_json(catalog.check(spec, outline)), dataset.name if dataset else None
    heading = JobHeading(
        kind=spec.kind,
        title=title_of(from_json(checked), name),
        labels=spec.labels,
        dataset=spec.dataset,
        dataset_name=name,
        notify=spec.notify,
    )
    request = Request(heading, to_json(given | {"data": None}), checked, to_json(given.get("data")))
    return Submission(request, spec.timeout_seconds, dataset.folder if dataset else None)


def _dataset(backend: Backend, owner: str, id: str, derived: int) -> tuple[DatasetRecord, Outline]:
    if (record := backend.datasets.find(owner, id)) is None:
        raise UnknownDatasetError.named(id)
    try:
        return record, _outline(backend.storage, record, derived)
    except MissingFileError as error:
        raise UnknownDatasetError(error.detail, field="dataset") from error


def _outline(storage: Storage, record: DatasetRecord, derived: int) -> Outline:
    """The table's outline, with its rows if it is small even with its derived columns."""
    rows, columns = record.dataset.rows, record.dataset.columns
    if rows * (len(columns) + derived) <= _SMALL_CELLS and record.bytes_in_memory <= _SMALL_BYTES:
        return Outline.of(_small_table(storage, record.folder).clone())
    return Outline({column.name: _type(column) for column in columns}, rows)


def _type(column: DatasetColumn) -> ColumnType:
    doubt = column.doubt
    return cast(ColumnType, Doubt.of(doubt.code, doubt.message)) if doubt else column.type


@lru_cache(maxsize=16)
def _small_table(storage: Storage, folder: str) -> pl.DataFrame:
    return storage.read_table(table_key(folder))
