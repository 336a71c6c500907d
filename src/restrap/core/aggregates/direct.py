"""Scores arrays of predictions at once, with the same definitions that formulas use."""

import numpy as np

from restrap.core.aggregates.catalog import Metric
from restrap.core.aggregates.leaves import observe
from restrap.core.aggregates.rows import Groups, Rows
from restrap.core.arrays import Array, Floats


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
    columns = list(np.moveaxis(prediction, -2, 0)) if per_class else [prediction]
    given = [truth, *columns, *([] if weights is None else [weights])]
    *tables, size = np.broadcast_shapes(*(each.shape for each in given))
    if size == 0:
        return np.full(tables, np.nan)

    def labels(codes: Array) -> Groups:
        return Groups(codes.astype(int if classes else bool, copy=False), classes or 2)

    def numbers(values: Array) -> Floats:
        return values.astype(float, copy=False)

    quantity = metric.apply(
        Rows(size, weights),
        numbers(truth) if metric.reads == "value" else labels(truth),
        *map(labels if metric.reads == "label" else numbers, columns),
    )
    values = quantity.value(observe([quantity], tuple(tables)))
    return np.where(np.isfinite(values), values, np.nan)
