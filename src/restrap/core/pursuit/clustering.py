"""Projection pursuit clustering of one table: its best direction, its bootstrap, and its test.

A search finds some clusters even in noise, so the weakest one's silhouette is tested against
that of noise with the table's own covariance, shapes and rounding.
"""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import chdtrc, ndtr, ndtri

from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.dependence import SURE
from restrap.core.permutations.arrangements import monte_carlo_p_value
from restrap.core.pursuit.axes import principal_axes, project, reciprocal, to_unit_range
from restrap.core.pursuit.effort import (
    BRIEF,
    PILOT,
    SEARCH_ROWS,
    Effort,
    against_noise,
    most_clusters,
)
from restrap.core.pursuit.grouping import (
    Grouping,
    scores_along,
    silhouette,
    silhouettes,
    weakest_silhouette,
)
from restrap.core.pursuit.indices import Index
from restrap.core.pursuit.ranking import RankRule, resampled_rows
from restrap.core.pursuit.search import Landscape, Maximum, Search
from restrap.core.streams import stream

# The first is about twice the standard error of σ, times √n.
_CLEAR_SKEW, _MOST_SKEW = 3.0, 1.5
# The mean silhouette of n normal values cut in two is 0.556 ± 0.3/√n.
_BELL_SILHOUETTE, _BELL_DEVIATION = 0.556, 0.3
# Uniform values have a silhouette of 0.627, and a kurtosis of 1.8 where normal ones have 3.
_FLAT_SILHOUETTE, _FLAT_KURTOSIS = 0.627, 2.1
# In simulations, no search raised the square of that z by more than about 3 for each feature.
_DEGREES_PER_FEATURE = 3
_TALL_ROWS, _TALL_RATIO = 500, 50
_HASHED_ROWS = 32
_MOST_GRADES = 20
_FEWEST_FLAT = 60  # Fewer normal values often look flat.
_ROUNDING, _LEAST_SPREAD = 1e-9, 1e-3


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
    rule: RankRule
    grouping: Grouping
    matches: Ints
    """The original cluster that each of its clusters stands for."""

    @classmethod
    def of(
        cls, scaled: Floats, drawn: Ints, direction: Floats, gains: Floats, original: Solution
    ) -> Self:
        """Clusters the `drawn` rows. `gains` turn the whole table's scaling into theirs."""
        scores = project(scaled, direction * gains)
        # A direction and its opposite are one answer, so face the way that the original does.
        if not original.oriented and (scores - scores.mean()) @ original.scores < 0:
            direction, scores = -direction, -scores
        grouping = Grouping.of(scores[drawn], original.clusters)
        matches = match_clusters(grouping.labels(scores), original.labels, original.clusters)
        return cls(direction, RankRule.of(direction * gains, scores), grouping, matches)


def match_clusters(labels: Ints, original: Ints, clusters: int) -> Ints:
    """Pairs clusters off one to one, so that the most rows agree (Kuhn, 1955).

    >>> match_clusters(np.array([0, 0, 1, 1, 2]), np.array([1, 1, 2, 2, 2]), 3).tolist()
    [1, 2, 0]
    """
    shared = np.bincount(labels * clusters + original, minlength=clusters**2)
    return np.asarray(linear_sum_assignment(shared.reshape(clusters, clusters), maximize=True)[1])


def share_kept(scaled: Floats, labels: Ints, replicates: Sequence[Replicate]) -> Floats:
    """For each row, the share of replicates that leave it in its cluster."""
    scaled, kept = np.ascontiguousarray(scaled), np.zeros(labels.size)
    for each in replicates:
        kept += each.matches[each.grouping.labels(project(scaled, each.rule.weights))] == labels
    return kept / len(replicates)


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
    earlier: tuple[Floats, ...] = ()
    """The directions found so far, for `scaled`. The next one's scores are uncorrelated with
    theirs, which takes their structure out of the search."""

    def after(self, earlier: tuple[Floats, ...]) -> Self:
        """The search for the next direction. It ranks nothing, so it may have negative weights."""
        return replace(self, earlier=earlier, non_negative=False) if earlier else self

    def dimensions(self) -> int:
        """The most directions that there can be."""
        return principal_axes((self.scaled - self.scaled.mean(axis=1, keepdims=True)).T)[0].size

    @cached_property
    def scaled(self) -> Floats:
        return to_unit_range(self.values, together=self.one_scale)

    @cached_property
    def _landscape(self) -> Landscape:
        return Landscape.over(
            self.scaled,
            self.index,
            self.earlier,
            non_negative=self.non_negative,
            whiten=self.whiten,
        )

    def landscape(self, clusters: int | None) -> Landscape:
        """The function to maximise. Only the dynamic index depends on the number of clusters."""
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
        drawn = resampled_rows(self.seed, self.scaled.shape[1], number)
        resample = self.scaled.take(drawn, axis=1)
        if not np.ptp(resample, axis=1).any():
            return None
        gains = reciprocal(np.ptp(resample, axis=None if self.one_scale else 1, keepdims=True))
        search = replace(self, values=resample).search(BRIEF, clusters, number)
        best = search.run(search.sample.climb(search.landscape.point(original.direction)))
        direction = _unit(search.landscape.weights(best.point))
        return Replicate.of(self.scaled, drawn, direction, gains[:, 0], original.solution)

    def noise_silhouettes(self, number: int, clusters: int | None) -> Floats:
        """What a short search finds in the table itself (number 0), or in noise like it.

        There is the weakest cluster's silhouette for each number of clusters, unless that is given.
        """
        values, rows = self.scaled, self.scaled.shape[1]
        counts = [clusters] if clusters else range(2, most_clusters(rows) + 1)
        if rows > SEARCH_ROWS:
            drawn = stream(self.seed, "pursuit noise rows").choice(rows, SEARCH_ROWS, replace=False)
            values = values.take(drawn, axis=1)
        if np.count_nonzero(np.ptp(values, axis=1)) <= len(self.earlier):
            return np.zeros(len(counts))
        if number:
            # By the seed alone, all tables of one shape would share the same lucky noise.
            own = zlib.crc32(values[:, :_HASHED_ROWS].argsort(kind="stable").tobytes())
            values = noise_like(values, stream(self.seed, "pursuit noise", own, number))
        earlier = tuple(each * np.ptp(values, axis=1) for each in self.earlier)  # Scaled anew.
        table = replace(self, values=values, earlier=earlier)
        search = table.search(against_noise(whiten=self.whiten), clusters)
        scores = project(table.scaled, search.landscape.weights(search.run().point))
        return np.array([weakest_silhouette(scores, count) for count in counts])


def _unit(weights: Floats) -> Floats:
    return weights / np.linalg.norm(weights)


def noise_like(columns: Floats, generator: np.random.Generator) -> Floats:
    """Noise with exactly these features' means and covariance, for an exact test of a Gaussian.

    This is a rotation test (Langsrud, 2005). A clearly skewed feature's noise is then skewed alike,
    a flat one's is made uniform, and a rating's is rounded to its own values.
    """
    means, rows = columns.mean(axis=1, keepdims=True), columns.shape[1]
    variances, axes = principal_axes((columns - means).T)
    draws = generator.standard_normal((rows, variances.size))
    frame, triangle = np.linalg.qr(draws - draws.mean(axis=0))
    noise = means + (axes * np.sqrt(variances * rows)) @ (frame * np.sign(triangle.diagonal())).T
    shapes = zip(_lognormal_shapes(columns).tolist(), are_flat(columns), strict=True)
    for place, (sigma, is_flat) in enumerate(shapes):
        if sigma or is_flat:
            z = (noise[place] - means[place]) / (spread := columns[place].std())
            shaped = ndtr(z) if is_flat else np.sign(sigma) * np.exp(sigma * z)
            noise[place] = means[place] + (shaped - shaped.mean()) * spread / (shaped.std() or 1)
    for place in np.flatnonzero(are_ratings(columns)).tolist():
        noise[place, noise[place].argsort()] = np.sort(columns[place])
    return np.where(np.ptp(columns, axis=1, keepdims=True) > 0, noise, columns)


def are_flat(columns: Floats) -> Bools:
    """Which features have tails as short as those of uniform values, such as ranks."""
    squares = (columns - columns.mean(axis=1, keepdims=True)) ** 2
    is_low = (squares**2).mean(axis=1) < _FLAT_KURTOSIS * squares.mean(axis=1) ** 2
    return np.asarray(is_low & (np.ptp(columns, axis=1) > 0) & (columns.shape[1] >= _FEWEST_FLAT))


def are_ratings(columns: Floats) -> Bools:
    """Which features take a few repeated values, whose steps make no clusters. Two values do."""
    sample = np.sort(columns[:, :: 1 + columns.shape[1] // SEARCH_ROWS])
    distinct = 1 + np.count_nonzero(np.diff(sample), axis=1)
    few = (distinct > 2) & (distinct <= min(_MOST_GRADES, sample.shape[1] / 2))
    return np.array([it and not _has_valley(own) for it, own in zip(few, sample, strict=True)])


def _has_valley(values: Floats) -> bool:
    """Whether some step is clearly rarer than one on each side of it, or has no rows at all."""
    grades, counts = np.unique_counts(values)
    steps = np.diff(grades)
    counts = np.insert(counts, 1 + np.flatnonzero(steps > 1.5 * steps.min()), 0)
    rim = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    return bool((rim - counts > SURE * np.sqrt(rim + counts)).any())


def _lognormal_shapes(columns: Floats) -> Floats:
    """The σ of a lognormal with each feature's deciles, or 0 if chance could explain its skew."""
    below, above = np.diff(np.quantile(columns, [0.1, 0.5, 0.9], axis=1), axis=0)
    varied = (below > 0) & (above > 0)
    sigmas = np.log(np.where(varied, above, 1) / np.where(varied, below, 1)) / ndtri(0.9)
    is_clear = np.abs(sigmas) > _CLEAR_SKEW / math.sqrt(columns.shape[1])
    return np.where(is_clear, sigmas.clip(-_MOST_SKEW, _MOST_SKEW), 0)


def noise_tables(confidence: float) -> int:
    """How many noise tables to draw: enough for p to reach half of 1 − `confidence`."""
    return min(max(round(2 / (1 - confidence)), 40), 10_000) - 1


def simulated_p_value(silhouettes: Floats) -> float:
    """From (tables, numbers of clusters): the table's own, followed by those of the noise tables.

    Each table takes its best number. Noise scores higher with some numbers than with others, so
    that silhouette is standardised by all the tables' silhouettes for the same number.
    """
    standard = (silhouettes - silhouettes.mean(axis=0)) / (silhouettes.std(axis=0) + _LEAST_SPREAD)
    found = standard[np.arange(len(standard)), silhouettes.argmax(axis=1)]
    hits = np.count_nonzero(found[1:] >= found[0] - _ROUNDING)
    return monte_carlo_p_value(int(hits), found.size - 1)


def is_tall(rows: int, features: int, clusters: int) -> bool:
    """Whether the table is so tall that a bound can replace the simulation of noise."""
    return rows > max(_TALL_ROWS, _TALL_RATIO * max(features, clusters))


def bounded_p_value(silhouette: float, rows: int, features: int, *, flat: bool = False) -> float:
    """An upper bound on the p-value of a tall table, from a χ² tail. Any feature may be `flat`."""
    of_noise = _FLAT_SILHOUETTE if flat else _BELL_SILHOUETTE
    z = max(silhouette - of_noise, 0) * math.sqrt(rows) / _BELL_DEVIATION
    return max(float(chdtrc(_DEGREES_PER_FEATURE * features, z**2)), 1e-300)
