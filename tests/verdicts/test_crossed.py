"""Rows that hang together in two ways at once, as when every user answers every item."""

import numpy as np
import pytest

import restrap

USERS, ITEMS = 40, 25
USER, ITEM = np.divmod(np.arange(USERS * ITEMS), ITEMS)
IDS = {"user_id": USER, "item_id": ITEM}
GATE = {"kind": "score_predictions", "truth": "y", "predictions": ["a", "b"], "metrics": ["mae"]}


def effects(random):
    own = random.normal(size=USER.size)
    return random.normal(size=USERS)[USER] + random.normal(size=ITEMS)[ITEM] + own


def test_the_gates_error_is_the_two_way_analysis_of_variances():
    gap = effects(np.random.default_rng(0))
    table = IDS | {"y": np.zeros(gap.size), "a": np.full(gap.size, 20.0), "b": 20 + gap}
    result = restrap.run(GATE, table)

    cells = gap.reshape(USERS, ITEMS)
    users, items = cells.mean(axis=1), cells.mean(axis=0)
    rest = cells - users[:, None] - items + cells.mean()
    variance = users.var(ddof=1) / USERS + items.var(ddof=1) / ITEMS - rest.var() / gap.size
    assert result.comparisons[0].difference.std_error == pytest.approx(variance**0.5, rel=0.04)
    (said,) = (each.message for each in result.warnings if each.code == "dependent_rows")
    assert "'user_id'" in said
    assert "'item_id'" in said


def test_a_stated_cluster_is_the_only_one():
    gap = effects(np.random.default_rng(0))
    table = IDS | {"y": np.zeros(gap.size), "a": np.full(gap.size, 20.0), "b": 20 + gap}
    result = restrap.run(GATE | {"cluster": "user_id"}, table)
    by_user = gap.reshape(USERS, ITEMS).mean(axis=1).std() / USERS**0.5
    assert result.comparisons[0].difference.std_error == pytest.approx(by_user, rel=0.04)


@pytest.mark.parametrize(
    "spec",
    [
        {"kind": "bootstrap_test", "null": "mean", "column": "x", "value": 0},
        {"kind": "permutation_test", "statistic": "anova_f(x, arm)", "shuffle": "arm"},
    ],
    ids=["mean", "groups"],
)
def test_a_test_allows_for_both(spec):
    random, arm, found = np.random.default_rng(1), (USER + ITEM) % 3, []
    for seed in range(60):
        x = np.choose(arm, [effects(random) for _ in range(3)]) if "shuffle" in spec else None
        table = IDS | {"x": effects(random) if x is None else x, "arm": arm.astype(str)}
        found.append(restrap.run(spec | {"seed": seed, "resamples": 199}, table))
    assert np.mean([each.textbook_p_value <= 0.05 for each in found]) > 0.4
    assert np.mean([each.significant for each in found]) <= 0.1
    said = [note.message for each in found for note in each.warnings]
    assert any("'user_id'" in each and "'item_id'" in each for each in said)
