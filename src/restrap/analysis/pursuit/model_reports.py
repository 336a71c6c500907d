"""How the kinds that predict a target read."""

from collections.abc import Iterable, Mapping

from restrap.analysis.pursuit.model_specs import ModelOutput
from restrap.analysis.validation.records import ValidatedScore
from restrap.core.aggregates.catalog import metric_named
from restrap.reports import scores
from restrap.reports.shapes import Cells, Chart, Report, ReportTable, words
from restrap.reports.text import shown
from restrap.reports.wording import number, with_interval


def report_model(
    result: ModelOutput,
    model: str,
    rival: str,
    tables: Iterable[ReportTable],
    charts: Mapping[str, Chart | None],
) -> Report:
    """`model` and `rival` are phrases for the fitted model and the plain one."""
    sentence = (
        f"With {model}, the held-out {result.score.name} for {shown(result.target, 60)} is "
        f"{with_interval(result.score)}"
    )
    if result.comparisons and result.score.value is not None:
        # With a rare class, accuracy can miss what a proper score shows.
        first = result.comparisons[0]
        proper = (
            each
            for each in result.comparisons
            if metric_named(each.metric).reads == "probability" and each.verdict != "inconclusive"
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
