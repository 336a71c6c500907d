"""Rearranges a table to obey the null of a PCS test."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from restrap.analysis.specs import listed
from restrap.core.arrays import Ints
from restrap.core.models.problem import Features, LearningProblem
from restrap.core.validation.no_signal import rotated_in_time, shuffled, swapped_by_group
from restrap.kinds.stability.layout import Layout, reach_of
from restrap.kinds.stability.spec import StabilitySpec
from restrap.tables.columns import codes


class NullTables:
    def __init__(self, spec: StabilitySpec, layout: Layout, problem: LearningProblem) -> None:
        assert spec.null
        self._spec, self._null, self._layout, self._problem = spec, spec.null, layout, problem
        self._units = layout.units

    @cached_property
    def tested(self) -> Ints:
        """The features that the null cuts loose from the target."""
        named = set(listed(self._null.shuffle))
        every = self._spec.target in named
        return np.flatnonzero([every or name in named for name in self._spec.features or ()])

    def table(self, number: int) -> LearningProblem:
        problem, donors = self._problem, self._donors(range(number, number + 1))
        if self._moves_target:
            return problem.with_target(problem.target[donors])
        columns = problem.features.columns.copy()
        columns[self.tested, : donors.size] = columns[np.ix_(self.tested, donors)]
        return replace(problem, features=Features(columns, problem.features.levels))

    @property
    def _moves_target(self) -> bool:
        """In time it is the features that move, or a calm held-out period would pass for signal."""
        return self._spec.target in listed(self._null.shuffle) and self._units.times is None

    def _donors(self, numbers: range) -> Ints:
        """For each row, the row whose values it takes."""
        units, seed, rows = self._units, self._spec.seed, np.arange(self._units.size)
        if units.times is not None:
            reach = reach_of(self._spec)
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
        return None if name is None else codes(self._layout.used.table.get_column(name))[0]
