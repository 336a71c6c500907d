"""Fills in a spec's defaults, and refuses what cannot work."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from restrap.analysis.modelling.dataset import check_metrics, task_of
from restrap.analysis.modelling.dependence import RowStructure, TargetRows, explaining, set_aside
from restrap.analysis.modelling.features import features_of
from restrap.analysis.modelling.model_types import BaselineModel, LinearModel, LogisticModel
from restrap.analysis.modelling.splits import (
    AutoSplit,
    LeaveOneOutSplit,
    PredefinedSplit,
    SplitSpec,
    TimeSeriesSplit,
    is_open,
    reads_other_rows,
    shifts_target,
)
from restrap.analysis.modelling.timeline import Timeline
from restrap.core.aggregates.catalog import metric_named
from restrap.core.aggregates.metrics import accuracy, brier, mse
from restrap.errors import InputError, suggestion
from restrap.kinds.cross_validation.limits import check_work
from restrap.kinds.cross_validation.setting import Setting, shown_by
from restrap.kinds.cross_validation.small_folds import check_folds
from restrap.tables.outline import Outline

if TYPE_CHECKING:
    from restrap.kinds.cross_validation.spec import CrossValidationSpec

SpecT = TypeVar("SpecT", bound="CrossValidationSpec")


def checked(given: SpecT, outline: Outline) -> SpecT:
    """Without the rows at hand, the defaults that depend on them are left for the worker."""
    spec, found = _with_columns(_with_task(given, outline), outline)
    setting = Setting(spec, outline)
    if outline.table is None:
        _check_split(setting)
        if spec.prepare.where is None:  # Or else the rows that it keeps may be few.
            check_work(setting, outline, setting.split.least_folds(outline))
        return given if spec.task is None else _with_baseline(spec, setting)
    with explaining(found):
        _check_split(setting)
    if changes := _about_copies(setting, found) | _about_the_gap(setting):
        spec = spec.model_copy(update=changes)
        if changes != {"independent": True}:
            setting = Setting(spec, outline)
    with explaining(found):
        return _with_baseline(spec.model_copy(update={"split": _fitted_split(setting)}), setting)


def _fitted_split(setting: Setting) -> SplitSpec:
    """The split with the defaults that suit the rows, once its work is known to be bearable."""
    units, used = setting.units, Outline.of(setting.used.table)
    split = setting.split.filled(setting.rows)
    if isinstance(split, TimeSeriesSplit) and (setting.reach.back or setting.reach.ahead):
        _check_shifts(setting, split.timeline(setting.rows))
    by_count = isinstance(split, LeaveOneOutSplit | PredefinedSplit)
    folds = split.scheme(setting.rows).count(units) if by_count else split.least_folds(used)
    check_work(setting, used, folds)
    check_folds(setting, split)
    return split


def _with_task(spec: SpecT, outline: Outline) -> SpecT:
    metrics = [metric_named(name) for name in dict.fromkeys(spec.metrics or ())]
    task = task_of(
        outline,
        spec.target,
        task=spec.task,
        models=spec.models or (),
        metrics=metrics,
        positive=spec.positive,
    )
    check_metrics(metrics, task)
    classify = task == "classification"
    models = spec.models or [BaselineModel(), LogisticModel() if classify else LinearModel()]
    names = [each.key for each in metrics or ([brier, accuracy] if classify else [mse])]
    return spec.model_copy(update={"task": task, "models": models, "metrics": names})


def _with_columns(spec: SpecT, outline: Outline) -> tuple[SpecT, RowStructure | None]:
    """The spec with its split and features, and what the table showed of its rows, if anything."""
    in_time = reads_other_rows(spec.prepare, spec.target, spec.features)
    split: SplitSpec = spec.split or AutoSplit()
    if in_time and isinstance(split, AutoSplit):
        split = TimeSeriesSplit(folds=split.folds)
    roles = split.roles(outline, spec.prepare)
    if spec.target in roles:
        raise InputError(
            f"{spec.target!r} is the target, so it cannot set the folds.", field="split"
        )
    features = features_of(outline, spec.prepare, spec.target, spec.features, roles)
    if outline.table is None or features is None:
        return spec.model_copy(update={"split": split, "features": features}), None
    found = shown_by(outline.table, spec, split, features)
    respecting = found and _respecting(split, found)
    split = respecting or split
    changes = {"split": split.shuffled() if isinstance(split, AutoSplit) else split}
    if found and respecting:
        features = spec.features or set_aside(outline.table, found, features)
        spec = spec.model_copy(update={"independent": False})
    # A split that overrules the table leaves `independent` open, and the result says so.
    return spec.model_copy(update={**changes, "features": features}), found


def _respecting(split: SplitSpec, found: RowStructure) -> SplitSpec | None:
    """The split that keeps such rows apart, unless the spec has named one that cannot."""
    if found.time is None:
        by_row = isinstance(split, LeaveOneOutSplit)
        return None if by_row else split.model_copy(update={"group": found.group})
    if not isinstance(split, AutoSplit):
        return None
    time = found.time[0] if len(found.time) == 1 else found.time
    return TimeSeriesSplit(time=time, folds=split.folds, gap=found.gap)


def _about_copies(setting: Setting, found: RowStructure | None) -> dict[str, Any]:
    if setting.spec.independent is not None or not is_open(setting.split):
        return {}
    if setting.copies is None:
        return {} if found else {"independent": True}
    by_row = isinstance(setting.split, LeaveOneOutSplit)
    return {} if by_row or found or setting.copies.groups is None else {"independent": False}


def _about_the_gap(setting: Setting) -> dict[str, Any]:
    """A target that was computed beforehand may overlap its neighbours, as one with a lead does."""
    split, spec = setting.split, setting.spec
    if not isinstance(split, TimeSeriesSplit) or split.gap is not None:
        return {}
    if shifts_target(spec.prepare, spec.target, setting.features):
        return {}
    ranks = split.timeline(setting.rows).ranks
    gap = TargetRows(setting.used.table, spec.target, classes=spec.task == "classification").gap(
        ranks
    )
    spare = int(ranks.max()) + 1 - (split.folds or 1) * (split.test_size or 1)
    return {"split": split.model_copy(update={"gap": max(min(gap, spare // 2), 0)})}


def _with_baseline(spec: SpecT, setting: Setting) -> SpecT:
    names = [candidate.name for candidate in setting.candidates]
    if spec.baseline is not None and spec.baseline not in names:
        hint = suggestion(spec.baseline, names)
        raise InputError(f"no model is named {spec.baseline!r}. {hint}", field="baseline")
    return spec.model_copy(update={"baseline": spec.baseline or names[0]})


def _check_split(setting: Setting) -> None:
    ranks = [metric for metric in setting.metrics if not metric.poolable]
    if ranks and isinstance(setting.split, LeaveOneOutSplit):
        raise InputError(
            f"{ranks[0].key} ranks rows against each other, and leave-one-out predicts each with "
            "another model, so one that ignores the features would score 0. Use `kfold`.",
            field="split",
        )
    fixed = isinstance(setting.split, TimeSeriesSplit | PredefinedSplit)
    if fixed and setting.spec.interval == "conservative_z":
        raise InputError(
            "conservative_z splits the rows at random, which these folds forbid. Use corrected_t.",
            field="interval",
        )


def _check_shifts(setting: Setting, line: Timeline) -> None:
    if not line.in_order:
        raise InputError(
            f"lags and leads go by the rows' order, which is not that of {setting.roles[0]!r}, so "
            "they would mix up past and future. Sort by it, and give `prepare.per` if the table "
            "holds several series.",
            field="prepare.order_by",
        )
    assert setting.outline.table is not None
    others = (each for each in setting.outline.table if each.name != setting.spec.target)
    if name := line.mixed_series(each.gather(setting.used.places) for each in others):
        raise InputError(
            f"the table holds a series for each value of {name!r}, so lags and leads would read "
            f"another series at the same time. Add {name!r} here; or if it is one series, sort by "
            "that column too, and leave out `split.time`.",
            field="prepare.per",
        )
