"""A job's record in Redis, with the files that it points to."""

import json
from dataclasses import dataclass
from typing import Any, cast

from pydantic_core import from_json, to_json

from restrap.analysis.specs import Spec
from restrap.errors import suggestion
from restrap.jobs.database import Fields, moment
from restrap.jobs.errors import NoResultError, NotFoundError
from restrap.jobs.models import ENDED, JobProgress, Status
from restrap.jobs.storage import Storage


def result_key(folder: str) -> str:
    return f"{folder}/result.json"


def output_key(folder: str, name: str) -> str:
    return f"{folder}/{name}.parquet"


def spec_json(spec: Spec[Any]) -> bytes:
    """A spec as records hold it. Its inline data, which may be large, is kept apart."""
    return spec.model_dump_json(exclude={"data"}, by_alias=True).encode()


@dataclass(frozen=True)
class JobRecord:
    """One job's Redis hash. Its JSON is joined from stored pieces, without parsing them."""

    id: str
    fields: Fields
    storage: Storage

    @property
    def owner(self) -> str:
        return self.fields[b"owner"].decode()

    @property
    def status(self) -> Status:
        return cast(Status, self.fields[b"status"].decode())

    @property
    def ended(self) -> bool:
        return self.status in ENDED

    @property
    def revision(self) -> int:
        """Goes up with every change."""
        return int(self.fields[b"revision"])

    @property
    def progress(self) -> JobProgress:
        share = round(float(self.fields[b"progress"]), 4)
        return JobProgress(id=self.id, status=self.status, progress=share)

    @property
    def table_folder(self) -> str | None:
        """Where the dataset is, unless the data are inline."""
        return self.fields.get(b"table", b"").decode() or None

    def request(self) -> dict[str, Any]:
        """The spec as it was sent, so that a worker starts from what `restrap.run` would."""
        return {**from_json(self._document(b"request")), "data": from_json(self._data())}

    def result_json(self) -> bytes:
        return self.storage.read(result_key(self._outcome_folder()))

    def table_key(self, name: str) -> str:
        folder, names = self._outcome_folder(), json.loads(self.fields[b"tables"])
        if name not in names:
            hint = suggestion(name, names) if names else "It has none."
            raise NotFoundError(f"The job has no table {name[:100]!r}. {hint}")
        return output_key(folder, name)

    def job_json(self) -> bytes:
        """The JSON of a `Job`."""
        result = self.result_json() if self.status == "succeeded" else b"null"
        return _extended(self._summary(self._data()), result=result)

    def summary_json(self) -> bytes:
        """The JSON of a `JobSummary`."""
        return self._summary(b"null")

    def _summary(self, data: bytes) -> bytes:
        times = {
            name.decode(): moment(self.fields[name]) if name in self.fields else None
            for name in (b"created_at", b"started_at", b"finished_at")
        }
        head = {"id": self.id, "kind": self.fields[b"kind"], **dict(self.progress), **times}
        return _extended(
            to_json(head),
            labels=self.fields[b"labels"],
            spec=_extended(self._document(b"spec"), data=data),
            tables=self.fields.get(b"tables", b"[]"),
            error=self.fields.get(b"error", b"null"),
        )

    def _outcome_folder(self) -> str:
        if self.status != "succeeded":
            advice = "" if self.ended else " Wait for it, with `Prefer: wait=60`."
            raise NoResultError(
                f"The job's status is {self.status!r}, so it has no result.{advice}"
            )
        return self.fields[b"outcome"].decode()

    def _data(self) -> bytes:
        return self._document(b"data") if b"data" in self.fields else b"null"

    def _document(self, name: bytes) -> bytes:
        return self.storage.dereference(self.fields[name])


def _extended(json_object: bytes, **members: bytes) -> bytes:
    more = (b',"%s":%s' % (name.encode(), value) for name, value in members.items())
    return b"".join((json_object[:-1], *more, b"}"))
