"""The model types. To add one, define it here and name it in `Model`."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from restrap.core.models.candidates import LEAST_SQUARES, LOGISTIC, MEAN, PRIOR, Cost
from restrap.kinds.modelling.models import Count, ModelSpec, Settings, Several, reads_probabilities

# ruff: noqa: RUF012

Penalty = Annotated[float, Field(ge=0, le=1e18)]
Positive = Annotated[float, Field(ge=1e-18, le=1e18)]
Share = Annotated[float, Field(ge=0, le=1)]
Portion = Annotated[float, Field(gt=0, le=1)]
Rounds = Annotated[int, Field(ge=1, le=10_000)]
Few = Annotated[int, Field(ge=1, le=20)]
Branching = Annotated[int, Field(ge=2, le=100_000)]
FeatureCount = Count | Portion | Literal["sqrt", "log2"]
Layers = Annotated[list[Annotated[int, Field(ge=1, le=2048)]], Field(min_length=1, max_length=8)]
Weighting = Literal["uniform", "distance"]
Kernel = Literal["rbf", "linear", "poly", "sigmoid"]
Gamma = Positive | Literal["scale", "auto"]
Activation = Literal["relu", "tanh", "logistic", "identity"]
Solver = Literal["adam", "lbfgs", "sgd"]


class BaselineModel(ModelSpec):
    """Ignores the features: the training mean, or the classes' shares."""

    regressor = MEAN
    classifier = PRIOR
    rank = 0

    type: Literal["baseline"] = "baseline"
    """The kind of model."""
    scale: bool | Several[bool] = False
    """Standardise the numeric features. It makes no difference to this model."""


class LinearModel(ModelSpec):
    """Least squares."""

    regressor = LEAST_SQUARES
    rank = 2

    type: Literal["linear"] = "linear"
    """The kind of model."""

    def arguments(self, settings: Settings, classify: bool, metrics: Sequence[str]) -> Settings:
        return {"penalty": 0.0}


class RidgeModel(ModelSpec):
    """Least squares with a penalty on the squared coefficients."""

    regressor = LEAST_SQUARES
    rank = 2
    flexibility = {"alpha": -1}

    type: Literal["ridge"] = "ridge"
    """The kind of model."""
    alpha: Penalty | Several[Penalty] = 1.0
    """The penalty's weight."""

    def arguments(self, settings: Settings, classify: bool, metrics: Sequence[str]) -> Settings:
        return {"penalty": settings["alpha"]}


class _SparseModel(ModelSpec):
    cost = Cost(2e-3, 2e-7)
    rank = 1
    flexibility = {"alpha": -1}

    alpha: Positive | Several[Positive] | None = None
    """The penalty's weight. With none it is 1, but `stability` tries a whole path of them."""
    max_iter: Count = 10_000
    """The most passes of coordinate descent."""
    tol: Positive = 1e-4
    """The duality gap at which to stop."""


class LassoModel(_SparseModel):
    """Least squares with a penalty on the absolute coefficients, which sets some to 0."""

    regressor = "sklearn.linear_model.Lasso"

    type: Literal["lasso"] = "lasso"
    """The kind of model."""


class ElasticNetModel(_SparseModel):
    """Least squares with both penalties."""

    regressor = "sklearn.linear_model.ElasticNet"

    type: Literal["elastic_net"] = "elastic_net"
    """The kind of model."""
    l1_ratio: Share | Several[Share] = 0.5
    """The lasso's share of the penalty."""


class LogisticModel(ModelSpec):
    """Logistic regression; multinomial for more than two classes."""

    classifier = LOGISTIC
    cost = Cost(2e-3, 2e-7)
    rank = 2
    flexibility = {"C": 1}

    type: Literal["logistic"] = "logistic"
    """The kind of model."""
    C: Positive | Several[Positive | None] | None = None
    """One over the penalty's weight. With none, there is no penalty."""
    l1_ratio: Share | Several[Share] = 0.0
    """The share of the penalty that is on the absolute coefficients, which sets some to 0."""
    class_weight: Literal["balanced"] | None = None
    """Weight the rows so that every class counts alike."""

    def estimator(self, settings: Settings, classify: bool) -> str | None:
        if classify and (settings["class_weight"] or (settings["l1_ratio"] and settings["C"])):
            return "sklearn.linear_model.LogisticRegression"
        return super().estimator(settings, classify)

    def arguments(self, settings: Settings, classify: bool, metrics: Sequence[str]) -> Settings:
        if self.estimator(settings, classify) == LOGISTIC:
            return {"penalty": 1 / settings["C"] if settings["C"] else 0.0}
        solver = "saga" if settings["l1_ratio"] else "lbfgs"
        return {**settings, "C": settings["C"] or float("inf"), "solver": solver, "max_iter": 2000}


class LdaModel(ModelSpec):
    """Linear discriminant analysis."""

    classifier = "sklearn.discriminant_analysis.LinearDiscriminantAnalysis"
    cost = Cost(2e-3, 1e-7)
    rank = 2

    type: Literal["lda"] = "lda"
    """The kind of model."""
    shrinkage: Share | Literal["auto"] | Several[Share | Literal["auto"]] | None = None
    """How far to pull the covariance towards a sphere; `auto` is Ledoit and Wolf's choice."""

    def arguments(self, settings: Settings, classify: bool, metrics: Sequence[str]) -> Settings:
        return {**settings, "solver": "lsqr"} if settings["shrinkage"] else {}


class KnnModel(ModelSpec):
    """The nearest training rows' mean, or their vote."""

    regressor = "sklearn.neighbors.KNeighborsRegressor"
    classifier = "sklearn.neighbors.KNeighborsClassifier"
    cost = Cost(2e-3, 1e-7, 2e-11)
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


class _TreesModel(ModelSpec):
    scale: bool | Several[bool] = False
    """Standardise the numeric features. Trees have no need of it."""
    max_depth: Count | Several[Count | None] | None = None
    """The most splits from root to leaf."""
    class_weight: Literal["balanced"] | None = None
    """For classes: weight the rows so that every class counts alike."""

    def arguments(self, settings: Settings, classify: bool, metrics: Sequence[str]) -> Settings:
        kept = settings if classify else {**settings, "class_weight": None}
        return super().arguments(kept, classify, metrics)


class _GrownModel(_TreesModel):
    flexibility = {"max_depth": 1, "max_leaf_nodes": 1, "min_samples_leaf": -1, "ccp_alpha": -1}

    min_samples_leaf: Count | Several[Count] = 1
    """The fewest rows in a leaf."""
    min_samples_split: Branching | Several[Branching] = 2
    """The fewest rows in a node that may be split."""
    max_leaf_nodes: Branching | Several[Branching | None] | None = None
    """The most leaves in a tree."""
    max_features: FeatureCount | Several[FeatureCount] | None = None
    """How many columns, or what share, each split may choose from."""
    ccp_alpha: Penalty | Several[Penalty] = 0.0
    """The cost of a leaf, for pruning."""


class TreeModel(_GrownModel):
    """One decision tree."""

    regressor = "sklearn.tree.DecisionTreeRegressor"
    classifier = "sklearn.tree.DecisionTreeClassifier"
    cost = Cost(2e-3, 1e-6)
    rank = 3

    type: Literal["tree"] = "tree"
    """The kind of model."""


class RandomForestModel(_GrownModel):
    """The average of many trees, each grown on a bootstrap sample."""

    regressor = "sklearn.ensemble.RandomForestRegressor"
    classifier = "sklearn.ensemble.RandomForestClassifier"
    rank = 7
    flexibility = {**_GrownModel.flexibility, "n_estimators": 1}

    type: Literal["random_forest"] = "random_forest"
    """The kind of model."""
    n_estimators: Rounds | Several[Rounds] = 100
    """The number of trees."""

    def cost_of(self, settings: Settings) -> Cost:
        return Cost(1e-3 * settings["n_estimators"], 3e-7 * settings["n_estimators"])


class GradientBoostingModel(_TreesModel):
    """Boosted trees, on binned features."""

    regressor = "sklearn.ensemble.HistGradientBoostingRegressor"
    classifier = "sklearn.ensemble.HistGradientBoostingClassifier"
    rank = 8
    flexibility = {"max_depth": 1, "max_leaf_nodes": 1, "max_iter": 1, "n_estimators": 1}

    type: Literal["gradient_boosting"] = "gradient_boosting"
    """The kind of model."""
    max_iter: Rounds | Several[Rounds] | None = None
    """The number of rounds: 100, unless this or `n_estimators` is given."""
    n_estimators: Rounds | Several[Rounds] | None = None
    """The same, under the name that other boosting libraries use."""
    learning_rate: Portion | Several[Portion] = 0.1
    """How much of each tree is added."""
    max_leaf_nodes: Branching | Several[Branching] = 31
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

    def arguments(self, settings: Settings, classify: bool, metrics: Sequence[str]) -> Settings:
        renamed = {**settings, "max_iter": _rounds(settings), "n_estimators": None}
        return super().arguments(renamed, classify, metrics)

    def cost_of(self, settings: Settings) -> Cost:
        return Cost(1e-3 * _rounds(settings), 1e-8 * _rounds(settings))


class SvmModel(ModelSpec):
    """A support vector machine."""

    regressor = "sklearn.svm.SVR"
    classifier = "restrap.core.models.margins.SupportVectors"
    cost = Cost(2e-3, 1e-7, 2e-9)
    rank = 6
    flexibility = {"C": 1}

    type: Literal["svm"] = "svm"
    """The kind of model."""
    C: Positive | Several[Positive] = 1.0
    """The cost of a row on the wrong side of the margin."""
    kernel: Kernel | Several[Kernel] = "rbf"
    """How alike two rows are. `poly` is cubic."""
    gamma: Gamma | Several[Gamma] = "scale"
    """The kernel's sharpness."""
    epsilon: Penalty | Several[Penalty] = 0.1
    """For numbers: the error that costs nothing."""
    class_weight: Literal["balanced"] | None = None
    """For classes: weight the rows so that every class counts alike."""

    def arguments(self, settings: Settings, classify: bool, metrics: Sequence[str]) -> Settings:
        own = {"epsilon": None, "probability": reads_probabilities(metrics)}
        kept = {**settings, **(own if classify else {"class_weight": None})}
        return super().arguments(kept, classify, metrics)


class MlpModel(ModelSpec):
    """A neural network of dense layers."""

    regressor = "sklearn.neural_network.MLPRegressor"
    classifier = "sklearn.neural_network.MLPClassifier"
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
    solver: Solver = "adam"
    """The optimiser. `lbfgs` suits small tables."""
    learning_rate_init: Portion | Several[Portion] = 1e-3
    """The step size."""
    max_iter: Rounds | Several[Rounds] = 200
    """The most passes over the training rows."""

    def choices(self) -> dict[str, list[Any]]:
        layers = self.hidden_layer_sizes
        nested = layers if isinstance(layers[0], list) else [layers]
        return {**super().choices(), "hidden_layer_sizes": list(nested)}

    def cost_of(self, settings: Settings) -> Cost:
        work = settings["max_iter"] * sum(settings["hidden_layer_sizes"])
        return Cost(5e-4 * settings["max_iter"], 2e-9 * work)


class PursuitRegressionModel(ModelSpec):
    """Projection pursuit regression: a sum of smooth curves, each along one direction."""

    regressor = "restrap.core.pursuit.regression.PursuitRegressor"
    cost = Cost(2e-2, 1e-5)
    rank = 4
    flexibility = {"terms": 1}

    type: Literal["pp_regression"] = "pp_regression"
    """The kind of model."""
    terms: Few | Several[Few] | None = None
    """The number of curves. With none, it is chosen inside each training set."""


class PursuitDiscriminantModel(ModelSpec):
    """The nearest class mean, in the projection that best separates the classes."""

    classifier = "restrap.core.pursuit.discriminant.PursuitDiscriminant"
    cost = Cost(2e-3, 1e-7)
    rank = 2
    flexibility = {"dimensions": 1}

    type: Literal["pp_discriminant"] = "pp_discriminant"
    """The kind of model."""
    dimensions: Count | Several[Count] | None = None
    """The projection's dimensions. With none, one fewer than the classes."""
    penalty: Share | Several[Share] | None = None
    """How far to pull the scatter towards its diagonal. With none, it is set from the data."""


def _rounds(settings: Settings) -> int:
    return int(settings["max_iter"] or settings["n_estimators"] or 100)


Model = Annotated[
    BaselineModel
    | LinearModel
    | RidgeModel
    | LassoModel
    | ElasticNetModel
    | LogisticModel
    | LdaModel
    | KnnModel
    | TreeModel
    | RandomForestModel
    | GradientBoostingModel
    | SvmModel
    | MlpModel
    | PursuitRegressionModel
    | PursuitDiscriminantModel,
    Field(discriminator="type"),
]
