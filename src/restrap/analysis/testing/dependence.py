"""Finds the rows that hang together, where the table shows it and the spec does not say so."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from restrap.analysis.resampling.sample import Sample
from restrap.analysis.specs import listed
from restrap.analysis.structure import (
    clustered,
    clustering,
    date_columns,
    grouping_columns,
    persistence,
    time_ranks,
)
from restrap.analysis.testing.models import HypothesisSpec
from restrap.core.arrays import Array, Floats, Ints
from restrap.core.reducers.reducer import Reducer
from restrap.records import Notice
from restrap.tables.columns import joint_codes

_MATTERS = 1.1
_MANY_GROUPS = 20
_FEWEST_TIMES = 10  # Fewer years than this are categories, and too few to resample.
_COLUMNS_TRIED = 3


@dataclass(frozen=True)
class HiddenUnits:
    """The units that a column shows to be independent, in place of the rows."""

    column: str
    units: Ints
    """Each row's cluster, numbered in time order if `serial`."""
    serial: bool = False

    @property
    def notice(self) -> Notice:
        if self.serial:
            found = f"Rows that are close in {self.column!r} are alike"
        else:
            found = f"Rows that share a value of {self.column!r} are alike"
        message = (
            f"{found}, so `p_value` allows for that. `textbook_p_value` takes them as independent. "
            "To choose otherwise, set `cluster` or `independent`."
        )
        return Notice(code="dependent_rows", message=message)


@dataclass(frozen=True)
class Context:
    """The whole table, with the columns that the test does not use."""

    spec: HypothesisSpec[Any]
    table: pl.DataFrame
    used: Collection[str]
    rows: Callable[[], Ints]
    """Where each row of the test stands in `table`."""

    def dependences(self, influences: Callable[[], Sequence[Floats]]) -> Iterator[HiddenUnits]:
        """Those that raise the variance of a statistic to which the rows add `influences`.

        Allowing for one needlessly costs a little power, and missing one gives a wrong verdict, so
        it takes only weak evidence. A spec that says what the units are is taken at its word.
        """
        if self.spec.independent or self.spec.cluster is not None or self.spec.counts is not None:
            return
        orders = [name for name in listed(self.spec.prepare.order_by) if name not in self.used]
        groupings = grouping_columns(self.table, self.used)[:_COLUMNS_TRIED]
        dates = date_columns(self.table)[:1] or orders[-1:]
        if not groupings and not dates:
            return
        series = influences()
        found = []
        for name in groupings:
            units = self._units(name, lambda column: joint_codes([column], len(column)))
            least = 1 if units.max() >= _MANY_GROUPS else 2
            for z, inflation in (clustering(each, units) for each in series):
                if z > least and inflation > _MATTERS:
                    found.append((inflation, HiddenUnits(name, units)))
        if found:
            yield max(found, key=lambda each: each[0])[1]
        for name in dates:
            units = self._units(name, time_ranks)
            if units.max() + 1 < _FEWEST_TIMES:
                continue
            memories = (persistence(each, units) for each in series)
            serial = any(z > 2 and inflation > _MATTERS for z, inflation in memories)
            if serial or any(clustered(each, units) for each in series):
                yield HiddenUnits(name, units, serial)

    def _units(self, name: str, code: Callable[[pl.Series], Ints]) -> Ints:
        """A row with no value is a unit of its own."""
        column = self.table.get_column(name).gather(self.rows())
        own = len(column) + np.arange(len(column))
        units = np.where(column.is_null().to_numpy(), own, code(column))
        return joint_codes([pl.Series(units)], units.size)


def matched_sets(sample: Sample) -> Ints | None:
    """Each unit's stratum, if strata are many and small. It is then they that are independent."""
    many = (sample.strata.size - 1) ** 2 >= sample.units and sample.frequency is None
    return sample.unit_strata if many else None


def per_row(sample: Sample, of_units: Array) -> Array:
    return of_units if sample.starts is None else of_units.repeat(np.diff(sample.starts))


def influences_of(reducer: Reducer) -> list[Floats]:
    """What each unit adds to the one statistic; with no derivative, to the ranks that it reads."""
    if reducer.has_influence(reducer.quantities[0]):
        return list(next(reducer.influence(reducer.quantities, reducer.own, reducer.own_weights)))
    return [each.centred_ranks() for each in reducer.scans]
