"""LightGBM and XGBoost, with their own names for their parameters, and their own defaults."""

from importlib.util import find_spec
from typing import Annotated, Literal

from pydantic import Field

from restrap.analysis.modelling.models import (
    Branching,
    Count,
    ModelSpec,
    Params,
    Penalty,
    Portion,
    Positive,
    Rounds,
    Several,
)
from restrap.core.models.boosters import LightGbmLearner, XgboostLearner
from restrap.core.models.learner import Cost
from restrap.errors import InputError

# ruff: noqa: RUF012

Bins = Annotated[int, Field(ge=2, le=65_536)]


class _BoosterModel(ModelSpec):
    rank = 8
    for_classes = ("scale_pos_weight", "class_weight")

    n_estimators: Rounds | Several[Rounds] = 100
    """The number of rounds."""
    subsample: Portion | Several[Portion] = 1.0
    """The share of the rows that each round draws."""
    colsample_bytree: Portion | Several[Portion] = 1.0
    """The share of the features that each tree draws."""
    reg_alpha: Penalty | Several[Penalty] = 0.0
    """The penalty on the leaves' absolute values."""
    scale_pos_weight: Positive | Several[Positive] | None = None
    """With two classes, the weight of a row of the positive one."""

    def check(self, field: str) -> None:
        if find_spec(self.type) is None:
            problem = (
                f"{self.type} is not installed. It comes with the extra `restrap[{self.type}]`."
            )
            raise InputError(problem, field=f"{field}.type")

    def cost_of(self, settings: Params) -> Cost:
        rounds, sharers = settings["n_estimators"], len(self.choices()["n_estimators"])
        return Cost(1e-2 + 5e-4 * rounds, 1e-8 * rounds, sharers=sharers)


class LightGbmModel(_BoosterModel):
    """LightGBM's boosted trees. It takes categories and missing numbers as they are."""

    regressor = LightGbmLearner("lightgbm.LGBMRegressor")
    classifier = LightGbmLearner("lightgbm.LGBMClassifier")
    flexibility = {"max_depth": 1, "num_leaves": 1, "n_estimators": 1}

    type: Literal["lightgbm"] = "lightgbm"
    """The kind of model."""
    learning_rate: Portion | Several[Portion] = 0.1
    """How much of each tree is added."""
    num_leaves: Branching | Several[Branching] = 31
    """The most leaves in a tree."""
    max_depth: Count | Several[Count | None] | None = None
    """The most splits from root to leaf."""
    min_child_samples: Count | Several[Count] = 20
    """The fewest rows in a leaf."""
    min_child_weight: Penalty | Several[Penalty] = 1e-3
    """The least sum of second derivatives in a leaf."""
    min_split_gain: Penalty | Several[Penalty] = 0.0
    """The least fall in the loss that is worth a split."""
    reg_lambda: Penalty | Several[Penalty] = 0.0
    """The penalty on the leaves' squared values."""
    max_bin: Bins | Several[Bins] = 255
    """The most bins for a feature."""
    class_weight: Literal["balanced"] | None = None
    """For classes: weight the rows so that every class counts alike."""


class XgboostModel(_BoosterModel):
    """XGBoost's boosted trees. It takes categories and missing numbers as they are."""

    regressor = XgboostLearner("xgboost.XGBRegressor")
    classifier = XgboostLearner("xgboost.XGBClassifier")
    flexibility = {"max_depth": 1, "max_leaves": 1, "n_estimators": 1}

    type: Literal["xgboost"] = "xgboost"
    """The kind of model."""
    learning_rate: Portion | Several[Portion] = 0.3
    """How much of each tree is added."""
    max_depth: Count | Several[Count] = 6
    """The most splits from root to leaf."""
    max_leaves: Branching | Several[Branching | None] | None = None
    """The most leaves in a tree."""
    min_child_weight: Penalty | Several[Penalty] = 1.0
    """The least sum of second derivatives in a leaf."""
    gamma: Penalty | Several[Penalty] = 0.0
    """The least fall in the loss that is worth a split."""
    reg_lambda: Penalty | Several[Penalty] = 1.0
    """The penalty on the leaves' squared values."""
    max_bin: Bins | Several[Bins] = 256
    """The most bins for a feature."""
