"""Intervals that need no resampling: for a proportion, and for a quantile."""

import numpy as np
from scipy.special import betainc, betaincinv

from restrap.core.arrays import Floats
from restrap.core.intervals.evidence import Curve, Evidence


def binomial(evidence: Evidence) -> Curve | None:
    if not evidence.binomial:
        return None
    successes = round(evidence.value * evidence.trials)
    return lambda p: clopper_pearson(successes, evidence.trials, p)


def clopper_pearson(successes: float | Floats, trials: float | Floats, p: Floats) -> Floats:
    """Clopper and Pearson's (1934) ends, for counts that need not be whole.

    >>> clopper_pearson(30, 30, np.array([0.025, 0.975])).round(4).tolist()
    [0.8843, 1.0]
    """
    upper = p > 0.5
    ends = betaincinv(successes + upper, trials - successes + 1 - upper, p)
    return np.where(np.isnan(ends), upper, ends)


def order_statistics(evidence: Evidence) -> Curve | None:
    """The number of rows below a quantile is binomial, whatever the distribution.

    Where even the most extreme row is not far enough out, the end is infinite.
    """
    if evidence.order is None:
        return None
    values, up_to, q = evidence.order
    size = int(up_to[-1])

    def end(p: float) -> float:
        rank = _rank(size, q, p) if p <= 0.5 else size + 1 - _rank(size, 1 - q, 1 - p)
        if 1 <= rank <= size:
            return float(values[up_to.searchsorted(rank)])
        return -np.inf if rank < 1 else np.inf

    return lambda p: np.array([end(each) for each in p])


def _rank(size: int, q: float, tail: float) -> int:
    """The highest rank whose row lies above the q quantile with probability `tail` at most."""
    low, high = 0, size
    while low < high:
        middle = (low + high + 1) // 2
        if betainc(size - middle + 1, middle, 1 - q) <= tail:
            low = middle
        else:
            high = middle - 1
    return low
