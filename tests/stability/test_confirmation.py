"""`stable` needs evidence on held-out rows."""

import numpy as np
import pytest
from scipy import stats

import restrap
from restrap.core.models.problem import Features, LearningProblem
from restrap.core.splits.folds import Units
from restrap.core.stability import confirmation
from restrap.core.stability.reliance import HeldOutShuffle


def stable(table, model, track, **more):
    spec = {"kind": "stability", "target": "y", "models": [model], "track": track, **more}
    estimates = restrap.run({"resamples": 10, **spec}, table).estimates
    return {each.name for each in estimates if each.stable}


def table_of(x, y):
    return {**{f"x{place}": column for place, column in enumerate(x)}, "y": y}


@pytest.mark.parametrize(
    ("model", "track"),
    [("linear", "coefficients"), ("linear", "importance"), ("logistic", "coefficients")],
)
def test_noise_beside_real_features_is_seldom_stable(model, track):
    found = []
    for *x, noise in np.random.default_rng(0).normal(size=(20, 13, 200)):
        y = x[0] - x[1] + noise
        found.append(stable(table_of(x, y if model == "linear" else y > 0), {"type": model}, track))
    assert all(each >= {"x0", "x1"} for each in found)
    assert sum(len(each) > 2 for each in found) <= 2


def test_collinear_features_are_not_important_to_a_target_of_noise():
    """Shuffling one of them always hurts, since their large coefficients cancel."""
    found = []
    for *x, shared, y in np.random.default_rng(0).normal(size=(20, 8, 100)):
        found.append(
            stable(table_of(shared + np.array(x) / 20, y), {"type": "linear"}, "importance")
        )
    assert sum(map(bool, found)) <= 2


def test_near_copies_of_a_real_feature_stay_important():
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, 200))
    table = table_of([a, a + b / 100, c], a + noise)
    assert stable(table, {"type": "ridge", "alpha": 50}, "importance") == {"x0", "x1"}


@pytest.mark.parametrize("positive", ["bad", "good"])
def test_only_the_levels_that_differ_are_stable(positive):
    generator = np.random.default_rng(0)
    kind = generator.choice(list("abcd"), 600, p=[0.4, 0.2, 0.2, 0.2])
    y = np.where(2 * (kind == "c") + generator.logistic(size=600) > 0.5, "bad", "good")
    found = stable({"kind": kind, "y": y}, {"type": "logistic"}, "coefficients", positive=positive)
    assert found == {"kind=c"}


def test_a_curve_that_no_line_shows_is_stable():
    *x, noise = np.random.default_rng(0).normal(size=(4, 300))
    found = stable(table_of(x, x[0] ** 2 + noise / 2), {"type": "knn"}, "importance")
    assert found == {"x0"}


@pytest.mark.parametrize("cluster_size", [1, 3])
def test_evidence_matches_least_squares_with_each_row_left_out(cluster_size):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(3, 60)) + generator.normal(size=60)
    y = x[0] + generator.normal(size=60) * np.abs(x[1])
    units = np.arange(60) // cluster_size
    problem = LearningProblem(Features(x, np.zeros(3, int)), y, Units(60))
    probe = HeldOutShuffle(problem, np.arange(60), units, y)

    def expected(lines):
        design = np.column_stack([*lines, np.ones(60)])
        slopes, (squares,), *_ = np.linalg.lstsq(design, y)
        degrees = 60 - design.shape[1]
        classical = np.linalg.inv(design.T @ design).diagonal() * squares / degrees
        moves = [np.linalg.lstsq(np.delete(design, i, 0), np.delete(y, i))[0] for i in range(60)]
        sums = (np.array(moves) - slopes).reshape(-1, cluster_size, len(slopes)).sum(axis=1)
        t = slopes / np.sqrt(np.maximum(classical, (sums**2).sum(axis=0)))
        return stats.norm.isf(stats.t.sf(t, min(degrees, units.max())))[:-1]

    given = x[:, None], y[None], probe
    np.testing.assert_allclose(confirmation.joint_evidence(*given), expected(x))
    alone = np.concatenate([expected([line]) for line in x])
    np.testing.assert_allclose(confirmation.lone_evidence(*given), alone)


@pytest.mark.parametrize("parameters", [1, 3, 30])
def test_p_values_allow_for_halves_that_share_an_accident(parameters):
    halves = np.random.default_rng(0).normal(size=(2, 20_000, parameters))
    evidence = np.vecdot(*halves) / np.linalg.norm(halves, axis=2)
    p = confirmation.confirmation_p_values(evidence, np.full(20_000, parameters))
    assert 0.002 < np.mean(p <= 0.01) < 0.012


def test_a_few_rows_that_match_by_chance_are_not_overwhelming_evidence():
    spec = {"kind": "stability", "target": "y", "models": [{"type": "logistic"}], "resamples": 10}
    random, least = np.random.default_rng(0), []
    for seed in range(150):
        y = random.permutation(np.repeat(list("abc"), 4))
        table = {"kind": np.repeat(list("pqrs"), 3), "y": y}
        found = restrap.run(spec | {"track": "coefficients", "seed": seed}, table).estimates
        least.append(min(each.held_out_p_value or 1 for each in found))
    assert min(least) > 1 / 34_650  # The targets can be arranged in only so many ways.
