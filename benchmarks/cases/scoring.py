"""The release gate at scale, against rapidstats' bootstrap of each model's AUC."""

from typing import Any

import numpy as np

from benchmarks.harness import Answer, Case, Columns, PythonPeer

MODELS = ["old", "new", "other"]
RESAMPLES, PEER_RESAMPLES = 1_999, 40


def predictions() -> Columns:
    generator = np.random.default_rng(0)
    truth = generator.random(1_000_000) < 0.3
    shared = truth + generator.normal(size=truth.size)
    return {"truth": truth, **{name: shared + generator.normal(size=truth.size) for name in MODELS}}


def areas(result: Any) -> Answer:
    return {"auc": [model.scores["roc_auc"].value for model in result.models]}


def rapidstats(columns: Columns) -> Answer:
    from rapidstats import Bootstrap

    drawer = Bootstrap(PEER_RESAMPLES, method="percentile", seed=0, n_jobs=1)
    return {"auc": [drawer.roc_auc(columns["truth"], columns[name])[1] for name in MODELS]}


CASES = [
    Case(
        name="Scoring three models by AUC, n = 1,000,000, B = 1,999",
        data=predictions,
        spec={"kind": "score_predictions", "truth": "truth", "predictions": MODELS},
        answer=areas,
        peers=[PythonPeer("rapidstats", rapidstats, scale=RESAMPLES / PEER_RESAMPLES)],
    )
]
