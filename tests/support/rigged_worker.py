"""The real worker, running analyses that misbehave on demand.

A spec's labels say what each chunk does: `chunks` of them, each taking `seconds`, then `fault`.
A worker whose code version is `outdated` stores parts that no other can read.
"""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from restrap.analysis.chunks import Analysis, Outcome
from restrap.analysis.results import Result
from restrap.errors import InputError
from restrap.jobs.roles import run_role
from restrap.kinds import catalog
from restrap_worker import worker


class RiggedResult(Result):
    total: float
    numbers: list[int]


class Rigged(Analysis):
    def plan(self, parts):
        chunks, rounds = (int(self.spec.labels.get(name, 1)) for name in ("chunks", "rounds"))
        return range(len(parts), min(len(parts) + chunks, chunks * rounds))

    def run(self, chunk):
        labels = self.spec.labels
        if "trace" in labels:
            with Path(labels["trace"]).open("a") as trace:
                trace.write(f"{chunk} {os.getpid()}\n")
        time.sleep(float(labels.get("seconds", 0)))
        FAULTS[labels.get("fault")]()
        return np.full(int(labels.get("size", 1)), chunk)

    def merge(self, parts):
        result = RiggedResult(
            kind=self.spec.kind,
            rows_used=self.table.height,
            rows_dropped=0,
            warnings=[],
            total=self.table["x"].sum(),
            numbers=[int(part[-1]) for part in parts],
        )
        return Outcome(result, {"rows": lambda: pl.DataFrame({"number": result.numbers})})


class RemovedPart(NamedTuple):
    """Stored under a module that no later code has."""

    number: int


RemovedPart.__module__ = "restrap.kinds.removed"


class Outdated(Rigged):
    def run(self, chunk):
        super().run(chunk)
        return RemovedPart(chunk)


def refuse():
    raise InputError("is no good.", field="statistics")


def hog_memory():
    kept = np.ones(2**29 // 8)
    time.sleep(60)
    return kept


FAULTS = {
    None: lambda: None,
    "bug": lambda: 1 / 0,
    "refusal": refuse,
    "crash": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "long_fit": lambda: ctypes.PyDLL(None).sleep(600),  # Holds the interpreter's lock.
    "memory": hog_memory,
}

if __name__ == "__main__":
    analysis = Outdated if sys.argv[2] == "outdated" else Rigged
    catalog.start = analysis
    worker.code_version = lambda: sys.argv[2]
    run_role("worker", lambda backend: worker.work(backend, int(sys.argv[1]), lambda: None))
