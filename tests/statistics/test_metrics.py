from functools import partial

import numpy as np
import pytest
from sklearn import metrics as reference

from restrap.core.aggregates import METRICS, metric_named
from restrap.core.models.scoring import score


def specificity(truth, called, sample_weight, **options):
    tables = reference.multilabel_confusion_matrix(truth, called, sample_weight=sample_weight)
    rates = tables[:, 0, 0] / tables[:, 0].sum(axis=1)
    return rates.mean() if options else rates[1]


def wape(truth, prediction, sample_weight):
    error = partial(reference.mean_absolute_error, sample_weight=sample_weight)
    return error(truth, prediction) / error(truth, 0 * truth)


def against_rest(binary):
    def averaged(truth, scores, sample_weight=None):
        if scores.ndim == 1:
            return binary(truth, scores, sample_weight)
        return np.mean(
            [binary(truth == at, each, sample_weight) for at, each in enumerate(scores.T)]
        )

    return averaged


@against_rest
def precision_at_recall(truth, scores, weights):
    precision, recall, _ = reference.precision_recall_curve(truth, scores, sample_weight=weights)
    return precision[recall >= 0.8].max()


@against_rest
def recall_at_precision(truth, scores, weights):
    precision, recall, _ = reference.precision_recall_curve(truth, scores, sample_weight=weights)
    return recall[precision >= 0.45].max()


@against_rest
def tpr_at_fpr(truth, scores, weights):
    fpr, tpr, _ = reference.roc_curve(truth, scores, sample_weight=weights, drop_intermediate=False)
    return tpr[fpr <= 0.25].max()


def plain_bins(probability, weights):
    below = np.array([weights[probability < each].sum() for each in probability])
    return (15 * below / weights.sum() + 1e-9).astype(int)


def calibration_error(truth, probability, sample_weight=None):
    """Kumar, Liang and Ma's debiased estimate, a bin at a time."""
    if probability.ndim == 2:
        truth, probability = probability.argmax(axis=1) == truth, probability.max(axis=1)
    weights = np.ones(truth.size) if sample_weight is None else sample_weight
    bins, squares, sizes = plain_bins(probability, weights), [], []
    for rows in (bins == each for each in np.unique(bins)):
        w = weights[rows]
        if (count := w.sum() ** 2 / (w @ w)) > 1.5:
            seen, said = (np.average(each[rows], weights=w) for each in (truth, probability))
            squares.append((seen - said) ** 2 - seen * (1 - seen) / (count - 1))
            sizes.append(w.sum())
    return max(np.average(squares, weights=sizes), 0) ** 0.5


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
    "wape": (wape, None),
    "pinball(0.9)": (partial(reference.mean_pinball_loss, alpha=0.9), None),
    "specificity": (specificity, MACRO),
    "kappa": (reference.cohen_kappa_score, {}),
    "top_k_accuracy(2)": (reference.top_k_accuracy_score, {"k": 2}),
    "precision_at_recall(0.8)": (precision_at_recall, {}),
    "recall_at_precision(0.45)": (recall_at_precision, {}),
    "tpr_at_fpr(2.5e-1)": (tpr_at_fpr, {}),
    "calibration_error": (calibration_error, {}),
}
WEIGHTS = [None, np.random.default_rng(1).exponential(size=60)]


def test_every_metric_of_rows_has_a_reference():
    of_rows = {name for name, each in METRICS.items() if each.reads != "ranking"}
    assert {name.partition("(")[0] for name in REFERENCES} == of_rows


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("name", [name for name in REFERENCES if "top_k" not in name])
def test_a_stack_of_predictions_scores_as_scikit_learn_scores_each(name, weights):
    rng = np.random.default_rng(0)
    reads = metric_named(name).reads
    truth = rng.normal(size=60) if reads == "value" else rng.random(60) < 0.4
    predictions = rng.integers(1, 10, (3, 60)) / 10
    if reads == "label":
        predictions = predictions > 0.5
    expected = [REFERENCES[name][0](truth, each, sample_weight=weights) for each in predictions]
    assert score(metric_named(name), truth, predictions, weights) == pytest.approx(expected)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("name", [name for name, it in REFERENCES.items() if it[1] is not None])
def test_many_classes_score_as_in_scikit_learn(name, weights):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 4, 60)
    predictions = (rng.multinomial(12, [0.25] * 4, (4, 60)) + 1) / 16  # Many tie.
    labelled = metric_named(name).reads == "label"
    if labelled:
        predictions = predictions.argmax(axis=-1)
    function, options = REFERENCES[name]
    expected = [function(truth, each, sample_weight=weights, **options) for each in predictions]
    given = predictions if labelled else predictions.mT
    assert score(metric_named(name), truth, given, weights, classes=4) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "truth", "prediction"),
    [
        ("r2", [0.1, 0.1, 0.1], [0.1, 0.2, 0.3]),
        ("mape", [0.0, 1.0], [1.0, 1.0]),
        ("roc_auc", [True, True], [0.2, 0.3]),
        ("tpr_at_fpr(0.1)", [True, True], [0.2, 0.3]),
        ("precision_at_recall(0.5)", [False, False], [0.2, 0.3]),
        ("wape", [0.0, 0.0], [1.0, 1.0]),
        ("kappa", [True, True], [True, True]),
        ("calibration_error", [True, False], [0.2, 0.3]),
        ("precision", [True, False], [False, False]),
    ],
)
def test_an_undefined_score_is_nan(name, truth, prediction):
    assert np.isnan(score(metric_named(name), np.array(truth), np.array(prediction)))
