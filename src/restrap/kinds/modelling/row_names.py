"""Finds the columns that only name or number rows. In a sorted table they give the target away."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from restrap.kinds.common.structure import is_time_name, is_whole, least_units, words_of
from restrap.tables.columns import unnamed

_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|idx|key|row)|.*[a-z](Id|ID)")
# What pandas, R and others call an index that they save, with the marks of a second saving.
_INDEX_NAME = re.compile(
    r"(?i)(unnamed[\W_]*0|__index_level_\d+__|__null_dask_index__|\.\.\.1"
    r"|\.?row[\W_]?(names?|num(ber)?|no|nr|id|index|idx)|)([._]\d+|_[xy])*"
)
# What an index may be called, but a measurement too.
_PLAIN_NAME = re.compile(
    r"(X|(?i:x\d|v\d|[cfh]\d|_c\d|\.\.\.|col|column|var|field|level_|unnamed|_duplicated))"
    r"[\W_]*\d*([._]\d+|_[xy])*"
)
_SERIAL_WORDS = frozenset(
    """no nr num number serial sno srno obs observation case record seq sequence line entry row
    index idx""".split()  # noqa: SIM905
)
# Measurements that may well go up one by one.
_STEP_WORDS = frozenset(
    """t age days weeks months years hour hours minute minutes seconds trend dose rank ranking size
    height weight length depth distance temp temperature count""".split()  # noqa: SIM905
)
_FEW_VALUES = 20
_HEAD = 500


def identifiers(table: pl.DataFrame, names: Sequence[str]) -> set[str]:
    """Those of these columns that are identifiers, going by their names and their values.

    A counter with an ordinary name is spared if nothing else is left, or if it is the x of a y.
    """
    columns, known = {name: unnamed(table, name) for name in names}, set(table.columns)
    found = {name for name in names if _is_named(name[-100:], columns[name], known)}
    counters = {name for name in names if name not in found and _counts_rows(name, columns[name])}
    if "y" in known:
        counters.discard("x")
    return found if len(found | counters) == len(names) else found | counters


def _is_named(name: str, column: pl.Series, known: Collection[str]) -> bool:
    """Whether the column's name, or its being text, makes it an identifier with these values."""
    rows = len(column)
    if column.dtype == pl.String:
        distinct = column.n_unique()
        named = _ID_NAME.fullmatch(name) or _INDEX_NAME.fullmatch(name)
        return distinct == rows or (distinct > _FEW_VALUES and (bool(named) or distinct > rows / 2))
    if column.dtype.is_numeric() and _INDEX_NAME.fullmatch(name):
        return True
    if not _starts_whole(column):
        return False
    # A reader gives these names to first columns that have none.
    blank = name in ("column_1", "column_2", "level_0") and not _has_siblings(name, known)
    if blank or _ID_NAME.fullmatch(name):
        distinct = column.n_unique()
        many = distinct == rows or distinct > _FEW_VALUES
        return is_whole(column) and (many or _is_index(column, shortest_run=5))
    if _PLAIN_NAME.fullmatch(name):
        return _is_stacked(column) if _has_siblings(name, known) else _is_index(column)
    if least_units(name) or not _SERIAL_WORDS.isdisjoint(words_of(name)[-1:]):
        return rows > _FEW_VALUES and is_whole(column) and column.n_unique() == rows
    return False


def _starts_whole(column: pl.Series) -> bool:
    """One value rules out most measurements, which keeps a wide table quick."""
    first = column.first() if column.dtype.is_float() else None
    return first.is_integer() if isinstance(first, float) else column.dtype.is_numeric()


def _has_siblings(name: str, known: Collection[str]) -> bool:
    """Whether the name is one of a family, such as V1, V2, V3, or X and Y."""
    stem = name.rstrip("0123456789")
    if stem == name:
        return name == "X" and "Y" in known
    kin = sum(f"{stem}{number}" in known for number in range(5))
    return kin >= min(3 if stem in ("column_", "level_", "X.") else 2, len(known))


def _is_index(column: pl.Series, shortest_run: int = _FEW_VALUES) -> bool:
    """Whether numbers may be an index: as it was made, or filtered, shuffled or stacked."""
    values = column.drop_nulls().cast(pl.Float64).to_numpy()
    if values.size < 5 or values.min() < 0 or not is_whole(column):
        return False
    steps = np.diff(values)
    if steps.all() and np.count_nonzero(steps < 0) < values.size / shortest_run:
        return True
    distinct = np.unique(values).size
    complete = values.max() <= distinct and distinct > values.size / 5
    return distinct > _FEW_VALUES and (distinct == values.size or bool(complete))


def _is_stacked(column: pl.Series) -> bool:
    """Whether numbers count up by one in long runs, as an index does after `concat`."""
    steps = np.diff(column.head(_HEAD).cast(pl.Float64).to_numpy())
    return steps.size >= _FEW_VALUES and bool(np.mean(steps == 1) >= 0.95)


def _counts_rows(name: str, column: pl.Series) -> bool:
    """Whether whole numbers never tie, though they lie so close that measurements would.

    That holds for row numbers however they were sorted, shuffled or thinned.
    """
    if len(column) < _FEW_VALUES or not _starts_whole(column):
        return False
    head = column.head(_HEAD).drop_nulls()
    if len(head) < _FEW_VALUES or head.n_unique() < len(head) or not is_whole(column):
        return False
    if is_time_name(name) or not _STEP_WORDS.isdisjoint(words_of(name)):
        return False
    values = np.sort(column.drop_nulls().cast(pl.Float64).to_numpy())
    if values[0] < 0 or (steps := np.diff(values)).min() != 1:
        return False
    expected_ties = values.size**2 / (2 * steps.sum())
    return bool(expected_ties > 7 and not 1700 < values[0] < values[-1] < 2100)
