"""The records that the HTTP API sends. The client reads them too, so this module stays light."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field

from restrap.errors import RestrapError
from restrap.records import Notice, Record
from restrap.tables.outline import ColumnType

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]

ENDED: tuple[Status, ...] = ("succeeded", "failed", "cancelled")


class Problem(Record):
    """Why a request was refused, or a job failed (RFC 9457)."""

    type: str
    """A URI for this sort of problem."""
    title: str
    """The sort of problem, in words."""
    status: int
    """The HTTP status that fits it."""
    detail: str
    """The cause, naming the field, column or row, and what to do."""
    code: str
    """A stable name for programs to match."""
    field: str | None = None
    """The field at fault, if there is one."""

    @classmethod
    def of(cls, error: RestrapError) -> Self:
        return cls(
            type=f"urn:restrap:problem:{error.code}",
            title=error.title,
            status=error.status,
            detail=error.detail,
            code=error.code,
            field=error.field,
        )


class DatasetColumn(Record):
    """One column of a dataset."""

    name: str
    """The name that specs and formulas use."""
    type: ColumnType
    """What its cells were read as."""
    missing: int
    """How many of its cells are missing."""
    doubt: Notice | None = Field(default=None, exclude_if=lambda doubt: doubt is None)
    """Why it was kept as text, if its type is in doubt. It then serves only as labels."""


class Dataset(Record):
    """An uploaded table."""

    id: str
    """Made from the file's bytes and the reading options, so the same upload has the same id."""
    name: str
    """The name that it was last uploaded under."""
    rows: int
    """The number of rows."""
    columns: list[DatasetColumn]
    """The columns, in order."""
    warnings: list[Notice]
    """What was assumed or left out in reading the file."""
    created_at: datetime
    """When it was first uploaded."""
    options: dict[str, Any] = Field(default={})
    """The reading options that were given."""
    files: list[str] = Field(default=[])
    """The names of the files that it was first read from, up to a hundred."""


class DatasetPage(Record):
    """Some of your datasets, newest first."""

    items: list[Dataset]
    """The datasets."""
    next: str | None
    """Pass this as `cursor` for the next page. Null on the last."""


class JobSummary(Record):
    """A job as it is listed, with the spec's inline `data` left null."""

    id: str
    """The job's id."""
    kind: str
    """The analysis."""
    title: str = ""
    """A name for people, made from the spec and the dataset's name."""
    status: Status
    """Where the job stands. The last three are final."""
    progress: float
    """The share of the work that is done, from 0 to 1."""
    spec: dict[str, Any]
    """The spec, with every default filled in."""
    error: Problem | None
    """Why the job failed, if it did."""
    labels: dict[str, str]
    """The spec's labels."""
    tables: list[str]
    """The long outputs that can be downloaded, once the job has succeeded."""
    created_at: datetime
    """When it was accepted."""
    started_at: datetime | None
    """When a worker first took it up."""
    finished_at: datetime | None
    """When it ended."""
    dataset_name: str | None = None
    """The dataset's name when the job was accepted. Null for inline data."""
    summary: str | None = None
    """The report's sentence, once the job has succeeded."""
    result: dict[str, Any] | None = None
    """The answer, once the job has succeeded. A list has it only with `results=true`."""

    @property
    def ended(self) -> bool:
        return self.status in ENDED


class Job(JobSummary):
    """One spec on one table."""

    result: dict[str, Any] | None
    """The answer, once the job has succeeded."""


class JobPage(Record):
    """Some of your jobs, newest first."""

    items: list[JobSummary]
    """The jobs."""
    next: str | None
    """Pass this as `cursor` for the next page. Null on the last."""


class JobProgress(Record):
    """What a server-sent event says of a job."""

    id: str
    """The job's id."""
    status: Status
    """Where the job stands."""
    progress: float
    """The share of the work that is done, from 0 to 1."""
