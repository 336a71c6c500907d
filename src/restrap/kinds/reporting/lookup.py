"""Finds the report for a result."""

from importlib import import_module

from restrap.kinds.common.results import Result
from restrap.kinds.reporting.shapes import Report


def report_of(result: Result) -> Report:
    """Each kind's `report.py` has a function `report`, which reads nothing but the result."""
    report: Report = import_module(f"restrap.kinds.{result.kind}.report").report(result)
    return report
