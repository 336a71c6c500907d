"""Runs `pp_components`, as one chunk."""

from collections.abc import Sequence
from functools import cached_property

import polars as pl

from restrap.analysis.chunks import Analysis, Outcome
from restrap.analysis.pursuit.indicators import IndicatorTable
from restrap.analysis.pursuit.specs import ROWS_SHOWN
from restrap.core.arrays import Array, Floats
from restrap.core.pursuit import components
from restrap.core.pursuit.axes import project, to_unit_range
from restrap.core.pursuit.components import Components
from restrap.core.pursuit.grouping import ranks, scores_along
from restrap.core.streams import stream
from restrap.errors import InputError
from restrap.kinds.pp_components.spec import (
    CompositeRow,
    PpComponentsResult,
    PpComponentsSpec,
    PursuitComponent,
)
from restrap.records import Histogram


class PpComponents(Analysis[PpComponentsSpec, int, Components]):
    def plan(self, parts: Sequence[Components]) -> list[int]:
        return [] if parts else [0]

    def run(self, chunk: int) -> Components:
        if not self.spec.robust:
            return components.classical(self._standard)
        found = components.robust(self._standard, stream(self.spec.seed, "robust components"))
        if not found.variances.size:
            raise InputError(
                "more than half of the rows are alike, so the MAD is 0 in every direction. "
                "Remove the duplicates, or turn this off.",
                field="robust",
            )
        return found

    def merge(self, parts: Sequence[Components]) -> Outcome:
        (found,), indicators = parts, self._indicators
        directions = found.directions[: self.spec.components]
        shares = (found.variances / found.variances.sum())[: self.spec.components]
        composite = shares @ directions
        if self.spec.non_negative:
            composite = composite.clip(min=0)
        scores = scores_along(self._standard, composite)
        columns: dict[str, Array] = {"score": scores, "rank": ranks(scores)}
        coordinates = (directions[:3] @ self._standard[:, :ROWS_SHOWN]).T
        shown = indicators.shown(columns | {"coordinates": coordinates})
        result = PpComponentsResult(
            rows_used=indicators.rows,
            rows_dropped=indicators.dropped,
            warnings=indicators.warnings,
            components=list(map(self._component, directions, found.variances, shares)),
            direction=indicators.named(composite),
            histogram=Histogram.of(scores),
            rows=[CompositeRow(**row) for row in shown],
        )
        return Outcome(result, {"rows": lambda: self._table(columns, directions)})

    @cached_property
    def _indicators(self) -> IndicatorTable:
        return IndicatorTable.of(self)

    @cached_property
    def _standard(self) -> Floats:
        standardise = components.by_mad if self.spec.robust else components.by_sd
        return standardise(to_unit_range(self._indicators.values))

    def _component(self, direction: Floats, variance: float, share: float) -> PursuitComponent:
        named = self._indicators.named(direction)
        return PursuitComponent(direction=named, variance=variance, variance_share=share)

    def _table(self, columns: dict[str, Array], directions: Floats) -> pl.DataFrame:
        along = {
            f"component_{number}": project(self._standard, direction)
            for number, direction in enumerate(directions, start=1)
        }
        return self._indicators.table(columns | along)
