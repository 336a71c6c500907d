"""How often each test rejects a true null at 5%, and the gate passes an equally good model."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import restrap
from benchmarks.calibration.populations import ROWS_PER_CLUSTER, SHAPES, Columns, Population
from benchmarks.calibration.tables import Table, size

RESAMPLES = 399
SIZES = (10, 30, 200)


@dataclass(frozen=True)
class Null:
    name: str
    spec: dict[str, Any]
    populations: list[Population]


def _table(population: Population, random: np.random.Generator, n: int) -> Columns:
    """Columns that have nothing to do with the groups, and pairs of equally good models."""
    a, b, c = latent = population.normals(random, 3, n)
    x, y, z = population.shaped(latent)
    unit = np.arange(x.size) // (ROWS_PER_CLUSTER if population.dependence == "clustered" else 1)
    truth = np.arange(x.size) % 2 == 0
    return {
        "id": unit,
        "x": x,
        "y": y,
        "z": z,
        "two": unit % 5 < 2,
        "three": unit % 3,
        "uneven": np.where(unit % 5 < 2, 3 * x, x),
        "x_plus_y": x + y,
        "x_plus_z": x + z,
        "truth": truth,
        "score_a": truth + a + c,
        "score_b": truth + b + c,
        "label_a": truth ^ (a + c > 2),
        "label_b": truth ^ (b + c > 2),
    }


def _shuffle(statistic: str, column: str = "two") -> dict[str, Any]:
    return {"kind": "permutation_test", "statistic": statistic, "shuffle": column}


def _resample(null: str, **fields: Any) -> dict[str, Any]:
    return {"kind": "bootstrap_test", "null": null, **fields}


def _gate(metric: str, truth: str, *models: str) -> dict[str, Any]:
    return {"kind": "score_predictions", "truth": truth, "predictions": models, "metrics": [metric]}


NORMAL, SKEWED = Population("normal"), Population("lognormal")
CLUSTERED, SERIAL = Population("normal", "clustered"), Population("normal", "autocorrelated")
EVERY_SHAPE = [*map(Population, SHAPES), CLUSTERED]
DIFFERENCE = "mean(x, where=two) - mean(x, where=not two)"
SWAP = {"kind": "permutation_test", "statistic": "mean(x - y)", "swap": ["x", "y"]}
NULLS = [
    Null("Permutation, two means", _shuffle(DIFFERENCE), [SKEWED, CLUSTERED]),
    Null("Permutation, F", _shuffle("anova_f(x, three)", "three"), [SKEWED]),
    Null("Permutation, correlation", _shuffle("corr(x, y)", "y"), [SKEWED]),
    Null("Permutation, chi-square", _shuffle("chi2(x > 0, three)", "three"), [NORMAL]),
    Null("Permutation, pairs", SWAP, [SKEWED]),
    Null(
        "Bootstrap, same distribution",
        _resample("same_distribution", statistic=DIFFERENCE, shuffle="two"),
        [NORMAL, SKEWED],
    ),
    Null(
        "Bootstrap, equal means, sd 3 : 1",
        _resample("equal_means", column="uneven", group="two", levels=[True, False]),
        EVERY_SHAPE,
    ),
    Null("Bootstrap, one mean", _resample("mean", column="x", value=0), EVERY_SHAPE),
    Null("Gate, RMSE", _gate("rmse", "x", "x_plus_y", "x_plus_z"), [*EVERY_SHAPE, SERIAL]),
    Null("Gate, AUC", _gate("roc_auc", "truth", "score_a", "score_b"), [NORMAL, CLUSTERED]),
    Null("Gate, accuracy", _gate("accuracy", "truth", "label_a", "label_b"), [NORMAL, CLUSTERED]),
]


def _row(place: int, population: Population, samples: int) -> list[str]:
    cells = []
    for n in SIZES:
        random = np.random.default_rng([place, n])
        spec = {**NULLS[place].spec, **population.spec, "resamples": RESAMPLES}
        tables = (_table(population, random, n) for _ in range(samples))
        rejected = [_rejects({**spec, "seed": at}, each) for at, each in enumerate(tables)]
        cells.append(size(np.mean(rejected)))
    return [NULLS[place].name, population.name, *cells]


def _rejects(spec: dict[str, Any], table: Columns) -> bool:
    try:
        result = restrap.run(spec, table)
    except restrap.InputError:  # A small sample may have no variation, which is refused.
        return False
    if spec["kind"] == "score_predictions":
        return result.comparisons[0].verdict != "inconclusive"
    return result.p_value <= 0.05


TABLE = Table(
    "Tests",
    ["Test", "Population", *(f"n = {n}" for n in SIZES)],
    [partial(_row, at, each) for at, null in enumerate(NULLS) for each in null.populations],
)
