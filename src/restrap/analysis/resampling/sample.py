"""Arranges a table for resampling: rows sorted into units, and units into strata.

It also refuses a sample that leaves nothing to resample. The API runs those checks too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from restrap.analysis.resampling.design import (
    MAX_SEGMENTS,
    AvailableCases,
    CompleteCases,
    SamplingDesign,
    first_rows,
    frequencies,
    refuse_frequency_table,
    segment_rows,
)
from restrap.analysis.resampling.schemes import (
    AnyScheme,
    BlockScheme,
    ParametricScheme,
    draws_cells,
    weight_columns,
)
from restrap.analysis.unit_columns import unit_codes
from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.resampling.families import check_support
from restrap.errors import InputError, LimitError
from restrap.formula.arguments import Arguments
from restrap.formula.statistics import Formulas, Statistic
from restrap.formula.syntax import columns_in
from restrap.tables.columns import joint_codes, numbers, one_row_each, plain, rows_of_each, unnamed
from restrap.tables.outline import Outline

MAX_EXPANDED_ROWS = 20_000_000

# Drawing one cell's count costs about as much as drawing this many rows.
_ROWS_PER_CELL = 256
_PROBE_ROWS = 1024

QUICK_ROWS = 50_000


@dataclass(frozen=True)
class Sample:
    formulas: Formulas
    table: pl.DataFrame
    arguments: Arguments
    strata: Ints
    """The first unit of each stratum, then the number of units."""
    starts: Ints | None = None
    """The first row of each cluster, then the number of rows; None if rows are the units."""
    frequency: Floats | None = None
    """How many identical rows each row stands for; None for one."""
    crossed: Sequence[Ints] = ()
    """Each row's group in each of the design's `crossed` columns."""

    @property
    def units(self) -> int:
        return int(self.strata[-1])

    @property
    def observations(self) -> int:
        """The rows, each as often as it occurs."""
        return self.table.height if self.frequency is None else int(self.frequency.sum())

    @property
    def stratum_sizes(self) -> Floats:
        if self.frequency is None:
            return np.diff(self.strata).astype(float)
        return np.add.reduceat(self.frequency, self.strata[:-1])

    @property
    def unit_strata(self) -> Ints:
        return np.repeat(np.arange(self.strata.size - 1), np.diff(self.strata))

    @cached_property
    def statistics(self) -> list[Statistic]:
        return self.formulas.build(self.arguments)

    def per_row(self, by_unit: Array) -> Array:
        """Repeats each unit's value, on the last axis, for each of its rows."""
        return by_unit if self.starts is None else by_unit.repeat(np.diff(self.starts), axis=-1)

    def any_row(self, rows: Bools) -> Bools:
        """Marks the units that hold any of these rows."""
        return rows if self.starts is None else np.logical_or.reduceat(rows, self.starts[:-1])

    def units_with(self, rows: Bools) -> float:
        """How many units hold any of these rows."""
        units = self.any_row(rows)
        return float(np.count_nonzero(units) if self.frequency is None else self.frequency @ units)

    def stacked(self, changed: Sequence[pl.Series]) -> list[Statistic]:
        """The statistics of many tables at once, which differ from this one in some columns.

        `changed` holds those columns, with one table's values after another's.
        """
        names = {each.name for each in changed}
        stale = [node for node in self.formulas.row_expressions if names & set(columns_in(node))]
        copies = np.tile(np.arange(self.table.height), len(changed[0]) // self.table.height)
        kept = [name for name in self.formulas.columns if name not in names]
        table = pl.DataFrame([*changed, *(self.table.get_column(name)[copies] for name in kept)])
        series = {**self.arguments.series, **self.formulas.evaluate(table, stale)}
        return self.formulas.build(self.arguments.of(self.table.height, series))

    def collapsed(self) -> Self:
        """The same sample as counts of distinct rows, if they are few enough for that to pay."""
        most = self.units // _ROWS_PER_CELL
        columns = [each.alias(str(at)) for at, each in enumerate(self.arguments.series.values())]
        if self.starts is not None or self.frequency is not None or most < 2 or not columns:
            return self
        if self.formulas.in_order:
            return self
        probe = min(most, _PROBE_ROWS // 2)
        if any(each.head(_PROBE_ROWS).n_unique() > probe for each in columns):
            return self
        stratum = self.unit_strata
        cell = joint_codes(columns, self.units, within=stratum)
        if (rows := one_row_each(cell)).size > most:
            return self
        series = {node: each.gather(rows) for node, each in self.arguments.series.items()}
        return replace(
            self,
            table=self.table[rows],
            arguments=self.arguments.of(rows.size, series),
            strata=_bounds(stratum[rows]),
            frequency=np.bincount(cell).astype(float),
        )


def arrange(
    table: pl.DataFrame, formulas: Formulas, design: SamplingDesign, *, cells: bool
) -> Sample:
    """Sorts rows into units. With `cells`, a row with a count may stay one, not be repeated."""
    if design.strata or design.cluster is not None or design.counts is not None:
        formulas.refuse_disorder("so no strata, clusters or counts. For many series, use `by`.")
    frequency = None
    if design.counts is not None:
        frequency = frequencies(table.get_column(design.counts))
        pays = frequency.sum() > min(_ROWS_PER_CELL * table.height, MAX_EXPANDED_ROWS)
        if not (cells and pays and design.cluster is None):
            table, frequency = _repeated(table, frequency), None
    order, strata, starts = _unit_order(table, design)
    if order is not None:
        table = table[order]
        frequency = None if frequency is None else frequency[order]
    crossed = [table.get_column(name).to_numpy() for name in design.crossed]
    return Sample(formulas, table, formulas.arguments(table), strata, starts, frequency, crossed)


def sorted_rows(usable: CompleteCases) -> Ints:
    """Where each row of the sample stands in the prepared table, if rows have no counts."""
    order, *_ = _unit_order(usable.table, usable.design)
    return usable.rows if order is None else usable.rows[order]


def _unit_order(
    table: pl.DataFrame, design: SamplingDesign
) -> tuple[Ints | None, Ints, Ints | None]:
    """The order that sorts rows by stratum and cluster, with a sample's `strata` and `starts`.

    Rows and clusters keep the order in which they first appear, which blocks rely on.
    """
    if not design.strata and design.cluster is None:
        return None, np.array([0, table.height]), None
    stratum = joint_codes(map(table.get_column, design.strata), table.height)
    if design.cluster is None:
        order = np.argsort(stratum, kind="stable")
        return order, _bounds(stratum[order]), None
    cluster = unit_codes(names := unnamed(table, design.cluster))
    first = first_rows(cluster)
    if (split := stratum != stratum[first[cluster]]).any():
        (name,) = plain(names[[int(split.argmax())]])
        raise InputError(
            f"cluster {name!r} lies in more than one stratum. Each must "
            "lie in one, so give the clusters distinct names or drop `strata`.",
            field="cluster",
        )
    order = np.argsort(stratum * table.height + first[cluster], kind="stable")
    starts = _bounds(cluster[order])
    return order, _bounds(stratum[order[starts[:-1]]]), starts


def _repeated(table: pl.DataFrame, frequency: Floats) -> pl.DataFrame:
    if frequency.sum() > MAX_EXPANDED_ROWS:
        raise LimitError(
            f"these counts come to {frequency.sum():,.0f} rows. With this kind, scheme or "
            f"`cluster`, the limit is {MAX_EXPANDED_ROWS:,}.",
            field="counts",
        )
    return table[np.repeat(np.arange(table.height), frequency.astype(np.int64))]


def _bounds(grouped: Ints) -> Ints:
    """Where each run of equal values begins, then the length."""
    return np.concatenate([[0], np.flatnonzero(np.diff(grouped)) + 1, [grouped.size]])


def check_rows(
    outline: Outline, formulas: Formulas, design: SamplingDesign, scheme: AnyScheme | None = None
) -> Sample | None:
    """Refuses what the rows themselves show, if they are at hand and few enough to be quick.

    A job on more rows meets the same checks as it starts. Returns the sample with fewest units.
    """
    if outline.table is None:
        return None
    by = [outline.table.get_column(name) for name in dict.fromkeys(design.by)]
    if outline.rows > QUICK_ROWS and not (by and pl.DataFrame(by).n_unique() > MAX_SEGMENTS):
        return None
    if design.counts is None:
        refuse_frequency_table(outline.table, {*formulas.columns, *design.columns}, "counts")
    samples, cells = [], scheme is None or draws_cells(scheme)
    for usable in AvailableCases(outline.table, formulas, design, outline.origin).parts:
        segment_rows(usable.table, design.by)  # Refuses too many segments.
        samples.append(arrange(usable.table, usable.formulas, design, cells=cells))
        check_sample(samples[-1], scheme)
        usable.formulas.build(samples[-1].arguments)
    return min(samples, key=lambda each: each.units)


def check_sample(sample: Sample, scheme: AnyScheme | None = None) -> None:
    unit = "row" if sample.starts is None else "cluster"
    if sample.stratum_sizes.max() < 2:
        holder = "The table has" if sample.strata.size == 2 else "Every stratum has"
        raise InputError(f"{holder} only one {unit}, which leaves nothing to resample.")
    if isinstance(scheme, BlockScheme):
        check_block_length(sample, scheme)
    if isinstance(scheme, ParametricScheme):
        parametric_groups(sample, scheme)


def check_block_length(sample: Sample, scheme: BlockScheme) -> int:
    """The longest block allowed: half of the shortest series."""
    shortest = int(sample.stratum_sizes.min())
    most = max(shortest // 2, 1)
    if (scheme.block_length or 1) > most:
        units = "rows" if sample.starts is None else "clusters"
        raise InputError(
            f"blocks of {scheme.block_length} leave too little to resample in a series of "
            f"{shortest} {units}. The limit is half of that: {most}.",
            field="scheme.block_length",
        )
    return most


def parametric_groups(sample: Sample, scheme: ParametricScheme) -> list[Ints]:
    """The rows that share a stratum, and a value in every column that is not drawn."""
    table, drawn = sample.table, scheme.columns or []
    for name in drawn:
        check_support(scheme.family, name, numbers(table.get_column(name)))
    weights = weight_columns(sample.formulas)
    fixed = [name for name in sample.formulas.columns if name not in (*drawn, *weights)]
    group = joint_codes(map(table.get_column, fixed), table.height, within=sample.unit_strata)
    sizes = np.bincount(group)
    if sizes.min() < 2 or sizes.size > 1000:
        raise InputError(
            f"a distribution is fitted within each stratum and each value of {fixed}. That needs "
            "2 rows or more in each, and 1,000 such groups at most.",
            field="scheme.columns",
        )
    return rows_of_each(group)
