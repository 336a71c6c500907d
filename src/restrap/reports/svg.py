"""Draws a chart."""

from textwrap import wrap

import vl_convert

from restrap.reports.shapes import Chart


def svg_of(chart: Chart) -> str:
    """The renderer is built into vl-convert, and with no allowed URLs it can fetch nothing."""
    if title := chart.get("title"):  # A spec keeps its title in one piece, for a page to show.
        chart = chart | {"title": title | {"text": wrap(title["text"], int(chart["width"] / 10))}}
    return vl_convert.vegalite_to_svg(chart, allowed_base_urls=[])
