from itertools import product

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

import restrap
from restrap.errors import InputError, LimitError

RNG = np.random.default_rng(0)
SKEWED = RNG.exponential(size=40)


def bootstrap(data, *statistics, run=restrap.run, **fields):
    return run({"kind": "bootstrap", "statistics": statistics, **fields}, data)


def ends(result, place=0):
    interval = result.estimates[place].interval
    return [interval.low, interval.high]


def codes(result):
    return {warning.code for warning in result.warnings}


@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
def test_classic_intervals_match_scipy_on_the_same_replicates(method):
    spec = {"kind": "bootstrap", "statistics": ["var(x)"], "interval": method, "resamples": 99_999}
    outcome = restrap.compute(spec, {"x": SKEWED})
    drawn = stats.bootstrap((SKEWED,), np.var, n_resamples=2, method="basic", rng=0)
    drawn.bootstrap_distribution = outcome.tables["replicates"]()["var(x)"].to_numpy()
    expected = stats.bootstrap(
        (SKEWED,),
        lambda x, axis: x.var(axis, ddof=1),
        n_resamples=0,
        bootstrap_result=drawn,
        method=method,
    )
    assert ends(outcome.result) == approx(list(expected.confidence_interval), rel=2e-3)
    assert outcome.result.estimates[0].std_error == approx(expected.standard_error)


def test_studentized_matches_a_plain_bootstrap_t():
    draws = np.random.default_rng(1).choice(SKEWED, (100_000, 40))
    t = (draws.mean(axis=1) - SKEWED.mean()) / stats.sem(draws, axis=1)
    expected = SKEWED.mean() - np.quantile(t, [0.975, 0.025]) * stats.sem(SKEWED)
    result = bootstrap({"x": SKEWED}, "mean(x)", interval="studentized", resamples=100_000)
    assert ends(result) == approx(expected, rel=0.005)


@pytest.mark.parametrize("formula", ["median(x)", "iqr(x)", "quantile(x, 0.3, where=x != 4)"])
def test_the_quantile_shortcut_has_the_distribution_of_all_resamples(formula):
    x = np.array([1.0, 2, 4, 8, 16, 32])
    every = np.array(list(product(x, repeat=6)))
    if "where" in formula:
        every = np.where(every == 4, np.nan, every)[(every != 4).any(axis=1)]
        expected = np.array([np.quantile(row[~np.isnan(row)], 0.3) for row in every[::7]])
    else:
        expected = np.median(every, axis=1) if "median" in formula else stats.iqr(every, axis=1)
    found = bootstrap({"x": x}, formula, resamples=200_000).estimates[0]
    assert found.std_error == approx(expected.std(), rel=0.02)
    assert found.value + found.bias == approx(expected.mean(), rel=0.02)


def test_an_undefined_method_falls_back_by_name(served):
    data = {"x": [1, 2, 2, 3, 3, 3, 3, 4, 4, 5, 9]}
    result = bootstrap(data, "median(x)", interval="bca", run=served)
    assert (result.estimates[0].interval.method, ends(result)) == ("order_statistics", [2, 5])
    assert "interval_fallback" in codes(result)


@pytest.mark.parametrize("interval", ["auto", "percentile"])
def test_thirty_right_of_thirty_is_not_certainty(served, interval):
    data = {"y": [0, 1] * 15, "p": [0, 1] * 15}
    formulas = "accuracy(y, p)", "100 * mean(y == p)", "roc_auc(y, p)"
    result = bootstrap(data, *formulas, interval=interval, run=served)
    assert ends(result) == approx([0.884, 1], abs=5e-4)
    assert ends(result, 1) == approx([88.4, 100], abs=0.05)
    assert ends(result, 2) == approx([0.025 ** (1 / 15), 1])


def test_a_rate_at_its_bound_still_widens_a_difference():
    data = {"ok": [1] * 20, "new": [True, False] * 10}
    low, high = ends(bootstrap(data, "mean(ok, where=new) - mean(ok, where=not new)"))
    assert (low, high) == approx((-0.3085, 0.3085), abs=1e-4)


def test_acceleration_of_a_long_skewed_column():
    spec = {"kind": "bootstrap", "statistics": ["mean(x)"], "interval": "bca"}
    x = (np.arange(2000) % 97) ** 2
    outcome = restrap.compute(spec, {"x": x})
    replicates = outcome.tables["replicates"]().to_series().to_numpy()
    bias = stats.norm.ppf((replicates < x.mean()).mean())
    z = bias + stats.norm.ppf([0.025, 0.975])
    levels = stats.norm.cdf(bias + z / (1 - 0.00253623 * z))
    assert ends(outcome.result) == approx(np.quantile(replicates, levels, method="weibull"), 1e-6)


def test_auc_with_two_positives(served):
    data = {"y": [i in (11, 18) for i in range(20)], "score": [i / 20 for i in range(20)]}
    result = bootstrap(data, "roc_auc(y, score)", run=served)
    low, high = ends(result)
    assert 0 <= low < result.estimates[0].value == approx(7 / 9)
    assert 7 / 9 < high <= 1
    assert any("only 2 positive rows" in warning.message for warning in result.warnings)


def test_too_few_rows_leave_a_far_quantile_unbounded():
    result = bootstrap({"x": SKEWED}, "quantile(x, 0.99)")
    assert ends(result)[1] is None
    assert "unbounded" in codes(result)


def test_an_undefined_statistic_is_null_with_a_warning():
    result = bootstrap({"x": [0.1] * 6, "y": range(6)}, "corr(x, y)", "mean(x)")
    assert (result.estimates[0].value, ends(result), ends(result, 1)) == (
        None,
        [None] * 2,
        [0.1] * 2,
    )
    assert codes(result) == {"undefined", "no_variation"}


def test_auto_resamples_stop_at_the_stated_error_and_it_is_honest():
    results = [bootstrap({"x": SKEWED}, "mean(x)", resamples="auto", seed=s) for s in range(20)]
    stated = [result.estimates[0].monte_carlo_error for result in results]
    assert max(stated) <= 0.02 * max(result.estimates[0].std_error for result in results)
    assert 0.5 < np.std([ends(result) for result in results], axis=0).max() / np.mean(stated) < 1.5


def test_convergence_ends_at_the_result():
    found = bootstrap({"x": SKEWED}, "mean(x)").estimates[0]
    last = found.convergence[-1]
    assert (last.resamples, last.low, last.std_error) == (9999, found.interval.low, found.std_error)
    assert sum(found.histogram.counts) == 9999


@pytest.mark.parametrize(
    ("fields", "error", "says"),
    [
        (
            {"scheme": {"method": "moving_block", "block_length": 40}},
            InputError,
            "half of that: 20",
        ),
        ({"cluster": "one"}, InputError, "only one cluster"),
        ({"strata": "x"}, InputError, "Every stratum has only one row"),
        ({"counts": "x"}, InputError, "counts are whole numbers"),
        ({"cluster": "one", "strata": "two"}, InputError, "more than one stratum"),
        ({"scheme": "residual"}, InputError, "applies only to `coef"),
        ({"scheme": {"method": "stationery"}}, InputError, "Did you mean 'stationary'"),
        ({"resample": 5}, InputError, "Did you mean 'resamples'"),
        ({"by": "x", "resamples": 10**7}, LimitError, "resamples times estimates"),
    ],
)
def test_settings_that_cannot_work_are_refused(fields, error, says):
    with pytest.raises(error, match=says):
        bootstrap({"x": SKEWED, "one": [1] * 40, "two": [1, 2] * 20}, "mean(x)", **fields)
