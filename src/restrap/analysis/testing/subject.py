"""Says what a test compared, so that its result can be read without its spec."""

import numpy as np
import polars as pl

from restrap.analysis.resampling.design import CompleteCases
from restrap.analysis.testing.specs import Group, Subject
from restrap.core.arrays import Floats
from restrap.tables.columns import numbers, plain, unnamed

# A column with more values than this is a measurement, and names no groups.
_MOST_GROUPS = 12


def by_group(formula: str, usable: CompleteCases, group: str) -> Subject:
    """The groups come in the order of their first rows."""
    table, weights = usable.table, _weights(usable)
    most = min(_MOST_GROUPS, max(2, weights.sum() // 2))
    if unnamed(table, group).n_unique() > most:
        return Subject(formula=formula)
    others = [name for name in usable.formulas.columns if name != group]
    measured = table.get_column(others[0]) if len(others) == 1 else None
    column = unnamed(table, group)
    levels = column.unique(maintain_order=True)
    members = (column.eq_missing(levels[at : at + 1]).to_numpy() for at in range(levels.len()))
    groups = [
        _group("(missing)" if level is None else str(level), measured, weights * rows)
        for level, rows in zip(plain(levels), members, strict=True)
    ]
    name = None if measured is None else measured.name
    return Subject(formula=formula, column=name, group=group, groups=groups)


def by_column(formula: str, usable: CompleteCases, columns: list[str]) -> Subject:
    groups = [_group(name, usable.table.get_column(name), _weights(usable)) for name in columns]
    return Subject(formula=formula, groups=groups)


def _weights(usable: CompleteCases) -> Floats:
    table, counts = usable.table, usable.design.counts
    return np.ones(table.height) if counts is None else numbers(table.get_column(counts))


def _group(name: str, measured: pl.Series | None, weights: Floats) -> Group:
    mean = None
    if measured is not None and (measured.dtype.is_numeric() or measured.dtype == pl.Boolean):
        values = measured.cast(pl.Float64).to_numpy()
        held = (weights > 0) & ~np.isnan(values)
        with np.errstate(all="ignore"):
            mean = np.average(values[held], weights=weights[held]) if held.any() else None
    return Group(name=name, rows=round(weights.sum()), mean=mean)
