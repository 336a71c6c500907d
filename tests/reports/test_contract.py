"""Every kind's report, on its example and on awkward versions of that result."""

import json
from typing import get_args
from xml.etree import ElementTree

import pytest
from pydantic import BaseModel

from restrap.kinds.catalog import KINDS
from tests.reports.cases import example_result
from tests.reports.drawing import cached_svg, marks, texts

HOSTILE = [
    "<script>alert(1)</script>",
    "a.b[0]",
    'it\'s "quoted" \\',
    "a" + "📈" * 40,
    "constructor",
    "__proto__",
    "\x1b[2J\x00\u202e",
    "净收入 " + "long " * 200,
]
CHARTS = {
    "bootstrap": {"distribution", "convergence"},
    "bootstrap_test": {"null_distribution"},
    "cross_validation": {
        "scores",
        "differences",
        "complexity",
        "learning_curve",
        "residuals",
        "repeats",
    },
    "jackknife": {"influence", "values"},
    "leaderboard": {"scores", "pairs", "ranks", "differences"},
    "permutation_test": {"null_distribution"},
    "pp_clustering": {"weights", "scores", "clusters"},
    "pp_components": {"weights", "scores", "variance", "projection"},
    "pp_decision": {"weights", "scores", "clusters"},
    "pp_discriminant": {"weights", "projection"},
    "pp_dynamic_clustering": {"weights", "scores", "clusters"},
    "pp_regression": {"weights", "ridge", "fit"},
    "ratings": {"scores", "pairs", "ranks"},
    "score_predictions": {"scores", "differences"},
    "stability": {"stability", "sources"},
}

pytestmark = pytest.mark.parametrize("kind", KINDS)


def rewritten(value, change, field=None):
    """A copy with `change(leaf, field)` in place of each leaf, and of each key that users chose."""
    match value:
        case BaseModel():
            fields = type(value).model_fields
            new = {name: rewritten(each, change, (name, fields[name])) for name, each in value}
            return value.model_copy(update=new)
        case dict():
            return {change(k, None): rewritten(v, change) for k, v in value.items()}
        case list():
            return [rewritten(each, change) for each in value]
    return change(value, field)


def check(report):
    assert report.sentence[0].isupper()
    assert report.sentence.endswith(".")
    assert len(report.sentence) < 600
    assert report.tables
    for table in report.tables:
        assert {len(row) for row in table.rows} == {len(table.columns)}
    words = json.dumps(report.model_dump(exclude={"charts", "warnings"}))
    assert not {"None", "nan", "inf"} & set(words.replace('"', " ").split())
    for name, chart in report.charts.items():
        assert '"url"' not in json.dumps(chart, allow_nan=False)
        assert marks(chart), name
        assert not {"NaN", "undefined", "null"} & set(texts(chart)), name


def test_the_example_has_a_sentence_a_table_and_its_charts(kind):
    report = example_result(kind).report()
    check(report)
    assert CHARTS[kind] <= set(report.charts)


def test_a_report_needs_only_the_results_json(kind):
    result = example_result(kind)
    assert type(result).model_validate_json(result.model_dump_json()).report() == result.report()


def test_every_number_that_may_be_null_can_be(kind):
    def nulled(leaf, field):
        optional = field and type(None) in get_args(field[1].annotation)
        return None if optional and isinstance(leaf, float) else leaf

    check(rewritten(example_result(kind), nulled).report())


def test_hostile_names_stay_text(kind, monkeypatch):
    monkeypatch.setattr("restrap.reports.notebook.svg_of", cached_svg)
    example = KINDS[kind].example()
    cells = (cell for column in example["data"].values() for cell in column)
    names = [*example["data"], *example.get("statistics", ()), "knn", *cells]
    names = dict.fromkeys(name for name in names if isinstance(name, str))
    swaps = {
        name: HOSTILE[n % len(HOSTILE)] + "+" * (n // len(HOSTILE)) for n, name in enumerate(names)
    }
    result = rewritten(
        example_result(kind),
        lambda leaf, field: leaf if field and field[0] == "type" else swaps.get(leaf, leaf),
    )
    plain, report = example_result(kind).report(), result.report()
    check(report)
    for name, chart in plain.charts.items():
        assert len(marks(report.charts[name])) == len(marks(chart))
    assert not {"\x1b", "\x00", "\u202e"} & set(str(result))
    page = ElementTree.fromstring(result._repr_html_().replace('top">', 'top"/>'))
    assert not list(page.iter("script"))
    assert len(list(page.iter("img"))) == len(report.charts)
