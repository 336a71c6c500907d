from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import restrap
from restrap.errors import InputError

RNG = np.random.default_rng(0)
MEANS = {"null": "equal_means", "column": "x", "group": "g", "levels": ["a", "b"]}


def equal_means(table, **fields):
    return restrap.run({"kind": "bootstrap_test", "resamples": 999, **MEANS, **fields}, table)


def permute(statistic, table):
    return restrap.run({"kind": "permutation_test", "statistic": statistic, "shuffle": "g"}, table)


def gate(table, **fields):
    spec = {"kind": "score_predictions", "truth": "y", "predictions": ["a", "b"]}
    return restrap.run({**spec, "resamples": 999, **fields}, table)


def test_a_small_sample_that_never_varies_proves_little():
    few = equal_means({"x": [0] * 2 + [0, 1] * 20, "g": ["a"] * 2 + ["b"] * 40})
    assert few.p_value == approx(2 * 22 / 42 * 21 / 41)
    assert [each.code for each in few.warnings] == ["no_variation"]
    assert equal_means({"x": [0] * 40 + [0, 1] * 20, "g": ["a"] * 40 + ["b"] * 40}).p_value < 0.01


def test_variation_that_is_only_rounding_error_is_none():
    spec = {"kind": "bootstrap_test", "null": "mean", "column": "x", "value": 0}
    with pytest.raises(InputError, match="no variation"):
        restrap.run(spec, {"x": np.diff(np.arange(1, 9) / 10)})


def test_a_sample_within_one_shared_cluster_is_refused():
    table = {"x": RNG.normal(size=23), "g": ["a"] * 3 + ["b"] * 20, "c": [0] * 3 + [*range(10)] * 2}
    with pytest.raises(InputError, match="only one cluster"):
        equal_means(table, cluster="c")


def test_a_divisor_that_is_only_rounding_error_does_not_widen_ties():
    tenths = [1, 2, -3, 5, 7, 4, 11, 9]
    table = {"x": [each / 10 for each in tenths], "g": list("bbbabaab")}
    result = permute("abs(sum(x, where=g == 'b') / sum(x, where=g == 'a'))", table)
    sums = [sum(each) for each in combinations(tenths, 3)]
    hits = [each != 0 and abs(Fraction(36 - each, each)) <= Fraction(16, 20) for each in sums]
    assert result.p_less == approx(np.mean(hits))


def test_a_value_that_is_undefined_once_it_moves_is_refused():
    table = {"x": [1, 2, 3, 4, -1, 6, 7, 8], "g": list("aaaabbbb")}
    with pytest.raises(InputError, match="not a finite number where x = -1"):
        permute("mean(log(x), where=g == 'a')", table)


def test_a_misspelled_group_is_named():
    with pytest.raises(InputError, match="never holds 'A'"):
        permute("welch_t(x, g == 'A')", {"x": [1, 2, 4, 8], "g": list("aabb")})


@pytest.mark.parametrize("rows", [200, 3000])
@pytest.mark.parametrize("classes", [2, 3])
def test_four_rows_put_right_are_as_likely_as_four_heads(rows, classes):
    y = np.arange(rows) % classes
    a = np.where(np.arange(rows) < 30, (y + 1) % classes, y)
    b = np.r_[y[:4], (y[4:30] - 1) % classes, y[30:]]
    (found,) = gate({"y": y, "a": a, "b": b}, metrics=["accuracy"]).comparisons
    assert found.p_value >= 1 / 8
    assert found.verdict == "inconclusive"


@pytest.mark.parametrize(("positives", "fields"), [(1, {}), (8, {"cluster": "c"})])
def test_one_positive_case_cannot_pass_a_model(positives, fields):
    y, a = np.arange(200) < positives, RNG.random(200)
    table = {"y": y, "a": np.where(y, 0.5, a), "b": np.where(y, 0.9, a + RNG.random(200) / 100)}
    result = gate({**table, "c": np.arange(200) // 8}, margin=0.01, **fields)
    assert result.comparisons[0].verdict == "inconclusive"


def test_resamples_keep_up_with_the_number_of_comparisons():
    y = RNG.normal(size=100)
    table = {"y": y, "a": y + RNG.normal(size=100), "b": y + RNG.normal(size=100) / 100}
    found = gate(table, confidence=0.9999, resamples="auto")
    assert found.comparisons[0].verdict == "better"
    assert "p_floor" in [each.code for each in gate(table, confidence=0.9999).warnings]
