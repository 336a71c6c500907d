"""The state that all routes share, and the API's background tasks."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from anyio import CapacityLimiter, to_thread
from fastapi import Request
from redis import RedisError

from restrap.errors import RestrapError
from restrap.jobs.backend import Backend
from restrap_api.lanes import Lane
from restrap_api.sandbox import SandboxPool
from restrap_api.watcher import JobWatcher

_GARBAGE_SECONDS = 1

log = logging.getLogger(__name__)


class Service:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.watcher = JobWatcher(backend)
        self.sandboxes = SandboxPool(backend.settings)
        # Each owner computes on threads of their own, and never on those that wait on Redis.
        self.computing: defaultdict[str, CapacityLimiter] = defaultdict(lambda: CapacityLimiter(4))
        self.importing = Lane(each=4, in_all=32)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self.sandboxes.warm_up()
        tasks = [
            asyncio.create_task(self.watcher.listen()),
            asyncio.create_task(self._collect_garbage()),
        ]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await self.sandboxes.close()

    async def _collect_garbage(self) -> None:
        while True:
            await asyncio.sleep(_GARBAGE_SECONDS)
            try:
                with suppress(RedisError):
                    await to_thread.run_sync(self.backend.collect_garbage)
            except RestrapError:
                log.warning("Could not delete unused files", exc_info=True)
                await asyncio.sleep(30)


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service
