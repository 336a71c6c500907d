"""What a log or a table of votes shows, and its spec leaves unsaid."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import restrap
from benchmarks.calibration.ranks import STUDIES

LEADERBOARD = {"kind": "leaderboard"}


def codes(result):
    return {each.code for each in result.warnings}


def two_sizes(name, sign=1):
    values = sign * np.random.default_rng(0).gamma(4, [[0.1], [0.2]], (2, 200))
    model = np.repeat(["small", "large"], 200)
    return {"model": model, "item": np.tile(np.arange(200), 2), name: values.ravel()}


@pytest.mark.parametrize(
    "name",
    [
        "loss",
        "RMSE",
        "brier_score",
        "n_errors",
        "latency_p95",
        "cost_per_query",
        "val_loss",
        "wer",
        "errorRate",
        "latency (ms)",
        "hallucination_rate",
        "cross_entropy",
        "runtime",
        "is_wrong",
    ],
)
def test_scores_that_are_named_as_losses_are_better_when_lower(name):
    result = restrap.run(LEADERBOARD | {"score": name}, two_sizes(name))
    assert (result.better, result.tied_for_best) == ("lower", ["small"])
    assert "taken_as_losses" in codes(result)
    told = restrap.run(LEADERBOARD | {"score": name, "better": "higher"}, two_sizes(name))
    assert (told.tied_for_best, codes(told)) == (["large"], set())


@pytest.mark.parametrize(
    "name", ["score", "neg_mse", "recip_rank", "ERR@10", "win_loss", "1-wer", "f1"]
)
def test_other_scores_are_better_when_higher(name):
    result = restrap.run(LEADERBOARD | {"score": name}, two_sizes(name))
    assert (result.better, result.tied_for_best) == ("higher", ["large"])


@pytest.mark.parametrize(
    "name", ["error_free", "loss_reduction", "mae_kwh", "toxicity", "tpr_at_fpr", "time_per_query"]
)
def test_a_name_that_could_be_either_needs_a_direction(name):
    with pytest.raises(restrap.InputError, match="may be a loss") as refusal:
        restrap.run(LEADERBOARD | {"score": name}, two_sizes(name))
    assert refusal.value.field == "better"


def test_negated_losses_are_better_when_higher():
    result = restrap.run(LEADERBOARD | {"score": "mse"}, two_sizes("mse", -1))
    assert (result.better, result.tied_for_best) == ("higher", ["small"])


def test_a_wide_table_holds_losses_if_every_column_says_so():
    small, large = two_sizes("x")["x"].reshape(2, -1)
    table = {"mae_a": small, "mae_b": large, "b": large}
    assert restrap.run(LEADERBOARD | {"models": ["mae_a", "mae_b"]}, table).better == "lower"
    assert restrap.run(LEADERBOARD | {"models": ["mae_a", "b"]}, table).better == "higher"


def in_parts(name, sizes):
    random, rates = np.random.default_rng(0), {"a": (0.8, 0.55), "b": (0.45, 0.65)}
    return pl.concat(
        pl.DataFrame({"model": model, name: f"p{at}", "item": range(size)}).with_columns(
            score=pl.Series(random.random(size) < own[size == max(sizes)])
        )
        for model, own in rates.items()
        for at, size in enumerate(sizes)
    )


@pytest.mark.parametrize("name", ["language", "Gebiet"])
def test_items_that_are_numbered_afresh_under_any_column_stay_apart(name):
    table = in_parts(name, [100, 100, 100, 600]).sample(fraction=1, shuffle=True, seed=0)
    result = restrap.run(LEADERBOARD, table)
    means = dict(table.group_by("model").agg(pl.col("score").mean()).rows())
    assert result.items == 900
    assert {it.name: it.scores["mean"].value for it in result.models} == pytest.approx(means)


@pytest.mark.parametrize("name", ["epoch", "seed"])
def test_an_unfinished_run_is_no_new_set_of_items(name):
    assert restrap.run(LEADERBOARD, in_parts(name, [100, 100, 40])).items == 100


def test_a_column_of_outcomes_is_no_set_of_items():
    table = in_parts("epoch", [100, 100, 40]).with_columns(said=pl.col("score").cast(pl.String))
    assert restrap.run(LEADERBOARD, table).items == 100


def seeded(luck, models=2, seeds=5, items=1000):
    random = np.random.default_rng(1)
    scores = random.normal(size=(1, items, 1)) + random.normal(size=(models, items, seeds))
    scores += luck * random.normal(size=(models, 1, seeds))
    model, item, seed = np.indices(scores.shape).reshape(3, -1)
    return scores, {"model": model, "item": item, "seed": seed, "score": scores.ravel()}


def test_the_luck_of_whole_runs_counts_as_in_a_two_way_analysis_of_variance():
    scores, table = seeded(0.2)
    gaps = scores[1] - scores[0]
    items, runs = gaps.mean(axis=1), gaps.mean(axis=0)
    rest = gaps - items[:, None] - runs + gaps.mean()
    variance = items.var(ddof=1) / 1000 + runs.var(ddof=1) / 5 - rest.var() / gaps.size
    result = restrap.run(LEADERBOARD, table)
    difference = result.comparisons[0].difference
    assert difference.std_error == pytest.approx(variance**0.5, rel=0.02)
    assert (difference.interval.high - difference.value) / difference.std_error > 2.7
    assert "dependent_runs" in codes(result)
    fixed = restrap.run(LEADERBOARD | {"independent": True}, table).comparisons[0].difference
    assert fixed.std_error == pytest.approx(items.std(ddof=1) / 1000**0.5)


def test_models_need_not_share_their_seeds():
    _, table = seeded(0.2)
    own = table | {"seed": table["seed"] + 100 * table["model"]}
    assert restrap.run(LEADERBOARD, own).comparisons == restrap.run(LEADERBOARD, table).comparisons


def test_samples_that_are_only_noise_add_nothing():
    _, table = seeded(0.0)
    table["epoch"] = table.pop("seed")
    result = restrap.run(LEADERBOARD, table)
    assert result.models == restrap.run(LEADERBOARD | {"independent": True}, table).models


def votes(firsts, advantage=0.62):
    random, names = np.random.default_rng(0), np.array(list("pqrs"))
    first = random.choice(4, 3000, p=firsts)
    second = (first + random.integers(1, 4, first.size)) % 4
    won = random.random(first.size) < advantage
    winner = np.where(won, "model_a", "model_b")
    table = {"model_a": names[first], "model_b": names[second], "winner": winner}
    return np.eye(4)[first] - np.eye(4)[second], won, table


def test_being_shown_first_is_not_taken_for_strength():
    design, won, table = votes([0.55, 0.15, 0.15, 0.15])
    fit = LogisticRegression(C=1e9, tol=1e-10).fit(design, won)
    points = 400 / np.log(10)
    result = restrap.run({"kind": "ratings"}, table)
    ratings = [it.scores["rating"].value for it in sorted(result.models, key=lambda it: it.name)]
    assert ratings == pytest.approx(1000 + points * (fit.coef_[0] - fit.coef_.mean()), abs=0.01)
    (side,) = result.controls
    assert side.name == "first side"
    assert side.value == pytest.approx(points * fit.intercept_[0], abs=0.01)
    assert len(result.tied_for_best) == 4


def test_an_advantage_that_every_model_has_alike_leaves_the_plain_fit():
    result = restrap.run({"kind": "ratings"}, votes([0.25] * 4, 0.55)[-1])
    assert (result.controls, result.warnings) == ([], [])


def test_listing_the_winner_first_is_no_advantage():
    table = votes([0.55, 0.15, 0.15, 0.15], 1.0)[-1]
    table["winner"][::5] = "tie"
    result = restrap.run({"kind": "ratings"}, table)
    assert (result.controls, result.tied_for_best) == ([], ["p"])


@pytest.mark.parametrize(
    "name",
    [
        "Steady against 10",
        "2 seeds, whose scores differ by 3",
        "3 seeds",
        "Each model has its own 20 raters",
        "The scores of 10 × 5 folds",
        "Rated, the first side wins 53",
    ],
)
def test_equal_models_are_seldom_ordered(name):
    (study,) = (each for each in STUDIES if each.name.startswith(name))
    assert float(study.row(200)[1].strip("*")) <= 8


def test_a_model_with_one_run_is_given_the_luck_of_the_others():
    scores, table = seeded(0.2)
    kept = pl.DataFrame(table).filter((pl.col("model") == 0) | (pl.col("seed") == 0))
    spread = scores[0].mean(axis=0).std(ddof=1)
    error = restrap.run(LEADERBOARD, kept).comparisons[0].difference.std_error
    assert error == pytest.approx(spread * (1 + 1 / 5) ** 0.5, rel=0.1)


def test_a_pass_that_was_cut_short_is_told_by_its_scores():
    _, table = seeded(0.0, items=200)
    table["attempt"] = table.pop("seed")
    kept = pl.DataFrame(table).filter((pl.col("attempt") < 4) | (pl.col("item") < 120))
    assert restrap.run(LEADERBOARD, kept).items == 200


def fold_scores(repeats):
    repeat, fold = np.divmod(np.arange(5 * repeats), 5)
    a, b = np.random.default_rng(0).normal(0.8, 0.03, (2, fold.size))
    return pl.DataFrame({"repeat": repeat, "fold": fold, "a": a, "b": b})


@pytest.mark.parametrize("repeats", [1, 4])
def test_the_scores_of_folds_get_nadeau_and_bengios_error_in_any_layout(repeats):
    wide = fold_scores(repeats)
    long = wide.unpivot(["a", "b"], index=["repeat", "fold"], variable_name="model")
    caret = wide.select("a", "b", Resample=pl.format("Fold{}.Rep{}", "fold", "repeat"))
    wanted = (wide["a"] - wide["b"]).std() * (1 / 5 + 1 / 4) ** 0.5
    for fields, table in [
        ({"models": ["a", "b"]}, wide),
        ({"models": ["a", "b"]}, wide.drop("repeat")),
        ({"models": ["a", "b"]}, caret),
        ({"item": "fold", "score": "value"}, long),
    ]:
        result = restrap.run(LEADERBOARD | fields, table)
        assert result.comparisons[0].difference.std_error == pytest.approx(wanted)
        assert "overlapping_folds" in codes(result)


def test_items_that_merely_name_their_fold_are_not_folds():
    wide = fold_scores(40).drop("repeat").with_row_index("id").with_columns(item="id")
    long = wide.unpivot(["a", "b"], index=["id", "item", "fold"], variable_name="model")
    assert not codes(restrap.run(LEADERBOARD | {"models": ["a", "b"]}, wide))
    assert not codes(restrap.run(LEADERBOARD | {"score": "value"}, long))


def test_a_few_raters_count_only_if_the_models_had_different_ones():
    random, table = np.random.default_rng(0), two_sizes("score")
    for shares, found in (([0, 0], set()), ([0, 1], {"dependent_raters"})):
        rater = np.arange(400) % 2 + np.repeat(shares, 200)
        table |= {"rater_id": rater, "score": rater + random.normal(size=400)}
        table["item"] = np.concatenate([random.permutation(200) for _ in range(2)])
        assert codes(restrap.run(LEADERBOARD, table)) == found


def test_raters_count_as_in_a_t_test_of_their_means():
    random, rater = np.random.default_rng(0), np.arange(400) // 20
    scores = random.normal(size=20)[rater] + 0.1 * random.normal(size=400)
    table = {"model": rater // 10, "item": np.arange(400) % 200, "rater": rater, "score": scores}
    result = restrap.run(LEADERBOARD, table)
    means = scores.reshape(2, 10, 20).mean(axis=2)
    wanted = (means.var(axis=1, ddof=1).sum() / 10) ** 0.5
    assert result.comparisons[0].difference.std_error == pytest.approx(wanted, rel=0.03)
    assert "dependent_raters" in codes(result)


def test_votes_of_one_day_count_as_a_cluster_if_they_are_alike():
    random, day = np.random.default_rng(0), np.arange(1500) // 50
    won = random.random(day.size) < random.uniform(0.3, 0.7, 30)[day]
    table = {"model_a": ["x"] * 1500, "model_b": ["y"] * 1500, "winner": np.where(won, "x", "y")}
    table["date"] = np.datetime64("2024-01-01") + day
    found, named = (
        restrap.run({"kind": "ratings"} | it, table) for it in ({}, {"cluster": "date"})
    )
    assert found.comparisons == named.comparisons
    assert "dependent_rows" in codes(found)


@pytest.mark.parametrize("label", ["split{}_test_score", "rep0_fold{}", "{}"])
def test_folds_are_known_by_their_labels(label):
    table = fold_scores(1).select("a", "b", fold_num=pl.format(label, "fold"))
    assert codes(restrap.run(LEADERBOARD | {"models": ["a", "b"]}, table)) == {"overlapping_folds"}


@pytest.mark.parametrize("name", ["random_state", "model_seed", "run_name", "checkpoint"])
def test_seeds_are_known_by_other_names(name):
    table = pl.DataFrame(seeded(0.2)[1])
    found, wanted = (restrap.run(LEADERBOARD, it) for it in (table.rename({"seed": name}), table))
    assert found.comparisons == wanted.comparisons


@pytest.mark.parametrize("unix", [False, True])
def test_votes_with_a_time_of_day_count_by_their_day(unix):
    random, seconds = np.random.default_rng(0), np.arange(1000) * 864
    won = random.random(1000) < random.uniform(0.2, 0.8, 10)[seconds // 86_400]
    table = {"model_a": ["x"] * 1000, "model_b": ["y"] * 1000, "winner": np.where(won, "x", "y")}
    stamps = np.datetime64("2024-01-01T00:00:00") + seconds
    timed = table | {"tstamp": stamps.astype(float) if unix else stamps}
    dated = table | {"date": stamps.astype("datetime64[D]")}
    found, wanted = (restrap.run({"kind": "ratings"}, each) for each in (timed, dated))
    assert found.comparisons == wanted.comparisons
