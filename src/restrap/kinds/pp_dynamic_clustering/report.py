"""How a dynamic clustering reads."""

from restrap.analysis.pursuit.reports import report_clustering
from restrap.kinds.pp_dynamic_clustering.spec import PpDynamicClusteringResult
from restrap.reports.shapes import Report


def report(result: PpDynamicClusteringResult) -> Report:
    return report_clustering(result)
