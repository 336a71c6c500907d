"""A primary Redis and its replica, behind one address that moves as a hosted Redis's name does."""

import shutil
import socket
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from redis import Redis, RedisError

from tests.support.processes import Process, wait_for


class ReplicatedRedis(ExitStack):
    """The address is a link to the primary's socket. Open connections stay where they were."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self._sockets = Path(self.enter_context(TemporaryDirectory(dir="/tmp")))
        self.url = f"unix://{self._sockets}/primary"
        self._primary, self._replica = _free_ports(2)
        self._processes = {}
        self._start(self._primary)
        self._start(self._replica, "--replicaof", "127.0.0.1", self._primary)
        self._point_at_primary()
        self._wait_for_replica()

    def fail_over(self):
        """In order, so that nothing is lost. The old primary is then a replica."""
        self._wait_for_replica()
        self._ask(self._primary, "FAILOVER")
        wait_for(lambda: self._info(self._replica).get("role") == "master", what="the failover")
        self._primary, self._replica = self._replica, self._primary
        self._point_at_primary()

    def kill_primary(self):
        """It starts again from its log."""
        self._processes[self._primary].kill()
        self._start(self._primary)

    def _start(self, port, *options):
        folder = self._folder / f"redis-{port}"
        command = [
            shutil.which("redis-server") or "valkey-server",
            *("--bind", "127.0.0.1", "--port", port, "--unixsocket", self._sockets / str(port)),
            *("--dir", folder, "--appendonly", "yes", "--appendfsync", "always", "--save", ""),
            *("--repl-diskless-sync-delay", 0, *options),
        ]
        self._processes[port] = self.enter_context(Process(command, folder / "log"))
        wait_for(lambda: self._info(port), what="Redis")

    def _point_at_primary(self):
        (self._sockets / "next").symlink_to(str(self._primary))
        (self._sockets / "next").replace(self._sockets / "primary")

    def _wait_for_replica(self):
        wait_for(lambda: self._info(self._primary).get("slave0", {}).get("state") == "online")
        # A replica that has just copied everything has no log of it until this is over.
        busy = ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "loading")
        wait_for(lambda: not any(self._info(self._replica).get(each, 1) for each in busy))
        wait_for(lambda: self._info(self._replica).get("master_link_status") == "up")

    def _info(self, port):
        with suppress(RedisError):
            return self._ask(port, "INFO")
        return {}

    def _ask(self, port, *command):
        with Redis.from_url(f"unix://{self._sockets}/{port}") as client:
            return client.execute_command(*command)


def _free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]
