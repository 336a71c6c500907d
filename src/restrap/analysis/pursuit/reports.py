"""How the pursuit kinds read: first those that rank rows, then those that predict a target."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from restrap.analysis.pursuit.specs import (
    ClusteredRow,
    ClusteringOutput,
    ModelOutput,
    RankedRow,
    ScoreCluster,
)
from restrap.analysis.results import Result
from restrap.analysis.validation.records import ValidatedScore
from restrap.core.aggregates.catalog import METRICS
from restrap.records import Estimate
from restrap.reports import by_name, plots, scores, vega
from restrap.reports.by_name import Named
from restrap.reports.shapes import Cells, Chart, Report, ReportTable, numbered, words
from restrap.reports.text import shown
from restrap.reports.vega import Heading
from restrap.reports.wording import (
    UNDEFINED,
    counted,
    listing,
    number,
    p_value,
    percent,
    with_interval,
)

RowT = TypeVar("RowT", bound=RankedRow)


def report_clustering(result: ClusteringOutput) -> Report:
    rows = by_rank(result.rows)
    weak = any(each.code == "weak_clusters" for each in result.warnings)
    groups = counted(len(result.clusters), "grade" if weak else "cluster")
    sentence = (
        f"The {counted(result.rows_used, 'row')} "
        f"{'show no clear clusters, and ' if weak else ''}are split into {groups} along a score "
        f"that weighs {heaviest(result.direction)} most{leader(result, rows)}."
    )
    tables = [
        ReportTable.of(ranking_title(result, rows), rows, row_cells),
        ReportTable.of("Clusters", result.clusters, _cluster_cells),
    ]
    return Report.of(result, sentence, tables, clustering_charts(result), search_notes(result))


def by_rank(rows: Sequence[RowT]) -> list[RowT]:
    return sorted(rows, key=lambda row: row.rank)


def by_size(direction: Mapping[str, float]) -> list[str]:
    return sorted(direction, key=lambda name: -abs(direction[name]))


def heaviest(direction: Mapping[str, float]) -> str:
    """The two largest weights, unless the second is slight."""
    first, *others = by_size(direction)
    large = [name for name in others[:1] if abs(direction[name]) > abs(direction[first]) / 2]
    return listing([first, *large])


def row_name(row: RankedRow) -> str:
    return f"row {row.id}" if type(row.id) is int else shown(row.id, 60)


def leader(result: Result, rows: Sequence[RankedRow]) -> str:
    """A clause on who ranks first. A result with only some of the rows may not hold them all."""
    first = [row_name(row) for row in rows if row.rank == 1]
    if not first or len(rows) < result.rows_used:
        return ""
    return f"; {listing(first, 3)} {'share the first rank' if first[1:] else 'ranks first'}"


def ranking_title(result: Result, rows: Sequence[RankedRow]) -> str:
    whole = len(rows) == result.rows_used
    return "Ranking" if whole else f"Ranking of the table's first {len(rows):,} rows"


def rank_cells(row: RankedRow) -> Cells:
    return {"Row": words(row.id), "Rank": f"{row.rank:,}", "Score": number(row.score)}


def row_cells(row: ClusteredRow) -> Cells:
    ranks = UNDEFINED if row.rank_low is None else f"{row.rank_low:,} to {row.rank_high:,}"
    return {
        **rank_cells(row),
        "Cluster": str(row.cluster),
        "Rank interval": ranks,
        "Keeps its cluster": percent(row.stability),
    }


def search_notes(result: ClusteringOutput) -> list[str]:
    tested = result.clusters_p_value
    against = "" if tested is None else f" (p = {p_value(tested)}, against noise like this table)"
    return [
        f"The index is {number(result.index)}, reached from {result.starts_at_best:,} of "
        f"{counted(result.starts, 'start')}.",
        f"The silhouette is {result.silhouette:.2f}{against}.",
    ]


def clustering_charts(result: ClusteringOutput) -> dict[str, Chart | None]:
    rows = by_rank(result.rows)
    colours = [(row.cluster - 1) % len(vega.PALETTE) for row in rows]
    neighbours = zip(result.clusters, result.clusters[1:], strict=False)
    heading = Heading("Clusters", "All the scores. Dashed lines part the clusters.")
    cuts = [(upper.low + lower.high) / 2 for upper, lower in neighbours]
    return {
        "weights": weights("Weights", result.direction, result.weights),
        "scores": ranking(result, rows, colours, "Each colour is a cluster."),
        "clusters": plots.histogram(heading, result.histogram, ("Score", "Rows"), bounds=cuts),
    }


def weights(
    title: str, direction: Mapping[str, float], estimates: Sequence[Estimate] = ()
) -> Chart | None:
    ends = {each.name: (each.interval.low, each.interval.high) for each in estimates}
    items = [
        Named(name, direction[name], *ends.get(name, (None, None)), group=int(direction[name] < 0))
        for name in by_size(direction)
    ]
    caption = "What each scaled feature adds to the score, largest first."
    caption += " Lines are bootstrap intervals." if ends else ""
    return by_name.bars(Heading(title, caption), items, "Weight")


def weights_of_each(noun: str, directions: list[dict[str, float]]) -> dict[str, Chart | None]:
    titled = [(f"Weights of {noun} {place}", each) for place, each in enumerate(directions, 1)]
    return numbered("weights", titled, lambda each: weights(*each))


def ranking(
    result: Result, rows: Sequence[RankedRow], colours: Sequence[int], caption: str
) -> Chart | None:
    items = [
        Named(row_name(row), row.score, group=colour)
        for row, colour in zip(rows, colours, strict=True)
    ]
    heading = Heading("Scores", f"{ranking_title(result, rows)}, highest first. {caption}".strip())
    return by_name.intervals(heading, items, "Score", palette=vega.PALETTE)


def _cluster_cells(cluster: ScoreCluster) -> Cells:
    return {
        "Cluster": words(cluster.cluster),
        "Rows": f"{cluster.size:,}",
        "Mean score": number(cluster.mean),
        "Range": f"{number(cluster.low)} to {number(cluster.high)}",
        "Stability": percent(cluster.stability),
    }


def report_model(
    result: ModelOutput,
    model: str,
    rival: str,
    tables: Iterable[ReportTable],
    charts: Mapping[str, Chart | None],
) -> Report:
    """`model` and `rival` are phrases for the fitted model and the plain one."""
    sentence = (
        f"With {model}, the held-out {shown(result.score.name)} for {shown(result.target, 60)} is "
        f"{with_interval(result.score)}"
    )
    if result.comparisons and result.score.value is not None:
        # With a rare class, accuracy can miss what a proper score shows.
        first = result.comparisons[0]
        proper = (
            each
            for each in result.comparisons
            if each.metric in METRICS
            and METRICS[each.metric].reads == "probability"
            and each.verdict != "inconclusive"
        )
        telling = next(proper, first) if first.verdict == "inconclusive" else first
        link = ", which is" if telling is first else f"; by {telling.metric} it is"
        sentence += f"{link} {scores.relation(telling.verdict, rival)}"
    own = [
        ReportTable.of("Held-out scores", list(result.scores.values()), _score_cells),
        ReportTable.of(f"Against {rival}", result.comparisons, scores.comparison_cells),
    ]
    notes = [
        scores.interval_note(result.intervals_for),
        *scores.comparison_notes(result.comparisons),
    ]
    return Report.of(result, f"{sentence}.", [*own, *tables], charts, notes)


def _score_cells(score: ValidatedScore) -> Cells:
    cells = scores.estimate_cells(score, "Score")
    return {"Metric": words(score.name), **cells, "Training": number(score.train)}
