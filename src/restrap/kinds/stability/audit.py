"""The record of what was tried, and the warnings that follow from it."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from restrap.analysis.modelling.dependence import split_notice
from restrap.analysis.modelling.features import feature_notices
from restrap.core.models.scoring import as_loss
from restrap.core.stability import spread
from restrap.kinds.stability.fields import BlockPerturbation, name_of
from restrap.kinds.stability.fitting import FitOutcome, PerturbedFit, ScreeningFit, outcomes_of
from restrap.kinds.stability.records import FitProblem, TriedPerturbation
from restrap.kinds.stability.sampling import Sampler
from restrap.kinds.stability.setup import REAL, StabilitySetup
from restrap.kinds.stability.spec import StabilityResult
from restrap.kinds.stability.splitting import roles_of
from restrap.kinds.stability.tracking import Tracker
from restrap.records import Notice

MAX_PROBLEMS = 50
MAX_DRAW_LINES = 2_000_000
_MOST_ABOUT_FEATURES = 50

_FIT_COLUMNS = {
    "stage": pl.String,
    "half": pl.Int64,
    "perturbation": pl.String,
    "resample": pl.Int64,
    "variant": pl.String,
    "model": pl.String,
    "seed": pl.Int64,
    "score": pl.Float64,
    "failure": pl.String,
}


class Audit:
    """Counts of the fits for the result, and tables of every fit, value, row and draw."""

    def __init__(self, setup: StabilitySetup, tracker: Tracker, outcomes: list[FitOutcome]) -> None:
        self._setup, self._tracker, self._outcomes = setup, tracker, outcomes
        self._perturbed = outcomes_of(PerturbedFit, outcomes)
        self._rows = setup.original_rows[: setup.rows.units.size]
        self._names = [name_of(each) for each in setup.perturbations]

    def perturbations(self) -> list[TriedPerturbation]:
        found = []
        for place, given in enumerate(self._setup.perturbations):
            settings = given.model_dump()
            if isinstance(given, BlockPerturbation):
                samplers = (Sampler(self._setup, REAL, half, place) for half in range(2))
                settings["block_length"] = [each.block_length for each in samplers]
            own = [each for each in self._perturbed if each.fit.perturbation == place]
            found.append(_tried(self._names[place], settings, own))
        return found

    def variants(self) -> list[TriedPerturbation]:
        found = []
        for place, given in enumerate(self._setup.variants):
            own = [each for each in self._perturbed if each.fit.variant == place]
            found.append(_tried(self._setup.variant_names[place], given.settings, own))
        return found

    def problems(self) -> list[FitProblem]:
        counts: Counter[tuple[Any, ...]] = Counter(
            (model, outcome.fit.stage, bool(outcome.failure), reason)
            for outcome in self._outcomes
            for reason in ([outcome.failure] if outcome.failure else outcome.notes)
            for model in outcome.fit.models
        )
        ordered = sorted(counts.most_common(), key=lambda item: not item[0][2])[:MAX_PROBLEMS]
        names = [each.name for each in self._setup.candidates]
        return [
            FitProblem(model=names[model], stage=stage, failed=failed, reason=reason, count=count)
            for (model, stage, failed, reason), count in ordered
        ]

    def tables(self) -> dict[str, Callable[[], pl.DataFrame]]:
        tables = {"fits": self._fits, "replicates": self._replicates, "rows": self._halves}
        lines = self._rows.size * self._setup.spec.resamples * len(self._names)
        return {**tables, "draws": self._draws} if lines <= MAX_DRAW_LINES else tables

    def _fits(self) -> pl.DataFrame:
        """The perturbed fits, whose numbers `replicates` uses, and then those of screening."""
        real = (each for each in self._outcomes if each.fit.table == REAL)
        screened = outcomes_of(ScreeningFit, real)
        lines = [line for each in (*self._perturbed, *screened) for line in self._lines(each)]
        table = pl.DataFrame(lines, schema=_FIT_COLUMNS, orient="row").fill_nan(None)
        return table.insert_column(0, pl.Series("fit", np.arange(table.height)))

    def _lines(self, outcome: FitOutcome) -> list[tuple[object, ...]]:
        setup, fit = self._setup, outcome.fit
        drawn = self._names[fit.perturbation], fit.resample
        draw = drawn if isinstance(fit, PerturbedFit) else (None, None)
        shared = fit.stage, fit.half, *draw, setup.variant_names[fit.variant]
        return [
            (*shared, setup.candidates[model].name, fit.seed, score, outcome.failure)
            for model, score in zip(fit.models, outcome.scores.tolist(), strict=True)
        ]

    def _replicates(self) -> pl.DataFrame:
        """Every value that is defined. Of a selection, only the features selected."""
        fits, places, values, first = [np.empty(0, int)], [np.empty(0, int)], [np.empty(0)], 0
        selection = self._setup.spec.track == "selection"
        for outcome in self._perturbed:
            if (found := outcome.values) is not None:
                lines, columns = np.nonzero(found > 0 if selection else ~np.isnan(found))
                fits.append(first + lines)
                places.append(columns)
                values.append(found[lines, columns])
            first += len(outcome.fit.models)
        names = pl.Series([each.name for each in self._tracker.estimands], dtype=pl.String)
        fit, place, value = map(np.concatenate, (fits, places, values))
        return pl.DataFrame({"fit": fit, "name": names.gather(place), "value": value})

    def _halves(self) -> pl.DataFrame:
        """Each row's part in each half."""
        columns: dict[str, Any] = {"row": self._rows}
        for place, half in enumerate(self._setup.split_table(REAL).halves):
            parts = pl.repeat(None, self._rows.size, dtype=pl.String, eager=True)
            parts = parts.scatter(half.screen, "screening").scatter(half.test, "held_out")
            columns[f"half_{place}"] = parts.scatter(half.train, "perturbed")
        return pl.DataFrame(columns)

    def _draws(self) -> pl.DataFrame:
        """How many times each draw holds each row."""
        parts = []
        for place, half in enumerate(self._setup.split_table(REAL).halves):
            for perturbation, name in enumerate(self._names):
                sampler = Sampler(self._setup, REAL, place, perturbation)
                counts = sampler.counts(range(self._setup.spec.resamples))
                resamples, rows = np.nonzero(counts)
                columns = {"half": np.full(rows.size, place), "perturbation": name}
                columns |= {"resample": resamples, "row": self._rows[half.train[rows]]}
                columns |= {"count": counts[resamples, rows].astype(int)}
                parts.append(pl.DataFrame(columns))
        return pl.concat(parts)


def _tried(name: str, settings: dict[str, Any], outcomes: list[FitOutcome]) -> TriedPerturbation:
    scores = np.concatenate([[np.nan], *(each.scores for each in outcomes)])
    return TriedPerturbation(
        name=name,
        settings=settings,
        fits=scores.size - 1,
        failed_fits=sum(each.scores.size for each in outcomes if each.failure),
        score=float(spread.mean(scores, 0)),
    )


def notices(setup: StabilitySetup, result: StabilityResult) -> list[Notice]:
    spec, outline = setup.spec, setup.outline
    about_features = feature_notices(spec, outline, roles_of(spec, outline))
    return [
        *_about_screening(setup, result),
        *_about_fits(result),
        *_about_rows(setup),
        *setup.scored_table.notices([setup.metric, *setup.statistics]),
        *islice(about_features, _MOST_ABOUT_FEATURES),
    ]


def _about_screening(setup: StabilitySetup, result: StabilityResult) -> Iterator[Notice]:
    pairs = [(half.kept_score, half.baseline_score) for half in result.halves]
    kept_loss, baseline_loss = as_loss(setup.metric, np.array(pairs, dtype=float)).sum(axis=0)
    if empty := sum(half.kept_score is None for half in result.halves):
        rest = "the estimates are null" if empty == 2 else "the estimates rest on the other alone"
        test = ", and the PCS test was not run" if setup.spec.null else ""
        yield Notice(
            code="no_model_kept",
            message=f"No model passed screening in {'either' if empty == 2 else 'one'} half, so "
            f"{rest}{test}. See the scores in `screened`.",
        )
    elif kept_loss >= baseline_loss:
        yield Notice(
            code="no_better_than_baseline",
            message="The kept models predict held-out rows no better than one that ignores the "
            "features, so what they agree on says little about the target.",
        )


def _about_fits(result: StabilityResult) -> Iterator[Notice]:
    for failed, code, what in ((True, "failed_fits", "failed"), (False, "fit_warning", "warned")):
        if own := [each for each in result.problems if each.failed == failed]:
            rule = " A failed fit counts in no estimate." if failed else ""
            message = f"{own[0].count:,} fits of {own[0].model!r} {what}: {own[0].reason}{rule}"
            yield Notice(code=code, message=f"{message} `problems` lists the rest.")
    if unscored := sum(None in each.scores for each in result.screened):
        yield Notice(
            code="unscored_model",
            message=f"{unscored} of the candidates had no score in a half, and were dropped there: "
            f"a fit failed, or {result.metric} was undefined.",
        )
    undefined = sum(each.value is None for each in result.estimates)
    if undefined and result.fits:
        yield Notice(
            code="undefined_estimate",
            message=f"{undefined} of the estimates are null, since no fit gave them a value: the "
            "fits failed, lacked a level or a class, or had no defined score.",
        )


def _about_rows(setup: StabilitySetup) -> Iterator[Notice]:
    imputations = {each.preparation.imputation for each in setup.variants}
    if len(imputations) > 1 and not setup.problem.features.incomplete.any():
        message = "No numeric feature has a missing value, so the ways of imputing are all alike."
        yield Notice(code="nothing_to_impute", message=message)
    if found := setup.spec.found_structure:
        yield split_notice(found, "cluster" if found.group else "time")
    if copies := setup.rows.copies:
        yield copies.notice("cluster", kept_together=copies.groups is not None)
