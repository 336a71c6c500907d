"""Trains on a bootstrap sample, and tests on the rows that it missed."""

from dataclasses import dataclass

import numpy as np

from restrap.core.draws.bits import key_for
from restrap.core.draws.multinomial import Multinomial
from restrap.core.splits.folds import Folds, Split, Units

# A smaller stratum would put nearly all its rows in every sample, and so seldom test them.
_LEAST_STRATUM = 5


@dataclass(frozen=True)
class OutOfBag(Split):
    resamples: int

    def count(self, units: Units) -> int:
        return self.resamples

    def draw(self, units: Units, numbers: range, seed: int) -> Folds:
        key, strata = key_for(seed, "out of bag"), units.strata
        if strata is None or units.groups is not None or np.bincount(strata).min() < _LEAST_STRATUM:
            counts = units.by_row(Multinomial(key, np.array([0, units.count])).weights(numbers))
        else:
            starts = np.append(0, np.cumsum(np.bincount(strata)))
            places = np.argsort(np.argsort(strata, kind="stable"))
            counts = Multinomial(key, starts).weights(numbers).take(places, axis=1)
        return Folds.masked(counts == 0, counts)
