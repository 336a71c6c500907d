"""A report never contradicts its result, and never hides what fails."""

import pickle
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restrap.analysis.comparing import gate
from restrap.kinds.catalog import parse_result
from restrap.kinds.score_predictions.spec import (
    PredictionComparison,
    ScoredModel,
    ScorePredictionsResult,
)
from restrap.records import Estimate, Interval
from restrap.reports.terminal import plain_text
from tests.reports.cases import CASES, FLAWED, GOOD, result_of
from tests.reports.truth import check_truthful
from tests.service.test_stored_results import STORED

LOSSES = {"worse": 0.5, "inconclusive": 0.125, "non_inferior": -0.0625, "better": -0.75}


@pytest.mark.parametrize("case", CASES)
def test_a_report_says_what_its_result_does(case):
    check_truthful(result_of(case))


@pytest.mark.parametrize("stored", STORED, ids=lambda stored: stored["kind"])
def test_so_does_that_of_a_stored_result(stored):
    check_truthful(parse_result(stored))


def estimate(value):
    interval = Interval(method="normal", level=0.95, low=value - 0.25, high=value + 0.25)
    return Estimate(name="loss", value=value, std_error=0.125, interval=interval)


@st.composite
def gates(draw):
    """Any pattern of verdicts, with the rare ones anywhere among the others."""
    names = [
        f"acme-forecast-gradient-boosted-v{it}-2024-weekly" for it in range(draw(st.integers(2, 5)))
    ]
    metrics = ["rmse", "mae", "wape"][: draw(st.integers(1, 3))]
    segments = [{"land": it} for it in range(draw(st.sampled_from([0, 1, 2, 12])))] or [None]
    places = list(product(segments, names[1:], metrics))
    verdict = st.sampled_from(list(LOSSES))
    usual, rare = draw(verdict), draw(st.dictionaries(st.integers(0, len(places) - 1), verdict))
    comparisons = [
        PredictionComparison(
            model=model,
            baseline=names[0],
            metric=metric,
            segment=segment,
            difference=estimate(LOSSES[rare.get(at, usual)]),
            p_value=0.5,
            verdict=rare.get(at, usual),
            detectable_difference=None,
        )
        for at, (segment, model, metric) in enumerate(places)
    ]
    scores = dict.fromkeys(metrics, estimate(1.0))
    require = draw(st.sampled_from([None, "better", "non_inferior"]))
    return ScorePredictionsResult(
        rows_used=100,
        rows_dropped=0,
        warnings=[],
        resamples=99,
        models=[ScoredModel(name=n, segment=it, scores=scores) for it in segments for n in names],
        comparisons=comparisons,
        gate=require and gate(comparisons, require),
    )


@given(gates())
@settings(max_examples=40)
def test_any_pattern_of_verdicts_is_told_truly(result):
    check_truthful(result)


def test_one_failing_country_comes_first_everywhere():
    result = result_of("one country fails")
    report = result.report()
    assert sum(each.verdict == "worse" for each in result.comparisons) == 2
    assert "is worse than" in report.sentence
    assert "country=land 19" in report.advice
    assert report.table("verdicts").select("Model", "Weakest verdict", "Where").rows() == [
        (FLAWED, "worse", "country=land 19"),
        (GOOD, "better", None),
    ]
    assert {table.rows[0][0] for table in report.tables[1:]} == {"country=land 19"}
    assert "country=land 19" in result._repr_html_()[:600]
    assert plain_text(report, None).count("\n") > 80 + 120


def test_a_loss_that_too_few_resamples_leave_open_is_blamed_on_them():
    result = result_of("too few resamples")
    report = result.report()
    assert "worse" not in {each.verdict for each in result.comparisons}
    assert "Set `resamples` to 3,200 or more" in result.warnings[0].message
    assert "too few resamples" in report.sentence
    assert "`resamples`" in report.advice
    assert "more rows" not in report.advice


def test_a_line_is_worse_and_a_parabola_is_enough():
    report = result_of("ten degrees").report()
    assert report.sentence.startswith("On mse, linear(degree=2) is enough.")
    assert "; linear(degree=1) is worse." in report.sentence


def test_an_older_result_that_tested_a_pair_twice_gets_one_answer():
    stored = result_of("ten degrees").model_dump(exclude={"tied_for_best"})
    for each in stored["against_best"]:
        each["verdict"] = "inconclusive"
    for each in stored["models"]:
        each |= dict.fromkeys(("rank", "rank_low", "rank_high", "tied_for_best"))
    result = parse_result(stored)
    check_truthful(result)
    assert "; linear(degree=1) is worse." in result.report().sentence


def test_the_simplest_model_is_not_offered_once_it_is_ruled_out():
    changed = {"simplest_within_one_se": "linear(degree=1)"}
    result = result_of("ten degrees").model_copy(update=changed)
    check_truthful(result)
    assert result.report().advice.startswith(f"Use {result.best}")


def test_a_pickled_report_keeps_its_whole_tables():
    report = result_of("a hundred models").report()
    copy = pickle.loads(pickle.dumps(report))
    assert copy == report
    assert copy.table("ranking").equals(report.table("ranking"))
