"""Watches over the children from the worker's parent, where no long fit can hold it up."""

import logging
import os
import signal
import time
from contextlib import suppress
from typing import Any, NoReturn

import psutil
from celery import bootsteps
from celery.worker import state
from redis import RedisError

from restrap.jobs.errors import OutOfMemoryError
from restrap.jobs.leases import Held, Tick, Worker
from restrap.jobs.readiness import say_up

_TICK_SECONDS = 0.25
_STUCK_SECONDS = 3
_IDLE_SECONDS, _IDLE_BYTES = 60, 2**29

log = logging.getLogger(__name__)


class Keeper(bootsteps.StartStopStep):  # type: ignore[misc]
    """Renews leases, and kills a child whose job has ended or has taken too much memory."""

    requires = ("celery.worker.components:Pool",)

    def __init__(self, controller: Any, leases: Worker, **options: Any) -> None:
        super().__init__(controller, **options)
        self._controller = controller
        self._worker = leases
        self._told_to_stop = False
        self._last_unstuck = self._idle_since = time.monotonic()

    def register_with_event_loop(self, controller: Any, hub: Any) -> None:
        for each in (signal.SIGTERM, signal.SIGINT):
            signal.signal(each, self._on_signal)
        hub.call_repeatedly(_TICK_SECONDS, self._tick)
        log.info("Worker ready", extra={"processes": self._worker.slots})
        say_up()

    def close(self, controller: Any) -> None:
        """Celery is shutting down of its own accord, which means that it has lost Redis."""
        self._exit(1)

    def _on_signal(self, *_: object) -> None:
        self._told_to_stop = True

    def _tick(self) -> None:
        if self._told_to_stop:
            self._exit(0)
        self._controller.pool.maintain_pool()
        try:
            tick = self._worker.tick(self._children())
            for held in tick.held:
                self._police(held)
            self._give_memory_back(tick)
        except RedisError as error:
            # Celery does not recover its pool after a reconnection, so start afresh.
            log.warning("Lost Redis, so the worker will restart: %s", error)
            self._exit(1)
        for job in tick.lost:
            log.warning("A process died in the middle of a step", extra={"job": job})
        self._free_leaked_slots(tick)

    def _police(self, held: Held) -> None:
        limit = self._worker.backend.settings.max_memory_bytes
        if not held.wanted:
            log.info("Stopped the work on a job that has ended", extra={"job": held.job})
        elif _memory(held.pid) > limit:
            log.warning("Job failed", extra={"job": held.job, "code": OutOfMemoryError.code})
            self._worker.holder(held.pid).fail(held.job, OutOfMemoryError.past(limit))
        else:
            return
        self._replace(held.pid)

    def _give_memory_back(self, tick: Tick) -> None:
        """A child keeps its last tables. Once there is no work, a large one is not worth that."""
        now = time.monotonic()
        if tick.held or tick.work_waits:
            self._idle_since = now
        elif now - self._idle_since > _IDLE_SECONDS:
            self._idle_since = now
            for pid in self._children():
                if _memory(pid) > _memory(os.getpid()) + _IDLE_BYTES:
                    self._replace(pid)

    def _replace(self, pid: int) -> None:
        _kill(pid)
        self._worker.holder(pid).give_back()  # In case it had just taken another step.

    def _free_leaked_slots(self, tick: Tick) -> None:
        """A last resort: after a lost connection, Celery can count an idle child as busy."""
        now = time.monotonic()
        if not tick.work_waits or len(tick.held) >= self._worker.slots:
            self._last_unstuck = now
        elif now - self._last_unstuck > _STUCK_SECONDS:
            self._last_unstuck = now
            log.warning("An idle process was being given no work")
            state.reserved_requests.clear()

    def _children(self) -> list[int]:
        return [child.pid for child in self._controller.pool._pool._pool if child.is_alive()]

    def _exit(self, code: int) -> NoReturn:
        """Hand the steps back, at no cost in attempts. Celery would wait for them to end."""
        children = self._children()
        for pid in children:
            _kill(pid)
        with suppress(RedisError):
            for pid in children:
                self._worker.holder(pid).give_back()
            self._worker.leave()
        os._exit(code)


def _memory(pid: int) -> int:
    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.NoSuchProcess:
        return 0


def _kill(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
