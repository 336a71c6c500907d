"""How often the gate tells equally good models apart, or passes one that is a margin worse."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

import restrap
from benchmarks.calibration.populations import ROWS_PER_CLUSTER, SHAPES, Columns, Population
from benchmarks.calibration.tables import Table, fewer, size

RESAMPLES = 399
Random = np.random.Generator


@dataclass(frozen=True)
class Tie:
    name: str
    metric: str
    draw: Callable[[Random, int], Columns]
    sizes: tuple[int, ...]
    fields: dict[str, Any] = field(default_factory=dict)

    def false_verdicts(self, rows: int, samples: int) -> float:
        random = np.random.default_rng([TIES.index(self), rows])
        spec = {"kind": "score_predictions", "truth": "y", "predictions": ["a", "b"]}
        spec |= {"metrics": [self.metric], "resamples": RESAMPLES, **self.fields}
        false = ("better", "non_inferior") if "margin" in spec else ("better", "worse")
        results = (
            restrap.run({**spec, "seed": at}, self.draw(random, rows)) for at in range(samples)
        )
        return float(np.mean([each.comparisons[0].verdict in false for each in results]))


def _with_clusters(population: Population, table: Columns) -> Columns:
    ids = {"id": np.arange(table["y"].size) // ROWS_PER_CLUSTER}
    return table | ids if population.dependence == "clustered" else table


def _values(population: Population, random: Random, n: int) -> Columns:
    y, a, b = population.shaped(population.normals(random, 3, n))
    return _with_clusters(population, {"y": y, "a": y + a, "b": y + b})


def _classes(population: Population, random: Random, n: int, *, labels: bool) -> Columns:
    *own, shared = population.normals(random, 3, n)
    y = np.arange(shared.size) % 2 == 0
    a, b = (y ^ (each + shared > 2) if labels else y + each + shared for each in own)
    return _with_clusters(population, {"y": y, "a": a, "b": b})


def _heavy(random: Random, n: int) -> Columns:
    a, b = random.lognormal(0, 1.25, (2, n))
    return {"y": np.zeros(n), "a": a, "b": b}


def _unlike(random: Random, n: int) -> Columns:
    """One model is always a little off, and the other is far off in 2% of rows."""
    far = (random.random(n) < 0.02) * 50 * random.exponential(size=n)
    return {"y": np.zeros(n), "a": random.exponential(size=n), "b": far}


def _rare(positives: int, random: Random, n: int) -> Columns:
    y = np.arange(n) < positives
    a, b = 1 / (1 + np.exp(5 - 2 * y - random.normal(size=(2, n))))
    return {"y": y, "a": a, "b": b}


def _a_margin_worse(random: Random, n: int) -> Columns:
    y, luck = np.arange(n) % 2 == 0, random.random(n)
    return {"y": y, "a": y ^ (luck < 0.1), "b": y ^ ((luck > 0.002) & (luck < 0.122))}


def _positives_lost(random: Random, n: int) -> Columns:
    """`b` misses 3% more of the few positives, and differs harmlessly on some negatives."""
    y, (luck, other, again) = np.arange(n) < n // 20, random.random((3, n))
    a = y ^ (luck < 0.1)
    return {"y": y, "a": a, "b": np.where(y, luck > 0.13, np.where(again < 0.05, other < 0.1, a))}


def _copied(random: Random, n: int) -> Columns:
    rows = random.permutation(np.arange(n).repeat(random.integers(1, 6, n)))
    return {name: values[rows] for name, values in _values(NORMAL, random, n).items()}


def _panel(random: Random, n: int) -> Columns:
    """Ten series whose errors share each day's shock."""
    day = np.tile(np.arange(n // 10), 10)
    a, b = SERIAL.normals(random, 2, n // 10)[:, day] + random.normal(size=(2, n))
    return {"date": np.datetime64("2020-01-01") + day, "y": np.zeros(n), "a": a, "b": b}


def _crossed(items: int, random: Random, n: int, *, labels: bool = False) -> Columns:
    """Every user answers every item, and a model's errors depend on both."""
    user, item = np.divmod(np.arange(n), items)
    a, b = random.normal(size=(2, n // items))[:, user] + random.normal(size=(2, items))[:, item]
    a, b = np.array([a, b]) + random.normal(size=(2, n))
    y = random.random(n) < 0.5
    a, b = (y ^ (each > 1.5) if labels else y + 5 + each for each in (a, b))
    return {"user_id": user, "item_id": item, "y": y if labels else 1.0 * y, "a": a, "b": b}


NORMAL, CLUSTERED = Population("normal"), Population("normal", "clustered")
SERIAL, SMALL = Population("normal", "autocorrelated"), (10, 30, 200)
TIES = [
    *(
        Tie(each.name, "rmse", partial(_values, each), SMALL, each.spec)
        for each in [*map(Population, SHAPES), CLUSTERED, SERIAL]
    ),
    *(
        Tie(
            each.name,
            metric,
            partial(_classes, each, labels=metric == "accuracy"),
            SMALL,
            each.spec,
        )
        for metric in ("roc_auc", "accuracy")
        for each in (NORMAL, CLUSTERED)
    ),
    Tie("lognormal(0, 1.25) errors", "rmse", _heavy, (1900, 5000, 100_000)),
    Tie("steady against rarely far off", "mae", _unlike, (500, 2100, 20_000)),
    *(
        Tie("12 positives", metric, partial(_rare, 12), (1900, 5000), fields)
        for metric, fields in [
            ("roc_auc", {}),
            ("average_precision", {}),
            ("log_loss", {}),
            ("f1", {"threshold": 0.05}),
        ]
    ),
    Tie("50 positives", "roc_auc", partial(_rare, 50), (50_000,)),
    Tie("worse by the margin", "accuracy", _a_margin_worse, (100, 300, 5000), {"margin": 0.02}),
    Tie("normal, clustered, not declared", "rmse", partial(_values, CLUSTERED), SMALL),
    Tie("ten series on shared dates, not declared", "rmse", _panel, (500, 3000)),
    Tie("the same, under `stationary`", "rmse", _panel, (500, 3000), {"scheme": "stationary"}),
    Tie("users crossed with 10 items, not declared", "mae", partial(_crossed, 10), (100, 1000)),
    Tie("users crossed with 30 items, not declared", "mae", partial(_crossed, 30), (900,)),
    Tie("the same", "accuracy", partial(_crossed, 30, labels=True), (900,)),
    Tie(
        "worse by the margin, on 5% positives",
        "balanced_accuracy",
        _positives_lost,
        (1000, 5000),
        {"margin": 0.015},
    ),
    Tie("rows copied up to five times, with no id", "rmse", _copied, (15, 40, 300)),
]


def _row(place: int, samples: int) -> list[str]:
    tie = TIES[place]
    cells = (f"{size(tie.false_verdicts(n, fewer(samples, n)))} (n = {n:,})" for n in tie.sizes)
    return [f"`{tie.metric}`", tie.name, ", ".join(cells)]


TABLE = Table(
    "The gate",
    ["Metric", "Population", "False verdicts"],
    [partial(_row, place) for place in range(len(TIES))],
)
