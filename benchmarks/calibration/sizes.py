"""How often permutation tests and bootstrap tests reject a true null at 5%."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.signal import lfilter

import restrap
from benchmarks.calibration.tables import Table, size

Columns = dict[str, Any]
Random = np.random.Generator
Draw = Callable[[Random, int], Columns]

RESAMPLES = 399
# Each number of rows, and the share of the study's tables that its cells get.
SIZES = {10: 1.0, 30: 1.0, 120: 1.0, 2_000: 0.5, 100_000: 0.2}
ROWS_PER_CLUSTER = 5

# All have a mean of 0 and a variance of 1.
SHAPES: dict[str, Callable[[Random, int], Any]] = {
    "normal": lambda random, n: random.normal(size=n),
    "exponential": lambda random, n: random.exponential(size=n) - 1,
    "lognormal": lambda random, n: (random.lognormal(size=n) - np.e**0.5) / (np.e**2 - np.e) ** 0.5,
    "t(3)": lambda random, n: random.standard_t(3, n) / 3**0.5,
    "98% zeros": lambda random, n: (
        ((random.random(n) < 0.02) * random.exponential(size=n) - 0.02) / 0.0396**0.5
    ),
}


def groups(shape: str, ratio: float = 3, small: int | None = None) -> Draw:
    """Group 0 has `ratio` times the spread of the others, and `small` rows or else a sixth."""

    def draw(random: Random, n: int) -> Columns:
        first = np.arange(n) < (small or max(n // 6, 4))
        return {
            "x": SHAPES[shape](random, n) * np.where(first, ratio, 1),
            "a": first,
            "g": np.where(first, 0, 1 + np.arange(n) % 2),
            "w": random.lognormal(size=n),
        }

    return draw


def related(shape: str, *, fanning: bool = False) -> Draw:
    """Uncorrelated columns. If `fanning`, the spread of y grows with the distance of x from 0."""

    def draw(random: Random, n: int) -> Columns:
        x, y = SHAPES[shape](random, n), SHAPES[shape](random, n)
        return {"x": x, "y": y * np.abs(x) if fanning else y}

    return draw


def pairs(shape: str) -> Draw:
    def draw(random: Random, n: int) -> Columns:
        before = random.normal(size=n)
        return {"x": before + SHAPES[shape](random, n), "y": before}

    return draw


def confounded(random: Random, n: int) -> Columns:
    """Three strata that differ both in their level and in how much of them is in group 0."""
    stratum = np.arange(n) % 3
    first = np.arange(n) // 3 % 10 <= stratum
    x = 5 * stratum + random.normal(size=n) * np.where(first, 3, 1)
    return {"x": x, "a": first, "s": stratum}


def clusters(random: Random, n: int) -> Columns:
    """n clusters, which a column names and which each lie in one group."""
    table = {
        name: each.repeat(ROWS_PER_CLUSTER) for name, each in groups("normal")(random, n).items()
    }
    table["x"] += random.normal(size=n * ROWS_PER_CLUSTER)
    return {**table, "customer_id": np.arange(n).repeat(ROWS_PER_CLUSTER)}


def series(random: Random, n: int) -> Columns:
    """Two unrelated series, in which neighbours correlate at 0.7."""
    x, y = lfilter([1], [1, -0.7], random.normal(size=(2, n + 20)))[:, 20:]
    return {"x": x, "y": y, "date": np.datetime64("2020-01-01") + np.arange(n)}


def rare_class(random: Random, n: int) -> Columns:
    """About twelve positives, whose scores vary three times as much."""
    positive = np.arange(n) < 12
    return {"a": positive, "x": random.normal(size=n) * np.where(positive, 3, 1)}


def shuffle(statistic: str, column: str = "a", **fields: Any) -> dict[str, Any]:
    return {"kind": "permutation_test", "statistic": statistic, "shuffle": column, **fields}


def resample(null: str, **fields: Any) -> dict[str, Any]:
    return {"kind": "bootstrap_test", "null": null, **fields}


def contrast(call: str, operator: str = "-") -> str:
    return f"{call}, where=a) {operator} {call}, where=not a)"


@dataclass(frozen=True)
class Null:
    test: str
    spec: dict[str, Any]
    population: str
    draw: Draw
    sizes: Sequence[int]


MEANS, F = shuffle(contrast("mean(x")), shuffle("anova_f(x, g)", "g")
CORR = shuffle("corr(x, y)", "y")
SWAP = {"kind": "permutation_test", "statistic": "mean(x - y)", "swap": ["x", "y"]}
SAME = resample("same_distribution", statistic=contrast("mean(x"), shuffle="a")
EQUAL = resample("equal_means", column="x", group="a", levels=[True, False])
MEAN = resample("mean", column="x", value=0)
UNEVEN = "normal, sd 3 : 1"
NULLS = [
    Null("Two means", MEANS, "lognormal", groups("lognormal", 1), (10, 120)),
    Null("Two means", MEANS, UNEVEN, groups("normal"), (10, 30, 120, 2_000, 100_000)),
    Null("Two means", MEANS, "exponential, sd 3 : 1", groups("exponential"), (30, 120, 2_000)),
    Null("Two means", MEANS, "lognormal, sd 3 : 1", groups("lognormal"), (120, 2_000)),
    Null("Two means", MEANS, "t(3), sd 3 : 1", groups("t(3)"), (120, 2_000)),
    Null("Two means", MEANS, "98% zeros, sd 3 : 1", groups("98% zeros"), (2_000, 100_000)),
    Null("Two means", MEANS, f"{UNEVEN}, group of 8", groups("normal", small=8), (2_000,)),
    Null(
        "Two means, greater", {**MEANS, "alternative": "greater"}, UNEVEN, groups("normal"), (120,)
    ),
    Null(
        "Two means, weights",
        shuffle(contrast("mean(x, weight=w")),
        UNEVEN,
        groups("normal"),
        (120, 2_000),
    ),
    Null(
        "Two means, strata", {**MEANS, "strata": "s"}, f"{UNEVEN}, confounded", confounded, (120,)
    ),
    Null(
        "Two means, cluster",
        {**MEANS, "cluster": "customer_id"},
        f"{UNEVEN}, clustered",
        clusters,
        (30,),
    ),
    Null("Two means, no cluster named", MEANS, f"{UNEVEN}, clustered", clusters, (30, 120)),
    Null("Welch's t", shuffle("welch_t(x, a)"), UNEVEN, groups("normal"), (30, 120)),
    Null("Two medians", shuffle(contrast("median(x")), UNEVEN, groups("normal"), (30, 120)),
    Null("AUC", shuffle("roc_auc(a, x)"), f"{UNEVEN}, 12 positives", rare_class, (2_000,)),
    Null("F", F, UNEVEN, groups("normal"), (10, 30, 120, 2_000)),
    Null("F", F, "exponential, sd 3 : 1", groups("exponential"), (120, 2_000)),
    Null("F, no cluster named", F, f"{UNEVEN}, clustered", clusters, (30,)),
    Null(
        "Chi-square",
        shuffle("chi2(x > 2, g)", "g"),
        "2% positive",
        groups("normal", 1),
        (120, 2_000),
    ),
    Null(
        "Chi-square, no cluster named",
        shuffle("chi2(x > 0, g)", "g"),
        "normal, clustered",
        clusters,
        (30,),
    ),
    Null("Correlation", CORR, "lognormal", related("lognormal"), (30,)),
    Null("Correlation", CORR, "normal, fanning", related("normal", fanning=True), (10, 120, 2_000)),
    Null("Correlation", CORR, "autocorrelated, with dates", series, (120, 2_000)),
    Null(
        "Slope",
        shuffle("coef(y, x)", "x"),
        "normal, fanning",
        related("normal", fanning=True),
        (30,),
    ),
    Null("Pairs", SWAP, "exponential", pairs("exponential"), (10, 30)),
    Null("Pairs", SWAP, "lognormal", pairs("lognormal"), (30, 120, 2_000)),
    Null("Bootstrap, same distribution", SAME, UNEVEN, groups("normal"), (10, 120)),
    Null("Bootstrap, equal means", EQUAL, UNEVEN, groups("normal"), (10, 120)),
    Null(
        "Bootstrap, equal means", EQUAL, "exponential, sd 3 : 1", groups("exponential"), (30, 120)
    ),
    Null("Bootstrap, equal means", EQUAL, "lognormal, sd 3 : 1", groups("lognormal"), (120, 2_000)),
    Null("Bootstrap, one mean", MEAN, "exponential", groups("exponential", 1), (10, 30)),
    Null("Bootstrap, one mean", MEAN, "lognormal", groups("lognormal", 1), (10, 30, 120)),
    Null("Bootstrap, one mean", MEAN, "98% zeros", groups("98% zeros", 1), (2_000,)),
    Null("Bootstrap, one mean, no cluster named", MEAN, "normal, clustered", clusters, (30,)),
]


def rejections(null: Null, n: int, tables: int, seed: int = 0) -> tuple[float, float]:
    """The share of tables that `p_value` rejects, and the share that `textbook_p_value` does."""
    random, found = np.random.default_rng([seed, n]), []
    for at in range(tables):
        try:
            spec = {**null.spec, "resamples": RESAMPLES, "seed": at}
            result = restrap.run(spec, null.draw(random, n))
        except restrap.InputError:  # A small sample may have no variation, which is refused.
            continue
        found.append((result.p_value, result.textbook_p_value))
    ours, textbook = (np.array(found) <= 0.05).sum(axis=0) / tables
    return float(ours), float(textbook)


def _row(place: int, samples: int) -> list[str]:
    null, cells = NULLS[place], dict.fromkeys(SIZES, "")
    for n in null.sizes:
        ours, textbook = rejections(null, n, max(round(samples * SIZES[n]), 1), place)
        cells[n] = f"{size(ours)} ({100 * textbook:.0f})"
    return [null.test, null.population, *cells.values()]


TABLE = Table(
    "Tests",
    ["Test", "Population", *(f"n = {n:,}" for n in SIZES)],
    [partial(_row, place) for place in range(len(NULLS))],
)
