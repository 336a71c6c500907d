"""How a bootstrap test reads."""

from restrap.kinds.bootstrap_test.spec import BootstrapTestResult
from restrap.kinds.reporting.shapes import Report
from restrap.kinds.testing.reports import report_test


def report(result: BootstrapTestResult) -> Report:
    return report_test(result, "resample")
