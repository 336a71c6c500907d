import numpy as np
import polars as pl
import pytest

from restrap.analysis.modelling.dataset import Target, problem_of
from restrap.analysis.modelling.models import candidates_of
from restrap.core.aggregates import metric_named
from restrap.core.aggregates.metrics import mse
from restrap.core.aggregates.probabilities import brier
from restrap.core.models.preparation import Preparation
from restrap.core.models.problem import Features
from restrap.core.models.scoring import as_loss, score_rows
from restrap.core.stability.joint_fits import TrainingSample, fit_jointly
from restrap.core.stability.reliance import HeldOutShuffle, Reliance
from restrap.kinds.stability.spec import StabilitySpec


def fitted_and_probe(model, classes):
    rng = np.random.default_rng(0)
    a, b, c, noise = rng.normal(size=(4, 200))
    kind = rng.choice(["p", "q", "r"], 200)
    y = a - b + (kind == "q") + noise
    table = pl.DataFrame({"kind": kind, "a": a, "b": np.where(c > 1, np.nan, b), "c": c})
    cuts = np.linspace(-2, 2, classes + 1)[1:-1]
    target = Target(np.digitize(y, cuts) if classes else y, list(range(classes)))
    problem = problem_of(table.fill_nan(None), table.columns, target)
    models = StabilitySpec(target="y", models=[model]).models
    candidates = candidates_of(models, classify=classes > 0, metrics=[brier if classes else mse])
    panel = fit_jointly(TrainingSample(problem, np.arange(120)), candidates, Preparation(), 0)
    held_out = problem.take(np.arange(120, 200))
    shuffle = HeldOutShuffle(held_out, rng.permutation(80), np.arange(80) // 2, held_out.target)
    return panel.members[0], shuffle


def predictions_after_shuffling(fitted, probe):
    features = probe.problem.features
    for place in range(len(features.columns)):
        columns = features.columns.copy()
        columns[place] = columns[place, probe.order]
        yield fitted.predict(Features(columns, features.levels))


@pytest.mark.parametrize(
    ("model", "classes", "metric"),
    [
        ({"type": "linear"}, 0, "r2"),
        ({"type": "lasso", "alpha": 0.2}, 0, "mae"),
        ({"type": "lasso", "alpha": 0.05, "degree": 2}, 0, "mse"),
        ({"type": "ridge", "select": 2}, 0, "mse"),
        ({"type": "svm", "kernel": "linear"}, 0, "mse"),
        ({"type": "logistic"}, 2, "roc_auc"),
        ({"type": "logistic", "C": 1}, 3, "log_loss"),
        ({"type": "lda"}, 2, "brier"),
        ({"type": "lda"}, 3, "accuracy"),
        ({"type": "tree", "max_depth": 3}, 3, "brier"),
    ],
)
def test_importance_matches_shuffling_one_column_at_a_time(model, classes, metric):
    fitted, probe = fitted_and_probe(model, classes)
    problem, metric = probe.problem, metric_named(metric)
    made = [fitted.predict(problem.features), *predictions_after_shuffling(fitted, probe)]
    intact, *losses = (
        as_loss(metric, score_rows(problem, metric, problem.target, p)) for p in made
    )
    found = Reliance(fitted, probe).importance(metric)
    np.testing.assert_allclose(found, np.array(losses) - intact, atol=1e-10)
    assert found[1] > 0


def test_evidence_is_a_t_statistic_over_clusters():
    fitted, probe = fitted_and_probe({"type": "linear"}, 0)
    truth = probe.problem.target
    intact = (truth - fitted.predict(probe.problem.features).values) ** 2
    shuffled = predictions_after_shuffling(fitted, probe)
    rises = np.array([(truth - made.values) ** 2 - intact for made in shuffled])
    sums = rises.reshape(4, 40, 2).sum(axis=2)
    expected = sums.mean(axis=1) / sums.std(axis=1) * np.sqrt(40)
    np.testing.assert_allclose(Reliance(fitted, probe).evidence(), expected)
