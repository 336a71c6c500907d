"""Weights and formulas as metrics, against scikit-learn on the same folds."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import restrap
from restrap.errors import InputError
from restrap.local import compute

RNG = np.random.default_rng(0)
ROWS = 203
X, NOISE = RNG.normal(size=(2, ROWS))
W, FOLD = RNG.exponential(size=ROWS), RNG.permutation(ROWS) % 4
Y, BAD = X + NOISE, RNG.logistic(size=ROWS) < 2 * X
TABLE = {"x": X, "w": W, "fold": FOLD, "y": Y, "status": np.where(BAD, "bad", "good")}
TABLE |= {"kind": np.array([*"abc"])[np.digitize(Y, [-0.5, 0.5])], "north": NOISE > 0}
GIVEN = {"method": "predefined", "column": "fold"}
HELD_OUT = cross_val_predict(LinearRegression(), X[:, None], Y, cv=PredefinedSplit(FOLD))


def own(text, better="lower", name="own"):
    return {"name": name, "formula": text, "better": better}


def validate(table=TABLE, run=restrap.run, **fields):
    spec = {"kind": "cross_validation", "target": "y", "features": ["x"], "independent": True}
    return run(spec | fields, table)


def by_fold(function, *columns):
    return approx(np.mean([function(*(it[at == FOLD] for it in columns)) for at in range(4)]))


def test_weights_reach_each_fold():
    result = validate(split=GIVEN, weight="w", metrics=["mse", "pinball(0.9)"])
    scores = result.models[1].scores
    assert scores["mse"].value == by_fold(
        lambda y, p, w: metrics.mean_squared_error(y, p, sample_weight=w), Y, HELD_OUT, W
    )
    assert scores["pinball(0.9)"].value == by_fold(
        lambda y, p, w: metrics.mean_pinball_loss(y, p, sample_weight=w, alpha=0.9), Y, HELD_OUT, W
    )


def test_weights_reach_a_metric_of_ranks():
    model = LogisticRegression(C=np.inf)
    p = cross_val_predict(model, X[:, None], BAD, cv=PredefinedSplit(FOLD), method="predict_proba")
    result = validate(target="status", split=GIVEN, weight="w", metrics=["roc_auc"])
    assert result.models[1].scores["roc_auc"].value == by_fold(
        lambda y, p, w: metrics.roc_auc_score(y, p, sample_weight=w), BAD, p[:, 1], W
    )


def test_a_formula_reads_other_columns_and_a_gap_is_pooled():
    gap = "mean(truth - prediction, where=north) - mean(truth - prediction, where=not north)"
    asked = [own("mean(w * abs(truth - prediction))"), own(gap, name="fold")]
    asked.append(own("sum(abs(truth - prediction))", name="total"))
    outcome = validate(run=compute, split=GIVEN, metrics=asked)
    scores, errors = outcome.result.models[1].scores, Y - HELD_OUT
    assert scores["own"].value == by_fold(lambda e, w: np.mean(w * np.abs(e)), errors, W)
    assert scores["fold"].value == approx(errors[NOISE > 0].mean() - errors[NOISE <= 0].mean())
    assert scores["total"].value == approx(np.abs(errors).sum())
    assert scores["total"].std_error == approx(np.abs(errors).std() * ROWS**0.5, rel=0.6)
    assert (outcome.result.best, "own" in str(outcome.result)) == ("linear", True)
    assert outcome.tables["folds"]()["fold"].max() == 3


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"split": {"method": "leave_one_out"}},
        {"split": {"method": "holdout"}, "learning_curve": [0.2, 1]},
        {"split": {"method": "bootstrap", "resamples": 20}},
        {"split": {"folds": 3}, "interval": "conservative_z"},
        {"split": {"method": "time_series", "time": "x"}, "permutations": 9},
        {"models": [{"type": "knn", "n_neighbors": [1, 9], "tune": True}], "split": {"folds": 3}},
    ],
)
def test_whatever_the_route_a_weight_stays_with_its_row(fields):
    """With w = y², the weighted error can be written without any other column."""
    table, formula = {**TABLE, "w": Y**2}, "mean((truth - prediction) ** 2, weight=truth ** 2)"
    by_column = own(formula.replace("truth ** 2)", "w)"), name="column")
    result = validate(table, metrics=[own(formula), by_column], **fields)
    for scores in (each.scores for each in result.models):
        plain, read = scores["own"], scores["column"]
        if "resamples" not in str(fields):  # .632+ pairs each prediction with other truths.
            assert (read.value, read.std_error) == approx((plain.value, plain.std_error))
        assert read.train == approx(plain.train)


@pytest.mark.parametrize(
    ("target", "text", "name"),
    [
        ("status", "mean((truth - prediction) ** 2)", "brier"),
        ("status", "mean(truth != prediction)", "error_rate"),
        ("status", "roc_auc(truth, prediction)", "roc_auc"),
        ("kind", "mean(truth != prediction)", "error_rate"),
    ],
)
def test_a_formula_reads_classes_as_a_named_metric_does(target, text, name):
    positive = {"positive": "bad"} if target == "status" else {}
    result = validate(target=target, metrics=[own(text), name], weight="w", split=GIVEN, **positive)
    for scores in (each.scores for each in result.models):
        assert scores["own"].value == approx(scores[name].value)
        assert scores["own"].std_error == approx(scores[name].std_error)
        assert scores["own"].interval.low >= 0


def test_a_formula_that_spells_its_classes_needs_no_positive():
    missed = own('mean((truth == "bad") != (prediction == "bad"))')
    assert validate(target="status", metrics=[missed]).best == "logistic"


def test_rows_with_no_weight_are_trained_on_and_not_scored():
    table = {**TABLE, "w": [None if each else 1.0 for each in NOISE > 1]}
    result = validate(table, split=GIVEN, weight="w", metrics=["mae"])
    assert result.models[1].scores["mae"].value == by_fold(
        lambda errors, kept: np.abs(errors[kept]).mean(), Y - HELD_OUT, NOISE <= 1
    )
    assert "lack 'w'" in result.warnings[0].message


def test_a_weight_is_no_default_feature():
    assert validate({"x": X, "y": Y, "w": W}, features=None, weight="w").features == ["x"]


def test_a_model_that_is_sure_and_always_right_may_still_be_miscalibrated():
    table = {"x": np.arange(200) % 2 + np.linspace(0, 0.1, 200), "y": np.arange(200) % 2 == 1}
    result = validate(table, models=[{"type": "knn"}], metrics=["calibration_error"])
    found = next(it for it in result.models if "knn" in it.name).scores["calibration_error"]
    assert (found.value, found.interval.low) == (0, 0)
    assert 3 / 200 < found.interval.high < 0.05


def test_a_calibrated_models_interval_reaches_0_and_has_a_width():
    found = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=400)
        table = {"x": x, "y": rng.logistic(size=400) < x}
        found.append(validate(table, metrics=["calibration_error"]).models[1])
    intervals = [each.scores["calibration_error"].interval for each in found]
    assert sum(each.low == 0 for each in intervals) >= 11
    assert min(each.high for each in intervals) > 0.05


@pytest.mark.parametrize(
    ("fields", "field", "says"),
    [
        ({"weight": "x"}, "weight", "A weight is 0 or more"),
        ({"weight": "status"}, "weight", "text"),
        ({"weight": "w", "permutations": 9}, "permutations", "reads 'w'"),
        ({"metrics": ["map"]}, "metrics", "only `score_predictions`"),
        ({"metrics": [own("mean(v * prediction)")]}, "metrics[0].formula", "no column 'v'"),
        ({"metrics": [own("mean(prediction, where=w < 0)")]}, "metrics[0].formula", "no row"),
        ({"metrics": [own("max_drawdown(prediction / 9)")]}, "metrics[0].formula", "in order"),
        ({"target": "status", "metrics": [own("mean(prediction)")]}, "positive", "which class"),
        ({"target": "status", "metrics": ["top_k_accuracy(2)"]}, "metrics", "needs more classes"),
    ],
)
def test_bad_input_names_its_cause(fields, field, says):
    with pytest.raises(InputError, match=says) as caught:
        validate(**fields)
    assert caught.value.field == field


def test_projection_pursuit_takes_a_formula():
    spec = {"kind": "pp_regression", "target": "y", "features": ["x", "w"], "terms": 1}
    result = restrap.run({**spec, "metrics": [own("mean(abs(truth - prediction))"), "mae"]}, TABLE)
    assert result.score.value == approx(result.scores["mae"].value)
    assert "own" in str(result)


@pytest.mark.parametrize("track", ["score", "importance", "predictions"])
@pytest.mark.parametrize("model", ["lasso", "tree"])
def test_stability_takes_a_formula(track, model):
    table = {**TABLE, "y": [None, *Y[1:]], "copy": Y}
    spec = {"kind": "stability", "target": "y", "features": ["x", "w"], "track": track}
    spec |= {"models": [{"type": model}], "resamples": 3, "independent": True}
    named = restrap.run({**spec, "metric": "mae"}, table)
    written = restrap.run(
        {**spec, "metric": own("0 - mean(abs(copy - prediction))", "higher")}, table
    )
    sign = -1 if track == "score" else 1
    assert [sign * it.value for it in written.estimates] == approx(
        [it.value for it in named.estimates]
    )
    assert -written.halves[0].baseline_score == approx(named.halves[0].baseline_score)
    assert written.report().sentence
    with pytest.raises(InputError, match="reads 'w'"):
        restrap.run({**spec, "metric": own("mean(w * prediction)"), "null": "shuffle"}, table)


def test_a_formula_needs_a_positive_class_only_if_that_matters():
    even = ["mean(truth == prediction)", "1 - error_rate(truth, prediction)"]
    listed = [own(text, "higher", text) for text in even]
    scores = validate(target="status", metrics=listed, split=GIVEN).models[1].scores
    model = LogisticRegression(C=1e9, tol=1e-9)
    right = cross_val_predict(model, X[:, None], BAD, cv=PredefinedSplit(FOLD)) == BAD
    assert [scores[text].value for text in even] == [by_fold(np.mean, right), approx(right.mean())]
    for text in ("f1(truth, prediction)", "mean(truth == prediction, where=truth)"):
        with pytest.raises(InputError, match="which class is positive"):
            validate(target="status", metrics=[own(text)])
