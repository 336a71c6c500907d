"""Runs a test that rearranges a table: a permutation test, or a pooled bootstrap."""

import math
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
import polars as pl

from restrap.analysis.chunks import spans
from restrap.analysis.resampling.design import CompleteCases
from restrap.analysis.resampling.sample import Sample, unit_order
from restrap.analysis.testing.dependence import WholeTable
from restrap.analysis.testing.intervals import IntervalCheck
from restrap.analysis.testing.models import HypothesisSpec
from restrap.analysis.testing.nulls import null_for
from restrap.analysis.testing.p_values import NullDistribution, Safeguard
from restrap.analysis.testing.rearrangement import Rearrangement
from restrap.analysis.testing.safeguards import safeguards_for
from restrap.analysis.testing.ties import (
    Jittered,
    rounding_in_data,
    rounding_in_steps,
    rounding_in_sums,
    without_blow_ups,
)
from restrap.core.arrays import Floats, Ints
from restrap.core.draws.bits import key_for
from restrap.errors import InputError
from restrap.formula.values import unseen_values

_SUGGESTIVE = 0.1  # A larger p claims nothing, so it needs no safeguard.
_JITTERED_REPLICATES = 16
_INSPECTED_REPLICATES = 1000


class RearrangingTest:
    def __init__(
        self,
        spec: HypothesisSpec[Any],
        table: pl.DataFrame,
        usable: CompleteCases,
        plan: Rearrangement,
    ) -> None:
        self.usable, self._spec, self._table, self._plan = usable, spec, table, plan
        sides = 1 if spec.alternative in ("less", "greater") else 2
        self.guarded_up_to = max(_SUGGESTIVE, 1 - spec.confidence + 1e-12) / sides
        self._key = key_for(spec.seed, "rearrangement")
        self._count = spec.resamples if plan.ways is None else math.prod(plan.ways.tolist())
        (self._quantity,) = plan.reducer.quantities
        with np.errstate(all="ignore"):
            self._known = plan.reducer.own
        self._observed = self._quantity.value(self._known).item()
        if not math.isfinite(self._observed):
            _refuse_undefined(plan.sample)
        self._null = null_for(plan, self._key)

    def chunks(self) -> list[range]:
        return spans(self._count, self._null.seconds_per_replicate(), least=8)

    def run(self, replicates: range) -> Floats:
        return self._null.values(replicates)

    def distribution(self, values: Floats) -> NullDistribution:
        exact = self._plan.ways is not None
        return NullDistribution(self._observed, values, self._tolerance(values), exact)

    def safeguards(self, centre: float) -> Iterator[Safeguard | IntervalCheck]:
        def rows() -> Ints:
            order = unit_order(self.usable.table, self._spec.design())[0]
            return self.usable.rows if order is None else self.usable.rows[order]

        whole = WholeTable(self._spec, self._table, self.usable.table.columns, rows)
        return safeguards_for(self._plan, centre, whole)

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
