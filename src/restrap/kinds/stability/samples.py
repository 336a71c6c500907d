"""Draws perturbed training data from one half."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from restrap.core.arrays import Array, Floats, Ints
from restrap.core.draws.bits import key_for
from restrap.core.draws.blocks import Blocks
from restrap.core.draws.multinomial import Multinomial
from restrap.core.draws.scheme import Scheme
from restrap.core.draws.subsets import Subsets
from restrap.core.models.problem import Features, LearningProblem, Prediction
from restrap.core.resampling.dependence import best_block_length
from restrap.core.stability import spread
from restrap.core.stability.panels import Sample, fit_panel
from restrap.core.streams import stream
from restrap.kinds.stability.layout import count_times
from restrap.kinds.stability.perturbations import (
    BlockPerturbation,
    ModelPerturbation,
    NoisePerturbation,
    SubsamplePerturbation,
)
from restrap.kinds.stability.study import Study


class Sampler:
    """One perturbation of one half of one table. A draw depends on its number alone."""

    def __init__(self, study: Study, world: int, half: int, perturbation: int, best: int) -> None:
        self._study, self._best = study, best
        self._position = half, perturbation
        self._given = study.perturbations[perturbation]
        self._problem = study.world(world).problem
        self._half = study.world(world).halves[half]
        self._units = self._problem.units.take(self._half.train)

    def draw(self, number: int) -> Sample:
        """Raises `FitError` if the model that new targets come from cannot be fitted."""
        if not isinstance(self._given, NoisePerturbation | ModelPerturbation):
            whole = self._undrawn
            return Sample(
                whole.problem, whole.rows.repeat(self.counts(range(number, number + 1))[0])
            )
        generator = stream(self._study.spec.seed, "perturbation", *self._position, number)
        if isinstance(self._given, NoisePerturbation):
            return Sample(self._blurred(self._given, generator), self._half.train)
        target = self._problem.target.copy()
        target[self._half.train] = self._new_targets(generator)
        return Sample(self._problem.with_target(target), self._half.train)

    def counts(self, numbers: range) -> Array:
        """How many times each draw holds each of the half's rows."""
        if isinstance(self._given, NoisePerturbation | ModelPerturbation):
            return np.ones((len(numbers), self._units.size), dtype=np.uint8)
        return self._scheme.weights(numbers)[:, self._arranged[0]]

    @cached_property
    def _undrawn(self) -> Sample:
        """The half alone is quicker to draw from, but a fit must know of the other half's gaps."""
        if self._problem.features.incomplete.any():
            return Sample(self._problem, self._half.train)
        return Sample(self._problem.take(self._half.train), np.arange(self._units.size))

    @cached_property
    def _arranged(self) -> tuple[Ints, Ints]:
        """Each row's unit, and where each stratum of units begins. Classes keep their sizes."""
        units = self._units
        by_time = isinstance(self._given, BlockPerturbation) or units.groups is None
        whole = units.times if by_time and units.times is not None else units.groups
        if whole is not None:
            return whole, np.array([0, whole.max() + 1])
        strata = np.zeros(units.size, dtype=np.int64) if units.strata is None else units.strata
        places = np.argsort(np.argsort(strata, kind="stable"))
        return places, np.cumulative_sum(np.bincount(strata), include_initial=True)

    @cached_property
    def _scheme(self) -> Scheme:
        given, strata = self._given, self._arranged[1]
        key = key_for(self._study.spec.seed, "perturbation rows", *self._position)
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
        units, times = self._units, self._arranged[0]
        series = np.bincount(times, self._problem.target[self._half.train]) / np.bincount(times)
        best = best_block_length(series, stationary=self._given.method == "stationary")
        return self._given.block_length or max(
            min(max(best, units.gap), count_times(units) // 2), 1
        )

    def _blurred(self, noise: NoisePerturbation, generator: np.random.Generator) -> LearningProblem:
        study, problem, rows = self._study, self._problem, self._half.train
        types = study.table.schema
        named = {*(noise.columns or (name for name in study.features if types[name].is_numeric()))}
        moved = np.ix_(np.flatnonzero([name in named for name in study.features]), rows)
        columns, target = problem.features.columns.copy(), problem.target.copy()
        columns[moved] += noise.scale * _noise_like(columns[moved], generator)
        if study.spec.target in named:
            target[rows] += noise.scale * _noise_like(target[None, rows], generator)[0]
        return replace(problem, features=Features(columns, problem.features.levels), target=target)

    def _new_targets(self, generator: np.random.Generator) -> Array:
        fitted, residuals = self._truth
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
    def _truth(self) -> tuple[Prediction, Floats]:
        """The best model's fit, and its held-out residuals, which overfitting does not shrink."""
        study, problem, half = self._study, self._problem, self._half
        best, sample = [study.candidates[self._best]], Sample(problem, half.train)
        panel = fit_panel(sample, best, study.preparations[0], study.spec.seed)
        held_out = panel.predict(problem.features.take(half.screen))[0].values
        fitted = panel.predict(problem.features.take(half.train))[0]
        return fitted, problem.target[half.screen] - held_out


def _noise_like(columns: Floats, generator: np.random.Generator) -> Floats:
    """Normal draws with each column's own standard deviation."""
    return generator.normal(size=columns.shape) * spread.deviation(columns, 1)[:, None]
