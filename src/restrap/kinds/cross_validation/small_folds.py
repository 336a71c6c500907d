"""Finds the metrics that the folds are too small for, which are then pooled or refused."""

import numpy as np

from restrap.analysis.modelling.splits import BootstrapSplit, SplitSpec
from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Ints
from restrap.core.splits.folds import Forward, Holdout, KFold, LeaveOut, Predefined
from restrap.errors import InputError, LimitError
from restrap.kinds.cross_validation.setting import Setting

MAX_POOLED = 20_000_000

_OUT_OF_BAG = 0.368
_SAMPLED_HOLDOUTS = 10


def check_folds(setting: Setting, split: SplitSpec) -> None:
    """Refuses a metric that can be neither averaged over these folds nor pooled.

    `split` has its defaults filled in.
    """
    needy = [metric for metric in setting.metrics if metric.least_rows]
    if not needy:
        return
    contents = _contents(setting, split)
    lacking = np.count_nonzero(contents.min(axis=1) == 0)
    for metric in needy:
        if not metric.poolable and 2 * lacking > len(contents):
            raise InputError(
                f"{metric.key} ranks rows against each other, so it needs every class in a fold, "
                "and most of these folds lack one. Pooling them would rank the predictions of "
                "different models, which misleads even with no signal. Use larger folds, or a "
                "metric such as `brier`.",
                field="split",
            )
    if not split.tests_each_row_once and (pooled := _too_small(needy, contents)):
        folds = split.least_folds(setting.outline)
        count = round(contents.sum(axis=1).mean() * folds) * len(setting.candidates)
        if count > MAX_POOLED:
            raise LimitError(
                f"these folds are too small for {pooled[0].key}, so it is computed on all their "
                f"predictions together. That makes {count:,}, and the limit is {MAX_POOLED:,}. "
                "Ask for fewer repeats or larger folds.",
                field="split",
            )


def pooled_metrics(setting: Setting) -> frozenset[Metric]:
    """The metrics to compute once, on the predictions of all the folds together."""
    scheme, units = setting.split.scheme(setting.rows), setting.units
    untied = units.times is not None and units.times.max() + 1 == units.size
    if isinstance(scheme, LeaveOut) or (
        isinstance(scheme, Forward) and scheme.test_size == 1 and untied
    ):
        return frozenset(setting.metrics)
    needy = [metric for metric in setting.metrics if metric.least_rows]
    return frozenset(_too_small(needy, _contents(setting, setting.split)) if needy else ())


def _too_small(metrics: list[Metric], contents: Ints) -> list[Metric]:
    fewest = contents.min()
    return [each for each in metrics if each.poolable and fewest < each.least_rows]


def _contents(setting: Setting, split: SplitSpec) -> Ints:
    """The test rows of each class (columns) in each fold (lines), or in typical folds."""
    rows, units = setting.rows, setting.units
    width = max(len(rows.target.classes), 1)
    classes = rows.target.values if width > 1 else np.zeros(units.size, dtype=np.int64)
    totals = np.bincount(classes)
    if isinstance(split, BootstrapSplit):  # Its scheme would load numba.
        return np.asarray(np.ceil(totals[None] * _OUT_OF_BAG), dtype=np.int64)
    scheme = split.scheme(rows)
    even = units.groups is None and (width == 1 or units.strata is not None)
    if isinstance(scheme, KFold) and even:
        return totals[None] // scheme.folds
    count = scheme.count(units)
    if isinstance(scheme, Forward):
        assert units.times is not None
        labels = (units.times - scheme.edges(units, 0)[2]) // scheme.test_size
    elif isinstance(scheme, Predefined):
        labels = scheme.labels - scheme.first
    elif isinstance(scheme, LeaveOut):
        labels = units.by_row(np.arange(count))
    else:
        assert isinstance(scheme, KFold | Holdout)
        count = scheme.folds if isinstance(scheme, KFold) else min(count, _SAMPLED_HOLDOUTS)
        folds = scheme.draw(units, range(count), setting.spec.seed)
        labels, classes = np.nonzero(folds.real)[0], classes[folds.tests[folds.real]]
    cells = (labels * width + classes)[labels >= 0]
    return np.bincount(cells, minlength=count * width).reshape(count, width)
