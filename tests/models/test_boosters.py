"""The types `lightgbm` and `xgboost`, against the libraries themselves."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from xgboost import XGBClassifier, XGBRegressor

from restrap.analysis.modelling import booster_types
from restrap.errors import InputError
from tests.models.shop import SHOP, TARGETS, assert_scores, run

FRAME = SHOP.drop(columns="review").astype({"shop": "category"})
LIBRARIES = {
    "lightgbm": (LGBMRegressor, LGBMClassifier, {"verbose": -1, "subsample_freq": 1}),
    "xgboost": (XGBRegressor, XGBClassifier, {"enable_categorical": True}),
}


@pytest.mark.parametrize("name", LIBRARIES)
@pytest.mark.parametrize("target", TARGETS)
def test_scores_are_the_librarys_own(name, target):
    regressor, classifier, fixed = LIBRARIES[name]
    params, more, y = {"subsample": 0.9}, {}, TARGETS[target]
    if target == "verdict":
        params, more, y = {"scale_pos_weight": 3.0}, {"positive": "bad"}, 1 * (y == "bad")
    if target == "stars":
        more, y = {"task": "classification"}, np.unique(y, return_inverse=True)[1]
    model = {"type": name, "n_estimators": [2, 5], **params}
    awkward = FRAME.rename(columns={"x": 'x [m], "a": <b>'})
    shorter, _ = run(target, [model], awkward, seed=4, **more).models
    make = regressor if target == "spent" else classifier
    assert_scores(
        shorter, make(n_estimators=2, random_state=4, n_jobs=1, **params, **fixed), FRAME, y
    )


def test_refusals(monkeypatch):
    with pytest.raises(InputError, match="this is for classes"):
        run("spent", [{"type": "lightgbm", "class_weight": "balanced"}])
    weighted = {"type": "lightgbm", "scale_pos_weight": 2}
    said = run("stars", [weighted], FRAME, task="classification").warnings[0].message
    assert "more than two classes" in said
    monkeypatch.setattr(booster_types, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"restrap\[xgboost\]"):
        run("spent", [{"type": "xgboost"}])
