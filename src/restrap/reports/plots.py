"""Charts on two numeric axes: histograms, lines and scatter plots."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from restrap.records import Histogram
from restrap.reports import vega
from restrap.reports.shapes import Chart
from restrap.reports.vega import Heading, Json, layer, quantity


class Point(NamedTuple):
    x: float | None
    y: float | None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Series:
    name: object
    points: Sequence[Point]


def histogram(
    heading: Heading,
    counted: Histogram,
    axes: tuple[str, str],
    *,
    mark: float | None = None,
    bounds: Sequence[float | None] = (),
) -> Chart | None:
    """The bins, with a solid line at `mark` and a dashed one at each bound."""
    if not counted.counts:
        return None
    bins = [
        {"x": low, "end": high, "count": count}
        for (low, high), count in zip(pairwise(counted.edges), counted.counts, strict=True)
        if count
    ]
    x = quantity("x", axes[0], {"padding": 10, "nice": False}, grid=False)
    y = quantity("count", axes[1], {"zero": True}, tickCount=min(5, max(counted.counts)))
    bar = {"type": "rect", "fill": vega.PALE, **_outline(counted.edges, mark)}
    dashed = {"type": "rule", "color": vega.BLUE, "strokeWidth": 1.5, "strokeDash": [5, 4]}
    layers = [
        layer(bins, bar, x=x, x2={"field": "end"}, y=y, y2={"datum": 0}),
        layer(({"x": bound} for bound in bounds), dashed, x=x),
        layer([{"x": mark}], {"type": "rule", "color": vega.ORANGE, "strokeWidth": 2.5}, x=x),
    ]
    return vega.chart(heading, layers)


def lines(
    heading: Heading,
    series: Sequence[Series],
    axes: tuple[str, str],
    *,
    palette: Sequence[str] = vega.PALETTE,
    diagonal: bool = False,
    legend: bool = True,
) -> Chart | None:
    """A line for each series, in a band where its points have intervals."""
    rows, colour = _rows(series, palette)
    if not rows:
        return None
    colour |= {} if legend else {"legend": None}
    x = _across([row["x"] for row in rows], axes[0])
    scale = vega.fitting_scale(row[field] for row in rows for field in ("y", "low", "high"))
    y, low = (quantity(field, axes[1], scale) for field in ("y", "low"))
    band = {"type": "area", "opacity": 0.12}
    dotted = rows if len(rows) <= 15 * len(series) else []
    layers = [
        _diagonal(rows if diagonal else [], x, y),
        layer(rows, band, x=x, y=low, y2={"field": "high"}, color=colour),
        layer(rows, {"type": "line", "strokeWidth": 2}, x=x, y=y, color=colour),
        layer(dotted, {"type": "circle", "size": 40, "opacity": 1}, x=x, y=y, color=colour),
    ]
    return vega.chart(heading.of_first(min(len(series), len(palette)), len(series)), layers)


def scatter(
    heading: Heading,
    series: Sequence[Series],
    axes: tuple[str, str],
    *,
    diagonal: bool = False,
    level: float | None = None,
) -> Chart | None:
    """A dot for each point, with a dashed line across at `level`."""
    rows, colour = _rows(series, vega.PALETTE)
    if not rows:
        return None
    scale = {"padding": 12, "nice": False}
    x, y = quantity("x", axes[0], scale), quantity("y", axes[1], scale)
    dot = {"type": "circle", "size": 60 if len(rows) < 200 else 22, "opacity": 0.75}
    layers = [
        _diagonal(rows if diagonal else [], x, y),
        layer([{"y": level}], vega.DASHED, y=y),
        layer(rows, dot, x=x, y=y, color=colour),
    ]
    drawn = min(len(series), len(vega.PALETTE))
    return vega.chart(heading.of_first(drawn, len(series)), layers, 260)


def _diagonal(rows: Sequence[Json], x: Json, y: Json) -> Json:
    across = sorted(row["x"] for row in rows)
    ends = [{"x": end, "y": end} for end in across[:1] + across[-1:]]
    return layer(ends, vega.DASHED | {"type": "line"}, x=x, y=y)


def _outline(edges: Sequence[float], mark: float | None) -> Json:
    """White between bins, unless they are too thin: a lone bin has no width at all."""
    span = edges[-1] - edges[0]
    if len(edges) == 2:
        return {"stroke": vega.PALE, "strokeWidth": 16}
    squeezed = mark is not None and not edges[0] - span <= mark <= edges[-1] + span
    return {"stroke": vega.PALE if squeezed else "white", "strokeWidth": 0.75}


def _rows(series: Sequence[Series], palette: Sequence[str]) -> tuple[list[Json], Json]:
    """The defined points of as many series as there are colours."""
    keys = vega.keys(each.name for each in series[: len(palette)])
    rows = [
        point._asdict() | {"series": key}
        for key, each in zip(keys, series, strict=False)
        for point in each.points
        if point.x is not None and point.y is not None
    ]
    if not rows:
        return [], {}
    colour = vega.colours(keys, palette, symbolType="circle")
    return rows, colour if keys[1:] else colour | {"legend": None}


def _across(values: Sequence[float], title: str) -> Json:
    steps = sorted(set(values))
    counts = steps[-1] - steps[0] <= 10 and all(step == round(step) for step in steps)
    ticks = {"values": steps, "format": "d"} if counts else {}
    scale = vega.fitting_scale(values) | {"padding": 10, "nice": False}
    return quantity("x", title, scale, grid=False, **ticks)
