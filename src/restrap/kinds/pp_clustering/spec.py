"""The request and result of `pp_clustering`."""

from typing import Literal, Self

from pydantic import Field

from restrap.kinds.pursuit.results import ClusteringOutput
from restrap.kinds.pursuit.specs import FreeClusteringFields, PursuitWindow
from restrap.tables.outline import Outline


class PpClusteringResult(ClusteringOutput):
    """The direction along which the rows cluster most, with each row's rank and cluster."""

    kind: Literal["pp_clustering"] = "pp_clustering"
    """The analysis that was run."""


class PpClusteringSpec(FreeClusteringFields[PpClusteringResult]):
    """Rank and group rows along the direction where they spread widely, yet bunch locally."""

    kind: Literal["pp_clustering"] = "pp_clustering"
    """The analysis to run."""
    window: PursuitWindow = Field(default_factory=PursuitWindow)
    """How near two scores must be to count as neighbours."""

    def check(self, outline: Outline) -> Self:
        return super().check(outline).model_copy(update={"window": self.window.filled()})
