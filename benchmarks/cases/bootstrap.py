"""Bootstrap intervals, against SciPy, rapidstats and tsbootstrap."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Agreement, Answer, Case, Columns, PythonPeer

RESAMPLES = 9_999
METRIC_RESAMPLES = 1_000
BLOCK_LENGTH = 20
FEATURES = [f"x{number}" for number in range(1, 11)]
# SciPy is at its best when a batch of resamples stays in cache.
BATCH_CELLS = 200_000


def skewed(rows: int) -> Columns:
    return {"x": np.random.default_rng(0).lognormal(sigma=0.5, size=rows)}


def correlated() -> Columns:
    x, noise = np.random.default_rng(0).normal(size=(2, 10_000))
    return {"x": x, "y": x + noise}


def linear() -> Columns:
    generator = np.random.default_rng(0)
    x = generator.normal(size=(len(FEATURES), 10_000))
    y = np.linspace(-1, 1, len(x)) @ x + generator.normal(size=x.shape[1])
    return {"y": y, **dict(zip(FEATURES, x, strict=True))}


def scored() -> Columns:
    generator = np.random.default_rng(0)
    truth = generator.random(100_000) < 0.3
    score = truth + generator.normal(size=truth.size)
    return {"truth": truth, "score": score, "label": score > 0.5}


def autocorrelated() -> Columns:
    noise = np.random.default_rng(0).normal(size=5_000)
    return {"x": np.convolve(noise, 0.6 ** np.arange(30), mode="same")}


def intervals(result: Any) -> Answer:
    return {
        "value": [each.value for each in result.estimates],
        "low": [each.interval.low for each in result.estimates],
        "high": [each.interval.high for each in result.estimates],
    }


def within_noise(resamples: int) -> Agreement:
    """The same value, and ends within four Monte Carlo errors of the difference between runs."""
    # The 2.5% point of B normal draws has a standard error of 0.68/√B times the interval's width.
    allowed = 4 * 0.68 * np.sqrt(2 / resamples)

    def agree(ours: Answer, theirs: Answer) -> bool:
        width = np.subtract(ours["high"], ours["low"])
        gaps = [np.abs(np.subtract(ours[end], theirs[end])) for end in ("low", "high")]
        same_value = np.allclose(ours["value"], theirs["value"], rtol=1e-7, atol=0)
        return same_value and bool(np.all(np.maximum(*gaps) <= allowed * width))

    return agree


def peer(name: str, run: Callable[[Columns, int], Answer], resamples: int, of: int) -> PythonPeer:
    """A peer that draws `resamples` where we draw `of`."""
    return PythonPeer(
        name,
        lambda columns: run(columns, resamples),
        scale=of / resamples,
        agree=within_noise(resamples),
    )


def scipy(
    statistic: Callable[..., Any],
    names: list[str],
    resamples: int,
    of: int = RESAMPLES,
    method: str = "percentile",
) -> PythonPeer:
    def run(columns: Columns, resamples: int) -> Answer:
        from scipy.stats import bootstrap

        samples = [columns[name] for name in names]
        low, high = bootstrap(
            samples,
            statistic,
            n_resamples=resamples,
            batch=max(1, BATCH_CELLS // sum(map(len, samples))),
            paired=len(samples) > 1,
            vectorized=True,
            method=method,
            rng=0,
        ).confidence_interval
        return {"value": statistic(*samples, axis=-1), "low": low, "high": high}

    return peer("SciPy", run, resamples, of)


def rapidstats(
    call: Callable[[Any, Columns], Any],
    resamples: int,
    of: int = RESAMPLES,
    method: str = "percentile",
) -> PythonPeer:
    """With its default draws, since its Poisson ones are slower in every case here."""

    def run(columns: Columns, resamples: int) -> Answer:
        from rapidstats import Bootstrap

        low, value, high = call(Bootstrap(resamples, method=method, seed=0, n_jobs=1), columns)
        return {"value": value, "low": low, "high": high}

    return peer("rapidstats", run, resamples, of)


def tsbootstrap(scheme: str, resamples: int, median: bool = False, **options: int) -> PythonPeer:
    def run(columns: Columns, resamples: int) -> Answer:
        import tsbootstrap

        x = columns["x"]
        replicates = tsbootstrap.bootstrap_reduce(
            x,
            method=getattr(tsbootstrap, scheme)(**options),
            statistic=("quantile", 0.5) if median else "mean",
            n_bootstraps=resamples,
            random_state=0,
            backend="compiled",
        ).statistics
        low, high = np.quantile(replicates, [0.025, 0.975])
        return {"value": np.median(x) if median else x.mean(), "low": low, "high": high}

    return peer("tsbootstrap", run, resamples, RESAMPLES)


def correlation(x: Any, y: Any, axis: int) -> Any:
    x, y = (each - each.mean(axis, keepdims=True) for each in (x, y))
    return np.vecdot(x, y) / np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))


def f1(truth: Any, label: Any, axis: int) -> Any:
    count = partial(np.count_nonzero, axis=axis)
    return 2 * count(truth & label) / (count(truth) + count(label))


def least_squares(columns: Columns, resamples: int) -> Answer:
    """Resamples row numbers, since one gather of whole rows beats one for each column."""
    from scipy.stats import bootstrap

    y = columns["y"]
    rows = np.column_stack([np.ones_like(y), *(columns[name] for name in FEATURES), y])

    def coefficients(drawn: Any, axis: int) -> Any:
        taken = rows.take(drawn, axis=0)
        gram = taken.mT @ taken
        return np.linalg.solve(gram[..., :-1, :-1], gram[..., :-1, -1:])[..., 0].T

    every = np.arange(len(y))
    low, high = bootstrap(
        [every], coefficients, n_resamples=resamples, batch=2, method="percentile", rng=0
    ).confidence_interval
    return {"value": coefficients(every, -1), "low": low, "high": high}


def case(
    name: str,
    data: Callable[[], Columns],
    statistic: str,
    peers: list[PythonPeer],
    target: float,
    **spec: Any,
) -> Case:
    spec = {"kind": "bootstrap", "statistics": [statistic], "interval": "percentile", **spec}
    return Case(name=name, data=data, spec=spec, answer=intervals, peers=peers, target=target)


def mean(drawer: Any, columns: Columns) -> Any:
    return drawer.mean(columns["x"])


def auc(drawer: Any, columns: Columns) -> Any:
    return drawer.roc_auc(columns["truth"], columns["score"])


def f_beta(drawer: Any, columns: Columns) -> Any:
    return drawer.confusion_matrix(columns["truth"], columns["label"]).fbeta


CASES = [
    case(
        "Mean, BCa, n = 10,000",
        partial(skewed, 10_000),
        "mean(x)",
        [
            rapidstats(mean, RESAMPLES, method="BCa"),
            scipy(np.mean, ["x"], RESAMPLES, method="BCa"),
        ],
        target=10,
        interval="bca",
    ),
    case(
        "Mean, n = 1,000,000",
        partial(skewed, 1_000_000),
        "mean(x)",
        [rapidstats(mean, 200), scipy(np.mean, ["x"], 200), tsbootstrap("IID", 200)],
        target=10,
    ),
    case(
        "Median, n = 10,000",
        partial(skewed, 10_000),
        "median(x)",
        [scipy(np.median, ["x"], 2_000), tsbootstrap("IID", 2_000, median=True)],
        target=100,
    ),
    case(
        "Correlation, n = 10,000",
        correlated,
        "corr(x, y)",
        [scipy(correlation, ["x", "y"], RESAMPLES)],
        target=8,
    ),
    case(
        "Least-squares coefficients, 10,000 × 10",
        linear,
        f"coef(y, {', '.join(FEATURES)})",
        [peer("SciPy", least_squares, 2_000, RESAMPLES)],
        target=4,
    ),
    case(
        "AUC, n = 100,000, B = 1,000",
        scored,
        "roc_auc(truth, score)",
        [rapidstats(auc, 250, METRIC_RESAMPLES)],
        target=50,
        resamples=METRIC_RESAMPLES,
    ),
    case(
        "F1, n = 100,000, B = 1,000",
        scored,
        "f1(truth, label)",
        [
            scipy(f1, ["truth", "label"], METRIC_RESAMPLES, METRIC_RESAMPLES),
            rapidstats(f_beta, METRIC_RESAMPLES, METRIC_RESAMPLES),
        ],
        target=50,
        resamples=METRIC_RESAMPLES,
    ),
    case(
        "Moving-block mean, n = 5,000",
        autocorrelated,
        "mean(x)",
        [tsbootstrap("MovingBlock", RESAMPLES, block_length=BLOCK_LENGTH)],
        target=8,
        scheme={"method": "moving_block", "block_length": BLOCK_LENGTH},
    ),
    case(
        "Stationary-block mean, n = 5,000",
        autocorrelated,
        "mean(x)",
        [tsbootstrap("StationaryBlock", RESAMPLES, avg_block_length=BLOCK_LENGTH)],
        target=8,
        scheme={"method": "stationary", "block_length": BLOCK_LENGTH},
    ),
]
