"""The request and result of `pp_dynamic_clustering`."""

from typing import ClassVar, Literal

from restrap.analysis.pursuit.results import ClusteringOutput
from restrap.analysis.pursuit.specs import FreeClusteringFields


class PpDynamicClusteringResult(ClusteringOutput):
    """The direction that best parts the clusters, with each row's rank and cluster."""

    kind: Literal["pp_dynamic_clustering"] = "pp_dynamic_clustering"
    """The analysis that was run."""


class PpDynamicClusteringSpec(FreeClusteringFields[PpDynamicClusteringResult]):
    """Rank and group rows along the direction that puts their clusters furthest apart."""

    dynamic: ClassVar[bool] = True

    kind: Literal["pp_dynamic_clustering"] = "pp_dynamic_clustering"
    """The analysis to run."""
