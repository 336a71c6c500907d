"""Keeps the candidates that predict held-out rows well."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from restrap.core.arrays import Floats
from restrap.core.models.learner import MEAN, PRIOR
from restrap.core.models.problem import as_loss, score_rows
from restrap.core.stability import spread
from restrap.errors import InputError
from restrap.kinds.stability.candidates import selects_by_fit
from restrap.kinds.stability.fitting import FitOutcome, ScreeningFit, outcomes_of
from restrap.kinds.stability.setup import REAL, StabilitySetup
from restrap.kinds.stability.spec import HalfRecord, ScreenedModel


class Screening:
    """The candidates' held-out scores in each half of each table, and which of them pass."""

    def __init__(self, setup: StabilitySetup, outcomes: Iterable[FitOutcome]) -> None:
        self._setup = setup
        self._outcomes = outcomes_of(ScreeningFit, outcomes)

    @cached_property
    def scores(self) -> Floats:
        """(tables, halves, candidates): the mean over variants, or NaN if any has no score."""
        setup, tables = self._setup, 1 + self._setup.spec.null_repeats
        scores = np.empty((tables, 2, len(setup.variants), len(setup.candidates)))
        for outcome in self._outcomes:
            fit = outcome.fit
            scores[fit.table, fit.half, fit.variant, list(fit.models)] = outcome.scores
        return np.asarray(scores.mean(axis=2))

    def kept(self, table: int, half: int) -> list[int]:
        """The best first. A null table keeps one in any case, so that it has a score."""
        spec, metric = self._setup.spec, self._setup.metric
        losses = as_loss(metric, self.scores[table, half])
        passing = np.isfinite(losses)
        if spec.threshold is not None:
            bar = float(as_loss(metric, np.array(spec.threshold)))
            passing &= losses <= (bar if table == REAL else max(bar, losses.min()))
        order = np.argsort(losses, kind="stable")
        return list(order[passing[order]][: spec.keep].tolist())

    def require_scores(self) -> None:
        if not np.isnan(self.scores[REAL]).all():
            return
        for outcome in self._outcomes:
            if outcome.failure and outcome.fit.table == REAL:
                raise InputError(f"none could be screened. {outcome.failure}", field="models")
        problem = f"{self._setup.metric.key} is undefined on the held-out rows, for every model."
        raise InputError(f"{problem} Choose another.", field="metric")

    def models(self) -> list[ScreenedModel]:
        setup, scores = self._setup, self.scores[REAL]
        kept, means = [set(self.kept(REAL, half)) for half in range(2)], spread.mean(scores, 0)
        rules = ("shuffling", "fit") if setup.spec.track == "selection" else (None, None)
        return [
            ScreenedModel(
                name=each.name,
                params={
                    name: value
                    for name, value in each.settings.items()
                    if value is not None or name in each.learner.params
                },
                score=means[place],
                scores=scores[:, place].tolist(),
                kept=any(place in chosen for chosen in kept),
                kept_in=[half for half, chosen in enumerate(kept) if place in chosen],
                selects_by=rules[selects_by_fit(each, len(setup.features))],
            )
            for place, each in enumerate(setup.candidates)
        ]

    @cached_property
    def halves(self) -> list[HalfRecord]:
        return [self._half(half) for half in range(2)]

    def _half(self, place: int) -> HalfRecord:
        problem, half = self._setup.problem, self._setup.split_table(REAL).halves[place]
        truth, nothing = problem.target[half.screen], np.empty((half.screen.size, 0))
        learner = PRIOR if problem.classes else MEAN
        baseline = learner.clone(0).fit(nothing, problem.target[half.train])
        guess = learner.predict(baseline, nothing, problem.classes)
        kept = self.scores[REAL, place, self.kept(REAL, place)]
        return HalfRecord(
            perturbed_rows=half.train.size,
            held_out_rows=np.union1d(half.screen, half.test).size,
            baseline_score=float(score_rows(problem, self._setup.metric, truth, guess)),
            kept_score=kept.mean() if kept.size else None,
        )
