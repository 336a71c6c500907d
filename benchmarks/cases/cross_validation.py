"""Cross-validation on generated numbers, against scikit-learn, cvmatrix and mlxtend.

Where the folds are random, each side draws its own.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import PredefinedSplit, cross_val_score, permutation_test_score
from sklearn.preprocessing import scale

from benchmarks.harness import Answer, Case, Columns, PythonPeer, close

ALPHAS = np.logspace(-2, 5, 20).tolist()
RIDGE = {"type": "ridge", "alpha": ALPHAS}
GIVEN_FOLDS = {"method": "predefined", "column": "fold"}

Arrays = tuple[Any, Any, Any]


def table(
    rows: int, width: int, *, signal: float = 1, classes: bool = False, folds: int = 0
) -> Callable[[], Columns]:
    def columns() -> Columns:
        random = np.random.default_rng(0)
        x = random.normal(size=(width, rows))
        y = signal * random.normal(size=width) @ x / np.sqrt(width) + random.normal(size=rows)
        given = {"fold": np.arange(rows) % folds} if folds else {}
        features = {f"x{place}": column for place, column in enumerate(x)}
        return {**features, **given, "y": 1 * (y > 0) if classes else y}

    return columns


def arrays(columns: Columns) -> Arrays:
    x = np.column_stack([column for name, column in columns.items() if name.startswith("x")])
    return x, columns["y"], columns.get("fold")


def spec(model: dict[str, Any], **fields: Any) -> dict[str, Any]:
    return {"kind": "cross_validation", "target": "y", "models": [model], **fields}


def scores(result: Any) -> Answer:
    return {"scores": [model.scores[result.ranked_by].value for model in result.models]}


def ridge_cv(given: Arrays) -> Answer:
    fitted = RidgeCV(ALPHAS, store_cv_results=True).fit(scale(given[0]), given[1])
    return {"scores": fitted.cv_results_.mean(axis=0)}


def cvmatrix(given: Arrays) -> Answer:
    from cvmatrix.cvmatrix import CVMatrix

    (x, y, _), random, errors = given, np.random.default_rng(0), []
    products = CVMatrix(center_X=True, center_Y=True, scale_X=True, scale_Y=False, copy=False)
    products.fit(x, y[:, None])
    for _ in range(10):
        for test in np.array_split(random.permutation(y.size), 10):
            (xx, xy), (x_mean, x_sd, y_mean, _) = products.training_XTX_XTY(test)
            values, vectors = np.linalg.eigh(xx)
            slopes = vectors @ (vectors.T @ xy / (values[:, None] + ALPHAS)) / x_sd.T
            errors.append(
                (((x[test] - x_mean) @ slopes + y_mean - y[test, None]) ** 2).mean(axis=0)
            )
    return {"scores": np.mean(errors, axis=0)}


def permutation_test(permutations: int) -> Callable[[Arrays], Answer]:
    def run(given: Arrays) -> Answer:
        x, y, folds = given
        score, null, _ = permutation_test_score(
            Ridge(),
            scale(x),
            y,
            groups=folds,
            cv=PredefinedSplit(folds),
            n_permutations=permutations,
            scoring="neg_mean_squared_error",
        )
        return {"score": -score, "null_mean": -null.mean()}

    return run


def score_and_null(result: Any) -> Answer:
    model = result.models[0]
    edges = np.array(model.null_scores.edges)
    null_mean = np.average((edges[1:] + edges[:-1]) / 2, weights=model.null_scores.counts)
    return {"score": model.scores["mse"].value, "null_mean": null_mean}


def mlxtend(given: Arrays) -> Answer:
    from mlxtend.evaluate import bootstrap_point632_score

    found = bootstrap_point632_score(LinearRegression(), *given[:2], 200, ".632", random_seed=0)
    return {"scores": [found.mean()]}


def logistic(given: Arrays) -> Answer:
    x, y, folds = given
    model, split = LogisticRegression(C=np.inf), PredefinedSplit(folds)
    return {"scores": [-cross_val_score(model, x, y, cv=split, scoring="neg_brier_score").mean()]}


CASES = [
    Case(
        name="Ridge, leave-one-out, 100,000 × 50, 20 penalties",
        data=table(100_000, 50),
        spec=spec(RIDGE, split={"method": "leave_one_out"}),
        answer=scores,
        peers=[PythonPeer("RidgeCV", ridge_cv, prepare=arrays)],
        target=8,
        agree=close(rtol=1e-6),
    ),
    Case(
        name="Ridge, 10 × 10-fold, 100,000 × 50, 20 penalties",
        data=table(100_000, 50),
        spec=spec(RIDGE, split={"method": "kfold", "repeats": 10}),
        answer=scores,
        peers=[PythonPeer("cvmatrix", cvmatrix, prepare=arrays)],
        target=4,
        agree=close(rtol=1e-3),
    ),
    Case(
        name="Logistic, 10-fold, 20,000 × 20",
        data=table(20_000, 20, classes=True, folds=10),
        spec=spec({"type": "logistic"}, split=GIVEN_FOLDS),
        answer=scores,
        peers=[PythonPeer("scikit-learn", logistic, prepare=arrays)],
        target=4,
        agree=close(rtol=1e-3),
    ),
    Case(
        name="Ridge permutation test, 1,000 × 20, B = 999",
        data=table(1_000, 20, signal=0.15, folds=5),
        spec=spec({"type": "ridge"}, split=GIVEN_FOLDS, permutations=999),
        answer=score_and_null,
        peers=[PythonPeer("scikit-learn", permutation_test(99), prepare=arrays, scale=10)],
        target=100,
        agree=close(rtol=5e-3),
    ),
    Case(
        name=".632, linear, 1,000 × 20, B = 200",
        data=table(1_000, 20),
        spec=spec({"type": "linear"}, split={"method": "bootstrap", "estimator": "632"}),
        answer=scores,
        peers=[PythonPeer("mlxtend", mlxtend, prepare=arrays)],
        target=20,
        # mlxtend's training score is that of each resample's model, which is a little worse.
        agree=close(rtol=0.02),
    ),
]
