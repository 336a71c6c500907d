"""The dashboard, in headless Chromium, on a real service."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from restrap.kinds.catalog import KINDS
from tests.support.api import Api
from tests.support.processes import serve

MOUSE = Path(__file__).parents[2] / "examples" / "mouse.csv"
HOSTILE = "<img src=x onerror=alert(1)>'$(echo no)`.[0]"


def choose_file(page, text, name="table.csv"):
    expect(page.locator("#examples button")).to_have_count(len(KINDS))
    file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    page.get_by_label("Drop files").set_input_files(file)


def field(page, label):
    return page.get_by_label(label, exact=True)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def shown_spec(page):
    press(page, "JSON")
    return json.loads(field(page, "Spec as JSON").input_value())


def downloaded(page, name):
    with page.expect_download() as download:
        press(page, name)
    return Path(download.value.path()).read_text()


def expect_drawn(page, chart):
    image = page.locator(f'[data-chart="{chart}"] img')
    expect(image).to_have_js_property("complete", True)
    assert image.evaluate("image => image.naturalWidth") >= 240


def repeated(page, program, **environment):
    """The job that the page's curl line makes, in a real shell."""
    program("curl")
    line = page.locator("#curl").text_content()
    environment = {"PATH": os.environ["PATH"], **environment}
    ended = subprocess.run(
        "sh", input=line.encode(), env=environment, capture_output=True, check=True
    )
    return json.loads(ended.stdout)


def job_of(page, api):
    return api.job(page.url.rpartition("/")[2])


def test_upload_run_watch_and_read_a_chart(visit, service):
    page = visit(service)
    values = np.random.default_rng(0).normal(50, 1, 20_000)
    choose_file(page, "days\n" + "\n".join(map(str, values)))
    expect(page.locator("#columns")).to_contain_text("20,000 rows, 1 column")
    field(page, "statistic").fill("mean(days)")
    page.locator("#spec-fields summary").click()
    field(page, "Resamples").fill("3000000")
    press(page, "Run")
    expect(page.locator("#share")).to_have_text(re.compile(r"^[1-9]\d?%$"))
    press(page, "Cancel")
    expect(page.locator("#status")).to_have_text("cancelled")

    page.get_by_role("link", name="Edit and run again").click()
    field(page, "Resamples").fill("100000")
    field(page, "Resamples").press("Enter")
    expect(page.locator(".sentence")).to_contain_text(f"mean(days) is {values.mean():.3f}")
    expect_drawn(page, "distribution")
    assert ">Resamples<" in downloaded(page, "Download Bootstrap distribution as SVG")
    assert len(downloaded(page, "replicates as CSV").splitlines()) == 100_001
    page.get_by_role("link", name="Restrap").click()
    expect(page.locator("#jobs li").first).to_contain_text("succeeded")


def test_several_files_become_one_table(visit, service):
    page = visit(service)
    expect(page.locator("#examples button")).to_have_count(len(KINDS))
    files = [{"name": f"{n}.csv", "mimeType": "text/csv", "buffer": b"x\n1\n2\n"} for n in "ab"]
    page.get_by_label("Drop files").set_input_files(files)
    expect(page.locator("#columns")).to_contain_text("a.csv and 1 more4 rows, 2 columns")


def test_an_example_starts_from_the_keyboard_and_fits_a_phone(visit, service):
    page = visit(service)
    page.set_viewport_size({"width": 360, "height": 700})
    fits = "document.documentElement.scrollWidth <= innerWidth"
    card = page.get_by_role("button", name="Score predictions")
    card.wait_for()
    assert page.evaluate(fits)
    for _ in range(8):
        if not card.evaluate("card => card === document.activeElement"):
            page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect_drawn(page, "differences")
    assert page.evaluate(fits)


def test_a_dropped_file_that_is_ambiguous_is_settled_with_an_option(visit, service):
    page = visit(service)
    expect(page.locator("#examples button")).to_have_count(len(KINDS))
    files = page.evaluate_handle(
        """text => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([text], "dates.csv"));
            return transfer;
        }""",
        "day,x\n03/04/2024,1\n07/01/2024,2\n05/06/2024,3\n02/09/2024,4\n",
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": files})
    expect(page.locator("#columns")).to_contain_text("date_order")
    expect(field(page, "Date order")).to_be_focused()
    field(page, "Date order").select_option("dmy")
    press(page, "Read the file again")
    expect(page.get_by_role("list", name="Columns")).to_contain_text("daydate")


def test_the_form_builds_nested_specs_and_points_at_a_mistake(visit, service):
    page = visit(service)
    choose_file(page, MOUSE.read_text())
    field(page, "Analysis").select_option(label="Cross-validation")
    field(page, "Target").select_option("days")
    field(page, "Features").select_option("group")
    for _ in range(2):
        press(page, "Add model")
    field(page, "model").first.select_option("tree")
    field(page, "model").last.select_option("ridge")
    field(page, "Alpha").fill("0.1, 10")
    page.get_by_role("button", name="Remove this model").first.click()
    field(page, "Split").select_option("kfold")
    field(page, "Folds").fill("1")
    press(page, "Run")
    expect(page.locator("#spec-trouble")).to_contain_text("folds")
    expect(page.locator(".faulty")).to_have_attribute("data-field", "split")
    spec = shown_spec(page)
    assert spec == {
        "kind": "cross_validation",
        "dataset": spec["dataset"],
        "target": "days",
        "features": ["group"],
        "models": [{"type": "ridge", "alpha": [0.1, 10]}],
        "split": {"method": "kfold", "folds": 1},
    }
    field(page, "Spec as JSON").fill(json.dumps(spec | {"split": {"method": "kfold", "folds": 4}}))
    press(page, "Form")
    expect(field(page, "Folds")).to_have_value("4")
    press(page, "Run")
    expect(page.locator(".sentence")).to_contain_text("predicts days best")


def test_every_example_passes_through_the_form_unchanged(visit, service):
    page = visit(service)
    choose_file(page, MOUSE.read_text())
    press(page, "JSON")
    for name, kind in KINDS.items():
        example = kind.example() | {"seed": 2**63 - 1}
        field(page, "Spec as JSON").fill(json.dumps(example))
        press(page, "Form")
        drawn = page.eval_on_selector_all(
            "#spec-fields [data-field]", "all => all.map(each => each.dataset.field)"
        )
        assert set(drawn) >= set(kind.spec.model_fields) - {"kind", "dataset", "data"}, name
        assert shown_spec(page) == example


def test_hostile_names_stay_text_in_the_page_and_the_curl_line(visit, service, program):
    page = visit(service)
    rows = "".join(f"{n},{n * n % 7},{HOSTILE}{n}\n" for n in range(9))
    choose_file(page, f"{HOSTILE},y,name\n{rows}", name=f"{HOSTILE}.csv")
    expect(page.get_by_role("list", name="Columns")).to_contain_text(HOSTILE)
    field(page, "Analysis").select_option(label="Pursuit components")
    field(page, "Id").select_option("name")
    field(page, "Cost").select_option(label=HOSTILE)
    page.locator("#spec-fields summary").click()
    field(page, "Seed").fill(str(2**63 - 1))
    page.locator('[data-field="labels"]').get_by_role("button").click()
    field(page, "Name").fill("note")
    field(page, "Value").fill(HOSTILE)
    press(page, "Run")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"note: {HOSTILE}")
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


def test_an_unknown_job_is_explained(visit, service):
    expect(visit(service, "/jobs/nothing").get_by_role("alert")).to_contain_text("no job 'nothing'")


@pytest.fixture
def keyed(tmp_path):
    keys = {"RESTRAP_API_KEYS": "ann:anns-long-secret-key,bob:bobs-long-secret-key"}
    with serve(tmp_path, workers=1, environment=keys) as server:
        yield server.ready()


def test_keys_are_asked_for_and_never_shown(visit, keyed, program):
    page = visit(keyed)
    for key in ("wrong", "anns-long-secret-key"):
        field(page, "API key").fill(key)
        page.keyboard.press("Enter")
        if key == "wrong":
            expect(page.get_by_role("dialog")).to_contain_text("not known")
    page.get_by_role("button", name="Jackknife").click()
    expect_drawn(page, "influence")
    assert downloaded(page, "rows as CSV").startswith('"row"')
    assert key not in page.content() + page.url
    assert repeated(page, program, RESTRAP_API_KEY=key)["status"] == "succeeded"
    job = "/v1/jobs/" + page.url.rpartition("/")[2]
    with Api(keyed.url, "bobs-long-secret-key") as bob:
        for path in ("report", "charts", "charts/influence.svg", "spec"):
            assert bob.get(f"{job}/{path}").status_code == 404
            assert keyed.api.get(f"{job}/{path}").status_code == 401
    press(page, "Forget key")
    expect(field(page, "API key")).to_be_visible()


def test_the_api_docs_work_offline(visit, service):
    page = visit(service, "/docs")
    page.get_by_text("/healthz").click()
    press(page, "Try it out")
    press(page, "Execute")
    expect(page.locator(".live-responses-table")).to_contain_text('"ok"')
