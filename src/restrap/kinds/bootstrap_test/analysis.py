"""Runs a bootstrap test."""

from collections.abc import Sequence
from functools import cached_property

from restrap.core.arrays import Floats
from restrap.kinds.bootstrap_test.means import MeansTest, in_either_sample
from restrap.kinds.bootstrap_test.spec import BootstrapTestResult, BootstrapTestSpec
from restrap.kinds.common.work import Analysis, Outcome
from restrap.kinds.resampling.design import Usable
from restrap.kinds.testing.rearrangement import shuffling
from restrap.kinds.testing.rearranging import RearrangingTest
from restrap.tables.outline import Outline


class BootstrapTest(Analysis[BootstrapTestSpec, range, Floats]):
    @cached_property
    def _usable(self) -> Usable:
        outline = Outline.of(self.table)
        table = in_either_sample(self.spec, outline)
        return Usable(table, self.spec.formulas(outline), self.spec.design())

    @cached_property
    def _test(self) -> RearrangingTest | MeansTest:
        spec, usable = self.spec, self._usable
        if spec.shuffle is None:
            return MeansTest(spec, usable)
        plan = shuffling(usable.table, usable.formulas, spec.design(), spec.shuffle, None)
        return RearrangingTest(plan, spec.seed, spec.resamples)

    def plan(self, parts: Sequence[Floats]) -> Sequence[range]:
        return [] if parts else self._test.chunks()

    def run(self, chunk: range) -> Floats:
        return self._test.run(chunk)

    def merge(self, parts: Sequence[Floats]) -> Outcome:
        return self._test.distribution(parts).outcome(BootstrapTestResult, self._usable, self.spec)
