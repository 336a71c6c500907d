"""The request and result of `pp_discriminant`."""

from typing import ClassVar, Literal

from restrap.analysis.modelling.model_types import BaselineModel, PursuitDiscriminantModel
from restrap.analysis.modelling.models import Count, Fraction, ModelSpec, Task
from restrap.analysis.pursuit.specs import ModelFields, ModelOutput
from restrap.analysis.specs import Cell
from restrap.core.aggregates.definition import Metric
from restrap.core.aggregates.metrics import accuracy
from restrap.core.aggregates.probabilities import brier
from restrap.records import Record


class DiscriminantAxis(Record):
    """One direction that parts the classes."""

    direction: dict[str, float]
    """Each standardised feature's weight. The squares add up to 1."""
    separation: float
    """The share of the scatter along it that lies between the classes."""


class ProjectedClass(Record):
    """Where a class lies in the projection."""

    label: Cell
    """The class."""
    size: int
    """How many rows it has."""
    mean: list[float]
    """Its mean score along each direction."""


class ProjectedPoint(Record):
    """A row, as the model fitted to all rows sees it."""

    row: int
    """Its number in the table, from 0."""
    actual: Cell
    """Its class."""
    predicted: Cell
    """The class that the model gives it."""
    coordinates: list[float]
    """Its scores along the first three directions."""


class PpDiscriminantResult(ModelOutput):
    """The projection fitted to all rows, and how well such a model classifies."""

    kind: Literal["pp_discriminant"] = "pp_discriminant"
    """The analysis that was run."""
    index: float
    """1 − |AᵀWA| / |Aᵀ(W + B)A|: 0 if the class means coincide, and 1 for a perfect parting."""
    penalty: float
    """The penalty that was used."""
    directions: list[DiscriminantAxis]
    """Best first."""
    classes: list[ProjectedClass]
    """In sorted order."""
    points: list[ProjectedPoint]
    """Up to 1,000 rows, spread over the table. All are in the `rows` table."""


class PpDiscriminantSpec(ModelFields[PpDiscriminantResult]):
    """Find the directions that best part known classes, and classify rows along them."""

    task: ClassVar[Task] = "classification"
    usual_metrics: ClassVar[list[Metric]] = [accuracy, brier]

    kind: Literal["pp_discriminant"] = "pp_discriminant"
    """The analysis to run."""
    positive: Cell | None = None
    """With two classes, the one to detect. Metrics such as recall need it, unless they are 0/1."""
    dimensions: Count | None = None
    """At most this many directions. By default, one fewer than the classes."""
    penalty: Fraction | None = None
    """How far to shrink the scatter towards the identity. By default, only for wide tables."""

    def models(self) -> list[ModelSpec]:
        own = PursuitDiscriminantModel(dimensions=self.dimensions, penalty=self.penalty)
        return [BaselineModel(), own]
