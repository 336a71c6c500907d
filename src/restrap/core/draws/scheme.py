"""What every scheme provides."""

from abc import ABC, abstractmethod

import numpy as np

from restrap.core.arrays import Array, Ints
from restrap.core.draws.bits import Word, generator_for


class Scheme(ABC):
    """Draws weights for units: rows, clusters of rows, or the distinct rows of a table.

    Units are sorted by stratum. `strata` holds where each begins, and then the number of units;
    one stratum of n is `np.array([0, n])`. `key` comes from `bits.key_for`.
    """

    seconds_per_unit = 2e-10

    def __init__(self, key: Word, strata: Ints) -> None:
        self.key = key
        self.strata = strata
        self.units = int(strata[-1])
        self.total = float(self.units)
        """What each replicate's weights add up to."""

    @abstractmethod
    def weights(self, replicates: range) -> Array:
        """One line per replicate, of bytes or floats."""

    def generator(self, replicates: range) -> np.random.Generator:
        return generator_for(self.key, replicates)
