"""Lists the scores and differences to estimate, each as a formula."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import polars as pl

from restrap.analysis.resampling.design import SamplingDesign
from restrap.analysis.specs import check_score_column, listed
from restrap.core.aggregates import Metric, metric_named
from restrap.core.aggregates.metrics import accuracy, balanced_accuracy, mae, rmse, roc_auc
from restrap.core.aggregates.ranking import ndcg
from restrap.core.arrays import Bools, Ints
from restrap.formula.metrics import FormulaMetric, with_keyword
from restrap.formula.statistics import Formulas
from restrap.formula.syntax import AstNode, Name, call_of, column, parse, walk
from restrap.kinds.score_predictions.columns import ModelColumn, ModelSource, Truth, refuse
from restrap.kinds.score_predictions.inputs import MetricInputs
from restrap.kinds.score_predictions.queries import Queries
from restrap.records import Notice
from restrap.tables.columns import (
    FEWEST_RARE,
    Level,
    as_numbers,
    codes,
    is_lopsided,
    matrix,
    unnamed,
)
from restrap.tables.outline import NUMERIC, Outline, code_of

_TOP = 10
_FAR_BEHIND = 0.05


@dataclass(frozen=True)
class Entry:
    """A model's score on a metric or, if `compared`, that minus the baseline's."""

    model: str
    metric: Metric
    score: AstNode
    baseline_score: AstNode | None = None

    @property
    def compared(self) -> bool:
        return self.baseline_score is not None

    def formula(self) -> AstNode:
        if self.baseline_score is None:
            return self.score
        return call_of("-", [self.score, self.baseline_score], "predictions")


@dataclass(frozen=True)
class Compiled:
    """The table with the columns that the metrics read, and a formula for each entry."""

    outline: Outline
    formulas: Formulas
    curve_columns: dict[str, tuple[str, ...]]
    """Each model's truth and score, if curves are asked for."""


@dataclass(frozen=True)
class Scoring:
    """What a spec means on one table: its metrics, and the scores and differences to estimate.

    Unless `drop_missing`, a missing label is wrong, and a ranker never retrieves a row that it
    gave no score. With other gaps, models are scored on the rows that all of them answered, and a
    pair is compared on the rows that both answered.
    """

    outline: Outline
    truth_name: str
    positive: Level | None
    models: Sequence[ModelSource]
    baseline: str
    asked: Sequence[Metric]
    drop_missing: bool
    stated: SamplingDesign
    weight: str | None
    query: str | None
    curves: bool

    def __post_init__(self) -> None:
        check_score_column(self.outline, self.truth_name, "truth")
        for name in (name for model in self.models for name in model.columns):
            check_score_column(self.outline, name, "predictions")
            if name == self.truth_name:
                refuse("predictions", f"{name!r} is the truth itself.")
        if code_of(self.outline.types[self.truth_name]) and not self._reads_truth_as_labels:
            advice = f'If it holds classes, ask for "{accuracy.name}".'
            self.outline.refuse_doubts([self.truth_name], field="truth", advice=advice)
        if self.weight is not None:
            self.outline.require(self.weight, *NUMERIC, field="weight")
        if self.query is not None:
            self.outline.require(self.query, field="query")
        elif ranking := [each.key for each in self.asked if each.reads == "ranking"]:
            refuse("query", f"`{ranking[0]}` ranks the rows of each query. Name that column here.")
        elif self.outline.table is not None and not any(it.reads == "value" for it in self.asked):
            for each in self._answers.values():
                each.check_codes()

    @property
    def _reads_truth_as_labels(self) -> bool:
        """Whether a truth in doubt is safe to use. With no metric, it must look like classes."""
        if self.asked:
            return all(it.reads == "label" or isinstance(it, FormulaMetric) for it in self.asked)
        if self.outline.table is None:
            return True
        values = as_numbers(self._truth.column).alias(self.truth_name)
        truth = Truth(values, None, [])
        answers = [replace(each, truth=truth) for each in self._answers.values()]
        labelled = (each.holds_labels(expected=False) for each in answers)
        return not values.count() or (truth.holds_codes(answers) and all(labelled))

    @cached_property
    def metrics(self) -> list[Metric]:
        if self.asked:
            return list(self.asked)
        if self.query is not None:
            return [metric_named(f"{ndcg.name}({_TOP})")]
        if self._could_be_amounts and not self._truth.holds_codes([*self._answers.values()]):
            return [rmse]
        answering = (each for each in self._answers.values() if each.column.count())
        labelled = any(each.holds_labels(expected=False) for each in answering)
        cut = any(each.threshold is not None for each in self.models)
        if not (labelled or cut):
            return [roc_auc]
        return [balanced_accuracy, accuracy] if self._rewards_giving_up else [accuracy]

    @cached_property
    def _rewards_giving_up(self) -> bool:
        """Whether a model leads on `accuracy` by neglecting the rarer classes."""
        if not is_lopsided(self._truth.column):
            return False
        inputs, scores = self._inputs_for([accuracy]), []
        known = inputs.has_truth
        given = matrix(self._table, [self.weight])[:, 0] if self.weight else np.ones(known.size)
        weights = np.nan_to_num(given[known]).clip(min=0) + 1e-300
        for model in self.models:
            read = inputs.read(accuracy, model)
            hits = (read.truth == inputs.derived[read.predictions[0]]).filter(known).to_numpy()
            classes = codes(read.truth.filter(known))[0]
            right, rows = np.bincount(classes, hits * weights), np.bincount(classes, weights)
            recalls = (right / rows)[np.bincount(classes) >= FEWEST_RARE]
            scores.append([right.sum() / rows.sum(), recalls.mean()])
        plain, balanced = np.transpose(scores)
        return bool(((plain[:, None] > plain) & (balanced[:, None] < balanced - _FAR_BEHIND)).any())

    @cached_property
    def entries(self) -> list[Entry]:
        baseline = next(each for each in self.models if each.name == self.baseline)
        scores, differences, drop = [], [], self.drop_missing
        for model, metric in product(self.models, self.metrics):
            own = self._score(metric, model, common=drop or _skips_gaps(metric))
            scores.append(Entry(model.name, metric, own))
            if model is not baseline:
                pair = (self._score(metric, each, common=drop) for each in (model, baseline))
                differences.append(Entry(model.name, metric, *pair))
        return [*scores, *differences]

    def _score(self, metric: Metric, model: ModelSource, *, common: bool) -> AstNode:
        if isinstance(metric, FormulaMetric):
            return self.weighted(self.inputs.formula(metric, model, common=common))
        if metric.reads == "ranking":
            return self.weighted(call_of("mean", [self.queries.column(metric, model)], "metrics"))
        columns = self.inputs.columns(self.inputs.read(metric, model), common=common)
        return self.weighted(call_of(metric.name, [*columns, *metric.constants], "predictions"))

    def weighted(self, formula: AstNode) -> AstNode:
        if self.weight is None:
            return formula
        if not (unnamed(self._table, self.weight).cast(pl.Float64) != 0).any():
            refuse("weight", f"{self.weight!r} gives no row any weight.")
        return with_keyword(formula, "weight", parse(column(self.weight), "weight"))

    @property
    def formula_metrics(self) -> list[FormulaMetric]:
        return [each for each in self.metrics if isinstance(each, FormulaMetric)]

    @property
    def only_rankings(self) -> bool:
        """Whether every metric ranks, so that each query is one row of the `compiled` table."""
        return self.query is not None and all(each.reads == "ranking" for each in self.metrics)

    @property
    def design(self) -> SamplingDesign:
        """The spec's design, with each query as a cluster if it names no other."""
        if self.stated.cluster is None and not self.only_rankings:
            others = [*self.stated.others, *listed(self.query)]
            return replace(self.stated, cluster=self.query, others=others)
        return self.stated

    @cached_property
    def compiled(self) -> Compiled:
        nodes = [each.formula() for each in self.entries]
        curve_columns = {
            each.name: self.inputs.columns(self.inputs.read(roc_auc, each), common=True)
            for each in (self.models if self.curves else ())
        }
        table = self._table.hstack([*self.inputs.derived.values()])
        outline = Outline.of(table)
        # The truth and the predictions have been read. Any other column keeps its doubts.
        others = {name for each in self.formula_metrics for name in each.columns}
        doubts = {name: of for name, of in self.outline.types.items() if name in others}
        outline = replace(outline, types={**outline.types, **doubts}, origin=self.outline.origin)
        if self.query is not None:
            self.queries.check_whole(cluster=self.stated.cluster)
            outline = self.queries.one_row_each(outline) if self.only_rankings else outline
        names = (it for node in nodes for it in walk(node) if isinstance(it, Name))
        known = self.inputs.classes
        classes: dict[AstNode, pl.Series] = {it: known[it.name] for it in names if it.name in known}
        return Compiled(outline, Formulas(nodes, outline.types, classes), curve_columns)

    def unanswered(self, model: str, metric: Metric, rows: Ints) -> Bools:
        """Which of these rows the model's score on this metric passes over."""
        if self.drop_missing or not _skips_gaps(metric):
            return np.zeros(rows.size, dtype=bool)
        return ~self.inputs.answered[model][rows]

    def notices(self) -> Iterator[Notice]:
        inputs = self.inputs
        first, *others = self.metrics
        if self._could_be_amounts and first.rests_on == "hits" and not others:
            message = (
                f"The numbers in {self.truth_name!r} are taken as classes. If they are amounts, "
                f'ask for "{rmse.name}" or "{mae.name}" in `metrics`.'
            )
            yield Notice(code="class_codes", message=message)
        if self.metrics[:2] == [balanced_accuracy, accuracy] and self._rewards_giving_up:
            message = (
                f"A model leads on `{accuracy.name}` by neglecting the rarer classes, so "
                f"`{balanced_accuracy.name}` comes first."
            )
            yield Notice(code="rare_class", message=message)
        if inputs.gaps:
            yield Notice(code="missing_values", message=f"{inputs.gaps} {self._policy}")
        if inputs.reads_labels:
            labelled = (it for it in self._answers.values() if inputs.holds_labels(it))
            yield from (notice for each in labelled for notice in _unknown_labels(each))
        if self.query is not None:
            yield from self.queries.notices(self.metrics)

    @property
    def _policy(self) -> str:
        if self.drop_missing:
            return "Those rows are left out for every model."
        said = ["A missing label counts as wrong."] if self.inputs.reads_labels else []
        if any(each.reads == "ranking" for each in self.metrics):
            said.append("In a ranking, a row with no score was not retrieved.")
        if any(map(_skips_gaps, self.metrics)):
            said.append(
                "Values and scores are judged on the rows answered, so no verdict or rank can "
                "favour a model over one that answered more."
            )
        return " ".join([*said, 'To leave such rows out for every model, set `missing: "drop"`.'])

    @cached_property
    def inputs(self) -> MetricInputs:
        return self._inputs_for(self.metrics)

    def _inputs_for(self, metrics: Sequence[Metric]) -> MetricInputs:
        return MetricInputs(
            self.outline, self._table, self._truth, self.models, self._answers, metrics
        )

    @cached_property
    def queries(self) -> Queries:
        assert self.query is not None
        by = self.stated.by
        return Queries(self.inputs, self._table, self.query, by, self.weight, self.drop_missing)

    @property
    def _could_be_amounts(self) -> bool:
        truth = self._truth
        plain = len(self._answers) == len(self.models) and truth.positive is None
        return plain and truth.column.dtype.is_numeric() and len(truth.classes) != 2

    @cached_property
    def _truth(self) -> Truth:
        sources = (each.source for each in self.models if not isinstance(each.source, str))
        named = [key for source in sources for key in source]
        return Truth(self._table.get_column(self.truth_name), self.positive, named)

    @cached_property
    def _answers(self) -> dict[str, ModelColumn]:
        truth, table = self._truth, self._table
        return {
            it.name: ModelColumn(truth, it.source, unnamed(table, it.source), it.threshold)
            for it in self.models
            if isinstance(it.source, str)
        }

    @property
    def _table(self) -> pl.DataFrame:
        assert self.outline.table is not None
        return self.outline.table


def _skips_gaps(metric: Metric) -> bool:
    if isinstance(metric, FormulaMetric):
        return not metric.scores_gaps
    return metric.reads not in ("label", "ranking")


def _unknown_labels(answers: ModelColumn) -> Iterator[Notice]:
    if count := len(answers.unknowns):
        commonest = str(answers.unknowns.mode().min())
        message = (
            f"In {count:,} rows, {answers.name!r} holds a label that the truth never has, such as "
            f"{commonest[:100]!r}. They count as wrong."
        )
        yield Notice(code="unknown_labels", message=message)
