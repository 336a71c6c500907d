"""Pipelines as teams write them: each gets the columns that it expects, or says why not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, IsolationForest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import restrap
from restrap.errors import InputError
from tests.models.shop import SHOP, TARGETS, assert_scores, run, spec, table

X = SHOP[["x"]]
DATED = table("spent", X).drop(columns="fold").assign(date=pd.date_range("2024", periods=120))


def warning(result, code):
    return next(each.message for each in result.warnings if each.code == code)


def by_date(model):
    return restrap.run(spec("spent", [model], split={"time": "date"}), DATED)


@pytest.mark.parametrize("metric", ["roc_auc", "accuracy"])
def test_new_rows_get_probabilities_whatever_the_metric(metric):
    data = table("verdict", X)
    data.loc[115:, "verdict"] = None
    outcome = restrap.compute(spec("verdict", [LogisticRegression()], metrics=[metric]), data)
    refit = LogisticRegression().fit(X[:115], TARGETS["verdict"][:115])
    found = outcome.tables["new_predictions"]()["p_bad", "p_good"].to_numpy()
    assert found == pytest.approx(refit.predict_proba(X[115:]))


def test_a_selector_of_dates_gets_the_column_that_sets_the_time():
    weekday = FunctionTransformer(lambda dates: dates.iloc[:, 0].dt.dayofweek.to_frame())
    named, picked = (
        make_pipeline(make_column_transformer((weekday, each), remainder="passthrough"), Ridge())
        for each in (["date"], make_column_selector(dtype_include="datetime"))
    )
    assert by_date(picked).features == ["x", "date"]
    assert by_date(picked).models[0].scores == by_date(named).models[0].scores


def test_a_failure_for_want_of_a_column_says_how_to_give_it():
    step = FunctionTransformer(lambda frame: frame.assign(date=frame["date"].dt.dayofweek))
    message = warning(by_date(make_pipeline(step, Ridge())), "fit_failed")
    assert "'date' is not among the `features`" in message


@pytest.mark.parametrize("positions", [[1], slice(1, 2), slice(1, None, 2)])
def test_positions_are_refused_only_if_a_column_left_out_would_move_them(positions):
    model = make_pipeline(make_column_transformer((StandardScaler(), positions)), Ridge())
    frame = pd.DataFrame({"id": range(120), "x": X["x"], "other": X["x"] ** 2})
    with pytest.raises(InputError, match="by position, and 'id'"):
        run("spent", [model], frame)
    for given, more in ((frame, {"features": list(frame)}), (frame[["other", "x", "id"]], {})):
        assert_scores(
            run("spent", [model], given, **more).models[0], model, given, TARGETS["spent"]
        )


def test_tuning_names_the_options_that_failed():
    model = {"estimator": LogisticRegression(), "params": {"l1_ratio": [0, 1]}, "tune": True}
    message = warning(run("verdict", [model], X), "fit_warning")
    assert "passed over LogisticRegression(l1_ratio=1)" in message
    assert "lbfgs" in message


def test_a_model_may_change_its_input():
    def shifted(frame):
        frame["x"] += 3
        return frame

    inner = make_pipeline(FunctionTransformer(shifted), LogisticRegression())
    model = GridSearchCV(inner, {"logisticregression__C": [1]}, cv=2)
    for metric in ("roc_auc", "accuracy"):
        found = run("verdict", [model], X, metrics=["brier", "roc_auc", "accuracy"]).models[0]
        alone = found.model_copy(update={"scores": {metric: found.scores[metric]}})
        assert_scores(alone, model, X, TARGETS["verdict"])


@pytest.mark.parametrize(
    ("step", "x"),
    [
        (lambda texts: texts.str.upper(), SHOP["review"]),
        (lambda texts: [each.upper() for each in texts], SHOP["review"]),
        (lambda frame: frame["review"], SHOP[["review"]]),
        (lambda frame: list(frame["review"]), SHOP[["review"]]),
    ],
)
def test_a_step_before_a_vectorizer_gets_the_series_or_the_frame_that_it_reads(step, x):
    model = make_pipeline(FunctionTransformer(step), CountVectorizer(), MultinomialNB())
    found = run("verdict", [model], SHOP[["review"]], metrics=["accuracy"]).models[0]
    assert_scores(found, model, x, TARGETS["verdict"])


def test_a_vectorizer_reads_links_and_is_never_given_another_column_in_their_place():
    frame = SHOP[["shop"]].assign(link=SHOP["review"].str.replace(" ", "/"))
    model = make_pipeline(CountVectorizer(), MultinomialNB())
    found = run("verdict", [model], frame[["link"]], metrics=["accuracy"]).models[0]
    assert_scores(found, model, frame["link"], TARGETS["verdict"])
    with pytest.raises(InputError, match="reads one column"):
        run("verdict", [model], frame)


def test_infinity_is_left_to_models_that_take_their_features_as_they_are():
    frame, model = (
        X.assign(ratio=np.where(X["x"] > 1, np.inf, X["x"] ** 2)),
        HistGradientBoostingClassifier(max_iter=5),
    )
    result = run(
        "verdict", [{"type": "baseline"}, model], frame, metrics=["roc_auc"], importance=True
    )
    assert_scores(result.models[1], model, frame, TARGETS["verdict"])
    assert result.comparisons[0].difference.interval.low is not None
    with pytest.raises(InputError, match="not a finite number"):
        run("verdict", [{"type": "lda"}, model], frame)


@pytest.mark.parametrize("losses", [["log_loss", "hinge"], ["hinge", "log_loss"]])
def test_default_metrics_suit_every_candidate(losses):
    model = {"estimator": SGDClassifier(), "params": {"loss": losses}}
    assert list(run("verdict", [model], X).better) == ["accuracy"]


def test_a_range_lists_values_and_one_pipeline_needs_no_list():
    assert len(run("spent", [{"estimator": Ridge(), "params": {"alpha": range(3)}}], X).models) == 3
    assert run("spent", make_pipeline(StandardScaler(), Ridge()), X).best == "Ridge"
    with pytest.raises(InputError, match="does not predict a target"):
        run("spent", [IsolationForest()], X)
