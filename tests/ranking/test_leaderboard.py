from math import comb

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy import stats

import restrap
from benchmarks.calibration.ranks import STUDIES
from restrap.errors import InputError, LimitError
from tests.ranking.agreement import check_one_answer

RNG = np.random.default_rng(0)
PASSES = 1.0 * (RNG.normal(size=200) + RNG.normal(size=(3, 200)) < np.c_[[0, 1.2, -1.5]])
LOSSES = RNG.gamma(4, size=(3, 200)) * np.c_[[1, 0.7, 1.02]]


def long(scores, **columns):
    """From (models, items) or (models, items, samples), with other columns by item."""
    model, item, _ = np.indices(np.atleast_3d(scores).shape).reshape(3, -1)
    table = {"model": np.array([*"abcdef"])[model], "item": item, "score": np.ravel(scores)}
    others = {name: np.asarray(each)[item] for name, each in columns.items()}
    return pl.DataFrame(table | others, nan_to_null=True)


def compute(table, **fields):
    return restrap.compute({"kind": "leaderboard", **fields}, table)


def rank(table, **fields):
    return compute(table, **fields).result


def scores(result, key="mean"):
    return {each.name: each.scores[key] for each in result.models}


def codes(result):
    return [each.code for each in result.warnings]


def test_passes_get_the_exact_interval_and_paired_errors(served):
    result = served({"kind": "leaderboard"}, long(PASSES))
    assert [(each.name, each.rank_low, each.rank_high, each.beats) for each in result.models] == [
        ("b", 1, 1, ["a", "c"]),
        ("a", 2, 2, ["c"]),
        ("c", 3, 3, []),
    ]
    found, exact = scores(result)["a"], stats.binomtest(int(PASSES[0].sum()), 200).proportion_ci()
    assert (found.value, found.std_error) == approx((PASSES[0].mean(), stats.sem(PASSES[0])))
    assert (found.interval.low, found.interval.high) == approx(tuple(exact))
    assert result.comparisons[0].difference.std_error == approx(stats.sem(PASSES[1] - PASSES[0]))


def test_two_models_agree_with_the_paired_t_test():
    a, b = RNG.normal(size=(2, 3000))
    (found,) = rank({"a": a, "b": b + 0.04}, models=["a", "b"]).comparisons
    assert found.p_value == approx(stats.ttest_rel(a, b + 0.04).pvalue, rel=0.05)


def test_the_max_t_adjustment_is_tukeys_for_independent_models():
    basis = np.linalg.qr(np.c_[np.ones(4000), RNG.normal(size=(4000, 6))])[0].T[1:]
    table = dict(zip("abcdef", basis + np.c_[[0, 0, 0, 0, 0, 3.9 / 4000]], strict=True))
    found = rank(table, models=[*table]).comparisons[-1]
    assert found.p_value == approx(stats.studentized_range.sf(3.9, 6, 3999), abs=0.012)


def test_the_form_of_the_table_changes_nothing():
    table = long(PASSES)
    words = table["score"].replace_strict({1.0: "C", 0.0: "I"}, return_dtype=pl.String)
    forms = [
        rank(dict(zip("abc", PASSES, strict=True)), models=[*"abc"]),
        rank(table.with_columns(score=words)),
        rank(table.with_columns(pl.col("score").cast(pl.Boolean))),
        rank(pl.concat([table] * 3)),
    ]
    assert all(each.models == rank(table).models for each in forms)


def test_grades_count_as_inspect_defines_them():
    table = {"a": ["C", "P", "I", "N", "yes", "0.25"], "b": ["False"] * 6}
    assert scores(rank(table, models=["a", "b"]))["a"].value == approx(2.75 / 6)


def test_samples_are_averaged_within_each_item_first():
    table = long(PASSES)
    extra = table.filter(pl.col("model") == "a", pl.col("score") == 1)
    result = rank(pl.concat([table, extra, extra]))
    assert scores(result) == scores(rank(table))
    assert codes(result) == ["uneven_samples"]


def test_each_task_counts_the_same_and_may_number_its_own_items():
    task = np.repeat(["few", "many"], [20, 180])
    table = long(PASSES, task=task).with_columns(item=np.tile(np.r_[:20, :180], 3))
    found, parts = scores(rank(table, task="task"))["a"], np.split(PASSES[0], [20])
    assert found.value == approx(np.mean([each.mean() for each in parts]))
    assert found.std_error == approx(np.hypot(*map(stats.sem, parts)) / 2)
    assert scores(rank(table)) == scores(rank(long(PASSES)))
    assert scores(rank(long(PASSES).with_columns(task_id="model"))) == scores(rank(long(PASSES)))


def test_pass_at_k_is_the_share_of_subsets_with_a_pass():
    passed = 1.0 * (RNG.random((2, 30, 6)) < RNG.random((30, 1)))
    result = rank(long(passed), pass_at=[3, 1])
    expected = np.mean([1 - comb(6 - int(c), 3) / comb(6, 3) for c in passed[0].sum(axis=1)])
    assert scores(result, "pass@3")["a"].value == approx(expected)
    mean, first, _ = result.comparisons
    assert (first.metric, first.p_value) == ("pass@1", mean.p_value)


def test_clusters_are_the_units_whether_named_or_shown():
    effects = RNG.normal(size=(3, 40)).repeat(5, axis=1) + LOSSES
    table = long(effects, document_id=np.arange(200) // 5)
    named, shown = rank(table, cluster="document_id"), rank(table)
    assert scores(named)["a"].std_error == approx(stats.sem(effects[0].reshape(40, 5).mean(axis=1)))
    assert (scores(shown), codes(shown)) == (scores(named), ["dependent_rows"])
    assert scores(rank(table, independent=True))["a"].std_error == approx(stats.sem(effects[0]))


def test_dated_items_are_put_in_time_order():
    walks = RNG.normal(size=(2, 200)).cumsum(axis=1)
    table = long(walks).with_columns(item=np.tile(np.datetime64("2020-01-01") + np.arange(200), 2))
    mixed = scores(rank(table.sample(fraction=1, shuffle=True, seed=0)))["a"]
    assert mixed.std_error == approx(scores(rank(long(walks), scheme="stationary"))["a"].std_error)
    assert mixed.std_error > 4 * stats.sem(walks[0])


@pytest.mark.parametrize("blank", [True, False])
def test_a_skipped_item_counts_as_failed_unless_it_is_dropped_for_all(blank):
    table = long(np.where((np.c_[:3] == 2) & (PASSES == 0), np.nan, PASSES))
    table = table if blank else table.drop_nulls()
    result = rank(table)
    assert scores(result) == scores(rank(long(PASSES)))
    assert result.models[-1].unanswered == np.count_nonzero(PASSES[2] == 0)
    dropped = rank(table, missing="drop")
    assert (dropped.items, scores(dropped)["c"].value) == (PASSES[2].sum(), 1)


def test_hiding_unbounded_losses_earns_no_verdict():
    losses = np.array([LOSSES[0], np.where(np.arange(200) < 3, np.nan, LOSSES[0] / 2)])
    result = rank(long(losses), better="lower", margin=1, require="non_inferior")
    assert (result.gate.passed, result.tied_for_best) == (False, ["a", "b"])
    assert rank(long(losses), better="lower", missing="drop").tied_for_best == ["b"]


def test_a_judge_is_corrected_as_the_control_variate_formula_says():
    truth = RNG.normal(size=(2, 1000))
    judge = 0.9 * truth + 0.4 * RNG.normal(size=truth.shape) + np.c_[[0, 1]]
    human = np.where(np.arange(1000) < 100, truth, np.nan)
    result = rank(
        long(judge).with_columns(human=pl.Series(human.ravel(), nan_to_null=True)), human="human"
    )
    y, seen, unseen = truth[1, :100], judge[1, :100], judge[1, 100:]
    weight = np.cov(y, seen, ddof=0)[0, 1] / (judge[1].var(ddof=1) * (1 + 100 / 900))
    found = scores(result)["b"]
    assert found.value == approx(weight * unseen.mean() + (y - weight * seen).mean())
    assert found.std_error == approx(
        np.hypot(weight * stats.sem(unseen), stats.sem(y - weight * seen)), rel=0.02
    )
    assert found.interval.high - found.interval.low < 0.7 * 2 * 1.96 * stats.sem(y)
    assert {each.name: each.uncorrected for each in result.models}["b"] == approx(judge[1].mean())
    assert sorted(result.tied_for_best) == ["a", "b"]


def test_each_segment_corrects_its_own_judge():
    human = pl.Series(np.where(RNG.random(600) < 0.3, PASSES.ravel(), np.nan), nan_to_null=True)
    table = long(PASSES + RNG.random((3, 200)), half=np.arange(200) % 2).with_columns(human=human)
    together = rank(table, human="human", by="half").models[3:]
    alone = rank(table.filter(half=1), human="human").models
    assert [each.scores for each in together] == [each.scores for each in alone]


def test_items_needed_is_the_sample_size_of_a_paired_test():
    spread = np.std(PASSES[1] - PASSES[0], ddof=1)
    assert rank(long(PASSES), detect=0.02).items_needed == approx(
        (2.8016 * spread / 0.02) ** 2, abs=1
    )


def test_perfect_models_are_tied_and_their_scores_are_not_certain():
    result = rank(long(np.ones((3, 20))), margin=0.05, detect=0.1)
    assert [each.rank for each in result.models] == [1, 1, 1]
    assert scores(result)["a"].interval.low == approx(0.025 ** (1 / 20))
    assert {each.verdict for each in result.comparisons} == {"inconclusive"}
    assert result.items_needed > 20


def test_a_segment_with_no_shared_item_still_stops_a_gate():
    half = np.arange(200) % 2
    table = long(np.array([PASSES[0], np.where(half, np.nan, PASSES[1])]), half=half)
    result = rank(table, by="half", missing="drop", require="better")
    assert [(each.segment, each.verdict) for each in result.gate.failures] == [
        ({"half": 1}, "inconclusive")
    ]
    assert "In 1 of 2 segments, b ranks first" in result.report().sentence


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    items=st.sampled_from([2, 4, 12, 80]),
    unit=st.sampled_from([0, 1, 1e-150, 1e150]),
    fields=st.fixed_dictionaries(
        {},
        optional={
            "by": st.just("half"),
            "task": st.just("third"),
            "cluster": st.just("pair"),
            "scheme": st.just("stationary"),
            "better": st.just("lower"),
            "baseline": st.just("c"),
            "require": st.just("better"),
            "detect": st.just(0.1),
        },
    ),
)
def test_any_leaderboard_has_one_answer_for_each_pair(seed, items, unit, fields):
    rng, item = np.random.default_rng(seed), np.arange(items)
    values = rng.normal(size=(5, items)) + rng.normal(size=(5, 1))
    values = values * unit if unit else 1.0 * (values > 0)
    outcome = compute(long(values, half=item % 2, third=item % 3, pair=item // 2), **fields)
    check_one_answer(outcome)
    for each in (model.scores["mean"] for model in outcome.result.models):
        assert each.interval.low is None or each.interval.low <= each.value <= each.interval.high
    assert outcome.result.report().sentence


@pytest.mark.parametrize("name", ["0/1 scores, 10 models, 20 items", "10 clusters of 20"])
def test_equal_models_are_seldom_ordered(name):
    (study,) = (each for each in STUDIES if each.name == name)
    ordered, tied, covered = (float(cell.strip("*")) for cell in study.row(150)[1:])
    assert ordered <= 6
    assert min(tied, covered) >= 94


TABLE = long(PASSES)


@pytest.mark.parametrize(
    ("table", "fields", "says"),
    [
        (TABLE.filter(model="a"), {}, "only one model, 'a'"),
        (TABLE.with_columns(item=np.arange(600)), {}, "'a' has no shared items"),
        (
            TABLE.filter(np.arange(600) % 200 % 3 != np.arange(600) // 200),
            {"missing": "drop"},
            "no shared items",
        ),
        (
            pl.concat(
                [TABLE, TABLE.with_columns(model="2" + pl.col("model"), item=-1 - pl.col("item"))]
            ),
            {},
            "'2a' has no shared items with 'a'",
        ),
        (
            TABLE.with_columns(new=pl.col("model") == "a"),
            {"by": "new"},
            "the same 'new' and 'item'",
        ),
        (TABLE.with_columns(score=pl.lit("maybe")), {}, "'maybe', which is no score"),
        (TABLE.with_columns(score=pl.lit(None, pl.Float64)), {}, "every score is missing"),
        (TABLE.with_columns(score=np.inf), {}, "not a finite number"),
        ({"a": [1, 0], "b": [None, None]}, {"models": ["a", "b"]}, "is missing for 'b'"),
        (TABLE, {"baseline": "A"}, "Did you mean 'a'"),
        (TABLE, {"item": "model"}, "given as `model` already"),
        (TABLE, {"models": ["score", "item"], "score": "score"}, "for a long table"),
        (TABLE, {"pass_at": [2]}, "needs 2 samples of each item, and 'a' has 1 of the item 0"),
        (long(LOSSES), {"pass_at": [1]}, "needs scores of 0 or 1"),
        (TABLE, {"margin": {"pass@2": 0.1}}, "not among the metrics"),
        (TABLE.with_columns(rater=np.arange(600) % 7), {"cluster": "rater"}, "hold whole items"),
        (
            TABLE.with_columns(h=pl.when(model="a").then(1)),
            {"human": "h"},
            "'b' has 0 items with a",
        ),
    ],
)
def test_bad_input_is_named(table, fields, says):
    with pytest.raises(InputError, match=says):
        rank(table, **fields)


def test_too_many_models_are_refused():
    with pytest.raises(LimitError, match="1,001 models"):
        rank({"model": np.arange(1001), "item": [0] * 1001, "score": [1] * 1001})
