"""What a spec means on one table. Checking and running both start from this."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from restrap.analysis.modelling.dataset import Copies, Target, UsedRows, used_rows
from restrap.analysis.modelling.dependence import RowStructure, TargetRows
from restrap.analysis.modelling.models import candidates_of
from restrap.analysis.modelling.splits import (
    AutoSplit,
    LeaveOneOutSplit,
    SplitSpec,
    Splittable,
    TimeSeriesSplit,
    is_open,
)
from restrap.analysis.prepare import Reach, reach
from restrap.analysis.specs import listed
from restrap.analysis.structure import unit_codes
from restrap.core.aggregates.catalog import metric_named
from restrap.core.aggregates.definition import Metric
from restrap.core.models.learner import Candidate
from restrap.core.splits.folds import Units
from restrap.tables.outline import Outline

if TYPE_CHECKING:
    from restrap.kinds.cross_validation.spec import CrossValidationSpec

HALVINGS = 10
CURVE_FOLDS = 20
_USUAL_FRACTIONS = [0.2, 0.4, 0.6, 0.8, 1.0]


def shown_by(
    table: pl.DataFrame, spec: CrossValidationSpec, split: SplitSpec, features: list[str]
) -> RowStructure | None:
    """How the table shows its rows to hang together, if the spec has left that open."""
    if spec.independent is not None or not is_open(split):
        return None
    named = () if isinstance(split, LeaveOneOutSplit) else spec.features or ()
    rows = TargetRows(table, spec.target, classes=spec.task == "classification")
    shuffles = not isinstance(split, AutoSplit)
    return rows.dependence(spec.prepare, features, named=named, groups_first=shuffles)


@dataclass(frozen=True)
class Setting:
    """The spec must have its task, models, metrics and split; and features, if there is a table."""

    spec: CrossValidationSpec
    outline: Outline

    @cached_property
    def metrics(self) -> list[Metric]:
        return [metric_named(name) for name in self.spec.metrics or ()]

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

    @cached_property
    def roles(self) -> list[str]:
        return self.split.roles(self.outline, self.spec.prepare)

    @cached_property
    def candidates(self) -> list[Candidate]:
        classify = self.spec.task == "classification"
        return candidates_of(self.spec.models or (), classify=classify, metrics=self.metrics)

    @cached_property
    def reach(self) -> Reach:
        """How far back any column in use looks, and how far ahead the target does."""
        reaches = reach(self.spec.prepare)
        used = [reaches[name] for name in (self.spec.target, *self.features) if name in reaches]
        ahead = reaches.get(self.spec.target, Reach()).ahead
        return Reach(max((each.back for each in used), default=0), ahead)

    @cached_property
    def used(self) -> UsedRows:
        assert self.outline.table is not None
        spec = self.spec
        optional = listed(self.found.group if self.found else None)
        needed = [name for name in self.roles if name not in optional]
        features = [*self.features, *optional]
        return used_rows(self.outline.table, spec.prepare, spec.target, features, needed)

    @property
    def found(self) -> RowStructure | None:
        """The group or the time that the table showed, and the split now respects."""
        split = self.split
        if self.spec.independent is not False or is_open(split):
            return None
        if isinstance(split, TimeSeriesSplit):
            return RowStructure(time=self.roles, gap=split.gap or 0)
        return RowStructure(group) if (group := getattr(split, "group", None)) else None

    @cached_property
    def copies(self) -> Copies | None:
        return Copies.of(self.used.table, self.features, self._target)

    @cached_property
    def _target(self) -> Target:
        spec, column = self.spec, self.used.table.get_column(self.spec.target)
        assert spec.task is not None
        return Target.of(column, spec.task, spec.positive, self.metrics)

    @cached_property
    def rows(self) -> Splittable:
        spec, table, groups = self.spec, self.used.table, None
        if self.found and self.found.group is not None:
            groups = unit_codes(table.get_column(self.found.group))
        elif spec.independent is False and is_open(self.split) and self.copies:
            groups = self.copies.groups
        return Splittable(table, spec.prepare, self._target, self.metrics, self.reach.ahead, groups)

    @cached_property
    def units(self) -> Units:
        return self.split.units(self.rows)
