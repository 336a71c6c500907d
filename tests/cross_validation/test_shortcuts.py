"""Every shortcut against brute-force refits of the same in-fold pipeline."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter
from sklearn.linear_model import LogisticRegression, Ridge

from restrap.analysis.modelling.model_types import Model
from restrap.analysis.modelling.models import candidates_of
from restrap.core.aggregates.metrics import mse, r2, rmse
from restrap.core.models.fitting import Training, cross_predict, scores_without_predicting
from restrap.core.models.lasso.logistic import SparseLogistic
from restrap.core.models.least_squares import RidgeRegression
from restrap.core.models.logistic import Logistic
from restrap.core.models.problem import Features, LearningProblem
from restrap.core.models.shortcuts.logistic import FullFit
from restrap.core.splits.bootstrap import OutOfBag
from restrap.core.splits.folds import Folds, Forward, Holdout, KFold, LeaveOut, Units

MODELS = TypeAdapter(list[Model])
SPLITS = [KFold(4, 2), Holdout(0.3, 3), LeaveOut(), OutOfBag(4), OutOfBag(33), Forward(3, 4, 18)]
QUIRKS = ["gaps", "category", "copy", "constant", "units", "offset", "lonely", "groups"]
QUIRKS += ["one gap", "answered"]


def problem_with(quirks, seed, rows=36, classes=0):
    random = np.random.default_rng(seed)
    columns, levels = list(random.normal(size=(2, rows))), [0, 0]
    signal = columns[0] - columns[1] ** 2 / 3 + random.normal(size=rows) * (3 if classes else 1)
    if "units" in quirks:
        columns = [columns[0] * 1e-5, columns[1] * 1e7]
    if "offset" in quirks:
        columns[1] = columns[1] + 2000
    extra = {
        "copy": (2 * columns[0], 0),
        "constant": (np.full(rows, 0.1), 0),
        "lonely": (1.0 * (np.arange(rows) == 3), 0),
        "category": (np.append(random.integers(3, size=rows - 1), 3), 4),
        "one gap": (np.where(np.arange(rows) == 5, np.nan, random.normal(size=rows)), 0),
        "answered": (np.where(random.random(rows) < 0.4, np.nan, 1.0), 0),
        "gaps": (np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows)), 0),
    }
    for column, count in (extra[quirk] for quirk in extra if quirk in quirks):
        columns, levels = [*columns, column], [*levels, count]
    target = np.argsort(np.argsort(signal)) * classes // rows if classes else signal + 50
    groups = np.arange(rows) % 11 if "groups" in quirks else None
    units = Units(rows, target if classes else None, groups, times=np.arange(rows))
    return LearningProblem(Features(np.array(columns), np.array(levels)), target, units, classes)


def candidates(*models, classify=False):
    return candidates_of(MODELS.validate_python(models), classify=classify, metrics=[])


def assert_matches_refits(problem, tried, folds, within=1e-8):
    """Returns how many refits each candidate needed."""
    found = cross_predict(problem, tried, folds, 0)
    assert not found.failed.any()
    for place, candidate in enumerate(tried):
        for fold in np.flatnonzero(folds.sizes):
            fitted = Training(problem, folds.train(fold)).fit(candidate, 0)
            wanted = fitted.predict(problem.features.take(folds.test(fold)))
            made = found.prediction[place, fold].take(np.arange(folds.sizes[fold]))
            pair = (
                (made.probabilities, wanted.probabilities)
                if problem.classes
                else (made.values, wanted.values)
            )
            np.testing.assert_allclose(*pair, rtol=within, atol=within, err_msg=candidate.name)
    return [len(log.choices) for log in found.logs]


def assert_matches_refits_on_columns_of_all_rows(problem, tried):
    """What leave-one-out ridge promises. Returns how many refits each candidate needed."""
    features, rows = problem.features, np.arange(problem.target.size)
    found = cross_predict(problem, tried, LeaveOut().all_folds(problem.units, 0), 0)
    for place, candidate in enumerate(tried):
        design = Training(problem, rows).fit(candidate, 0).design
        x = design.apply(features).T
        sources = np.append(np.full(len(design.products), -1), design.indicator_sources)
        for row in rows[:: -1 - rows.size // 50]:
            rest, tested = rows != row, x[row].copy()
            for feature in np.flatnonzero(features.levels):
                if features.columns[feature, row] not in features.columns[feature, rest]:
                    tested[sources == feature] = x[rest].mean(axis=0)[sources == feature]
            fitted = RidgeRegression(candidate.learner.alpha).fit(x[rest], problem.target[rest])
            wanted = fitted.predict(tested[None])
            np.testing.assert_allclose(found.prediction.values[place, row], wanted, rtol=1e-8)
    return [len(log.choices) for log in found.logs]


def with_columns(problem, columns, levels=0):
    features = problem.features
    more = (
        np.vstack([features.columns, columns]),
        np.append(features.levels, np.full(len(columns), levels)),
    )
    return replace(problem, features=Features(*more))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sets(st.sampled_from(QUIRKS)), st.sampled_from(SPLITS), st.integers(0, 999), st.data())
def test_least_squares_and_ridge(quirks, split, seed, data):
    problem = problem_with(quirks, seed)
    degree, scale = data.draw(st.integers(1, 2)), data.draw(st.booleans())
    tried = candidates({"type": "baseline"}, {"type": "linear", "degree": degree})
    ridges = candidates({"type": "ridge", "alpha": [0.01, 30], "degree": degree, "scale": scale})
    if isinstance(split, LeaveOut) and "groups" not in quirks:
        ridges = []
    assert_matches_refits(problem, tried + ridges, split.all_folds(problem.units, seed))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.sets(st.sampled_from(QUIRKS)), st.integers(0, 999), st.sampled_from([0, 60]), st.data())
def test_leave_one_out_ridge_refits_nothing(quirks, seed, extra, data):
    problem = problem_with(quirks - {"groups", "units"}, seed)
    problem = with_columns(problem, np.random.default_rng(seed + 1).normal(size=(extra, 36)))
    degree = 1 if extra or "lonely" in quirks else data.draw(st.integers(1, 2))
    model = {"type": "ridge", "alpha": [0.01, 30], "degree": degree}
    tried = candidates(model | {"scale": data.draw(st.booleans())})
    assert not any(assert_matches_refits_on_columns_of_all_rows(problem, tried))


def test_leave_one_out_ridge_with_pooled_levels_or_hardly_any_penalty():
    problem = problem_with(["copy"], 0, rows=600)
    pooled = with_columns(problem, np.minimum(np.arange(600.0), 300)[None], 301)
    tried = candidates({"type": "ridge", "alpha": [0.1, 10]})
    assert not any(assert_matches_refits_on_columns_of_all_rows(pooled, tried))
    levels = with_columns(problem, np.arange(600.0)[None] % 3, 3)
    tried = candidates({"type": "ridge", "alpha": [1e-10, 1e-4, 1]})
    assert not any(assert_matches_refits_on_columns_of_all_rows(levels, tried))


def test_a_row_that_sets_a_scale_is_left_out_of_it():
    problem = problem_with([], 0)
    problem.features.columns[0, 7] = 1e3
    tried = candidates({"type": "ridge", "alpha": [1, 30]})
    assert_matches_refits(problem, tried, LeaveOut().draw(problem.units, range(7, 8), 0))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sets(st.sampled_from(QUIRKS)), st.sampled_from(SPLITS), st.integers(0, 999), st.data())
def test_lasso_and_elastic_net(quirks, split, seed, data):
    problem = problem_with(quirks, seed)
    shared = {"alpha": [0.003, 0.3, 0.03], "degree": data.draw(st.integers(1, 2))}
    shared["scale"] = data.draw(st.booleans())
    net = {"type": "elastic_net", "l1_ratio": [0, 0.9]}
    tried = candidates({"type": "lasso"} | shared, net | shared)
    folds = split.all_folds(problem.units, seed)[-6:]
    assert_matches_refits(problem, tried, folds, 1e-7)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.sets(st.sampled_from(QUIRKS)), st.sampled_from(SPLITS), st.integers(0, 999), st.data())
def test_discriminant(quirks, split, seed, data):
    problem = problem_with(quirks, seed, rows=60, classes=data.draw(st.integers(2, 3)))
    model = {"type": "lda", "shrinkage": [0, 0.01, 1], "scale": data.draw(st.booleans())}
    tried = candidates(model, classify=True)
    folds = split.all_folds(problem.units, seed)
    assert_matches_refits(
        problem, tried, folds[np.unique(np.linspace(0, len(folds) - 1, 6, dtype=int))]
    )


@pytest.mark.parametrize("split", [KFold(4), LeaveOut(), OutOfBag(5), Forward(3, 20)], ids=repr)
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_rare_levels_and_gaps_force_no_refit(split, classes):
    quirks = ["category", "lonely", "gaps", "one gap", "answered"]
    problem = problem_with(quirks, 2, rows=150, classes=classes)
    models = [{"type": "linear"}, {"type": "lasso", "alpha": 0.01}, {"type": "elastic_net"}]
    if classes:
        balanced = {"type": "logistic", "C": 5, "class_weight": "balanced"}
        models = [{"type": "lda"}, {"type": "logistic", "C": 1}, balanced]
    folds = split.all_folds(problem.units, 0)
    folds = folds[np.array([0, 3, 5, 149])] if isinstance(split, LeaveOut) else folds
    assert not any(assert_matches_refits(problem, candidates(*models, classify=classes > 0), folds))


def test_discriminant_with_a_level_that_gives_the_class_or_fills_a_fold():
    problem = problem_with([], 1, rows=60, classes=3)
    telling = np.where(problem.target == 0, 2, np.arange(60) % 2)
    problem = with_columns(problem, np.array([telling, np.arange(60) == 0], dtype=float), 3)
    tried = candidates({"type": "lda"}, {"type": "lda", "shrinkage": 0.5}, classify=True)
    assert not any(assert_matches_refits(problem, tried, KFold(4).all_folds(problem.units, 0)))


@pytest.mark.parametrize("width", [3, 120])
def test_a_separated_fit_says_so_and_stays_finite(width):
    x = np.random.default_rng(0).normal(size=(300, width))
    with pytest.warns(UserWarning, match="separated"):
        fitted = Logistic().fit(x, 1 * (x[:, 0] > 0))
    np.testing.assert_allclose(fitted.predict_proba(x)[:, 1], x[:, 0] > 0, atol=1e-8)


def test_a_large_fit_says_that_a_level_lacks_a_class():
    x, y = np.random.default_rng(0).normal(size=(600, 30)), np.arange(600) % 6
    x[:, 0] = (np.arange(600) < 60) & (y > 0)
    with pytest.warns(UserWarning, match="separated"):
        fitted = Logistic().fit(x, y)
    assert fitted.predict_proba(x)[x[:, 0] == 1, 0].max() < 1e-2


def test_a_separated_level_forces_refits_of_its_own_rows_alone():
    problem = problem_with(["category"], 3, rows=80, classes=2)
    tried = candidates({"type": "logistic"}, classify=True)
    assert assert_matches_refits(problem, tried, LeaveOut().all_folds(problem.units, 0)) == [1]


def test_a_batch_of_folds_may_test_only_separated_rows():
    problem = problem_with(["category"], 3, rows=80, classes=2)
    tried, units = candidates({"type": "logistic"}, classify=True), problem.units
    rest = FullFit.of(problem, tried[0].recipe, problem.target, 0.0, False)._without_separated
    rest.__dict__["_optimum"] = None  # As when the other rows can be separated too.
    assert_matches_refits(problem, tried, LeaveOut().draw(units, range(79, 80), 0))


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("seed", range(6))
def test_a_lasso_on_dependent_levels_depends_on_neither_route_nor_list(classes, seed):
    problem = problem_with([], seed, rows=24, classes=classes)
    problem = with_columns(problem, 1.0 * np.random.default_rng(seed).integers(6, size=(4, 24)), 6)
    model = {"type": "lasso", "alpha": [1e-5, 1e-3, 0.02]}
    model = {"type": "logistic", "C": [1, 5, 30], "l1_ratio": 1} if classes else model
    tried, folds = candidates(model, classify=classes > 0), KFold(3).all_folds(problem.units, 0)
    assert_matches_refits(problem, tried, folds, 1e-5 if classes else 1e-8)


def test_logistic_with_many_unknowns_needs_no_refit():
    problem = problem_with(["category"], 3, rows=300, classes=6)
    problem = with_columns(problem, np.random.default_rng(0).normal(size=(20, 300)))
    tried, folds = candidates({"type": "logistic", "C": 1}, classify=True), KFold(3)
    assert not any(assert_matches_refits(problem, tried, folds.all_folds(problem.units, 0), 2e-5))


@pytest.mark.parametrize(("classes", "width"), [(2, 6), (3, 6), (2, 120)])
@pytest.mark.parametrize("share", [0, 0.5, 1])
@pytest.mark.parametrize("balanced", [False, True])
def test_logistic_fits_have_scikit_learn_s_objective(classes, width, share, balanced):
    random = np.random.default_rng(0)
    x = random.normal(size=(50, width))
    y = np.digitize(x[:, 0] + random.normal(size=50), [0.5, 1.2][: classes - 1])
    model = {"type": "logistic", "C": 0.7, "l1_ratio": share}
    model["class_weight"] = "balanced" if balanced else None
    (candidate,) = candidates(model, classify=True)
    ours = candidate.learner.clone(0).fit(x, y)
    settings = {name: model[name] for name in ("C", "l1_ratio", "class_weight")}
    wanted = LogisticRegression(
        **settings, solver="saga", tol=1e-10, max_iter=10**5, random_state=0
    )
    np.testing.assert_allclose(ours.predict_proba(x), wanted.fit(x, y).predict_proba(x), atol=1e-6)
    assert np.array_equal(ours.coef_ != 0, wanted.coef_ != 0)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_path_of_sparse_logistic_fits_matches_separate_ones(classes):
    problem = problem_with(["category", "copy", "lonely", "constant"], 0, rows=90, classes=classes)
    (candidate,) = candidates({"type": "logistic", "C": 1}, classify=True)
    x = Training(problem, np.arange(90)).fit(candidate, 0).design.apply(problem.features).T
    path = [SparseLogistic(penalty) for penalty in (1, 1e3, 0.01, 5)]
    SparseLogistic.fit_all(path, x, problem.target)
    for each in path:
        alone = SparseLogistic(each.penalty).fit(x, problem.target)
        np.testing.assert_allclose(each.predict_proba(x), alone.predict_proba(x), atol=1e-6)


@pytest.mark.parametrize(("rows", "width"), [(40, 5), (20, 30), (10, 90)])
@pytest.mark.parametrize("unit", [1, 1e6])
def test_a_path_of_ridges_matches_scikit_learn(rows, width, unit):
    x = np.random.default_rng(0).normal(size=(rows, width))
    y, x[:, 0] = x[:, 0] + np.sin(np.arange(rows)), x[:, 0] * unit
    path = [RidgeRegression(alpha) for alpha in np.logspace(-6, 4, 6)]
    RidgeRegression.fit_all(path, x, y)
    for each in path:
        wanted = Ridge(each.alpha, solver="svd").fit(x, y).coef_
        np.testing.assert_allclose(each.coef_, wanted, atol=1e-8)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.sets(st.sampled_from(QUIRKS)), st.sampled_from(SPLITS), st.integers(0, 999), st.data())
def test_logistic(quirks, split, seed, data):
    problem = problem_with(quirks, seed, rows=60, classes=data.draw(st.integers(2, 3)))
    model = {"type": "logistic", "C": [None, 0.5], "scale": data.draw(st.booleans())}
    tried = candidates({"type": "baseline"}, model, classify=True)
    assert_matches_refits(problem, tried, split.all_folds(problem.units, seed)[:12])


@pytest.mark.parametrize("split", SPLITS[:5], ids=repr)
@pytest.mark.parametrize(("quirks", "degree"), [((), 1), ((), 3), (("gaps",), 1), (("units",), 1)])
def test_ordinary_folds_need_no_refit(split, quirks, degree):
    problem = problem_with(quirks, 1, rows=80)
    tried = candidates(
        {"type": "linear", "degree": degree},
        {"type": "ridge", "alpha": [0.1, 10], "degree": degree, "scale": [True, False]},
    )
    tried = tried[:1] if isinstance(split, LeaveOut) else tried
    assert not any(assert_matches_refits(problem, tried, split.all_folds(problem.units, 0)[:34]))


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_folds_start_from_the_full_fit(classes):
    problem = problem_with(["gaps"], 2, rows=400, classes=classes)
    tried = candidates({"type": "logistic", "C": [None, 0.1]}, classify=True)
    assert not any(assert_matches_refits(problem, tried, KFold(10).all_folds(problem.units, 0)))
    assert not any(assert_matches_refits(problem, tried, Folds.whole(400)))


@pytest.mark.parametrize("split", [KFold(4), LeaveOut(), OutOfBag(3)], ids=repr)
def test_many_targets_at_once_match_one_at_a_time(split):
    problem = problem_with(["category"], 4)
    targets = np.array([np.roll(problem.target, shift) for shift in range(3)])
    tried = candidates({"type": "baseline"}, {"type": "ridge", "alpha": [1, 9]}, {"type": "linear"})
    folds = split.all_folds(problem.units, 0)
    together = cross_predict(problem, tried, folds, 0, targets=targets).scores(problem, mse)
    for line, target in enumerate(targets):
        alone = cross_predict(problem.with_target(target), tried, folds, 0)
        np.testing.assert_allclose(together[:, line], alone.scores(problem, mse), rtol=1e-9)


@pytest.mark.parametrize("quirks", [(), ("gaps", "copy", "units")])
@pytest.mark.parametrize("split", [KFold(3, 3), Holdout(0.3, 2)], ids=repr)
def test_squared_errors_need_no_predictions(quirks, split):
    problem = problem_with(quirks, 5, rows=3001)
    lasso = {"type": "lasso", "alpha": [0.01, 0.2]}
    tried = candidates({"type": "linear"}, {"type": "ridge", "alpha": [1, 500]}, lasso)
    metrics = [mse, rmse, r2]
    for folds in (split.all_folds(problem.units, 0), Folds.whole(3001)):
        assert_matches_refits(problem, tried, folds)
        wanted = [
            cross_predict(problem, tried, folds, 0).scores(problem, metric) for metric in metrics
        ]
        found = scores_without_predicting(problem, tried, metrics, folds)
        np.testing.assert_allclose(found, np.stack(wanted, axis=1), rtol=1e-9)


def test_single_precision_steps_cost_no_accuracy_on_many_rows():
    problem = problem_with([], 6, rows=20_000)
    tried = candidates({"type": "ridge", "alpha": [0, 50], "scale": [True, False]})
    assert not any(assert_matches_refits_on_columns_of_all_rows(problem, tried))
    problem = problem_with([], 6, rows=20_000, classes=2)
    tried = candidates({"type": "logistic", "C": [None, 0.01]}, classify=True)
    assert not any(assert_matches_refits(problem, tried, KFold(3).all_folds(problem.units, 0)))
    assert not any(assert_matches_refits(problem, tried, Folds.whole(20_000)))
