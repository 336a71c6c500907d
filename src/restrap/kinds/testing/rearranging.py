"""Runs a test that rearranges a table: a permutation test, or a pooled bootstrap."""

import math
from collections.abc import Sequence

import numpy as np

from restrap.core.arrays import Floats
from restrap.core.draws.bits import key_for
from restrap.core.reducers.reducer import Reducer
from restrap.errors import InputError
from restrap.kinds.common.work import spans
from restrap.kinds.testing.nulls import null_for
from restrap.kinds.testing.p_values import NullDistribution
from restrap.kinds.testing.rearrangement import Rearrangement
from restrap.kinds.testing.ties import (
    Jittered,
    rounding_in_data,
    rounding_in_steps,
    rounding_in_sums,
)

_JITTERED_REPLICATES = 16


class RearrangingTest:
    def __init__(self, plan: Rearrangement, seed: int, resamples: int) -> None:
        self._plan = plan
        self._key = key_for(seed, "rearrangement")
        self._null = null_for(plan, self._key)
        self._count = resamples if plan.ways is None else math.prod(plan.ways.tolist())
        sample = plan.sample
        self._quantity = plan.pick(sample.statistics)
        self._known = Reducer([self._quantity], sample.table.height, None, sample.frequency).own
        self._observed = self._quantity.value(self._known).item()
        if not math.isfinite(self._observed):
            raise InputError(
                "it is undefined on these rows, since it divides by zero: a column has no "
                "variation, or a group has too few rows.",
                field="statistic",
            )

    def chunks(self) -> list[range]:
        return spans(self._count, self._null.seconds_per_replicate(), least=8)

    def run(self, replicates: range) -> Floats:
        return self._null.values(replicates)

    def distribution(self, parts: Sequence[Floats]) -> NullDistribution:
        values, sample = np.concatenate(parts), self._plan.sample
        some = range(min(_JITTERED_REPLICATES, self._count))
        jittered = null_for(self._plan.using(Jittered(sample.formulas, sample.table)), self._key)
        tolerance = (
            rounding_in_data(self._null.values(some), jittered.values(some))
            + rounding_in_steps(self._quantity, self._known)
            + rounding_in_sums(values)
        )
        return NullDistribution(self._observed, values, tolerance, self._plan.ways is not None)
