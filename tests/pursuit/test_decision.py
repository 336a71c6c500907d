from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import restrap
from restrap.errors import InputError

KIND = {"kind": "pp_decision"}
payoff = st.integers(-4, 4).map(float) | st.floats(-1e6, 1e6).map(lambda each: round(each, 9))
tables = arrays(float, st.tuples(st.integers(2, 7), st.integers(1, 4)), elements=payoff)


@settings(max_examples=120)
@given(tables, st.sampled_from(["spread", "range", "wide"]), st.data())
def test_a_dominated_action_never_outranks_its_better(columns, payoffs, rule, data):
    losses = data.draw(arrays(float, payoffs.shape[1], elements=st.sampled_from([0, 1e-6, 3])))
    payoffs = np.vstack([payoffs[0] - losses, payoffs])
    assume(np.ptp(payoffs, axis=0).any())
    # The test against noise takes most of the time, and has no part in the ranks.
    with patch("restrap.core.pursuit.clustering.is_tall", return_value=True):
        result = restrap.run({**KIND, "window": {"rule": rule}, "starts": 8}, columns(payoffs))
    ranks = np.array([row.rank for row in result.rows])
    dominates = (payoffs[:, None] >= payoffs).all(axis=2) & (payoffs[:, None] > payoffs).any(axis=2)
    assert not (dominates & (ranks[:, None] > ranks)).any()
    assert not dominates[:, result.best].any()
    assert ranks[result.best] == 1


def test_classical_criteria():
    table = {"act": list("abcd"), "low": [4, 0, 3, -5], "mid": [4, 5, 7, 0], "high": [4, 10, 6, 12]}
    result = restrap.run({**KIND, "id": "act", "optimism": 0.6}, table)
    assert {name: (each.best, round(each.value, 3)) for name, each in result.criteria.items()} == {
        "maximin": (["a"], 4),
        "maximax": (["d"], 12),
        "laplace": (["c"], 5.333),
        "hurwicz": (["b"], 6),
        "savage": (["b"], 4),
    }
    assert [row.savage for row in result.rows] == [8, 4, 6, 9]


def test_all_states_share_one_scale():
    table = {"small": [0.0, 1.0, 0.5], "large": [100.0, 0.0, 30.0]}
    result = restrap.run(KIND, table)
    expected = np.array(list(result.direction.values())) @ np.array(list(table.values())) / 100
    assert np.allclose([row.score for row in result.rows], expected)


def test_costs_are_negative_payoffs():
    result = restrap.run({**KIND, "cost": ["a", "b"]}, {"a": [5, 1, 9], "b": [6, 2, 7]})
    assert (result.best, result.criteria["maximin"].value) == (1, -2)


def test_payoffs_whose_sums_overflow_are_refused():
    with pytest.raises(InputError, match="'boom' holds 1e"):
        restrap.run(KIND, {"slump": [1, 2], "boom": [1e308, -1e308]})
