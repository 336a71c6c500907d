"""Finds the columns that would give a target away."""

from collections.abc import Mapping, Sequence

import numpy as np

from restrap.analysis.modelling.row_names import identifiers
from restrap.analysis.specs import Prepare
from restrap.formula.rows import shift_steps
from restrap.formula.syntax import Call, Name, Node, parse
from restrap.tables.outline import Outline

# For each of the table's own columns that a column is made from, the latest row that it reads,
# counted from the present one.
Latest = Mapping[str, int]


def giving_away(prepare: Prepare, target: str, names: Sequence[str]) -> set[str]:
    """Those of these columns that read everything that the target is made of, as late or later."""
    latest = _latest_reads(prepare)
    aim = latest.get(target, {target: 0})

    def tells(own: Latest) -> bool:
        return all(own.get(source, -np.inf) >= step for source, step in aim.items())

    return {name for name in names if aim and tells(latest.get(name, {name: 0}))}


def unsafe_columns(
    outline: Outline, prepare: Prepare, target: str, roles: Sequence[str]
) -> dict[str, tuple[str, str]]:
    """The columns that are unsafe as features, each with a warning's code and the reason."""
    latest = _latest_reads(prepare)
    aim, found = latest.get(target, {target: 0}), {}
    others = [name for name in outline.types if name != target and name not in roles]
    naming = set() if outline.table is None else identifiers(outline.table, others)
    for name in others:
        own = latest.get(name, {name: 0})
        if any(step >= aim.get(source, np.inf) for source, step in own.items()):
            found[name] = ("leaky_column", "holds values that the target is made of")
        elif max(own.values(), default=0) > 0:
            found[name] = ("leaky_column", "looks ahead in time")
        elif name in naming:
            found[name] = ("identifier_column", "looks like an identifier or a row number")
    return found


def _latest_reads(prepare: Prepare) -> dict[str, Latest]:
    known: dict[str, Latest] = {}
    for name, formula in prepare.derive.items():
        known[name] = _latest(parse(formula, f"prepare.derive.{name}"), known)
    return known


def _latest(node: Node, known: Mapping[str, Latest]) -> Latest:
    if isinstance(node, Name):
        return known.get(node.name, {node.name: 0})
    found: dict[str, int] = {}
    if isinstance(node, Call):
        sign = {"lag": -1, "lead": 1}.get(node.name)
        shift = sign * shift_steps(node) if sign else 0
        for argument in node.arguments:
            for source, step in _latest(argument, known).items():
                found[source] = max(step + shift, found.get(source, step + shift))
    return found
