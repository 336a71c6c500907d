"""How a clustering reads."""

from restrap.kinds.pp_clustering.spec import PpClusteringResult
from restrap.kinds.pursuit.reports import report_clustering
from restrap.kinds.reporting.shapes import Report


def report(result: PpClusteringResult) -> Report:
    return report_clustering(result)
