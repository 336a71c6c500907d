"""Users' own estimators, against `cross_val_score` on the same frame and the same five folds."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from benchmarks.cases.real_tables import CREDIT
from benchmarks.harness import Answer, Case, Columns, PythonPeer

TEXTS = ["Home", "Marital", "Records", "Job"]


def pipeline(model: Any) -> Any:
    text = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    return make_pipeline(make_column_transformer((text, TEXTS), remainder=numbers), model)


def forest() -> Any:
    return pipeline(RandomForestClassifier(random_state=0))


def credit(folds: int = 5) -> Columns:
    frame = pd.DataFrame(CREDIT()).fillna(dict.fromkeys(TEXTS, "unknown"))
    return dict(frame.assign(fold=np.arange(len(frame)) % folds).items())


def spec(model: Any, metric: str) -> dict[str, Any]:
    split = {"method": "predefined", "column": "fold"}
    fields = {"target": "y", "models": [model], "metrics": [metric], "split": split}
    return {"kind": "cross_validation", **fields}


def as_polars(columns: Columns) -> tuple[Any, Any, Any]:
    """Restrap is timed on a polars frame, which is then what its estimator gets."""
    import polars as pl

    frame = pl.from_pandas(pd.DataFrame(columns))
    return frame.drop("y", "fold"), columns["y"], PredefinedSplit(columns["fold"])


def scored(model: Any, metric: str, given: tuple[Any, Any, Any]) -> Answer:
    x, y, folds = given
    return {"score": cross_val_score(model, x, y, cv=folds, scoring=metric).mean()}


def score(result: Any) -> Answer:
    return {"score": result.models[0].scores[result.ranked_by].value}


def case(name: str, model: Any, metric: str) -> Case:
    return Case(
        name=f"Your own {name}, 5-fold: credit",
        data=credit,
        spec=spec(model, metric),
        answer=score,
        peers=[PythonPeer("cross_val_score", partial(scored, model, metric), prepare=as_polars)],
        target=0.95,
    )


CASES = [
    case("pipeline with `LinearSVC`", pipeline(LinearSVC(random_state=0)), "roc_auc"),
    case("pipeline with a forest", forest(), "accuracy"),
]
