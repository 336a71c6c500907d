"""Making a job on the home page, in headless Chromium, on a real service."""

import json
import re
from pathlib import Path

from playwright.sync_api import expect

from restrap.kinds.catalog import KINDS
from tests.dashboard.steps import (
    ask,
    choose_files,
    expect_rows,
    field,
    follow,
    go_back,
    job_of,
    more_options,
    press,
    shown_spec,
)

HERE = Path(__file__).parent
MOUSE = {"mouse.csv": (HERE.parents[1] / "examples" / "mouse.csv").read_text()}


def values_of(schema, schemas, seen):
    """A value for each branch of a schema, and for each branch of each field inside it."""
    if reference := schema.get("$ref"):
        if reference not in seen:
            seen.add(reference)
            yield from values_of(schemas[reference.rpartition("/")[2]], schemas, seen)
    elif members := schema.get("anyOf") or schema.get("oneOf"):
        for member in members:
            # As a field's whole value, null differs from no value only if the default does.
            if member.get("type") != "null" or schema.get("default") is not None:
                yield from values_of(member, schemas, seen)
    elif properties := schema.get("properties"):
        words = {name: properties[name] for name in ("method", "type") if name in properties}
        tag = {name: each.get("const") or each["enum"][0] for name, each in words.items()}
        each = {name: list(values_of(inner, schemas, seen)) for name, inner in properties.items()}
        for n in range(max(map(len, each.values()))):
            yield tag | {name: values[n] for name, values in each.items() if n < len(values)}
    elif schema.get("type") == "array":
        items = schema["items"] | {"default": "any"}
        yield from ([value] for value in values_of(items, schemas, seen))
    elif schema.get("type") == "object":
        inner = schema["additionalProperties"]
        yield from ({"key": v} for v in values_of({} if inner is True else inner, schemas, seen))
    else:
        yield from plain_values_of(schema)


def plain_values_of(schema):
    if "const" in schema or "enum" in schema:
        return schema.get("enum") or [schema["const"]]
    if called := re.match(r"\^\(([\w|]+)\)\\\(", schema.get("pattern", "")):
        return [f"{name}(0.5)" for name in called[1].split("|")]
    flag = schema.get("default") is not True
    plain = {"null": None, "boolean": flag, "integer": 7, "number": 0.25, "string": "b"}
    return [plain[schema["type"]]] if "type" in schema else [flag, 7, "b"]


def shortest(value):
    """A list of one is its item, and a record with only its tag is that word."""
    if isinstance(value, list):
        return shortest(value[0]) if len(value) == 1 else list(map(shortest, value))
    if isinstance(value, dict) and list(value) in (["method"], ["type"]):
        return next(iter(value.values()))
    return {k: shortest(v) for k, v in value.items()} if isinstance(value, dict) else value


def test_every_field_of_every_kind_can_be_filled_in_without_json(visit, service):
    schemas = service.api.get("/openapi.json").json()["components"]["schemas"]
    fields = {
        json.dumps(schema): schema
        for kind in KINDS.values()
        for name, schema in schemas[kind.spec.__name__]["properties"].items()
        if name not in ("kind", "dataset", "data")
    }
    seen = set()
    cases = [(each, value) for each in fields.values() for value in values_of(each, schemas, seen)]
    page = visit(service, "/datasets")
    given = map(json.loads, page.evaluate((HERE / "fill_in.js").read_text(), json.dumps(cases)))
    wanted = [value for _, value in cases]
    assert {"PluginModel", "MetricFormula"} < {each.rpartition("/")[2] for each in seen}
    assert [(a, b) for a, b in zip(wanted, given, strict=True) if shortest(a) != shortest(b)] == []


def test_every_example_passes_through_the_form_unchanged(visit, service):
    page = visit(service)
    expect(page.locator("#examples button")).to_have_count(len(KINDS))
    examples = [kind.example() | {"seed": 2**63 - 1} for kind in KINDS.values()]
    trips = page.evaluate(
        """texts => texts.map((text) => {
            const byId = (id) => document.getElementById(id);
            byId("as-json").click();
            byId("spec-json").value = text;
            byId("spec-json").dispatchEvent(new Event("input"));
            byId("as-form").click();
            const drawn = [...byId("spec-fields").querySelectorAll("[data-field]")];
            byId("as-json").click();
            return [drawn.map((each) => each.dataset.field), byId("spec-json").value];
        })""",
        list(map(json.dumps, examples)),
    )
    for kind, example, (drawn, text) in zip(KINDS.values(), examples, trips, strict=True):
        assert set(drawn) >= set(kind.spec.model_fields) - {"kind", "dataset", "data"}
        assert json.loads(text) == example


def test_nested_specs_are_built_and_a_mistake_is_shown_at_its_field(visit, service):
    page = visit(service)
    choose_files(page, MOUSE)
    ask(page, "Which model should I train?")
    field(page, "Column to predict").select_option("days")
    for model in ("knn", "ridge", "tree"):
        field(page, "Models").select_option(model)
    press(page, "Remove knn")
    field(page, "Alpha").fill("1,5")
    field(page, "Alpha 2").fill("-10")
    field(page, "Max features").evaluate("box => box.closest('details').open = true")
    field(page, "Max features").fill("1.0")
    press(page, "Run")
    expect(page.locator('.faulty[data-field="alpha"] .fault')).to_contain_text("Should be greater")
    expect(field(page, "Alpha 2")).to_be_focused()

    field(page, "Alpha 2").fill("1,000")
    assert "one number" in field(page, "Alpha 2").evaluate("box => box.validationMessage")
    field(page, "Alpha 2").fill("")
    field(page, "Models").select_option("plugin")
    page.locator('[data-field="params"]').get_by_role("button").click()
    field(page.locator(".pair"), "Name").fill("rate")
    field(page, "Value").fill("0,5")
    ridge, tree, plugin = (spec := shown_spec(page))["models"]
    assert plugin["params"] == {"rate": 0.5}
    assert ridge == {"type": "ridge", "alpha": 1.5}
    assert repr(tree["max_features"]) == "1.0"  # All the columns, where 1 is one of them.

    field(page, "Spec as JSON").fill("{")
    press(page, "Form")
    press(page, "Discard the JSON")
    assert shown_spec(page) == spec
    field(page, "Spec as JSON").fill(json.dumps(spec | {"sede": 1, "models": [ridge]}))
    press(page, "Form")
    press(page, "Remove sede")
    press(page, "Run")
    assert job_of(page, service.api)["spec"]["models"][0]["alpha"] == 1.5


def test_a_reading_is_checked_by_its_rows_and_a_comma_splits_no_value(visit, service):
    page = visit(service)
    expect(page.locator("#examples button")).to_have_count(len(KINDS))
    files = page.evaluate_handle(
        """text => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([text], "marks.csv"));
            return transfer;
        }""",
        "Net price;n\n1,234;1\n2,500;2\n-99,500;9\n",
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": files})
    expect(field(page, "Decimal")).to_be_focused()
    field(page, "Decimal").select_option(".")
    press(page, "Read again")
    expect_rows(page, ["1234", "1", "2500", "2", "-99500", "9"])
    field(page, "Decimal").select_option(",")
    field(page, "Missing").fill("-99,500")
    field(page, "Header row").fill("-1")
    press(page, "Read again")
    expect(page.locator('[data-field="header_row"] .fault')).to_have_text(re.compile("^Should"))
    field(page, "Header row").fill("")
    press(page, "Read again")
    expect_rows(page, ["1.234", "1", "2.5", "2", "missing", "9"])

    ask(page, "How sure is this number?")
    page.get_by_text("Functions and columns").first.click()
    press(page, "Insert mean(x)")
    press(page, "Insert Net price")
    expect(field(page, "statistic")).to_have_value('mean(col("Net price"))')
    press(page, "Run")
    expect(page.locator(".sentence")).to_contain_text("1.867")


def test_several_files_are_stacked_or_joined(visit, service):
    page = visit(service)
    choose_files(page, {"old.csv": "id,p\na,1\nb,2\n", "new.csv": "id,p\nb,4\na,3\n"})
    expect(page.locator(".table-name")).to_contain_text("4 rows, 3 columns")
    field(page, "Combine the 2 files").select_option("Side by side, matched on id")
    expect_rows(page, ["a", "1", "3", "b", "2", "4"])
    ask(page, "Is the new model better?")
    field(page, "Predictions").select_option("(all columns)")
    press(page, "Remove id")
    assert shown_spec(page)["predictions"] == ["old.p", "new.p"]
    press(page, "Form")
    ask(page, "Would my findings hold on other data?")
    more_options(page)
    field(page, "Time").select_option("id")
    field(page, "None: []").check()
    assert shown_spec(page)["time"] == []


def test_there_is_one_table_and_no_work_is_lost_or_doubled(visit, service):
    page = visit(service)
    first = service.api.upload({"x": [11, 12, 14]})
    page.get_by_text("Use a dataset that you uploaded").click()
    page.locator("#datasets .item").first.click()
    expect_rows(page, ["11", "12", "14"])
    ask(page, "Which rows sway this number?")
    field(page, "statistic").fill("sd(x)")
    page.reload()
    expect(field(page, "statistic")).to_have_value("sd(x)")
    assert shown_spec(page)["dataset"] == first

    json_view = field(page, "Spec as JSON")
    unfinished = json_view.input_value().replace("sd(x)", "mean(x)")[:-1]
    json_view.fill(unfinished)
    choose_files(page, {"second.csv": "x\n21\n22\n26\n"})
    page.reload()
    expect_rows(page, ["21", "22", "26"])
    second = re.search(r"dataset=(\w+)", page.url)[1]
    expect(json_view).to_have_value(unfinished.replace(first, second))
    json_view.fill(unfinished.replace(first, "ds_none") + "}")
    expect(page.locator("#table-status")).to_contain_text("There is no dataset 'ds_none'.")
    expect_rows(page, [])
    json_view.fill(unfinished + "}")
    expect_rows(page, ["11", "12", "14"])

    page.evaluate("run.click(); run.click()")
    assert job_of(page, service.api)["spec"]["statistics"] == ["mean(x)"]
    assert len(service.api.get(f"/v1/jobs?dataset={first}").json()["items"]) == 1
    go_back(page, until="document.querySelector('table.read')")
    page.evaluate("run.click()")
    expect(page.locator(".sentence")).to_be_visible()
    assert len(service.api.get(f"/v1/jobs?dataset={first}").json()["items"]) == 2


def test_an_edited_example_takes_its_title_from_the_job(visit, service):
    page = visit(service, f"/jobs/{service.api.submit(KINDS['bootstrap'].example())}")
    follow(page, "Edit and run again")
    choose_files(page, {"cars.csv": "mpg\n18\n15\n36\n24\n31\n"})
    field(page, "statistic").fill("mean(mpg)")
    press(page, "Remove group")
    more_options(page)
    field(page, "Resamples").fill("200")
    press(page, "Run")
    assert job_of(page, service.api)["labels"] == {}
    expect(page.get_by_role("heading", level=1)).to_have_text("mean(mpg) · cars.csv")
