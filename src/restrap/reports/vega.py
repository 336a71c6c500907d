"""What every Vega-Lite spec here shares.

Users' text goes only into data and the chart's own title. Vega-Lite reads dots and brackets in a
field's name as a path, and compiles an axis's title into an expression.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from textwrap import wrap
from typing import Any

from restrap.reports import text
from restrap.reports.shapes import Chart

Json = dict[str, Any]

INK, BLUE, PALE, ORANGE, GREY = "#1c2530", "#2f62c4", "#b9cbee", "#d1661a", "#8b95a3"
GREEN, RED = "#1f8f74", "#c2415d"
PALETTE = [BLUE, ORANGE, GREEN, "#9457b8", RED, "#a08a12", "#3aa3c9", "#6b7280"]
WIDTH, HEIGHT = 560, 220
DASHED = {"type": "rule", "color": GREY, "strokeDash": [4, 3]}

_MUTED, _LINE = "#566170", "#e7eaee"
_LABEL = "labels[datum.value]"
# Vega's own format takes its digits from the step between ticks, which a lone value lacks.
_TICKS = ",.12~g"
_SMALLEST, _LARGEST = 1e-290, 1e300
_TEXT = {"labelColor": _MUTED, "labelFontSize": 12, "labelLimit": 0}
_CONFIG = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "legend": {**_TEXT, "orient": "bottom", "title": None, "columnPadding": 16},
    "title": {
        "anchor": "start",
        "color": INK,
        "fontSize": 15,
        "offset": 12,
        "subtitleColor": _MUTED,
        "subtitleFontSize": 12,
        "subtitlePadding": 6,
    },
    "axis": {
        **_TEXT,
        "domain": False,
        "gridColor": _LINE,
        "labelPadding": 8,
        "labelSeparation": 6,
        "ticks": False,
        "titleColor": _MUTED,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 10,
    },
}


@dataclass(frozen=True)
class Heading:
    title: str
    caption: str
    """How to read the chart."""

    def of_first(self, drawn: int, total: int) -> "Heading":
        more = f" The first {drawn:,} of {total:,} are drawn." if drawn < total else ""
        return Heading(self.title, self.caption + more)


def chart(heading: Heading, layers: Sequence[Json], height: int = HEIGHT) -> Chart | None:
    unsized = {
        "$schema": "https://vega.github.io/schema/vega-lite/v6.json",
        "title": {"text": heading.title},
        "description": heading.caption,
        "height": height,
        "autosize": {"type": "fit-x", "contains": "padding"},
        "layer": [each for each in layers if each["data"]["values"]],
        "config": _CONFIG,
    }
    return resized(unsized, WIDTH) if unsized["layer"] else None


def resized(chart: Chart, width: int, *, titled: bool = True) -> Chart:
    """The chart at this width. Vega wraps no text, so the caption and labels are fitted here."""
    names = _labels(chart, "axis", width // 14)
    legend = _labels(chart, "legend", (width - 100) // 7)
    params = [{"name": "labels", "value": names | legend}, {"name": "pixels", "value": width}]
    # Vega measures in Arial. A viewer that lacks it may draw each letter a pixel wider.
    spare = max((text.width(line) for lines in names.values() for line in lines), default=0)
    padding = {"left": 4 + spare, "right": 12, "top": 6, "bottom": 4}
    title = chart["title"] | {"subtitle": wrap(chart["description"], int((width - spare) / 6.6))}
    sized = chart | {"title": title, "width": width, "params": params, "padding": padding}
    return {name: part for name, part in sized.items() if titled or name != "title"}


def layer(rows: Iterable[Json], mark: Json, **encoding: Json) -> Json:
    """One mark. Rows with a null in a field that it draws are left out."""
    fields = [channel["field"] for channel in encoding.values() if "field" in channel]
    drawn = ({field: _drawable(row[field]) for field in fields} for row in rows)
    values = [row for row in drawn if None not in row.values()]
    return {"data": {"values": values}, "mark": mark, "encoding": encoding}


def quantity(field: str, title: str | None, scale: Json | None = None, **axis: object) -> Json:
    return {
        "field": field,
        "type": "quantitative",
        "scale": {"zero": False} | (scale or {}),
        "axis": {"title": title, "tickCount": 5, "labelOverlap": "greedy", "format": _TICKS} | axis,
    }


def keys(labels: Iterable[object]) -> list[str]:
    """Labels made distinct by a prefix that is never drawn, since equal ones would be merged.

    Each label may be a tuple of parts, such as a model and its segment.
    """
    parts = _shortened(list(map(_parts, labels)), 120)
    return [f"{place}:" + "\n".join(each) for place, each in enumerate(parts)]


def categories(keys: Sequence[str], *, grid: bool) -> Json:
    axis: Json = {"title": None, "labelExpr": _LABEL, "labelColor": INK, "grid": grid}
    # Vega centres only a label's first line.
    axis |= {"labelLineHeight": 13, "labelOffset": {"expr": f"-6.5 * ({_LABEL}.length - 1)"}}
    return {"field": "name", "type": "nominal", "scale": {"domain": list(keys)}, "axis": axis}


def colours(keys: Sequence[str], palette: Sequence[str] = PALETTE, **legend: object) -> Json:
    entry = 7 * max(map(text.width, keys)) + 20
    columns = {"expr": f"clamp(floor((pixels - 70) / {entry}), 1, 4)"}
    return {
        "field": "series",
        "type": "nominal",
        "scale": {"domain": list(keys), "range": list(palette)},
        "legend": {"labelExpr": _LABEL, "columns": columns, "symbolOpacity": 1, **legend},
    }


def fitting_scale(values: Iterable[float | None]) -> Json:
    """The scale for these values: logarithmic if one huge value would flatten the rest."""
    known = [value for value in values if value is not None]
    wide = known and min(known) > 0 and max(known) > 200 * min(known)
    return {"type": "log"} if wide else {}


def _parts(label: object) -> tuple[object, ...]:
    return label if isinstance(label, tuple) else (label,)


def _labels(chart: Chart, guide: str, most: int) -> dict[str, list[str]]:
    """The lines to draw for each key. Vega's own `labelLimit` would cut off what differs."""
    channels = (channel for each in chart["layer"] for channel in each["encoding"].values())
    for channel in channels:
        if (channel.get(guide) or {}).get("labelExpr") == _LABEL:
            keys = channel["scale"]["domain"]
            return dict(zip(keys, _fitted(keys, most), strict=True))
    return {}


def _fitted(keys: Sequence[str], most: int) -> list[list[str]]:
    """A label's parts share a line if they all can, and otherwise have one each."""
    labels = [key.partition(":")[2].split("\n") for key in keys]
    lines = [" · ".join(parts) for parts in labels]
    if all(text.width(line) <= most for line in lines):
        return [[line] for line in lines]
    lead = max(text.width(parts[0]) for parts in labels) + len(" · ")
    if lead <= most // 3:  # A number needs no line of its own.
        return [[" · ".join(parts)] for parts in _shortened(labels, most - lead)]
    return [list(parts) for parts in _shortened(labels, most)]


def _shortened(labels: Sequence[Sequence[object]], most: int) -> Iterator[tuple[str, ...]]:
    return zip(*(text.distinct(part, most) for part in zip(*labels, strict=True)), strict=True)


def _drawable(value: object) -> object:
    """The value, unless it is near the limits of a double, where Vega cannot place ticks."""
    if not isinstance(value, float) or _SMALLEST <= abs(value) <= _LARGEST:
        return value
    return 0.0 if abs(value) < _SMALLEST else None
