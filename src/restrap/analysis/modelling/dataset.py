"""Reads a table for the models: the target, the usable rows and the features."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
import polars as pl

from restrap.analysis.modelling.models import ModellingSpec, Task
from restrap.analysis.prepare import reach
from restrap.analysis.specs import (
    Cell,
    Prepare,
    listed,
    refuse_missing_code,
    refuse_misspelt_classes,
)
from restrap.core.aggregates import METRICS
from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.models.learner import Candidate
from restrap.core.models.problem import Features, LearningProblem
from restrap.core.models.scoring import bounds_of
from restrap.core.splits.folds import Units
from restrap.errors import InputError, LimitError
from restrap.formula.metrics import FormulaMetric
from restrap.tables.columns import (
    Level,
    codes,
    is_complete,
    joint_codes,
    looks_coded,
    numbers,
    select,
)
from restrap.tables.outline import Outline, code_of

MAX_CLASSES = 200
_LARGEST = 1e70


def task_of(spec: ModellingSpec, outline: Outline, metrics: Sequence[Metric]) -> Task | None:
    """The task given, or else what the column's type, the spec, and last the values point to.

    None if only the values could tell, and the rows are not at hand.
    """
    target, task, models = spec.target, spec.task, spec.models or ()
    for place, model in enumerate(models):
        model.check(f"models[{place}]")
    if code_of(outline.require(target, field="target")) and task == "classification":
        return task
    advice = 'If it holds classes, set `task` to "classification".'
    outline.refuse_doubts([target], field="target", advice=advice)
    kind = outline.require(target, "number", "boolean", "text", field="target")
    if kind == "text" and task == "regression":
        raise InputError(f"column {target!r} is text, so it can only be classes.", field="task")
    if task or kind == "text":
        return task or "classification"
    if implied := [*filter(None, map(_task_for, metrics))]:
        return implied[0]
    if spec.positive is not None:
        return "classification"
    if narrow := [it for it in models if not (it.predicts(False) and it.predicts(True))]:
        return "classification" if narrow[0].predicts(classify=True) else "regression"
    if kind == "boolean":
        return "classification"
    if outline.table is None:
        return None
    return "classification" if looks_coded(outline.table.get_column(target)) else "regression"


def check_metrics(metrics: Sequence[Metric], task: Task | None, *, field: str = "metrics") -> None:
    for metric in metrics:
        if metric.reads == "ranking":
            problem = f"{metric.key!r} needs queries, which only `score_predictions` takes."
            raise InputError(problem, field=field)
        if task and _task_for(metric) not in (task, None):
            fitting = [name for name, each in METRICS.items() if _task_for(each) == task]
            raise InputError(
                f"{metric.key!r} does not score a {task}. Choose from {', '.join(fitting)}; or if "
                "the target is numbers, set `task`.",
                field=field,
            )


def _task_for(metric: Metric) -> Task | None:
    """The task that a metric scores. None for a formula or a ranking metric."""
    if isinstance(metric, FormulaMetric) or metric.reads == "ranking":
        return None
    return "regression" if metric.reads == "value" else "classification"


@dataclass(frozen=True)
class Target:
    """The column to predict."""

    values: Array
    """(rows,): numbers, or each row's index into `classes`."""
    classes: list[Level]
    """Sorted; empty for regression."""
    positive: int = 1
    """With two classes, the index of the positive one. It is 1 where no metric depends on it."""

    @classmethod
    def of(
        cls, column: pl.Series, task: Task, positive: Cell | None, metrics: Sequence[Metric]
    ) -> Self:
        """Reads the target from a column that has no missing value."""
        if task == "regression":
            if positive is not None:
                raise InputError("a regression has no positive class.", field="positive")
            refuse_missing_code(column, "target")
            return cls(modest_numbers(column), [])
        values, classes = codes(column)
        _check_classes(column, classes)
        for metric in (each for each in metrics if each.constants):
            try:
                bounds_of(len(classes), metric)
            except InputError as error:
                raise InputError(f"{metric.key}: {error.detail}", field="metrics") from error
        return cls(values, classes, _positive_place(classes, positive, metrics))


def modest_numbers(column: pl.Series) -> Floats:
    """The column's numbers, unless their squares would overflow."""
    values = numbers(column)
    if (huge := np.abs(values) > _LARGEST).any():
        raise InputError(
            f"Column {column.name!r} holds {values[huge][0]:g}, and models take numbers up to "
            f"{_LARGEST:g}. Rescale it with `prepare.derive`."
        )
    return values


def _check_classes(column: pl.Series, classes: list[Level]) -> None:
    if len(classes) < 2:
        raise InputError(f"column {column.name!r} has only one class to predict.", field="target")
    if "" in classes:
        raise InputError(
            f"column {column.name!r} holds empty text. Make it null where the target is not known, "
            "or give that class a name.",
            field="target",
        )
    refuse_misspelt_classes(column.name, classes, "target")
    if len(classes) > MAX_CLASSES:
        raise LimitError(
            f"column {column.name!r} has {len(classes):,} classes, and the limit is {MAX_CLASSES}. "
            "If it holds amounts, use models and metrics for numbers.",
            field="target",
        )
    if any(isinstance(each, float) and not each.is_integer() for each in classes[2:]):
        raise InputError(
            f"column {column.name!r} holds fractions, not classes. Use models and metrics for "
            "numbers, or make classes with `prepare.derive`.",
            field="target",
        )


def _positive_place(classes: list[Level], positive: Cell | None, metrics: Sequence[Metric]) -> int:
    shown = " and ".join(map(repr, classes[:2]))
    if positive is None:
        needy = [metric for metric in metrics if metric.needs_positive]
        if needy and len(classes) == 2 and classes != [0, 1]:
            raise InputError(
                f"{needy[0].key} depends on which class is positive. Choose between {shown}.",
                field="positive",
            )
        return 1
    if len(classes) > 2:
        raise InputError(
            f"this is for two classes, and the target has {len(classes)}. Leave it out to average "
            "over the classes, or derive a target that is true for one.",
            field="positive",
        )
    for place, level in enumerate(classes):
        if level == positive or str(level) == str(positive):
            return place
    raise InputError(f"{positive!r} is not a class. The classes are {shown}.", field="positive")


@dataclass(frozen=True)
class UsedRows:
    """The rows that a model can learn from. `places` has their indices in the prepared table."""

    table: pl.DataFrame
    places: Ints


def used_rows(
    spec: ModellingSpec, table: pl.DataFrame, roles: Sequence[str], optional: Sequence[str]
) -> UsedRows:
    """Drops the rows with no target, fold, group or time, and those before a lag has any value.

    Other missing features are filled in later, inside each training set. Of the `roles`, those that
    are `optional` may have gaps too, as groups that the table showed do.
    """
    prepare, target, features = spec.prepare, spec.target, spec.features or []
    required = [name for name in roles if name not in optional]
    kept = is_complete(table, [target, *required]) & _past_warm_up(table, prepare, features)
    if np.count_nonzero(kept) < 3:
        raise InputError(
            f"only {np.count_nonzero(kept)} rows have a value in {target!r} and can be used; a "
            "model needs at least 3.",
            field="target",
        )
    if not kept.all():
        table = select(table, [target, *features, *roles, *listed(prepare.per)]).filter(kept)
    return UsedRows(table, np.flatnonzero(kept))


def problem_of(
    table: pl.DataFrame,
    features: Sequence[str],
    target: Target,
    units: Units | None = None,
    candidates: Sequence[Candidate] = (),
) -> LearningProblem:
    """The table as arrays. By default the rows are independent, and stratified by class."""
    units = units or Units(table.height, strata=target.values if target.classes else None)
    found = read_features(table, features, candidates)
    classes = target.classes
    return LearningProblem(
        found, target.values, units, len(classes), target.positive, labels=classes
    )


def _past_warm_up(table: pl.DataFrame, prepare: Prepare, features: Sequence[str]) -> Bools:
    reaches = reach(prepare)
    lagged = [name for name in features if name in reaches and reaches[name].back]
    past = np.ones(table.height, dtype=bool)
    if not lagged:
        return past
    series = joint_codes(map(table.get_column, listed(prepare.per)), table.height)
    for name in lagged:
        known = np.flatnonzero(is_complete(table, [name]))
        firsts = np.full(series.max() + 1, table.height)
        np.minimum.at(firsts, series[known], known)
        past &= np.arange(table.height) >= firsts[series]
    return past


def read_features(
    table: pl.DataFrame, names: Sequence[str], candidates: Sequence[Candidate] = ()
) -> Features:
    """The features as one array. Text gets level codes, and dates become days since 1970.

    Infinity is refused, unless all the `candidates` that read features take them unprepared.
    """
    columns, levels = np.empty((len(names), table.height)), np.zeros(len(names), dtype=np.int64)
    given = [table.get_column(name) for name in names]
    if texts := [place for place, column in enumerate(given) if column.dtype == pl.String]:
        columns[texts], levels[texts] = _level_codes([given[place] for place in texts])
    for place, column in enumerate(given):
        if column.dtype != pl.String:
            columns[place] = _as_numbers(column)
    features = Features(columns, levels, lambda rows: select(table, names)[rows])
    learners = [each.learner for each in candidates]
    if learners and all(each.ignores_features or not each.prepared for each in learners):
        return features
    for name in compress(names, features.incomplete):
        modest_numbers(table.get_column(name))
    return features


def _level_codes(texts: list[pl.Series]) -> tuple[list[Array], list[int]]:
    """Each column's level codes, in sorted order with "missing" last, and its number of levels.

    One query for all the columns takes a quarter of the time of one for each.
    """
    frame = pl.DataFrame({str(place): column for place, column in enumerate(texts)})
    found = frame.select(pl.all().unique().drop_nulls().sort().implode()).row(0)
    coded = frame.select(
        pl.nth(place).cast(pl.Enum(own)).to_physical().cast(pl.UInt32).fill_null(len(own))
        for place, own in enumerate(found)
    )
    counts = [len(own) + column.has_nulls() for own, column in zip(found, texts, strict=True)]
    return [column.to_numpy() for column in coded], counts


def _as_numbers(column: pl.Series) -> Array:
    if column.dtype.is_numeric():
        return column.to_numpy()
    column = column.alias("values")  # Polars would read a name such as `^a$` as a pattern.
    return numbers(column.dt.epoch("ms") / 86_400_000 if column.dtype.is_temporal() else column)
