"""What every scheme provides."""

from abc import ABC, abstractmethod

import numpy as np

from restrap.core.arrays import Array, Ints
from restrap.core.draws.bits import Word, generator_for

_TILE_WEIGHTS = 2**18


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

    def sequences(self, replicates: range) -> Array:
        """For a scheme that draws units in turn: one line per replicate, in the order drawn.

        These need not be the resamples that `weights` gives.
        """
        raise NotImplementedError

    def generator(self, replicates: range) -> np.random.Generator:
        return generator_for(self.key, replicates)


class Domain(Scheme):
    """Some of another scheme's units, which are at `places` there, each with the weight it got."""

    def __init__(self, whole: Scheme, places: Ints, strata: Ints) -> None:
        super().__init__(whole.key, strata)
        self._whole, self._places = whole, places
        self.seconds_per_unit = whole.seconds_per_unit * whole.units / self.units + 1e-9

    def weights(self, replicates: range) -> Array:
        # Some schemes' draws depend on the batch, so every domain asks for the same batches.
        size = max(_TILE_WEIGHTS // self._whole.units, 1)
        firsts = range(replicates.start // size * size, replicates.stop, size)
        tiles = (self._whole.weights(range(first, first + size)) for first in firsts)
        drawn = np.vstack([tile.take(self._places, axis=1) for tile in tiles])
        return drawn[replicates.start - firsts.start : replicates.stop - firsts.start]
