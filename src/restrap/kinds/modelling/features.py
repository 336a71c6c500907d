"""Chooses a table's features, keeping out those that would give the target away."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

import numpy as np
import polars as pl

from restrap.core.arrays import Array
from restrap.core.models.candidates import MAX_LEVELS, Shape
from restrap.core.models.problem import Features
from restrap.errors import InputError
from restrap.formula.rows import shift_steps
from restrap.formula.syntax import Call, Name, Node, parse
from restrap.kinds.common.results import Notice
from restrap.kinds.common.specs import Prepare
from restrap.kinds.modelling.target import modest_numbers
from restrap.tables.columns import codes, numbers
from restrap.tables.outline import Outline

# For each of the table's own columns that a column is made from, the latest row that it reads,
# counted from the present one.
Latest = Mapping[str, int]

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|idx|key|row[\W_]?(names?|num(ber)?|no)?"
    r"|unnamed: ?\d+|)|.*[a-z](Id|ID)"
)
_FEW_VALUES = 20


def features_of(
    outline: Outline, prepare: Prepare, target: str, given: list[str] | None, roles: Sequence[str]
) -> list[str] | None:
    """The features given, once checked, or else the default ones.

    Those are the columns with no other role (`roles` holds the fold, group and time columns) that
    neither identify rows nor give the target away. Without the rows at hand, that is None.
    """
    if given is not None:
        _check(outline, prepare, target, given)
        return given
    left_out = _left_out(outline, prepare, target, roles)
    chosen = [
        name for name in outline.types if name not in {target, *roles} and name not in left_out
    ]
    if not chosen:
        reasons = "".join(f" {name!r} {why}." for name, (_, why) in list(left_out.items())[:5])
        raise InputError(
            f"no column is left to predict from.{reasons} Name some.", field="features"
        )
    return None if outline.table is None else chosen


def feature_notices(
    outline: Outline, prepare: Prepare, target: str, features: list[str], roles: Sequence[str]
) -> Iterator[Notice]:
    """What the default left out and why; or, for features that were named, which look unsafe."""
    assert outline.table is not None
    left_out = _left_out(outline, prepare, target, roles)
    by_default = {*features, *left_out, target, *roles} == set(outline.types)
    for name, (code, why) in left_out.items():
        if name in features:
            message = f"The feature {name!r} {why}, so the scores may be too good."
            yield Notice(code="suspect_feature", message=message)
        elif by_default:
            yield Notice(code=code, message=f"Column {name!r} {why}, so it is not a feature.")
    for name in features:
        column = outline.table.get_column(name)
        if column.dtype == pl.String and column.n_unique() > MAX_LEVELS:
            message = (
                f"Column {name!r} has many levels: all but the {MAX_LEVELS} commonest count as one."
            )
            yield Notice(code="levels_pooled", message=message)


def read_features(table: pl.DataFrame, names: Sequence[str]) -> Features:
    """Text is a category, with "missing" as one more level. Dates are days since 1970."""
    columns, levels = np.empty((len(names), table.height)), np.zeros(len(names), dtype=np.int64)
    for place, column in enumerate(map(table.get_column, names)):
        columns[place], levels[place] = _as_numbers(column)
    features = Features(columns, levels)
    for name in compress(names, features.incomplete):
        modest_numbers(table.get_column(name))
    return features


def shape_of(outline: Outline, names: Sequence[str]) -> Shape:
    """What these features will make. Without the rows at hand, the least that they could."""
    texts = [name for name in names if outline.types[name] == "text"]
    numeric = [name for name in names if outline.types[name] != "text"]
    if outline.table is None:
        return Shape(outline.rows, len(names), len(numeric), len(texts))
    levels = [outline.table.get_column(name).n_unique() for name in texts]
    gaps = sum(outline.table.get_column(name).has_nulls() for name in numeric)
    indicators = gaps + sum(min(count, MAX_LEVELS + 1) for count in levels)
    pooled = max(levels, default=0) > MAX_LEVELS
    return Shape(outline.rows, len(names), len(numeric), indicators, gaps > 0, pooled)


def _as_numbers(column: pl.Series) -> tuple[Array, int]:
    """The column's numbers or codes, and its count of levels."""
    if column.dtype.is_numeric():
        return column.to_numpy(), 0
    column = column.alias("values")  # Polars would read a name such as `^a$` as a pattern.
    if column.dtype == pl.String:
        places, found = codes(column)
        return np.where(places < 0, len(found), places), len(found) + column.has_nulls()
    return numbers(column.dt.epoch("ms") / 86_400_000 if column.dtype.is_temporal() else column), 0


def _check(outline: Outline, prepare: Prepare, target: str, features: list[str]) -> None:
    latest = _latest_reads(prepare)
    if len(set(features)) < len(features):
        raise InputError("a column is named twice.", field="features")
    for name in features:
        outline.require(name, field="features")
        if name == target:
            raise InputError(f"{name!r} is the target, so it cannot be one.", field="features")
        own, aim = latest.get(name, {name: 0}), latest.get(target, {target: 0})
        if aim and all(source in own and own[source] >= step for source, step in aim.items()):
            raise InputError(
                f"{name!r} reads the very values that the target is made of, so any score would "
                "be too good. Leave it out, or use its `lag`.",
                field="features",
            )


def _left_out(
    outline: Outline, prepare: Prepare, target: str, roles: Sequence[str]
) -> dict[str, tuple[str, str]]:
    """The columns that are unsafe as features, each with a warning's code and the reason."""
    latest = _latest_reads(prepare)
    aim, found = latest.get(target, {target: 0}), {}
    for name in outline.types:
        own = latest.get(name, {name: 0})
        if name == target or name in roles:
            continue
        if any(step >= aim.get(source, np.inf) for source, step in own.items()):
            found[name] = ("leaky_column", "holds values that the target is made of")
        elif max(own.values(), default=0) > 0:
            found[name] = ("leaky_column", "looks ahead in time")
        elif outline.table is not None and _identifies(outline.table.get_column(name)):
            why = "looks like an identifier (if rows share its values, give it as `split.group`)"
            found[name] = ("identifier_column", why)
    return found


def _identifies(column: pl.Series) -> bool:
    named, text = _ID_NAME.fullmatch(column.name[-100:]), column.dtype == pl.String
    if not (text or (named and column.dtype.is_numeric())):
        return False
    distinct = column.n_unique()
    if distinct == len(column):
        return text or column.dtype.is_integer() or bool((column == column.round()).all())
    return distinct > _FEW_VALUES and (bool(named) or distinct > len(column) / 2)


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
