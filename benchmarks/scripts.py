"""The scikit-learn script that a competent user would write, for each of our model types."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

# Each type's regressor and classifier.
ESTIMATORS: dict[str, tuple[Any, Any]] = {
    "baseline": (DummyRegressor, DummyClassifier),
    "linear": (linear_model.LinearRegression, None),
    "ridge": (linear_model.Ridge, None),
    "lasso": (linear_model.Lasso, None),
    "elastic_net": (linear_model.ElasticNet, None),
    "logistic": (None, linear_model.LogisticRegression),
    "lda": (None, LinearDiscriminantAnalysis),
    "knn": (neighbors.KNeighborsRegressor, neighbors.KNeighborsClassifier),
    "tree": (tree.DecisionTreeRegressor, tree.DecisionTreeClassifier),
    "random_forest": (ensemble.RandomForestRegressor, ensemble.RandomForestClassifier),
    "gradient_boosting": (
        ensemble.HistGradientBoostingRegressor,
        ensemble.HistGradientBoostingClassifier,
    ),
    "svm": (svm.SVR, svm.SVC),
    "mlp": (neural_network.MLPRegressor, neural_network.MLPClassifier),
}
_UNSCALED = ("baseline", "tree", "random_forest", "gradient_boosting")


def preparation(x: pd.DataFrame, *, scale: bool = True) -> Any:
    """Only the steps that these columns need."""
    numbers = x.select_dtypes(["number", "bool"]).columns.tolist()
    steps = [SimpleImputer(strategy="median", add_indicator=True)] * int(
        x[numbers].isna().any(axis=None)
    )
    numeric = make_pipeline(*steps, StandardScaler() if scale else "passthrough")
    if not (texts := x.columns.difference(numbers).tolist()):
        return numeric
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False, max_categories=251)
    return make_column_transformer((numeric, numbers), (one_hot, texts))


def scores(
    model: Mapping[str, Any], x: pd.DataFrame, y: pd.Series, cv: Any, *, classes: bool
) -> list[float]:
    """The MSE or the Brier score of each candidate of one of our model specs."""
    kind, given = model["type"], {name: it for name, it in model.items() if name != "type"}
    lists = {name: each for name, each in given.items() if isinstance(each, list)}
    estimator = ESTIMATORS[kind][classes](**{it: given[it] for it in given.keys() - lists})
    prefix = "model__"
    if kind == "svm" and classes:
        estimator, prefix = CalibratedClassifierCV(estimator, ensemble=False), "model__estimator__"
    elif kind == "logistic" and "C" not in given:
        estimator.set_params(C=np.inf)  # The same model as ours, which has no penalty.
    elif kind == "lda" and lists:
        estimator.set_params(solver="lsqr")
    whole = Pipeline(
        [("columns", preparation(x, scale=kind not in _UNSCALED)), ("model", estimator)]
    )
    options = {"cv": cv, "scoring": _brier if classes else "neg_mean_squared_error"}
    if not lists:
        return [-cross_val_score(whole, x, y, error_score="raise", **options).mean()]
    grid = {prefix + name: values for name, values in lists.items()}
    search = GridSearchCV(whole, grid, refit=False, error_score="raise", **options).fit(x, y)
    return list(-search.cv_results_["mean_test_score"])


def _brier(fitted: Any, x: pd.DataFrame, y: pd.Series) -> float:
    """scikit-learn's own scorer fails on a fold that lacks a class."""
    errors = (fitted.predict_proba(x) - (y.to_numpy()[:, None] == fitted.classes_)) ** 2
    return -float(np.mean(errors.sum(axis=1))) / (2 if fitted.classes_.size == 2 else 1)
