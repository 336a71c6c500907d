"""What all of a job's fits share: the real table and the null ones, and the candidates."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
import polars as pl

from restrap.analysis.chunks import Analysis
from restrap.analysis.modelling.dataset import problem_of
from restrap.analysis.modelling.metrics import ScoredTable, on_table
from restrap.analysis.modelling.models import candidates_of
from restrap.analysis.specs import listed
from restrap.core.arrays import Ints
from restrap.core.models.learner import Candidate
from restrap.core.models.preparation import Recipe
from restrap.core.models.problem import LearningProblem
from restrap.core.stability.joint_fits import TrainingSample, lasso_of
from restrap.core.stability.scales import LogScale, TargetScale
from restrap.core.validation.no_signal import rotated_in_time, shuffled, swapped_by_group
from restrap.kinds.stability.candidates import in_variant, with_paths
from restrap.kinds.stability.fields import ModelDrawn
from restrap.kinds.stability.shared_measures import shared_measures
from restrap.kinds.stability.spec import StabilitySpec
from restrap.kinds.stability.splitting import ArrangedRows, Half, halves_of
from restrap.kinds.stability.variants import Variant, named_variants
from restrap.tables.columns import codes, select, unnamed
from restrap.tables.outline import Outline

REAL = 0  # The real table's number. Null tables count from 1.


@dataclass(frozen=True)
class SplitTable:
    """The real table, or one rearranged to obey the null, with its two splits."""

    problem: LearningProblem
    halves: list[Half]


class NullTables:
    """Rearranges the table to obey the null of the PCS test."""

    def __init__(self, spec: StabilitySpec, rows: ArrangedRows, problem: LearningProblem) -> None:
        assert spec.null
        self._spec, self._null, self._rows, self._problem = spec, spec.null, rows, problem
        self._units = rows.units

    @cached_property
    def tested(self) -> Ints:
        """The features that the null makes independent of the target."""
        named = set(listed(self._null.shuffle))
        every = self._spec.target in named
        return np.flatnonzero([every or name in named for name in self._spec.features or ()])

    def table(self, number: int) -> LearningProblem:
        problem, donors = self._problem, self._donors(range(number, number + 1))
        if self._moves_target:
            return problem.with_target(problem.target[donors])
        features, columns = problem.features, problem.features.columns.copy()
        # Rows with no target come last, and keep their own values.
        donors = np.append(donors, np.arange(donors.size, columns.shape[1]))
        columns[self.tested] = columns[np.ix_(self.tested, donors)]

        def moved(rows: Ints) -> list[pl.Series]:
            donated = features.take(donors[rows]).as_given()
            return [donated.to_series(place) for place in self.tested.tolist()]

        return replace(problem, features=features.altered(columns, moved))

    @property
    def _moves_target(self) -> bool:
        """Whether the target moves. In time it stays, or calm spells would look like signal."""
        return self._spec.target in listed(self._null.shuffle) and self._units.times is None

    def _donors(self, numbers: range) -> Ints:
        """For each row, the row whose values it takes."""
        units, seed, rows = self._units, self._spec.seed, np.arange(self._units.size)
        if units.times is not None:
            reach = self._spec.reach
            slid = rotated_in_time(rows, numbers, seed, units.times, reach.back + reach.ahead)
            return np.argsort(slid[0])
        if units.groups is not None:
            sources = rows if self._firsts is None else self._firsts
            return swapped_by_group(sources, numbers, seed, units.groups).ravel()
        return shuffled(rows, numbers, seed, self._strata).ravel()

    @cached_property
    def _firsts(self) -> Ints | None:
        """Each row's cluster's first row, if what moves never varies within a cluster."""
        groups, problem = self._units.groups, self._problem
        assert groups is not None
        firsts = np.unique(groups, return_index=True)[1][groups]
        moving = problem.target if self._moves_target else problem.features.columns[self.tested]
        uniform = np.array_equal(moving[..., firsts], moving[..., : groups.size], equal_nan=True)
        return firsts if uniform else None

    @cached_property
    def _strata(self) -> Ints | None:
        name = self._null.strata
        return None if name is None else codes(self._rows.used.table.get_column(name))[0]


class StabilitySetup:
    """What a checked spec means on its table: the rows, candidates, variants and halves."""

    def __init__(self, analysis: Analysis[StabilitySpec, Any, Any]) -> None:
        spec, table = analysis.spec, analysis.table
        assert spec.features
        assert spec.metric
        assert spec.perturbations
        self.spec, self.table, self.outline = spec, table, Outline.of(table)
        self.features = spec.features
        self.perturbations = spec.perturbations
        named = named_variants(spec.variants)
        self.variant_names, self.variants = list(named), list(named.values())
        self.rows = ArrangedRows.of(spec, self.outline)
        self.scored_table = ScoredTable(self.outline, self.rows.used.places, self.rows.target)
        self.metric, *self.statistics = (
            on_table(each, lambda: self.scored_table, weighted=False)
            for each in (*spec.metrics, *spec.statistics)
        )
        # The problem's rows are the used ones, and then any with no target that get predictions.
        missing = np.flatnonzero(unnamed(table, spec.target).is_null().to_numpy())
        unlabelled = missing[: spec.points if spec.track == "predictions" else 0]
        places = np.concatenate([self.rows.used.places, unlabelled])
        self.original_rows = analysis.outline.original_rows(places)
        self.feature_table = self.rows.used.table
        if unlabelled.size:
            self.feature_table = select(table, self.features)[places]
        # Fits come table by table, so only the latest is kept.
        self.split_table = lru_cache(1)(self._split_table)

    @cached_property
    def problem(self) -> LearningProblem:
        """The real table."""
        found = problem_of(self.feature_table, self.features, self.rows.target, self.rows.units)
        return found.scored_by([self.metric, *self.statistics])

    @cached_property
    def shared_features(self) -> list[int]:
        names = shared_measures(self.rows.used.table, self.features, listed(self.spec.cluster))
        return [self._places[name] for name in names]

    @cached_property
    def candidates(self) -> list[Candidate]:
        largest = cache(self._largest_penalty)
        models = with_paths(self.spec.models, lambda each: largest(each.recipe))
        drawn = any(isinstance(each, ModelDrawn) for each in self.perturbations)
        classify = self.spec.task == "classification"
        probable = classify and (drawn or self.spec.track == "predictions")
        metrics = [self.metric, *self.statistics]
        return candidates_of(
            models, classify=classify, metrics=metrics, features=self.features, probable=probable
        )

    def candidates_in(self, variant: Variant, places: Iterable[int]) -> list[Candidate]:
        columns = [self._places[name] for name in variant.features or ()]
        log = variant.target == "log"
        return [in_variant(self.candidates[place], columns, log=log) for place in places]

    def scale(self, variant: Variant) -> TargetScale:
        return self._log_scale if variant.target == "log" else TargetScale()

    @cached_property
    def _log_scale(self) -> LogScale:
        """The log scale. It is put in the target's units only if the plain target is tried too."""
        mixed = any(each.target == "none" for each in self.variants)
        return LogScale(float(self.rows.target.values.mean()) if mixed else 1.0)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.features)}

    @cached_property
    def null_tables(self) -> NullTables:
        return NullTables(self.spec, self.rows, self.problem)

    def _split_table(self, number: int) -> SplitTable:
        spec, count = self.spec, len(self.candidates)
        problem = self.problem if number == REAL else self.null_tables.table(number)
        # A score would flatter the models if it came from the rows that chose them.
        most = 1 if spec.keep == "within_one_se" else spec.most_kept or count
        chooses = spec.threshold is not None or count > most
        apart = spec.tracked in ("score", "statistic") and chooses
        return SplitTable(problem, halves_of(problem.units, spec.seed, screen_apart=apart))

    def _largest_penalty(self, recipe: Recipe) -> float:
        """Where the path of penalties starts: where the lasso is empty on both halves."""
        halves = halves_of(self.problem.units, self.spec.seed, screen_apart=False)
        ways = dict.fromkeys((each.target, each.preparation) for each in self.variants)
        lassos = (
            lasso_of(TrainingSample(problem, half.train), recipe, preparation)
            for target, preparation in ways
            for problem in [self.scale(Variant(preparation, target)).problem(self.problem)]
            for half in halves
        )
        return max(lasso.largest_penalty for _, lasso in lassos)
