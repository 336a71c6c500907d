"""Draws a chart."""

import vl_convert

from restrap.reports.shapes import Chart


def svg_of(chart: Chart) -> str:
    """The renderer is built into vl-convert, and with no allowed URLs it can fetch nothing."""
    return vl_convert.vegalite_to_svg(chart, allowed_base_urls=[])
