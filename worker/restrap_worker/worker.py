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
from restrap.jobs.leases import Worker, code_version
from restrap.jobs.notifier import TASK
from restrap.jobs.runner import StepRunner
from restrap_worker.watchdog import Watchdog

log = logging.getLogger(__name__)


def work(backend: Backend, processes: int, preload: Callable[[], None]) -> None:
    """Run jobs in this many child processes, until told to stop or until Redis goes away."""
    worker = Worker(backend, token_hex(8), processes, code_version())
    preload()
    backend.wait_for_redis()
    celery = backend.notifier.celery
    celery.task(name=TASK, shared=False)(_task(worker))
    celery.steps["worker"].add(Watchdog)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # Keeps our JSON logs.
    logging.getLogger("celery.worker.request").addFilter(_as_warning)
    gc.freeze()  # The children then share these pages, and never scan them.
    celery.WorkController(
        concurrency=processes,
        restrap_worker=worker,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    ).start()


def _as_warning(record: logging.LogRecord) -> bool:
    """Log a killed child as a warning without a traceback, since every cancel kills one."""
    record.levelname, record.exc_info = "WARNING", None
    return True


def _task(worker: Worker) -> Callable[[], None]:
    parent = os.getpid()

    @cache
    def runner(pid: int) -> StepRunner:
        return StepRunner(worker.process(pid))

    def run_while_there_is_work() -> None:
        while os.getppid() == parent and _run_step(runner(os.getpid())):
            pass

    return run_while_there_is_work


def _run_step(runner: StepRunner) -> bool:
    try:
        return runner.run_next()
    except redis.ConnectionError:
        # If Redis comes back, the next claim hands the step in. If not, the watchdog ends us all.
        time.sleep(0.5)
        return True
    except Exception:
        # The watchdog would go on renewing the lease for as long as this process lived.
        log.exception("Could not hand in a step")
        os._exit(1)
