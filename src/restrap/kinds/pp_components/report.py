"""How components read."""

from restrap.analysis.pursuit import reports
from restrap.kinds.pp_components.spec import PpComponentsResult, PursuitComponent
from restrap.reports import by_name, plots
from restrap.reports.by_name import Named
from restrap.reports.plots import Point, Series
from restrap.reports.shapes import Cells, Chart, Report, ReportTable, words
from restrap.reports.vega import Heading
from restrap.reports.wording import number, percent


def report(result: PpComponentsResult) -> Report:
    rows, first = reports.by_rank(result.rows), result.components[0]
    sentence = (
        "The first component holds "
        f"{percent(first.variance_share)} of the spread, and the composite score weighs "
        f"{reports.heaviest(result.direction)} most{reports.leader(result, rows)}."
    )
    components = list(enumerate(result.components, 1))
    tables = [
        ReportTable.of(reports.ranking_title(result, rows), rows, reports.rank_cells),
        ReportTable.of("Components", components, lambda each: _cells(*each)),
    ]
    charts = {
        "weights": reports.weights("Weights in the composite score", result.direction),
        "variance": _variance(components),
        "scores": reports.ranking(result, rows, [0] * len(rows), ""),
        "projection": _projection(result),
    }
    return Report.of(result, sentence, tables, charts)


def _cells(place: int, component: PursuitComponent) -> Cells:
    return {
        "Component": words(place),
        "Weighs most": words(reports.heaviest(component.direction)),
        "Variance": number(component.variance),
        "Share": percent(component.variance_share),
    }


def _variance(components: list[tuple[int, PursuitComponent]]) -> Chart | None:
    items = [Named(f"Component {place}", each.variance_share) for place, each in components]
    heading = Heading("Spread by component", "How much of the total each direction holds.")
    return by_name.bars(heading, items, "Share of the spread", shares=True)


def _projection(result: PpComponentsResult) -> Chart | None:
    points = [Point(*row.coordinates[:2]) for row in result.rows if row.coordinates[1:]]
    heading = Heading("Projection", "The rows, along the first two components.")
    heading = heading.of_first(len(result.rows), result.rows_used)
    return plots.scatter(heading, [Series("Rows", points)], ("Component 1", "Component 2"))
