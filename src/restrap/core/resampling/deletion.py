"""The jackknife: statistics with one unit, or several, left out."""

import math
from itertools import combinations, islice

import numpy as np

from restrap.core.aggregates.quantity import Quantity
from restrap.core.arrays import Array, Floats, Ints
from restrap.core.draws.bits import Word
from restrap.core.draws.scheme import Scheme
from restrap.core.draws.subsets import Subsets
from restrap.core.reducers.reducer import Reducer
from restrap.core.reducers.sorted_rows import SortedRows
from restrap.core.resampling.replicates import batch_size, batches

_SHEET_NUMBERS = 2**18


def leave_one_out(reducer: Reducer, units: range, *, rescan: bool = True) -> Floats:
    """Each statistic without each of these units. For sums, that is a subtraction.

    Most scans have to be run again for every unit. Without `rescan`, their statistics are NaN.
    """
    own = reducer.own_lines
    sums, scans = own[: reducer.sums.width], own[reducer.sums.width :]
    scanned = [
        _scan_without(reducer, each, float(value[0]), units, rescan=rescan)
        for each, value in zip(reducer.scans, scans, strict=True)
    ]
    values = np.empty((len(reducer.quantities), len(units)))
    for sheet in batches(range(len(units)), _SHEET_NUMBERS // max(len(own), 1)):
        part = slice(sheet.start, sheet.stop)
        terms = reducer.sums.terms(slice(units.start + sheet.start, units.start + sheet.stop))
        lines = np.vstack([_difference(sums, terms), *(each[part] for each in scanned)])
        values[:, part] = reducer.values(reducer.known(lines, reducer.total - 1))
    return values


def rescanned_rows(reducer: Reducer) -> int:
    """How many rows `leave_one_out` has to scan again for each unit."""
    return sum(each.rows.size for each in reducer.scans if not _subtracts(reducer, each))


def subtracts(reducer: Reducer, quantity: Quantity) -> bool:
    """Whether `leave_one_out` needs no rescan for this statistic."""
    return all(_subtracts(reducer, each) for each in reducer.scans_of(quantity))


def deletions(key: Word, units: int, deleted: int, most: int) -> tuple[Scheme, int]:
    """Every way to delete so many units, or `most` random ways if there are more; and how many."""
    smaller = min(deleted, units - deleted)
    if smaller < 20 and (ways := math.comb(units, smaller)) <= most:
        return _EveryDeletion(key, units, deleted), ways
    return Subsets(key, np.array([0, units]), np.array([units - deleted])), most


def bias_and_error(value: float, values: Floats, units: int, deleted: int) -> tuple[float, float]:
    """Shao and Wu's (1989) delete-d estimates, which for d = 1 are Quenouille's and Tukey's."""
    scale = (units - deleted) / deleted
    shifts = values - value
    return scale * float(shifts.mean()), math.sqrt(scale * shifts.var())


def centred_influence(left_out: Floats, strata: Ints, frequency: Floats | None) -> Floats:
    """How much each unit moves the statistic, from the leave-one-out values, within strata."""
    starts, sizes = strata[:-1], np.diff(strata)
    shifts = left_out[0] - left_out
    totals = sizes if frequency is None else np.add.reduceat(frequency, starts)
    means = np.add.reduceat(shifts if frequency is None else shifts * frequency, starts) / totals
    repeats = sizes if sizes.size > 1 else 1  # One stratum broadcasts, which spares memory.
    shifts -= np.repeat(means, repeats)
    shifts *= np.repeat(1 - 1 / totals, repeats)
    return np.asarray(shifts)


class _EveryDeletion(Scheme):
    def __init__(self, key: Word, units: int, deleted: int) -> None:
        super().__init__(key, np.array([0, units]))
        self._deleted = deleted
        self.total = float(units - deleted)

    def weights(self, replicates: range) -> Array:
        ways = combinations(range(self.units), self._deleted)
        chosen = np.array(list(islice(ways, replicates.start, replicates.stop)))
        masks = np.ones((len(replicates), self.units), dtype=np.uint8)
        np.put_along_axis(masks, chosen, 0, axis=1)
        return masks


def _difference(sums: Floats, terms: Floats) -> Floats:
    """A sum that only this unit adds to must come to 0, and not to rounding error."""
    left = sums - terms
    left[np.abs(left) <= 1e-15 * np.abs(sums)] = 0
    return left


def _subtracts(reducer: Reducer, rows: SortedRows) -> bool:
    return rows.scan.influence is not None and not reducer.clustered


def _scan_without(
    reducer: Reducer, rows: SortedRows, value: float, units: range, *, rescan: bool
) -> Floats:
    if _subtracts(reducer, rows):
        return np.asarray(value - rows.influence(reducer.own_weights)[0, units.start : units.stop])
    if not rescan:
        return np.full(len(units), np.nan)
    values = []
    for batch in batches(units, batch_size(reducer.units)):
        weights = np.repeat(reducer.own_weights, len(batch), axis=0)
        weights[np.arange(len(batch)), batch] -= 1
        values.append(rows.reduce(weights))
    return np.concatenate(values)
