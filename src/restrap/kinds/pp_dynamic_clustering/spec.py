"""The request and result of `pp_dynamic_clustering`."""

from typing import ClassVar, Literal

from pydantic import Field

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
    non_negative: bool = Field(default_factory=lambda fields: bool(fields.get("cost")))
    """Allow no negative weight, so that a row better in every feature never ranks lower. By
    default, true if `cost` is given."""
