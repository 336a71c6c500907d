"""The dataset routes, on a real `restrap serve`."""

import csv
import gzip
import io
from pathlib import Path
from secrets import token_hex

import numpy as np
import polars as pl
import pytest

import restrap

MOUSE = Path("examples/mouse.csv")


def test_a_form_and_a_raw_body_give_the_same_dataset(api):
    content = b"group,days\na,1\nb,\na,3\n"
    form = api.post("/v1/datasets", files={"file": ("C:\\données\\essai é.csv", content)})
    assert form.status_code == 201
    assert (form.json()["name"], form.json()["rows"]) == ("essai é.csv", 3)
    assert form.json()["columns"] == [
        {"name": "group", "type": "text", "missing": 0},
        {"name": "days", "type": "number", "missing": 1},
    ]
    assert api.post("/v1/datasets", content=content).json() == form.json()
    assert api.get(form.headers["Location"]).json() == form.json()
    renamed = api.post("/v1/datasets", content=content, params={"name": "trial"}).json()
    assert renamed == form.json() | {"name": "trial"}


def test_several_files_make_one_dataset(api):
    def upload(*files, **options):
        return api.post("/v1/datasets", files=[("file", f) for f in files], params=options).json()

    old, new = ("old.csv", b"id,p\n1,0.5\n2,0.25\n"), ("new.jsonl", b'{"id": 2, "p": 1}')
    stacked, joined = upload(old, new), upload(old, new, join="id")
    assert (stacked["name"], stacked["rows"]) == ("old.csv and 1 more", 3)
    assert api.get(f"/v1/datasets/{joined['id']}/rows").json() == [
        {"id": 1, "old.p": 0.5, "new.p": None},
        {"id": 2, "old.p": 0.25, "new.p": 1},
    ]
    assert upload(old, new)["id"] == stacked["id"] != upload(old, ("next.jsonl", new[1]))["id"]
    twins = api.get(f"/v1/datasets/{upload(old, old)['id']}/rows").json()
    assert [row["file"] for row in twins] == ["old", "old", "old_2", "old_2"]
    assert upload(*[old] * 10_001)["code"] == "too_large"


def test_a_file_needs_no_file_name_however_long_it_is(api):
    content = b"x\n" + b"1\n2\n" * 400_000
    assert api.post("/v1/datasets", files={"file": (None, content)}).json()["rows"] == 800_000


def test_options_are_applied_and_change_the_id(api):
    content = b"x,y\n1,-999\n2,5\n"
    plain = api.post("/v1/datasets", content=content).json()
    told = api.post("/v1/datasets", content=content, params={"missing": "-999"}).json()
    assert plain["id"] != told["id"]
    assert [each["columns"][1]["missing"] for each in (plain, told)] == [0, 1]


def test_options_may_come_as_fields_of_the_form(api):
    file, options = b"x;y\n1,234;-9\n2,345;-8\n", {"decimal": ",", "missing": ["-9", "-8"]}
    asked = api.post("/v1/datasets", content=file, params=options | {"name": "né"}).json()
    form = api.post("/v1/datasets?name=né", files={"file": file}, data=options).json()
    assert form == asked
    after = api.post("/v1/datasets", files={"file": b"x\n1\n", "name": (None, "après")})
    assert after.json()["name"] == "après"


def test_a_compressed_upload_gives_the_local_result(api):
    dataset = api.post("/v1/datasets", content=gzip.compress(MOUSE.read_bytes())).json()["id"]
    spec = {"kind": "jackknife", "statistics": ["mean(days)"]}
    assert api.run(spec | {"dataset": dataset}) == restrap.run(spec, MOUSE)


def test_a_large_dataset_is_checked_by_its_columns_and_pages_in_order(api):
    table = pl.DataFrame({"x": np.arange(600_000), "y": np.arange(600_000) % 7})
    spec = {"kind": "jackknife", "statistics": ["mean(y)"], "dataset": api.upload(table)}
    assert api.post("/v1/jobs", json=spec | {"statistics": ["mean(z)"]}).status_code == 422
    assert api.run(spec) == restrap.run(spec, table)
    rows = f"/v1/datasets/{spec['dataset']}/rows"
    assert api.get(rows).json() == table.head(100).to_dicts()
    assert pl.read_json(api.get(rows, params={"offset": 5, "limit": 10**6}).content).equals(
        table[5:]
    )


@pytest.mark.parametrize("rows", [100, 600_000])
def test_a_column_in_doubt_blocks_only_the_jobs_that_need_it(api, rows):
    content = b"y,p\n1,=oops\n" + b"1,1\n" * (rows - 1)
    dataset = api.post("/v1/datasets", content=content).json()
    column = dataset["columns"][1]
    assert (column["type"], column["doubt"]["code"]) == ("text", "stray_words")
    spec = {"kind": "jackknife", "statistics": ["mean(p == y)"], "dataset": dataset["id"]}
    assert api.run(spec).estimates[0].value == pytest.approx(1 - 1 / rows, abs=1e-9)
    refused = api.post("/v1/jobs", json=spec | {"statistics": ["coef(y, p)"]})
    assert refused.status_code == 422
    assert "'=oops' in line 2" in refused.json()["detail"]
    first = f"/v1/datasets/{dataset['id']}/rows?limit=1"
    assert api.get(first).json() == [{"y": 1, "p": "=oops"}]
    assert "'=oops" in api.get(f"{first}&format=csv").text


def test_text_in_a_csv_cannot_run_as_a_formula(api):
    cells = ["=1+1", "+a", "-a", "@a", "\t=a", "\uff1da", 'a,"b"\n=c', "a;=b", "plain"]
    id = api.upload({"=name": cells, "'=name": [-1.5] * len(cells)})
    text = api.get(f"/v1/datasets/{id}/rows", params={"format": "csv"}).text
    header, *rows = csv.reader(io.StringIO(text))
    kept = [row["=name"] for row in api.get(f"/v1/datasets/{id}/rows").json()]
    assert header == ["'=name", "'=name"]
    assert [row[0] for row in rows] == [*(f"'{cell}" for cell in kept[:6]), *kept[6:]]
    assert {row[1] for row in rows} == {"-1.5"}


def test_columns_named_like_patterns_are_sent_as_they_are(api):
    table = {"^a.*$": ["=x"], "*": ["y"], "ab": [1]}
    rows = f"/v1/datasets/{api.upload(table)}/rows"
    assert api.get(rows).json() == [{"^a.*$": "=x", "*": "y", "ab": 1}]
    assert api.get(rows, params={"format": "csv"}).text == '"^a.*$","*","ab"\n"\'=x","y",1\n'


def test_infinity_is_not_sent_as_a_missing_value(api):
    content = b"x,day\ninf,2024-01-31 14:05\nNA,NA\n-inf,NA\n0.1,NA\n"
    id = api.post("/v1/datasets", content=content).json()["id"]
    rows = api.get(f"/v1/datasets/{id}/rows").json()
    assert [row["x"] for row in rows] == ["Infinity", None, "-Infinity", 0.1]
    assert rows[0]["day"] == "2024-01-31T14:05:00"


def test_the_api_derives_no_columns_for_many_rows(api):
    """Only the rows would show that this spec keeps none of them."""
    dataset = api.upload({"x": np.arange(10_000)})
    spec = {"kind": "jackknife", "statistics": ["mean(x)"], "dataset": dataset}
    for derived, status in ((1, 422), (100, 202)):
        prepare = {"derive": {f"y{n}": "x + 1" for n in range(derived)}, "where": "x < 0"}
        assert api.post("/v1/jobs", json=spec | {"prepare": prepare}).status_code == status


def test_listing_and_deleting(api):
    ids = [api.upload({token_hex(): [1, 2]}) for _ in range(3)]
    first = api.get("/v1/datasets", params={"limit": 2}).json()
    second = api.get("/v1/datasets", params={"limit": 1, "cursor": first["next"]}).json()
    assert [item["id"] for item in first["items"] + second["items"]] == ids[::-1]
    address = f"/v1/datasets/{ids[2]}"
    assert api.delete(address).status_code == 204
    assert api.get("/v1/datasets").json()["items"][0]["id"] == ids[1]
    for gone in (api.get(address), api.get(f"{address}/rows"), api.delete(address)):
        assert gone.status_code == 404


FORM = {"Content-Type": "multipart/form-data; boundary=b"}
PART = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nx\n1\n2'


@pytest.mark.parametrize(
    ("sent", "named"),
    [
        ({"content": b""}, "empty"),
        ({"files": {"upload": ("a.csv", b"x\n1\n")}}, "'upload'"),
        ({"files": [("file", b"x\n1\n"), ("file", b"")]}, "upload_2: The file is empty"),
        ({"files": {"file": b"x\n1\n"}, "data": {"decimals": ","}}, "Did you mean 'decimal'?"),
        ({"files": {"file": b"x\n1\n"}, "data": {"data": "1" * 10**5}}, "'data'"),
        ({"content": PART, "headers": FORM}, "cut short"),
        ({"content": b"x\n1\n", "headers": FORM}, "multipart"),
        ({"content": b"x\n1\n", "headers": {"Content-Type": "multipart/form-data"}}, "multipart"),
        ({"content": gzip.compress(b"x\n1\n2\n")[:-9]}, "cut short"),
        ({"content": b"x\n1\n", "params": {"seperator": ";"}}, "Did you mean 'separator'?"),
    ],
)
def test_a_bad_upload_is_refused_with_its_cause(api, sent, named):
    response = api.post("/v1/datasets", **sent)
    assert response.status_code == 422
    assert named in response.json()["detail"]
    assert "query" not in response.json()["detail"]


def test_rows_show_a_times_offset(api):
    times = ["2024-03-09T00:00:00-05:00", "2024-03-11T00:00:00-04:00"]
    dataset = api.post("/v1/datasets", content="\n".join(["t", *times])).json()
    assert dataset["columns"][0]["type"] == "datetime"
    assert [row["t"] for row in api.get(f"/v1/datasets/{dataset['id']}/rows").json()] == times
