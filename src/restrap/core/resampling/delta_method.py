"""Each replicate's own standard error, from the spread of the units' influence in it."""

from collections.abc import Iterable, Sequence

import numpy as np

from restrap.core.aggregates.quantity import Values
from restrap.core.arrays import Array, Floats, Ints, IntVector, Matrix, Weights
from restrap.core.jit import summing_kernel
from restrap.core.reducers.reducer import Reducer

# A unit with more than 1/500 of a variance is sure to be kept, so an error is off by 2% at most.
_BY_INFLUENCE = 500
_BY_SIZE = 250
_FROM_EACH_STRATUM = 20


def delta_errors(reducer: Reducer, known: Values, weights: Array, strata: Ints) -> Floats:
    """Standard errors by the delta method, or NaN for a statistic with no derivative."""
    errors = np.full((len(reducer.quantities), len(weights)), np.nan)
    smooth = {at: each for at, each in enumerate(reducer.quantities) if reducer.has_influence(each)}
    for line, influence in zip(
        smooth, reducer.influence([*smooth.values()], known, weights), strict=True
    ):
        errors[line] = _spread(influence, weights, strata)
    return errors


class Subsample:
    """Estimates the errors of some statistics on a long table, at the cost of a short one.

    It keeps the units that carry their variance or any of their sums, and a systematic sample of
    the others, weighted up to stand for the rest (Horvitz and Thompson, 1952). `shares` has, for
    each of the statistics in `lines`, each unit's share of its variance.
    """

    def __init__(
        self, reducer: Reducer, strata: Ints, lines: Sequence[int], shares: Iterable[Floats]
    ) -> None:
        sizes, inclusion = np.diff(strata), _BY_SIZE * reducer.sums.largest_shares()
        least = np.maximum(_FROM_EACH_STRATUM / sizes, _BY_SIZE / reducer.units)
        np.maximum(inclusion, np.repeat(least, sizes), out=inclusion)
        if reducer.frequency is not None:
            inclusion *= np.maximum(reducer.frequency / reducer.frequency.mean(), 1)
        for each in shares:
            np.maximum(inclusion, _BY_INFLUENCE * each, out=inclusion)
        np.minimum(inclusion, 1, out=inclusion)
        passed = np.floor(np.cumsum(inclusion) + 0.5)
        self.units = np.flatnonzero((np.diff(passed, prepend=0) > 0) | (inclusion == 1))
        self._expansion = 1 / inclusion[self.units]
        self._strata = self.units.searchsorted(strata)
        self._lines, self._line_count = lines, len(reducer.quantities)
        self._reducer = reducer.restricted([reducer.quantities[at] for at in lines], self.units)

    def errors(self, weights: Array) -> Floats:
        """From weights on the kept units. The other statistics' errors are NaN."""
        reducer, expanded = self._reducer, weights * self._expansion
        known = reducer.known(reducer.reduce(expanded), expanded.sum(axis=1))
        errors = np.full((self._line_count, len(weights)), np.nan)
        errors[self._lines] = delta_errors(reducer, known, expanded, self._strata)
        return errors


@summing_kernel
def _spread(influence: Matrix, weights: Weights, strata: IntVector) -> Floats:
    """The root of each line's weighted sum of squares within strata, with Bessel's correction."""
    found = np.empty(len(influence))
    for line in range(len(influence)):
        within = about_zero = 0.0
        for stratum in range(strata.size - 1):
            values = influence[line, strata[stratum] : strata[stratum + 1]]
            counts = weights[line, strata[stratum] : strata[stratum + 1]]
            size = first = second = 0.0
            for unit in range(values.size):
                size += counts[unit]
                first += counts[unit] * values[unit]
                second += counts[unit] * values[unit] ** 2
            within += (second - first**2 / max(size, 1e-300)) * size / max(size - 1, 1.0)
            about_zero += second
        found[line] = 0.0 if within <= 1e-13 * about_zero else np.sqrt(within)
    return found
