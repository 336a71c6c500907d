"""How a permutation test reads."""

from restrap.analysis.testing.reports import report_test
from restrap.kinds.permutation_test.spec import PermutationTestResult
from restrap.reports.shapes import Report


def report(result: PermutationTestResult) -> Report:
    return report_test(result, "arrangement")
