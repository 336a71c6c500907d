"""Numbered units under a name that says nothing are told from amounts, in any order of the rows."""

import numpy as np
import polars as pl
import pytest

import restrap
from restrap.analysis.unit_columns import grouping_columns

GATE = {"kind": "score_predictions", "truth": "y", "predictions": ["a", "b"], "metrics": ["mae"]}
MEAN = {"kind": "bootstrap", "statistics": ["mean(b)"], "resamples": 99}
TEST = {"kind": "bootstrap_test", "null": "mean", "column": "b", "value": 19, "resamples": 199}
KNN = {"kind": "cross_validation", "target": "y", "models": [{"type": "baseline"}, {"type": "knn"}]}


def uneven_lots(random, count=40):
    return np.arange(count).repeat(np.ceil(random.lognormal(2.3, 0.8, count)).astype(int))


def as_saved(table, how):
    if how == "long codes":
        codes = np.random.default_rng(0).choice(10**6, table.height, replace=False)
        table = table.with_columns(lot=codes[table["lot"].to_numpy()])
    elif how == "text":
        table = table.with_columns(pl.format("L{}", "lot").alias("lot"))
    return table if how == "sorted" else table.sample(fraction=1, shuffle=True, seed=0)


def predictions(gap, **columns):
    return pl.DataFrame(columns).with_columns(y=0.0, a=20.0, b=20 + gap)


def dependence(result):
    return [each.message for each in result.warnings if each.code == "dependent_rows"]


WAYS = pytest.mark.parametrize("how", ["sorted", "shuffled", "long codes", "text"])


@WAYS
def test_the_gate_the_bootstrap_and_a_test_find_uneven_lots(how):
    random = np.random.default_rng(0)
    lot = uneven_lots(random)
    gap = random.normal(size=40)[lot] + random.normal(size=lot.size)
    table = as_saved(predictions(gap, lot=lot), how)

    error = restrap.run(GATE, table).comparisons[0].difference.std_error
    by_lot = np.linalg.norm(np.bincount(lot, gap - gap.mean())) / lot.size
    assert error == pytest.approx(by_lot, rel=0.1)
    for spec in (MEAN, TEST):
        (said,) = dependence(restrap.run(spec, table))
        assert "'lot'" in said


@WAYS
def test_cross_validation_keeps_uneven_lots_whole(how):
    random = np.random.default_rng(0)
    lot = uneven_lots(random)
    values = random.normal(size=(40, 4))[lot] + 0.3 * random.normal(size=(lot.size, 4))
    table = as_saved(pl.DataFrame(values, schema=[*"abcy"]).with_columns(lot=lot), how)
    result = restrap.run(KNN, table)
    assert result.comparisons[0].verdict != "better"
    assert "rows_grouped" in [each.code for each in result.warnings]


@WAYS
def test_small_lots_are_found_in_a_big_table(how):
    random = np.random.default_rng(0)
    lot = np.sort(random.integers(20_000, size=80_000))
    table = pl.DataFrame({"lot": lot, "a": random.normal(size=20_000)[lot]})
    assert grouping_columns(as_saved(table, how))[0] == "lot"


@pytest.mark.parametrize("rows", [300, 5_000])
@pytest.mark.parametrize("effect", [np.sin, np.square, np.sign])
@pytest.mark.parametrize(
    "draw",
    [
        lambda random, rows: random.integers(18, 70, rows),
        lambda random, rows: random.poisson(60, rows),
        lambda random, rows: 5 * random.lognormal(3, 0.6, rows).round(),
    ],
    ids=["even", "counts", "prices"],
)
def test_an_amount_that_matters_is_no_unit_though_rows_are_sorted_by_it(draw, effect, rows):
    random = np.random.default_rng(0)
    amount = np.sort(draw(random, rows))
    gap = effect((amount - amount.mean()) / amount.std()) + random.normal(size=rows)
    table = predictions(gap, amount=amount)
    assert dependence(restrap.run(MEAN, table)) == []
    assert grouping_columns(table.with_columns(c=gap + random.normal(size=rows))) == []


@pytest.mark.parametrize("how", ["sorted", "shuffled", "text"])
def test_the_gate_finds_the_few_units_of_a_panel(how):
    random, (lot, year) = np.random.default_rng(0), np.divmod(np.arange(15 * 19), 19)
    gap = random.normal(size=15)[lot] + 0.3 * random.normal(size=lot.size)
    (said,) = dependence(
        restrap.run(GATE, as_saved(predictions(gap, lot=lot, year=2000 + year), how))
    )
    assert "'lot'" in said


def test_doses_that_are_given_each_year_stay_a_feature():
    random, (dose, year) = np.random.default_rng(0), np.divmod(np.arange(15 * 19), 19)
    table = {"dose": dose, "year": 2000 + year, "y": dose + random.normal(size=dose.size)}
    assert restrap.run(KNN, table).features == ["dose", "year"]
