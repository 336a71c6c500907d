"""Upload, list, describe, preview and delete tables."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field
from pydantic_core import to_json

from restrap.jobs.datasets import table_key
from restrap.jobs.models import Dataset, DatasetPage
from restrap_api import uploads
from restrap_api.access import owner_of
from restrap_api.downloads import TABLE_RESPONSE, TableQuery, download
from restrap_api.problems import refusals
from restrap_api.queries import PageQuery
from restrap_api.service import service_of

router = APIRouter(prefix="/v1/datasets", tags=["Datasets"], responses=refusals(401, 403, 422, 503))

DatasetId = Annotated[str, Path(description="The dataset's id.")]

_JSON = "application/json"
_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
_BODY = {
    "content": {
        "multipart/form-data": {"schema": _FORM},
        "application/octet-stream": {"schema": _FILE},
    },
}


class PreviewQuery(TableQuery):
    limit: int = Field(default=100, ge=1, le=2**31)
    """The most rows to send."""


class DatasetQuery(PageQuery):
    q: str = Field(default="", max_length=200)
    """Only datasets whose name holds each of these words, in any case."""


@router.post(
    "",
    status_code=201,
    response_model=Dataset,
    responses=refusals(413, 507),
    openapi_extra={"requestBody": _BODY},
)
async def upload_dataset(
    request: Request, options: Annotated[uploads.UploadOptions, Query()]
) -> Response:
    """Send CSV, TSV, Parquet, xlsx, JSON or JSON Lines, gzipped or not, as `file` or as the body.

    Several `file` parts are stacked into one table, or matched on the key `join`. Most files need
    no options. One that could be read in two ways is refused, with the option that settles it.
    With `url` and no body, the server fetches the file itself.
    """
    record = await uploads.accept(service_of(request), owner_of(request), request, options)
    return Response(record.json(), 201, {"Location": f"{router.prefix}/{record.id}"}, _JSON)


@router.get("", response_model=DatasetPage)
def list_datasets(request: Request, query: Annotated[DatasetQuery, Query()]) -> Response:
    """Your datasets, newest first."""
    datasets = service_of(request).backend.datasets
    records, after = datasets.page(owner_of(request), query.limit, query.cursor, query.q)
    items = b",".join(record.json() for record in records)
    return Response(b'{"items":[%s],"next":%s}' % (items, to_json(after)), media_type=_JSON)


@router.get("/{id}", response_model=Dataset, responses=refusals(404))
def get_dataset(request: Request, id: DatasetId) -> Response:
    """A dataset's columns and size."""
    record = service_of(request).backend.datasets.get(owner_of(request), id)
    return Response(record.json(), media_type=_JSON)


@router.get("/{id}/rows", responses={200: TABLE_RESPONSE, **refusals(404)})
def get_dataset_rows(
    request: Request, id: DatasetId, query: Annotated[PreviewQuery, Query()]
) -> Response:
    """A dataset's rows, as they were read."""
    backend = service_of(request).backend
    key = table_key(backend.datasets.get(owner_of(request), id).folder)
    return download(backend.storage, key, id, query, request.headers.get("accept", ""))


@router.delete("/{id}", status_code=204, responses=refusals(404))
def delete_dataset(request: Request, id: DatasetId) -> None:
    """Delete a dataset. Jobs that are already queued or running on it still finish."""
    service_of(request).backend.datasets.delete(owner_of(request), id)
