"""`python -m benchmarks.soak`: two owners' mixed jobs under random SIGKILLs and failovers.

It exits with 1 if any job is lost, doubled, failed or different from `restrap.run`'s, or if any
job's webhook does not arrive, signed by its owner's secret and telling of the same ending.
"""

import argparse
import random
import sys
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import psutil

import restrap
from restrap.kinds.catalog import KINDS
from tests.support.api import Api
from tests.support.cluster import Cluster
from tests.support.failover import ReplicatedRedis
from tests.support.processes import Server, wait_for
from tests.support.receiver import Receiver, secret_of

Json = dict[str, Any]

VICTIMS = ("child", "worker", "api", "redis", "failover", "everything")
OWNERS = ("ann", "bo")
LONG_SHARE = 0.15
LONG_TABLE = {"x": np.random.default_rng(0).lognormal(size=50_000)}
LONG_SPEC = {"kind": "bootstrap", "statistics": ["mean(x)", "sd(x)"], "resamples": 60_000}
SEEDS = 3


class Soak(ExitStack):
    """An API and a worker on a Redis with a replica. Job `n` is that of owner `n % 2`."""

    def __init__(self, folder: Path, workers: int) -> None:
        super().__init__()
        self._folder, self._workers = folder, workers
        self.pauses: dict[str, list[float]] = {victim: [] for victim in VICTIMS}
        self.kills_in_work = 0

    def start(self) -> None:
        self.receiver = self.enter_context(Receiver())
        self._redis = self.enter_context(ReplicatedRedis(self._folder))
        settings = {
            "redis_url": self._redis.url,
            "api_keys": ",".join(f"{owner}:{owner}" for owner in OWNERS),
            "webhook_urls": self.receiver.url,
            "webhook_secrets": ",".join(f"{owner}:{secret_of(owner)}" for owner in OWNERS),
        }
        self._cluster = self.enter_context(Cluster(self._folder, **settings))
        self._worker = self._cluster.worker(self._workers)
        self._start_api(port=0)
        self.apis = [self.enter_context(Api(self._server.ready().url, each)) for each in OWNERS]
        (self.dataset,) = {api.upload(LONG_TABLE) for api in self.apis}

    def request(self, number: int, method: str, path: str, **options: Any) -> Json:
        """As a careful client would: again and again while the service is down."""

        def answer() -> Json | None:
            with suppress(httpx.TransportError):
                response = self.apis[number % 2].request(method, path, **options)
                if response.status_code != 503:
                    return dict(response.raise_for_status().json())
            time.sleep(0.2)
            return None

        return dict(wait_for(answer, 300, path))

    def run(self, number: int, spec: Json) -> Json:
        if number % 5 == 0:
            self.receiver.answers[f"/{number}"] = [(500, {})]
        spec = spec | {"notify": f"{self.receiver.url}/{number}"}
        headers = {"Idempotency-Key": str(number)}
        job = self.request(number, "POST", "/v1/jobs", json=spec, headers=headers)
        while job["status"] in ("queued", "running"):
            job = self.request(
                number, "GET", f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=10"}
            )
        return job

    def kill(self, victim: str, chooser: random.Random, batch: list[Future[Json]]) -> None:
        """Kill it, and time how long it is until work goes on."""
        self.kills_in_work += not all(job.done() for job in batch)
        started = time.monotonic()
        if victim in ("child", "worker"):
            with suppress(psutil.NoSuchProcess):
                chooser.choice(wait_for(lambda: self._worker.role(victim))).kill()
        if victim == "failover":
            self._redis.fail_over()
        if victim == "everything":
            self._worker.kill()
        if victim in ("api", "everything"):
            self._server.kill()
        if victim in ("redis", "everything"):
            self._redis.kill_primary()
        if victim == "everything":
            self._worker = self._cluster.worker(self._workers)
        if victim in ("api", "everything"):
            self._start_api(port=int(self._server.url.rpartition(":")[2]))
        time.sleep(0.2)
        steps = self.metric("restrap_steps_total")

        def goes_on() -> bool:
            return all(job.done() for job in batch) or self.metric("restrap_steps_total") > steps

        wait_for(goes_on, 300, "work", pause=0.1)
        self.pauses[victim].append(time.monotonic() - started)

    def jobs_on_record(self, owner: int) -> list[str]:
        found, query = [], {"limit": "1000"}
        while True:
            page = self.request(owner, "GET", "/v1/jobs", params=query)
            found += [job["id"] for job in page["items"]]
            if not page["next"]:
                return found
            query["cursor"] = page["next"]

    def was_told(self, number: int, job: Json) -> bool:
        """Whether the receiver accepted this job's webhook, and heard of no other ending."""
        deliveries, secret = self.receiver.of(job["id"]), secret_of(OWNERS[number % 2])
        ending = [job["status"], job["summary"], job["finished_at"]]
        return len(deliveries) > (number % 5 == 0) and all(
            each.is_signed_by(secret)
            and [each.message[name] for name in ("status", "summary", "timestamp")] == ending
            for each in deliveries
        )

    def metric(self, name: str) -> float:
        def answer() -> list[float]:
            with suppress(httpx.HTTPError):
                return [self.apis[0].metric(name)]
            return []

        return float(wait_for(answer, 300, name, pause=0.1)[0])

    def _start_api(self, port: int) -> None:
        server = Server(["api"], self._folder / "api.log", self._cluster.environment, port)
        self._server = self.enter_context(server)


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
    for name, default in (("jobs", 120), ("kills", 18), ("workers", 2), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    chooser = random.Random(given.seed)
    with TemporaryDirectory() as folder, Soak(Path(folder), given.workers) as soak:
        soak.start()
        specs = mixed_specs(given.jobs, soak.dataset, chooser)
        jobs = disturb(soak, specs, given.kills, chooser)
        found = verdicts(specs, jobs)
        wait_for(lambda: not soak.metric("restrap_webhooks_pending"), 300, "webhooks", pause=0.2)
        told = sum(soak.was_told(number, job) for number, job in enumerate(jobs))
        own = [
            sorted(soak.jobs_on_record(n)) == sorted(j["id"] for j in jobs[n::2]) for n in (0, 1)
        ]
        ended = soak.metric('restrap_jobs_ended_total{status="succeeded"}')
        repeated = soak.metric("restrap_steps_lost_total")
    print(f"\n{given.jobs} jobs sent, {ended:.0f} endings counted: {dict(found)}")
    print(f"Each owner's list has just their own jobs: {'yes' if all(own) else 'NO'}")
    print(f"{told} jobs' webhooks arrived, in {len(soak.receiver.deliveries)} requests")
    print(f"{given.kills} kills, {soak.kills_in_work} with jobs unfinished")
    print(f"{repeated:.0f} steps run again")
    for victim, pauses in soak.pauses.items():
        print(f"{victim}: {len(pauses)} kills, longest pause {max(pauses, default=0):.1f} s")
    return 0 if all(own) and found["identical"] == ended == told == given.jobs else 1


if __name__ == "__main__":
    sys.exit(main())
