"""Intervals and p-values for many estimates at once, from the moments of their errors.

They need no resamples, so they reach the tiny p-values that a thousand pairs call for.
"""

from dataclasses import dataclass, fields

import numpy as np
from scipy.special import stdtr

from restrap.core.arrays import Bools, Floats, Ints, IntVector, Matrix
from restrap.core.jit import summing_kernel
from restrap.core.validation.uncertainty import t_quantile


@summing_kernel
def power_sums(lines: Matrix, first: IntVector, second: IntVector) -> Floats:
    """(3, pairs): the sums of the squares, cubes and fourth powers of one line less another."""
    sums = np.empty((3, first.size))
    for pair in range(first.size):
        ours, theirs = lines[first[pair]], lines[second[pair]]
        squares = cubes = fourths = 0.0
        for at in range(ours.size):
            gap = ours[at] - theirs[at]
            square = gap * gap
            squares += square
            cubes += square * gap
            fourths += square * square
        sums[0, pair], sums[1, pair], sums[2, pair] = squares, cubes, fourths
    return sums


@dataclass(frozen=True)
class SkewedT:
    """Student's t, lengthened on the side that each estimate skews towards.

    That side gets Hall's (1992) first-order term twice, as the bootstrap's own t interval does.
    """

    value: Floats
    error: Floats
    skewness: Floats
    """The skewness of the estimate itself, not of one unit."""
    df: Floats
    least_p_value: Floats | float = 0.0
    error_below: Floats | float = 0.0
    error_above: Floats | float = 0.0
    """More error on one side alone, as from a heavy tail."""
    skewed_df: Floats | float = np.inf
    """Fewer degrees of freedom on the longer side, where a few units carry the variance."""

    def take(self, places: Ints, signs: Ints | int = 1) -> "SkewedT":
        """Some of the estimates, each negated if its sign says so."""
        value, skewness = signs * self.value[places] + 0.0, signs * self.skewness[places]
        least, below, above, skewed_df = (
            np.broadcast_to(each, self.value.shape)[places]
            for each in (self.least_p_value, self.error_below, self.error_above, self.skewed_df)
        )
        sides = np.where(signs > 0, below, above), np.where(signs > 0, above, below)
        error, df = self.error[places], self.df[places]
        return SkewedT(value, error, skewness, df, least, *sides, skewed_df)

    def with_others(self, places: Bools, others: "SkewedT") -> "SkewedT":
        """With the estimates at these places replaced."""
        merged = {it.name: np.full(places.size, getattr(self, it.name)) for it in fields(self)}
        for name, values in merged.items():
            values[places] = getattr(others, name)
        return SkewedT(**merged)

    def ends(self, level: float) -> tuple[Floats, Floats]:
        def reach(side: int) -> Floats:
            t = t_quantile(self._df(side), (1 + level) / 2)
            return np.asarray((t + self._bend(side) * (2 * t**2 + 1)) * self._error(side))

        return self.value - reach(-1), self.value + reach(1)

    def p_value(self) -> Floats:
        """Two-sided, against 0."""
        return self.p_beyond(0.0, np.where(self.value > 0, 1, -1))

    def p_beyond(self, null: float, side: Ints | int) -> Floats:
        """One less the level at which the interval lies just above (1) or below (−1) `null`."""
        gap, bend = side * (self.value - null), self._bend(-side)
        with np.errstate(divide="ignore", invalid="ignore"):
            reach = np.clip(np.where(gap == 0, 0, gap / self._error(-side)) - bend, 0, 1e100)
        t = 2 * reach / (1 + np.sqrt(1 + 8 * bend * reach))
        return np.asarray(
            np.maximum(2 * stdtr(self._df(-side), -t), self.least_p_value).clip(max=1)
        )

    def _df(self, side: Ints | int) -> Floats:
        return np.where(self._bend(side) > 0, np.minimum(self.df, self.skewed_df), self.df)

    def _error(self, side: Ints | int) -> Floats:
        return np.hypot(self.error, np.where(side > 0, self.error_above, self.error_below))

    def _bend(self, side: Ints | int) -> Floats:
        return np.maximum(side * np.nan_to_num(self.skewness), 0) / 3
