import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.estimator_checks import parametrize_with_checks

from restrap.core.pursuit import smoother
from restrap.core.pursuit.discriminant import PursuitDiscriminant
from restrap.core.pursuit.regression import PursuitRegressor


@parametrize_with_checks([PursuitRegressor(), PursuitDiscriminant()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_smoother_matches_dense_penalised_least_squares():
    generator, curve = np.random.default_rng(0), np.ones(smoother.CURVE_SIZE)
    z = generator.normal(size=200)
    y = np.sin(2 * z) + generator.normal(scale=0.2, size=200)
    smoother.smooth(z, y, curve)
    knots, eye = np.linspace(z.min(), z.max(), smoother.KNOTS), np.eye(smoother.KNOTS)
    basis, bends = np.array([np.interp(z, knots, each) for each in eye]), np.diff(eye, 2)
    fit = np.linalg.solve(
        basis @ basis.T + 200 * curve[smoother.STIFFNESS] * bends @ bends.T, basis
    )
    assert curve[: smoother.KNOTS] == pytest.approx(fit @ y)
    assert curve[smoother.DEGREES] == pytest.approx(np.trace(fit @ basis.T))


@pytest.mark.parametrize("rows", [600, 30_000])
def test_regression_recovers_two_ridges(rows):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(rows, 6))
    y = (x[:, 0] + x[:, 1]) ** 2 + 2 * np.tanh(2 * x[:, 2]) + 0.2 * generator.normal(size=rows)
    model = PursuitRegressor().fit(x, y)
    first, second, *_ = model.ridges(x)
    assert model.terms_ <= 3
    assert first.direction @ [1, 1, 0, 0, 0, 0] / np.sqrt(2) > 0.999
    assert second.direction[2] > 0.999


def test_regression_on_many_features():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(3000, 120))
    y = np.tanh(x[:, :9].sum(axis=1)) + np.abs(x[:, -1])
    assert PursuitRegressor(2).fit(x[:2000], y[:2000]).score(x[2000:], y[2000:]) > 0.98


@pytest.mark.parametrize("rows", [300, 20_000])
def test_the_ridges_add_up_to_the_prediction(rows):
    x = np.random.default_rng(0).normal(size=(rows, 3)) * [1, 50, 1e-3] + 7
    y = 100 * np.sin(x[:, 0]) - x[:, 1]
    model, standard = PursuitRegressor(3).fit(x, y), (x - x.mean(axis=0)) / x.std(axis=0)
    terms = [np.interp(standard @ r.direction, r.scores, r.effects) for r in model.ridges(x, 5000)]
    assert y.mean() + sum(terms) == pytest.approx(model.predict(x), abs=0.05)


def test_a_line_is_fitted_exactly_and_runs_on():
    x = np.random.default_rng(0).normal(size=(50, 3))
    model = PursuitRegressor().fit(x, x @ [1, 2, 3] + 1e6)
    assert model.terms_ == 1
    assert model.predict([[10, 10, 10]]) == pytest.approx(1e6 + 60, abs=1e-3)


def test_nothing_to_learn_gives_the_mean():
    assert PursuitRegressor().fit(np.ones((20, 2)), np.arange(20)).predict([[1, 5]]) == [9.5]
    assert PursuitRegressor().fit(np.eye(20), np.full(20, 3)).predict(np.ones((1, 20))) == [3]
    classifier = PursuitDiscriminant().fit(np.ones((4, 2)), [0, 1, 1, 1])
    assert classifier.predict_proba([[1, 5]])[0] == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize("penalty", [0, 0.3])
@pytest.mark.parametrize("dimensions", [1, 2])
def test_the_discriminant_index_is_the_highest(bundled, dimensions, penalty):
    x, y = bundled["wine"].data, bundled["wine"].target
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    within = z - np.array([z[y == each].mean(axis=0) for each in range(3)])[y]

    def index(a):
        scatters = ((1 - penalty) * r.T @ r + penalty * len(z) * np.eye(13) for r in (within, z))
        return 1 - np.divide(*(np.linalg.det(a @ each @ a.T) for each in scatters))

    model = PursuitDiscriminant(dimensions, penalty).fit(x, y)
    nudges = np.random.default_rng(0).normal(scale=0.01, size=(100, dimensions, 13))
    assert model.index_ == pytest.approx(index(model.directions_))
    assert max(map(index, model.directions_ + nudges)) < model.index_


def test_the_penalty_saves_a_wide_table():
    y = np.arange(440) % 2
    x = np.random.default_rng(0).normal(size=(440, 40))
    x[:, :10] += y[:, None]
    ours, plain = PursuitDiscriminant(), LinearDiscriminantAnalysis()
    scores = [model.fit(x[:40], y[:40]).score(x[40:], y[40:]) for model in (ours, plain)]
    assert scores[0] > max(0.85, scores[1] + 0.1)


def test_a_feature_that_parts_the_classes_perfectly_is_used():
    y = np.arange(60) % 3
    x = np.column_stack([y, np.random.default_rng(0).normal(size=60)])
    assert PursuitDiscriminant().fit(x, y).score(x, y) == 1
