"""Finds what would show a model its answers: features made of the target, and copies of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np
import polars as pl

from restrap.analysis.prepare import latest_reads
from restrap.analysis.specs import Prepare
from restrap.analysis.unit_columns import count_distinct, outermost
from restrap.core.arrays import Array, Floats, Ints
from restrap.core.dependence import are_parted
from restrap.core.streams import stream
from restrap.errors import InputError
from restrap.records import Notice
from restrap.tables.columns import complete_rows, joint_codes, select, unnamed

_GLANCE = 100
_FEWEST_ROWS, _FEWEST_RARE = 20, 5
_SHORTEST_NAME = 3
_LEAST_DISTINCT = 20
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# Near copies are looked for among this many rows, in this many columns of measurements.
_NEAR_ROWS, _NEAR_COLUMNS = range(_GLANCE, 50_001), (3, 6)
# A row's near copy lies within this share of the way to its thirtieth neighbour.
_NEAR, _NEIGHBOURS = 0.1, 30
_PROBES = 24
_ROUNDING, _STRAIGHT = 1e-6, 1e-10
_FEWEST_MIXTURES = 3
_MIXTURES = (
    "Many rows lie exactly between two others of their class, as those that SMOTE makes do, so any "
    "score would be far too good. Give the original rows, and oversample inside the model."
)


def giving_away(prepare: Prepare, target: str, names: Sequence[str]) -> set[str]:
    """Those of these columns that read everything that the target is made of, as late or later."""
    aim, *others = latest_reads(prepare, [target, *names])
    return {
        name
        for name, own in zip(names, others, strict=True)
        if aim and all(own.get(source, -np.inf) >= step for source, step in aim.items())
    }


def is_recoding(table: pl.DataFrame, name: str, target: str) -> bool:
    """Whether a column is named after the target and foretells it, as `logwage` does `wage`."""
    if len(target) < _SHORTEST_NAME or target.casefold() not in name.casefold():
        return False
    return _foretells(table, name, target)


def foretelling(table: pl.DataFrame, names: Sequence[str], target: str) -> Iterator[str]:
    """The columns that each give every row's target. That may be true to life, or a leak."""
    column = unnamed(table, target)
    # A few rows rule out nearly every column. Some must differ from the first, if a class is rare.
    present = column.is_not_null().to_numpy()
    differs = column.ne_missing(column[int(present.argmax())]).to_numpy() & present
    some = map(np.flatnonzero, (present, differs))
    rows = np.concatenate([each[:: each.size // _PROBES + 1] for each in some])
    truth, *others = select(table, [target, *outermost(list(names))])[rows]
    known = truth.to_numpy()
    for each in others:
        if _gives(each, known) and _foretells(table, each.name, target):
            yield each.name


def _foretells(table: pl.DataFrame, name: str, target: str) -> bool:
    known, column = complete_rows(select(table, [target, name]), [target, name])
    if (rows := len(known)) < max(_FEWEST_ROWS, table.height / 2):
        return False
    truth, column = joint_codes([known], rows), column.alias("")
    if rows - np.bincount(truth).max() < _FEWEST_RARE:
        return False
    if column.dtype == pl.String:
        cells = joint_codes([column], rows, within=truth).max() + 1
        return bool(cells == column.n_unique() <= rows / _FEWEST_RARE)
    # Two series that only ever rise keep the same order, whatever their cause.
    return not (truth.max() > rows / 2 and column.is_sorted()) and _gives(column, truth)


def _gives(column: pl.Series, truth: Array) -> bool:
    """Whether equal values have equal targets, and numbers put the targets in order."""
    if column.has_nulls():
        truth, column = truth[column.alias("").is_not_null()], column.alias("").drop_nulls()
    values = column.to_numpy()
    order = values.argsort()
    values, truth = values[order], truth[order]
    rises, falls = truth[1:] > truth[:-1], truth[1:] < truth[:-1]
    if rises.any() and falls.any() and column.dtype != pl.String:
        return False
    return not (rises | falls)[values[1:] == values[:-1]].any()


@dataclass(frozen=True)
class Copies:
    """Repeated rows, which would let a model be tested on what it was trained on."""

    surplus: int
    """How many rows repeat an earlier one, in both the features and the target."""
    groups: Ints | None
    """A code shared by rows with like features. None if they may be cells of a small design."""
    are_mixtures: bool = False
    """Whether rows were made between others of their class, as by SMOTE. No split parts those."""

    @classmethod
    def of(cls, table: pl.DataFrame, features: Sequence[str], target: Array) -> Self | None:
        """Looks for duplicate rows. None if chance could explain those that there are."""
        are_classes = target.dtype.kind != "f"
        is_probed = target.size in _NEAR_ROWS and (are_classes or _surplus(target))
        if is_probed and (probed := _Neighbours.of(table, features)):
            if are_classes and probed.are_mixtures(target):
                return cls(0, None, are_mixtures=True)
            near = probed.near_copies(target)
            if near is not None and (surplus := _surplus_copies(near.astype(np.uint64), target)):
                return cls(surplus, near)
        if not _may_repeat(table, features):
            return None
        if not (surplus := _surplus_copies(select(table, features).hash_rows().to_numpy(), target)):
            return None
        columns = [table.get_column(name) for name in features]
        groups = joint_codes(columns, table.height)
        sizes = np.bincount(groups)
        by_chance = np.prod([_tie_rate(joint_codes([each], table.height)) for each in columns])
        rich = sizes.size >= table.height / 10 or _tie_rate(groups) > 5 * by_chance
        return cls(surplus, groups if rich and sizes.size >= _LEAST_DISTINCT else None)

    def are_parted_by(self, folds: Ints) -> bool:
        return self.are_mixtures or (self.groups is not None and are_parted(self.groups, folds))

    def refuse_mixtures(self) -> None:
        if self.are_mixtures:
            advice = "If they are real rows, set `independent` to true."
            raise InputError(f"{_MIXTURES} {advice}", field="independent")

    def notice(self, field: str, *, kept_together: bool) -> Notice:
        if self.are_mixtures:
            return Notice(code="duplicate_rows", message=_MIXTURES)
        found = f"{self.surplus:,} rows are copies of others, too many for chance"
        return Notice(
            code="duplicate_rows",
            message=f"{found}, so rows with like features were kept together. If each is an "
            "observation of its own, set `independent` to true."
            if kept_together
            else f"{found}. Copies on both sides of a split make scores too good: keep them "
            f"together with `{field}`.",
        )


@dataclass(frozen=True)
class _Neighbours:
    """The rows that lie nearest to a few probes, by their standardised measurements."""

    points: Floats
    """(rows, columns)."""
    rows: Ints
    """(probes, 1 + neighbours): each probe, and then its neighbours from the nearest on."""

    @classmethod
    def of(cls, table: pl.DataFrame, features: Sequence[str]) -> Self | None:
        given = map(table.get_column, outermost(list(features)))
        floats = (it.to_numpy() for it in given if it.dtype.is_float() and not it.has_nulls())
        measured = (
            each for each in floats if np.unique(np.modf(each[:_GLANCE])[0]).size > _GLANCE / 2
        )
        columns = np.array([*islice(measured, _NEAR_COLUMNS[1])], dtype=float)
        if len(columns) < _NEAR_COLUMNS[0] or not 1e-100 < np.abs(columns).max() < 1e100:
            return None
        columns -= columns.mean(axis=1, keepdims=True)
        columns /= np.linalg.norm(columns, axis=1, keepdims=True) / table.height**0.5 + 1e-300
        points, lengths = columns.T, np.einsum("ij,ij->j", columns, columns)

        def nearest(probe: Floats) -> Ints:
            squares = lengths - 2 * probe @ columns
            rows = np.argpartition(squares, _NEIGHBOURS)[: _NEIGHBOURS + 1]
            return np.asarray(rows[squares[rows].argsort()])

        return cls(points, np.array([*map(nearest, points[:: len(points) // _PROBES])]))

    @cached_property
    def _steps(self) -> Floats:
        """(probes, neighbours, columns)."""
        return np.asarray(self.points[self.rows[:, 1:]] - self.points[self.rows[:, :1]])

    def near_copies(self, target: Array) -> Ints | None:
        """A code shared by rows that differ only by a little noise, if many probes have such."""
        nearest, *_, farthest = np.linalg.norm(self._steps, axis=-1).T
        near = (nearest > _ROUNDING) & (nearest < _NEAR * farthest)
        if near.mean() <= 0.25:
            return None
        groups = _linked(self.points, 3 * np.median(nearest[near]))
        # Long chains of near rows trace a curve, and a tight class is no copy of one row.
        sizes, classes = np.bincount(groups), 1 if target.dtype.kind == "f" else target.max() + 1
        return groups if sizes.max() <= _NEIGHBOURS and np.sum(sizes > 1) > 3 * classes else None

    def are_mixtures(self, target: Array) -> bool:
        """Whether several probes lie right between two other rows, but none of some class do."""
        lengths = np.linalg.norm(self._steps, axis=-1, keepdims=True)
        directions = self._steps / np.where(lengths > _ROUNDING, lengths, np.inf)
        cosines, classes = directions @ directions.mT, target[self.rows[:, 0]]
        between = cosines.min(axis=(1, 2)) < _STRAIGHT - 1
        if np.count_nonzero(~np.isin(classes, classes[between])) < _FEWEST_MIXTURES:
            return False
        # Columns that restate one another put whole neighbourhoods in line.
        in_line = (np.abs(cosines) > 0.99).sum(axis=-1).max(axis=-1)
        probes = self.points[self.rows[between & (in_line < 0.9 * _NEIGHBOURS), 0]]
        # Rounded values line up by chance, but they also recur.
        new = (np.count_nonzero(self.points == each) == each.size for each in probes)
        return sum(map(bool, new)) >= _FEWEST_MIXTURES


def _linked(points: Floats, radius: float) -> Ints:
    """A code shared by the points that steps within `radius` join."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    _, nearest = KDTree(points).query(points, _NEIGHBOURS, distance_upper_bound=radius)
    others = np.asarray(nearest)
    rows, places = np.nonzero(others < len(points))
    links = csr_array((np.ones(rows.size), (rows, others[rows, places])), (len(points),) * 2)
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.int64)


def _may_repeat(table: pl.DataFrame, features: Sequence[str]) -> bool:
    """A quick test on 50·√n rows. If 1% of all rows are copies, 25 pairs are expected there."""
    rows = np.arange(table.height)
    if (size := round(50 * table.height**0.5)) < table.height:
        rows = stream(0, "copies").choice(table.height, size, replace=False, shuffle=False)
    if count_distinct(table.get_column(features[0]), rows) == rows.size:
        return False
    return select(table, features[:20])[rows].hash_rows().n_unique() < rows.size


def _surplus_copies(hashes: Array, target: Array) -> int:
    """How many rows repeat an earlier one, or 0 if chance could explain them.

    Rows that share their features by chance often differ in their target. Copies never do.
    """
    alike, copies = _surplus(hashes), _mixed(hashes, target.astype(float))
    surplus = _surplus(copies)
    if surplus < max(3, target.size // 100) or target.size - alike < 8:
        return 0
    by_chance, agreement = _tie_rate(target), _tie_rate(copies) / _tie_rate(hashes)
    return surplus if 1 - agreement <= (1 - by_chance) / 5 and by_chance**surplus < 1e-3 else 0


def _mixed(hashes: Array, column: Array) -> Array:
    mixed = (hashes ^ column.view(np.uint64)) * _MIXER
    return np.asarray((mixed ^ (mixed >> np.uint64(32))) * _MIXER)


def _surplus(values: Array) -> int:
    ordered = np.sort(values)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def _tie_rate(values: Array) -> float:
    """The share of the pairs of rows that are equal."""
    counts = np.unique(values, return_counts=True)[1]
    return float(counts @ (counts - 1) / (values.size * (values.size - 1)))
