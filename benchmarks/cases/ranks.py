"""Leaderboards and ratings, against the tools that evaluation teams and forecasters use."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import Answer, Case, Columns, PythonPeer, close

RESAMPLES, PEER_RESAMPLES = 1_000, 4


def _names(count: int) -> Any:
    return np.array([f"model-{each:03}" for each in range(count)])


def passes(models: int, items: int) -> Columns:
    generator = np.random.default_rng(0)
    ability = generator.normal(size=(models, 1)) + generator.normal(0, 2, items)
    passed = ability + generator.logistic(size=ability.shape) > 0
    model, item = np.indices(passed.shape).reshape(2, -1)
    return {"model": _names(models)[model], "item": item, "score": passed.ravel().astype(int)}


def losses() -> Columns:
    generator = np.random.default_rng(0)
    errors = generator.normal(size=10_000) + generator.normal(size=(100, 10_000))
    return dict(zip(_names(100).tolist(), errors**2 * np.c_[np.linspace(1, 1.3, 100)], strict=True))


def votes() -> Columns:
    generator = np.random.default_rng(0)
    strengths, first = generator.normal(0, 0.6, 100), generator.integers(100, size=1_000_000)
    second = (first + generator.integers(1, 100, first.size)) % 100
    lead = strengths[first] - strengths[second] + generator.logistic(size=first.size)
    winner = np.select([lead > 0.4, lead < -0.4], ["model_a", "model_b"], "tie")
    return {"model_a": _names(100)[first], "model_b": _names(100)[second], "winner": winner}


def scores(key: str, result: Any) -> Answer:
    by_name = sorted(result.models, key=lambda model: model.name)
    return {key: [model.scores[key].value for model in by_name]}


def evalstats(frame: pd.DataFrame) -> Answer:
    from evalstats import compare, load_from

    found = compare(load_from(frame), factors="model").to_dict()["entities"]
    return {"mean": [found[name]["mean"] for name in sorted(found)]}


def confidence_set(frame: pd.DataFrame) -> Answer:
    from arch.bootstrap import MCS

    search = MCS(frame, size=0.05, reps=RESAMPLES, seed=0)
    search.compute()
    return {"tied": list(search.included)}


def mostly_the_same_set(ours: Answer, theirs: Answer) -> bool:
    """The two sets come from different tests, so they may differ at the edge."""
    tied, included = set(ours["tied"]), set(theirs["tied"])
    return ours["tied"][0] in included and len(tied & included) >= 0.7 * len(tied | included)


def as_evalica_likes(columns: Columns) -> tuple[Any, ...]:
    from evalica import Winner

    sides = {"model_a": Winner.X, "model_b": Winner.Y, "tie": Winner.Draw}
    winners = [sides[each] for each in columns["winner"]]
    return columns["model_a"].tolist(), columns["model_b"].tolist(), winners


def evalica(columns: tuple[Any, ...]) -> Answer:
    from evalica import bootstrap, bradley_terry

    drawn = {"n_resamples": PEER_RESAMPLES, "bootstrap_method": "percentile", "random_state": 0}
    logs = np.log10(bootstrap(bradley_terry, *columns, **drawn).result.scores.sort_index())
    return {"rating": (1000 + 400 * (logs - logs.mean())).to_numpy()}


_BY_LOSS = {"kind": "leaderboard", "models": _names(100).tolist(), "better": "lower"}
CASES = [
    Case(
        name="Leaderboard, 49 models on 164 items",
        data=partial(passes, 49, 164),
        spec={"kind": "leaderboard"},
        answer=partial(scores, "mean"),
        peers=[PythonPeer("evalstats", evalstats, pd.DataFrame)],
        target=30,
    ),
    Case(
        name="Leaderboard, 100 models on 10,000 items",
        data=losses,
        spec=_BY_LOSS,
        answer=lambda result: {"tied": result.tied_for_best},
        peers=[PythonPeer("arch", confidence_set, pd.DataFrame)],
        target=5,
        agree=mostly_the_same_set,
    ),
    Case(
        name="Ratings, 1,000,000 votes on 100 models, B = 1,000",
        data=votes,
        spec={"kind": "ratings"},
        answer=partial(scores, "rating"),
        # It fits once to the votes as they are, and once to each resample.
        peers=[
            PythonPeer(
                "evalica", evalica, as_evalica_likes, scale=(RESAMPLES + 1) / (PEER_RESAMPLES + 1)
            )
        ],
        target=1000,
        agree=close(atol=0.01),
    ),
]
