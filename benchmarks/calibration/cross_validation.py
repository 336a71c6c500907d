"""How often cross-validation's intervals cover, and how often its tests reject a true null.

An interval is for the mean score over training sets and test sets like those of the folds. The
cross-validated score is unbiased for that, so its mean over all the samples stands for the truth.
For .632+, which aims at a model trained on all rows, the truth is known in closed form.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, stdtrit

import restrap
from benchmarks.calibration.tables import Row, Table, coverage, size

FEATURES = 3

Columns = dict[str, Any]
Population = Callable[[np.random.Generator, int], Columns]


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
        partial(classes, signal=0),
        LOGISTIC
        | {"models": [{"type": "baseline"}, {"type": "logistic", "C": 1}], "metrics": ["roc_auc"]},
        TWO_SIZES,
    ),
]
PERMUTED = {"models": [{"type": "linear"}], "permutations": 39}
PERMUTATIONS: list[Study] = [
    ("no signal", partial(normal, signal=0), PERMUTED, (30,)),
    ("clustered, by group", clustered, PERMUTED | BY_GROUP, (100,)),
    ("autocorrelated, by time", autocorrelated, PERMUTED | BY_TIME, (100,)),
]


def _run(study: Study, rows: int, samples: int) -> list[Any]:
    _, population, fields, _ = study
    random = np.random.default_rng(rows)
    spec = {"kind": "cross_validation", "target": "y", **fields}
    return [restrap.run(spec | {"seed": seed}, population(random, rows)) for seed in range(samples)]


def _intervals(study: Study, rows: int, samples: int) -> Row:
    results = _run(study, rows, samples)
    models = [result.models[0] for result in results]
    blended = results[0].method == "bootstrap"
    cells, naive = [], ""
    for metric in ["mse"] if blended else models[0].scores:
        scores = [model.scores[metric] for model in models]
        values = [each.value for each in scores]
        truth = _true_mse(rows) if blended else np.mean(values)
        ends = np.array([(each.interval.low, each.interval.high) for each in scores], dtype=float)
        width = np.nanmedian(np.diff(ends)) / np.ptp(np.quantile(values, [0.025, 0.975]))
        cells.append(f"`{metric}` {coverage(_covered(ends, truth), rows)} ×{width:.1f}")
        if metric == results[0].ranked_by and models[0].fold_scores and not blended:
            naive = f"{100 * _covered([_naive(each.fold_scores) for each in models], truth):.0f}"
    return [study[0], f"{rows:,}", ", ".join(cells), naive]


def _comparisons(study: Study, rows: int, samples: int) -> Row:
    results = _run(study, rows, samples)
    rejected = [result.comparisons[0].verdict != "inconclusive" for result in results]
    gaps = (np.subtract(*(model.fold_scores for model in result.models)) for result in results)
    naive = 1 - _covered([_naive(each) for each in gaps], 0)
    return ["Comparison", study[0], f"{rows:,}", size(np.mean(rejected)), f"{100 * naive:.0f}"]


def _permutations(study: Study, rows: int, samples: int) -> Row:
    rejected = [result.models[0].p_value <= 0.05 for result in _run(study, rows, samples)]
    return ["Permutation", study[0], f"{rows:,}", size(np.mean(rejected)), ""]


def _true_mse(rows: int) -> float:
    return (1 + 1 / rows) * (rows - 2) / (rows - FEATURES - 2)


def _naive(fold_scores: Any) -> tuple[float, float]:
    scores = np.array([each for each in fold_scores if each is not None])
    half = stdtrit(scores.size - 1, 0.975) * scores.std(ddof=1) / np.sqrt(scores.size)
    return scores.mean() - half, scores.mean() + half


def _covered(ends: Any, truth: float) -> float:
    low, high = np.transpose(ends)
    return float(np.mean((low <= truth) & (truth <= high)))


def _rows(simulate: Callable[..., Row], studies: list[Study]) -> list[Callable[[int], Row]]:
    return [partial(simulate, study, rows) for study in studies for rows in study[3]]


COVERAGE = Table(
    "Cross-validation intervals",
    ["Population and split", "n", "Coverage", "sd/√k"],
    _rows(_intervals, INTERVALS),
)
SIZE = Table(
    "Cross-validation tests",
    ["Test", "Null", "n", "Rejected", "Paired t"],
    _rows(_comparisons, COMPARISONS) + _rows(_permutations, PERMUTATIONS),
)
