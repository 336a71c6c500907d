"""Chooses what a gate resamples: rows, clusters or runs in time, as the spec or the table says."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from restrap.analysis.resampling.dependence import Dependence, dependences
from restrap.analysis.resampling.design import AvailableCases, Design, distinct_names
from restrap.analysis.resampling.schemes import BlockScheme, IidScheme, RowScheme
from restrap.formula.statistics import Formulas
from restrap.kinds.score_predictions.spec import ScorePredictionsSpec
from restrap.records import Notice

# Allowing for dependence that is not there costs little, and missing it costs a false verdict. So
# the evidence need not be strong, and with this many units none is needed.
_MANY_UNITS = 20
_Z_FOR_GROUPS, _Z_FOR_TIME = 1.5, 2.0


@dataclass(frozen=True)
class Layout:
    table: pl.DataFrame
    design: Design
    scheme: RowScheme
    notice: Notice | None = None


def layout_of(spec: ScorePredictionsSpec, table: pl.DataFrame, formulas: Formulas) -> Layout:
    stated = Layout(table, spec.design(), spec.scheme or IidScheme())
    if spec.cluster is not None or spec.independent:
        return stated
    cases = AvailableCases(table, formulas, stated.design)
    exclude = {spec.truth, *formulas.columns, *spec.prediction_columns}
    found = [
        each for each in dependences(table, cases, stated.design, exclude) if _applies(each, spec)
    ]
    if not found:
        return stated
    chosen = max(found, key=lambda each: each.inflation)
    serial = any(each.serial for each in found if each.column == chosen.column)
    return _following(stated, chosen, blocks=serial)


def _applies(found: Dependence, spec: ScorePredictionsSpec) -> bool:
    many = found.effective_units >= _MANY_UNITS
    if isinstance(spec.scheme, BlockScheme):
        # Blocks are runs in time, whatever order the rows come in.
        fits = (spec.scheme.block_length or 1) <= found.sizes.size // 2
        if found.has_ties:
            return found.serial and fits and (many or not found.in_order)
        return found.serial and not found.in_order and spec.prepare.order_by is None
    if found.serial:
        return spec.scheme is None and found.is_shown(_Z_FOR_TIME)
    if found.is_time:
        return found.is_shown(_Z_FOR_TIME)
    return many or found.is_shown(_Z_FOR_GROUPS)


def _following(stated: Layout, found: Dependence, *, blocks: bool) -> Layout:
    table, design, scheme = stated.table, stated.design, stated.scheme
    if found.has_ties:
        name = distinct_names([*table.columns, found.column])[-1]
        table, design = table.hstack([pl.Series(name, found.units)]), replace(design, cluster=name)
    if blocks:
        table = table[np.argsort(found.units, kind="stable")]
        scheme = scheme if isinstance(scheme, BlockScheme) else BlockScheme(method="stationary")
    together = "at the same or neighbouring values" if blocks else "that share a value"
    message = (
        f"Rows {together} of {found.column!r} are resampled "
        "together. To choose otherwise, set `cluster` or `independent`."
    )
    return Layout(table, design, scheme, Notice(code="dependent_rows", message=message))
