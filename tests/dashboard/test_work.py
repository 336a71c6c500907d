"""Jobs and datasets on the dashboard, in headless Chromium, on a real service."""

import json
import os
import re
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

from restrap.kinds.catalog import KINDS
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
from tests.support.processes import Server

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
    expect(page.locator("#progress[value]")).to_be_visible()  # It has none until work is done.
    expect(page.locator("#share")).to_have_text(re.compile(r"^\d\d?%$"))
    press(page, "Cancel")
    expect(page.locator("#status")).to_have_text("cancelled")

    page.get_by_role("link", name="Edit and run again").click()
    field(page, "Resamples").fill("1000")
    field(page, "Resamples").press("Enter")
    expect(page.locator(".sentence")).to_contain_text(f"mean(days) is {values.mean():.3f}")
    expect_drawn(page, "distribution")
    assert ">Resamples<" in downloaded(page, "Download Bootstrap distribution as SVG")
    assert len(downloaded(page, "Download replicates as CSV").splitlines()) == 1001
    page.get_by_role("link", name="Restrap").click()
    expect(page.locator("#jobs li").first).to_contain_text("mean(days) is")


def test_an_example_starts_from_the_keyboard_and_fits_a_phone(visit, service):
    page = visit(service)
    page.set_viewport_size({"width": 360, "height": 700})
    card = page.locator("#examples").get_by_role("button", name="Score predictions")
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
    data = {"x": [1, 2, 4], "note": [letter * 50_000 for letter in "abc"]}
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
    expect(page.get_by_role("alert")).to_contain_text(f"There is no job '{id}'.")


def test_lists_hold_everything_and_can_be_searched_and_pruned(visit, service):
    def upload(name, text, **options):
        files = {"file": (name, text)}
        return service.api.post("/v1/datasets", files=files, params=options).json()["id"]

    for n in range(50):
        upload(f"pile-{n}.csv", f"pile\n{n}\n")
    text = "x;n\n" + "".join(f"{n},234;{n}\n" for n in range(1, 21))
    upload("pile-twice.csv", text, decimal=".")
    dataset = upload("pile-twice.csv", text, decimal=",")
    page = visit(service, "/datasets?q=pile-")
    items = page.locator(".item")
    expect(items).to_have_count(50)
    press(page, "Show more")
    expect(items).to_have_count(52)
    field(page, "Search datasets").fill("pile-twice")
    expect(items).to_have_text([re.compile('decimal ","'), re.compile(r'decimal "\."')])
    items.first.click()
    press(page, "Next")
    expect(page.locator("#pager")).to_contain_text("Rows 16 to 20 of 20")
    page.reload()
    expect(page.locator("td").first).to_have_text("16.234")

    expect(page.locator("#jobs")).to_contain_text("No jobs yet")
    spec = {"kind": "jackknife", "statistics": ["mean(x)"], "dataset": dataset}
    jobs = [service.api.submit(spec | {"labels": {"batch": f"b{n:02}"}}) for n in range(25)]
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(items).to_have_count(25)
    press(page, "Delete")
    press(page, "Delete dataset")
    expect(field(page, "Search datasets")).to_be_visible()
    assert service.api.get(f"/v1/datasets/{dataset}").status_code == 404

    follow(page, "Jobs")
    expect(page.locator("#jobs .item").first).to_be_visible()
    field(page, "Status").select_option("succeeded")
    field(page, "Search jobs").fill("pile-twice b07")
    page.keyboard.press("Enter")
    page.reload()
    expect(items).to_have_text([re.compile(r"mean\(x\) is 10\.73.*batch: b07")])
    press(page, "Delete mean(x) · pile-twice.csv")
    press(page, "Keep it")
    assert service.api.job(jobs[7])["status"] == "succeeded"
    press(page, "Delete mean(x) · pile-twice.csv")
    press(page, "Delete job")
    expect(page.locator("#jobs")).to_have_text(re.compile("No job matches"))
    assert service.api.get(f"/v1/jobs/{jobs[7]}").status_code == 404


def test_a_failing_segment_leads_the_page_even_on_a_phone(visit, service):
    rng, stem = np.random.default_rng(0), "organisation/churn-forecaster-large-instruct-2027-"
    country, y = np.repeat([f"country {n:02}" for n in range(20)], 30), rng.normal(size=600)
    errors = {"old": 1, "good": 0.1, "risky": np.where(country == "country 13", 9, 0.1)}
    models = {stem + name: y + sd * rng.normal(size=600) for name, sd in errors.items()}
    spec = {"kind": "score_predictions", "truth": "y", "predictions": list(models), "by": "country"}
    spec |= {"metrics": ["mae", "rmse"], "require": "better"}
    dataset = service.api.upload({"y": y, "country": country, **models})
    page = visit(service, f"/jobs/{service.api.submit(spec | {'dataset': dataset})}")
    page.set_viewport_size({"width": 360, "height": 700})
    expect(page.locator(".answer.bad .sentence")).to_contain_text("country 13")
    verdicts, failures = (page.locator(".answer table").nth(n) for n in (0, 1))
    expect(verdicts.locator("td:first-child")).to_have_text([stem + "risky", stem + "good"])
    expect(verdicts.locator(".pill")).to_have_text(["fails", "passes"])
    expect(failures.locator("tbody tr")).to_have_text([re.compile("country 13.*worse")] * 2)
    right_edges = "pills => pills.map(each => each.getBoundingClientRect().right)"
    assert max(page.locator(".answer .pill").evaluate_all(right_edges)) <= 360
    assert page.evaluate(FITS)
    title = page.locator(".answer h2").last.text_content()
    assert len(downloaded(page, f"Download {title} as CSV").splitlines()) == 1 + 80


def shown_report(visit, service, spec, table=None):
    """The job's page, once it is seen to hold all of its report and nothing else."""
    id = service.api.submit(spec | ({"dataset": service.api.upload(table)} if table else {}))
    page = visit(service, f"/jobs/{id}")
    expect(page.locator(".sentence")).to_be_visible()
    report = service.api.get(f"/v1/jobs/{id}/report").json()
    shown = page.evaluate(
        """() => {
            const all = (selector, within = document) => [...within.querySelectorAll(selector)];
            for (const more of all("#report .scroller + button")) more.click();
            const cells = (row) => all("td", row).map((cell) => cell.textContent);
            return {
                sentence: all(".sentence")[0].textContent,
                tables: all("#report tbody").map((body) => all("tr", body).map(cells)),
                charts: all("figure").map((figure) => figure.dataset.chart),
            };
        }"""
    )
    assert shown == {
        "sentence": report["sentence"],
        "tables": [table["rows"] for table in report["tables"]],
        "charts": list(report["charts"]),
    }
    return page


def test_a_page_shows_its_whole_report(visit, service):
    x, noise, debt = np.random.default_rng(0).uniform(1, 2, (3, 3000))
    metrics = ["mse", "rmse", "mae", "mape", "wape", "r2", "pinball(0.9)"]
    spec = {"kind": "cross_validation", "target": "y"}
    spec |= {"models": [{"type": "linear", "degree": list(range(1, 11))}], "metrics": metrics}
    page = shown_report(visit, service, spec, {"x": x[:200], "y": (9 * x**-2 + noise)[:200]})
    expect(page.locator(".answer")).to_contain_text(re.compile(r"degree=1\) is worse"))
    expect_drawn(page, "scores_7")

    spec = {"kind": "pp_components", "cost": ["Debt"]}
    page = shown_report(visit, service, spec, {"Income": x, "Assets": x + noise, "Debt": debt - x})
    expect(page.locator('.answer [data-name="Rank"]')).to_have_text(list(map(str, range(1, 51))))
    expect(page.locator("tr", has_text="Debt").first).to_contain_text("less is better")

    spec = {"kind": "permutation_test", "statistic": "mean(rate, where=arm == 'new')"}
    table = {"arm": ["old", "new"] * 20, "rate": 0.00019 + 1e-5 * (noise[:40] - 1.5)}
    page = shown_report(visit, service, spec | {"shuffle": "arm", "resamples": 199}, table)
    drawn = downloaded(page, "Download Null distribution as SVG")
    ticks = re.findall(r">([^<]+)</text>", drawn.partition(">Statistic<")[0])
    assert len(set(ticks)) > 1
    assert list(map(float, ticks)) == pytest.approx([0.00019] * len(ticks), rel=0.05)

    page = shown_report(visit, service, KINDS["bootstrap_test"].example())
    expect(page.locator(".sentence")).to_contain_text(re.compile("treatment.*control"))


@pytest.fixture
def keyed(service, tmp_path):
    """A second API, with keys, before the service's own queue and workers."""
    settings = service.role("api")[0].environ()
    environment = {name: settings[name] for name in ("RESTRAP_REDIS_URL", "RESTRAP_STORAGE_URL")}
    environment["RESTRAP_API_KEYS"] = "ann:anns-long-secret-key,bob:bobs-long-secret-key"
    environment["RESTRAP_SCRATCH_DIR"] = tmp_path
    with Server(["api"], tmp_path / "api.log", environment) as server:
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
    assert page.evaluate("localStorage.restored ?? ''") == ""

    # Chromium is free to drop a page from that cache, so the page is also told that it came back.
    shown = page.evaluate(
        """() => [false, true].map((forgotten) => {
            if (forgotten) sessionStorage.clear();
            dispatchEvent(new PageTransitionEvent("pageshow", { persisted: true }));
            return document.body.innerText;
        })"""
    )
    assert "No jobs yet" in shown[0]
    assert shown[1] == ""
    expect(field(page, "API key")).to_be_visible()


def test_the_api_docs_work_offline(visit, service):
    page = visit(service, "/docs")
    # A search by role or by text is slow on so large a page.
    for part in ('[data-path="/healthz"]', ".try-out__btn", ".execute"):
        page.locator(part).click()
    expect(page.locator(".live-responses-table")).to_contain_text('"ok"')
