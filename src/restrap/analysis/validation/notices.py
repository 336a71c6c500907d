"""What a reader of a cross-validation should be told."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from restrap.analysis.modelling.dependence import dependence_notice, described
from restrap.analysis.modelling.features import feature_notices
from restrap.analysis.modelling.splits import PredefinedSplit
from restrap.analysis.validation.ranking import ModelRanking
from restrap.analysis.validation.scores import Measurements
from restrap.analysis.validation.setup import Setup, shown_by
from restrap.core.aggregates.metrics import accuracy, brier
from restrap.core.models.fitting import FitLog
from restrap.records import Notice

_MOST_PER_CODE = 20


def validation_notices(found: Measurements, ranking: ModelRanking) -> list[Notice]:
    setup, spec = found.setup, found.setup.spec
    notices = [
        *_about_fits(found),
        *_about_leaks(setup),
        *feature_notices(setup.outline, spec.prepare, spec.target, setup.features, setup.roles),
        *_about_the_target(setup),
        *_about_models(found, ranking),
    ]
    by_code: defaultdict[str, list[Notice]] = defaultdict(list)
    for notice in notices:
        by_code[notice.code].append(notice)
    return [notice for same in by_code.values() for notice in _shortened(same)]


def _shortened(same: list[Notice]) -> list[Notice]:
    if len(same) <= _MOST_PER_CODE + 1:
        return same
    message = f"There are {len(same) - _MOST_PER_CODE:,} more warnings like these."
    return [*same[:_MOST_PER_CODE], Notice(code=same[0].code, message=message)]


def _about_fits(found: Measurements) -> Iterator[Notice]:
    fits = found.validator.fold_count + 1
    logs = zip(found.setup.candidates, found.train_logs, found.fold_logs, strict=True)
    for candidate, whole, folds in logs:
        log = FitLog.of(whole, folds)
        if log.failures:
            reasons = " ".join(text for text, _ in Counter(log.failures).most_common(2))
            yield Notice(
                code="fit_failed",
                message=f"{candidate.name} failed in {len(log.failures):,} of {fits:,} fits, "
                f"so it has no score and cannot be chosen. {reasons}",
            )
        for note, count in Counter(log.notes).most_common(2):
            message = f"{candidate.name}, in {count:,} of {fits:,} fits: {note}"
            yield Notice(code="fit_warning", message=message)


def _about_leaks(setup: Setup) -> Iterator[Notice]:
    units, spec = setup.units, setup.spec
    if found := setup.found:
        yield dependence_notice(found, "split" if found.group is None else "split.group")
    if units.times is not None or isinstance(setup.split, PredefinedSplit):
        return
    shifted = setup.reach.back or setup.reach.ahead
    if shifted:
        yield Notice(
            code="shuffled_time",
            message="The columns use lags or leads, and this split trains on rows later than those "
            "it tests, so the scores may be far too good. Use the `time_series` split.",
        )
    if spec.independent or not setup.split.is_open:
        return
    if setup.copies:
        yield setup.copies.notice("split.group", kept_together=units.groups is not None)
    if not shifted:
        yield from _about_overruling(setup)


def _about_overruling(setup: Setup) -> Iterator[Notice]:
    assert setup.outline.table is not None
    if found := shown_by(setup.outline.table, setup.spec, setup.split, setup.features):
        remedy = "Give it as `split.group`" if found.group else "Use the `time_series` split"
        yield Notice(
            code="shuffled_groups" if found.group else "shuffled_time",
            message=f"{described(found)}, and this split trains on the neighbours of the rows it "
            f"tests, so the scores may be far too good. {remedy}.",
        )


def _about_the_target(setup: Setup) -> Iterator[Notice]:
    target = setup.rows.target
    name, counts = setup.spec.target, np.bincount(target.values) if target.classes else None
    column = setup.rows.table.get_column(name)
    either = all(model.regressor and model.classifier for model in setup.spec.models or ())
    if (
        either
        and setup.metrics == [brier, accuracy]
        and len(target.classes) > 2
        and column.dtype.is_numeric()
    ):
        yield Notice(
            code="target_as_classes",
            message=f"The numbers in {name!r} were taken as {len(target.classes)} classes. If "
            "they are amounts, set `task` to regression.",
        )
    if counts is not None and counts.min() < 5:
        yield Notice(
            code="rare_class",
            message=f"Class {target.classes[counts.argmin()]!r} has only {counts.min()} rows, "
            "so the scores say little about it.",
        )


def _about_models(found: Measurements, ranking: ModelRanking) -> Iterator[Notice]:
    for place, model in enumerate(ranking.models):
        if model.failed_fits:
            continue
        for gap in _gaps_in(found, ranking, place):
            yield Notice(code="undefined_score", message=f"{model.name}: {gap}.")
        if model.p_value is not None and model.p_value <= 1 / (found.setup.spec.permutations + 1):
            message = f"{model.name} beat every permutation, so its p-value is only an upper bound."
            yield Notice(code="p_floor", message=message)


def _gaps_in(found: Measurements, ranking: ModelRanking, place: int) -> Iterator[str]:
    model, sizes = ranking.models[place], found.test_sizes
    why = "lack a class, a positive prediction, a spread or non-zero value of the target"
    for scores, (metric, score) in zip(ranking.scores, model.scores.items(), strict=True):
        missed = 0 if scores.pooled else np.isnan(scores.by_fold[place, sizes > 0]).sum()
        if score.value is None:
            yield f"{metric} is undefined, because the test rows {why}"
        elif missed:
            yield f"{metric} leaves out {missed} of {(sizes > 0).sum()} folds, whose rows {why}"
        if score.value is not None and score.std_error is None:
            yield f"{metric} has no interval, because too few folds could be scored"
        if score.value is not None and score.train is None:
            yield f"{metric} has no training score, because the rows {why}"
    if (
        model.type == "linear"
        and model.aic is None
        and not (model.choices or model.params["select"])
    ):
        yield "the fit is exact, so it has no AIC or BIC"
    if any(point.score.std_error is None for point in model.learning_curve or ()):
        yield "part of the learning curve is null, because it had too few rows or folds"
