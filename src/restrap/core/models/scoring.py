"""Scores predictions by a metric's definition, for many models and folds at once."""

import math

import numpy as np

from restrap.core.aggregates.definition import Metric
from restrap.core.aggregates.leaves import Groups, Rows, observe
from restrap.core.aggregates.quantity import Quantity
from restrap.core.arrays import Array, Floats
from restrap.core.models.problem import LearningProblem, Prediction
from restrap.core.splits.folds import Units

_LIGHT_TAIL = 3  # The squares of normal values have a relative variance of 2.


def score(
    metric: Metric,
    truth: Array,
    prediction: Array,
    weights: Array | None = None,
    *,
    classes: int | None = None,
) -> Floats:
    """The metric, or NaN where it is undefined. Rows are last; other axes broadcast.

    With two classes, truths and labels are boolean. With more, they are codes below `classes`, and
    scores or probabilities have an axis of classes just before the rows.

    >>> from restrap.core.aggregates.metrics import mae
    >>> score(mae, np.array([1.0, 2.0]), np.array([[1.0, 2.0], [2.0, 4.0]])).tolist()
    [0.0, 1.5]
    """
    per_class = classes is not None and metric.reads in ("score", "probability")
    given = [truth, prediction[..., 0, :] if per_class else prediction, weights]
    *tables, size = np.broadcast_shapes(*(each.shape for each in given if each is not None))
    if size == 0:
        return np.full(tables, np.nan)
    quantity = _quantity(metric, Rows(size, weights), truth, prediction, classes)
    values = quantity.value(observe([quantity], tuple(tables)))
    return np.where(np.isfinite(values), values, np.nan)


def score_rows(
    problem: LearningProblem,
    metric: Metric,
    truth: Array,
    prediction: Prediction,
    weights: Array | None = None,
) -> Floats:
    """The metric over the last axis, or NaN where it is undefined. Other axes broadcast."""
    if metric.scorer:
        return metric.scorer(problem, truth, prediction, weights)
    truth, given, classes = _as_read(metric, truth, prediction, problem.classes, problem.positive)
    return score(metric, truth, given, weights, classes=classes)


def score_squared_errors(metric: Metric, errors: Floats, spreads: Floats) -> Floats:
    """A metric that rests on squared error, from mean squared `errors` and the truth's sd.

    It scores a table of two rows that has just that sd and that mean squared error.
    """
    truth = spreads[..., None] * [-1.0, 1.0]
    return score(metric, truth, truth - np.sqrt(errors)[..., None])


def rows_needed(metric: Metric, target: Array, units: Units) -> float:
    """The fewest rows in a fold for a metric to be averaged over folds.

    A root or a ratio of sums is biased where those sums vary from fold to fold, as a heavy tail
    or a few large groups make them. Then it needs more than its `least_rows`.
    """
    if metric.reads != "value" or not metric.least_rows:
        return metric.least_rows
    squares = np.square((target - target.mean()) / (np.ptp(target) or 1))
    excess = units.totals(squares / (squares.mean() or 1) - 1)
    return metric.least_rows * max(1, float(excess @ excess) / target.size / _LIGHT_TAIL)


def bounds_of(classes: int, metric: Metric) -> tuple[float, float]:
    """The least and the most that the metric can be, with this many classes, if it suits them."""
    rows = np.arange(max(classes, 2))
    given = _as_read(metric, rows, Prediction(rows, np.eye(rows.size)), classes, positive=1)
    return _quantity(metric, Rows(rows.size), *given).traits.bounds


def binomial_trials(
    problem: LearningProblem, metric: Metric, truth: Array, made: Prediction
) -> float:
    """How many rows the metric is a share of, such as those called positive. Else infinity."""
    traits = quantity_of(problem, metric, truth, made).traits
    if not traits.binomial:
        return math.inf
    count = traits.trials[0][0]
    return float(count.value(observe([count])))


def model_error(problem: LearningProblem, metric: Metric, truth: Array, made: Prediction) -> float:
    """The least standard error that theory allows the metric on these rows, or 0."""
    if (find := quantity_of(problem, metric, truth, made).traits.model_error) is None:
        return 0.0
    error = find()
    return float(np.nan_to_num(error.value(observe([error]))))


def quantity_of(
    problem: LearningProblem,
    metric: Metric,
    truth: Array,
    made: Prediction,
    weights: Array | None = None,
) -> Quantity:
    """The metric's own definition on these rows, not yet worked out."""
    given = _as_read(metric, truth, made, problem.classes, problem.positive)
    return _quantity(metric, Rows(truth.size, weights), *given)


def _as_read(
    metric: Metric, truth: Array, made: Prediction, classes: int, positive: int
) -> tuple[Array, Array, int | None]:
    """The `truth`, `prediction` and `classes` that `score` takes."""
    given = made.read_by(metric)
    if classes != 2:
        return truth, given, classes or None
    labels = metric.reads in ("value", "label")
    return truth == positive, given == positive if labels else given[..., positive, :], None


def _quantity(
    metric: Metric, rows: Rows, truth: Array, prediction: Array, classes: int | None
) -> Quantity:
    def labels(codes: Array) -> Groups:
        return Groups(codes.astype(int if classes else bool, copy=False), classes or 2)

    if metric.reads == "label":
        return metric.apply(rows, labels(truth), labels(prediction))
    numbers = prediction.astype(float, copy=False)
    if metric.reads == "value":
        return metric.apply(rows, truth.astype(float, copy=False), numbers)
    columns = np.moveaxis(numbers, -2, 0) if classes else [numbers]
    return metric.apply(rows, labels(truth), *columns)


def mean_defined(scores: Floats) -> Floats:
    """The mean of the last axis without its NaNs; NaN if that leaves nothing."""
    defined = ~np.isnan(scores)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(defined, scores, 0).sum(axis=-1) / defined.sum(axis=-1))


def as_loss(metric: Metric, scores: Floats) -> Floats:
    """The scores as losses: lower is better, and an undefined score is infinitely bad."""
    return np.where(np.isnan(scores), np.inf, -metric.sign * scores)
