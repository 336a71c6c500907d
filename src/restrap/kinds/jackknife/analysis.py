"""Runs a jackknife: delete-one where that is valid and affordable, and delete-d elsewhere."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import stdtrit

from restrap.core.arrays import Floats, Ints
from restrap.core.draws.bits import key_for
from restrap.core.draws.scheme import Scheme
from restrap.core.intervals.choice import choose
from restrap.core.intervals.gather import Gatherer
from restrap.core.reducers.reducer import Reducer
from restrap.core.resampling import deletion
from restrap.core.resampling.replicates import Replicates, replicate
from restrap.kinds.common.results import Interval, Notice
from restrap.kinds.common.work import Analysis, Outcome, spans
from restrap.kinds.jackknife.spec import (
    MOST_DELETIONS,
    Influence,
    JackknifeEstimate,
    JackknifeResult,
    JackknifeSpec,
)
from restrap.kinds.resampling.design import Usable, distinct_names
from restrap.kinds.resampling.estimates import interval_of
from restrap.kinds.resampling.limits import check_sample
from restrap.kinds.resampling.sample import Sample, arrange, unit_order
from restrap.tables.columns import plain
from restrap.tables.outline import Outline

_MOST_RESCANNED_UNITS = 20_000  # Past this, rescanning for each unit would grow as n².
_MOST_INFLUENTIAL = 10


@dataclass(frozen=True)
class Deletions:
    """Some of the ways to delete `size` units."""

    size: int
    start: int
    stop: int


@dataclass(frozen=True)
class Deleted:
    size: int
    values: Floats


class Jackknife(Analysis[JackknifeSpec, Deletions, Deleted]):
    def plan(self, parts: Sequence[Deleted]) -> Sequence[Deletions]:
        if parts:
            return []
        reducer = self._reducer
        rescanned = deletion.rescanned_rows(reducer) if self._rescan else 0
        costs = {1: (reducer.units, 2e-9 * rescanned + 3e-8 * (reducer.sums.width + 1))}
        for size in set(self._sizes) - {1}:
            costs[size] = (
                self._scheme(size)[1],
                reducer.seconds_per_replicate + 1e-10 * reducer.units,
            )
        return [
            Deletions(size, span.start, span.stop)
            for size, cost in sorted(costs.items())
            for span in spans(*cost)
        ]

    def run(self, chunk: Deletions) -> Deleted:
        span = range(chunk.start, chunk.stop)
        if chunk.size == 1:
            return Deleted(1, deletion.leave_one_out(self._reducer, span, rescan=self._rescan))
        scheme, _ = self._scheme(chunk.size)
        return Deleted(chunk.size, replicate(self._reducer, scheme, span).values)

    def merge(self, parts: Sequence[Deleted]) -> Outcome:
        found = {
            size: np.hstack([part.values for part in parts if part.size == size])
            for size in {part.size for part in parts}
        }
        estimates = [
            self._estimate(line, found[size][line], found[1][line])
            for line, size in enumerate(self._sizes)
        ]
        result = JackknifeResult(
            rows_used=self._usable.table.height,
            rows_dropped=self._usable.dropped,
            warnings=[*self._usable.notices(), *self._notices(estimates)],
            estimates=estimates,
        )
        return Outcome(result, {"rows": lambda: self._rows_table(found[1])})

    @cached_property
    def _usable(self) -> Usable:
        return Usable(self.table, self.spec.formulas(Outline.of(self.table)), self.spec.design())

    @cached_property
    def _sample(self) -> Sample:
        sample = arrange(self._usable.table, self._usable.formulas, self.spec.design(), cells=False)
        check_sample(sample)
        sample.formulas.check_magnitudes(sample.arguments)
        self.spec.check_delete(sample.units)
        return sample

    @cached_property
    def _reducer(self) -> Reducer:
        quantities = [each.quantity for each in self._sample.statistics]
        return Reducer(quantities, self._sample.units, self._sample.starts)

    @property
    def _rescan(self) -> bool:
        return self._reducer.units <= _MOST_RESCANNED_UNITS

    @cached_property
    def _sizes(self) -> list[int]:
        """How many units each statistic deletes at a time."""
        reducer = self._reducer
        return [
            self.spec.delete
            if self.spec.delete > 1
            or (reducer.is_smooth(each) and (self._rescan or deletion.subtracts(reducer, each)))
            else reducer.units // 2
            for each in reducer.quantities
        ]

    def _scheme(self, size: int) -> tuple[Scheme, int]:
        key = key_for(self.spec.seed, "jackknife", size)
        return deletion.deletions(key, self._reducer.units, size, MOST_DELETIONS)

    @cached_property
    def _first_rows(self) -> Ints:
        """Each unit's first row in the prepared table."""
        order, _, starts = unit_order(self._usable.table, self.spec.design())
        rows = self._usable.rows
        return rows if order is None or starts is None else rows[order[starts[:-1]]]

    def _estimate(self, line: int, deleted: Floats, left_out: Floats) -> JackknifeEstimate:
        reducer, statistic, size = self._reducer, self._sample.statistics[line], self._sizes[line]
        value = float(reducer.values(reducer.own)[line, 0])
        bias, error = deletion.bias_and_error(value, deleted, reducer.units, size)
        return JackknifeEstimate(
            name=statistic.name,
            value=value,
            std_error=error,
            interval=self._interval(line, value, error, deleted),
            statistic=statistic.formula,
            bias=bias,
            bias_corrected=value - bias,
            delete=size,
            influential_rows=list(self._influential(value, left_out)),
        )

    def _interval(self, line: int, value: float, error: float, deleted: Floats) -> Interval:
        """Student's t; but a rate that never varies is not certain, just as in the bootstrap."""
        reducer, level = self._reducer, self.spec.confidence
        gatherer = Gatherer(reducer, self._sample.strata)
        if error <= 1e-12 * abs(value) and gatherer.trials(reducer.quantities[line]):
            still = Replicates(np.full((line + 1, deleted.size), value))
            evidence = gatherer.evidence(line, still, np.nan, None)
            return interval_of(choose("auto", evidence, level), level)
        reach = error * stdtrit(reducer.units - 1, (1 + level) / 2)
        low, high = np.clip([value - reach, value + reach], *reducer.quantities[line].traits.bounds)
        return Interval(method="jackknife_t", level=level, low=low, high=high)

    def _influential(self, value: float, left_out: Floats) -> Iterator[Influence]:
        moves = np.nan_to_num(np.abs(value - left_out))
        count = min(_MOST_INFLUENTIAL, moves.size)
        largest = np.flatnonzero((moves >= np.partition(moves, -count)[-count]) & (moves > 0))
        units = largest[np.argsort(-moves[largest], kind="stable")[:count]]
        rows, cluster = self._first_rows[units], self.spec.cluster
        names = plain(self.table.get_column(cluster)[rows]) if cluster else [None] * rows.size
        for row, name, without in zip(
            self.original_rows(rows), names, left_out[units], strict=True
        ):
            yield Influence(row=row, cluster=name, value_without=without, influence=value - without)

    def _notices(self, estimates: Sequence[JackknifeEstimate]) -> Iterator[Notice]:
        for each, quantity in zip(estimates, self._reducer.quantities, strict=True):
            if each.std_error is None:
                when = "on these rows" if each.value is None else "once some rows are left out"
                message = f"{each.name} is undefined {when}: it divides by zero, or has no rows."
                yield Notice(code="undefined", message=message)
            elif each.std_error == 0:
                message = f"{each.name} never varies, so its standard error of 0 proves nothing."
                yield Notice(code="no_variation", message=message)
            if each.delete != self.spec.delete:
                why = "takes too long for" if self._reducer.is_smooth(quantity) else "fails for"
                message = (
                    f"Deleting one {why} {each.name}, so {each.delete} were deleted at a time."
                )
                yield Notice(code="delete_d", message=message)

    def _rows_table(self, left_out: Floats) -> pl.DataFrame:
        rows, cluster = self._first_rows, self.spec.cluster
        columns = [pl.Series(self.original_rows(rows))]
        columns += [self.table.get_column(cluster)[rows]] if cluster else []
        columns += [pl.Series(values, nan_to_null=True) for values in left_out]
        names = [
            "row",
            *(["cluster"] if cluster else []),
            *(s.name for s in self._sample.statistics),
        ]
        return pl.DataFrame(dict(zip(distinct_names(names), columns, strict=True)))
