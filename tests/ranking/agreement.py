"""Checks that all the parts of a result say the same of each pair of models."""

from math import comb


def check_one_answer(outcome):
    result, rows = outcome.result, outcome.tables["pairs"]().to_dicts()
    assert outcome.tables["comparisons"]().height == len(result.comparisons)
    first = next(iter(result.models[0].scores))
    segments = {tuple((getattr(each, "segment", None) or {}).values()) for each in result.models}
    for segment in segments:
        pairs = [row for row in rows if tuple(row.values())[9:] == segment]
        models = [each for each in result.models if _segment(each) == segment]
        p_values = {frozenset((row["model"], row["baseline"])): row["p_value"] for row in pairs}
        assert len(p_values) == len(pairs) == comb(len(models), 2)
        beaten = _check_ranks(models, pairs)
        for each in [*result.comparisons, *getattr(result, "against_best", ())]:
            if each.metric == first and _segment(each) == segment:
                assert each.p_value == p_values[frozenset((each.model, each.baseline))]
                assert (each.verdict == "better") == ((each.model, each.baseline) in beaten)
                assert each.verdict != "worse" or (each.baseline, each.model) in beaten
    _check_sentence(result, segmented=len(segments) > 1)
    assert set(result.tied_for_best) == {each.name for each in result.models if each.tied_for_best}
    if gate := result.gate:
        short = [
            each for each in result.comparisons if each.verdict not in ("better", gate.require)
        ]
        assert (gate.passed, len(gate.failures)) == (not short, len(short))


def _segment(record):
    return tuple((getattr(record, "segment", None) or {}).values())


def _check_ranks(models, pairs):
    """Gives each (winner, loser)."""
    ranks = {each.name: each.rank for each in models}
    beaten = set()
    for row in pairs:
        shown = row["p_value"] is not None and row["p_value"] <= 0.05
        assert row["verdict"] == "non_inferior" or shown == (row["verdict"] != "inconclusive")
        if shown:
            ends = row["model"], row["baseline"]
            winner, loser = ends if row["verdict"] == "better" else ends[::-1]
            assert ranks[winner] < ranks[loser]
            assert not row["low"] < 0 < row["high"]
            beaten.add((winner, loser))
    running = [each for each in models if each.rank_low]
    for each in running:
        losses = sum(loser == each.name for _, loser in beaten)
        wins = {loser for winner, loser in beaten if winner == each.name}
        assert (each.rank_low, each.rank_high) == (1 + losses, len(running) - len(wins))
        assert each.rank is None or each.rank_low <= each.rank <= each.rank_high
        assert not (losses and each.tied_for_best)
        assert each.tied_for_best or each.rank > 1
        assert set(getattr(each, "beats", wins)) == wins
    return beaten


def _check_sentence(result, segmented):
    said, gate = result.report().sentence, result.gate
    assert said.startswith("The gate passes") == bool(gate and gate.passed)
    assert said.startswith("The gate fails") == bool(gate and not gate.passed)
    if not segmented and result.kind != "score_predictions":
        assert ("clearly beats the rest" in said) == any(it.rank_high == 1 for it in result.models)
        in_doubt = any(it in said for it in ("could be the best", "cannot tell it", "cannot place"))
        assert in_doubt == (len(result.tied_for_best) > 1)
