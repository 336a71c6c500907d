"""How a clustering reads."""

from restrap.analysis.pursuit.reports import report_clustering
from restrap.kinds.pp_clustering.spec import PpClusteringResult
from restrap.reports.shapes import Report


def report(result: PpClusteringResult) -> Report:
    return report_clustering(result)
