"""Finds the rows that hang together, where the table shows it and the spec does not say so."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from restrap.analysis.resampling.dependence import (
    RowDependence,
    measured,
    of_units,
    times_of,
    unit_columns,
)
from restrap.analysis.resampling.sample import Sample
from restrap.analysis.specs import listed
from restrap.analysis.structure import (
    time_ranks,
)
from restrap.analysis.testing.models import HypothesisSpec
from restrap.core.arrays import Array, Floats, Ints
from restrap.records import Notice

_MANY = 20
_FEWEST_TIMES = 10


@dataclass(frozen=True)
class WholeTable:
    """The whole table, with the columns that the test does not use."""

    spec: HypothesisSpec[Any]
    table: pl.DataFrame
    used: Collection[str]
    rows: Callable[[], Ints]
    """Where each row of the test stands in `table`."""

    def dependences(self, influences: Callable[[], Sequence[Floats]]) -> Iterator[RowDependence]:
        """Those that raise the variance of a statistic to which the rows add `influences`.

        Allowing for one needlessly costs a little power, and missing one gives a wrong verdict, so
        it takes only weak evidence. A spec that says what the units are is taken at its word.
        """
        if self.spec.independent or self.spec.cluster is not None or self.spec.counts is not None:
            return
        orders = [name for name in listed(self.spec.prepare.order_by) if name not in self.used]
        dates = times_of(self.table, self.used, ())[:1] or [
            *map(self.table.get_column, orders[-1:])
        ]
        units = unit_columns(self.table, {*self.used, *(each.name for each in dates)})
        if not units and not dates:
            return
        series, rows = influences(), self.rows()

        def column(name: str) -> pl.Series:
            return self.table.get_column(name)[rows]

        groups = of_units(units, column, series)
        if shown := [it for it in groups if it.is_shown(1 if it.sizes.size > _MANY else 2)]:
            yield max(shown, key=lambda each: each.inflation)
        for time in dates:
            # A statistic that reads the time tests a trend, so only what a trend leaves counts.
            others = [column(each) for each in self.used if each != time.name]
            rest = _detrended(others, time[rows]) if time.name in self.used else None
            ties, *neighbours = measured(time[rows], rest or series, is_time=True)
            # A few years with many rows in each are categories.
            if ties.sizes.size >= (_MANY if ties.has_ties else _FEWEST_TIMES):
                yield from [it for it in neighbours if it.is_shown(2)] or [ties] * ties.is_shown()


def _detrended(columns: Sequence[pl.Series], time: pl.Series) -> list[Floats]:
    """The numeric columns, each less its straight line in time."""
    ranks = time_ranks(time)
    centred = ranks - ranks.mean()
    numeric = (each for each in columns if each.dtype.is_numeric() or each.dtype == pl.Boolean)
    values = [each.cast(pl.Float64).fill_null(0).to_numpy() for each in numeric]
    return [each - centred * (centred @ each) / max(centred @ centred, 1) for each in values]


def dependence_notice(found: RowDependence) -> Notice:
    alike = "are close in" if found.serial else "share a value of"
    message = (
        f"Rows that {alike} {found.column!r} are alike, so `p_value` allows for that. "
        "`textbook_p_value` takes them as independent. To choose otherwise, set `cluster` or "
        "`independent`."
    )
    return Notice(code="dependent_rows", message=message)


def matched_sets(sample: Sample) -> Ints | None:
    """Each unit's stratum, if strata are many and small. It is then they that are independent."""
    many = (sample.strata.size - 1) ** 2 >= sample.units and sample.frequency is None
    return sample.unit_strata if many else None


def per_row(sample: Sample, of_units: Array) -> Array:
    return of_units if sample.starts is None else of_units.repeat(np.diff(sample.starts))
