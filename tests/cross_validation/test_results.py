"""The result's intervals, tests, choices and tables."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import restrap
from restrap.analysis.validation import measuring
from restrap.core.aggregates.metrics import accuracy
from restrap.core.validation.optimism import point632_plus
from restrap.jobs.codec import decode, encode
from restrap.kinds import catalog
from restrap.local import compute
from restrap.tables.outline import Outline

RANDOM = np.random.default_rng(1)
X, Z, NOISE = RANDOM.normal(size=(3, 80))
TABLE = pl.DataFrame(
    {"x": X, "z": Z, "y": 2 * X + NOISE, "up": X + NOISE > 0, "site": np.arange(80) // 5}
)
SPLITS = [
    {"method": "kfold", "folds": 4, "repeats": 2, "group": "site"},
    {"method": "holdout", "repeats": 1},
    {"method": "leave_one_out"},
    {"method": "leave_one_out", "group": "site"},
    {"method": "time_series", "time": "site", "window": 6, "gap": 1},
    {"method": "time_series", "folds": 30, "test_size": 1},
    {"method": "bootstrap", "resamples": 8, "group": "site"},
    {"method": "predefined", "column": "site"},
]


def spec(*models, **fields):
    asked = {"kind": "cross_validation", "target": "y", "features": ["x", "z"]}
    return {**asked, "models": list(models) or None, **fields}


def test_the_corrected_resampled_t():
    outcome = compute(spec(split={"folds": 5, "repeats": 3}, interval="corrected_t"), TABLE)
    base, line = outcome.tables["folds"]()["mse"].to_numpy().reshape(2, 15)
    factor = np.sqrt(1 / 15 + 1 / 4)
    score, (comparison,) = outcome.result.models[1].scores["mse"], outcome.result.comparisons
    assert (score.value, score.std_error) == pytest.approx((line.mean(), factor * line.std(ddof=1)))
    t = (line - base).mean() / (factor * (line - base).std(ddof=1))
    assert comparison.p_value == pytest.approx(2 * stats.t.sf(abs(t), 14))
    assert (comparison.model, comparison.baseline, comparison.verdict) == (
        "linear",
        "baseline",
        "better",
    )


def test_train_score_and_information_criteria():
    model = restrap.run(spec(), TABLE).models[1]
    design = np.column_stack([np.ones(80), X, Z])
    variance = np.linalg.lstsq(design, TABLE["y"].to_numpy())[1][0] / 80
    deviance = 80 * (np.log(2 * np.pi * variance) + 1)
    assert model.scores["mse"].train == pytest.approx(variance)
    assert (model.aic, model.bic) == pytest.approx((deviance + 8, deviance + 4 * np.log(80)))
    base, logistic = restrap.run(spec(target="up", metrics=["log_loss"]), TABLE).models
    assert base.aic == pytest.approx(160 * stats.bernoulli(TABLE["up"].mean()).entropy() + 2)
    assert logistic.aic == pytest.approx(160 * logistic.scores["log_loss"].train + 6)


@pytest.mark.parametrize("target", ["y", "up"])
@pytest.mark.parametrize("split", SPLITS, ids=lambda split: "-".join(map(str, split.values())))
def test_every_split_gives_a_whole_result_however_it_is_chunked(split, target, monkeypatch):
    linear = (
        {"type": "ridge", "alpha": [1, 9]} if target == "y" else {"type": "logistic", "C": [1, 9]}
    )
    asked = spec({"type": "baseline"}, {**linear, "select": 1}, linear, target=target, split=split)
    asked |= {"permutations": 2, "learning_curve": [0.6]}
    whole = compute(asked, TABLE)
    for model in whole.result.models:
        for score in model.scores.values():
            assert score.interval.low <= score.value <= score.interval.high
        assert None not in (model.p_value, model.learning_curve[0].score.value)
    monkeypatch.setattr(measuring, "_CHUNK_SECONDS", 1e-9)
    monkeypatch.setattr(measuring, "_BATCH_CELLS", 50)
    analysis = catalog.start(catalog.parse_spec(asked), Outline.of(TABLE))
    cut = analysis.merge([decode(encode(analysis.run(chunk))) for chunk in analysis.plan([])])
    for name, build in whole.tables.items():
        assert_frame_equal(build(), cut.tables[name]())
    assert [each.p_value for each in cut.result.models] == [
        each.p_value for each in whole.result.models
    ]


def test_the_predictions_table_gives_back_the_scores():
    outcome = compute(spec(target="up", metrics=["brier"], prepare={"order_by": "z"}), TABLE)
    rows = outcome.tables["predictions"]().filter(model="logistic")
    assert (TABLE["up"].gather(rows["row"]) == rows["truth"]).all()
    by_fold = rows.group_by("fold").agg(loss=((pl.col("p_True") - pl.col("truth")) ** 2).mean())
    assert by_fold["loss"].mean() == pytest.approx(outcome.result.models[1].scores["brier"].value)


def test_a_failed_fit_is_counted_explained_and_never_wins():
    result = restrap.run(spec({"type": "knn", "n_neighbors": 75}, {"type": "baseline"}), TABLE)
    assert (result.models[0].failed_fits, result.models[0].scores["mse"].value) == (20, None)
    assert (result.best, result.comparisons[0].verdict) == ("baseline", "inconclusive")
    assert "failed in 20 of 21 fits" in result.warnings[0].message
    assert "n_neighbors" in result.warnings[0].message
    assert restrap.run(spec({"type": "knn", "n_neighbors": 99}), TABLE).best is None


def test_rounding_error_picks_no_winner():
    exact = TABLE.with_columns(y=3 * pl.col("x") + 1)
    result = restrap.run(spec({"type": "linear", "degree": [3, 2, 1]}), exact)
    assert result.best == "linear(degree=1)"
    assert {each.verdict for each in result.comparisons} == {"inconclusive"}


def test_perfect_accuracy_is_not_certainty():
    result = restrap.run(spec({"type": "logistic"}), TABLE.with_columns(x="up", y="up"))
    score = result.models[0].scores["accuracy"]
    assert score.value == 1
    assert 0.9 < score.interval.low < 0.97
    assert any("separated" in warning.message for warning in result.warnings)


def test_tuning_happens_inside_the_folds():
    result = restrap.run(spec({"type": "ridge", "alpha": [1e4, 1e-2], "tune": True}), TABLE)
    (model,) = result.models
    assert (model.tuned["alpha"], model.choices) == (0.01, {"ridge(alpha=0.01)": 20})
    fixed = restrap.run(spec({"type": "ridge", "alpha": 0.01}), TABLE).models[0]
    assert model.scores["mse"].value == pytest.approx(fixed.scores["mse"].value)


def test_permutations_find_signal_and_only_signal():
    found = restrap.run(spec({"type": "ridge"}, permutations=99), TABLE).models[0]
    assert found.p_value == 0.01
    assert sum(found.null_scores.counts) == 99
    assert (
        restrap.run(spec({"type": "ridge"}, features=["z"], permutations=99), TABLE)
        .models[0]
        .p_value
        > 0.05
    )


def test_the_learning_curve_ends_at_the_score():
    model = restrap.run(spec({"type": "linear", "degree": 3}, learning_curve=True), TABLE).models[0]
    first, *_, last = model.learning_curve
    assert (first.rows, last.rows) == (14, 72)
    assert last.score.value == pytest.approx(model.scores["mse"].value)
    assert first.score.train < last.score.train < last.score.value < first.score.value


def test_the_632_estimators():
    def score(estimator):
        split = {"method": "bootstrap", "estimator": estimator, "resamples": 20}
        return restrap.run(spec({"type": "linear"}, split=split), TABLE).models[0].scores["mse"]

    held, plain, plus = map(score, ["oob", "632", "632plus"])
    assert plain.value == pytest.approx(0.368 * held.train + 0.632 * held.value)
    # For least squares, the error over all pairs is var(y) + var(fitted values).
    rate = (held.value - held.train) / (2 * (TABLE["y"].var(ddof=0) - held.train))
    weight = 0.632 / (1 - 0.368 * rate)
    assert plus.value == pytest.approx((1 - weight) * held.train + weight * held.value)
    train, out_of_bag, chance = np.array([[1.0, 0.6], [0.5, 0.7], [0.5, 0.5]])
    assert point632_plus(accuracy, train, out_of_bag, chance) == pytest.approx([0.5, 0.6632])


@pytest.mark.parametrize(
    "split", [{"method": "kfold"}, {"method": "leave_one_out", "group": "site"}]
)
def test_conservative_z_is_of_the_same_size_as_the_corrected_t(split):
    by_halves, usual = (
        restrap.run(spec(split=split, interval=interval), TABLE).models[1].scores["mse"]
        for interval in ("conservative_z", "corrected_t")
    )
    assert (by_halves.value, by_halves.interval.method) == (usual.value, "conservative_z")
    assert 0.5 < by_halves.std_error / usual.std_error < 2


def test_repeated_discrete_rows_are_not_called_copies():
    a, b = RANDOM.integers(4, size=(2, 500))
    table = {"x": a, "z": b, "y": a + b + RANDOM.normal(size=500) > 3}
    assert not restrap.run(spec({"type": "baseline"}), table).warnings


def test_folds_scored_without_predictions_still_have_a_table_of_them():
    x, noise = np.random.default_rng(0).normal(size=(2, 4000))
    outcome = compute(
        spec({"type": "ridge"}, split={"folds": 4}), {"x": x, "z": x**2, "y": x + noise}
    )
    rows = outcome.tables["predictions"]()
    error = ((rows["truth"] - rows["prediction"]) ** 2).mean()
    assert (rows.height, error) == pytest.approx(
        (4000, outcome.result.models[0].scores["mse"].value)
    )
