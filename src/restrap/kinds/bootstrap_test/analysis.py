"""Runs a bootstrap test."""

from restrap.analysis.resampling.design import CompleteCases
from restrap.analysis.testing.analysis import HypothesisAnalysis, Test
from restrap.analysis.testing.rearrangement import shuffling
from restrap.analysis.testing.rearranging import RearrangingTest
from restrap.kinds.bootstrap_test.means import MeansTest
from restrap.kinds.bootstrap_test.spec import BootstrapTestResult, BootstrapTestSpec


class BootstrapTest(HypothesisAnalysis[BootstrapTestSpec]):
    result = BootstrapTestResult

    def test(self) -> Test:
        spec, outline = self.spec, self.outline
        if spec.shuffle is None:
            return MeansTest(spec, outline)
        usable = CompleteCases(self.table, spec.formulas(outline), spec.design())
        plan = shuffling(usable.table, usable.formulas, spec.design(), spec.shuffle, None)
        return RearrangingTest(spec, self.table, usable, plan)
