"""Our trees and forests against scikit-learn's, and against trying every split."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import restrap
from restrap.core.models.trees.forest import Forest, RankedRows

CRITERIA = [
    ("squared_error", 0),
    ("poisson", 0),
    ("gini", 2),
    ("gini", 4),
    ("entropy", 2),
    ("log_loss", 4),
]
LIMITS = [
    {"max_depth": 3},
    {"min_samples_leaf": 40},
    {"min_samples_split": 150},
    {"max_leaf_nodes": 9},
    {"max_leaf_nodes": 7, "max_depth": 3},
    {"ccp_alpha": 0.008},
]


def table(classes, rows=900, seed=0):
    """Fine numbers, coarse ones and a category's levels, all exact in single precision."""
    random = np.random.default_rng(seed)
    fine, coarse = random.normal(size=(rows, 3)), random.integers(7, size=(rows, 1))
    levels = random.integers(8, size=(rows, 1)) == np.arange(8)
    x = np.hstack([fine, coarse, levels, ~levels[:, :2].any(axis=1, keepdims=True)])
    signal = x[:, 0] + x[:, 1] * x[:, 2] + x[:, 3] / 3 + 2 * x[:, 5] + random.normal(size=rows)
    y = signal.argsort().argsort() ** 2 * classes // rows**2 if classes else np.exp(signal / 4)
    return x.astype(np.float32).astype(float), y


def theirs(classes, **params):
    return (DecisionTreeClassifier if classes else DecisionTreeRegressor)(
        **{"random_state": 0, **params}
    )


def outputs(model, x, classes):
    return model.predict_proba(x) if classes else model.predict(x)


def meets_a_tie(own, wanted):
    """Whether the trees first part at two different splits that gain exactly as much."""
    (tree,), other = own.trees_, wanted.tree_
    summed = other.impurity * other.weighted_n_node_samples / other.weighted_n_node_samples[0]
    pairs = [(0, 0)]
    for node, twin in pairs:
        child, left, right = tree.children[node], other.children_left, other.children_right
        if child and left[twin] > 0:
            if tree.thresholds[node] != pytest.approx(other.threshold[twin]):
                gain = summed[twin] - summed[left[twin]] - summed[right[twin]]
                return tree.gains[node] == pytest.approx(gain, rel=1e-9)
            pairs += [(child, left[twin]), (child + 1, right[twin])]
    return False


@pytest.mark.parametrize("limits", LIMITS, ids=str)
@pytest.mark.parametrize(("criterion", "classes"), CRITERIA)
def test_a_tree_is_scikit_learns(criterion, classes, limits):
    new, _ = table(classes, seed=99)
    for weights in [{}, {"class_weight": "balanced"}][: 1 + bool(classes)]:
        params = {"criterion": criterion, "min_samples_leaf": 12, **limits, **weights}
        tables = (table(classes, seed=seed) for seed in range(5))
        fits = ((Forest(**params).fit(*it), theirs(classes, **params).fit(*it)) for it in tables)
        own, wanted = next(each for each in fits if not meets_a_tie(*each))
        assert wanted.get_n_leaves() > 2
        np.testing.assert_allclose(outputs(own, new, classes), outputs(wanted, new, classes))
        np.testing.assert_allclose(own.feature_importances_, wanted.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("limits", [{"max_depth": 2}, {"max_leaf_nodes": 4}, {"ccp_alpha": 0.02}])
def test_a_tree_of_medians_is_scikit_learns(limits):
    x, y = table(0, rows=300)
    params = {"criterion": "absolute_error", "min_samples_leaf": 12, **limits}
    wanted = theirs(0, **params).fit(x, y)
    assert wanted.get_n_leaves() > 2
    np.testing.assert_allclose(Forest(**params).fit(x, y).predict(x), wanted.predict(x))


@pytest.mark.parametrize(("criterion", "classes"), [*CRITERIA[:4], ("absolute_error", 0)])
def test_a_forest_is_the_mean_of_scikit_learns_trees_on_its_samples(criterion, classes):
    x, y = table(classes)
    x, y = x[np.argsort(y, kind="stable")], np.sort(y)
    params = {"criterion": criterion, "max_depth": 2, "min_samples_leaf": 30}
    forest = Forest(n_estimators=3, **params).fit(x, y)
    trees = [theirs(classes, **params).fit(x, y, counts) for counts, _ in forest.samples(y)]
    wanted = np.mean([outputs(each, x, classes) for each in trees], axis=0)
    np.testing.assert_allclose(outputs(forest, x, classes), wanted)


def impurity(y, criterion):
    if criterion == "gini":
        return y.size - (np.bincount(y) ** 2).sum() / y.size
    return np.abs(y - np.median(y)).sum() if criterion == "absolute_error" else y.var() * y.size


def best_gain(x, y, criterion, least):
    sides = (column <= value for column in x.T for value in np.unique(column)[:-1])
    allowed = (left for left in sides if least <= left.sum() <= y.size - least)
    rest = [impurity(y[left], criterion) + impurity(y[~left], criterion) for left in allowed]
    return impurity(y, criterion) - min(rest) if rest and np.ptp(y) else None


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6),
    st.integers(1, 40),
    st.sampled_from(["gini", "squared_error", "absolute_error"]),
    st.integers(1, 3),
)
def test_every_node_has_the_best_split_even_among_ties(seed, rows, criterion, least):
    random = np.random.default_rng(seed)
    numbers = random.integers([1, 2, 3, 25, 10**6], size=(rows, 5))
    x = np.hstack([numbers, random.integers(9, size=(rows, 1)) == np.arange(9)]).astype(float)
    y = random.integers(3, size=rows)
    (tree,) = Forest(criterion, min_samples_leaf=least).fit(x, y).trees_
    waiting = [(0, np.arange(rows))]
    for node, own in waiting:
        wanted = best_gain(x[own], y[own], criterion, least)
        assert (wanted is None) == (tree.children[node] == 0)
        if wanted is not None:
            left = x[own, tree.columns[node]] <= tree.thresholds[node]
            rest = impurity(y[own[left]], criterion) + impurity(y[own[~left]], criterion)
            assert impurity(y[own], criterion) - rest == pytest.approx(wanted, abs=1e-9)
            assert tree.gains[node] * rows == pytest.approx(wanted, abs=1e-9)
            waiting += [(tree.children[node], own[left]), (tree.children[node] + 1, own[~left])]


def test_a_deep_tree_of_many_rows_is_scikit_learns():
    x, y = table(0, rows=6000)
    wanted = theirs(0, min_samples_leaf=2).fit(x[:, :2], y).predict(x[:, :2])
    found = Forest("squared_error", min_samples_leaf=2).fit(x[:, :2], y).predict(x[:, :2])
    np.testing.assert_allclose(found, wanted)


@pytest.mark.parametrize(
    ("max_features", "tried"), [("sqrt", 4), ("log2", 4), (0.5, 10), (1, 1), (1.0, 20), (99, 20)]
)
def test_a_node_tries_as_many_columns_as_asked(max_features, tried):
    x = np.random.default_rng(0).normal(size=(60, 20))
    forest = Forest("gini", 600, max_depth=1, max_features=max_features).fit(x, 1 * (x[:, 7] > 0))
    found = np.mean([tree.columns[0] == 7 for tree in forest.trees_])
    assert found == pytest.approx(tried / 20, abs=3 * (tried * (20 - tried) / 600) ** 0.5 / 20)


def test_tied_columns_are_chosen_alike_and_constant_ones_never():
    x = np.random.default_rng(0).normal(size=(40, 1)) * [0, 1, 1, 0, -1]
    for max_features in (None, 1):
        forest = Forest("squared_error", 300, max_depth=2, max_features=max_features)
        found = forest.fit(x, x[:, 1]).feature_importances_
        assert found == pytest.approx([0, 1 / 3, 1 / 3, 0, 1 / 3], abs=0.08)


def test_a_balanced_forest_weighs_a_rare_class_as_scikit_learns_does():
    (x, y), (new, _) = table(4, rows=400), table(4, seed=1)
    params = {
        "n_estimators": 40,
        "max_features": "sqrt",
        "class_weight": "balanced",
        "max_depth": 4,
    }
    wanted = RandomForestClassifier(**params, random_state=0).fit(x, y).predict_proba(new)
    found = Forest("gini", **params).fit(x, y).predict_proba(new)
    assert found.mean(axis=0) == pytest.approx(wanted.mean(axis=0), abs=0.015)


def test_one_huge_target_costs_the_other_rows_no_detail():
    x, y = table(0, rows=200)
    y[0] = 1e40
    np.testing.assert_array_equal(Forest("squared_error").fit(x, y).predict(x), y)


def test_ranking_needs_little_more_memory_than_it_keeps():
    x = np.random.default_rng(0).normal(size=(100, 10_000)).T
    RankedRows(x[:9], x[:9, 0])  # Loads the kernels.
    tracemalloc.start()
    ranks = RankedRows(x, np.arange(len(x))).ranks
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(ranks, x.T.argsort().argsort())
    assert peak < 2 * x.nbytes


def test_neighbouring_floats_can_be_parted():
    x = np.nextafter(1.0, [[0], [1], [2]])
    assert Forest("gini").fit(x, np.arange(3)).predict(x).tolist() == [0, 1, 2]


def test_poisson_fails_on_a_negative_target_and_says_why():
    models = [{"type": "baseline"}, {"type": "tree", "criterion": "poisson"}]
    spec = {"kind": "cross_validation", "target": "y", "models": models}
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    assert "targets of 0 or more" in restrap.run(spec, {"x": x, "y": y}).warnings[0].message
