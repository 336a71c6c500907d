"""What bootstrap replicates of a clustering say about each of the table's own rows.

A replicate is kept as a rule that scores, ranks and groups any row, never as a value for each
row. So memory does not grow as replicates × rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from restrap.core.arrays import Floats, Ints
from restrap.core.pursuit.axes import project
from restrap.core.pursuit.grouping import Grouping

_GRID_POINTS = 2_000
_BLOCK_CELLS = 4_000_000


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
        cls, scaled: Floats, drawn: Ints, direction: Floats, gains: Floats, original: "Solution"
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
class Solution:
    """The analysis of the whole table, which replicates are compared with."""

    scores: Floats
    labels: Ints
    clusters: int
    oriented: bool
    """Whether non-negative weights leave no choice of sign."""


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
