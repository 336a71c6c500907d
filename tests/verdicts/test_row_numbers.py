"""A saved index is no feature, and a measurement is."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import restrap
from restrap.analysis.modelling.features import identifiers

ROWS = 200
RANDOM = np.random.default_rng(0)
NOISE = pd.DataFrame(RANDOM.normal(size=(ROWS, 2)), columns=["a", "b"]).assign(
    y=np.repeat(["no", "yes"], ROWS // 2)
)
COUNTER = np.arange(ROWS)
INDEXES = {
    "plain": COUNTER,
    "from one": COUNTER + 1,
    "floats": COUNTER * 1.0,
    "shuffled": RANDOM.permutation(ROWS),
    "filtered": np.sort(RANDOM.choice(3 * ROWS, ROWS, replace=False)),
    "sampled": RANDOM.choice(100 * ROWS, ROWS, replace=False),
    "stacked": np.append(np.arange(140), np.arange(60)),
    "stacked and shuffled": RANDOM.permutation(np.append(np.arange(140), np.arange(60))),
}


def left_out(**columns):
    table = pl.DataFrame({**columns, "a": NOISE["a"].to_numpy()})
    return identifiers(table, table.columns)


@pytest.mark.parametrize("index", INDEXES)
def test_an_index_under_any_of_its_names(index):
    names = ["column_1", "Unnamed: 0", "Unnamed: 0.1", "__index_level_0__", "index", "level_0"]
    for name in [*names, "rownames", "Row.names", "X", "X.1", "...1", "V1", "_c0", "row_nr"]:
        assert left_out(**{name: INDEXES[index]}) == {name}


@pytest.mark.parametrize("index", ["plain", "from one", "floats", "shuffled", "filtered"])
def test_a_counter_is_known_by_its_values(index):
    assert left_out(lfd=INDEXES[index], ticket=INDEXES[index] + 70_001) == {"lfd", "ticket"}


def test_an_index_in_a_file_with_no_header():
    other = {f"column_{at}": RANDOM.integers(90, size=ROWS) for at in (2, 3)}
    assert left_out(column_1=INDEXES["stacked"], **other) == {"column_1"}
    assert left_out(column_1=RANDOM.integers(90, size=ROWS), **other) == set()


def test_measurements_stay():
    assert not left_out(
        population=np.sort(RANDOM.choice(10**7, ROWS, replace=False)),
        score=np.sort(RANDOM.integers(1000, size=ROWS)),
        year=COUNTER + 1820,
        day=COUNTER,
        rank=RANDOM.permutation(ROWS) + 1,
        level=COUNTER * 5,
        index=RANDOM.normal(100, 5, ROWS).round(1),
        X=RANDOM.integers(50, size=ROWS),
        Y=RANDOM.integers(50, size=ROWS),
        week=COUNTER % 25,
    )
    assert not identifiers(pl.DataFrame({"input": COUNTER}), ["input"])


def saved_twice(path):
    NOISE.to_csv(path / "once.csv")
    pd.read_csv(path / "once.csv").to_csv(path / "table.csv")


@pytest.mark.parametrize(
    "save",
    [
        lambda path: NOISE.to_csv(path / "table.csv"),
        lambda path: NOISE.sample(frac=0.6, random_state=0).to_parquet(path / "table.parquet"),
        lambda path: NOISE.set_axis(INDEXES["stacked"]).to_csv(path / "table.csv"),
        saved_twice,
    ],
)
def test_sorted_noise_shows_nothing_however_it_was_saved(save, tmp_path):
    save(tmp_path)
    (path,) = tmp_path.glob("table.*")
    result = restrap.run({"kind": "cross_validation", "target": "y"}, path)
    assert result.features == ["a", "b"]
    assert "better" not in [each.verdict for each in result.comparisons]
    assert "identifier_column" in [each.code for each in result.warnings]


def test_every_kind_leaves_the_index_out(tmp_path):
    NOISE.to_csv(path := tmp_path / "table.csv")
    stability = {"kind": "stability", "target": "y", "models": [{"type": "logistic"}]}
    found = restrap.run({**stability, "track": "importance", "resamples": 2}, path)
    assert [each.name for each in found.estimates] == ["a", "b"]
    assert restrap.run({"kind": "pp_discriminant", "target": "y"}, path).score.value < 0.65
    assert list(restrap.run({"kind": "pp_decision"}, path).direction) == ["a", "b"]
