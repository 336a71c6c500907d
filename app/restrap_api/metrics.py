"""Prometheus metrics. Those of jobs come from Redis, so they cover every machine."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from restrap.jobs.database import Database, paired
from restrap.jobs.models import ENDED

_OWN = CollectorRegistry()
ProcessCollector(registry=_OWN)
_REQUESTS = Histogram(
    "restrap_http_request_seconds",
    "Time until a response starts.",
    ["method", "route", "status"],
    buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10, 60),
    registry=_OWN,
)
_METHODS = {"GET", "POST", "DELETE"}
_COUNTERS = {
    "started": ("restrap_jobs_started", "Jobs that a worker has taken up."),
    "waited_seconds": ("restrap_job_wait_seconds", "Time that those jobs spent queued."),
    "steps": ("restrap_steps", "Chunks and plans that were finished."),
    "worked_seconds": ("restrap_step_seconds", "Time that those steps took."),
    "lost": ("restrap_steps_lost", "Steps that had to be run again."),
    "webhooks:delivered": ("restrap_webhooks_delivered", "Webhooks that a receiver accepted."),
    "webhooks:abandoned": ("restrap_webhooks_abandoned", "Webhooks that were given up."),
}


class RequestTimer:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def timed_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                method = scope["method"] if scope["method"] in _METHODS else "other"
                route = getattr(scope.get("route"), "path", "none")
                seconds = time.perf_counter() - started
                _REQUESTS.labels(method, route, message["status"]).observe(seconds)
            await send(message)

        await self._app(scope, receive, timed_send)


def exposition(database: Database) -> bytes:
    return generate_latest(_Jobs(database)) + generate_latest(_OWN)


class _Jobs(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[Metric]:
        slots, busy, pairs = self._database.call("statistics")
        counts = {name.decode(): float(value) for name, value in paired(pairs).items()}
        yield GaugeMetricFamily("restrap_workers", "Live worker processes.", slots)
        yield GaugeMetricFamily("restrap_workers_busy", "Those that hold a step.", busy)
        jobs = GaugeMetricFamily("restrap_jobs", "Jobs on record.", labels=["status"])
        for status in ("queued", "running", *ENDED):
            jobs.add_metric([status], counts.get(f"jobs:{status}", 0))
        yield jobs
        ended = CounterMetricFamily("restrap_jobs_ended", "Jobs that ended.", labels=["status"])
        for status in ENDED:
            ended.add_metric([status], counts.get(f"ended:{status}", 0))
        yield ended
        pending = counts.get("webhooks:pending", 0)
        yield GaugeMetricFamily("restrap_webhooks_pending", "Webhooks yet to be accepted.", pending)
        for count, (name, meaning) in _COUNTERS.items():
            yield CounterMetricFamily(name, meaning, counts.get(count, 0))
