"""`pp_clustering` and `pp_dynamic_clustering`, through `restrap.run`."""

import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

import restrap
from restrap.core.pursuit.clustering import Replicate, Solution, share_kept
from restrap.core.pursuit.grouping import Grouping, ranks
from restrap.core.pursuit.ranking import rank_intervals
from restrap.errors import InputError, LimitError
from restrap.kinds import catalog
from restrap.local import compute
from restrap.tables.outline import Outline

EXAMPLES = Path(__file__).parents[2] / "examples"
WINDOWED, DYNAMIC = {"kind": "pp_clustering"}, {"kind": "pp_dynamic_clustering"}
both_kinds = pytest.mark.parametrize("kind", [WINDOWED, DYNAMIC], ids=["windowed", "dynamic"])


def blobs(rows=90, groups=3, features=4):
    generator, truth = np.random.default_rng(0), np.arange(rows) % groups
    return generator.normal(size=(rows, features)) + 10 * truth[:, None], truth


def unit(x):
    return (x - x.min(axis=0)) / np.ptp(x, axis=0)


def of_rows(result, field):
    return np.array([getattr(row, field) for row in result.rows])


def weights(result):
    return np.array(list(result.direction.values()))


def codes(result):
    return [warning.code for warning in result.warnings]


@pytest.mark.parametrize(
    ("window", "radius"),
    [
        ({}, lambda z: 0.5 * z.std(ddof=1)),
        ({"rule": "range", "factor": 0.2}, lambda z: 0.2 * np.ptp(z)),
        ({"rule": "wide"}, lambda z: np.ptp(z) + 1),
        ({"rule": "fixed", "value": 0.3}, lambda z: 0.3),
    ],
)
def test_no_direction_in_the_plane_beats_the_one_found(window, radius, columns):
    def index(z):
        return z.std(ddof=1) * np.maximum(0, radius(z) - np.abs(z[:, None] - z)).sum()

    x = np.random.default_rng(1).lognormal(size=(30, 2))
    result = restrap.run({**WINDOWED, "window": window}, columns(x))
    z = unit(x) @ weights(result)
    swept = max(index(unit(x) @ [np.cos(a), np.sin(a)]) for a in np.linspace(0, np.pi, 1500))
    assert of_rows(result, "score") == pytest.approx(z, abs=1e-8)
    assert (result.index, result.radius) == pytest.approx((index(z), radius(z)))
    assert result.index >= swept * (1 - 1e-6)
    assert np.linalg.norm(weights(result)) == pytest.approx(1)
    assert weights(result).sum() > 0
    assert 1 <= result.starts_at_best <= result.starts


@both_kinds
@pytest.mark.parametrize("groups", [2, 3, 5])
def test_auto_finds_the_groups_and_numbers_them_from_the_top(kind, groups, columns):
    x, truth = blobs(groups=groups)
    result = restrap.run(kind, columns(x))
    assert of_rows(result, "cluster").tolist() == (groups - truth).tolist()
    assert [cluster.size for cluster in result.clusters] == [90 // groups] * groups
    assert result.warnings == []


def test_one_bell_curve_is_not_passed_off_as_clusters(columns):
    x = np.random.default_rng(0).normal(size=(1500, 3))
    assert "weak_clusters" in codes(restrap.run(WINDOWED, columns(x)))


@both_kinds
def test_a_cost_column_is_its_negation(kind, columns):
    x = blobs()[0]
    flipped = restrap.run({**kind, "cost": ["x1"]}, columns(x * [1, -1, 1, 1]))
    plain = restrap.run({**kind, "non_negative": True}, columns(x))
    assert flipped == plain.model_copy(update={"cost": ["x1"]})


@both_kinds
@pytest.mark.parametrize("whiten", [False, True])
def test_non_negative_weights(kind, whiten, columns):
    table, spec = columns(blobs()[0] * [1, -1, 1, 1]), {**kind, "whiten": whiten, "clusters": 3}
    free, bound = restrap.run(spec, table), restrap.run({**spec, "non_negative": True}, table)
    assert weights(free).min() < 0
    assert weights(bound).min() == 0
    assert bound.index < free.index


@both_kinds
def test_whitening_finds_clusters_off_the_main_axis(kind, columns):
    generator, truth = np.random.default_rng(0), np.arange(200) % 2
    along, across = 10 * generator.normal(size=200), truth + 0.08 * generator.normal(size=200)
    table = columns(np.column_stack([along + across, along - across, 2 * along]))
    found = [restrap.run({**kind, "clusters": 2, "whiten": on}, table) for on in (False, True)]
    plain, whitened = (adjusted_rand_score(truth, of_rows(each, "cluster")) for each in found)
    assert plain < 0.1
    assert whitened == 1


@both_kinds
def test_awkward_rows_and_columns(kind, columns):
    x = blobs(30)[0]
    x = np.vstack([x, x[:1]])
    table = {name: [None, *column] for name, column in columns(x).items()}
    table |= {"*": [7] * 32, "note": ["text"] * 32}
    result = restrap.run(kind, table)
    assert (result.rows_used, result.rows_dropped) == (31, 1)
    assert codes(result) == ["constant_column", "columns_ignored"]
    assert result.direction["*"] == 0
    assert result.index == pytest.approx(restrap.run(kind, columns(x)).index)
    first, twin = result.rows[0], result.rows[-1]
    assert (first.id, twin.id) == (1, 31)
    assert (first.score, first.rank, first.cluster) == (twin.score, twin.rank, twin.cluster)


@both_kinds
@pytest.mark.parametrize("values", [[1, 2], [-1e308, 0, 1e308], [1e-300, 2e-300, 9e-300]])
def test_tiny_and_extreme_tables(kind, values):
    result = restrap.run({**kind, "resamples": 20}, {"x": values})
    assert of_rows(result, "rank").tolist() == list(range(len(values), 0, -1))
    assert result.direction == {"x": 1}


@pytest.mark.parametrize(
    ("spec", "table", "message"),
    [
        ({"clusters": 3}, {"a": [1, 1, 2, 2]}, "clusters: 3 clusters need .* only 2"),
        ({}, {"a": [1, 1, 1], "b": [2, 2, 2]}, "every feature is constant"),
        ({}, {"t": ["x", "y"]}, "no numeric column"),
        ({"features": ["t"]}, {"t": ["x", "y"]}, "'t' is of type text"),
        ({"features": ["a", "a"]}, {"a": [1, 2]}, "listed twice"),
        ({}, {"a": [1, 2, 3], "b": [None, None, 1]}, "'b' is missing in 2 of 3"),
        ({}, {"a": [1, 2, np.inf]}, "'a' holds inf in row 2"),
        ({"cost": ["prise"]}, {"price": [1, 2]}, "cost: .* Did you mean 'price'"),
        ({"id": "nam"}, {"a": [1, 2], "name": ["x", "y"]}, "id: .* Did you mean 'name'"),
        ({"window": {"rule": "fixed"}}, {"a": [1, 2]}, "window: `value`"),
        ({"window": {"rule": "wide", "factor": 1}}, {"a": [1, 2]}, "takes no `factor`"),
        ({"whiten": True}, {"a": [1, 2, 4], "b": [3, 1, 2]}, "whiten: with 3 rows"),
    ],
)
def test_refusals_name_the_cause(spec, table, message):
    with pytest.raises(InputError, match=message):
        restrap.run({**WINDOWED, **spec}, table)


@pytest.mark.parametrize("kind", ["pp_clustering", "pp_components", "pp_decision"])
def test_row_numbers_are_not_an_indicator(kind, columns):
    table = columns(blobs(12)[0])
    numbered = {"bank_id": np.arange(12), **table}
    result = restrap.run({"kind": kind}, numbered)
    assert result.direction == restrap.run({"kind": kind}, table).direction
    assert codes(result) == ["identifier_column"]
    assert "bank_id" in restrap.run({"kind": kind, "features": [*numbered]}, numbered).direction


def test_a_check_without_the_rows_fixes_nothing_that_they_decide(columns):
    table = pl.DataFrame({"id": np.arange(2000), **columns(blobs(2000)[0])})
    spec = catalog.parse_spec({**WINDOWED, "prepare": {"where": "id < 50"}})
    outline = Outline.of(table)
    early = catalog.check(spec, Outline(outline.types, outline.rows))
    assert catalog.check(early, outline) == catalog.check(spec, outline)


def test_a_window_may_be_only_a_name():
    by_name, in_full = ({**WINDOWED, "window": each} for each in ("range", {"rule": "range"}))
    assert catalog.parse_spec(by_name) == catalog.parse_spec(in_full)
    assert catalog.parse_spec(by_name).window.factor == 0.25


@both_kinds
def test_whitening_shares_that_add_up_to_one(kind):
    x, truth = blobs(60, groups=2, features=1)
    share = (x[:, 0] + 5) / 20
    spec = {**kind, "whiten": True, "non_negative": True, "clusters": 2}
    result = restrap.run(spec, {"retail": share, "wholesale": 1 - share})
    assert adjusted_rand_score(truth, of_rows(result, "cluster")) == 1
    assert result.index == pytest.approx(restrap.run(spec, {"retail": share}).index)
    assert max(result.direction.values()) == pytest.approx(1, abs=0.05)


def test_too_much_work_is_refused_from_the_outline():
    outline = Outline({f"x{place}": "number" for place in range(12)}, 10_000_000)
    checked = catalog.check(catalog.parse_spec(WINDOWED), outline)
    assert checked.check(outline) == checked
    with pytest.raises(LimitError, match=r"resamples: .* hours"):
        catalog.check(catalog.parse_spec({**WINDOWED, "resamples": 5000}), outline)


@both_kinds
def test_a_new_worker_for_every_chunk_gives_the_same_answer(kind, columns):
    table = pl.DataFrame(columns(blobs(2100, features=3)[0]))
    spec = catalog.parse_spec({**kind, "resamples": 20, "seed": 5})

    def worker():
        return catalog.start(spec, Outline.of(table))

    parts = []
    while chunks := worker().plan(parts):
        parts += [pickle.loads(pickle.dumps(worker().run(each))) for each in chunks[::-1]][::-1]
    assert worker().merge(parts).result == restrap.run(spec, table)


@both_kinds
def test_a_large_table_takes_linear_memory(kind, columns):
    x, truth = blobs(100_000, features=12)
    table = pl.DataFrame(columns(x))
    restrap.run(kind, table.head(50))
    tracemalloc.start()
    outcome = compute(kind, table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * x.nbytes
    assert len(outcome.result.rows) == 1000
    assert np.array_equal(outcome.tables["rows"]()["cluster"], 3 - truth)


@both_kinds
def test_resamples_keep_one_sign_when_the_weights_sum_to_nothing(kind, columns):
    x = blobs(60, groups=2, features=2)[0] * [1, -1]
    result = restrap.run({**kind, "clusters": 2, "resamples": 60}, columns(x))
    assert abs(weights(result).sum()) < 0.2
    assert of_rows(result, "stability").min() == 1
    for each in result.weights:
        assert each.interval.low < each.value < each.interval.high
        assert each.interval.low * each.interval.high > 0
    assert np.all(of_rows(result, "rank_high") - of_rows(result, "rank_low") < 30)


def test_resamples_show_that_a_ranking_of_noise_is_unsteady(columns):
    x = np.random.default_rng(0).random((30, 6))
    result = restrap.run({**WINDOWED, "clusters": 3, "resamples": 60}, columns(x))
    assert np.median(of_rows(result, "rank_high") - of_rows(result, "rank_low")) > 12
    assert of_rows(result, "stability").mean() < 0.7


@pytest.mark.parametrize("kind", [WINDOWED, {"kind": "pp_components", "robust": True}])
def test_intervals_hold_the_tables_own_answer(kind, columns):
    x = np.random.default_rng(0).random((30, 6))
    result = restrap.run({**kind, "resamples": 20, "confidence": 0.6}, columns(x))
    assert all(row.rank_low <= row.rank <= row.rank_high for row in result.rows)
    assert all(it.interval.low <= it.value <= it.interval.high for it in result.weights)


@pytest.mark.parametrize(("rows", "slack"), [(50, 0), (20_000, 20)])
def test_rank_intervals_match_ranking_every_replicate(rows, slack):
    generator = np.random.default_rng(0)
    scaled = generator.random((2, rows))
    labels = Grouping.of(scaled[0], 2).labels(scaled[0])
    original = Solution(scaled[0], labels, 2, oriented=False)
    directions = np.column_stack([np.ones(41), generator.normal(scale=0.3, size=41)])
    replicates = [
        Replicate.of(scaled, np.arange(rows), -a, np.ones(2), original) for a in directions
    ]
    every = np.sort([ranks(z) for z in directions @ scaled], axis=0)
    kept = np.mean([Grouping.of(z, 2).labels(z) == labels for z in directions @ scaled], axis=0)
    low, high = rank_intervals(scaled, every[20], [each.rule for each in replicates], 0.9)
    assert np.abs([low - every[2], high - every[-3]]).max() <= slack
    assert share_kept(scaled, labels, replicates) == pytest.approx(kept)


@pytest.mark.parametrize("rule", ["spread", "range"])
def test_searching_a_sample_loses_nothing(rule, columns, monkeypatch):
    generator = np.random.default_rng(1)
    group = generator.integers(4, size=8000)
    x = generator.normal(size=(8000, 12)) + 1.5 * generator.normal(size=(4, 12))[group]
    spec, table = {**WINDOWED, "window": {"rule": rule}}, columns(np.exp(x / 2))
    sampled = restrap.run(spec, table).index
    monkeypatch.setattr("restrap.core.pursuit.search.SEARCH_ROWS", 8000)
    assert sampled >= 0.999 * restrap.run(spec, table).index


def test_the_banks_rank_alike_on_every_seed():
    spec = json.loads((EXAMPLES / "banks_synthetic.json").read_text()) | {"resamples": None}
    found = [restrap.run({**spec, "seed": s}, EXAMPLES / "banks_synthetic.csv") for s in range(5)]
    assert (found[0].rows_used, len(found[0].direction)) == (16, 12)
    assert len({tuple(of_rows(each, "rank")) for each in found}) == 1
