from xml.etree import ElementTree

import polars as pl
import pytest

from restrap.kinds.catalog import KINDS, parse_result

EXAMPLE = KINDS["bootstrap"].example()


@pytest.fixture(scope="module")
def job(service):
    return service.api.ended(service.api.submit(EXAMPLE))


def test_the_report_and_charts_are_those_of_the_result(service, job):
    report = parse_result(job["result"]).report().model_dump(mode="json")
    assert service.api.get(f"/v1/jobs/{job['id']}/report").json() == report
    assert service.api.get(f"/v1/jobs/{job['id']}/charts").json() == report["charts"]


@pytest.mark.parametrize(
    ("query", "width", "titled"), [("", 560, True), ("width=300&title=false", 300, False)]
)
def test_a_chart_is_drawn_to_the_width_asked(service, job, query, width, titled):
    response = service.api.get(f"/v1/jobs/{job['id']}/charts/distribution.svg?{query}")
    assert response.headers["content-type"] == "image/svg+xml"
    assert "default-src 'none'" in response.headers["content-security-policy"]
    assert ElementTree.fromstring(response.text).get("width") == str(width)
    assert ("Bootstrap distribution" in response.text) == titled


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("{id}/charts/distributon.svg", 404, "Did you mean 'distribution'?"),
        ("{id}/charts/distribution.svg?width=1", 422, "width"),
        ("{id}/report/tables/estimate", 404, "Did you mean 'estimates'?"),
        ("nothing/charts", 404, "no job"),
    ],
)
def test_refusals_are_problems(service, job, path, status, said):
    response = service.api.get(f"/v1/jobs/{path.format(id=job['id'])}")
    assert response.status_code == status
    assert said in response.json()["detail"]


def test_a_table_that_is_cut_short_can_be_downloaded_whole(service):
    data = {"x": [number / 7 for number in range(-90, 90)], "shop": [*range(60)] * 3}
    spec = {"kind": "bootstrap", "statistics": ["mean(x)"], "by": "shop", "resamples": 20}
    job = service.api.ended(service.api.submit(spec | {"data": data}))
    (table,) = service.api.get(f"/v1/jobs/{job['id']}/report").json()["tables"]
    assert (len(table["rows"]), table["total_rows"]) == (50, 60)
    sent = service.api.get(f"/v1/jobs/{job['id']}/report/tables/{table['name']}?format=csv")
    rows = pl.read_csv(sent.content).select("Segment", "Estimate").rows()
    found = job["result"]["estimates"]
    assert dict(rows) == {f"shop={each['segment']['shop']}": each["value"] for each in found}


def test_a_job_with_no_result_has_no_charts(service):
    spec = EXAMPLE | {"resamples": 10**7, "statistics": ["median(days)"]}
    id = service.api.submit(spec)
    service.api.post(f"/v1/jobs/{id}/cancel")
    assert service.api.get(f"/v1/jobs/{id}/charts").status_code == 409
    assert service.api.get(f"/v1/jobs/{id}/spec").json() == spec


def test_a_deleted_jobs_report_is_gone(service):
    id = service.api.ended(service.api.submit(EXAMPLE))["id"]
    assert service.api.get(f"/v1/jobs/{id}/report").is_success
    service.api.delete(f"/v1/jobs/{id}")
    assert service.api.get(f"/v1/jobs/{id}/report").status_code == 404


def test_a_chart_can_be_had_as_plain_bytes(service, job):
    path, media_type = f"/v1/jobs/{job['id']}/charts/distribution.svg", "application/octet-stream"
    response = service.api.get(path, headers={"Accept": media_type})
    assert response.headers["content-type"] == media_type
    assert response.content == service.api.get(path).content
