"""One fit: draw its training rows, fit its models, and read them on held-out rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import ClassVar, Literal

import numpy as np

from restrap.core.arrays import Array, Floats
from restrap.core.models.fitted import FitError
from restrap.core.models.problem import LearningProblem
from restrap.core.models.scoring import as_loss
from restrap.core.splits.folds import shuffled_share
from restrap.core.stability.joint_fits import JointFit, TrainingSample, fit_jointly
from restrap.core.stability.reliance import HeldOutShuffle
from restrap.core.stability.scales import TargetScale
from restrap.core.streams import stream
from restrap.core.validation.blocks import PooledBlocks
from restrap.core.validation.uncertainty import Uncertainty
from restrap.kinds.stability.candidates import (
    CONFIRMING_CELLS,
    SHUFFLED_ROWS,
    needs_shuffles,
    selects_by_fit,
)
from restrap.kinds.stability.sampling import Sampler
from restrap.kinds.stability.setup import StabilitySetup
from restrap.kinds.stability.tracking import Confirmation, HeldOutView, Tracker


@dataclass(frozen=True)
class PlannedFit(ABC):
    """A fit to make: of one candidate, or of several lassos that share a path.

    Its fields are indices, such as into the setup's variants and candidates.
    """

    stage: ClassVar[Literal["screening", "perturbation", "test"]]
    """What the result calls fits of this class."""

    table: int
    half: int
    variant: int
    models: tuple[int, ...]
    perturbation: int = 0
    resample: int = 0
    seed: int = 0
    best: int = 0
    """The best candidate in screening, which new targets are drawn from."""

    @abstractmethod
    def run(self, fitter: "Fitter") -> "FitOutcome":
        """Makes the fit, and reads what this stage needs from it. Raises `FitError`."""


@dataclass(frozen=True)
class FitOutcome:
    """What a fit showed."""

    fit: PlannedFit
    scores: Floats
    """Each model's held-out score."""
    values: Array | None = None
    """What is tracked, as (models, estimands). For the PCS test, its mean over the models."""
    evidence: Floats | None = None
    """For the PCS test, each feature's mean evidence over the models."""
    confirmation: Confirmation | None = None
    std_error: float = math.nan
    """For `within_one_se`, the standard error of the best of the scores."""
    failure: str | None = None
    notes: tuple[str, ...] = ()
    """The warnings that fitting gave."""


class ScreeningFit(PlannedFit):
    """Fits a whole half, to score the candidates."""

    stage = "screening"

    def run(self, fitter: "Fitter") -> FitOutcome:
        fitted = fitter.fit(self, fitter.whole_half(self))
        held = fitter.held_out(self.table, self.half, screening=True)
        setup = fitter.setup
        metric = setup.scale(setup.variants[self.variant]).metric(setup.metric)
        outcome = FitOutcome(self, fitted.scores(held, metric), notes=fitted.notes)
        if setup.spec.keep != "within_one_se":
            return outcome
        best = fitted.members[int(as_loss(metric, outcome.scores).argmin())]
        made = replace(best.predict(held.features), rows=held.origin)
        blocks = PooledBlocks(held, np.arange(held.target.size), setup.spec.seed)
        error = Uncertainty.corrected(blocks.scores(metric, made), overlap=0).std_error
        return replace(outcome, std_error=float(error))


class ConfirmationFit(PlannedFit):
    """Tests the best candidate's effects on held-out rows. Its warnings were noted in screening."""

    stage = "screening"

    def run(self, fitter: "Fitter") -> FitOutcome:
        setup, width = fitter.setup, len(fitter.setup.features)
        # What was found on all the rows may be too slight to confirm on a small sample.
        rows = max(CONFIRMING_CELLS // (width * max(setup.problem.classes, 1)), SHUFFLED_ROWS)
        if needs_shuffles(setup.spec, setup.candidates[self.models[0]], width):
            rows = SHUFFLED_ROWS
        view = fitter.view(self, fitter.whole_half(self), rows)
        return FitOutcome(self, view.scores, confirmation=fitter.tracker.confirm(view))


class PerturbedFit(PlannedFit):
    """Fits kept candidates to a perturbed half. The estimates come from these."""

    stage = "perturbation"

    def run(self, fitter: "Fitter") -> FitOutcome:
        view = fitter.view(self, fitter.perturbed_half(self))
        return FitOutcome(self, view.scores, fitter.tracker.values(view), notes=view.fitted.notes)


class PcsTestFit(PlannedFit):
    """A perturbed fit for the PCS test, on the real table or a null one, of its kept models."""

    stage = "test"

    def run(self, fitter: "Fitter") -> FitOutcome:
        view, tracker = fitter.view(self, fitter.perturbed_half(self)), fitter.tracker
        values = None if isinstance(self, RivalFit) else tracker.values(view).mean(axis=0)
        wanted = tracker.about_features or view.problem.units.times is not None
        evidence = view.evidence.mean(axis=0) if wanted else None
        return FitOutcome(self, view.scores, values, evidence, notes=view.fitted.notes)


class RivalFit(PcsTestFit):
    """A fit for the PCS test on a null table, of the models that were kept for the real one."""


def outcomes_of(kind: type[PlannedFit], outcomes: Iterable[FitOutcome]) -> list[FitOutcome]:
    return [each for each in outcomes if isinstance(each.fit, kind)]


class Fitter:
    """Makes fits. Those that share a draw or a half come in a row, so caches hold the latest."""

    def __init__(self, setup: StabilitySetup, tracker: Tracker) -> None:
        self.setup, self.tracker = setup, tracker
        self._sampler = lru_cache(1)(partial(Sampler, setup))
        self.held_out = lru_cache(1)(self._take_held_out)

    def run(self, fit: PlannedFit) -> FitOutcome:
        try:
            return fit.run(self)
        except FitError as error:
            return FitOutcome(fit, np.full(len(fit.models), np.nan), failure=str(error))

    def whole_half(self, fit: PlannedFit) -> TrainingSample:
        table = self.setup.split_table(fit.table)
        return TrainingSample(table.problem, table.halves[fit.half].train)

    def perturbed_half(self, fit: PlannedFit) -> TrainingSample:
        return self._sampler(fit.table, fit.half, fit.perturbation, fit.best).draw(fit.resample)

    def fit(self, fit: PlannedFit, sample: TrainingSample) -> JointFit:
        setup, seed = self.setup, int(self._stream("fit", fit, fit.seed).integers(2**31))
        variant = setup.variants[fit.variant]
        sample = TrainingSample(setup.scale(variant).problem(sample.problem), sample.rows)
        candidates = setup.candidates_in(variant, fit.models)
        return fit_jointly(sample, candidates, variant.preparation, seed)

    def view(
        self, fit: PlannedFit, sample: TrainingSample, most: int = SHUFFLED_ROWS
    ) -> HeldOutView:
        """Fits and scores. Features are shuffled among at most `most` held-out rows."""
        setup, fitted = self.setup, self.fit(fit, sample)
        table, variant = setup.split_table(fit.table), setup.variants[fit.variant]
        scale, (first,) = setup.scale(variant), setup.candidates_in(variant, fit.models[:1])
        held = self.held_out(fit.table, fit.half, screening=False)
        return HeldOutView(
            fitted=fitted,
            problem=table.problem,
            half=table.halves[fit.half],
            held=held,
            variant=variant,
            scale=scale,
            scores=fitted.scores(held, scale.metric(setup.metric)),
            shuffle=partial(self._shuffle, fit, held, scale, most),
            selects_by_fit=selects_by_fit(first, len(setup.features)),
        )

    def _take_held_out(self, number: int, half: int, *, screening: bool) -> LearningProblem:
        table = self.setup.split_table(number)
        rows = table.halves[half]
        return table.problem.take(rows.screen if screening else rows.test)

    def _shuffle(
        self, fit: PlannedFit, held: LearningProblem, scale: TargetScale, most: int
    ) -> HeldOutShuffle:
        """The held-out rows to shuffle, and their order. All the fits of one draw share them."""
        generator = self._stream("probe", fit)
        if held.units.size > most:
            held = held.take(shuffled_share(held.units, most / held.units.size, generator))
        units = held.units
        together = units.by_row(np.arange(units.count))
        if units.times is not None:
            together = units.times // round(units.time_count**0.5)
        order = generator.permutation(units.size)
        shared = self.setup.shared_features
        return HeldOutShuffle(scale.problem(held), order, together, held.target, shared)

    def _stream(self, purpose: str, fit: PlannedFit, *more: int) -> np.random.Generator:
        position = fit.half, fit.perturbation, fit.resample, *more
        return stream(self.setup.spec.seed, purpose, *position)
