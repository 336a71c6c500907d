"""Permutation tests, against R's coin and SciPy. Effects are small, so that p is off its floor."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.harness import Agreement, Answer, Case, Columns, PythonPeer, RPeer

RESAMPLES = 9_999
# SciPy is at its best when a batch of resamples stays in cache.
BATCH_CELLS = 200_000

Samples = list[Any]


def groups(count: int, rows: int, step: float) -> Callable[[], Columns]:
    def columns() -> Columns:
        group = np.arange(rows) % count
        return {"group": group, "y": step * group + np.random.default_rng(0).normal(size=rows)}

    return columns


def weakly_correlated() -> Columns:
    x, noise = np.random.default_rng(0).normal(size=(2, 2_000))
    return {"x": x, "y": 0.03 * x + noise}


def upper_tail(result: Any) -> Answer:
    return {"p": result.p_greater}


def within_noise(resamples: int) -> Agreement:
    """The p-values differ by at most four Monte Carlo errors."""

    def agree(ours: Answer, theirs: Answer) -> bool:
        variance = ours["p"] * (1 - ours["p"]) * (1 / resamples + 1 / RESAMPLES)
        return abs(ours["p"] - theirs["p"]) <= 4 * np.sqrt(variance)

    return agree


def coin(formula: str, option: str, resamples: int = RESAMPLES) -> RPeer:
    test = f"independence_test({formula}, data, {option}, distribution = approximate({resamples}))"
    return RPeer(
        "R coin",
        f"list(p = as.numeric(pvalue({test})))",
        prepare="library(coin); if (!is.null(data$group)) data$group <- factor(data$group)",
        scale=RESAMPLES / resamples,
        agree=within_noise(resamples),
    )


def scipy(
    test: Callable[[Columns], tuple[Samples, Callable[..., Any]]], resamples: int = RESAMPLES
) -> PythonPeer:
    """`test` gives the samples, and the cheapest statistic that has the same p-value."""

    def run(prepared: tuple[Samples, Callable[..., Any]]) -> Answer:
        from scipy.stats import permutation_test

        samples, statistic = prepared
        result = permutation_test(
            samples,
            statistic,
            permutation_type="independent" if len(samples) > 1 else "pairings",
            n_resamples=resamples,
            batch=BATCH_CELLS // sum(map(len, samples)),
            vectorized=True,
            alternative="greater",
            rng=0,
        )
        return {"p": result.pvalue}

    scale = RESAMPLES / resamples
    return PythonPeer("SciPy", run, prepare=test, scale=scale, agree=within_noise(resamples))


def by_group(columns: Columns) -> Samples:
    return [columns["y"][columns["group"] == level] for level in np.unique(columns["group"])]


def first_sum(columns: Columns) -> tuple[Samples, Callable[..., Any]]:
    return by_group(columns), lambda first, _, axis: first.sum(axis)


def between_squares(columns: Columns) -> tuple[Samples, Callable[..., Any]]:
    def statistic(*samples: Any, axis: int) -> Any:
        return sum(each.sum(axis) ** 2 / each.shape[axis] for each in samples)

    return by_group(columns), statistic


def cross_product(columns: Columns) -> tuple[Samples, Callable[..., Any]]:
    return [columns["x"]], lambda x, axis: x @ columns["y"]


def spec(statistic: str, shuffle: str) -> dict[str, Any]:
    return {
        "kind": "permutation_test",
        "statistic": statistic,
        "shuffle": shuffle,
        "alternative": "greater",
    }


CASES = [
    Case(
        name="Permutation, two samples of 50,000",
        data=groups(2, 100_000, step=-0.005),
        spec=spec("mean(y, where=group == 0) - mean(y, where=group == 1)", "group"),
        answer=upper_tail,
        peers=[coin("y ~ group", 'alternative = "greater"', 2_500), scipy(first_sum, 500)],
        target=30,
    ),
    Case(
        name="Permutation F, four groups, n = 2,000",
        data=groups(4, 2_000, step=0.01),
        spec=spec("anova_f(y, group)", "group"),
        answer=upper_tail,
        peers=[coin("y ~ group", 'teststat = "quadratic"'), scipy(between_squares)],
        target=5,
    ),
    Case(
        name="Permutation correlation, n = 2,000",
        data=weakly_correlated,
        spec=spec("corr(x, y)", "x"),
        answer=upper_tail,
        peers=[coin("y ~ x", 'alternative = "greater"'), scipy(cross_product)],
        target=4,
    ),
]
