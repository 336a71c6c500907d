"""The results of the pursuit kinds that score and rank rows."""

from collections.abc import Sequence

from pydantic import Field

from restrap.analysis.results import Result
from restrap.analysis.specs import Cell
from restrap.records import Estimate, Histogram, Record


class RankedRow(Record):
    """A row's place along a direction."""

    id: Cell | None
    """Its value in the `id` column, or else its number in the table, from 0."""
    score: float
    """Its projection."""
    rank: int
    """1 for the highest score. Ties share the best rank among them."""
    rank_low: int | None = None
    """With `resamples`, the lower end of an interval for its rank."""
    rank_high: int | None = None
    """With `resamples`, the upper end."""


class ClusteredRow(RankedRow):
    """A row's place along the direction, and its cluster."""

    cluster: int
    """1 for the cluster with the highest scores."""
    stability: float | None = None
    """With `resamples`, the share of them in which it keeps its cluster."""


class ScoreCluster(Record):
    """A run of neighbouring scores."""

    cluster: int
    """Its number."""
    size: int
    """How many rows it holds."""
    mean: float
    """Their mean score."""
    low: float
    """Their lowest score."""
    high: float
    """Their highest score."""
    stability: float | None
    """With `resamples`, the mean of its rows' stability."""


class ClusterTrial(Record):
    """One number of clusters that was tried."""

    clusters: int
    """The number."""
    silhouette: float
    """Its mean silhouette."""


class PursuitDirection(Record):
    """One direction that the search found, and the clusters along it."""

    direction: dict[str, float]
    """Each scaled feature's weight. The squares add up to 1."""
    index: float
    """The projection index Q along it."""
    clusters: list[ScoreCluster]
    """The clusters of its scores, from the highest down."""
    silhouette: float
    """How well they stand apart, up to 1."""
    clusters_p_value: float
    """How often the same search finds clusters this clear in Gaussian noise."""
    clustered: bool
    """Whether they are natural clusters: p is at most 1 − `confidence`, and the silhouette at least
    0.6. If not, they are only grades of the score."""


class RankingOutput(Result):
    direction: dict[str, float]
    """Each scaled feature's weight in the score."""
    cost: list[str] = Field(default=[])
    """The features that were reversed, so that a positive weight rewards a low value."""
    weights: list[Estimate] = Field(default=[])
    """With `resamples`, each feature's weight with its standard error and interval."""
    histogram: Histogram
    """The distribution of all the scores."""
    leaders: Sequence[RankedRow] = Field(default=[])
    """The 50 highest of all the rows, in order of rank."""
    rows: Sequence[RankedRow]
    """The first 1,000 rows used, in the table's order. All are in the `rows` table."""
    points: list[list[float]] = Field(default=[])
    """If there are two directions, the scores on both of up to 1,000 evenly spaced rows."""


class ClusteringOutput(RankingOutput):
    index: float
    """The projection index Q along the direction: the highest that was found."""
    directions: list[PursuitDirection] = Field(default=[])
    """Every direction, in the order found. The other fields describe the first."""
    radius: float | None
    """The window R along the direction, or null for the dynamic index, which has none."""
    starts: int
    """How many starts the search made."""
    starts_at_best: int
    """How many of them came within 0.1% of the best index."""
    clusters: list[ScoreCluster]
    """The clusters, from the highest scores down."""
    silhouette: float
    """How well the clusters stand apart on the scores, up to 1. Noise can score high too."""
    clusters_p_value: float | None = None
    """How often a search finds clusters this clear in Gaussian noise of the same covariance."""
    cluster_trials: list[ClusterTrial]
    """The numbers of clusters that `auto` chose among."""
    leaders: Sequence[ClusteredRow] = Field(default=[])
    """The 50 highest of all the rows, in order of rank."""
    rows: Sequence[ClusteredRow]
    """The first 1,000 rows used, in the table's order. All are in the `rows` table."""
