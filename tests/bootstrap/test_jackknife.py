from itertools import combinations

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

import restrap
from restrap.errors import InputError

X = np.random.default_rng(0).exponential(size=12)


def jackknife(statistic, table, **fields):
    return restrap.run({"kind": "jackknife", "statistics": [statistic], **fields}, table)


def test_it_removes_the_bias_of_the_plug_in_variance():
    (found,) = jackknife("mean(x ** 2) - mean(x) ** 2", {"x": X}).estimates
    assert found.bias_corrected == approx(X.var(ddof=1))


def test_a_total_has_no_bias_and_the_usual_error():
    (found,) = jackknife("sum(x)", {"x": X}).estimates
    assert (found.bias, found.std_error) == approx((0, 12 * stats.sem(X)), abs=1e-10)


def test_a_median_deletes_half_in_every_way():
    result = jackknife("median(x)", {"x": X})
    medians = [np.median(kept) for kept in combinations(X, 6)]
    assert (result.estimates[0].delete, result.warnings[0].code) == (6, "delete_d")
    assert result.estimates[0].std_error == approx(np.std(medians))


@pytest.mark.parametrize(("rows", "delete", "tolerance"), [(12, 3, 1e-9), (300, 40, 0.03)])
def test_delete_d_gives_a_means_usual_error(rows, delete, tolerance):
    x = np.random.default_rng(1).normal(size=rows)
    (found,) = jackknife("mean(x)", {"x": x}, delete=delete).estimates
    assert found.std_error == approx(stats.sem(x), rel=tolerance)


def test_clusters_are_left_out_whole():
    names = np.array([*"cab"] * 4)
    (found,) = jackknife("sd(x)", {"x": X, "site": names}, cluster="site").estimates
    without = {name: X[names != name].std(ddof=1) for name in "abc"}
    assert found.std_error == approx(2**0.5 * np.std(list(without.values())))
    assert {each.cluster: each.value_without for each in found.influential_rows} == approx(without)


def test_influential_rows_are_numbered_as_in_the_users_table():
    table = {"x": [None, 1, 50, 2, 3, -9], "t": [6, 5, 4, 3, 2, 1]}
    (found,) = jackknife("mean(x)", table, prepare={"order_by": "t", "where": "t > 1"}).estimates
    first = found.influential_rows[0]
    assert (first.row, first.value_without, first.influence) == (2, approx(2), approx(12))


def test_deleting_everything_is_refused():
    with pytest.raises(InputError, match="the limit is 11"):
        jackknife("mean(x)", {"x": X}, delete=12)


def test_three_points_nearly_on_a_line_do_not_give_a_certain_correlation():
    table = {"a": [20.0, 172, 1273], "b": [20.6, 174.5, 1280.4]}
    (found,) = restrap.run({"kind": "jackknife", "statistics": ["corr(a, b)"]}, table).estimates
    assert found.interval.method == "none"
