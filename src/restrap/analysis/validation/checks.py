"""Fills in a cross-validation's defaults, and refuses what cannot work or is too much work."""

from dataclasses import replace
from typing import Any, Self, TypeVar, cast

import numpy as np

from restrap.analysis.column_names import least_units
from restrap.analysis.modelling.dataset import check_metrics, task_of
from restrap.analysis.modelling.dependence import RowStructure, TargetRows, explaining, set_aside
from restrap.analysis.modelling.features import features_of, shape_of, with_own_features
from restrap.analysis.modelling.metrics import check_reads, refuse_shuffling, try_out
from restrap.analysis.modelling.model_types import BaselineModel, LinearModel, LogisticModel
from restrap.analysis.modelling.models import usual_metrics
from restrap.analysis.modelling.splits import (
    AutoSplit,
    KFoldSplit,
    LeaveOneOutSplit,
    PredefinedSplit,
    SplitSpec,
    TimeSeriesSplit,
    refuse_doubted_dates,
)
from restrap.analysis.prepare import reads_other_rows, shifts_target
from restrap.analysis.specs import ResultT, check_margins, check_requirement, listed, metrics_of
from restrap.analysis.validation.setup import CURVE_FOLDS, Setup, ValidationFields, shown_by
from restrap.core.aggregates.metrics import accuracy
from restrap.core.aggregates.probabilities import brier
from restrap.core.models.learner import Candidate
from restrap.core.models.problem import Shape
from restrap.core.validation.uncertainty import LEAST_UNITS
from restrap.errors import InputError, LimitError, suggestion
from restrap.tables.outline import Outline

SpecT = TypeVar("SpecT", bound=ValidationFields[Any])
MAX_POOLED = 20_000_000
MAX_FITS = 250_000
MAX_SHORTCUT_FITS = 500_000_000
MAX_HOURS = 200
MAX_COLUMNS = 50_000
MAX_CELLS = 500_000_000
MAX_SHUFFLED_CELLS = 10**12
_USUAL_REPEATS = 2
_MOST_REPEATED = 2000
_MOST_REPEATED_UNTRAINED = 20_000


class ValidationSpec(ValidationFields[ResultT]):
    """A cross-validation's fields with their check, for every kind that cross-validates."""

    importance: bool = False
    """Also measure how much worse the best model scores when each feature is shuffled."""

    def check(self, outline: Outline) -> Self:
        """Fills in the defaults. Those that need the rows wait for the worker, if it has none."""
        checked = checked_setup(self, outline).spec
        classify = checked.task == "classification"
        settled = self.metrics or usual_metrics(
            checked.models or (), outline, self.target, classify=classify
        )
        return cast(Self, checked) if checked.task and settled else self


def checked_setup(given: ValidationSpec[Any], outline: Outline) -> Setup:
    """Checks the spec, and returns a setup whose own spec has the defaults filled in."""
    spec, found = _with_columns(with_own_features(_with_task(given, outline), outline), outline)
    spec = with_own_features(spec, outline, by_default=given.features is None)
    setup = Setup(spec, outline)
    if spec.importance:
        _check_shuffles(len(setup.features), outline.rows)
    if setup.reads_table:
        _check_reads(setup)
    with explaining(found):
        _check_split(setup)
    if outline.table is None:
        if spec.prepare.where is None:  # Or else the rows that it keeps may be few.
            _check_work(setup, outline, setup.split.least_folds(outline))
    else:
        changes = _about_copies(setup, found) | _about_the_gap(setup)
        if changes and changes != {"independent": True}:  # The rows are then arranged anew.
            setup = Setup(spec.model_copy(update=changes), outline)
        with explaining(found):
            setup.fill_in(**{**changes, "split": _fitted_split(setup)})
    if spec.task is not None:
        setup.fill_in(baseline=_baseline(setup))
    return setup


def _check_reads(setup: Setup) -> None:
    spec = setup.spec
    check_reads(setup.metrics, setup.outline, spec.weight)
    if setup.outline.table is not None:
        try_out(setup.metrics, setup.scored_table, lambda: setup.units)
        if spec.permutations and not isinstance(setup.split, TimeSeriesSplit):
            refuse_shuffling(setup.metrics[:1], spec.weight, "permutations")


def _check_shuffles(features: int, rows: int) -> None:
    if (cells := features**2 * rows) > MAX_SHUFFLED_CELLS:
        raise LimitError(
            f"shuffling each of {features:,} features in turn would predict from {cells:,} cells, "
            f"and the limit is {MAX_SHUFFLED_CELLS:,}. List fewer `features`.",
            field="importance",
        )


def _fitted_split(setup: Setup) -> SplitSpec:
    """The split with its defaults filled in for these rows. Too much work is refused."""
    units = setup.units
    used = replace(setup.outline, rows=units.size, table=setup.used.table)
    split = setup.split
    if (
        isinstance(split, KFoldSplit)
        and not (split.folds or split.repeats)
        and _should_repeat(setup)
    ):
        split = split.model_copy(update={"repeats": _USUAL_REPEATS})
    split = split.filled(setup.rows)
    if isinstance(split, TimeSeriesSplit) and (setup.reach.back or setup.reach.ahead):
        assert setup.outline.table is not None
        line, table = split.timeline(setup.rows), setup.outline.table
        line.check_shifts(table, setup.used.places, setup.spec.target, "split.time")
    by_count = isinstance(split, LeaveOneOutSplit | PredefinedSplit)
    folds = split.scheme(setup.rows).count(units) if by_count else split.least_folds(used)
    _check_work(setup, used, folds)
    _check_folds(setup, split)
    return split


def _should_repeat(setup: Setup) -> bool:
    """Whether to repeat the default split, which steadies a score and shows a model's instability.

    A training score shows that too, so a long table does without them unless a model has none.
    """
    spec, units, target = setup.spec, setup.units, setup.rows.target
    fewest = min([units.effective, *(np.bincount(target.values) if target.classes else ())])
    if spec.interval != "auto" or spec.permutations or fewest < LEAST_UNITS:
        return False
    if not all(each.repeated for each in spec.models or ()):
        return False
    trained = all(each.learner.scores_training for each in setup.candidates)
    return units.size <= (_MOST_REPEATED if trained else _MOST_REPEATED_UNTRAINED)


def _with_task(spec: SpecT, outline: Outline) -> SpecT:
    metrics = metrics_of(spec.metrics or ())
    task = task_of(spec, outline, metrics)
    check_metrics(metrics, task)
    classify = task == "classification"
    models = spec.models or [BaselineModel(), LogisticModel() if classify else LinearModel()]
    usual = [] if spec.metrics else usual_metrics(models, outline, spec.target, classify=classify)
    names = list(dict.fromkeys(spec.metrics or [each.key for each in usual or [accuracy]]))
    return spec.model_copy(update={"task": task, "models": models, "metrics": names})


def _with_columns(spec: SpecT, outline: Outline) -> tuple[SpecT, RowStructure | None]:
    """Chooses the split and the features. Also returns any groups or time found in the table."""
    in_time = reads_other_rows(spec.prepare, spec.target, spec.features)
    split: SplitSpec = spec.split or AutoSplit()
    if in_time and isinstance(split, AutoSplit):
        split = TimeSeriesSplit(folds=split.folds)
    if isinstance(split, AutoSplit) and spec.independent is None:
        refuse_doubted_dates(outline, "split")
    roles = split.roles(outline, spec.prepare)
    if spec.target in roles:
        raise InputError(
            f"{spec.target!r} is the target, so it cannot set the folds.", field="split"
        )
    features = features_of(spec, outline, [*roles, *listed(spec.weight)])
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
    """A split that respects the groups or the time found, or None if the spec's own cannot."""
    if found.time is None:
        # The textbook's leave-one-out stands, unless a name says that the rows are units.
        by_row = isinstance(split, LeaveOneOutSplit) and not least_units(found.group or "")
        return None if by_row else split.model_copy(update={"group": found.group})
    if not isinstance(split, AutoSplit):
        return None
    time = found.time[0] if len(found.time) == 1 else found.time
    return TimeSeriesSplit(time=time, folds=split.folds, gap=found.gap)


def _about_copies(setup: Setup, found: RowStructure | None) -> dict[str, Any]:
    """Any change to make to `independent`, once duplicate rows have been looked for."""
    if setup.spec.independent is not None or not setup.split.is_open:
        return {}
    if setup.copies is None:
        return {} if found else {"independent": True}
    if not found:
        setup.copies.refuse_mixtures()
    return {} if found or setup.copies.groups is None else {"independent": False}


def _about_the_gap(setup: Setup) -> dict[str, Any]:
    """Chooses a time split's gap, since a precomputed target may overlap its neighbours' values."""
    split, spec = setup.split, setup.spec
    if not isinstance(split, TimeSeriesSplit) or split.gap is not None:
        return {}
    if shifts_target(spec.prepare, spec.target, setup.features):
        return {}
    ranks = split.timeline(setup.rows).ranks
    gap = TargetRows(spec, setup.used.table).gap(ranks)
    spare = int(ranks.max()) + 1 - (split.folds or 1) * (split.test_size or 1)
    return {"split": split.model_copy(update={"gap": max(min(gap, spare // 2), 0)})}


def _baseline(setup: Setup) -> str:
    spec, names = setup.spec, [candidate.name for candidate in setup.candidates]
    check_margins(spec.margin, [each.key for each in setup.metrics])
    check_requirement(spec.require, len(names))
    if spec.baseline is not None and spec.baseline not in names:
        hint = suggestion(spec.baseline, names)
        raise InputError(f"no model is named {spec.baseline!r}. {hint}", field="baseline")
    return spec.baseline or names[0]


def _check_split(setup: Setup) -> None:
    ranks = [metric for metric in setup.metrics if not metric.poolable]
    if ranks and isinstance(setup.split, LeaveOneOutSplit):
        raise InputError(
            f"{ranks[0].key} ranks rows against each other, and leave-one-out predicts each with "
            "another model, so one that ignores the features would score 0. Use `kfold`.",
            field="split",
        )
    fixed = isinstance(setup.split, TimeSeriesSplit | PredefinedSplit)
    if fixed and setup.spec.interval == "conservative_z":
        raise InputError(
            "conservative_z splits the rows at random, which these folds forbid. Use corrected_t.",
            field="interval",
        )


def _check_folds(setup: Setup, split: SplitSpec) -> None:
    """Refuses a metric that can be neither averaged over these folds nor pooled.

    `split` has its defaults filled in.
    """
    needy = [metric for metric in setup.metrics if metric.least_rows]
    if not needy:
        return
    contents = setup.fold_contents(split)
    lacking = np.count_nonzero(contents.min(axis=1) == 0)
    for metric in needy:
        if not metric.poolable and 2 * lacking > len(contents):
            raise InputError(
                f"{metric.key} ranks rows against each other, so it needs every class in a fold, "
                "and most of these folds lack one. Pooling them would rank the predictions of "
                "different models, which misleads even with no signal. Use larger folds, or a "
                f"metric such as `{brier.name}`.",
                field="split",
            )
    if not split.tests_each_row_once and (pooled := setup.to_pool(contents)):
        folds = split.least_folds(setup.outline)
        count = round(contents.sum(axis=1).mean() * folds) * len(setup.candidates)
        if count > MAX_POOLED:
            raise LimitError(
                f"these folds are too small for {pooled[0].key} of this target, so it is computed "
                f"on all their predictions together. That makes {count:,}, and the limit is "
                f"{MAX_POOLED:,}. Ask for fewer repeats or resamples, or another metric.",
                field="split",
            )


def _check_work(setup: Setup, outline: Outline, folds: int) -> None:
    spec, shape = setup.spec, shape_of(outline, setup.features)
    runs = folds * (1 + spec.permutations + 2 * setup.halvings) + 1
    runs += 2 * len(setup.fractions) * min(folds, CURVE_FOLDS)
    candidates = setup.candidates
    quick = [each for each in candidates if each.is_fast(shape)]
    slow = sum(_refits(each, shape) for each in candidates if not each.is_fast(shape))
    _check_fits(runs * slow, MAX_FITS, "model fits")
    _check_fits(runs * len(quick), MAX_SHORTCUT_FITS, "fits, even by shortcuts")
    _check_size(candidates, shape)
    tested = max(shape.rows // folds, 1)
    hours = runs * sum(each.fold_seconds(shape, tested) for each in candidates) / 3600
    if hours > MAX_HOURS:
        raise LimitError(
            f"This needs {runs * len(candidates):,} model fits, or roughly {hours:,.0f} hours of "
            f"computing, and the limit is {MAX_HOURS}. Use fewer rows or folds, or quicker models."
        )


def _refits(candidate: Candidate, shape: Shape) -> int:
    """The fits that one fold takes. Tuning by a fast route adds none to speak of."""
    return 1 if all(each.is_fast(shape) for each in candidate.options) else candidate.fits


def _check_fits(fits: int, limit: int, what: str) -> None:
    if fits > limit:
        raise LimitError(
            f"This needs {fits:,} {what}, and the limit is {limit:,}. Ask for fewer folds, "
            "repeats, permutations or candidates."
        )


def _check_size(candidates: list[Candidate], shape: Shape) -> None:
    widest = max(candidates, key=lambda candidate: candidate.width(shape))
    width = widest.width(shape)
    if width > max(MAX_COLUMNS, shape.features) or width * shape.rows > MAX_CELLS:
        raise LimitError(
            f"{widest.name} would see {width:,} columns of {shape.rows:,} rows. The limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Lower `degree`, or use `select`.",
            field="models",
        )
    if len(candidates) * shape.rows > MAX_CELLS // 2:
        raise LimitError(
            f"{len(candidates):,} candidates on {shape.rows:,} rows make more than the limit of "
            f"{MAX_CELLS // 2:,} predictions. Try fewer at a time.",
            field="models",
        )
