"""The reference values, and the same answers over HTTP on real workers."""

import pytest

import restrap
from restrap.kinds.catalog import KINDS

SPREAD = {"kind": "pp_clustering", "window": {"rule": "spread", "factor": 0.1}}
RANGE = {"kind": "pp_clustering", "window": {"rule": "range", "factor": 0.2}}
DYNAMIC = {"kind": "pp_dynamic_clustering", "clusters": 3}


@pytest.mark.parametrize(
    ("name", "spec", "best_known", "share"),
    [
        ("iris", SPREAD, 32.7570, 0.999),
        ("iris", RANGE, 899.053, 0.999),
        ("iris", DYNAMIC, 11267.59, 0.995),
        ("wine", SPREAD, 32.6341, 0.999),
        ("wine", RANGE, 1497.505, 0.999),
        ("wine", DYNAMIC, 15297.63, 0.995),
    ],
)
def test_ten_seeds_reach_the_best_known_index(
    bundled, columns, monkeypatch, name, spec, best_known, share
):
    monkeypatch.setattr("restrap.core.pursuit.clustering.is_tall", lambda *_: True)  # No noise.
    table = columns(bundled[name].data)
    found = [restrap.run({**spec, "seed": seed}, table).index for seed in range(10)]
    assert share * best_known <= min(found) <= max(found) <= 1.001 * best_known


def test_wine_components(served, bundled, columns):
    result = served({"kind": "pp_components"}, columns(bundled["wine"].data))
    shares = [each.variance_share for each in result.components[:3]]
    assert shares == pytest.approx([0.361988, 0.192075, 0.111236], abs=1e-6)


@pytest.mark.parametrize("kind", [name for name in KINDS if name.startswith("pp_")])
def test_workers_give_the_local_answer(served, kind):
    spec = KINDS[kind].example()
    table = spec.pop("data")
    assert served(spec, table) == restrap.run(spec, table)
