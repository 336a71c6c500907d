"""Runs a bootstrap test: of means, or of any statistic on pooled rows."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from restrap.analysis.chunks import spans
from restrap.analysis.resampling.design import CompleteCases
from restrap.analysis.resampling.resamplers import resampler_for
from restrap.analysis.resampling.sample import Sample, arrange, check_sample
from restrap.analysis.resampling.schemes import IidScheme
from restrap.analysis.testing.analysis import HypothesisAnalysis, NullDistribution, Test
from restrap.analysis.testing.rearrangement import shuffling
from restrap.analysis.testing.rearranging import RearrangingTest
from restrap.analysis.testing.safeguards import DependenceSearch, IntervalCheck, Safeguard
from restrap.analysis.testing.specs import Subject
from restrap.analysis.testing.subject import by_column, by_group
from restrap.core.arrays import Bools, Floats
from restrap.core.draws.bits import key_for
from restrap.core.reducers.reducer import Reducer
from restrap.errors import InputError
from restrap.formula.rows import RowCompiler
from restrap.formula.syntax import parse
from restrap.formula.values import evaluate
from restrap.kinds.bootstrap_test.spec import BootstrapTestResult, BootstrapTestSpec
from restrap.records import Notice
from restrap.tables.columns import joint_codes, numbers
from restrap.tables.outline import Outline

_ROUNDING = 1e-14
_NO_VARIATION = Notice(
    code="no_variation",
    message="One sample never varies, so p is at least the chance of that in the pooled rows.",
)


class BootstrapTest(HypothesisAnalysis[BootstrapTestSpec]):
    result = BootstrapTestResult

    @cached_property
    def test(self) -> Test:
        spec, outline = self.spec, self.outline
        if spec.shuffle is None:
            return MeansTest(spec, outline)
        usable = CompleteCases(self.table, spec.formulas(outline), spec.design())
        return RearrangingTest(spec, usable, shuffling(usable, spec.shuffle, None))

    def subject(self) -> Subject:
        spec, usable = self.spec, self.test.usable
        if spec.shuffle is not None:
            return by_group(spec.formula, usable, spec.shuffle)
        if spec.group is None:
            found = by_column(spec.formula, usable, [spec.column or ""])
        else:
            found = by_group(spec.formula, usable, spec.group)
        return found.model_copy(update={"null_value": spec.value or 0.0})


class MeansTest:
    """A test of one mean, or of two, by the bootstrap-t (Efron and Tibshirani, 1993, 16.2 to 16.4).

    Shifting each sample onto the null and resampling gives the same t statistics as resampling the
    samples as they are, and centring each t on the observed estimate. This does the latter.
    """

    guarded_up_to = 1.0

    def __init__(self, spec: BootstrapTestSpec, outline: Outline) -> None:
        assert outline.table is not None
        self._spec, self._table = spec, outline.table
        self.usable = CompleteCases(_compared(spec, outline), spec.formulas(outline), spec.design())
        sample = _sample(spec, self.usable)
        self._least_tail = max(_probabilities_of_no_variation(spec, sample), default=0.0)
        key = key_for(spec.seed, "means")
        self._resampler = resampler_for(sample, key, "studentized", IidScheme())
        self._estimate = float(self._resampler.reducer.estimates[0])
        error = float(self._resampler.own_errors()[0])
        size = np.abs(_measurements(spec, sample)).max()
        if not error * math.sqrt(sample.stratum_sizes.sum()) > _ROUNDING * size:
            problem = f"{spec.column!r} has no variation, so its t statistic is undefined."
            raise InputError(problem, field="column")
        self._observed = (self._estimate - (spec.value or 0)) / error

    def chunks(self) -> list[range]:
        return spans(self._spec.resamples, self._resampler.seconds_per_replicate(), least=8)

    def run(self, replicates: range) -> Floats:
        found = self._resampler.draw(replicates)
        assert found.errors is not None
        shifts = found.values[0] - self._estimate
        with np.errstate(all="ignore"):
            return np.where(shifts == 0, 0.0, shifts / found.errors[0])

    def distribution(self, values: Floats) -> NullDistribution:
        return NullDistribution(self._observed, values, 1e-9)

    def safeguards(self, centre: float) -> Iterator[Safeguard | IntervalCheck]:
        """The interval is the one that the `bootstrap` kind gives, so the two never disagree."""
        spec, usable, null = self._spec, self.usable, self._spec.value or 0.0
        if self._least_tail:
            yield Safeguard(self._least_tail, self._least_tail, _NO_VARIATION)
        yield IntervalCheck(self._table, usable.formulas, spec.design(), null, spec)
        used = usable.table.columns
        search = DependenceSearch(spec, usable.whole, used, lambda: usable.rows, spec.group)
        for each in search.find(self._influences):
            yield IntervalCheck(usable.table, usable.formulas, spec.design(), null, spec, each)

    def _influences(self) -> list[Floats]:
        table, formulas = self.usable.table, self.usable.formulas
        (statistic,) = formulas.build(formulas.arguments(table))
        return Reducer([statistic.quantity], table.height).contributions(statistic.quantity)


def _compared(spec: BootstrapTestSpec, outline: Outline) -> pl.DataFrame:
    """The table without the rows of other levels. Rows with no level stay, to count as dropped."""
    assert outline.table is not None
    if spec.group is None:
        return outline.table
    either = RowCompiler(outline.types).condition(parse(" or ".join(spec.memberships()), "levels"))
    return outline.table.filter(evaluate(outline.table, either).fill_null(True))


def _sample(spec: BootstrapTestSpec, usable: CompleteCases) -> Sample:
    """Each sample keeps its size, unless some cluster has rows in both."""
    design, table = spec.design(), usable.table
    if spec.group is not None:
        group = joint_codes([table.get_column(spec.group)], table.height)
        clusters = [] if spec.cluster is None else [table.get_column(spec.cluster)]
        units = joint_codes(clusters, table.height).max()
        if not clusters or joint_codes(clusters, table.height, within=group).max() == units:
            design = replace(design, strata=[spec.group, *design.strata])
    sample = arrange(table, usable.formulas, design, cells=True)
    check_sample(sample)
    usable.formulas.check_magnitudes(sample.arguments)
    if min([sample.stratum_sizes.min(), *map(sample.units_with, _members(sample))]) < 2:
        unit = "row" if spec.cluster is None else "cluster"
        raise InputError(f"A sample or stratum has only one {unit}, so its variance is unknown.")
    return sample.collapsed()


def _measurements(spec: BootstrapTestSpec, sample: Sample) -> Floats:
    return numbers(sample.table.get_column(spec.column or ""))


def _members(sample: Sample) -> list[Bools]:
    """The rows of each of two samples."""
    calls = sample.formulas.calls.values()
    return [sample.arguments.condition(call.where) for call in calls if call.where is not None]


def _probabilities_of_no_variation(spec: BootstrapTestSpec, sample: Sample) -> Iterator[float]:
    """Resampling takes a sample that never varies as certain, though 0 of 2 proves little.

    For each such sample, this is the probability of drawing only its value from the pooled rows,
    as in Fisher's exact test.
    """
    values = _measurements(spec, sample)
    weights = np.ones(values.size) if sample.frequency is None else sample.frequency
    for rows in _members(sample):
        same = values == values[rows.argmax()]
        if same[rows].all():
            drawn = sample.units_with(rows)
            yield math.exp(_log_draws(weights @ same, drawn) - _log_draws(weights.sum(), drawn))


def _log_draws(pool: float, drawn: float) -> float:
    return math.lgamma(pool + 1) - math.lgamma(pool - drawn + 1)
