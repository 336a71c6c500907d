"""What the service's benchmarks share."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tests.support.api import Api

Json = dict[str, Any]

MEAN = {"kind": "bootstrap", "statistics": ["mean(x)"]}


@dataclass(frozen=True)
class Figure:
    what: str
    measured: str
    target: str
    met: bool


def column(rows: int) -> pl.DataFrame:
    return pl.DataFrame({"x": np.random.default_rng(0).lognormal(size=rows)})


def seconds(work: Callable[[], object], repeats: int) -> float:
    """The median time, after one run to warm up."""
    moments = []
    for _ in range(repeats + 1):
        work()
        moments.append(time.perf_counter())
    return float(np.median(np.diff(moments)))


def once(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def sampled(work: Future[Any], measure: Callable[[], float]) -> list[float]:
    samples = [measure()]
    while not work.done():
        time.sleep(0.02)
        samples.append(measure())
    work.result()
    return samples


def over_http(api: Api, spec: Json) -> None:
    job = api.post("/v1/jobs", json=spec, headers={"Prefer": "wait=60"}).raise_for_status().json()
    if job["status"] != "succeeded" and (error := api.ended(job["id"])["error"]):
        raise RuntimeError(error["detail"])
