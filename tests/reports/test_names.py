"""Names are shown as written where they fit, and still told apart where they do not."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from restrap.reports import by_name, plots, vega
from restrap.reports.text import distinct, width
from restrap.reports.titles import title_of
from restrap.reports.vega import Heading
from tests.reports.drawing import texts

HEADING = Heading("Title", "Caption")
LONG = "acme-forecast-gradient-boosted-v{}-2024-weekly"
WORDS = st.sampled_from(
    ["acme-", "large_", "v1.", "v2 ", "0.01", "0.001", "净收入", "📈", "w" * 30]
)


@given(st.lists(st.lists(WORDS, max_size=12).map("".join), max_size=12), st.integers(16, 60))
def test_shortened_names_differ_if_and_only_if_the_names_do(names, most):
    labels = distinct(names, most)
    assert len(set(labels)) == len(set(names)) == len(set(zip(names, labels, strict=True)))
    for name, label in zip(names, labels, strict=True):
        label = label.partition(" #")[0]
        assert width(label) <= most
        assert label == name or width(name) > most
        assert re.fullmatch(".+".join(map(re.escape, label.split("…"))), name)


def test_a_number_in_a_name_is_kept_whole():
    names = [f"gradient_boosting(depth=3, rate={rate}, trees=200)" for rate in (0.01, 0.001)]
    assert [re.search(r"[\d.]{3,}", each)[0] for each in distinct(names, 18)] == ["0.01", "0.001"]


@pytest.mark.parametrize("pixels", [240, 560])
def test_a_chart_draws_what_differs_in_each_model_and_segment(pixels):
    model, region = "acme-forecast-gradient-boosted-{}-2024-weekly", "region=the far {} of the land"
    places = [(version, side) for version in ("v1", "v2") for side in ("north", "south")]
    items = [by_name.Named((model.format(v), region.format(side)), 1) for v, side in places]
    drawn = " ".join(texts(vega.resized(by_name.bars(HEADING, items, "Value"), pixels)))
    assert re.findall(r"(v\d).*?(north|south)", drawn) == places


def test_names_are_drawn_as_written_even_if_they_repeat():
    names = ["a.b[0]", "constructor", "__proto__", '"\\', "<b>&", "1:2", "same", "same"]
    bars = by_name.bars(HEADING, [by_name.Named(name, 1) for name in names], "Value")
    series = [plots.Series(name, [plots.Point(1, 1)]) for name in names]
    for chart in (bars, plots.scatter(HEADING, series, ("x", "y"))):
        assert sorted(text for text in texts(chart) if text in names) == sorted(names)


@pytest.mark.parametrize("pixels", [240, 560])
def test_a_long_name_keeps_both_ends_and_whole_characters(pixels):
    items = [by_name.Named(f"a{letter * 60}z", 1) for letter in "📈𝒙w"]  # noqa: RUF001
    chart = vega.resized(by_name.bars(HEADING, items, "Value"), pixels)
    labels = [text for text in texts(chart) if "…" in text]
    assert [(label[0], label[-1]) for label in labels] == [("a", "z")] * 3


@pytest.mark.parametrize(
    ("spec", "title"),
    [
        ({"kind": "bootstrap", "statistics": ["mean(mpg)"]}, "mean(mpg)"),
        ({"kind": "cross_validation", "target": "mpg"}, "Predicting mpg"),
        ({"kind": "score_predictions", "predictions": ["a", {"name": "b"}]}, "Scores of a and b"),
        (
            {"kind": "score_predictions", "predictions": [LONG.format(it) for it in "12"]},
            "Scores of acme-…v1-2024-weekly and acme-…v2-2024-weekly",
        ),
        ({"kind": "leaderboard", "by": ["task", "language"]}, "Leaderboard by task and language"),
    ],
)
def test_a_title_comes_from_the_spec_and_the_file_and_never_from_an_example(spec, title):
    labels = {"labels": {"example": "How much longer do treated mice live?"}}
    assert title_of(spec | labels, "cars.csv") == f"{title} · cars.csv"
