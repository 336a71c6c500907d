"""What all of a job's fits share: the problem, the candidates and the null tables."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import polars as pl

from restrap.core.arrays import Ints
from restrap.core.models.candidates import Candidate
from restrap.core.models.design import Recipe
from restrap.core.models.problem import Features, Problem
from restrap.core.stability import nulls
from restrap.core.stability.panels import Sample, lasso_of
from restrap.core.streams import stream
from restrap.kinds.common.specs import listed
from restrap.kinds.modelling.features import read_features
from restrap.kinds.modelling.models import ModelSpec, candidates_of
from restrap.kinds.stability.layout import Half, Layout, halves_of, reach_of
from restrap.kinds.stability.paths import with_paths
from restrap.kinds.stability.spec import StabilitySpec
from restrap.kinds.stability.variants import named_preparations
from restrap.tables.columns import codes, select

REAL = 0


@dataclass(frozen=True)
class World:
    """The real table, or one rearranged to obey the null."""

    problem: Problem
    halves: list[Half]


class Study:
    def __init__(self, spec: StabilitySpec, table: pl.DataFrame) -> None:
        assert spec.features
        assert spec.metric
        assert spec.perturbations
        self.spec, self.table = spec, table
        self.features, self.metric = spec.features, spec.metric
        self.perturbations = spec.perturbations
        self.variants = named_preparations(spec.variants)
        self.preparations = list(self.variants.values())
        self.layout = Layout.of(spec, table)
        self._latest: tuple[int, World] | None = None

    @cached_property
    def unlabelled(self) -> Ints:
        """The rows with no target that get predictions."""
        missing = np.flatnonzero(self.table.get_column(self.spec.target).is_null().to_numpy())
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
    def problem(self) -> Problem:
        """Its features go on past its targets, with the unlabelled rows, which no half holds."""
        features, target = read_features(self.feature_table, self.features), self.layout.target
        classes = len(target.classes)
        return Problem(features, target.values, self.layout.units, classes, target.positive)

    @cached_property
    def candidates(self) -> list[Candidate]:
        largest = cache(self._largest_penalty)
        return self._expanded(with_paths(self.spec.models, lambda each: largest(Recipe.of(each))))

    def world(self, number: int) -> World:
        """The real table is number 0. Fits come table by table, so only the latest is kept."""
        if self._latest is None or self._latest[0] != number:
            problem = self.problem if number == REAL else self._under_null(number)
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
        metrics = [self.metric, "brier"] if probable else [self.metric]
        found = candidates_of(models, classify=classify, metrics=metrics)
        return [_without_inner_holdout(each) for each in found]

    def _largest_penalty(self, recipe: Recipe) -> float:
        """One path serves both halves, so it starts where the lasso is empty on either."""
        halves = halves_of(self.problem.units, self.spec.seed, screen_apart=False)
        return max(
            lasso_of(Sample(self.problem, half.train), recipe, preparation)[1].largest_penalty
            for half in halves
            for preparation in self.preparations
        )

    @cached_property
    def shuffled_features(self) -> Ints:
        """The features that the null moves. There are none if it moves the target."""
        moved = set(listed(self.spec.null.shuffle if self.spec.null else None))
        return np.flatnonzero([name in moved for name in self.features])

    def _under_null(self, number: int) -> Problem:
        problem, moved = self.problem, self.shuffled_features
        donors = self._donors(stream(self.spec.seed, "null", number))
        if moved.size == 0:
            return problem.with_target(problem.target[donors])
        columns = problem.features.columns.copy()
        columns[moved, : donors.size] = columns[np.ix_(moved, donors)]
        return replace(problem, features=Features(columns, problem.features.levels))

    def _donors(self, generator: np.random.Generator) -> Ints:
        units, null = self.layout.units, self.spec.null
        if units.times is not None:
            # A shorter shift could line the target up with one of its own lags.
            reach = reach_of(self.spec)
            return nulls.shifted(units.times, reach.back + reach.ahead + 1, generator)
        if units.groups is not None:
            return nulls.traded(units.groups, generator)
        if null is None or null.strata is None:
            return generator.permutation(units.size)
        return nulls.shuffled(codes(self.layout.used.table.get_column(null.strata))[0], generator)


def _without_inner_holdout(candidate: Candidate) -> Candidate:
    """Past 10,000 rows, boosting would stop early by a random holdout that splits up copies."""
    if candidate.type != "gradient_boosting":
        return candidate
    options = tuple(map(_without_inner_holdout, candidate.options))
    return replace(candidate, params={**candidate.params, "early_stopping": False}, options=options)
