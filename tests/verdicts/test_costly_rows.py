"""A few rows or labels that count for much, among many that count for little."""

import numpy as np
import polars as pl
import pytest

import restrap

GATE = {"kind": "score_predictions", "truth": "y", "predictions": ["a", "b"], "resamples": 999}
JUDGED = {"kind": "leaderboard", "human": "human"}


@pytest.mark.parametrize(
    "spec",
    [
        GATE | {"metrics": ["balanced_accuracy"]},
        GATE | {"weight": "w"},
        {"kind": "leaderboard", "models": ["a_right", "b_right"], "task": "y"},
    ],
)
@pytest.mark.parametrize(("margin", "verdict"), [(0.015, "inconclusive"), (0.06, "non_inferior")])
def test_a_swap_among_negatives_does_not_settle_the_positives(spec, margin, verdict):
    """Each of the 50 positives is worth 0.01, and 3.7 unseen disagreements are plausible."""
    row = np.arange(1000)
    y, a, b = row < 50, (row >= 5) & (row < 150), ((row >= 5) & (row < 149)) | (row == 200)
    table = {"y": y, "a": a, "b": b, "a_right": a == y, "b_right": b == y, "w": 1 + 18 * y}
    result = restrap.run(spec | {"margin": margin, "independent": True}, table)
    assert result.comparisons[0].verdict == verdict


def judged(seed, labelled, flattered, **columns):
    """Two models that truly score 0.6, and a judge who passes all of `b`'s `flattered` items."""
    logs = []
    for model, truth in zip(
        "ab", np.random.default_rng(seed).random((2, labelled.size)) < 0.6, strict=True
    ):
        human = pl.Series(np.where(labelled, truth, np.nan), nan_to_null=True)
        score = truth | (flattered & (model == "b"))
        own = {"model": model, "item": np.arange(truth.size), "score": 1 * score, "human": human}
        logs.append(pl.DataFrame(own | columns))
    return pl.concat(logs)


@pytest.mark.parametrize("small", [150, 400])
def test_as_many_labels_in_a_small_task_as_in_a_large_leave_no_bias(small):
    item = np.arange(small + 4000)
    task, labelled = item >= small, abs(item - small + 0.5) < 150
    logs = (judged(seed, labelled, task & (item % 2 == 0), task=task) for seed in range(20))
    models = (it for log in logs for it in restrap.run(JUDGED | {"task": "task"}, log).models)
    means = [each.scores["mean"].value for each in models if each.name == "b"]
    assert np.mean(means) == pytest.approx(0.6, abs=0.015)


def test_an_items_labelled_samples_count_as_one_label():
    item = np.arange(500)
    log = judged(0, item < 20, item % 5 == 0)
    once, repeated = (restrap.run(JUDGED, pl.concat([log] * times)) for times in (1, 10))
    ours, theirs = (each.comparisons[0].difference.interval for each in (repeated, once))
    assert ours.high - ours.low == pytest.approx(theirs.high - theirs.low, rel=0.1)
    with pytest.raises(restrap.InputError, match="has 2 items with a trusted score"):
        restrap.run(JUDGED, pl.concat([judged(0, item < 2, item < 0)] * 10))
