"""The job queue as workers use it: claim a step under a lease, and commit it.

`lua/leases.lua` holds the rules.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import restrap
from restrap.errors import RestrapError
from restrap.jobs.backend import Backend
from restrap.jobs.database import flat, key
from restrap.jobs.errors import WorkerLostError
from restrap.jobs.models import Problem

_LIBRARIES = ("numba", "numpy", "polars", "scikit-learn", "scipy")
_GIVEN_UP = WorkerLostError(
    "Workers kept dying on the same part of this job, so it was given up. "
    "The usual cause is too little memory. The server's log has more."
)


@cache
def code_version() -> str:
    """A hash of the source and of the numerical libraries' versions.

    Each job is stamped with that of the worker which began it. A worker with another never reads
    the job's chunks and parts, but starts it again from its request.
    """
    digest = hashlib.sha256(" ".join(map(version, _LIBRARIES)).encode())
    for path in sorted(Path(restrap.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class JobStep:
    """One chunk of a job or, with no `chunk`, the planning of its next round."""

    job: str
    chunk: bytes | None
    planned: int
    finished: int


@dataclass(frozen=True)
class Lease:
    """A lease that one of this worker's processes holds."""

    pid: int
    job: str
    job_is_active: bool


@dataclass(frozen=True)
class Heartbeat:
    """What Redis answers when a worker renews its leases."""

    leases: list[Lease]
    lost: list[str]
    """The jobs that just had a step taken back from a dead process."""
    work_waits: bool
    """Whether there is a step that this worker could claim."""


@dataclass(frozen=True)
class Worker:
    """A parent process, whose children hold the leases."""

    backend: Backend
    name: str
    slots: int
    code: str

    def process(self, pid: int) -> "WorkerProcess":
        return WorkerProcess(self, f"{self.name}:{pid}")

    def heartbeat(self, pids: Iterable[int]) -> Heartbeat:
        """Renew these children's leases, take back dead ones, and wake idle processes."""
        held, lost, wakeups, work_waits = self.call(
            "heartbeat", holders=[self.process(pid).name for pid in pids], problem=_json(_GIVEN_UP)
        )
        self.backend.notifier.notify(wakeups)
        leases = [
            Lease(int(holder.split(b":")[1]), job.decode(), bool(active))
            for holder, job, active in held
        ]
        return Heartbeat(leases, [job.decode() for job in lost], bool(work_waits))

    def leave(self) -> None:
        self.call("leave")

    def call(self, operation: str, *payload: bytes | str | float, **arguments: object) -> Any:
        settings = self.backend.settings
        return self.backend.database.call(
            operation,
            *payload,
            worker=self.name,
            slots=self.slots,
            code=self.code,
            lease=settings.lease_seconds,
            attempts=settings.max_attempts,
            **arguments,
        )


@dataclass(frozen=True)
class WorkerProcess:
    """A worker's child. Its commits return False, and change nothing, once its lease is gone."""

    worker: Worker
    name: str

    def claim(self) -> JobStep | None:
        if not (claimed := self._call("claim")):
            return None
        job, planned, finished, chunk, wakeups = claimed
        self.worker.backend.notifier.notify(wakeups)
        return JobStep(job.decode(), chunk or None, int(planned), int(finished))

    def parts(self, job: str, numbers: range) -> list[bytes | None]:
        """Finished parts, which are None once the job has ended."""
        names = [f"part:{number}" for number in numbers]
        return (
            list(self.worker.backend.database.redis.hmget(key("work", job), names)) if names else []
        )

    def commit_plan(
        self, spec: bytes, parts: Sequence[bytes], chunks: Sequence[bytes], progress: float
    ) -> bool:
        payload = (spec, *parts, *chunks)
        return bool(self._call("commit_plan", *payload, parts=len(parts), progress=progress))

    def commit_part(self, part: bytes, progress: float) -> bool:
        return bool(self._call("commit_part", part, progress=progress))

    def succeed(self, spec: bytes, folder: str, tables: Iterable[str]) -> bool:
        fields = flat(spec=spec, outcome=folder, tables=json.dumps(list(tables)))
        return bool(self._call("succeed", *fields))

    def fail(self, job: str, error: RestrapError) -> None:
        self._call("fail", id=job, problem=_json(error))

    def requeue(self, penalty: float = 0, error: RestrapError = _GIVEN_UP) -> None:
        """Put the step back in the queue, at a cost of `penalty` attempts."""
        self._call("requeue", penalty=penalty, problem=_json(error))

    def _call(self, operation: str, *payload: bytes | str | float, **arguments: object) -> Any:
        return self.worker.call(operation, *payload, holder=self.name, **arguments)


def _json(error: RestrapError) -> str:
    return Problem.of(error).model_dump_json()
