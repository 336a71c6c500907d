from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from sklearn import metrics

import restrap
from restrap.cli import main
from restrap.errors import InputError

PASSES = ("better", "non_inferior")


def gate(table, run=restrap.run, **fields):
    spec = {"kind": "score_predictions", "truth": "y", "predictions": ["old", "new"]}
    return run({**spec, "resamples": 999, **fields}, table)


def scores(result, metric):
    return [each.scores[metric].value for each in result.models]


def verdicts(result):
    return [each.verdict for each in result.comparisons]


def warning(result, code):
    return next(each.message for each in result.warnings if each.code == code)


def blank(values, rows):
    return [None if gone else each for each, gone in zip(list(values), rows, strict=True)]


def half_answered(classes):
    """The baseline is right on 48 of 60; the candidate on 30, and blank on the rest."""
    y = [classes[row % len(classes)] for row in range(60)]
    old = [classes[(row + (row % 5 == 0)) % len(classes)] for row in range(60)]
    return {"y": y, "old": old, "new": y[:30] + [None] * 30}


@pytest.mark.parametrize("classes", [[0, 1], [True, False], ["no", "yes"], [*"abc"], [0, 1, 2]])
def test_a_missing_label_is_a_wrong_one(classes):
    result = gate(half_answered(classes))
    assert (scores(result, "accuracy"), verdicts(result)) == ([0.8, 0.5], ["worse"])
    assert "30 in 'new'" in warning(result, "missing_values")
    dropped = gate(half_answered(classes), missing="drop")
    assert (scores(dropped, "accuracy"), dropped.rows_dropped) == ([0.8, 1], 30)


def test_the_command_fails_a_model_that_left_half_blank(tmp_path, served):
    table = half_answered([*"abc"])
    pl.DataFrame(table).write_csv(tmp_path / "t.csv")
    spec = '{"kind": "score_predictions", "truth": "y", "predictions": ["old", "new"]}'
    (tmp_path / "s.json").write_text(spec)
    assert main(["run", f"{tmp_path}/t.csv", f"{tmp_path}/s.json", "--require", "better"]) == 3
    assert verdicts(gate(table, served)) == ["worse"]


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans()), min_size=8, max_size=20),
    st.sampled_from(["accuracy", "precision", "recall", "f1", "balanced_accuracy"]),
)
def test_blanking_labels_never_raises_a_score(rows, metric):
    y, old, gone = zip((True, True, False), (False, True, False), *rows, strict=True)
    table = {"y": list(y), "old": list(old), "new": blank(old, gone)}
    whole, blanked = scores(gate(table, metrics=[metric], resamples=99), metric)
    assert blanked <= whole + 1e-12


@pytest.mark.parametrize("metric", ["rmse", "roc_auc", "brier"])
def test_skipping_the_hard_rows_passes_no_model(metric):
    random = np.random.default_rng(0)
    y = random.random(400) < 0.5
    old, new = 1 / (1 + np.exp(-(2 * y - 1 + random.normal(size=(2, 400)))))
    table = {"y": 1 * y, "old": old, "new": blank(new, np.abs(new - y) > 0.3)}
    fields = {"metrics": [metric], "margin": 0.01}
    (found,) = gate(table, **fields).comparisons
    assert (found.verdict, found.p_value) == ("inconclusive", None)
    assert found.unanswered == np.sum(np.abs(new - y) > 0.3)
    assert verdicts(gate(table, **fields, baseline="new")) == ["inconclusive"]
    assert verdicts(gate(table, **fields, missing="drop")) == ["better"]


def test_gaps_count_only_against_the_model_and_segment_that_have_them():
    random = np.random.default_rng(1)
    y, noise = random.normal(size=200), random.normal(size=(3, 200))
    half, fine = np.arange(200) % 2, y + noise[1] / 10
    table = {"y": y, "old": y + noise[0], "new": fine, "half": half}
    table["lazy"] = blank(fine, np.arange(200) % 4 == 0)
    table["poor"] = blank(y + 9 * noise[2], np.arange(200) % 4 == 1)
    result = gate(table, predictions=["old", "new", "lazy", "poor"], by="half")
    assert verdicts(result) == ["better", "inconclusive", "worse", "better", "better", "worse"]
    alone = gate(table, by="half").comparisons[0]
    assert result.comparisons[0].difference == alone.difference


def test_a_word_among_values_is_no_answer():
    y = np.linspace(0, 9, 50)
    table = {"y": y, "old": y + 1, "new": ["timeout", *map(str, y[1:])]}
    assert (verdicts(gate(table)), verdicts(gate(table, missing="drop"))) == (
        ["inconclusive"],
        ["better"],
    )


def near_and_far(classes, rows=600):
    """`old` is right 85% of the time; `new` 30%, but is never far off."""
    random = np.random.default_rng(2)
    y = random.integers(len(classes), size=rows)
    far = (y + random.integers(1, len(classes), rows)) % len(classes)
    old = np.where(random.random(rows) < 0.85, y, far)
    new = np.where(random.random(rows) < 0.3, y, np.where(y > 0, y - 1, 1))
    return {name: np.array(classes)[at] for name, at in {"y": y, "old": old, "new": new}.items()}


@pytest.mark.parametrize(
    "classes",
    [range(10), np.arange(10.0), range(1, 27), range(100), [-1, 0, 1], [10, 20, 30, 50, 90]],
)
def test_class_codes_are_scored_as_classes(classes):
    result = gate(near_and_far(classes))
    assert (result.comparisons[0].metric, verdicts(result)) == ("accuracy", ["worse"])
    assert "taken as classes" in warning(result, "class_codes")


def test_the_gate_and_cross_validation_read_a_column_alike():
    table = near_and_far(range(10))
    spec = {"kind": "cross_validation", "target": "y", "models": [{"type": "baseline"}]}
    assert restrap.run(spec, table).task == "classification"


def test_whole_amounts_are_still_amounts():
    random = np.random.default_rng(3)
    demand = random.gamma(0.5, 8, 2000)
    y, old, new = random.poisson(demand, (3, 2000))
    assert gate({"y": y, "old": old, "new": new}).comparisons[0].metric == "rmse"
    stars = near_and_far(range(1, 6))
    assert gate({**stars, "new": stars["new"] + 0.3}).comparisons[0].metric == "rmse"


def test_numbers_that_could_be_answers_or_amounts_are_refused():
    with pytest.raises(InputError, match=r"metrics: .* answers or amounts"):
        gate(near_and_far(np.arange(200) ** 2 + 7))


def test_counts_are_not_won_by_always_forecasting_none():
    random = np.random.default_rng(0)
    rate = random.gamma(2, 0.4, 1000)
    table = {"y": random.poisson(rate), "old": rate.round(), "new": np.zeros(1000)}
    with pytest.raises(InputError, match=r"metrics: .* counts or classes"):
        gate(table)
    assert verdicts(gate(table, metrics=["rmse"])) == ["worse"]


def test_a_few_rows_of_digits_are_classes_too():
    table = {name: each[:30] for name, each in near_and_far(range(10)).items()}
    assert (gate(table).comparisons[0].metric, verdicts(gate(table))) == ("accuracy", ["worse"])


def test_abstaining_by_a_code_wins_nothing():
    y = np.arange(200) % 2
    old, new = np.where(np.arange(200) % 7, y, 1 - y), np.where(np.arange(200) % 20, 2 * y - 1, y)
    result = gate({"y": y, "old": np.r_[-1, old[1:]], "new": new})
    assert (scores(result, "accuracy")[1], verdicts(result)) == (0.55, ["worse"])


def by_class(probabilities):
    table = {"y": [*"abc"] * (len(probabilities) // 3), **dict(zip("abc", probabilities.T))}  # noqa: B905
    return table, [{"name": "net", "columns": {each: each for each in "abc"}}]


@pytest.mark.parametrize("metric", ["log_loss", "brier"])
@pytest.mark.parametrize("row", [[0.95, 0.95, 0.95], [0.2, 0.3, 0.4], [0.34, 0.34, 0.35]])
def test_probabilities_that_do_not_add_up_are_refused_by_row(metric, row):
    probabilities = np.full((30, 3), 0.33)
    probabilities[7] = row
    table, models = by_class(probabilities)
    table["place"] = -np.arange(30)
    with pytest.raises(InputError, match=r"'net' add up to .* in row 7 "):
        gate(table, predictions=models, metrics=[metric], prepare={"order_by": "place"})
    for kind in ("bootstrap", "jackknife"):
        spec = {"kind": kind, "statistics": [f"{metric}(y, a, b, c)"]}
        with pytest.raises(InputError, match=r"add up to .* in row 7 "):
            restrap.run({**spec, "prepare": {"order_by": "place"}}, table)
    assert scores(gate(table, predictions=models), "roc_auc")[0] > 0


@pytest.mark.parametrize("decimals", [1, 2, 3, 6])
def test_rounded_probabilities_are_allowed(decimals):
    probabilities = np.random.default_rng(4).dirichlet([5, 5, 5], 90).round(decimals)
    table, models = by_class(probabilities)
    expected = ((probabilities - np.tile(np.eye(3), (30, 1))) ** 2).sum(axis=1).mean()
    assert scores(gate(table, predictions=models, metrics=["brier"]), "brier") == approx([expected])


ANSWERS = {
    "a word among numbers": ([0, 1, 2, 3] * 5, ["0", "1", "2", "[invalid]"] * 5),
    "a word among two classes": ([0, 1, 0, 1] * 5, ["0", "1", "[invalid]", "1"] * 5),
    "numbers as text": ([1, 2, 3, 4] * 5, ["1", "2.0", " 3", "5"] * 5),
    "the truth as text": (["1", "2", "3", "x + 1"] * 5, [1, 2, 3, 4] * 5),
    "booleans as text": ([True, False, True, False] * 5, ["True", "false", "1", "?"] * 5),
    "one decimal": ([1, 2, 3, 4] * 5, [1, 2, 3, 2.5] * 5),
    "decimal answers": ([0.5, 2.25, 3.1, 4] * 5, [0.5, 2.25, 3.1, 4.5] * 5),
    "a third label": (["no", "yes"] * 10, ["no", "yes", "maybe", "yes"] * 5),
    "a third code": ([0, 1] * 10, [0, 1, 2, 1] * 5),
    "many answers": (list(range(4000)), [n if n % 4 else -n - 1 for n in range(4000)]),
    "many words": ([f"w{n}" for n in range(4000)], [f"{'wx'[n % 4 < 1]}{n}" for n in range(4000)]),
}


@pytest.mark.parametrize("case", ANSWERS)
def test_accuracy_is_the_share_that_match(case):
    table = dict(zip(["y", "new"], ANSWERS[case], strict=True))
    result = gate(table, predictions=["new"], metrics=["accuracy", "error_rate"])
    assert scores(result, "accuracy") + scores(result, "error_rate") == [0.75, 0.25]
    for kind in ("bootstrap", "jackknife"):
        found = restrap.run({"kind": kind, "statistics": ["accuracy(y, new)"]}, table)
        assert found.estimates[0].value == 0.75


def test_an_unknown_label_is_never_a_right_negative():
    table = {"y": ["no", "yes"] * 10, "new": ["maybe", "yes"] * 10}
    result = gate(table, predictions=["new"], positive="yes", metrics=["accuracy", "precision"])
    assert scores(result, "accuracy") + scores(result, "precision") == [0.5, 0.5]
    assert "'maybe'" in warning(result, "unknown_labels")


def test_unknown_labels_of_many_classes_score_as_in_scikit_learn():
    y, new = [*"abcabcabca"], [*"abxabcyaca"]
    result = gate({"y": y, "new": new}, predictions=["new"], metrics=["f1", "mcc"])
    expected = [metrics.f1_score(y, new, average="macro"), metrics.matthews_corrcoef(y, new)]
    assert scores(result, "f1") + scores(result, "mcc") == approx(expected)


@pytest.mark.parametrize("formula", ["accuracy(y, p)", "accuracy(word, y)"])
def test_scores_or_another_coding_are_not_matched_as_labels(formula):
    table = {"y": [0, 1] * 5, "p": [0.2, 0.9] * 5, "word": ["no", "yes"] * 5}
    with pytest.raises(InputError, match=r"score > 0\.5"):
        restrap.run({"kind": "bootstrap", "statistics": [formula]}, table)


def customers(random):
    who = np.repeat(np.arange(60), 10)
    old, new = random.normal(size=(2, 60))[:, who] + random.normal(size=(2, 600)) / 3
    return {"customer_id": who, "y": np.full(600, 0.5), "old": old, "new": new}


def panel(random, days=100):
    """Ten series, one after another, whose errors share each day's shock."""
    day = np.tile(np.arange(days), 10)
    old, new = random.normal(size=(2, days))[:, day] + random.normal(size=(2, day.size)) / 3
    dates = [date(2024, 1, 1) + timedelta(int(each)) for each in day]
    return {"date": dates, "y": np.full(day.size, 0.5), "old": old, "new": new}


def renamed(draw, old, new, values):
    def table(random):
        found = draw(random)
        return {new: list(map(values, found.pop(old))), **found}

    return table


def shuffled_series(random):
    drift = np.cumsum(random.normal(size=(2, 420)), axis=1)
    old, new = (drift[:, 20:] - drift[:, :-20])[:, (day := random.permutation(400))]
    dates = [date(2024, 1, 1) + timedelta(int(each)) for each in day]
    return {"date": dates, "y": np.full(400, 0.5), "old": old, "new": new}


@pytest.mark.parametrize(
    ("draw", "fields", "column"),
    [
        (customers, {}, "customer_id"),
        (renamed(customers, "customer_id", "kunde", "K{}".format), {}, "kunde"),
        (renamed(panel, "date", "day", date.toordinal), {"scheme": "stationary"}, "day"),
        (panel, {}, "date"),
        (panel, {"scheme": "stationary"}, "date"),
        (shuffled_series, {}, "date"),
        (shuffled_series, {"scheme": "stationary"}, "date"),
    ],
)
def test_rows_that_hang_together_are_resampled_together(draw, fields, column):
    tables = [draw(np.random.default_rng(seed)) for seed in range(60)]
    results = [gate(each, resamples=199, **fields) for each in tables]
    assert sum(verdicts(each) != ["inconclusive"] for each in results) <= 7
    assert repr(column) in warning(results[0], "dependent_rows")
    naive = [gate(each, resamples=199, independent=True, **fields) for each in tables[:30]]
    assert sum(verdicts(each) != ["inconclusive"] for each in naive) >= 10


def test_blocks_of_dated_clusters_follow_the_dates_and_not_the_rows():
    table, fields = pl.DataFrame(panel(np.random.default_rng(0))), {"scheme": "stationary"}
    found, expected = (
        gate(each, cluster="date", **fields).comparisons[0].difference
        for each in (table.sample(fraction=1, shuffle=True, seed=0), table)
    )
    assert found.std_error == approx(expected.std_error)


def test_a_few_days_that_differ_only_in_how_hard_they_are_stay_rows():
    random, day = np.random.default_rng(0), np.arange(600) % 3
    y, old, new = random.normal(size=(3, 600)) * (1 + day)
    dates = [date(2024, 1, 1 + int(each)) for each in day]
    result = gate({"date": dates, "y": y, "old": y + old, "new": y + new / 2})
    assert (verdicts(result), result.warnings) == (["better"], [])


def test_a_found_cluster_gives_what_naming_it_gives_and_loses_no_row():
    table = customers(np.random.default_rng(0))
    assert gate(table).comparisons == gate(table, cluster="customer_id").comparisons
    table["customer_id"] = blank(table["customer_id"], np.arange(600) < 25)
    assert gate(table).rows_used == 600


@pytest.mark.parametrize("kind", ["bootstrap", "jackknife"])
def test_an_estimate_warns_of_rows_that_hang_together(kind):
    random, spec = np.random.default_rng(0), {"kind": kind, "statistics": ["mean(old)"]}
    table = customers(random)
    assert "`cluster` to 'customer_id'" in warning(restrap.run(spec, table), "dependent_rows")
    assert "stationary" in warning(restrap.run(spec, shuffled_series(random)), "dependent_rows")
    assert not restrap.run({**spec, "cluster": "customer_id"}, table).warnings
    assert not restrap.run(spec, {**table, "old": random.normal(size=600)}).warnings
