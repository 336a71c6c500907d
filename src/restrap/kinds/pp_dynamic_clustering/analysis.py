"""Runs `pp_dynamic_clustering`."""

from functools import cached_property

from restrap.analysis.pursuit.clustering import ClusteringAnalysis
from restrap.core.pursuit.clustering import Clustering
from restrap.core.pursuit.indices import Index
from restrap.kinds.pp_dynamic_clustering.spec import (
    PpDynamicClusteringResult,
    PpDynamicClusteringSpec,
)


class PpDynamicClustering(ClusteringAnalysis[PpDynamicClusteringSpec]):
    result = PpDynamicClusteringResult

    @cached_property
    def problem(self) -> Clustering:
        spec, index = self.spec, Index(clusters=2)  # The rounds put in the real number.
        return Clustering(self.indicators.values, index, spec.seed, spec.non_negative, spec.whiten)
