"""A model never gains by leaving items out, and its gaps reorder no other models."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

import restrap
from tests.ranking.agreement import check_one_answer
from tests.ranking.test_leaderboard import codes, long, rank, scores

RNG = np.random.default_rng(0)
SAMPLES = 1.0 * (RNG.random((3, 60, 5)) < np.reshape([0.7, 0.5, 0.3], (3, 1, 1)))
GATE = {"kind": "score_predictions", "truth": "y", "metrics": ["mae"], "resamples": 499}


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.97])
@pytest.mark.parametrize("better", ["higher", "lower"])
def test_failed_samples_count_even_if_their_rows_are_gone(rate, better):
    passed = np.r_[SAMPLES[:2], [np.random.default_rng(1).random((60, 5)) < rate]]
    table = long(passed if better == "higher" else 1 - passed)
    fields = {"better": better, "pass_at": [1, 5] if better == "higher" else []}
    honest = rank(table, **fields)
    result = rank(table.filter((np.arange(900) < 600) | (passed.ravel() == 1)), **fields)
    assert [(it.name, it.scores) for it in result.models] == [
        (it.name, it.scores) for it in honest.models
    ]
    assert "lack the rows of" in result.warnings[0].message


@pytest.mark.parametrize("items", [4, 60])
def test_a_hole_in_the_numbering_shows_lost_samples_when_every_run_has_lost_some(items):
    passed = SAMPLES[:, :items]
    table = long(passed).with_columns(epoch=pl.int_range(pl.len()) % 5 + 1)
    kept = (passed == 1) | (np.random.default_rng(2).random(passed.shape) < 0.4)
    kept[:, 0] = True
    result = rank(table.filter(kept.ravel()))
    assert [scores(result)[name].value for name in "abc"] == approx(passed.mean(axis=(1, 2)))


def test_lost_samples_count_in_small_tasks():
    table = long(SAMPLES, task=np.arange(60) // 4)
    result = rank(table.filter((pl.col("model") != "c") | (pl.col("score") == 1)), task="task")
    assert scores(result)["c"].value == approx(SAMPLES[2].mean())


def test_lost_samples_are_passed_over_if_the_spec_says_so():
    table = long(SAMPLES).filter((pl.col("model") != "c") | (pl.col("score") == 1))
    assert scores(rank(table, missing="drop"))["c"].value == 1


@pytest.mark.parametrize(
    "counts",
    [
        np.c_[[5, 3, 1]],
        np.where(np.arange(60) < 52, 5, 2),
        np.where(np.arange(60) < 52, np.c_[[5, 1, 1]], 1),
        np.r_[np.full((2, 60), 5), [1 + (np.arange(60) < 2)]],
        RNG.integers(1, 6, (3, 60)),
    ],
    ids=["by model", "by item", "one rerun", "two retries", "at random"],
)
@pytest.mark.parametrize(
    "numbers", [pl.int_range(pl.len()) % 5, pl.int_range(pl.len())], ids=["by item", "by row"]
)
def test_numbers_of_samples_may_differ(counts, numbers):
    kept = np.arange(5) < np.broadcast_to(counts, (3, 60))[..., None]
    result = rank(long(SAMPLES).with_columns(sample=numbers).filter(kept.ravel()))
    expected = SAMPLES.mean(axis=2, where=kept).mean(axis=1)
    assert [scores(result)[name].value for name in "abc"] == approx(expected)
    assert "missing_values" not in codes(result)


def compared(kind, losses, **fields):
    table = dict(zip("abcd", losses, strict=False))
    if kind == "gate":
        spec = GATE | {"predictions": [*table]}
        return restrap.compute(spec | fields, table | {"y": np.zeros(losses.shape[1])})
    spec = {"kind": "leaderboard", "models": [*table], "better": "lower"}
    return restrap.compute(spec | fields, table)


def places(outcome):
    return {each.name: each for each in outcome.result.models}


@pytest.mark.parametrize("kind", ["gate", "leaderboard"])
def test_hiding_one_great_loss_gains_no_place(kind):
    losses = np.random.default_rng(0).gamma(4, size=(2, 100)) * np.c_[[1, 0.5]]
    losses[1, 0] = np.nan
    outcome = compared(kind, losses)
    assert (places(outcome)["b"].rank, outcome.result.tied_for_best) == (2, ["a", "b"])
    check_one_answer(outcome)


@settings(max_examples=16, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    kind=st.sampled_from(["gate", "leaderboard"]),
    skipper=st.integers(0, 3),
    hidden=st.sampled_from([1, 10, 70]),
)
def test_hiding_the_worst_losses_gains_nothing(seed, kind, skipper, hidden):
    rng, name = np.random.default_rng(seed), "abcd"[skipper]
    losses = rng.lognormal(size=(4, 100)) * rng.uniform(1, 3, (4, 1))
    fields = {"require": "non_inferior", "margin": 1}
    honest = compared(kind, losses, **fields)
    losses[skipper, np.argsort(-losses[skipper])[:hidden]] = np.nan
    outcome = compared(kind, losses, **fields)
    before, after = places(honest)[name], places(outcome)[name]
    assert after.rank >= before.rank
    assert after.rank_high == 4
    assert hidden == 1 or not after.tied_for_best
    assert before.tied_for_best or not after.tied_for_best
    assert not (skipper and outcome.result.gate.passed)
    check_one_answer(outcome)


@pytest.mark.parametrize("kind", ["gate", "leaderboard"])
@pytest.mark.parametrize("hidden", [2, 5])
def test_a_few_hidden_losses_buy_no_place_in_the_tied_set(kind, hidden):
    rng = np.random.default_rng(3)
    noise = rng.normal(size=400)
    losses = rng.uniform(5, 6, 400) + np.c_[[0, 1]] * (0.09 + (noise - noise.mean()) / noise.std())
    losses[1, :hidden] = 15
    assert compared(kind, losses).result.tied_for_best == ["a"]
    losses[1, :hidden] = np.nan
    assert compared(kind, losses).result.tied_for_best == ["a"]


@pytest.mark.parametrize("baseline", ["a", "c"])
def test_one_models_gaps_reorder_no_others(baseline):
    losses = np.random.default_rng(0).gamma(4, size=(4, 300)) * np.c_[[1, 1.3, 2, 1]]
    honest = compared("gate", losses[:3], baseline=baseline)
    losses[3, losses[0] < losses[1]] = np.nan
    outcome = compared("gate", losses, baseline=baseline)
    assert [each.rank for each in outcome.result.models] == [1, 2, 3, 4]
    assert outcome.result.tied_for_best == ["a"]
    others = (pl.col("model") != "d") & (pl.col("baseline") != "d")
    found, expected = (it.tables["pairs"]().filter(others) for it in (outcome, honest))
    assert found["verdict"].equals(expected["verdict"])
    assert found["difference"].to_list() == approx(expected["difference"].to_list())
    check_one_answer(outcome)
