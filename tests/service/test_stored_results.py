"""Results that release 0.1.0 stored, one for each kind's example. Never make the file anew."""

import gzip
import json
from pathlib import Path

import pytest

from restrap.kinds.catalog import parse_result

STORED = json.loads(gzip.decompress(Path(__file__).with_name("results_0.1.0.json.gz").read_bytes()))


def holds(opened, stored):
    """Whether every stored value is still there. Fields may have been added since."""
    if isinstance(stored, dict):
        return all(holds(opened[name], value) for name, value in stored.items())
    if isinstance(stored, list):
        return all(holds(*pair) for pair in zip(opened, stored, strict=True))
    return opened == stored


@pytest.mark.parametrize("stored", STORED, ids=lambda stored: stored["kind"])
def test_it_opens_unchanged_and_gives_its_report(stored):
    result = parse_result(stored)
    assert holds(json.loads(result.model_dump_json(by_alias=True)), stored)
    assert result.report().tables
