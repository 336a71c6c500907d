"""Users' own estimators in this process, against scikit-learn's own cross-validation."""

import signal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    Ridge,
    RidgeClassifier,
    SGDClassifier,
)
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import restrap
from restrap import local
from restrap.analysis.modelling.dataset import read_features
from restrap.errors import InputError, JobTimeoutError
from tests.models import factories
from tests.models.factories import Unruly
from tests.models.shop import FOLDS, SHOP, TARGETS, assert_scores, run, spec, table

X = SHOP[["x"]]


def test_text_margins_and_thresholds_score_as_in_scikit_learn():
    models = [factories.reviews(), factories.margins(), factories.cautious()]
    result = run("verdict", models, metrics=["accuracy", "roc_auc", "balanced_accuracy"])
    assert result.features == list(SHOP)
    assert not {"suspect_feature", "fit_warning"} & {each.code for each in result.warnings}
    names = ["LogisticRegression", "LinearSVC", "FixedThresholdClassifier"]
    assert [each.name for each in result.models] == names
    for found, model in zip(result.models, models, strict=True):
        assert_scores(found, model, SHOP, TARGETS["verdict"])
    plain, _, cautious = (each.scores["accuracy"].value for each in result.models)
    assert plain != cautious
    assert not hasattr(models[0][-1], "coef_")


def test_the_defaults_suit_the_models():
    probable = run("stars", [LogisticRegression()], X).models[0]
    assert list(probable.scores) == ["brier", "accuracy"]
    assert_scores(probable, LogisticRegression(), X, TARGETS["stars"])
    assert list(run("stars", [{"type": "lda"}, RidgeClassifier()], X).better) == ["accuracy"]
    assert run("stars", [Ridge()], X).task == "regression"


def test_free_text_goes_only_to_models_that_can_read_it():
    plain, own = run("verdict", [{"type": "lda"}, factories.reviews()]).models
    assert plain.params["features"] == ["shop", "x", "gappy"]
    assert "features" not in own.params
    assert run("spent", [Ridge()], SHOP[["review", "x"]]).features == ["x"]
    documents = make_pipeline(CountVectorizer(), MultinomialNB())
    for model in (documents, GridSearchCV(documents, {"multinomialnb__alpha": [1]}, cv=2)):
        (alone,) = run("verdict", [model], SHOP[["review"]], metrics=["accuracy"]).models
        assert_scores(alone, model, SHOP["review"], TARGETS["verdict"])


def test_a_stack_counts_as_a_model_before_it_is_fitted():
    stack = ensemble.StackingClassifier([("only", LogisticRegression())], cv=2)
    (found,) = run("stars", [stack], X).models
    assert list(found.scores) == ["brier", "accuracy"]
    assert_scores(found, stack, X, TARGETS["stars"])


def test_margins_rank_the_rows_even_beside_a_metric_of_probabilities():
    clipping, y = SGDClassifier("modified_huber", random_state=0), TARGETS["verdict"] == "bad"
    given = spec("y", [clipping, {"type": "lda"}], metrics=["roc_auc", "brier"])
    data = X.assign(y=y, fold=FOLDS)
    assert_scores(restrap.run(given, data).models[0], clipping, X, y)
    shuffled = {**given, "split": {"method": "kfold", "folds": 3}}
    both, alone = (restrap.run({**shuffled, **it}, data) for it in ({}, {"metrics": ["roc_auc"]}))
    for first, second in zip(both.models, alone.models, strict=True):
        assert first.scores["roc_auc"] == second.scores["roc_auc"]


def test_margins_of_pairs_are_not_taken_for_those_of_classes():
    search = GridSearchCV(SVC(), {"decision_function_shape": ["ovo"]}, cv=2)
    (warning,) = run("stars", [search], X, metrics=["roc_auc"]).warnings
    assert "pairs of classes" in warning.message


def test_a_column_that_a_pipeline_names_is_given_to_it():
    frame = X.assign(postcode=[f"P{row}" for row in range(120)])
    encoder = OneHotEncoder(handle_unknown="ignore")
    model = make_pipeline(
        make_column_transformer((encoder, ["postcode"]), remainder="passthrough"), Ridge()
    )
    result = run("spent", [Ridge(), model], frame)
    assert "suspect_feature" in {each.code for each in result.warnings}
    assert_scores(result.models[0], Ridge(), X, TARGETS["spent"])
    assert_scores(result.models[1], model, frame, TARGETS["spent"])


class Huge(RidgeClassifier):
    def decision_function(self, x):
        return super().decision_function(x) * 1e12


@pytest.mark.parametrize("target", ["verdict", "stars"])
def test_each_class_is_ranked_by_its_own_margin_however_large(target):
    y, wanted = TARGETS[target], []
    for fold in range(3):
        test = fold == FOLDS
        fitted = Huge().fit(X[~test], y[~test])
        margins = fitted.decision_function(X[test]).reshape(40, -1).T
        classes = fitted.classes_[-len(margins) :]
        wanted += [roc_auc_score(y[test] == c, m) for c, m in zip(classes, margins, strict=True)]
    (found,) = run(target, [Huge()], X, metrics=["roc_auc"]).models
    assert found.scores["roc_auc"].value == pytest.approx(np.mean(wanted))


@pytest.mark.parametrize("target", ["verdict", "stars"])
def test_labels_read_from_other_outputs_are_the_models_own_even_in_ties(target):
    models = [KNeighborsClassifier(4), ensemble.HistGradientBoostingClassifier(max_iter=3)]
    kinds = ensemble.ExtraTreesClassifier, ensemble.RandomForestClassifier
    models += [kind(n_estimators=2, random_state=0) for kind in kinds]
    models += [SVC(), SVC(gamma=0), ensemble.BaggingClassifier(SVC(), 2, random_state=0)]
    found = run(target, models, X, metrics=["roc_auc", "accuracy"]).models
    for own, model in zip(found, models, strict=True):
        wanted = cross_val_score(model, X, TARGETS[target], cv=PredefinedSplit(FOLDS)).mean()
        assert own.scores["accuracy"].value == pytest.approx(wanted)


class Spy:
    """Not even a scikit-learn estimator."""

    seen = []  # noqa: RUF012

    def fit(self, x, y):
        self.seen.append(x)

    def predict(self, x):
        return [0.0] * len(x)


def test_the_frame_is_the_callers_own():
    frame = SHOP.assign(
        shop=pd.Categorical(SHOP["shop"], ["c", "b", "a", "unused"], ordered=True),
        x=SHOP["x"].astype("float32"),
        floor=pd.Categorical(FOLDS[::-1]),
        count=pd.array([1, None, 3, 3] * 30, dtype="Int8"),
        note=pd.Series(["u", np.nan, "v", "v", "u"] * 24, dtype=object),
        wait=pd.to_timedelta(FOLDS[::-1] + 1, unit="h"),
        band=pd.cut(SHOP["gappy"], 3),
    )
    fixed = {"features": list(frame), "independent": True}
    run("spent", [Spy()], frame, **fixed)
    pd.testing.assert_frame_equal(Spy.seen[-1], frame[FOLDS != 2].reset_index(drop=True))
    run("spent", [Spy()], frame, prepare={"derive": {"count": "count / 2", "x": "x / 3"}}, **fixed)
    assert (Spy.seen[-1]["count"].max(), Spy.seen[-1]["x"].dtype) == (1.5, "float64")
    sorting = {"where": "x > -1", "order_by": "x"}
    run("spent", [Spy()], frame, prepare=sorting, **fixed)
    wanted = frame[(FOLDS != 2) & (frame["x"] > -1)].sort_values("x", ignore_index=True)
    pd.testing.assert_frame_equal(Spy.seen[-1], wanted)
    own = ["x", "wait", "shop"]
    polars = pl.from_pandas(table("spent", frame[own])).cast({"shop": pl.Categorical})
    restrap.run(spec("spent", [{"estimator": Spy(), "features": own[::-1]}]), polars)
    wanted = polars.filter(pl.col("fold") != 2)[own[::-1]]
    assert Spy.seen[-1].equals(wanted)
    assert Spy.seen[-1].schema == wanted.schema


def test_an_index_is_no_feature_and_numbered_columns_stay_so():
    frame = pd.DataFrame(X.to_numpy(), pd.Index(np.arange(120) % 7, name="store"))
    run("spent", [Spy()], frame)
    assert list(Spy.seen[-1]) == [0]
    run("spent", [Spy()], frame, features=["store", "0"])
    assert list(Spy.seen[-1]) == ["store", "0"]


@settings(max_examples=20)
@given(st.permutations(range(5)), st.lists(st.integers(0, 2), min_size=1, unique=True))
def test_a_shuffled_frame_follows_its_columns(order, places):
    given = pl.DataFrame(
        {"a": [1, 2, 3, 4, 5], "b": list("vwxyz"), "c": [0.5, None, 1, 2, 3]}, strict=False
    )
    features = read_features(given, given.columns).shuffled(np.array(places), np.array(order))
    moved = (given.with_columns(given.to_series(each).gather(order)) for each in places)
    wanted = pl.concat(moved)
    assert features.as_given().equals(wanted)
    np.testing.assert_array_equal(features.columns, read_features(wanted, given.columns).columns)


def test_lists_and_like_estimators_are_told_apart():
    scaled = make_pipeline(StandardScaler(), Ridge())
    listed = {"estimator": scaled, "params": {"ridge__alpha": np.array([1, 500])}}
    models = [Ridge(), Ridge(alpha=9), listed, {**listed, "tune": True, "name": "tuned"}]
    found = run("spent", models, X).models
    names = ["Ridge", "Ridge(alpha=9)", "Ridge(ridge__alpha=1)", "Ridge(ridge__alpha=500)", "tuned"]
    assert [each.name for each in found] == names
    assert found[4].choices == {"tuned(ridge__alpha=1)": 3}
    assert_scores(found[3], scaled.set_params(ridge__alpha=500), X, TARGETS["spent"])
    steps = {"estimator": scaled, "params": {"standardscaler": [StandardScaler(), None]}}
    named, first, _ = run("spent", [("mine", Ridge()), steps], X).models
    assert (named.name, first.params["standardscaler"]) == ("mine", "StandardScaler()")


def test_what_has_no_seed_takes_the_specs():
    def scores(seed):
        models = [ExtraTreesRegressor(2), Unruly("guess"), ExtraTreesRegressor(2, random_state=7)]
        return [each.scores["mse"].value for each in run("spent", models, X, seed=seed).models]

    state = np.random.get_state()[1].copy()
    first, again, other = scores(7), scores(7), scores(8)
    assert first == again
    assert first[0] == first[2] == other[2] != other[0]
    assert first[1] != other[1]
    assert (np.random.get_state()[1] == state).all()


def test_a_model_that_misbehaves_fails_only_its_own_fits():
    reasons = {
        "raise": "RuntimeError: the licence has expired",
        "exit": "exit(3)",
        "allocate": "Unable to allocate",
        "shape": "gave the shape",
    }
    result = run("spent", [*(Unruly(each) for each in reasons), LinearRegression()], X)
    assert [each.failed_fits > 0 for each in result.models] == [True] * 4 + [False]
    assert result.best == "LinearRegression"
    said = [each.message for each in result.warnings if each.code == "fit_failed"]
    assert all(reason in text for reason, text in zip(reasons.values(), said, strict=True))


def test_warnings_about_a_fit_are_passed_on_but_not_those_about_versions():
    (warning,) = run("spent", [Unruly("warn")], X).warnings
    assert (warning.code, warning.message[-20:]) == ("fit_warning", "It did not converge.")


def test_a_model_that_hangs_is_ended_by_the_timeout(monkeypatch):
    monkeypatch.setattr(local, "_GRACE_SECONDS", 0)
    handler, timed = signal.getsignal(signal.SIGALRM), signal.getitimer(signal.ITIMER_REAL)[0] > 0
    with pytest.raises(JobTimeoutError):
        run("spent", [Unruly("hang")], X, timeout_seconds=0.3)
    assert signal.getsignal(signal.SIGALRM) is handler
    assert (signal.getitimer(signal.ITIMER_REAL)[0] > 0) == timed


@pytest.mark.parametrize(
    ("model", "more", "said"),
    [
        (Ridge, {}, "is a class"),
        (StandardScaler(), {}, "needs `fit` and `predict`"),
        (KMeans(), {}, "its kind is clusterer"),
        (Ridge(), {}, "'Ridge' predicts numbers"),
        (RidgeClassifier(), {"metrics": ["log_loss"]}, "log_loss needs probabilities"),
        ({"estimator": "os.system"}, {}, "nothing is imported by name"),
        ({"estimator": Ridge(), "params": {"alfa": 1}}, {}, "Invalid parameter 'alfa'"),
    ],
    ids=range(7),
)
def test_refusals(model, more, said):
    with pytest.raises(InputError, match=said):
        run("verdict", [model], X, **more)


def test_importance_and_new_predictions_are_the_estimators_own():
    model, data = factories.cautious(), table("verdict")
    data.loc[110:, "verdict"] = None
    given = spec("verdict", [model], importance=True)
    outcome = restrap.compute(given, data)
    fitted = factories.cautious().fit(SHOP[:110], TARGETS["verdict"][:110])
    new = outcome.tables["new_predictions"]()
    assert new["prediction"].to_list() == fitted.predict(SHOP[110:]).tolist()
    np.testing.assert_allclose(new["p_bad"], fitted.predict_proba(SHOP[110:])[:, 0])
    found = {each.name: each.value for each in outcome.result.importance}
    assert min(found["review"], found["x"]) > found["gappy"]


def test_stability_takes_estimators_and_own_features():
    common = {"kind": "stability", "target": "spent", "track": "importance", "resamples": 3}
    data = table("spent", SHOP[["x", "shop"]].assign(noise=np.cos(np.arange(120.0) ** 2)))

    def importance(model, **more):
        result = restrap.run({**common, "models": [model], **more}, data.drop(columns="fold"))
        return {each.name: each.value for each in result.estimates}

    own = ["noise", "x"]
    wanted = importance({"type": "linear"}, features=own)
    assert wanted["x"] > 1
    for model in ({"estimator": LinearRegression()}, {"type": "linear"}):
        found = importance({**model, "features": own}, features=["shop", "x"])
        assert found == pytest.approx({**wanted, "shop": 0})
    margins = {**common, "target": "verdict", "track": "selection", "models": [RidgeClassifier()]}
    result = restrap.run(margins, X.assign(verdict=TARGETS["verdict"]))
    assert (result.metric, result.failed_fits) == ("accuracy", 0)
