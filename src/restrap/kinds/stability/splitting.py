"""Which rows are used, how they depend on each other, and how they are split in halves."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from restrap.analysis.modelling.dataset import Target, UsedRows, used_rows
from restrap.analysis.modelling.dependence import TargetRows
from restrap.analysis.modelling.leaks import Copies
from restrap.analysis.modelling.timeline import Timeline, time_columns
from restrap.analysis.prepare import Reach, shifts_target
from restrap.analysis.specs import listed
from restrap.analysis.unit_columns import unit_codes
from restrap.core.arrays import Ints
from restrap.core.splits.folds import Forward, KFold, Units, shuffled_share
from restrap.core.streams import stream
from restrap.errors import InputError
from restrap.kinds.stability.fields import AnyFields
from restrap.tables.outline import Outline

LEAST_UNITS = 8


@dataclass(frozen=True)
class Half:
    """One of the two splits: rows to fit and perturb, and held-out rows to screen and score on.

    `screen` and `test` are the same rows, unless a score or a statistic is tracked.
    """

    train: Ints
    screen: Ints
    test: Ints


@dataclass(frozen=True)
class ArrangedRows:
    """The usable rows, their target, and the clusters or times that a split must respect."""

    used: UsedRows
    target: Target
    units: Units
    copies: Copies | None = None
    """Repeated rows, which are sought only if there is no cluster and no time."""

    @classmethod
    def of(cls, spec: AnyFields, outline: Outline) -> Self:
        """Arranges the rows for a spec whose task, features and metric are filled in."""
        assert spec.task is not None
        assert outline.table is not None
        optional = listed(spec.cluster if spec.independent is False else None)
        used = used_rows(spec, outline.table, roles_of(spec, outline), optional)
        column = used.table.get_column(spec.target)
        target = Target.of(column, spec.task, spec.positive, [*spec.metrics, *spec.statistics])
        groups, copies = None, None
        if spec.cluster:
            groups = unit_codes(used.table.get_column(spec.cluster))
        elif spec.is_unstructured and not spec.independent:
            copies = Copies.of(used.table, spec.features or [], target.values)
            groups = copies.groups if copies else None
        units = Units(used.table.height, target.values if target.classes else None, groups)
        units = _in_time(units, spec, outline.table, used) if spec.is_ordered else units
        _check_room(target, units)
        return cls(used, target, units, copies)


def halves_of(units: Units, seed: int, *, screen_apart: bool) -> list[Half]:
    """Two halves that swap roles.

    A series is cut in thirds instead: the first is scored on the second, and both on the last.
    """
    if units.times is None:
        folds = KFold(2).all_folds(units, seed)
    else:
        folds = Forward(2, (units.time_count - units.gap) // 3).all_folds(units, seed)
    pairs = [(folds.train(fold), folds.test(fold)) for fold in range(2)]
    if not screen_apart:
        return [Half(train, held, held) for train, held in pairs]
    return [Half(train, *_halved(units, held, seed)) for train, held in pairs]


def _halved(units: Units, held: Ints, seed: int) -> tuple[Ints, Ints]:
    own = units.take(held)
    if own.times is None:
        first = shuffled_share(own, 0.5, stream(seed, "screening rows"))
    else:
        first = np.flatnonzero(own.times < own.time_count // 2)
    return held[first], np.delete(held, first)


def roles_of(spec: AnyFields, outline: Outline) -> list[str]:
    """The columns that arrange the rows, and so are not features by default."""
    times = time_columns(outline, spec.prepare, spec.time, "time") if spec.is_ordered else []
    return [*listed(spec.cluster), *times, *listed(spec.null.strata if spec.null else None)]


def _in_time(units: Units, spec: AnyFields, whole: pl.DataFrame, used: UsedRows) -> Units:
    table, looks = used.table, spec.reach
    line = Timeline.of(table, spec.prepare, spec.time, "time")
    if looks != Reach():
        line.check_shifts(whole, used.places, spec.target, "time")
    gap = spec.gap
    if gap is None and not shifts_target(spec.prepare, spec.target, spec.features or []):
        gap = TargetRows(spec, table).gap(line.ranks)
    gap = max(gap or 0, looks.ahead)
    return replace(units, times=line.ranks, gap=gap, known_at=line.ahead(looks.ahead))


def _check_room(target: Target, units: Units) -> None:
    if units.times is not None and not _spans_enough(units):
        raise InputError(
            f"{units.time_count} time values are too few to split and perturb. At least "
            f"{LEAST_UNITS} are needed, besides those that the target looks ahead.",
            field="time",
        )
    if units.count < LEAST_UNITS:
        things, field = ("rows", "target") if units.groups is None else ("clusters", "cluster")
        problem = f"{units.count} {things} are too few to split and perturb."
        raise InputError(f"{problem} At least {LEAST_UNITS} are needed.", field=field)
    if target.values.min() == target.values.max():
        raise InputError("it has only one value, so there is nothing to predict.", field="target")
    if target.classes and (counts := np.bincount(target.values)).min() < 2:
        raise InputError(
            f"the class {target.classes[counts.argmin()]!r} has one row, so it cannot be in both "
            "halves. Merge it with another, or leave it out with `prepare.where`.",
            field="target",
        )


def _spans_enough(units: Units) -> bool:
    if units.time_count < LEAST_UNITS + units.gap:
        return False
    return halves_of(units, 0, screen_apart=False)[0].train.size > 1
