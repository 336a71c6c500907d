"""Runs a jackknife, and finds the rows that move each estimate most."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from restrap.analysis.chunks import Analysis, Outcome
from restrap.analysis.resampling.dependence import dependence_notices
from restrap.analysis.resampling.design import AvailableCases, distinct_names
from restrap.core.arrays import Floats
from restrap.kinds.jackknife.deleter import Deleter, Jackknifed
from restrap.kinds.jackknife.spec import (
    Influence,
    JackknifeEstimate,
    JackknifeResult,
    JackknifeSpec,
)
from restrap.records import Notice
from restrap.tables.columns import codes, plain

_MOST_INFLUENTIAL = 10


@dataclass(frozen=True)
class Deletions:
    """Some of the ways to delete `size` units, from the rows of one part of the statistics."""

    size: int
    start: int
    stop: int
    part: int = 0


@dataclass(frozen=True)
class Deleted:
    size: int
    values: Floats
    part: int = 0


class Jackknife(Analysis[JackknifeSpec, Deletions, Deleted]):
    def plan(self, parts: Sequence[Deleted]) -> Sequence[Deletions]:
        if parts:
            return []
        return [
            Deletions(size, span.start, span.stop, place)
            for place, deleter in enumerate(self._deleters)
            for size, span in deleter.chunks()
        ]

    def run(self, chunk: Deletions) -> Deleted:
        values = self._deleters[chunk.part].values(chunk.size, range(chunk.start, chunk.stop))
        return Deleted(chunk.size, values, chunk.part)

    def merge(self, parts: Sequence[Deleted]) -> Outcome:
        found: list[Jackknifed] = []
        for place, deleter in enumerate(self._deleters):
            own = [each for each in parts if each.part == place]
            by_size = {
                size: np.hstack([each.values for each in own if each.size == size])
                for size in {each.size for each in own}
            }
            found += deleter.results(by_size, self.spec.confidence)
        found.sort(key=lambda each: each.statistic.place)
        result = JackknifeResult(
            rows_used=self._cases.used,
            rows_dropped=self._cases.dropped,
            warnings=[
                *self._cases.notices(),
                *self._notices(found),
                *dependence_notices(self.table, self._cases, self.spec.design(), blocks=False),
            ],
            estimates=list(map(self._estimate, found)),
        )
        return Outcome(result, {"rows": lambda: self._rows_table(found)})

    @cached_property
    def _cases(self) -> AvailableCases:
        formulas = self.spec.formulas(self.outline)
        return AvailableCases(self.table, formulas, self.spec.design(), self._origin)

    @cached_property
    def _deleters(self) -> list[Deleter]:
        return [Deleter(self.spec, each) for each in self._cases.parts]

    def _estimate(self, found: Jackknifed) -> JackknifeEstimate:
        return JackknifeEstimate(
            name=found.statistic.name,
            value=found.value,
            std_error=found.error,
            interval=found.interval,
            statistic=found.statistic.formula,
            rows_used=found.deleter.sample.table.height,
            bias=found.bias,
            bias_corrected=found.value - found.bias,
            delete=found.delete,
            influential_rows=list(self._influential(found)),
        )

    def _influential(self, found: Jackknifed) -> Iterator[Influence]:
        value, moves = found.value, np.nan_to_num(np.abs(found.value - found.left_out))
        count = min(_MOST_INFLUENTIAL, moves.size)
        largest = np.flatnonzero((moves >= np.partition(moves, -count)[-count]) & (moves > 0))
        units = largest[np.argsort(-moves[largest], kind="stable")[:count]]
        rows, cluster = found.deleter.first_rows[units], self.spec.cluster
        names = plain(self.table.get_column(cluster)[rows]) if cluster else [None] * rows.size
        for row, name, without in zip(
            self.original_rows(rows), names, found.left_out[units], strict=True
        ):
            yield Influence(row=row, cluster=name, value_without=without, influence=value - without)

    def _notices(self, found: Sequence[Jackknifed]) -> Iterator[Notice]:
        for each in found:
            name = each.statistic.name
            if not math.isfinite(each.error):
                when = "on these rows" if math.isnan(each.value) else "once some rows are left out"
                message = f"{name} is undefined {when}: it divides by zero, or has no rows."
                yield Notice(code="undefined", message=message)
            elif each.error == 0:
                message = f"{name} never varies, so its standard error of 0 proves nothing."
                yield Notice(code="no_variation", message=message)
            if each.delete != self.spec.delete:
                smooth = each.deleter.reducer.is_smooth(each.statistic.quantity)
                why = "takes too long for" if smooth else "fails for"
                message = f"Deleting one {why} {name}, so {each.delete} were deleted at a time."
                yield Notice(code="delete_d", message=message)

    def _rows_table(self, found: Sequence[Jackknifed]) -> pl.DataFrame:
        """A line for each unit that any statistic uses, with null under the others."""
        cluster, height = self.spec.cluster, self.table.height
        unit = codes(self.table.get_column(cluster))[0] if cluster else np.arange(height)
        first = np.full(height, height)
        for deleter in self._deleters:
            np.minimum.at(first, unit[deleter.first_rows], deleter.first_rows)
        rows = np.sort(first[first < height])
        values = np.full((len(found), height), np.nan)
        for line, each in zip(values, found, strict=True):
            line[unit[each.deleter.first_rows]] = each.left_out
        columns = [pl.Series(self.original_rows(rows))]
        columns += [self.table.get_column(cluster)[rows]] if cluster else []
        columns += [pl.Series(line[unit[rows]], nan_to_null=True) for line in values]
        names = ["row", *(["cluster"] if cluster else []), *(it.statistic.name for it in found)]
        return pl.DataFrame(dict(zip(distinct_names(names), columns, strict=True)))
