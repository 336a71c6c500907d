"""Turns a table into a problem for the models."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from restrap.analysis.modelling.features import read_features
from restrap.analysis.modelling.target import Target
from restrap.analysis.prepare import reach
from restrap.analysis.specs import Prepare, listed
from restrap.core.arrays import Bools, Ints
from restrap.core.models.problem import Problem
from restrap.core.splits.folds import Units
from restrap.errors import InputError
from restrap.tables.columns import is_complete, joint_codes, select


@dataclass(frozen=True)
class UsedRows:
    """The rows that a model can learn from, and where they stand in the prepared table."""

    table: pl.DataFrame
    places: Ints


def used_rows(
    table: pl.DataFrame,
    prepare: Prepare,
    target: str,
    features: Sequence[str],
    roles: Sequence[str] = (),
) -> UsedRows:
    """Drops the rows with no target, fold, group or time, and those before a lag has any value.

    Other missing features are filled in later, inside each training set.
    """
    kept = is_complete(table, [target, *roles]) & _past_warm_up(table, prepare, features)
    if np.count_nonzero(kept) < 3:
        raise InputError(
            f"only {np.count_nonzero(kept)} rows have a value in {target!r} and can be used; a "
            "model needs at least 3.",
            field="target",
        )
    needed = select(table, [target, *features, *roles, *listed(prepare.per)])
    return UsedRows(needed if kept.all() else needed.filter(kept), np.flatnonzero(kept))


def problem_of(
    table: pl.DataFrame, features: Sequence[str], target: Target, units: Units | None = None
) -> Problem:
    """By default the rows are independent, and stratified by class."""
    units = units or Units(table.height, strata=target.values if target.classes else None)
    found = read_features(table, features)
    return Problem(found, target.values, units, len(target.classes), target.positive)


def _past_warm_up(table: pl.DataFrame, prepare: Prepare, features: Sequence[str]) -> Bools:
    reaches = reach(prepare)
    lagged = [name for name in features if name in reaches and reaches[name].back]
    past = np.ones(table.height, dtype=bool)
    if not lagged:
        return past
    series = joint_codes(map(table.get_column, listed(prepare.per)), table.height)
    for name in lagged:
        known = np.flatnonzero(is_complete(table, [name]))
        firsts = np.full(series.max() + 1, table.height)
        np.minimum.at(firsts, series[known], known)
        past &= np.arange(table.height) >= firsts[series]
    return past
