"""How scored predictions read."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from restrap.kinds.score_predictions.spec import (
    PredictionComparison,
    ScoredModel,
    ScorePredictionsResult,
)
from restrap.records import Estimate
from restrap.reports import by_name, plots, scores, wording
from restrap.reports.by_name import Named
from restrap.reports.plots import Point, Series
from restrap.reports.shapes import Cells, Chart, Report, ReportTable, numbered, words
from restrap.reports.text import shown
from restrap.reports.vega import Heading

_TALLIES = {
    "worse": "worse",
    "better": "better",
    "non_inferior": "no worse within the margin",
    "inconclusive": "inconclusive",
}
_CURVES = {
    "roc": (
        "ROC curves",
        "The dashed line is chance.",
        ("False positive rate", "True positive rate"),
    ),
    "precision_recall": (
        "Precision–recall curves",
        "Each point is the best precision with that recall or more.",
        ("Recall", "Precision"),
    ),
    "reliability": (
        "Reliability",
        "A calibrated model follows the dashed line.",
        ("Mean probability", "Share positive"),
    ),
}


def report(result: ScorePredictionsResult) -> Report:
    compared = result.comparisons
    every = [(model, *score) for model in result.models for score in model.scores.items()]
    estimates = [estimate for *_, estimate in every]
    metrics = list(dict.fromkeys(metric for _, metric, _ in every))
    by_metric = list(scores.grouped(compared, lambda each: each.metric).values())
    baseline = shown(compared[0].baseline, 60) if compared else ""
    several = len({model.name for model in result.models}) > 2
    said = _verdicts(compared) if compared else f"{scores.estimates_sentence(estimates)}."
    return Report.of(
        result,
        scores.gate_sentence(result.gate) + said,
        [
            scores.failures_table(result.gate),
            ReportTable.of(f"Against {baseline}", compared, _comparison_cells),
            ReportTable.of(
                "Scores",
                every,
                lambda it: _score_cells(*it, ranked=several and it[1] == metrics[0]),
            ),
        ],
        numbered("differences", by_metric, partial(_differences, result))
        | numbered("scores", metrics, partial(_scores, result))
        | {kind: _curves(result, kind) for kind in _CURVES},
        [
            f"{wording.counted(result.resamples, 'resample')}.",
            *scores.comparison_notes(compared),
            scores.rank_note(result.models),
        ],
    )


def _verdicts(compared: Sequence[PredictionComparison]) -> str:
    first = compared[0]
    model, baseline = shown(first.model, 60), shown(first.baseline, 60)
    if len(compared) == 1:
        return (
            f"On {shown(first.metric)}, {scores.in_segment(model, first.segment)} is "
            f"{scores.relation(first.verdict, baseline)}: the difference is "
            f"{wording.with_interval(first.difference)}."
        )
    if all(each.model == first.model and each.segment is None for each in compared):
        found = scores.grouped(compared, lambda each: each.verdict)
        clauses = (
            f"{wording.listing([shown(each.metric) for each in found[verdict]])}, "
            f"{model} is {scores.relation(verdict, baseline)}"
            for verdict in _TALLIES
            if verdict in found
        )
        return f"On {'; on '.join(clauses)}."
    tally = Counter[str](each.verdict for each in compared)
    parts = [
        f"{tally[verdict]:,} {'is' if tally[verdict] == 1 else 'are'} {said}"
        for verdict, said in _TALLIES.items()
        if tally[verdict]
    ]
    return f"Of {len(compared):,} comparisons with {baseline}, {wording.listing(parts)}."


def _comparison_cells(each: PredictionComparison) -> Cells:
    return {
        **scores.comparison_cells(each),
        "Detectable": wording.number(each.detectable_difference),
    }


def _score_cells(model: ScoredModel, metric: str, score: Estimate, *, ranked: bool) -> Cells:
    return {
        "Segment": words(scores.segment_name(model.segment)),
        "Model": words(model.name),
        "Metric": words(metric),
        **scores.estimate_cells(score, "Score"),
        **(scores.rank_cells(model) if ranked else {}),
    }


def _differences(
    result: ScorePredictionsResult, compared: Sequence[PredictionComparison]
) -> Chart | None:
    names, first = [scores.in_segment(each.model, each.segment) for each in compared], compared[0]
    return scores.differences(compared, names, first.margin, higher=result.higher(first.metric))


def _scores(result: ScorePredictionsResult, metric: str) -> Chart | None:
    items = [
        Named.of(scores.in_segment(each.name, each.segment), each.scores[metric])
        for each in result.models
        if metric in each.scores
    ]
    caption = "Two intervals can overlap even when the paired difference is clear."
    heading = Heading(f"Scores: {shown(metric)}", caption)
    axis = scores.metric_axis(metric, higher=result.higher(metric))
    return by_name.intervals(heading, items, axis)


def _curves(result: ScorePredictionsResult, kind: str) -> Chart | None:
    series = [
        Series(
            scores.in_segment(each.model, each.segment),
            [Point(it.x, it.y, it.low, it.high) for it in each.points],
        )
        for each in result.curves
        if each.kind == kind
    ]
    title, caption, axes = _CURVES[kind]
    heading = Heading(title, f"{caption} A band holds at each point, not along the whole curve.")
    return plots.lines(heading, series, axes, diagonal=kind != "precision_recall")
