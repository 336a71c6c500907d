"""Permutation tests against enumeration in exact arithmetic."""

from fractions import Fraction
from itertools import permutations, product
from statistics import mean, median, pvariance

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats

import restrap
from restrap.analysis.testing import rearrangement
from restrap.errors import InputError

QUICK = settings(derandomize=True, deadline=None, max_examples=40)
WHOLE = st.lists(st.integers(0, 6).map(Fraction), min_size=6, max_size=6)
LABELS = st.lists(st.integers(0, 2), min_size=6, max_size=6).filter(lambda g: {0, 1} <= set(g))
UNITS = st.tuples(st.sampled_from([0, 100, -1e6, 1e9]), st.sampled_from([1, 0.1, 0.007, 3e4]))


def run(statistic, table, **fields):
    return restrap.run({"kind": "permutation_test", "statistic": statistic, **fields}, table)


def within(x, g, label):
    return [value for value, each in zip(x, g, strict=True) if each == label]


def cross(x, g):
    return sum(a * b for a, b in zip(x, g, strict=True))


def measured(x, units):
    return [units[0] + units[1] * float(value) for value in x]


def tails(observed, values):
    less, greater = sum(v <= observed for v in values), sum(v >= observed for v in values)
    return less / len(values), greater / len(values)


# Each formula, with an exact function that orders the arrangements the same way.
ORDERINGS = {
    "mean(x, where=g == 0) - mean(x, where=g == 1)": lambda x, g: (
        mean(within(x, g, 0)) - mean(within(x, g, 1))
    ),
    "median(x, where=g == 0) - median(x, where=g != 0)": lambda x, g: (
        median(within(x, g, 0)) - median(within(x, g, 1) + within(x, g, 2))
    ),
    "corr(x, g)": cross,
    "sum(x * g)": cross,
    "coef(x, g)": cross,
    "anova_f(x, g)": lambda x, g: -sum(pvariance(within(x, g, k)) * g.count(k) for k in set(g)),
}


@pytest.mark.parametrize("statistic", ORDERINGS)
@QUICK
@given(WHOLE, LABELS, UNITS)
def test_exact_at_any_shift_and_scale(statistic, x, g, units):
    assume(any(pvariance(within(x, g, k)) for k in set(g)))
    ordering = ORDERINGS[statistic]
    expected = tails(ordering(x, g), [ordering(x, each) for each in set(permutations(g))])
    found = run(statistic, {"x": measured(x, units), "g": g}, shuffle="g")
    assert (found.p_less, found.p_greater, found.exact) == (*expected, True)


@QUICK
@given(WHOLE, WHOLE, UNITS)
def test_swaps_are_exact(a, b, units):
    gaps = [first - second for first, second in zip(a, b, strict=True)]
    expected = tails(sum(gaps), [cross(gaps, signs) for signs in product((1, -1), repeat=6)])
    found = run("mean(a - b)", {"a": measured(a, units), "b": measured(b, units)}, swap=["a", "b"])
    assert (found.p_less, found.p_greater) == expected


@QUICK
@given(WHOLE, LABELS, UNITS)
def test_strata_are_exact(x, g, units):
    ways = [a + b for a in set(permutations(g[:4])) for b in set(permutations(g[4:]))]
    table = {"x": measured(x, units), "g": g, "s": [*"bbbbaa"]}
    found = run("cov(x, g)", table, shuffle="g", strata="s")
    assert (found.p_less, found.p_greater) == tails(cross(x, g), [cross(x, way) for way in ways])


@QUICK
@given(WHOLE, WHOLE, LABELS)
def test_clusters_of_unequal_size_move_whole(first, second, g):
    x, cluster = first + second, [0, 1, 2, 3, 4, 5, 0, 0, 0, 1, 1, 3]
    statistic = next(iter(ORDERINGS))

    def ordering(labels):
        return ORDERINGS[statistic](x, [labels[each] for each in cluster])

    table = {"x": measured(x, (100, 0.1)), "g": [g[each] for each in cluster], "c": cluster}
    found = run(statistic, table, shuffle="g", cluster="c")
    expected = tails(ordering(g), [ordering(each) for each in set(permutations(g))])
    assert (found.p_less, found.p_greater) == expected


RNG = np.random.default_rng(0)
SMALL = {
    "x": 100 + RNG.integers(0, 6, 8) / 10,
    "y": RNG.permutation(8) / 3,
    "two": [0, 1] * 4,
    "three": [0, 1, 2, 0, 1, 2, 0, 0],
}


@pytest.mark.parametrize(
    ("statistic", "fields"),
    [
        ("welch_t(x, two)", {"shuffle": "two"}),
        ("mean(x, where=two) - mean(x, where=two == 0)", {"shuffle": "two"}),
        ("ks(x, two)", {"shuffle": "two"}),
        ("anova_f(x, three)", {"shuffle": "three"}),
        ("anova_f(x, three)", {"shuffle": "x"}),
        ("corr(x, y)", {"shuffle": "y", "strata": "two"}),
        ("spearman(x, y)", {"shuffle": "y"}),
        ("mean(x - y)", {"swap": ["x", "y"], "prepare": {"derive": {"x": "x - 99"}}}),
    ],
)
def test_random_draws_agree_with_enumeration(monkeypatch, statistic, fields):
    exact = run(statistic, SMALL, **fields)
    monkeypatch.setattr(rearrangement, "count_arrangements", lambda *_: None)
    monkeypatch.setattr(rearrangement, "ALWAYS_EXACT", 0)
    drawn = [run(statistic, SMALL, **fields, resamples=99, seed=seed) for seed in range(40)]
    assert (exact.exact, drawn[0].exact) == (True, False)
    assert np.mean([each.p_less for each in drawn]) == pytest.approx(exact.p_less, abs=0.025)
    assert np.mean([each.p_greater for each in drawn]) == pytest.approx(exact.p_greater, abs=0.025)


@pytest.mark.parametrize("statistic", ["corr(x, y)", "spearman(x, y)", "mse(x, y)", "coef(x, y)"])
def test_a_column_of_many_values_agrees_with_scipy(statistic):
    x, y = np.random.default_rng(4).normal(size=(2, 40))
    a, b = (stats.rankdata(x), stats.rankdata(y)) if "spearman" in statistic else (x, y)
    sign = -1 if "mse" in statistic else 1
    expected = stats.permutation_test(
        (b,), lambda b, axis: sign * b @ a, permutation_type="pairings", alternative="less", rng=0
    )
    found = run(statistic, {"x": x, "y": y}, shuffle="y", resamples=4000)
    assert found.p_less == pytest.approx(expected.pvalue, abs=0.025)


def test_large_counts_agree_with_fishers_test():
    counts = [1_000_000, 310, 2_000_000, 560]
    table = {"arm": [0, 0, 1, 1], "ill": [0, 1, 0, 1], "n": counts}
    found = run("count(arm == 0 and ill == 1)", table, shuffle="arm", counts="n", resamples=99_999)
    expected = stats.fisher_exact(np.reshape(counts, (2, 2)), alternative="less").pvalue
    assert found.p_greater == pytest.approx(expected, abs=0.003)


def test_no_variation_is_never_significant():
    table = {"x": [0.1] * 30, "g": [0, 1] * 15}
    found = run("mean(x, where=g) - mean(x, where=g == 0)", table, shuffle="g")
    assert (found.p_less, found.p_greater, found.warnings[0].code) == (1, 1, "no_variation")


@pytest.mark.parametrize(
    ("statistic", "fields", "says"),
    [
        ("welch_t(one, two)", {"shuffle": "two"}, "no variation"),
        ("welch_t(two, two == 1) + mean(x)", {"shuffle": "two"}, "no variation"),
        ("mean(x, where=two == 5)", {"shuffle": "two"}, "no row meets"),
        ("corr(x, one)", {"shuffle": "one"}, "only one value"),
        ("corr(x, y)", {"shuffle": "y", "cluster": "one"}, "only one cluster"),
        ("corr(x, y)", {"shuffle": "y", "cluster": "two"}, "varies within a cluster"),
        ("mean(x)", {"shuffle": "two"}, "must relate 'two'"),
        ("coef(x, y, two)", {"shuffle": "x"}, "takes one term"),
        ("corr(x, y)", {}, "either `shuffle`"),
    ],
)
def test_degenerate_tests_are_refused_by_cause(statistic, fields, says):
    with pytest.raises(InputError, match=says):
        run(statistic, {**SMALL, "one": [3] * 8}, **fields)
