"""Runs trials."""

from functools import lru_cache, partial

import numpy as np

from restrap.core.arrays import Floats
from restrap.core.models.fitting import FitError
from restrap.core.models.problem import LearningProblem
from restrap.core.splits.folds import shuffled_share
from restrap.core.stability.panels import Panel, Sample, fit_panel
from restrap.core.stability.reliance import Probe
from restrap.core.streams import stream
from restrap.kinds.stability.layout import count_times
from restrap.kinds.stability.limits import CONFIRMING_CELLS, PROBE_ROWS, needs_shuffles
from restrap.kinds.stability.paths import selects_by_fit
from restrap.kinds.stability.samples import Sampler
from restrap.kinds.stability.study import Study
from restrap.kinds.stability.tracking import Tracker, View
from restrap.kinds.stability.trials import Reading, Trial


class Runner:
    """Trials that share a draw or a half come in a row, so each cache holds only the latest."""

    def __init__(self, study: Study, tracker: Tracker) -> None:
        self._study, self._tracker = study, tracker
        self._sampler = lru_cache(1)(partial(Sampler, study))
        self._held_out = lru_cache(1)(self._take_held_out)

    def run(self, trial: Trial) -> Reading:
        try:
            return self._read(trial, self._fit(trial))
        except FitError as error:
            return Reading(trial, np.full(len(trial.models), np.nan), failure=str(error))

    def _fit(self, trial: Trial) -> Panel:
        study, world = self._study, self._study.world(trial.world)
        if trial.stage in ("screening", "confirmation"):
            sample = Sample(world.problem, world.halves[trial.half].train)
        else:
            sampler = self._sampler(trial.world, trial.half, trial.perturbation, trial.best)
            sample = sampler.draw(trial.resample)
        seed = int(self._stream("fit", trial, trial.seed).integers(2**31))
        candidates = [study.candidates[place] for place in trial.models]
        return fit_panel(sample, candidates, study.preparations[trial.variant], seed)

    def _read(self, trial: Trial, panel: Panel) -> Reading:
        study, world = self._study, self._study.world(trial.world)
        scores, notes = self._scores(trial, panel), panel.notes
        if trial.stage == "screening":
            return Reading(trial, scores, notes=notes)
        sparse = selects_by_fit(study.candidates[trial.models[0]], len(study.features))
        probe = partial(self._probe, trial)
        view = View(panel, world.problem, world.halves[trial.half], scores, probe, sparse)
        if trial.stage == "confirmation":  # Screening has already noted this fit's warnings.
            return Reading(trial, scores, *self._tracker.confirm(view))
        if trial.stage == "perturbation":
            return Reading(trial, scores, self._tracker.read(view), notes=notes)
        values = self._tracker.read(view).mean(axis=0) if trial.stage == "test" else None
        wanted = self._tracker.about_features or study.layout.units.times is not None
        evidence = view.evidence.mean(axis=0) if wanted else None
        return Reading(trial, scores, values, evidence, notes=notes)

    def _scores(self, trial: Trial, panel: Panel) -> Floats:
        held = self._held_out(trial.world, trial.half, trial.stage == "screening")
        return panel.scores(held, self._study.metric)

    def _take_held_out(self, number: int, half: int, screening: bool) -> LearningProblem:
        world = self._study.world(number)
        rows = world.halves[half]
        return world.problem.take(rows.screen if screening else rows.test)

    def _probe(self, trial: Trial) -> Probe:
        """All the fits of one draw meet the same rows and the same shuffle."""
        held, generator = (
            self._held_out(trial.world, trial.half, False),
            self._stream("probe", trial),
        )
        if held.units.size > (most := self._most_rows(trial)):
            held = held.take(shuffled_share(held.units, most / held.units.size, generator))
        units = held.units
        together = units.by_row(np.arange(units.count))
        if units.times is not None:
            together = units.times // round(count_times(units) ** 0.5)
        return Probe(held, generator.permutation(units.size), together)

    def _most_rows(self, trial: Trial) -> int:
        """What was found on all the rows may be too slight to confirm on a small sample."""
        study, width = self._study, len(self._study.features)
        candidate = study.candidates[trial.models[0]]
        if trial.stage != "confirmation" or needs_shuffles(study.spec, candidate, width):
            return PROBE_ROWS
        return max(CONFIRMING_CELLS // (width * max(study.problem.classes, 1)), PROBE_ROWS)

    def _stream(self, purpose: str, trial: Trial, *more: int) -> np.random.Generator:
        position = trial.half, trial.perturbation, trial.resample, *more
        return stream(self._study.spec.seed, purpose, *position)
