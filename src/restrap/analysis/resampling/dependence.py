"""Finds the dependence between rows that a table shows, and that a spec leaves unsaid."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np
import polars as pl

from restrap.analysis.resampling.design import (
    AvailableCases,
    CompleteCases,
    SamplingDesign,
    segment_rows,
    with_column,
)
from restrap.analysis.resampling.sample import arrange
from restrap.analysis.resampling.schemes import BlockScheme, RowScheme
from restrap.analysis.time_columns import (
    LEAST_UNDATED_ROWS,
    date_columns,
    is_sorted_by_label,
    parts_of_year,
    step_columns,
    time_ranks,
)
from restrap.analysis.unit_columns import grouping_columns, label_columns, unit_codes
from restrap.core.arrays import Floats, Ints
from restrap.core.dependence import SURE, clustering, effective_count, persistence, wanders
from restrap.core.intervals.diagnostics import Diagnostics
from restrap.core.reducers.reducer import Reducer
from restrap.errors import InputError
from restrap.formula.statistics import SegmentFormulas
from restrap.records import Notice

_COLUMNS_TRIED = 3
_SERIES_TRIED = 8
_HEAD = 2000
_MATTERS = 1.1  # A variance that is larger by a tenth makes a 5% test reject 6% of the time.
_MATTERS_MUCH = 1.3  # Asked of a column that nothing else marks as units.
_FEWEST_TIMES = 8
_RUNS = 10

# Allowing for dependence that is not there costs little, and missing it costs a false verdict. So
# the evidence need not be strong, and with this many units none is needed.
_MANY_UNITS = 20
_FEWEST_RESAMPLED_TIMES = 5
_Z_FOR_GROUPS, _Z_FOR_TIME = 1.5, 2.0


@dataclass(frozen=True)
class RowDependence:
    """How alike the rows are that share a value of `column`, or that are close in it as a time."""

    column: str
    units: Ints
    """Each row's group, or its rank in time. A row with no value there is a unit of its own."""
    is_time: bool
    serial: bool
    """Whether it is the likeness of neighbouring times that is measured."""
    z: float
    """The evidence against independence, in standard errors."""
    inflation: float
    """The factor by which it raises a statistic's variance."""
    crossed: tuple["RowDependence", ...] = ()
    """The dependences on other columns, such as on items where this one is on users."""

    def resampled(
        self, table: pl.DataFrame, design: SamplingDesign
    ) -> tuple[pl.DataFrame, SamplingDesign]:
        """The table and design in which these are the units, in time order if `serial`."""
        table, name = with_column(table, pl.Series(self.units))
        design = replace(design, strata=(), cluster=name if self.has_ties else None)
        for each in self.crossed:
            table, name = with_column(table, pl.Series(each.runs))
            design = replace(design, crossed=(*design.crossed, name))
        return table[np.argsort(self.units, kind="stable")] if self.serial else table, design

    def is_shown(self, z: float = SURE) -> bool:
        return self.z > z and self.inflation > _MATTERS

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.units)

    @property
    def runs(self) -> Ints:
        """Units that are all but independent: long runs of times, if neighbours are alike."""
        return self.units * _RUNS // self.sizes.size if self.serial else self.units

    @property
    def has_ties(self) -> bool:
        return bool(self.sizes.max() > 1)

    @property
    def in_order(self) -> bool:
        """Whether the rows run forwards in time throughout, or backwards."""
        steps = np.diff(self.units)
        return bool((steps >= 0).all() or (steps <= 0).all())

    @property
    def notice(self) -> Notice:
        """What a comparison of models says when it allows for this dependence."""
        alike = "at the same or neighbouring values" if self.serial else "that share a value"
        names = " and ".join(repr(each.column) for each in self.crossed)
        also = f", and the intervals allow for {names} too" if names else ""
        return _allowed_for(f"Rows {alike} of {self.column!r} are resampled together{also}.")

    @property
    def test_notice(self) -> Notice:
        alike = "are close in" if self.serial else "share a value of"
        names = " or ".join(repr(each.column) for each in (self, *self.crossed))
        return _allowed_for(
            f"Rows that {alike} {names} are alike, so `p_value` allows for that. "
            "`textbook_p_value` takes them as independent."
        )

    def remedy(self, table: pl.DataFrame) -> str:
        """The fields to set in a bootstrap's spec, so that it allows for this dependence."""
        times = [self.column, *(parts_of_year(table, self.column) if self.column in table else ())]
        order_by = f"`prepare.order_by` to {times if len(times) > 1 else self.column!r}"
        cluster = [f"`cluster` to {self.column!r}"] if self.has_ties else []
        blocks = ['`scheme` to "stationary"', *([] if self.in_order else [order_by])]
        return " and ".join(cluster + blocks * self.serial)


def _allowed_for(how: str) -> Notice:
    message = f"{how} To choose otherwise, set `cluster` or `independent`."
    return Notice(code="dependent_rows", message=message)


def combined(found: Sequence[RowDependence]) -> RowDependence:
    """The strongest dependence, with those on other columns as its `crossed`."""
    serial = {each.column for each in found if each.serial}
    by_column = {each.column: each for each in sorted(found, key=lambda each: each.inflation)}
    marked = (replace(each, serial=name in serial) for name, each in by_column.items())
    strongest, *others = sorted(marked, key=lambda each: -each.inflation)
    return replace(strongest, crossed=tuple(others))


@dataclass(frozen=True)
class ResamplingPlan:
    """What a comparison of models resamples: rows, clusters or runs in time."""

    table: pl.DataFrame
    design: SamplingDesign
    scheme: RowScheme | None
    """None if the spec leaves it open, and the table shows no dependence in time."""
    notice: Notice | None = None

    def respecting(self, found: Iterable[RowDependence], *, sorted_by_spec: bool) -> Self:
        """The spec's own plan, changed to allow for what the table shows."""
        if (chosen := to_respect(found, self.scheme, sorted_by_spec=sorted_by_spec)) is None:
            return self
        scheme = self.scheme
        if chosen.serial and not isinstance(scheme, BlockScheme):
            scheme = BlockScheme(method="stationary")
        return type(self)(*chosen.resampled(self.table, self.design), scheme, chosen.notice)


def to_respect(
    found: Iterable[RowDependence], scheme: RowScheme | None, *, sorted_by_spec: bool
) -> RowDependence | None:
    """The dependence that a comparison of models must allow for, given the spec's `scheme`."""
    applying = [each for each in found if _applies(each, scheme, sorted_by_spec)]
    return combined(applying) if applying else None


def _applies(found: RowDependence, scheme: RowScheme | None, sorted_by_spec: bool) -> bool:
    many = effective_count(found.sizes) >= _MANY_UNITS
    if isinstance(scheme, BlockScheme):
        # Blocks are runs in time, whatever order the rows come in.
        fits = (scheme.block_length or 1) <= found.sizes.size // 2
        if found.has_ties:
            return found.serial and fits and (many or not found.in_order)
        return found.serial and not found.in_order and not sorted_by_spec
    if found.is_time:
        allowed = found.sizes.size >= _FEWEST_RESAMPLED_TIMES and not (found.serial and scheme)
        return allowed and found.is_shown(_Z_FOR_TIME if many else SURE)
    return many or found.is_shown(_Z_FOR_GROUPS)


def times_of(
    table: pl.DataFrame, used: Collection[str], exclude: Collection[str]
) -> list[pl.Series]:
    """Columns that may tell the time. With none, the rows' order does if all `used` ones drift."""
    if names := date_columns(table, exclude):
        return [_with_its_parts(table, name, {*exclude, *names}) for name in names[:_COLUMNS_TRIED]]
    if names := step_columns(table, exclude):
        return list(map(table.get_column, names[:_COLUMNS_TRIED]))
    heads = (table.get_column(name).alias("").head(_HEAD).drop_nulls() for name in used)
    numbers = [it.cast(pl.Float64).to_numpy() for it in heads if it.dtype.is_numeric()]
    with np.errstate(all="ignore"):
        drift = numbers and all(it.size >= LEAST_UNDATED_ROWS and wanders(it) for it in numbers)
    in_order = drift and not is_sorted_by_label(table)
    return [pl.Series("row number", np.arange(table.height))] if in_order else []


def _with_its_parts(table: pl.DataFrame, name: str, exclude: Collection[str]) -> pl.Series:
    """A column of dates. One of years is replaced by ranks that take in any month, day and hour."""
    column, parts = table.get_column(name), parts_of_year(table, name, exclude)
    try:
        ranks = time_ranks(column, *map(table.get_column, parts)) if parts else None
    except InputError:  # The months do not sort into time order.
        return column
    return column if ranks is None else pl.Series(name, ranks).set(column.is_null(), None)


def unit_columns(table: pl.DataFrame, exclude: Collection[str]) -> dict[str, bool]:
    """Columns that may name units: True for `grouping_columns`, and False for mere labels."""
    sure = grouping_columns(table, exclude)[:_COLUMNS_TRIED]
    others = label_columns(table, {*exclude, *sure})
    return dict.fromkeys(sure, True) | dict.fromkeys(others, False)


def dependences(cases: AvailableCases, exclude: Collection[str]) -> list[RowDependence]:
    """The dependence of the statistics' influence values on each column of groups or times."""
    table, roles = cases.table, {*cases.design.columns, *exclude}
    dates = times_of(table, {it for part in cases.parts for it in part.formulas.columns}, roles)
    groups = unit_columns(table, {*roles, *(each.name for each in dates)})
    if not dates and not groups:
        return []
    series = [each for part in cases.parts for each in _influences(part)]
    if not series:
        return []
    found = [each for time in dates for each in of_time(time, series)]
    return [*of_units(groups, table.get_column, series), *found]


def of_units(
    names: Mapping[str, bool], column: Callable[[str], pl.Series], series: Sequence[Floats]
) -> Iterator[RowDependence]:
    """The dependence within each of `unit_columns`, as far as it shows in any of `series`.

    A column that nothing else marks as units counts only if its dependence is sure and large.
    """
    yield from (_of_groups(column(name), series) for name, marked in names.items() if marked)
    unmarked = (column(name) for name, marked in names.items() if not marked)
    found = (_of_groups(each, series, ordered=each.dtype.is_numeric()) for each in unmarked)
    shown = (each for each in found if each.is_shown() and each.inflation > _MATTERS_MUCH)
    yield from islice(shown, _COLUMNS_TRIED)


def _of_groups(
    column: pl.Series, series: Sequence[Floats], *, ordered: bool = False
) -> RowDependence:
    """How alike the rows that share a value are, in whichever of `series` shows it best."""
    units = unit_codes(column)
    z, inflation = max(clustering(each, units, ordered=ordered) for each in series)
    return RowDependence(column.name, units, False, False, z, inflation)


def of_time(column: pl.Series, series: Sequence[Floats]) -> Iterator[RowDependence]:
    """How alike the rows at one time are; then, if there are enough times, those at neighbours."""
    units = unit_codes(column, time_ranks(column))
    for measure in (clustering, persistence)[: 1 + (units.max() + 1 >= _FEWEST_TIMES)]:
        z, inflation = max(measure(each, units) for each in series)
        yield RowDependence(column.name, units, True, measure is persistence, z, inflation)


def dependence_notices(cases: AvailableCases, *, blocks: bool = False) -> Iterator[Notice]:
    """The strongest dependence that neither `cluster` nor `blocks` of neighbours allow for."""
    if cases.design.cluster is not None or cases.design.counts is not None:
        return
    used = {name for part in cases.parts for name in part.formulas.columns}
    shown = [each for each in dependences(cases, used) if each.is_shown()]
    if blocks:
        shown = [each for each in shown if each.is_time and not each.in_order]
    if found := max(shown, key=lambda each: each.inflation, default=None):
        alike = "at neighbouring values" if found.serial else "that share a value"
        message = (
            f"Rows {alike} of {found.column!r} are alike, so the intervals are too narrow for "
            f"anything but this table's own {'times' if found.is_time else 'groups'}. A bootstrap "
            f"allows for that if you set {found.remedy(cases.table)}."
        )
        yield Notice(code="dependent_rows", message=message)


def _influences(usable: CompleteCases) -> list[Floats]:
    """What each row of the table adds to some of the statistics, or NaN if it is not used."""
    by, height = usable.design.by, usable.whole.height
    formulas = SegmentFormulas(usable.formulas, usable.table) if by else usable.formulas
    found, places = np.full((_SERIES_TRIED, height), np.nan), usable.rows
    for _, rows in segment_rows(usable.table, by):
        table = usable.table if rows is None else usable.table[rows]
        sample = arrange(table, formulas, SamplingDesign(), cells=False)
        quantities = [each.quantity for each in sample.statistics[-_SERIES_TRIED:]]
        diagnostics = Diagnostics(Reducer(quantities, sample.units), sample.strata)
        series = (each for line in range(len(quantities)) for each in diagnostics.series(line))
        for line, each in zip(found, series, strict=False):
            line[places if rows is None else places[rows]] = each / (each.std() or 1)
    return [each for each in found if np.isfinite(each).any()]
