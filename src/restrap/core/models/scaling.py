"""Brings columns, one per line, to a common scale."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from restrap.core.arrays import Floats
from restrap.core.models.candidates import Scaling

# The squares of smaller numbers come near to rounding to 0.
TINY = 1e-120
# The reciprocals of smaller numbers overflow, so such a spread is taken for none.
NEGLIGIBLE = 1e-300
# Single precision cuts a standard deviation this small, or this far below the mean, into only
# about a thousand steps.
_COARSE = 1e-4
_LARGEST_SINGLE = 1e30


@dataclass(frozen=True)
class Scaler:
    centre: Floats
    spread: Floats

    @classmethod
    def learn(cls, columns: Floats, scaling: Scaling) -> Self:
        low, high = columns.min(axis=1), columns.max(axis=1)
        if scaling == "robust":
            first, centre, third = np.quantile(columns, [0.25, 0.5, 0.75], axis=1)
            spread = np.where(third > first, third - first, _deviations(columns, high - low))
        elif scaling == "range":
            centre, spread = low, high - low
        else:
            centre, spread = columns.mean(axis=1), _deviations(columns, high - low)
        varies = (high > low) & (spread > NEGLIGIBLE)
        return cls(np.where(varies, centre, low), np.where(varies, spread, 1.0))

    @classmethod
    def for_single_precision(cls, columns: Floats) -> Self:
        """Standardises only the columns that would lose their detail, such as Unix times."""
        usual = cls.learn(columns, "standard")
        coarse = usual.spread < _COARSE * np.maximum(np.abs(usual.centre), 1)
        lost = coarse | (usual.spread > _LARGEST_SINGLE)
        return cls(np.where(lost, usual.centre, 0.0), np.where(lost, usual.spread, 1.0))

    def apply(self, columns: Floats) -> Floats:
        centred = columns - self.centre[:, None]
        centred /= self.spread[:, None]
        return centred


def _deviations(columns: Floats, ranges: Floats) -> Floats:
    """Standard deviations, even of numbers too small to square."""
    found, tiny = columns.std(axis=1), (ranges > 0) & (ranges < TINY)
    found[tiny] = (columns[tiny] / ranges[tiny, None]).std(axis=1) * ranges[tiny]
    return np.asarray(found)
