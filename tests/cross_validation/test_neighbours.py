"""The nearest neighbours, against measuring every distance and against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import restrap
from restrap.core.models.neighbours.estimator import Neighbours, RowIndex


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    rows=st.sampled_from([1, 7, 90, 1500, 5000]),
    width=st.sampled_from([1, 2, 9, 70]),
    power=st.sampled_from([1, 2, 2, 3]),
    spoil=st.sampled_from(["no", "ties", "far", "outlier", "tiny"]),
)
def test_the_nearest_are_exact_and_begin_alike_however_many(seed, rows, width, power, spoil):
    x = np.random.default_rng(seed).normal(size=(rows + 20, width))
    x = {"ties": x.round() / 10, "far": x + 1e9, "tiny": x * 1e-40}.get(spoil, x)
    x[[0, -1], 0] *= 1e30 if spoil == "outlier" else 1
    index, queries, count = RowIndex(x[:rows], power), x[-25:], min(rows, 40)
    distances, found = index.nearest(queries, count)
    every = cdist(queries, x[:rows], "minkowski", p=power)
    np.testing.assert_allclose(distances, np.sort(every)[:, :count], rtol=1e-10)
    np.testing.assert_allclose(distances, np.take_along_axis(every, found, 1), rtol=1e-10)
    assert all(np.unique(line).size == count for line in found)
    for fewer in {1, min(count, 5)}:
        np.testing.assert_array_equal(index.nearest(queries, fewer)[1], found[:, :fewer])


@pytest.mark.parametrize("spoil", ["no", "ties", "outlier"])
@pytest.mark.parametrize("rows", [3, 256, 1400])
def test_the_training_rows_find_together_what_they_find_apart(rows, spoil):
    x = np.random.default_rng(0).normal(size=(rows, 6))
    x = x.round() if spoil == "ties" else x
    x[0, 0] *= 1e30 if spoil == "outlier" else 1
    index, count = RowIndex(x, 2), min(rows, 7)
    apart = zip(index.nearest(x[:2], count), index.nearest(x[2:], count), strict=True)
    for together, parts in zip(index.nearest(x, count), apart, strict=True):
        np.testing.assert_array_equal(together, np.vstack(parts))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("classes", [0, 3])
def test_votes_are_scikit_learns_even_at_no_distance(weights, classes):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(120, 3)), random.integers(3, size=100)
    theirs = (KNeighborsClassifier if classes else KNeighborsRegressor)(4, weights=weights)
    own, theirs = Neighbours(4, weights, 2).fit(x[:100], y, classes), theirs.fit(x[:100], y)
    method = "predict_proba" if classes else "predict"
    np.testing.assert_allclose(getattr(own, method)(x), getattr(theirs, method)(x), atol=1e-12)


def test_ties_do_not_favour_the_top_of_a_sorted_table():
    x, y = np.zeros((2000, 1)), np.arange(2000) // 1000
    shares = Neighbours(200, "uniform", 2).fit(x, y, 2).predict_proba(x[:1])
    assert shares[0] == pytest.approx([0.5, 0.5], abs=0.1)


def left_out(model, table):
    spec = {"kind": "cross_validation", "target": "y", "split": {"method": "leave_one_out"}}
    return restrap.run({**spec, "models": [{"type": "knn", **model}], "independent": True}, table)


@pytest.mark.parametrize("classes", [0, 3])
def test_leave_one_out_is_a_refit_for_each_row_on_the_scales_of_all(classes):
    random = np.random.default_rng(0)
    x = random.normal(size=(50, 2)) * [1, 40]
    y = random.integers(3, size=50) if classes else random.normal(size=50)
    model = {"n_neighbors": [1, 6], "weights": "distance", "p": [1, 2]}
    for each in left_out(model, {"a": x[:, 0], "b": x[:, 1], "y": y}).models:
        make = KNeighborsClassifier if classes else KNeighborsRegressor
        theirs = make(**{name: each.params[name] for name in model})
        wanted = cross_val_predict(theirs, x / x.std(axis=0), y, cv=LeaveOneOut())
        metric, losses = ("accuracy", wanted == y) if classes else ("mse", (wanted - y) ** 2)
        assert each.scores[metric].value == pytest.approx(losses.mean())


def test_a_row_left_out_never_meets_itself_among_its_copies():
    y = np.random.default_rng(0).normal(size=30)
    (found,) = left_out({"n_neighbors": 2}, {"x": np.arange(30) // 3 * 1.5, "y": y}).models
    others = (y.reshape(-1, 3).sum(axis=1).repeat(3) - y) / 2
    assert found.scores["mse"].value == pytest.approx(np.mean((others - y) ** 2))


def test_too_many_neighbours_fail_that_candidate_alone():
    x, y = np.random.default_rng(0).normal(size=(2, 12))
    result = left_out({"n_neighbors": [11, 12]}, {"x": x, "y": y})
    assert [each.failed_fits for each in result.models] == [0, 12]
    assert "`n_neighbors` is 12, but there are 11" in result.warnings[0].message
