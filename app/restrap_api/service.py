"""What the routes work with, and what runs behind them."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from anyio import CapacityLimiter, to_thread
from fastapi import Request
from redis import RedisError

from restrap.errors import RestrapError
from restrap.jobs.backend import Backend
from restrap_api.sandbox import Sandboxes
from restrap_api.watch import Watch

_TIDY_SECONDS = 1

log = logging.getLogger(__name__)


class Service:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.watch = Watch(backend)
        self.sandboxes = Sandboxes(backend.settings)
        # Computing has threads of its own, so that it never takes those that wait on Redis.
        self.computing = CapacityLimiter(8)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self.sandboxes.warm_up()
        chores = [asyncio.create_task(self.watch.listen()), asyncio.create_task(self._tidy())]
        try:
            yield
        finally:
            for chore in chores:
                chore.cancel()
            await self.sandboxes.close()

    async def _tidy(self) -> None:
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            try:
                with suppress(RedisError):
                    await to_thread.run_sync(self.backend.tidy)
            except RestrapError:
                log.warning("Could not delete unused files", exc_info=True)
                await asyncio.sleep(30)


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service
