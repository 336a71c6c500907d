"""Decides, where a spec does not say, whether a model's rows hang together, and how.

Shuffling such rows tests a model on what it has all but seen. The table's columns propose groups
and times, and the target says which of them matter. `TargetRows.dependence` asks three things:

1. Is there a column of groups whose rows have like targets (`_group`)?
2. Is there a time along which neighbours have like targets (`_time`)?
3. With neither, do the rows drift as they stand, like a series with no dates (`_runs_in_order`)?
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from restrap.analysis.column_names import (
    LEAST_INDIVIDUALS,
    LEAST_UNNAMED,
    is_counter_name,
    least_units,
)
from restrap.analysis.modelling.features import identifiers
from restrap.analysis.modelling.models import ModellingSpec
from restrap.analysis.modelling.timeline import ranks_of
from restrap.analysis.specs import listed
from restrap.analysis.time_columns import (
    LEAST_UNDATED_ROWS,
    date_columns,
    is_sorted_by_label,
    parts_of_year,
)
from restrap.analysis.unit_columns import grouping_columns, is_code, unit_codes
from restrap.core.arrays import Floats, Ints
from restrap.core.dependence import (
    SURE,
    are_parted,
    autocorrelations,
    clustering,
    detrended,
    drifts,
    is_sorted_in_blocks,
    overlap,
    persistence,
    reach,
    wanders,
    without_outliers,
)
from restrap.errors import InputError
from restrap.records import Notice
from restrap.tables.columns import (
    complete_rows,
    is_complete,
    joint_codes,
    one_row_each,
    unnamed,
)

_LEAST_TIMES = 8
_MANY_TIMES = 20
_FEWEST_IN_ORDER = 20
_MANY_GROUPS = 10
_MOST_CANDIDATES = 5
_HEAD = 5_000  # Enough rows to show a drift.
_LARGEST = 1e100


@dataclass(frozen=True)
class RowStructure:
    """How rows hang together: by a `group`, or along a `time`, where [] is the rows' order."""

    group: str | None = None
    time: list[str] | None = None
    gap: int = 0


@dataclass(frozen=True)
class _Link:
    """A grouping or a time that the target depends on."""

    columns: list[str]
    count: int
    """The groups, or the distinct times."""
    share: float
    """The share of the target's variance that lies between them."""
    codes: Ints
    """Each row's group, or its rank in time; -1 if its time is missing."""
    dated: bool = False
    """Whether it is a time that goes by the calendar."""
    sure: bool = True
    """False for a group that rests more on its name than on the target."""

    @property
    def named_units(self) -> int:
        """If its name says that it holds units, such as patients, the fewest it needs; or 0."""
        return least_units(self.columns[0])


class TargetRows:
    """The rows of a prepared table that have a target, and what that shows of their structure."""

    def __init__(self, spec: ModellingSpec, table: pl.DataFrame) -> None:
        self._table, self._prepare = complete_rows(table, [spec.target]), spec.prepare
        self._target, self._classes = spec.target, spec.task == "classification"

    def dependence(
        self,
        features: Sequence[str],
        *,
        named: Collection[str] = (),
        taken: Collection[str] = (),
        groups_first: bool = False,
        parted_by: str | None = None,
    ) -> RowStructure | None:
        """None if the rows seem independent.

        A label that the spec has `named` as a feature is thereby no group. Columns that are `taken`
        have some other role. With a column of folds as `parted_by`, only what they part counts.
        """
        if self._table.height < _LEAST_TIMES:
            return None
        skipped, prepare = {self._target, *taken}, self._prepare
        group = self._group({*skipped, *prepare.derive}, named)
        time = None if group and groups_first else self._time(skipped)
        if time and (group is None or _outweighs(time, group)):
            names, ranks = time.columns, time.codes
        elif group:
            parted = self._is_parted(group.codes, parted_by) and not self._crosses(group, parted_by)
            return RowStructure(group=group.columns[0]) if parted else None
        elif not prepare.per and self._runs_in_order(features):
            names, ranks = [], np.arange(self._table.height)
        else:
            return None
        parted = self._is_parted((ranks + 2) // 2, parted_by)  # Neighbouring times, two by two.
        return RowStructure(time=names, gap=self.gap(ranks, found=True)) if parted else None

    def _crosses(self, group: _Link, name: str | None) -> bool:
        """Whether that column holds other units. Scores then hold for known values of the group."""
        if name is None or not least_units(name):
            return False
        return are_parted(unit_codes(self._table.get_column(name)), group.codes)

    def _is_parted(self, groups: Ints, folds: str | None) -> bool:
        return folds is None or are_parted(groups, unit_codes(self._table.get_column(folds)))

    def gap(self, ranks: Ints, *, found: bool = False) -> int:
        """The number of times over which a target overlaps, or stays correlated with, later ones.

        If the correlation never fades, as in a price, there is a gap only where the time was
        `found` in the table, and not given in the spec.
        """
        series = [_means(each, ranks) for each in self._targets]
        gaps = [max(overlap(each), reach(each)) for each in series]
        if found and not any(gaps):
            gaps = [reach(detrended(each), endless=True) for each in series]
        return max(gaps, default=0)

    @cached_property
    def _targets(self) -> list[Floats]:
        return self._target_numbers(self._table.height)

    def _target_numbers(self, rows: int) -> list[Floats]:
        """The first rows' target, scaled to [0, 1]; or an indicator of each common class."""
        column = unnamed(self._table, self._target).slice(0, rows)
        if self._classes:
            places = joint_codes([column], len(column))
            sizes = np.bincount(places)
            common = np.argsort(-sizes, kind="stable")[: min(sizes.size - 1, 3)]
            return [(places == each).astype(float) for each in common]
        values = without_outliers(_clipped(column))
        return [(values - values.min()) / np.ptp(values)] if np.ptp(values) else []

    def _group(self, skipped: Collection[str], named: Collection[str]) -> _Link | None:
        column = self._table.get_column
        names = grouping_columns(self._table, skipped)[:_MOST_CANDIDATES]
        labels = {each for each in names if each in named and _is_label(column(each))}
        links = [link for name in names if name not in labels and (link := self._grouped_by(name))]
        links = [each for each in links if each.sure] or links
        if not links:
            return None
        # The likeliest, unless another says much more of the target.
        most = max(each.share for each in links)
        best = next(each for each in links if each.share >= min(most / 2, most))
        # Keeping schools whole keeps their pupils whole too.
        wider = [each for each in links if each.named_units and _holds(each, best)]
        return min([best, *wider], key=lambda each: each.count)

    def _grouped_by(self, name: str) -> _Link | None:
        """A column's groups count if the target clusters in them. A telling name lowers the bar."""
        column, units = self._table.get_column(name), least_units(name)
        groups = unit_codes(column)
        sizes = np.bincount(groups)
        # A few numbers with a row at each time may be the steps of an amount, such as doses.
        ordered = not units and column.dtype.is_numeric() and sizes.size < LEAST_UNNAMED
        z = max((clustering(it, groups, ordered=ordered)[0] for it in self._targets), default=0)
        # Individuals and identifiers are no features, so keeping many small ones whole is free.
        no_feature = units == LEAST_INDIVIDUALS or bool(units and identifiers(self._table, [name]))
        free = no_feature and sizes.size >= _MANY_GROUPS and sizes.max() < groups.size / 5
        if not (free or z > (2 if units else SURE)) or self._is_target(groups):
            return None
        share = max((_share(each, groups) for each in self._targets), default=0)
        return _Link([name], sizes.size, share, groups, sure=z > SURE)

    def _is_target(self, groups: Ints) -> bool:
        """Whether the groups are little more than the classes, which could then not be learned."""
        if not self._classes:
            return False
        column = self._table.get_column(self._target)
        return bool(joint_codes([column], groups.size, groups).max() + 1 < 2 * column.n_unique())

    def _time(self, skipped: Collection[str]) -> _Link | None:
        links = (self._along(*each) for each in self._time_candidates(skipped))
        return next(filter(None, links), None)

    def _along(self, names: list[str], dated: bool) -> _Link | None:
        """The time that these columns tell, if most rows have one and the target follows it."""
        known = is_complete(self._table, names)
        if known.mean() < 0.5:
            return None
        columns = [unnamed(self._table, name).filter(known) for name in names]
        try:
            ranks = ranks_of(columns, "time")
        except InputError:  # It is text that does not sort into time order.
            return None
        targets, regular = [each[known] for each in self._targets], _is_regular(columns, ranks)
        if not any(_follows(each, ranks, regular=regular, dated=dated) for each in targets):
            return None
        codes = np.full(known.size, -1)
        codes[known] = ranks
        share = max(_share(each, ranks) for each in targets)
        return _Link(names, int(ranks.max()) + 1, share, codes, dated)

    def _time_candidates(self, skipped: Collection[str]) -> Iterator[tuple[list[str], bool]]:
        """Columns that may tell the time, and whether they go by the calendar."""
        dates = date_columns(self._table, skipped)
        dates.sort(key=lambda name: name not in listed(self._prepare.order_by))
        seen = {*skipped, *dates}
        counters = [it for it in self._table.columns if it not in seen and is_counter_name(it)]
        for name in dates[:_MOST_CANDIDATES]:
            if parts := parts_of_year(self._table, name, seen):
                yield [name, *parts], True
            yield [name], True
        for name in counters[:_MOST_CANDIDATES]:
            yield [name], False

    def _runs_in_order(self, names: Sequence[str]) -> bool:
        """Whether the target and the features both drift down the rows, as a series' do."""
        # A short table that is sorted by anything drifts as much as a series does.
        is_short = self._table.height < LEAST_UNDATED_ROWS
        if is_short and (self._table.height < _FEWEST_IN_ORDER or any(map(_in_runs, self._table))):
            return False
        if not any(map(drifts, self._target_numbers(_HEAD))) or is_sorted_by_label(self._table):
            return False
        head = [unnamed(self._table, name).head(_HEAD) for name in names[:40]]
        numeric = [each.drop_nulls() for each in head if each.dtype.is_numeric()]
        values = [
            _clipped(each)
            for each in numeric
            if each.n_unique() >= min(30, 0.6 * len(each)) and not each.is_sorted()
        ]
        wandering = sum(map(wanders, values))
        return wandering >= max(len(values) / 3, 1) and not any(map(is_sorted_in_blocks, values))


def set_aside(table: pl.DataFrame, found: RowStructure, features: list[str]) -> list[str]:
    """The default features, less the labels and dates that now arrange the rows.

    Measurements and years stay, and so does a column that is the only feature.
    """
    labels = {name for name in found.time or () if table.schema[name].is_temporal()}
    labels |= {name for name in listed(found.group) if _is_label(table.get_column(name))}
    return [name for name in features if name not in labels] or features


def split_notice(found: RowStructure, field: str) -> Notice:
    """What was done about rows that hang together. `field` is the one that holds it."""
    advice = f"If that is wrong, give `{field}`, or set `independent` to true."
    if found.group is not None:
        return Notice(
            code="rows_grouped",
            message=f"{described(found)}, so they were kept together, and the scores are for new "
            f"values of it. {advice}",
        )
    gap = f", after a gap of {found.gap:,}" if found.gap else ""
    return Notice(
        code="rows_in_time",
        message=f"{described(found)}, so models were scored only on rows later than those they "
        f"were fitted to{gap}. To fit a trend, list any date among the `features`. {advice}",
    )


def described(found: RowStructure) -> str:
    if found.group is not None:
        return f"Rows that share a value of {found.group!r} hang together"
    along = " and ".join(map(repr, found.time or ())) or "the order in which they stand"
    return f"Rows depend on their neighbours along {along}"


@contextmanager
def explaining(found: RowStructure | None) -> Iterator[None]:
    """A refusal that comes of what the table showed says so, and how to overrule it."""
    try:
        yield
    except InputError as error:
        fields = ("split", "cluster", "time", "perturbations", "null")
        if found is None or not (error.field or "").startswith(fields):
            raise
        detail = error.detail.removeprefix(f"{error.field}: ")
        why = f"{described(found)}, by the table's own showing. If not, set `independent` to true."
        raise type(error)(f"{detail} {why}", field=error.field) from None


def _is_label(column: pl.Series) -> bool:
    """Whether a grouping column only names its groups, rather than measuring them."""
    if least_units(column.name) or column.dtype == pl.String:
        return True
    values = column.alias("").drop_nulls().unique().cast(pl.Float64).to_numpy()
    return is_code(column) and bool(np.ptp(values) < 2 * values.size)


def _outweighs(time: _Link, group: _Link) -> bool:
    """In a panel, whether to hold out later times rather than whole units."""
    strong = time.count >= _MANY_TIMES and time.share >= group.share
    if group.named_units == LEAST_INDIVIDUALS:
        return time.dated and strong
    return strong or time.count >= max(group.count, _MANY_TIMES)


def _holds(wide: _Link, narrow: _Link) -> bool:
    """Whether each narrow group lies within one wide group."""
    return np.array_equal(wide.codes[one_row_each(narrow.codes)][narrow.codes], wide.codes)


def _share(values: Floats, groups: Ints) -> float:
    """The share of the variance that lies between groups, less what chance puts there."""
    sizes = np.bincount(groups)
    if sizes.size == values.size or not values.var():
        return 0.0
    within = values - (np.bincount(groups, values) / sizes)[groups]
    return float(1 - within @ within / (values.size - sizes.size) / values.var(ddof=1))


def _means(values: Floats, ranks: Ints) -> Floats:
    """The mean at each time."""
    known = ranks >= 0
    return np.asarray(np.bincount(ranks[known], values[known]) / np.bincount(ranks[known]))


def _is_regular(columns: list[pl.Series], ranks: Ints) -> bool:
    """Whether the rows were taken by the clock: at even steps, and as many each time."""
    sizes = np.bincount(ranks)
    if sizes.size < _LEAST_TIMES or np.mean(np.diff(sizes) == 0) < 0.7:
        return False
    last = columns[-1]
    if last.dtype == pl.String:
        return True
    steps = np.diff(last.gather(one_row_each(ranks)).to_physical().cast(pl.Float64).to_numpy())
    return bool(np.mean(np.isclose(steps, np.median(steps), rtol=0.15, atol=0)) >= 0.7)


def _follows(values: Floats, ranks: Ints, *, regular: bool, dated: bool) -> bool:
    """Whether the target depends on the rows that are near in time.

    In a series any such dependence counts. Other dates may be mere attributes, whose effect is
    smooth, so there only what a smooth curve leaves counts.
    """
    means = _means(values, ranks)
    if regular and dated:
        lag_one = autocorrelations(means, 1)[0] + 1 / means.size  # Its bias is −1/n.
        if lag_one > max(2.6 / means.size**0.5, 0.05):
            return True
    elif means.size < _MANY_TIMES or not (regular or dated):
        return False
    trend = means - detrended(means, np.bincount(ranks))
    rest = values - trend[ranks]
    if rest.var() < 1e-12:
        return False
    within_times = means.size >= _MANY_TIMES and clustering(rest, ranks)[0] > SURE
    return (within_times and _share(rest, ranks) > 0.1) or _alike_across_times(rest, ranks)


def _alike_across_times(values: Floats, ranks: Ints) -> bool:
    """Whether two rows at neighbouring times are correlated, surely and by enough to matter."""
    sums, sizes = np.bincount(ranks, values), np.bincount(ranks)
    correlation = sums[1:] @ sums[:-1] / (sizes[1:] @ sizes[:-1]) / values.var()
    return bool(correlation > 0.1 and persistence(values, ranks)[0] > SURE)


def _clipped(column: pl.Series) -> Floats:
    """Numbers clipped so that their squares cannot overflow. Larger ones are refused later."""
    return np.asarray(np.nan_to_num(column.cast(pl.Float64).to_numpy()).clip(-_LARGEST, _LARGEST))


def _in_runs(column: pl.Series) -> bool:
    """Whether a column has ties, and keeps equal values together."""
    return 1 < column.alias("").n_unique() == len(column.alias("").rle()) < len(column)
