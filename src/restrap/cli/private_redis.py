"""A Redis that only this user can reach, and that has each write on disk before it answers."""

import fcntl
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import BinaryIO

from restrap.cli.supervisor import Program
from restrap.jobs.errors import SetupError

_OPTIONS = {
    "port": "0",
    "unixsocketperm": "600",
    "appendonly": "yes",
    "appendfsync": "always",
    "save": "",
    "maxmemory-policy": "noeviction",
}
_LOCK_WAIT_SECONDS = 5


@contextmanager
def private_redis(data_dir: Path) -> Iterator[tuple[Program, str]]:
    """The program to run, and its URL. No other can use the folder until the block ends."""
    server = _server()
    # A socket's path is limited to about 100 bytes, so it cannot live in the data folder.
    short = gettempdir() if len(gettempdir()) < 60 else "/tmp"
    with _locked(data_dir) as lock, TemporaryDirectory(prefix="restrap-", dir=short) as sockets:
        options = _OPTIONS | {
            "dir": str(data_dir / "redis"),
            "logfile": "redis.log",
            "unixsocket": f"{sockets}/redis.sock",
        }
        flags = [word for name, value in options.items() for word in (f"--{name}", value)]
        # Redis shares the lock, so that even one left behind keeps a second off its files.
        program = Program(
            "private Redis",
            (server, *flags),
            environment={},
            descriptors=(lock.fileno(),),
            answers=partial(_answers, options["unixsocket"]),
            log_place=str(Path(options["dir"], options["logfile"])),
        )
        yield program, f"unix://{options['unixsocket']}"


def _answers(path: str) -> bool:
    """Redis listens before it has read its files, but does not answer this until it has."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(1)
        connection.connect(path)
        connection.sendall(b"PING\r\n")
        return connection.recv(64).startswith(b"+PONG")
    return False


def _server() -> str:
    if found := shutil.which("redis-server") or shutil.which("valkey-server"):
        return found
    raise SetupError(
        "`restrap serve` needs redis-server or valkey-server on PATH. Install it with one of:\n"
        "  sudo apt-get install redis-server\n"
        "  brew install redis\n"
        "  conda install -c conda-forge redis-server"
    )


def _locked(data_dir: Path) -> BinaryIO:
    try:
        for folder in (data_dir, data_dir / "redis", data_dir / "files"):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (data_dir / "lock").open("wb")
    except OSError as error:
        raise SetupError(f"Cannot write to {data_dir}: {error.strerror}.") from None
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS  # The last one may still be stopping.
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        time.sleep(0.05)
    lock.close()
    raise SetupError(f"Another Restrap is using {data_dir}. Stop it, or give another --data-dir.")
