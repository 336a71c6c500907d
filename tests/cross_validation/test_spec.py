"""Defaults, leaks that a spec cannot have, and refusals."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import restrap
from restrap.errors import InputError, LimitError
from restrap.kinds import catalog
from restrap.local import compute
from restrap.tables.outline import Outline

RANDOM = np.random.default_rng(0)
ROWS = 60
TABLE = pl.DataFrame(
    {
        "x": RANDOM.normal(size=ROWS),
        "z": RANDOM.normal(size=ROWS),
        "y": RANDOM.normal(size=ROWS) + 9,
        "label": RANDOM.choice(["bad", "good"], ROWS),
        "site": np.arange(ROWS) % 6,
    }
)


def spec(**fields):
    return {"kind": "cross_validation", "target": "y", **fields}


def checked(table=TABLE, **fields):
    return catalog.check(catalog.parse_spec(spec(**fields)), Outline.of(table))


def codes(result):
    return [warning.code for warning in result.warnings]


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {
            "target": "label",
            "models": [{"type": "knn", "n_neighbors": [1, 3], "tune": True}, {"type": "knn"}],
        },
        {"prepare": {"derive": {"next": "lead(y, 2)"}}, "target": "next"},
        {
            "split": {"method": "bootstrap"},
            "models": [{"type": "mlp"}, {"type": "mlp", "alpha": 1}],
        },
    ],
)
def test_a_filled_spec_survives_json_and_a_second_check(fields):
    filled = checked(**fields)
    assert checked(**filled.model_dump(mode="json")) == filled
    blind = catalog.check(
        catalog.parse_spec(spec(**fields)), Outline(Outline.of(TABLE).types, ROWS)
    )
    assert checked(**blind.model_dump(mode="json")) == filled


@pytest.mark.parametrize(
    ("derive", "target", "features"),
    [
        ({"t": "log(y)"}, "t", ["x"]),
        ({"t": "y / x", "before": "lag(y, 1)"}, "t", ["before"]),
        ({"twice": "2 * y", "step": "diff(y)", "before": "lag(step, 1)"}, "y", ["x", "before"]),
        ({"soon": "lead(x, 1)"}, "y", ["x"]),
        ({"t": "lead(y, 3) - y", "soon": "lead(y, 1)", "step": "diff(y)"}, "t", ["x", "y", "step"]),
        ({"t": "pct_change(y)"}, "t", ["x"]),
    ],
)
def test_default_features_never_hold_the_target(derive, target, features):
    result = restrap.run(spec(target=target, prepare={"derive": derive}), TABLE["x", "y"])
    assert result.features == features
    assert "leaky_column" in codes(result)


def test_identifiers_and_the_splits_columns_are_not_features():
    rows = pl.int_range(ROWS)
    table = TABLE.with_columns(
        customerId=rows, code=pl.format("c{}", rows), paid=rows * 7 % 31, user_id=rows // 2
    )
    result = restrap.run(spec(split={"group": "site"}), table)
    assert result.features == ["x", "z", "label", "paid"]
    assert codes(result).count("identifier_column") == 3


@pytest.mark.parametrize(
    ("values", "fields", "task"),
    [
        ([0, 1, 2], {}, "classification"),
        ([0, 1, 2], {"metrics": ["mae"]}, "regression"),
        ([0, 1, 2], {"models": [{"type": "tree"}, {"type": "ridge"}]}, "regression"),
        ([10, 25, 40], {}, "regression"),
        ([10, 25, 40], {"models": [{"type": "lda"}]}, "classification"),
        ([-1, 1, 1], {}, "classification"),
        ([True, False, True], {"models": [{"type": "linear"}]}, "regression"),
    ],
)
def test_the_task_follows_the_spec_and_then_the_values(values, fields, task):
    assert checked(TABLE.with_columns(y=pl.Series(values * 20)), **fields).task == task


def test_positive_changes_the_metrics_that_depend_on_it():
    asked = spec(
        target="label", models=[{"type": "logistic"}], metrics=["recall", "balanced_accuracy"]
    )
    bad, good = (
        restrap.run({**asked, "positive": each}, TABLE).models[0].scores for each in ("bad", "good")
    )
    assert bad["recall"].value != good["recall"].value
    mean = (bad["recall"].value + good["recall"].value) / 2
    assert mean == pytest.approx(bad["balanced_accuracy"].value)


def test_messy_columns_just_work():
    def holes(values, every):
        return [None if i % every == 0 else value for i, value in enumerate(values)]

    table = {
        "*": holes(TABLE["x"], 4),
        "^a$": holes(TABLE["label"], 5),
        "flag": holes(TABLE["z"] > 0, 7),
        "day": holes([date(2024, 1, 1) + timedelta(i) for i in range(ROWS)], 9),
        "empty": pl.Series([None] * ROWS, dtype=pl.Float64),
        "blank": pl.Series([None] * ROWS, dtype=pl.String),
        "same": [3] * ROWS,
        "y": holes(TABLE["y"], 10),
    }
    models = [{"type": each} for each in ("linear", "ridge", "lasso", "knn", "tree", "svm")]
    outcome = compute(spec(models=[*models, {"type": "ridge", "degree": 2, "select": 3}]), table)
    assert (outcome.result.rows_used, outcome.result.rows_dropped) == (54, 6)
    assert all(model.scores["mse"].value for model in outcome.result.models)
    assert set(outcome.tables["predictions"]()["row"]) == {i for i in range(ROWS) if i % 10}


def test_a_panel_with_holes_never_trains_on_a_target_that_reaches_the_test_period():
    days = [*range(30), *range(0, 30, 3)]
    table = {"s": ["a"] * 30 + ["b"] * 10, "day": days, "p": RANDOM.normal(size=40)}
    prepare = {"order_by": ["s", "day"], "per": "s", "derive": {"y": "lead(p, 2)"}}
    outcome = compute(spec(prepare=prepare, split={"folds": 1, "test_size": 7}), table)
    (fold,) = outcome.result.folds
    assert (fold.train_end, fold.test_start) == (18, 21)
    # Series b's rows up to day 12 read up to day 18; its next row reads day 21.
    assert outcome.tables["folds"]()["train_rows"][0] == 19 + 5


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"target": "lable"}, "target: there is no column 'lable'. Did you mean 'label'"),
        ({"features": ["x", "y"]}, "features: 'y' is the target"),
        (
            {"prepare": {"derive": {"d": "diff(y)"}}, "features": ["d"]},
            "features: 'd' reads the very",
        ),
        ({"target": "label", "metrics": ["f1"]}, "positive: f1 depends on which class"),
        ({"target": "label", "positive": "Bad"}, "positive: 'Bad' is not a class"),
        (
            {"target": "label", "models": [{"type": "ridge"}]},
            r"models\[0\]: 'ridge' predicts numbers",
        ),
        ({"target": "label", "metrics": ["mse"]}, "metrics: 'mse' does not score"),
        ({"metrics": ["accuracy"]}, "holds fractions"),
        ({"metrics": ["auc"]}, "metrics.0.: 'auc' is not a choice here. Did you mean 'roc_auc'"),
        ({"models": [{"type": "ridge", "alpah": 1}]}, "Did you mean 'alpha'"),
        ({"models": [{"type": "ridge", "tune": True}]}, "nothing to tune"),
        ({"baseline": "lineal"}, "baseline: .* Did you mean 'linear'"),
        ({"split": {"group": "site", "folds": 7}}, "at most 6 folds"),
        ({"split": {"folds": 40}, "metrics": ["r2"]}, "at most 30 folds"),
        ({"split": {"method": "time_series", "gap": 59}}, "leave too little"),
        ({"split": {"time": "label"}}, "does not sort into time order"),
        (
            {"split": {"time": "z"}, "prepare": {"derive": {"b": "lag(y, 1)"}}},
            "prepare.order_by: lags",
        ),
        ({"split": {"method": "predefined", "column": "y"}}, "is the target"),
        ({"prepare": {"last": 2}}, "at least 3"),
    ],
)
def test_refusals_name_the_field(fields, message):
    with pytest.raises(InputError, match=message):
        checked(**fields)


def test_absurd_work_is_refused_with_the_count_and_the_limit():
    with pytest.raises(LimitError, match=r"600,001 model fits, and the limit is 250,000"):
        checked(models=[{"type": "tree"}], split={"method": "leave_one_out"}, permutations=9999)
    with pytest.raises(LimitError, match="columns"):
        checked(TABLE.with_columns(a=1.0, b=2.0, c=3.0), models=[{"type": "linear", "degree": 20}])
    assert checked(split={"method": "leave_one_out"}, permutations=9999).permutations == 9999


def test_a_filter_on_a_large_dataset_is_not_judged_by_all_its_rows():
    fields = {"models": [{"type": "tree"}], "split": {"method": "leave_one_out"}}
    large = Outline(Outline.of(TABLE).types, 10**7)
    with pytest.raises(LimitError):
        catalog.check(catalog.parse_spec(spec(**fields)), large)
    few = catalog.parse_spec(spec(**fields, prepare={"where": "site == 1"}))
    assert catalog.check(few, large) == few


@pytest.mark.parametrize(
    ("split", "derive", "features", "method"),
    [
        ({"folds": 3}, {}, None, "kfold"),
        ({"test_fraction": 0.3}, {}, None, "holdout"),
        ({"estimator": "oob"}, {}, None, "bootstrap"),
        ({"column": "site"}, {}, None, "predefined"),
        ({"window": 9}, {}, None, "time_series"),
        ({"folds": 3}, {"before": "lag(y, 1)"}, None, "time_series"),
        ({"folds": 3}, {"before": "lag(y, 1)"}, ["x"], "kfold"),
        ({"folds": 3}, {"odd": 'label == "lag(x)"'}, None, "kfold"),
    ],
)
def test_a_split_with_no_method_gets_the_one_it_implies(split, derive, features, method):
    filled = checked(split=split, prepare={"derive": derive}, features=features)
    assert filled.split.method == method


def test_a_bad_formula_is_blamed_on_prepare_and_not_on_the_split():
    with pytest.raises(InputError, match=r"^prepare\.derive\.b"):
        checked(split={"folds": 3}, prepare={"derive": {"b": "lag(y,"}})


def test_scikit_learns_usual_spellings_work():
    models = [
        {"type": "logistic", "C": [1], "max_iter": 500, "tune": True},
        {"type": "tree", "criterion": "entropy", "max_features": [None, "sqrt"]},
    ]
    result = restrap.run(spec(target="label", models=models, split={"folds": 2}), TABLE)
    assert [model.failed_fits for model in result.models] == [0, 0, 0]
    assert result.models[0].tuned["C"] == 1


def test_each_series_loses_its_own_first_rows_and_no_later_gap():
    x = [None if i == 30 else value for i, value in enumerate(TABLE["x"])]
    prepare = {"per": ["site", "*"], "derive": {"before": "lag(x, 2)"}}
    table = {**TABLE.to_dict(), "x": x, "*": [1] * ROWS}
    assert restrap.run(spec(prepare=prepare, features=["before"]), table).rows_dropped == 12
