"""Statistics whose true value may sit on a limit, or that depend on the order of the rows."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy.special import ndtr, ndtri
from scipy.stats import binomtest

import restrap
from restrap.errors import InputError
from tests.statistics.test_aggregates import drawdown


def estimates(table, *statistics, **fields):
    spec = {"kind": "bootstrap", "statistics": statistics, "resamples": 199, **fields}
    return restrap.run(spec, table).estimates


def calibrated(seed, rows=600, copies=1):
    rng = np.random.default_rng(seed)
    p = rng.beta(2, 3, rows)
    table = {"p": p, "y": rng.random(rows) < p, "id": np.arange(rows), "a": rng.random(rows) < 0.5}
    return {name: values.repeat(copies) for name, values in table.items()}


@pytest.mark.parametrize(
    ("statistic", "copies"),
    [
        ("calibration_error(y, p)", 1),
        ("calibration_error(y, p)", 5),
        ("abs(mean(p, where=a) - mean(p, where=not a))", 1),
        ("ks(p, a)", 1),
        ("ks(p, a)", 5),
    ],
)
def test_the_interval_of_a_true_zero_reaches_it(statistic, copies):
    tables = (calibrated(seed, copies=copies) for seed in range(30))
    found = [estimates(each, statistic, cluster="id" if copies > 1 else None)[0] for each in tables]
    assert sum(each.interval.low == 0 for each in found) >= 27
    assert all(each.interval.low <= each.value < each.interval.high for each in found)


@pytest.mark.parametrize("statistic", ["calibration_error(y, p)", "abs(mean(y - p))"])
def test_so_does_the_jackknifes(statistic):
    spec = {"kind": "jackknife", "statistics": [statistic]}
    lows = [restrap.run(spec, calibrated(seed, 200)).estimates[0].interval.low for seed in range(8)]
    assert lows.count(0) >= 7


def test_a_clear_miscalibration_is_shown():
    (found,) = estimates(calibrated(0, 5000), "calibration_error(y, 0.9 * p + 0.1)")
    assert 0.04 < found.interval.low < 0.063 < found.interval.high < 0.09


@pytest.mark.parametrize("wrong", [0, 1, 2, 100])
def test_sure_probabilities_leave_the_doubt_that_a_binomial_does(wrong):
    table = {"y": np.arange(100) >= wrong, "p": np.ones(100)}
    (found,) = estimates(table, "calibration_error(y, p)")
    low, high = binomtest(wrong, 100).proportion_ci()
    assert found.interval.low <= low + 1e-9
    assert 0.97 * high < found.interval.high < 1.3 * high


def test_copies_of_a_sure_answer_add_no_certainty_to_its_calibration():
    table = {"y": np.ones(400, bool), "p": np.ones(400), "who": np.arange(400) // 20}
    (found,) = estimates(table, "calibration_error(y, p)", cluster="who")
    assert found.interval.high == approx(binomtest(0, 20).proportion_ci().high)


def test_a_precision_at_a_low_recall_rests_on_the_rows_at_the_top():
    rng = np.random.default_rng(0)
    tables = ({"y": rng.random(200) < 0.85, "s": rng.random(200)} for _ in range(40))
    found = [estimates(it, "precision_at_recall(y, s, 0.02)", resamples=199)[0] for it in tables]
    assert sum(each.interval.low <= 0.85 for each in found) >= 37


RETURNS = np.random.default_rng(0).normal(0.002, 0.02, 300)


def test_a_drawdown_is_resampled_in_a_new_order():
    rng, losses_first = np.random.default_rng(1), {"r": np.sort(RETURNS)}
    plain = [drawdown(rng.choice(RETURNS, RETURNS.size)) for _ in range(2000)]
    (found,) = estimates(losses_first, "max_drawdown(r)", resamples=1999, scheme="iid")
    assert found.value == approx(drawdown(losses_first["r"]))
    assert found.value + found.bias == approx(np.mean(plain), rel=0.03)
    assert found.std_error == approx(np.std(plain), rel=0.1)


def test_blocks_keep_runs_of_losses_together():
    table = {"r": np.tile(np.repeat([-0.01, 0.02], 10), 15)}
    scheme = {"method": "moving_block", "block_length": 20}
    (found,) = estimates(table, "max_drawdown(r)", scheme=scheme, interval="percentile")
    assert found.value == approx(1 - 0.99**10)
    assert found.interval.low > 0.999 * found.value


@pytest.mark.parametrize("scheme", ["iid", "stationary"])
def test_a_drawdown_and_a_sum_see_the_same_resample(scheme):
    """With only losses, the drawdown is the whole loss."""
    table = {"r": -np.abs(RETURNS) / 10}
    gap, _ = estimates(
        table, "1 - max_drawdown(r) - exp(sum(log(1 + r)))", "mean(r)", scheme=scheme
    )
    assert gap.std_error < 1e-12


def test_few_distinct_returns_keep_their_order():
    returns = np.random.default_rng(2).choice([-0.01, 0.011], 2000)
    assert estimates({"r": returns}, "max_drawdown(r)")[0].value == approx(drawdown(returns))


@pytest.mark.parametrize(
    ("spec", "says"),
    [
        ({"statistics": ["max_drawdown(100 * r)"]}, "as fractions"),
        ({"statistics": ["max_drawdown(r, weight=g + 1)"]}, "takes no weights"),
        ({"strata": "g"}, "use `by`"),
        ({"scheme": "bayesian"}, "draws no order"),
        ({"kind": "jackknife"}, "none left out"),
        ({"statistics": ["pinball(r, g, 1.5)"]}, "from 0 to 1"),
        ({"statistics": ["precision_at_recall(g, r, 0)"]}, "above 0"),
        ({"statistics": ["top_k_accuracy(g, r, 1)"]}, "a column of scores for each"),
        ({"statistics": ["ndcg(g, r, 10)"]}, "whole queries"),
        ({"statistics": ['logit_coef(g, r)["r"]'], "scheme": "wild"}, "applies only to `coef"),
    ],
)
def test_what_cannot_work_is_refused(spec, says):
    spec = {"kind": "bootstrap", "statistics": ["max_drawdown(r)"], **spec}
    with pytest.raises(InputError, match=says):
        restrap.run(spec, {"r": RETURNS, "g": np.arange(300) % 2})


@pytest.mark.parametrize(
    ("statistic", "truth"),
    [
        ("tpr_at_fpr(y, s, 0.001)", ndtr(1.5 + ndtri(0.001))),
        ("recall_at_precision(y, s, 0.99)", 0.004),
    ],
)
def test_a_threshold_that_rests_on_a_few_top_rows_still_covers(statistic, truth):
    random, y, covered = np.random.default_rng(0), np.arange(300) < 90, []
    spec = {"kind": "bootstrap", "statistics": [statistic], "resamples": 199}
    for _ in range(40):
        (found,) = restrap.run(spec, {"y": y, "s": 1.5 * y + random.normal(size=300)}).estimates
        covered.append(found.interval.low <= truth <= found.interval.high)
    assert np.mean(covered) >= 0.93
