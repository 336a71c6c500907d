"""Every aggregate and scheme, and the tests, each beside the SciPy script that does the same."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import metrics

from benchmarks.sweep.trials import Trial

# Ours, and the peer's. Fewer on large tables keeps the sweep short, and counts our set-up in full.
RESAMPLES = {100: (9999, 300), 100_000: (400, 10), 1_000_000: (100, 4)}


def _least_variance(x: Any, y: Any) -> float:
    (xx, xy), (_, yy) = np.cov(x, y)
    return (yy - xy) / (xx + yy - 2 * xy)


def _top_share(*columns: Any) -> float:
    eigenvalues = np.linalg.eigvalsh(np.cov(columns))
    return eigenvalues[-1] / eigenvalues.sum()


def _anova(x: Any, region: Any) -> float:
    return stats.f_oneway(*(x[region == level] for level in range(4))).statistic


def _chi2(flag: Any, region: Any) -> float:
    cells = np.bincount((4 * flag + region).astype(int), minlength=8)
    return stats.chi2_contingency(cells.reshape(2, 4)).statistic


def _slopes(y: Any, *columns: Any) -> Any:
    return np.linalg.lstsq(np.column_stack([np.ones(y.size), *columns]), y)[0]


# SciPy vectorises a function that has an `axis` argument, and loops over one that has none.
AGGREGATES: dict[str, Callable[..., Any]] = {
    "count(flag)": lambda flag, axis: flag.sum(axis, float),
    "sum(x)": np.sum,
    "mean(x)": np.mean,
    "geometric_mean(w)": stats.gmean,
    "var(x)": np.var,
    "sd(x)": np.std,
    "skew(x)": stats.skew,
    "kurtosis(x)": stats.kurtosis,
    "cov(x, y)": lambda x, y: np.cov(x, y)[0, 1],
    "corr(x, y)": lambda x, y, axis: stats.pearsonr(x, y, axis=axis).statistic,
    "spearman(x, y)": lambda x, y: stats.spearmanr(x, y).statistic,
    "median(x)": np.median,
    "quantile(x, 0.9)": lambda x, axis: np.quantile(x, 0.9, axis),
    "trimmed_mean(x, 0.1)": lambda x, axis: stats.trim_mean(x, 0.1, axis),
    "iqr(x)": stats.iqr,
    "mad(x)": stats.median_abs_deviation,
    "min(x)": np.min,
    "max(x)": np.max,
    "sharpe(x)": lambda x, axis: x.mean(axis) / x.std(axis),
    "min_variance_weight(x, y)": _least_variance,
    "variance_share(x, u, y)": _top_share,
    "welch_t(x, flag)": lambda x, a: stats.ttest_ind(x[a == 1], x[a == 0], equal_var=False)[0],
    "anova_f(x, region)": _anova,
    "chi2(flag, region)": _chi2,
    "ks(x, flag)": lambda x, a: stats.ks_2samp(x[a == 1], x[a == 0], method="asymp")[0],
    "coef(y, x, u, v)": _slopes,
    "mse(y, x)": lambda y, x, axis: ((y - x) ** 2).mean(axis),
    "rmse(y, x)": lambda y, x, axis: ((y - x) ** 2).mean(axis) ** 0.5,
    "mae(y, x)": lambda y, x, axis: np.abs(y - x).mean(axis),
    "mape(w, x)": lambda w, x, axis: np.abs(1 - x / w).mean(axis),
    "r2(y, x)": metrics.r2_score,
    "accuracy(flag, called)": lambda flag, called, axis: (flag == called).mean(axis),
    "error_rate(flag, called)": lambda flag, called, axis: (flag != called).mean(axis),
    "precision(flag, called)": metrics.precision_score,
    "recall(flag, called)": metrics.recall_score,
    "f1(flag, called)": metrics.f1_score,
    "balanced_accuracy(flag, called)": metrics.balanced_accuracy_score,
    "mcc(flag, called)": metrics.matthews_corrcoef,
    "roc_auc(flag, chance)": metrics.roc_auc_score,
    "average_precision(flag, chance)": metrics.average_precision_score,
    "log_loss(flag, chance)": metrics.log_loss,
    "brier(flag, chance)": metrics.brier_score_loss,
}
MODELS = ["chance", "rival", "third"]
SHUFFLES = {
    "welch_t(x, flag)": "flag",
    "ks(x, flag)": "flag",
    "anova_f(x, region)": "region",
    "chi2(flag, region)": "region",
    "corr(x, y)": "y",
    "spearman(x, y)": "y",
}
DESIGNS: dict[str, dict[str, Any]] = {
    **{name: {"scheme": name} for name in ("bayesian", "parametric", "stationary")},
    **{name: {"scheme": name} for name in ("moving_block", "circular_block")},
    **{name: {"scheme": name, "statistics": ["coef(y, x, u, v)"]} for name in ("residual", "wild")},
    "strata": {"strata": "region"},
    "cluster": {"cluster": "customer"},
    "by": {"by": "region"},
}


def _columns(table: pd.DataFrame, formula: str) -> list[Any]:
    names = [name for name in formula.strip(")").split("(")[1].split(", ") if name in table]
    rows = table[names].dropna()
    return [pd.factorize(rows[n])[0] if n == "region" else rows[n].to_numpy() for n in names]


def _bootstrap(formula: str, table: pd.DataFrame, resamples: int) -> Any:
    columns = _columns(table, formula)
    method = "BCa" if len(table) <= 1000 else "percentile"  # Its BCa needs n² memory.
    paired = len(columns) > 1
    return stats.bootstrap(
        columns, AGGREGATES[formula], n_resamples=resamples, paired=paired, method=method
    )


def _by_hand(means: Callable[..., Any], table: pd.DataFrame, resamples: int) -> Any:
    x, random = table["x"].dropna().to_numpy(), np.random.default_rng(0)
    return np.quantile(means(x, random, resamples), [0.025, 0.975])


def _bayesian(x: Any, random: np.random.Generator, resamples: int) -> Any:
    return random.dirichlet(np.ones(x.size), resamples) @ x


def _parametric(x: Any, random: np.random.Generator, resamples: int) -> Any:
    return random.normal(x.mean(), x.std(), (resamples, x.size)).mean(axis=1)


def _blocks(x: Any, random: np.random.Generator, resamples: int) -> Any:
    starts = random.integers(x.size - 2, size=(resamples, x.size // 3, 1))
    return x[starts + np.arange(3)].mean(axis=(1, 2))


def _each_region(table: pd.DataFrame, resamples: int) -> Any:
    return [_bootstrap("mean(x)", rows, resamples) for _, rows in table.groupby("region")]


# SciPy has no other scheme, so the rest are set beside its plain bootstrap of the same statistic.
SCRIPTS = {
    "bayesian": partial(_by_hand, _bayesian),
    "parametric": partial(_by_hand, _parametric),
    **dict.fromkeys(("moving_block", "circular_block", "stationary"), partial(_by_hand, _blocks)),
    "by": _each_region,
}


def _permutation(formula: str, table: pd.DataFrame, resamples: int) -> Any:
    fixed, shuffled = _columns(table, formula)
    statistic = AGGREGATES[formula]
    if "corr" in formula:
        method = stats.PermutationMethod(resamples)
        return stats.pearsonr(fixed, shuffled, method=method)
    return stats.permutation_test(
        [shuffled],
        lambda y: statistic(fixed, y),
        permutation_type="pairings",
        n_resamples=resamples,
    )


def _swap(table: pd.DataFrame, resamples: int) -> Any:
    gaps = (table["x"] - table["y"]).dropna().to_numpy()
    return stats.permutation_test(
        [gaps], np.mean, permutation_type="samples", n_resamples=resamples
    )


def trials(rows: int) -> Iterator[Trial]:
    ours, theirs = RESAMPLES[rows]

    def trial(name: str, kind: str, peer: Any = None, **fields: Any) -> Trial:
        return Trial(name, {"kind": kind, "resamples": ours, **fields}, peer, theirs)

    for formula in AGGREGATES:
        peer = partial(_bootstrap, formula)
        yield trial(f"bootstrap {formula}", "bootstrap", peer, statistics=[formula])
    for name, fields in DESIGNS.items():
        fields = {"statistics": ["mean(x)"], **fields}
        peer = SCRIPTS.get(name, partial(_bootstrap, fields["statistics"][0]))
        yield trial(f"bootstrap {name}", "bootstrap", peer, **fields)
    for formula, column in SHUFFLES.items():
        peer = partial(_permutation, formula)
        yield trial(
            f"shuffle {formula}", "permutation_test", peer, statistic=formula, shuffle=column
        )
    swap = {"statistic": "mean(x - y)", "swap": ["x", "y"]}
    yield trial("swap mean(x - y)", "permutation_test", _swap, **swap)
    of_means = partial(_bootstrap, "welch_t(x, flag)")
    equal = {"null": "equal_means", "column": "x", "group": "flag", "levels": [True, False]}
    yield trial("equal means", "bootstrap_test", of_means, **equal)
    same = {"null": "same_distribution", "statistic": "welch_t(x, flag)", "shuffle": "flag"}
    yield trial("same distribution", "bootstrap_test", of_means, **same)
    yield trial("score three models", "score_predictions", truth="flag", predictions=MODELS)
    yield Trial("jackknife", {"kind": "jackknife", "statistics": ["corr(x, y)", "coef(y, x, u)"]})
