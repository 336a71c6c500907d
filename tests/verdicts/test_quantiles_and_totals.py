"""Statistics whose resamples show too little: far quantiles, moments, totals, short stretches."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import binom

import restrap

SKEWED = {"x": np.random.default_rng(0).lognormal(size=400), "unit": np.arange(400) // 4}


def interval(statistic, table, kind="bootstrap", **more):
    more = more | ({"resamples": 999} if kind == "bootstrap" else {})
    return (
        restrap.run({"kind": kind, "statistics": [statistic]} | more, table).estimates[0].interval
    )


@pytest.mark.parametrize("rows", [100, 367, 368])
@pytest.mark.parametrize(
    ("statistic", "more", "side"),
    [
        ("quantile(x, 0.99) / 1000", {}, "high"),
        ("-quantile(x, 0.99)", {}, "low"),
        ("quantile(x, 0.99)", {"cluster": "unit"}, "high"),
        ("quantile(log(x), 0.01)", {"scheme": "stationary"}, "low"),
        ("quantile(x, 0.99) - median(x)", {"kind": "jackknife"}, "high"),
    ],
)
def test_an_end_is_open_if_the_quantile_may_lie_beyond_every_row(rows, statistic, more, side):
    found = interval(statistic, {name: each[:rows] for name, each in SKEWED.items()}, **more)
    missing = [end for end in ("low", "high") if getattr(found, end) is None]
    assert missing == [side] * bool(binom.cdf(0, rows, 0.01) > 0.025)


@pytest.mark.parametrize("rows", [100, 2000])
def test_a_gate_orders_no_pair_by_a_quantile_that_too_few_rows_bound(rows):
    y, *errors = np.random.default_rng(0).normal(size=(4, rows))
    table = {"y": y} | {name: y + 3**at * errors[at] for at, name in enumerate("abc")}
    metric = {
        "name": "p99",
        "formula": "quantile(abs(prediction - truth), 0.99)",
        "better": "lower",
    }
    spec = {"kind": "score_predictions", "truth": "y", "predictions": [*"abc"], "metrics": [metric]}
    outcome = restrap.compute(spec | {"resamples": 999}, table)
    told = outcome.tables["pairs"]()["verdict"] != "inconclusive"
    assert told.to_list() == [rows > 100] * len(told)
    assert outcome.result.report().sentence


def test_the_jackknife_of_two_medians_of_counts_covers():
    tables = np.random.default_rng(0).poisson(3.6, (60, 2, 100))
    found = [interval("median(a) - median(b)", {"a": a, "b": b}, "jackknife") for a, b in tables]
    assert sum(not each.low <= 0 <= each.high for each in found) <= 3


def test_the_skewness_of_exponential_values_is_covered():
    found = [
        interval("skew(x)", {"x": x}) for x in np.random.default_rng(0).exponential(size=(150, 100))
    ]
    assert sum(not each.low <= 2 <= each.high for each in found) <= 15


def test_a_segments_total_is_as_unsure_as_the_same_total_by_where():
    random = np.random.default_rng(0)
    table = {"x": random.normal(10, 1, 600), "day": random.choice(["a", "b"], 600, p=[0.3, 0.7])}
    spec = {"kind": "bootstrap", "statistics": ["sum(x)", "count()", "sum(x) / count()"]}

    def errors(**more):
        return [each.std_error for each in restrap.run(spec | more, table).estimates[:3]]

    where = "where=day == 'a'"
    wanted = errors(statistics=[f"sum(x, {where})", f"count({where})", f"mean(x, {where})"])
    assert errors(by="day") == pytest.approx(wanted, rel=0.05)
    assert errors(by="day", strata="day")[1] == 0
    table["day"] = np.resize(["a", "b"], 600)
    assert errors(by="day")[1] == 0


def test_a_short_stretch_after_a_change_is_not_taken_for_many_days():
    def is_found(seed, effect):
        after = np.arange(365) >= 351
        x = lfilter([1], [1, -0.7], np.random.default_rng(seed).normal(size=365)) + effect * after
        table = {"date": np.datetime64("2024-01-01") + np.arange(365), "after": after, "x": x}
        statistic = "mean(x, where=after) - mean(x, where=not after)"
        spec = {"kind": "permutation_test", "statistic": statistic, "shuffle": "after"}
        return restrap.run(spec | {"resamples": 399}, table).significant

    assert sum(is_found(seed, 0) for seed in range(100)) <= 7
    assert sum(is_found(seed, 6) for seed in range(20)) >= 14


def test_a_test_can_still_part_two_medians_that_no_interval_bounds():
    table = {"x": np.arange(10) + 100 * (np.arange(10) > 4), "high": np.arange(10) > 4}
    statistic = "median(x, where=high) - median(x, where=not high)"
    spec = {"kind": "permutation_test", "statistic": statistic, "shuffle": "high"}
    assert restrap.run(spec, table).significant
