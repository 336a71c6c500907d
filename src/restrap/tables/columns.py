"""Takes a table's columns as arrays.

Polars reads names such as `*` and `^a$` as patterns, even in a Series' own methods. So columns are
fetched one by one, and lose their names before any method computes on them.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, count

import numpy as np
import polars as pl

from restrap.core.arrays import Bools, Floats, Ints
from restrap.errors import InputError
from restrap.tables.dates import zone_of

Level = bool | int | float | str

FEW_CODES = 10
_NAMED_CODES = 200
FEWEST_RARE = 5
_CLASS_NAME = re.compile(r"(?i)(^|[\W_])(class|label|category)([\W_]?(id|idx|index|code))?$")


def select(table: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    wanted = list(dict.fromkeys(names))
    return table if wanted == table.columns else pl.DataFrame([*map(table.get_column, wanted)])


def distinct_names(names: Iterable[str]) -> list[str]:
    """Column names for a table of outputs, in which a repeat gets a number."""
    taken: dict[str, None] = {}
    for name in names:
        choices = chain([name], (f"{name} ({number})" for number in count(2)))
        taken[next(each for each in choices if each not in taken)] = None
    return list(taken)


def unnamed(table: pl.DataFrame, name: str) -> pl.Series:
    return table.get_column(name).alias("")


def is_complete(table: pl.DataFrame, names: Iterable[str]) -> Bools:
    """Which rows have a value in every one of these columns."""
    complete = np.ones(table.height, dtype=bool)
    for name in names:
        if table.get_column(name).has_nulls():
            complete &= unnamed(table, name).is_not_null().to_numpy()
    return complete


def complete_rows(table: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    complete = is_complete(table, names)
    return table if complete.all() else table.filter(complete)


def numbers(column: pl.Series) -> Floats:
    """The column as floats, with NaN for a missing value. An undefined value is refused."""
    values = np.ascontiguousarray(column.cast(pl.Float64).to_numpy())
    finite = np.isfinite(values)
    if values.size - np.count_nonzero(finite) > column.null_count():
        row = int(np.argmax(~finite & column.alias("").is_not_null().to_numpy()))
        raise InputError(
            f"Column {column.name!r} holds {values[row]} in row {row} (counting from 0), which is "
            "not a finite number. Correct it, or leave such rows out with `prepare.where`."
        )
    return values


def matrix(table: pl.DataFrame, names: Sequence[str]) -> Floats:
    """The columns side by side, as `numbers` gives them, each contiguous in memory."""
    columns = np.empty((len(names), table.height))
    for place, name in enumerate(names):
        columns[place] = numbers(table.get_column(name))
    return columns.T


def codes(column: pl.Series) -> tuple[Ints, list[Level]]:
    """Each row's place among the column's sorted levels (-1 if missing), and those levels."""
    places = _places(column)
    return places, plain(column.alias("")[one_row_each(places)])


def looks_coded(column: pl.Series) -> bool:
    """Whether numbers seem to stand for classes: two values, or a short run of repeated ones.

    The run may be longer under a name such as `label`.

    >>> [looks_coded(pl.Series(each * 4)) for each in ([3, 7], [-1, 0, 1], [1, 2, 4], [8, 9, 10])]
    [True, True, False, False]
    """
    most = _NAMED_CODES if _CLASS_NAME.search(column.name[-100:]) else FEW_CODES
    column = column.alias("")
    if column.head(1000).n_unique() > most + 1:
        return False
    values = column.drop_nulls().unique().sort().to_numpy()
    if values.size <= 2:
        return bool(values.size == 2)
    run = values[0] in (-1, 0, 1) and bool((np.diff(values) == 1).all())
    return run and values.size <= min(most, column.count() / 4)


def is_lopsided(classes: pl.Series) -> bool:
    """Whether one class is so common that always calling it passes for high accuracy."""
    sizes = classes.alias("").drop_nulls().unique_counts().to_numpy().astype(np.int64)
    return bool(FEWEST_RARE <= sizes.sum() - sizes.max(initial=0) <= sizes.sum() / 4)


def fractional_share(column: pl.Series) -> float:
    """The share of a column's values that are numbers, but not whole ones."""
    if not column.dtype.is_float():
        return 0.0
    values = column.to_numpy()
    return np.count_nonzero(np.floor(values) < values) / max(column.count(), 1)


def as_numbers(column: pl.Series) -> pl.Series:
    """Text as the numbers that it spells, with true as 1. Any other word becomes missing.

    >>> as_numbers(pl.Series(["2", " 2.5", "True", "[invalid]", "nan"])).to_list()
    [2.0, 2.5, 1.0, None, None]
    """
    text = column.alias("").str.strip_chars().str.to_lowercase()
    text = text.replace({"true": "1", "false": "0"})
    values = text.cast(pl.Float64, strict=False)
    return values.set(~values.is_finite().fill_null(False), None)


def comparable(columns: Sequence[pl.Series]) -> list[pl.Series]:
    """Columns of labels in one type. Among numbers, text stands for the number that it spells.

    >>> [each.to_list() for each in comparable([pl.Series([1, 2]), pl.Series(["1.0", "?"])])]
    [['1', '2'], ['1', '?']]
    """
    columns = [each.alias("") for each in columns]
    if len({zone_of(each.dtype) for each in columns}) > 1:
        columns = [c.dt.convert_time_zone("UTC") if c.dtype == pl.Datetime else c for c in columns]
    texts = [each.dtype == pl.String for each in columns]
    if any(texts) and not all(texts):
        return list(map(_spelled, columns))
    dtype = pl.concat([each.clear().to_frame() for each in columns], how="vertical_relaxed").dtypes
    return [each.cast(dtype[0]) for each in columns]


def _spelled(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        long = column.str.contains(r"^-?\d{16,}$").fill_null(False)  # A float would round these.
        return _spelled(as_numbers(column).set(long, None)).fill_null(column)
    if not column.dtype.is_float():
        return (column.cast(pl.Int8) if column.dtype == pl.Boolean else column).cast(pl.String)
    return (column + 0.0).cast(pl.String).str.strip_suffix(".0")


def joint_codes(columns: Iterable[pl.Series], rows: int, within: Ints | None = None) -> Ints:
    """Numbers the distinct combinations of `within` and these columns from 0, in sorted order."""
    joint = np.zeros(rows, dtype=np.int64) if within is None else within
    for column in columns:
        places = _places(column) + 1
        joint = _places(pl.Series(joint * (int(places.max()) + 1) + places))
    return joint


def one_row_each(places: Ints) -> Ints:
    """For codes that run from 0 with no gaps: the last row that has each."""
    rows = np.empty(int(places.max(initial=-1)) + 2, dtype=np.int64)  # The last takes the -1s.
    rows[places] = np.arange(places.size)
    return rows[:-1]


def rows_of_each(places: Ints) -> list[Ints]:
    """For codes that run from 0: the rows that have each, in order."""
    return np.split(np.argsort(places, kind="stable"), np.cumsum(np.bincount(places))[:-1])


def _places(column: pl.Series) -> Ints:
    column = column.alias("")
    if column.dtype == pl.String:
        levels = column.drop_nulls().unique().sort()
        return column.cast(pl.Enum(levels)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
    if column.has_nulls() or column.is_empty():
        return (column.rank("dense").cast(pl.Int64) - 1).fill_null(-1).to_numpy()
    if column.dtype.is_integer() or column.dtype == pl.Boolean:
        values = column.cast(pl.Int64).to_numpy()
        low, high = int(values.min()), int(values.max())
        if high - low <= 2 * values.size:  # Counting is many times faster than sorting.
            values = values - low
            return np.asarray((np.cumsum(np.bincount(values) > 0) - 1).take(values))
    return np.unique(column.to_numpy(), return_inverse=True)[1]


def plain(column: pl.Series) -> list[Level]:
    """The column's values as JSON holds them."""
    if column.dtype.is_temporal():
        return [value and value.isoformat() for value in column]
    return column.to_list()
