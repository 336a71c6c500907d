"""The parts of a cross-validation's result."""

from pydantic import Field, JsonValue

from restrap.analysis.specs import Cell
from restrap.records import Estimate, Histogram, Number, Ranked, Record


class ValidatedScore(Estimate):
    """A score on held-out rows."""

    train: Number
    """The score of the model fitted on all rows, on those rows. Users' own models have none."""


class LearningPoint(Record):
    """A model's first metric, when it is trained on part of its training rows."""

    fraction: float
    """The share of the training rows."""
    rows: float
    """The mean number of distinct rows trained on."""
    score: ValidatedScore
    """The held-out score. Its `train` is on the rows that each fold trained on."""


class ValidatedModel(Ranked):
    """One candidate, and how it did."""

    name: str
    """Unique within the result."""
    type: str
    """The kind of model."""
    params: dict[str, JsonValue]
    """Its settings. For a tuned model, lists hold the values searched."""
    scores: dict[str, ValidatedScore]
    """By metric. They are null if any fit failed."""
    aic: Number
    """Akaike's criterion, for an unpenalised likelihood model with no selection or tuning."""
    bic: Number
    """Schwarz's criterion, likewise."""
    p_value: Number
    """With `permutations`: the chance of so good a first metric if the features held no signal."""
    textbook_p_value: Number = None
    """The same from the first metric's rank alone. In time, `p_value` also allows for a changing
    spread, and so may be larger."""
    null_scores: Histogram | None
    """With `permutations`: the first metric on each rearranged target."""
    fold_scores: list[Number]
    """The first metric in each of the first 200 folds; empty if predictions were pooled."""
    repeat_scores: list[Number] = Field(default_factory=list)
    """The first metric in each of the first ten repeats; empty if the split has only one."""
    failed_fits: int
    """How many fits failed. The warnings say why."""
    tuned: dict[str, JsonValue] | None
    """With `tune`: the settings chosen on all rows."""
    choices: dict[str, int] | None
    """With `tune`: how many folds chose each option."""
    learning_curve: list[LearningPoint] | None
    """With `learning_curve`: a point per fraction."""


class Residual(Record):
    """One held-out prediction of a number."""

    row: int
    """The row of the user's own table, counting from 0."""
    prediction: Number
    """What a model that was not trained on this row predicted."""
    residual: Number
    """The truth less the prediction."""


class FoldPeriod(Record):
    """A fold's first and last time values. With no time column, they count rows from 0."""

    train_start: Cell
    """The first time value trained on."""
    train_end: Cell
    """The last time value trained on."""
    test_start: Cell
    """The first time value tested on."""
    test_end: Cell
    """The last time value tested on."""
