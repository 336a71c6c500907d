"""A bare HTTP client, which shares no code with `restrap.Client`."""

import io
from os import PathLike
from pathlib import Path

import httpx

from restrap.errors import InputError, RestrapError
from restrap.kinds import catalog
from restrap.tables.sources import as_table

ENDED = ("succeeded", "failed", "cancelled")


class Api(httpx.Client):
    def __init__(self, url, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=url, headers=headers, timeout=120, trust_env=False, verify=False)

    def upload(self, data):
        """The id of a file, a data frame or a dict of columns."""
        if isinstance(data, str | PathLike):
            file = (Path(data).name, Path(data).read_bytes())
        else:
            parquet = io.BytesIO()
            as_table(data).write_parquet(parquet)
            file = ("table.parquet", parquet.getvalue())
        return _accepted(self.post("/v1/datasets", files={"file": file}))["id"]

    def submit(self, spec):
        return _accepted(self.post("/v1/jobs", json=spec))["id"]

    def job(self, id):
        return _accepted(self.get(f"/v1/jobs/{id}"))

    def ended(self, id):
        while True:
            job = _accepted(self.get(f"/v1/jobs/{id}", headers={"Prefer": "wait=60"}))
            if job["status"] in ENDED:
                return job

    def run(self, spec, data=None):
        """As `restrap.run`, over HTTP."""
        if not isinstance(spec, dict):
            spec = spec.model_dump(mode="json", exclude_unset=True) | {"kind": spec.kind}
        if data is not None:
            spec = spec | {"dataset": self.upload(data), "data": None}
        job = self.ended(self.submit(spec))
        if job["status"] != "succeeded":
            raise _error(job["error"])
        return catalog.parse_result(job["result"])

    def metric(self, name):
        lines = self.get("/metrics").raise_for_status().text.splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))


def _accepted(response):
    if response.is_error:
        raise _error(response.json())
    return response.json()


def _error(problem):
    error = (InputError if problem["status"] == 422 else RestrapError)(problem["detail"])
    error.code, error.status, error.field = problem["code"], problem["status"], problem["field"]
    return error
