"""The request to cross-validate models, and its answer."""

from typing import Literal

from pydantic import Field

from restrap.analysis.modelling.models import Task
from restrap.analysis.results import Result
from restrap.analysis.specs import Cell
from restrap.analysis.validation.checks import ValidationSpec
from restrap.analysis.validation.records import FoldPeriod, Residual, ValidatedModel
from restrap.records import ComparedModels, Comparison, Directed, Estimate


class CrossValidationResult(ComparedModels, Directed, Result):
    """Which model is best, and how sure that is. The table `pairs` has every pair of models."""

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
    repeats: int = 1
    """How many times the rows were split anew."""
    ranked_by: str
    """The first metric, which ranks and tunes the models, and is tested by `permutations`."""
    intervals_for: str
    """What each score's interval is an interval for."""
    models: list[ValidatedModel]
    """Every candidate, in the order asked."""
    best: str | None
    """The model with the best score; null if none could be scored."""
    best_score: Estimate | None = None
    """The best model's first metric, corrected for its having been picked on the same rows."""
    simplest_within_one_se: str | None
    """The simplest model whose score is within one standard error of the best one's."""
    comparisons: list[Comparison]
    """Every other model against `baseline`, on each metric, with Holm's adjustment."""
    against_best: list[Comparison]
    """Every other model against the best, on the first metric, as the table `pairs` has them."""
    folds: list[FoldPeriod] | None
    """For a split by time, each fold's periods."""
    importance: list[Estimate] | None = None
    """With `importance`: for each feature, how much worse the best model's first metric is on
    held-out rows when that feature is shuffled. The largest comes first."""
    residuals: list[Residual] = Field(default_factory=list)
    """For numbers, up to 500 of the best model's held-out predictions, spread over the table."""
    new_rows: int = 0
    """How many rows with no target the best model has predicted, in the table `new_predictions`."""


class CrossValidationSpec(ValidationSpec[CrossValidationResult]):
    """Scores models on held-out rows, compares them, and picks one."""

    kind: Literal["cross_validation"] = "cross_validation"
    """The analysis to run."""
