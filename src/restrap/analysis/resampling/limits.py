"""Refuses designs that leave nothing to resample. The API runs these checks too."""

import numpy as np

from restrap.analysis.resampling.design import AvailableCases, SamplingDesign
from restrap.analysis.resampling.sample import Sample, arrange
from restrap.analysis.resampling.schemes import (
    AnyScheme,
    BlockScheme,
    ErrorScheme,
    ParametricScheme,
    draws_cells,
)
from restrap.core.arrays import Ints
from restrap.core.resampling.families import check_support
from restrap.errors import InputError
from restrap.formula.statistics import Formulas
from restrap.formula.syntax import Call, columns_in
from restrap.formula.values import equalities
from restrap.tables.columns import joint_codes, numbers, rows_of_each
from restrap.tables.outline import Outline

_QUICK_ROWS = 50_000


def check_scheme(
    scheme: AnyScheme, formulas: Formulas, design: SamplingDesign, outline: Outline
) -> AnyScheme:
    """The scheme with its defaults filled in, if it suits the formulas and the design."""
    if design.cluster is not None and scheme.method in ("residual", "parametric"):
        problem = (
            f"`{scheme.method}` treats rows as independent. Use `iid` or `wild` with clusters."
        )
        raise InputError(problem, field="scheme")
    if isinstance(scheme, ErrorScheme):
        for node in formulas.formulas:
            if not (isinstance(node, Call) and node.name in ("coef", "[]")):
                node.refuse(f"the `{scheme.method}` scheme applies only to `coef(y, x, …)`.")
    if not isinstance(scheme, ParametricScheme):
        return scheme
    columns = scheme.columns or _measurements(formulas, outline)
    for name in columns:
        outline.require(name, "number", field="scheme.columns")
    if not columns or not set(columns) <= set(formulas.required_columns):
        problem = "name numeric columns that the statistics use, for the scheme to draw."
        raise InputError(problem, field="scheme.columns")
    if len(columns) > 1 and scheme.family not in ("normal", "lognormal"):
        problem = f"`{scheme.family}` draws one column, and would lose how {columns} are related."
        raise InputError(problem, field="scheme.family")
    return scheme.model_copy(update={"columns": list(dict.fromkeys(columns))})


def check_rows(
    outline: Outline, formulas: Formulas, design: SamplingDesign, scheme: AnyScheme | None = None
) -> Sample | None:
    """Refuses what the rows themselves show, if they are at hand and few enough to be quick.

    A job on more rows meets the same checks as it starts. Returns the sample with fewest units.
    """
    if outline.table is None or outline.rows > _QUICK_ROWS:
        return None
    samples, cells = [], scheme is None or draws_cells(scheme)
    for usable in AvailableCases(outline.table, formulas, design, outline.origin).parts:
        usable.segment_rows()
        samples.append(arrange(usable.table, usable.formulas, design, cells=cells))
        check_sample(samples[-1], scheme)
        usable.formulas.build(samples[-1].arguments)
    return min(samples, key=lambda each: each.units)


def check_sample(sample: Sample, scheme: AnyScheme | None = None) -> None:
    unit = "row" if sample.starts is None else "cluster"
    if sample.stratum_sizes.max() < 2:
        holder = "The table has" if sample.strata.size == 2 else "Every stratum has"
        raise InputError(f"{holder} only one {unit}, which leaves nothing to resample.")
    if isinstance(scheme, BlockScheme):
        check_block_length(sample, scheme)
    if isinstance(scheme, ParametricScheme):
        parametric_groups(sample, scheme)


def check_block_length(sample: Sample, scheme: BlockScheme) -> int:
    """The longest block allowed: half of the shortest series."""
    shortest = int(sample.stratum_sizes.min())
    most = max(shortest // 2, 1)
    if (scheme.block_length or 1) > most:
        units = "rows" if sample.starts is None else "clusters"
        raise InputError(
            f"blocks of {scheme.block_length} leave too little to resample in a series of "
            f"{shortest} {units}. The limit is half of that: {most}.",
            field="scheme.block_length",
        )
    return most


def parametric_groups(sample: Sample, scheme: ParametricScheme) -> list[Ints]:
    """The rows that share a stratum, and a value in every column that is not drawn."""
    table, drawn = sample.table, scheme.columns or []
    for name in drawn:
        check_support(scheme.family, name, numbers(table.get_column(name)))
    weights = _weights(sample.formulas)
    fixed = [name for name in sample.formulas.columns if name not in (*drawn, *weights)]
    group = joint_codes(map(table.get_column, fixed), table.height, within=sample.unit_strata)
    sizes = np.bincount(group)
    if sizes.min() < 2 or sizes.size > 1000:
        raise InputError(
            f"a distribution is fitted within each stratum and each value of {fixed}. That needs "
            "2 rows or more in each, and 1,000 such groups at most.",
            field="scheme.columns",
        )
    return rows_of_each(group)


def _measurements(formulas: Formulas, outline: Outline) -> list[str]:
    """The numeric columns that the formulas use neither as labels nor as weights."""
    labels = {name for node in formulas.formulas for name, _ in equalities(node)}
    for call in formulas.calls.values():
        roles = (*call.arguments, (call.where, "condition"))
        for node, takes in roles:
            if takes in ("condition", "labels", "classes", "answers") and not isinstance(
                node, Call | None
            ):
                labels.update(columns_in(node))
    numeric = (name for name in formulas.required_columns if outline.types[name] == "number")
    return [name for name in numeric if name not in labels | _weights(formulas)]


def _weights(formulas: Formulas) -> set[str]:
    nodes = (call.weight for call in formulas.calls.values() if call.weight is not None)
    return {name for node in nodes for name in columns_in(node)}
