"""How far a series remembers, which is the gap that a split in time needs."""

import numpy as np

from restrap.core.arrays import Floats, Ints

_LATEST = 50_000  # Enough values to tell.
_FAINT = 0.05


def autocorrelations(series: Floats, lags: int) -> Floats:
    """At lags 1 to `lags`. A constant series has none."""
    centred = series - series.mean()
    if centred @ centred <= 1e-20 * (series @ series):
        return np.zeros(lags)
    if lags == 1:
        return np.array([centred[1:] @ centred[:-1] / (centred @ centred)])
    power = np.abs(np.fft.rfft(centred, 1 << (2 * series.size).bit_length())) ** 2
    products = np.fft.irfft(power)
    return np.asarray(products[1 : lags + 1] / products[0])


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
