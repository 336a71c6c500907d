"""Uploads tables to a Restrap server, runs jobs on it, and fetches what they made."""

import math
import os
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any, Self, TypeAlias, overload
from urllib.parse import quote
from uuid import uuid4

import polars as pl

from restrap.analysis.modelling.outside_types import refuse_estimators
from restrap.analysis.modelling.plugins import Plugin, PluginList
from restrap.analysis.specs import ResultT, Spec
from restrap.client.connection import Connection
from restrap.client.errors import JobCancelledError, error_of
from restrap.client.uploads import addresses_in, upload_of
from restrap.errors import InputError
from restrap.jobs.models import Dataset, DatasetPage, Job, JobPage, JobSummary, Status
from restrap.kinds import catalog
from restrap.reports.progress import Progress, reporting
from restrap.tables.options import ReadOptions
from restrap.tables.sources import Source

AnySpec: TypeAlias = Spec[Any] | Mapping[str, Any]
Data: TypeAlias = Source | Dataset | None
JobOrId: TypeAlias = JobSummary | str
DatasetOrId: TypeAlias = Dataset | str

# How long the server is asked to hold a request. It answers as soon as the job ends.
_POLL_SECONDS = 25
_WATCHED_POLL_SECONDS = 1
# The server reads a file before it answers, and a large one takes minutes.
_UPLOAD_SECONDS = 3600


class Client:
    """A connection to the server at `url`. Threads may share it.

    `api_key` defaults to the variable RESTRAP_API_KEY. While the server is away or busy, a request
    is repeated for up to `retry_seconds`.
    """

    def __init__(self, url: str, api_key: str | None = None, *, retry_seconds: float = 60) -> None:
        key = os.environ.get("RESTRAP_API_KEY", "") if api_key is None else api_key
        self._server = Connection(url, key, retry_seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._server.close()

    @overload
    def run(
        self, spec: Spec[ResultT], data: Data = None, *, progress: Progress | bool = True
    ) -> ResultT: ...
    @overload
    def run(
        self, spec: Mapping[str, Any], data: Data = None, *, progress: Progress | bool = True
    ) -> Any: ...
    def run(self, spec: AnySpec, data: Data = None, *, progress: Progress | bool = True) -> Any:
        """What `restrap.run` returns, or raises, worked out on the server. Ctrl-C cancels it."""
        job = self.submit(spec, data)
        try:
            return self.result(job, progress=progress)
        except KeyboardInterrupt:
            self.cancel(job)
            raise

    def upload(
        self, data: Source, options: ReadOptions | None = None, *, name: str | None = None
    ) -> Dataset:
        """Store a file or a list of them, a data frame or a dict of columns, for jobs to use.

        The server itself fetches files that are given as `https://` or `s3://` addresses.
        """
        reading = options.model_dump(exclude_defaults=True) if options else {}
        urls = addresses_in(data)
        with ExitStack() as stack:
            files = [] if urls else stack.enter_context(upload_of(data))
            return self._server.fetch(
                Dataset,
                "POST",
                "/v1/datasets",
                params=reading | {"url": urls} | ({"name": name} if name else {}),
                files=[("file", file) for file in files],
                timeout=_UPLOAD_SECONDS,
            )

    def submit(
        self, spec: AnySpec, data: Data = None, *, key: str | None = None, notify: str | None = None
    ) -> Job:
        """Queue a job and return at once. The same `key` again returns the same job.

        `notify` takes the place of the spec's own: a URL that is told when the job ends.
        """
        parsed = catalog.parse_spec(spec)
        refuse_estimators(parsed)
        if notify is not None:
            parsed = parsed.model_copy(update={"notify": notify})
        if data is not None:
            parsed = parsed.model_copy(update={"dataset": self._stored(data).id, "data": None})
        elif parsed.data is None and parsed.dataset is None:
            raise InputError("There is no table: pass one, or put `data` or `dataset` in the spec.")
        headers = {"Content-Type": "application/json", "Idempotency-Key": _key(key)}
        body = parsed.model_dump_json()
        return self._server.fetch(Job, "POST", "/v1/jobs", headers=headers, content=body)

    def job(self, job: JobOrId) -> Job:
        """The job as it stands now."""
        return self._server.fetch(Job, "GET", _path("jobs", job))

    def wait(
        self, job: JobOrId, *, timeout: float | None = None, progress: Progress | bool = True
    ) -> Job:
        """The job once it has ended, in any way. After a TimeoutError it goes on running."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        with reporting(progress) as report:
            hold = _WATCHED_POLL_SECONDS if report else _POLL_SECONDS
            while not (isinstance(job, Job) and job.ended):
                job = self._poll(job, min(hold, max(0, deadline - time.monotonic())))
                if report:
                    report(job.progress)
                if not job.ended and time.monotonic() >= deadline:
                    raise TimeoutError(f"Job {job.id} is still {job.status} after {timeout:g} s.")
        return job

    def result(
        self, job: JobOrId, *, timeout: float | None = None, progress: Progress | bool = True
    ) -> Any:
        """Wait for the job, then return its typed result or raise its error."""
        ended = self.wait(job, timeout=timeout, progress=progress)
        if ended.result is not None:
            return catalog.parse_result(ended.result)
        if ended.error is not None:
            raise error_of(ended.error)
        raise JobCancelledError(f"Job {ended.id} was cancelled.")

    def table(self, job: JobOrId, name: str) -> pl.DataFrame:
        """The whole of one of the long outputs that `job.tables` lists."""
        path = f"{_path('jobs', job)}/tables/{_segment(name)}"
        return pl.read_parquet(self._server.send("GET", path, params={"format": "parquet"}).content)

    def jobs(
        self,
        *,
        q: str | None = None,
        status: Status | None = None,
        kind: str | None = None,
        dataset: DatasetOrId | None = None,
        labels: Mapping[str, str] | None = None,
        results: bool = False,
    ) -> Iterator[JobSummary]:
        """Your jobs that match every filter, newest first, fetched a page at a time.

        `q` holds words to search for. With `results`, each job comes with its `result`.
        """
        filters = {
            "q": q or None,
            "results": results or None,
            "status": status,
            "kind": kind,
            "dataset": dataset.id if isinstance(dataset, Dataset) else dataset,
            "label": [f"{name}={value}" for name, value in (labels or {}).items()],
        }
        return self._listed(JobPage, "/v1/jobs", filters)

    def cancel(self, job: JobOrId) -> Job:
        return self._server.fetch(Job, "POST", f"{_path('jobs', job)}/cancel")

    def delete(self, job: JobOrId) -> None:
        self._server.send("DELETE", _path("jobs", job))

    def dataset(self, dataset: DatasetOrId) -> Dataset:
        return self._server.fetch(Dataset, "GET", _path("datasets", dataset))

    def datasets(self, *, q: str | None = None) -> Iterator[Dataset]:
        """Your datasets, newest first. With `q`, those whose name holds each of its words."""
        return self._listed(DatasetPage, "/v1/datasets", {"q": q or None})

    def plugins(self) -> list[Plugin]:
        """The models that the server's operator registered."""
        return self._server.fetch(PluginList, "GET", "/v1/plugins").items

    def delete_dataset(self, dataset: DatasetOrId) -> None:
        self._server.send("DELETE", _path("datasets", dataset))

    def _stored(self, data: Source | Dataset) -> Dataset:
        if isinstance(data, Dataset):
            return data
        dataset = self.upload(data)
        for warning in dataset.warnings:
            warnings.warn(f"{dataset.name}: {warning.message}", stacklevel=3)
        return dataset

    def _poll(self, job: JobOrId, seconds: float) -> Job:
        headers = {"Prefer": f"wait={math.ceil(seconds)}"}
        return self._server.fetch(Job, "GET", _path("jobs", job), headers=headers)

    def _listed(
        self, model: type[JobPage | DatasetPage], path: str, filters: dict[str, Any]
    ) -> Iterator[Any]:
        params = {name: value for name, value in filters.items() if value is not None}
        while True:
            page = self._server.fetch(model, "GET", path, params=params)
            yield from page.items
            if page.next is None:
                return
            params["cursor"] = page.next


def _path(collection: str, item: JobOrId | DatasetOrId) -> str:
    return f"/v1/{collection}/{_segment(item if isinstance(item, str) else item.id)}"


def _segment(name: str) -> str:
    """One step of a path, whatever it holds. Dots are escaped too, since `..` would climb."""
    if not name:
        raise InputError("An id or a table's name cannot be empty.")
    return quote(name, safe="").replace(".", "%2E")


def _key(given: str | None) -> str:
    return uuid4().hex if given is None else quote(given)
