"""Lists, searches, Redis's memory and a restart, with 100,000 ended jobs on record.

Deleting their folders can take minutes on a disk. `TMPDIR=/dev/shm` saves that.
"""

import json
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from secrets import token_hex

from benchmarks.figures import MEAN, Figure, column, once, over_http, seconds
from restrap.jobs.backend import Backend
from restrap.jobs.queue import IdempotencyKey, Submission, record_fields
from restrap.jobs.settings import Settings
from restrap.jobs.storage import Folder
from tests.support.cluster import Cluster
from tests.support.processes import serve

QUERIES = {
    "The newest 50 jobs": "",
    "The same with their results": "results=true",
    "A search that most jobs match": "q=sales",
    "A search that only the oldest matches": "q=run=r0000000",
    "A search for two common words that no job has together": "q=risk+growth",
    "A label that one job has": "label=run=r0000007",
    "A status and a label that no job has together": "status=cancelled&label=team=risk",
}


class UnflushedFolder(Folder):
    def write(self, key: str, content: bytes) -> None:
        (self._root / key).parent.mkdir()
        (self._root / key).write_bytes(content)


def add_ended_jobs(cluster: Cluster, count: int) -> float:
    """Copies of the one job on record, by the service's own operations. The bytes that each takes.

    They have labels, dataset names and idempotency keys of their own, and share one result.
    """
    backend = Backend(Settings(redis_url=cluster.admin_url, storage_url=str(cluster.storage)))
    redis, storage = backend.database.redis, UnflushedFolder(cluster.storage, 0)
    original = backend.jobs.get("local", redis.zrange("restrap:jobs:local", 0, 0)[0].decode())
    request, chooser = original.files.request, random.Random(0)
    assert request
    backend.database.call("probe")  # Loads the script.
    holder = {"worker": "w", "holder": "w:1", "token": "t", "code": "c", "slots": 1, "lease": 60}
    redis.config_set("appendfsync", "no")
    before = redis.info()["used_memory"]

    def call(operation: str, *payload: object, **arguments: object) -> None:
        script = backend.database._script.sha
        pipeline.evalsha(script, 0, operation, json.dumps(arguments), *payload)

    def add(number: int) -> None:
        id, team = f"job_{token_hex(12)}", chooser.choice(["risk", "growth", "search"])
        labels = {"team": team, "run": f"r{number:07}", "commit": token_hex(20)}
        changes = {"labels": labels, "dataset_name": f"sales-{number % 365}.csv"}
        copy = replace(request, heading=request.heading.model_copy(update=changes))
        copy.write(storage, id)
        retry = IdempotencyKey(token_hex(16), token_hex(16))
        fields = record_fields("local", Submission(copy, None, None), retry)
        call("submit", *fields, id=id, owner="local", retry_key=retry.key, max_active=1)
        if team == "search":
            call("cancel", id=id, owner="local")
        else:
            call("claim", **holder)
            call("finish", status="succeeded", outcome=original.text(b"outcome"), **holder)

    with ThreadPoolExecutor(1) as sender:
        sent = []
        for start in range(0, count, 200):
            pipeline = redis.pipeline(transaction=False)
            for number in range(start, min(start + 200, count)):
                add(number)
            sent.append(sender.submit(pipeline.execute))
        for batch in sent:
            batch.result()
    backend.jobs.index.refresh()
    assert redis.zcard("restrap:ended") == count + 1
    return float(redis.info()["used_memory"] - before) / count


def figures(folder: Path, scale: float) -> Iterator[Figure]:
    count = int(100_000 * scale)
    with serve(folder) as server:
        over_http(server.ready().api, MEAN | {"dataset": server.api.upload(column(100))})
    with Cluster(folder) as cluster:
        each = add_ended_jobs(cluster, count)
    yield Figure(
        f"Redis's memory for each of {count:,} ended jobs",
        f"{each:,.0f} B",
        "≤ 1,500 B",
        each <= 1500,
    )
    started = time.perf_counter()
    with serve(folder) as server:
        api = server.ready().api
        took = time.perf_counter() - started
        yield Figure("A restart, until `/readyz`", f"{took:.1f} s", "< 10 s", took < 10)
        for what, query in QUERIES.items():

            def ask(query: str = query) -> None:
                api.get(f"/v1/jobs?{query}").raise_for_status()

            first, later = 1e3 * once(ask), 1e3 * seconds(ask, 9)
            measured = f"{later:.0f} ms, and {first:.0f} ms the first time"
            yield Figure(what, measured, "< 100 ms", max(first, later) < 100)
