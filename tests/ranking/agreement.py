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
        _check_ranks(models, pairs)
        p_values = {frozenset((row["model"], row["baseline"])): row["p_value"] for row in pairs}
        assert len(p_values) == len(pairs) == comb(len(models), 2)
        for each in [*result.comparisons, *getattr(result, "against_best", ())]:
            if each.metric == first and _segment(each) == segment:
                assert each.p_value == p_values[frozenset((each.model, each.baseline))]
    assert set(result.tied_for_best) == {each.name for each in result.models if each.tied_for_best}
    if gate := result.gate:
        short = [
            each for each in result.comparisons if each.verdict not in ("better", gate.require)
        ]
        assert (gate.passed, len(gate.failures)) == (not short, len(short))


def _segment(record):
    return tuple((getattr(record, "segment", None) or {}).values())


def _check_ranks(models, pairs):
    ranks = {each.name: each.rank for each in models}
    shown = [row for row in pairs if row["p_value"] is not None and row["p_value"] <= 0.05]
    assert all(row["verdict"] != "inconclusive" for row in shown)
    ordered = [sorted((row["model"], row["baseline"]), key=ranks.get) for row in shown]
    for each in models:
        losses = sum(loser == each.name for _, loser in ordered)
        wins = sum(winner == each.name for winner, _ in ordered)
        assert (each.rank_low, each.rank_high) == (1 + losses, len(models) - wins)
        assert each.rank_low <= each.rank <= each.rank_high
        assert not (losses and each.tied_for_best)
        assert each.tied_for_best or each.rank > 1
