"""Projection pursuit clustering of one scaled table: its searches, answer and replicates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from restrap.core.arrays import Floats
from restrap.core.draws.bits import key_for
from restrap.core.draws.multinomial import Multinomial
from restrap.core.pursuit.axes import project, reciprocal, to_unit_range
from restrap.core.pursuit.effort import AGAINST_NOISE, BRIEF, PILOT, SEARCH_ROWS, Effort
from restrap.core.pursuit.grouping import Grouping, scores_along, silhouette, silhouettes
from restrap.core.pursuit.indices import Index
from restrap.core.pursuit.noise import rotated
from restrap.core.pursuit.replicates import Replicate, Solution
from restrap.core.pursuit.search import Landscape, Maximum, Search
from restrap.core.streams import stream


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
            values = rotated(values, stream(self.seed, "pursuit noise", number))
        table = replace(self, values=values)
        search = table.search(AGAINST_NOISE, clusters)
        scores = project(table.scaled, search.landscape.weights(search.run().point))
        if clusters:
            return silhouette(scores, clusters)
        return max(silhouettes(scores).values(), default=0.0)


def _unit(weights: Floats) -> Floats:
    return weights / np.linalg.norm(weights)
