"""The job queue as the API uses it: submit, look up, list, cancel and delete."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from secrets import token_hex

from pydantic_core import to_json

from restrap.errors import JobTimeoutError
from restrap.jobs.database import FORMAT, Database, flat, key
from restrap.jobs.errors import KeyReusedError, NotFoundError, QueueFullError, UnknownDatasetError
from restrap.jobs.models import Problem
from restrap.jobs.notifier import Notifier
from restrap.jobs.records import JobRecord
from restrap.jobs.storage import Storage, fits_in_redis

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Submission:
    """A job that has passed every check."""

    kind: str
    labels: Mapping[str, str]
    timeout: float | None
    dataset: str | None
    table_folder: str | None
    documents: Mapping[str, bytes]
    """As JSON: the `request` as sent, the checked `spec`, and any inline `data`."""


@dataclass(frozen=True)
class IdempotencyKey:
    """The header's value, and a hash of the spec that came with it."""

    key: str
    fingerprint: str


class JobQueue:
    def __init__(
        self, database: Database, storage: Storage, notifier: Notifier, max_active: int
    ) -> None:
        self._database = database
        self._storage = storage
        self._notifier = notifier
        self._max_active = max_active

    def submit(self, owner: str, submission: Submission, retry: IdempotencyKey | None) -> str:
        """The new job's id, once it is safely stored, or that of the job that this repeats."""
        new_id = f"job_{token_hex(12)}"
        outcome, id, wakeups = self._database.call(
            "submit",
            *self._fields(new_id, owner, submission, retry),
            id=new_id,
            owner=owner,
            indexes=_indexes(owner, _filters(submission)),
            dataset=submission.dataset,
            table=submission.table_folder,
            retry_key=retry and retry.key,
            max_active=self._max_active,
        )
        if outcome == b"full":
            raise QueueFullError(
                f"You have {self._max_active:,} unfinished jobs, which is the limit. "
                "Wait for some to end, or cancel some."
            )
        if outcome == b"no_dataset":
            raise UnknownDatasetError.named(str(submission.dataset))
        if retry and outcome == b"repeated":
            return self._same_request(id.decode(), retry)
        self._notifier.notify(wakeups)
        log.info("Job accepted", extra={"job": new_id, "kind": submission.kind, "owner": owner})
        return new_id

    def repeated(self, owner: str, retry: IdempotencyKey) -> str | None:
        """The id of the job that this request has already made, if it has."""
        id = self._database.redis.hget(key("retries", owner), retry.key)
        return None if id is None else self._same_request(id.decode(), retry)

    def find(self, id: str) -> JobRecord | None:
        """The job with this id, whoever owns it."""
        fields = self._database.redis.hgetall(key("job", id))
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
        ids, after = self._database.page(_indexes(owner, filters), limit, cursor)
        found = zip(ids, self._database.records([key("job", id) for id in ids]), strict=True)
        return [JobRecord(id, fields, self._storage) for id, fields in found if fields], after

    def cancel(self, owner: str, id: str) -> None:
        if not self._database.call("cancel", owner=owner, id=id):
            raise NotFoundError.of("job", id)

    def delete(self, owner: str, id: str) -> None:
        if not self._database.call("delete_job", owner=owner, id=id):
            raise NotFoundError.of("job", id)

    def _same_request(self, id: str, retry: IdempotencyKey) -> str:
        if self._database.redis.hget(key("job", id), "fingerprint") != retry.fingerprint.encode():
            raise KeyReusedError(
                f"it was used for {id}, which has another spec. Use a new key for a new job.",
                field="Idempotency-Key",
            )
        return id

    def _fields(
        self, id: str, owner: str, submission: Submission, retry: IdempotencyKey | None
    ) -> list[bytes | str | float]:
        folder = f"jobs/{id}"
        if not all(map(fits_in_redis, submission.documents.values())):
            self._database.call("expect_folder", folder=folder)
        overdue = (
            Problem.of(JobTimeoutError.after(submission.timeout)) if submission.timeout else None
        )
        return flat(
            format=FORMAT,
            owner=owner,
            kind=submission.kind,
            labels=to_json(submission.labels),
            table=submission.table_folder,
            timeout=submission.timeout,
            timeout_error=overdue.model_dump_json() if overdue else None,
            retry_key=retry.key if retry else None,
            fingerprint=retry.fingerprint if retry else None,
            **{
                name: self._storage.reference(folder, document)
                for name, document in submission.documents.items()
            },
        )


def _filters(submission: Submission) -> list[tuple[str, str]]:
    """Every filter that finds this job, but for its status, which the database keeps."""
    filters = [("kind", submission.kind)]
    if submission.dataset:
        filters.append(("dataset", submission.dataset))
    for name, value in submission.labels.items():
        filters += [("label", each) for each in (name, f"{name}={value}", f"{name}:{value}")]
    return filters


def _indexes(owner: str, filters: Sequence[tuple[str, str]]) -> list[str]:
    return [f"jobs:{owner}", *(f"jobs:{owner}:{name}:{value}" for name, value in filters)]
