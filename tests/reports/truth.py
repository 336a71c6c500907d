"""Reads a report as a person would, and holds each thing that it says against the result."""

import math
import re
from itertools import takewhile

import numpy as np

from restrap.reports.vega import resized

RED = "#c2415d"
_DECIMAL = re.compile(r"(?<![\w.])-?\d[\d,]*(?:\.\d+(?:e[+-]\d+)?|e[+-]\d+)%?")
_NAME = r"[^\s,;:]+(?<!\.)"


def check_truthful(result):
    report = result.report()
    assert len(report.sentence) < 600, report.sentence
    _check_numbers(result, report)
    _check_rankings(report)
    _check_labels(report)
    if hasattr(result, "tied_for_best"):
        _check_comparison_rows(result, report)
        _check_claims(result, report)
        _check_failures_lead(result, report)
        _check_every_metric_is_drawn(result, report)
    if hasattr(result, "against_best"):
        _check_choice(result, report)
    if hasattr(result, "significant"):
        _check_test(result, report)
    for name in getattr(result, "cost", ()):
        assert f"{name} (reversed)" in _labels(report.charts["weights"], 2000)


def _leaves(value):
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return [it for each in value for it in _leaves(each)] if isinstance(value, list) else [value]


def _rounds(value, text):
    """Whether `text` is `value`, to the digits that it has."""
    digits, _, power = text.replace(",", "").removesuffix("%").partition("e")
    unit = 10.0 ** (int(power or 0) - len(digits.partition(".")[2]))
    written = float(digits) * 10.0 ** int(power or 0)
    return np.abs(value * (100 if text.endswith("%") else 1) - written) <= 0.5001 * unit


def _check_numbers(result, report):
    """No figure is made up, and a table's download is the table that is shown."""
    leaves = _leaves(result.model_dump())
    numbers = np.array([each for each in leaves if type(each) in (int, float)], dtype=float)
    in_names = {it for each in leaves if isinstance(each, str) for it in _DECIMAL.findall(each)}
    for text in set(_DECIMAL.findall(f"{report.sentence} {report.advice}")) - in_names:
        assert _rounds(numbers, text).any(), (text, report.sentence)
    for table in report.tables:
        whole = report.table(table.name)
        assert whole.height == table.total_rows >= len(table.rows)
        assert (whole.height > len(table.rows)) == (f"of {whole.height:,})" in table.title)
        for column in (each for each in whole if each.dtype.is_float()):
            assert np.isin(column.drop_nulls().to_numpy(), numbers).all(), (table.name, column.name)
        for column, cells in zip(table.columns, zip(*table.rows, strict=True), strict=True):
            if column.name in whole.columns and whole[column.name].dtype.is_numeric():
                for value, cell in zip(whole[column.name], cells, strict=False):
                    assert value is None or cell[0] in "<>" or _rounds(value, cell), cell


def _check_rankings(report):
    """A list in rank order starts at the top and skips nobody."""
    for table in report.tables:
        whole = report.table(table.name)
        if "Rank" in whole.columns and not {"Segment", "Metric"} & set(whole.columns):
            ranks = [int(str(it).replace(",", "")) for it in whole["Rank"].drop_nulls()]
            assert all(rank <= place for place, rank in enumerate(ranks, 1)), table.name


def _labels(chart, width):
    """What is drawn beside each row of a chart, by its key."""
    param, _ = resized(chart, width)["params"]
    return {" ".join(lines): key for key, lines in param["value"].items()}


def _check_labels(report):
    for name, chart in report.charts.items():
        for width in (280, 560):
            assert len(_labels(chart, width)) == len(_labels(chart, 20_000)), (name, width)


def _segment(record):
    return ", ".join(f"{name}={value}" for name, value in (record.segment or {}).items()) or None


def _place(row):
    return row["Model"], row["Metric"], row.get("Segment")


def _check_comparison_rows(result, report):
    known = {(it.model, it.metric, _segment(it)): it for it in result.comparisons}
    for table in (each for each in report.tables if each.name in ("comparisons", "failures")):
        rows = report.table(table.name).to_dicts()
        for row in rows:
            own = known[_place(row)]
            assert (row["Verdict"], row.get("p")) == (own.verdict, own.p_value)
            assert row.get("Difference") == own.difference.value
        wanted = result.comparisons if table.name == "comparisons" else _failures(result)
        assert sorted(map(_place, rows)) == sorted(
            (it.model, it.metric, _segment(it)) for it in wanted
        )
    for table in (each for each in report.tables if each.name == "verdicts"):
        failing = {each.model for each in _failures(result)}
        rows = report.table(table.name).to_dicts()
        assert {row["Model"] for row in rows} == {each.model for each in result.comparisons}
        for row in rows:
            verdict = row.get("Gate") or row["Weakest verdict"]
            assert (verdict in ("fails", "worse")) == (row["Model"] in failing)
            assert (row.get("Worse") or 0) == _verdicts(result, row["Model"]).count("worse")


def _verdicts(result, model):
    return [each.verdict for each in result.comparisons if each.model == model]


def _is_judged(result):
    """Whether the job asks about candidates, and not only who leads."""
    segmented = any(each.segment for each in result.comparisons)
    asked = segmented and getattr(result, "baseline", None) is not None
    return result.gate is not None or asked or result.kind == "score_predictions"


def _failures(result):
    if result.gate is not None:
        return result.gate.failures
    return [each for each in result.comparisons if each.verdict == "worse" and _is_judged(result)]


def _named(result, text):
    """The models that a piece of text names, in order. A shortened name must fit only one."""
    names, found = {each.name for each in result.models}, []
    for word in re.findall(_NAME, text):
        pattern = ".+".join(map(re.escape, word.split("…")))
        fitting = [name for name in names if re.fullmatch(pattern, name)]
        assert len(fitting) <= 1, word
        found += fitting
    return found


def _check_claims(result, report):
    gate, said = result.gate, report.sentence
    assert said.startswith("The gate passes") == bool(gate and gate.passed)
    assert said.startswith("The gate fails") == bool(gate and not gate.passed)
    enough = {"better", gate.require if gate else "non_inferior"}
    passing = {it.model for it in result.comparisons if set(_verdicts(result, it.model)) <= enough}
    for offered in re.findall(r"You can replace \S+ with (.*?)\.(?: |$)", report.advice):
        assert {*_named(result, offered)} <= passing
    for passed in re.findall(r"candidates, (.*?) pass(?:es)?\.", said):
        assert {*_named(result, passed)} <= passing
        assert (passed == "none") == (not passing)
    if _is_judged(result) and result.comparisons:
        everyone = passing == {each.model for each in result.comparisons}
        assert report.tone == ("bad" if _failures(result) else "good" if everyone else "neutral")
        judgement = re.split(
            r"\. (?=In \d|On \S+ .* (?:enough|to beat)|The model|Of \d+ models)", said
        )[0]
        for clause in re.split(r"; |\. |: ", judgement):
            _check_clause(result, clause)


def _check_clause(result, clause):
    """Such as "on mae, a and b are worse than old in country=Peru"."""
    subject, *claim = re.split(r" (?:is|are) ", clause, maxsplit=1)
    words = set(re.findall(_NAME, clause))
    metrics = words & {each.metric for each in result.comparisons}
    segments = {
        it for it in map(_segment, result.comparisons) if it and re.search(rf"{it}\b", clause)
    }
    models = _named(result, subject) if claim else []
    for model in models:
        meant = [
            each.verdict
            for each in result.comparisons
            if each.model == model
            if not metrics or each.metric in metrics
            if not segments or _segment(each) in segments
        ]
        if "most clearly" in clause:
            assert "worse" in (meant if model == models[0] else _verdicts(result, model)), clause
        elif "nowhere shown to be worse" in clause:
            assert "worse" not in meant, clause
            wins = sum(_verdicts(result, each).count("better") for each in models)
            assert "more" in subject or bool(wins) == (f" {wins} of " in clause), clause
        else:
            opening = re.match("better|worse|no worse|not shown", claim[0])[0]
            verdicts = {"no worse": {"non_inferior", "better"}, "not shown": {"inconclusive"}}
            assert meant, clause
            assert set(meant) <= verdicts.get(opening, {opening}), clause


def _check_failures_lead(result, report):
    failures = _failures(result)
    if not failures:
        return
    worst = [each for each in failures if each.verdict == "worse"] or failures
    first = _named(result, report.sentence)[0]
    assert any(
        it.model == first and (it.segment is None or _segment(it) in report.sentence)
        for it in worst
    ), report.sentence
    failing = {(it.model, it.metric, _segment(it)) for it in failures}
    assert report.tables[0].name in ("verdicts", "comparisons")
    assert report.table(report.tables[0].name)["Model"][0] == first
    places = map(_place, report.table("comparisons").to_dicts())
    assert set(takewhile(failing.__contains__, places)) == failing
    assert next(iter(report.charts)).startswith("differences")
    reds = sum(_reds(it) for name, it in report.charts.items() if name.startswith("differences"))
    losses = [each.metric for each in failures if each.verdict == "worse"]
    assert reds == sum(min(losses.count(metric), 30) for metric in set(losses))


def _reds(chart):
    dots = chart["layer"][-1]
    palette = dots["encoding"]["color"]["scale"]["range"]
    return sum(palette[row["group"]] == RED for row in dots["data"]["values"])


def _check_every_metric_is_drawn(result, report):
    titles = [chart["title"]["text"] for chart in report.charts.values()]
    for metric in result.models[0].scores:
        assert any(it.partition(" [")[0] == f"Scores: {metric}" for it in titles), metric


def _check_choice(result, report):
    """What the sentence says of the best model's rivals is what every row says of them."""
    pairs = [
        it for it in [*result.comparisons, *result.against_best] if it.metric == result.ranked_by
    ]
    beaten = {it.model for it in pairs if (it.baseline, it.verdict) == (result.best, "worse")}
    beaten |= {it.baseline for it in pairs if (it.model, it.verdict) == (result.best, "better")}
    said = " ".join([report.sentence, *report.notes])
    assert _named(result, re.search(r"The model (\S+) predicts", said)[1]) == [result.best]
    doubts = re.findall(r"cannot tell it from ([^;]*?)(?:;|\.(?: |$))", said)
    for unbeaten in [
        *doubts,
        *re.findall(r"(\S+) is enough", said),
        *re.findall(r"^Use \S+", report.advice),
    ]:
        assert not beaten & {*_named(result, unbeaten)}, said
    for listed in doubts:
        unnamed = int((re.findall(r"(\d+) more$", listed) or [0])[0])
        assert len(_named(result, listed)) + unnamed < len(result.models) - len(beaten), said
    for worse in re.findall(r"; ([^;]*) (?:is|are) worse\.", said):
        assert {*_named(result, worse)} <= beaten, said
    assert ("clearly beats the rest" in said) == (0 < len(beaten) == len(result.models) - 1)


def _check_test(result, report):
    said = report.sentence
    assert math.isclose(float(re.search(r"p = (\S+)\)", said)[1]), result.p_value, rel_tol=0.006)
    assert "borderline" in said or ("is rejected" in said) == result.significant
    for group in result.subject.groups[:3] if result.subject else ():
        assert group.name in said
