"""Rows with no segment or cluster still count, so a model cannot hide its failures in them."""

import numpy as np
import polars as pl
import pytest

import restrap

GATE = {"kind": "score_predictions", "truth": "y", "predictions": ["a", "b"], "resamples": 999}
SPECS = [
    GATE,
    {"kind": "leaderboard", "models": ["loss_a", "loss_b"]},
    {"kind": "ratings", "model_a": "old", "model_b": "new"},
]


def anonymous():
    """`b` is the better on known users, and far the worse on the third who have no plan or id."""
    random, unknown = np.random.default_rng(0), np.arange(600) % 3 == 0
    y, a, b = random.normal(size=(3, 600))
    b = np.where(unknown, 4 + b, 0.6 * b)
    table = pl.DataFrame({"y": y, "a": y + a, "b": y + b, "loss_a": abs(a), "loss_b": abs(b)})
    known = pl.Series(~unknown)
    return table.with_columns(
        old=pl.lit("a"),
        new=pl.lit("b"),
        winner=np.where(abs(a) < abs(b), "a", "b"),
        plan=pl.when(known).then(pl.Series(random.choice(["pro", "team"], 600))),
        user=pl.when(known).then(pl.Series(random.integers(150, size=600))),
    )


@pytest.mark.parametrize("spec", SPECS)
def test_rows_with_no_segment_make_one(spec):
    outcome = restrap.compute(spec | {"by": "plan", "require": "better"}, anonymous())
    result = outcome.result
    verdicts = {each.segment["plan"]: each.verdict for each in result.comparisons}
    assert verdicts == {None: "worse", "pro": "better", "team": "better"}
    assert (result.gate.passed, result.rows_used) == (False, 600)
    assert "plan=(missing)" in result.report().sentence
    assert outcome.tables["comparisons"]()["plan"].null_count() == 1
    assert type(result).model_validate_json(result.model_dump_json()).models == result.models


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("more", [{}, {"by": "plan"}])
def test_a_row_with_no_cluster_is_one_of_its_own(spec, more):
    table, spec = anonymous(), spec | more | {"cluster": "user"}
    filled = table.with_columns(pl.col("user").fill_null(1000 + pl.int_range(600)))
    found, wanted = (restrap.run(spec, each) for each in (table, filled))
    assert found.rows_used == 600
    for ours, theirs in zip(found.comparisons, wanted.comparisons, strict=True):
        assert ours.difference.std_error == pytest.approx(theirs.difference.std_error)
        assert ours.verdict == theirs.verdict


def test_curves_are_drawn_for_the_rows_with_no_segment():
    table = anonymous().select("plan", y=pl.col("y") > 0, a=1 / (1 + (-pl.col("a")).exp()))
    result = restrap.run(GATE | {"predictions": ["a"], "by": "plan", "curves": True}, table)
    assert [each.segment["plan"] for each in result.curves].count(None) == 3


@pytest.mark.parametrize("spec", SPECS)
def test_a_few_stray_rows_with_no_segment_do_not_stop_a_gate(spec):
    table = anonymous().filter(pl.col("plan").is_not_null() | (pl.int_range(600) < 6))
    result = restrap.run(spec | {"by": "plan", "require": "better"}, table)
    assert (result.gate.passed, result.rows_dropped) == (True, 2)
    assert "missing_values" in [each.code for each in result.warnings]


@pytest.mark.parametrize("spec", SPECS[:2])
def test_stray_rows_that_a_model_skipped_do_stop_a_gate(spec):
    table = anonymous().filter(pl.col("plan").is_not_null() | (pl.int_range(600) < 12))
    table = table.with_columns(pl.when(pl.col("plan").is_not_null()).then(pl.col("b", "loss_b")))
    spec = spec | {"by": "plan", "require": "better"}
    assert not restrap.run(spec, table).gate.passed
    assert restrap.run(spec | {"missing": "drop"}, table).gate.passed


@pytest.mark.parametrize("field", ["by", "cluster", "task"])
def test_a_failed_call_that_is_logged_without_its_topic_makes_no_new_item(field):
    item, failed = np.arange(200) % 100, np.arange(200) >= 190
    scores = np.where(failed, 0, np.random.default_rng(0).random(200))
    table = pl.DataFrame({"model": np.arange(200) // 100, "item": item, "score": scores})
    table = table.with_columns(topic=pl.when(~pl.Series(failed)).then(pl.col("item") % 20))
    spec = {"kind": "leaderboard", field: "topic"}
    whole = table.with_columns(topic=pl.col("item") % 20)
    assert restrap.run(spec, table).comparisons == restrap.run(spec, whole).comparisons


@pytest.mark.parametrize("field", ["by", "cluster"])
def test_a_lost_row_does_not_take_the_other_items_with_no_topic_with_it(field):
    long = (
        anonymous()
        .with_row_index("item")
        .unpivot(
            ["loss_a", "loss_b"],
            index=["item", "user", "plan"],
            variable_name="model",
            value_name="loss",
        )
    )
    spec = {"kind": "leaderboard", "score": "loss", field: {"by": "plan", "cluster": "user"}[field]}
    result = restrap.run(spec | {"require": "better"}, long.filter(pl.int_range(1200) != 600))
    assert (result.items, result.gate.passed) == (600, False)


def test_rows_with_no_weight_make_no_segment():
    table = anonymous().with_columns(w=pl.when(pl.col("plan").is_not_null()).then(1.0))
    assert restrap.run(GATE | {"by": "plan", "weight": "w", "require": "better"}, table).gate.passed
