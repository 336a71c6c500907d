"""Lists the scores and differences to estimate, and makes the columns that they read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import numpy as np
import polars as pl

from restrap.analysis.resampling.design import distinct_names
from restrap.core.aggregates.catalog import Metric, metric_named
from restrap.core.aggregates.metrics import accuracy, mae, rmse, roc_auc
from restrap.core.arrays import Array, Bools, Ints
from restrap.errors import suggestion
from restrap.formula.arguments import MAX_GROUPS
from restrap.formula.statistics import Formulas
from restrap.formula.syntax import Name, Node, call_of, walk
from restrap.formula.values import not_probabilities
from restrap.kinds.score_predictions.columns import Answers, Predicted, Truth, refuse, spelled
from restrap.records import Notice
from restrap.tables.columns import (
    Level,
    as_numbers,
    codes,
    comparable,
    is_complete,
    matrix,
    unnamed,
)
from restrap.tables.doubts import NUMBER_FORMAT, code_of
from restrap.tables.outline import NUMERIC, Outline


@dataclass(frozen=True)
class Entry:
    """A model's score on a metric or, if `compared`, that minus the baseline's."""

    model: str
    metric: Metric
    columns: tuple[str, ...]
    """The truth and the predictions, as the metric reads them."""
    baseline_columns: tuple[str, ...] = ()

    @property
    def compared(self) -> bool:
        return bool(self.baseline_columns)

    def formula(self) -> Node:
        sides = (each for each in (self.columns, self.baseline_columns) if each)
        scores = [
            call_of(self.metric.name, [*it, *self.metric.constants], "predictions") for it in sides
        ]
        return call_of("-", scores, "predictions") if self.compared else scores[0]


@dataclass(frozen=True)
class _Reading:
    """The truth as a metric reads it, beside the columns of one model's predictions."""

    truth_name: str
    truth: pl.Series
    predictions: Sequence[str]
    classes: pl.Series | None = None


@dataclass(frozen=True)
class Scoring:
    """A missing label counts as a wrong one, unless `drop_missing`.

    Values and scores have no wrong answer to stand in. So models are scored on the rows that all of
    them answered, and compared on those that both did.
    """

    outline: Outline
    truth_name: str
    positive: Level | None
    threshold: float | None
    models: Sequence[Predicted]
    baseline: str
    asked: Sequence[str] | None
    drop_missing: bool
    _derived: dict[str, pl.Series] = field(default_factory=dict)
    _classes: dict[str, pl.Series] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._require(self.truth_name, "truth")
        for name in (name for model in self.models for name in model.columns):
            self._require(name, "predictions")
            if name == self.truth_name:
                refuse("predictions", f"{name!r} is the truth itself.")
        if code_of(self.outline.types[self.truth_name]) and not self._reads_truth_as_labels:
            advice = 'If it holds classes, ask for "accuracy".'
            self.outline.refuse_doubts([self.truth_name], field="truth", advice=advice)

    def _require(self, name: str, field: str) -> None:
        """A column in doubt will do, unless its numbers could be misread."""
        if code_of(self.outline.require(name, field=field)) in (None, NUMBER_FORMAT):
            self.outline.require(name, *NUMERIC, "text", field=field)

    @property
    def _reads_truth_as_labels(self) -> bool:
        """For a truth in doubt. With no metric asked for, its numbers must look like classes."""
        if self.asked:
            return all(metric_named(each).reads == "label" for each in self.asked)
        if self.outline.table is None:
            return True
        numbers = as_numbers(self._truth.column).alias(self.truth_name)
        truth = Truth(numbers, None, [])
        answers = [replace(each, truth=truth) for each in self._answers.values()]
        labelled = (each.holds_labels(expected=False) for each in answers)
        return not numbers.count() or (truth.holds_codes(answers) and all(labelled))

    @cached_property
    def metrics(self) -> list[Metric]:
        if self.asked:
            return list(map(metric_named, dict.fromkeys(self.asked)))
        if self._could_be_amounts and not self._truth.holds_codes([*self._answers.values()]):
            return [rmse]
        answering = (each for each in self._answers.values() if each.column.count())
        labelled = any(each.holds_labels(expected=False) for each in answering)
        return [accuracy if labelled or self.threshold is not None else roc_auc]

    @cached_property
    def entries(self) -> list[Entry]:
        baseline = next(each for each in self.models if each.name == self.baseline)
        scores, differences = [], []
        for model, metric in product(self.models, self.metrics):
            ours, drop = self._read(metric, model), self.drop_missing
            own = self._columns(ours, common=drop or metric.reads != "label")
            scores.append(Entry(model.name, metric, own))
            if model is not baseline:
                theirs = self._read(metric, baseline)
                pair = (self._columns(each, common=drop) for each in (ours, theirs))
                differences.append(Entry(model.name, metric, *pair))
        return [*scores, *differences]

    @cached_property
    def scored(self) -> tuple[Outline, Formulas]:
        """The table with the columns that the entries read, and a formula for each entry."""
        nodes = [each.formula() for each in self.entries]
        table = self._table.hstack([*self._derived.values()])
        outline = replace(Outline.of(table), origin=self.outline.origin)
        truths = (it for node in nodes for it in walk(node) if isinstance(it, Name))
        classes: dict[Node, pl.Series] = {
            it: self._classes[it.name] for it in truths if it.name in self._classes
        }
        return outline, Formulas(nodes, outline.types, classes)

    def unanswered(self, model: str, metric: Metric, rows: Ints) -> Bools:
        """Which of these rows the model's score on this metric passes over."""
        return ~self._answered[model][rows] & (metric.reads != "label" and not self.drop_missing)

    def notices(self) -> Iterator[Notice]:
        if self._could_be_amounts and self.metrics == [accuracy]:
            message = (
                f"The numbers in {self.truth_name!r} are taken as classes. If they are amounts, "
                f'ask for "{rmse.name}" or "{mae.name}" in `metrics`.'
            )
            yield Notice(code="class_codes", message=message)
        if self._gaps:
            yield Notice(code="missing_values", message=f"{self._gaps} {self._policy}")
        if self._reads_labels:
            labelled = (it for it in self._answers.values() if self._holds_labels(it))
            yield from (notice for each in labelled for notice in _strays(each))

    @cached_property
    def _gaps(self) -> str:
        gaps = {name: np.sum(self._has_truth & ~rows) for name, rows in self._answered.items()}
        counts = ", ".join(f"{count:,} in {name!r}" for name, count in gaps.items() if count)
        return counts and f"Missing predictions: {counts}."

    @property
    def _policy(self) -> str:
        if self.drop_missing:
            return "Those rows are left out for every model."
        said = ["A missing label counts as wrong."] if self._reads_labels else []
        if any(each.reads != "label" for each in self.metrics):
            said.append(
                "Values and scores are judged on the rows answered, so no verdict can favour a "
                "model over one that answered more."
            )
        return " ".join([*said, 'To leave such rows out for every model, set `missing: "drop"`.'])

    def _read(self, metric: Metric, model: Predicted) -> _Reading:
        truth = self._truth
        if isinstance(model.source, str):
            answers = self._answers[model.name]
        elif truth.given_positive is None and len(truth.classes) > 2:
            return self._by_class(metric, model.name, model.source)
        else:
            self._class_columns(metric, model.name, model.source)
            name = model.source[spelled(self._one_class)]
            answers = Answers(truth, name, unnamed(self._table, name))
        if metric.reads == "label":
            return self._labels(metric, answers)
        if answers.is_words:
            answers.holds_labels(expected=True)
            refuse("metrics", f"`{metric.name}` needs scores, but {model.name!r} holds labels.")
        called = self._derive(answers.name, answers.numbers) if answers.is_text else answers.name
        if metric.reads == "value" and truth.given_positive is None:
            return _Reading(self.truth_name, truth.column, [called])
        if self._holds_labels(answers):
            called = self._derive(answers.name, self._flags(answers.column), "flag")
        return _Reading(f"{self.truth_name} is positive", self._is_positive, [called])

    def _labels(self, metric: Metric, answers: Answers) -> _Reading:
        truth, labelled = self._truth, self._holds_labels(answers)
        needs_positive = truth.is_two_sided and metric.needs_positive
        if truth.positive is None and labelled and not needs_positive:
            return self._coded(answers)
        right = self._is_positive
        if labelled:
            called = self._flags(answers.column).set(pl.Series(~answers.known), None)
        else:
            called = answers.numbers.cast(pl.Float64) >= self._cut(answers)
        name = self._derive(answers.name, called.fill_null(~right), "label")
        return _Reading(f"{self.truth_name} is positive", right, [name])

    def _coded(self, answers: Answers) -> _Reading:
        """Labels as places among the classes. A missing one takes the class after the right one."""
        truth, count = self._truth, len(self._truth.levels)
        levels, called = comparable([truth.levels, answers.column])
        right = self._truth_places
        known = called.replace_strict(levels, range(count), default=-1, return_dtype=pl.Int64)
        places = known.fill_null(-1).to_numpy(writable=True)
        # A label that the truth never has is a class of its own, as in scikit-learn.
        places[places < 0] = count + codes(called.filter(places < 0))[0]
        blank = called.is_null().to_numpy()
        places[blank] = (right[blank] + 1) % max(count, 2)
        if places.max() >= MAX_GROUPS > count:
            places = np.minimum(places, count)
        actual = pl.Series(right).set(truth.column.is_null(), None)
        name = self._derive(answers.name, pl.Series(places), "code")
        classes = pl.Series(range(min(count, MAX_GROUPS)))
        return _Reading(f"{self.truth_name} as a code", actual, [name], classes)

    def _by_class(self, metric: Metric, name: str, columns: Mapping[str, str]) -> _Reading:
        truth, names = self._truth, self._class_columns(metric, name, columns)
        if metric.reads != "label":
            return _Reading(self.truth_name, truth.column, names, truth.levels)
        likeliest = np.nan_to_num(matrix(self._table, names)).argmax(axis=1)
        called = truth.levels.gather(likeliest).set(pl.Series(~self._answered[name]), None)
        return self._coded(Answers(truth, f"likeliest of {name}", called))

    def _class_columns(self, metric: Metric, name: str, columns: Mapping[str, str]) -> list[str]:
        """A model's columns in the order of the classes, if they suit the metric."""
        classes = list(map(spelled, self._truth.classes))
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
            given = [unnamed(self._table, each) for each in names]
            if problem := not_probabilities(given, self._has_truth, self.outline.origin):
                refuse("predictions", f"the columns of {name!r} {problem}")
        return names

    def _columns(self, reading: _Reading, *, common: bool) -> tuple[str, ...]:
        """With `common`, the truth is missing wherever any model's answer is."""
        name = reading.truth_name
        if common and not self._answered_by_all.all():
            if not (self._answered_by_all & self._has_truth).any():
                refuse("predictions", f"no row has an answer from every model. {self._gaps}")
            values = reading.truth.set(pl.Series(~self._answered_by_all), None)
            name = self._derive(name, values, "where all answered")
        elif name != self.truth_name:
            name = self._derive(name, reading.truth, "truth")
        if reading.classes is not None:
            self._classes[name] = reading.classes
        return name, *reading.predictions

    def _derive(self, name: str, values: pl.Series, role: str = "as numbers") -> str:
        """Adds a column under a name that no other has, and gives that name."""
        key = f"{name} ({role})"
        if key not in self._derived:
            taken = [*self.outline.types, *(each.name for each in self._derived.values())]
            self._derived[key] = values.alias(distinct_names([*taken, key])[-1])
        return self._derived[key].name

    def _flags(self, labels: pl.Series) -> pl.Series:
        positive, called = comparable([pl.Series([self._one_class]), labels])
        return called == positive

    def _holds_labels(self, answers: Answers) -> bool:
        return answers.holds_labels(expected=self._reads_labels and self.threshold is None)

    def _cut(self, answers: Answers) -> float:
        if self.threshold is None and not answers.numbers.cast(pl.Float64).is_between(0, 1).all():
            refuse("threshold", f"{answers.name!r} is not a probability, so say where to cut it.")
        return 0.5 if self.threshold is None else self.threshold

    @property
    def _one_class(self) -> Level:
        if self._truth.positive is None:
            hint = suggestion("", map(str, self._truth.classes))
            refuse("positive", f"say which class of {self.truth_name!r} is positive. {hint}")
        return self._truth.positive

    @property
    def _could_be_amounts(self) -> bool:
        truth = self._truth
        plain = len(self._answers) == len(self.models) and truth.positive is None
        return plain and truth.column.dtype.is_numeric() and len(truth.classes) != 2

    @property
    def _reads_labels(self) -> bool:
        return any(each.reads == "label" for each in self.metrics)

    @cached_property
    def _truth(self) -> Truth:
        sources = (each.source for each in self.models if not isinstance(each.source, str))
        named = [key for source in sources for key in source]
        return Truth(self._table.get_column(self.truth_name), self.positive, named)

    @cached_property
    def _is_positive(self) -> pl.Series:
        return self._flags(self._truth.column)

    @cached_property
    def _truth_places(self) -> Array:
        return self._truth.levels.search_sorted(self._truth.column).cast(pl.Int64).to_numpy()

    @cached_property
    def _answers(self) -> dict[str, Answers]:
        return {
            each.name: Answers(self._truth, each.source, unnamed(self._table, each.source))
            for each in self.models
            if isinstance(each.source, str)
        }

    @cached_property
    def _has_truth(self) -> Bools:
        return is_complete(self._table, [self.truth_name])

    @cached_property
    def _answered(self) -> dict[str, Bools]:
        found = {each.name: is_complete(self._table, each.columns) for each in self.models}
        for name, answers in self._answers.items():
            only_labels = all(each.reads == "label" for each in self.metrics)
            if answers.is_text and not (only_labels and self._holds_labels(answers)):
                found[name] = answers.numbers.is_not_null().to_numpy()
        return found

    @cached_property
    def _answered_by_all(self) -> Bools:
        return np.asarray(np.all([*self._answered.values()], axis=0))

    @property
    def _table(self) -> pl.DataFrame:
        assert self.outline.table is not None
        return self.outline.table


def _strays(answers: Answers) -> Iterator[Notice]:
    if count := len(answers.strays):
        commonest = str(answers.strays.mode().min())
        message = (
            f"In {count:,} rows, {answers.name!r} holds a label that the truth never has, such as "
            f"{commonest[:100]!r}. They count as wrong."
        )
        yield Notice(code="unknown_labels", message=message)
