"""Warns of dependence between rows that the table shows, and that a job does not allow for."""

from collections.abc import Iterable, Iterator

import polars as pl

from restrap.analysis.resampling.dependence import RowDependence, dependences
from restrap.analysis.resampling.design import AvailableCases
from restrap.analysis.resampling.schemes import AnyScheme, BlockScheme
from restrap.analysis.time_columns import parts_of_year
from restrap.analysis.unit_columns import unit_codes
from restrap.core.arrays import Ints
from restrap.records import Notice

LEAVE_CLUSTER_OUT = "Leave `cluster` out, to allow for all that the table shows."


def dependence_notices(
    cases: AvailableCases, scheme: AnyScheme | None = None, advice: str = ""
) -> Iterator[Notice]:
    """The strongest dependence that neither `cluster` nor the scheme allows for."""
    if cases.design.counts is not None:
        return
    used = {name for part in cases.parts for name in part.formulas.columns}
    shown = [each for each in dependences(cases, used) if each.is_shown()]
    if (cluster := cases.design.cluster) is not None:
        clusters = unit_codes(cases.table.get_column(cluster))
        yield from beyond_clusters(shown, clusters, scheme, advice)
        return
    if isinstance(scheme, BlockScheme):
        shown = [each for each in shown if each.is_time and not each.in_order]
    if found := _strongest(shown):
        message = (
            f"{_alike(found)}, so the intervals are too narrow for anything but this table's own "
            f"{'times' if found.is_time else 'groups'}. A bootstrap allows for that if you set "
            f"{_remedy(found, cases.table)}."
        )
        yield Notice(code="dependent_rows", message=message)


def beyond_clusters(
    found: Iterable[RowDependence],
    clusters: Ints,
    scheme: AnyScheme | None = None,
    advice: str = LEAVE_CLUSTER_OUT,
) -> Iterator[Notice]:
    """A spec's `cluster` is taken at its word, though rows may hang together in other ways too."""
    blocks = isinstance(scheme, BlockScheme)
    others = (each for each in found if each.is_shown() and not (blocks and each.is_time))
    if strongest := _strongest(each for each in others if each.goes_beyond(clusters)):
        message = (
            f"{_alike(strongest)}, which the clusters do not allow for, so the result is too sure. "
            f"{advice}"
        )
        yield Notice(code="dependent_clusters", message=message.rstrip())


def _strongest(found: Iterable[RowDependence]) -> RowDependence | None:
    return max(found, key=lambda each: each.inflation, default=None)


def _alike(found: RowDependence) -> str:
    which = "at neighbouring values" if found.serial else "that share a value"
    return f"Rows {which} of {found.column!r} are alike"


def _remedy(found: RowDependence, table: pl.DataFrame) -> str:
    """The fields to set in a bootstrap's spec, so that it allows for this dependence."""
    name = found.column
    times = [name, *(parts_of_year(table, name) if name in table else ())]
    order_by = f"`prepare.order_by` to {times if len(times) > 1 else name!r}"
    cluster = [f"`cluster` to {name!r}"] if found.has_ties else []
    blocks = ['`scheme` to "stationary"', *([] if found.in_order else [order_by])]
    return " and ".join(cluster + blocks * found.serial)
