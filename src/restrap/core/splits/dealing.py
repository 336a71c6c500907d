"""Deals rows out at random, keeping groups whole and strata even."""

import numpy as np

from restrap.core.arrays import Floats, Ints
from restrap.core.splits.folds import Units

# With this many groups a fold, dealing in turn evens the folds as well as placing each with care.
_MANY_GROUPS = 200


def deal(units: Units, folds: int, random: np.random.Generator) -> Ints:
    """Each row's fold. No fold is empty, given at least as many units as folds."""
    if units.groups is not None and units.count < _MANY_GROUPS * folds:
        return _placed(_contents(units), folds, random)[units.groups]
    dealt = np.empty(units.count, dtype=np.int64)
    turns = np.tile(np.arange(folds), units.count // folds + 1)
    dealt[_shuffled(units, random)[0]] = turns[: units.count]
    return units.by_row(dealt)


def shuffled_share(units: Units, fraction: float, random: np.random.Generator) -> Ints:
    """The rows of a random share of the units, with each stratum on both sides if it can be."""
    order, sizes = _shuffled(units, random)
    wanted = np.clip(round(units.count * fraction), 1, units.count - 1)
    quotas = np.diff(np.round(np.cumsum(sizes) * wanted / units.count), prepend=0)
    quotas = np.minimum(np.maximum(quotas, 1), sizes - 1).astype(np.int64)
    places = np.arange(units.count) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    chosen = np.zeros(units.count, dtype=bool)
    chosen[order[places < np.repeat(quotas, sizes)] if quotas.any() else order[:1]] = True
    return np.flatnonzero(units.by_row(chosen))


def _shuffled(units: Units, random: np.random.Generator) -> tuple[Ints, Ints]:
    """The units in random order within each stratum, and the strata's sizes."""
    order = random.permutation(units.count)
    if units.strata is None:
        return order, np.array([units.count])
    strata = units.strata if units.groups is None else _rarest_held(_contents(units))
    sizes = np.bincount(strata)
    keys = strata[order].astype(np.min_scalar_type(sizes.size))
    return order[np.argsort(keys, kind="stable")], sizes[sizes > 0]


def _contents(units: Units) -> Floats:
    """The share of each stratum (columns) that each group (lines) holds."""
    assert units.groups is not None
    strata = np.zeros(units.size, dtype=np.int64) if units.strata is None else units.strata
    width = int(strata.max()) + 1
    cells = np.bincount(units.groups * width + strata, minlength=units.count * width)
    return np.asarray(cells.reshape(-1, width) / np.bincount(strata))


def _rarest_held(contents: Floats) -> Ints:
    held = contents > 0
    return np.asarray((held / held.sum(axis=0)).argmax(axis=1))


def _placed(contents: Floats, folds: int, random: np.random.Generator) -> Ints:
    """Puts each group where its strata are scarcest, those that hold a rare stratum first.

    Groups of about the same size come in random order, so that repeats differ.
    """
    holders = np.count_nonzero(contents, axis=0)[_rarest_held(contents)]
    bulk = contents.max(axis=1) * random.uniform(1, 3, len(contents))
    filled = np.zeros((folds, contents.shape[1]))
    placed = np.empty(len(contents), dtype=np.int64)
    for count, group in enumerate(np.lexsort((-bulk, holders))):
        fold = count if count < folds else (filled @ (contents[group] + 1e-9)).argmin()
        filled[fold] += contents[group]
        placed[group] = fold
    return placed
