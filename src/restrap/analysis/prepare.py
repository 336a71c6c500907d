"""Applies a spec's `prepare`: sort, derive, filter, keep the last rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from restrap.analysis.periods import sort_key
from restrap.analysis.specs import Prepare, listed
from restrap.core.arrays import Ints
from restrap.errors import InputError
from restrap.formula.rows import SHIFTS, RowCompiler, shift_steps
from restrap.formula.syntax import AstNode, Call, Name, parse
from restrap.formula.values import evaluate, unseen_values
from restrap.tables.columns import unnamed
from restrap.tables.outline import Outline


@dataclass(frozen=True)
class Reach:
    """How many rows back and ahead a derived column looks, and all the columns it is made from."""

    back: int = 0
    ahead: int = 0
    sources: frozenset[str] = frozenset()
    latest: Mapping[str, int] = field(default_factory=dict)
    """For each source column, the offset of the latest row read: -1 for a lag, +1 for a lead."""


def prepared(prepare: Prepare, outline: Outline) -> Outline:
    """The outline after `prepare`. Without rows at hand, this checks and types it all the same."""
    for role, names in (("order_by", prepare.order_by), ("per", prepare.per)):
        for name in listed(names):
            outline.require(name, field=f"prepare.{role}")
    keys = (name for name in listed(prepare.order_by) if name not in listed(prepare.per))
    outline.refuse_doubts(keys, field="prepare.order_by")
    if prepare.order_by and outline.table is not None:
        outline = _taken(outline, _sorted_rows(outline.table, prepare))
    for name, formula in prepare.derive.items():
        node = parse(formula, f"prepare.derive.{name}")
        outline = _derived(outline, name, node, listed(prepare.per))
    if prepare.where is not None:
        outline = _filtered(outline, parse(prepare.where, "prepare.where"))
    if prepare.last is not None and prepare.last < outline.rows:
        outline = _taken(outline, np.arange(outline.rows - prepare.last, outline.rows))
    return outline


def reach(prepare: Prepare) -> dict[str, Reach]:
    known: dict[str, Reach] = {}
    for name, formula in prepare.derive.items():
        known[name] = _reach(parse(formula, f"prepare.derive.{name}"), known)
    return known


def latest_reads(prepare: Prepare, names: list[str]) -> list[Mapping[str, int]]:
    known = reach(prepare)
    return [known[name].latest if name in known else {name: 0} for name in names]


def reach_of(prepare: Prepare, target: str, features: list[str] | None) -> Reach:
    """How far the target and the possible features look back and ahead."""
    reaches = reach(prepare)
    names = reaches if features is None else reaches.keys() & {target, *features}
    back = max((reaches[name].back for name in names), default=0)
    return Reach(back, max((reaches[name].ahead for name in names), default=0))


def reads_other_rows(prepare: Prepare, target: str, features: list[str] | None) -> bool:
    """Whether the target or a possible feature has a lag or a lead, which rules out shuffling."""
    return reach_of(prepare, target, features) != Reach()


def shifts_target(prepare: Prepare, target: str, features: list[str]) -> bool:
    """Whether lags or leads make the target, or read it, and so say when it is known."""
    return any(
        (each.back or each.ahead) and (name == target or target in each.sources)
        for name, each in reach(prepare).items()
        if name == target or name in features
    )


def _sorted_rows(table: pl.DataFrame, prepare: Prepare) -> Ints:
    names = listed(prepare.order_by)
    keys = [unnamed(table, name) for name in names]
    for name, key in zip(names, keys, strict=True):
        if key.has_nulls():
            raise InputError(
                f"column {name!r} is missing in row {key.is_null().arg_max()} (counting from "
                "0), so that row has no place in the order. Fill it in, or remove the row.",
                field="prepare.order_by",
            )
    times = [name for name in names if name not in listed(prepare.per)]
    for name in times:
        key = sort_key(table.get_column(name), "prepare.order_by", leading=name == times[0])
        keys[names.index(name)] = key
    order = table.select(pl.arg_sort_by([pl.lit(key) for key in keys], maintain_order=True))
    return order.to_series().cast(pl.Int64).to_numpy()


def _derived(outline: Outline, name: str, node: AstNode, per: list[str]) -> Outline:
    typed = RowCompiler(outline.types, per).compile(node)
    table = outline.table
    if table is not None:
        table = table.with_columns(evaluate(table, typed.expr).alias(name))
    return replace(outline, types={**outline.types, name: typed.type}, table=table)


def _filtered(outline: Outline, node: AstNode) -> Outline:
    condition = RowCompiler(outline.types).condition(node)
    if outline.table is None:
        return outline
    rows = np.flatnonzero(evaluate(outline.table, condition).fill_null(False).to_numpy())
    if rows.size == 0:
        node.refuse(" ".join(["no row meets this condition.", *unseen_values(node, outline.table)]))
    return _taken(outline, rows)


def _taken(outline: Outline, rows: Ints) -> Outline:
    if outline.table is None:
        return replace(outline, rows=rows.size)
    return Outline(outline.types, rows.size, outline.table[rows], outline.original_rows(rows))


def _reach(node: AstNode, known: Mapping[str, Reach]) -> Reach:
    if isinstance(node, Name):
        inner = known.get(node.name, Reach(latest={node.name: 0}))
        return replace(inner, sources=inner.sources | {node.name})
    if not isinstance(node, Call):
        return Reach()
    parts = [_reach(argument, known) for argument in node.arguments]
    back = max((part.back for part in parts), default=0)
    ahead = max((part.ahead for part in parts), default=0)
    steps = shift_steps(node) if node.name in SHIFTS else 0
    if node.name == "lead":
        back, ahead = max(back - steps, 0), ahead + steps
    elif node.name == "lag":
        back, ahead = back + steps, max(ahead - steps, 0)
    else:
        back += steps
    shift = {"lag": -steps, "lead": steps}.get(node.name, 0)
    reads = sorted((step + shift, name) for part in parts for name, step in part.latest.items())
    sources = frozenset().union(*(part.sources for part in parts))
    return Reach(back, ahead, sources, {name: step for step, name in reads})
