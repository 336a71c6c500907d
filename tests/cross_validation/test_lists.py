"""One fit serves a list of settings, and gives each exactly what its own fit would."""

import numpy as np
import polars as pl
import pytest
from pydantic import TypeAdapter

import restrap
from restrap.analysis.modelling.dataset import Target, problem_of
from restrap.analysis.modelling.model_types import Model
from restrap.analysis.modelling.models import candidates_of
from restrap.analysis.validation import measuring
from restrap.core.aggregates.metrics import mse
from restrap.core.aggregates.probabilities import brier
from restrap.core.models.fitting import Training, cross_predict
from restrap.core.models.trees.boosting import Boosting
from restrap.core.splits.bootstrap import OutOfBag
from restrap.core.splits.folds import KFold

RANDOM = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "x": RANDOM.normal(size=160).round(1),
        "gaps": [None if each > 3 else each for each in RANDOM.integers(5, size=160).tolist()],
        "shop": RANDOM.choice(list("abcdef"), 160),
    }
)
SIGNAL = TABLE["x"].to_numpy() + (TABLE["shop"] == "a").to_numpy() + RANDOM.normal(size=160)
# The first class has one row, so some folds train without it.
LABELS = np.where(np.arange(160) == 0, 0, 1 + np.digitize(SIGNAL, [0, 1]))
LISTS = [
    {"type": "knn", "n_neighbors": [1, 4, 30], "weights": ["uniform", "distance"], "p": [1, 2]},
    {
        "type": "tree",
        "max_depth": [1, 3, None],
        "min_samples_split": [2, 20],
        "min_samples_leaf": [1, 4],
        "max_leaf_nodes": [3, 8, None],
    },
    {"type": "tree", "max_depth": [4, None], "ccp_alpha": [0, 0.01, 0.05], "max_features": 2},
    {"type": "random_forest", "n_estimators": [1, 5, 3], "max_depth": [2, None], "select": [2, 3]},
    {"type": "gradient_boosting", "max_iter": [3, 1], "learning_rate": [0.1, 0.5]},
    {"type": "svm", "C": [0.1, 2], "gamma": ["scale", 1]},
]


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("split", [KFold(2), OutOfBag(2)], ids=["kfold", "bootstrap"])
@pytest.mark.parametrize("model", LISTS, ids=lambda model: model["type"])
def test_each_candidate_predicts_what_its_own_refit_does(model, split, classes):
    target = Target(LABELS, [0, 1, 2, 3]) if classes else Target(SIGNAL, [])
    problem = problem_of(TABLE, TABLE.columns, target)
    specs = [TypeAdapter(Model).validate_python(model)]
    candidates = candidates_of(specs, classify=classes, metrics=[brier if classes else mse])
    folds = split.all_folds(problem.units, 0)
    together = cross_predict(problem, candidates, folds, 7)
    assert not together.failed.any()
    for fold, size in enumerate(folds.sizes):
        training = Training(problem, folds.train(fold))
        for place, candidate in enumerate(candidates):
            alone = training.fit(candidate, 7).predict(problem.features.take(folds.test(fold)))
            found = together.prediction[place, fold]
            np.testing.assert_array_equal(found.values[:size], alone.values)
            if classes:
                np.testing.assert_array_equal(found.probabilities[:, :size], alone.probabilities)


@pytest.mark.parametrize(("tune", "fits"), [(False, 2 * 3), (True, (2 * 5 + 1) * 3)])
def test_a_list_stays_whole_however_small_the_chunks(tune, fits, monkeypatch):
    made, fit = [], Boosting.fit
    monkeypatch.setattr(measuring, "_CHUNK_SECONDS", 1e-9)
    monkeypatch.setattr(Boosting, "fit", lambda *given: made.append(1) or fit(*given))
    model = {"type": "gradient_boosting", "max_iter": [1, 2, 3], "learning_rate": [0.1, 0.5]}
    spec = {"kind": "cross_validation", "target": "y", "split": {"folds": 2}}
    restrap.run({**spec, "models": [{**model, "tune": tune}]}, TABLE.with_columns(y=SIGNAL))
    assert len(made) == fits
