import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats
from sklearn import metrics

import restrap
from restrap.errors import InputError

RNG = np.random.default_rng(0)
N = 600
Y = RNG.normal(size=N)
BAD = Y > 0.4
TABLE = {
    "y": Y,
    "rough": Y + RNG.normal(size=N),
    "fine": Y + 0.5 * RNG.normal(size=N),
    "status": np.where(BAD, "bad", "good"),
    "half": np.arange(N) % 2,
}
TABLE["twin"] = TABLE["rough"] + 0.05 * RNG.normal(size=N)
TABLE["chance"] = 1 / (1 + np.exp(-2 * TABLE["fine"]))


def score(table=TABLE, run=restrap.run, **fields):
    return run({"kind": "score_predictions", "resamples": 1999, **fields}, table)


def verdicts(result):
    return [each.verdict for each in result.comparisons]


def test_each_metric_knows_which_way_is_better(served):
    fields = {"truth": "y", "predictions": ["rough", "fine"], "metrics": ["rmse", "r2"]}
    result = score(**fields, run=served)
    assert verdicts(result) == ["better", "better"]
    assert result.comparisons[0].difference.value < 0 < result.comparisons[1].difference.value
    assert verdicts(score(**fields, baseline="fine")) == ["worse", "worse"]


def test_a_difference_agrees_with_the_paired_t_test():
    result = score(truth="y", predictions=["rough", "twin"], metrics=["mae"], resamples=19_999)
    gaps = np.abs(Y - TABLE["twin"]) - np.abs(Y - TABLE["rough"])
    (found,) = result.comparisons
    assert found.p_value == approx(stats.ttest_1samp(gaps, 0).pvalue, abs=0.02)
    assert found.detectable_difference == approx(2.8 * stats.sem(gaps), rel=0.05)


def test_a_margin_passes_a_model_that_is_surely_close():
    fields = {"truth": "y", "predictions": ["rough", "twin"]}
    assert verdicts(score(**fields)) == ["inconclusive"]
    assert verdicts(score(**fields, margin=0.02)) == ["non_inferior"]
    assert verdicts(score(**fields, margin={"rmse": 1e-5})) == ["inconclusive"]


def test_p_values_are_adjusted_across_segments():
    result = score(truth="y", predictions=["rough", "fine"], by="half")
    assert [each.segment for each in result.comparisons] == [{"half": 0}, {"half": 1}]
    assert [each.p_value for each in result.comparisons] == approx([2 * 2 / 2000] * 2)


def test_binary_scores_are_for_the_named_class_and_are_never_flipped():
    fields = {"truth": "status", "predictions": ["chance"], "metrics": ["roc_auc", "f1", "brier"]}
    found = score(**fields, positive="bad", threshold=0.7).models[0].scores
    assert found["roc_auc"].value == approx(metrics.roc_auc_score(BAD, TABLE["chance"]))
    assert found["f1"].value == approx(metrics.f1_score(BAD, TABLE["chance"] >= 0.7))
    assert found["brier"].value == approx(metrics.brier_score_loss(BAD, TABLE["chance"]))
    backwards = score(**fields, positive="good")
    assert backwards.models[0].scores["roc_auc"].value == approx(1 - found["roc_auc"].value)
    assert "worse_than_chance" in [each.code for each in backwards.warnings]


def test_labels_coded_1_and_2_are_not_cut_at_a_half():
    table = {"y": [1, 1, 2, 2, 2], "p": [1, 2, 2, 2, 1]}
    result = score(table, truth="y", predictions=["p"], positive=2, metrics=["recall", "accuracy"])
    assert [each.value for each in result.models[0].scores.values()] == approx([2 / 3, 0.6])


def test_many_classes_take_labels_or_a_column_for_each():
    truth, chances = RNG.choice([*"cab"], 90), RNG.dirichlet(np.ones(3), 90)
    labels = np.array([*"abc"])[chances.argmax(axis=1)]
    table = {"y": truth, "label": labels, **dict(zip("abc", chances.T, strict=True))}
    model = {"name": "net", "columns": {each: each for each in "cba"}}
    result = score(table, truth="y", predictions=["label", model], metrics=["f1"])
    expected = metrics.f1_score(truth, labels, average="macro")
    assert [each.scores["f1"].value for each in result.models] == approx([expected] * 2)
    result = score(table, truth="y", predictions=[model], metrics=["log_loss"])
    assert result.models[0].scores["log_loss"].value == approx(metrics.log_loss(truth, chances))


def test_a_missing_prediction_drops_the_row_for_every_model():
    table = {**TABLE, "fine": np.where(np.arange(N) < 50, np.nan, TABLE["fine"])}
    result = score(table, truth="y", predictions=["rough", "fine"], metrics=["mae"])
    assert result.models[0].scores["mae"].value == approx(np.abs(Y - TABLE["rough"])[50:].mean())
    assert (result.rows_dropped, "50 in 'fine'" in result.warnings[0].message) == (50, True)


def test_a_segment_with_no_predictions_is_inconclusive_and_not_forgotten():
    table = {**TABLE, "fine": np.where(TABLE["half"] == 0, np.nan, TABLE["fine"])}
    result = score(table, truth="y", predictions=["rough", "fine"], by="half")
    found = [(each.segment, each.verdict) for each in result.comparisons]
    assert found == [({"half": 1}, "better"), ({"half": 0}, "inconclusive")]
    assert "[half=0] has no row with every prediction" in str(result)


@pytest.mark.parametrize("wrong", [0, 6])
def test_identical_predictions_on_few_rows_prove_nothing(wrong):
    truth = [0, 1] * 15
    called = [1 - each for each in truth[:wrong]] + truth[wrong:]
    table = {"y": truth, "a": called, "b": called}
    result = score(table, truth="y", predictions=["a", "b"], margin=0.02)
    assert (verdicts(result), result.comparisons[0].p_value) == (["inconclusive"], 1)


def test_two_clusters_are_never_significant():
    table = {"y": [0] * 20, "a": [3] * 20, "b": [1] * 20, "shop": [0, 1] * 10}
    result = score(table, truth="y", predictions=["a", "b"], metrics=["mae"], cluster="shop")
    assert verdicts(result) == ["inconclusive"]


def test_equal_models_on_clustered_rows_rarely_win():
    rng, wins = np.random.default_rng(1), 0
    for seed in range(300):
        customer = np.repeat(np.arange(150), rng.integers(2, 9, 150))
        a, b = rng.normal(size=(2, 150))[:, customer] + 0.5 * rng.normal(size=(2, customer.size))
        table = {"y": np.full(customer.size, 0.5), "a": a, "b": b, "customer": customer}
        fields = {"cluster": "customer", "resamples": 399, "seed": seed}
        wins += verdicts(score(table, truth="y", predictions=["a", "b"], **fields)) == ["better"]
    assert wins / 300 <= 0.06


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        ({"predictions": ["chance"]}, "positive: say which class"),
        ({"predictions": ["chance"], "positive": "Bad"}, "Did you mean 'bad'"),
        ({"predictions": ["fine"], "positive": "bad", "metrics": ["f1"]}, "say where to cut it"),
        ({"predictions": ["loud"], "positive": "bad"}, "holds 'BAD', unlike the truth"),
        ({"predictions": ["fine"], "baseline": "fin"}, "Did you mean 'fine'"),
        ({"predictions": ["fine"], "metrics": ["auc"]}, "Did you mean 'roc_auc'"),
    ],
)
def test_nothing_is_guessed(fields, says):
    with pytest.raises(InputError, match=says):
        score({**TABLE, "loud": np.char.upper(TABLE["status"])}, truth="status", **fields)
