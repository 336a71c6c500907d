"""`python -m benchmarks.two_workers`: a registered model on two workers, against `cross_val_score`.

The peer has one core. It needs two idle cores, and exits with 1 if it misses its target.
"""

import math
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.model_selection import PredefinedSplit
from threadpoolctl import threadpool_limits

import restrap
from benchmarks.cases import estimators
from benchmarks.harness import Answer
from tests.support.cluster import ROOT
from tests.support.processes import serve

TARGET = 1.8
FOLDS = 10
ROUNDS = 3


def timed(work: Callable[[], Answer]) -> tuple[float, float]:
    started = time.perf_counter()
    score = work()["score"]
    return time.perf_counter() - started, score


def main() -> int:
    frame = pd.DataFrame(estimators.credit(FOLDS))
    given = frame.drop(columns=["y", "fold"]), frame["y"], PredefinedSplit(frame["fold"])
    spec = estimators.spec({"type": "plugin", "plugin": "forest"}, "accuracy")
    environment = {
        "RESTRAP_MODELS": f"forest={estimators.__name__}:forest",
        "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path]),
    }
    with (
        TemporaryDirectory() as folder,
        serve(Path(folder), workers=2, environment=environment) as server,
        restrap.Client(server.ready().url) as client,
        threadpool_limits(1),
    ):
        dataset = client.upload(frame)
        contestants = [
            lambda: estimators.score(client.run(spec, dataset, progress=False)),
            lambda: estimators.scored(estimators.forest(), "accuracy", given),
        ]
        rounds = [[timed(each) for each in contestants] for _ in range(ROUNDS)]
    (ours, our_score), (theirs, their_score) = map(min, zip(*rounds, strict=True))
    agree, ratio = math.isclose(our_score, their_score), theirs / ours
    print(
        f"A forest's pipeline, {FOLDS}-fold on credit, best of {ROUNDS} by the clock: two workers "
        f"{ours:.2f} s, cross_val_score {theirs:.2f} s. {ratio:.2f}× against a target of "
        f"{TARGET}×. The scores {'agree' if agree else 'DIFFER'}."
    )
    return 0 if agree and ratio >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
