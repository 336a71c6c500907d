"""Lets a model's metrics read the table: a weight for each row, or the columns of a formula."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from restrap.analysis.modelling.dataset import Target
from restrap.analysis.modelling.models import Task
from restrap.analysis.specs import listed
from restrap.core.aggregates.bounds import possible_range
from restrap.core.aggregates.definition import AGGREGATES, ALWAYS_POOLED, Metric, Reads
from restrap.core.aggregates.leaves import Upscale, observe
from restrap.core.aggregates.quantity import Quantity
from restrap.core.aggregates.statistics import mean
from restrap.core.arrays import Array, Floats, Ints
from restrap.core.models.problem import LearningProblem, Prediction
from restrap.core.models.scoring import quantity_of, score_rows
from restrap.core.splits.folds import Units
from restrap.errors import InputError
from restrap.formula.arguments import Arguments
from restrap.formula.metrics import (
    PREDICTION,
    TRUTH,
    FormulaMetric,
    Use,
    aggregates_in,
    with_keyword,
)
from restrap.formula.rows import RowCompiler
from restrap.formula.statistics import Formulas
from restrap.formula.syntax import AstNode, Name, walk
from restrap.records import Notice
from restrap.tables.columns import distinct_names, is_complete, numbers, select
from restrap.tables.outline import NUMERIC, Outline

_LEAST_WEIGHTED = 10  # A weighted mean is a ratio, which a few rows bias.


@dataclass(frozen=True)
class ScoredTable:
    """The table that metrics read. `places` has the indices in it of the problem's rows."""

    outline: Outline
    places: Ints
    target: Target
    weight: str | None = None

    def columns(self, names: Sequence[str]) -> pl.DataFrame:
        assert self.outline.table is not None
        return select(self.outline.table, names)[self.places] if names else pl.DataFrame()

    @cached_property
    def weights(self) -> Floats | None:
        """Each row's weight, if the spec names a column. A missing weight counts as 0."""
        if self.weight is None:
            return None
        values = np.nan_to_num(numbers(self.columns([self.weight]).to_series()))
        if values.min() < 0 or not values.any():
            found = f"holds {values.min():g}" if values.any() else "gives no row any weight"
            raise InputError(f"{self.weight!r} {found}. A weight is 0 or more.", field="weight")
        return values

    def notices(self, metrics: Sequence[Metric]) -> list[Notice]:
        formulas = (each for each in metrics if isinstance(each, FormulaMetric))
        names = [*listed(self.weight), *(it for each in formulas for it in each.required_columns)]
        effect = "Models learn from them, but a metric that needs it skips them."
        gaps = ((each.null_count(), each.name) for each in self.columns(names))
        messages = (f"{count:,} rows lack {name!r}. {effect}" for count, name in gaps if count)
        return [Notice(code="missing_values", message=each) for each in messages]


def for_task(metric: Metric, task: Task | None) -> Metric:
    """Fills in what a formula's aggregates and the task imply. Other metrics are unchanged."""
    if not isinstance(metric, FormulaMetric):
        return metric
    uses, calls = metric.uses(), aggregates_in(metric.formula)
    # Ranks from different fits must not meet. Anything but a plain mean is biased in a fold.
    of_ranks = any(AGGREGATES[each.name].of_ranks for each in calls)
    plain = calls == [metric.formula] and calls[0].name == mean.__name__ and not calls[0].keywords
    least_rows = 1 if of_ranks else 0 if plain else ALWAYS_POOLED
    in_order = any(AGGREGATES[each.name].in_order for each in calls)
    metric = replace(metric, of_ranks=of_ranks, in_order=in_order, least_rows=least_rows)
    if task != "classification":
        return metric
    reads: Reads = "probability" if (PREDICTION, "number") in uses else "label"
    return replace(metric, reads=reads, needs_positive=metric.tells_classes_apart)


def on_table(metric: Metric, table: Callable[[], ScoredTable], *, weighted: bool) -> Metric:
    """The metric with a `scorer`, if it needs one. The table is asked for only when it scores."""
    if weighted and metric.poolable:
        metric = replace(metric, least_rows=max(metric.least_rows, _LEAST_WEIGHTED))
    if isinstance(metric, FormulaMetric):
        return replace(metric, scorer=_FormulaScorer(metric, table))
    if not weighted:
        return metric

    def scorer(
        problem: LearningProblem, truth: Array, made: Prediction, given: Array | None
    ) -> Floats:
        weights = table().weights
        assert weights is not None
        weights = weights[problem.rows_of(made)]
        return score_rows(
            problem, metric, truth, made, weights if given is None else weights * given
        )

    return replace(metric, scorer=scorer, rests_on="predictions")


def with_range(
    metric: Metric, problem: LearningProblem, truth: Array, predictions: Sequence[Prediction]
) -> Metric:
    """Gives a formula the range that these predictions show, which sets its interval's scale."""
    assert isinstance(metric.scorer, _FormulaScorer)
    lows, highs, kinked = [], [], False
    for made in predictions:
        quantity = metric.scorer.quantity(problem, truth, made, None)
        low, high = possible_range(quantity)
        lows.append(low)
        highs.append(high)
        kinked = any(node.traits.kinked for node in quantity.walk())
    # Amounts that happen to be below 1 are not shares, though a rate or a drawdown is.
    high = max(highs) if quantity.traits.trials or metric.in_order or max(highs) <= 0 else math.inf
    return replace(metric, bounds=(min(lows), high), kinked=kinked)


def table_quantity(
    metric: Metric, table: ScoredTable, problem: LearningProblem, truth: Array, made: Prediction
) -> Quantity:
    """What a metric's `scorer` works out, for a stack of predictions of the same rows."""
    if isinstance(metric.scorer, _FormulaScorer):
        return metric.scorer.quantity(problem, truth, made, None)
    assert table.weights is not None
    return quantity_of(problem, metric, truth, made, table.weights[problem.rows_of(made)])


def check_reads(metrics: Sequence[Metric], outline: Outline, weight: str | None) -> None:
    if weight is not None:
        outline.require(weight, *NUMERIC, field="weight")
    for metric in (each for each in metrics if isinstance(each, FormulaMetric)):
        for node in walk(metric.formula):
            if isinstance(node, Name) and node.name in metric.columns:
                RowCompiler(outline.types).compile(node)


def try_out(metrics: Sequence[Metric], table: ScoredTable, units: Callable[[], Units]) -> None:
    """Refuses weights or a formula that the table shows to be wrong, before any model is fitted."""
    _ = table.weights
    for scorer in (each.scorer for each in metrics):
        if isinstance(scorer, _FormulaScorer):
            scorer.try_out(units)


def refuse_shuffling(metrics: Sequence[Metric], weight: str | None, field: str) -> None:
    formulas = (each for each in metrics if isinstance(each, FormulaMetric))
    for name in (*listed(weight), *(it for each in formulas for it in each.columns)):
        raise InputError(
            f"the metric reads {name!r}, which may go with the target or with the features. Once "
            "the target is shuffled, its scores could not be compared with the real one. Test for "
            "signal with a metric that reads only the truth and the prediction.",
            field=field,
        )


def _disorder(times: Ints | None) -> str | None:
    """Why the held-out rows would not be one series in order, if that is so."""
    if times is None:
        return "which shuffled rows do not keep. Split them by time."
    if np.unique(times).size < times.size:
        return "but here rows share a time. Keep one series, with `prepare.where`."
    return "so sort them with `prepare.order_by`." if (np.diff(times) < 0).any() else None


class _FormulaScorer:
    """Evaluates a formula on a whole stack of predictions at once, as one long table."""

    def __init__(self, metric: FormulaMetric, table: Callable[[], ScoredTable]) -> None:
        self._metric, self._find_table = metric, table

    def __call__(
        self, problem: LearningProblem, truth: Array, made: Prediction, weights: Array | None
    ) -> Floats:
        given = np.ones(1) if weights is None else weights
        *tables, size = np.broadcast_shapes(truth.shape, made.values.shape, given.shape)
        if size == 0:
            return np.full(tables, np.nan)
        quantity = self.quantity(problem, truth, made, weights)
        known = observe([quantity], (math.prod(tables),))
        # A total is of the whole table, whatever share of it these rows are.
        totals = np.broadcast_to(given, (*tables, size)).sum(axis=-1).ravel()
        shares = totals / self._table.places.size
        with np.errstate(divide="ignore"):
            known |= {leaf: 1 / shares for leaf in known if isinstance(leaf, Upscale)}
        values = quantity.value(known).reshape(tables)
        return np.where(np.isfinite(values), values, np.nan)

    def quantity(
        self, problem: LearningProblem, truth: Array, made: Prediction, weights: Array | None
    ) -> Quantity:
        """The formula on these predictions, with any leading axes flattened into one."""
        given = np.ones(1) if weights is None else weights
        shape = np.broadcast_shapes(truth.shape, made.values.shape, given.shape)
        formulas, frame = self._compiled(truth, made, problem.rows_of(made), given, shape)
        series = formulas.evaluate(frame, formulas.row_expressions)
        return formulas.build(Arguments(shape[-1], series, formulas.classes))[0].quantity

    def try_out(self, units: Callable[[], Units]) -> None:
        """Evaluates it once, on made-up predictions that are neither constant nor ever right."""
        target, rows = self._table.target, np.arange(self._table.places.size)
        guesses = np.roll(target.values, 1)
        made = Prediction((guesses + target.values.mean()) / 2)
        if target.classes:
            classes = len(target.classes)
            made = Prediction(guesses, (np.eye(classes)[guesses].T + 1 / classes) / 2)
        formulas, frame = self._compiled(target.values, made, rows, np.ones(1), rows.shape)
        if formulas.in_order and (cause := _disorder(units().times)):
            formulas.refuse_disorder(cause)
        formulas.check_conditions(frame)
        formulas.build(formulas.arguments(frame))

    def _compiled(
        self, truth: Array, made: Prediction, rows: Ints, given: Array, shape: tuple[int, ...]
    ) -> tuple[Formulas, pl.DataFrame]:
        """The formula, and the long table that it reads."""
        metric, table = self._metric, self._table
        columns = (
            {each.name: each for each in self._columns[np.broadcast_to(rows, shape).ravel()]}
            if metric.columns
            else {}
        )
        names: dict[str, str] = {}
        classes: dict[AstNode, pl.Series] = {}

        def added(role: str, values: Array, levels: pl.Series | None = None) -> Name:
            if role not in names:
                names[role] = name = distinct_names([*columns, role])[-1]
                flat = np.broadcast_to(values, shape).ravel()
                series = pl.Series(flat) if levels is None else levels.gather(flat)
                columns[name] = series.alias(name)
            return Name(metric.formula.source, 0, 0, names[role])

        def read(node: Name, use: Use) -> AstNode:
            if node.name not in (TRUTH, PREDICTION):
                return node
            values, levels = self._read(truth, made, node.name, use)
            found = replace(node, name=added(f"{node.name} ({use})", values, levels).name)
            if levels is not None:
                classes[found] = levels
            return found

        formula = metric.reading(read, table.target.classes)
        weights = given if table.weights is None else given * table.weights[rows]
        covered = (weights > 0) & self._complete[rows]
        if not covered.all():
            formula = with_keyword(formula, "where", added("scored", covered))
        if ((weights != 0) & (weights != 1)).any():
            formula = with_keyword(formula, "weight", added("weight", weights))
        frame = pl.DataFrame([*columns.values()])
        types = {
            **Outline.of(frame).types,
            **{it: table.outline.types[it] for it in metric.columns},
        }
        return Formulas([formula], types, classes), frame

    def _read(
        self, truth: Array, made: Prediction, name: str, use: Use
    ) -> tuple[Array, pl.Series | None]:
        """The truth or the prediction as this use needs it, with the classes if it is codes."""
        target, values = self._table.target, truth if name == TRUTH else made.values
        if not target.classes:
            return values, None
        if len(target.classes) > 2 or use == "spelling":
            return values, pl.Series(target.classes)
        if name == PREDICTION and use == "number":
            assert made.probabilities is not None
            return made.probabilities[..., target.positive, :], None
        return values == target.positive, None

    @cached_property
    def _table(self) -> ScoredTable:
        return self._find_table()

    @cached_property
    def _columns(self) -> pl.DataFrame:
        return self._table.columns(self._metric.columns)

    @cached_property
    def _complete(self) -> Array:
        needed, rows = self._metric.required_columns, self._table.places.size
        return is_complete(self._columns, needed) if needed else np.ones(rows, bool)
