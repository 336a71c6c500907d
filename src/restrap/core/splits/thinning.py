"""Thins the folds' training rows, for a learning curve."""

import numpy as np

from restrap.core.arrays import Floats
from restrap.core.splits.folds import Folds, Units
from restrap.core.streams import stream


def thinned(folds: Folds, units: Units, fraction: float, seed: int) -> Folds:
    """The folds with only a fraction of their training rows.

    Smaller fractions are subsets of larger ones. Groups stay whole and strata even. In time, it is
    the latest rows that are kept.
    """
    weights, places = folds.train_weights().copy(), _places(units, seed)
    for line in weights:
        own = np.sort(places[line > 0])
        line[places > own[min(max(round(fraction * own.size), 2), own.size) - 1]] = 0
    return Folds(folds.rows, folds.tests, folds.sizes, weights)


def _places(units: Units, seed: int) -> Floats:
    """A sort key for each row. Thinning keeps those with the lowest."""
    if units.times is not None:
        return -units.times.astype(float)
    places = stream(seed, "thinning").permutation(units.count) / units.count
    if units.strata is None or units.groups is not None:
        return units.by_row(places)
    sizes = np.bincount(units.strata)
    ranks = np.argsort(np.argsort(units.strata + places)) - (np.cumsum(sizes) - sizes)[units.strata]
    return np.asarray((ranks + places * 1e-3) / sizes[units.strata])
