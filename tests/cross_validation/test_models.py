"""Each model type against a scikit-learn pipeline built by hand, on predefined folds."""

import warnings
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from sklearn import dummy, ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest, f_classif, f_regression
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import PredefinedSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

import restrap
from restrap.analysis.modelling.model_types import Model
from restrap.core.models.estimators import Logistic
from restrap.core.pursuit.discriminant import PursuitDiscriminant
from restrap.core.pursuit.regression import PursuitRegressor

NUMBERS = ["a", "b", "c"]
SEEDED = {"random_state": 0}
EXACT = {"solver": "newton-cg", "tol": 1e-12}
SMALL_NET = {"hidden_layer_sizes": [5], "max_iter": 15}
REGRESSORS = [
    ({"type": "baseline"}, dummy.DummyRegressor()),
    ({"type": "linear"}, linear_model.LinearRegression()),
    ({"type": "ridge", "alpha": 3}, linear_model.Ridge(3)),
    ({"type": "lasso", "alpha": 0.1}, linear_model.Lasso(0.1)),
    ({"type": "elastic_net", "alpha": 0.1}, linear_model.ElasticNet(0.1)),
    ({"type": "knn"}, neighbors.KNeighborsRegressor()),
    ({"type": "tree", "max_depth": 3}, tree.DecisionTreeRegressor(max_depth=3, **SEEDED)),
    ({"type": "random_forest", "n_estimators": 4}, ensemble.RandomForestRegressor(4, **SEEDED)),
    (
        {"type": "gradient_boosting", "n_estimators": 5},
        ensemble.HistGradientBoostingRegressor(max_iter=5),
    ),
    ({"type": "svm", "C": 2}, svm.SVR(C=2)),
    ({"type": "mlp", **SMALL_NET}, neural_network.MLPRegressor(**SMALL_NET, **SEEDED)),
    ({"type": "pp_regression", "terms": 1}, PursuitRegressor(1)),
]
CLASSIFIERS = [
    ({"type": "baseline"}, dummy.DummyClassifier()),
    ({"type": "logistic"}, linear_model.LogisticRegression(C=1e10, **EXACT)),
    ({"type": "logistic", "C": 0.3}, linear_model.LogisticRegression(C=0.3, **EXACT)),
    (
        {"type": "logistic", "C": 1, "class_weight": "balanced"},
        linear_model.LogisticRegression(class_weight="balanced"),
    ),
    ({"type": "lda"}, LinearDiscriminantAnalysis()),
    ({"type": "knn"}, neighbors.KNeighborsClassifier()),
    ({"type": "tree", "max_depth": 3}, tree.DecisionTreeClassifier(max_depth=3, **SEEDED)),
    ({"type": "random_forest", "n_estimators": 4}, ensemble.RandomForestClassifier(4, **SEEDED)),
    (
        {"type": "gradient_boosting", "max_iter": 5},
        ensemble.HistGradientBoostingClassifier(max_iter=5),
    ),
    ({"type": "svm"}, svm.SVC(break_ties=True)),
    ({"type": "mlp", **SMALL_NET}, neural_network.MLPClassifier(**SMALL_NET, **SEEDED)),
    ({"type": "pp_discriminant"}, PursuitDiscriminant()),
]


def frame(classes=0, rows=240):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, 3)) * [1, 30, 1] + 5, columns=NUMBERS)
    table["g"] = random.choice(["u", "v", "w"], rows)
    signal = table.a - table.b / 40 + (table.g == "u") + 2 * random.normal(size=rows)
    table["y"] = pd.qcut(signal, classes, labels=False) if classes else signal
    table.loc[random.random(rows) < 0.25, "c"] = np.nan
    return table.assign(fold=np.arange(rows) % 3)


def by_hand(pipeline, table, features, scoring):
    with warnings.catch_warnings(action="ignore"):
        folds = PredefinedSplit(table.fold)
        found = cross_validate(pipeline, table[features], table.y, cv=folds, scoring=scoring)
    return [abs(found[f"test_{name}"].mean()) for name in scoring]


def ours(model, table, metrics, **fields):
    split = {"method": "predefined", "column": "fold"}
    asked = {"kind": "cross_validation", "target": "y", "models": [model], "split": split}
    (found,) = restrap.run({**asked, "metrics": metrics, **fields}, table.to_dict("list")).models
    return [found.scores[metric].value for metric in metrics]


def prepared(model, estimator):
    trees = model["type"] in ("tree", "random_forest", "gradient_boosting")
    numbers = make_pipeline(SimpleImputer(strategy="median"), None if trees else StandardScaler())
    parts = [
        ("x", numbers, NUMBERS),
        ("gaps", MissingIndicator(), NUMBERS),
        ("g", OneHotEncoder(), ["g"]),
    ]
    return make_pipeline(ColumnTransformer(parts, sparse_threshold=0), estimator)


def test_every_type_is_covered():
    types = {each.model_fields["type"].default for each in get_args(get_args(Model)[0])}
    assert types == {model["type"] for model, _ in REGRESSORS + CLASSIFIERS}


@pytest.mark.parametrize(("model", "estimator"), REGRESSORS, ids=[m["type"] for m, _ in REGRESSORS])
def test_regression(model, estimator):
    table, scoring = frame(), ["neg_mean_squared_error", "neg_mean_absolute_error"]
    wanted = by_hand(prepared(model, estimator), table, [*NUMBERS, "g"], scoring)
    assert ours(model, table, ["mse", "mae"]) == pytest.approx(wanted, rel=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("model", "estimator"), CLASSIFIERS, ids=[m["type"] for m, _ in CLASSIFIERS]
)
def test_classification(model, estimator, classes):
    metrics = {"accuracy": "accuracy", "f1": "f1" if classes == 2 else "f1_macro"}
    if model["type"] != "svm":
        metrics |= {"log_loss": "neg_log_loss", "roc_auc": "roc_auc_ovr"}
    elif classes == 2:
        metrics |= {"roc_auc": "roc_auc"}
    table = frame(classes)
    wanted = by_hand(prepared(model, estimator), table, [*NUMBERS, "g"], list(metrics.values()))
    assert ours(model, table, list(metrics)) == pytest.approx(wanted, rel=1e-6)


@pytest.mark.parametrize(
    ("classes", "test", "estimator", "model"),
    [
        (0, f_regression, linear_model.Ridge(5), {"type": "ridge", "alpha": 5}),
        (3, f_classif, neighbors.KNeighborsClassifier(), {"type": "knn"}),
    ],
)
def test_selection_then_polynomials(classes, test, estimator, model):
    table = frame(classes).fillna(0.0)
    steps = [SelectKBest(test, k=2), StandardScaler(), PolynomialFeatures(3, include_bias=False)]
    scoring, metric = (
        ("accuracy", "accuracy") if is_classifier(estimator) else ("neg_mean_squared_error", "mse")
    )
    wanted = by_hand(make_pipeline(*steps, StandardScaler(), estimator), table, NUMBERS, [scoring])
    found = ours({**model, "select": 2, "degree": 3}, table, [metric], features=NUMBERS)
    assert found == pytest.approx(wanted, rel=1e-8)


def test_svm_probabilities_are_calibrated_and_leave_its_labels_alone():
    table = frame(2)
    accuracy, loss = ours({"type": "svm"}, table, ["accuracy", "log_loss"])
    assert [accuracy] == ours({"type": "svm"}, table, ["accuracy"])
    assert loss < np.log(2)


def test_wide_penalised_logistic_matches_scikit_learn():
    x, y = np.random.default_rng(0).normal(size=(20, 70)), np.arange(20) % 2
    wanted = linear_model.LogisticRegression(C=0.5, **EXACT).fit(x, y)
    np.testing.assert_allclose(Logistic(2.0).fit(x, y).coef_, wanted.coef_, atol=1e-8)


def test_logistic_with_many_unknowns_matches_scikit_learn():
    x, y = np.random.default_rng(0).normal(size=(300, 40)), np.arange(300) % 5
    wanted = linear_model.LogisticRegression(C=0.5, **EXACT).fit(x, y).predict_proba(x)
    np.testing.assert_allclose(Logistic(2.0).fit(x, y).predict_proba(x), wanted, atol=1e-3)
