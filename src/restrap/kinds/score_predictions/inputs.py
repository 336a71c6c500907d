"""Makes the columns that a metric reads, from the truth and a model's predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from restrap.core.aggregates import Metric
from restrap.core.aggregates.metrics import roc_auc
from restrap.core.arrays import Array, Bools
from restrap.errors import suggestion
from restrap.formula.arguments import MAX_GROUPS
from restrap.formula.metrics import PREDICTION, TRUTH, FormulaMetric, Use, with_keyword
from restrap.formula.syntax import AstNode, Constant, Name, column, parse
from restrap.formula.values import not_probabilities
from restrap.kinds.score_predictions.columns import ModelColumn, ModelSource, Truth, refuse, spelled
from restrap.tables.columns import (
    Level,
    codes,
    comparable,
    distinct_names,
    is_complete,
    matrix,
    unnamed,
)
from restrap.tables.outline import NUMERIC, Outline

THRESHOLD = "threshold"


@dataclass(frozen=True)
class MetricInput:
    """The truth as a metric reads it, beside the columns of one model's predictions."""

    truth_name: str
    truth: pl.Series
    predictions: Sequence[str]
    classes: pl.Series | None = None


@dataclass(frozen=True)
class MetricInputs:
    """Turns the truth and each model's predictions into the columns that each metric reads.

    `answers` has the models of one column each. `derived` gathers the columns that are made, and
    `classes` the classes that some of them are known to take.
    """

    outline: Outline
    table: pl.DataFrame
    truth: Truth
    models: Sequence[ModelSource]
    answers: Mapping[str, ModelColumn]
    metrics: Sequence[Metric]
    derived: dict[str, pl.Series] = field(default_factory=dict)
    classes: dict[str, pl.Series] = field(default_factory=dict)

    def read(self, metric: Metric, model: ModelSource) -> MetricInput:
        truth = self.truth
        if not isinstance(model.source, str) and self._is_many_classes:
            return self._by_class(metric, model.name, model.source)
        answers = self._one_column(metric, model)
        if metric.reads == "label":
            return self._labels(metric, answers)
        if answers.is_words:
            answers.holds_labels(expected=True)
            refuse("metrics", f"`{metric.name}` needs scores, but {model.name!r} holds labels.")
        predicted = self.derive(answers.name, answers.numbers) if answers.is_text else answers.name
        if metric.reads == "value" and truth.given_positive is None:
            return MetricInput(self.truth.name, truth.column, [predicted])
        if self.holds_labels(answers):
            predicted = self.derive(answers.name, self._flags(answers.column), "flag")
        return MetricInput(f"{self.truth.name} is positive", self.is_positive, [predicted])

    def formula(self, metric: FormulaMetric, model: ModelSource, *, common: bool) -> AstNode:
        """The metric's formula for one model. `common` drops rows that any model skipped."""
        answers = self.answers_of(model)
        rows = self._common_rows() if common else self.has_truth
        if metric.scores_gaps or rows.all():
            rows = np.ones_like(rows)

        def read(node: Name, use: Use) -> AstNode:
            if node.name == THRESHOLD and THRESHOLD not in self.outline.types:
                return Constant(node.source, node.start, node.end, self._threshold(answers))
            if node.name == TRUTH:
                # Two words can be a number only once one of them is named positive.
                counted = use == "number" and self.truth.is_text and self.truth.is_binary
                if (self.truth.given_positive is None and not counted) or use == "spelling":
                    return replace(node, name=self.truth.name)
                name = self.derive(f"{self.truth.name} is positive", self.is_positive, "truth")
                return replace(node, name=name)
            if node.name != PREDICTION:
                return node
            values = self._prediction(answers, use).set(pl.Series(~rows), None)
            role = f"as a {use}" + ("" if rows.all() else f" in {rows.sum()} rows")
            return replace(node, name=self.derive(model.name, values, role))

        formula = metric.reading(read, self.truth.classes if self.truth.is_binary else ())
        if metric.scores_gaps and common:  # A gap would be priced, so it cannot drop the row.
            name = self.derive("every model", pl.Series(self._common_rows()), "answered")
            return with_keyword(formula, "where", parse(column(name), "missing"))
        return formula

    def answers_of(self, model: ModelSource) -> ModelColumn:
        """The model as one column. Of many classes' columns, that is the likeliest class."""
        if not isinstance(model.source, str) and self._is_many_classes:
            return self._likeliest(roc_auc, model.name, model.source)
        return self._one_column(roc_auc, model)

    def _prediction(self, answers: ModelColumn, use: Use) -> pl.Series:
        """A formula's `prediction`. Scores are cut at the threshold where it needs a label."""
        truth = self.truth
        if self._holds_classes(answers):
            flagged = truth.given_positive is not None and use != "spelling"
            return self._flags(answers.column) if flagged else answers.column
        if use == "number" or not truth.is_binary:
            return answers.numbers
        predicted = answers.numbers.cast(pl.Float64) >= self._threshold(answers)
        others = [each for each in truth.classes if each != self._positive_class]
        if use == "label" or len(others) != 1:
            return predicted
        labels = pl.Series([others[0], self._positive_class], strict=False)
        return labels.gather(predicted.cast(pl.UInt8))

    def _holds_classes(self, answers: ModelColumn) -> bool:
        """Whether the column holds labels. Among values, a word such as `timeout` is a gap."""
        could = self.reads_labels or self.truth.is_binary or self.truth.is_text
        return could and self.holds_labels(answers)

    def _one_column(self, metric: Metric, model: ModelSource) -> ModelColumn:
        """The model's column. If it has one for each class, the positive class's."""
        if isinstance(model.source, str):
            return self.answers[model.name]
        self._class_columns(metric, model.name, model.source)
        name = model.source[spelled(self._positive_class)]
        return ModelColumn(self.truth, name, unnamed(self.table, name), model.threshold)

    @property
    def _is_many_classes(self) -> bool:
        return self.truth.given_positive is None and len(self.truth.classes) > 2

    def _labels(self, metric: Metric, answers: ModelColumn) -> MetricInput:
        truth, labelled = self.truth, self.holds_labels(answers)
        needs_positive = truth.is_binary and metric.needs_positive
        if truth.positive is None and labelled and not needs_positive:
            return self._coded(answers)
        right = self.is_positive
        if labelled:
            predicted = self._flags(answers.column).set(pl.Series(~answers.known), None)
        else:
            predicted = answers.numbers.cast(pl.Float64) >= self._threshold(answers)
        role = f"label at {answers.threshold}"
        name = self.derive(answers.name, predicted.fill_null(~right), role)
        return MetricInput(f"{self.truth.name} is positive", right, [name])

    def _coded(self, answers: ModelColumn) -> MetricInput:
        """Labels as indices of classes. A missing one takes the next class, and so is wrong."""
        truth, count = self.truth, len(self.truth.levels)
        levels, predicted = comparable([truth.levels, answers.column])
        right = self._truth_codes
        known = predicted.replace_strict(levels, range(count), default=-1, return_dtype=pl.Int64)
        places = known.fill_null(-1).to_numpy(writable=True)
        # A label that the truth never has is a class of its own, as in scikit-learn.
        places[places < 0] = count + codes(predicted.filter(places < 0))[0]
        blank = predicted.is_null().to_numpy()
        places[blank] = (right[blank] + 1) % max(count, 2)
        if places.max() >= MAX_GROUPS > count:
            places = np.minimum(places, count)
        actual = pl.Series(right).set(truth.column.is_null(), None)
        name = self.derive(answers.name, pl.Series(places), "code")
        classes = pl.Series(range(min(count, MAX_GROUPS)))
        return MetricInput(f"{self.truth.name} as a code", actual, [name], classes)

    def _by_class(self, metric: Metric, name: str, columns: Mapping[str, str]) -> MetricInput:
        if metric.reads == "label":
            return self._coded(self._likeliest(metric, name, columns))
        names = self._class_columns(metric, name, columns)
        return MetricInput(self.truth.name, self.truth.column, names, self.truth.levels)

    def _likeliest(self, metric: Metric, name: str, columns: Mapping[str, str]) -> ModelColumn:
        scores = matrix(self.table, self._class_columns(metric, name, columns))
        predicted = self.truth.levels.gather(np.nan_to_num(scores).argmax(axis=1))
        predicted = predicted.set(pl.Series(~self.answered[name]), None)
        return ModelColumn(self.truth, f"likeliest of {name}", predicted)

    def _class_columns(self, metric: Metric, name: str, columns: Mapping[str, str]) -> list[str]:
        """A model's columns in the order of the classes, if they suit the metric."""
        classes = list(map(spelled, self.truth.classes))
        if missing := [each for each in classes if each not in columns]:
            refuse("predictions", f"{name!r} has no column for the class {missing[0]!r}.")
        if absent := [each for each in columns if each not in classes]:
            refuse("predictions", f"the truth cannot hold {name!r}'s class {absent[0]!r}.")
        if metric.reads == "value":
            refuse("metrics", f"`{metric.name}` scores values, but {name!r} predicts classes.")
        names = [columns[each] for each in classes]
        for each in names:
            self.outline.require(each, *NUMERIC, field="predictions")
        if metric.reads == "probability":
            given = [unnamed(self.table, each) for each in names]
            if problem := not_probabilities(given, self.has_truth, self.outline.origin):
                refuse("predictions", f"the columns of {name!r} {problem}")
        return names

    def columns(self, read: MetricInput, *, common: bool) -> tuple[str, ...]:
        """The truth's column, then the model's. `common` blanks rows that any model left out."""
        name = read.truth_name
        if common and not self.answered_by_all.all():
            values = read.truth.set(pl.Series(~self._common_rows()), None)
            name = self.derive(name, values, "where all answered")
        elif name != self.truth.name:
            name = self.derive(name, read.truth, "truth")
        if read.classes is not None:
            self.classes[name] = read.classes
        return name, *read.predictions

    def _common_rows(self) -> Bools:
        if not (rows := self.answered_by_all & self.has_truth).any():
            refuse("predictions", f"no row has an answer from every model. {self.gaps}")
        return rows

    def derive(self, name: str, values: pl.Series, role: str = "as numbers") -> str:
        """Adds a column under a name that no other has, and gives that name."""
        key = f"{name} ({role})"
        if key not in self.derived:
            taken = [*self.outline.types, *(each.name for each in self.derived.values())]
            self.derived[key] = values.alias(distinct_names([*taken, key])[-1])
        return self.derived[key].name

    def _flags(self, labels: pl.Series) -> pl.Series:
        positive, predicted = comparable([pl.Series([self._positive_class]), labels])
        return predicted == positive

    def holds_labels(self, answers: ModelColumn) -> bool:
        return answers.holds_labels(expected=self.reads_labels and answers.threshold is None)

    def _threshold(self, answers: ModelColumn) -> float:
        if (
            answers.threshold is None
            and not answers.numbers.cast(pl.Float64).is_between(0, 1).all()
        ):
            refuse("threshold", f"{answers.name!r} is not a probability, so say where to cut it.")
        return 0.5 if answers.threshold is None else answers.threshold

    @property
    def _positive_class(self) -> Level:
        if self.truth.positive is None:
            hint = suggestion("", map(str, self.truth.classes))
            refuse("positive", f"say which class of {self.truth.name!r} is positive. {hint}")
        return self.truth.positive

    @property
    def reads_labels(self) -> bool:
        return any(each.reads == "label" for each in self.metrics)

    @cached_property
    def is_positive(self) -> pl.Series:
        return self._flags(self.truth.column)

    @cached_property
    def _truth_codes(self) -> Array:
        return self.truth.levels.search_sorted(self.truth.column).cast(pl.Int64).to_numpy()

    @cached_property
    def has_truth(self) -> Bools:
        return is_complete(self.table, [self.truth.name])

    @cached_property
    def answered(self) -> dict[str, Bools]:
        found = {each.name: is_complete(self.table, each.columns) for each in self.models}
        only_labels = all(
            it.reads == "label" or isinstance(it, FormulaMetric) for it in self.metrics
        )
        for name, answers in self.answers.items():
            if answers.is_text and not (only_labels and self._holds_classes(answers)):
                found[name] = answers.numbers.is_not_null().to_numpy()
        return found

    @cached_property
    def answered_by_all(self) -> Bools:
        return np.asarray(np.all([*self.answered.values()], axis=0))

    @cached_property
    def gaps(self) -> str:
        gaps = {name: np.sum(self.has_truth & ~rows) for name, rows in self.answered.items()}
        counts = ", ".join(f"{count:,} in {name!r}" for name, count in gaps.items() if count)
        return counts and f"Missing predictions: {counts}."
