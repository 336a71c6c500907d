"""Predictions, classes and scores in a coding that would turn a verdict round."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax

import restrap

GATE = {"kind": "score_predictions", "truth": "y", "predictions": ["old", "new"], "resamples": 499}
ROWS = 600


def labels(classes, share=None, seed=0):
    """A truth, a good model's labels, and a worse one's."""
    random = np.random.default_rng(seed)
    y = random.choice(classes, ROWS, p=share and [1 - share, share])
    guesses, luck = random.choice(classes, (2, ROWS)), random.random((2, ROWS))
    return y, *np.where(luck < [[0.85], [0.6]], y, guesses)


def scores(y):
    return np.outer([2, 0.7], y - 0.5) + np.random.default_rng(1).normal(size=(2, y.size))


def miscoded():
    y, old, new = labels(2, 0.65)
    yield {}, (2 * y - 1, old, 2 * new - 1)
    yield {"metrics": ["accuracy"]}, (y + 1, old, new)
    yield {"metrics": ["f1"], "positive": 1}, (y + 1, old, new)
    yield {"metrics": ["f1"], "positive": "no"}, (np.array(["no", "yes"])[y], old, new)
    for metric in ("roc_auc", "log_loss", "average_precision"):
        yield {"metrics": [metric]}, (y, *expit(-scores(y)))
    y, old, new = labels(3)
    yield {}, (y - 1, old, new)
    yield {"metrics": ["accuracy"]}, (y, np.array([1, 0, 2])[old], new)


@pytest.mark.parametrize(("fields", "columns"), [*miscoded()])
def test_a_baseline_in_another_coding_is_refused(fields, columns):
    table = dict(zip(["y", "old", "new"], columns, strict=True))
    with pytest.raises(restrap.InputError, match=r"'old' .* `as_coded`"):
        restrap.run(GATE | fields, table)
    assert restrap.run(GATE | fields | {"as_coded": True}, table).comparisons


def test_a_reversed_candidate_is_simply_worse():
    y = labels(2)[0]
    old, new = scores(y)
    assert restrap.run(GATE, {"y": y, "old": old, "new": -new}).comparisons[0].verdict == "worse"


def test_swapped_columns_of_classes_are_refused():
    y = labels(3)[0]
    logits = 2 * np.eye(3)[y] + np.random.default_rng(1).normal(size=(2, ROWS, 3))
    table = {f"{'ab'[at]}{k}": softmax(logits[at], 1)[:, k] for at, k in np.ndindex(2, 3)}
    models = [
        {"name": name, "columns": {str(k): f"{name}{at}" for k, at in enumerate(order)}}
        for name, order in (("a", [1, 0, 2]), ("b", [0, 1, 2]))
    ]
    with pytest.raises(restrap.InputError, match="classes were renamed"):
        restrap.run(GATE | {"predictions": models}, {"y": y} | table)


@pytest.mark.parametrize("classes", [2, 3, 10, 200])
def test_a_baseline_that_guesses_is_not_refused(classes):
    spec = GATE | {"metrics": ["accuracy"], "resamples": 99}
    for seed in range(10):
        y, new, _ = labels(classes, seed=seed)
        guesses = [np.random.default_rng(seed).permutation(y), np.full(ROWS, y.max())]
        for old in guesses:
            result = restrap.run(spec, {"y": y, "old": old, "new": new})
            assert result.comparisons[0].verdict == "better"


@pytest.mark.parametrize("wrong", ["distances", "ranks in the truth"])
def test_a_reversed_ranker_is_refused(wrong):
    y = np.tile(np.arange(10), ROWS // 10)
    old, new = scores(y / 5)
    columns = (y, 9 - old, 9 - new) if wrong == "distances" else (10 - y, old, new)
    table = dict(zip(["y", "old", "new"], columns, strict=True)) | {"q": np.arange(ROWS) // 10}
    with pytest.raises(restrap.InputError, match="less relevant rows"):
        restrap.run(GATE | {"query": "q"}, table)


def test_one_threshold_does_not_suit_percentages_and_fractions():
    y = labels(2)[0]
    old, new = expit(scores(y))
    table = {"y": y, "old": 100 * old, "new": new}
    with pytest.raises(restrap.InputError, match="one for each model"):
        restrap.run(GATE | {"threshold": 0.5}, table)
    result = restrap.run(GATE | {"threshold": {"old": 50, "new": 0.5}}, table)
    assert result.comparisons[0].verdict == "worse"


@pytest.mark.parametrize(
    "spec", [GATE | {"positive": "yes"}, {"kind": "cross_validation", "target": "y"}]
)
def test_one_class_in_two_spellings_is_refused(spec):
    y = labels(2)[0]
    words = np.array(["no", "yes", "No", "Yes"])[y + 2 * (np.arange(ROWS) % 3 == 0)]
    with pytest.raises(restrap.InputError, match="both 'No' and 'no'"):
        restrap.run(spec, {"y": words} | dict(zip(["old", "new"], scores(y), strict=True)))


def log_of(**columns):
    """`new` has the larger scores."""
    values = np.random.default_rng(0).gamma(16, [[10], [14]], (2, 100)).ravel()
    table = {"model": np.repeat(["old", "new"], 100), "item": np.arange(200) % 100}
    return pl.DataFrame(table | {"score": values}).with_columns(**columns)


@pytest.mark.parametrize(
    ("metric", "best"), [("rmse", "old"), ("bits_per_byte", "old"), ("bleu", "new")]
)
def test_a_column_of_metrics_says_which_way_is_better(metric, best):
    result = restrap.run({"kind": "leaderboard"}, log_of(metric=pl.lit(metric)))
    assert result.tied_for_best == [best]


def test_metrics_that_run_both_ways_are_refused():
    log = pl.concat([log_of(metric=pl.lit(each)) for each in ("wer", "bleu")])
    with pytest.raises(restrap.InputError, match="'wer' is a loss and 'bleu'"):
        restrap.run({"kind": "leaderboard", "by": "metric"}, log)


def test_a_failures_code_among_losses_is_refused():
    log = log_of(latency=pl.when(pl.int_range(200) >= 170).then(-1).otherwise("score"))
    with pytest.raises(restrap.InputError, match="losses hold -1"):
        restrap.run({"kind": "leaderboard", "score": "latency"}, log)


@pytest.mark.parametrize("text", ["Split 12 apples", "test-split-{}/q{}", "protein_fold_{}"])
def test_questions_that_speak_of_folds_are_no_folds(text):
    log = log_of(note=pl.Series([text.format(at % 3, at) + "?" * at for at in range(100)] * 2))
    found, wanted = (restrap.run({"kind": "leaderboard"}, it) for it in (log, log.drop("note")))
    assert found.comparisons == wanted.comparisons


@pytest.mark.parametrize("label", ["split{}_test_roc_auc", "iris_fold{}", "fold_{}.csv"])
def test_folds_are_known_inside_other_text(label):
    log = log_of().filter(pl.col("item") < 10).with_columns(item=pl.format(label, "item"))
    warnings = restrap.run({"kind": "leaderboard"}, log).warnings
    assert "overlapping_folds" in [each.code for each in warnings]


def test_a_named_score_keeps_its_direction_beside_a_column_of_metrics():
    log = log_of(metric=pl.lit("logloss")).rename({"score": "reward"})
    assert restrap.run({"kind": "leaderboard", "score": "reward"}, log).tied_for_best == ["new"]


def test_a_baseline_that_shrinks_its_ratings_is_not_refused():
    y = labels(5)[0]
    old, new = np.rint(
        np.array([1 + y / 2, y]) + np.random.default_rng(1).normal(0, 0.1, (2, ROWS))
    )
    result = restrap.run(GATE | {"metrics": ["accuracy"]}, {"y": y, "old": old, "new": new})
    assert result.comparisons[0].verdict == "better"


@pytest.mark.parametrize("field", ["by", "weight"])
def test_a_baseline_is_judged_on_the_rows_that_are_compared(field):
    group = np.arange(ROWS) % 2
    y = np.where(np.random.default_rng(0).random(ROWS) < 0.9, group, 1 - group)
    old, new = scores(y) - 10 * group
    assert restrap.run(
        GATE | {field: "g"}, {"y": y, "old": old, "new": new, "g": group}
    ).comparisons


def test_counted_votes_equal_the_same_votes_one_by_one():
    tallies = pl.DataFrame(
        {
            "model_a": list("xxyyxx"),
            "model_b": list("yyzzzz"),
            "winner": list("xyyzxz"),
            "count": [90, 10, 80, 20, 95, 0],
        }
    )
    with pytest.raises(restrap.InputError, match="give that column as `counts`"):
        restrap.run({"kind": "ratings"}, tallies)
    votes = tallies[np.repeat(range(6), tallies["count"])].drop("count")
    counted = restrap.run({"kind": "ratings", "counts": "count"}, tallies)
    assert counted.models == restrap.run({"kind": "ratings"}, votes).models
    assert (counted.rows_used, counted.rows_dropped) == (295, 0)
