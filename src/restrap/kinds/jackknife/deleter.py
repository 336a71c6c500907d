"""The jackknife of one sample: delete-one where that is valid and affordable, else delete-d."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from restrap.analysis.chunks import spans
from restrap.analysis.resampling.design import CompleteCases
from restrap.analysis.resampling.estimates import interval_of
from restrap.analysis.resampling.limits import check_sample
from restrap.analysis.resampling.sample import arrange, unit_order
from restrap.core.arrays import Floats, Ints
from restrap.core.draws.bits import key_for
from restrap.core.draws.scheme import Scheme
from restrap.core.intervals.choice import choose_without_resamples
from restrap.core.intervals.diagnostics import Diagnostics
from restrap.core.reducers.reducer import Reducer
from restrap.core.resampling import deletion
from restrap.core.resampling.replicates import replicate
from restrap.formula.statistics import Statistic
from restrap.kinds.jackknife.spec import MOST_DELETIONS, JackknifeSpec
from restrap.records import Interval

_MOST_RESCANNED_UNITS = 20_000  # Past this, rescanning for each unit would grow as n².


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
        """Each is how many units to delete at a time, and which of the ways to do so."""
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
            size, value = self._sizes[line], float(diagnostics.values[line])
            deleted = by_size[size][line]
            if size > 1 and np.isfinite(deleted).mean() > 0.95:  # A few take a whole small group.
                deleted = deleted[np.isfinite(deleted)]
            bias, error = deletion.bias_and_error(value, deleted, self.reducer.units, size)
            interval = Interval(method="none", level=level, low=None, high=None)
            # Any two of three points lie on a line, so deletions can all agree and all be off.
            if math.isfinite(error) and (
                error > 1e-9 * abs(bias) or abs(bias) <= 1e-9 * abs(value)
            ):
                evidence = replace(diagnostics.evidence(line, deleted), jackknife_error=error)
                interval = interval_of(choose_without_resamples(evidence, level), level)
            yield Jackknifed(statistic, self, value, bias, error, interval, size, by_size[1][line])

    @cached_property
    def first_rows(self) -> Ints:
        """Each unit's first row in the prepared table."""
        order, _, starts = unit_order(self._usable.table, self._spec.design())
        rows = self._usable.rows
        return rows if order is None or starts is None else rows[order[starts[:-1]]]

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
