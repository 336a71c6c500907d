"""Datasets: a table and its description in storage, and in Redis only where to find them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from secrets import token_hex

from pydantic_core import from_json, to_json

from restrap.jobs.database import FORMAT, Database, Fields, flat, key, moment, paired
from restrap.jobs.errors import MissingFileError, NotFoundError
from restrap.jobs.index import SearchEntry, SearchIndex
from restrap.jobs.models import Dataset
from restrap.jobs.parquet import ENDING
from restrap.jobs.storage import Storage
from restrap.tables.outline import column_type, doubt_in, unmarked
from restrap.tables.reading import Reading

_LOST = "The dataset's files are lost or damaged. Upload it again to mend it."


def table_key(folder: str) -> str:
    return f"{folder}/table.parquet"


@dataclass(frozen=True)
class DatasetRecord:
    id: str
    fields: Fields
    stored: bytes
    """Two lines of JSON: the name, and then the description, which may be too long to parse."""

    @property
    def folder(self) -> str:
        """The folder in storage. It is random, so a deletion never touches a later upload."""
        return self.fields[b"folder"].decode()

    @property
    def bytes_in_memory(self) -> float:
        return float(self.fields[b"size"])

    @property
    def is_described(self) -> bool:
        return self.stored.endswith(b"}\n")

    @property
    def name(self) -> str:
        name: str | None = from_json(self._lines[0]) if self.is_described else None
        return name or self.id

    @property
    def description(self) -> bytes:
        if self.is_described:
            return self._lines[1]
        warning = {"code": MissingFileError.code, "message": _LOST}
        return to_json({"rows": 0, "columns": [], "warnings": [warning]})

    @cached_property
    def dataset(self) -> Dataset:
        if not self.is_described:
            raise MissingFileError(_LOST)
        return Dataset.model_validate_json(self.json())

    def json(self) -> bytes:
        """The JSON of a `Dataset`."""
        head = {"id": self.id, "name": self.name, "created_at": moment(self.fields[b"created_at"])}
        return b"%s,%s" % (to_json(head)[:-1], self.description[1:])

    @cached_property
    def _lines(self) -> list[bytes]:
        return self.stored.split(b"\n")


class Datasets:
    def __init__(self, database: Database, storage: Storage) -> None:
        self._database = database
        self._storage = storage
        self.index = SearchIndex(database, storage, "datasets", self._entries)

    def add(
        self, owner: str, id: str, name: str | None, reading: Reading, source: Mapping[str, object]
    ) -> DatasetRecord:
        """Store the table. A damaged dataset is mended in place, so its waiting jobs recover."""
        damaged = self.find(owner, id)
        folder = damaged.folder if damaged else f"datasets/{token_hex(12)}"
        if not damaged:
            self._database.call("expect_folder", folder=folder)
        self._storage.write_table(table_key(folder), reading.table)
        description = to_json({**_described(reading), **source})
        stored = self._describe(folder, name or (damaged.name if damaged else None), description)
        fields = flat(format=FORMAT, owner=owner, size=unmarked(reading.table).estimated_size())
        kept = self._keep(owner, id, folder, *fields, is_new=not damaged, renamed=bool(damaged))
        if kept:
            return DatasetRecord(id, kept, stored)
        # Meanwhile, the same upload has been kept, or the damaged one deleted.
        return self.add_again(owner, id, name) or self.add(owner, id, name, reading, source)

    def add_again(self, owner: str, id: str, name: str | None) -> DatasetRecord | None:
        """The dataset under its new name, if this upload has been read before and is whole."""
        known = self.find(owner, id)
        if not (
            known and known.is_described and self._storage.has(table_key(known.folder), ENDING)
        ):
            return None
        renamed = name not in (None, known.name)
        stored = self._describe(known.folder, name, known.description) if renamed else known.stored
        kept = self._keep(owner, id, known.folder, renamed=renamed)
        return DatasetRecord(id, kept, stored) if kept else None

    def find(self, owner: str, id: str) -> DatasetRecord | None:
        return self._records(owner, [id]).get(id)

    def get(self, owner: str, id: str) -> DatasetRecord:
        if (record := self.find(owner, id)) is None:
            raise NotFoundError.of("dataset", id)
        return record

    def page(
        self, owner: str, limit: int, cursor: str | None, query: str
    ) -> tuple[list[DatasetRecord], str | None]:
        ids, after = self.index.page(owner, limit, cursor, query=query)
        return list(self._records(owner, ids).values()), after

    def delete(self, owner: str, id: str) -> None:
        if not self._database.call("delete_dataset", owner=owner, id=id):
            raise NotFoundError.of("dataset", id)

    def migrate(self, owner: str, id: str) -> None:
        """Move the name and description out of a record of format 1. It is safe to repeat."""
        fields = self._database.redis.hgetall(key("dataset", owner, id))
        if b"description" in fields:
            name = fields.get(b"name", b"").decode()
            self._describe(fields[b"folder"].decode(), name, fields[b"description"])
            self._database.call("migrate_dataset", owner=owner, id=id, format=FORMAT)

    def _describe(self, folder: str, name: str | None, description: bytes) -> bytes:
        stored = b"%s\n%s\n" % (to_json(name), description)
        self._storage.write(_description_key(folder), stored)
        return stored

    def _keep(
        self, owner: str, id: str, folder: str, *fields: bytes | str | float, **flags: bool
    ) -> Fields:
        return paired(
            self._database.call("keep_dataset", *fields, owner=owner, id=id, folder=folder, **flags)
        )

    def _entries(self, owner: str, ids: Sequence[str]) -> list[SearchEntry | None]:
        records = self._records(owner, ids)
        return [SearchEntry([records[id].name]) if id in records else None for id in ids]

    def _records(self, owner: str, ids: Sequence[str]) -> dict[str, DatasetRecord]:
        hashes = self._database.records([key("dataset", owner, id) for id in ids])
        found = {id: fields for id, fields in zip(ids, hashes, strict=True) if fields}
        keys = [_description_key(fields[b"folder"].decode()) for fields in found.values()]
        files = zip(found, self._storage.read_each(keys), strict=True)
        return {id: DatasetRecord(id, found[id], stored or b"") for id, stored in files}


def _description_key(folder: str) -> str:
    return f"{folder}/dataset.jsonl"


def _described(reading: Reading) -> dict[str, object]:
    columns: list[dict[str, object]] = [
        {"name": column.name, "type": column_type(column.dtype), "missing": column.null_count()}
        for column in reading.table.iter_columns()
    ]
    for column, dtype in zip(columns, reading.table.dtypes, strict=True):
        if doubt := doubt_in(dtype):
            column["doubt"] = {"code": doubt.code, "message": doubt.message}
    warnings = [{"code": each.code, "message": each.message} for each in reading.warnings]
    return {"rows": reading.table.height, "columns": columns, "warnings": warnings}
