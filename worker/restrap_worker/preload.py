"""Does once, before forking, what would otherwise slow each process's first job.

It computes nothing, since polars' or OpenMP's threads would not survive the fork.
"""

import logging
import time
from importlib import import_module

from restrap.core.jit import load_kernels
from restrap.kinds.catalog import KINDS

# Models import these only when they are first fitted.
_ESTIMATORS = ("discriminant_analysis", "ensemble", "neighbors", "neural_network", "svm")

log = logging.getLogger(__name__)


def preload() -> None:
    started = time.monotonic()
    log.info("Loading compiled code. The first start compiles it, which takes longer")
    # These come first, since pydantic looks through every loaded module as it defines a model.
    for kind in KINDS.values():
        kind.spec.model_rebuild()
        kind.result.model_rebuild()
    load_kernels()
    for name in _ESTIMATORS:
        import_module(f"sklearn.{name}")
    for kind in KINDS.values():
        _ = kind.analysis
        import_module(f"restrap.kinds.{kind.name}.report")  # For each job's summary.
    log.info("Loaded", extra={"seconds": round(time.monotonic() - started, 1)})
