import numpy as np
import pytest
from scipy.stats import rankdata
from sklearn.decomposition import PCA

import restrap
from restrap.core.pursuit.ranking import resampled_rows
from restrap.errors import InputError
from restrap.local import compute

KIND = {"kind": "pp_components"}


def directions(result):
    return np.array([list(each.direction.values()) for each in result.components])


def test_components_and_composite_match_pca(bundled, columns):
    x = bundled["wine"].data
    standard = (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)
    pca = PCA().fit(standard)
    signed = pca.components_ * np.sign(pca.components_.sum(axis=1, keepdims=True))
    outcome = compute(KIND, columns(x))
    rows = outcome.tables["rows"]()
    assert directions(outcome.result) == pytest.approx(signed, abs=1e-9)
    composite = standard @ signed.T @ pca.explained_variance_ratio_
    assert rows["score"].to_numpy() == pytest.approx(composite)
    assert rows["component_2"].to_numpy() == pytest.approx(standard @ signed[1])
    assert outcome.result.rows[composite.argmax()].rank == 1


@pytest.mark.parametrize("robust", [False, True])
def test_only_directions_with_spread_count(robust):
    a, b = np.random.default_rng(0).normal(size=(2, 41))
    result = restrap.run({**KIND, "robust": robust}, {"a": a, "b": b, "sum": a + b, "k": 0 * a})
    found = directions(result)
    assert found @ found.T == pytest.approx(np.eye(2), abs=1e-9)
    assert not found[:, 3].any()
    assert sum(each.variance_share for each in result.components) == pytest.approx(1)


def test_outliers_steer_the_variance_but_not_the_mad(columns):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(400, 1)) + 0.3 * generator.normal(size=(400, 3))
    x[:20] += [30, -30, 0]
    classical, robust = (restrap.run({**KIND, "robust": on}, columns(x)) for on in (False, True))
    truth = np.ones(3) / np.sqrt(3)
    assert abs(directions(classical)[0] @ truth) < 0.5
    assert directions(robust)[0] @ truth > 0.95


def test_kept_components_keep_their_shares_of_the_whole(bundled, columns):
    table = columns(bundled["iris"].data)
    kept = restrap.run({**KIND, "components": 2}, table)
    assert kept.components == restrap.run(KIND, table).components[:2]


def test_a_mad_of_zero_is_explained():
    with pytest.raises(InputError, match="robust: more than half of the rows are alike"):
        restrap.run({**KIND, "robust": True}, {"a": [1, 1, 1, 1, 5], "b": [2, 2, 2, 2, 0]})


@pytest.mark.parametrize("non_negative", [False, True])
def test_intervals_match_a_pca_of_each_resample(non_negative, bundled, columns):
    x = bundled["wine"].data[::4, :5]
    spec = {**KIND, "resamples": 41, "confidence": 0.9, "components": 3}
    result = restrap.run({**spec, "non_negative": non_negative}, columns(x))
    composites, seconds, placed = [], [], []
    for number in range(41):
        drawn = x[resampled_rows(0, len(x), number)]
        pca = PCA(3).fit(drawn / drawn.std(axis=0))
        signed = pca.components_ * np.sign(pca.components_.sum(axis=1, keepdims=True))
        composite = (pca.explained_variance_ratio_ @ signed).clip(0 if non_negative else None)
        composites.append(composite)
        seconds.append(signed[1] * np.sign(signed[1] @ directions(result)[1]))
        placed.append(rankdata(-x / drawn.std(axis=0) @ composite, "min"))
    for found, drawn in ((result.weights, composites), (result.components[1].weights, seconds)):
        ends = [(each.interval.low, each.interval.high) for each in found]
        assert ends == pytest.approx(np.sort(drawn, axis=0)[[2, -3]].T, abs=1e-9)
    ends = [[row.rank_low, row.rank_high] for row in result.rows]
    reached = np.vstack([np.sort(placed, axis=0)[[2, -3]], [row.rank for row in result.rows]])
    assert ends == np.sort(reached, axis=0)[[0, -1]].T.tolist()


def test_resamples_with_no_mad_are_counted_and_left_out():
    result = restrap.run(
        {**KIND, "robust": True, "resamples": 20}, {"a": [1, 2, 4], "b": [3, 1, 2]}
    )
    assert [warning.code for warning in result.warnings] == ["degenerate_resamples"]


def test_a_result_stored_without_points_keeps_its_projection(bundled, columns):
    result = restrap.run(KIND, columns(bundled["wine"].data))
    stored = result.model_validate(result.model_dump(exclude={"points", "leaders"}))
    assert stored.report().charts["projection"] == result.report().charts["projection"]
