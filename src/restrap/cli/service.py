"""Starts the service's processes. The API and the worker are programs of their own."""

import math
import os
import shutil
import socket
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from restrap.cli.private_redis import private_redis
from restrap.cli.supervisor import Program, supervise
from restrap.jobs.errors import SetupError
from restrap.jobs.settings import Settings

# -P keeps the current folder, and any numpy.py or redis.py in it, off the import path.
_PYTHON = (sys.executable, "-P", "-m")
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")} | {
    "VECLIB_MAXIMUM_THREADS": "1"
}


def serve(arguments: Namespace) -> int:
    settings = Settings.load()
    folder = arguments.data_dir.expanduser().absolute()
    with (
        _listen(settings, arguments.host, arguments.port) as listener,
        private_redis(folder) as (redis, redis_url),
    ):
        environment = {
            "RESTRAP_REDIS_URL": redis_url,
            "RESTRAP_STORAGE_URL": settings.storage_url or str(folder / "files"),
            "RESTRAP_SCRATCH_DIR": str(settings.scratch_dir or _fresh_scratch(folder)),
        }
        print(f"Restrap is starting at {_url(listener)} with its data in {folder}", flush=True)
        return supervise([redis, _api(listener, environment), _worker(arguments, environment)])


def api(arguments: Namespace) -> int:
    settings = Settings.load()
    settings.shared_urls()
    with _listen(settings, arguments.host, arguments.port) as listener:
        print(f"Restrap is starting at {_url(listener)}", flush=True)
        listener.set_inheritable(True)
        program = _api(listener, {})
        os.execve(sys.executable, list(program.command), {**os.environ, **program.environment})


def worker(arguments: Namespace) -> int:
    Settings.load().shared_urls()
    return supervise([_worker(arguments, {})])


def _api(listener: socket.socket, environment: dict[str, str]) -> Program:
    """The API, on an inherited socket, so that requests wait out a restart and are not refused."""
    command = (*_PYTHON, "restrap_api", str(listener.fileno()))
    return Program("api", command, environment | _ONE_THREAD, (listener.fileno(),))


def _worker(arguments: Namespace, environment: dict[str, str]) -> Program:
    command = (*_PYTHON, "restrap_worker", str(arguments.workers or _cores()))
    return Program("worker", command, environment | _ONE_THREAD)


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # A container's share of them.
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def _listen(settings: Settings, host: str, port: int) -> socket.socket:
    settings.check_host(host)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        advice = "Choose another with --host or --port."
        raise SetupError(f"Cannot listen on {host}:{port}: {error.strerror}. {advice}") from None


def _url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _fresh_scratch(data_dir: Path) -> Path:
    folder = data_dir / "restrap-scratch"  # The data folder may hold a `scratch` of the user's own.
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder
