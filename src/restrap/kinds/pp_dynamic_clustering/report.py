"""How a dynamic clustering reads."""

from restrap.kinds.pp_dynamic_clustering.spec import PpDynamicClusteringResult
from restrap.kinds.pursuit.reports import report_clustering
from restrap.kinds.reporting.shapes import Report


def report(result: PpDynamicClusteringResult) -> Report:
    return report_clustering(result)
