"""Redis, the API and workers as separate programs, as on many machines."""

import os
import sys
from contextlib import ExitStack, suppress
from itertools import chain, count
from pathlib import Path

from redis import Redis

from restrap.cli.private_redis import private_redis
from tests.support.processes import Process, Server, wait_for

ROOT = Path(__file__).parents[2]
REDIS_PASSWORD = "secret;of-redis"
_REDIS_RIGHTS = ("~restrap:*", "&restrap:*", "+@all")


class Cluster(ExitStack):
    """Starts Redis. Whatever else is started through it stops when it does."""

    def __init__(self, folder, **settings):
        super().__init__()
        self.folder = folder
        self.storage = folder / "data" / "files"
        self._numbers = count()
        self._redis_program, url = self.enter_context(private_redis(folder / "data"))
        self.admin_url = url
        self.redis_url = url.replace("://", f"://team:{REDIS_PASSWORD}@")
        self.environment = {
            "RESTRAP_REDIS_URL": self.redis_url,
            "RESTRAP_STORAGE_URL": self.storage,
        }
        self.environment |= variables(settings)
        self.start_redis()

    def start_redis(self):
        user = ["--user", "team", "on", f">{REDIS_PASSWORD}", *_REDIS_RIGHTS]
        command = [*self._redis_program.command, *user, "--rdbcompression", "no"]
        self.redis = self.enter_context(Process(command, self._log("redis")))
        wait_for(self._redis_program.answers, what="Redis")

    def api(self, *arguments, **settings):
        environment = self.environment | variables(settings)
        server = Server(["api", *arguments], self._log("api"), environment)
        return self.enter_context(server).ready("/healthz")

    def worker(self, processes, cwd=None, **settings):
        """`restrap worker`. It is not waited for."""
        command = [sys.executable, "-m", "restrap", "worker", "--workers", processes]
        environment = self.environment | variables(settings)
        return self.enter_context(Process(command, self._log("worker"), environment, cwd))

    def rigged_worker(self, processes, code="one", start_method="fork", **settings):
        command = [
            sys.executable,
            "-m",
            "tests.support.rigged_worker",
            processes,
            code,
            start_method,
        ]
        environment = self.environment | variables(settings)
        worker = self.enter_context(Process(command, self._log("worker"), environment, ROOT))
        wait_for(lambda: "Worker ready" in worker.log or worker.popen.poll(), what="a worker")
        assert worker.popen.poll() is None, worker.log
        return worker

    def admin(self):
        """A client of Redis that may do anything."""
        return Redis.from_url(self.admin_url)

    def redis_files(self):
        """What Redis's log holds. A rewrite may take a file away at any moment."""
        for folder, _, names in os.walk(self.folder / "data" / "redis"):
            for name in names:
                with suppress(FileNotFoundError):
                    yield Path(folder, name).read_bytes()

    def files(self):
        """Those of datasets and jobs. Unlike a glob, a walk does not mind folders that vanish."""
        walk = chain(os.walk(self.storage / "datasets"), os.walk(self.storage / "jobs"))
        return sorted(Path(folder, name) for folder, _, names in walk for name in names)

    def _log(self, role):
        return self.folder / f"{role}-{next(self._numbers)}.log"


def variables(settings):
    return {f"RESTRAP_{name.upper()}": value for name, value in settings.items()}


def rigged(timeout_seconds=None, dataset=None, **labels):
    """A spec for a rigged worker."""
    return {
        "kind": "jackknife",
        "statistics": ["mean(x)"],
        **({"dataset": dataset} if dataset else {"data": {"x": [1, 2, 6]}}),
        "labels": {name: str(value) for name, value in labels.items()},
        "timeout_seconds": timeout_seconds,
    }


class Trace:
    """The chunks that rigged workers have begun, in order."""

    def __init__(self, path):
        self.path = path
        path.touch()

    def __str__(self):
        return str(self.path)

    @property
    def chunks(self):
        return [chunk for chunk, _ in self._lines()]

    @property
    def pids(self):
        return [pid for _, pid in self._lines()]

    def reaches(self, chunks):
        wait_for(lambda: len(self.chunks) >= chunks, what=f"{chunks} chunks")

    def _lines(self):
        return [tuple(map(int, line.split())) for line in self.path.read_text().splitlines()]
