"""Runs `pp_dynamic_clustering`."""

from collections.abc import Sequence

from restrap.analysis.chunks import Outcome
from restrap.analysis.pursuit.clustering import ClusteringAnalysis, ClusteringSummary, RoundResults
from restrap.core.pursuit.clustering import Clustering
from restrap.core.pursuit.indices import Index
from restrap.kinds.pp_dynamic_clustering.spec import (
    PpDynamicClusteringResult,
    PpDynamicClusteringSpec,
)


class PpDynamicClustering(ClusteringAnalysis[PpDynamicClusteringSpec]):
    def clustering(self) -> Clustering:
        return Clustering.of(
            self.indicators.values,
            Index(clusters=2),  # The rounds put in the real number.
            self.spec.seed,
            non_negative=self.spec.non_negative,
            whiten=self.spec.whiten,
        )

    def merge(self, parts: Sequence[RoundResults]) -> Outcome:
        return ClusteringSummary(self, parts).outcome(PpDynamicClusteringResult, {})
