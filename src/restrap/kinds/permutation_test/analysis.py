"""Runs a permutation test."""

from functools import cached_property

from restrap.analysis.resampling.design import CompleteCases
from restrap.analysis.resampling.sample import arrange, check_sample
from restrap.analysis.specs import listed
from restrap.analysis.testing.analysis import HypothesisAnalysis, Test
from restrap.analysis.testing.rearrangement import shuffling, swapping
from restrap.analysis.testing.rearranging import RearrangingTest
from restrap.analysis.testing.specs import Subject, statistic_formulas
from restrap.analysis.testing.subject import by_column, by_group
from restrap.kinds.permutation_test.spec import PermutationTestResult, PermutationTestSpec


class PermutationTest(HypothesisAnalysis[PermutationTestSpec]):
    result = PermutationTestResult

    @cached_property
    def test(self) -> Test:
        spec = self.spec
        formulas = statistic_formulas(spec.statistic, self.outline)
        usable = CompleteCases(self.table, formulas, spec.design(*spec.swap or ()))
        if spec.shuffle is not None:
            plan = shuffling(usable, spec.shuffle, spec.resamples)
        else:
            first, second = listed(spec.swap)
            sample = arrange(usable.table, formulas, spec.design(), cells=False)
            plan = swapping(sample, (first, second), spec.resamples)
        check_sample(plan.sample)
        return RearrangingTest(spec, usable, plan)

    def subject(self) -> Subject:
        spec, usable = self.spec, self.test.usable
        if spec.shuffle is None:
            return by_column(spec.statistic, usable, listed(spec.swap))
        return by_group(spec.statistic, usable, spec.shuffle)
