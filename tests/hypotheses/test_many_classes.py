import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from sklearn import metrics

import restrap
from restrap.errors import InputError

RNG = np.random.default_rng(0)


def gate(truth, classes, **fields):
    """The result for two models that give a chance for each class, and the second's chances."""
    table, models = {"y": truth, "half": np.arange(len(truth)) * 2 // len(truth)}, []
    for name in ("old", "new"):
        chances = RNG.dirichlet(np.ones(len(classes)), len(truth))
        columns = {str(each): f"{name}_chance_of_{each}" for each in classes}
        table |= dict(zip(columns.values(), chances.T, strict=True))
        models.append({"name": name, "columns": columns})
    spec = {"kind": "score_predictions", "truth": "y", "predictions": models, "resamples": 99}
    return restrap.run({**spec, **fields}, table), chances


def test_labels_come_from_as_many_columns_as_a_spec_may_name():
    truth = np.arange(400) % 50
    result, chances = gate(truth, range(50), metrics=["accuracy", "f1"])
    scores, called = result.models[1].scores, chances.argmax(axis=1)
    assert scores["accuracy"].value == approx(metrics.accuracy_score(truth, called))
    assert scores["f1"].value == approx(metrics.f1_score(truth, called, average="macro"))


@pytest.mark.parametrize("classes", [[0, 1, 2], ["a", "b", "c"]])
@pytest.mark.parametrize("by", [None, "half"])
def test_a_class_may_be_absent_from_the_truth(classes, by):
    truth = np.array(classes)[np.arange(40) % 2]
    result, chances = gate(truth, classes, metrics=["log_loss", "accuracy", "roc_auc"], by=by)
    scores, rows = result.models[-1].scores, slice(20 if by else 0, None)
    expected = metrics.log_loss(truth[rows], chances[rows], labels=classes)
    assert scores["log_loss"].value == approx(expected)
    called = np.array(classes)[chances.argmax(axis=1)]
    assert scores["accuracy"].value == approx((called == truth)[rows].mean())
    assert scores["roc_auc"].value is None


def test_two_numbered_classes_are_not_taken_for_a_regression():
    spec = {"kind": "score_predictions", "truth": "y", "predictions": ["a"], "resamples": 99}
    with pytest.raises(InputError, match="positive: say which"):
        restrap.run(spec, {"y": [-1, 1] * 10, "a": RNG.random(20)})
    labelled = restrap.run(spec, {"y": [-1, 1] * 10, "a": [1] * 20})
    assert labelled.models[0].scores["accuracy"].value == 0.5


def test_a_metric_of_values_scores_the_chance_of_the_positive_class():
    spec = {"kind": "score_predictions", "truth": "y", "predictions": ["a"], "resamples": 99}
    table = {"y": [0, 1] * 10, "a": [0.9, 0.1] * 10}
    result = restrap.run({**spec, "positive": 0, "metrics": ["mse", "brier"]}, table)
    assert [each.value for each in result.models[0].scores.values()] == approx([0.01, 0.01])


def test_a_flag_for_one_of_many_classes_is_not_read_as_class_0_or_1():
    spec = {"kind": "score_predictions", "truth": "y", "predictions": ["a"], "positive": 2}
    truth = np.arange(30) % 3
    assert restrap.run(spec, {"y": truth, "a": truth == 2}).models[0].scores["roc_auc"].value == 1
    with pytest.raises(InputError, match="only 0 and 1"):
        restrap.run(spec, {"y": truth, "a": 1 * (truth == 2)})
