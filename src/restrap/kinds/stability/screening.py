"""Keeps the candidates that predict held-out rows well."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from restrap.core.arrays import Floats
from restrap.core.models.learner import MEAN, PRIOR
from restrap.core.models.problem import as_loss, score_rows
from restrap.core.stability import spread
from restrap.errors import InputError
from restrap.kinds.stability.paths import selects_by_fit
from restrap.kinds.stability.records import HalfRecord, ScreenedModel
from restrap.kinds.stability.study import REAL, Study
from restrap.kinds.stability.trials import Reading


class Screening:
    def __init__(self, study: Study, readings: Iterable[Reading]) -> None:
        self._study = study
        self._readings = [each for each in readings if each.trial.stage == "screening"]

    @cached_property
    def scores(self) -> Floats:
        """By table, half and candidate: the mean over variants, or NaN if any has no score."""
        study, worlds = self._study, 1 + max(each.trial.world for each in self._readings)
        scores = np.empty((worlds, 2, len(study.variants), len(study.candidates)))
        for reading in self._readings:
            trial = reading.trial
            scores[trial.world, trial.half, trial.variant, list(trial.models)] = reading.scores
        return np.asarray(scores.mean(axis=2))

    def kept(self, world: int, half: int) -> list[int]:
        """The best first. A null table keeps one in any case, so that it has a score."""
        spec, metric = self._study.spec, self._study.metric
        losses = as_loss(metric, self.scores[world, half])
        passing = np.isfinite(losses)
        if spec.threshold is not None:
            bar = float(as_loss(metric, np.array(spec.threshold)))
            passing &= losses <= (bar if world == REAL else max(bar, losses.min()))
        order = np.argsort(losses, kind="stable")
        return list(order[passing[order]][: spec.keep].tolist())

    def require_scores(self) -> None:
        if not np.isnan(self.scores[REAL]).all():
            return
        for reading in self._readings:
            if reading.failure and reading.trial.world == REAL:
                raise InputError(f"none could be screened. {reading.failure}", field="models")
        problem = f"{self._study.metric.key} is undefined on the held-out rows, for every model."
        raise InputError(f"{problem} Choose another.", field="metric")

    def models(self) -> list[ScreenedModel]:
        study, scores = self._study, self.scores[REAL]
        kept, means = [set(self.kept(REAL, half)) for half in range(2)], spread.mean(scores, 0)
        rules = ("shuffling", "fit") if study.spec.track == "selection" else (None, None)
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
                selects_by=rules[selects_by_fit(each, len(study.features))],
            )
            for place, each in enumerate(study.candidates)
        ]

    @cached_property
    def halves(self) -> list[HalfRecord]:
        return [self._half(half) for half in range(2)]

    def _half(self, place: int) -> HalfRecord:
        problem, half = self._study.problem, self._study.world(REAL).halves[place]
        truth, nothing = problem.target[half.screen], np.empty((half.screen.size, 0))
        learner = PRIOR if problem.classes else MEAN
        baseline = learner.clone(0).fit(nothing, problem.target[half.train])
        guess = learner.predict(baseline, nothing, problem.classes)
        kept = self.scores[REAL, place, self.kept(REAL, place)]
        return HalfRecord(
            perturbed_rows=half.train.size,
            held_out_rows=np.union1d(half.screen, half.test).size,
            baseline_score=float(score_rows(problem, self._study.metric, truth, guess)),
            kept_score=kept.mean() if kept.size else None,
        )
