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
from restrap.jobs.leases import Heartbeat, Lease, Worker
from restrap.jobs.readiness import say_up

_HEARTBEAT_SECONDS = 0.25
_STUCK_SECONDS = 3
_IDLE_SECONDS, _IDLE_BYTES = 60, 2**29

log = logging.getLogger(__name__)


class Watchdog(bootsteps.StartStopStep):  # type: ignore[misc]
    """Renews leases, and kills a child whose job has ended or has taken too much memory."""

    requires = ("celery.worker.components:Pool",)

    def __init__(self, controller: Any, restrap_worker: Worker, **options: Any) -> None:
        super().__init__(controller, **options)
        self._controller = controller
        self._worker = restrap_worker
        self._told_to_stop = False
        self._last_unstuck = self._idle_since = time.monotonic()

    def register_with_event_loop(self, controller: Any, hub: Any) -> None:
        for each in (signal.SIGTERM, signal.SIGINT):
            signal.signal(each, self._on_signal)
        hub.call_repeatedly(_HEARTBEAT_SECONDS, self._heartbeat)
        log.info("Worker ready", extra={"processes": self._worker.slots})
        say_up()

    def close(self, controller: Any) -> None:
        """Celery is shutting down of its own accord, which means that it has lost Redis."""
        self._exit(1)

    def _on_signal(self, *_: object) -> None:
        self._told_to_stop = True

    def _heartbeat(self) -> None:
        if self._told_to_stop:
            self._exit(0)
        self._controller.pool.maintain_pool()
        try:
            heartbeat = self._worker.heartbeat(self._children())
            for lease in heartbeat.leases:
                self._enforce_limits(lease)
            self._replace_large_idle_children(heartbeat)
        except RedisError as error:
            # Celery does not recover its pool after a reconnection, so start afresh.
            log.warning("Lost Redis, so the worker will restart: %s", error)
            self._exit(1)
        for job in heartbeat.lost:
            log.warning("A process died in the middle of a step", extra={"job": job})
        self._free_leaked_slots(heartbeat)

    def _enforce_limits(self, lease: Lease) -> None:
        limit = self._worker.backend.settings.max_memory_bytes
        if not lease.job_is_active:
            log.info("Stopped the work on a job that has ended", extra={"job": lease.job})
        elif _memory(lease.pid) > limit:
            log.warning("Job failed", extra={"job": lease.job, "code": OutOfMemoryError.code})
            self._worker.process(lease.pid).fail(lease.job, OutOfMemoryError.past(limit))
        else:
            return
        self._replace(lease.pid)

    def _replace_large_idle_children(self, heartbeat: Heartbeat) -> None:
        """A child caches its last tables, so this frees that memory once work has stopped."""
        now = time.monotonic()
        if heartbeat.leases or heartbeat.work_waits:
            self._idle_since = now
        elif now - self._idle_since > _IDLE_SECONDS:
            self._idle_since = now
            for pid in self._children():
                if _memory(pid) > _memory(os.getpid()) + _IDLE_BYTES:
                    self._replace(pid)

    def _replace(self, pid: int) -> None:
        _kill(pid)
        self._worker.process(pid).requeue()  # In case it had just taken another step.

    def _free_leaked_slots(self, heartbeat: Heartbeat) -> None:
        """A last resort: after a lost connection, Celery can count an idle child as busy."""
        now = time.monotonic()
        if not heartbeat.work_waits or len(heartbeat.leases) >= self._worker.slots:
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
                self._worker.process(pid).requeue()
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
