import numpy as np
import pytest
from scipy import stats

import restrap
from restrap.errors import InputError

RNG = np.random.default_rng(0)
A, B = RNG.normal(0.5, 3, 200), RNG.normal(0, 1, 400)
TABLE = {"x": [*A, *B, 99], "g": ["a"] * 200 + ["b"] * 400 + ["other"]}
EQUAL_MEANS = {"null": "equal_means", "column": "x", "group": "g", "levels": ["a", "b"]}


def run(table, **fields):
    return restrap.run({"kind": "bootstrap_test", **fields}, table)


def test_equal_means_is_welchs_test_on_normal_samples():
    found, expected = run(TABLE, **EQUAL_MEANS), stats.ttest_ind(A, B, equal_var=False)
    assert (found.statistic, found.rows_used) == (pytest.approx(expected.statistic), 600)
    assert found.p_value == pytest.approx(expected.pvalue, abs=0.01)


def test_copies_in_a_cluster_add_no_evidence():
    copies = {name: values * 5 for name, values in {**TABLE, "id": list(range(601))}.items()}
    found = run(copies, **EQUAL_MEANS, cluster="id")
    assert found.statistic == pytest.approx(run(TABLE, **EQUAL_MEANS).statistic)


def test_clusters_with_rows_in_both_samples_make_a_paired_test():
    table = {"x": [*A, *(A + B[:200])], "g": ["a"] * 200 + ["b"] * 200, "id": [*range(200)] * 2}
    found = run(table, **EQUAL_MEANS, cluster="id")
    assert found.statistic == pytest.approx(stats.ttest_1samp(-B[:200], 0).statistic)


@pytest.mark.parametrize("scale", [1, 1000])
def test_same_distribution_draws_from_the_pooled_rows(scale):
    counts = np.array([30, 20, 25, 45]) * scale
    table = {"x": [0, 1, 0, 1], "g": [0, 0, 1, 1], "n": counts}
    spec = {"kind": "bootstrap_test", "null": "same_distribution", "shuffle": "g", "counts": "n"}
    outcome = restrap.compute({**spec, "statistic": "sum(x, where=g == 0)"}, table)
    mean, variance = stats.binom(50 * scale, 65 / 120).stats()
    drawn = outcome.tables["replicates"]()["statistic"]
    assert (drawn.mean(), drawn.var()) == pytest.approx((mean, variance), rel=0.04)


@pytest.mark.parametrize(
    ("table", "fields", "says"),
    [
        ({"x": [0.1] * 9}, {"null": "mean", "column": "x", "value": 0}, "no variation"),
        ({"x": [1, 1, 2, 2], "g": [*"aabb"]}, EQUAL_MEANS, "no variation"),
        ({"x": [1, 2, 3], "g": [*"aab"]}, EQUAL_MEANS, "only one row"),
        ({"x": [1, 2, 3], "g": [*"aaB"]}, EQUAL_MEANS, "never holds 'b'"),
        ({"x": [1, 2, 3]}, {"null": "mean", "column": "x"}, "value: the null `mean` needs"),
    ],
)
def test_degenerate_tests_are_refused_by_cause(table, fields, says):
    with pytest.raises(InputError, match=says):
        run(table, **fields)
