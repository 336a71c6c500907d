import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import restrap
from restrap.errors import InputError

X = np.random.default_rng(0).normal(size=30)


def run(kind, statistic, table, **fields):
    return restrap.run({"kind": kind, "statistics": [statistic], **fields}, table)


def test_the_jackknife_does_not_take_a_perfect_rate_as_certain():
    table = {"y": X > 0, "score": X}
    accuracy = run("jackknife", "accuracy(y, score > 0)", table).estimates[0].interval
    assert (accuracy.low, accuracy.high) == approx((0.8843, 1), abs=1e-4)
    assert run("jackknife", "roc_auc(y, score)", table).estimates[0].interval.low < 0.95


@pytest.mark.parametrize("kind", ["bootstrap", "jackknife"])
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_values_whose_spread_no_float_holds_are_refused(kind, scale):
    table = {"x": X * scale, "y": X > 1}
    with pytest.raises(InputError, match="Change its units"):
        run(kind, "mean(x)", table)
    assert run(kind, "roc_auc(y, x)", table).estimates[0].value == 1


@pytest.mark.parametrize("scale", [1e-69, 1e69])
def test_values_just_inside_that_range_scale_exactly(scale):
    plain, scaled = (run("bootstrap", "var(x)", {"x": X * by}).estimates[0] for by in (1, scale))
    assert scaled.interval.high / scale**2 == approx(plain.interval.high)


def test_a_group_of_one_row_leaves_no_interval():
    result = run("bootstrap", "mean(x) - mean(x, where=a)", {"x": X, "a": np.arange(30) == 0})
    assert result.estimates[0].interval.low is None
    assert "one row or cluster" in result.warnings[0].message


def test_a_rate_on_counted_cells_rests_on_all_the_rows():
    table = {"y": [1, 0], "p": [1, 0], "n": [4000, 6000]}
    result = run("bootstrap", "f1(y, p)", table, counts="n")
    assert result.estimates[0].interval.low == approx(0.025 ** (1 / 4000))
    assert [each.code for each in result.warnings] == ["no_variation"]
