"""Metrics and regressions with default settings, against the loops that a user would write."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Answer, Case, Columns, PythonPeer

RESAMPLES = 9_999


def labelled(classes: int, skew: float = 0) -> Columns:
    """With a `skew` of 1, the classes' sizes follow Zipf's law."""
    generator, shares = np.random.default_rng(0), np.arange(1.0, classes + 1) ** -skew
    truth, guess = generator.choice(classes, (2, 50_000), p=shares / shares.sum())
    return {"truth": truth, "label": np.where(generator.random(truth.size) < 0.7, truth, guess)}


def levelled(levels: int) -> Columns:
    generator = np.random.default_rng(0)
    group, (x, noise) = generator.integers(0, levels, 10_000), generator.normal(size=(2, 10_000))
    names = np.array([f"g{each:04}" for each in range(levels)])
    return {"y": x + group % 7 + noise, "x": x, "group": names[group]}


def estimates(result: Any) -> Answer:
    found = result.estimates
    return {"value": [it.value for it in found], "error": [it.std_error for it in found]}


def agree(ours: Answer, theirs: Answer) -> bool:
    """The same values, and standard errors as near as a peer's short run can show."""
    errors = np.median(np.divide(ours["error"], theirs["error"]))
    return np.allclose(ours["value"], theirs["value"], rtol=1e-6) and 0.75 < errors < 1.33


def loop(prepare: Callable[[Columns], Callable[[Any], Any]], resamples: int) -> PythonPeer:
    """`prepare` gives the statistic as a function of the rows drawn."""

    def run(columns: Columns) -> Answer:
        statistic, generator = prepare(columns), np.random.default_rng(0)
        rows = len(next(iter(columns.values())))
        drawn = [statistic(generator.integers(0, rows, rows)) for _ in range(resamples)]
        return {"value": statistic(np.arange(rows)), "error": np.std(drawn, axis=0)}

    return PythonPeer("NumPy", run, scale=RESAMPLES / resamples)


def macro_f1(columns: Columns) -> Callable[[Any], Any]:
    count = partial(np.bincount, minlength=columns["truth"].max() + 1)

    def statistic(rows: Any) -> Any:
        truth, label = columns["truth"][rows], columns["label"][rows]
        sizes = count(truth) + count(label)
        return np.mean(2 * count(truth, truth == label)[sizes > 0] / sizes[sizes > 0])

    return statistic


def least_squares(columns: Columns) -> Callable[[Any], Any]:
    codes, y = np.unique(columns["group"], return_inverse=True)[1], columns["y"]
    table = np.column_stack([y**0, columns["x"], np.eye(codes.max() + 1)[codes, 1:], y])

    def statistic(rows: Any) -> Any:
        taken = table.take(rows, axis=0)
        gram = taken.T @ taken
        return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])

    return statistic


def case(
    name: str, data: Callable[[], Columns], statistic: str, peer: PythonPeer, target: float | None
) -> Case:
    spec = {"kind": "bootstrap", "statistics": [statistic]}
    return Case(
        name=name, data=data, spec=spec, answer=estimates, peers=[peer], target=target, agree=agree
    )


CASES = [
    *(
        case(
            f"Macro F1 of {classes:,} {kind}, n = 50,000",
            partial(labelled, classes, skew),
            "f1(truth, label)",
            loop(macro_f1, 500),
            target=None if skew else 3,
        )
        for classes, skew, kind in [
            (100, 0, "classes"),
            (1000, 0, "classes"),
            (1000, 1, "long-tailed classes"),
        ]
    ),
    case(
        "Least squares with a text column of 100 levels, n = 10,000",
        partial(levelled, 100),
        "coef(y, x, group)",
        loop(least_squares, 100),
        target=2,
    ),
]
