"""The Celery worker, with its one task."""

import gc
import logging
import os
from collections.abc import Callable
from functools import cache
from secrets import token_hex

from celery import signals
from redis import RedisError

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
    gc.freeze()  # The children then share these pages, and never scan them.
    celery.WorkController(
        concurrency=processes,
        leases=worker,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    ).start()


def _task(worker: Worker) -> Callable[[], None]:
    parent = os.getpid()

    @cache
    def runner(pid: int) -> Runner:
        return Runner(worker.holder(pid))

    def run_while_there_is_work() -> None:
        try:
            while os.getppid() == parent and runner(os.getpid()).run_next():
                pass
        except RedisError as error:
            # The parent would go on renewing the lease, so this process has to go.
            log.warning("Lost Redis in the middle of a step: %s", error)
            os._exit(1)

    return run_while_there_is_work
