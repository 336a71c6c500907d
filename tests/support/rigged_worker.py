"""The real worker, running analyses that misbehave on demand.

A spec's labels say what each chunk does: `chunks` of them, each taking `seconds`, waiting
`until` a file exists (but for the first few, which are `free`), and then meeting its `fault`.
A worker whose code version is `outdated` stores parts that no other can read.
"""

import ctypes
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import billiard
import numpy as np
import polars as pl

from restrap.analysis.chunks import Analysis, Outcome
from restrap.analysis.results import Result
from restrap.errors import InputError
from restrap.jobs.roles import run_role
from restrap.kinds import catalog
from restrap.reports.shapes import Report
from restrap_worker import worker


class RiggedResult(Result):
    total: float
    numbers: list[int]

    def report(self):
        return Report.of(self, f"The total is {self.total:g}.", [], {})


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
        is_held = "until" in labels and chunk >= int(labels.get("free", 0))
        while is_held and not Path(labels["until"]).exists():
            time.sleep(0.01)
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


def hog_memory_in_a_subprocess():
    subprocess.run([sys.executable, "-c", "import time; kept = b'x' * 2**29; time.sleep(60)"])


FAULTS = {
    None: lambda: None,
    "bug": lambda: 1 / 0,
    "refusal": refuse,
    "crash": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "long_fit": lambda: ctypes.PyDLL(None).sleep(600),  # Holds the interpreter's lock.
    "memory": hog_memory,
    "subprocess": hog_memory_in_a_subprocess,
}


def rig(code):
    catalog.start = Outdated if code == "outdated" else Rigged


if __name__ == "__main__":
    processes, code, start_method = sys.argv[1:]
    billiard.set_start_method(start_method)
    worker.code_version = lambda: code
    run_role("worker", lambda backend: worker.work(backend, int(processes), partial(rig, code)))
