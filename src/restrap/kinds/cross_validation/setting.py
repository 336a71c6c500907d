"""What a spec means on one table. Checking and running both start from this."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from restrap.core.models.candidates import Candidate
from restrap.core.splits.folds import Units
from restrap.kinds.common.prepare import Reach, reach
from restrap.kinds.modelling.dataset import UsedRows, used_rows
from restrap.kinds.modelling.models import candidates_of
from restrap.kinds.modelling.splits import SplitSpec, Splittable
from restrap.kinds.modelling.target import Target
from restrap.tables.outline import Outline

if TYPE_CHECKING:
    from restrap.kinds.cross_validation.spec import CrossValidationSpec

HALVINGS = 10
CURVE_FOLDS = 20
_USUAL_FRACTIONS = [0.2, 0.4, 0.6, 0.8, 1.0]


@dataclass(frozen=True)
class Setting:
    """The spec must have its task, models, metrics and split; and features, if there is a table."""

    spec: CrossValidationSpec
    outline: Outline

    @property
    def metrics(self) -> list[str]:
        return self.spec.metrics or []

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
        return used_rows(self.outline.table, spec.prepare, spec.target, self.features, self.roles)

    @cached_property
    def rows(self) -> Splittable:
        spec, table = self.spec, self.used.table
        assert spec.task is not None
        target = Target.of(table.get_column(spec.target), spec.task, spec.positive, self.metrics)
        return Splittable(table, spec.prepare, target, self.metrics, self.reach.ahead)

    @cached_property
    def units(self) -> Units:
        return self.split.units(self.rows)
