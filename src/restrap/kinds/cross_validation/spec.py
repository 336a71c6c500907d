"""The request to cross-validate models, and its answer."""

from typing import Annotated, Literal, Self

from pydantic import Field

from restrap.analysis.modelling.dataset import Task
from restrap.analysis.modelling.model_types import Model
from restrap.analysis.modelling.splits import SplitField
from restrap.analysis.results import Result
from restrap.analysis.specs import Cell, Column, MetricName, Spec
from restrap.kinds.cross_validation.checks import checked
from restrap.kinds.cross_validation.records import FoldPeriod, ValidatedModel
from restrap.records import Comparison
from restrap.tables.outline import Outline

Fractions = Annotated[list[Annotated[float, Field(gt=0, le=1)]], Field(min_length=1, max_length=20)]


class CrossValidationResult(Result):
    """Which model is best, and how sure that is."""

    kind: Literal["cross_validation"] = "cross_validation"
    """The analysis that was run."""
    target: str
    """The column predicted."""
    task: Task
    """Whether the target was taken as numbers or as classes."""
    classes: list[Cell]
    """The target's classes, sorted; empty for regression."""
    positive: Cell | None
    """With two classes, the one taken as positive."""
    features: list[str]
    """The columns that the models were given."""
    method: str
    """The kind of split."""
    fold_count: int
    """The number of folds, over all repeats."""
    ranked_by: str
    """The first metric, which ranks and tunes the models, and is tested by `permutations`."""
    intervals_for: str
    """What each score's interval is an interval for."""
    models: list[ValidatedModel]
    """Every candidate, in the order asked."""
    best: str | None
    """The model with the best score; null if none could be scored."""
    simplest_within_one_se: str | None
    """The simplest model whose score is within one standard error of the best one's."""
    comparisons: list[Comparison]
    """Every other model against `baseline`, on each metric, with Holm's adjustment."""
    against_best: list[Comparison]
    """Every other model against the best, on the first metric, adjusted for all possible pairs."""
    folds: list[FoldPeriod] | None
    """For a split by time, each fold's periods."""


class CrossValidationSpec(Spec[CrossValidationResult]):
    """Scores models on held-out rows, compares them, and picks one."""

    kind: Literal["cross_validation"] = "cross_validation"
    """The analysis to run."""
    target: Column
    """The column to predict. Rows where it is missing are dropped."""
    features: list[Column] | None = Field(default=None, min_length=1, max_length=100_000)
    """By default, every column with no other role, but for identifiers and any that leak."""
    task: Task | None = None
    """By default, whatever the target's type, the metrics, the models or the values point to."""
    positive: Cell | None = None
    """With two classes, the one to detect. Metrics such as recall need it, unless they are 0/1."""
    models: list[Model] | None = Field(default=None, min_length=1, max_length=100)
    """By default `baseline`, then `linear` or `logistic`."""
    metrics: list[MetricName] | None = Field(default=None, min_length=1, max_length=20)
    """The first ranks the models. By default `mse`, or for classes `brier` and `accuracy`."""
    split: SplitField = None
    """By default `kfold`, by any groups that the table shows; or `time_series`, if a column has a
    lag or a lead, or the target depends on its neighbours in time."""
    independent: bool | None = None
    """True takes the rows as independent, whatever the table shows. By default the table decides;
    false says that it showed groups, a time or copies, which were then respected."""
    baseline: str | None = Field(default=None, max_length=1000)
    """The name of the model that the others are compared with. By default, the first."""
    interval: Literal["auto", "corrected_t", "conservative_z"] = "auto"
    """`auto` is `corrected_t` at every size. `conservative_z` repeats the analysis on 20 halves."""
    permutations: int = Field(default=0, ge=0, le=99_999)
    """How many times to repeat it all on a rearranged target, for a p-value against no signal."""
    learning_curve: bool | Fractions = False
    """Also score the models on these fractions of their training rows; true is five even steps."""

    def check(self, outline: Outline) -> Self:
        return checked(self, outline)
