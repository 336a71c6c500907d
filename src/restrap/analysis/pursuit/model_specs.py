"""What the two kinds that predict a target share. Each is a cross-validation, and one more fit."""

from typing import ClassVar, Self

from pydantic import Field

from restrap.analysis.modelling.dataset import Task
from restrap.analysis.modelling.models import ModelSpec
from restrap.analysis.modelling.splits import SplitField
from restrap.analysis.results import Result
from restrap.analysis.specs import Column, MetricName, ResultT, Spec
from restrap.analysis.validation.checks import ValidationSpec
from restrap.analysis.validation.records import ValidatedScore
from restrap.core.aggregates.definition import Metric
from restrap.records import Comparison
from restrap.tables.outline import Outline


class ModelOutput(Result):
    target: str
    """The column predicted."""
    score: ValidatedScore
    """The first metric, cross-validated."""
    scores: dict[str, ValidatedScore]
    """Every metric, cross-validated."""
    intervals_for: str
    """What each score's interval is an interval for."""
    comparisons: list[Comparison]
    """Against a plain model on the same folds: least squares, or the commonest class."""


class ModelFields(Spec[ResultT]):
    task: ClassVar[Task]
    usual_metrics: ClassVar[list[Metric]]

    target: Column
    """The column to predict. Rows where it is missing are dropped."""
    features: list[Column] | None = Field(default=None, min_length=1, max_length=100_000)
    """By default, every column with no other role, but for identifiers and any that leak."""
    metrics: list[MetricName] | None = Field(default=None, min_length=1, max_length=20)
    """By default `rmse` and `mae`, or for classes `accuracy` and `brier`."""
    split: SplitField = None
    """The folds for the score, as in `cross_validation`."""
    independent: bool | None = None
    """True takes the rows as independent, whatever the table shows. By default the table decides;
    false says that it showed groups, a time or copies, which were then respected."""

    def models(self) -> list[ModelSpec]:
        """The plain model to compare with, then this kind's own."""
        raise NotImplementedError

    def validation(self) -> ValidationSpec[Result]:
        names = ValidationSpec.model_fields.keys() - {"data"}
        shared = {name: value for name, value in self if name in names}
        own = {
            "task": self.task,
            "metrics": self.metrics or [each.key for each in self.usual_metrics],
        }
        return ValidationSpec[Result].model_validate(shared | own | {"models": self.models()})

    def check(self, outline: Outline) -> Self:
        checked = self.validation().check(outline)
        filled = ("features", "metrics", "split", "independent")
        return self.model_copy(update={name: value for name, value in checked if name in filled})
