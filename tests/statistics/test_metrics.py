import numpy as np
import pytest
from sklearn import metrics as reference

from restrap.core.aggregates.catalog import METRICS
from restrap.core.aggregates.direct import score

MACRO = {"average": "macro", "zero_division": 0}
REFERENCES = {
    "mse": (reference.mean_squared_error, None),
    "rmse": (reference.root_mean_squared_error, None),
    "mae": (reference.mean_absolute_error, None),
    "mape": (reference.mean_absolute_percentage_error, None),
    "r2": (reference.r2_score, None),
    "accuracy": (reference.accuracy_score, {}),
    "error_rate": (reference.zero_one_loss, {}),
    "precision": (reference.precision_score, MACRO),
    "recall": (reference.recall_score, MACRO),
    "f1": (reference.f1_score, MACRO),
    "balanced_accuracy": (reference.balanced_accuracy_score, {}),
    "mcc": (reference.matthews_corrcoef, {}),
    "roc_auc": (reference.roc_auc_score, {"multi_class": "ovr"}),
    "average_precision": (reference.average_precision_score, {}),
    "log_loss": (reference.log_loss, {}),
    "brier": (reference.brier_score_loss, {}),
}
WEIGHTS = [None, np.random.default_rng(1).exponential(size=60)]


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("name", METRICS)
def test_a_stack_of_predictions_scores_as_scikit_learn_scores_each(name, weights):
    rng = np.random.default_rng(0)
    reads = METRICS[name].reads
    truth = rng.normal(size=60) if reads == "value" else rng.random(60) < 0.4
    predictions = rng.integers(1, 10, (3, 60)) / 10
    if reads == "label":
        predictions = predictions > 0.5
    expected = [REFERENCES[name][0](truth, each, sample_weight=weights) for each in predictions]
    assert score(METRICS[name], truth, predictions, weights) == pytest.approx(expected)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("name", [name for name in METRICS if METRICS[name].reads != "value"])
def test_many_classes_score_as_in_scikit_learn(name, weights):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 4, 60)
    predictions = rng.dirichlet(np.ones(4), (4, 60))
    labelled = METRICS[name].reads == "label"
    if labelled:
        predictions = predictions.argmax(axis=-1)
    function, options = REFERENCES[name]
    expected = [function(truth, each, sample_weight=weights, **options) for each in predictions]
    given = predictions if labelled else predictions.mT
    assert score(METRICS[name], truth, given, weights, classes=4) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "truth", "prediction"),
    [
        ("r2", [0.1, 0.1, 0.1], [0.1, 0.2, 0.3]),
        ("mape", [0.0, 1.0], [1.0, 1.0]),
        ("roc_auc", [True, True], [0.2, 0.3]),
        ("precision", [True, False], [False, False]),
    ],
)
def test_an_undefined_score_is_nan(name, truth, prediction):
    assert np.isnan(score(METRICS[name], np.array(truth), np.array(prediction)))
