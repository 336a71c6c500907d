"""Runs `pp_clustering`."""

from functools import cached_property

from restrap.analysis.pursuit.clustering import ClusteringAnalysis
from restrap.core.pursuit.clustering import Clustering
from restrap.kinds.pp_clustering.spec import PpClusteringResult, PpClusteringSpec


class PpClustering(ClusteringAnalysis[PpClusteringSpec]):
    result = PpClusteringResult

    @cached_property
    def problem(self) -> Clustering:
        spec, index = self.spec, self.windowed_index(self.spec.window)
        return Clustering(self.indicators.values, index, spec.seed, spec.non_negative, spec.whiten)
