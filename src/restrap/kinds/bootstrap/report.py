"""How a bootstrap reads."""

from collections.abc import Sequence
from itertools import zip_longest

from restrap.kinds.bootstrap.spec import BootstrapEstimate, BootstrapResult
from restrap.reports import by_name, estimates, plots, scores, vega
from restrap.reports.by_name import Named
from restrap.reports.plots import Point, Series
from restrap.reports.shapes import Cells, Chart, Report, ReportTable, numbered, words
from restrap.reports.text import shown
from restrap.reports.vega import Heading
from restrap.reports.wording import counted, level, number

Estimates = Sequence[BootstrapEstimate]

# Up to this many estimates keep the result's order.
_FEW = 20
# As many as the statistics that a spec may name. Only the terms of `coef` can make more.
_MOST_SERIES = 100


def report(result: BootstrapResult) -> Report:
    series = _over_segments(result.estimates)
    listed = result.estimates
    title = "Estimates"
    if series and len(listed) > _FEW:
        turns = zip_longest(*map(_from_the_ends, series))
        listed = [each for turn in turns for each in turn if each is not None]
        title = "Estimates, the highest and lowest first"
    families = series or scores.grouped(listed, lambda each: each.statistic).values()
    drawn, left_out = estimates.to_draw(listed)
    charts = {
        **numbered(
            "estimates", [each for each in families if each[1:]], _side_by_side, _MOST_SERIES
        ),
        **numbered("distribution", drawn, _distribution, None),
        **numbered("convergence", drawn, _convergence, None),
    }
    said = _range_sentence(series[0]) if series else ""
    return Report.of(
        result,
        f"{said or estimates.sentence(listed)}.",
        [ReportTable.of(title, listed, _cells, name="estimates")],
        charts,
        [f"{counted(result.resamples, 'resample')}.", left_out],
    )


def _subject(estimate: BootstrapEstimate) -> str:
    """Its name, without its segment."""
    return estimate.name.removesuffix(f" [{scores.segment_name(estimate.segment)}]")


def _over_segments(found: Estimates) -> list[Estimates]:
    """For each statistic or term, its estimate in every segment."""
    return list(scores.grouped((each for each in found if each.segment), _subject).values())


def _from_the_ends(series: Estimates) -> Estimates:
    """The highest, the lowest, the second highest and so on; and then those that are undefined."""
    rising = sorted((it for it in series if it.value is not None), key=lambda it: it.value or 0)
    turns = [each for pair in zip(reversed(rising), rising, strict=True) for each in pair]
    return [*turns[: len(rising)], *(each for each in series if each.value is None)]


def _range_sentence(series: Estimates) -> str:
    by_segment = [(each.segment, each) for each in series]
    return estimates.range_sentence(_subject(series[0]), by_segment)


def _cells(estimate: BootstrapEstimate) -> Cells:
    return {
        "Statistic": words(estimate.name),
        **scores.estimate_cells(estimate),
        "Bias": number(estimate.bias),
        "Method": words(estimate.interval.method),
    }


def _side_by_side(family: Estimates) -> Chart | None:
    """A statistic over the segments, or else its terms."""
    first = family[0]
    subject = _subject(first) if first.segment else first.statistic
    caption = f"{shown(subject)}, with {level(first.interval)} intervals."
    if first.segment and len(family) > by_name.MOST_NAMES:
        ends = set(map(id, _from_the_ends(family)[: by_name.MOST_NAMES]))
        caption += f" The {len(ends)} highest and lowest of {len(family):,} are drawn."
        family = [each for each in family if id(each) in ends]
    items = [Named.of(each.name.removeprefix(subject).strip(" []."), each) for each in family]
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
