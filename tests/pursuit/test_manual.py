"""The tables that the manual prints under its specs for the banks and the trading rule."""

import json
import re
from pathlib import Path

import pytest

import restrap

ROOT = Path(__file__).parents[2]
SHOWN = re.compile(r"<!-- data: (\S+) -->\n```json\n([^`]*)```\n\n```text\n([^`]*)```")
# On another processor, a resample or a table of noise may end at another local maximum.
SLACK = {"Could rank": 1, "Keeps its cluster": 3}
SAME = {"Grade": "Cluster", "Keeps its grade": "Keeps its cluster"}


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
    names = [SAME.get(column.name, column.name) for column in table.columns]
    for shown, row in zip(rows, table.rows, strict=False):
        assert row[0] == shown[0]
        for heading, cell in zip(headings[1:], shown[1:], strict=True):
            expected = pytest.approx(ends(cell), rel=1e-3, abs=SLACK.get(heading, 0))
            assert ends(row[names.index(heading)]) == expected
    return result


def test_the_banks_are_grouped():
    result = example("projection-pursuit.md", "pp_clustering")
    assert [each.size for each in result.clusters] == [4, 8, 4]
    assert result.clusters_p_value == pytest.approx(0.05, abs=0.03)


def test_the_banks_are_ranked():
    result = example("projection-pursuit.md", "pp_components")
    assert min(result.direction.values()) > 0
