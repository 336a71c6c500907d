"""A small, seeded part of the calibration study. Widths are held too, so no constant can drift."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import restrap
from benchmarks.calibration.carriers import SETTINGS
from benchmarks.calibration.gate import TIES

TABLES = 250


@pytest.mark.parametrize(
    ("name", "kind", "rows", "width"),
    [
        ("Mean, lognormal", "bootstrap", 30, 2.049),
        ("Mean, lognormal", "jackknife", 30, 1.834),
        ("Mean, 2% not 0", "bootstrap", 2100, 0.04305),
        ("Mean, 2% not 0", "jackknife", 2100, 0.0409),
        ("Mean, 2% not 0, in time", "bootstrap", 2100, 0.04335),
        ("AUC, 12 positives", "jackknife", 2100, 0.2794),
        ("Means, 4 against the rest, sd 3 : 1", "bootstrap", 100, 12.76),
        ("Mean, lognormal(0, 2) weights", "bootstrap", 100, 1.464),
        ("Rate, the same weights", "jackknife", 100, 0.4822),
    ],
)
def test_default_intervals_cover_and_keep_their_width(name, kind, rows, width):
    setting = next(each for each in SETTINGS if each.name == name)
    _, low, high = setting.intervals(kind, rows, TABLES)
    assert np.mean((low <= setting.truth) & (setting.truth <= high)) >= 0.93
    assert np.median(high - low) == approx(width, rel=0.01)


@pytest.mark.parametrize(
    ("name", "metric"), [("12 positives", "roc_auc"), ("lognormal(0, 1.25) errors", "rmse")]
)
def test_equal_models_are_seldom_told_apart_where_few_rows_carry_the_score(name, metric):
    tie = next(each for each in TIES if (each.name, each.metric) == (name, metric))
    assert tie.false_verdicts(5000, 150) <= 0.06


def test_a_long_well_behaved_column_still_gets_the_quick_method():
    x = np.random.default_rng(0).normal(size=(2, 3000))
    spec = {"kind": "bootstrap", "statistics": ["mean(x)", "mean(y)"], "resamples": 199}
    found = restrap.run(spec, {"x": np.sign(x[0]) + x[0], "y": np.exp(x[1])}).estimates
    assert [each.interval.method for each in found] == ["bca", "studentized_envelope"]
