"""Scores a model's predictions with the shared metrics."""

import math

import numpy as np

from restrap.core.aggregates.catalog import metric_named
from restrap.core.aggregates.direct import score
from restrap.core.aggregates.leaves import observe
from restrap.core.aggregates.quantity import Quantity
from restrap.core.aggregates.rows import Groups, Rows
from restrap.core.arrays import Array, Floats
from restrap.core.models.problem import Prediction, Problem

OF_SQUARED_ERROR = {"mse", "rmse", "r2"}


def score_rows(
    problem: Problem,
    metric: str,
    truth: Array,
    prediction: Prediction,
    weights: Array | None = None,
) -> Floats:
    """The metric over the last axis, or NaN where it is undefined. Other axes broadcast."""
    labels = metric_named(metric).reads in ("value", "label")
    given = prediction.values if labels else prediction.probabilities
    assert given is not None
    if problem.classes != 2:
        return score(metric, truth, given, weights, classes=problem.classes or None)
    given = given == problem.positive if labels else given[..., problem.positive, :]
    return score(metric, truth == problem.positive, given, weights)


def score_squared_errors(metric: str, errors: Floats, spreads: Floats) -> Floats:
    """One of `OF_SQUARED_ERROR`, from two rows with this mean squared error and spread."""
    truth = spreads[..., None] * [-1.0, 1.0]
    return score(metric, truth, truth - np.sqrt(errors)[..., None])


def bounds_of(problem: Problem, metric: str) -> tuple[float, float]:
    """The least and the most that the metric can be, with this many classes."""
    rows = np.arange(max(problem.classes, 2))
    made = Prediction(rows, np.eye(rows.size))
    return _quantity(problem, metric, rows, made).traits.bounds


def binomial_trials(problem: Problem, metric: str, truth: Array, made: Prediction) -> float:
    """The rows that the metric is a share of, such as those called positive; else infinity."""
    traits = _quantity(problem, metric, truth, made).traits
    if not traits.binomial:
        return math.inf
    count = traits.trials[0][0]
    return float(count.value(observe([count])))


def _quantity(problem: Problem, metric: str, truth: Array, made: Prediction) -> Quantity:
    """For one model's predictions."""
    known, rows, classes = metric_named(metric), Rows(truth.size), problem.classes
    if not classes:
        return known.apply(rows, truth.astype(float), made.values.astype(float))

    def labels(codes: Array) -> Groups:
        return Groups(codes == problem.positive if classes == 2 else codes, classes)

    if known.reads == "label":
        return known.apply(rows, labels(truth), labels(made.values))
    assert made.probabilities is not None
    columns = made.probabilities[[problem.positive]] if classes == 2 else made.probabilities
    return known.apply(rows, labels(truth), *columns)


def mean_defined(scores: Floats) -> Floats:
    """The mean of the last axis without its NaNs; NaN if that leaves nothing."""
    defined = ~np.isnan(scores)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(defined, scores, 0).sum(axis=-1) / defined.sum(axis=-1))


def as_loss(metric: str, scores: Floats) -> Floats:
    """Lower is better, and undefined is worst."""
    signed = -scores if metric_named(metric).higher_is_better else scores
    return np.where(np.isnan(signed), np.inf, signed)


def is_poolable(metric: str) -> bool:
    """A ranking is not: it would set the scores of different fits against each other."""
    return metric_named(metric).reads != "score"
