"""How often clusters are claimed, and how often intervals on a series of returns cover."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.signal import lfilter

import restrap
from benchmarks.calibration.tables import Row, Table, coverage, size
from restrap.core.arrays import Floats

RESAMPLES = 499
ROWS = 30
Random = np.random.Generator
Shocks = Callable[[Random, int, int], Floats]
"""Draws (series, rows), with mean 0 and variance 1."""


def independent(random: Random, series: int, rows: int) -> Floats:
    return np.asarray(random.standard_t(6, (series, rows)) / 1.5**0.5)


def autocorrelated(random: Random, series: int, rows: int) -> Floats:
    shocks = independent(random, series, rows + 30)
    return np.asarray(lfilter([0.91**0.5], [1, -0.3], shocks)[:, 30:])


def garch(random: Random, series: int, rows: int) -> Floats:
    shocks, variance = independent(random, series, rows + 100), np.ones(series)
    for day in shocks.T:
        day *= np.sqrt(variance)
        variance = 0.05 + 0.1 * day**2 + 0.85 * variance
    return shocks[:, 100:]


def skewed(random: Random, series: int, rows: int) -> Floats:
    """A lognormal's mirror image, whose skewness is −1.75."""
    gains = np.exp(0.125) - random.lognormal(0, 0.5, (series, rows))
    return np.asarray(gains / np.sqrt(np.expm1(0.25) * np.exp(0.25)))


def _returns_row(shocks: Shocks, rows: int, edge: float, samples: int) -> Row:
    """The true drawdown is the mean over 10,000 series of this length."""
    random = np.random.default_rng([rows, round(100 * edge)])
    growth = np.log1p(0.01 * (edge + shocks(random, 10_000, rows))).cumsum(axis=1)
    falls = -np.expm1(growth - np.maximum.accumulate(growth.clip(min=0), axis=1))
    returns = 0.01 * (edge + shocks(random, samples, rows))

    def covered(statistic: str, truth: float, **fields: str) -> str:
        spec = {"kind": "bootstrap", "statistics": [statistic], "resamples": RESAMPLES, **fields}
        runs = (restrap.run({**spec, "seed": at}, {"r": r}) for at, r in enumerate(returns))
        found = (each.estimates[0].interval for each in runs)
        return coverage(float(np.mean([each.low <= truth <= each.high for each in found])), rows)

    cells = [covered("max_drawdown(r)", falls.max(axis=1).mean()), "", ""]
    if shocks is not autocorrelated:
        truths = {"mean(r)": 0.01 * edge, "sharpe(r)": edge}
        cells[1:] = [covered(*each, scheme="wild") for each in truths.items()]
    return [shocks.__name__, f"{rows:,}", f"{edge:g}", *cells]


def _two_groups(gaps: Sequence[float], random: Random) -> Floats:
    """Half of the rows are moved by `gaps`."""
    return np.asarray(random.normal(size=(len(gaps), ROWS)) + np.outer(gaps, np.arange(ROWS) % 2))


def _long_tailed(correlation: float, random: Random) -> Floats:
    shared, own = random.normal(size=100), random.normal(size=(5, 100))
    return np.asarray(np.exp(correlation**0.5 * shared + (1 - correlation) ** 0.5 * own))


def _counts(random: Random) -> Floats:
    return np.asarray(1.0 * random.poisson(1.5, (4, 40)))


def _uniform(random: Random) -> Floats:
    return random.random((4, 100))


def _clusters_row(kind: str, name: str, draw: Callable[[Random], Floats], samples: int) -> Row:
    """A search is slow, so there are a tenth as many."""
    random = np.random.default_rng(list(name.encode()))
    tables = (draw(random) for _ in range(max(samples // 10, 1)))
    named = ({f"x{at}": column for at, column in enumerate(each)} for each in tables)
    found = [restrap.run({"kind": kind}, each).directions[0].clustered for each in named]
    share = float(np.mean(found))
    return [kind, name, size(share) if name.startswith("None") else f"{100 * share:.1f}"]


RETURNS = Table(
    "Returns",
    ["Returns", "Rows", "Edge", "Drawdown", "Mean, `wild`", "Sharpe, `wild`"],
    [
        *(
            partial(_returns_row, shocks, rows, edge)
            for shocks in (independent, autocorrelated, garch)
            for rows, edge in ((250, 0.05), (500, 0.2))
        ),
        partial(_returns_row, skewed, 60, 0.3),
    ],
)
CLUSTERS = Table(
    "Clusters claimed",
    ["Kind", f"Groups in {ROWS} × 8", "Claimed"],
    [
        partial(_clusters_row, kind, name, draw)
        for kind in ("pp_clustering", "pp_dynamic_clustering")
        for name, draw in {
            "None": partial(_two_groups, [0] * 8),
            "None, in 100 × 5 lognormal": partial(_long_tailed, 0),
            "None, in the same with logs that correlate at 0.5": partial(_long_tailed, 0.5),
            "None, in 40 × 4 counts": _counts,
            "None, in 100 × 4 uniform": _uniform,
            "Two, 2 sd apart in every column": partial(_two_groups, [2] * 8),
            "Two, 6 sd apart in one column": partial(_two_groups, [6] + [0] * 7),
        }.items()
    ],
)
