"""A column whose type is in doubt blocks only the jobs that need it as numbers or dates."""

import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import restrap
from restrap.client.uploads import upload_of
from restrap.errors import InputError
from restrap.kinds import catalog
from restrap.tables.outline import Outline
from restrap.tables.reading import read_table

pytestmark = pytest.mark.filterwarnings("ignore:.*serves only as labels")

ROWS = 60
RANDOM = np.random.default_rng(0)
CLEAN = {name: RANDOM.normal(size=ROWS).round(2).tolist() for name in "yab"}
DOUBTED = {
    "codes": ([4, 6] * 29 + [4, "rotary"], "'rotary' in line 61.*`missing`"),
    "amounts": ([*RANDOM.normal(size=59).round(4).tolist(), "error"], "'error' in line 61"),
    "mark": (["1,234", "2.5", "1,5"] * 20, "'1,234' in line 2.*`decimal`"),
    "order": (["03/04/2024", "04/04/2024", "05/04/2024"] * 20, "in line 2.*`date_order`"),
    "dates": ([*(str(date(2024, 1, 1) + timedelta(n)) for n in range(59)), "soon"], "'soon' in"),
}


def saved(columns, path):
    frame = pd.DataFrame(columns)
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    else:
        path.write_text("\n".join(map(json.dumps, frame.to_dict("records"))))
    return path


@pytest.fixture(params=["csv", "jsonl", "reading", "filtered", "pandas", "dict", "upload"])
def source(request, tmp_path):
    """The same columns, through each way in."""

    def uploaded(columns):
        with upload_of(columns) as [(name, file)]:
            file.seek(0)
            (path := tmp_path / name).write_bytes(file.read())
        return path

    def table(columns):
        return read_table(saved(columns, tmp_path / "t.csv")).table

    return {
        "csv": lambda columns: saved(columns, tmp_path / "t.csv"),
        "jsonl": lambda columns: saved(columns, tmp_path / "t.jsonl"),
        "reading": table,
        "filtered": lambda columns: table(columns).lazy().filter(pl.nth(0).is_not_null()),
        "pandas": pd.DataFrame,
        "dict": dict,
        "upload": uploaded,
    }[request.param]


@pytest.fixture(params=DOUBTED, scope="module")
def doubted(request, read):
    cells, message = DOUBTED[request.param]
    return read(pd.DataFrame(CLEAN | {"x": cells}).to_csv(index=False)).table, message


def statistic(formula, **fields):
    return {"kind": "jackknife", "statistics": [formula], **fields}


def gate(**fields):
    return {"kind": "score_predictions", "truth": "y", "predictions": ["p"], **fields}


def model(kind="cross_validation", **fields):
    fields |= {"models": [{"type": "linear"}]} if kind == "stability" else {}
    return {"kind": kind, "target": "y", **fields}


def value(spec, data):
    return restrap.run(spec, data).estimates[0].value


def score(spec, data):
    ((metric, estimate),) = restrap.run(spec, data).models[0].scores.items()
    return metric, estimate.value


def test_a_word_among_digits_is_a_wrong_answer(source):
    truth = list(range(10)) * 30
    data = source({"y": truth, "p": ["[invalid]"] * 10 + truth[10:]})
    assert score(gate(), data) == ("accuracy", pytest.approx(290 / 300))
    for formula in ("accuracy(y, p)", "mean(p == y)", "1 - mean(y != p)"):
        assert value(statistic(formula), data) == pytest.approx(290 / 300)
    with pytest.raises(
        InputError, match=r"Column 'p' holds '\[invalid\]' in (line 2|record 1|row 0)"
    ):
        restrap.run(model(), data)


def test_a_word_among_values_is_no_answer(source):
    data = source({"y": CLEAN["y"], "p": [each + 0.5 for each in CLEAN["y"][:-1]] + ["error"]})
    assert score(gate(), data) == ("rmse", pytest.approx(0.5))


@pytest.mark.parametrize(
    "spec",
    [
        statistic("mean(x)"),
        statistic("coef(y, x)"),
        statistic('mean(x > "4")'),
        statistic("mean(x <= 4)"),
        statistic("mean(year(x))"),
        statistic("mean(y)", prepare={"order_by": "x"}),
        statistic("coef(y, z)", prepare={"derive": {"z": "lag(x)"}}),
        statistic("coef(y, z)", prepare={"derive": {"z": '"4" if a > 0 else x'}}),
        model(),
        model(features=["a", "x"]),
        model(target="x", features=["a"]),
        model(features=["a"], split={"method": "time_series", "time": "x"}),
        model("stability"),
        model("stability", features=["a", "b"], time="x"),
        model("pp_regression"),
        {"kind": "pp_components", "features": ["a", "x"]},
        gate(truth="x", predictions=["a"], metrics=["rmse"]),
    ],
    ids=str,
)
def test_a_job_that_needs_it_settled_is_refused(doubted, spec):
    table, message = doubted
    with pytest.raises(InputError, match=message):
        restrap.run(spec, table)


def test_a_job_that_needs_labels_runs(doubted):
    table, _ = doubted
    first = table["x"][0]
    share = table["x"].to_list().count(first) / ROWS
    assert value(statistic(f'mean(x == "{first}")'), table) == pytest.approx(share)
    assert value(statistic("mean(y)", cluster="x"), table) == pytest.approx(np.mean(CLEAN["y"]))
    for spec in (
        model(features=["a"], independent=True),
        model(split={"method": "kfold", "group": "x", "folds": 2}),
        {"kind": "pp_components", "id": "x"},
    ):
        assert "x" not in catalog.check(catalog.parse_spec(spec), Outline.of(table)).features


@pytest.mark.parametrize(
    ("name", "spec"),
    [
        ("amounts", {"kind": "pp_components"}),
        ("mark", {"kind": "pp_clustering"}),
        ("amounts", gate(truth="x", predictions=["a"])),
        ("mark", gate(predictions=["x"])),
        ("mark", statistic("accuracy(y, x)")),
        ("dates", model(features=["a"])),
        ("dates", model(features=["a"], split={"method": "time_series"})),
        ("order", model("stability", features=["a", "b"])),
    ],
    ids=str,
)
def test_a_default_does_not_pass_over_it(tmp_path, name, spec):
    cells, message = DOUBTED[name]
    with pytest.raises(InputError, match=message):
        restrap.run(spec, saved(CLEAN | {"x": cells}, tmp_path / "t.csv"))


@pytest.mark.parametrize("cells", [["0,5", "1,5"], ["5%", "7%"]])
def test_a_gate_never_takes_a_formatted_number_for_a_word(tmp_path, cells):
    path = saved({"y": CLEAN["y"], "p": cells * 29 + ["0", "error"]}, tmp_path / "t.csv")
    with pytest.raises(InputError, match="'error' in line 61"):
        restrap.run(gate(), path)


def test_classes_may_be_in_doubt(source):
    data = source({"y": DOUBTED["codes"][0], "p": [4, 6] * 30})
    assert score(gate(), data) == ("accuracy", pytest.approx(59 / 60))
    segments = restrap.run({"kind": "bootstrap", "statistics": ["mean(p)"], "by": "y"}, data)
    assert [each.value for each in segments.estimates] == [4, 6, 6]


@pytest.mark.parametrize(
    "spec",
    [
        {"kind": "bootstrap", "statistics": ["mean(y, where=x == 4)"]},
        {"kind": "permutation_test", "statistic": "welch_t(y, x == 4)", "shuffle": "x"},
        {
            "kind": "bootstrap_test",
            "null": "equal_means",
            "column": "y",
            "group": "x",
            "levels": [4, 6],
        },
    ],
    ids=str,
)
def test_its_numbers_name_groups(spec):
    cells = DOUBTED["codes"][0]
    found = restrap.run(spec, {"y": CLEAN["y"], "x": cells})
    clean = restrap.run(spec, {"y": CLEAN["y"], "x": [*cells[:-1], 99]})
    if spec["kind"] == "bootstrap":
        assert found.estimates[0].value == clean.estimates[0].value
    else:
        assert found.p_value == pytest.approx(clean.p_value, abs=0.03)


def test_the_option_text_makes_categories_of_it(read):
    content = "y,x\n" + "".join(f"{n % 7},{x}\n" for n, x in enumerate(DOUBTED["codes"][0]))
    outline = Outline.of(read(content, text=["x"]).table)
    assert catalog.check(catalog.parse_spec(model()), outline).features == ["x"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1.5, 2, 2**53 + 1], "'x' holds 9007199254740993 in row 2"),
        ([1, "two", 3.5], "'x' holds 'two' in row 1"),
        ([1, 2, True], "'x' holds True in row 2"),
    ],
)
def test_inline_data_may_mix_types(cells, message):
    data = {"x": cells, "y": [1, 2, 6]}
    assert value(statistic("mean(y)"), data) == 3
    with pytest.raises(InputError, match=message):
        restrap.run(statistic("mean(x)"), data)


def test_a_word_does_not_hide_a_row_of_totals(columns):
    content = "t,a,b\n1,1,10\n2,2,20\n3,4,40\n4,8,80\n5,3,5\n6,5,6\nAll,23,161\n"
    assert columns(content)["a"] == [1, 2, 4, 8, 3, 5]


def test_nines_with_three_decimals_are_in_doubt(doubt):
    assert "'-999.999' in line 3" in doubt("x\n12\n-999.999\n15\n11\n")
