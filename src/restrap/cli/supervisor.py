"""Keeps programs running, and leaves none behind."""

import ctypes
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from restrap.jobs.logs import log_as

_PR_SET_PDEATHSIG = 1
_STEADY_SECONDS = 3
_LONGEST_PAUSE = 5
_GRACE_SECONDS = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Program:
    name: str
    command: Sequence[str]
    environment: Mapping[str, str]
    descriptors: Sequence[int] = ()


def supervise(programs: Sequence[Program]) -> int:
    """Run the programs until a signal comes, then stop them, last first. Returns the exit code."""
    log_as("supervisor")
    received: list[int] = []
    for each in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN:  # As under nohup.
            signal.signal(each, lambda number, _: received.append(number))
    children = [_Child(program) for program in programs]
    try:
        while not received:
            if not all(child.keep_up() for child in children):
                return 1
            time.sleep(0.1)
        return 0
    finally:
        for child in reversed(children):
            child.stop()


class _Child:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._process: subprocess.Popen[bytes] | None = None
        self._start_at = time.monotonic()
        self._pause = 0.0

    def keep_up(self) -> bool:
        """Start the program if it is down. False if its settings are wrong, so that is no use."""
        if self._process and (code := self._process.poll()) is not None:
            self.stop()
            if code == os.EX_CONFIG:
                return False
            log.warning(
                "The %s exited, and will be restarted", self._program.name, extra={"code": code}
            )
            steady = time.monotonic() - self._start_at > _STEADY_SECONDS
            self._pause = 0 if steady else min(2 * self._pause + 0.1, _LONGEST_PAUSE)
            self._start_at = time.monotonic() + self._pause
        if self._process is None and time.monotonic() >= self._start_at:
            self._process = self._start()
        return True

    def stop(self) -> None:
        if self._process is None:
            return
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_SECONDS)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)  # Its own children too.
        self._process.wait()
        self._process = None

    def _start(self) -> subprocess.Popen[bytes]:
        # In a session of its own, so that Ctrl-C comes here and the programs stop in order.
        return subprocess.Popen(
            self._program.command,
            env={**os.environ, **self._program.environment},
            stdin=subprocess.DEVNULL,
            pass_fds=self._program.descriptors,
            start_new_session=True,
            preexec_fn=_stop_with_parent,
        )


def _stop_with_parent() -> None:
    """Covers the one case that `stop` cannot: the supervisor itself is sent SIGKILL."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
