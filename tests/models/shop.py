"""A small table with free text, a category and gaps, and scikit-learn's scores on its folds."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import PredefinedSplit, cross_validate

import restrap

_RANDOM = np.random.default_rng(0)
_MOOD = _RANDOM.normal(size=120)
_WORDS = np.array("awful poor dull plain fair nice fine great superb".split())  # noqa: SIM905
_X = _RANDOM.normal(size=120)
_SPENT = _MOOD + _X + _RANDOM.normal(size=120)
SHOP = pd.DataFrame(
    {
        "review": [
            " ".join(_WORDS[(4.5 + 1.5 * each + _RANDOM.normal(0, 2, 6)).astype(int).clip(0, 8)])
            for each in _MOOD
        ],
        "shop": _RANDOM.choice(["a", "b", "c"], 120),
        "x": _X,
        "gappy": np.where(_RANDOM.random(120) < 0.1, np.nan, _RANDOM.normal(size=120)),
    }
)
FOLDS = np.arange(120) % 3
TARGETS = {
    "spent": _SPENT,
    "verdict": np.where(_SPENT < -0.5, "bad", "good"),
    "stars": np.array([5, 1, 3])[np.digitize(_SPENT, [-1, 1])],
}
SCORERS = {"mse": "neg_mean_squared_error", "brier": "neg_brier_score"}


def spec(target, models, **more):
    split = {"method": "predefined", "column": "fold"}
    return {"kind": "cross_validation", "target": target, "models": models, "split": split, **more}


def table(target, frame=SHOP):
    return frame.assign(**{target: TARGETS[target]}, fold=FOLDS)


def run(target, models, frame=SHOP, **more):
    return restrap.run(spec(target, models, **more), table(target, frame))


def assert_scores(model, estimator, x, y):
    """`model` is from a result."""
    scoring = {name: SCORERS.get(name, name) for name in model.scores}
    wanted = cross_validate(estimator, x, y, cv=PredefinedSplit(FOLDS), scoring=scoring)
    for name, score in model.scores.items():
        assert score.value == pytest.approx(abs(wanted[f"test_{name}"].mean()), rel=1e-6), name
