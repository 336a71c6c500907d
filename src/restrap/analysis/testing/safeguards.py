"""Safeguards raise a textbook p-value for dependent rows, or to agree with an interval."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from restrap.analysis.column_names import least_units
from restrap.analysis.resampling.bootstrap import Part, SegmentedBootstrap, estimated
from restrap.analysis.resampling.dependence import (
    RowDependence,
    combined,
    of_time,
    of_units,
    times_of,
    unit_columns,
)
from restrap.analysis.resampling.design import AvailableCases, CompleteCases, SamplingDesign
from restrap.analysis.resampling.sample import Sample
from restrap.analysis.resampling.schemes import BlockScheme, IidScheme
from restrap.analysis.specs import listed
from restrap.analysis.testing.specs import Alternative, HypothesisSpec
from restrap.analysis.time_columns import time_ranks
from restrap.analysis.unit_columns import nested_columns
from restrap.core.arrays import Floats, Ints
from restrap.core.intervals.choice import Method
from restrap.formula.statistics import Formulas
from restrap.records import Notice
from restrap.tables.columns import joint_codes

_MANY = 20
_FEWEST_TIMES = 10

_NO_INTERVAL = Notice(
    code="undefined",
    message=(
        "The statistic hangs on a group of one row or cluster, whose variation is unknown, so "
        "`p_value` can show nothing. `textbook_p_value` assumes that it varies as the others do."
    ),
)


@dataclass(frozen=True)
class Safeguard:
    """The one-sided p-values of a more robust method. A test reports none that is smaller."""

    less: float
    greater: float
    notice: Notice | None = None
    resamples: int = 0
    """How many random draws the tails come from."""

    def tail(self, alternative: Alternative) -> float:
        tails = {"less": self.less, "greater": self.greater}
        return tails.get(alternative, min(self.less, self.greater))

    def folded(self) -> Self:
        """The tails of the statistic's absolute value, which is large in either of these."""
        return replace(self, less=0.0, greater=min(2 * min(self.less, self.greater), 1.0))


@dataclass(frozen=True)
class DependenceSearch:
    """Looks for groups and times in the whole table, of which the test reads only `used`."""

    spec: HypothesisSpec[Any]
    table: pl.DataFrame
    used: Collection[str]
    rows: Callable[[], Ints]
    """Where each row of the test stands in `table`."""
    arm: str | None
    """The column that tells the compared groups apart."""

    def find(self, influences: Callable[[], Sequence[Floats]]) -> list[RowDependence]:
        """The dependence that raises the variance of a statistic with these influence values.

        Allowing for one needlessly costs a little power, and missing one gives a wrong verdict, so
        it takes only weak evidence. A spec that says what the units are is taken at its word.
        """
        if self.spec.independent or self.spec.cluster is not None or self.spec.counts is not None:
            return []
        orders = [name for name in listed(self.spec.prepare.order_by) if name not in self.used]
        dates = times_of(self.table, self.used, ())[:1] or [
            *map(self.table.get_column, orders[-1:])
        ]
        taken = {*self.used, *(each.name for each in dates)}
        units = unit_columns(self.table, taken)
        if self.arm is not None:
            units |= dict.fromkeys(nested_columns(self.table, self.arm, taken), True)
        if not units and not dates:
            return []
        series, rows = influences(), self.rows()

        def column(name: str) -> pl.Series:
            return self.table.get_column(name)[rows]

        groups = of_units(units, column, series)
        shown = [it for it in groups if it.is_shown(1 if it.sizes.size > _MANY else 2)]
        if dates and self.arm is not None:
            series = [*series, *(_evened(each, column(self.arm)) for each in series)]
        for time in dates:
            ties, *neighbours = found = list(of_time(time[rows], series))
            if time.name in self.used and any(it.is_shown(1) for it in found):
                # The statistic tests a trend, so only what a trend leaves counts.
                others = [column(each) for each in self.used if each != time.name]
                ties, *neighbours = of_time(time[rows], _detrended(others, time[rows]) or series)
            # Under ten years are categories, and under twenty are too few to make runs of.
            if ties.sizes.size >= _FEWEST_TIMES:
                runs = [] if ties.has_ties and ties.sizes.size < _MANY else neighbours
                shown += [it for it in runs if it.is_shown(2)] or [ties] * ties.is_shown()
        return [combined(shown)] if shown else []


def pairing_notices(usable: CompleteCases, group: str) -> Iterator[Notice]:
    """Names a column of units that are each in every group, which the test takes as unrelated."""
    table, design = usable.whole, usable.design
    if design.strata or design.cluster or design.counts:
        return
    for name in (it for it in table.columns if least_units(it) and it not in usable.table.columns):
        units, groups = (joint_codes([table.get_column(it)], table.height) for it in (name, group))
        cells = np.unique(units * (groups.max() + 1) + groups).size
        if units.max() + 1 >= least_units(name) and cells > 1.8 * (units.max() + 1):
            message = (
                f"Each value of {name!r} is in several groups, and the test does not pair them. To "
                f"compare within each, which often shows more, set `strata` to {name!r} in a "
                "permutation test."
            )
            yield Notice(code="paired_rows", message=message)
            return


def _evened(influence: Floats, arm: pl.Series) -> Floats:
    """Scaled alike in every arm. Otherwise a short arm's rows would hide what the rest show."""
    arms = joint_codes([arm], len(arm))
    spreads = np.sqrt(np.bincount(arms, influence**2) / np.bincount(arms))
    return np.asarray(influence / np.where(spreads > 0, spreads, 1)[arms])


def _detrended(columns: Sequence[pl.Series], time: pl.Series) -> list[Floats]:
    """The numeric columns, each less its straight line in time."""
    ranks = time_ranks(time)
    centred = ranks - ranks.mean()
    numeric = (each for each in columns if each.dtype.is_numeric() or each.dtype == pl.Boolean)
    values = [each.cast(pl.Float64).fill_null(0).to_numpy() for each in numeric]
    return [each - centred * (centred @ each) / max(centred @ centred, 1) for each in values]


def matched_sets(sample: Sample) -> Ints | None:
    """Each unit's stratum, if strata are many and small. It is then they that are independent."""
    many = (sample.strata.size - 1) ** 2 >= sample.units and sample.frequency is None
    return sample.unit_strata if many else None


class IntervalCheck:
    """A bootstrap of one formula, as the `bootstrap` kind would run it.

    `null` is its value under the hypothesis. If `folded`, the test is of its distance from 0.
    """

    def __init__(
        self,
        table: pl.DataFrame,
        formulas: Formulas,
        design: SamplingDesign,
        null: float,
        spec: HypothesisSpec[Any],
        dependence: RowDependence | None = None,
        folded: bool = False,
    ) -> None:
        self._null, self._spec, self._folded = null, spec, folded
        self._notice = dependence.test_notice if dependence else None
        if dependence is not None:
            table, design = dependence.resampled(table, design)
        serial = dependence is not None and dependence.serial
        scheme = BlockScheme(method="stationary") if serial else IidScheme()
        cases = AvailableCases(table, formulas, design)
        self.bootstrap = SegmentedBootstrap(cases, scheme, spec.seed)
        self.replicates = range(spec.resamples)

    def safeguard(self, parts: Sequence[Part]) -> Safeguard:
        (replicated,) = self.bootstrap.results(parts)
        # A test needs no bound on how far apart two quantiles may be.
        replicated = replace(replicated, evidence=replace(replicated.evidence, open_tails=(0, 0)))
        method = estimated(replicated, "", "auto", self._spec.confidence).method
        if method is None:
            return Safeguard(0.5, 0.5, _NO_INTERVAL)
        null, confidence = self._null, self._spec.confidence
        tails = (_interval_tail(method, null, confidence, above=up) for up in (False, True))
        # An interval at its own floor says nothing against a p that is smaller still.
        floor = 1 / (replicated.evidence.replicates.size + 1)
        less, greater = (0.0 if tail <= floor else tail for tail in tails)
        found = Safeguard(less, greater, self._notice, replicated.resamples)
        return found.folded() if self._folded else found


def _interval_tail(method: Method, null: float, confidence: float, *, above: bool) -> float:
    """A one-sided p-value that agrees with the interval at `confidence`, even if ends waver."""
    tails = (1 - confidence) / np.array([2, 1])
    gaps = method.curve(tails) - null if above else null - method.curve(1 - tails)
    holding = tails[~(gaps > 0)] * (1 + 1e-9)
    return float(np.max(holding, initial=method.tail_probability(null, above=above)))
