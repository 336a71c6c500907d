"""Outcomes that a table lacks though they could well happen, and that would move a score far."""

import math

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from sklearn import metrics

import restrap
from benchmarks.calibration.real_forecasts import FORECASTS

ROWS = 200
SHARE = 1 - 0.025 ** (1 / ROWS)  # The most that an outcome can take, if no row shows it.
GATE = {"kind": "score_predictions", "truth": "y", "resamples": 999}


def _estimate(formula, table, kind="bootstrap"):
    return restrap.run({"kind": kind, "statistics": [formula]}, table).estimates[0]


def _votes():
    """A model that is never wrong where it is certain, and one that is never certain."""
    y, sure = np.arange(ROWS) % 2 == 0, np.arange(ROWS) < 60
    hedged = np.where(y ^ (np.arange(ROWS) % 7 == 0), 0.7, 0.3)
    return {"y": y, "hedged": hedged, "sure": np.where(sure, y, hedged), "coin": 0.5 + 0 * hedged}


@pytest.mark.parametrize("kind", ["bootstrap", "jackknife"])
def test_log_loss_has_room_for_a_certain_row_to_be_wrong(kind):
    found = _estimate("log_loss(y, sure)", _votes(), kind)
    assert found.interval.high - found.value == approx(SHARE * -math.log(2**-52), rel=0.1)
    assert found.value - found.interval.low < 2.5 * found.std_error
    hedged = _estimate("log_loss(y, hedged)", _votes(), kind)
    assert hedged.interval.high - hedged.value < 3 * hedged.std_error


def test_rows_outside_where_give_no_room():
    table = _votes() | {"row": np.arange(ROWS)}
    found = _estimate("log_loss(y, sure, where=row >= 60)", table)
    assert found.interval.high - found.value < 3 * found.std_error


def test_certainty_is_not_called_better_against_the_baseline_or_in_any_pair():
    spec = GATE | {"metrics": ["log_loss"], "predictions": ["hedged", "sure"]}
    assert restrap.run(spec, _votes()).comparisons[0].verdict == "inconclusive"
    outcome = restrap.compute(spec | {"predictions": ["coin", "hedged", "sure"]}, _votes())
    pair = outcome.tables["pairs"]().filter(model="sure", baseline="hedged")
    assert pair["verdict"].to_list() == ["inconclusive"]


@pytest.mark.parametrize(("classes", "wholly_wrong"), [(2, 1), (3, 2)])
def test_brier_near_0_has_room_for_rows_that_are_wholly_wrong(classes, wholly_wrong):
    y = np.arange(ROWS) % classes
    near = np.abs(np.eye(classes)[y] - np.linspace(0, 1e-4, ROWS)[:, None])
    table = {"y": y} | {f"p{at}": each for at, each in enumerate(near.T / near.sum(axis=1))}
    found = _estimate("brier(y, p1)" if classes == 2 else "brier(y, p0, p1, p2)", table)
    assert found.interval.high == approx(wholly_wrong * SHARE, rel=0.01)


@pytest.mark.parametrize(
    ("metric", "scorer"),
    [
        ("mcc", metrics.matthews_corrcoef),
        ("kappa", metrics.cohen_kappa_score),
        ("balanced_accuracy", metrics.balanced_accuracy_score),
    ],
)
def test_a_model_with_no_hits_on_ten_rows_may_yet_beat_one_that_never_tries(metric, scorer):
    row = np.arange(ROWS)
    table = {"y": row < 10, "never": row < 0, "tries": row >= 185}
    spec = GATE | {"metrics": [metric], "predictions": ["never", "tries"]}
    result = restrap.run(spec, table)
    assert result.comparisons[0].verdict == "inconclusive"
    with_three_hits = scorer(table["y"], table["tries"] | (row < 3))
    assert result.models[1].scores[metric].interval.high > with_three_hits - 0.01


@pytest.mark.parametrize("name", ["HI: `whi`", "rwm5yr"])
def test_real_classifiers_that_are_too_sure_are_covered(name):
    truth, found = next(it for it in FORECASTS if it.name.startswith(name)).comparisons(150, 100)
    ends = [each.difference.interval for each in found]
    assert np.mean([each.low <= truth <= each.high for each in ends]) >= 0.93


def _confident(rows):
    random = np.random.default_rng(0)
    odds = 6 * random.normal(size=rows)
    true, noisy = 1 / (1 + np.exp([-odds, random.normal(size=rows) - odds]))
    return {"y": random.random(rows) < true, "true": true, "noisy": noisy, "copy": noisy}


def test_rows_that_both_models_are_sure_of_do_not_hide_a_gain():
    spec = GATE | {
        "metrics": ["log_loss"],
        "predictions": ["noisy", "true", "copy"],
        "margin": 0.01,
    }
    table = _confident(2000) | {"site": np.arange(2000) % 30}
    for fields in ({}, {"cluster": "site"}):
        found = restrap.run(spec | fields, table).comparisons
        assert [each.verdict for each in found] == ["better", "non_inferior"]


def test_a_long_table_keeps_its_room():
    table = {name: np.tile(column, 100) for name, column in _votes().items()}
    table["sure"] = table["sure"] * (1 - 1e-9 * np.random.default_rng(0).random(100 * ROWS))
    found = _estimate("log_loss(y, sure)", table)
    assert found.interval.high - found.value > 3.69 * 30 / (100 * ROWS)
