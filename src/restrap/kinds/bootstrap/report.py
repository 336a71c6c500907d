"""How a bootstrap reads."""

from collections.abc import Sequence

from restrap.kinds.bootstrap.spec import BootstrapEstimate, BootstrapResult
from restrap.reports import by_name, plots, scores, vega
from restrap.reports.by_name import Named
from restrap.reports.plots import Point, Series
from restrap.reports.shapes import Cells, Chart, Report, ReportTable, numbered, words
from restrap.reports.text import shown
from restrap.reports.vega import Heading
from restrap.reports.wording import counted, level, number


def report(result: BootstrapResult) -> Report:
    estimates = result.estimates
    families = scores.grouped(estimates, lambda each: each.statistic).values()
    charts = {
        **numbered("estimates", [each for each in families if each[1:]], _side_by_side),
        **numbered("distribution", estimates, _distribution),
        **numbered("convergence", estimates, _convergence),
    }
    return Report.of(
        result,
        f"{scores.estimates_sentence(estimates)}.",
        [ReportTable.of("Estimates", estimates, _cells)],
        charts,
        [f"{counted(result.resamples, 'resample')}."],
    )


def _cells(estimate: BootstrapEstimate) -> Cells:
    return {
        "Statistic": words(estimate.name),
        **scores.estimate_cells(estimate),
        "Bias": number(estimate.bias),
        "Method": words(estimate.interval.method),
    }


def _side_by_side(family: Sequence[BootstrapEstimate]) -> Chart | None:
    statistic = family[0].statistic
    caption = f"{shown(statistic)}, with {level(family[0].interval)} intervals."
    items = [Named.of(each.name.removeprefix(statistic).strip(" []."), each) for each in family]
    return by_name.intervals(Heading("Estimates side by side", caption), items, "Estimate")


def _distribution(estimate: BootstrapEstimate) -> Chart | None:
    interval = estimate.interval
    caption = (
        f"{shown(estimate.name)} in each resample. The solid line is the estimate, and the "
        f"dashed lines are its {level(interval)} interval."
    )
    return plots.histogram(
        Heading("Bootstrap distribution", caption),
        estimate.histogram,
        ("Value", "Resamples"),
        mark=estimate.value,
        bounds=[interval.low, interval.high],
    )


def _convergence(estimate: BootstrapEstimate) -> Chart | None:
    steps = estimate.convergence
    series = [
        Series("Upper end", [Point(each.resamples, each.high) for each in steps]),
        Series("Estimate", [Point(each.resamples, estimate.value) for each in steps]),
        Series("Lower end", [Point(each.resamples, each.low) for each in steps]),
    ]
    caption = (
        f"The interval for {shown(estimate.name)}, as resamples were added. Flat lines mean "
        "that there were enough."
    )
    palette = [vega.BLUE, vega.ORANGE, vega.PALETTE[6]]
    heading = Heading("Convergence", caption)
    return plots.lines(heading, series, ("Resamples", "Value"), palette=palette)
