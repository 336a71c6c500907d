"""The fast indices, sort and k-means against plain, slow versions."""

from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import silhouette_score

from restrap.core.pursuit.ascent import _log_index
from restrap.core.pursuit.grouping import Grouping, ranks, silhouette
from restrap.core.pursuit.indices import Index
from restrap.core.pursuit.kmeans import cluster_bounds
from restrap.core.pursuit.search import Landscape
from restrap.core.pursuit.sorting import sort_scores

seeded = settings(max_examples=150)
value = st.integers(-5, 5).map(float) | st.floats(-100, 100).map(lambda each: round(each, 6))
scores = st.lists(value, min_size=2, max_size=40).map(np.array)
seeds = st.integers(0, 10**6)
windows = st.sampled_from(
    [Index(spread=0.1), Index(spread=0.5), Index(extent=0.2), Index(0, 1, 3), Index(fixed=2.0)]
)


def gaps(z):
    return np.abs(z[:, None] - z)


def squares_within(ordered, bounds):
    return sum(ordered[a:b].var() * (b - a) for a, b in pairwise(bounds))


@seeded
@given(scores, windows)
def test_window_index_matches_all_pairs(z, index):
    window = index.spread * z.std(ddof=1) + index.extent * np.ptp(z) + index.fixed
    plain = z.std(ddof=1) * np.maximum(0, window - gaps(z)).sum()
    assert index.of(z) == pytest.approx(plain, rel=1e-9, abs=1e-9)


@seeded
@given(scores, st.integers(2, 6))
def test_dynamic_index_matches_all_pairs(z, clusters):
    labels = Grouping.of(z, clusters).labels(z)
    plain = gaps(z).sum() - gaps(z)[labels[:, None] == labels].sum()
    assert Index(clusters=clusters).of(z) == pytest.approx(plain, rel=1e-9, abs=1e-9)


@seeded
@given(st.lists(value, min_size=1, max_size=10), st.integers(1, 7))
def test_kmeans_matches_enumeration(values, clusters):
    ordered = np.sort(values)
    bounds = cluster_bounds(ordered, clusters)
    possible = min(clusters, len(set(values)))
    every = combinations(range(1, len(values)), possible - 1)
    least = min(squares_within(ordered, [0, *cuts, len(values)]) for cuts in every)
    assert len(bounds) == possible + 1
    assert squares_within(ordered, bounds) == pytest.approx(least, abs=1e-8)
    assert all(ordered[cut - 1] < ordered[cut] for cut in bounds[1:-1])


@pytest.mark.parametrize("clusters", [2, 5, 12, 33])
def test_kmeans_matches_the_quadratic_program_far_from_zero(clusters):
    ordered = np.sort(np.random.default_rng(clusters).lognormal(size=120))
    cost = np.full((121, 121), np.inf)
    for start, end in combinations(range(121), 2):
        cost[start, end] = squares_within(ordered, [start, end])
    least = cost[0]
    for _ in range(clusters - 1):
        least = (least[:, None] + cost).min(axis=0)
    found = squares_within(ordered, cluster_bounds(ordered + 1e8, clusters))
    assert found == pytest.approx(least[-1], rel=1e-6)


@pytest.mark.parametrize("outlier", [0.0, 1e9])
@pytest.mark.parametrize("rows", [1, 2, 777, 4096])
def test_sort_holds_when_an_outlier_crowds_the_buckets(rows, outlier):
    z = np.random.default_rng(rows).normal(size=rows).round(2)
    z[0] += outlier
    ordered, order = np.empty(rows), np.empty(rows, dtype=np.int64)
    sort_scores(z, ordered, order)
    assert np.array_equal(ordered, np.sort(z))
    assert np.array_equal(order, np.argsort(z, kind="stable"))


@settings(seeded, max_examples=60)
@given(seeds, windows | st.just(Index(clusters=3)), st.booleans(), st.booleans())
def test_gradient_matches_differences(seed, index, non_negative, whiten):
    generator = np.random.default_rng(seed)
    land = Landscape.over(
        generator.random((3, 25)), index, non_negative=non_negative, whiten=whiten
    )
    objective = (land.columns, land.metric, np.array(index, dtype=float), non_negative)
    point, slope, spare = generator.normal(size=3), np.empty(3), np.empty(3)
    _log_index(objective, point, slope)
    rises = [
        _log_index(objective, point + step, spare) - _log_index(objective, point - step, spare)
        for step in 1e-8 * np.eye(3)
    ]
    assert slope == pytest.approx(np.array(rises) / 2e-8, abs=1e-4)


@settings(seeded, max_examples=25)
@given(seeds, st.integers(2, 8))
def test_silhouette_matches_scikit_learn(seed, clusters):
    z = np.random.default_rng(seed).lognormal(size=40).round(1)
    labels = Grouping.of(z, clusters).labels(z)
    plain = silhouette_score(gaps(z), labels, metric="precomputed")
    assert silhouette(z, clusters) == pytest.approx(plain)


@pytest.mark.parametrize("size", [3, 7, 10, 13])
@pytest.mark.parametrize("value", [0.1, 0.7, 1 / 3])
def test_clusters_that_only_rounding_parts_have_a_silhouette(size, value):
    z = np.repeat([-1.0, value, np.nextafter(value, 1)], size)
    assert -1 <= silhouette(z, 3) <= 1


@seeded
@given(scores)
def test_a_rank_is_one_more_than_the_rows_ahead(z):
    assert ranks(z).tolist() == [1 + np.sum(z > each) for each in z]
