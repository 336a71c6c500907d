"""The Celery worker, with its one task."""

import gc
import logging
import os
import time
from collections.abc import Callable
from functools import cache
from secrets import token_hex

import redis
from celery import signals

from restrap.jobs.backend import Backend
from restrap.jobs.doorbell import TASK
from restrap.jobs.leases import Worker, code_version
from restrap.jobs.runner import Runner
from restrap_worker.keeper import Keeper

log = logging.getLogger(__name__)


def work(backend: Backend, processes: int, preload: Callable[[], None]) -> None:
    """Run jobs in this many child processes, until told to stop or until Redis goes away."""
    worker = Worker(backend, token_hex(8), processes, code_version())
    preload()
    backend.wait_for_redis()
    celery = backend.doorbell.celery
    celery.task(name=TASK, shared=False)(_task(worker))
    celery.steps["worker"].add(Keeper)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # Keeps our JSON logs.
    logging.getLogger("celery.worker.request").addFilter(_play_down)
    gc.freeze()  # The children then share these pages, and never scan them.
    celery.WorkController(
        concurrency=processes,
        leases=worker,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    ).start()


def _play_down(record: logging.LogRecord) -> bool:
    """A killed child is routine, as on every cancel. Its signal is worth a line, and no more."""
    record.levelname, record.exc_info = "WARNING", None
    return True


def _task(worker: Worker) -> Callable[[], None]:
    parent = os.getpid()

    @cache
    def runner(pid: int) -> Runner:
        return Runner(worker.holder(pid))

    def run_while_there_is_work() -> None:
        while os.getppid() == parent and _go_on(runner(os.getpid())):
            pass

    return run_while_there_is_work


def _go_on(runner: Runner) -> bool:
    try:
        return runner.run_next()
    except redis.ConnectionError:
        # If Redis comes back, the next claim hands the step in. If not, the keeper ends us all.
        time.sleep(0.5)
        return True
    except Exception:
        # The keeper would go on renewing the lease for as long as this process lived.
        log.exception("Could not hand in a step")
        os._exit(1)
