"""Works out what the truth and each prediction hold, and writes the formulas that score them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NoReturn

import polars as pl

from restrap.core.aggregates.catalog import METRICS, Metric
from restrap.errors import InputError, suggestion
from restrap.formula.statistics import Formulas
from restrap.formula.syntax import column, literal, parse
from restrap.tables.columns import Level, plain, unnamed
from restrap.tables.outline import NUMERIC, Outline

_MOST_CLASSES = 1000
_AMBIGUOUS = (
    "{!r} holds only 0 and 1, which could be classes or could flag the positive one. Use "
    "`prepare.derive` to make it true where it predicts the positive class."
)


@dataclass(frozen=True)
class Predicted:
    name: str
    source: str | Mapping[str, str]
    """One column, or a column for each class."""


@dataclass(frozen=True)
class Entry:
    """A model's score on a metric or, if `compared`, that minus the baseline's."""

    model: str
    metric: str
    compared: bool


@dataclass(frozen=True)
class Scoring:
    outline: Outline
    truth: str
    positive: Level | None
    threshold: float | None
    models: Sequence[Predicted]
    baseline: str
    asked: Sequence[str] | None

    def __post_init__(self) -> None:
        self.outline.require(self.truth, *NUMERIC, "text", field="truth")
        for model in self.models:
            for name in [model.source] if isinstance(model.source, str) else model.source.values():
                self.outline.require(name, *NUMERIC, "text", field="predictions")
                if name == self.truth:
                    _refuse("predictions", f"{name!r} is the truth itself.")

    @cached_property
    def metrics(self) -> list[str]:
        if self.asked:
            return list(dict.fromkeys(self.asked))
        numeric = self.outline.types[self.truth] == "number" and len(self._classes) != 2
        if numeric and self._positive is None and not self._has_class_columns:
            return ["rmse"]
        labelled = any(self._holds_labels(model) for model in self.models)
        return ["accuracy" if labelled or self.threshold is not None else "roc_auc"]

    @property
    def entries(self) -> list[Entry]:
        scores = [
            Entry(model.name, metric, False) for model in self.models for metric in self.metrics
        ]
        others = (each for each in scores if each.model != self.baseline)
        return [*scores, *(Entry(each.model, each.metric, True) for each in others)]

    def formulas(self) -> Formulas:
        scores = {
            (model.name, metric): f"{metric}({', '.join(self._arguments(METRICS[metric], model))})"
            for model in self.models
            for metric in self.metrics
        }
        texts = (
            scores[each.model, each.metric]
            + (f" - {scores[self.baseline, each.metric]}" if each.compared else "")
            for each in self.entries
        )
        truth = parse(column(self.truth), "truth")
        classes = {truth: pl.Series(self._classes, strict=False)} if self._has_class_columns else {}
        return Formulas([parse(text, "predictions") for text in texts], self.outline.types, classes)

    def _arguments(self, metric: Metric, model: Predicted) -> list[str]:
        truth = column(self.truth)
        if not isinstance(model.source, str):
            return self._by_class(metric, model.name, model.source)
        if metric.reads == "value" and self.positive is None:
            return [truth, column(model.source)]
        labelled = self._holds_labels(model)
        if labelled and metric.reads != "label" and self._column(model.source).dtype == pl.String:
            _refuse("metrics", f"`{metric.name}` needs scores, but {model.name!r} holds labels.")
        if self._positive is None:
            two = len(self._classes) <= 2
            if not labelled or metric.reads != "label" or (two and metric.needs_positive):
                hint = suggestion("", map(str, self._classes))
                _refuse("positive", f"say which class of {self.truth!r} is positive. {hint}")
            return [truth, column(model.source)]
        is_positive = f" == {literal(self._positive)}"
        if labelled:
            return [truth + is_positive, column(model.source) + is_positive]
        cut = f" >= {literal(self._cut(model.source))}" if metric.reads == "label" else ""
        return [truth + is_positive, column(model.source) + cut]

    def _by_class(self, metric: Metric, name: str, columns: Mapping[str, str]) -> list[str]:
        classes = {_spelled(each): each for each in self._classes}
        if missing := [each for each in classes if each not in columns]:
            _refuse("predictions", f"{name!r} has no column for the class {missing[0]!r}.")
        if absent := [each for each in columns if each not in classes]:
            _refuse("predictions", f"the truth cannot hold {name!r}'s class {absent[0]!r}.")
        if metric.reads == "value":
            _refuse("metrics", f"`{metric.name}` scores values, but {name!r} predicts classes.")
        scores = [column(columns[each]) for each in classes]
        if self.positive is not None or len(classes) == 2:
            return self._arguments(metric, Predicted(name, columns[_spelled(self._one_class)]))
        if metric.reads != "label":
            return [column(self.truth), *scores]
        pairs = zip(map(literal, self._classes), scores, strict=True)
        return [column(self.truth), f"likeliest({', '.join(chain(*pairs))})"]

    @property
    def _has_class_columns(self) -> bool:
        return any(not isinstance(model.source, str) for model in self.models)

    @property
    def _one_class(self) -> Level:
        if self._positive is None:
            _refuse("positive", f"say which class of {self.truth!r} is positive.")
        return self._positive

    @cached_property
    def _classes(self) -> list[Level]:
        """Those that the truth holds, and any others that a model has a column for."""
        found, dtype = self._levels(self.truth), self._column(self.truth).dtype
        sources = (model.source for model in self.models if not isinstance(model.source, str))
        named = pl.Series([key for source in sources for key in source], dtype=pl.String)
        if dtype == pl.Boolean or named.is_empty():
            return found
        return sorted({*found, *plain(named.cast(dtype, strict=False).drop_nulls())})

    @cached_property
    def _positive(self) -> Level | None:
        if self.positive is None:
            return 1 if set(self._classes) <= {0, 1} else None
        spellings = {_spelled(each): each for each in self._classes}
        if self.positive in self._classes or set(self._classes) | {self.positive} <= {0, 1}:
            return self.positive
        if _spelled(self.positive) not in spellings:
            hint = suggestion(_spelled(self.positive), spellings)
            _refuse("positive", f"{self.truth!r} never holds {self.positive!r}. {hint}")
        return spellings[_spelled(self.positive)]

    def _holds_labels(self, model: Predicted) -> bool:
        if not isinstance(model.source, str):
            return False
        found, classes = set(self._levels(model.source)), set(self._classes)
        if self.outline.types[model.source] != "text":
            if self.outline.types[self.truth] == "text":
                return False
            if len(classes) > 2 and found == {0, 1} and self.positive not in (None, 1):
                if self.outline.types[model.source] == "boolean":
                    return False
                _refuse("predictions", _AMBIGUOUS.format(model.name))
            whole = all(isinstance(each, int) or float(each).is_integer() for each in found)
            many = len(classes) > 2 and self.positive is None
            return whole if many else found <= classes or found | classes <= {0, 1}
        if (stray := found - classes) and (len(classes) == 2 or stray == found):
            hint = suggestion(str(min(stray)), map(str, self._classes))
            _refuse("predictions", f"{model.name!r} holds {min(stray)!r}, unlike the truth. {hint}")
        return True

    def _cut(self, name: str) -> float:
        if (
            self.threshold is None
            and not self._column(name).cast(pl.Float64).is_between(0, 1).all()
        ):
            _refuse("threshold", f"{name!r} is not a probability, so say where to cut it.")
        return 0.5 if self.threshold is None else self.threshold

    def _levels(self, name: str) -> list[Level]:
        """The column's sorted values; if they are too many to be classes, just some of them."""
        values = self._column(name).drop_nulls()
        some = values.head(10 * _MOST_CLASSES).unique()
        return plain((some if some.len() > _MOST_CLASSES else values.unique()).sort())

    def _column(self, name: str) -> pl.Series:
        assert self.outline.table is not None
        return unnamed(self.outline.table, name)


def _spelled(level: Level) -> str:
    """As a JSON key would spell it."""
    if isinstance(level, float) and level.is_integer():
        return str(int(level))
    return str(level).lower() if isinstance(level, bool) else str(level)


def _refuse(field: str, problem: str) -> NoReturn:
    raise InputError(problem, field=field)
