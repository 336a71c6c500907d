"""Our boosting against scikit-learn's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from restrap.core.models.trees import boosting
from restrap.core.models.trees.boosting import Boosting

SETTINGS = [
    {},
    {"max_leaf_nodes": 5, "learning_rate": 0.6},
    {"max_depth": 2, "l2_regularization": 30},
    {"max_leaf_nodes": None, "min_samples_leaf": 45},
    {"min_samples_leaf": 500},
]


def table(classes, rows, seed=0):
    """Fine numbers, coarse ones, some that are mostly 0, a constant, and a category's levels."""
    random = np.random.default_rng(seed)
    fine, coarse = random.normal(size=(rows, 3)), random.integers(7, size=(rows, 1))
    levels = random.integers(6, size=(rows, 1)) == np.arange(6)
    x = np.hstack([fine, coarse, np.maximum(fine[:, 2:] + coarse - 4, 0), 0 * coarse, levels])
    signal = x[:, 0] + x[:, 1] * x[:, 2] + x[:, 3] / 3 + 2 * x[:, 7] + 3 * random.normal(size=rows)
    return x, signal.argsort().argsort() ** 2 * classes // rows**2 if classes else signal


def theirs(x, y, classes, new, **params):
    if classes:
        return HistGradientBoostingClassifier(**params).fit(x, y).predict_proba(new)
    return HistGradientBoostingRegressor(**params).fit(x, y).predict(new)[:, None]


def ours(x, y, classes, new, **params):
    return Boosting(**params).fit(x, y, classes).predict_proba(new)


@pytest.mark.parametrize("params", SETTINGS, ids=str)
@pytest.mark.parametrize("classes", [0, 2, 4])
def test_predictions_are_scikit_learns(classes, params):
    # With 765 rows, the quantiles fall between two values, and with 901 on one.
    (x, y), (new, _) = table(classes, 765 if classes == 2 else 901), table(classes, 300, seed=1)
    # At first a class's rows all have one residual, so the splits of small nodes tie.
    params = {"max_iter": 5, **({"min_samples_leaf": 70} if classes else {}), **params}
    wanted = theirs(x, y, classes, new, **params)
    np.testing.assert_allclose(ours(x, y, classes, new, **params), wanted, atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_balanced_classes_weigh_on_the_bins_too(classes):
    (x, y), (new, _) = table(classes, 701), table(classes, 300, seed=1)
    params = {"max_iter": 5, "max_leaf_nodes": 4, "class_weight": "balanced"}
    wanted = theirs(x, y, classes, new, **params)
    np.testing.assert_allclose(ours(x, y, classes, new, **params), wanted, atol=1e-6)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 60), st.integers(1, 6), st.sampled_from([2, 6, None]))
def test_small_tables_of_ties_are_fitted_as_scikit_learn_fits_them(seed, rows, least, leaves):
    random = np.random.default_rng(seed)
    numbers = random.integers([1, 2, 3, 25], size=(rows, 4))
    x = 1.0 * np.hstack([numbers, random.integers(9, size=(rows, 1)) == np.arange(9)])
    y, params = random.normal(size=rows), {"min_samples_leaf": least, "max_leaf_nodes": leaves}
    wanted = theirs(x, y, 0, x, max_iter=2, **params)
    np.testing.assert_allclose(ours(x, y, 0, x, max_iter=2, **params), wanted, atol=1e-6)


def test_many_rows_columns_and_levels():
    random = np.random.default_rng(0)
    levels = random.integers(150, size=(2500, 1)) == np.arange(150)
    x = np.hstack([levels, random.integers(4, size=(2500, 30))]) * 1.0
    y, params = x @ random.normal(size=180), {"max_iter": 3, "min_samples_leaf": 5}
    y += 20 * levels @ random.normal(size=150)
    np.testing.assert_allclose(ours(x, y, 0, x, **params), theirs(x, y, 0, x, **params), atol=1e-5)


def test_rows_that_are_all_but_certain_are_not_split_further():
    x = np.random.default_rng(0).normal(size=(200, 1))
    y, params = 1 * (x[:, 0] > 0), {"max_iter": 30, "learning_rate": 1.0, "max_leaf_nodes": 2}
    np.testing.assert_allclose(ours(x, y, 2, x, **params), theirs(x, y, 2, x, **params), rtol=1e-4)


def test_the_room_for_histograms_changes_nothing(monkeypatch):
    x, y = table(3, 500)
    params = {"max_iter": 3, "max_leaf_nodes": 40, "min_samples_leaf": 2}
    wanted = ours(x, y, 3, x, **params)
    for room in (0, 50_000):
        monkeypatch.setattr(boosting, "_HISTOGRAM_BYTES", room)
        np.testing.assert_array_equal(ours(x, y, 3, x, **params), wanted)


@pytest.mark.parametrize("unit", [1e-200, 1e60])
def test_the_targets_unit_does_not_matter(unit):
    x, y = table(0, 300)
    wanted = ours(x, y, 0, x, max_iter=5)
    np.testing.assert_allclose(ours(x, y * unit, 0, x, max_iter=5) / unit, wanted)
