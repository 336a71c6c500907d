"""`python -m restrap_api DESCRIPTOR` serves on a listening socket. `restrap api` opens it."""

import socket
import sys

import uvicorn

from restrap.jobs.backend import Backend
from restrap.jobs.models import Dataset, JobProgress, Problem
from restrap.jobs.readiness import say_up
from restrap.jobs.roles import run_role
from restrap.kinds.catalog import KINDS
from restrap_api.app import create_app
from restrap_api.service import Service


class _Server(uvicorn.Server):
    def __init__(self, service: Service) -> None:
        config = uvicorn.Config(
            create_app(service),
            log_config=None,
            access_log=False,
            server_header=False,
            ws="none",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
        )
        super().__init__(config)
        self._service = service

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            say_up()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.watcher.close()  # Long polls answer now, and event streams end.
        await super().shutdown(sockets)


def _serve(backend: Backend) -> None:
    # A thread that is checking a spec then holds up other requests for a millisecond at most.
    sys.setswitchinterval(0.001)
    backend.check_at_start()
    # Pydantic builds a model on first use, which two threads must not do at once.
    for kind in KINDS.values():
        kind.spec.model_rebuild()
    for record in (Dataset, JobProgress, Problem):
        record.model_rebuild()
    _Server(Service(backend)).run([socket.socket(fileno=int(sys.argv[1]))])


if __name__ == "__main__":
    run_role("api", _serve)
