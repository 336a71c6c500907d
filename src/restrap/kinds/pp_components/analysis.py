"""Runs `pp_components`: one chunk for the table itself, and then any for its resamples."""

from collections.abc import Sequence
from functools import cached_property
from typing import cast

import numpy as np
import polars as pl

from restrap.analysis.chunks import Analysis, Outcome, spans
from restrap.analysis.pursuit.indicators import IndicatorTable, degenerate_resamples
from restrap.core.arrays import Array, Floats
from restrap.core.pursuit.axes import project
from restrap.core.pursuit.components import Components, CompositeReplicate, Decomposition
from restrap.core.pursuit.grouping import ranks, scores_along
from restrap.core.pursuit.ranking import rank_intervals
from restrap.errors import InputError
from restrap.kinds.pp_components.spec import PpComponentsResult, PpComponentsSpec, PursuitComponent

Chunk = range | None
"""The numbers of some resamples, or None for the table itself."""
Part = Components | list[CompositeReplicate | None]


class PpComponents(Analysis[PpComponentsSpec, Chunk, Part]):
    def plan(self, parts: Sequence[Part]) -> list[Chunk]:
        if parts:
            return []
        count, seconds = self.spec.resamples, self.spec.seconds_each(self._indicators.rows)
        return [None, *(spans(count, seconds) if count else ())]

    def run(self, chunk: Chunk) -> Part:
        if chunk is not None:
            return [self._problem.replicate(number) for number in chunk]
        found = self._problem.components()
        if not found.variances.size:
            raise InputError(
                "more than half of the rows are alike, so the MAD is 0 in every direction. "
                "Remove the duplicates, or turn this off.",
                field="robust",
            )
        return found

    def merge(self, parts: Sequence[Part]) -> Outcome:
        found = cast(Components, parts[0])
        drawn = [each for part in parts if isinstance(part, list) for each in part]
        replicates = [each for each in drawn if each]
        indicators, standard, level = self._indicators, self._problem.standard, self.spec.confidence
        directions = found.directions[: self.spec.components]
        composite = self._problem.composite(found)
        scores = scores_along(standard, composite)
        columns: dict[str, Array] = {"score": scores, "rank": ranks(scores)}
        if replicates:
            rules = [each.rule for each in replicates]
            low, high = rank_intervals(standard, columns["rank"], rules, level)
            columns |= {"rank_low": low, "rank_high": high}
        shown = columns | {"coordinates": (directions[:3] @ standard).T}
        result = PpComponentsResult(
            **indicators.result_fields(shown, list(directions), standard),
            warnings=[*indicators.warnings, *degenerate_resamples(drawn)],
            components=[self._component(found, at, replicates) for at in range(len(directions))],
            direction=indicators.named(composite),
            weights=indicators.estimates(composite, [it.composite for it in replicates], level),
        )
        return Outcome(result, {"rows": lambda: self._table(columns, directions)})

    @cached_property
    def _indicators(self) -> IndicatorTable:
        return IndicatorTable.of(self)

    @cached_property
    def _problem(self) -> Decomposition:
        spec, values = self.spec, self._indicators.values
        return Decomposition(values, spec.seed, spec.robust, spec.components, spec.non_negative)

    def _component(
        self, found: Components, place: int, replicates: Sequence[CompositeReplicate]
    ) -> PursuitComponent:
        direction = found.directions[place]
        drawn = (each.directions[place] for each in replicates if place < len(each.directions))
        # A direction and its opposite are one component, so face the way that the original does.
        facing = [np.copysign(1, each @ direction) * each for each in drawn]
        return PursuitComponent(
            direction=self._indicators.named(direction),
            variance=found.variances[place],
            variance_share=found.shares[place],
            weights=self._indicators.estimates(direction, facing, self.spec.confidence),
        )

    def _table(self, columns: dict[str, Array], directions: Floats) -> pl.DataFrame:
        along = {
            f"component_{number}": project(self._problem.standard, direction)
            for number, direction in enumerate(directions, start=1)
        }
        return self._indicators.table(columns | along)
