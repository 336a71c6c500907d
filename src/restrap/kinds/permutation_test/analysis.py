"""Runs a permutation test."""

from collections.abc import Sequence
from functools import cached_property

from restrap.core.arrays import Floats
from restrap.kinds.common.specs import listed
from restrap.kinds.common.work import Analysis, Outcome
from restrap.kinds.permutation_test.spec import PermutationTestResult, PermutationTestSpec
from restrap.kinds.resampling.design import Usable
from restrap.kinds.resampling.limits import check_sample
from restrap.kinds.resampling.sample import arrange
from restrap.kinds.testing.checks import statistic_formulas
from restrap.kinds.testing.rearrangement import shuffling, swapping
from restrap.kinds.testing.rearranging import RearrangingTest
from restrap.tables.outline import Outline


class PermutationTest(Analysis[PermutationTestSpec, range, Floats]):
    @cached_property
    def _usable(self) -> Usable:
        formulas = statistic_formulas(self.spec.statistic, Outline.of(self.table))
        return Usable(self.table, formulas, self.spec.design(*self.spec.swap or ()))

    @cached_property
    def _test(self) -> RearrangingTest:
        spec, table, formulas = self.spec, self._usable.table, self._usable.formulas
        if spec.shuffle is not None:
            plan = shuffling(table, formulas, spec.design(), spec.shuffle, spec.resamples)
        else:
            first, second = listed(spec.swap)
            sample = arrange(table, formulas, spec.design(), cells=False)
            plan = swapping(sample, (first, second), spec.resamples)
        check_sample(plan.sample)
        return RearrangingTest(plan, spec.seed, spec.resamples)

    def plan(self, parts: Sequence[Floats]) -> Sequence[range]:
        return [] if parts else self._test.chunks()

    def run(self, chunk: range) -> Floats:
        return self._test.run(chunk)

    def merge(self, parts: Sequence[Floats]) -> Outcome:
        return self._test.distribution(parts).outcome(
            PermutationTestResult, self._usable, self.spec
        )
