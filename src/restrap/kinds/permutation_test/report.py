"""How a permutation test reads."""

from restrap.kinds.permutation_test.spec import PermutationTestResult
from restrap.kinds.reporting.shapes import Report
from restrap.kinds.testing.reports import report_test


def report(result: PermutationTestResult) -> Report:
    return report_test(result, "arrangement")
