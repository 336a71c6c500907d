"""A small table, and short ways to cross-validate many others."""

import numpy as np

import restrap
from restrap.core.models.problem import Features, LearningProblem
from restrap.core.splits.folds import Units

X, Z, W, V, NOISE = np.random.default_rng(0).normal(size=(5, 60))
FOLD = np.random.default_rng(1).permutation(60) % 3
TABLE = {"x": X, "z": Z, "w": W, "v": V, "y": X + NOISE, "up": X + NOISE > 0, "fold": FOLD}
TABLE["pair"] = np.random.default_rng(2).permutation(60) // 2
BASELINE = {"type": "baseline"}
IN_TIME = {"method": "time_series"}
ONE_OUT = {"method": "leave_one_out"}


def spec(*models, **fields):
    asked = {"kind": "cross_validation", "target": "y", "features": ["x"]}
    return {**asked, "models": list(models) or None, **fields}


def runs(count, draw, asked):
    return [
        restrap.run(asked | {"seed": seed}, draw(np.random.default_rng(seed)))
        for seed in range(count)
    ]


def verdicts(results):
    return [result.comparisons[0].verdict for result in results]


def covered(results, metric, truth):
    intervals = [result.models[0].scores[metric].interval for result in results]
    return np.mean([each.low <= truth <= each.high for each in intervals])


def problem(target, classes):
    features = Features(np.zeros((1, target.size)), np.zeros(1, dtype=int))
    return LearningProblem(features, target, Units(target.size), classes)
