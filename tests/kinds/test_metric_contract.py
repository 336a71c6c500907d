import ast
import math
from pathlib import Path

import numpy as np
import pytest
from pydantic import TypeAdapter
from pytest import approx  # noqa: PT013

import restrap
from restrap.analysis.specs import MetricName
from restrap.core.aggregates import metrics
from restrap.core.aggregates.definition import AGGREGATES, METRICS, Constant, Numbers, metric
from restrap.core.aggregates.leaves import Rows
from restrap.errors import InputError

RNG = np.random.default_rng(0)
X, NOISE, BLUR = RNG.normal(size=(3, 400))
TABLE = {"x": X, "y": 2 * X + NOISE, "rough": 2 * X + 2 * BLUR, "fine": 2 * X}
KEY = "profit(1.5)"


@pytest.fixture(autouse=True)
def new_metric():
    """One definition, with a parameter and no bounds."""

    @metric("value", "higher", (-math.inf, math.inf))
    def profit(rows: Rows, truth: Numbers, prediction: Numbers, fine: Constant):
        return rows.mean(truth * prediction - fine * np.abs(truth - prediction))

    yield
    del METRICS["profit"], AGGREGATES["profit"]


def plain(prediction):
    return np.mean(TABLE["y"] * prediction - 1.5 * np.abs(TABLE["y"] - prediction))


def holds(estimate, value):
    return value - 2 < estimate.interval.low < value < estimate.interval.high < value + 2


def test_it_works_in_the_bootstrap():
    spec = {"kind": "bootstrap", "statistics": ["profit(y, fine, 1.5)"], "resamples": 499}
    (found,) = restrap.run(spec, TABLE).estimates
    assert found.value == approx(plain(TABLE["fine"]))
    assert holds(found, found.value)


def test_it_works_in_the_gate():
    spec = {"kind": "score_predictions", "truth": "y", "predictions": ["rough", "fine"]}
    result = restrap.run({**spec, "metrics": [KEY], "margin": {KEY: 0.1}, "resamples": 499}, TABLE)
    (found,) = result.comparisons
    assert result.models[0].scores[KEY].value == approx(plain(TABLE["rough"]))
    assert (found.metric, found.margin, found.verdict) == (KEY, 0.1, "better")
    assert holds(found.difference, plain(TABLE["fine"]) - plain(TABLE["rough"]))
    assert KEY in str(result)


@pytest.mark.parametrize("method", ["kfold", "holdout", "leave_one_out", "bootstrap"])
def test_it_works_in_cross_validation(method):
    spec = {"kind": "cross_validation", "target": "y", "features": ["x"], "metrics": [KEY]}
    result = restrap.run({**spec, "split": {"method": method}}, TABLE)
    assert holds(result.models[1].scores[KEY], plain(TABLE["fine"]))
    assert (result.best, result.comparisons[0].verdict) == ("linear", "better")
    assert KEY in str(result)


def test_it_works_in_stability():
    spec = {"kind": "stability", "target": "y", "features": ["x"], "models": [{"type": "linear"}]}
    result = restrap.run({**spec, "metric": KEY, "track": "score", "resamples": 20}, TABLE)
    (found,) = result.estimates
    assert holds(found, found.value)
    assert found.value == approx(plain(TABLE["fine"]), rel=0.1)  # Fits to half the rows.


@pytest.mark.parametrize(
    ("text", "says"),
    [("profit", r"write `profit\(fine\)`"), ("mse(2)", "just `mse`"), ("profti(2)", "'profit'")],
)
def test_parameters_are_checked(text, says):
    with pytest.raises(InputError, match=says):
        restrap.run({"kind": "cross_validation", "target": "y", "metrics": [text]}, TABLE)


def test_the_schema_tells_of_it():
    assert "profit" in TypeAdapter(MetricName).json_schema()["anyOf"][1]["pattern"]


def test_no_code_outside_its_definition_knows_a_metrics_name():
    root, known = Path(__file__).parents[2], set()
    for path in (each for part in ("src", "app", "worker") for each in (root / part).rglob("*.py")):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if path != Path(metrics.__file__):
            texts = {node.value for node in nodes if isinstance(node, ast.Constant)}
            known |= {name for name in texts if name in METRICS}
    assert known == {"log_loss"}  # It is also scikit-learn's name for a tree's criterion.
