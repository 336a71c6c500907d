"""Turns the scores into what a reader gets: a ranking with comparisons, warnings and tables."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from restrap.analysis import comparing
from restrap.analysis.comparing import (
    Ranking,
    ScoredModels,
    compare,
    every_pair,
    holm_by_metric,
    rank,
)
from restrap.analysis.modelling.dependence import RowStructure, TargetRows, described, split_notice
from restrap.analysis.modelling.features import feature_notices
from restrap.analysis.modelling.models import usual_metrics
from restrap.analysis.modelling.splits import PredefinedSplit
from restrap.analysis.modelling.timeline import Timeline
from restrap.analysis.specs import Margins, listed, margin_for
from restrap.analysis.validation.gathering import Measurements
from restrap.analysis.validation.items import NullScores, RealAssociation
from restrap.analysis.validation.measuring import CrossValidator
from restrap.analysis.validation.records import FoldPeriod, Residual, ValidatedModel
from restrap.analysis.validation.scores import MetricScores
from restrap.analysis.validation.setup import Setup, shown_by
from restrap.core.arrays import Array, Floats, Ints
from restrap.core.models.fitting import FitLog
from restrap.core.models.learner import Candidate
from restrap.core.models.problem import Prediction
from restrap.core.models.scoring import as_loss
from restrap.core.validation.no_signal import permutation_p_value
from restrap.records import Comparison, Histogram, Notice, Requirement, trimmed
from restrap.tables.columns import Level, distinct_names

_SHOWN_FOLDS = 200
_SHOWN_REPEATS = 10
_SHOWN_RESIDUALS = 500
_RESIDUALS = TypeAdapter(list[Residual])  # One call for them all is a third quicker.


class ModelRanking:
    """Ranks the candidates by the first metric. A `model` argument is an index into them."""

    def __init__(self, found: Measurements) -> None:
        self._found, self._setup, self._candidates = found, found.setup, found.setup.candidates
        self.scores = [MetricScores(found, metric) for metric in found.setup.metrics]
        self._first = self.scores[0]
        self._losses = self._first.losses

    @cached_property
    def models(self) -> list[ValidatedModel]:
        return [self._record(model) for model in range(len(self._candidates))]

    @cached_property
    def best(self) -> int | None:
        """Among models whose scores differ only by rounding, the simplest."""
        return self._simplest_within(0.0)

    @property
    def simplest_within_one_se(self) -> int | None:
        if self.best is None:
            return None
        error = self.models[self.best].scores[self._first.metric.key].std_error
        return self._simplest_within(error or 0.0)

    def against(
        self, baseline: int, margins: Margins = None, require: Requirement | None = None
    ) -> list[Comparison]:
        """Every other model against this one, on each metric. Each metric is a family of tests."""
        if len(self._candidates) == 1:
            return []
        pairs = comparing.against(baseline, len(self._candidates))
        by_metric = [
            it.differences(*pairs, margin_for(margins, it.metric.key)) for it in self.scores
        ]
        differences = [each for by_model in zip(*by_metric, strict=True) for each in by_model]
        return compare(
            differences, self._setup.spec.confidence, require, holm_by_metric(differences)
        )

    def ranked(self, comparisons: list[Comparison]) -> Ranking:
        first = self._first
        pairs = first.differences(*every_pair(len(self._candidates)))
        models = ScoredModels(first.values, pairs, resolution=first.resolution)
        return rank([models], self._setup.spec.confidence, comparisons)[0]

    def against_best(self, ranking: Ranking, comparisons: list[Comparison]) -> list[Comparison]:
        """Every other model against the best one, with the p-values that the ranking gave them."""
        if self.best is None or len(self._candidates) == 1:
            return []
        if comparisons and comparisons[0].baseline == self._candidates[self.best].name:
            return [each for each in comparisons if each.metric == self._first.metric.key]
        found = list(self._first.differences(*comparing.against(self.best, len(self._candidates))))
        return compare(found, self._setup.spec.confidence, None, list(map(ranking.p_value, found)))

    @property
    def intervals_for(self) -> str:
        setup, found = self._setup, self._found
        rows = found.train_sizes.mean() if setup.bootstrap_estimator == "oob" else setup.units.size
        new = "later" if setup.units.times is not None else "new"
        scored = f"sets of about {found.test_sizes.mean():,.0f} {new} rows"
        if setup.pools_all:
            scored = f"{new} rows"
        elif pooled := [each.metric.key for each in self.scores if each.pooled]:
            scored += f" (for {', '.join(pooled)}, on all of them together)"
        return (
            f"The mean score that this way of modelling gets on {scored}, when it is trained on "
            f"about {rows:,.0f} rows like these. It is not the score of any one fitted model."
        )

    def _simplest_within(self, margin: float) -> int | None:
        least = self._losses.min()
        if np.isinf(least):
            return None
        limit = least + margin + self._first.resolution + 1e-12 * abs(least)
        near: list[int] = np.flatnonzero(self._losses <= limit).tolist()
        return min(near, key=lambda each: (self._candidates[each].complexity, self._losses[each]))

    def _record(self, model: int) -> ValidatedModel:
        found, candidate, first = self._found, self._candidates[model], self._first
        choices = found.train_logs[model].choices
        tuned = (dict(each.settings) for each in candidate.options if each.name in choices)
        permuted = self._setup.spec.permutations > 0
        p_value, textbook_p_value = self._p_values(model) if permuted else (None, None)
        curve = found.curves[model] if self._setup.fractions else ()
        return ValidatedModel(
            name=candidate.name,
            type=candidate.type,
            params=dict(candidate.settings),
            scores={each.metric.key: each.score(model) for each in self.scores},
            aic=found.aic[model],
            bic=found.bic[model],
            p_value=p_value,
            textbook_p_value=textbook_p_value,
            null_scores=Histogram.of(self._null.scores[model]) if permuted else None,
            fold_scores=first.by_fold[model, :_SHOWN_FOLDS].tolist(),
            repeat_scores=[] if found.failures[model] else self._by_repeat[model].tolist(),
            failed_fits=found.failures[model],
            tuned=next(tuned, None),
            choices=dict(Counter(found.fold_logs[model].choices)) if candidate.options else None,
            learning_curve=[first.learning_point(model, point) for point in curve] or None,
        )

    @cached_property
    def _by_repeat(self) -> Floats:
        return self._first.by_repeat(_SHOWN_REPEATS)

    @cached_property
    def _null(self) -> NullScores:
        scores = self._found.joined(NullScores, lambda part: part.scores)
        return NullScores(scores, self._found.joined(NullScores, lambda part: part.associations))

    def _p_values(self, model: int) -> tuple[float | None, float | None]:
        """The permutation p-value against no signal, and the textbook one from the score's rank.

        In time, the studentised association must stand out as well as the score: sliding the
        features parts their calm spells from the target's, which alone moves a score.
        """
        metric, null = self._first.metric, self._null
        observed = float(as_loss(metric, self._first.held_out[model]))
        if np.isinf(observed):
            return None, None
        by_score = permutation_p_value(observed, as_loss(metric, null.scores[model]))
        if self._setup.units.times is None:
            return by_score, by_score
        real = self._found.joined(RealAssociation, lambda part: part.associations)[model]
        return max(by_score, permutation_p_value(-real, -null.associations[model])), by_score


def validation_notices(found: Measurements, ranking: ModelRanking) -> list[Notice]:
    setup, spec = found.setup, found.setup.spec
    notices = [
        *_about_fits(found),
        *_about_leaks(setup),
        *feature_notices(spec, setup.outline, [*setup.roles, *listed(spec.weight)]),
        *(setup.scored_table.notices(setup.metrics) if setup.reads_table else ()),
        *_about_the_target(setup),
        *_about_models(found, ranking),
    ]
    return trimmed(notices)


def _about_fits(found: Measurements) -> Iterator[Notice]:
    logs = zip(found.setup.candidates, found.train_logs, found.fold_logs, strict=True)
    for candidate, whole, folds in logs:
        log = FitLog.of(whole, folds)
        fits = found.validator.fold_count + found.validator.fits_all_rows(candidate)
        if log.failures:
            reasons = " ".join(text for text, _ in Counter(log.failures).most_common(2))
            yield Notice(
                code="fit_failed",
                message=f"{candidate.name} failed in {len(log.failures):,} of {fits:,} fits, "
                f"so it has no score and cannot be chosen. {reasons}{_withheld(reasons, found)}",
            )
        for note, count in Counter(log.notes).most_common(2):
            message = f"{candidate.name}, in {count:,} of {fits:,} fits: {note}"
            yield Notice(code="fit_warning", message=message)


def _withheld(reasons: str, found: Measurements) -> str:
    """Advice, if a user's own code asked for a column of the table that it was not given."""
    setup = found.setup
    absent = sorted(setup.outline.types.keys() - {setup.spec.target, *setup.features})
    asked = [name for name in absent if repr(name) in reasons]
    return f" {asked[0]!r} is not among the `features`: list it there." if asked else ""


def _about_leaks(setup: Setup) -> Iterator[Notice]:
    units, spec, split = setup.units, setup.spec, setup.split
    if found := setup.structure:
        yield split_notice(found, "split" if found.group is None else "split.group")
    if units.times is not None:
        return
    shifted = (setup.reach.back or setup.reach.ahead) and not isinstance(split, PredefinedSplit)
    if shifted:
        yield Notice(
            code="shuffled_time",
            message="The columns use lags or leads, and this split trains on rows later than those "
            "it tests, so the scores may be far too good. Use the `time_series` split.",
        )
    if spec.independent or setup.structure:
        return
    if setup.copies and split.is_open:
        yield setup.copies.notice("split.group", kept_together=units.groups is not None)
    elif setup.copies and setup.copies.are_parted_by(setup.rows.codes(setup.roles[0])[0]):
        field = "split.group" if split.group_column else "split.column"
        yield setup.copies.notice(field, kept_together=False)
    if not shifted and (found := _overruled(setup)):
        remedy = "Give it as `split.group`" if found.group else "Use the `time_series` split"
        yield Notice(
            code="shuffled_groups" if found.group else "shuffled_time",
            message=f"{described(found)}, and this split trains on the neighbours of the rows it "
            f"tests, so the scores may be far too good. {remedy}.",
        )


def _overruled(setup: Setup) -> RowStructure | None:
    """The groups or the time that the table shows, and that the spec's own split does not keep."""
    table, spec, split = setup.outline.table, setup.spec, setup.split
    assert table is not None
    if split.is_open:
        return shown_by(table, spec, split, setup.features)
    folds = setup.roles if isinstance(split, PredefinedSplit) else ()
    return TargetRows(spec, table).dependence(
        setup.features, named=setup.features, taken=folds, parted_by=setup.roles[0]
    )


def _about_the_target(setup: Setup) -> Iterator[Notice]:
    target = setup.rows.target
    name, counts = setup.spec.target, np.bincount(target.values) if target.classes else None
    column, models = setup.rows.table.get_column(name), setup.spec.models or ()
    either = all(model.regressor and model.classifier for model in models)
    coded = either and len(target.classes) > 2 and column.dtype.is_numeric()
    if coded and setup.metrics == usual_metrics(models, setup.outline, name, classify=True):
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
    trained = found.validator.fits_all_rows(found.setup.candidates[place])
    why = "lack a class, a positive prediction, a spread or non-zero value of the target"
    for scores, (metric, score) in zip(ranking.scores, model.scores.items(), strict=True):
        missed = 0 if scores.pooled else np.isnan(scores.by_fold[place, sizes > 0]).sum()
        if score.value is None:
            yield f"{metric} is undefined, because the test rows {why}"
        elif missed:
            yield f"{metric} leaves out {missed} of {(sizes > 0).sum()} folds, whose rows {why}"
        if score.value is not None and score.std_error is None:
            yield f"{metric} has no interval, because too few folds could be scored"
        if score.value is not None and score.train is None and trained:
            yield f"{metric} has no training score, because the rows {why}"
    if model.aic is None and found.setup.candidates[place].free_columns(found.problem):
        yield "the fit is exact, so it has no AIC or BIC"
    if any(point.score.std_error is None for point in model.learning_curve or ()):
        yield "part of the learning curve is null, because it had too few rows or folds"


def residuals(
    found: Measurements, model: int | None, original_rows: Callable[[Ints], Ints]
) -> list[Residual]:
    if model is None or found.problem.classes:
        return []
    rows, made = found.sampled(model, _SHOWN_RESIDUALS)
    numbers = original_rows(found.setup.used.places[rows])
    errors = found.problem.target[rows] - made.values
    points = zip(numbers.tolist(), made.values.tolist(), errors.tolist(), strict=True)
    return _RESIDUALS.validate_python(
        [{"row": row, "prediction": value, "residual": error} for row, value, error in points]
    )


def long_tables(
    found: Measurements, original_rows: Callable[[Ints], Ints]
) -> dict[str, Callable[[], pl.DataFrame]]:
    predictions = partial(_predictions_table, found, original_rows)
    return {"folds": partial(_folds_table, found), "predictions": predictions}


def _folds_table(found: Measurements) -> pl.DataFrame:
    setup, tested, scores = found.setup, found.test_sizes, found.fold_scores
    if setup.pools_all:  # The folds were not scored one by one.
        scores = np.concatenate(
            [np.dstack(list(map(found.validator.score, runs))) for runs in found.kept]
        )
    models, folds = np.divmod(np.arange(len(scores) * tested.size), tested.size)
    columns = {
        "model": pl.Series([each.name for each in setup.candidates]).gather(models),
        "fold": folds,
        "repeat": _repeats(found, folds),
        "train_rows": found.train_sizes[folds],
        "test_rows": tested[folds],
    }
    names = distinct_names([*columns, *(each.key for each in setup.metrics)])[len(columns) :]
    columns |= {name: scores[:, place].ravel() for place, name in enumerate(names)}
    return pl.DataFrame(columns, nan_to_null=True)


def _predictions_table(found: Measurements, original_rows: Callable[[Ints], Ints]) -> pl.DataFrame:
    """A failed fit's rows are left out. `row` counts the user's own table from 0."""
    setup, classes, frames = found.setup, found.setup.rows.target.classes, []
    shown = pl.Series(classes).gather if classes else pl.Series
    folds = np.repeat(np.arange(found.kept_sizes.size), found.kept_sizes)
    shared = {
        "row": original_rows(setup.used.places[found.tested]),
        "fold": folds,
        "repeat": _repeats(found, folds),
        "truth": shown(found.truth),
    }
    failures = np.vstack([np.hstack([run.failed for run in runs]) for runs in found.kept])
    for candidate, made, failed in zip(setup.candidates, found.predictions, failures, strict=True):
        name = pl.repeat(candidate.name, folds.size, eager=True)
        columns = {"model": name, **shared, **prediction_columns(candidate, made, classes)}
        frames.append(pl.DataFrame(columns).filter(~failed[folds]))
    return pl.concat(frames, how="diagonal")


def prediction_columns(
    candidate: Candidate, made: Prediction, classes: list[Level]
) -> dict[str, pl.Series | Array]:
    columns: dict[str, pl.Series | Array] = {
        "prediction": pl.Series(classes).gather(made.values) if classes else made.values
    }
    if made.probabilities is not None and candidate.learner.gives == "probabilities":
        columns |= zip((f"p_{level}" for level in classes), made.probabilities, strict=True)
    return columns


def periods(validator: CrossValidator, line: Timeline) -> list[FoldPeriod]:
    ends = []
    for folds in validator.batches(range(validator.fold_count), 1):
        for fold in range(len(folds)):
            trained, tested = line.ranks[folds.train(fold)], line.ranks[folds.test(fold)]
            trained = trained if trained.size else tested[:1] * 0
            ends += [trained.min(), trained.max(), tested.min(), tested.max()]
    times = line.values(np.array(ends))
    return [
        FoldPeriod(train_start=first, train_end=last, test_start=start, test_end=end)
        for first, last, start, end in (times[at : at + 4] for at in range(0, len(times), 4))
    ]


def _repeats(found: Measurements, folds: Ints) -> Ints:
    once = found.setup.split.tests_each_row_once
    return np.zeros_like(folds) if once else folds // found.validator.folds_per_repeat
