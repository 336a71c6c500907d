"""Projection pursuit clustering of one table: its best direction, its bootstrap, and its test.

A bootstrap replicate is kept as a rule that scores, ranks and groups any row, so that memory does
not grow as replicates × rows. A search finds some clusters even in noise, so the mean silhouette
is tested against that of Gaussian noise with the table's own covariance.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import chdtrc

from restrap.core.arrays import Floats, Ints
from restrap.core.draws.bits import key_for
from restrap.core.draws.multinomial import Multinomial
from restrap.core.permutations.arrangements import monte_carlo_p_value
from restrap.core.pursuit.axes import principal_axes, project, reciprocal, to_unit_range
from restrap.core.pursuit.effort import AGAINST_NOISE, BRIEF, PILOT, SEARCH_ROWS, Effort
from restrap.core.pursuit.grouping import Grouping, scores_along, silhouette, silhouettes
from restrap.core.pursuit.indices import Index
from restrap.core.pursuit.search import Landscape, Maximum, Search
from restrap.core.streams import stream

_GRID_POINTS = 2_000
_BLOCK_CELLS = 4_000_000
# The mean silhouette of n normal values cut in two is 0.556 ± 0.3/√n.
_BELL_SILHOUETTE, _BELL_DEVIATION = 0.556, 0.3
# In simulations, no search raised the square of that z by more than about 3 for each feature.
_DEGREES_PER_FEATURE = 3
_TALL_ROWS, _TALL_RATIO = 500, 50
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Solution:
    """The analysis of the whole table, which replicates are compared with."""

    scores: Floats
    labels: Ints
    clusters: int
    oriented: bool
    """Whether non-negative weights leave no choice of sign."""


@dataclass(frozen=True)
class Projection:
    """The best direction, its index, and the rows' scores and clusters along it."""

    index: float
    radius: float | None
    direction: Floats
    solution: Solution
    silhouettes_tried: dict[int, float]
    """The silhouette of each number of clusters, if it was chosen from the scores."""


@dataclass(frozen=True)
class Replicate:
    """The clustering of one resample."""

    direction: Floats
    """Unit weights for the columns as the resample scaled them."""
    weights: Floats
    """The same direction, for the columns as the whole table scaled them."""
    grouping: Grouping
    matches: Ints
    """The original cluster that each of its clusters stands for."""
    grid_scores: Floats
    grid_ranks: Ints
    """The ranks at `grid_scores`, which hold every row's score unless there are very many."""

    @classmethod
    def of(
        cls, scaled: Floats, drawn: Ints, direction: Floats, gains: Floats, original: Solution
    ) -> Self:
        """`gains` turn the whole table's scaling into that of the `drawn` rows."""
        scores = project(scaled, direction * gains)
        # A direction and its opposite are one answer, so face the way that the original does.
        if not original.oriented and (scores - scores.mean()) @ original.scores < 0:
            direction, scores = -direction, -scores
        grouping = Grouping.of(scores[drawn], original.clusters)
        matches = match_clusters(grouping.labels(scores), original.labels, original.clusters)
        return cls(direction, direction * gains, grouping, matches, *_rank_grid(scores))


@dataclass(frozen=True)
class RowStability:
    """How each row's rank and cluster hold up over the replicates."""

    low: Ints
    high: Ints
    """The ends of a percentile interval for its rank."""
    kept: Floats
    """The share of replicates that leave the row in its cluster."""


def match_clusters(labels: Ints, original: Ints, clusters: int) -> Ints:
    """Pairs clusters off one to one, so that the most rows agree (Kuhn, 1955).

    >>> match_clusters(np.array([0, 0, 1, 1, 2]), np.array([1, 1, 2, 2, 2]), 3).tolist()
    [1, 2, 0]
    """
    shared = np.bincount(labels * clusters + original, minlength=clusters**2)
    return np.asarray(linear_sum_assignment(shared.reshape(clusters, clusters), maximize=True)[1])


def row_stability(
    scaled: Floats, labels: Ints, replicates: Sequence[Replicate], level: float
) -> RowStability:
    tail = int((len(replicates) - 1) * (1 - level) / 2 + 1e-9)
    ends = [tail, len(replicates) - 1 - tail]
    bounds, kept = np.empty((2, labels.size), dtype=np.int64), np.zeros(labels.size)
    size = _BLOCK_CELLS // len(replicates)
    for first in range(0, labels.size, size):
        rows = slice(first, first + size)
        block = np.ascontiguousarray(scaled[:, rows])
        placed = np.empty((block.shape[1], len(replicates)), dtype=np.int32)
        for number, each in enumerate(replicates):
            scores = project(block, each.weights)
            placed[:, number] = np.rint(np.interp(scores, each.grid_scores, each.grid_ranks))
            kept[rows] += each.matches[each.grouping.labels(scores)] == labels[rows]
        placed.sort(axis=1)
        bounds[:, rows] = placed[:, ends].T
    return RowStability(bounds[0], bounds[1], kept / len(replicates))


def _rank_grid(scores: Floats) -> tuple[Floats, Ints]:
    """Scores and their ranks, between which any other score's rank is interpolated."""
    ordered = np.sort(scores)
    places = np.arange(ordered.size)
    if ordered.size > _GRID_POINTS:
        # Grid points crowd towards the ends, where single ranks matter.
        shares = (1 - np.cos(np.linspace(0, np.pi, _GRID_POINTS))) / 2
        places = np.rint(shares * (ordered.size - 1)).astype(np.int64)
    grid = np.unique(ordered[places])
    return grid, ordered.size + 1 - np.searchsorted(ordered, grid, side="right")


@dataclass(frozen=True)
class Clustering:
    """A table to cluster, and the index to cluster it by."""

    values: Floats
    """(features, rows)."""
    index: Index
    seed: int
    non_negative: bool
    whiten: bool = False
    one_scale: bool = False
    """Whether the features share one minimum and maximum."""

    @cached_property
    def scaled(self) -> Floats:
        return to_unit_range(self.values, together=self.one_scale)

    @cached_property
    def _landscape(self) -> Landscape:
        return Landscape.over(
            self.scaled, self.index, non_negative=self.non_negative, whiten=self.whiten
        )

    def landscape(self, clusters: int | None) -> Landscape:
        """Only the dynamic index depends on the number of clusters."""
        if clusters and self.index.clusters:
            return replace(self._landscape, index=Index(clusters=clusters))
        return self._landscape

    def search(self, effort: Effort, clusters: int | None, *position: int) -> Search:
        return Search(self.landscape(clusters), effort, self.seed, position)

    def pilot(self, clusters: int) -> float:
        """The silhouette of a short dynamic search. Q itself only grows with more clusters."""
        sample = self.search(PILOT, clusters).sample
        weights = sample.weights(Search(sample, PILOT, self.seed).run().point)
        return silhouette(project(self.scaled, weights), clusters)

    def projection(self, best: Maximum, clusters: int | None) -> Projection:
        index, weights = self.landscape(clusters).index, self._landscape.weights(best.point)
        seen, scores = project(self.scaled, weights), scores_along(self.scaled, _unit(weights))
        tried = {} if clusters else silhouettes(scores)
        grouping = Grouping.of(scores, clusters or max(tried, key=tried.__getitem__, default=1))
        labels = grouping.labels(scores)
        solution = Solution(scores, labels, grouping.size, self.non_negative)
        radius = None if index.clusters else index.window(seen) / float(np.linalg.norm(weights))
        return Projection(index.of(seen), radius, _unit(weights), solution, tried)

    def replicate(
        self, number: int, clusters: int | None, original: Projection
    ) -> Replicate | None:
        """Scales, searches and clusters a resample anew. None if its rows are all alike."""
        rows = self.scaled.shape[1]
        scheme = Multinomial(key_for(self.seed, "pursuit resamples"), np.array([0, rows]))
        drawn = np.repeat(np.arange(rows), scheme.weights(range(number, number + 1))[0])
        resample = self.scaled.take(drawn, axis=1)
        if not np.ptp(resample, axis=1).any():
            return None
        gains = reciprocal(np.ptp(resample, axis=None if self.one_scale else 1, keepdims=True))
        search = replace(self, values=resample).search(BRIEF, clusters, number)
        best = search.run(search.sample.climb(search.landscape.point(original.direction)))
        direction = _unit(search.landscape.weights(best.point))
        return Replicate.of(self.scaled, drawn, direction, gains[:, 0], original.solution)

    def noise_silhouette(self, number: int, clusters: int | None) -> float:
        """What a short search finds in the table itself (number 0), or in noise like it."""
        values, rows = self.scaled, self.scaled.shape[1]
        if rows > SEARCH_ROWS:
            drawn = stream(self.seed, "pursuit noise rows").choice(rows, SEARCH_ROWS, replace=False)
            values = values.take(drawn, axis=1)
        if not np.ptp(values, axis=1).any():
            return 0.0
        if number:
            values = noise_like(values, stream(self.seed, "pursuit noise", number))
        table = replace(self, values=values)
        search = table.search(AGAINST_NOISE, clusters)
        scores = project(table.scaled, search.landscape.weights(search.run().point))
        if clusters:
            return silhouette(scores, clusters)
        return max(silhouettes(scores).values(), default=0.0)


def _unit(weights: Floats) -> Floats:
    return weights / np.linalg.norm(weights)


def noise_like(columns: Floats, generator: np.random.Generator) -> Floats:
    """Noise with exactly these features' means and covariance, so that the test is exact.

    This is a rotation test (Langsrud, 2005).
    """
    means, rows = columns.mean(axis=1, keepdims=True), columns.shape[1]
    variances, axes = principal_axes((columns - means).T)
    draws = generator.standard_normal((rows, variances.size))
    frame, triangle = np.linalg.qr(draws - draws.mean(axis=0))
    noise = means + (axes * np.sqrt(variances * rows)) @ (frame * np.sign(triangle.diagonal())).T
    return np.where(np.ptp(columns, axis=1, keepdims=True) > 0, noise, columns)


def noise_tables(confidence: float) -> int:
    """How many noise tables to draw: enough for p to reach half of 1 − `confidence`."""
    return min(max(round(2 / (1 - confidence)), 40), 10_000) - 1


def simulated_p_value(silhouettes: Floats) -> float:
    """From the table's own silhouette, followed by those of the noise tables."""
    hits = np.count_nonzero(silhouettes[1:] >= silhouettes[0] - _ROUNDING)
    return monte_carlo_p_value(int(hits), silhouettes.size - 1)


def is_tall(rows: int, features: int, clusters: int) -> bool:
    """Whether a search can gain so little from noise that a bound on it will do."""
    return rows > max(_TALL_ROWS, _TALL_RATIO * max(features, clusters))


def bounded_p_value(silhouette: float, rows: int, features: int) -> float:
    """An upper bound on the p-value of a tall table, from a χ² tail."""
    z = max(silhouette - _BELL_SILHOUETTE, 0) * math.sqrt(rows) / _BELL_DEVIATION
    return max(float(chdtrc(_DEGREES_PER_FEATURE * features, z**2)), 1e-300)
