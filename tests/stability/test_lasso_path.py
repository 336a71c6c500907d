import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import enet_path, lasso_path

from restrap.core.models.lasso.path import Lasso


def sparse_problem(rows, width, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, width)) + 0.5 * rng.normal(size=(rows, 1))
    return x, x[:, :5].sum(axis=1) + rng.normal(size=rows)


def grid(lasso, depth=100, count=20):
    return lasso.largest_penalty * np.geomspace(1, 1 / depth, count)


def kkt_gap(x, y, weights, penalties, path, intercepts):
    residuals = y - intercepts[:, None] - path @ x.T
    correlations = (residuals * weights) @ x / weights.sum()
    bounds = penalties[:, None]
    gaps = np.where(
        path == 0, np.abs(correlations) - bounds, np.abs(correlations - np.sign(path) * bounds)
    )
    return max(gaps.max(), np.abs(residuals @ weights).max() / weights.sum())


@pytest.mark.parametrize(("rows", "width"), [(200, 12), (40, 150), (60, 60)])
def test_matches_tightly_converged_coordinate_descent(rows, width):
    x, y = sparse_problem(rows, width)
    lasso = Lasso(x, y)
    penalties = grid(lasso)[1:]
    path, _ = lasso.solve(penalties)
    tight = {"alphas": penalties, "tol": 1e-14, "max_iter": 10**6}
    expected = lasso_path(x - x.mean(axis=0), y - y.mean(), **tight)[1].T
    assert np.array_equal(path != 0, expected != 0)
    np.testing.assert_allclose(path, expected, atol=1e-8)


@pytest.mark.parametrize(("rows", "width"), [(200, 12), (40, 150), (15, 600)])
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.99])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_elastic_net_meets_its_optimality_conditions(rows, width, share):
    x, y = sparse_problem(rows, width)
    lasso = Lasso(x, y)
    alphas = grid(lasso, count=8)
    path, intercepts = lasso.solve(alphas, share)
    pulls = (y - intercepts[:, None] - path @ x.T) @ x / rows - alphas[:, None] * (1 - share) * path
    bounds = alphas[:, None] * share
    assert (np.abs(pulls) < bounds + 1e-9).all()
    np.testing.assert_allclose(pulls * (path != 0), bounds * np.sign(path), atol=1e-9)
    if share == 0.5:
        tight = {"alphas": alphas, "tol": 1e-14, "max_iter": 10**5}
        expected = enet_path(x - x.mean(axis=0), y - y.mean(), l1_ratio=share, **tight)[1].T
        np.testing.assert_allclose(path, expected, atol=1e-8)


def test_weights_act_as_repeated_rows():
    x, y = sparse_problem(50, 80)
    counts = np.random.default_rng(1).poisson(1, 50)
    repeated = Lasso(x.repeat(counts, axis=0), y.repeat(counts))
    penalties = grid(repeated)
    weighted = Lasso(x, y, counts.astype(float)).solve(penalties)
    for ours, expected in zip(weighted, repeated.solve(penalties), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-10)


def test_standardising_acts_as_scaled_columns():
    x, y = sparse_problem(50, 200)
    x *= np.geomspace(1e-6, 1e6, 200)
    scaled = Lasso(x / x.std(axis=0), y)
    penalties = grid(scaled, depth=3)
    path, _ = Lasso(x, y, standardise=True).solve(penalties)
    np.testing.assert_allclose(path * x.std(axis=0), scaled.solve(penalties)[0], atol=1e-10)


def test_a_column_that_the_first_guess_misses_is_found(monkeypatch):
    x, y = sparse_problem(40, 300)
    lasso = Lasso(x, y)
    penalties = grid(lasso)
    monkeypatch.setattr(lasso, "_first_guess", lambda _: np.arange(300) == 299)
    assert kkt_gap(x, y, np.ones(40), penalties, *lasso.solve(penalties)) < 1e-10


def test_copies_share_a_coefficient_and_constants_get_none():
    x, y = sparse_problem(30, 40)
    plain = Lasso(x, y)
    penalties = grid(plain)
    expected, _ = plain.solve(penalties)
    wider = np.column_stack([x, x[:, 0], 3 - x[:, 0], np.full(30, 0.1)])
    path, _ = Lasso(wider, y).solve(penalties)
    np.testing.assert_allclose(path[:, [0, 40, 41]], expected[:, :1] * [1, 1, -1] / 3, atol=1e-10)
    np.testing.assert_allclose(path[:, 1:40], expected[:, 1:], atol=1e-10)
    assert not path[:, 42].any()


@pytest.mark.parametrize("seed", [120, 192, 276])
def test_of_equal_solutions_it_takes_the_limit_of_the_elastic_net(seed):
    x, y, weights = awkward_problem(seed, 11, 40, "ties")
    lasso = Lasso(x, y, weights)
    penalties = grid(lasso, depth=300, count=8)
    path, _ = lasso.solve(penalties)
    np.testing.assert_allclose(path, lasso.solve(penalties, 1 - 1e-6)[0], atol=1e-4)
    backwards, _ = Lasso(x[:, ::-1], y, weights).solve(penalties)
    np.testing.assert_allclose(path, backwards[:, ::-1], atol=1e-8)


def test_a_column_in_huge_units_is_as_good_as_free():
    x, y = sparse_problem(40, 6)
    units = np.array([[1e17, 1, 1, 1, 1, 1], [1e5, 1, 1, 1, 1, 1]])
    huge, large = (Lasso(x * each, y).solve(np.array([0.01]))[0] * each for each in units)
    np.testing.assert_allclose(huge, large, atol=1e-6)


def test_penalties_may_come_in_any_order():
    lasso = Lasso(*sparse_problem(30, 8))
    penalties, order = grid(lasso, count=4) * 2, [2, 0, 3, 1]
    assert np.array_equal(lasso.solve(penalties[order])[0], lasso.solve(penalties)[0][order])


def test_a_constant_target_selects_nothing():
    path, intercepts = Lasso(sparse_problem(9, 4)[0], np.full(9, 0.3)).solve(np.array([1.0, 0.0]))
    assert not path.any()
    assert intercepts.tolist() == [0.3, 0.3]


def test_no_penalty_is_least_squares():
    x, y = sparse_problem(50, 6)
    path, intercepts = Lasso(x + 1e6, y).solve(np.zeros(1))
    expected = np.linalg.lstsq(np.column_stack([x, np.ones(50)]), y)[0][:6]
    np.testing.assert_allclose(path[0], expected, atol=1e-8)
    assert intercepts[0] == pytest.approx(y.mean() - (x + 1e6).mean(axis=0) @ expected)


def test_a_tall_table_never_holds_every_penalty_s_residuals():
    *x, noise = np.random.default_rng(0).normal(size=(3, 200_000))
    lasso = Lasso(np.transpose(x), x[0] + noise)
    penalties = np.geomspace(1, 0.01, 100)
    lasso.solve(penalties[:1])
    tracemalloc.start()
    path, _ = lasso.solve(penalties)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < penalties.size * noise.nbytes / 2
    np.testing.assert_allclose(path[:, 0], 1 - penalties, atol=0.01)


def awkward_problem(seed, rows, width, style):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, width))
    y = x[:, 0] + rng.normal(size=rows)
    if style == "ties":
        x, y = (x > 0.5).astype(float), y.round()
    elif style == "blends":
        x = x[:, :3] @ rng.integers(-1, 2, size=(min(3, width), width)) / 2
    elif style == "near copies":
        x[:, 1::2] = x[:, :-1:2] + 10.0 ** rng.integers(-13, -2) * x[:, 1::2]
    elif style == "scales":
        x *= 10.0 ** rng.integers(-3, 3, size=width)
    return x, y, rng.integers(1, 4, size=rows).astype(float)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    st.integers(0, 10**6),
    st.integers(2, 30),
    st.integers(1, 90),
    st.sampled_from(["plain", "ties", "blends", "near copies", "scales"]),
)
def test_awkward_tables_meet_the_optimality_conditions(seed, rows, width, style):
    x, y, weights = awkward_problem(seed, rows, width, style)
    lasso = Lasso(x, y, weights)
    penalties = grid(lasso, depth=1000)
    tolerance = 1e-5 if style == "near copies" else 1e-8
    assert kkt_gap(x, y, weights, penalties, *lasso.solve(penalties)) < tolerance
