"""Runs a test that rearranges a table: a permutation test, or a pooled bootstrap."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

import numpy as np
import polars as pl

from restrap.analysis.chunks import spans
from restrap.analysis.resampling.design import CompleteCases
from restrap.analysis.resampling.sample import Sample, sorted_rows
from restrap.analysis.testing.analysis import NullDistribution
from restrap.analysis.testing.rearrangement import Rearrangement
from restrap.analysis.testing.safeguards import DependenceSearch, IntervalCheck, Safeguard
from restrap.analysis.testing.samplers import sampler_for
from restrap.analysis.testing.specs import HypothesisSpec
from restrap.analysis.testing.studentizing import safeguards_for
from restrap.core.aggregates.quantity import Quantity, Values
from restrap.core.arrays import Floats
from restrap.core.draws.bits import key_for
from restrap.errors import InputError
from restrap.formula.arguments import Arguments
from restrap.formula.statistics import Formulas
from restrap.formula.syntax import COMPARISONS, AstNode, Call, columns_in, walk
from restrap.formula.values import unseen_values
from restrap.tables.columns import unnamed

_SUGGESTIVE = 0.1  # A larger p claims nothing, so it needs no safeguard.
_JITTERED_REPLICATES = 16
_INSPECTED_REPLICATES = 1000

_EPSILON = float(np.finfo(float).eps)
_BLOW_UP = 1e6
_MAGNIFICATION = 256  # So that the jitter stands clear of the rounding that it measures.


class RearrangingTest:
    """A test whose null distribution comes from the rearrangements in `plan`."""

    def __init__(
        self, spec: HypothesisSpec[Any], usable: CompleteCases, plan: Rearrangement
    ) -> None:
        self.usable, self._spec, self._plan = usable, spec, plan
        sides = 1 if spec.alternative in ("less", "greater") else 2
        self.guarded_up_to = max(_SUGGESTIVE, 1 - spec.confidence + 1e-12) / sides
        self._count = spec.resamples if plan.ways is None else math.prod(plan.ways.tolist())
        (self._quantity,) = plan.reducer.quantities
        with np.errstate(all="ignore"):
            self._known = plan.reducer.observed
        self._observed = self._quantity.value(self._known).item()
        if not math.isfinite(self._observed):
            _refuse_undefined(plan.sample)
        self._sampler = sampler_for(plan, key_for(spec.seed, "rearrangement"))

    def chunks(self) -> list[range]:
        return spans(self._count, self._sampler.seconds_per_replicate(), least=8)

    def run(self, replicates: range) -> Floats:
        return self._sampler.values(replicates)

    def distribution(self, values: Floats) -> NullDistribution:
        exact = self._plan.ways is not None
        return NullDistribution(self._observed, values, self._tolerance(values), exact)

    def safeguards(self, centre: float) -> Iterator[Safeguard | IntervalCheck]:
        usable, used = self.usable, self.usable.table.columns
        spec, arm = self._spec, None if self._plan.swap else self._plan.levels.name
        search = DependenceSearch(spec, usable.whole, used, lambda: sorted_rows(usable), arm)
        return safeguards_for(self._plan, centre, search)

    def _tolerance(self, values: Floats) -> float:
        """How far apart two values of the statistic can be through rounding alone.

        100.1 + 100.4 and 100.2 + 100.3 differ as floats, by an amount that grows with the data's
        offset and not with the statistic. So no fixed tolerance will do, and this measures one.
        """
        some = range(min(_JITTERED_REPLICATES, self._count))
        jittered = self._sampler.using(_Jittered(self._plan.sample.formulas))
        inspected = np.concatenate([self._sampler.values(some), values[:_INSPECTED_REPLICATES]])
        plain, first = np.split(_without_blow_ups(inspected, self._observed), [len(some)])
        return (
            _rounding_in_data(plain, jittered.values(some))
            + _rounding_in_steps(self._quantity, self._known)
            + _rounding_in_sums(first)
        )


def _refuse_undefined(sample: Sample) -> NoReturn:
    sample.formulas.check_magnitudes(sample.arguments)
    problem = (
        "it is undefined on these rows, since it divides by zero: a column has no variation, or a "
        "group has too few rows."
    )
    typos = unseen_values(sample.formulas.formulas[0], sample.table)
    raise InputError(" ".join([problem, *typos]), field="statistic")


class _Jittered(Formulas):
    """The same formulas, with each measurement moved by a magnified rounding error.

    Equal values move alike, and conditions see the values unmoved, so ranks and groups are kept.
    """

    def __init__(self, formulas: Formulas) -> None:
        super().__init__(formulas.formulas, formulas.types)
        uses = [use for call in self.calls.values() for use in (*call.arguments, (call.where, ""))]
        discrete = {node for node, takes in uses if takes not in ("numbers", "predictors")}
        self._measured = set(self.row_expressions) - discrete

    def arguments(self, table: pl.DataFrame) -> Arguments:
        """Unchecked, since the jitter may push a value just out of its range."""
        return Arguments(table.height, self.evaluate(table, self.row_expressions))

    def evaluate(self, table: pl.DataFrame, nodes: Iterable[AstNode]) -> dict[AstNode, pl.Series]:
        names = {name for node in self._measured for name in columns_in(node)}
        moved = table.with_columns(_jitter(unnamed(table, name)).alias(name) for name in names)
        series = super().evaluate(table, nodes)
        for node in self._measured.intersection(series):
            tests = (isinstance(n, Call) and n.name in (*COMPARISONS, "in") for n in walk(node))
            if any(tests):
                series[node] = _jitter(series[node])
            else:
                series |= super().evaluate(moved, [node])
        return series


def _without_blow_ups(values: Floats, observed: float) -> Floats:
    """NaN for values so far out that they divide by a rounding error, and say nothing of ties."""
    sizes = np.abs(values)
    finite = sizes[np.isfinite(sizes)]
    usual = max(abs(observed), np.quantile(finite, 0.75) if finite.size else 0.0)
    return np.where(sizes <= _BLOW_UP * usual, values, np.nan)


def _rounding_in_data(values: Floats, jittered: Floats) -> float:
    """From some replicates, and the same ones on jittered data."""
    with np.errstate(invalid="ignore"):
        moves = np.abs(values - jittered)
    return 4 * float(np.max(moves, initial=0, where=np.isfinite(moves))) / _MAGNIFICATION


def _rounding_in_steps(quantity: Quantity, known: Values) -> float:
    """What the statistic's own arithmetic adds: each step's rounding, times its derivative."""
    with np.errstate(invalid="ignore"):
        steps = [np.abs(by * known[node]).sum() for node, by in quantity.adjoints(known).items()]
    return _EPSILON * float(np.sum(steps, where=np.isfinite(steps)))


def _rounding_in_sums(values: Floats) -> float:
    """Sums taken in another order differ by far less than this share of the null's spread."""
    finite = values[np.isfinite(values)]
    return 1e-10 * float(np.abs(finite - np.median(finite)).mean()) if finite.size else 0.0


def _jitter(column: pl.Series) -> pl.Series:
    if not column.dtype.is_numeric():
        return column
    column = column.cast(pl.Float64)
    bits = column.to_numpy().view(np.uint64)
    scrambled = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return column * pl.Series(1 + _MAGNIFICATION * _EPSILON * scrambled.view(np.int64) / 2.0**63)
