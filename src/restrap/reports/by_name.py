"""Charts with a row for each name: points with intervals, and bars."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from restrap.records import Estimate
from restrap.reports import vega
from restrap.reports.shapes import Chart
from restrap.reports.vega import Heading, Json, layer, quantity

MOST_NAMES = 30


@dataclass(frozen=True)
class Named:
    """One row of a chart: a name, its value, and any interval."""

    name: object
    """Its label, or a tuple of the label's parts, such as a model and its segment."""
    value: float | None
    low: float | None = None
    high: float | None = None
    beside: float | None = None
    """A second value to mark, such as a training score."""
    group: int = 0
    """Which of the chart's colours it has."""

    @classmethod
    def of(
        cls, name: object, estimate: Estimate, beside: float | None = None, group: int = 0
    ) -> Self:
        interval = estimate.interval
        return cls(name, estimate.value, interval.low, interval.high, beside, group)


def intervals(
    heading: Heading,
    items: Sequence[Named],
    axis: str,
    *,
    references: Sequence[float] = (),
    palette: Sequence[str] = (vega.BLUE, vega.ORANGE),
    whole: bool = False,
) -> Chart | None:
    """A dot on a line for each item, with a dashed line across at each reference.

    With `whole`, the axis has only whole numbers.
    """
    rows, y = _rows(items, grid=all(item.low is None for item in items))
    numbers = [row[field] for row in rows for field in ("value", "low", "high", "beside")]
    scale = vega.fitting_scale([*numbers, *references]) | {"padding": 10, "nice": False}
    ticks = {"tickMinStep": 1, "format": "d"} if whole else {}
    x = _across(axis, scale, **ticks)
    colour = _group_colours(palette)
    span = {"type": "rule", "strokeWidth": 2.5, "strokeCap": "round", "opacity": 0.55}
    layers = [
        layer(({"value": at} for at in references), vega.DASHED, x=x["value"]),
        layer(rows, span, x=x["low"], x2={"field": "high"}, y=y, color=colour),
        layer(rows, _DIAMOND, x=x["beside"], y=y),
        layer(rows, {"type": "circle", "size": 90, "opacity": 1}, x=x["value"], y=y, color=colour),
    ]
    return _chart(heading, items, layers)


def bars(
    heading: Heading,
    items: Sequence[Named],
    axis: str,
    *,
    shares: bool = False,
    palette: Sequence[str] = (vega.BLUE, vega.ORANGE),
) -> Chart | None:
    """A bar from 0 for each item, with its interval if it has one."""
    rows, y = _rows(items, grid=False)
    scale: Json = {"domain": [0, 1]} if shares else {"zero": True}
    format = {"format": "%"} if shares else {}
    x = _across(axis, scale, **format)
    opacity = 0.85 if all(item.low is None for item in items) else 0.4
    bar = {"type": "bar", "size": 14, "cornerRadius": 2, "opacity": opacity}
    layers = [
        layer(rows, bar, x=x["value"], y=y, color=_group_colours(palette)),
        layer(rows, {"type": "rule", "color": vega.INK}, x=x["low"], x2={"field": "high"}, y=y),
        layer(rows, _DIAMOND, x=x["beside"], y=y),
    ]
    return _chart(heading, items, layers)


_DIAMOND = {"type": "point", "shape": "diamond", "size": 80, "color": vega.INK, "strokeWidth": 1.2}


def _across(title: str, scale: Json, **axis: object) -> dict[str, Json]:
    # Long names leave a narrow plot, from whose middle the axis's title would run off the edge.
    fields = ("value", "low", "beside")
    return {field: quantity(field, title, scale, titleAnchor="end", **axis) for field in fields}


def _rows(items: Sequence[Named], *, grid: bool) -> tuple[list[Json], Json]:
    drawn = items[:MOST_NAMES]
    keys = vega.keys(item.name for item in drawn)
    rows = [vars(item) | {"name": key} for item, key in zip(drawn, keys, strict=True)]
    return rows, vega.categories(keys, grid=grid)


def _group_colours(palette: Sequence[str]) -> Json:
    scale = {"domain": list(range(len(palette))), "range": list(palette)}
    return {"field": "group", "type": "nominal", "scale": scale, "legend": None}


def _chart(heading: Heading, items: Sequence[Named], layers: list[Json]) -> Chart | None:
    drawn = items[:MOST_NAMES]
    if all(item.value is None for item in drawn):
        return None
    step = 36 if len(drawn) <= 6 else 32 if isinstance(drawn[0].name, tuple) else 24
    return vega.chart(heading.of_first(len(drawn), len(items)), layers, max(step * len(drawn), 60))
