"""The learner's contract, for every built-in type and for one from outside."""

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from restrap.analysis.modelling.dataset import Target, problem_of
from restrap.analysis.modelling.model_types import BuiltInModel
from restrap.analysis.modelling.models import ModelSpec, candidates_of
from restrap.core.aggregates.metrics import accuracy, mse, roc_auc
from restrap.core.aggregates.probabilities import brier
from restrap.core.models.fitting import Training, cross_predict
from restrap.core.models.learner import Candidate, Learner
from restrap.core.splits.folds import KFold
from restrap.errors import InputError

RANDOM = np.random.default_rng(0)
TABLE = pl.DataFrame({"x": RANDOM.normal(size=90), "shop": RANDOM.choice(["a", "b", "c"], 90)})
SIGNAL = TABLE["x"].to_numpy() + (TABLE["shop"] == "a").to_numpy() + RANDOM.normal(size=90)
LABELS = 1 * (SIGNAL > 0.3)
QUICK = {
    "random_forest": {"n_estimators": 3},
    "gradient_boosting": {"max_iter": 3},
    "mlp": {"max_iter": 3},
    "pp_regression": {"terms": 1},
}
TYPES = [
    pytest.param(kind(**QUICK.get(name, {})), classify, id=f"{name}-{classify}")
    for kind in get_args(BuiltInModel)
    for name in [kind().type]
    for classify, learner in [(False, kind.regressor), (True, kind.classifier)]
    if learner
]


def problem_and_folds(classify):
    target = Target(LABELS, [0, 1]) if classify else Target(SIGNAL, [])
    problem = problem_of(TABLE, TABLE.columns, target)
    return problem, KFold(3).all_folds(problem.units, 0)


@pytest.mark.parametrize(("model", "classify"), TYPES)
def test_every_route_gives_what_the_estimator_itself_predicts(model, classify):
    problem, folds = problem_and_folds(classify)
    (candidate,) = candidates_of([model], classify=classify, metrics=[brier if classify else mse])
    assert candidate.learner.clone(0) is not candidate.learner.clone(0)
    held_out = cross_predict(problem, [candidate], folds, 0).prediction[0]
    for fold in range(len(folds)):
        fitted = Training(problem, folds.train(fold)).fit(candidate, 0)
        x = fitted.design.apply(problem.features.take(folds.test(fold))).T
        np.testing.assert_allclose(held_out.values[fold], fitted.estimator.predict(x), atol=1e-8)
        if classify:
            wanted = fitted.estimator.predict_proba(x).T
            np.testing.assert_allclose(held_out.probabilities[fold], wanted, atol=1e-8)


class Cautious(RidgeClassifier):
    """It has no probabilities, and calls a row positive only past a margin."""

    def predict(self, x):
        return self.classes_[1 * (self.decision_function(x) > 0.3)]


@dataclass(frozen=True)
class Outside(Learner):
    estimator: Any

    def clone(self, seed):
        return clone(self.estimator)


ENCODER = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
PIPELINE = make_pipeline(ENCODER, Cautious())


def test_a_learner_from_outside_gets_the_frame_and_keeps_its_own_rule():
    problem, folds = problem_and_folds(True)
    learner = Outside(PIPELINE, gives="scores", prepared=False)
    held_out = cross_predict(problem, [Candidate("own", "own", learner)], folds, 0)
    for fold in range(len(folds)):
        train, test = folds.train(fold), folds.test(fold)
        own = clone(PIPELINE).fit(TABLE[train], LABELS[train])
        labels, margins = own.predict(TABLE[test]), own.decision_function(TABLE[test])
        assert (labels != (margins > 0)).any()
        assert held_out.prediction.values[0, fold].tolist() == labels.tolist()
        found = [held_out.scores(problem, metric)[0, fold] for metric in (accuracy, roc_auc)]
        truth = LABELS[test]
        assert found == pytest.approx(
            [accuracy_score(truth, labels), roc_auc_score(truth, margins)]
        )


@pytest.mark.parametrize(
    ("gives", "metric", "needed"),
    [("scores", brier, "probabilities"), ("labels", roc_auc, "scores")],
)
def test_a_metric_is_refused_if_the_learner_lacks_what_it_reads(gives, metric, needed):
    class OwnModel(ModelSpec):
        classifier = Outside(PIPELINE, gives=gives, prepared=False)
        rank = 0

    models = [OwnModel(type="own")]
    assert candidates_of(models, classify=True, metrics=[accuracy])
    with pytest.raises(InputError, match=f"{metric.key} needs {needed}"):
        candidates_of(models, classify=True, metrics=[accuracy, metric])
