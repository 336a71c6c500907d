"""How often cross-validation's intervals cover, and how often its tests reject a true null.

An interval is for the mean score over training sets and test sets like those of the folds. The
cross-validated score is unbiased for that, so its mean over all the samples stands for the truth.
For .632+, which aims at a model trained on all rows, the truth is known in closed form.
So it is for heavy-tailed errors, whose simulated mean would fall short of it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, stdtrit

import restrap
from benchmarks.calibration.tables import Row, Table, coverage, size

FEATURES = 3
LONG = 100_000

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


def lognormal(random: np.random.Generator, rows: int) -> Any:
    return random.lognormal(0, 1.25, rows) / np.sqrt(np.expm1(1.25**2) * np.exp(1.25**2))


def mostly_zero(random: np.random.Generator, rows: int) -> Any:
    """Like revenue, with 2% buyers."""
    spent = (random.random(rows) < 0.02) * random.lognormal(0, 1, rows)
    return spent / np.sqrt(0.02 * np.exp(2) - 0.02**2 * np.exp(1))


def with_errors(errors: Callable[..., Any], *, tie: bool = False) -> Population:
    """`errors` have a variance of 1. With `tie`, the signal is as in `break_even`."""
    return partial(_with_errors, errors, tie)


def _with_errors(errors: Any, tie: bool, random: np.random.Generator, rows: int) -> Columns:
    x = random.normal(size=(FEATURES, rows))
    signal = np.sqrt(FEATURES / (0.9 * rows - FEATURES - 2)) if tie else 0
    return table(x, signal * x[0] + errors(random, rows))


def rare(random: np.random.Generator, rows: int, signal: float = 1.5) -> Columns:
    """About 20 rows are positive, or one in 1,000 if that is more."""
    x, y = random.normal(size=(FEATURES, rows)), random.random(rows) < max(20 / rows, 0.001)
    x[0] += signal * y
    return table(x, y) if y.sum() >= 2 else rare(random, rows, signal)


def balanced(random: np.random.Generator, rows: int) -> Columns:
    return table(random.normal(size=(FEATURES, rows)), random.permutation(rows) % 2)


def garch(random: np.random.Generator, rows: int) -> Columns:
    """Returns whose volatility clusters, and their lags."""
    returns, variance = random.standard_t(6, rows + 100) * np.sqrt(4 / 6), 1.0
    for day in range(returns.size):
        returns[day] *= np.sqrt(variance)
        variance = 0.02 + 0.13 * returns[day] ** 2 + 0.85 * variance
    return _lagged(returns[-rows - FEATURES :])


def calming(random: np.random.Generator, rows: int) -> Columns:
    """Returns whose spread falls threefold after a third of the time, and their lags."""
    days = np.arange(rows + FEATURES)
    return _lagged(random.normal(size=days.size) * np.where(days < rows / 3, 3, 1))


def _lagged(series: Any) -> Columns:
    lags = [series[FEATURES - lag : -lag] for lag in range(1, FEATURES + 1)]
    return table(lags, series[FEATURES:])


LINEAR = {"models": [{"type": "linear"}], "metrics": ["mse", "mae"]}
LOGISTIC = {"models": [{"type": "logistic", "C": 1}], "metrics": ["accuracy", "roc_auc", "brier"]}
BY_GROUP = {"split": {"method": "kfold", "group": "group"}}
BY_TIME = {"split": {"method": "time_series"}}
ONE_OUT = {"split": {"method": "leave_one_out"}}
REPEATED = {"split": {"method": "kfold", "repeats": 5}}
EVERY_SIZE, TWO_SIZES = (10, 30, 100, 1000), (30, 300)

MANY_ROWS = (2000, 10_000, LONG)
SQUARED = LINEAR | {"metrics": ["mse"]}
PENALISED = {"models": [{"type": "baseline"}, {"type": "logistic", "C": 1}]}


class Study(NamedTuple):
    name: str
    population: Population
    fields: dict[str, Any]
    sizes: tuple[int, ...]
    true_mse: Callable[[int], float] | None = None
    slow: bool = False
    """Whether it is simulated less often."""
    only_better: bool = False
    """For a model that is truly worse than the baseline, only `better` is a false verdict."""


def _true_mse(rows: float) -> float:
    """Of least squares trained on this many rows, where the errors' variance is 1."""
    return (1 + 1 / rows) * (rows - 2) / (rows - FEATURES - 2)


def _true_mse_in_folds(rows: int) -> float:
    return _true_mse(0.9 * rows)


INTERVALS = [
    Study("normal, 10-fold", normal, LINEAR, EVERY_SIZE),
    Study("skewed, 10-fold", skewed, LINEAR, EVERY_SIZE),
    Study("classes, 10-fold", classes, LOGISTIC, EVERY_SIZE),
    Study("normal, 5 × 10-fold", normal, LINEAR | REPEATED, TWO_SIZES),
    Study("skewed, 5 × 10-fold", skewed, LINEAR | REPEATED, TWO_SIZES),
    Study("classes, 5 × 10-fold", classes, LOGISTIC | REPEATED, (100,)),
    Study("normal, leave-one-out", normal, LINEAR | ONE_OUT, (10, *TWO_SIZES)),
    Study("skewed, leave-one-out", skewed, LINEAR | ONE_OUT, TWO_SIZES),
    Study("normal, holdout", normal, LINEAR | {"split": {"method": "holdout"}}, TWO_SIZES),
    Study(
        "normal, .632+", normal, LINEAR | {"split": {"method": "bootstrap"}}, TWO_SIZES, _true_mse
    ),
    Study("clustered, by group", clustered, LINEAR | BY_GROUP, TWO_SIZES),
    Study("autocorrelated, by time", autocorrelated, LINEAR | BY_TIME, (100, 1000)),
    Study("normal, 10-fold, pooled", normal, LINEAR | {"metrics": ["rmse", "r2"]}, (50,)),
    Study("lognormal, 10-fold", with_errors(lognormal), SQUARED, MANY_ROWS, _true_mse_in_folds),
    Study("2% not 0, 10-fold", with_errors(mostly_zero), SQUARED, MANY_ROWS, _true_mse_in_folds),
    Study("rare class, 10-fold", rare, LOGISTIC, MANY_ROWS, slow=True),
    Study("GARCH, by time", garch, LINEAR | BY_TIME, (500,)),
]
RANKED, BY_PRECISION, BY_ACCURACY = (
    PENALISED | {"metrics": [metric]} for metric in ("roc_auc", "average_precision", "accuracy")
)
COMPARISONS = [
    Study("linear ties the mean", break_even, {}, (10, 30, 100, 1000)),
    Study("linear ties the mean, 5 × 10-fold", break_even, REPEATED, TWO_SIZES),
    Study("linear ties the mean, lognormal", with_errors(lognormal, tie=True), {}, MANY_ROWS),
    Study("linear ties the mean, 2% not 0", with_errors(mostly_zero, tie=True), {}, MANY_ROWS),
    Study("classes with no signal", partial(classes, signal=0), RANKED, TWO_SIZES),
    Study("the same, by average precision", partial(classes, signal=0), BY_PRECISION, (100,)),
    Study("equal classes with no signal, leave-one-out", balanced, BY_ACCURACY | ONE_OUT, (40,)),
    Study("rare class with no signal", partial(rare, signal=0), RANKED, (2000,)),
    Study(
        "the same, by Brier score",
        partial(rare, signal=0),
        PENALISED,
        MANY_ROWS[:2],
        slow=True,
        only_better=True,
    ),
    Study("GARCH, by time", garch, BY_TIME, (500,), only_better=True),
]
PERMUTED = {"models": [{"type": "linear"}], "permutations": 19}
PERMUTATIONS = [
    Study("no signal", partial(normal, signal=0), PERMUTED, (30,)),
    Study("clustered, by group", clustered, PERMUTED | BY_GROUP, (100,)),
    Study("autocorrelated, by time", autocorrelated, PERMUTED | BY_TIME, (100,)),
    Study("GARCH, by time", garch, PERMUTED | BY_TIME, (300,)),
    Study("spread falls threefold, by time", calming, PERMUTED | BY_TIME, (150,)),
]


def _run(study: Study, rows: int, samples: int) -> list[Any]:
    random = np.random.default_rng(rows)
    spec = {"kind": "cross_validation", "target": "y", **study.fields}
    seeds = range(_tables(study, rows, samples))
    return [restrap.run(spec | {"seed": seed}, study.population(random, rows)) for seed in seeds]


def _tables(study: Study, rows: int, samples: int) -> int:
    share = 0.2 if rows >= LONG else 1
    return max(round(samples * share / (2.5 if study.slow and rows > 2000 else 1)), 1)


def _size(study: Study, rows: int, samples: int) -> str:
    tables = _tables(study, rows, samples)
    return f"{rows:,}" + (f" ({tables:,} tables)" if tables < samples else "")


def _intervals(study: Study, rows: int, samples: int) -> Row:
    results = _run(study, rows, samples)
    models = [result.models[0] for result in results]
    blended = results[0].method == "bootstrap"
    cells, naive = [], ""
    for metric in ["mse"] if blended else models[0].scores:
        scores = [model.scores[metric] for model in models]
        values = [each.value for each in scores]
        truth = study.true_mse(rows) if study.true_mse else np.mean(values)
        ends = np.array([(each.interval.low, each.interval.high) for each in scores], dtype=float)
        width = np.nanmedian(np.diff(ends)) / np.ptp(np.quantile(values, [0.025, 0.975]))
        cells.append(f"`{metric}` {coverage(_covered(ends, truth), rows)} ×{width:.1f}")
        if metric == results[0].ranked_by and models[0].fold_scores and not blended:
            naive = f"{100 * _covered([_naive(each.fold_scores) for each in models], truth):.0f}"
    return [study.name, _size(study, rows, samples), ", ".join(cells), naive]


def _comparisons(study: Study, rows: int, samples: int) -> Row:
    results = _run(study, rows, samples)
    false = ("better",) if study.only_better else ("better", "worse")
    rejected = [result.comparisons[0].verdict in false for result in results]
    gaps = (np.subtract(*(model.fold_scores for model in result.models)) for result in results)
    plain = results[0].models[0].fold_scores and not study.only_better
    naive = f"{100 - 100 * _covered([_naive(each) for each in gaps], 0):.0f}" if plain else ""
    return ["Comparison", study.name, _size(study, rows, samples), size(np.mean(rejected)), naive]


def _permutations(study: Study, rows: int, samples: int) -> Row:
    models = [result.models[0] for result in _run(study, rows, samples)]
    rejected = [model.p_value <= 0.05 for model in models]
    textbook = f"{100 * np.mean([model.textbook_p_value <= 0.05 for model in models]):.0f}"
    return [
        "Permutation",
        study.name,
        _size(study, rows, samples),
        size(np.mean(rejected)),
        textbook,
    ]


def _naive(fold_scores: Any) -> tuple[float, float]:
    scores = np.array([each for each in fold_scores if each is not None])
    half = stdtrit(scores.size - 1, 0.975) * scores.std(ddof=1) / np.sqrt(scores.size)
    return scores.mean() - half, scores.mean() + half


def _covered(ends: Any, truth: float) -> float:
    low, high = np.transpose(ends)
    return float(np.mean((low <= truth) & (truth <= high)))


def _rows(simulate: Callable[..., Row], studies: list[Study]) -> list[Callable[[int], Row]]:
    return [partial(simulate, study, rows) for study in studies for rows in study.sizes]


COVERAGE = Table(
    "Cross-validation intervals",
    ["Population and split", "n", "Coverage", "sd/√k"],
    _rows(_intervals, INTERVALS),
)
SIZE = Table(
    "Cross-validation tests",
    ["Test", "Null", "n", "Rejected", "Textbook"],
    _rows(_comparisons, COMPARISONS) + _rows(_permutations, PERMUTATIONS),
)
