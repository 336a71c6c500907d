"""Keeps programs running, and leaves none behind."""

import ctypes
import logging
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from restrap.jobs.errors import SetupError
from restrap.jobs.logs import log_as
from restrap.jobs.readiness import PIPE_VARIABLE

_PR_SET_PDEATHSIG = 1
_STEADY_SECONDS = 3
_LONGEST_PAUSE = 5
_GRACE_SECONDS = 10
_FIRST_TRIES = 3

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Program:
    name: str
    command: Sequence[str]
    environment: Mapping[str, str]
    descriptors: Sequence[int] = ()
    answers: Callable[[], bool] | None = None
    """Whether it is up, for a program that does not say so itself."""
    cause: Callable[[], str] = lambda: "The cause is in its log, above."
    """Says why it cannot start, or where to look."""


def supervise(programs: Sequence[Program]) -> int:
    """Run the programs until a signal comes, or one cannot start. Then stop them, last first."""
    log_as("supervisor")
    received: list[int] = []
    for each in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN:  # As under nohup.
            signal.signal(each, lambda number, _: received.append(number))
    children = [_Child(program) for program in programs]
    try:
        while not received:
            for child in children:
                child.keep_up()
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
        self._exits = 0
        self._has_been_up = False
        self._ready_reader, self._ready_writer = os.pipe()

    def keep_up(self) -> None:
        """Start the program if it is down, or raise if that is no use."""
        code = self._process.poll() if self._process else None
        self._has_been_up = self._has_been_up or self._is_up()
        if code is not None:
            self.stop()
            self._plan_restart(code)
        if self._process is None and time.monotonic() >= self._start_at:
            self._process = self._start()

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

    def _is_up(self) -> bool:
        if self._program.answers:
            return self._program.answers()
        return bool(select.select([self._ready_reader], [], [], 0)[0])

    def _plan_restart(self, code: int) -> None:
        name = self._program.name
        self._exits += 1
        if code == os.EX_CONFIG or (self._exits >= _FIRST_TRIES and not self._has_been_up):
            how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            raise SetupError(
                f"The {name} cannot start ({how}), so Restrap has stopped. {self._program.cause()}"
            )
        log.warning("The %s exited, and will be restarted", name, extra={"code": code})
        steady = time.monotonic() - self._start_at > _STEADY_SECONDS
        self._pause = 0 if steady else min(2 * self._pause + 0.1, _LONGEST_PAUSE)
        self._start_at = time.monotonic() + self._pause

    def _start(self) -> subprocess.Popen[bytes]:
        # Nothing empties the pipe, so it is handed over only until there is a word in it.
        pipe = {} if self._has_been_up else {PIPE_VARIABLE: str(self._ready_writer)}
        # In a session of its own, so that Ctrl-C comes here and the programs stop in order.
        return subprocess.Popen(
            self._program.command,
            env={**os.environ, **self._program.environment, **pipe},
            stdin=subprocess.DEVNULL,
            pass_fds=(*self._program.descriptors, self._ready_writer),
            start_new_session=True,
            preexec_fn=_stop_with_parent,
        )


def _stop_with_parent() -> None:
    """Covers the one case that `stop` cannot: the supervisor itself is sent SIGKILL."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
