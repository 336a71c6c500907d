"""Finds the copies of a row, so that a split can keep them on one side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from restrap.analysis.modelling.dataset import problem_of
from restrap.analysis.modelling.target import Target
from restrap.analysis.structure import count_distinct
from restrap.core.arrays import Ints
from restrap.core.streams import stream
from restrap.core.validation.copies import surplus_copies
from restrap.records import Notice
from restrap.tables.columns import joint_codes

_LEAST_DISTINCT = 20


@dataclass(frozen=True)
class Copies:
    surplus: int
    """The rows that repeat an earlier one, target and all."""
    groups: Ints | None
    """The rows with the same features; or None if these may be the cells of a small design."""

    @classmethod
    def of(cls, table: pl.DataFrame, features: Sequence[str], target: Target) -> Self | None:
        """None if chance could explain whatever rows repeat."""
        if not _may_repeat(table, features):
            return None
        if not (surplus := surplus_copies(problem_of(table, features, target))):
            return None
        columns = [table.get_column(name) for name in features]
        groups = joint_codes(columns, table.height)
        sizes = np.bincount(groups)
        by_chance = np.prod([_tie_rate(joint_codes([each], table.height)) for each in columns])
        rich = sizes.size >= table.height / 10 or _tie_rate(groups) > 5 * by_chance
        return cls(surplus, groups if rich and sizes.size >= _LEAST_DISTINCT else None)

    def notice(self, field: str, *, kept_together: bool) -> Notice:
        found = f"{self.surplus:,} rows are copies of others, too many for chance"
        return Notice(
            code="duplicate_rows",
            message=f"{found}, so rows with the same features were kept together. If each is an "
            "observation of its own, set `independent` to true."
            if kept_together
            else f"{found}. Copies on both sides of a split make scores too good: keep them "
            f"together with `{field}`.",
        )


def _may_repeat(table: pl.DataFrame, features: Sequence[str]) -> bool:
    """If one row in a hundred is a copy, a sample of 50·√n rows holds 25 pairs on average."""
    rows = np.arange(table.height)
    if (size := round(50 * table.height**0.5)) < table.height:
        rows = stream(0, "copies").choice(table.height, size, replace=False, shuffle=False)
    return all(count_distinct(table.get_column(name), rows) < rows.size for name in features[:20])


def _tie_rate(codes: Ints) -> float:
    sizes = np.bincount(codes)
    return float(sizes @ (sizes - 1) / (codes.size * (codes.size - 1)))
