"""Runs a jackknife, and finds the rows that move each estimate most."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from restrap.analysis.chunks import Analysis, Outcome, spans
from restrap.analysis.resampling.bootstrap import interval_of
from restrap.analysis.resampling.design import AvailableCases, CompleteCases, compile_statistics
from restrap.analysis.resampling.overlooked import dependence_notices
from restrap.analysis.resampling.sample import arrange, check_sample, sorted_rows
from restrap.core.arrays import Floats, Ints
from restrap.core.draws.bits import key_for
from restrap.core.draws.scheme import Scheme
from restrap.core.intervals.choice import choose_without_resamples
from restrap.core.intervals.diagnostics import Diagnostics
from restrap.core.reducers.reducer import Reducer
from restrap.core.resampling import deletion
from restrap.core.resampling.replicates import replicate
from restrap.formula.statistics import Statistic
from restrap.kinds.jackknife.spec import (
    MOST_DELETIONS,
    Influence,
    JackknifeEstimate,
    JackknifeResult,
    JackknifeSpec,
)
from restrap.records import Histogram, Interval, Notice
from restrap.tables.columns import codes, distinct_names, plain

_MOST_RESCANNED_UNITS = 20_000  # Past this, rescanning for each unit would grow as n².

_MOST_INFLUENTIAL = 10


@dataclass(frozen=True)
class Jackknifed:
    statistic: Statistic
    deleter: "Deleter"
    value: float
    bias: float
    error: float
    interval: Interval
    delete: int
    left_out: Floats
    """The value without each unit."""


class Deleter:
    """The jackknife of one sample: delete-one where that is valid and affordable, else delete-d."""

    def __init__(self, spec: JackknifeSpec, usable: CompleteCases) -> None:
        self._spec, self._usable = spec, usable
        self.sample = sample = arrange(usable.table, usable.formulas, spec.design(), cells=False)
        check_sample(sample)
        sample.formulas.check_magnitudes(sample.arguments)
        spec.check_delete(sample.units)
        quantities = [each.quantity for each in sample.statistics]
        self.reducer = Reducer(quantities, sample.units, sample.starts)
        self._rescan = sample.units <= _MOST_RESCANNED_UNITS

    def chunks(self) -> Iterator[tuple[int, range]]:
        """Pairs of how many units to delete at a time, and which of the ways to do so."""
        reducer = self.reducer
        rescanned = deletion.rescanned_rows(reducer) if self._rescan else 0
        seconds = 2e-9 * rescanned + 3e-8 * (reducer.sums.width + 1)
        yield from ((1, span) for span in spans(reducer.units, seconds))
        seconds = reducer.seconds_per_replicate + 1e-10 * reducer.units
        for size in sorted(set(self._sizes) - {1}):
            yield from ((size, span) for span in spans(self._scheme(size)[1], seconds))

    def values(self, size: int, ways: range) -> Floats:
        if size == 1:
            return deletion.leave_one_out(self.reducer, ways, rescan=self._rescan)
        return replicate(self.reducer, self._scheme(size)[0], ways).values

    def results(self, by_size: Mapping[int, Floats], level: float) -> Iterator[Jackknifed]:
        diagnostics = Diagnostics(self.reducer, self.sample.strata, by_size[1])
        for line, statistic in enumerate(self.sample.statistics):
            size, value = self._sizes[line], float(self.reducer.estimates[line])
            deleted = by_size[size][line]
            if size > 1 and np.isfinite(deleted).mean() > 0.95:  # A few take a whole small group.
                deleted = deleted[np.isfinite(deleted)]
            bias, error = deletion.bias_and_error(value, deleted, self.reducer.units, size)
            interval = Interval(method="none", level=level, low=None, high=None)
            # Any two of three points lie on a line, so deletions can all agree and all be off.
            rounding = max(1e-9 * abs(bias), 1e-13 * abs(value))
            credible = error > rounding or abs(bias) <= 1e-9 * abs(value)
            if math.isfinite(error) and credible:
                evidence = replace(diagnostics.evidence(line, deleted), jackknife_error=error)
                halves = size > 1 and size == self.reducer.units // 2
                interval = interval_of(choose_without_resamples(evidence, level, halves), level)
            yield Jackknifed(statistic, self, value, bias, error, interval, size, by_size[1][line])

    @cached_property
    def first_rows(self) -> Ints:
        """Each unit's first row in the prepared table."""
        rows, starts = sorted_rows(self._usable), self.sample.starts
        return rows if starts is None else rows[starts[:-1]]

    @cached_property
    def _sizes(self) -> list[int]:
        """How many units each statistic deletes at a time."""
        reducer, asked = self.reducer, self._spec.delete
        return [
            asked
            if asked > 1
            or (reducer.is_smooth(each) and (self._rescan or deletion.subtracts(reducer, each)))
            else reducer.units // 2
            for each in reducer.quantities
        ]

    def _scheme(self, size: int) -> tuple[Scheme, int]:
        key = key_for(self._spec.seed, "jackknife", size)
        return deletion.deletions(key, self.reducer.units, size, MOST_DELETIONS)


@dataclass(frozen=True)
class Deletions:
    """Some of the ways to delete `size` units, from the rows of one part of the statistics."""

    size: int
    ways: range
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
            Deletions(size, span, place)
            for place, deleter in enumerate(self._deleters)
            for size, span in deleter.chunks()
        ]

    def run(self, chunk: Deletions) -> Deleted:
        values = self._deleters[chunk.part].values(chunk.size, chunk.ways)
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
        cases = self._cases
        result = JackknifeResult(
            rows_used=cases.used,
            rows_dropped=cases.dropped,
            warnings=[*cases.notices(), *self._notices(found), *dependence_notices(cases)],
            estimates=list(map(self._estimate, found)),
        )
        return Outcome(result, {"rows": lambda: self._rows_table(found)})

    @cached_property
    def _cases(self) -> AvailableCases:
        formulas = compile_statistics(self.spec.statistics, self.outline)
        return AvailableCases(self.table, formulas, self.spec.design(), self.outline.origin)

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
            histogram=Histogram.of(found.left_out),
        )

    def _influential(self, found: Jackknifed) -> Iterator[Influence]:
        value, moves = found.value, np.nan_to_num(np.abs(found.value - found.left_out))
        count = min(_MOST_INFLUENTIAL, moves.size)
        largest = np.flatnonzero((moves >= np.partition(moves, -count)[-count]) & (moves > 0))
        units = largest[np.argsort(-moves[largest], kind="stable")[:count]]
        rows, cluster = found.deleter.first_rows[units], self.spec.cluster
        names = plain(self.table.get_column(cluster)[rows]) if cluster else [None] * rows.size
        rows = self.outline.original_rows(rows)
        for row, name, without in zip(rows, names, found.left_out[units], strict=True):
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
        columns = [pl.Series(self.outline.original_rows(rows))]
        columns += [self.table.get_column(cluster)[rows]] if cluster else []
        columns += [pl.Series(line[unit[rows]], nan_to_null=True) for line in values]
        names = ["row", *(["cluster"] if cluster else []), *(it.statistic.name for it in found)]
        return pl.DataFrame(dict(zip(distinct_names(names), columns, strict=True)))
