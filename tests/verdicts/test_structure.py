"""Rows that the table shows to hang together are not shuffled across folds."""

import numpy as np
import polars as pl
import pytest

import restrap
from restrap.analysis.resampling.dependence import of_time, of_units
from restrap.analysis.unit_columns import grouping_columns
from restrap.core.dependence import autocorrelations, overlap, reach
from restrap.errors import InputError
from restrap.kinds import catalog
from restrap.local import compute
from restrap.tables.outline import Outline

KNN = {"kind": "cross_validation", "target": "y", "models": [{"type": "baseline"}, {"type": "knn"}]}
STABILITY = {"kind": "stability", "target": "y", "models": [{"type": "lasso"}], "resamples": 2}


def clustered(values, groups):
    return next(of_units({"g": True}, lambda _: pl.Series(groups), [values])).is_shown()


def serial(values, times):
    return [*of_time(pl.Series(times), [values])][1].is_shown()


def days(count):
    return np.datetime64("2010-01-01") + np.arange(count)


def customers(groups=60, each=10, noise=0.3):
    """The features and the target are unrelated effects of the customer."""
    random = np.random.default_rng(0)
    who = random.permutation(np.arange(groups).repeat(each))
    values = random.normal(size=(groups, 4))[who]
    values += random.normal(size=values.shape) * [noise, noise, noise, 0.3]
    return pl.DataFrame(values, schema=["a", "b", "c", "y"]).with_columns(customer_id=who)


def prices(count=600, ahead=20):
    """The target is the coming change of a price that is unrelated to the features."""
    walks = np.random.default_rng(0).normal(size=(count + ahead, 4)).cumsum(axis=0)
    table = pl.DataFrame(walks[:count, 1:], schema=["a", "b", "c"])
    return table.with_columns(date=days(count), y=walks[ahead:, 0] - walks[:count, 0])


def checked(table, spec=KNN, **fields):
    """The checked spec, which a second check, from its JSON, must leave as it is."""
    once = catalog.check(catalog.parse_spec(spec | fields), Outline.of(table))
    again = catalog.check(catalog.parse_spec(once.model_dump(mode="json")), Outline.of(table))
    assert again.model_dump() == once.model_dump()
    return once


def run(table, spec=KNN, **fields):
    return restrap.run(checked(table, spec, **fields), table)


def codes(result):
    return [each.code for each in result.warnings]


def is_better(result):
    return result.comparisons[0].verdict == "better"


def test_repeated_customers_are_kept_together_unless_told_otherwise():
    outcome = compute(KNN, table := customers())
    assert not is_better(outcome.result)
    assert (
        "'customer_id'"
        in outcome.result.warnings[codes(outcome.result).index("rows_grouped")].message
    )
    held_out = outcome.tables["predictions"]()
    folds = held_out.select("fold", who=table["customer_id"].gather(held_out["row"]))
    assert folds.n_unique() == 60 * 2  # One fold in each repeat.
    shuffled = run(table, independent=True)
    assert is_better(shuffled)
    assert "rows_grouped" not in codes(shuffled)


@pytest.mark.parametrize("name", ["Subject", "Chick", "patient", "userId", "ID", "kunde"])
@pytest.mark.parametrize("text", [False, True])
def test_units_under_other_names(name, text):
    who = pl.format("k{}", "customer_id") if text else pl.col("customer_id")
    spec = checked(customers().select("a", "b", "c", "y", who.alias(name)))
    assert (spec.split.group, spec.features) == (name, ["a", "b", "c"])


@pytest.mark.parametrize("split", [{"folds": 5}, {"method": "kfold"}, {"method": "holdout"}])
def test_a_split_that_names_no_group_gets_one(split):
    assert checked(customers(), split=split, features=["a"]).split.group == "customer_id"


def test_what_the_spec_says_stands():
    table = customers(groups=12, each=20).with_columns(half=pl.int_range(240) % 2)
    assert checked(table, split={"group": "half"}).split.group == "half"
    assert checked(table, features=["a", "customer_id"]).split.group is None
    result = run(table, split={"method": "leave_one_out"}, models=[{"type": "linear"}])
    assert (result.fold_count, codes(result)) == (12, ["rows_grouped"])
    assert run(table, split={"method": "leave_one_out"}, independent=True).fold_count == 240


def test_features_that_never_vary_mark_the_units():
    table = customers(noise=0).drop("customer_id")
    result = run(table, features=["a", "b", "c"])
    assert not is_better(result)
    assert checked(table).features == ["a", "b", "c"]


def test_a_row_with_no_customer_is_not_lost():
    table = customers().with_columns(pl.col("customer_id").replace(0, None))
    assert run(table).rows_used == run(table, STABILITY).rows_used == 600


def test_the_widest_of_nested_units_is_kept_whole():
    table = customers().with_columns(school=pl.format("s{}", pl.col("customer_id") // 4))
    table = table.with_columns(pl.col("y") + pl.col("customer_id") // 4 % 3)
    assert checked(table).split.group == "school"


@pytest.mark.parametrize(
    ("name", "levels"), [("region", 30), ("species", 3), ("diet_id", 4), ("site", 6), ("make", 25)]
)
def test_an_ordinary_category_stays_a_feature(name, levels):
    random = np.random.default_rng(0)
    level, (a, b, noise) = random.integers(levels, size=600), random.normal(size=(3, 600))
    table = pl.DataFrame({name: [f"l{each}" for each in level], "a": a, "b": b})
    spec = checked(table.with_columns(y=level % 3 + noise))
    assert (spec.split.group, spec.features, spec.independent) == (None, [name, "a", "b"], True)


def test_a_few_words_are_a_category_whatever_the_name():
    assert (
        grouping_columns(pl.DataFrame({"bird": ["wren", "robin", "owl", "jay", "tit"] * 9})) == []
    )
    assert grouping_columns(pl.DataFrame({"bird": list("ABCDE") * 9})) == ["bird"]


@pytest.mark.parametrize(("count", "spread"), [(15, 0.3), (15, 1.2), (60, 0.5), (60, 1.5)])
def test_numbered_schools_of_uneven_size_are_units_in_any_order(count, spread):
    random = np.random.default_rng(0)
    schools = np.arange(count).repeat(np.ceil(random.lognormal(3, spread, count)).astype(int))
    for column in (schools, random.permutation(schools)):
        assert grouping_columns(pl.DataFrame({"school": column})) == ["school"]


@pytest.mark.parametrize(
    ("least", "sizes"),
    [
        (0, [75, 13, 24, 32, 44, 27, 52, 22, 101, 53, 77, 94, 213, 64, 50, 24, 16, 4, 11]),
        (9, [16, 29, 34, 330, 61, 42, 27, 151, 33, 35]),
    ],
)
def test_years_of_school_are_no_units_in_any_order(least, sizes):
    years = least + np.arange(len(sizes)).repeat(sizes)
    for column in (years, np.random.default_rng(0).permutation(years)):
        assert grouping_columns(pl.DataFrame({"school": column})) == []


def test_an_amount_and_its_square_are_no_units():
    amount = np.random.default_rng(0).binomial(100, 0.4, 1000)
    assert grouping_columns(pl.DataFrame({"school": amount, "square": (amount - 40) ** 2})) == []


def test_copies_of_rows_are_kept_together():
    table = customers(groups=150, each=1).select("a", "y")
    table = pl.concat([table] * 4)
    result = run(table)
    assert not is_better(result)
    assert codes(result) == codes(run(table, STABILITY, track="score"))[-1:] == ["duplicate_rows"]
    assert is_better(run(table, independent=True))


def test_a_rule_on_a_few_values_is_still_learned():
    x = np.random.default_rng(0).integers(25, size=1000)
    assert is_better(run(pl.DataFrame({"x": x, "y": np.sin(x)})))


@pytest.mark.parametrize("split", [None, {"folds": 4}, {"method": "time_series"}])
def test_an_overlapping_target_is_split_in_time_with_a_gap(split):
    table = prices().sample(fraction=1, shuffle=True, seed=0)
    result = run(table, split=split)
    assert not is_better(result)
    assert result.features == ["a", "b", "c"]
    for fold in result.folds:
        assert (
            20 < (np.datetime64(fold.test_start) - np.datetime64(fold.train_end)).astype(int) < 45
        )


def test_a_named_split_overrules_time_with_a_warning():
    result = run(prices(), split={"method": "kfold"})
    assert (is_better(result), codes(result)) == (True, ["shuffled_time"])
    assert checked(prices(), split={"time": "date", "gap": 0}).split.gap == 0


MONTH = pl.int_range(600)


@pytest.mark.parametrize(
    ("columns", "time"),
    [
        ({"when": pl.format("{}m{}", 1950 + MONTH // 12, MONTH % 12 + 1)}, "when"),
        ({"year": 1420 + MONTH + 100}, "year"),
        ({"time": 1950 + MONTH / 12}, "time"),
        ({"year": 1950 + MONTH // 12, "month": MONTH % 12 + 1}, ["year", "month"]),
        ({"day": MONTH}, "day"),
        ({}, []),
    ],
)
def test_time_in_other_forms(columns, time):
    split = checked(prices().drop("date").with_columns(**columns)).split
    assert (split.method, split.time, split.gap >= 20) == ("time_series", time, True)


def test_a_long_panel_is_split_in_time_and_a_short_one_by_unit():
    walks = np.random.default_rng(0).normal(size=(3, 160, 10)).cumsum(axis=1)
    price = walks[0] + walks[1, :, :1]
    table = pl.DataFrame({"date": days(150).repeat(10), "ticker": list("ABCDEFGHIJ") * 150})
    table = table.with_columns(a=walks[2, :150].ravel(), y=(price[10:] - price[:150]).ravel())
    split = checked(table).split
    assert (split.time, split.gap >= 10) == ("date", True)
    short = customers().with_columns(year=2000 + pl.int_range(pl.len()).over("customer_id"))
    short = short.with_columns(pl.col("y") + pl.col("year") / 5)
    assert checked(short).split.group == "customer_id"


def test_dates_that_are_attributes_change_nothing():
    random = np.random.default_rng(0)
    age, (a, noise) = random.integers(20_000, size=600), random.normal(size=(2, 600))
    dates = {"start": days(20_000)[age], "seen": random.choice(days(900), 600), "date": days(600)}
    table = pl.DataFrame({**dates, "a": a, "y": np.sqrt(age / 2000) + 0.3 * noise})
    for rows in (table, table.sort("start")):
        result = run(rows)
        assert (result.method, result.features, codes(result)) == ("kfold", [*dates, "a"], [])


def test_a_table_that_is_merely_sorted_is_no_series():
    random = np.random.default_rng(0)
    table = pl.DataFrame(random.normal(size=(300, 3)) * 0.2 + np.arange(300)[:, None] // 100)
    table.columns = ["a", "b", "y"]
    for rows in (table, table.sort("a"), table.sort("y")):
        assert checked(rows).split.method == "kfold"


def test_stability_and_pursuit_respect_the_rows_too():
    assert checked(customers(), STABILITY).cluster == "customer_id"
    assert checked(customers(), STABILITY, independent=True).cluster is None
    spec = checked(prices(), STABILITY)
    assert (spec.time, spec.gap >= 20, spec.perturbations[0].method) == ("date", True, "blocks")
    assert "rows_in_time" in codes(run(prices().drop("date"), STABILITY))
    regression = {"kind": "pp_regression", "target": "y", "terms": 1}
    assert "rows_in_time" in codes(run(prices(), regression))
    classes = customers().with_columns(pl.col("y") > 0)
    assert "rows_grouped" in codes(run(classes, {"kind": "pp_discriminant", "target": "y"}))


def test_a_refusal_names_the_column_and_the_way_out():
    with pytest.raises(InputError, match=r"6 clusters.*'customer_id'.*`independent`"):
        checked(customers(groups=6, each=30), STABILITY)


@pytest.mark.parametrize("spec", [KNN, STABILITY])
def test_a_check_without_the_rows_leaves_the_choice_to_the_worker(spec):
    table = prices()
    outline = Outline(Outline.of(table).types, table.height)
    early = catalog.check(catalog.parse_spec(spec | {"features": ["a"]}), outline)
    late = checked(table, early.model_dump(mode="json"))
    assert late.model_dump() == checked(table, spec, features=["a"]).model_dump()


@pytest.mark.parametrize("draw", ["normal", "standard_cauchy", "lognormal"])
def test_dependence_is_seldom_seen_where_there_is_none(draw):
    lines, rows = getattr(np.random.default_rng(0), draw)(size=(200, 300)), np.arange(300)
    assert sum(clustered(each, rows % 30) for each in lines) <= 3
    assert sum(serial(each, rows) for each in lines) <= 4


def test_dependence_is_seen_where_it_matters():
    table, random = customers(), np.random.default_rng(0)
    assert clustered(table["y"].to_numpy(), table["customer_id"].to_numpy())
    assert serial(prices()["y"].to_numpy(), np.arange(600))
    noise, rows = random.normal(size=200_001), np.arange(200_000)
    assert not serial(noise[1:] + 0.02 * noise[:-1], rows)
    assert not clustered(noise[1:] + 0.2 * random.normal(size=100_000)[rows // 2], rows // 2)


@pytest.mark.parametrize("steps", [2, 5, 20, 60])
def test_the_overlap_of_a_moving_sum_is_its_length(steps):
    noise = np.random.default_rng(steps).normal(size=2000)
    sums = np.convolve(noise, np.ones(steps), "valid")
    assert overlap(sums) == overlap(sums + np.arange(sums.size) / 20) == steps
    assert overlap(noise) == overlap(noise.cumsum()) == reach(noise) == 0
    centred = sums - sums.mean()
    expected = [centred[lag:] @ centred[:-lag] / (centred @ centred) for lag in (1, 2, 3)]
    assert autocorrelations(sums, 3) == pytest.approx(expected)


def test_names_like_patterns_are_only_names():
    names = {"customer_id": "^id.*$", "a": "*", "date": "^.*$"}
    assert checked(customers().rename(names, strict=False)).split.group == "^id.*$"
    table = pl.DataFrame([each.alias(names.get(each.name, each.name)) for each in prices()])
    assert checked(table).split.time == "^.*$"
