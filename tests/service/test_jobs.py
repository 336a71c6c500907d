"""The job routes, on a real `restrap serve`."""

import csv
import io
from concurrent.futures import ThreadPoolExecutor
from secrets import token_hex

import polars as pl
import pytest

import restrap
from restrap.jobs.models import Job, JobPage
from restrap.kinds.catalog import KINDS

SPEC = {"kind": "bootstrap", "statistics": ["mean(x)"], "data": {"x": [1, 2, 6, 9, 4, 4, 7]}}
WAIT = {"Prefer": "wait=60"}


@pytest.mark.parametrize("kind", KINDS)
def test_every_example_gives_the_local_result(api, kind):
    spec = KINDS[kind].example()
    local = restrap.compute(spec)
    job = api.ended(api.submit(spec))
    assert job["error"] is None
    assert job["result"] == local.result.model_dump()
    assert job["tables"] == list(local.tables)
    for name, table in local.tables.items():
        sent = api.get(f"/v1/jobs/{job['id']}/tables/{name}", params={"format": "parquet"})
        assert pl.read_parquet(sent.content).equals(table())
    assert api.ended(api.submit(job["spec"]))["result"] == job["result"]


def test_a_job_is_accepted_with_its_address_and_every_default(api):
    response = api.post("/v1/jobs", json=SPEC | {"labels": {"team": "risk"}})
    job = Job.model_validate_json(response.content)
    assert (response.status_code, response.headers["Location"]) == (202, f"/v1/jobs/{job.id}")
    assert (job.spec["resamples"], job.spec["data"]) == (9999, SPEC["data"])
    assert job.labels == {"team": "risk"}
    ended = Job.model_validate(api.ended(job.id))
    assert (ended.status, ended.progress) == ("succeeded", 1)
    assert ended.created_at <= ended.started_at <= ended.finished_at


def test_waiting_gives_201_and_an_etag_gives_304(api):
    response = api.post("/v1/jobs", json=SPEC, headers={"Prefer": "respond-async, wait=600"})
    assert (response.status_code, response.json()["status"]) == (201, "succeeded")
    address, etag = response.headers["Location"], response.headers["ETag"]
    again = api.get(address, headers={"If-None-Match": f'"other", W/{etag}', **WAIT})
    assert (again.status_code, again.content, again.headers["ETag"]) == (304, b"", etag)
    assert api.get(address, headers={"If-None-Match": '"other"'}).status_code == 200


def test_large_inline_data_comes_back_whole_but_is_not_listed(api):
    tag = token_hex()
    spec = SPEC | {"data": {"x": [n / 7 for n in range(20_000)]}, "labels": {"tag": tag}}
    job = api.post("/v1/jobs", json=spec | {"resamples": 200}, headers=WAIT).json()
    assert (job["spec"]["data"], job["result"]["rows_used"]) == (spec["data"], 20_000)
    (listed,) = api.get("/v1/jobs", params={"label": f"tag={tag}"}).json()["items"]
    assert listed["spec"]["data"] is None


def test_retries_with_one_key_make_one_job(api):
    key = {"Idempotency-Key": token_hex()}
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: api.post("/v1/jobs", json=SPEC, headers=key), range(8)))
    reordered = api.post("/v1/jobs", json=dict(reversed(SPEC.items())), headers=key)
    assert len({reply.json()["id"] for reply in (*replies, reordered)}) == 1
    reused = api.post("/v1/jobs", json=SPEC | {"seed": 1}, headers=key)
    assert (reused.status_code, reused.json()["code"]) == (422, "idempotency_key_reused")


def test_a_retry_finds_its_job_after_the_dataset_has_gone(api):
    dataset, key = api.upload({"x": [3, 1, 4, 1, 5]}), {"Idempotency-Key": token_hex()}
    spec = SPEC | {"data": None, "dataset": dataset}
    first = api.post("/v1/jobs", json=spec, headers=key).json()["id"]
    api.delete(f"/v1/datasets/{dataset}")
    assert api.post("/v1/jobs", json=spec, headers=key).json()["id"] == first
    assert api.post("/v1/jobs", json=spec).json()["code"] == "unknown_dataset"


def test_listing_filters_and_pages(api):
    tag, dataset = token_hex(), api.upload({"x": [2, 7, 1, 8, 2, 8]})
    base = {"statistics": ["mean(x)"], "dataset": dataset}
    kinds = ["jackknife", "bootstrap", "jackknife", "jackknife", "bootstrap"]
    specs = [base | {"kind": kind, "labels": {tag: str(n % 2)}} for n, kind in enumerate(kinds)]
    ids = [api.ended(api.submit(spec))["id"] for spec in specs]

    def listed(**query):
        response = api.get("/v1/jobs", params={"label": tag, "limit": 2} | query)
        assert all(item["result"] is None for item in response.json()["items"])
        page = JobPage.model_validate_json(response.content)
        rest = listed(**query | {"cursor": page.next}) if page.next else []
        return [ids.index(job.id) for job in page.items] + rest

    assert listed() == listed(dataset=dataset, status="succeeded") == [4, 3, 2, 1, 0]
    assert listed(kind="jackknife") == [3, 2, 0]
    assert listed(label=[tag, f"{tag}=1"]) == listed(label=f"{tag}:1") == [3, 1]
    assert listed(status="queued") == listed(dataset="other") == []
    api.delete(f"/v1/jobs/{ids[2]}")
    assert listed(kind="jackknife") == [3, 0]


def test_lists_have_summaries_and_results_and_are_searched_by_label_and_dataset_name(api):
    tag = token_hex()
    name = f"Churn-{tag}.csv"
    dataset = api.post("/v1/datasets", files={"file": (name, b"x\n1\n5\n6\n")}).json()["id"]
    specs = [SPEC | {"data": None, "dataset": dataset}, SPEC | {"labels": {"Run": f"é {tag}"}}]
    named, labelled = (api.ended(api.submit(spec)) for spec in specs)
    api.delete(f"/v1/datasets/{dataset}")

    def found(q, **more):
        return api.get("/v1/jobs", params={"q": q, **more}).json()["items"]

    assert named["summary"] == api.get(f"/v1/jobs/{named['id']}/report").json()["sentence"]
    assert (named["dataset_name"], labelled["dataset_name"]) == (name, None)
    assert found(f"HURN-{tag}", results=True) == [named]
    assert found(f"hurn {tag}") == [named | {"result": None}]
    assert [job["id"] for job in found(tag[3:-3])] == [labelled["id"], named["id"]]
    assert [job["id"] for job in found(f"{tag} run=É", status="succeeded")] == [labelled["id"]]
    assert found(tag, kind="jackknife") == found(f"{tag}x") == []


def test_cancelling_an_ended_job_changes_nothing_and_deleting_it_does(api):
    job = api.ended(api.submit(SPEC))
    address = f"/v1/jobs/{job['id']}"
    assert api.post(f"{address}/cancel").json() == job
    assert api.delete(address).status_code == 204
    for gone in (api.get(address), api.delete(address), api.get(f"{address}/events")):
        assert (gone.status_code, gone.json()["code"]) == (404, "not_found")


def test_a_table_is_the_same_in_every_format(api):
    address = f"/v1/jobs/{api.ended(api.submit(SPEC))['id']}/tables/replicates"
    table = restrap.compute(SPEC).tables["replicates"]()
    assert api.get(address).json() == table.to_dicts()
    for accept in ("text/csv", "text/csv, application/json", "application/json;q=0.9, text/csv"):
        assert pl.read_csv(api.get(address, headers={"Accept": accept}).content).equals(table)
    page = api.get(address, params={"format": "csv", "offset": 9997, "limit": 5})
    assert len(list(csv.DictReader(io.StringIO(page.text)))) == 2
    assert page.headers["X-Total-Count"] == "9999"
    assert api.get(address, params={"offset": 10_000}).json() == []
    assert "'replicates'" in api.get(address[:-1]).json()["detail"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"kind": "bootstrp"}, "Did you mean 'bootstrap'?"),
        ({"resample": 100}, "Did you mean 'resamples'?"),
        ({"statistics": ["maen(x)"]}, "mean"),
        ({"statistics": ["mean(y)"]}, "'y'"),
        ({"statistics": ["__import__('os').system('true')"]}, "statistics"),
        ({"resamples": 10**30}, "resamples"),
        ({"confidence": 95}, "confidence"),
        ({"labels": {"run": 3}}, "labels.run"),
        ({"data": None}, "dataset"),
        ({"data": None, "dataset": "ds_0"}, "ds_0"),
        ({"data": {"x": [1, 2], "y": [1]}}, "'y'"),
        ({"data": {"x": [[1]] * 30_000}}, "data.x[0]"),
    ],
)
def test_a_bad_spec_is_refused_with_its_cause(api, change, named):
    response = api.post("/v1/jobs", json=SPEC | change)
    assert response.status_code == 422
    assert response.headers["Content-Type"] == "application/problem+json"
    assert named in response.json()["detail"]


def test_too_many_segments_are_refused_at_once_even_in_a_long_table(api):
    dataset = api.upload({"x": list(range(60_000)), "g": list(range(20_000)) * 3})
    response = api.post("/v1/jobs", json=SPEC | {"data": None, "dataset": dataset, "by": "g"})
    assert (response.status_code, response.json()["field"]) == (422, "by")


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"\xff\xfe", b"[" * 9999, b'{"seed": NaN}', b'{"kind": "\\ud800"}'],
    ids=range(7),
)
def test_a_body_that_is_no_spec_is_refused(api, body):
    assert api.post("/v1/jobs", content=body).status_code == 422


@pytest.mark.parametrize(
    ("method", "address", "status", "named"),
    [
        ("GET", "/v1/jobs?staus=failed", 422, "Did you mean 'status'?"),
        ("GET", "/v1/jobs?status=faild", 422, "Did you mean 'failed'?"),
        ("GET", "/v1/jobs?status=queued&status=running", 422, "one value"),
        ("GET", "/v1/jobs?limit=0", 422, "limit"),
        ("GET", "/v1/jobs?cursor=x", 422, "cursor"),
        ("GET", "/v1/job", 404, "/docs"),
        ("PUT", "/v1/jobs", 405, "method not allowed"),
    ],
)
def test_a_bad_address_is_a_problem(api, method, address, status, named):
    response = api.request(method, address)
    assert response.status_code == response.json()["status"] == status
    assert named in response.json()["detail"]


def test_metrics_count_jobs_and_logs_name_them(api, service):
    name = 'restrap_jobs_ended_total{status="succeeded"}'
    id = api.ended(api.submit(SPEC))["id"]
    before = api.metric(name)
    api.ended(api.submit(SPEC))
    assert api.metric(name) > before
    assert api.metric("restrap_workers") == 2
    assert 'route="/v1/jobs/{id}"' in api.get("/metrics").text
    assert "api" in {line["role"] for line in service.log_lines() if line.get("job") == id}


def test_the_api_has_loaded_no_heavy_library(api, service):
    for kind in KINDS.values():
        api.ended(api.submit(kind.example()))
    (process,) = service.role("api")
    if not hasattr(process, "memory_maps"):
        pytest.skip("This system does not list a process's libraries.")
    libraries = [each.path for each in process.memory_maps()]
    assert any("polars" in path for path in libraries)
    assert not [p for p in libraries if any(n in p for n in ("numba", "sklearn", "scipy/stats"))]
