"""The benchmark's bookkeeping. Nothing here is timed."""

from dataclasses import replace

import pytest

from benchmarks import report
from benchmarks.cases import bootstrap, permutation
from benchmarks.contest import Rival, Standing
from benchmarks.harness import Peer, cases_of, close, families
from restrap.kinds import catalog


@pytest.mark.parametrize("family", families())
def test_every_case_has_a_valid_spec_and_a_peer(family):
    for case in cases_of(family):
        assert catalog.parse_spec(case.spec)
        assert case.peers


def test_the_fastest_peer_counts_and_any_disagreement_shows():
    rivals = [
        Rival(Peer("slow"), 9.0, agrees=False),
        Rival(Peer("quick", scale=5), 0.3, agrees=True),
        Rival(Peer("apart", target=2), 0.2, agrees=True),
    ]
    case = replace(bootstrap.CASES[0], name="Work", target=4)
    assert list(report.rows(Standing(case, 0.1, rivals))) == [
        r"| Work | 100 ms | quick 300 ms\* | 3.0× | 4× **missed** | **differ** (slow) | slow 9.00 s |",  # noqa: E501
        "| Work | 100 ms | apart 200 ms | 2.0× | 2× met | agree |  |",
    ]


def test_wrong_answers_do_not_agree():
    ours = {"value": [1.0], "low": [0.0], "high": [2.0]}
    agree = bootstrap.within_noise(9_999)
    assert agree(ours, ours | {"low": 0.02})
    assert not agree(ours, ours | {"low": 0.1})
    assert not agree(ours, ours | {"value": 1.001})
    assert not agree(ours, ours | {"high": float("nan")})
    assert not permutation.within_noise(9_999)({"p": 0.1}, {"p": 0.12})
    assert not close()(ours, {})
