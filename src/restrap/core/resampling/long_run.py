"""Measures serial dependence, to choose a block length and to correct what blocks leave out."""

import math

import numpy as np

from restrap.core.arrays import Floats
from restrap.core.dependence import autocovariances, slow_components, slow_turns

_LONGEST_TRANSFORM = 2**16
_SLOW_SHARE = 0.25


def best_block_length(series: Floats, *, stationary: bool) -> int:
    """Politis and White (2004), as corrected by Patton, Politis and White (2009)."""
    n = series.size
    run = max(5, int(math.log10(n)))
    reach = math.ceil(math.sqrt(n)) + run
    covariances = autocovariances(series, reach + run)
    if covariances[0] <= 0 or covariances.size <= run:
        return 1
    small = np.abs(covariances[1:] / covariances[0]) < 2 * math.sqrt(math.log10(n) / n)
    quiet = np.flatnonzero(np.convolve(small, np.ones(run), "valid") == run)
    width = min(2 * max(int(quiet[0]), 1) if quiet.size else reach, reach, covariances.size - 1)
    lags = np.arange(1, width + 1)
    tapered = np.minimum(1, 2 * (1 - lags / width)) * covariances[lags]
    slope, spectrum = 2 * (lags @ tapered), covariances[0] + 2 * tapered.sum()
    variance = (2 if stationary else 4 / 3) * max(spectrum**2, 1e-12 * covariances[0] ** 2)
    length = (2 * slope**2 * n / variance) ** (1 / 3)
    return max(1, round(min(length, 3 * math.sqrt(n), n / 3)))


def long_run_correction(series: Floats, length: int, *, stationary: bool) -> tuple[float, float]:
    """How far a block bootstrap's standard error falls short, as a factor; and its df.

    Blocks miss the dependence that spans their joins. The yardstick is the mean square of the
    series' slowest cosine components, whose t statistic has Student's distribution (Lazarus, Lewis,
    Stock and Watson, 2018). An AR(1) fit says how many components are slow enough, and corrects for
    the fall of the spectrum across them.
    """
    n = series.size
    covariances = autocovariances(series, 12 * length if stationary else length)
    if covariances[0] <= 0:
        return 1.0, max(n / length - 1, 1.0)
    lags = np.arange(1, covariances.size)
    kept = (1 - 1 / length) ** lags if stationary else 1 - lags / length
    seen_by_blocks = covariances[0] + 2 * kept @ covariances[1:]
    count, fall = slow_components(covariances[1] / covariances[0], n, _SLOW_SHARE, slow_turns(n))
    long_run = 2 * np.mean(_slow_cosines(series - series.mean(), count) ** 2) / n / fall
    # The yardstick is noisy, so it may widen an interval but never narrow one.
    return math.sqrt(max(long_run / max(seen_by_blocks, 1e-12 * covariances[0]), 1)), float(count)


def _slow_cosines(series: Floats, count: int) -> Floats:
    """The first `count` cosine components after the constant.

    Slow ones barely change when neighbours are added up, so a long series is first cut into
    sums: an FFT of an awkward length in the millions would take longer than the bootstrap.
    """
    if series.size > _LONGEST_TRANSFORM:
        parts = max(_LONGEST_TRANSFORM, 1 << (8 * count).bit_length())
        series = np.add.reduceat(series, np.arange(parts) * series.size // parts)
    transform = np.fft.rfft(series, 2 * series.size)[1 : count + 1]
    half_step = np.exp(-0.5j * np.pi * np.arange(1, count + 1) / series.size)
    return np.asarray((transform * half_step).real)
