"""The latest state of jobs, shared by everyone who polls, waits or listens.

Redis announces each change, so a job is read once per change however many ask, and a waiter wakes
at once. Nothing is kept for more than a second, in case an announcement is missed.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import cached_property

from anyio import to_thread
from redis import RedisError
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from restrap.jobs.backend import Backend
from restrap.jobs.database import key
from restrap.jobs.errors import NotFoundError
from restrap.jobs.records import JobRecord


class JobSnapshot:
    """A job as it stood at one moment."""

    def __init__(self, record: JobRecord, outdated: asyncio.Event) -> None:
        self.record = record
        self.outdated = outdated
        self.etag = f'"{record.revision}"'

    async def body(self) -> bytes:
        return await asyncio.shield(self._body)

    @cached_property
    def _body(self) -> asyncio.Task[bytes]:
        return asyncio.create_task(to_thread.run_sync(self.record.job_json))


class JobWatcher:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._snapshots: dict[str, tuple[asyncio.Task[JobSnapshot | None], asyncio.Event]] = {}
        self._closed = False

    async def get(self, owner: str, id: str) -> JobSnapshot:
        if id not in self._snapshots:
            outdated = asyncio.Event()
            self._snapshots[id] = asyncio.create_task(self._read(id, outdated)), outdated
        snapshot = await asyncio.shield(self._snapshots[id][0])
        if snapshot is None or snapshot.record.owner != owner:
            raise NotFoundError.of("job", id)
        return snapshot

    async def until(
        self, snapshot: JobSnapshot, enough: Callable[[JobSnapshot], bool], seconds: float
    ) -> JobSnapshot:
        """The job once it has ended or `enough` holds, or as it stands when the time is up."""
        if seconds and not snapshot.record.ended and not enough(snapshot):
            with suppress(TimeoutError, RedisError):
                async with asyncio.timeout(seconds):
                    while not (snapshot.record.ended or enough(snapshot) or self._closed):
                        snapshot = await self._after(snapshot)
        return snapshot

    async def changes(self, snapshot: JobSnapshot) -> AsyncIterator[JobSnapshot]:
        """This snapshot, and one for each change until the job ends or can no longer be read."""
        yield snapshot
        with suppress(NotFoundError, RedisError):
            while not snapshot.record.ended and not self._closed:
                before, snapshot = snapshot, await self._after(snapshot)
                if snapshot.etag != before.etag:
                    yield snapshot

    def forget(self, id: str) -> None:
        if known := self._snapshots.pop(id, None):
            known[1].set()

    def close(self) -> None:
        self._closed = True
        self._forget_all()

    async def listen(self) -> None:
        while True:
            with suppress(RedisError, OSError):
                await self._follow_announcements()
            self._forget_all()
            await asyncio.sleep(0.2)

    async def _follow_announcements(self) -> None:
        client = Redis.from_url(self._backend.redis_url, retry=Retry(NoBackoff(), 0))
        async with client, client.pubsub(ignore_subscribe_messages=True) as channel:
            await channel.subscribe(key("changed"))
            while True:
                self._forget_all()
                await client.delete(key("nothing"))  # Fails once this Redis has become a replica.
                until = time.monotonic() + 1
                while (left := until - time.monotonic()) > 0:
                    if message := await channel.get_message(timeout=left):
                        self.forget(message["data"].decode())

    def _forget_all(self) -> None:
        for id in list(self._snapshots):
            self.forget(id)

    async def _after(self, snapshot: JobSnapshot) -> JobSnapshot:
        await snapshot.outdated.wait()
        return await self.get(snapshot.record.owner, snapshot.record.id)

    async def _read(self, id: str, outdated: asyncio.Event) -> JobSnapshot | None:
        try:
            record = await to_thread.run_sync(self._backend.jobs.find, id)
        except Exception:
            self.forget(id)  # Redis may be back for the next one who asks.
            raise
        return JobSnapshot(record, outdated) if record else None
