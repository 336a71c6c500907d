"""`python -m benchmarks.service`: what the service adds to a job, and how it holds up under load.

It prints each figure beside its target, and exits with 1 if any is missed. Name some of its parts
to run only those.
"""

import argparse
import asyncio
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from celery import Celery

import restrap
from benchmarks.figures import MEAN, Figure, Json, column, over_http, sampled, seconds
from restrap.jobs.notifier import Notifier
from tests.support.api import Api
from tests.support.cluster import ROOT, Cluster
from tests.support.processes import Process, Server, serve

PARTS = ("overhead", "load", "sharing", "history", "transfers")
LINEAR = {"kind": "cross_validation", "target": "column_0", "models": [{"type": "linear"}]}


def wide(rows: int) -> pl.DataFrame:
    return pl.DataFrame(np.random.default_rng(0).normal(size=(rows, 11)))


def bare_celery(redis_url: str) -> Any:
    """Celery with one task that does nothing, and a result backend to say that it has."""
    url = Notifier(redis_url).celery.conf.broker_write_url
    celery = Celery(broker=url, backend=url)
    celery.task(name="nothing")(nothing)
    return celery


def nothing() -> None:
    pass


def celery_round_trip(folder: Path) -> float:
    """On a Redis that is set up as the service's is."""
    with Cluster(folder) as cluster:
        command = [sys.executable, "-m", "benchmarks.service", "--bare-celery", cluster.admin_url]
        cluster.enter_context(Process(command, folder / "celery.log", cwd=ROOT))
        celery = bare_celery(cluster.admin_url)
        return seconds(lambda: celery.send_task("nothing").get(timeout=120), 200)


def overhead(api: Api, round_trip: float, what: str, spec: Json, table: pl.DataFrame) -> Figure:
    repeats, sent = 31 if table.height <= 10_000 else 5, spec | {"dataset": api.upload(table)}
    local = seconds(lambda: restrap.run(spec, table), repeats)
    served = seconds(lambda: over_http(api, sent), repeats)
    allowed = 1.1 * local + 3 * round_trip
    return Figure(
        f"{what} of {table.height:,} rows over HTTP ({1e3 * local:,.0f} ms in process)",
        f"{1e3 * served:,.0f} ms",
        f"≤ {1e3 * allowed:,.0f} ms",
        served <= allowed,
    )


def long_job(api: Api, scale: float) -> Json:
    return MEAN | {"dataset": api.upload(column(200_000)), "resamples": int(100_000 * scale)}


def long_job_seconds(api: Api, scale: float) -> float:
    spec = long_job(api, scale)
    return seconds(lambda: over_http(api, spec), 2)


async def requests_answered(server: Server, path: str, duration: float) -> int:
    """Sixteen bare connections, since an HTTP library would be slower than the server."""
    host, port = server.url.removeprefix("http://").split(":")
    request = f"GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode()
    deadline = time.perf_counter() + duration

    async def keep_asking() -> int:
        reader, writer = await asyncio.open_connection(host, int(port))
        answered = 0
        while time.perf_counter() < deadline:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), head
            await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            answered += 1
        writer.close()
        return answered

    return sum(await asyncio.gather(*(keep_asking() for _ in range(16))))


def poll_rate(server: Server) -> Figure:
    id = server.api.submit(long_job(server.api, 10))
    counts = {"/healthz": 0, f"/v1/jobs/{id}": 0}
    for path in [*counts] * 4:
        counts[path] += asyncio.run(requests_answered(server, path, 1))
    assert server.api.job(id)["status"] == "running"
    server.api.delete(f"/v1/jobs/{id}")
    health, polls = (count / 4 for count in counts.values())
    what = f"Status polls while a job runs ({polls:,.0f} a second), against /healthz"
    return Figure(what, f"{polls / health:.0%}", "≥ 60%", polls >= 0.6 * health)


def worker_memory(server: Server, rows: int) -> Figure:
    spec = MEAN | {"dataset": server.api.upload(column(rows)), "resamples": 999}
    children = server.role("child")
    with ThreadPoolExecutor() as pool:
        job = pool.submit(over_http, server.api, spec)
        peak = max(sampled(job, lambda: max(each.memory_info().rss for each in children)))
    what = f"A worker's peak memory on a mean of {rows:,} rows"
    return Figure(what, f"{peak / 1e9:.2f} GB", "< 1 GB", peak < 1e9)


def write_csv(path: Path, size: float) -> None:
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        while file.tell() < size:
            numbers = {f"x{n}": random.normal(size=100_000).round(6) for n in range(9)}
            block = pl.DataFrame(numbers | {"group": random.choice(["north", "south"], 100_000)})
            block.write_csv(file, include_header=not file.tell())


def polls_during_upload(server: Server, path: Path) -> Figure:
    """Each poll is of the list of jobs, which no cache answers."""

    def upload() -> None:
        with Api(server.url) as api, path.open("rb") as file:
            api.post("/v1/datasets", files={"file": file}, timeout=None).raise_for_status()

    def poll() -> float:
        started = time.perf_counter()
        server.api.get("/v1/jobs?limit=1").raise_for_status()
        return 1e3 * (time.perf_counter() - started)

    started = time.perf_counter()
    with ThreadPoolExecutor() as pool:
        waits = sampled(pool.submit(upload), poll)
    took, slow = time.perf_counter() - started, float(np.quantile(waits, 0.99))
    return Figure(
        f"Polls while a {path.stat().st_size / 1e9:.2f} GB CSV is uploaded and read ({took:.0f} s)",
        f"median {statistics.median(waits):.0f} ms, 99% {slow:.0f} ms, worst {max(waits):.0f} ms",
        "99% < 250 ms",
        slow < 250,
    )


def overhead_figures(folder: Path, scale: float) -> Iterator[Figure]:
    round_trip = celery_round_trip(folder / "celery")
    yield Figure("An empty Celery round trip", f"{1e3 * round_trip:.1f} ms", "", True)
    with serve(folder / "one", workers=1) as server:
        api = server.ready().api
        for rows in (20, 10_000, int(1_000_000 * scale)):
            yield overhead(api, round_trip, "Mean", MEAN, column(rows))
        # Quick to compute, yet with a row of `predictions` to store for each of the table's.
        yield overhead(api, round_trip, "Cross-validation", LINEAR, wide(int(1_000_000 * scale)))


def load_figures(folder: Path, scale: float) -> Iterator[Figure]:
    with serve(folder / "one", workers=1) as server:
        alone = long_job_seconds(server.ready().api, scale)
    with serve(folder / "two", workers=2) as server:
        gain = alone / long_job_seconds(server.ready().api, scale)
        what = f"Two workers against one, on a {alone:.0f} s job"
        yield Figure(what, f"{gain:.2f}×", "≥ 1.8×", gain >= 1.8)
        yield worker_memory(server, int(10_000_000 * scale))
        yield poll_rate(server)
        write_csv(folder / "large.csv", 1e9 * scale)
        yield polls_during_upload(server, folder / "large.csv")


def figures(part: str, scale: float) -> Iterator[Figure]:
    own = {"overhead": overhead_figures, "load": load_figures}
    with TemporaryDirectory() as folder:
        yield from (own.get(part) or import_module(f"benchmarks.{part}").figures)(
            Path(folder), scale
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--scale", type=float, default=1, help="shrinks the large cases")
    parser.add_argument("--bare-celery", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.bare_celery:
        bare_celery(given.bare_celery).worker_main(["worker", "-c1", "--without-mingle"])
        return 0
    missed = False
    print("| Figure | Measured | Target | Met |\n|---|---|---|---|")
    for part in given.parts:
        for each in figures(part, given.scale):
            met = "yes" if each.met else "NO"
            print(f"| {each.what} | {each.measured} | {each.target} | {met} |", flush=True)
            missed |= not each.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
