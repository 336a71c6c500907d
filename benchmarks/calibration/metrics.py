"""The default intervals of metrics with parameters, formulas, rankings and fitted statistics.

Each table has two equally good models. So one run shows how often each score's interval covers,
and how often the interval of their difference wrongly leaves out 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

import restrap
from benchmarks.calibration.populations import Columns
from benchmarks.calibration.tables import Row, Table, coverage, size

RESAMPLES = 499
POPULATION = 400_000
MODELS = ["a", "b"]
Random = np.random.Generator

COST = {"name": "cost", "formula": "mean(w * abs(truth - prediction))", "better": "lower"}
GAP = {
    "name": "fairness gap",
    "formula": "abs(mean(prediction > 0.5, where=g) - mean(prediction > 0.5, where=not g))",
    "better": "lower",
}
OF_SCORES = [
    *("specificity", "kappa", "precision_at_recall(0.8)", "recall_at_precision(0.7)"),
    *("tpr_at_fpr(0.1)", "calibration_error", COST, GAP),
]


def scored(prevalence: float, shrink: float, random: Random, n: int) -> Columns:
    """The probabilities are calibrated if `shrink` is 1, and too timid if it is less."""
    y = random.random(n) < prevalence
    shared, own = random.normal(size=n), random.normal(size=(2, n))
    evidence = 2 * (2 * y - 1 + 0.6 * shared + 0.8 * own)
    a, b = 1 / (1 + np.exp(-shrink * (evidence + np.log(prevalence / (1 - prevalence)))))
    return {"y": y, "a": a, "b": b, "w": random.lognormal(0, 0.7, n), "g": random.random(n) < 0.5}


def classed(random: Random, n: int) -> Columns:
    y = random.integers(0, 5, n)
    scores = np.eye(5)[y].T + random.normal(size=(2, 5, n))
    columns = zip(MODELS, scores, strict=True)
    return {"y": y} | {f"{name}{at}": it for name, own in columns for at, it in enumerate(own)}


def forecast(random: Random, n: int) -> Columns:
    level = random.lognormal(0, 0.5, n)
    y, a, b = level * random.lognormal(0, [[0.5], [0.3], [0.3]], (3, n))
    return {"y": y, "a": 1.3 * a, "b": 1.3 * b}


def searched(random: Random, n: int) -> Columns:
    gains = random.poisson(random.uniform(0.05, 0.6, (n, 1)), (n, 10)).ravel()
    a, b = (gains + random.normal(size=(2, gains.size))).round(1)
    return {"y": gains, "a": a, "b": b, "q": np.arange(n).repeat(10)}


@dataclass(frozen=True)
class Cell:
    name: str
    draw: Callable[[Random, int], Columns]
    n: int
    metrics: list[Any]
    spec: dict[str, Any] = field(default_factory=dict)
    known: dict[str, float] = field(default_factory=lambda: {GAP["name"]: 0.0})

    def run(self, table: Columns, **fields: Any) -> Any:
        spec = {"kind": "score_predictions", "truth": "y", "predictions": MODELS}
        asked = {"metrics": self.metrics, "independent": True}
        return restrap.run(spec | asked | self.spec | fields, table)


def _gate_row(place: int, samples: int) -> Row:
    cell, random = CELLS[place], np.random.default_rng([16, place])
    large = cell.draw(random, POPULATION // (10 if "query" in cell.spec else 1))
    scores = [each.scores for each in cell.run(large, resamples=99).models]
    truths = {key: np.mean([it[key].value for it in scores]) for key in scores[0]} | cell.known
    results = [
        cell.run(cell.draw(random, cell.n), resamples=RESAMPLES, seed=seed)
        for seed in range(samples)
    ]
    said = []
    for key in scores[0]:
        own = [model.scores[key] for result in results for model in result.models]
        gaps = [
            it.difference for result in results for it in result.comparisons if it.metric == key
        ]
        wrong = np.mean([it.interval.low is not None and not _holds(it, 0) for it in gaps])
        said.append(f"{key} {_covered(own, truths[key], cell.n)} ({size(float(wrong))})")
    return [cell.name, f"{cell.n:,}", "; ".join(said)]


def _holds(estimate: Any, truth: float) -> bool:
    low, high = estimate.interval.low, estimate.interval.high
    return low is not None and high is not None and low <= truth <= high


def _covered(estimates: list[Any], truth: float, n: int) -> str:
    return coverage(float(np.mean([_holds(each, truth) for each in estimates])), n)


def logistic(random: Random, n: int) -> Columns:
    x, other = random.normal(size=(2, n))
    return {"x": x, "other": other, "y": random.logistic(size=n) < x - 1}


def grouped(random: Random, n: int) -> Columns:
    group, x = np.arange(n) % 30, random.normal(size=n)
    names = np.array([f"{each:02}" for each in group])
    return {"x": x, "group": names, "y": x + (group > 0) + (1 + abs(x)) * random.normal(size=n)}


def _bootstrap_row(place: int, samples: int) -> Row:
    """The true coefficient is 1."""
    name, draw, n, statistic = STATISTICS[place]
    random = np.random.default_rng([17, place])
    spec = {"kind": "bootstrap", "statistics": [statistic]}
    found = [
        restrap.run({**spec, "resamples": RESAMPLES, "seed": seed}, draw(random, n)).estimates[0]
        for seed in range(samples)
    ]
    return [name, f"{n:,}", f"{statistic.partition('(')[0]} {_covered(found, 1, n)}"]


_CALIBRATED = {"metrics": ["calibration_error"], "known": {"calibration_error": 0.0}}
_BY_CLASS = [{"name": it, "columns": {str(at): f"{it}{at}" for at in range(5)}} for it in MODELS]
CELLS = [
    Cell("30% positive", partial(scored, 0.3, 0.6), 150, OF_SCORES),
    Cell("30% positive, weighted", partial(scored, 0.3, 0.6), 1000, OF_SCORES, {"weight": "w"}),
    Cell("5% positive", partial(scored, 0.05, 0.6), 1000, OF_SCORES),
    Cell("Calibrated", partial(scored, 0.3, 1), 300, **_CALIBRATED),
    Cell("Calibrated, 2% positive", partial(scored, 0.02, 1), 1000, **_CALIBRATED),
    Cell("Nearly calibrated", partial(scored, 0.3, 0.8), 2500, ["calibration_error"]),
    Cell(
        "Five classes",
        classed,
        100,
        ["top_k_accuracy(2)", "kappa", "specificity"],
        {"predictions": _BY_CLASS},
    ),
    *(Cell("Skewed forecasts", forecast, n, ["pinball(0.9)", "wape"]) for n in (30, 300)),
    *(
        Cell("Queries", searched, n, ["ndcg(5)", "mrr", "map", "recall_at(3)"], {"query": "q"})
        for n in (30, 300)
    ),
]
STATISTICS = [
    *(("Two predictors", logistic, n, 'logit_coef(y, x, other)["x"]') for n in (60, 300)),
    ("One level of 30", grouped, 300, 'coef(y, x, group)["group[07]"]'),
]
TABLE = Table(
    "Metrics",
    ["Population", "n", "Coverage (and false differences)"],
    [
        *(partial(_gate_row, place) for place in range(len(CELLS))),
        *(partial(_bootstrap_row, place) for place in range(len(STATISTICS))),
    ],
)
