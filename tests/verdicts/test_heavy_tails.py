"""Squared errors with a heavy tail: a sample tends to lack the rows that decide the answer."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import restrap
from benchmarks.calibration.real_forecasts import FORECASTS

GATE = {"kind": "score_predictions", "truth": "y", "metrics": ["rmse"], "resamples": 999}


@pytest.mark.parametrize(
    ("name", "n"),
    [
        ("gapminder: `gdpPercap`", 200),
        ("the same, by country", 40),
        ("the same, as a leaderboard of losses", 200),
        ("diamonds: `price`", 100),
    ],
)
def test_the_worse_forecast_of_a_real_population_is_seldom_called_better(name, n):
    truth, found = next(each for each in FORECASTS if each.name == name).comparisons(n, 150)
    assert truth > 0
    assert np.mean([each.verdict == "better" for each in found]) <= 0.06
    ends = [each.difference.interval for each in found]
    assert np.mean([each.low <= truth <= each.high for each in ends]) >= 0.9


@pytest.mark.parametrize("n", [500, 3000])
def test_trees_that_cannot_reach_the_largest_counties_are_seldom_called_better(n):
    counties = next(each for each in FORECASTS if each.name.startswith("countymurders"))
    truth, found = counties.comparisons(n, 150)
    assert truth > 0
    assert np.mean([each.verdict == "better" for each in found]) <= 0.06


def _one_heavy(rows=300):
    random = np.random.default_rng(3)
    light, heavy = random.normal(size=rows), random.standard_t(2.5, rows)
    return {"y": np.zeros(rows), "light": 2 * light, "heavy": heavy, "other": light[::-1]}


def _reaches(estimate):
    sides = estimate.value - estimate.interval.low, estimate.interval.high - estimate.value
    return np.array(sides) / estimate.std_error


def test_room_lies_on_the_side_where_the_heavy_model_is_worse():
    table = _one_heavy()
    for models, long_side in ((["light", "heavy"], 1), (["heavy", "light"], 0)):
        difference = restrap.run(GATE | {"predictions": models}, table).comparisons[0].difference
        assert _reaches(difference)[long_side] > 6.5
        assert _reaches(difference)[1 - long_side] < 3


def test_pairs_without_the_baseline_have_the_same_room():
    table = _one_heavy()
    own = restrap.run(GATE | {"predictions": ["light", "heavy"]}, table).comparisons[0].difference
    outcome = restrap.compute(GATE | {"predictions": ["other", "light", "heavy"]}, table)
    pair = outcome.tables["pairs"]().filter(model="light", baseline="heavy").row(0, named=True)
    reaches = -own.value - pair["low"], pair["high"] + own.value
    assert reaches[::-1] == approx((_reaches(own) * own.std_error).tolist(), rel=0.2)


@pytest.mark.parametrize("kind", ["bootstrap", "jackknife"])
def test_a_mean_of_squares_has_the_same_interval_however_it_is_written(kind):
    statistics = ["mse(y, heavy)", "mean((y - heavy) ** 2)", "mean(squares)"]
    table = _one_heavy() | {"squares": _one_heavy()["heavy"] ** 2}
    named, written, column = restrap.run({"kind": kind, "statistics": statistics}, table).estimates
    assert _reaches(written)[1] == approx(_reaches(named)[1], rel=0.25)
    assert written.interval == column.interval


def test_a_total_and_a_negated_loss_have_the_room_of_their_mean():
    table = {"x": _one_heavy()["heavy"] ** 2}
    spec = {"kind": "jackknife", "statistics": ["mean(x)", "sum(x)", "mean(-x)"]}
    mean, total, negated = map(_reaches, restrap.run(spec, table).estimates)
    assert mean[1] > 6.5
    assert total == approx(mean)
    assert negated[::-1] == approx(mean)


def test_a_mostly_zero_column_of_like_amounts_has_no_tail():
    x = np.r_[np.linspace(5, 15, 40), np.zeros(1960)]
    spec = {"kind": "jackknife", "statistics": ["mean(x)"]}
    assert _reaches(restrap.run(spec, {"x": x}).estimates[0]).max() < 3


@pytest.mark.parametrize("formula", ["mean(b) - mean(a)", "mean(b - a)"])
def test_losses_that_were_squared_beforehand_seldom_favour_the_worse_forecast(formula):
    table = FORECASTS[0].load().dropna(subset="a")
    losses = {name: ((table["y"] - table[name]) ** 2).to_numpy() for name in "ab"}
    assert losses["b"].mean() > losses["a"].mean()
    spec, highs = {"kind": "jackknife", "statistics": [formula]}, []
    for rows in np.random.default_rng(0).integers(len(table), size=(150, 200)):
        sample = {name: each[rows] for name, each in losses.items()}
        highs.append(restrap.run(spec, sample).estimates[0].interval.high)
    assert np.mean(np.array(highs) < 0) <= 0.06


def test_a_leaderboard_of_negated_losses_mirrors_that_of_the_losses():
    losses = {name: _one_heavy()[name] ** 2 for name in ("light", "heavy")}
    spec = {"kind": "leaderboard", "models": list(losses)}
    lower = restrap.run(spec | {"better": "lower"}, losses).comparisons[0].difference
    higher = restrap.run(spec, {k: -v for k, v in losses.items()}).comparisons[0].difference
    assert _reaches(lower)[1] > 6.5 > 3 > _reaches(lower)[0]
    assert _reaches(higher)[::-1] == approx(_reaches(lower))


def test_errors_that_both_models_share_do_not_hide_a_gain():
    random = np.random.default_rng(0)
    signal = random.normal(size=2000)
    table = {"y": signal + random.standard_t(2.5, 2000), "a": 0.5 * signal, "b": signal}
    assert restrap.run(GATE | {"predictions": ["a", "b"]}, table).comparisons[0].verdict == "better"


def test_probabilities_of_a_rare_class_have_no_tail_to_allow_for():
    random = np.random.default_rng(0)
    table = {"y": 1.0 * (random.random(1000) < 0.02), "p": random.random(1000) / 20}
    spec = {"kind": "bootstrap", "statistics": ["mse(y, p)"]}
    assert _reaches(restrap.run(spec, table).estimates[0]).max() < 3.5


def test_the_textbook_intervals_stay_as_they_are():
    spec = {"kind": "bootstrap", "statistics": ["rmse(y, heavy)"], "interval": "normal"}
    assert _reaches(restrap.run(spec, _one_heavy()).estimates[0]) == approx(1.959964)


def test_two_values_have_no_tail_however_they_are_written():
    statistics = ["var(x)", "var(x + 1)", "mean(3 * x)", "mean((x * sqrt(3)) ** 2)"]
    table = {"x": 1.0 * (np.arange(300) < 14)}
    found = restrap.run({"kind": "bootstrap", "statistics": statistics}, table).estimates
    highs = [each.interval.high for each in found]
    assert highs[1::2] == approx(highs[::2], rel=0.02)


def test_repeated_rows_show_their_tail_as_distinct_ones_do():
    x = np.repeat([0.0, 1, 2, 50], [5000, 3000, 1997, 3])
    spec = {"kind": "jackknife", "statistics": ["var(x)"]}
    alike, distinct = (restrap.run(spec, {"x": it}) for it in (x, x + 1e-14 * np.arange(x.size)))
    assert alike.estimates[0].interval.high == approx(distinct.estimates[0].interval.high, rel=0.01)


def test_room_does_not_take_a_ratio_to_0():
    spec = {"kind": "bootstrap", "statistics": ["sd(light) / sd(heavy)"]}
    assert restrap.run(spec, _one_heavy()).estimates[0].interval.low > 0.1


def _leaderboard(a, b):
    spec = {"kind": "leaderboard", "models": ["a", "b"], "better": "lower"}
    return restrap.run(spec, {"a": a, "b": b}).comparisons[0]


@pytest.mark.parametrize(("fee", "unit"), [(1000, 1), (0, 1 / 250), (-7, 1e-30)])
def test_room_does_not_depend_on_the_origin_or_the_units(fee, unit):
    a, b = (_one_heavy()[name] ** 2 for name in ("light", "heavy"))
    moved = [(each + fee) * unit for each in (a, b)]
    assert _reaches(_leaderboard(*moved).difference) == approx(
        _reaches(_leaderboard(a, b).difference)
    )
    spec = {"kind": "jackknife", "statistics": ["mean(b) - mean(a)"]}
    given, plain = (
        restrap.run(spec, dict(zip("ab", it, strict=True))).estimates[0] for it in (moved, (a, b))
    )
    assert _reaches(given) == approx(_reaches(plain))


@pytest.mark.parametrize("times", [1.5, 2, 5])
def test_a_model_that_loses_more_on_every_item_is_worse_however_heavy_the_tail(times):
    random = np.random.default_rng(0)
    a = random.lognormal(0, 2, 300)
    b = times * a * random.lognormal(0, 0.05, 300)
    assert _leaderboard(a, b).verdict == "worse"
    spec = {"kind": "bootstrap", "statistics": ["mean(b) - mean(a)", "mean(b - a)"]}
    assert all(each.interval.low > 0 for each in restrap.run(spec, {"a": a, "b": b}).estimates)


def test_room_lies_on_the_side_of_the_huge_values_though_their_sign_is_the_rarer():
    random = np.random.default_rng(4)
    claims = (random.random(1000) < 0.02) * random.lognormal(0, 2, 1000)
    table = {"profit": random.uniform(0.07, 0.2, 1000) - claims}
    found = restrap.run({"kind": "jackknife", "statistics": ["mean(profit)"]}, table).estimates[0]
    assert _reaches(found)[0] > 6.5
    assert found.interval.high < 0.2  # No row can gain more.


def test_fifty_losses_that_span_many_scales_seldom_beat_steady_ones_of_the_same_mean():
    def verdict(random):
        return _leaderboard(np.exp(2) * random.uniform(0.5, 1.5, 50), random.lognormal(0, 2, 50))

    found = [verdict(np.random.default_rng(seed)).verdict for seed in range(300)]
    assert found.count("inconclusive") >= 0.94 * 300
