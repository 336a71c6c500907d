"""`python -m benchmarks.soak`: many mixed jobs under random SIGKILLs, checked against local runs.

It exits with 1 if any job is lost, doubled, failed or different from `restrap.run`'s.
"""

import argparse
import random
import sys
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import psutil

import restrap
from restrap.kinds.catalog import KINDS
from tests.support.api import Api
from tests.support.processes import serve, wait_for

Json = dict[str, Any]

VICTIMS = ("child", "worker", "api", "redis", "everything")
LONG_SHARE = 0.15
LONG_TABLE = {"x": np.random.default_rng(0).lognormal(size=50_000)}
LONG_SPEC = {"kind": "bootstrap", "statistics": ["mean(x)", "sd(x)"], "resamples": 60_000}
SEEDS = 3


class Soak:
    def __init__(self, folder: Path, workers: int) -> None:
        self._folder, self._workers = folder, workers
        self.server = serve(folder, workers).ready()
        self._port = self.server.url.rpartition(":")[2]
        self.api = Api(self.server.url)
        self.dataset = self.api.upload(LONG_TABLE)
        self.pauses: dict[str, list[float]] = {victim: [] for victim in VICTIMS}
        self.kills_in_work = 0

    def request(self, method: str, path: str, **options: Any) -> Json:
        """As a careful client would: again and again while the service is down."""

        def answer() -> Json | None:
            with suppress(httpx.TransportError):
                response = self.api.request(method, path, **options)
                if response.status_code != 503:
                    return dict(response.raise_for_status().json())
            time.sleep(0.2)
            return None

        return dict(wait_for(answer, 300, path))

    def run(self, number: int, spec: Json) -> Json:
        headers = {"Idempotency-Key": str(number)}
        job = self.request("POST", "/v1/jobs", json=spec, headers=headers)
        while job["status"] in ("queued", "running"):
            job = self.request("GET", f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=10"})
        return job

    def kill(self, victim: str, chooser: random.Random, batch: list[Future[Json]]) -> None:
        """Kill it, and time how long it is until work goes on and a job can run."""
        self.kills_in_work += not all(job.done() for job in batch)
        steps = self._steps()
        if victim == "everything":
            self.server.kill()
            started = time.monotonic()
            self.server.api.close()
            self.server = serve(self._folder, self._workers, port=self._port)
        else:
            with suppress(psutil.NoSuchProcess):
                chooser.choice(wait_for(lambda: self.server.role(victim))).kill()
            started = time.monotonic()
        time.sleep(0.2)
        steps = max(steps, self._steps())
        wait_for(lambda: all(job.done() for job in batch) or self._steps() > steps, 300, "work")
        self.pauses[victim].append(time.monotonic() - started)

    def jobs_on_record(self) -> int:
        found, query = 0, {"limit": "1000"}
        while True:
            page = self.request("GET", "/v1/jobs", params=query)
            found += len(page["items"])
            if not page["next"]:
                return found
            query["cursor"] = page["next"]

    def _steps(self) -> float:
        with suppress(httpx.HTTPError):
            return float(self.api.metric("restrap_steps_total"))
        time.sleep(0.1)
        return self._steps()


def mixed_specs(count: int, dataset: str, chooser: random.Random) -> list[Json]:
    examples = [kind.example() for kind in KINDS.values()]
    long = LONG_SPEC | {"dataset": dataset}
    return [
        (long if chooser.random() < LONG_SHARE else chooser.choice(examples))
        | {"seed": chooser.randrange(SEEDS)}
        for _ in range(count)
    ]


def verdicts(specs: list[Json], jobs: list[Json]) -> Counter[str]:
    local: dict[str, Json] = {}
    found: Counter[str] = Counter()
    for spec, job in zip(specs, jobs, strict=True):
        if repr(spec) not in local:
            table = LONG_TABLE if "dataset" in spec else None
            local[repr(spec)] = restrap.run(spec, table).model_dump()
        same = job["result"] == local[repr(spec)]
        found["identical" if same else "failed" if job["error"] else "different"] += 1
        if not same:
            print(f"{job['id']} ({job['kind']}): {job['error'] or 'another result'}")
    return found


def disturb(soak: Soak, specs: list[Json], kills: int, chooser: random.Random) -> list[Json]:
    """Send the jobs in batches, and kill one thing at a random moment of each."""
    victims = [VICTIMS[number % len(VICTIMS)] for number in range(kills)]
    chooser.shuffle(victims)
    jobs: list[Future[Json]] = []
    with ThreadPoolExecutor(32) as pool:
        for number, victim in enumerate(victims, start=1):
            share = range(len(jobs), len(specs) * number // kills)
            jobs += [pool.submit(soak.run, each, specs[each]) for each in share]
            time.sleep(chooser.uniform(0, 0.6))
            soak.kill(victim, chooser, jobs)
            print(f"kill {number}: {victim}, paused {soak.pauses[victim][-1]:.1f} s", flush=True)
        return [job.result() for job in jobs]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("jobs", 500), ("kills", 50), ("workers", 2), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    chooser = random.Random(given.seed)
    with TemporaryDirectory() as folder:
        soak = Soak(Path(folder), given.workers)
        try:
            specs = mixed_specs(given.jobs, soak.dataset, chooser)
            jobs = disturb(soak, specs, given.kills, chooser)
            on_record = soak.jobs_on_record()
            repeated = soak.api.metric("restrap_steps_lost_total")
        finally:
            soak.server.stop()
    found = verdicts(specs, jobs)
    print(f"\n{given.jobs} jobs sent, {on_record} on record: {dict(found)}")
    print(f"{given.kills} kills, {soak.kills_in_work} with jobs unfinished")
    print(f"{repeated:.0f} steps run again")
    for victim, pauses in soak.pauses.items():
        print(f"{victim}: {len(pauses)} kills, longest pause {max(pauses, default=0):.1f} s")
    return 0 if found["identical"] == on_record == given.jobs else 1


if __name__ == "__main__":
    sys.exit(main())
