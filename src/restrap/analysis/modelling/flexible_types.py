"""The model types that assume no form: neighbours, trees, kernels and networks."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from restrap.analysis.modelling.models import (
    Branching,
    Count,
    Degree,
    Few,
    Params,
    Penalty,
    Portion,
    Positive,
    PreparedModel,
    Rounds,
    Several,
    misfit,
)
from restrap.core.aggregates.definition import Metric
from restrap.core.models.flexible import (
    BoostingLearner,
    ForestLearner,
    NeighboursLearner,
    NetworkLearner,
    SvmLearner,
)
from restrap.core.models.learner import INNER_FOLDS, BuiltIn, Candidate, Cost, Learner

# ruff: noqa: RUF012

FeatureCount = Count | Portion | Literal["sqrt", "log2", "auto"]
Layers = Annotated[list[Annotated[int, Field(ge=1, le=2048)]], Field(min_length=1, max_length=8)]
ClassImpurity = Literal["gini", "entropy", "log_loss"]
Impurity = Literal[ClassImpurity, "squared_error", "absolute_error", "poisson"]
Weighting = Literal["uniform", "distance"]
KernelName = Literal["rbf", "linear", "poly", "sigmoid"]
Gamma = Positive | Literal["scale", "auto"]
Activation = Literal["relu", "tanh", "logistic", "identity"]
Optimiser = Literal["adam", "lbfgs", "sgd"]

_EPSILON = 0.1


class KnnModel(PreparedModel):
    """The nearest training rows' mean, or their vote."""

    regressor = classifier = NeighboursLearner()
    rank = 5
    flexibility = {"n_neighbors": -1}

    type: Literal["knn"] = "knn"
    """The kind of model."""
    n_neighbors: Count | Several[Count] = 5
    """How many rows to ask."""
    weights: Weighting | Several[Weighting] = "uniform"
    """Whether nearer rows count for more."""
    p: Few | Several[Few] = 2
    """The Minkowski power: 1 is the Manhattan distance and 2 the Euclidean."""

    def cost_of(self, settings: Params) -> Cost:
        per_pair = {1: 2e-11, 2: 4e-12}.get(settings["p"], 2e-10)
        return Cost(1e-3, 3e-8, per_pair, _count(self.n_neighbors, self.weights))


class _TreesModel(PreparedModel):
    for_classes = ("class_weight",)

    scale: bool | Several[bool] = False
    """Standardise all the numeric features. Trees have no need of it."""
    max_depth: Count | Several[Count | None] | None = None
    """The most splits from root to leaf."""
    class_weight: Literal["balanced"] | None = None
    """For classes: weight the rows so that every class counts alike."""


class _GrownModel(_TreesModel):
    regressor = classifier = ForestLearner()
    flexibility = {"max_depth": 1, "max_leaf_nodes": 1, "min_samples_leaf": -1, "ccp_alpha": -1}

    criterion: Impurity | Several[Impurity] | None = None
    """What a split minimises. By default `squared_error`, or for classes `gini`."""
    min_samples_leaf: Count | Several[Count] = 1
    """The fewest rows in a leaf."""
    min_samples_split: Branching | Several[Branching] = 2
    """The fewest rows in a node that may be split."""
    max_leaf_nodes: Branching | Several[Branching | None] | None = None
    """The most leaves in a tree."""
    max_features: FeatureCount | Several[FeatureCount | None] | None = None
    """How many columns, or what share, each split may choose from. With none, all of them."""
    ccp_alpha: Penalty | Several[Penalty] = 0.0
    """The cost of a leaf, for pruning."""

    def arguments(self, settings: Params, classify: bool) -> Params:
        if settings["max_features"] == "auto":
            settings = {**settings, "max_features": "sqrt" if classify else None}
        usual = {"criterion": "gini" if classify else "squared_error"}
        return {**usual, **super().arguments(settings, classify)}

    def cost_of(self, settings: Params) -> Cost:
        trees, depth = settings.get("n_estimators", 1), min(settings["max_depth"] or 16, 16)
        per_level = 5e-10 if settings["max_features"] in ("sqrt", "log2") else 1e-9
        per_level *= 20 if settings["criterion"] == "absolute_error" else 1
        sharers = _count(self.max_depth, self.ccp_alpha, getattr(self, "n_estimators", 1))
        return Cost(5e-4 + 5e-5 * trees, 2e-8 + per_level * depth * trees, sharers=sharers)

    def unusable(self, classify: bool) -> dict[str, str]:
        criteria = filter(None, self.choices()["criterion"])
        if any((each in get_args(ClassImpurity)) != classify for each in criteria):
            return {"criterion": misfit(classify)}
        return super().unusable(classify)


class TreeModel(_GrownModel):
    """One decision tree."""

    rank = 3

    type: Literal["tree"] = "tree"
    """The kind of model."""


class RandomForestModel(_GrownModel):
    """The average of many trees, each grown on a bootstrap sample."""

    rank = 7
    flexibility = {**_GrownModel.flexibility, "n_estimators": 1}

    type: Literal["random_forest"] = "random_forest"
    """The kind of model."""
    n_estimators: Rounds | Several[Rounds] = 100
    """The number of trees."""
    max_features: FeatureCount | Several[FeatureCount | None] | None = "auto"
    """How many columns, or what share, each split may choose from. With none, all of them. `auto`
    is `sqrt` for classes, and all for numbers."""


class GradientBoostingModel(_TreesModel):
    """Boosted trees, on binned features."""

    regressor = classifier = BoostingLearner()
    rank = 8
    flexibility = {"max_depth": 1, "max_leaf_nodes": 1, "max_iter": 1}

    type: Literal["gradient_boosting"] = "gradient_boosting"
    """The kind of model."""
    max_iter: Rounds | Several[Rounds] | None = None
    """The number of rounds: 100, unless this or `n_estimators` is given."""
    n_estimators: Rounds | Several[Rounds] | None = None
    """The same, under the name that other boosting libraries use."""
    learning_rate: Portion | Several[Portion] = 0.1
    """How much of each tree is added."""
    max_leaf_nodes: Branching | Several[Branching | None] | None = 31
    """The most leaves in a tree."""
    min_samples_leaf: Count | Several[Count] = 20
    """The fewest rows in a leaf."""
    l2_regularization: Penalty | Several[Penalty] = 0.0
    """The penalty on the leaves' values."""

    @model_validator(mode="after")
    def _one_name_for_rounds(self) -> Self:
        if self.max_iter and self.n_estimators:
            raise ValueError("give `max_iter` or `n_estimators`, not both.")
        return self

    def arguments(self, settings: Params, classify: bool) -> Params:
        renamed = {**settings, "max_iter": _rounds(settings), "n_estimators": None}
        return super().arguments(renamed, classify)

    def cost_of(self, settings: Params) -> Cost:
        rounds, sharers = _rounds(settings), _count(self.max_iter, self.n_estimators)
        return Cost(5e-4 * rounds, 5e-9 * rounds, sharers=sharers)


class SvmModel(PreparedModel):
    """A support vector machine."""

    regressor = classifier = SvmLearner()
    cost = Cost(2e-3, 1e-7, 5e-10)
    rank = 6
    flexibility = {"C": 1}
    for_classes = ("class_weight",)

    type: Literal["svm"] = "svm"
    """The kind of model."""
    C: Positive | Several[Positive] = 1.0
    """The cost of a row on the wrong side of the margin."""
    kernel: KernelName | Several[KernelName] = "rbf"
    """How alike two rows are."""
    degree: Degree | Several[Degree] | None = None  # type: ignore[assignment]
    """For the `poly` kernel, its degree: 3 by default. For others, add the powers and products of
    the numeric features, up to this degree."""
    gamma: Gamma | Several[Gamma] = "scale"
    """The kernel's sharpness."""
    epsilon: Penalty | Several[Penalty] = _EPSILON
    """For numbers: the error that costs nothing."""
    class_weight: Literal["balanced"] | None = None
    """For classes: weight the rows so that every class counts alike."""

    def learner(self, settings: Params, classify: bool, metrics: Sequence[Metric]) -> Learner:
        if not classify:
            return super().learner(settings, classify, metrics)
        params = dict(self.arguments(settings, classify))
        del params["epsilon"]
        if not any(metric.reads == "probability" for metric in metrics):
            return SvmLearner(params=params, gives="scores", cost=self.cost)
        # With a weak signal, the map to probabilities may turn the margins' order round.
        ranks = any(metric.reads == "score" for metric in metrics)
        calibrating = self.cost.times(INNER_FOLDS)
        params["probability"] = True
        return SvmLearner(params=params, adds_margins=ranks, cost=calibrating)

    def unusable(self, classify: bool) -> dict[str, str]:
        given = classify and self.epsilon != _EPSILON
        return {"epsilon": misfit(classify)} if given else super().unusable(classify)

    def candidate(self, settings: Params, classify: bool, metrics: Sequence[Metric]) -> Candidate:
        poly = settings["kernel"] == "poly"
        degree = settings["degree"] or (3 if poly else 1)
        made = super().candidate({**settings, "degree": degree}, classify, metrics)
        if not poly:
            return made
        learner = replace(made.learner, params={**made.learner.params, "degree": degree})
        return replace(made, degree=1, learner=learner)


class MlpModel(PreparedModel):
    """A neural network of dense layers."""

    regressor = classifier = NetworkLearner()
    rank = 9
    flexibility = {"hidden_layer_sizes": 1, "alpha": -1}

    type: Literal["mlp"] = "mlp"
    """The kind of model."""
    hidden_layer_sizes: Layers | Several[Layers] = [100]
    """The width of each hidden layer. A list of such lists makes several candidates."""
    activation: Activation | Several[Activation] = "relu"
    """The hidden layers' function."""
    alpha: Penalty | Several[Penalty] = 1e-4
    """The penalty on the squared weights."""
    solver: Optimiser = "adam"
    """The optimiser. `lbfgs` suits small tables."""
    learning_rate_init: Portion | Several[Portion] = 1e-3
    """The step size."""
    max_iter: Rounds | Several[Rounds] = 200
    """The most passes over the training rows."""

    def learner(self, settings: Params, classify: bool, metrics: Sequence[Metric]) -> Learner:
        if self.solver == "adam":
            own = {name: value for name, value in settings.items() if name != "solver"}
            return super().learner(own, classify, metrics)
        path = "sklearn.neural_network." + ("MLPClassifier" if classify else "MLPRegressor")
        return BuiltIn(path, params=settings, cost=self.cost_of(settings))

    def choices(self) -> dict[str, list[Any]]:
        layers = self.hidden_layer_sizes
        nested = layers if isinstance(layers[0], list) else [layers]
        return {**super().choices(), "hidden_layer_sizes": list(nested)}

    def cost_of(self, settings: Params) -> Cost:
        work = settings["max_iter"] * sum(settings["hidden_layer_sizes"])
        return Cost(1e-4 * settings["max_iter"], 3e-10 * work)


def _count(*given: object) -> int:
    """How many candidates these parameters make between them."""
    return prod(len(each) for each in given if isinstance(each, list))


def _rounds(settings: Params) -> int:
    return int(settings["max_iter"] or settings["n_estimators"] or 100)
