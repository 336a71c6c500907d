"""Chooses what a gate resamples: rows, clusters or runs in time, as the spec or the table says."""

from dataclasses import dataclass, replace

import polars as pl

from restrap.analysis.resampling.dependence import RowDependence, dependences
from restrap.analysis.resampling.design import AvailableCases, SamplingDesign
from restrap.analysis.resampling.schemes import BlockScheme, IidScheme, RowScheme
from restrap.analysis.structure import SURE
from restrap.formula.statistics import Formulas
from restrap.kinds.score_predictions.spec import ScorePredictionsSpec
from restrap.records import Notice

# Allowing for dependence that is not there costs little, and missing it costs a false verdict. So
# the evidence need not be strong, and with this many units none is needed.
_MANY_UNITS = 20
_FEWEST_TIMES = 5
_Z_FOR_GROUPS, _Z_FOR_TIME = 1.5, 2.0


@dataclass(frozen=True)
class ResamplingPlan:
    table: pl.DataFrame
    design: SamplingDesign
    scheme: RowScheme
    notice: Notice | None = None


def resampling_plan(
    spec: ScorePredictionsSpec, table: pl.DataFrame, formulas: Formulas
) -> ResamplingPlan:
    """`formulas` are those that the verdicts rest on."""
    stated = ResamplingPlan(table, spec.design(), spec.scheme or IidScheme())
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
    scheme = stated.scheme
    if serial and not isinstance(scheme, BlockScheme):
        scheme = BlockScheme(method="stationary")
    message = (
        f"Rows {'at the same or neighbouring values' if serial else 'that share a value'} of "
        f"{chosen.column!r} are resampled together. To choose otherwise, set `cluster` or "
        "`independent`."
    )
    resampled = replace(chosen, serial=serial).resampled(table, stated.design)
    return ResamplingPlan(*resampled, scheme, Notice(code="dependent_rows", message=message))


def _applies(found: RowDependence, spec: ScorePredictionsSpec) -> bool:
    many = found.effective_units >= _MANY_UNITS
    if isinstance(spec.scheme, BlockScheme):
        # Blocks are runs in time, whatever order the rows come in.
        fits = (spec.scheme.block_length or 1) <= found.sizes.size // 2
        if found.has_ties:
            return found.serial and fits and (many or not found.in_order)
        return found.serial and not found.in_order and spec.prepare.order_by is None
    if found.is_time:
        allowed = found.sizes.size >= _FEWEST_TIMES and not (found.serial and spec.scheme)
        return allowed and found.is_shown(_Z_FOR_TIME if many else SURE)
    return many or found.is_shown(_Z_FOR_GROUPS)
