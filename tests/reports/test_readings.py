"""What the sentences claim, and the charts that the examples do not reach."""

import datetime
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import restrap
from restrap.kinds.catalog import KINDS
from restrap.records import Histogram
from restrap.reports import by_name, plots, wording
from restrap.reports.vega import Heading
from tests.reports.cases import FLAWED, countries
from tests.reports.drawing import marks, texts
from tests.reports.truth import check_truthful

RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(2, 120))
TABLE = {"x": X, "noise": NOISE, "y": 3 * X + RANDOM.normal(size=120)}


def example(kind, **changes):
    return restrap.run(KINDS[kind].example() | changes).report()


def test_a_large_p_value_is_not_called_no_effect():
    assert "(p = 0.141)" in (sentence := example("permutation_test").sentence)
    assert "neither show an effect nor rule one out" in sentence


@pytest.mark.parametrize(
    ("spec", "said", "groups"),
    [
        (
            {"kind": "permutation_test", "statistic": "welch_t(a, g == 'new')", "shuffle": "g"},
            "Comparing a by g (old and new),",
            [("old", 3, 2.0), ("new", 3, 6.0)],
        ),
        (
            {"kind": "bootstrap_test", "null": "equal_means", "column": "a", "group": "g"}
            | {"levels": ["new", "old"], "counts": "n"},
            "Comparing a by g (old and new),",
            [("old", 4, 1.75), ("new", 3, 6.0)],
        ),
        (
            {"kind": "permutation_test", "statistic": "mean(a - b)", "swap": ["a", "b"]},
            "Comparing a and b in pairs,",
            [("a", 6, 4.0), ("b", 6, 2.5)],
        ),
        (
            {"kind": "bootstrap_test", "null": "mean", "column": "a", "value": 1.5},
            "Comparing the mean of a with 1.5,",
            [("a", 6, 4.0)],
        ),
        (
            {"kind": "permutation_test", "statistic": "corr(a, b)", "shuffle": "b"},
            "For corr(a, b),",
            [],
        ),
    ],
)
def test_a_test_names_what_it_compares(spec, said, groups):
    table = {"g": ["old"] * 3 + ["new"] * 3, "a": [1, 2, 3, 4, 6, 8], "b": [0, 3, 1, 5, 2, 4]}
    report = restrap.run(spec | {"resamples": 99}, table | {"n": [2, 1, 1, 1, 1, 1]}).report()
    assert report.sentence.startswith(said)
    assert [row for it in report.tables[1:] for row in it.frame().rows()] == groups


@pytest.mark.parametrize("values", [[0.00019], [0.000188, 0.000192], [0.00019, 0.00019001]])
def test_an_axis_has_the_digits_of_small_values(values):
    counted = Histogram.of(np.array(values))
    chart = plots.histogram(Heading("Title", "Caption"), counted, ("x", "y"), mark=0.00019)
    ticks = [float(each) for each in texts(chart)[: texts(chart).index("x")]]
    assert ticks == pytest.approx([0.00019] * max(len(set(ticks)), 1), rel=0.02)


def test_every_statistic_has_a_chart():
    statistics = [f"quantile(x, 0.{tenth})" for tenth in range(1, 9)]
    report = restrap.run(
        {"kind": "bootstrap", "statistics": statistics, "resamples": 99}, TABLE
    ).report()
    assert statistics[-1] in report.charts["distribution_8"]["description"]


def test_a_small_p_value_rejects_unless_too_few_resamples_leave_it_open():
    spec = {"kind": "permutation_test", "statistic": "corr(x, y)", "shuffle": "y"}
    assert "rejected" in restrap.run(spec, TABLE).report().sentence
    assert "borderline" in restrap.run(spec | {"resamples": 39}, TABLE).report().sentence


@pytest.mark.parametrize(
    ("predictions", "said"),
    [
        (["noise", "fit"], "fit is better than noise"),
        (["fit", "noise"], "noise is worse than fit"),
        (["noise", "mirror"], "mirror is not shown to be either better or worse than noise"),
        (
            ["noise", "fit", "mirror"],
            "mirror is not shown to be either better or worse than noise; fit is better.",
        ),
        (["fit"], "The estimate of rmse of fit is"),
    ],
)
def test_a_release_gate_says_its_verdict(predictions, said):
    spec = {"kind": "score_predictions", "truth": "y", "predictions": predictions, "resamples": 999}
    assert said in restrap.run(spec, TABLE | {"fit": 3 * X, "mirror": -NOISE}).report().sentence


def test_a_best_model_that_loses_on_another_metric_is_not_simply_recommended():
    size = {"name": "size", "formula": "mean(abs(prediction))", "better": "lower"}
    spec = {"kind": "cross_validation", "target": "y", "metrics": ["mse", size]}
    report = restrap.run(
        spec | {"models": [{"type": "baseline"}, {"type": "linear"}]}, TABLE
    ).report()
    assert "But on size, linear is worse than baseline." in report.sentence
    assert report.advice == "If mse is what matters, use linear."


def test_a_cross_validation_shows_its_repeats_residuals_importance_and_new_rows():
    models, split = [{"type": "knn", "n_neighbors": [1, 5, 25]}], {"method": "kfold", "repeats": 3}
    spec = {"kind": "cross_validation", "target": "y", "models": models, "split": split}
    table = TABLE | {"y": [*TABLE["y"][:-7], *[None] * 7]}
    result = restrap.run(spec | {"importance": True}, table)
    report = result.report()
    check_truthful(result)

    def drawn(chart):
        return [(row["x"], row["y"]) for row in report.charts[chart]["layer"][-1]["data"]["values"]]

    repeats = [
        (it.params["n_neighbors"], each) for it in result.models for each in it.repeat_scores
    ]
    assert (sorted(drawn("repeats")), len(repeats)) == (sorted(repeats), 9)
    assert sorted(x + y for x, y in drawn("residuals")) == pytest.approx(sorted(table["y"][:-7]))
    assert report.table("importance")["Feature"].to_list() == ["x", "noise"]
    assert marks(report.charts["importance"])
    assert wording.value(result.best_score) in report.sentence
    assert "7 rows with no target" in " ".join(report.notes)


def test_a_lone_models_worst_segment_comes_first():
    spec = {"kind": "score_predictions", "truth": "y", "predictions": [FLAWED], "by": "country"}
    report = restrap.run(spec | {"resamples": 99, "independent": True}, countries()).report()
    assert report.sentence.endswith("in country=land 19.")
    assert report.tables[0].rows[0][0] == "country=land 19"


def test_a_best_model_is_called_clearly_best_only_if_it_is():
    spec = {"kind": "cross_validation", "target": "y"}
    assert "clearly beats" in restrap.run(spec, TABLE).report().sentence
    models = [{"type": "linear"}, {"type": "ridge", "alpha": [1e-4, 1e-2, 1]}]
    report = restrap.run(spec | {"models": models, "permutations": 19}, TABLE).report()
    assert "cannot tell it from" in report.sentence
    assert "alpha" in texts(report.charts["complexity"])
    assert marks(report.charts["null_distribution"])


@pytest.mark.parametrize("dated", [True, False])
def test_folds_are_drawn_over_time(dated):
    days = [datetime.date(2020, 1, 1) + datetime.timedelta(10 * n) for n in range(120)]
    split = {"method": "time_series", "time": "day", "folds": 4}
    table = TABLE | {"day": days if dated else list(range(1901, 2021))}
    report = restrap.run(
        {"kind": "cross_validation", "target": "y", "split": split}, table
    ).report()
    assert {"Trained on", "Tested on", "2021" if dated else "1960"} <= set(
        texts(report.charts["folds"])
    )
    assert marks(report.charts["fold_scores"])


@pytest.mark.parametrize(
    ("track", "said"),
    [
        ("coefficients", "keep"),
        ("importance", "important"),
        ("predictions", "standard deviation"),
        ("score", "held-out mse"),
    ],
)
def test_each_stability_track_has_its_own_sentence(track, said):
    report = example("stability", track=track, models=[{"type": "linear"}], resamples=10)
    assert said in report.sentence
    assert marks(report.charts["estimates"])


def test_a_stability_test_is_told_and_drawn():
    report = example("stability", null="shuffle", resamples=5, keep=2)
    assert "predict better than on null data" in report.sentence
    assert marks(report.charts["null_distribution"])


def test_hundreds_of_estimates_are_cut_to_their_extremes():
    spec = {"kind": "bootstrap", "statistics": ["mean(x)"], "by": "shop", "resamples": 99}
    x = np.random.default_rng(1).normal(size=3000)
    report = restrap.run(spec, {"x": x, "shop": [*range(300)] * 10}).report()
    means = x.reshape(10, 300).mean(axis=0)
    ends = [f"shop={means.argmax()}", f"shop={means.argmin()}"]
    assert all(end in report.sentence for end in ends)
    assert report.tables[0].title.endswith("(the first 50 of 300)")
    assert [report.tables[0].rows[at][0] for at in (0, 9)] == ends
    assert "30 highest and lowest of 300" in report.charts["estimates"]["description"]
    assert set(ends) <= set(texts(report.charts["estimates"]))
    assert sorted(report.table("estimates")["Estimate"]) == pytest.approx(sorted(means))
    assert len(report.charts) == 13


@pytest.mark.parametrize("by", [None, "shop"])
@pytest.mark.parametrize("others", [[], ["coef(y, b)"]])
def test_a_regression_is_told_by_a_slope_and_not_by_its_intercept(by, others):
    table = dict(zip("yabc", np.random.default_rng(0).normal(size=(4, 60)), strict=True))
    spec = {"kind": "bootstrap", "statistics": ["coef(y, a, b, c)", *others], "resamples": 99}
    said = restrap.run(spec | {"by": by}, table | {"shop": [1, 2, 3] * 20}).report().sentence
    assert re.search(r"\ba\W* (is|runs from) ", said), said


def test_constant_and_undefined_statistics_are_reported():
    spec = {"kind": "bootstrap", "statistics": ["mean(x)", "corr(x, x)"], "resamples": 99}
    report = restrap.run(spec, {"x": [2] * 9}).report()
    assert report.sentence.endswith("corr(x, x) is undefined.")
    assert report.warnings
    assert marks(report.charts["distribution"])
    assert "distribution_2" not in report.charts


@pytest.mark.parametrize("values", [(1e-310, 5e-310), (-1.7e308, 1.0, 1.7e308)])
def test_values_at_the_limits_of_a_double_do_not_break_a_chart(values):
    items = [by_name.Named(place, value) for place, value in enumerate(values)]
    assert marks(by_name.intervals(Heading("Title", "Caption"), items, "Value"))


@given(st.floats(-1e300, 1e300, allow_subnormal=False))
def test_a_number_keeps_four_digits(value):
    assert float(wording.number(value).replace(",", "")) == pytest.approx(value, rel=5.1e-4, abs=0)


def test_a_narrow_interval_keeps_its_ends_apart():
    result = restrap.run({"kind": "jackknife", "statistics": ["mean(x)"]}, {"x": 1e6 + X / 100})
    interval = result.estimates[0].interval
    low, high = (float(end.replace(",", "")) for end in wording.ends(interval).split(" to "))
    assert high - low == pytest.approx(interval.high - interval.low, rel=0.1)


def test_the_api_and_the_reports_load_neither_the_models_nor_the_renderer():
    modules = ", ".join(f"restrap.kinds.{kind}.report" for kind in KINDS)
    heavy = "{'numba', 'sklearn', 'scipy.stats', 'vl_convert'}"
    code = f"import sys, restrap_api.app, {modules}; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
