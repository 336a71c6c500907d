"""Turns scores into ranks and clusters. Both count from the highest score."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from restrap.core.arrays import Floats, Ints
from restrap.core.pursuit.axes import project
from restrap.core.pursuit.effort import most_clusters
from restrap.core.pursuit.kmeans import cluster_bounds

_DIRECTION_ERROR = 1e-8
_CHOOSING_ROWS = 20_000


def scores_along(columns: Floats, weights: Floats) -> Floats:
    """Each row's score. Those that differ by less than the direction's error are made equal.

    >>> scores_along(np.array([[0.1, 0.3, 0.0], [0.2, 0.0, 1e-20]]), np.ones(2)).tolist()
    [0.3, 0.3, 1e-20]
    """
    scores = project(columns, weights)
    order = np.argsort(scores, kind="stable")
    gaps = np.diff(scores[order])
    near = np.flatnonzero((gaps > 0) & (gaps < _DIRECTION_ERROR))
    apart = np.abs(columns[:, order[near]] - columns[:, order[near + 1]]).max(axis=0)
    gaps[near[gaps[near] < _DIRECTION_ERROR * apart]] = 0
    firsts = np.flatnonzero(np.append(True, gaps > 0))
    scores[order] = np.repeat(scores[order[firsts]], np.diff(firsts, append=scores.size))
    return scores


def ranks(scores: Floats) -> Ints:
    """Each score's rank, with 1 for the highest. Ties share the best rank among them.

    >>> ranks(np.array([0.2, 0.9, 0.9, 0.1])).tolist()
    [3, 1, 1, 4]
    """
    _, places, counts = np.unique(scores, return_inverse=True, return_counts=True)
    return np.asarray(scores.size + 1 - np.cumsum(counts), dtype=np.int64)[places]


@dataclass(frozen=True)
class Grouping:
    """The exact k-means clusters of some scores, as a rule that places any score."""

    floors: Floats
    """Where each cluster but the lowest begins, in ascending order."""

    @classmethod
    def of(cls, scores: Floats, clusters: int) -> Self:
        ordered = np.sort(scores)
        bounds = cluster_bounds(ordered, clusters)
        means = np.add.reduceat(ordered, bounds[:-1]) / np.diff(bounds)
        below, above = ordered[bounds[1:-1] - 1], ordered[bounds[1:-1]]
        return cls(np.clip((means[1:] + means[:-1]) / 2, np.nextafter(below, np.inf), above))

    @property
    def size(self) -> int:
        return self.floors.size + 1

    def labels(self, scores: Floats) -> Ints:
        """Each score's cluster, with 0 for that of the highest scores."""
        return self.floors.size - np.searchsorted(self.floors, scores, side="right")


def silhouettes(scores: Floats) -> dict[int, float]:
    """The mean silhouette for each number of clusters worth trying."""
    ordered = _thinned(scores)
    most = min(most_clusters(scores.size), np.unique(ordered).size)
    return {count: silhouette(ordered, count) for count in range(2, most + 1)}


def silhouette(scores: Floats, clusters: int) -> float:
    """Rousseeuw's (1987) mean silhouette of the exact k-means clusters."""
    sums, sizes = _silhouette_sums(scores, clusters)
    return float(sums.sum() / sizes.sum())


def weakest_silhouette(scores: Floats, clusters: int) -> float:
    """The least of the clusters' own mean silhouettes, or 0 unless two have several rows.

    A long tail makes the rest look like a tight cluster, but is none itself. Each cluster counts
    one more row with a silhouette of 0, since two or three rows may lie together by chance.
    """
    sums, sizes = _silhouette_sums(scores, clusters)
    means = (sums / (sizes + 1))[sizes > 1]
    return float(means.min()) if means.size > 1 else 0.0


def _silhouette_sums(scores: Floats, clusters: int) -> tuple[Floats, Ints]:
    """Each cluster's sum of silhouettes, from running sums; and its size."""
    ordered = _thinned(scores)
    bounds = cluster_bounds(ordered, clusters)
    groups = [ordered[start:end] for start, end in pairwise(bounds)]
    means, sums = [-np.inf, *(group.mean() for group in groups), np.inf], np.zeros(len(groups))
    for at, group in enumerate(groups):
        if group.size > 1 and len(groups) > 1:
            own = _distances_within(group) / (group.size - 1)
            other = np.minimum(group - means[at], means[at + 2] - group)
            # Clusters that only rounding parts have no distances at all, and score 0.
            larger = np.maximum(own, other)
            sums[at] = np.sum((other - own)[larger > 0] / larger[larger > 0])
    return sums, np.diff(bounds)


def _thinned(scores: Floats) -> Floats:
    """The sorted scores, or evenly spaced quantiles of very many."""
    places = np.linspace(0, scores.size - 1, min(scores.size, _CHOOSING_ROWS))
    return np.sort(scores)[np.rint(places).astype(np.int64)]


def _distances_within(ordered: Floats) -> Floats:
    shifted = ordered - ordered[0]
    up_to = np.cumsum(shifted)
    balance = 2 * np.arange(1, ordered.size + 1) - ordered.size
    return np.asarray(balance * shifted + up_to[-1] - 2 * up_to)
