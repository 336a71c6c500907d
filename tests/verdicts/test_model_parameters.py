"""A model's parameters reach its fit, or are refused."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import SVR

import restrap
from restrap.core.models.trees.boosting import Boosting
from restrap.core.models.trees.forest import Forest
from restrap.errors import InputError
from restrap.kinds import catalog
from restrap.local import compute
from tests.support.validating import FOLD, TABLE, V, W, X, Z, spec


class OwnBoosting(BaseEstimator):
    """Our boosting, built by hand. Any column parts two rows, and scikit-learn may pick another."""

    def fit(self, x, y):
        self.model_ = Boosting(2, max_leaf_nodes=None, min_samples_leaf=1).fit(x, y, 0)
        return self

    def predict(self, x):
        return self.model_.predict(x)


class OwnForest(ClassifierMixin, BaseEstimator):
    """Our forest, built by hand with the parameter that should reach it."""

    def __init__(self, max_features):
        self.max_features = max_features

    def fit(self, x, y):
        self.forest_ = Forest("gini", 3, max_features=self.max_features).fit(x, y)
        self.classes_ = self.forest_.classes_
        return self

    def predict(self, x):
        return self.forest_.predict(x)

    def predict_proba(self, x):
        return self.forest_.predict_proba(x)


@pytest.mark.parametrize(
    ("model", "target", "oracle"),
    [
        *(
            (
                {"type": "random_forest", "n_estimators": 3, **given},
                "up",
                OwnForest(**{"max_features": "sqrt", **given}),
            )
            for given in [{}, {"max_features": None}, {"max_features": 1}, {"max_features": 1.0}]
        ),
        *(
            (
                {"type": "svm", "kernel": "poly", "scale": False, **given},
                "y",
                SVR(kernel="poly", **given),
            )
            for given in [{}, {"degree": 1}, {"degree": 2}]
        ),
        (
            {
                "type": "gradient_boosting",
                "max_iter": 2,
                "max_leaf_nodes": None,
                "min_samples_leaf": 1,
            },
            "y",
            OwnBoosting(),
        ),
    ],
    ids=lambda each: str(each) if isinstance(each, dict) else "",
)
def test_parameters_reach_the_fit_after_a_trip_through_json(model, target, oracle):
    split, features = {"method": "predefined", "column": "fold"}, ["x", "z", "w", "v"]
    parsed = catalog.parse_spec(spec(model, target=target, features=features, split=split, seed=0))
    stored = type(parsed).model_validate_json(parsed.model_dump_json())
    rows = compute(stored, TABLE).tables["predictions"]().sort("row")
    x, folds = np.column_stack([X, Z, W, V]), PredefinedSplit(FOLD)
    if target == "y":
        found, expected = rows["prediction"], cross_val_predict(oracle, x, TABLE["y"], cv=folds)
    else:
        expected = cross_val_predict(oracle, x, TABLE["up"], cv=folds, method="predict_proba")[:, 1]
        found = rows["p_True"]
    assert found.to_numpy() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("model", "target", "field"),
    [
        ({"type": "logistic", "l1_ratio": 1}, "up", "l1_ratio"),
        ({"type": "tree", "class_weight": "balanced"}, "y", "class_weight"),
        ({"type": "svm", "class_weight": "balanced"}, "y", "class_weight"),
        ({"type": "svm", "epsilon": 1}, "up", "epsilon"),
        ({"type": "tree", "criterion": "gini"}, "y", "criterion"),
        ({"type": "mlp", "hidden_layer_sizes": [5, 9], "tune": True}, "y", "nothing to tune"),
    ],
)
def test_a_parameter_that_could_do_nothing_is_refused(model, target, field):
    with pytest.raises(InputError, match=field):
        restrap.run(spec(model, target=target), TABLE)


def test_names_keep_what_sets_candidates_apart():
    models = [
        {"type": "tree", "max_features": [1, 1.0, None]},
        {"type": "ridge", "alpha": [0.1, 1.0000001, 1.0000002]},
    ]
    assert [each.name for each in restrap.run(spec(*models), TABLE).models] == [
        "tree(max_features=1)",
        "tree(max_features=1.0)",
        "tree(max_features=none)",
        "ridge(alpha=0.1)",
        "ridge(alpha=1.0000001)",
        "ridge(alpha=1.0000002)",
    ]
