"""How often cross-validation's intervals cover, and how often its tests reject a true null.

    python -m benchmarks.calibration.cross_validation [SAMPLES]

An interval is for the mean score over training sets and test sets like those of the folds. The
cross-validated score is unbiased for that, so its mean over all the samples stands for the truth.
For .632+, which aims at a model trained on all rows, the truth is known in closed form.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, stdtrit

import restrap

SAMPLES = 500
FEATURES = 3

Columns = dict[str, Any]
Population = Callable[[np.random.Generator, int], Columns]


@dataclass(frozen=True)
class Row:
    setting: str
    method: str
    coverage: float
    """For a test, the share of true nulls that it keeps at 5%."""
    width: float | None = None


def table(x: Any, y: Any, **others: Any) -> Columns:
    return {**{f"x{place}": column for place, column in enumerate(x)}, "y": y, **others}


def normal(random: np.random.Generator, rows: int, signal: float = 1) -> Columns:
    x = random.normal(size=(FEATURES, rows))
    return table(x, signal * x[0] + random.normal(size=rows))


def skewed(random: np.random.Generator, rows: int) -> Columns:
    x = random.normal(size=(FEATURES, rows))
    return table(x, x[0] + random.exponential(size=rows))


def classes(random: np.random.Generator, rows: int, signal: float = 2) -> Columns:
    x = random.normal(size=(FEATURES, rows))
    y = random.random(rows) < expit(signal * x[0])
    return table(x, y) if 2 <= y.sum() <= rows - 2 else classes(random, rows, signal)


def break_even(random: np.random.Generator, rows: int) -> Columns:
    """Just enough signal for least squares to tie with the mean, in 10-fold training sets."""
    return normal(random, rows, np.sqrt(FEATURES / (0.9 * rows - FEATURES - 2)))


def clustered(random: np.random.Generator, rows: int) -> Columns:
    """Features and target both vary by group, but have nothing to do with each other."""
    group = np.unique_inverse(random.integers(rows // 5, size=rows)).inverse_indices
    *x, y = random.normal(size=(FEATURES + 1, rows))[:, group] + random.normal(size=(4, rows)) / 2
    return table(x, y, group=group)


def autocorrelated(random: np.random.Generator, rows: int) -> Columns:
    """Unrelated series, each a moving average of ten steps."""
    sums = random.normal(size=(FEATURES + 1, rows + 10)).cumsum(axis=1)
    *x, y = (sums[:, 10:] - sums[:, :-10]) / np.sqrt(10)
    return table(x, y)


LINEAR = {"models": [{"type": "linear"}], "metrics": ["mse", "mae"]}
LOGISTIC = {"models": [{"type": "logistic", "C": 1}], "metrics": ["accuracy", "roc_auc", "brier"]}
BY_GROUP = {"split": {"method": "kfold", "group": "group"}}
BY_TIME = {"split": {"method": "time_series"}}
ONE_OUT = {"split": {"method": "leave_one_out"}}
REPEATED = {"split": {"method": "kfold", "repeats": 5}}
EVERY_SIZE, TWO_SIZES = (10, 30, 100, 1000), (30, 300)

Study = tuple[str, Population, dict[str, Any], tuple[int, ...]]

INTERVALS: list[Study] = [
    ("normal, 10-fold", normal, LINEAR, EVERY_SIZE),
    ("skewed, 10-fold", skewed, LINEAR, EVERY_SIZE),
    ("classes, 10-fold", classes, LOGISTIC, EVERY_SIZE),
    ("normal, 5 × 10-fold", normal, LINEAR | REPEATED, TWO_SIZES),
    ("skewed, 5 × 10-fold", skewed, LINEAR | REPEATED, TWO_SIZES),
    ("classes, 5 × 10-fold", classes, LOGISTIC | REPEATED, (100,)),
    ("normal, leave-one-out", normal, LINEAR | ONE_OUT, (10, *TWO_SIZES)),
    ("skewed, leave-one-out", skewed, LINEAR | ONE_OUT, TWO_SIZES),
    ("normal, holdout", normal, LINEAR | {"split": {"method": "holdout"}}, TWO_SIZES),
    ("normal, .632+", normal, LINEAR | {"split": {"method": "bootstrap"}}, TWO_SIZES),
    ("clustered, by group", clustered, LINEAR | BY_GROUP, TWO_SIZES),
    ("autocorrelated, by time", autocorrelated, LINEAR | BY_TIME, (100, 1000)),
]
COMPARISONS: list[Study] = [
    ("linear ties the mean", break_even, {}, (10, 30, 100, 1000)),
    ("linear ties the mean, 5 × 10-fold", break_even, REPEATED, TWO_SIZES),
    (
        "classes with no signal",
        lambda *given: classes(*given, 0),
        LOGISTIC
        | {"models": [{"type": "baseline"}, {"type": "logistic", "C": 1}], "metrics": ["roc_auc"]},
        TWO_SIZES,
    ),
]
PERMUTED = {"models": [{"type": "linear"}], "permutations": 39}
PERMUTATIONS: list[Study] = [
    ("no signal", lambda *given: normal(*given, 0), PERMUTED, (30,)),
    ("clustered, by group", clustered, PERMUTED | BY_GROUP, (100,)),
    ("autocorrelated, by time", autocorrelated, PERMUTED | BY_TIME, (100,)),
]


def calibrate(samples: int = SAMPLES) -> Iterator[Row]:
    parts = ((INTERVALS, _intervals), (COMPARISONS, _comparisons), (PERMUTATIONS, _permutations))
    for studies, summarise in parts:
        for name, population, fields, sizes in studies:
            for rows in sizes:
                yield from summarise(
                    f"{name}, n = {rows:,}", _run(population, fields, rows, samples)
                )


def _run(population: Population, fields: dict[str, Any], rows: int, samples: int) -> list[Any]:
    random, spec = (
        np.random.default_rng(rows),
        {"kind": "cross_validation", "target": "y", **fields},
    )
    return [restrap.run(spec | {"seed": seed}, population(random, rows)) for seed in range(samples)]


def _intervals(setting: str, results: list[Any]) -> Iterator[Row]:
    first = results[0]
    blended = first.method == "bootstrap"
    for metric in ["mse"] if blended else first.models[0].scores:
        scores = [result.models[0].scores[metric] for result in results]
        truth = _true_mse(first.rows_used) if blended else np.mean([each.value for each in scores])
        ends = [(each.interval.low, each.interval.high) for each in scores]
        yield _row(f"{setting}, {metric}", scores[0].interval.method, ends, truth)
        if metric == first.ranked_by and first.models[0].fold_scores and not blended:
            naive = [_naive(result.models[0].fold_scores) for result in results]
            yield _row(f"{setting}, {metric}", "sd/√k", naive, truth)


def _comparisons(setting: str, results: list[Any]) -> Iterator[Row]:
    kept = [result.comparisons[0].verdict == "inconclusive" for result in results]
    yield Row(setting, "comparison", float(np.mean(kept)))
    gaps = (np.subtract(*(model.fold_scores for model in result.models)) for result in results)
    yield Row(setting, "paired t", _row(setting, "", [_naive(each) for each in gaps], 0).coverage)


def _permutations(setting: str, results: list[Any]) -> Iterator[Row]:
    kept = [result.models[0].p_value > 0.05 for result in results]
    yield Row(setting, "permutation", float(np.mean(kept)))


def _true_mse(rows: int) -> float:
    return (1 + 1 / rows) * (rows - 2) / (rows - FEATURES - 2)


def _naive(fold_scores: Any) -> tuple[float, float]:
    scores = np.array([each for each in fold_scores if each is not None])
    half = stdtrit(scores.size - 1, 0.975) * scores.std(ddof=1) / np.sqrt(scores.size)
    return scores.mean() - half, scores.mean() + half


def _row(setting: str, method: str, ends: list[tuple[float, float]], truth: float) -> Row:
    low, high = np.array(ends, dtype=float).T
    covered = (low <= truth) & (truth <= high)
    return Row(setting, method, float(covered.mean()), float(np.mean(high - low)))


def main() -> None:
    print("| Setting | Method | Coverage | Mean width |\n|---|---|--:|--:|")
    for row in calibrate(*map(int, sys.argv[1:])):
        width = "" if row.width is None else f"{row.width:.3g}"
        print(f"| {row.setting} | {row.method} | {row.coverage:.3f} | {width} |", flush=True)


if __name__ == "__main__":
    main()
