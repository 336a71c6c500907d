"""The default errors, from each row's influence, and the default repeats."""

from functools import partial

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats
from sklearn.metrics import r2_score, root_mean_squared_error

import restrap
from benchmarks.calibration.modelled import classes, far_reaching, normal, outlying, rare, wide
from benchmarks.calibration.validation_studies import NEIGHBOURS, TREE
from restrap.core.aggregates import metric_named
from restrap.core.aggregates.leaves import influence_of
from restrap.core.models.problem import Prediction
from restrap.core.models.scoring import quantity_of, score_rows
from restrap.core.validation.allowances import optimism_shares
from restrap.core.validation.blocks import PooledBlocks
from restrap.core.validation.uncertainty import training_influence
from restrap.local import compute
from tests.support.validating import BASELINE, ONE_OUT, covered, problem, runs, spec, verdicts

X, NOISE = np.random.default_rng(0).normal(size=(2, 200))
TABLE = {"x": X, "y": X + NOISE, "up": X + NOISE > 0, "shop": np.arange(200) // 4}
TABLE["top"] = stats.rankdata(X + NOISE) > 193
LINEAR, NEAREST = {"type": "linear"}, {"type": "knn", "n_neighbors": 1}


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        *((name, 0) for name in ("mse", "rmse", "mae", "r2", "wape", "pinball(0.8)")),
        *(
            (name, classes)
            for name in ("accuracy", "log_loss", "roc_auc", "mcc")
            for classes in (2, 3)
        ),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_influence_is_the_derivative_by_a_rows_count(name, classes, weighted):
    random, metric = np.random.default_rng(classes), metric_named(name)
    truth, made = X[:30], Prediction(random.normal(size=(2, 30)))
    if classes:
        odds = random.dirichlet(np.ones(classes), (2, 30)).mT.round(1) + 0.01  # With ties.
        truth, made = np.arange(30) % classes, Prediction(odds.argmax(axis=1), odds)
    case, weights = problem(truth, classes), random.uniform(1, 2, 30) if weighted else None
    nudged = (1 if weights is None else weights) * (1 + 1e-6 * np.eye(31, 30))
    scores = score_rows(case, metric, truth, made[:, None], nudged)
    found = influence_of(quantity_of(case, metric, truth, made, weights), (2,), 30)
    assert found == approx((scores[:, :-1] - scores[:, -1:]) / 1e-6, abs=1e-6)


@pytest.mark.parametrize(("name", "shrinkage"), [("mae", 0), ("mse", 1), ("mae", 1)])
def test_training_influence_is_what_refitting_shows(name, shrinkage):
    """Each row in turn counts for a little more in a ridge fit, which is then scored again."""
    x, errors = (
        np.random.default_rng(0).normal(size=1000),
        np.random.default_rng(1).exponential(size=1000),
    )
    y, metric, counts = x + errors, metric_named(name), 1 + np.eye(1001, 1000)
    centred = x - (counts @ x / counts.sum(axis=1))[:, None]
    slopes = (
        (counts * centred)
        @ y
        / ((counts * centred**2).sum(axis=1) + shrinkage * counts.sum(axis=1))
    )
    made = Prediction((counts @ y / counts.sum(axis=1))[:, None] + slopes[:, None] * centred)
    scores = score_rows(problem(y, 0), metric, y, made)
    (found,) = training_influence(problem(y, 0), metric, made[-1:])
    assert np.std(found - (scores[:-1] - scores[-1])) < 0.2 * np.std(found)


@pytest.mark.filterwarnings("error")
def test_predictions_that_are_all_alike_move_only_by_their_level():
    y, mae = np.array([0.0, 1, 2, 3, 14]), metric_named("mae")
    (found,) = training_influence(problem(y, 0), mae, Prediction(np.full((1, 5), 4.0)))
    assert np.corrcoef(found, y)[0, 1] == approx(1)


def losses(outcome, model, repeats):
    rows = outcome.tables["predictions"]().filter(model=model).sort("repeat", "row")
    return ((rows["truth"] - rows["prediction"]) ** 2).to_numpy().reshape(repeats, -1)


@pytest.mark.parametrize("group", [None, "shop"])
@pytest.mark.parametrize(
    ("model", "least", "most", "floor"), [(LINEAR, 1, 1.1, 0.4), (NEAREST, 1.7, 2.1, 1)]
)
def test_instability_adds_up_to_the_rows_own_variance_again(model, least, most, floor, group):
    outcome = compute(spec(model, split={"group": group}), TABLE)
    (found,) = outcome.result.models
    by_unit = (
        losses(outcome, found.name, 2).mean(axis=0).reshape(-1, 4 if group else 1).mean(axis=1)
    )
    assert found.scores["mse"].interval.method == "influence_t"
    variance, plain = found.scores["mse"].std_error ** 2, stats.sem(by_unit) ** 2
    by_folds = floor * (1 / 10 + 1 / 9) * np.var(found.fold_scores, ddof=1)
    assert max(least * plain, by_folds) <= variance <= max(most * plain, 1.1 * by_folds)


def test_ranks_and_verdicts_rest_on_the_same_errors():
    outcome = compute(spec(BASELINE, LINEAR, NEAREST), TABLE)
    result, pairs = outcome.result, outcome.tables["pairs"]()
    assert {each.difference.interval.method for each in result.against_best} == {"influence_t"}
    assert (result.tied_for_best, result.models[1].rank_high) == (["linear"], 1)
    (error,) = pairs.filter(model="linear", baseline="knn")["std_error"]
    assert error == result.against_best[1].difference.std_error
    gaps = (losses(outcome, "linear", 2) - losses(outcome, "knn", 2)).mean(axis=0)
    by_fold = np.subtract(*(each.fold_scores for each in result.models[1:]))
    corrected = np.sqrt((1 / 10 + 1 / 9) * by_fold.var(ddof=1))
    assert stats.sem(gaps) < error < max(1.45 * stats.sem(gaps), 1.01 * corrected)


@pytest.mark.parametrize(
    ("fields", "repeats", "method"),
    [
        ({}, 2, "influence_t"),
        ({"target": "up", "metrics": ["roc_auc"]}, 2, "influence_t"),
        ({"weight": "shop"}, 2, "influence_t"),
        ({"split": {"repeats": 1}}, 1, "influence_t"),
        ({"split": {"folds": 5}}, 1, "influence_t"),
        ({"split": {"folds": 5, "repeats": 7}}, 7, "influence_t"),
        ({"split": ONE_OUT}, 1, "influence_t"),
        ({"permutations": 1}, 1, "influence_t"),
        ({"prepare": {"last": 39}}, 1, "corrected_t"),
        ({"interval": "corrected_t"}, 1, "corrected_t"),
        ({"target": "up", "metrics": ["recall"]}, 2, "influence_t"),
        ({"target": "top", "metrics": ["recall"]}, 1, "corrected_t"),
        ({"target": "up", "metrics": ["average_precision"]}, 2, "corrected_t"),
        ({"target": "up", "metrics": ["roc_auc"], "prepare": {"last": 60}}, 1, "influence_t"),
        ({"target": "top", "metrics": ["roc_auc"]}, 1, "corrected_t"),
        ({"split": {"method": "predefined", "column": "shop"}}, 1, "corrected_t"),
        ({"split": {"method": "holdout", "repeats": 3}}, 3, "corrected_t"),
    ],
    ids=str,
)
def test_the_repeats_and_the_interval_suit_the_job(fields, repeats, method):
    result = restrap.run(spec(**fields), TABLE)
    model = result.models[1]
    score = model.scores[result.ranked_by]
    assert (result.repeats, score.interval.method) == (repeats, method)
    assert len(model.repeat_scores) == (repeats if repeats > 1 else 0)
    assert repeats == 1 or np.mean(model.repeat_scores) == approx(score.value)


def test_a_long_table_is_shuffled_once():
    x, noise = np.random.default_rng(0).normal(size=(2, 2001))
    assert restrap.run(spec(), {"x": x, "y": x + noise}).fold_count == 10


def test_a_formula_has_the_errors_of_the_metric_that_it_spells():
    own = {"name": "own", "formula": "mean(abs(truth - prediction))", "better": "lower"}
    for model in restrap.run(spec(metrics=[own, "mae"], weight="shop"), TABLE).models:
        assert model.scores["own"].std_error == approx(model.scores["mae"].std_error, rel=0.05)


def test_near_twins_are_not_told_apart_by_rounding():
    result = restrap.run(spec({"type": "ridge", "alpha": [1e-9, 2e-9, 1e-6]}), TABLE)
    assert len(result.tied_for_best) == 3


@pytest.mark.parametrize("noise", [0, 1e-8, 1e-5, 1e-3])
def test_a_near_exact_fit_beats_the_baseline(noise):
    def nearly_exact(random):
        a, b, error = random.normal(size=(3, 100))
        return {"a": a, "b": b, "y": a + b + noise * error}

    assert set(verdicts(runs(10, nearly_exact, spec(features=None)))) == {"better"}


def test_a_perfect_brier_score_is_not_taken_for_certain():
    up = X > 0
    table = {"x": 5 * up + NOISE / 2, "y": up}
    result = restrap.run(spec(BASELINE, TREE, {"type": "lda"}), table)
    assert [each.verdict for each in result.comparisons[::2]] == ["better", "better"]
    assert result.tied_for_best == ["tree", "lda"]
    assert all(2 / 200 < each.scores["brier"].interval.high < 0.1 for each in result.models[1:])


def test_a_weak_signal_is_mostly_found():
    def weak(random):
        x, noise = random.normal(size=(2, 1000))
        return {"x": x, "y": 0.2 * x + noise}

    assert verdicts(runs(20, weak, spec())).count("better") >= 15


@pytest.mark.parametrize(
    ("population", "rows", "models", "truth"),
    [
        (outlying, 500, [NEIGHBOURS, TREE], 0.26),
        (far_reaching, 300, [BASELINE, LINEAR], -0.17),
        (partial(normal, signal=0.3), 300, [BASELINE, {"type": "lasso", "alpha": 0.25}], -0.028),
    ],
    ids=["large errors", "far rows", "a dropped effect"],
)
def test_a_difference_allows_for_what_most_tables_lack(population, rows, models, truth):
    """The truths are means over hundreds of tables. The rows' spread alone holds two in three."""
    results = runs(25, lambda random: population(random, rows), spec(*models, features=None))
    found = [each.comparisons[0].difference.interval for each in results]
    assert sum(each.low <= truth <= each.high for each in found) >= 21


def test_the_repeats_show_the_overfit_that_a_training_score_would():
    table = wide(np.random.default_rng(0), 400)
    outcome = compute(spec(LINEAR, features=None), table)
    rows = outcome.tables["predictions"]().sort("repeat", "row")
    (share,) = optimism_shares(table["y"], rows["prediction"].to_numpy().reshape(1, 2, -1), 10)
    score = outcome.result.models[0].scores["mse"]
    assert share == approx(1 - score.train / score.value, rel=0.25)


def test_the_auc_of_twenty_positives_is_covered_without_waste():
    """The truth is the mean over 1,000 tables."""
    fields = spec({"type": "logistic"}, features=None, metrics=["roc_auc"])
    results = runs(30, lambda random: rare(random, 400), fields)
    scores = [each.models[0].scores["roc_auc"] for each in results]
    assert covered(results, "roc_auc", 0.8445) >= 0.9
    assert np.median([each.std_error for each in scores]) < 1.3 * np.std([s.value for s in scores])


def test_a_model_that_rules_a_class_out_has_room_for_being_wrong():
    """The truth is the mean over 1,000 tables. In many, no row's own class was ruled out."""
    fields = spec(NEIGHBOURS, features=None, metrics=["log_loss"])
    assert covered(runs(20, lambda random: classes(random, 100), fields), "log_loss", 0.698) >= 0.9


@pytest.mark.parametrize(("metric", "truth"), [("recall", 1 / 2), ("f1", 1 / 3)])
def test_the_baselines_labels_are_in_doubt_when_the_classes_are_even(metric, truth):
    """It calls every row positive or none, as the table's commoner class falls."""
    results = runs(
        20,
        lambda random: {"x": X, "y": random.random(200) < 0.5},
        spec(BASELINE, metrics=[metric]),
    )
    assert covered(results, metric, truth) >= 0.9


@pytest.mark.parametrize(("name", "oracle"), [("r2", r2_score), ("rmse", root_mean_squared_error)])
def test_blocks_of_pooled_rows_match_a_jackknife_by_hand(name, oracle):
    truth, made = np.random.default_rng(0).lognormal(size=(2, 30)) + 1e6
    blocks = PooledBlocks(problem(truth, 0), np.arange(30), seed=0)
    by_hand = [-29 * oracle(np.delete(truth, row), np.delete(made, row)) for row in range(30)]
    assert np.sort(blocks.scores(metric_named(name), Prediction(made))) == approx(np.sort(by_hand))


def test_a_quantile_of_errors_has_a_steady_standard_error():
    metric = {"name": "worst", "formula": "quantile(abs(truth - prediction), 0.99)"}
    asked = spec({"type": "linear"}, features=None, metrics=[metric | {"better": "lower"}])
    results = runs(20, lambda random: normal(random, 5000), asked)
    errors = [each.models[0].scores["worst"].std_error for each in results]
    assert np.std(errors) < 0.2 * np.mean(errors)
