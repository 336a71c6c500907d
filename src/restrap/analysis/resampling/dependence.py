"""Finds the dependence between rows that a table shows, and that a spec leaves unsaid."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Self

import numpy as np
import polars as pl

from restrap.analysis.column_names import is_run_name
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
    days_of,
    is_sorted_by_label,
    parts_of_year,
    step_columns,
    time_ranks,
)
from restrap.analysis.unit_columns import few_ids, grouping_columns, label_columns, unit_codes
from restrap.core.arrays import Floats, Ints
from restrap.core.dependence import SURE, clustering, effective_count, persistence, wanders
from restrap.core.intervals.diagnostics import Diagnostics
from restrap.core.reducers.reducer import Reducer
from restrap.errors import InputError
from restrap.formula.statistics import SegmentFormulas
from restrap.records import Notice
from restrap.tables.columns import fractional_share, joint_codes, one_row_each, select, unnamed

_COLUMNS_TRIED = 3
_SERIES_TRIED = 8
_HEAD = 2000
_MATTERS = 1.1  # A variance that is larger by a tenth makes a 5% test reject 6% of the time.
_MATTERS_MUCH = 1.3  # Asked of a column that nothing else marks as units.
_FEWEST_TIMES = 8
_RUNS = 10
_SHORTEST_STACKED, _MOST_STACKED = 20, 200
_FEWEST_SEEDS = 3
_COPIED_SHARE, _FEWEST_ORIGINALS = 0.02, 6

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
    influence: Floats
    """What each row adds to that statistic."""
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

    def goes_beyond(self, clusters: Ints) -> bool:
        """Whether it surely adds much to the variance that these clusters allow for."""
        known = np.isfinite(self.influence)
        values, runs = self.influence[known], self.runs[known]
        values, clusters = values - values.mean(), clusters[known]
        cells = joint_codes([pl.Series(runs)], runs.size, within=clusters)
        sums, own = np.bincount(cells, values), np.bincount(clusters, values)
        z, inflation = clustering(sums.astype(float), runs[one_row_each(cells)])
        return bool(z > SURE and (inflation - 1) * sums @ sums > (_MATTERS_MUCH - 1) * own @ own)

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
    runs = (it for it in table.columns if is_run_name(it) and it not in exclude)
    named = dict.fromkeys([*grouping_columns(table, exclude), *few_ids(table, exclude)])
    sure = list(named)[:_COLUMNS_TRIED]
    sure += [it for it in runs if _FEWEST_SEEDS <= unnamed(table, it).n_unique() < table.height / 2]
    others = label_columns(table, {*exclude, *sure})
    return dict.fromkeys(sure, True) | dict.fromkeys(others, False)


def dependences(
    cases: AvailableCases, exclude: Collection[str], scored: Sequence[pl.Series] = ()
) -> list[RowDependence]:
    """The dependence of the statistics' influence values on each column of groups or times.

    `scored` is a truth and its predictions, which may show that rows are repeated.
    """
    table, design = cases.table, replace(cases.design, cluster=None)
    used = {it for part in cases.parts for it in part.formulas.columns}
    roles = {*design.columns, *exclude}
    dates = times_of(table, used, roles)
    if not dates and len(used) > 1:  # A trend's errors may hang together along its own time.
        own = map(table.get_column, date_columns(select(table, sorted(used))))
        dates = [each for each in own if each.n_unique() == table.height][:1]
    groups = unit_columns(table, {*roles, *(each.name for each in dates)})
    named = any(marked and not is_run_name(name) for name, marked in groups.items())
    stacked = _stacked_places(scored[0]) if scored and not named else []
    copies = _copies(*scored) if scored and not (named or stacked) else []
    if not (dates or groups or stacked or copies):
        return []
    series = [each for part in cases.parts for each in _influences(part)]
    if not series:
        return []
    found = [each for time in dates for each in of_time(time, series)]
    found += of_days(dates, series)
    found += _clearly_shown(_of_groups(each, series) for each in stacked)
    # Copies are alike for certain, though a few rows' influence could not show it.
    alike = (replace(_of_groups(each, series), z=np.inf) for each in copies)
    found += (each for each in alike if each.is_shown())
    return [*of_units(groups, table.get_column, series), *found]


def _stacked_places(truth: pl.Series) -> list[pl.Series]:
    """Each row's place in its copy, if the table is the same rows stacked, as for several seeds."""
    rows, values = len(truth), truth.alias("")
    for copies in range(min(rows // _SHORTEST_STACKED, _MOST_STACKED), 1, -1):
        period = rows // copies
        if not rows % copies and values[period:].equals(values[:-period]):
            return [pl.Series("row number within each copy", np.arange(rows) % period)]
    return []


def _copies(truth: pl.Series, *predictions: pl.Series) -> list[pl.Series]:
    """Each row's original, if a join or an oversampling has copied rows.

    Cases with the same features get the same predictions too, but then their truths differ as
    often as those of cases with neighbouring predictions.
    """
    rows, scores = len(truth), [it.alias("") for it in predictions if fractional_share(it[:_HEAD])]
    finest = max((each.n_unique() for each in scores), default=0)
    if not _FEWEST_ORIGINALS <= finest < (1 - _COPIED_SHARE) * rows:
        return []
    groups, truths = joint_codes(predictions, rows), joint_codes([truth], rows)
    sizes, usual = np.bincount(groups), truths[one_row_each(groups)]
    if max(finest, effective_count(sizes)) < sizes.size / 2:
        return []  # Coarse scores tie in heaps wherever the models are sure.
    mixed = np.unique(groups[truths != usual[groups]]).size
    by_chance = np.count_nonzero(np.diff(usual)[sizes[1:] > 1])
    return [pl.Series("truth and predictions", groups)] if by_chance >= 5 * (mixed + 1) else []


def of_units(
    names: Mapping[str, bool], column: Callable[[str], pl.Series], series: Sequence[Floats]
) -> Iterator[RowDependence]:
    """The dependence within each of `unit_columns`, as far as it shows in any of `series`.

    A column that nothing else marks as units counts only if its dependence is sure and large.
    """
    yield from (_of_groups(column(name), series) for name, marked in names.items() if marked)
    unmarked = (column(name) for name, marked in names.items() if not marked)
    found = (_of_groups(each, series, ordered=each.dtype.is_numeric()) for each in unmarked)
    yield from islice(_clearly_shown(found), _COLUMNS_TRIED)


def _clearly_shown(found: Iterable[RowDependence]) -> Iterator[RowDependence]:
    return (each for each in found if each.is_shown() and each.inflation > _MATTERS_MUCH)


def _of_groups(
    column: pl.Series, series: Sequence[Floats], *, ordered: bool = False
) -> RowDependence:
    """How alike the rows that share a value are, in whichever of `series` shows it best."""
    units = unit_codes(column)
    found = _strongest(partial(clustering, ordered=ordered), series, units)
    return RowDependence(column.name, units, False, False, *found)


def _strongest(
    measure: Callable[[Floats, Ints], tuple[float, float]], series: Sequence[Floats], units: Ints
) -> tuple[float, float, Floats]:
    return max(((*measure(each, units), each) for each in series), key=lambda each: each[:2])


def of_time(column: pl.Series, series: Sequence[Floats]) -> Iterator[RowDependence]:
    """How alike the rows at one time are; then, if there are enough times, those at neighbours."""
    units = unit_codes(column, time_ranks(column))
    for measure in (clustering, persistence)[: 1 + (units.max() + 1 >= _FEWEST_TIMES)]:
        found = _strongest(measure, series, units)
        yield RowDependence(column.name, units, True, measure is persistence, *found)


def of_days(columns: Iterable[pl.Series], series: Sequence[Floats]) -> Iterator[RowDependence]:
    """How alike the rows of one day are, for each of these columns that holds timestamps."""
    for days in map(days_of, columns):
        if days is not None:
            yield next(of_time(days, series))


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
