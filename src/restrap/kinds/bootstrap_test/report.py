"""How a bootstrap test reads."""

from restrap.analysis.testing.reports import report_test
from restrap.kinds.bootstrap_test.spec import BootstrapTestResult
from restrap.reports.shapes import Report


def report(result: BootstrapTestResult) -> Report:
    return report_test(result, "resample")
