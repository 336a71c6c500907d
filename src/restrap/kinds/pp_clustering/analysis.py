"""Runs `pp_clustering`."""

from collections.abc import Sequence

from restrap.analysis.chunks import Outcome
from restrap.analysis.pursuit.clustering import ClusteringAnalysis, ClusteringSummary, RoundResults
from restrap.core.pursuit.clustering import Clustering
from restrap.kinds.pp_clustering.spec import PpClusteringResult, PpClusteringSpec


class PpClustering(ClusteringAnalysis[PpClusteringSpec]):
    def clustering(self) -> Clustering:
        return Clustering.of(
            self.indicators.values,
            self.windowed_index(self.spec.window),
            self.spec.seed,
            non_negative=self.spec.non_negative,
            whiten=self.spec.whiten,
        )

    def merge(self, parts: Sequence[RoundResults]) -> Outcome:
        return ClusteringSummary(self, parts).outcome(PpClusteringResult, {})
