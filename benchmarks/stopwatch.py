"""Times one Python contestant, in a process of its own. `stopwatch.R` does the same for R."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import Answer, Case, PythonPeer, cases_of


def main(order: dict[str, Any]) -> None:
    case = cases_of(order["family"])[order["case"]]
    path = order["data"]
    work = _ours(case, path) if order["peer"] is None else _theirs(case, order["peer"], path)
    clock = time.process_time if order["cpu_time"] else time.perf_counter
    answer = work()
    times: list[float] = []
    while sum(times) < order["budget"]:
        started = clock()
        work()
        times.append(clock() - started)
    plain = {name: np.asarray(value).tolist() for name, value in answer.items()}
    Path(order["output"]).write_text(json.dumps({"seconds": min(times), "answer": plain}))


def _ours(case: Case, path: str) -> Callable[[], Answer]:
    import polars as pl

    import restrap

    table = pl.read_parquet(path).rechunk()
    return lambda: case.answer(restrap.run(case.spec, table))


def _theirs(case: Case, place: int, path: str) -> Callable[[], Answer]:
    peer = case.peers[place]
    assert isinstance(peer, PythonPeer)
    columns = {name: np.array(each) for name, each in pd.read_parquet(path).items()}
    return partial(peer.run, peer.prepare(columns))


if __name__ == "__main__":
    main(json.load(sys.stdin))
