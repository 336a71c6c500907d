"""The state that all routes share, and the API's background tasks."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio import CapacityLimiter
from fastapi import Request

from restrap.jobs.backend import Backend
from restrap_api.background import look_after
from restrap_api.lanes import Lane
from restrap_api.sandbox import SandboxPool
from restrap_api.watcher import JobWatcher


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
            asyncio.create_task(look_after(self.backend)),
        ]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await self.sandboxes.close()


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service
