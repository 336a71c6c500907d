"""Counts the degrees of freedom of a standard error by the units that carry the statistic.

A table's length does not tell: a million rows say no more about 12 buyers than those 12 do.
"""

import math
from collections.abc import Iterator

import numpy as np

from restrap.core.aggregates.leaves import leaves_of
from restrap.core.aggregates.quantity import Quantity
from restrap.core.arrays import Floats, Ints
from restrap.core.intervals.evidence import Precision
from restrap.core.reducers.reducer import Reducer


def independent_precision(
    reducer: Reducer, quantity: Quantity, strata: Ints, shares: Floats | None, trials: float
) -> Precision:
    """`shares` has each unit's share of the variance, if known. `trials` is NaN but for a rate."""
    within_strata = max(reducer.total - strata.size + 1, 1)
    df = min([within_strata, *_group_dfs(reducer, quantity, shares)])
    shortfall = math.sqrt(max(reducer.total / within_strata, 1 + 1 / df))
    if shares is None:
        return Precision(shortfall, df, float(np.fmin(df, np.maximum(trials - 1, 1))))
    return Precision(shortfall, df, min(df, satterthwaite_df(shares, reducer.frequency)))


def satterthwaite_df(shares: Floats, frequency: Floats | None = None) -> float:
    """The degrees of freedom of a variance that units hold these shares of.

    That is about n for n normal values, n/4 for exponential ones, and 2k for k rare events. The
    formula (Satterthwaite, 1946) gives two too many when there are few.

    >>> round(satterthwaite_df(np.r_[np.full(12, 1 / 12), np.zeros(100_000)]))
    22
    """
    if frequency is None:
        concentration = shares @ shares - 1 / shares.size
    else:
        concentration = shares @ (shares / frequency) - 1 / frequency.sum()
    return max(2 / max(float(concentration), 1e-300) - 2, 2)


def _group_dfs(reducer: Reducer, quantity: Quantity, shares: Floats | None) -> Iterator[float]:
    """For each `where=` or `weight=`: Kish's effective size less one, over its share of variance.

    The least of these is Welch's figure for like groups, and a little safer for unlike ones.
    """
    weights = {id(leaf.weight): leaf.weight for leaf in leaves_of([quantity])}
    for weight in weights.values():
        if reducer.starts is not None:
            rows = np.ones(reducer.starts[-1], dtype=bool) if weight is None else weight
            weight = np.add.reduceat(rows, reducer.starts[:-1], dtype=float)
        if weight is None or not weight.any():
            continue
        weight = weight / weight.max()
        counted = weight if reducer.frequency is None else weight * reducer.frequency
        size = round(float(counted.sum() ** 2 / (counted @ weight)), 9)
        share = 1.0 if shares is None else min(float(shares @ (weight > 0)), 1.0)
        yield max(size - 1, 1) / max(share, 1e-300)
