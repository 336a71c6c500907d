"""The field trial runs, and each of its checks can fail."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from benchmarks.field import checks, summary, tables, trial
from benchmarks.field.__main__ import main
from benchmarks.field.recipes import RECIPES, Finding
from benchmarks.field.trial import Run, try_table
from restrap.errors import InputError
from restrap.kinds.catalog import KINDS
from restrap.kinds.jackknife.spec import JackknifeResult
from restrap.tables.reading import read_table

FRAME = pd.DataFrame(
    {
        "x": [1.5, np.nan, -3e-7, 4.0],
        "code": ["IN", None, "OUT", 'say "no"; or, yes'],
        "day": ["2024-01-31", "2024-02-01", None, "2023-12-25"],
        "flag": [True, False, False, True],
    }
)


def faults(kind, table="datasets/ToothGrowth"):
    return list(summary.faults(try_table(table, 0, [kind]).runs))


def test_every_kind_runs_cleanly_on_a_real_table(capsys):
    assert main(["--seed", "0", "--table", "datasets/iris"]) == 0
    printed = capsys.readouterr().out
    assert all(f"| {kind} |" in printed for kind in KINDS)
    assert printed.endswith("Clean.\n")


def test_a_few_tables_are_drawn_by_the_seed(capsys):
    assert tables.draw_names(0, 3) == tables.draw_names(0, 200)[:3] != tables.draw_names(1, 3)
    assert main(["--seed", "0", "--count", "3", "--workers", "1", "--kinds", "jackknife"]) == 0
    assert capsys.readouterr().out.startswith("3 tables")


def test_a_kind_with_no_recipe_stops_the_trial(monkeypatch):
    assert RECIPES.keys() == KINDS.keys()
    monkeypatch.delitem(RECIPES, "jackknife")
    with pytest.raises(LookupError, match=r"no recipe for \['jackknife'\]"):
        try_table("datasets/cars", 0)


@pytest.mark.parametrize("name", tables.FORMATS)
def test_every_format_reads_back(name, tmp_path):
    saver = tables.FORMATS[name]
    written = saver.save(FRAME, tmp_path / "file")
    read = read_table(tmp_path / "file").table
    assert read.width == FRAME.shape[1] + saver.has_index
    assert not list(checks.misreadings(written, read, has_index=saver.has_index))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda table: table.head(3),
        lambda table: table.drop("flag"),
        lambda table: table.with_row_index(),
        lambda table: table.with_columns(pl.col("x") * 1000),
        lambda table: table.with_columns(pl.col("x").cast(pl.String)),
        lambda table: table.with_columns(pl.col("code").fill_null("NA")),
        lambda table: table.with_columns(pl.col("code").replace("IN", None)),
        lambda table: table.with_columns(pl.col("day").dt.offset_by("1d")),
    ],
)
def test_a_misread_shows(spoil):
    read = pl.from_pandas(FRAME).with_columns(pl.col("day").str.to_date())
    assert not list(checks.misreadings(FRAME, read, has_index=False))
    assert list(checks.misreadings(FRAME, spoil(read), has_index=False))


@pytest.mark.parametrize(
    ("name", "low", "high", "possible"),
    [
        ("mean(x)", 0, None, True),
        ("mean(x)", -0.1, 3, False),
        ("mean(y)", -0.1, 3, True),
        ("mean(y)", 3, 2, False),
        ("brier", 0.2, 1.1, False),
        ("rmse", -1, 1, False),
    ],
)
def test_an_impossible_interval_shows(name, low, high, possible):
    estimate = {"name": name, "std_error": 1, "interval": {"low": low, "high": high}}
    result = {"classes": [0, 1], "models": [{"scores": {name: estimate}}]}
    assert possible != bool(list(checks.impossible_intervals(result, {"mean(x)": (0, np.inf)})))


@pytest.mark.parametrize("report", [lambda _: 1 / 0, lambda _: warnings.warn("!", stacklevel=1)])
def test_a_crash_in_a_report_fails_the_trial(report, monkeypatch, capsys):
    monkeypatch.setattr(JackknifeResult, "report", report)
    assert main(["--seed", "0", "--table", "datasets/cars", "--kinds", "jackknife"]) == 1
    assert "crash: " in capsys.readouterr().out


def test_a_refusal_is_listed_and_many_fail_the_trial(monkeypatch):
    def refuse(*_):
        raise InputError("'x' has only 2 rows.")

    monkeypatch.setattr(trial, "compute", refuse)
    runs = try_table("datasets/cars", 0, ["jackknife"]).runs
    assert not list(summary.faults(runs))
    runs += [replace(runs[1], table=str(n), refusal=f"'y' has only {n} rows.") for n in range(9)]
    (cause,) = summary.refusals(runs)
    assert cause.startswith(" 10 × ")
    assert list(summary.faults(runs)) == ["refusals: jackknife refuses 10 of 10 tables"]


@pytest.mark.parametrize("kind", ["bootstrap", "cross_validation", "stability"])
def test_a_target_that_leaks_is_an_overwhelming_finding(kind, monkeypatch):
    monkeypatch.setattr(tables, "shuffled", lambda frame, *_, **__: frame)
    assert any(each.startswith("overwhelming") for each in faults(kind, "datasets/faithful"))


def test_sorting_makes_the_index_give_the_target_away():
    frame = pd.DataFrame({"x": range(100), "y": range(100)})
    noise = tables.shuffled(frame, "y", np.random.default_rng(0), sort=True)
    assert noise.index.tolist() == noise["y"].tolist()
    assert abs(noise["x"].corr(noise["y"])) < 0.3


@pytest.mark.parametrize(("found", "clean"), [(10, True), (21, True), (22, False)])
def test_findings_are_judged_by_their_rate(found, clean):
    runs = [
        Run(str(n), "kind", "file", shuffled=True, findings=[Finding("better", 0.01)] * (n < found))
        for n in range(200)
    ]
    assert clean != bool(list(summary.faults(runs)))


@pytest.mark.parametrize(
    ("given", "kept", "right"), [(-999, "-999", True), (-999, "-99", False), (-7, "-7", False)]
)
def test_numbers_may_stay_in_doubt_only_beside_a_code(given, kept, right):
    written = FRAME.head(2).assign(x=[4, given])[["x"]]
    read = pl.DataFrame({"x": pl.Series(["4", kept], dtype=pl.Categorical)})
    assert right != bool(list(checks.misreadings(written, read, has_index=False)))
