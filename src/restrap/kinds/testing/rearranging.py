"""Runs a test that rearranges a table: a permutation test, or a pooled bootstrap."""

import math
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from restrap.core.arrays import Floats
from restrap.core.draws.bits import key_for
from restrap.core.reducers.reducer import Reducer
from restrap.errors import InputError
from restrap.formula.values import unseen_values
from restrap.kinds.common.work import spans
from restrap.kinds.resampling.sample import Sample
from restrap.kinds.testing.nulls import null_for
from restrap.kinds.testing.p_values import NullDistribution
from restrap.kinds.testing.rearrangement import Rearrangement
from restrap.kinds.testing.ties import (
    Jittered,
    rounding_in_data,
    rounding_in_steps,
    rounding_in_sums,
    without_blow_ups,
)

_JITTERED_REPLICATES = 16
_INSPECTED_REPLICATES = 1000


class RearrangingTest:
    def __init__(self, plan: Rearrangement, seed: int, resamples: int) -> None:
        self._plan = plan
        self._key = key_for(seed, "rearrangement")
        self._count = resamples if plan.ways is None else math.prod(plan.ways.tolist())
        sample = plan.sample
        self._quantity = plan.pick(sample.statistics)
        with np.errstate(all="ignore"):
            self._known = Reducer([self._quantity], sample.table.height, None, sample.frequency).own
        self._observed = self._quantity.value(self._known).item()
        if not math.isfinite(self._observed):
            _refuse_undefined(sample)
        self._null = null_for(plan, self._key)

    def chunks(self) -> list[range]:
        return spans(self._count, self._null.seconds_per_replicate(), least=8)

    def run(self, replicates: range) -> Floats:
        return self._null.values(replicates)

    def distribution(self, parts: Sequence[Floats]) -> NullDistribution:
        values = np.concatenate(parts)
        exact = self._plan.ways is not None
        return NullDistribution(self._observed, values, self._tolerance(values), exact)

    def _tolerance(self, values: Floats) -> float:
        some = range(min(_JITTERED_REPLICATES, self._count))
        jittered = null_for(self._plan.using(Jittered(self._plan.sample.formulas)), self._key)
        inspected = np.concatenate([self._null.values(some), values[:_INSPECTED_REPLICATES]])
        plain, first = np.split(without_blow_ups(inspected, self._observed), [len(some)])
        return (
            rounding_in_data(plain, jittered.values(some))
            + rounding_in_steps(self._quantity, self._known)
            + rounding_in_sums(first)
        )


def _refuse_undefined(sample: Sample) -> NoReturn:
    sample.formulas.check_magnitudes(sample.arguments)
    problem = (
        "it is undefined on these rows, since it divides by zero: a column has no variation, or a "
        "group has too few rows."
    )
    typos = unseen_values(sample.formulas.formulas[0], sample.table)
    raise InputError(" ".join([problem, *typos]), field="statistic")
