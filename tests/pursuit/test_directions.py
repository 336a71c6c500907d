"""Searching again, once the structure found has been taken out."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

import restrap
from restrap.jobs import codec
from restrap.kinds import catalog
from restrap.local import compute
from restrap.tables.outline import Outline


def two_clusterings(rows=80, seed=0):
    """The first shows in three columns, so it stays the widest even once it is a bell curve."""
    generator = np.random.default_rng(seed)
    first, second = generator.integers(2, size=(2, rows))
    x = generator.normal(size=(rows, 6))
    x[:, :3] += 6 * first[:, None]
    x[:, 3] += 10 * second
    return x, first, second


@pytest.mark.parametrize(
    ("kind", "more"),
    [
        ("pp_clustering", {"non_negative": True}),
        ("pp_clustering", {"whiten": True, "clusters": 2}),
        ("pp_dynamic_clustering", {}),
    ],
)
def test_two_clusterings_are_both_found_and_no_third(kind, more, columns):
    x, *truths = two_clusterings(seed=1)
    outcome = compute({"kind": kind, "directions": 3, "starts": 16, **more}, columns(x))
    rows, result = outcome.tables["rows"](), outcome.result
    for truth in truths:
        assert max(adjusted_rand_score(truth, rows[each]) for each in ("cluster", "cluster_2")) == 1
    assert [each.clustered for each in result.directions] == [True, True, False]
    assert "further clusters, 2 along direction 2." in result.report().sentence
    assert result.points == pytest.approx(rows["score", "score_2"].to_numpy())
    assert "projection" in result.report().charts


def test_a_third_clustering_is_seldom_claimed(columns):
    spec = {"kind": "pp_clustering", "directions": 3, "starts": 16, "non_negative": True}
    found = [restrap.run(spec, columns(two_clusterings(seed=at)[0])) for at in range(20)]
    first, second, third = np.sum([[it.clustered for it in each.directions] for each in found], 0)
    assert first == second == 20
    assert third <= 2


def test_the_second_direction_is_the_best_of_those_uncorrelated_with_the_first(columns):
    def index(z):
        return z.std(ddof=1) * np.maximum(0, z.std(ddof=1) / 2 - np.abs(z[:, None] - z)).sum()

    x = np.random.default_rng(1).lognormal(size=(30, 3))
    result = restrap.run({"kind": "pp_clustering", "directions": 2}, columns(x))
    alone = restrap.run({"kind": "pp_clustering"}, columns(x))
    assert (result.directions[:1], result.rows) == (alone.directions, alone.rows)
    unit = (x - x.min(axis=0)) / np.ptp(x, axis=0)
    first, second = (np.array([*each.direction.values()]) for each in result.directions)
    assert np.corrcoef(unit @ first, unit @ second)[0, 1] == pytest.approx(0, abs=1e-9)
    plane = np.linalg.svd([np.cov(unit.T) @ first]).Vh[1:]
    angles = np.linspace(0, np.pi, 1000)
    swept = max(index(unit @ ([np.cos(a), np.sin(a)] @ plane)) for a in angles)
    assert result.directions[1].index == pytest.approx(index(unit @ second))
    assert swept * (1 - 1e-6) <= result.directions[1].index <= result.index


def test_the_search_stops_when_no_spread_is_left():
    a, b = np.random.default_rng(0).normal(size=(2, 12))
    spec = {"kind": "pp_clustering", "directions": 4, "starts": 4}
    result = restrap.run(spec, {"a": a, "b": b, "sum": a + b, "constant": 0 * a})
    assert [each.direction["constant"] for each in result.directions] == [0, 0]
    assert "fewer_directions" in [warning.code for warning in result.warnings]


@pytest.mark.parametrize(
    "fields",
    [{"kind": "pp_dynamic_clustering", "directions": 2, "starts": 4}, {"kind": "pp_components"}],
    ids=["directions", "components"],
)
def test_a_new_worker_for_every_chunk_gives_the_same_answer(fields, columns):
    table = pl.DataFrame(columns(two_clusterings(20)[0]))
    spec = catalog.parse_spec({**fields, "resamples": 20})

    def worker():
        return catalog.start(spec, Outline.of(table))

    def sent(value):
        return codec.decode(codec.encode(value))

    parts = []
    while chunks := worker().plan(parts):
        parts += [sent(worker().run(sent(each))) for each in chunks]
    assert worker().merge(parts).result == restrap.run(spec, table)
