"""Runs `pp_clustering`."""

from collections.abc import Sequence

from restrap.analysis.chunks import Outcome
from restrap.analysis.pursuit.rounds import ClusteringRounds, Findings
from restrap.analysis.pursuit.summary import Summary
from restrap.core.pursuit.clustering import Clustering
from restrap.kinds.pp_clustering.spec import PpClusteringResult, PpClusteringSpec


class PpClustering(ClusteringRounds[PpClusteringSpec]):
    def pose(self) -> Clustering:
        return Clustering.of(
            self.indicators.values,
            self.windowed(self.spec.window),
            self.spec.seed,
            non_negative=self.spec.non_negative,
            whiten=self.spec.whiten,
        )

    def merge(self, parts: Sequence[Findings]) -> Outcome:
        return Summary(self, parts).outcome(PpClusteringResult, {})
