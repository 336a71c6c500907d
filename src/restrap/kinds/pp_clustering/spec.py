"""The request and result of `pp_clustering`."""

from typing import Literal

from pydantic import Field

from restrap.analysis.pursuit.results import ClusteringOutput
from restrap.analysis.pursuit.specs import FreeClusteringFields, PursuitWindow, Window


class PpClusteringResult(ClusteringOutput):
    """The direction along which the rows cluster most, with each row's rank and cluster."""

    kind: Literal["pp_clustering"] = "pp_clustering"
    """The analysis that was run."""


class PpClusteringSpec(FreeClusteringFields[PpClusteringResult]):
    """Rank and group rows along the direction where they spread widely, yet bunch locally."""

    kind: Literal["pp_clustering"] = "pp_clustering"
    """The analysis to run."""
    window: Window = Field(default_factory=lambda: PursuitWindow().filled())
    """How near two scores must be to count as neighbours. A rule's name alone will do."""
