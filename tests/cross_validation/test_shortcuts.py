"""Every shortcut against brute-force refits of the same in-fold pipeline."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from restrap.analysis.modelling.model_types import Model
from restrap.analysis.modelling.models import candidates_of
from restrap.core.aggregates.metrics import mse, r2, rmse
from restrap.core.models.fitting import Training, cross_predict, scores_without_predicting
from restrap.core.models.problem import Features, LearningProblem
from restrap.core.splits.bootstrap import OutOfBag
from restrap.core.splits.folds import Folds, Forward, Holdout, KFold, LeaveOut, Units

MODELS = TypeAdapter(list[Model])
SPLITS = [KFold(4, 2), Holdout(0.3, 3), LeaveOut(), OutOfBag(4), OutOfBag(33), Forward(3, 4, 18)]
QUIRKS = ["gaps", "category", "copy", "constant", "units", "offset", "lonely", "groups"]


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


def assert_matches_refits(problem, tried, folds):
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
            np.testing.assert_allclose(*pair, rtol=1e-8, atol=1e-8, err_msg=candidate.name)
    return [len(log.choices) for log in found.logs]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sets(st.sampled_from(QUIRKS)), st.sampled_from(SPLITS), st.integers(0, 999), st.data())
def test_least_squares_and_ridge(quirks, split, seed, data):
    problem = problem_with(quirks, seed)
    degree, scale = data.draw(st.integers(1, 2)), data.draw(st.booleans())
    tried = candidates(
        {"type": "baseline"},
        {"type": "linear", "degree": degree},
        {"type": "ridge", "alpha": [0.01, 30], "degree": degree, "scale": scale},
    )
    assert_matches_refits(problem, tried, split.all_folds(problem.units, seed))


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
    assert not any(assert_matches_refits(problem, tried, split.all_folds(problem.units, 0)[:34]))


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_folds_start_from_the_full_fit(classes):
    problem = problem_with(["gaps"], 2, rows=400, classes=classes)
    tried = candidates({"type": "logistic", "C": [None, 0.1]}, classify=True)
    assert not any(assert_matches_refits(problem, tried, KFold(10).all_folds(problem.units, 0)))
    assert not any(assert_matches_refits(problem, tried, Folds.whole(400)))


def test_leave_one_out_allows_for_each_folds_own_scaling_on_many_rows():
    problem = problem_with([], 3, rows=5000)
    tried = candidates({"type": "ridge", "alpha": [1, 300, 1e4]})
    assert not any(
        assert_matches_refits(problem, tried, LeaveOut().draw(problem.units, range(20), 0))
    )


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
    tried = candidates({"type": "linear"}, {"type": "ridge", "alpha": [1, 500]})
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
    tried = candidates({"type": "linear"}, {"type": "ridge", "alpha": 50, "scale": [True, False]})
    assert not any(
        assert_matches_refits(problem, tried, LeaveOut().draw(problem.units, range(8), 0))
    )
    problem = problem_with([], 6, rows=20_000, classes=2)
    tried = candidates({"type": "logistic", "C": [None, 0.01]}, classify=True)
    assert not any(assert_matches_refits(problem, tried, KFold(3).all_folds(problem.units, 0)))
    assert not any(assert_matches_refits(problem, tried, Folds.whole(20_000)))
