"""Stored tables, and the pieces in which they are sent."""

import asyncio
import io
import json
import os

import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restrap.jobs import parquet
from restrap.jobs.storage import Folder
from restrap.tables.outline import Doubt, marked, unmarked
from restrap_api.downloads import TableQuery, download, download_frame

SKEWED = pl.DataFrame({"text": ["a"] * 20_000 + ["é" * 2**16] * 100 + [None]}).with_row_index()


def sent(response):
    async def pieces():
        return [piece async for piece in response.body_iterator]

    return asyncio.run(pieces())


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    storage = Folder(tmp_path_factory.mktemp("downloads"), 0)
    storage.write_table("skewed", SKEWED)
    with storage.writing("format_1") as path:
        SKEWED.write_parquet(path, compression="lz4", statistics=False, row_group_size=2**17)
    return storage


def test_no_row_group_holds_more_than_a_few_megabytes_of_text(storage):
    with storage.reading("skewed") as path, pq.ParquetFile(path) as file:
        sizes = [file.read_row_group(n).nbytes for n in range(file.num_row_groups)]
    assert sum(sizes) > 12e6
    assert max(sizes) < 6e6


@pytest.mark.parametrize("key", ["skewed", "format_1"])
@pytest.mark.parametrize(
    ("format", "read"), [("json", pl.read_json), ("csv", pl.read_csv), ("parquet", pl.read_parquet)]
)
def test_a_table_comes_whole_and_in_small_pieces(storage, key, format, read):
    pieces = sent(download(storage, key, "t", TableQuery(format=format), ""))
    assert max(map(len, pieces)) < 1.5e6
    assert read(b"".join(pieces)).rows() == SKEWED.rows()


@settings(max_examples=25)
@given(st.integers(0, 30) | st.integers(19_990, 20_110), st.integers(1, 60) | st.just(20_050))
def test_any_slice_is_the_tables_own(storage, offset, limit):
    query = TableQuery(format="parquet", offset=offset, limit=limit)
    received = pl.read_parquet(b"".join(sent(download(storage, "skewed", "t", query, ""))))
    assert received.equals(SKEWED.slice(offset, limit))


@pytest.mark.parametrize("rows", [0, 2])
def test_types_and_doubts_last_through_storage(rows):
    times = pl.Series("t", [0, 1], pl.Datetime("us", "Asia/Kolkata"))
    doubted = marked(pl.Series("d", ["1", "x"]), Doubt.of("stray_words", "Why."))
    table = pl.DataFrame([times, doubted, times.dt.date().alias(""), (times > times).alias("a\0b")])
    parquet.write(table.head(rows), file := io.BytesIO())
    assert pl.read_parquet(file.getvalue()).schema == table.schema
    assert parquet.StoredTable(file).empty.schema == table.schema
    body = b"".join(sent(download_frame(table.head(rows), "t", TableQuery(), "")))
    assert [row["d"] for row in json.loads(body)] == unmarked(table)["d"].to_list()[:rows]


def test_a_folder_is_deleted_whole_while_another_api_deletes_a_part(tmp_path, monkeypatch):
    storage, unlink = Folder(tmp_path, 0), os.unlink
    for key in ("job/result", "job/work/part"):
        storage.write(key, b"")

    def too_late(*arguments, **options):
        monkeypatch.undo()
        for _ in range(2):
            unlink(*arguments, **options)

    monkeypatch.setattr(os, "unlink", too_late)
    storage.delete("job")
    assert not (tmp_path / "job").exists()


def test_only_those_who_ask_get_the_mark_that_excel_needs():
    def text(accept, **query):
        response = download_frame(pl.DataFrame({"é": [1]}), "t", TableQuery(**query), accept)
        return b"".join(sent(response)).decode()

    assert text("text/csv") == '"é"\n1\n'
    assert text("text/csv", bom=True) == '\ufeff"é"\n1\n'
    assert text("text/csv;q=0", bom=True) == '[{"é":1}]'
