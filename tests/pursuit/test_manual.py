"""The tables that the manual prints under its specs for the banks and the trading rule."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import TimeSeriesSplit

import restrap
from restrap.errors import InputError
from tests.statistics.test_aggregates import drawdown

ROOT = Path(__file__).parents[2]
SHOWN = re.compile(r"<!-- data: (\S+) -->\n```json\n([^`]*)```\n\n```text\n([^`]*)```")
# On another processor, a resample or a table of noise may end at another local maximum.
SLACK = {"Could rank": 1, "Keeps its grade": 3}


def ends(cell):
    """Of a range, or of a number as a range of one."""
    numbers = cell.removesuffix("%").split(" to ")
    return float(numbers[0]), float(numbers[-1])


def example(page, kind):
    """The result of the page's spec, once the table under it is known to be in its report."""
    found = SHOWN.findall((ROOT / "docs" / page).read_text())
    data, spec, printed = next(each for each in found if json.loads(each[1])["kind"] == kind)
    result = restrap.run(json.loads(spec), ROOT / data)
    headings, *rows = (re.split(r"\s{2,}", line) for line in printed.splitlines())
    table = result.report().tables[0]
    names = [column.name for column in table.columns]
    for shown, row in zip(rows, table.rows, strict=False):
        assert row[0] == shown[0]
        for heading, cell in zip(headings[1:], shown[1:], strict=True):
            expected = pytest.approx(ends(cell), rel=1e-3, abs=SLACK.get(heading, 0))
            assert ends(row[names.index(heading)]) == expected
    return result


def test_the_banks_are_grouped():
    result = example("projection-pursuit.md", "pp_clustering")
    assert [each.size for each in result.clusters] == [4, 8, 4]
    assert result.clusters_p_value == pytest.approx(0.25, abs=0.06)


def test_the_banks_are_ranked():
    result = example("projection-pursuit.md", "pp_components")
    assert min(result.direction.values()) > 0


def test_the_trading_rule_is_exposed():
    result = example("finance.md", "cross_validation")
    assert "better" not in [each.verdict for each in result.comparisons]
    change = pl.read_csv(ROOT / "examples/prices_synthetic.csv")["price"].pct_change().to_numpy()
    *lags, y = np.lib.stride_tricks.sliding_window_view(change[1:], 4).T
    x = np.transpose(lags)

    def earned(train, test):
        return np.sign(LinearRegression().fit(x[train], y[train]).predict(x[test])) * y[test]

    later = np.concatenate([earned(*fold) for fold in TimeSeriesSplit().split(x)])
    fitted, scores = earned(slice(None), slice(None)), result.models[1].scores
    found = [(each.value, each.train) for each in scores.values()]
    expected = [(252 * later.mean(), 252 * fitted.mean()), (drawdown(later), drawdown(fitted))]
    np.testing.assert_allclose(found, expected)
    assert all(each.scores["drawdown"].interval.high < 1 for each in result.models)


def test_a_drawdown_is_of_one_series_in_order():
    x, noise = np.random.default_rng(0).normal(size=(2, 120))
    table = {"x": x, "r": (x + noise) / 100, "up": x + noise > 0, "day": np.arange(120)}
    metric = {"name": "fall", "formula": "max_drawdown(r if prediction else -r)", "better": "lower"}
    spec = {"kind": "cross_validation", "target": "up", "features": ["x"], "metrics": [metric]}
    spec["split"] = {"method": "time_series", "time": "day"}
    guess, rule = (each.scores["fall"] for each in restrap.run(spec, table).models)
    assert 0 < rule.interval.low < rule.value < guess.value < guess.interval.high <= 1
    for days, says in ((-table["day"], "sort them"), (table["day"] // 2, "share a time")):
        with pytest.raises(InputError, match=says):
            restrap.run(spec, table | {"day": days})
