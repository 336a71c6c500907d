"""A Redis that only this user can reach, and that has each write on disk before it answers."""

import fcntl
import os
import re
import shutil
import socket
import subprocess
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
_BLOCK, _CHECKSUM_BYTES = 2**16, 8
_NEWER_DATA = (
    "The data in {} was written by a newer Redis or Valkey than the one on PATH. "
    "Install the one that wrote it, or a later release of that."
)


@contextmanager
def private_redis(data_dir: Path) -> Iterator[tuple[Program, str]]:
    """The program to run, and its URL. No other can use the folder until the block ends."""
    server = _server()
    # A socket's path is limited to about 100 bytes, so it cannot live in the data folder.
    short = gettempdir() if len(gettempdir()) < 60 else "/tmp"
    with _locked(data_dir) as lock, TemporaryDirectory(prefix="restrap-", dir=short) as sockets:
        folder = data_dir / "redis"
        _refuse_later_layout(server, folder)
        _trim_logs(folder)
        options = _OPTIONS | {
            "dir": str(folder),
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
            cause=partial(_cause, folder / options["logfile"]),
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


def _cause(log: Path) -> str:
    """Why Redis stopped. It marks each complaint in its log with #."""
    with suppress(OSError):
        last_start = log.read_text(errors="replace").rpartition("is starting")[2]
        if "Can't handle RDB format version" in last_start:
            return _NEWER_DATA.format(log.parent)
        if complaints := re.findall(r" # (?!WARNING)(.*)", last_start):
            return f"Its log, {log}, says: {' '.join(complaints[-1].split())}"
    return f"The cause is in its log, {log}."


def _refuse_later_layout(server: str, folder: Path) -> None:
    """Redis 7 moved the log into a folder. Redis 6 would overlook it, and start empty."""
    if (folder / "appendonlydir").exists():
        version = subprocess.run([server, "--version"], capture_output=True, text=True).stdout
        if re.search(r" v=[1-6]\.", version):
            raise SetupError(_NEWER_DATA.format(folder))


def _trim_logs(folder: Path) -> None:
    """A power cut can leave zeros after the last write, which Redis takes for damage.

    They hold nothing that was answered for, and a whole command never ends with one.
    """
    for path in (*folder.glob("appendonlydir/*.incr.aof"), *folder.glob("appendonly.aof")):
        with path.open("r+b") as file:
            length = end = file.seek(0, os.SEEK_END)
            while end:
                start = file.seek(max(0, end - _BLOCK))
                end = start + len(file.read(end - start).rstrip(b"\0"))
                if end > start:
                    break
            # Redis 6's one file may end with a snapshot, whose checksum may end with zeros.
            if length - end > (0 if path.match("*.incr.aof") else _CHECKSUM_BYTES):
                file.truncate(end)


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
