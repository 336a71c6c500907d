"""One fit: draw its training rows, fit its models, and read them on held-out rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import polars as pl

from restrap.core.arrays import Array, Floats, Ints
from restrap.core.draws.bits import key_for
from restrap.core.draws.blocks import Blocks
from restrap.core.draws.multinomial import Multinomial
from restrap.core.draws.scheme import Scheme
from restrap.core.draws.subsets import Subsets
from restrap.core.models.fitting import FitError
from restrap.core.models.problem import LearningProblem, Prediction
from restrap.core.resampling.long_run import best_block_length
from restrap.core.splits.folds import shuffled_share
from restrap.core.stability import spread
from restrap.core.stability.joint_fits import JointFit, TrainingSample, fit_jointly
from restrap.core.stability.reliance import HeldOutShuffle
from restrap.core.streams import stream
from restrap.kinds.stability.candidates import (
    CONFIRMING_CELLS,
    SHUFFLED_ROWS,
    needs_shuffles,
    selects_by_fit,
)
from restrap.kinds.stability.fields import (
    BlockPerturbation,
    ModelPerturbation,
    NoisePerturbation,
    SubsamplePerturbation,
)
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
    """The best candidate in screening, which `parametric` and `residual` draws come from."""

    @abstractmethod
    def run(self, fitter: "Fitter") -> "FitOutcome":
        """Raises `FitError`."""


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
    failure: str | None = None
    notes: tuple[str, ...] = ()
    """The warnings that fitting gave."""


class ScreeningFit(PlannedFit):
    """Fits a whole half, to score the candidates."""

    stage = "screening"

    def run(self, fitter: "Fitter") -> FitOutcome:
        fitted = fitter.fit(self, fitter.whole_half(self))
        held = fitter.held_out(self.table, self.half, screening=True)
        return FitOutcome(self, fitted.scores(held, fitter.setup.metric), notes=fitted.notes)


class ConfirmationFit(PlannedFit):
    """Tests the best candidate's effects on held-out rows. Screening has noted its warnings."""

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
        return FitOutcome(self, view.scores, fitter.tracker.read(view), notes=view.fitted.notes)


class PcsTestFit(PlannedFit):
    """The same for the PCS test, on the real table or a null one, with that table's kept models."""

    stage = "test"

    def run(self, fitter: "Fitter") -> FitOutcome:
        view, tracker = fitter.view(self, fitter.perturbed_half(self)), fitter.tracker
        values = None if isinstance(self, RivalFit) else tracker.read(view).mean(axis=0)
        wanted = tracker.about_features or view.problem.units.times is not None
        evidence = view.evidence.mean(axis=0) if wanted else None
        return FitOutcome(self, view.scores, values, evidence, notes=view.fitted.notes)


class RivalFit(PcsTestFit):
    """The same on a null table, with the models that were kept for the real one."""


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
        candidates = [setup.candidates[place] for place in fit.models]
        return fit_jointly(sample, candidates, setup.preparations[fit.variant], seed)

    def view(
        self, fit: PlannedFit, sample: TrainingSample, most: int = SHUFFLED_ROWS
    ) -> HeldOutView:
        """Fits and scores. Features are shuffled among at most `most` held-out rows."""
        setup, fitted = self.setup, self.fit(fit, sample)
        table = setup.split_table(fit.table)
        held = self.held_out(fit.table, fit.half, screening=False)
        return HeldOutView(
            fitted=fitted,
            problem=table.problem,
            half=table.halves[fit.half],
            scores=fitted.scores(held, setup.metric),
            shuffle=partial(self._shuffle, fit, held, most),
            selects_by_fit=selects_by_fit(setup.candidates[fit.models[0]], len(setup.features)),
        )

    def _take_held_out(self, number: int, half: int, *, screening: bool) -> LearningProblem:
        table = self.setup.split_table(number)
        rows = table.halves[half]
        return table.problem.take(rows.screen if screening else rows.test)

    def _shuffle(self, fit: PlannedFit, held: LearningProblem, most: int) -> HeldOutShuffle:
        """All the fits of one draw meet the same rows and the same shuffle."""
        generator = self._stream("probe", fit)
        if held.units.size > most:
            held = held.take(shuffled_share(held.units, most / held.units.size, generator))
        units = held.units
        together = units.by_row(np.arange(units.count))
        if units.times is not None:
            together = units.times // round(units.time_count**0.5)
        return HeldOutShuffle(held, generator.permutation(units.size), together)

    def _stream(self, purpose: str, fit: PlannedFit, *more: int) -> np.random.Generator:
        position = fit.half, fit.perturbation, fit.resample, *more
        return stream(self.setup.spec.seed, purpose, *position)


class _DrawnUnits(NamedTuple):
    of_row: Ints
    """Each row's unit."""
    strata: Ints
    """Where each stratum of units begins, and then their number."""


class Sampler:
    """Draws one perturbation of one half of one table. A draw depends on its number alone."""

    def __init__(
        self, setup: StabilitySetup, table: int, half: int, perturbation: int, best: int = 0
    ) -> None:
        self._setup, self._best = setup, best
        self._position = half, perturbation
        self._given = setup.perturbations[perturbation]
        self._problem = setup.split_table(table).problem
        self._half = setup.split_table(table).halves[half]
        self._units = self._problem.units.take(self._half.train)

    def draw(self, number: int) -> TrainingSample:
        """Raises `FitError` if the model that new targets come from cannot be fitted."""
        if not isinstance(self._given, NoisePerturbation | ModelPerturbation):
            whole, (counts,) = self._unperturbed, self.counts(range(number, number + 1))
            return TrainingSample(whole.problem, whole.rows.repeat(counts))
        generator = stream(self._setup.spec.seed, "perturbation", *self._position, number)
        if isinstance(self._given, NoisePerturbation):
            return TrainingSample(self._with_noise(self._given, generator), self._half.train)
        target = self._problem.target.copy()
        target[self._half.train] = self._new_targets(generator)
        return TrainingSample(self._problem.with_target(target), self._half.train)

    def counts(self, numbers: range) -> Array:
        """(draws, rows): how many times each draw holds each of the half's rows."""
        if isinstance(self._given, NoisePerturbation | ModelPerturbation):
            return np.ones((len(numbers), self._units.size), dtype=np.uint8)
        return self._scheme.weights(numbers)[:, self._drawn.of_row]

    @cached_property
    def _unperturbed(self) -> TrainingSample:
        """The half alone is quicker to draw from, but a fit must know of the other half's gaps."""
        if self._problem.features.incomplete.any():
            return TrainingSample(self._problem, self._half.train)
        return TrainingSample(self._problem.take(self._half.train), np.arange(self._units.size))

    @cached_property
    def _drawn(self) -> _DrawnUnits:
        """Times, clusters, or else rows within their classes, which so keep their sizes."""
        units = self._units
        by_time = isinstance(self._given, BlockPerturbation) or units.groups is None
        whole = units.times if by_time and units.times is not None else units.groups
        if whole is not None:
            return _DrawnUnits(whole, np.array([0, whole.max() + 1]))
        strata = np.zeros(units.size, dtype=np.int64) if units.strata is None else units.strata
        places = np.argsort(np.argsort(strata, kind="stable"))
        return _DrawnUnits(places, np.cumulative_sum(np.bincount(strata), include_initial=True))

    @cached_property
    def _scheme(self) -> Scheme:
        given, strata = self._given, self._drawn.strata
        key = key_for(self._setup.spec.seed, "perturbation rows", *self._position)
        if isinstance(given, SubsamplePerturbation):
            sizes = np.diff(strata)
            kept = np.maximum(np.minimum(np.round(sizes * given.fraction), sizes - 1), 1)
            return Subsets(key, strata, kept.astype(np.int64))
        if isinstance(given, BlockPerturbation):
            method = "circular_block" if given.method == "blocks" else given.method
            return Blocks(key, strata, method, self.block_length)
        return Multinomial(key, strata)

    @cached_property
    def block_length(self) -> int:
        """As given; or the target's best, but at least the span over which its leads overlap."""
        assert isinstance(self._given, BlockPerturbation)
        units, times = self._units, self._drawn.of_row
        series = np.bincount(times, self._problem.target[self._half.train]) / np.bincount(times)
        best = best_block_length(series, stationary=self._given.method == "stationary")
        usual = min(max(best, units.gap), units.time_count // 2)
        return self._given.block_length or max(usual, 1)

    def _with_noise(
        self, noise: NoisePerturbation, generator: np.random.Generator
    ) -> LearningProblem:
        setup, problem, rows = self._setup, self._problem, self._half.train
        types = setup.table.schema
        named = {*(noise.columns or (name for name in setup.features if types[name].is_numeric()))}
        places = {name: place for place, name in enumerate(setup.features) if name in named}
        moved = np.ix_(np.fromiter(places.values(), np.int64), rows)
        columns, target = problem.features.columns.copy(), problem.target.copy()
        columns[moved] += noise.scale * _noise_like(columns[moved], generator)
        if setup.spec.target in named:
            target[rows] += noise.scale * _noise_like(target[None, rows], generator)[0]

        def blurred(rows: Ints) -> list[pl.Series]:
            return [pl.Series(name, columns[i, rows]).fill_nan(None) for name, i in places.items()]

        return replace(problem, features=problem.features.altered(columns, blurred), target=target)

    def _new_targets(self, generator: np.random.Generator) -> Array:
        fitted, residuals = self._best_fit
        size = self._units.size
        if fitted.probabilities is not None:
            passed = fitted.probabilities.cumsum(axis=0)[:-1] < generator.random(size)
            return np.asarray(passed.sum(axis=0))
        if self._given.method == "residual":
            errors = generator.choice(residuals - residuals.mean(), size)
        else:
            errors = generator.normal(0, residuals.std(), size)
        return np.asarray(fitted.values + errors)

    @cached_property
    def _best_fit(self) -> tuple[Prediction, Floats]:
        """The best model's fit, and its held-out residuals, which overfitting does not shrink."""
        setup, problem, half = self._setup, self._problem, self._half
        best, sample = [setup.candidates[self._best]], TrainingSample(problem, half.train)
        model = fit_jointly(sample, best, setup.preparations[0], setup.spec.seed)
        held_out = model.predict(problem.features.take(half.screen))[0].values
        fitted = model.predict(problem.features.take(half.train))[0]
        return fitted, problem.target[half.screen] - held_out


def _noise_like(columns: Floats, generator: np.random.Generator) -> Floats:
    """Normal draws with each column's own standard deviation."""
    return generator.normal(size=columns.shape) * spread.deviation(columns, 1)[:, None]
