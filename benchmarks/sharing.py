"""How long jobs wait, with two owners on two workers, and when a process or Redis fails."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.figures import MEAN, Figure, Json, column, once, over_http
from restrap import RestrapError
from tests.support.api import Api
from tests.support.processes import serve, wait_for

TINY = MEAN | {"data": {"x": [1, 2, 6, 9]}}


def lasting(api: Api, seconds: float) -> Json:
    """A bootstrap that takes about this long here, with both workers to itself."""
    spec = MEAN | {"dataset": api.upload(column(10_000 if seconds < 1 else 50_000))}
    over_http(api, spec)
    return spec | {"resamples": int(9999 * seconds / once(lambda: over_http(api, spec)))}


def wait_behind(what: str, busy: Api, specs: list[Json], other: Api, most: float) -> Figure:
    ids = [busy.submit(spec) for spec in specs]
    wait_for(lambda: busy.metric("restrap_workers_busy") == 2)
    waits = [once(lambda: over_http(other, TINY)) for _ in range(5)]
    assert busy.job(ids[-1])["status"] in ("queued", "running"), "The load ended too soon."
    for id in ids:
        busy.delete(f"/v1/jobs/{id}")
    wait_for(lambda: busy.metric("restrap_workers_busy") == 0)
    what = f"A four-row job behind another owner's {what}, the slowest of five"
    return Figure(what, f"{max(waits):.2f} s", f"< {most:g} s", max(waits) < most)


def svm(api: Api) -> Json:
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(30_000, 11)))
    spec = {"kind": "cross_validation", "target": "column_0", "models": [{"type": "svm"}]}
    return spec | {"dataset": api.upload(table)}


def beside_short_jobs(api: Api, long: Json, short: Json) -> Figure:
    alone = once(lambda: over_http(api, long))
    with ThreadPoolExecutor(5) as pool:
        beside = pool.submit(once, lambda: over_http(api, long | {"timeout_seconds": 10 * alone}))

        def keep_one_in_flight() -> None:
            while not beside.done():
                over_http(api, short)

        for stream in [pool.submit(keep_one_in_flight) for _ in range(4)]:
            stream.result()
    what = f"A {alone:.1f} s job beside four short ones that are kept in flight"
    return Figure(what, f"{beside.result():.1f} s", "≤ 3× as long", beside.result() <= 3 * alone)


def delay(what: str, api: Api, spec: Json, disturb: Callable[[], object], most: float) -> Figure:
    def succeeded(id: str) -> bool:
        with suppress(RestrapError):  # Redis is away.
            return bool(api.ended(id)["status"] == "succeeded")
        return False

    alone = once(lambda: over_http(api, spec))
    started, id = time.perf_counter(), api.submit(spec)
    wait_for(lambda: api.metric("restrap_workers_busy"))
    disturb()
    wait_for(lambda: succeeded(id))
    extra = time.perf_counter() - started - alone
    what = f"What {what} adds to a {alone:.1f} s job"
    return Figure(what, f"{extra:.1f} s", f"< {most:g} s", extra < most)


def freeze_a_busy_one(children: list[psutil.Process]) -> None:
    wait_for(lambda: [child for child in children if child.status() == "running"])[0].suspend()


def figures(folder: Path, scale: float) -> Iterator[Figure]:
    with (
        serve(folder, environment={"RESTRAP_API_KEYS": "ann:ann,bo:bo"}) as server,
        Api(server.ready().url, "ann") as ann,
        Api(server.url, "bo") as bo,
    ):
        over_http(bo, TINY)
        yield wait_behind("250 jobs", ann, [lasting(ann, 0.14)] * 250, bo, 1.5)
        yield wait_behind("SVM on 30,000 rows", ann, [svm(ann)], bo, 3)
        yield wait_behind("ten such SVMs", ann, [svm(ann)] * 10, bo, 3)
        yield beside_short_jobs(ann, lasting(ann, 4.5), lasting(ann, 0.07))
        spec = lasting(ann, 2)
        yield delay("killing Redis", ann, spec, server.role("redis")[0].kill, 2)
        children = server.role("child")
        yield delay("freezing a process", ann, spec, lambda: freeze_a_busy_one(children), 4)
