"""Reads a chart as it is drawn."""

import json
from functools import cache
from xml.etree import ElementTree

from restrap.reports.svg import svg_of


@cache
def _svg(chart):
    return svg_of(json.loads(chart))


def cached_svg(chart):
    return _svg(json.dumps(chart))


def texts(chart):
    elements = ElementTree.fromstring(cached_svg(chart)).iter()
    return [each.text for each in elements if each.tag.endswith(("text", "tspan")) and each.text]


def marks(chart):
    """The shapes that stand for data."""
    groups = ElementTree.fromstring(cached_svg(chart)).iter()
    return [mark for group in groups if "role-mark" in group.get("class", "") for mark in group]
