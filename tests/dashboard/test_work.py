"""Jobs and datasets on the dashboard, in headless Chromium, on a real service."""

import json
import os
import re
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import (
    ask,
    choose_files,
    downloaded,
    expect_drawn,
    field,
    follow,
    go_back,
    job_of,
    more_options,
    press,
)
from tests.support.api import Api
from tests.support.processes import serve

HOSTILE = "<img src=x onerror=alert(1)>'$(echo no)`.[0]"
FITS = "document.documentElement.scrollWidth <= innerWidth"


def repeated(page, program, **environment):
    """The job that the page's curl line makes, in a real shell."""
    program("curl")
    line = page.locator("#curl").text_content()
    environment = {"PATH": os.environ["PATH"], **environment}
    ended = subprocess.run(
        "sh", input=line.encode(), env=environment, capture_output=True, check=True
    )
    return json.loads(ended.stdout)


def test_upload_run_watch_and_read_a_chart(visit, service):
    page = visit(service)
    values = np.random.default_rng(0).normal(50, 1, 20_000)
    choose_files(page, {"days.csv": "days\n" + "\n".join(map(str, values))})
    expect(page.locator(".table-name")).to_contain_text("20,000 rows, 1 column")
    ask(page, "How sure is this number?")
    field(page, "statistic").fill("mean(days)")
    more_options(page)
    field(page, "Resamples").fill("3000000")
    press(page, "Run")
    expect(page.locator("#share")).to_have_text(re.compile(r"^[1-9]\d?%$"))
    press(page, "Cancel")
    expect(page.locator("#status")).to_have_text("cancelled")

    page.get_by_role("link", name="Edit and run again").click()
    field(page, "Resamples").fill("10000")
    field(page, "Resamples").press("Enter")
    expect(page.locator(".sentence")).to_contain_text(f"mean(days) is {values.mean():.3f}")
    expect_drawn(page, "distribution")
    assert ">Resamples<" in downloaded(page, "Download Bootstrap distribution as SVG")
    assert len(downloaded(page, "Download replicates as CSV").splitlines()) == 10_001
    page.get_by_role("link", name="Restrap").click()
    expect(page.locator("#jobs li").first).to_contain_text("succeeded")


def test_an_example_starts_from_the_keyboard_and_fits_a_phone(visit, service):
    page = visit(service)
    page.set_viewport_size({"width": 360, "height": 700})
    card = page.get_by_role("button", name="Score predictions")
    card.wait_for()
    assert page.evaluate(FITS)
    for _ in range(20):
        if not card.evaluate("card => card === document.activeElement"):
            page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect_drawn(page, "differences")
    assert page.evaluate(FITS)


def test_hostile_names_stay_text_in_the_page_and_the_curl_line(visit, service, program):
    page = visit(service)
    rows = "".join(f"{n},{n * n % 7},{HOSTILE}{n}\n" for n in range(9))
    choose_files(page, {f"{HOSTILE}.csv": f"{HOSTILE},y,name\n{rows}"})
    expect(page.locator("thead")).to_contain_text(HOSTILE)
    ask(page, "What one score sums up these columns?")
    field(page, "Rows are named by").select_option("name")
    field(page, "Lower is better in").select_option(label=HOSTILE)
    more_options(page)
    field(page, "Seed").fill(str(2**63 - 1))
    page.locator('[data-field="labels"]').get_by_role("button").click()
    field(page.locator("#spec-form"), "Name").fill("note")
    field(page, "Value").fill(HOSTILE)
    press(page, "Run")
    expect(page.locator("#facts")).to_contain_text(f"note: {HOSTILE}")
    expect(page.locator("tbody").first).to_contain_text(HOSTILE)
    expect_drawn(page, "weights")
    job, again = job_of(page, service.api), repeated(page, program)
    assert job["spec"]["seed"] == 2**63 - 1
    assert (again["spec"], again["result"]) == (job["spec"], job["result"])


def test_a_spec_too_long_for_one_argument_is_still_repeated(visit, service, program):
    data = {"x": [n / 7 for n in range(10_000)]}
    id = service.api.submit({"kind": "jackknife", "statistics": ["mean(x)"], "data": data})
    page = visit(service, f"/jobs/{id}")
    expect(page.locator(".sentence")).to_be_visible()
    assert repeated(page, program)["spec"]["data"] == data


def test_a_deleted_job_stops_running_on_its_page(visit, service):
    spec = {"kind": "bootstrap", "statistics": ["mean(x)"], "resamples": 3_000_000}
    id = service.api.submit(spec | {"dataset": service.api.upload({"x": np.arange(20_000.0)})})
    page = visit(service, f"/jobs/{id}")
    expect(page.locator("#status")).to_have_text("running")
    service.api.delete(f"/v1/jobs/{id}").raise_for_status()
    expect(page.get_by_role("alert")).to_have_text("This job has been deleted.")
    expect(page.locator("#status")).to_be_hidden()
    page.reload()
    expect(page.get_by_role("alert")).to_have_text(f"There is no job '{id}'.")


@pytest.fixture
def keyed(tmp_path):
    keys = {"RESTRAP_API_KEYS": "ann:anns-long-secret-key,bob:bobs-long-secret-key"}
    with serve(tmp_path, workers=1, environment=keys) as server:
        yield server.ready()


def sign_in(page, key):
    field(page, "API key").fill(key)
    page.keyboard.press("Enter")


def test_a_key_is_never_shown_and_nothing_outlasts_it(visit, keyed, program):
    page, key = visit(keyed), "anns-long-secret-key"
    sign_in(page, "wrong")
    expect(page.get_by_role("dialog")).to_contain_text("not known")
    sign_in(page, key)
    choose_files(page, {"salary.csv": "salary\n1\n2\n4\n"})
    ask(page, "Which rows sway this number?")
    field(page, "statistic").fill("mean(salary)")
    press(page, "Run")
    expect_drawn(page, "influence")
    assert downloaded(page, "Download rows as CSV").startswith('\ufeff"row"')
    assert key not in page.content() + page.url
    assert "salary" not in page.title()
    assert repeated(page, program, RESTRAP_API_KEY=key)["status"] == "succeeded"
    job = "/v1/jobs/" + page.url.rpartition("/")[2]
    with Api(keyed.url, "bobs-long-secret-key") as bob:
        for path in ("report", "charts", "charts/influence.svg", "spec"):
            assert bob.get(f"{job}/{path}").status_code == 404
            assert keyed.api.get(f"{job}/{path}").status_code == 401

    # This runs after the page's own listener, so it notes what the cache would have shown.
    page.evaluate("void (onpageshow = () => localStorage.restored = document.body.innerText)")
    follow(page, "Datasets")
    press(page, "Forget key")
    expect(field(page, "API key")).to_be_visible()
    go_back(page, until="location.pathname.startsWith('/jobs/') && document.getElementById('key')")
    sign_in(page, "bobs-long-secret-key")
    expect(page.get_by_role("alert")).to_contain_text("There is no job")
    go_back(page, until="document.querySelector('#table-status .error')")
    expect(page.locator("#jobs")).to_contain_text("No jobs yet")
    assert "salary" not in page.evaluate("document.body.innerText + JSON.stringify(sessionStorage)")
    expect(field(page, "statistic")).to_have_value("")
    if (restored := page.evaluate("localStorage.restored")) is None:
        pytest.skip("Chromium dropped the page from its back/forward cache, as it may.")
    assert restored == ""


def test_the_api_docs_work_offline(visit, service):
    page = visit(service, "/docs")
    page.get_by_text("/healthz").click()
    press(page, "Try it out")
    press(page, "Execute")
    expect(page.locator(".live-responses-table")).to_contain_text('"ok"')
