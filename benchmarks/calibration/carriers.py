"""Coverage where few rows carry a statistic, however many the table has."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtr

import restrap
from benchmarks.calibration.populations import Columns
from benchmarks.calibration.tables import Table, coverage, fewer

RESAMPLES = 999
Random = np.random.Generator


@dataclass(frozen=True)
class Setting:
    name: str
    statistic: str
    truth: float
    draw: Callable[[Random, int], Columns]
    sizes: tuple[int, ...]
    fields: dict[str, Any] = field(default_factory=dict)

    def intervals(self, kind: str, rows: int, samples: int) -> Any:
        """The estimate and its two ends, on each simulated table."""
        random = np.random.default_rng([SETTINGS.index(self), rows])
        spec = {"kind": kind, "statistics": [self.statistic], **self.fields}
        spec |= {"resamples": RESAMPLES} if kind == "bootstrap" else {}
        found = []
        for seed in range(samples):
            (each,) = restrap.run({**spec, "seed": seed}, self.draw(random, rows)).estimates
            low, high = each.interval.low, each.interval.high
            beyond = np.nan if each.interval.method == "none" else np.inf  # An open end covers.
            found.append(
                (each.value, -beyond if low is None else low, beyond if high is None else high)
            )
        return np.array(found, dtype=float).T


def _lognormal(sigma: float, random: Random, n: int) -> Columns:
    return {"x": random.lognormal(0, sigma, n)}


def _exponential(random: Random, n: int) -> Columns:
    return {"x": random.exponential(size=n)}


def _pareto(random: Random, n: int) -> Columns:
    return {"x": random.pareto(3, n)}


def _revenue(buyers: float, random: Random, n: int) -> Columns:
    return {"x": (random.random(n) < buyers) * random.lognormal(size=n), "b": np.arange(n) % 2 == 0}


def _claims(random: Random, n: int) -> Columns:
    return {"x": (random.random(n) < 0.02) * random.lognormal(0, 2, n)}


def _seasonal_revenue(random: Random, n: int) -> Columns:
    mood = lfilter([0.75**0.5], [1, -0.5], random.normal(size=n + 20))[20:]
    return {"x": (ndtr(mood) < 0.02) * random.lognormal(size=n)}


def _errors(random: Random, n: int) -> Columns:
    return {"y": np.zeros(n), "p": random.lognormal(0, 0.75, n)}


def _heavy_pair(random: Random, n: int) -> Columns:
    x, noise = random.standard_t(5, (2, n))
    return {"x": x, "y": 0.5 * x + 0.75**0.5 * noise}


def _rare_class(positives: int, random: Random, n: int) -> Columns:
    y = np.arange(n) < positives
    return {"y": y, "s": 1.2 * y + random.normal(size=n), "p": random.random(n) < 0.002 + 0.698 * y}


def _f1(positives: int, n: int) -> float:
    return 1.4 * positives / (1.7 * positives + 0.002 * (n - positives))


def _group(size: int, random: Random, n: int) -> Columns:
    """A small group with three times the others' spread, and the same mean and median."""
    few = np.arange(n) < size
    spread = np.where(few, 3, 1)
    return {"g": few, "x": spread * random.normal(size=n), "e": random.exponential(size=n)}


def _weighted(random: Random, n: int) -> Columns:
    x = random.normal(size=n)
    return {"x": x, "ok": x < 1, "e": random.exponential(size=n), "w": random.lognormal(0, 2, n)}


def _uneven_clusters(random: Random, n: int) -> Columns:
    """Thirty clusters, whose sizes fall as 1, 1/2, 1/3 and so on."""
    shares = 1 / np.arange(1, 31)
    cluster = np.repeat(np.arange(30), np.ceil(n * shares / shares.sum()).astype(int))
    return {"c": cluster, "x": random.normal(size=30)[cluster] + random.normal(size=cluster.size)}


def _sparse_pair(random: Random, n: int) -> Columns:
    x, y = (_revenue(0.02, random, n)["x"] for _ in range(2))
    return {"x": x, "y": y, "g": np.arange(n) < 30}


def _fan(random: Random, n: int) -> Columns:
    x = random.lognormal(size=n)
    return {"x": x, "y": x + x * random.normal(size=n)}


LONG, BOTH, FEW = (2100, 10_000, 100_000), (100, 5000), (20, 50, 200)
MEANS = "mean(x, where=g) - mean(x, where=not g)"
BUYERS = partial(_revenue, 0.02)
SPENT, AUC = 0.02 * np.exp(0.5), ndtr(1.2 / 2**0.5)
SETTINGS = [
    Setting("Mean, lognormal", "mean(x)", np.exp(0.5), partial(_lognormal, 1), LONG),
    Setting("Mean, lognormal(0, 2)", "mean(x)", np.exp(2), partial(_lognormal, 2), LONG),
    Setting("Mean, Pareto(3)", "mean(x)", 0.5, _pareto, LONG[:2]),
    Setting("Mean, 2% not 0", "mean(x)", SPENT, BUYERS, (500, *LONG)),
    Setting("Mean, 0.02% not 0", "mean(x)", SPENT / 100, partial(_revenue, 2e-4), (100_000,)),
    Setting("Mean, 2% not 0, Bayesian", "mean(x)", SPENT, BUYERS, (2100,), {"scheme": "bayesian"}),
    Setting(
        "Mean, 2% not 0, in time",
        "mean(x)",
        SPENT,
        _seasonal_revenue,
        (2100,),
        {"scheme": "stationary"},
    ),
    Setting("Lift, 2% not 0", "mean(x, where=b) / mean(x, where=not b)", 1, BUYERS, LONG[:2]),
    Setting("Variance, lognormal", "var(x)", np.e * (np.e - 1), partial(_lognormal, 1), LONG[:2]),
    Setting("RMSE, lognormal(0, 0.75)", "rmse(y, p)", np.exp(0.75**2), _errors, (5000,)),
    Setting("Correlation, both 2% not 0", "corr(x, y)", 0, _sparse_pair, (500, 5000)),
    Setting("Slope, both 2% not 0", 'coef(y, x)["x"]', 0, _sparse_pair, (1000,)),
    Setting("Means, 30 against the rest, 2% not 0", MEANS, 0, _sparse_pair, (1000,)),
    Setting("Correlation, t(5)", "corr(x, y)", 0.5, _heavy_pair, (5000,)),
    Setting("Slope, spread rising with a lognormal x", 'coef(y, x)["x"]', 1, _fan, BOTH),
    Setting("AUC, 12 positives", "roc_auc(y, s)", AUC, partial(_rare_class, 12), (5000,)),
    Setting("AUC, 50 positives", "roc_auc(y, s)", AUC, partial(_rare_class, 50), (50_000,)),
    Setting("F1, 12 positives", "f1(y, p)", _f1(12, 5000), partial(_rare_class, 12), (5000,)),
    Setting("Mean of a group of 3", "mean(x, where=g)", 0, partial(_group, 3), BOTH),
    Setting("Mean of a group of 8", "mean(x, where=g)", 0, partial(_group, 8), BOTH),
    Setting(
        "Mean of a group of 20, exponential", "mean(e, where=g)", 1, partial(_group, 20), (5000,)
    ),
    Setting("SD of a group of 8", "sd(x, where=g)", 3, partial(_group, 8), (5000,)),
    Setting("Means, 4 against the rest, sd 3 : 1", MEANS, 0, partial(_group, 4), BOTH),
    Setting("Means, 20 against the rest, sd 3 : 1", MEANS, 0, partial(_group, 20), BOTH),
    Setting("The same, in strata", MEANS, 0, partial(_group, 20), (5000,), {"strata": "g"}),
    Setting(
        "Medians, 8 against the rest, sd 3 : 1",
        MEANS.replace("mean", "median"),
        0,
        partial(_group, 8),
        (500,),
    ),
    Setting("Slope of a group of 4, sd 3 : 1", 'coef(x, g)["g"]', 0, partial(_group, 4), BOTH),
    Setting("Mean, lognormal(0, 2) weights", "mean(x, weight=w)", 0, _weighted, BOTH),
    Setting("The same, exponential", "mean(e, weight=w)", 1, _weighted, BOTH),
    Setting("Rate, the same weights", "mean(ok, weight=w)", ndtr(1), _weighted, BOTH),
    Setting("Median, the same weights", "median(x, weight=w)", 0, _weighted, (500,)),
    Setting(
        "Mean, 30 very uneven clusters", "mean(x)", 0, _uneven_clusters, (3000,), {"cluster": "c"}
    ),
    Setting("Mean of a few, lognormal(0, 2)", "mean(x)", np.exp(2), partial(_lognormal, 2), FEW),
    Setting("Mean, 2% lognormal(0, 2)", "mean(x)", 0.02 * np.exp(2), _claims, (1000, 4000)),
    Setting("Skewness, exponential", "skew(x)", 2, _exponential, (100, 1000)),
    Setting("Kurtosis, exponential", "kurtosis(x)", 6, _exponential, (200, 5000)),
]


def _row(place: int, rows: int, samples: int) -> list[str]:
    setting, samples = SETTINGS[place], fewer(samples, rows)
    kinds = ["bootstrap", *["jackknife"] * (set(setting.fields) <= {"cluster"})]
    cells = []
    for kind in kinds:
        values, low, high = setting.intervals(kind, rows, samples)
        covered = np.mean((low <= setting.truth) & (setting.truth <= high))
        width = np.nanmedian(high - low) / np.ptp(np.nanquantile(values, [0.025, 0.975]))
        cells.append(f"{coverage(covered, rows)} ×{width:.1f}")
    return [setting.name, f"{rows:,}", *cells, *[""] * (2 - len(cells))]


TABLE = Table(
    "When few rows carry the statistic",
    ["Statistic", "Rows", "Bootstrap", "Jackknife"],
    [partial(_row, at, rows) for at, setting in enumerate(SETTINGS) for rows in setting.sizes],
)
