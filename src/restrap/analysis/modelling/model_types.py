"""The linear and projection model types, and the union of all. A new type joins `BuiltInModel`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from restrap.analysis.modelling.booster_types import LightGbmModel, XgboostModel
from restrap.analysis.modelling.flexible_types import (
    GradientBoostingModel,
    KnnModel,
    MlpModel,
    RandomForestModel,
    SvmModel,
    TreeModel,
)
from restrap.analysis.modelling.models import (
    Count,
    Few,
    Fraction,
    Params,
    Penalty,
    Positive,
    PreparedModel,
    Several,
    as_model,
)
from restrap.analysis.modelling.outside_types import EstimatorModel, PluginModel
from restrap.core.aggregates.definition import Metric
from restrap.core.models.learner import MEAN, PRIOR, BuiltIn, Cost, Learner
from restrap.core.models.linear import (
    DiscriminantLearner,
    ElasticNetLearner,
    LogisticLearner,
    RidgeLearner,
    SparseLogisticLearner,
)

# ruff: noqa: RUF012


class BaselineModel(PreparedModel):
    """Ignores the features: the training mean, or the classes' shares."""

    regressor = MEAN
    classifier = PRIOR
    rank = 0
    encodes_levels = False

    type: Literal["baseline"] = "baseline"
    """The kind of model."""
    scale: bool | Several[bool] = False
    """Standardise the numeric features. It makes no difference to this model."""


class LinearModel(PreparedModel):
    """Least squares."""

    regressor = RidgeLearner()
    rank = 2

    type: Literal["linear"] = "linear"
    """The kind of model."""


class RidgeModel(PreparedModel):
    """Least squares with a penalty on the squared coefficients."""

    regressor = RidgeLearner()
    rank = 2
    flexibility = {"alpha": -1}

    type: Literal["ridge"] = "ridge"
    """The kind of model."""
    alpha: Penalty | Several[Penalty] = 1.0
    """The penalty's weight."""


class _SparseModel(PreparedModel):
    regressor = ElasticNetLearner()
    cost = Cost(1e-3, 5e-8)
    rank = 1
    flexibility = {"alpha": -1}

    alpha: Positive | Several[Positive] | None = None
    """The penalty's weight. With none it is 1, but `stability` tries a whole path of them."""
    max_iter: Count = 10_000
    """Accepted as in scikit-learn. The solution is exact, so this has no effect."""
    tol: Positive = 1e-4
    """Accepted as in scikit-learn. The solution is exact, so this has no effect."""

    def arguments(self, settings: Params, classify: bool) -> Params:
        return {"alpha": settings["alpha"] or 1.0, "l1_ratio": settings.get("l1_ratio", 1.0)}

    def cost_of(self, settings: Params) -> Cost:
        return replace(self.cost, sharers=len(self.alpha) if isinstance(self.alpha, list) else 1)


class LassoModel(_SparseModel):
    """Least squares with a penalty on the absolute coefficients, which sets some to 0."""

    type: Literal["lasso"] = "lasso"
    """The kind of model."""


class ElasticNetModel(_SparseModel):
    """Least squares with both penalties."""

    type: Literal["elastic_net"] = "elastic_net"
    """The kind of model."""
    l1_ratio: Fraction | Several[Fraction] = 0.5
    """The lasso's share of the penalty."""


class LogisticModel(PreparedModel):
    """Logistic regression; multinomial for more than two classes."""

    classifier = LogisticLearner()
    cost = Cost(1e-3, 7e-8)
    rank = 2
    flexibility = {"C": 1}

    type: Literal["logistic"] = "logistic"
    """The kind of model."""
    C: Positive | Several[Positive | None] | None = None
    """One over the penalty's weight. With none, there is no penalty."""
    l1_ratio: Fraction | Several[Fraction] = 0.0
    """The share of the penalty that is on the absolute coefficients, which sets some to 0."""
    class_weight: Literal["balanced"] | None = None
    """Weight the rows so that every class counts alike."""
    max_iter: Count = 2000
    """Accepted as in scikit-learn. The solver sets its own limits, so this has no effect."""

    def learner(self, settings: Params, classify: bool, metrics: Sequence[Metric]) -> Learner:
        penalty, share = 1 / settings["C"] if settings["C"] else 0.0, settings["l1_ratio"]
        params = {"penalty": penalty, "balanced": settings["class_weight"] is not None}
        if penalty and share:
            return SparseLogisticLearner(params=params | {"l1_ratio": share}, cost=self.cost)
        return LogisticLearner(params=params, cost=self.cost)

    def unusable(self, classify: bool) -> dict[str, str]:
        choices = self.choices()
        if any(choices["l1_ratio"]) and not any(choices["C"]):
            return {"l1_ratio": "this is a share of the penalty, and there is none. Give `C` too."}
        return {}


class LdaModel(PreparedModel):
    """Linear discriminant analysis."""

    classifier = DiscriminantLearner()
    cost = Cost(2e-3, 1e-7)
    rank = 2

    type: Literal["lda"] = "lda"
    """The kind of model."""
    shrinkage: Fraction | Literal["auto"] | Several[Fraction | Literal["auto"]] | None = None
    """How far to pull the covariance towards a sphere; `auto` is Ledoit and Wolf's choice."""

    def arguments(self, settings: Params, classify: bool) -> Params:
        return {"shrinkage": settings["shrinkage"] or 0.0}


class PursuitRegressionModel(PreparedModel):
    """Projection pursuit regression: a sum of smooth curves, each along one direction."""

    regressor = BuiltIn("restrap.core.pursuit.ridge_sums.RidgeSumRegression")
    cost = Cost(2e-2, 1e-5)
    repeated = False
    rank = 4
    flexibility = {"terms": 1}

    type: Literal["pp_regression"] = "pp_regression"
    """The kind of model."""
    terms: Few | Several[Few] | None = None
    """The number of curves. With none, it is chosen inside each training set."""


class PursuitDiscriminantModel(PreparedModel):
    """The nearest class mean, in the projection that best separates the classes."""

    classifier = BuiltIn("restrap.core.pursuit.separation.SeparatingProjection")
    cost = Cost(2e-3, 1e-7)
    repeated = False
    rank = 2
    flexibility = {"dimensions": 1}

    type: Literal["pp_discriminant"] = "pp_discriminant"
    """The kind of model."""
    dimensions: Count | Several[Count] | None = None
    """The projection's dimensions. With none, one fewer than the classes."""
    penalty: Fraction | Several[Fraction] | None = None
    """How far to pull the scatter towards its diagonal. With none, it is set from the data."""


BuiltInModel = (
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
    | PursuitDiscriminantModel
)
Model = Annotated[
    BuiltInModel | LightGbmModel | XgboostModel | PluginModel | EstimatorModel,
    Field(discriminator="type"),
    BeforeValidator(as_model),
]
