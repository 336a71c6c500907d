"""The tables that the manual prints under its specs for the banks and the trading rule."""

import json
import re
from pathlib import Path

import pytest

import restrap

ROOT = Path(__file__).parents[2]
SHOWN = re.compile(r"<!-- data: (\S+) -->\n```json\n([^`]*)```\n\n```text\n([^`]*)```")


def example(page, kind):
    """The result of the page's spec, once the table under it is known to be in its report."""
    found = SHOWN.findall((ROOT / "docs" / page).read_text())
    data, spec, printed = next(each for each in found if json.loads(each[1])["kind"] == kind)
    result = restrap.run(json.loads(spec), ROOT / data)
    headings, *rows = (re.split(r"\s{2,}", line) for line in printed.splitlines())
    table = result.report().tables[0]
    places = [[column.name for column in table.columns].index(each) for each in headings]
    assert [[row[at] for at in places] for row in table.rows[: len(rows)]] == rows
    return result


def test_the_banks_are_grouped():
    result = example("projection-pursuit.md", "pp_clustering")
    assert [each.size for each in result.clusters] == [4, 8, 4]
    assert result.clusters_p_value == pytest.approx(0.05)


def test_the_banks_are_ranked():
    result = example("projection-pursuit.md", "pp_components")
    assert min(result.direction.values()) > 0
