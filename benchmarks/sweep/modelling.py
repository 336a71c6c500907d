"""Every split and model type beside scikit-learn's own loop, then stability and pursuit."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
from sklearn import (
    compose,
    discriminant_analysis,
    dummy,
    ensemble,
    impute,
    linear_model,
    model_selection,
    neighbors,
    neural_network,
    pipeline,
    preprocessing,
    svm,
    tree,
)

from benchmarks.sweep.trials import Trial

NUMBERS = ["x", "u", "v", "w"]
FEATURES = [*NUMBERS, "region"]
FOLDS = 3

# Each type's estimator, its parameters, and the most rows that it is worth waiting for.
REGRESSORS: dict[str, tuple[Any, dict[str, Any], int]] = {
    "baseline": (dummy.DummyRegressor, {}, 10**6),
    "linear": (linear_model.LinearRegression, {}, 10**6),
    "ridge": (linear_model.Ridge, {}, 10**6),
    "lasso": (linear_model.Lasso, {"alpha": 0.01}, 10**6),
    "elastic_net": (linear_model.ElasticNet, {"alpha": 0.01}, 10**6),
    "knn": (neighbors.KNeighborsRegressor, {}, 10**5),
    "tree": (tree.DecisionTreeRegressor, {"max_depth": 6}, 10**5),
    "random_forest": (ensemble.RandomForestRegressor, {"n_estimators": 5, "max_depth": 6}, 10**5),
    "gradient_boosting": (ensemble.HistGradientBoostingRegressor, {"max_iter": 20}, 10**5),
    "svm": (svm.SVR, {}, 100),
    "mlp": (neural_network.MLPRegressor, {"max_iter": 5}, 10**5),
    "pp_regression": (None, {"terms": 2}, 10**5),
}
CLASSIFIERS: dict[str, tuple[Any, dict[str, Any], int]] = {
    "logistic": (linear_model.LogisticRegression, {"C": 1}, 10**6),
    "lda": (discriminant_analysis.LinearDiscriminantAnalysis, {}, 10**6),
    "pp_discriminant": (None, {}, 10**5),
}
SPLITS: dict[str, tuple[dict[str, Any], Any]] = {
    "holdout": ({"repeats": FOLDS}, model_selection.ShuffleSplit(FOLDS, test_size=0.2)),
    "kfold": ({"folds": FOLDS, "group": "customer"}, model_selection.GroupKFold(FOLDS)),
    "time_series": ({"folds": FOLDS}, model_selection.TimeSeriesSplit(FOLDS)),
    "predefined": ({"column": "called"}, model_selection.KFold(2)),
    "bootstrap": ({"resamples": FOLDS}, model_selection.ShuffleSplit(FOLDS, test_size=0.37)),
    "leave_one_out": ({}, None),
}


def _validate(estimator: Any, target: str, split: Any, table: pd.DataFrame) -> Any:
    """The held-out scores, and the training score of the fit to all rows, as ours gives."""
    numbers = pipeline.make_pipeline(
        impute.SimpleImputer(strategy="median", add_indicator=True), preprocessing.StandardScaler()
    )
    prepare = compose.make_column_transformer(
        (numbers, NUMBERS), (preprocessing.OneHotEncoder(), ["region"])
    )
    model, x, y = pipeline.make_pipeline(prepare, estimator), table[FEATURES], table[target]
    scores = model_selection.cross_val_score(model, x, y, cv=split, groups=table["customer"])
    return scores, model.fit(x, y).score(x, y)


def _spec(target: str, model: dict[str, Any], split: dict[str, Any]) -> dict[str, Any]:
    fields = {"target": target, "features": FEATURES, "models": [model], "split": split}
    return {"kind": "cross_validation", **fields}


def trials(rows: int) -> Iterator[Trial]:
    folds = model_selection.KFold(FOLDS, shuffle=True)
    for target, types in (("y", REGRESSORS), ("flag", CLASSIFIERS)):
        for name, (estimator, parameters, most) in types.items():
            if rows <= most:
                spec = _spec(target, {"type": name, **parameters}, {"folds": FOLDS})
                peer = estimator and partial(_validate, estimator(**parameters), target, folds)
                yield Trial(f"model {name}", spec, peer)
    for method, (fields, split) in SPLITS.items():
        peer = split and partial(_validate, linear_model.LinearRegression(), "y", split)
        spec = _spec("y", {"type": "linear"}, {"method": method, **fields})
        yield Trial(f"split {method}", spec, peer)
    lasso = {"target": "y", "features": FEATURES, "models": [{"type": "lasso"}]}
    yield Trial("stability", {"kind": "stability", "resamples": 10, **lasso})
    for kind in ("pp_clustering", "pp_dynamic_clustering", "pp_components"):
        yield Trial(kind, {"kind": kind, "features": NUMBERS})
    yield Trial("pp_decision", {"kind": "pp_decision", "features": ["u", "v", "w"]})
    small = {"features": NUMBERS, "split": {"folds": FOLDS}}
    yield Trial("pp_regression", {"kind": "pp_regression", "target": "y", "terms": 2, **small})
    yield Trial("pp_discriminant", {"kind": "pp_discriminant", "target": "flag", **small})
