"""Runs `pp_clustering`."""

from collections.abc import Sequence
from functools import cached_property

from restrap.analysis.chunks import Outcome
from restrap.analysis.pursuit.clustering import ClusteringAnalysis, ClusteringSummary, RoundResults
from restrap.core.pursuit.clustering import Clustering
from restrap.kinds.pp_clustering.spec import PpClusteringResult, PpClusteringSpec


class PpClustering(ClusteringAnalysis[PpClusteringSpec]):
    @cached_property
    def clustering(self) -> Clustering:
        spec, index = self.spec, self.windowed_index(self.spec.window)
        return Clustering(self.indicators.values, index, spec.seed, spec.non_negative, spec.whiten)

    def merge(self, parts: Sequence[RoundResults]) -> Outcome:
        return ClusteringSummary(self, parts).outcome(PpClusteringResult, {})
