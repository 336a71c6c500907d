"""Each scheme's standard error against the closed form that it should reach."""

from itertools import product

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import restrap
from benchmarks.calibration.pursuit_and_returns import garch
from restrap.core.draws.bits import key_for
from restrap.core.draws.blocks import Blocks
from restrap.core.resampling import long_run
from restrap.core.resampling.long_run import best_block_length
from tests.statistics.test_aggregates import drawdown

N = 240
RNG = np.random.default_rng(0)
X = RNG.exponential(size=N)
GROUP = np.arange(N) // 6
Y = 2 * X + X * RNG.normal(size=N) + RNG.normal(size=40)[GROUP]
TABLE = {"x": X, "y": Y, "group": GROUP, "half": np.where(X > 0.7, "high", "low")}
DESIGN = np.column_stack([np.ones(N), X])
LOADINGS = np.linalg.pinv(DESIGN)[1]
RESIDUALS = Y - DESIGN @ np.linalg.lstsq(DESIGN, Y)[0]
SLOPE = 'coef(y, x)["x"]'
SHARPE, Z = Y.mean() / Y.std(), (Y - Y.mean()) / Y.std()
MERTENS = 1 - SHARPE * np.mean(Z**3) + SHARPE**2 * (np.mean(Z**4) - 1) / 4


def estimates(statistic, table=TABLE, **fields):
    return restrap.run({"kind": "bootstrap", "statistics": [statistic], **fields}, table).estimates


def root_sum_of_squares(values, by=None):
    return np.linalg.norm(values if by is None else np.bincount(by, values))


@pytest.mark.parametrize(
    ("statistic", "fields", "expected"),
    [
        ("mean(y)", {}, Y.std() / N**0.5),
        ("sum(y)", {}, Y.std() * N**0.5),
        ("mean(y)", {"scheme": "bayesian"}, Y.std() / (N + 1) ** 0.5),
        ("mean(y)", {"cluster": "group"}, root_sum_of_squares(Y - Y.mean(), GROUP) / N),
        ("mean(y)", {"strata": "group"}, (Y.reshape(-1, 6).var(axis=1).mean() / N) ** 0.5),
        ("var(y)", {"scheme": "parametric"}, Y.var() * (2 / (N - 1)) ** 0.5),
        ("corr(x, y)", {"scheme": "parametric"}, (1 - np.corrcoef(X, Y)[0, 1] ** 2) / N**0.5),
        (
            "mean(x)",
            {"scheme": {"method": "parametric", "family": "exponential"}},
            X.mean() / N**0.5,
        ),
        ("mean(y)", {"scheme": "wild"}, Y.std() / N**0.5),
        (
            "12 * mean(y)",
            {"scheme": "wild", "cluster": "group"},
            12 * root_sum_of_squares(Y - Y.mean(), GROUP) / N,
        ),
        (
            "mean(y)",
            {"scheme": "wild", "strata": "group"},
            (Y.reshape(-1, 6).var(axis=1).mean() / N) ** 0.5,
        ),
        ("sharpe(y)", {"scheme": "wild"}, (MERTENS / N) ** 0.5),
        (SLOPE, {"scheme": "residual"}, RESIDUALS.std() * root_sum_of_squares(LOADINGS)),
        (SLOPE, {"scheme": "wild"}, root_sum_of_squares(LOADINGS * RESIDUALS)),
        (
            SLOPE,
            {"scheme": "wild", "cluster": "group"},
            root_sum_of_squares(LOADINGS * RESIDUALS, GROUP),
        ),
    ],
)
def test_standard_errors(statistic, fields, expected):
    assert estimates(statistic, **fields)[0].std_error == approx(expected, rel=0.025)


def test_wild_means_are_those_of_every_choice_of_signs():
    r = np.array([0.03, -0.01, 0.002, -0.04])
    spec = {"kind": "bootstrap", "statistics": ["mean(r)", 'coef(r, t)["t"]'], "scheme": "wild"}
    outcome = restrap.compute(spec, {"r": r, "t": [1, 2, 4, 8]})
    signs = np.array(list(product([-1, 1], repeat=4)))
    every = np.unique((r.mean() + signs * (r - r.mean())).mean(axis=1).round(12))
    assert np.unique(outcome.tables["replicates"]()["mean(r)"].round(12)) == approx(every)


def test_a_parametric_fit_keeps_the_groups_apart():
    (found,) = estimates('mean(y, where=half == "high") - mean(y)', scheme="parametric")
    assert abs(found.bias) < 0.05 * found.std_error < 0.05 * found.value


@pytest.mark.parametrize("scale", [1, 10_000])
@pytest.mark.parametrize("scheme", ["iid", "bayesian"])
def test_counts_stand_for_repeated_rows(scale, scheme):
    x, counts = np.array([1.0, 2, 5, 9, 100]), np.array([40, 70, 20, 30, 0]) * scale
    (found,) = estimates("mean(x)", {"x": x, "n": counts}, counts="n", scheme=scheme)
    rows = x.repeat(counts)
    assert found.value == approx(rows.mean())
    assert found.std_error == approx(rows.std() / rows.size**0.5, rel=0.025)


def test_few_distinct_rows_give_what_all_the_rows_would():
    rng = np.random.default_rng(1)
    table = {
        "y": rng.random(20_000) < 0.3,
        "score": rng.random(20_000),
        "site": np.arange(20_000) % 2,
    }
    spec = {"kind": "bootstrap", "strata": "site", "resamples": 4000, "interval": "bca"}
    cells, rows = (
        restrap.run({**spec, "statistics": ["f1(y, score > 0.4)", *more]}, table).estimates[0]
        for more in ([], ["mean(score)"])
    )
    assert cells.value == approx(rows.value)
    assert cells.std_error == approx(rows.std_error, rel=0.05)
    assert cells.interval.low == approx(rows.interval.low, abs=0.2 * rows.std_error)


def test_segments_are_estimated_apart_and_may_be_undefined():
    table = {"x": [1, 2, 3, 10, 30, 7, None], "by": [*"aaabbca"]}
    result = restrap.run({"kind": "bootstrap", "statistics": ["mean(x)"], "by": "by"}, table)
    found = [(each.name, each.segment, each.value) for each in result.estimates]
    assert found == [
        (f"mean(x) [by={k}]", {"by": k}, v) for k, v in zip("abc", (2, 20, 7), strict=True)
    ]
    assert result.estimates[2].interval.low is None
    assert (result.rows_used, result.rows_dropped) == (6, 1)


def test_coef_names_its_terms():
    found = estimates("coef(y, x, half)", resamples=99)
    expected = np.linalg.lstsq(np.column_stack([DESIGN, X <= 0.7]), Y)[0]
    assert [each.name for each in found] == ["intercept", "x", "half[low]"]
    assert [each.value for each in found] == approx(expected)


def autoregressive(n, rho):
    series = np.random.default_rng(2).normal(size=n)
    for at in range(1, n):
        series[at] += rho * series[at - 1]
    return series


def test_the_automatic_block_length_nears_the_best_for_an_ar1():
    best = (1.5 * 50_000) ** (1 / 3) * (2 * 0.6 / (1 - 0.6**2)) ** (2 / 3)
    assert best_block_length(autoregressive(50_000, 0.6), stationary=False) == approx(best, rel=0.2)


@pytest.mark.parametrize("method", ["moving_block", "circular_block", "stationary"])
def test_blocks_recover_the_long_run_error(method):
    (found,) = estimates(
        "mean(x)", {"x": autoregressive(20_000, 0.6)}, scheme=method, resamples=999
    )
    expected = 1 / (1 - 0.6) / 20_000**0.5
    assert found.std_error == approx(expected, rel=0.1)
    assert found.interval.high - found.value == approx(1.96 * expected, rel=0.12)


def test_a_long_series_is_corrected_as_if_it_were_transformed_whole(monkeypatch):
    series = autoregressive(150_001, 0.8)
    from_sums = long_run.long_run_correction(series, 5, stationary=False)
    monkeypatch.setattr(long_run, "_LONGEST_TRANSFORM", 10**9)
    whole = long_run.long_run_correction(series, 5, stationary=False)
    assert from_sums == approx(whole, rel=0.005)
    assert from_sums[0] > 1.4


def test_a_drawdown_keeps_calm_and_stormy_spells_whole():
    returns = np.random.default_rng(0).normal(size=600) * np.tile(np.repeat([0.002, 0.03], 50), 6)
    (mean,) = estimates("mean(r)", {"r": returns}, resamples=99, scheme="stationary")
    (fall,) = estimates("max_drawdown(r)", {"r": returns}, resamples=99)
    assert mean.block_length < 10 < 20 < fall.block_length


def test_a_drawdowns_default_interval_covers_when_storms_are_rare():
    returns = 0.01 * (0.3 + garch(np.random.default_rng(0), 3000, 250))
    truth = np.mean([drawdown(each) for each in returns])
    table = {"r": returns[:200].ravel(), "series": np.arange(200).repeat(250)}
    found = estimates("max_drawdown(r)", table, by="series", resamples=199)
    assert sum(each.interval.low < truth < each.interval.high for each in found) >= 184


@pytest.mark.parametrize("length", [1, 4])
def test_a_stationary_sequence_goes_on_or_jumps_anywhere(length):
    scheme = Blocks(key_for(0, "test"), np.array([0, 20]), "stationary", length)
    units = scheme.sequences(range(5000)).astype(int)
    assert np.bincount(units.ravel()) / units.size == approx(np.full(20, 0.05), rel=0.06)
    steps = np.bincount(np.diff(units).ravel() % 20) / units[:, 1:].size
    assert steps == approx(0.05 / length + (np.arange(20) == 1) * (1 - 1 / length), abs=0.004)
    assert (scheme.sequences(range(7, 9)) == units[7:9]).all()
