"""Rearrangements that cut a column loose from the others, and the p-values that they give.

Each returns, for every row, the row whose value it takes. Rows that depend on each other must
still do so afterwards, or chance patterns would be rarer under the null than in the data.
"""

import numpy as np

from restrap.core.arrays import Floats, Ints

# Clusters trade values within bands of about this many, taken in order of size.
_BAND = 8
_TIE = 1e-9


def shuffled(strata: Ints, generator: np.random.Generator) -> Ints:
    """A permutation within each stratum."""
    donors = np.empty(strata.size, dtype=np.int64)
    donors[np.argsort(strata, kind="stable")] = np.lexsort((generator.random(strata.size), strata))
    return donors


def traded(clusters: Ints, generator: np.random.Generator) -> Ints:
    """Each cluster takes the values of one of like size, from a random row on, wrapping around."""
    sizes = np.bincount(clusters)
    ranks = np.argsort(np.lexsort((generator.random(sizes.size), sizes)))
    partners = shuffled(ranks * max(sizes.size // _BAND, 1) // sizes.size, generator)
    order, starts = np.argsort(clusters, kind="stable"), np.cumsum(sizes) - sizes
    places = np.argsort(order) - starts[clusters] + generator.integers(sizes[partners])[clusters]
    donors = partners[clusters]
    return order[starts[donors] + places % sizes[donors]]


def shifted(times: Ints, least: int, generator: np.random.Generator) -> Ints:
    """A circular shift by at least `least` time values, which keeps the autocorrelation."""
    order, starts = np.argsort(times, kind="stable"), np.cumsum(np.bincount(times))
    least = min(least, starts.size // 2)
    steps = generator.integers(least, starts.size - least, endpoint=True)
    return np.roll(order, -starts[steps - 1])[np.argsort(order)]


def p_values(observed: Floats, null: Floats) -> Floats:
    """(hits + 1) / (repeats + 1), where a hit is a null value at least as large, or undefined."""
    slack = _TIE * np.abs(observed)
    hits = np.count_nonzero(~(null < (observed - slack)[..., None]), axis=-1)
    return np.asarray((hits + 1) / (null.size + 1))
