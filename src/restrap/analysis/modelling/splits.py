"""How a spec asks for its rows to be split, and the method of a split that names none."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import polars as pl
from pydantic import BeforeValidator, Field, ValidationInfo

from restrap.analysis.modelling.dataset import Target
from restrap.analysis.modelling.timeline import Timeline, time_columns
from restrap.analysis.prepare import reads_other_rows
from restrap.analysis.specs import Column, Options, Prepare
from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Ints
from restrap.core.splits.folds import Forward, Holdout, KFold, LeaveOut, Predefined, Split, Units
from restrap.errors import InputError
from restrap.tables.columns import Level, codes
from restrap.tables.outline import DATE_FORMAT, Outline

Repeats = Annotated[int, Field(ge=1, le=100_000)]
Span = Annotated[int, Field(ge=1, le=10**9)]
Gap = Annotated[int, Field(ge=0, le=10**9)]
Times = Column | Annotated[list[Column], Field(max_length=10)]

_USUAL_FOLDS = 10
_USUAL_FOLDS_IN_TIME = 5
_TELLING_FIELDS = {
    "time": "time_series",
    "window": "time_series",
    "test_size": "time_series",
    "gap": "time_series",
    "test_fraction": "holdout",
    "estimator": "bootstrap",
    "resamples": "bootstrap",
    "column": "predefined",
}


@dataclass(frozen=True)
class Splittable:
    """The rows to be split, and what will be asked of each fold."""

    table: pl.DataFrame
    prepare: Prepare
    target: Target
    metrics: Sequence[Metric]
    ahead: int
    """How many rows ahead the target looks."""
    groups: Ints | None = None
    """The groups that the table showed, which stand for the split's own."""
    _coded: dict[str, tuple[Ints, list[Level]]] = field(default_factory=dict, init=False)
    _timelines: dict[str, Timeline] = field(default_factory=dict, init=False)

    def timeline(self, time: str | list[str] | None) -> Timeline:
        if (key := repr(time)) not in self._timelines:
            self._timelines[key] = Timeline.of(self.table, self.prepare, time, "split.time")
        return self._timelines[key]

    def codes(self, name: str) -> tuple[Ints, list[Level]]:
        if name not in self._coded:
            self._coded[name] = codes(self.table.get_column(name))
        return self._coded[name]

    def units(self, group: str | None = None, *, stratify: bool = True) -> Units:
        groups = self.groups if group is None or self.groups is not None else self.codes(group)[0]
        if groups is not None and groups.max() == 0:
            raise InputError(f"column {group!r} has only one group.", field="split.group")
        strata = self.target.values if stratify and self.target.classes else None
        return Units(self.table.height, strata, groups)


class SplitSpec(Options):
    """A way to cut the rows into training and test sets."""

    @property
    def tests_each_row_once(self) -> bool:
        """Whether no row is tested more than once."""
        return True

    @property
    def group_column(self) -> str | None:
        return None

    @property
    def is_open(self) -> bool:
        """Whether it would shuffle single rows, having been told of no group and no time."""
        return False

    def overlap(self, trained: Ints, tested: Ints) -> float:
        """The term for shared training rows in the variance of the folds' mean score."""
        return float(tested.mean() / trained.mean())

    def roles(self, outline: Outline, prepare: Prepare) -> list[str]:
        """The columns that the split reads, once checked."""
        raise NotImplementedError

    def units(self, rows: Splittable) -> Units:
        return rows.units(self.group_column, stratify=dict(self).get("stratify", True))

    def filled(self, rows: Splittable) -> Self:
        """The split with its defaults filled in for these rows. Refuses one that cannot work."""
        return self

    def scheme(self, rows: Splittable) -> Split:
        raise NotImplementedError

    def least_folds(self, outline: Outline) -> int:
        """The number of folds, as far as it can be told without the rows."""
        raise NotImplementedError


class _GroupedSplit(SplitSpec):
    group: Column | None = None
    """Keep the rows that share a value of this column on one side. By default, a column that
    the table shows to name customers, patients or the like."""

    @property
    def group_column(self) -> str | None:
        return self.group

    @property
    def is_open(self) -> bool:
        return self.group is None

    def roles(self, outline: Outline, prepare: Prepare) -> list[str]:
        if self.group is None:
            return []
        outline.require(self.group, field="split.group")
        return [self.group]


class HoldoutSplit(_GroupedSplit):
    """Tests on a random share of the rows, again and again."""

    method: Literal["holdout"] = "holdout"
    """The kind of split."""
    test_fraction: float = Field(default=0.2, gt=0, lt=1)
    """The share of the rows, or of the groups, to test on."""
    repeats: Repeats = 10
    """How many times to draw it."""
    stratify: bool = True
    """Keep the classes' shares alike on both sides."""

    @property
    def tests_each_row_once(self) -> bool:
        return self.repeats == 1

    def scheme(self, rows: Splittable) -> Split:
        return Holdout(self.test_fraction, self.repeats)

    def least_folds(self, outline: Outline) -> int:
        return self.repeats


class KFoldSplit(_GroupedSplit):
    """Shuffles the rows into folds, and tests on each in turn."""

    method: Literal["kfold"] = "kfold"
    """The kind of split."""
    folds: int | None = Field(default=None, ge=2, le=100_000)
    """By default 10, or fewer if the rows, the groups or a rare class call for it."""
    repeats: Repeats | None = None
    """How many times to shuffle anew. By default once; but a cross-validation that leaves `folds`
    open shuffles a small table twice."""
    stratify: bool = True
    """Keep the classes' shares alike in every fold."""

    @property
    def tests_each_row_once(self) -> bool:
        return self.repeats in (None, 1)

    def filled(self, rows: Splittable) -> Self:
        most, why = _most_folds(self.units(rows), rows)
        filled = self.model_copy(update={"repeats": self.repeats or 1})
        if self.folds is None and most >= 2:
            relative = any(each.relative for each in rows.metrics)
            steady = max(rows.table.height // 5, 2) if relative else most
            return filled.model_copy(update={"folds": min(_USUAL_FOLDS, most, steady)})
        if (self.folds or 2) > most:
            advice = f"Ask for {most} or fewer" if most >= 2 else "Get more rows"
            raise InputError(
                f"{why}, so at most {most} {'fold fits' if most == 1 else 'folds fit'}. {advice}, "
                "or choose another metric or split.",
                field="split.folds",
            )
        return filled

    def scheme(self, rows: Splittable) -> Split:
        return KFold(self.folds or _USUAL_FOLDS, self.repeats or 1)

    def least_folds(self, outline: Outline) -> int:
        return (self.folds or _USUAL_FOLDS) * (self.repeats or 1)


class AutoSplit(_GroupedSplit):
    """`kfold`, or `time_series` if the rows depend on each other along time."""

    method: Literal["auto"] = "auto"
    """The kind of split."""
    folds: int | None = Field(default=None, ge=2, le=100_000)
    """By default 10, or 5 in time."""
    repeats: Repeats | None = None
    """For `kfold`, how many times to shuffle anew. By default twice on a small table, or once."""
    stratify: bool = True
    """For `kfold`, keep the classes' shares alike in every fold."""

    def shuffled(self) -> KFoldSplit:
        return KFoldSplit(**self.model_dump(exclude={"method"}))

    def least_folds(self, outline: Outline) -> int:
        return self.shuffled().least_folds(outline)


class LeaveOneOutSplit(_GroupedSplit):
    """Tests on each row in turn, or each group, and scores the predictions together."""

    method: Literal["leave_one_out"] = "leave_one_out"
    """The kind of split."""

    def scheme(self, rows: Splittable) -> Split:
        return LeaveOut()

    def least_folds(self, outline: Outline) -> int:
        return 2 if self.group else outline.rows


class BootstrapSplit(_GroupedSplit):
    """Trains on bootstrap samples, and tests on the rows that each one missed."""

    method: Literal["bootstrap"] = "bootstrap"
    """The kind of split."""
    estimator: Literal["oob", "632", "632plus"] = "632plus"
    """The out-of-bag score alone, or its .632 or .632+ blend with the training score."""
    resamples: int = Field(default=200, ge=2, le=100_000)
    """The number of bootstrap samples."""
    stratify: bool = True
    """Draw within each class."""

    @property
    def tests_each_row_once(self) -> bool:
        return False

    def scheme(self, rows: Splittable) -> Split:
        from restrap.core.splits.bootstrap import OutOfBag  # The API must not load numba.

        return OutOfBag(self.resamples)

    def least_folds(self, outline: Outline) -> int:
        return self.resamples


class PredefinedSplit(SplitSpec):
    """Tests on each value of a column in turn."""

    method: Literal["predefined"] = "predefined"
    """The kind of split."""
    column: Column
    """Each row's fold. Rows marked -1 are always trained on."""

    def roles(self, outline: Outline, prepare: Prepare) -> list[str]:
        outline.require(self.column, field="split.column")
        return [self.column]

    def units(self, rows: Splittable) -> Units:
        """Folds may stand for groups, so tuning keeps them whole if there are enough."""
        labels, levels = rows.codes(self.column)
        if len(levels) < 2:
            raise InputError(f"column {self.column!r} has only one fold.", field="split.column")
        return replace(rows.units(), groups=labels if len(levels) > 2 else None)

    def scheme(self, rows: Splittable) -> Split:
        labels, levels = rows.codes(self.column)
        return Predefined(labels, first=int(levels[0] == -1))

    def least_folds(self, outline: Outline) -> int:
        return 1


class TimeSeriesSplit(SplitSpec):
    """Trains on the past, and tests on what follows. Lengths count distinct time values."""

    method: Literal["time_series"] = "time_series"
    """The kind of split."""
    time: Times | None = None
    """What to sort by: a column, several such as year and month, or [] for the rows' order. By
    default `prepare.order_by`, or a date column, or the rows' order."""
    folds: Repeats | None = None
    """The number of test periods: 5, or as many as fit."""
    window: Span | None = None
    """Train on only this many of the latest time values. By default, on all."""
    test_size: Span | None = None
    """Each test period's length. By default, time is cut into `folds` + 1 equal parts."""
    gap: Gap | None = None
    """Left out between training and testing: by default, as far as the target overlaps its
    neighbours. It is raised to as far as the target's `lead` looks ahead."""

    def roles(self, outline: Outline, prepare: Prepare) -> list[str]:
        return time_columns(outline, prepare, self.time, "split.time")

    def overlap(self, trained: Ints, tested: Ints) -> float:
        """As for k-fold, since the test periods are disjoint however short the window."""
        return 1 / max(tested.size - 1, 1)

    def timeline(self, rows: Splittable) -> Timeline:
        return rows.timeline(self.time)

    def units(self, rows: Splittable) -> Units:
        line = self.timeline(rows)
        gap = max(self.gap or 0, rows.ahead)
        return Units(line.ranks.size, times=line.ranks, gap=gap, known_at=line.ahead(rows.ahead))

    def filled(self, rows: Splittable) -> Self:
        length, gap = self.timeline(rows).length, max(self.gap or 0, rows.ahead)
        room = length - gap - (1 if length < rows.table.height else 2)
        folds = self.folds or max(min(_USUAL_FOLDS_IN_TIME, room // (self.test_size or 1)), 1)
        size = self.test_size or _test_size(length, gap, folds, room)
        if folds * size > room:
            raise InputError(
                f"{folds} test periods of {size} and a gap of {gap} leave too little of the "
                f"{length:,} time values to train on. Lower `folds`, `test_size` or `gap`.",
                field="split",
            )
        return self.model_copy(update={"folds": folds, "test_size": size, "gap": gap})

    def scheme(self, rows: Splittable) -> Split:
        assert self.folds is not None
        assert self.test_size is not None
        return Forward(self.folds, self.test_size, self.window)

    def least_folds(self, outline: Outline) -> int:
        return self.folds or 1


AnySplit = Annotated[
    AutoSplit
    | KFoldSplit
    | HoldoutSplit
    | LeaveOneOutSplit
    | TimeSeriesSplit
    | BootstrapSplit
    | PredefinedSplit,
    Field(discriminator="method"),
]


def refuse_doubted_dates(outline: Outline, field: str) -> None:
    """Refuses an ambiguous date column, where the table is to decide whether time matters."""
    advice = f"The rows may depend on this date; if not, give `{field}` or set `independent`."
    outline.refuse_doubts(outline.in_doubt(DATE_FORMAT), field=field, advice=advice)


def _test_size(length: int, gap: int, folds: int, room: int) -> int:
    """The default test period: an equal part, unless the gap would leave little to train on."""
    size = length // (folds + 1)
    if 2 * (length - gap - folds * size) < size:
        size = (length - gap) // (folds + 1)
    return max(min(size, room // folds), 1)


def _most_folds(units: Units, rows: Splittable) -> tuple[int, str]:
    things, classes = "rows" if units.groups is None else "groups", rows.target.classes
    limits = [(units.count, f"there are {units.count} {things}")]
    for metric in rows.metrics:
        if metric.relative:
            limits.append((units.size // 2, f"{metric.key} needs two rows in every fold"))
        elif metric.needs_every_class(len(classes)):
            rarest = replace(units, strata=rows.target.values).rarest
            name = classes[int(np.bincount(rows.target.values).argmin())]
            which = f"class {name!r}" if units.groups is None else "one class"
            needs = f"{metric.key} needs every class in every fold"
            limits.append((rarest, f"{needs}, and {which} is in {rarest} {things}"))
    return min(limits, key=lambda limit: limit[0])


def _with_method(split: Any, spec: ValidationInfo) -> Any:
    if not isinstance(split, dict) or "method" in split:
        return split
    prepare, target = spec.data.get("prepare", Prepare()), spec.data.get("target", "")
    try:
        in_time = reads_other_rows(prepare, target, spec.data.get("features"))
    except InputError:  # `prepare` is refused later, under its own name.
        in_time = True
    told = next((_TELLING_FIELDS[name] for name in split if name in _TELLING_FIELDS), "auto")
    return {**split, "method": "time_series" if in_time else told}


SplitField = Annotated[AnySplit | None, BeforeValidator(_with_method)]
"""A spec's `split`, whose `method` may be left out. It comes after `target` and `features`."""
