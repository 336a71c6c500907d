"""Does once, before forking, what would otherwise slow each process's first job.

It computes nothing, since polars' or OpenMP's threads would not survive the fork.
"""

import logging
import time

from restrap.core.jit import load_kernels
from restrap.kinds.catalog import KINDS

log = logging.getLogger(__name__)


def preload() -> None:
    started = time.monotonic()
    log.info("Loading compiled code. The first start compiles it, which takes longer")
    load_kernels()
    for kind in KINDS.values():
        _ = kind.analysis
        kind.spec.model_rebuild()
        kind.result.model_rebuild()
    log.info("Loaded", extra={"seconds": round(time.monotonic() - started, 1)})
