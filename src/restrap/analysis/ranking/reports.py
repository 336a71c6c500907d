"""How a ranking reads: who leads, who could, and who beats whom."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from restrap.analysis.ranking.specs import LEADERS, RankedModel, RankingResult
from restrap.reports import by_name, scores, vega, wording
from restrap.reports.by_name import Named
from restrap.reports.shapes import Cells, Chart, Report, ReportTable, numbered, words
from restrap.reports.text import shown
from restrap.reports.vega import Heading

ModelT = TypeVar("ModelT", bound=RankedModel)
Models = Sequence[RankedModel]

_OUTCOMES = {"Beats it": "#1f8f74", "Cannot tell": "#dfe3e9", "Loses to it": "#c2415d"}


def ranking_report(
    result: RankingResult,
    models: Sequence[ModelT],
    own_cells: Callable[[ModelT], Cells],
    notes: Iterable[str],
    tables: Iterable[ReportTable] = (),
    *,
    higher: bool = True,
) -> Report:
    segments = list(scores.grouped(models, lambda it: scores.segment_name(it.segment)).values())
    # Among many models, the table's first is no baseline that a reader has asked about.
    asked = result.baseline is not None or result.gate is not None or len(segments[0]) == 2
    compared = result.comparisons if asked else []
    first = [each for each in compared if each.metric == _metric(models)]
    names = [scores.in_segment(each.model, each.segment) for each in first]
    said = _sentence(segments[0]) if len(segments) == 1 else _by_segment(result, segments)
    return Report.of(
        result,
        scores.gate_sentence(result.gate) + said,
        [
            scores.failures_table(result.gate),
            ReportTable.of("Leaders", segments if segments[1:] else [], _leader_cells),
            ReportTable.of("Ranking", models, lambda each: {**_cells(each), **own_cells(each)}),
            ReportTable.of(
                f"Against {shown(result.comparisons[0].baseline, 60)}",
                compared,
                scores.comparison_cells,
            ),
            *tables,
        ],
        {
            **numbered("scores", segments, lambda each: _scores(each, higher=higher)),
            **numbered("pairs", segments, _who_beats_whom),
            **numbered("ranks", segments, _ranks),
            "differences": scores.differences(first, names, first[0].margin, higher=higher)
            if first
            else None,
        },
        [*notes, scores.rank_note(models), *scores.comparison_notes(compared)],
    )


def _metric(models: Models) -> str:
    return next(iter(models[0].scores))


def _sentence(models: Models) -> str:
    leader, metric = models[0], _metric(models)
    said = (
        f"Of {len(models):,} models, {shown(leader.name, 60)} ranks first, with a {metric} of "
        f"{wording.with_interval(leader.scores[metric])}"
    )
    tied = [each for each in models[1:] if each.tied_for_best]
    rivals = [shown(each.name, 40) for each in tied if each.rank]
    if rivals:
        said += f", but {wording.listing(rivals, 3)} could be the best"
    if unplaced := [shown(each.name, 40) for each in tied if not each.rank]:
        return f"{said}. These data cannot place {wording.listing(unplaced, 3)}."
    if rivals:
        return f"{said}."
    if leader.rank_high == 1:
        return f"{said}, and clearly beats the rest."
    return f"{said}, and the rest are ruled out as the best."


def _by_segment(result: RankingResult, segments: Sequence[Models]) -> str:
    firsts = (each.name for models in segments for each in models if each.rank == 1)
    leads = sorted(scores.grouped(firsts, str).values(), key=len, reverse=True)
    if not leads:
        return "No segment could be ranked; the warnings say why."
    return (
        f"In {len(leads[0]):,} of {len(segments):,} segments, {shown(leads[0][0], 60)} ranks "
        f"first. Of {len(segments[0]):,} models, {len(result.tied_for_best):,} could be the best "
        "somewhere."
    )


def _leader_cells(models: Models) -> Cells:
    return {
        "Segment": words(scores.segment_name(models[0].segment)),
        "First": words(wording.listing([each.name for each in models if each.rank == 1], 2)),
        "Tied for best": words(wording.listing([it.name for it in models if it.tied_for_best], 3)),
    }


def _cells(model: RankedModel) -> Cells:
    (metric, first), *others = model.scores.items()
    ranks = dict(scores.rank_cells(model))
    return {
        "Segment": words(scores.segment_name(model.segment)),
        "Rank": ranks.pop("Rank", wording.UNDEFINED),
        "Model": words(model.name),
        metric: wording.value(first),
        f"{wording.level(first.interval)} interval": wording.ends(first.interval),
        **ranks,
        **{name: wording.value(each) for name, each in others},
    }


def _heading(title: str, caption: str, models: Models) -> Heading:
    return Heading(scores.in_segment(title, models[0].segment), caption)


def _scores(models: Models, *, higher: bool) -> Chart | None:
    metric = _metric(models)
    items = [
        Named.of(it.name, it.scores[metric], group=1 if it.tied_for_best else 0) for it in models
    ]
    caption = (
        "Orange models could be the best. Two intervals can overlap even when the paired "
        "difference is clear."
    )
    axis = scores.metric_axis(metric, higher=higher)
    return by_name.intervals(_heading("Scores", caption, models), items, axis)


def _ranks(models: Models) -> Chart | None:
    items = [
        Named(
            each.name,
            each.rank,
            each.rank_low,
            each.rank_high,
            group=1 if each.tied_for_best else 0,
        )
        for each in models
    ]
    caption = "The ranks that each model could truly have. The ranges hold for all at once."
    return by_name.intervals(_heading("Ranks", caption, models), items, "Rank", whole=True)


def _who_beats_whom(models: Models) -> Chart | None:
    """A grid with a row for each leader, and a column for each of them again, by its place."""
    leaders = models[:LEADERS]
    keys = vega.keys(f"{place}. {each.name}" for place, each in enumerate(leaders, 1))
    wins, unknown, losses = outcomes = vega.keys(_OUTCOMES)
    cells = [
        {
            "name": key,
            "rival": place,
            "series": wins if it.name in own.beats else losses if own.name in it.beats else unknown,
        }
        for key, own in zip(keys, leaders, strict=True)
        for place, it in enumerate(leaders, 1)
        if it is not own
    ]
    x = {
        "field": "rival",
        "type": "ordinal",
        "axis": {"title": None, "orient": "top", "labelAngle": 0, "labelOverlap": "parity"},
    }
    grid = vega.layer(
        cells,
        {"type": "rect", "stroke": "white", "strokeWidth": 1},
        x=x,
        y=vega.categories(keys, grid=False),
        color=vega.colours(outcomes, list(_OUTCOMES.values()), columns=3),
    )
    caption = "How the model in each row does against the one with each column's number."
    heading = _heading("Who beats whom", caption, models).of_first(len(leaders), len(models))
    return vega.chart(heading, [grid], len(leaders) * (18 if len(leaders) > 10 else 30))
