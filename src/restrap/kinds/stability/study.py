"""What all of a job's fits share: the problem, the candidates and the null tables."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import polars as pl

from restrap.analysis.modelling.dataset import read_features
from restrap.analysis.modelling.models import ModelSpec, candidates_of
from restrap.core.aggregates.catalog import metric_named
from restrap.core.aggregates.metrics import brier
from restrap.core.arrays import Ints
from restrap.core.models.learner import Candidate
from restrap.core.models.preparation import Recipe
from restrap.core.models.problem import LearningProblem
from restrap.core.stability.panels import Sample, lasso_of
from restrap.kinds.stability.layout import Half, Layout, halves_of
from restrap.kinds.stability.null_tables import NullTables
from restrap.kinds.stability.paths import with_paths
from restrap.kinds.stability.spec import StabilitySpec
from restrap.kinds.stability.variants import named_preparations
from restrap.tables.columns import select, unnamed
from restrap.tables.outline import Outline

REAL = 0


@dataclass(frozen=True)
class World:
    """The real table, or one rearranged to obey the null."""

    problem: LearningProblem
    halves: list[Half]


class Study:
    def __init__(self, spec: StabilitySpec, table: pl.DataFrame) -> None:
        assert spec.features
        assert spec.metric
        assert spec.perturbations
        self.spec, self.table, self.outline = spec, table, Outline.of(table)
        self.features, self.metric = spec.features, metric_named(spec.metric)
        self.perturbations = spec.perturbations
        self.variants = named_preparations(spec.variants)
        self.preparations = list(self.variants.values())
        self.layout = Layout.of(spec, self.outline)
        self._latest: tuple[int, World] | None = None

    @cached_property
    def unlabelled(self) -> Ints:
        """The rows with no target that get predictions."""
        missing = np.flatnonzero(unnamed(self.table, self.spec.target).is_null().to_numpy())
        return missing[: self.spec.points if self.spec.track == "predictions" else 0]

    @cached_property
    def places(self) -> Ints:
        """Where each row of the problem's features stands in the prepared table."""
        return np.concatenate([self.layout.used.places, self.unlabelled])

    @cached_property
    def feature_table(self) -> pl.DataFrame:
        if self.unlabelled.size == 0:
            return self.layout.used.table
        return select(self.table, self.features)[self.places]

    @cached_property
    def problem(self) -> LearningProblem:
        """Its features go on past its targets, with the unlabelled rows, which no half holds."""
        features, target = read_features(self.feature_table, self.features), self.layout.target
        classes = len(target.classes)
        return LearningProblem(features, target.values, self.layout.units, classes, target.positive)

    @cached_property
    def candidates(self) -> list[Candidate]:
        largest = cache(self._largest_penalty)
        return self._expanded(with_paths(self.spec.models, lambda each: largest(each.recipe)))

    @cached_property
    def null_tables(self) -> NullTables:
        return NullTables(self.spec, self.layout, self.problem)

    def world(self, number: int) -> World:
        """The real table is number 0. Fits come table by table, so only the latest is kept."""
        if self._latest is None or self._latest[0] != number:
            problem = self.problem if number == REAL else self.null_tables.table(number)
            halves = halves_of(problem.units, self.spec.seed, screen_apart=self._screens_apart)
            self._latest = number, World(problem, halves)
        return self._latest[1]

    @cached_property
    def _screens_apart(self) -> bool:
        """A score would flatter the models if it came from the rows that chose them."""
        if self.spec.track != "score":
            return False
        count = len(self._expanded(with_paths(self.spec.models, lambda _: 1.0)))
        return self.spec.threshold is not None or count > (self.spec.keep or count)

    def _expanded(self, models: list[ModelSpec]) -> list[Candidate]:
        drawn = any(each.method == "parametric" for each in self.perturbations)
        classify = self.spec.task == "classification"
        # An SVM calibrates its probabilities only if some metric reads them.
        probable = classify and (drawn or self.spec.track == "predictions")
        metrics = [self.metric, brier] if probable else [self.metric]
        return candidates_of(models, classify=classify, metrics=metrics)

    def _largest_penalty(self, recipe: Recipe) -> float:
        """One path serves both halves, so it starts where the lasso is empty on either."""
        halves = halves_of(self.problem.units, self.spec.seed, screen_apart=False)
        return max(
            lasso_of(Sample(self.problem, half.train), recipe, preparation)[1].largest_penalty
            for half in halves
            for preparation in self.preparations
        )
