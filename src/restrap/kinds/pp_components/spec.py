"""The request and result of `pp_components`."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field

from restrap.analysis.pursuit.results import RankedRow, RankingOutput
from restrap.analysis.pursuit.specs import MOST_FEATURES, RankingFields, has_costs
from restrap.core.pursuit.effort import components_seconds
from restrap.errors import LimitError
from restrap.records import Estimate, Record
from restrap.tables.outline import Outline

_MOST_ROBUST_FEATURES = 100


class PursuitComponent(Record):
    """One direction, at right angles to the others."""

    direction: dict[str, float]
    """Each standardised feature's weight. The squares add up to 1."""
    variance: float
    """The variance along it, or with `robust` the squared MAD."""
    variance_share: float
    """Its share of the total over all components, kept or not."""
    weights: list[Estimate] = Field(default=[])
    """With `resamples`, for the first ten components: each weight with its interval."""


class CompositeRow(RankedRow):
    """A row's composite score and rank."""

    coordinates: list[float]
    """Its scores on the first three components."""


class PpComponentsResult(RankingOutput):
    """The components, and a ranking by their weighted sum."""

    kind: Literal["pp_components"] = "pp_components"
    """The analysis that was run."""
    components: list[PursuitComponent]
    """From the greatest spread down."""
    leaders: Sequence[CompositeRow] = Field(default=[])
    """The 50 highest of all the rows, in order of rank."""
    rows: Sequence[CompositeRow]
    """The first 1,000 rows used, in the table's order. All are in the `rows` table."""


class PpComponentsSpec(RankingFields[PpComponentsResult]):
    """Find orthogonal directions of greatest spread, and rank the rows by a composite score."""

    kind: Literal["pp_components"] = "pp_components"
    """The analysis to run."""
    robust: bool = False
    """Measure spread by the median absolute deviation, so that outliers cannot steer it."""
    components: int | None = Field(default=None, ge=1, le=MOST_FEATURES)
    """Keep at most this many. By default, all that have any spread."""
    non_negative: bool = Field(default_factory=has_costs)
    """Raise the composite score's negative weights to 0, so that a row better in every feature
    never ranks lower. By default, true if `cost` is given."""

    def seconds(self, rows: int) -> float:
        return (self.resamples or 0) * self.seconds_each(rows)

    def seconds_each(self, rows: int) -> float:
        return components_seconds(rows, len(self.features or ()), robust=self.robust)

    def _completed(self, outline: Outline) -> Self:
        spec = super()._completed(outline)
        if self.robust and len(spec.features or ()) > _MOST_ROBUST_FEATURES:
            raise LimitError(
                f"robust components take at most {_MOST_ROBUST_FEATURES} features. List fewer.",
                field="features",
            )
        return spec
