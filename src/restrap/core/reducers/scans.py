"""Reductions of rows that are sorted once, and then scanned under each set of weights.

Each function takes its columns, and returns the order that it needs and the scan. A scan takes the
weights in that order, one line per resample, and the number of rows that each line stands for.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.reducers import ranks, windows


@dataclass(frozen=True)
class Scan:
    order: Ints
    reduce: Callable[[Floats, Floats], Floats]
    smooth: bool = True
    """Whether deleting one row at a time measures its variance."""
    influence: Callable[[Floats], Floats] | None = None
    """Its derivative by each weight, if it is linear in each."""
    takes_bytes: bool = False


def quantile(x: Floats, q: float) -> Scan:
    order, values = _sorted(x)
    return Scan(order, lambda w, sizes: windows.quantiles(w, sizes, values, q), smooth=False)


def trimmed_mean(x: Floats, cut: float) -> Scan:
    order, values = _sorted(x)
    return Scan(order, lambda w, sizes: windows.trimmed_means(w, sizes, values, cut))


def mad(x: Floats) -> Scan:
    order, values = _sorted(x)
    return Scan(order, lambda w, sizes: windows.median_distances(w, sizes, values), smooth=False)


def ks(x: Floats, condition: Bools) -> Scan:
    order, values = _sorted(x)
    member = condition[order].astype(float)
    return Scan(order, lambda w, _: ranks.largest_gaps(w, values, member), smooth=False)


def spearman(x: Floats, y: Floats) -> Scan:
    order, values = _sorted(x)
    by_y, y_values = _sorted(y[order])
    return Scan(order, lambda w, _: ranks.rank_correlations(w, values, by_y, y_values))


def precision_sum(score: Floats, positive: Bools) -> Scan:
    """Over the positives, the sum of the precision at each one's score."""
    order, values = _sorted(-score)
    member = positive[order].astype(float)
    return Scan(order, lambda w, _: ranks.precision_sums(w, values, member))


def pairs_won(score: Floats, positive: Bools) -> Scan:
    """Mann and Whitney's U: the pairs in which the positive scores higher, a tie being half."""
    negatives, positives = np.flatnonzero(~positive), np.flatnonzero(positive)
    (by_low, low), (by_high, high) = _sorted(score[negatives]), _sorted(score[positives])
    below, up_to = ranks.places(low, high)

    return Scan(
        np.concatenate([negatives[by_low], positives[by_high]]),
        lambda w, _: ranks.pairs_won(w, below, up_to),
        influence=lambda w: ranks.pair_influence(w, below, up_to),
        takes_bytes=True,
    )


def _sorted(x: Floats) -> tuple[Ints, Floats]:
    order = np.argsort(x)
    return order, x[order]
