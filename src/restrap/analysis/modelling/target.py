"""Decides whether a target is numbers or classes, and which class is positive."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import polars as pl

from restrap.analysis.modelling.models import ModelSpec
from restrap.analysis.specs import Cell
from restrap.core.aggregates.catalog import METRICS, metric_named
from restrap.core.arrays import Array, Floats
from restrap.errors import InputError, LimitError
from restrap.tables.columns import Level, codes, looks_coded, numbers
from restrap.tables.outline import Outline

Task = Literal["regression", "classification"]

MAX_CLASSES = 200
_LARGEST = 1e70


def task_of(
    outline: Outline,
    target: str,
    *,
    task: Task | None,
    models: Sequence[ModelSpec],
    metrics: Sequence[str],
    positive: Cell | None,
) -> Task | None:
    """The task given, or else what the column's type, the spec, and last the values point to.

    None if only the values could tell, and the rows are not at hand.
    """
    kind = outline.require(target, "number", "boolean", "text", field="target")
    if kind == "text" and task == "regression":
        raise InputError(f"column {target!r} is text, so it can only be classes.", field="task")
    if task or kind == "text":
        return task or "classification"
    signs = [metric_named(metric).reads != "value" for metric in metrics]
    signs += [True] * (positive is not None)
    signs += [not model.regressor for model in models if not (model.regressor and model.classifier)]
    if signs or kind == "boolean":
        return "classification" if not signs or signs[0] else "regression"
    if outline.table is None:
        return None
    return "classification" if looks_coded(outline.table.get_column(target)) else "regression"


def check_metrics(metrics: Sequence[str], task: Task | None, *, field: str = "metrics") -> None:
    for metric in metrics:
        for_numbers = metric_named(metric).reads == "value"
        if task and for_numbers != (task == "regression"):
            fitting = [
                name for name, each in METRICS.items() if (each.reads == "value") != for_numbers
            ]
            raise InputError(
                f"{metric!r} does not score a {task}. Choose from {', '.join(fitting)}; or if the "
                "target is numbers, set `task`.",
                field=field,
            )


@dataclass(frozen=True)
class Target:
    values: Array
    """Numbers, or each row's place in `classes`."""
    classes: list[Level]
    """Sorted; empty for regression."""
    positive: int = 1
    """With two classes, the positive one's place. Where no metric depends on it, the second."""

    @classmethod
    def of(
        cls, column: pl.Series, task: Task, positive: Cell | None, metrics: Sequence[str]
    ) -> Self:
        """From a column with no missing value."""
        if task == "regression":
            if positive is not None:
                raise InputError("a regression has no positive class.", field="positive")
            return cls(modest_numbers(column), [])
        values, classes = codes(column)
        _check_classes(column, classes)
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


def _positive_place(classes: list[Level], positive: Cell | None, metrics: Sequence[str]) -> int:
    shown = " and ".join(map(repr, classes[:2]))
    if positive is None:
        needy = [metric for metric in metrics if metric_named(metric).needs_positive]
        if needy and len(classes) == 2 and classes != [0, 1]:
            raise InputError(
                f"{needy[0]} depends on which class is positive. Choose between {shown}.",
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
