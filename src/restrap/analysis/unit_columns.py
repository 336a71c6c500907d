"""Finds the columns that may group rows into units.

Names and a sample of the rows propose columns, so that a big table costs next to nothing. Whether
a column matters is then for `core.dependence` to say.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import comb

import numpy as np
import polars as pl

from restrap.analysis.column_names import (
    LEAST_COLLECTIVES,
    LEAST_INDIVIDUALS,
    LEAST_UNNAMED,
    is_label_name,
    is_time_name,
    least_units,
    may_name_units,
)
from restrap.core.arrays import Floats, Ints
from restrap.core.dependence import effective_count, sample_rows
from restrap.tables.columns import joint_codes, unnamed

_HEAD = 2_000
_FIRST_VALUES = 10
_COLUMNS_SEARCHED = 40
# Kish's effective number. A few big groups, such as towns, are categories unless named as units.
_FEWEST_EFFECTIVE = 15
_FEWEST_NESTED = 6


def grouping_columns(table: pl.DataFrame, exclude: Collection[str] = ()) -> list[str]:
    """Columns whose repeated values name units such as customers, likeliest first.

    A column counts if its name says so, if each of its values has one row at each time, or if each
    comes with its own values of the other measurements.
    """
    skipped = set(exclude)
    named = [(least_units(it), it) for it in table.columns if least_units(it) and it not in skipped]
    named.sort(key=lambda each: each[0])
    found = [name for least, name in named if _names_units(table.get_column(name), least)]
    # A time that has another role still shows a panel.
    searched = outermost([it for it in table.columns if it not in skipped or _is_time(table, it)])
    rows = sample_rows(table.height)
    counts = (count_distinct(table.get_column(name), rows) for name in searched)
    if any(LEAST_COLLECTIVES <= count < 0.9 * rows.size for count in counts):
        sample = _sample(table, searched, rows)
        keys = sorted(sample, key=lambda each: (each.dtype.is_numeric(), not each.is_whole))
        found += [*_of_a_panel(sample), *(key.name for key in keys if _has_traits(key, sample))]
    if rows.size < table.height:
        others = [name for name in searched if name not in found and may_name_units(name)]
        found += [name for name in others if _small_groups_have_traits(table, searched, name)]
    return list(dict.fromkeys(found))


def few_ids(table: pl.DataFrame, exclude: Collection[str]) -> Iterator[str]:
    """Columns such as `hospital_id` with too few values to split by, but enough to test by."""
    for name in (it for it in table.columns if least_units(it) == LEAST_COLLECTIVES):
        is_id = name not in exclude and is_label_name(name)
        if is_id and _names_units(table.get_column(name), LEAST_INDIVIDUALS):
            yield name


def label_columns(table: pl.DataFrame, exclude: Collection[str] = ()) -> Iterator[str]:
    """Columns of many repeated labels or codes, under any name, which may or may not be units."""
    for name in filter(
        may_name_units, outermost([it for it in table.columns if it not in exclude])
    ):
        column = unnamed(table, name).drop_nulls()
        if column.dtype == pl.String or is_code(column):
            sizes = column.unique_counts().cast(pl.Float64).to_numpy()
            if sizes.size and sizes.mean() >= 1.5 and effective_count(sizes) >= LEAST_UNNAMED:
                yield name


def nested_columns(table: pl.DataFrame, arm: str, exclude: Collection[str]) -> Iterator[str]:
    """Columns of labels that each have one value of `arm`, as cages have if they are dosed whole.

    So few that they would pass for a category, they are still what was assigned. Plain words, such
    as the days within a `weekend`, do count as a category, unless the column is named as units.
    """
    for name in outermost([it for it in table.columns if it not in exclude]):
        column = unnamed(table, name)
        numbered = column.dtype == pl.String and column.head(_HEAD).str.contains(r"\d").all()
        if may_name_units(name) and (numbered or least_units(name)):
            count = column.n_unique()
            if _FEWEST_NESTED <= count <= table.height / 2:
                arms = joint_codes([table.get_column(arm)], table.height)
                cells = joint_codes([column], table.height, within=arms)
                if cells.max() + 1 == count >= 2 * (arms.max() + 1):
                    yield name


def unit_codes(column: pl.Series, codes: Ints | None = None) -> Ints:
    """Each row's group, numbered from 0 in the order of the values or of their `codes`.

    A row with no value is a group of its own, after the others.
    """
    codes = joint_codes([column], len(column)) if codes is None else codes
    if not column.has_nulls():
        return codes
    missing = column.alias("").is_null().to_numpy()
    own = np.where(missing, codes.max() + np.cumsum(missing), codes)
    return joint_codes([pl.Series(own)], own.size)


def is_whole(column: pl.Series) -> bool:
    """Whether a column holds whole numbers, even if it stores them as floats."""
    if not column.dtype.is_float():
        return column.dtype.is_integer()
    first = column[0] if len(column) else None  # It rules out most columns at once.
    return (first is None or first.is_integer()) and bool((column.alias("") % 1 == 0).all())


def outermost(names: list[str]) -> list[str]:
    """The first and last columns, which is where a wide table keeps its labels."""
    return list(dict.fromkeys(names[: _COLUMNS_SEARCHED - 5] + names[-5:]))


def _names_units(column: pl.Series, least: int) -> bool:
    """Whether the values bear out a name that suggests units: `least` or more labels, repeated."""
    name, column = column.name, column.alias("").drop_nulls()
    if not (column.dtype == pl.String or is_whole(column.head(_HEAD))):
        return False
    count = column.n_unique()
    if count < least or len(column) - count < max(len(column) / 50, 2):
        return False
    if column.dtype == pl.String and count < LEAST_COLLECTIVES:
        # A few plain words, such as kinds of `bird` or an exam's `subject`, are a category.
        return not column.unique().str.contains(r"^\D{3,}$").all()
    if count < LEAST_UNNAMED and column.dtype.is_numeric() and _counts_within(column):
        return False
    # A bare `school` or `family` may be an amount.
    labelled = column.dtype == pl.String or is_label_name(name)
    many = count > (30 if least == LEAST_INDIVIDUALS else 100)
    return labelled or many or is_code(column)


def _counts_within(column: pl.Series) -> bool:
    """Whether numbers count the rows of other units, of uneven sizes, as `child_num` does."""
    values = column.cast(pl.Float64).to_numpy()
    sizes = np.unique_counts(values).counts
    dwindle = (np.diff(sizes) <= 0).all() and sizes[0] > 2 * sizes[-1]
    return bool(dwindle and np.mean((np.diff(values) == 1) | (values[1:] == values.min())) > 0.9)


def is_code(column: pl.Series) -> bool:
    """Whether numbers could be labels: whole ones that do not pile up as amounts do."""
    column = column.alias("").drop_nulls()
    if column.is_empty() or not (is_whole(column.head(_HEAD)) and is_whole(column)):
        return False
    return not _piles_up(*np.unique_counts(column.cast(pl.Float64).to_numpy()))


def _piles_up(values: Floats, sizes: Ints) -> bool:
    """Whether rows crowd into a part of the range, and each value is as common as those near it.

    Codes may crowd too, but how often a code comes has nothing to do with its neighbours.
    """
    evenly = (values - values[0] + 1) / (values[-1] - values[0] + 1)
    crowding = np.abs(sizes.cumsum() / sizes.sum() - evenly).max()  # Kolmogorov's distance.
    if crowding <= 0.1 or sizes.max() <= 4 * sizes.min():
        return False
    if values.size < LEAST_UNNAMED and 1 < values[0] < LEAST_UNNAMED:
        return True  # Too few to judge by their neighbours, but codes would not start here.
    places, reach = np.arange(values.size), max(values.size // 10, 2)
    first, last = np.maximum(places - reach, 0), np.minimum(places + reach, values.size - 1)
    below = np.cumulative_sum(sizes, include_initial=True)
    density = (below[last + 1] - below[first] - sizes) / (values[last] - values[first])
    own, near = (each - each.mean() for each in (np.log(sizes), np.log(density)))
    # By chance the correlation has a standard error of 1/√k, among k values.
    least_correlation = np.clip(2.5 / values.size**0.5, 0.15, 0.55)
    return bool(own @ near > least_correlation * np.sqrt((own @ own) * (near @ near)))


def count_distinct(column: pl.Series, rows: Ints) -> int:
    """The number of distinct values in these rows. NumPy has less overhead, so it goes first."""
    if column.has_nulls() or column.dtype not in (pl.Float64, pl.Int64):
        return column.alias("").gather(rows).n_unique()
    values = np.sort(column.to_numpy()[rows])
    return 1 + int(np.count_nonzero(values[1:] != values[:-1]))


@dataclass(frozen=True)
class _Sampled:
    """A column's sampled rows, as ranks from 1, with 0 where a value is missing."""

    name: str
    column: pl.Series
    dtype: pl.DataType
    ranks: Ints
    is_whole: bool
    is_time: bool

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.ranks)))

    @property
    def tied_pairs(self) -> float:
        sizes = np.bincount(self.ranks)[1:]
        return float(sizes @ (sizes - 1) / 2)

    @cached_property
    def is_measurement(self) -> bool:
        return self.dtype.is_numeric() and self.count >= LEAST_UNNAMED / 2

    @property
    def may_be_units(self) -> bool:
        return (self.dtype == pl.String or self.dtype.is_numeric()) and may_name_units(self.name)

    @property
    def holds_labels(self) -> bool:
        return self.dtype == pl.String or (self.is_whole and is_code(self.column))


def _sample(table: pl.DataFrame, names: list[str], rows: Ints) -> list[_Sampled]:
    """The columns that tell a time, or that have values enough to be units or their traits."""
    found = []
    sample = pl.DataFrame([table.get_column(name).alias(str(at)) for at, name in enumerate(names)])
    sample = sample if rows.size == table.height else sample[rows]
    for name, column in zip(names, sample, strict=True):
        is_time = _is_time(table, name)
        if column.dtype.is_float() or (column.dtype.is_integer() and not column.has_nulls()):
            values = column.to_numpy()
            known = ~np.isnan(values)
            ranks = (np.unique(values, return_inverse=True)[1] + 1) * known
            whole = bool(known.any() and (np.floor(values) == values)[known].all())
        elif is_time or column.n_unique() >= LEAST_COLLECTIVES:
            ranks = column.rank("dense").fill_null(0).to_numpy().astype(np.int64)
            whole = column.dtype.is_integer()
        else:
            continue
        found.append(_Sampled(name, column, column.dtype, ranks, whole, is_time))
    return found


def _is_time(table: pl.DataFrame, name: str) -> bool:
    return is_time_name(name) or table.get_column(name).dtype.is_temporal()


def _of_a_panel(sample: list[_Sampled]) -> Iterator[str]:
    """Labels that never repeat within a time, though by chance they often would."""
    times = [each for each in sample if each.is_time]
    for time, key in product(times[:2], (each for each in sample if each.may_be_units)):
        rows = key.ranks.size
        if key.count >= LEAST_COLLECTIVES and time.tied_pairs * key.tied_pairs > 7 * comb(rows, 2):
            cells = key.ranks * (rows + 1) + time.ranks
            if np.diff(np.sort(cells)).all() and key.holds_labels:
                yield key.name


def _small_groups_have_traits(table: pl.DataFrame, names: list[str], name: str) -> bool:
    """A sample of a big table's rows seldom holds two of a small group, so this samples groups."""
    column, rows = unnamed(table, name), sample_rows(table.height)
    is_label = column.dtype == pl.String or is_whole(column.head(_FIRST_VALUES))
    if not is_label or count_distinct(column, rows) < rows.size / 3:
        return False
    labels = column.gather(rows[::10]).drop_nulls()
    rows = np.flatnonzero(column.is_in(labels.implode()).fill_null(False).to_numpy())
    if rows.size < 1.5 * len(labels) or not (column.dtype == pl.String or is_code(column)):
        return False
    sample = _sample(table, names, rows[sample_rows(rows.size)])
    return any(_has_traits(key, sample) for key in sample if key.name == name)


def _has_traits(key: _Sampled, sample: list[_Sampled]) -> bool:
    """Whether each value of `key` has its own measurements.

    One of them must never vary within a value or, if the key holds labels, most must vary little.
    """
    rows = key.ranks.size
    if not (LEAST_UNNAMED <= key.count < min(rows - 10, 0.9 * rows) and key.may_be_units):
        return False
    measurements = [each.ranks for each in sample if each.is_measurement and each is not key]
    sizes = np.bincount(key.ranks)[1:]
    sizes = sizes[sizes > 0]
    known, repeats = sizes.sum(), sizes.sum() - sizes.size
    # The commonest value may stand for "none", in this column and in another alike.
    if not measurements or repeats - sizes.max() < max(10, known / 10):
        return False
    if effective_count(sizes) < _FEWEST_EFFECTIVE:
        return False
    # A sample's ranks fit in 16 bits, which NumPy sorts in linear time.
    order = np.argsort(key.ranks.astype(np.int16), kind="stable")[rows - known :]
    values = np.array(measurements).take(order, axis=1)
    means = np.add.reduceat(values, sizes.cumsum() - sizes, axis=1) / sizes
    within = (np.einsum("ij,ij->i", values, values) - means**2 @ sizes) / repeats
    constant = within < 1e-6
    steady = within < 0.4 * values.var(axis=1)
    enough = max(steady.size / 2, 2) if repeats >= sizes.size else np.inf
    if not constant.any() and steady.sum() < enough:
        return False
    # What goes smoothly with a number, such as its square, merely restates it.
    steps, noise = np.diff(means), 2 * within * np.mean(1 / sizes)
    jumpy = np.mean(steps**2, axis=1) - noise > 0.3 * means.var(axis=1)
    rough = jumpy & (np.mean(steps != 0, axis=1) > 0.5)
    return bool((rough & constant).any() or ((rough & steady).sum() >= enough and key.holds_labels))
