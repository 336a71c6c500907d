"""How a clustering reads."""

from restrap.analysis.pursuit.reports import report_clustering as report

__all__ = ["report"]
