"""Runs a bootstrap test."""

from restrap.kinds.bootstrap_test.means import MeansTest
from restrap.kinds.bootstrap_test.spec import BootstrapTestResult, BootstrapTestSpec
from restrap.kinds.resampling.design import Usable
from restrap.kinds.testing.analysis import HypothesisAnalysis, Test
from restrap.kinds.testing.rearrangement import shuffling
from restrap.kinds.testing.rearranging import RearrangingTest
from restrap.tables.outline import Outline


class BootstrapTest(HypothesisAnalysis[BootstrapTestSpec]):
    result = BootstrapTestResult

    def test(self) -> Test:
        spec, outline = self.spec, Outline.of(self.table)
        if spec.shuffle is None:
            return MeansTest(spec, outline)
        usable = Usable(self.table, spec.formulas(outline), spec.design())
        plan = shuffling(usable.table, usable.formulas, spec.design(), spec.shuffle, None)
        return RearrangingTest(spec, self.table, usable, plan)
