"""The request and result of `pp_regression`."""

from typing import ClassVar, Literal

from restrap.analysis.modelling.model_types import (
    BaselineModel,
    LinearModel,
    PursuitRegressionModel,
)
from restrap.analysis.modelling.models import Few, ModelSpec, Task
from restrap.analysis.pursuit.specs import ModelFields, ModelOutput
from restrap.analysis.validation.setup import Setup
from restrap.core.aggregates.definition import Metric
from restrap.core.aggregates.metrics import mae, rmse
from restrap.records import Number, Record
from restrap.tables.outline import NUMERIC, Outline


class RidgePoint(Record):
    """A point on a ridge function."""

    score: float
    """A projection of the standardised features."""
    effect: Number
    """What the term adds to the prediction there, in the target's units."""


class RidgeTerm(Record):
    """A smooth function of one projection."""

    direction: dict[str, float]
    """Each standardised feature's weight. The squares add up to 1."""
    coefficient: Number
    """The standard deviation of its effect over the rows: β, if g has variance 1."""
    curve: list[RidgePoint]
    """The ridge function, over the range of the rows' scores."""


class FittedPoint(Record):
    """A row, as the model fitted to all rows sees it."""

    row: int
    """Its number in the table, from 0."""
    actual: float
    """Its target."""
    fitted: Number
    """The model's value for it."""


class PpRegressionResult(ModelOutput):
    """The terms of the model fitted to all rows, and how well such a model predicts."""

    kind: Literal["pp_regression"] = "pp_regression"
    """The analysis that was run."""
    intercept: Number
    """The target's mean, which the terms' effects are added to."""
    terms: list[RidgeTerm]
    """Largest first."""
    points: list[FittedPoint]
    """Up to 1,000 rows, spread over the table. All are in the `rows` table."""


class PpRegressionSpec(ModelFields[PpRegressionResult]):
    """Model a number as a sum of smooth curves, each along one direction of the features."""

    task: ClassVar[Task] = "regression"
    usual_metrics: ClassVar[list[Metric]] = [rmse, mae]

    kind: Literal["pp_regression"] = "pp_regression"
    """The analysis to run."""
    terms: Few | None = None
    """The number of curves. By default, a cross-validation inside each training set chooses."""

    def models(self) -> list[ModelSpec]:
        return [LinearModel(), BaselineModel(), PursuitRegressionModel(terms=self.terms)]

    def setup(self, outline: Outline) -> Setup:
        outline.require(self.target, *NUMERIC, field="target")
        return super().setup(outline)
