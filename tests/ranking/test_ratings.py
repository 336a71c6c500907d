import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import restrap
from restrap.errors import InputError
from tests.ranking.agreement import check_one_answer

POINTS = 400 / np.log(10)
NAMES = np.array(["ant", "bee", "cat", "dog"])
RNG = np.random.default_rng(0)
FIRST = RNG.integers(4, size=1200)
SECOND = (FIRST + RNG.integers(1, 4, 1200)) % 4
LONGER = 50.0 * (FIRST == 0) - 50.0 * (SECOND == 0) + RNG.normal(0, 50, 1200)
LEAD = 0.5 * (FIRST - SECOND) + LONGER / 50 + RNG.logistic(size=1200)
OUTCOMES = np.select([LEAD > 0.3, LEAD < -0.3], [1, 0], 0.5)
VOTES = pl.DataFrame(
    {
        "model_a": NAMES[FIRST],
        "model_b": NAMES[SECOND],
        "winner": np.select([OUTCOMES == 1, OUTCOMES == 0], ["model_a", "model_b"], "tie"),
    }
)


def rate(table=VOTES, **fields):
    return restrap.run({"kind": "ratings", **fields}, table)


def ratings(result):
    return {each.name: each.scores["rating"] for each in result.models}


def games(first, second, winner, count):
    return pl.DataFrame({"model_a": [first] * count, "model_b": second, "winner": winner})


def logistic(controls, groups):
    """Strengths and effects by scikit-learn, with `dog` as the reference; and their sandwich."""
    x = np.c_[(np.eye(4)[FIRST] - np.eye(4)[SECOND])[:, :3], *controls]
    fit = LogisticRegression(C=np.inf, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    fit.fit(np.r_[x, x], [1] * len(x) + [0] * len(x), np.r_[OUTCOMES, 1 - OUTCOMES])
    p = expit(x @ fit.coef_[0])
    bread = np.linalg.inv(x.T * p * (1 - p) @ x)
    sums = np.array([np.bincount(groups, each * (OUTCOMES - p)) for each in x.T])
    centring = np.eye(x.shape[1] + 1)[:, np.arange(x.shape[1] + 1) != 3]
    centring[:4, :3] -= 0.25
    errors = np.linalg.norm(centring @ bread @ sums, axis=1)
    return POINTS * centring @ fit.coef_[0], POINTS * errors


@pytest.mark.parametrize("controls", [[], ["longer"], ["longer", "first"]])
@pytest.mark.parametrize("size", [1, 20])
def test_ratings_are_a_logistic_regressions_with_its_sandwich(controls, size):
    columns = {"longer": LONGER, "first": np.ones(1200), "group": np.arange(1200) // size}
    fields = {"cluster": "group"} if size > 1 else {}
    result = rate(VOTES.with_columns(**columns), controls=controls, **fields)
    values, errors = logistic([columns[name] for name in controls], columns["group"])
    found = [ratings(result)[name] for name in NAMES]
    assert [each.value - 1000 for each in found] == approx(values[:4], abs=1e-6)
    assert [each.std_error for each in found] == approx(errors[:4])
    assert [each.value for each in result.controls] == approx(values[4:])


def test_a_control_takes_away_what_length_had_won(served):
    table = VOTES.with_columns(longer=LONGER)
    assert rate(table).models[-1].name == "bee"
    result = served({"kind": "ratings", "controls": ["longer"]}, table)
    assert [each.name for each in result.models] == ["dog", "cat", "bee", "ant"]


def test_every_spelling_of_a_winner_gives_the_same_ratings():
    ties = np.resize(["draw", "Tie", "tie (bothbad)", "Tie(both good)"], 1200)
    named = np.select([OUTCOMES == 1, OUTCOMES == 0], [NAMES[FIRST], NAMES[SECOND]], ties)
    sides = np.select([OUTCOMES == 1, OUTCOMES == 0], ["left", "right"], "tie")
    renamed = {"left": NAMES[FIRST], "right": NAMES[SECOND], "winner": sides}
    assert rate(VOTES.with_columns(winner=named)).models == rate().models
    for spelled in (np.strings.upper(named) + " ", sides):
        assert rate(VOTES.with_columns(winner=spelled)).models == rate().models
    titles = pl.col("winner").str.replace("_", " ").str.to_titlecase()
    assert rate(VOTES.with_columns(titles)).models == rate().models
    assert rate(renamed, model_a="left", model_b="right").models == rate().models


def test_a_models_own_name_comes_before_a_usual_word():
    result = rate(pl.concat([games("b", "a", "a", 30), games("b", "a", "b", 10)]))
    assert [(each.name, each.wins) for each in result.models] == [("a", 30), ("b", 10)]


def test_repeated_votes_of_one_voter_add_nothing_whether_named_or_shown():
    table = pl.concat([VOTES.with_columns(user_id=np.arange(1200))] * 4)
    once = ratings(rate())["ant"].std_error
    assert ratings(rate(table, cluster="user_id"))["ant"].std_error == approx(once)
    assert ratings(rate(table))["ant"].std_error == approx(once)
    assert ratings(rate(table, independent=True))["ant"].std_error == approx(once / 2)


def test_an_unbeaten_newcomer_is_neither_first_nor_ruled_out():
    result = rate(pl.concat([VOTES, games("new", "dog", "new", 2)]))
    *others, new = result.models
    assert (new.name, new.rank, new.rank_low, new.rank_high) == ("new", None, 1, 5)
    assert new.scores["rating"].value is None
    assert [it.scores["rating"].value for it in others] == approx(
        [it.value for it in ratings(rate()).values()]
    )
    assert result.tied_for_best == ["dog", "new"]
    assert "'new' has never lost in 2 votes" in result.warnings[0].message


def test_a_model_that_never_won_is_not_said_to_rival_the_best():
    said = rate(pl.concat([VOTES, games("new", "bee", "bee", 9)])).report().sentence
    assert "could be the best" not in said
    assert said.endswith("These data cannot place new.")


def test_a_long_clean_sweep_is_a_win():
    result = rate(games("old", "new", "new", 40), require="better")
    assert (result.gate.passed, result.tied_for_best) == (True, ["new"])
    assert result.comparisons[0].difference.value == approx(POINTS * np.log(40.5 / 0.5))
    assert {each.code for each in result.warnings} == {"clean_sweep"}


def test_a_group_that_never_met_the_rest_is_not_rated_against_them():
    apart = [games("x", "y", "x", 50), games("x", "y", "y", 5)]
    result = rate(pl.concat([VOTES, *apart]))
    assert [(each.name, each.rank) for each in result.models[4:]] == [("x", None), ("y", None)]
    assert "x and y never met the rest" in result.warnings[0].message


def test_a_model_against_itself_is_left_out():
    result = rate(pl.concat([VOTES, games("ant", "ant", "model_a", 30)]))
    assert (result.models, result.rows_dropped) == (rate().models, 30)
    assert result.warnings[0].code == "against_itself"


def test_one_voter_gives_ratings_but_no_verdict():
    result = rate(VOTES.with_columns(voter=1), cluster="voter")
    assert (result.models[0].scores["rating"].interval.low, len(result.tied_for_best)) == (None, 4)


def test_a_control_that_settles_a_few_votes_is_named():
    with pytest.raises(InputError, match="the effect of 'longer' cannot be told"):
        rate(VOTES.with_columns(longer=LONGER)[144:156], controls=["longer"])


def test_a_few_ties_prove_nothing():
    new = ratings(rate(pl.concat([VOTES, games("new", "dog", "tie", 2)])))["new"]
    assert new.interval.high - new.interval.low > 500


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    start=st.integers(0, 600),
    votes=st.sampled_from([15, 40, 600]),
    fields=st.fixed_dictionaries(
        {},
        optional={"by": st.just("half"), "cluster": st.just("run"), "require": st.just("better")},
    ),
)
def test_any_ratings_have_one_answer_for_each_pair(start, votes, fields):
    table = VOTES.with_columns(half=np.arange(1200) % 2, run=np.arange(1200) // 30)
    outcome = restrap.compute({"kind": "ratings", **fields}, table[start : start + votes])
    check_one_answer(outcome)


@pytest.mark.parametrize(
    ("table", "fields", "says"),
    [
        (pl.concat([VOTES, games("ant", "bee", "eel", 1)]), {}, "row 1200 .* unknown winner 'eel'"),
        (pl.concat([VOTES, games("ant", "bee", "cat", 1)]), {}, "unknown winner 'cat'"),
        (games("ant", "ant", "ant", 3), {}, "against itself"),
        (games("ant", "bee", "ant", 3), {}, "No two models can be rated. 'ant' has never lost"),
        (VOTES, {"model_b": "model_a"}, "given as `model_a` already"),
        (VOTES, {"winner": "winer"}, "Did you mean 'winner'"),
        (VOTES.with_columns(x=0), {"controls": ["x"]}, "the effect of 'x' cannot be told"),
        (VOTES.with_columns(x=FIRST - SECOND), {"controls": ["x"]}, "the effect of 'x'"),
        (VOTES.with_columns(x=OUTCOMES - 0.5), {"controls": ["x"]}, "the effect of 'x'"),
        (VOTES.with_columns(x=pl.lit("long")), {"controls": ["x"]}, "not number or boolean"),
    ],
)
def test_bad_input_is_named(table, fields, says):
    with pytest.raises(InputError, match=says):
        rate(table, **fields)
