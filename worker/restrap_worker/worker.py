"""The Celery worker: a parent that watches, and children that run the one task."""

import gc
import logging
import os
from collections.abc import Callable
from secrets import token_hex

from restrap.jobs.backend import Backend
from restrap.jobs.leases import Worker, code_version
from restrap_worker import child
from restrap_worker.watchdog import Consumer, Watchdog


def work(backend: Backend, processes: int, preload: Callable[[], None]) -> None:
    """Run jobs in this many child processes and a spare one, until told to stop."""
    worker = Worker(backend, token_hex(8), processes, code_version())
    child.load(preload)
    backend.wait_for_redis()
    celery = backend.notifier.celery
    celery.conf.update(
        imports=[child.__name__],
        restrap_parent=child.Parent(os.getpid(), worker.name, processes, worker.code, preload),
    )
    celery.steps["worker"].add(Watchdog)
    logging.getLogger("celery.worker.request").addFilter(_as_warning)
    gc.freeze()  # The children then share these pages, and never scan them.
    celery.WorkController(
        concurrency=processes + 1,
        consumer_cls=Consumer,
        restrap_worker=worker,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    ).start()


def _as_warning(record: logging.LogRecord) -> bool:
    """Log a killed child as a warning without a traceback, since every cancel kills one."""
    record.levelname, record.exc_info = "WARNING", None
    return True
