"""The coverage of the bootstrap's default interval, beside SciPy's default (BCa)."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

import restrap
from benchmarks.calibration.populations import POPULATIONS, STATISTICS, Columns, Population
from benchmarks.calibration.tables import Table, coverage

RESAMPLES = 999
# SciPy's BCa takes time as the square of the rows, so on larger tables it gets fewer samples.
SCIPY_ROWS = 100


def _covariance(x: Any, y: Any) -> Any:
    return (x * y).mean(-1) - x.mean(-1) * y.mean(-1)


def _auc(truth: Any, score: Any) -> Any:
    positives = truth.sum(-1)
    wins = (stats.rankdata(score, axis=-1) * truth).sum(-1) - positives * (positives + 1) / 2
    return wins / positives / (truth.shape[-1] - positives)


PLAIN: dict[str, tuple[list[str], Callable[..., Any]]] = {
    "mean": (["x"], lambda x: x.mean(-1)),
    "median": (["x"], lambda x: np.median(x, -1)),
    "variance": (["x"], lambda x: x.var(-1, ddof=1)),
    "ratio": (["y", "z"], lambda y, z: y.mean(-1) / z.mean(-1)),
    "correlation": (["x", "y"], lambda x, y: _covariance(x, y) / x.std(-1) / y.std(-1)),
    "slope": (["x", "y"], lambda x, y: _covariance(x, y) / x.var(-1)),
    "accuracy": (["truth", "called"], lambda truth, called: (truth == called).mean(-1)),
    "AUC": (["truth", "score"], _auc),
}


def _row(population: Population, n: int, samples: int) -> list[str]:
    random = np.random.default_rng([POPULATIONS.index(population), n])
    tables = [population.draw(random, n) for _ in range(samples)]
    spec = {"kind": "bootstrap", "statistics": [*STATISTICS.values()], "resamples": RESAMPLES}
    results = (
        restrap.run({**spec, **population.spec, "seed": seed}, table)
        for seed, table in enumerate(tables)
    )
    ours = np.array(
        [[(e.value, e.interval.low, e.interval.high) for e in each.estimates] for each in results],
        dtype=float,
    )
    fewer = samples // (2 if tables[0]["x"].size <= SCIPY_ROWS else 10)
    theirs = np.array([_scipy(table, random) for table in tables[:fewer]])
    truths = population.truths()
    cells = [
        _cell(ours[:, at], theirs[:, at], truths[name], n) for at, name in enumerate(STATISTICS)
    ]
    return [population.name, f"{n:,}", *cells]


def _scipy(table: Columns, random: np.random.Generator) -> list[tuple[float, float]]:
    def interval(names: list[str], statistic: Callable[..., Any]) -> Any:
        columns = [table[name].astype(float) for name in names]
        return stats.bootstrap(
            columns,
            lambda *drawn, axis: statistic(*drawn),
            n_resamples=RESAMPLES,
            paired=len(columns) > 1,
            rng=random,
        ).confidence_interval

    with warnings.catch_warnings(action="ignore"):
        return [interval(*PLAIN[name]) for name in STATISTICS]


def _cell(ours: Any, theirs: Any, truth: float, n: int) -> str:
    """Our coverage, our median width over the estimates' own 95% range, and SciPy's coverage."""
    values, low, high = ours.T
    covered = np.mean((low <= truth) & (truth <= high))
    width = np.nanmedian(high - low) / np.ptp(np.nanquantile(values, [0.025, 0.975]))
    peer = np.mean((theirs[:, 0] <= truth) & (truth <= theirs[:, 1]))
    return f"{coverage(covered, n)} ×{width:.1f} ({100 * peer:.0f})"


TABLE = Table(
    "Bootstrap intervals",
    ["Population", "n", *(name[0].upper() + name[1:] for name in STATISTICS)],
    [
        partial(_row, population, n)
        for population in POPULATIONS
        for n in ((10, 30, 200) if population.dependence == "clustered" else (10, 30, 100, 1000))
    ],
)
