"""A table as models see it, their predictions, and the scores of those."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from restrap.core.aggregates.definition import Metric
from restrap.core.aggregates.leaves import Groups, Rows, observe
from restrap.core.aggregates.quantity import Quantity
from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.splits.folds import Units

_LIGHT_TAIL = 3  # The squares of normal values have a relative variance of 2.
MAX_LEVELS = 250


@dataclass(frozen=True)
class Shape:
    """What the cost of a fit depends on."""

    rows: int
    features: int
    numbers: int
    indicators: int
    """The 0/1 columns for categories and for missing numbers."""
    incomplete: bool = False
    """Whether any number is missing."""
    pooled: bool = False
    """Whether a category has more than `MAX_LEVELS` levels."""


@dataclass(frozen=True)
class Features:
    """The table's feature columns, with nothing yet learned from them."""

    columns: Floats
    """(features, rows): numbers, with NaN where missing, or a category's codes."""
    levels: Ints
    """(features,): each category's number of levels, counting "missing", and 0 for a number."""
    frame: Callable[[Ints], Any] | None = None
    """Gives these rows of the user's own columns, as a polars frame."""
    taken_from: "tuple[Features, Ints] | None" = None
    """If these are a subset of rows: the original features, and the rows' indices in them."""

    @cached_property
    def cache(self) -> dict[object, Any]:
        """Where a learner keeps its converted frame, for every subset of these rows to reuse."""
        return {}

    @property
    def source(self) -> "tuple[Features, Ints]":
        return self.taken_from or (self, np.arange(self.columns.shape[1]))

    @cached_property
    def incomplete(self) -> Bools:
        with np.errstate(all="ignore"):
            return np.asarray(~np.isfinite(np.vecdot(self.columns, self.columns)))

    @cached_property
    def shape(self) -> Shape:
        (features, rows), gaps = self.columns.shape, int(self.incomplete.sum())
        indicators = int(np.minimum(self.levels, MAX_LEVELS + 1).sum()) + gaps
        pooled = bool(self.levels.max() > MAX_LEVELS)
        return Shape(rows, features, int((self.levels == 0).sum()), indicators, gaps > 0, pooled)

    def take(self, rows: Ints) -> "Features":
        frame = self.frame
        taken = None if frame is None else lambda inner: frame(rows[inner])
        source = (self.source[0], self.source[1][rows]) if self.taken_from else (self, rows)
        return Features(self.columns.take(rows, axis=1), self.levels, taken, source)

    def shuffled(self, features: Ints, order: Ints) -> "Features":
        """For importance: a copy of the rows for each of these features, with that one reordered.

        A short `order` copies only the first rows, and may give them values from any of the rest.
        """
        copies = np.repeat(self.columns[:, None, : order.size], features.size, axis=1)
        copies[features, np.arange(features.size)] = self.columns[features][:, order]

        def frame(wanted: Ints) -> Any:
            whole, (copy, rows) = self.as_given(), np.divmod(wanted, order.size)
            moved, donors = features[copy], order[rows]
            return whole[rows].with_columns(
                whole.to_series(each).gather(np.where(moved == each, donors, rows))
                for each in features.tolist()
            )

        return Features(copies.reshape(len(copies), -1), self.levels, self.frame and frame)

    def altered(self, columns: Floats, given: Callable[[Ints], list[Any]]) -> "Features":
        """The features with new `columns`. `given` makes rows of the changed ones, as series."""
        frame = self.frame
        altered = None if frame is None else lambda rows: frame(rows).with_columns(given(rows))
        return Features(columns, self.levels, altered)

    def as_given(self) -> Any:
        """(rows, features), unprepared: the user's frame if there is one, or else an array."""
        return self.frame(np.arange(self.columns.shape[1])) if self.frame else self.columns.T


@dataclass(frozen=True)
class LearningProblem:
    """The features, the target, and the rows' groups, strata or times."""

    features: Features
    target: Array
    """Numbers, or the codes of classes."""
    units: Units
    classes: int = 0
    """The number of classes; 0 for regression."""
    positive: int = 1
    """With two classes, the code of the one that metrics call positive."""
    origin: Ints | None = None
    """Each row's index in the original problem. It is kept only if a metric reads the table."""
    labels: Sequence[Any] = ()
    """The classes as the table spells them."""

    @cached_property
    def cache(self) -> dict[str, Any]:
        """Where a learner's fast route keeps what it has worked out, for the next batch."""
        return {}

    def take(self, rows: Ints) -> "LearningProblem":
        features, units = self.features.take(rows), self.units.take(rows)
        origin = None if self.origin is None else self.origin[rows]
        return replace(
            self, features=features, target=self.target[rows], units=units, origin=origin
        )

    def narrowed(self, columns: tuple[int, ...]) -> "LearningProblem":
        """The problem with only these features. The latest is cached, and so is its own `cache`."""
        if self.cache.get("narrowed to") != columns:
            places = list(columns)
            features = Features(self.features.columns[places], self.features.levels[places])
            self.cache.update(
                {"narrowed to": columns, "narrowed": replace(self, features=features)}
            )
        return cast(LearningProblem, self.cache["narrowed"])

    def scored_by(self, metrics: Sequence[Metric]) -> "LearningProblem":
        """The problem with its `origin` set, if any of these metrics reads the table."""
        needed = any(each.scorer for each in metrics)
        return replace(self, origin=np.arange(self.target.size)) if needed else self

    def rows_of(self, made: "Prediction") -> Ints:
        """The `origin` of the rows predicted, which by default are all of them."""
        assert self.origin is not None
        return self.origin if made.rows is None else made.rows

    def with_target(self, target: Array) -> "LearningProblem":
        """The same rows with their targets rearranged, which the strata then follow."""
        return replace(self, target=target, units=self.units.restratified(target))


@dataclass(frozen=True)
class Prediction:
    """Predictions, as (…, rows). Any leading axes are for candidates and folds."""

    values: Array
    """Numbers, or the codes of classes."""
    probabilities: Floats | None = None
    """(…, classes, rows). If the learner gives no probabilities, these only rank the rows."""
    rows: Ints | None = None
    """(…, rows): the problem's `origin` of each value, if it has one and these are a subset."""
    margins: Floats | None = None
    """(…, classes, rows). If there are any, they rank the rows instead of the probabilities."""

    def read_by(self, metric: Metric) -> Array:
        if metric.reads in ("value", "label"):
            return self.values
        assert self.probabilities is not None
        by_margin = metric.reads == "score" and self.margins is not None
        return cast(Floats, self.margins) if by_margin else self.probabilities

    def __getitem__(self, leading: int | slice | tuple[int | slice | None, ...]) -> "Prediction":
        others: list[Any] = [self.probabilities, self.rows, self.margins]
        taken = (None if each is None else each[leading] for each in others)
        return Prediction(self.values[leading], *taken)

    def put(self, leading: tuple[int, ...], made: "Prediction") -> None:
        """Stores one model's predictions at this leading index, before the fold's padding."""
        self.values[leading][: made.values.size] = made.values
        if self.probabilities is not None:
            self.probabilities[leading][:, : made.values.size] = made.probabilities
        if self.margins is not None:
            ranks = made.probabilities if made.margins is None else made.margins
            self.margins[leading][:, : made.values.size] = ranks

    def take(self, rows: Ints) -> "Prediction":
        """The predictions of these rows. A 2-D `rows` adds an axis before the classes."""
        origin = None if self.rows is None else self.rows.take(rows, axis=-1, mode="clip")
        if self.probabilities is None:
            return Prediction(self.values.take(rows, axis=-1, mode="clip"), None, origin)
        probabilities, margins = (
            None if each is None else np.moveaxis(each.take(rows, axis=-1), -1 - rows.ndim, -2)
            for each in (self.probabilities, self.margins)
        )
        return Prediction(self.values.take(rows, axis=-1), probabilities, origin, margins)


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
    """A metric that rests on squared error, from mean squared `errors` and the truth's sd."""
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
    signed = -scores if metric.higher_is_better else scores
    return np.where(np.isnan(signed), np.inf, signed)
