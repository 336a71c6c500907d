"""The work on reports that the API hands to a sandbox, since it holds the GIL."""

import polars as pl
from pydantic_core import from_json

from restrap.jobs.backend import Backend
from restrap.kinds.catalog import parse_result


def build_report(_: Backend, result: bytes) -> str:
    """As JSON, since a pickled report would bring every row of its tables."""
    return parse_result(from_json(result)).report().model_dump_json()


def build_table(_: Backend, result: bytes, name: str) -> pl.DataFrame:
    return parse_result(from_json(result)).report().table(name)


def draw_chart(_: Backend, chart: bytes) -> str:
    from restrap.reports.svg import svg_of

    return svg_of(from_json(chart))
