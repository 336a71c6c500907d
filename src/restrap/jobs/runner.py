"""Runs the steps of jobs, with the same calls that `restrap.run` makes."""

import gc
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any

import polars as pl
import psutil
from redis import RedisError

from restrap.analysis.chunks import Analysis, Outcome, one_thread
from restrap.errors import RestrapError
from restrap.jobs import codec
from restrap.jobs.datasets import table_key
from restrap.jobs.errors import InternalError, NotFoundError, OutOfMemoryError, UnavailableError
from restrap.jobs.leases import JobStep, WorkerProcess
from restrap.jobs.records import output_key, result_key, spec_json
from restrap.kinds import catalog
from restrap.tables.outline import Outline
from restrap.tables.sources import as_table

_OPEN_JOBS = 3
_ALONE_SECONDS = 0.25
# Storage that is out of reach is tried again for about a minute before the job fails.
_STORAGE_PAUSE, _STORAGE_PENALTY = 2, 0.1

log = logging.getLogger(__name__)


@dataclass
class _OpenJob:
    analysis: Analysis[Any, Any, Any]
    parts: list[object] = field(default_factory=list)


class StepRunner:
    """One process's work. It keeps the last few analyses, and the last dataset, between steps."""

    def __init__(self, process: WorkerProcess) -> None:
        self._process = process
        self._backend = process.worker.backend
        self._open: dict[str, _OpenJob] = {}
        self._last_table: dict[str, pl.DataFrame] = {}

    def run_next(self) -> bool:
        """Claim the most urgent step and run it. False if there is none."""
        if (step := self._process.claim()) is None:
            return False
        try:
            self._run(step)
        except RedisError:
            raise
        except UnavailableError as error:
            log.warning("Storage is out of reach", extra={"job": step.job}, exc_info=True)
            time.sleep(_STORAGE_PAUSE)
            self._process.requeue(_STORAGE_PENALTY, error)
        except (Exception, pl.exceptions.PanicException) as error:
            self._fail(step.job, error)
        return True

    def _run(self, step: JobStep) -> None:
        job = self._switch_to(step.job)
        with one_thread():
            if step.chunk is None:
                self._plan(step, job)
            else:
                part = job.analysis.run(self._decode(step.chunk))
                progress = job.analysis.progress(step.finished + 1, step.planned)
                self._after_commit(
                    step, self._process.commit_part(self._encode(step, part), progress)
                )

    def _plan(self, step: JobStep, job: _OpenJob) -> None:
        """Plan the next round, or merge. A lone chunk is run here, so a short job is one step."""
        del job.parts[step.planned :]  # The job may have been started again.
        stored = self._process.parts(step.job, range(len(job.parts), step.planned))
        if None in stored:
            return None
        job.parts += [self._decode(part) for part in stored if part]
        own: list[object] = []
        started = time.monotonic()
        while chunks := job.analysis.plan([*job.parts, *own]):
            if len(chunks) > 1 or time.monotonic() - started > _ALONE_SECONDS:
                return self._commit_plan(step, job, own, chunks)
            own.append(job.analysis.run(chunks[0]))
        return self._succeed(step, job, job.analysis.merge([*job.parts, *own]))

    def _commit_plan(
        self, step: JobStep, job: _OpenJob, own: Sequence[object], chunks: Sequence[object]
    ) -> None:
        finished = step.planned + len(own)
        counted = self._process.commit_plan(
            self._spec(step, job),
            [self._encode(step, part) for part in own],
            [self._encode(step, chunk) for chunk in chunks],
            job.analysis.progress(finished, finished + len(chunks)) if finished else 0,
        )
        self._after_commit(step, counted)

    def _succeed(self, step: JobStep, job: _OpenJob, outcome: Outcome) -> None:
        # Each attempt has a folder of its own, so the one that counts is never written over.
        storage, folder = self._backend.storage, f"jobs/{step.job}/{token_hex(8)}"
        for name, build in outcome.tables.items():
            storage.write_table(output_key(folder, name), build())
        storage.write(result_key(folder), outcome.result.model_dump_json(by_alias=True).encode())
        counted = self._process.succeed(self._spec(step, job), folder, outcome.tables)
        del self._open[step.job]
        if counted:
            log.info("Job succeeded", extra={"job": step.job})
        self._after_commit(step, counted)

    def _after_commit(self, step: JobStep, counted: bool) -> None:
        if not counted:
            log.info("A step ended without its lease, and was dropped", extra={"job": step.job})
            self._open.pop(step.job, None)
            if self._backend.jobs.find(step.job) is None:
                self._backend.database.call("discard", folder=f"jobs/{step.job}")

    def _fail(self, id: str, error: BaseException) -> None:
        self._open.pop(id, None)
        if isinstance(error, MemoryError):
            error = OutOfMemoryError.past(self._backend.settings.max_memory_bytes)
        if isinstance(error, RestrapError):
            log.info("Job failed", extra={"job": id, "code": error.code})
        else:
            log.error("Job failed", extra={"job": id, "code": InternalError.code}, exc_info=error)
            error = InternalError.logged(f"The job {id}")
        self._process.fail(id, error)

    def _switch_to(self, id: str) -> _OpenJob:
        is_same = id == next(reversed(self._open), None)
        job = self._open.pop(id, None)
        if not is_same:
            self._make_room()
        self._open[id] = job or self._start(id)
        return self._open[id]

    def _start(self, id: str) -> _OpenJob:
        if (record := self._backend.jobs.find(id)) is None:
            raise NotFoundError.of("job", id)
        spec = catalog.parse_spec(record.request())
        folder = record.table_folder
        table = self._table(folder) if folder else as_table(spec.data or {})
        return _OpenJob(catalog.start(spec, Outline.of(table)))

    def _table(self, folder: str) -> pl.DataFrame:
        if folder not in self._last_table:
            self._last_table.clear()
            self._last_table[folder] = self._backend.storage.read_table(table_key(folder))
        return self._last_table[folder].clone()

    def _make_room(self) -> None:
        """What earlier jobs left behind must not count against the next one's memory."""
        if psutil.Process().memory_info().rss > self._backend.settings.max_memory_bytes / 4:
            self._open.clear()
            self._last_table.clear()
            gc.collect()
        while len(self._open) >= _OPEN_JOBS:
            del self._open[next(iter(self._open))]

    def _spec(self, step: JobStep, job: _OpenJob) -> bytes:
        """The checked spec. Some defaults need the rows, which the API may not have read."""
        return self._backend.storage.reference(f"jobs/{step.job}", spec_json(job.analysis.spec))

    def _encode(self, step: JobStep, value: object) -> bytes:
        return self._backend.storage.reference(f"jobs/{step.job}/work", codec.encode(value))

    def _decode(self, stored: bytes) -> object:
        return codec.decode(self._backend.storage.dereference(stored))
