"""Metrics and regressions with default settings, against the loops that a user would write."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Answer, Case, Columns, PythonPeer, close

RESAMPLES = 9_999
ROWS = 10_000
RANKERS = ["old", "new", "other"]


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


def predicted() -> Columns:
    generator = np.random.default_rng(0)
    x, other, noise = generator.normal(size=(3, ROWS))
    truth, kind = generator.logistic(size=ROWS) < 2 * x - 1, generator.integers(0, 5, ROWS)
    by_class = np.eye(5)[kind].T + generator.normal(size=(5, ROWS))
    return {
        "truth": truth,
        "p": 1 / (1 + np.exp(1 - x)),
        "label": x > 0.5,
        "x": x,
        "other": other,
        "demand": np.exp(0.3 * (x + noise)),
        "forecast": np.exp(0.3 * x),
        "r": 0.01 * noise,
        "kind": kind,
        **{f"s{place}": each for place, each in enumerate(by_class)},
    }


def searched() -> Columns:
    """A hundred candidates for each query."""
    generator = np.random.default_rng(0)
    gains = generator.poisson(0.1, 100 * ROWS)
    gains[::100] += 1
    scores = {name: gains + generator.normal(size=gains.size) for name in RANKERS}
    ids = {"query": np.arange(ROWS).repeat(100), "document": np.tile(np.arange(100), ROWS)}
    return {"gain": gains, **ids, **scores}


def estimates(result: Any) -> Answer:
    found = result.estimates
    return {"value": [it.value for it in found], "error": [it.std_error for it in found]}


def agree(ours: Answer, theirs: Answer, tolerance: float = 1e-9) -> bool:
    """The same values, and standard errors as near as a peer's short run can show."""
    errors = np.median(np.divide(ours["error"], theirs["error"]))
    return np.allclose(ours["value"], theirs["value"], 0, tolerance) and 0.75 < errors < 1.33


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


def scipy(statistic: Callable[..., Any], names: str, resamples: int = 100) -> PythonPeer:
    """With the percentile interval, since its default would also leave out each row in turn."""

    def run(columns: Columns) -> Answer:
        from scipy.stats import bootstrap

        samples = [columns[name] for name in names.split()]
        options = {"batch": 20, "paired": len(samples) > 1, "method": "percentile", "rng": 0}
        found = bootstrap(samples, statistic, n_resamples=resamples, **options)
        return {"value": statistic(*samples), "error": found.standard_error}

    return PythonPeer("SciPy", run, scale=RESAMPLES / resamples)


def roughly(peer: PythonPeer) -> PythonPeer:
    """For a peer that stops its solver early, or puts a bin's edge a row away."""
    return replace(peer, agree=partial(agree, tolerance=2e-3))


def sklearn(name: str, **options: Any) -> Callable[..., Any]:
    def statistic(truth: Any, *columns: Any) -> Any:
        from sklearn import metrics

        given = np.column_stack(columns) if columns[1:] else columns[0]
        return getattr(metrics, name)(truth, given, **options)

    return statistic


def precision_at_recall(truth: Any, score: Any) -> Any:
    precision, recall, _ = sklearn("precision_recall_curve")(truth, score)
    return precision[recall >= 0.8].max()


def recall_at_precision(truth: Any, score: Any) -> Any:
    precision, recall, _ = sklearn("precision_recall_curve")(truth, score)
    return recall[precision >= 0.8].max()


def tpr_at_fpr(truth: Any, score: Any) -> Any:
    fpr, tpr, _ = sklearn("roc_curve", drop_intermediate=False)(truth, score)
    return tpr[fpr <= 0.1].max()


def calibration_error(truth: Any, p: Any) -> Any:
    from sklearn.calibration import calibration_curve

    seen, said = calibration_curve(truth, p, n_bins=15, strategy="quantile")
    return np.sqrt(np.mean((seen - said) ** 2 - seen * (1 - seen) / (p.size / 15 - 1)))


def wape(truth: Any, forecast: Any) -> Any:
    return sklearn("mean_absolute_error")(truth, forecast) / np.abs(truth).mean()


def max_drawdown(returns: Any, axis: int = -1) -> Any:
    wealth = np.cumprod(1 + returns, axis)
    return 1 - (wealth / np.maximum.accumulate(wealth, axis).clip(min=1)).min(axis)


def logit_coef(truth: Any, *columns: Any) -> Any:
    from sklearn.linear_model import LogisticRegression

    fit = LogisticRegression(C=np.inf).fit(np.column_stack(columns), truth)
    return np.r_[fit.intercept_, fit.coef_[0]]


def as_frame(columns: Columns) -> Any:
    import pandas as pd

    return (
        pd.DataFrame(columns)
        .astype({"query": str, "document": str})
        .astype({"query": object, "document": object})
    )


def ranx_runs(table: Any) -> Any:
    from ranx import Qrels, Run

    ids = {"q_id_col": "query", "doc_id_col": "document"}
    judged = Qrels.from_df(table[table["gain"] > 0], score_col="gain", **ids)
    return judged, [Run.from_df(table, score_col=name, name=name, **ids) for name in RANKERS]


def ranx_compare(given: Any) -> Answer:
    """Its default test is the paired t."""
    from ranx import compare

    found = compare(*given, ["ndcg@10"]).results
    return {"ndcg": [found[name]["ndcg@10"] for name in RANKERS]}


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
    *(
        case(f"{statistic.partition('(')[0]}, n = {ROWS:,}", predicted, statistic, peer, target=10)
        for statistic, peer in {
            "specificity(truth, label)": scipy(sklearn("recall_score", pos_label=0), "truth label"),
            "kappa(truth, label)": scipy(sklearn("cohen_kappa_score"), "truth label"),
            "top_k_accuracy(kind, s0, s1, s2, s3, s4, 2)": scipy(
                sklearn("top_k_accuracy_score"), "kind s0 s1 s2 s3 s4"
            ),
            "precision_at_recall(truth, p, 0.8)": scipy(precision_at_recall, "truth p"),
            "recall_at_precision(truth, p, 0.8)": scipy(recall_at_precision, "truth p"),
            "tpr_at_fpr(truth, p, 0.1)": scipy(tpr_at_fpr, "truth p"),
            "calibration_error(truth, p)": roughly(scipy(calibration_error, "truth p")),
            "pinball(demand, forecast, 0.9)": scipy(
                sklearn("mean_pinball_loss", alpha=0.9), "demand forecast", 500
            ),
            "wape(demand, forecast)": scipy(wape, "demand forecast", 500),
            "max_drawdown(r)": scipy(max_drawdown, "r", 1000),
            "logit_coef(truth, x, other)": roughly(scipy(logit_coef, "truth x other")),
        }.items()
    ),
    Case(
        name="ndcg(10) of three models, 10,000 queries of 100 rows",
        data=searched,
        spec={
            "kind": "score_predictions",
            "truth": "gain",
            "predictions": RANKERS,
            "query": "query",
        },
        answer=lambda result: {"ndcg": [it.scores["ndcg(10)"].value for it in result.models]},
        # The first starts from the table, as we do. The second is given its runs ready ranked.
        peers=[
            PythonPeer("ranx", lambda table: ranx_compare(ranx_runs(table)), as_frame),
            PythonPeer("ranx `compare` alone", ranx_compare, lambda it: ranx_runs(as_frame(it))),
        ],
        target=5,
        agree=close(),
    ),
]
