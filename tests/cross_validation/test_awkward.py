"""Tables whose units, order or spread could silently give a wrong answer."""

from datetime import date, timedelta

import numpy as np
import pytest

import restrap
from restrap.errors import InputError

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=60)
Y = X + RANDOM.normal(size=60) / 2


def run(table, **fields):
    return restrap.run({"kind": "cross_validation", "target": "y", **fields}, table)


def scores(table, **fields):
    result = run(table, **fields)
    return [model.scores[result.ranked_by].value for model in result.models]


@pytest.mark.parametrize("unit", [1e-200, 1e-160, 1e100])
@pytest.mark.parametrize("method", ["kfold", "leave_one_out"])
def test_a_features_unit_does_not_matter(unit, method):
    models = [{"type": "linear"}, {"type": "ridge"}, {"type": "knn"}]
    models += [{"type": "linear", "select": 1}, {"type": "ridge", "degree": 2}]
    fields = {"models": models, "split": {"method": method}}
    usual = scores({"x": X, "z": X[::-1], "y": Y}, **fields)
    assert scores({"x": X * unit, "z": X[::-1], "y": Y}, **fields) == pytest.approx(usual, rel=1e-8)


@pytest.mark.parametrize("method", ["kfold", "leave_one_out"])
def test_unscaled_ridge_shrinks_a_tiny_feature_away(method):
    models = [{"type": "baseline"}, {"type": "ridge", "scale": False}]
    mean, ridge = scores({"x": X * 1e-200, "y": Y}, models=models, split={"method": method})
    assert ridge == pytest.approx(mean)


@pytest.mark.parametrize("moved", [X * 1e-9, X + 1.7e9, X * 1e50], ids=["small", "far", "large"])
def test_trees_keep_what_single_precision_would_lose(moved):
    models = [{"type": "tree", "max_depth": 2}, {"type": "random_forest", "n_estimators": 3}]
    fields = {"models": models, "split": {"folds": 3}}
    usual = scores({"x": X, "y": Y}, **fields)
    assert scores({"x": moved, "y": Y}, **fields) == pytest.approx(usual)


@pytest.mark.parametrize("names", [list("abc"), [7, 8, 9]])
def test_a_lag_cannot_read_another_series_on_the_same_day(names):
    day = np.repeat(np.arange(20), 3)
    table = {"day": day, "ticker": names * 20, "y": X[day] + Y / 10}
    prepare = {"order_by": "day", "derive": {"before": "lag(y, 1)"}}
    with pytest.raises(InputError, match=r"prepare\.per: .* each value of 'ticker'"):
        run(table, prepare=prepare, features=["before"])
    assert run(table, prepare={**prepare, "per": "ticker"}).rows_used == 57


def test_one_series_may_have_several_rows_a_day():
    table = {"day": np.repeat(np.arange(20), 3), "id": np.arange(60), "y": Y}
    assert run(table, prepare={"order_by": "day", "derive": {"b": "lag(y, 1)"}}).rows_used == 59


def test_sorting_by_shop_and_date_still_splits_by_date():
    days = [date(2024, 1, 1) + timedelta(i) for i in range(30)]
    table = {"shop": [1] * 30 + [2] * 30, "day": days * 2, "x": X, "y": Y}
    result = run(table, prepare={"order_by": ["shop", "day"]}, split={"method": "time_series"})
    assert (result.folds[0].train_end, result.folds[0].test_start) == ("2024-01-05", "2024-01-06")


def test_sorting_by_date_and_ticker_keeps_each_date_on_one_side():
    days = [date(2024, 1, 1) + timedelta(i) for i in range(20)]
    table = {"ticker": [*"a" * 20, *"b" * 20, *"c" * 20], "day": days * 3, "x": X, "y": Y}
    result = run(table, prepare={"order_by": ["day", "ticker"]}, split={"method": "time_series"})
    assert all("2024" in fold.train_end < fold.test_start for fold in result.folds)


def test_a_calm_test_period_is_not_taken_for_signal():
    fields = {"models": [{"type": "linear"}], "split": {"method": "time_series"}}
    spread, found = np.where(np.arange(180) < 30, 5, 1), []
    for seed in range(12):
        x, noise = np.random.default_rng(seed).normal(size=(2, 180))
        found.append(
            run({"x": x, "y": spread * noise}, permutations=19, **fields).models[0].p_value
        )
    assert np.mean(found) == pytest.approx(0.5, abs=0.2)
    assert run({"x": x, "y": x + noise}, permutations=19, **fields).models[0].p_value <= 0.1


def test_an_svm_calibrates_with_a_class_of_one_row():
    table = {"x": X, "y": ["c", "a", "b"] + ["a", "b"] * 28 + ["a"]}
    result = run(
        table, models=[{"type": "svm"}], metrics=["brier"], split={"method": "time_series"}
    )
    assert (result.best, result.models[0].failed_fits) == ("svm", 0)


def test_leave_one_out_leaves_out_a_rows_copies_with_it():
    x, y = np.random.default_rng(0).normal(size=(2, 60))
    nearest = {"type": "knn", "n_neighbors": 1}
    spec = {"kind": "cross_validation", "target": "y", "models": [nearest]}
    spec["split"] = {"method": "leave_one_out"}

    def error(copies, **fields):
        result = restrap.run(spec | fields, {"x": x.repeat(copies), "y": y.repeat(copies)})
        return next(it for it in result.models if "knn" in it.name).scores["mse"].value

    gaps = np.abs(x[:, None] - x) + np.diag(np.full(60, np.inf))
    assert error(2) == pytest.approx(np.mean((y - y[gaps.argmin(axis=1)]) ** 2))
    assert error(2, independent=True) == 0


def test_a_few_copies_are_found_in_a_long_table():
    x, y = np.random.default_rng(1).normal(size=(2, 20_000))
    rows = np.append(np.arange(20_000), np.arange(0, 20_000, 80))
    (warning,) = run({"x": x[rows], "y": y[rows]}).warnings
    assert warning.message.startswith("250 rows are copies")


def test_predictions_that_would_overflow_are_a_failed_fit():
    result = run({"x": np.append(X[1:] * 1e-200, 1), "y": Y})
    assert (result.best, result.models[1].failed_fits) == ("baseline", 2)
    assert "too large to score" in result.warnings[0].message


def test_boosting_holds_out_no_rows_of_its_own_on_a_large_table():
    x = np.random.default_rng(0).normal(size=13_000)
    labels = np.where(np.arange(x.size) == 0, "rare", np.where(x > 0, "up", "down"))
    models = [{"type": "gradient_boosting", "max_iter": 10, "l2_regularization": 1}]
    result = run({"x": x, "y": labels}, models=models, split={"method": "time_series", "folds": 1})
    assert result.models[0].scores["accuracy"].train > 0.95
