"""Chooses a table's features, and reads them."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
import polars as pl

from restrap.analysis.modelling.leaks import giving_away, unsafe_columns
from restrap.analysis.modelling.target import modest_numbers
from restrap.analysis.specs import Prepare
from restrap.core.arrays import Array
from restrap.core.models.candidates import MAX_LEVELS, Shape
from restrap.core.models.problem import Features
from restrap.errors import InputError
from restrap.records import Notice
from restrap.tables.columns import codes, numbers
from restrap.tables.outline import Outline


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
    left_out = unsafe_columns(outline, prepare, target, roles)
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
    left_out = unsafe_columns(outline, prepare, target, roles)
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
    telling = giving_away(prepare, target, features)
    if len(set(features)) < len(features):
        raise InputError("a column is named twice.", field="features")
    for name in features:
        outline.require(name, field="features")
        if name == target:
            raise InputError(f"{name!r} is the target, so it cannot be one.", field="features")
        if name in telling:
            raise InputError(
                f"{name!r} reads the very values that the target is made of, so any score would "
                "be too good. Leave it out, or use its `lag`.",
                field="features",
            )
