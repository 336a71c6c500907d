"""Runs `pp_dynamic_clustering`."""

from collections.abc import Sequence
from functools import cached_property

from restrap.analysis.chunks import Outcome
from restrap.analysis.pursuit.clustering import ClusteringAnalysis, ClusteringSummary, RoundResults
from restrap.core.pursuit.clustering import Clustering
from restrap.core.pursuit.indices import Index
from restrap.kinds.pp_dynamic_clustering.spec import (
    PpDynamicClusteringResult,
    PpDynamicClusteringSpec,
)


class PpDynamicClustering(ClusteringAnalysis[PpDynamicClusteringSpec]):
    @cached_property
    def clustering(self) -> Clustering:
        spec, index = self.spec, Index(clusters=2)  # The rounds put in the real number.
        return Clustering(self.indicators.values, index, spec.seed, spec.non_negative, spec.whiten)

    def merge(self, parts: Sequence[RoundResults]) -> Outcome:
        return ClusteringSummary(self, parts).outcome(PpDynamicClusteringResult, {})
