"""Datasets: a record in Redis, and a Parquet file in storage."""

import json
from dataclasses import dataclass
from functools import cached_property
from secrets import token_hex

from restrap.jobs.database import FORMAT, Database, Fields, flat, key, moment, paired
from restrap.jobs.errors import NotFoundError
from restrap.jobs.models import Dataset, DatasetPage
from restrap.jobs.storage import Storage
from restrap.tables.doubts import doubt_in, unmarked
from restrap.tables.outline import column_type
from restrap.tables.reading import Reading


def table_key(folder: str) -> str:
    return f"{folder}/table.parquet"


@dataclass(frozen=True)
class DatasetRecord:
    id: str
    fields: Fields

    @property
    def folder(self) -> str:
        """The folder in storage. It is random, so a deletion never touches a later upload."""
        return self.fields[b"folder"].decode()

    @property
    def bytes_in_memory(self) -> float:
        return float(self.fields[b"size"])

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset(
            id=self.id,
            name=self.fields.get(b"name", b"").decode() or self.id,
            created_at=moment(self.fields[b"created_at"]),
            **json.loads(self.fields[b"description"]),
        )


class Datasets:
    def __init__(self, database: Database, storage: Storage) -> None:
        self._database = database
        self._storage = storage

    def add(self, owner: str, id: str, name: str | None, reading: Reading) -> Dataset:
        folder = f"datasets/{token_hex(12)}"
        self._database.call("expect_folder", folder=folder)
        self._storage.write_table(table_key(folder), reading.table)
        size = unmarked(reading.table).estimated_size()
        fields = flat(format=FORMAT, owner=owner, size=size, description=_description(reading))
        kept = self._database.call(
            "keep_dataset", *fields, owner=owner, id=id, name=name, folder=folder
        )
        return DatasetRecord(id, paired(kept)).dataset

    def add_again(self, owner: str, id: str, name: str | None) -> Dataset | None:
        """The dataset under its new name, if this upload has been read before."""
        kept = self._database.call("keep_dataset", owner=owner, id=id, name=name)
        return DatasetRecord(id, paired(kept)).dataset if kept else None

    def find(self, owner: str, id: str) -> DatasetRecord | None:
        fields = self._database.redis.hgetall(key("dataset", owner, id))
        return DatasetRecord(id, fields) if fields else None

    def get(self, owner: str, id: str) -> DatasetRecord:
        if (record := self.find(owner, id)) is None:
            raise NotFoundError.of("dataset", id)
        return record

    def page(self, owner: str, limit: int, cursor: str | None) -> DatasetPage:
        ids, after = self._database.page([f"datasets:{owner}"], limit, cursor)
        found = zip(
            ids, self._database.records([key("dataset", owner, id) for id in ids]), strict=True
        )
        items = [DatasetRecord(id, fields).dataset for id, fields in found if fields]
        return DatasetPage(items=items, next=after)

    def delete(self, owner: str, id: str) -> None:
        if not self._database.call("delete_dataset", owner=owner, id=id):
            raise NotFoundError.of("dataset", id)


def _description(reading: Reading) -> str:
    columns: list[dict[str, object]] = [
        {"name": column.name, "type": column_type(column.dtype), "missing": column.null_count()}
        for column in reading.table.iter_columns()
    ]
    for column, dtype in zip(columns, reading.table.dtypes, strict=True):
        if doubt := doubt_in(dtype):
            column["doubt"] = {"code": doubt.code, "message": doubt.message}
    warnings = [{"code": each.code, "message": each.message} for each in reading.warnings]
    return json.dumps({"rows": reading.table.height, "columns": columns, "warnings": warnings})
