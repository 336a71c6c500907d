"""Measures how alike rows are within groups and along time, and how far a series remembers."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import TypeVar

import numpy as np

from restrap.core.arrays import Array, Floats, Ints
from restrap.core.streams import stream

Variance = TypeVar("Variance", float, Floats)

_LATEST = 50_000  # Enough values to tell.
_FAINT = 0.05
_SAMPLE = 2_000

SURE = 3.0
"""The z score from which dependence is taken as shown: a few tables in 1,000 that have none."""


def effective_count(sizes: Array) -> float:
    """Kish's number of equal groups that groups of these sizes are worth."""
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def carriers_df(concentration: Floats | float) -> Floats:
    """A variance's degrees of freedom, from the sum of its units' squared shares, less 1/n.

    That is about n for n normal values, n/4 for exponential ones, and 2k for k rare events. The
    formula (Satterthwaite, 1946) gives two too many when there are few.

    >>> float(carriers_df(1 / 12))
    22.0
    """
    return np.maximum(2 / np.maximum(concentration, 1e-300) - 2, 2)


def clustering(values: Floats, groups: Ints, *, ordered: bool = False) -> tuple[float, float]:
    """A z score against independence, and the factor by which groups raise a mean's variance.

    `ordered` groups may be the values of an amount, whose effect is smooth. Then rows count as
    alike only so far as they are clearly more alike than the rows of neighbouring groups.
    """
    values, groups = _centred(values, groups)
    squares = values * values
    if not (total := squares.sum()):
        return 0.0, 1.0
    sizes, sums, spreads = (np.bincount(groups, each) for each in (None, values, squares))
    # The products of pairs within groups, and what centring has taken from them.
    pairs = sizes @ (sizes - 1)
    excess = sums @ sums - total + total * pairs / values.size**2
    if ordered:
        excess -= 1.5 * pairs * max(sums[1:] @ sums[:-1], 0) / max(sizes[1:] @ sizes[:-1], 1)
    # Each pair's own size measures the noise, so heavy tails and unequal spreads do no harm.
    noises = np.maximum(spreads**2 - np.bincount(groups, squares * squares), 0)
    if not noises.any():
        return 0.0, 1.0
    # With few groups the sum is skewed like a chi-square; Wilson and Hilferty's root undoes that.
    spread = 2 / (9 * np.sqrt(noises).sum() ** 2 / noises.sum())
    ratio = 1 + 3 * np.sqrt(spread) * excess / np.sqrt(2 * noises.sum())
    return float((np.cbrt(ratio) - 1 + spread) / np.sqrt(spread)), float(1 + excess / total)


def persistence(values: Floats, ranks: Ints) -> tuple[float, float]:
    """A z score against independence, and the factor by which time raises a mean's variance."""
    values, ranks = _centred(values, ranks)
    sums = np.bincount(ranks, values)[np.bincount(ranks) > 0]
    squares = sums * sums
    if sums.size < 4 or not (total := squares.sum()):
        return 0.0, 1.0
    lags = np.arange(1, min(round(sums.size ** (1 / 3)), 10) + 1)
    products = np.array([sums[lag:] @ sums[:-lag] for lag in lags]) + total / sums.size
    noises = np.array([squares[lag:] @ squares[:-lag] for lag in lags]) + 1e-12 * total**2
    weights = 1 - (lags - 1) / lags.size
    # The first lag shows a short memory best, and all of them together a long and faint one.
    z = max(products[0] / noises[0] ** 0.5, weights @ products / (weights**2 @ noises) ** 0.5)
    return float(z), float(1 + 2 * weights @ products / total)


def are_parted(groups: Ints, folds: Ints) -> bool:
    """Whether many of the rows that share a group lie in different folds."""
    order = np.argsort(groups, kind="stable")
    starts = np.diff(groups[order], prepend=-1) > 0
    firsts = np.flatnonzero(starts)[starts.cumsum() - 1]
    return bool(np.count_nonzero(folds[order] != folds[order[firsts]]) > np.sum(~starts) / 10)


def crossed_variances(
    variance_by: Callable[[Ints], Variance], units: Ints, others: Iterable[Ints]
) -> Iterator[tuple[Variance, float]]:
    """What each other grouping adds to a variance by `units` (or to several), with its df.

    That is the variance by its own groups, less the variance by the cells that it shares with the
    units, which both have counted (Cameron, Gelbach and Miller, 2011).
    """
    for groups in others:
        sizes = np.bincount(groups)
        df = effective_count(sizes) - 1
        cells = np.unique_inverse(units * sizes.size + groups).inverse_indices
        if df >= 1:
            added = variance_by(groups) * (1 + 1 / df) - variance_by(cells)
            if np.any(added > 0):
                yield added * (added > 0), df


def slow_turns(n: int) -> Floats:
    """The cosine of the frequency of each component of n values that could count as slow."""
    most = max(int(0.4 * n ** (2 / 3)), min(4, n - 1))
    return np.cos(np.pi * np.arange(1, most + 1) / n)


def slow_components(correlation: float, n: int, share: float, turns: Floats) -> tuple[int, float]:
    """How many cosine components of a series are slow, and their mean spectrum over that at zero.

    Both are those of an AR(1) series with this lag-1 `correlation`. The count is a `share` of the
    values that are in effect independent. Kernels compile this, so it keeps to what numba can.
    """
    rho = min(max(correlation + (1 + 3 * correlation) / n, 0.0), 1 - 2 / n)  # Kendall (1954).
    count = min(max(int(share * n * (1 - rho)), 4), turns.size)
    return count, float(((1 - rho) ** 2 / (1 - 2 * rho * turns[:count] + rho**2)).mean())


def wanders(values: Floats) -> bool:
    """Whether values go both ways, and move further in five rows than in one, as a series' do.

    A table that is merely sorted by some category has steps, but no such drift between them. One
    that is sorted within categories seldom turns back, and then by a leap, unlike a price index.
    """
    steps = np.diff(values)
    back, forth = sorted((steps[steps > 0], -steps[steps < 0]), key=len)
    if back.size < 3 or autocorrelations(values, 1)[0] <= 0.7:
        return False
    if back.size <= steps.size / 10 and np.median(back) > 2 * np.median(forth):
        return False
    return bool(np.median(np.abs(values[5:] - values[:-5])) > 1.5 * np.median(np.abs(steps)) > 0)


def is_sorted_in_blocks(values: Floats) -> bool:
    """Whether a measurement keeps rising, but for a few falls to where it began."""
    steps = np.diff(values)
    rises = np.mean(steps >= 0) > 0.9 and np.mean(steps > 0) > 0.5
    return bool(rises and steps.min() < -np.ptp(values) / 2 and np.unique(steps).size > 10)


def drifts(values: Floats) -> bool:
    """Whether a target stays near its last value, though the table is not sorted by it."""
    steps = np.diff(values)
    if steps @ steps >= values.size * values.var():
        return False
    if min(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)) < 5:
        return False
    # A cubic takes up much of a short series' drift.
    return bool(autocorrelations(detrended(values), 1)[0] > 0.5 - 10 / values.size)


def autocovariances(series: Floats, lags: int) -> Floats:
    centred = series - series.mean()
    lags = min(lags, series.size - 1)
    if lags < 200:
        sums = np.correlate(np.pad(centred, (0, lags)), centred)
    else:
        spectrum = np.abs(np.fft.rfft(centred, 1 << (series.size + lags).bit_length())) ** 2
        sums = np.fft.irfft(spectrum)[: lags + 1]
    return np.asarray(sums / series.size, dtype=float)


def autocorrelations(series: Floats, lags: int) -> Floats:
    """At lags 1 to `lags`. A constant series has none."""
    found = autocovariances(series, lags)
    return found[1:] / found[0] if found[0] > 1e-20 * np.mean(series**2) else np.zeros(lags)


def detrended(series: Floats, weights: Ints | None = None) -> Floats:
    """What a cubic in time leaves."""
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, series.size), 3)
    weighted = basis.T if weights is None else basis.T * weights
    return np.asarray(series - basis @ np.linalg.lstsq(weighted @ basis, weighted @ series)[0])


def overlap(series: Floats) -> int:
    """The k of a series that sums k steps of something, such as a 20-day return; or else 0.

    A step enters such a sum once and leaves it k values later, so the series' changes have a
    correlation of −1/2 at lag k, and none at the lags beside it.
    """
    series = series[-_LATEST:]
    if series.size < 20 or not _remembers(series):
        return 0
    found = autocorrelations(np.diff(series), series.size // 4)
    lag = int(found[1:].argmin()) + 1
    depth = np.median(found[max(lag - 3, 1) : lag + 4]) - found[lag]
    return lag + 1 if min(depth, -found[lag]) > max(0.2, 3.5 / series.size**0.5) else 0


def reach(series: Floats, *, endless: bool = False) -> int:
    """The first lag at which a series' autocorrelation has faded, or 0 if it has none.

    One that lasts past a tenth of the series gives 0 too, or that tenth if it may be `endless`.
    """
    series = series[-_LATEST:]
    if (most := series.size // 10) < 2 or not _remembers(series):
        return 0
    found = autocorrelations(series, most)
    faded = np.flatnonzero(found < _FAINT)
    return int(faded[0]) + 1 if faded.size else most * endless


def _remembers(series: Floats) -> bool:
    # Each pair's own size measures the noise, so a spell of high volatility is no memory.
    centred = series - series.mean()
    products = centred[1:] * centred[:-1]
    sure = products.sum() > 3 * np.linalg.norm(products)
    return bool(sure and autocorrelations(series, 1)[0] > 0.2)


@lru_cache(maxsize=4)
def sample_rows(rows: int) -> Ints:
    """All the rows of a small table, or pairs of neighbours from all over a big one, in order."""
    if rows <= _SAMPLE:
        return np.arange(rows)
    firsts = stream(0, "sample of rows").integers(rows - 1, size=_SAMPLE // 2)
    return np.union1d(firsts, firsts + 1)


def without_outliers(values: Floats) -> Floats:
    """With the highest and lowest hundredth drawn in, unless nothing else varies."""
    sample = np.sort(values[sample_rows(values.size)])
    low, high = sample[sample.size // 100], sample[-1 - sample.size // 100]
    return values.clip(low, high) if low < high else values


def _centred(values: Floats, codes: Ints) -> tuple[Floats, Ints]:
    """The usable rows' values, about their mean and with outliers drawn in, and their codes."""
    usable = np.isfinite(values) & (codes >= 0)
    if not usable.all():
        values, codes = values[usable], codes[usable]
    if not values.size or values.min() == values.max():
        return np.zeros(values.size), codes
    values = without_outliers(values.astype(float, copy=False))
    values = values - values.mean()
    return values / np.abs(values).max(), codes
