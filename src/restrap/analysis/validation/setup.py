"""What a cross-validation's spec means on one table. Checking and running start from this."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from pydantic import Field, field_validator

from restrap.analysis.modelling.dataset import Target, UsedRows, used_rows
from restrap.analysis.modelling.dependence import RowStructure, TargetRows
from restrap.analysis.modelling.leaks import Copies
from restrap.analysis.modelling.metrics import ScoredTable, for_task, on_table
from restrap.analysis.modelling.model_types import Model
from restrap.analysis.modelling.models import Task, candidates_of
from restrap.analysis.modelling.splits import (
    AutoSplit,
    BootstrapSplit,
    LeaveOneOutSplit,
    PredefinedSplit,
    SplitField,
    SplitSpec,
    Splittable,
    TimeSeriesSplit,
)
from restrap.analysis.prepare import Reach, reach_of
from restrap.analysis.specs import Cell, Column, MetricSpec, ResultT, Spec, listed, metrics_of
from restrap.analysis.unit_columns import unit_codes
from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Ints
from restrap.core.dependence import effective_count
from restrap.core.models.learner import Candidate
from restrap.core.models.scoring import rows_needed
from restrap.core.splits.folds import Forward, Holdout, KFold, LeaveOut, Predefined, Units
from restrap.formula.metrics import FormulaMetric
from restrap.records import Margin, Requirement
from restrap.tables.outline import Outline

Fractions = Annotated[list[Annotated[float, Field(gt=0, le=1)]], Field(min_length=1, max_length=20)]

_HALVINGS = 10
CURVE_FOLDS = 20
_OUT_OF_BAG = 0.368
_SAMPLED_HOLDOUTS = 10
_USUAL_FRACTIONS = [0.2, 0.4, 0.6, 0.8, 1.0]


class ValidationFields(Spec[ResultT]):
    """What to cross-validate, and how."""

    target: Column
    """The column to predict. Rows where it is missing are dropped."""
    features: list[Column] | None = Field(default=None, min_length=1, max_length=100_000)
    """By default, every column with no other role, but for identifiers and any that leak."""
    task: Task | None = None
    """By default, whatever the target's type, the metrics, the models or the values point to."""
    positive: Cell | None = None
    """With two classes, the one to detect. Metrics such as recall need it, unless they are 0/1."""
    models: list[Model] | None = Field(default=None, min_length=1, max_length=100)
    """By default `baseline`, then `linear` or `logistic`. In Python, estimators will do too."""
    metrics: list[MetricSpec] | None = Field(default=None, min_length=1, max_length=20)
    """The first ranks the models. By default `mse`, or for classes `brier` and `accuracy`; but if a
    model gives no probabilities, `accuracy`, after `balanced_accuracy` where one class prevails."""
    weight: Column | None = None
    """A column that says how much each row counts in every metric. Fits are not weighted."""
    split: SplitField = None
    """By default `kfold`, by any groups that the table shows; or `time_series`, if a column has a
    lag or a lead, or the target depends on its neighbours in time."""
    independent: bool | None = None
    """True takes the rows as independent, whatever the table shows. By default the table decides;
    false says that it showed groups, a time or copies, which were then respected."""
    baseline: str | None = Field(default=None, max_length=1000)
    """The name of the model that the others are compared with. By default, the first."""
    margin: Margin | dict[str, Margin] | None = None
    """A model that surely loses less than this is `non_inferior`. One number, or one per metric."""
    require: Requirement | None = None
    """The verdict that every comparison needs, for the result's `gate` to pass."""
    interval: Literal["auto", "corrected_t", "conservative_z"] = "auto"
    """`auto` works from each row's influence where it can, and is else the wider `corrected_t`.
    `conservative_z` repeats the analysis on 20 halves."""
    permutations: int = Field(default=0, ge=0, le=99_999)
    """How many times to repeat it all on a rearranged target, for a p-value against no signal."""
    learning_curve: bool | Fractions = False
    """Also score the models on these fractions of their training rows; true is five even steps."""

    @field_validator("models", mode="before")
    @classmethod
    def _listed(cls, models: Any) -> Any:
        return [models] if hasattr(models, "fit") else models  # A pipeline would list its steps.


@dataclass
class Setup:
    """What a spec means on one table: its metrics, candidates, usable rows and split.

    The spec must have its task, models, metrics and split; and features, if there is a table.
    """

    spec: ValidationFields[Any]
    outline: Outline

    def fill_in(self, **defaults: object) -> None:
        """Records defaults in the spec. They must change nothing that has been cached."""
        self.spec = self.spec.model_copy(update=defaults)

    @cached_property
    def metrics(self) -> list[Metric]:
        metrics, weighted = metrics_of(self.spec.metrics or ()), self.spec.weight is not None
        if not weighted and not any(isinstance(each, FormulaMetric) for each in metrics):
            return metrics
        metrics = [for_task(each, self.spec.task) for each in metrics]
        return [on_table(each, lambda: self.scored_table, weighted=weighted) for each in metrics]

    @cached_property
    def scored_table(self) -> ScoredTable:
        return ScoredTable(self.outline, self.used.places, self._target, self.spec.weight)

    @property
    def reads_table(self) -> bool:
        """Whether any metric reads more than the truth and the prediction."""
        return any(each.scorer for each in self.metrics)

    @property
    def features(self) -> list[str]:
        return self.spec.features or []

    @property
    def split(self) -> SplitSpec:
        assert self.spec.split is not None
        return self.spec.split

    @property
    def fractions(self) -> list[float]:
        given = self.spec.learning_curve
        return sorted(set(_USUAL_FRACTIONS if given is True else given or ()))

    @property
    def halvings(self) -> int:
        return _HALVINGS if self.spec.interval == "conservative_z" else 0

    @property
    def bootstrap_estimator(self) -> str:
        """The bootstrap's blend of held-out and training scores. `oob` is held-out scores alone."""
        return self.split.estimator if isinstance(self.split, BootstrapSplit) else "oob"

    @cached_property
    def roles(self) -> list[str]:
        return self.split.roles(self.outline, self.spec.prepare)

    @cached_property
    def candidates(self) -> list[Candidate]:
        return self._candidates(probable=False)

    @cached_property
    def final_candidates(self) -> list[Candidate]:
        """For new rows: they give any probabilities that they can, whatever the metrics read."""
        return self._candidates(probable=self.spec.task == "classification")

    def _candidates(self, *, probable: bool) -> list[Candidate]:
        return candidates_of(
            self.spec.models or (),
            classify=self.spec.task == "classification",
            metrics=self.metrics,
            features=self.features,
            probable=probable,
        )

    @cached_property
    def reach(self) -> Reach:
        """How far back any column in use looks, and how far ahead the target does."""
        prepare, target = self.spec.prepare, self.spec.target
        back = reach_of(prepare, target, self.features).back
        return Reach(back, reach_of(prepare, target, []).ahead)

    @cached_property
    def used(self) -> UsedRows:
        assert self.outline.table is not None
        optional = listed(self.structure.group if self.structure else None)
        return used_rows(self.spec, self.outline.table, self.roles, optional)

    @property
    def structure(self) -> RowStructure | None:
        """The group or the time that the table showed, and the split now respects."""
        split = self.split
        if self.spec.independent is not False or split.is_open:
            return None
        if isinstance(split, TimeSeriesSplit):
            return RowStructure(time=self.roles, gap=split.gap or 0)
        return RowStructure(group) if (group := split.group_column) else None

    @cached_property
    def copies(self) -> Copies | None:
        return Copies.of(self.used.table, self.features, self._target.values)

    @cached_property
    def _target(self) -> Target:
        spec, column = self.spec, self.used.table.get_column(self.spec.target)
        assert spec.task is not None
        return Target.of(column, spec.task, spec.positive, self.metrics)

    @cached_property
    def rows(self) -> Splittable:
        spec, table, groups = self.spec, self.used.table, None
        if self.structure and self.structure.group is not None:
            groups = unit_codes(table.get_column(self.structure.group))
        elif spec.independent is False and self.split.is_open and self.copies:
            groups = self.copies.groups
        return Splittable(table, spec.prepare, self._target, self.metrics, self.reach.ahead, groups)

    @cached_property
    def units(self) -> Units:
        return self.split.units(self.rows)

    @cached_property
    def pooled(self) -> frozenset[Metric]:
        """The metrics to compute once, on the predictions of all the folds together."""
        scheme, units = self.split.scheme(self.rows), self.units
        one_time_each = isinstance(scheme, Forward) and scheme.test_size == 1
        if isinstance(scheme, LeaveOut) or (one_time_each and units.time_count == units.size):
            return frozenset(self.metrics)
        is_needy = any(metric.least_rows for metric in self.metrics)
        return frozenset(self.to_pool(self.fold_contents(self.split)) if is_needy else ())

    def to_pool(self, contents: Ints) -> list[Metric]:
        """The metrics that can be pooled, and that one of these folds has too few rows for."""
        least = contents.min()
        return [each for each in self.metrics if each.poolable and least < self.rows_needed(each)]

    def rows_needed(self, metric: Metric) -> float:
        """Given folds are averaged whatever the target's tail, to agree with other tools."""
        given = isinstance(self.split, PredefinedSplit)
        return metric.least_rows if given else self._rows_for_no_bias(metric)

    def is_averaged_with_bias(self, metric: Metric) -> bool:
        """Whether it would have been pooled, had the folds not been given."""
        given = isinstance(self.split, PredefinedSplit) and metric not in self.pooled
        if not (given and metric.poolable and metric.least_rows):
            return False
        return bool(self.fold_contents(self.split).min() < self._rows_for_no_bias(metric))

    def _rows_for_no_bias(self, metric: Metric) -> float:
        return rows_needed(metric, self._target.values, self.units) / self.effective_share

    @cached_property
    def effective_share(self) -> float:
        """Kish's effective number of rows, as a share of them all."""
        weights = self.scored_table.weights if self.spec.weight else None
        return 1.0 if weights is None else effective_count(weights) / weights.size

    @property
    def pools_all(self) -> bool:
        return self.pooled.issuperset(self.metrics)

    def fold_contents(self, split: SplitSpec) -> Ints:
        """(folds, classes): the test rows in each fold, or in typical folds."""
        rows, units = self.rows, self.units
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
            labels = (units.times - scheme.edges(units, 0).test_start) // scheme.test_size
        elif isinstance(scheme, Predefined):
            labels = scheme.labels - scheme.first
        elif isinstance(scheme, LeaveOut):
            labels = units.by_row(np.arange(count))
        else:
            assert isinstance(scheme, KFold | Holdout)
            count = scheme.folds if isinstance(scheme, KFold) else min(count, _SAMPLED_HOLDOUTS)
            return scheme.draw(units, range(count), self.spec.seed).class_counts(classes, width)
        cells = (labels * width + classes)[labels >= 0]
        return np.bincount(cells, minlength=count * width).reshape(count, width)


def shown_by(
    table: pl.DataFrame, spec: ValidationFields[Any], split: SplitSpec, features: list[str]
) -> RowStructure | None:
    """The groups or the time that the target depends on, if the spec says nothing of either."""
    if spec.independent is not None or not split.is_open:
        return None
    named = () if isinstance(split, LeaveOneOutSplit) else spec.features or ()
    shuffles = not isinstance(split, AutoSplit)
    return TargetRows(spec, table).dependence(features, named=named, groups_first=shuffles)
