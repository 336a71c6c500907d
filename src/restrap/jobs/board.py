"""What an owner does with jobs: submit, look up, list, cancel and delete."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from secrets import token_hex

from pydantic_core import to_json

from restrap.errors import JobTimeoutError
from restrap.jobs import parcels
from restrap.jobs.doorbell import Doorbell
from restrap.jobs.errors import KeyReusedError, NotFoundError, QueueFullError, UnknownDatasetError
from restrap.jobs.ledger import FORMAT, Ledger, flat, key
from restrap.jobs.models import Problem
from restrap.jobs.records import JobRecord
from restrap.jobs.storage import Storage

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Draft:
    """A job that has passed every check."""

    kind: str
    labels: Mapping[str, str]
    timeout: float | None
    dataset: str | None
    table_folder: str | None
    documents: Mapping[str, bytes]
    """As JSON: the `request` as sent, the checked `spec`, and any inline `data`."""


@dataclass(frozen=True)
class Retry:
    """An Idempotency-Key, and a hash of the spec that came with it."""

    key: str
    fingerprint: str


class Board:
    def __init__(
        self, ledger: Ledger, storage: Storage, doorbell: Doorbell, most_active: int
    ) -> None:
        self._ledger = ledger
        self._storage = storage
        self._doorbell = doorbell
        self._most_active = most_active

    def submit(self, owner: str, draft: Draft, retry: Retry | None) -> str:
        """The new job's id, once it is safely stored, or that of the job that this repeats."""
        new_id = f"job_{token_hex(12)}"
        outcome, id, rings = self._ledger.call(
            "submit",
            *self._fields(new_id, owner, draft, retry),
            id=new_id,
            owner=owner,
            indexes=_indexes(owner, _filters(draft)),
            dataset=draft.dataset,
            table=draft.table_folder,
            retry_key=retry and retry.key,
            most_active=self._most_active,
        )
        if outcome == b"full":
            raise QueueFullError(
                f"You have {self._most_active:,} unfinished jobs, which is the limit. "
                "Wait for some to end, or cancel some."
            )
        if outcome == b"no_dataset":
            raise UnknownDatasetError.named(str(draft.dataset))
        if retry and outcome == b"repeated":
            return self._same_request(id.decode(), retry)
        self._doorbell.ring(rings)
        log.info("Job accepted", extra={"job": new_id, "kind": draft.kind, "owner": owner})
        return new_id

    def repeated(self, owner: str, retry: Retry) -> str | None:
        """The id of the job that this request has already made, if it has."""
        id = self._ledger.redis.hget(key("retries", owner), retry.key)
        return None if id is None else self._same_request(id.decode(), retry)

    def find(self, id: str) -> JobRecord | None:
        """Anyone's job."""
        fields = self._ledger.redis.hgetall(key("job", id))
        return JobRecord(id, fields, self._storage) if fields else None

    def get(self, owner: str, id: str) -> JobRecord:
        record = self.find(id)
        if record is None or record.owner != owner:
            raise NotFoundError.of("job", id)
        return record

    def page(
        self, owner: str, filters: Sequence[tuple[str, str]], limit: int, cursor: str | None
    ) -> tuple[list[JobRecord], str | None]:
        """The newest jobs that pass every filter, such as `("status", "failed")`."""
        ids, after = self._ledger.page(_indexes(owner, filters), limit, cursor)
        found = zip(ids, self._ledger.records([key("job", id) for id in ids]), strict=True)
        return [JobRecord(id, fields, self._storage) for id, fields in found if fields], after

    def cancel(self, owner: str, id: str) -> None:
        if not self._ledger.call("cancel", owner=owner, id=id):
            raise NotFoundError.of("job", id)

    def delete(self, owner: str, id: str) -> None:
        if not self._ledger.call("delete_job", owner=owner, id=id):
            raise NotFoundError.of("job", id)

    def _same_request(self, id: str, retry: Retry) -> str:
        if self._ledger.redis.hget(key("job", id), "fingerprint") != retry.fingerprint.encode():
            raise KeyReusedError(
                f"it was used for {id}, which has another spec. Use a new key for a new job.",
                field="Idempotency-Key",
            )
        return id

    def _fields(
        self, id: str, owner: str, draft: Draft, retry: Retry | None
    ) -> list[bytes | str | float]:
        folder = f"jobs/{id}"
        if not all(map(parcels.fits_in_redis, draft.documents.values())):
            self._ledger.call("expect_folder", folder=folder)
        overdue = Problem.of(JobTimeoutError.after(draft.timeout)) if draft.timeout else None
        return flat(
            format=FORMAT,
            owner=owner,
            kind=draft.kind,
            labels=to_json(draft.labels),
            table=draft.table_folder,
            timeout=draft.timeout,
            timeout_error=overdue.model_dump_json() if overdue else None,
            retry_key=retry.key if retry else None,
            fingerprint=retry.fingerprint if retry else None,
            **{
                name: parcels.pack(self._storage, folder, document)
                for name, document in draft.documents.items()
            },
        )


def _filters(draft: Draft) -> list[tuple[str, str]]:
    """Every filter that finds this job, but for its status, which the ledger keeps."""
    filters = [("kind", draft.kind)]
    if draft.dataset:
        filters.append(("dataset", draft.dataset))
    for name, value in draft.labels.items():
        filters += [("label", each) for each in (name, f"{name}={value}", f"{name}:{value}")]
    return filters


def _indexes(owner: str, filters: Sequence[tuple[str, str]]) -> list[str]:
    return [f"jobs:{owner}", *(f"jobs:{owner}:{name}:{value}" for name, value in filters)]
