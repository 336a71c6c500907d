"""The `score_predictions` kind's spec and result."""

from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field

from restrap.analysis.resampling.design import (
    MAX_RESAMPLES,
    Columns,
    SamplingDesign,
    limit_work,
    refuse_frequency_table,
    stray_keys,
)
from restrap.analysis.resampling.sample import QUICK_ROWS, check_rows
from restrap.analysis.resampling.schemes import RowScheme
from restrap.analysis.results import Result
from restrap.analysis.specs import (
    Cell,
    Column,
    MetricSpec,
    Options,
    Spec,
    check_margins,
    check_requirement,
    listed,
    metrics_of,
)
from restrap.errors import InputError, suggestion
from restrap.kinds.score_predictions.coding import check_coding, check_shared_threshold
from restrap.kinds.score_predictions.columns import ModelSource
from restrap.kinds.score_predictions.curves import Curve, check_curves
from restrap.kinds.score_predictions.scoring import Scoring
from restrap.records import (
    ComparedModels,
    Comparison,
    Directed,
    Estimate,
    Margin,
    Number,
    Ranked,
    Requirement,
    Segment,
)
from restrap.tables.columns import complete_rows, select
from restrap.tables.outline import Outline


class ClassProbabilities(Options):
    """A model that gives a probability, or a score, for each of several classes."""

    name: str = Field(max_length=200)
    """What to call the model."""
    columns: dict[str, Column] = Field(min_length=2, max_length=50)
    """The column for each class, as `{class: column}`."""


class ScoredModel(Ranked):
    """One model's scores, in one segment."""

    name: str
    """The model's column, or its given name."""
    segment: Segment | None
    """The values of the `by` columns."""
    scores: dict[str, Estimate]
    """Each metric, with its interval."""


class PredictionComparison(Comparison):
    """A model against the baseline, on the same resampled rows."""

    detectable_difference: Number
    """The smallest true difference that these data would show four times in five."""
    unanswered: int = 0
    """The rows left out since only the baseline gave a value or score. Any rules out a pass."""


class ScorePredictionsResult(ComparedModels, Directed, Result):
    """Scores, ranks and verdicts. Its tables are `comparisons`, `pairs` and `replicates`; and
    with `curves`, also `roc`, `precision_recall` and `reliability`."""

    kind: Literal["score_predictions"] = "score_predictions"
    """The analysis that was run."""
    resamples: int
    """How many resamples were drawn."""
    models: list[ScoredModel]
    """In the order asked, segment by segment."""
    comparisons: list[PredictionComparison]
    """Each other model against the baseline, on each metric."""
    curves: list[Curve] = Field(default=[])
    """If they were asked for."""


class ScorePredictionsSpec(Spec[ScorePredictionsResult]):
    """Is the new model really better? Scores predictions that were made anywhere."""

    kind: Literal["score_predictions"] = "score_predictions"
    """The analysis to run."""
    truth: Column
    """The column of true values or classes."""
    positive: Cell | None = None
    """The class that scores are for. Needed unless the truth is 0/1 or boolean; never guessed."""
    predictions: list[Column | ClassProbabilities] = Field(min_length=1, max_length=50)
    """One column per model: values, labels, or scores for the positive class."""
    metrics: list[MetricSpec] | None = Field(default=None, min_length=1, max_length=50)
    """By default `rmse` for values, `accuracy` for labels or codes, and `roc_auc` for scores;
    with `query`, `ndcg(10)`."""
    weight: Column | None = None
    """A column that says how much each row counts, in every metric."""
    query: Column | None = None
    """The column within each value of which rows are ranked. Queries are what is resampled."""
    baseline: str | None = None
    """The model that the others are compared with. By default, the first."""
    margin: Margin | dict[str, Margin] | None = None
    """A model that surely loses less than this is `non_inferior`. One number, or one per metric."""
    require: Requirement | None = None
    """The verdict that every comparison needs, for the result's `gate` to pass."""
    threshold: float | dict[str, float] | None = None
    """A score of this or more predicts the positive class. One number, or one per model. By default
    0.5, for probabilities."""
    as_coded: bool = False
    """Take the columns as they stand, even if the baseline seems reversed or a class misspelt."""
    curves: bool = False
    """Also give each model's ROC, precision–recall and reliability curves, with bands."""
    missing: Literal["drop"] | None = None
    """`drop` keeps only the rows that every model answered. By default, no model gains by a gap."""
    cluster: Column | None = None
    """Resample whole clusters, such as customers. By default, any that the table shows."""
    independent: bool = False
    """Take no clusters, and no order in time, from the table."""
    by: Columns | None = None
    """Score and compare within each value of this column."""
    scheme: RowScheme | None = None
    """How to resample. By default `iid`, or `stationary` if the table shows dependence in time."""
    resamples: Annotated[int, Field(ge=99, le=MAX_RESAMPLES)] | Literal["auto"] = "auto"
    """`auto` draws 9,999, or 1,999 above 100,000 rows, and more if many comparisons need them."""

    def design(self) -> SamplingDesign:
        return SamplingDesign(cluster=self.cluster, by=listed(self.by), keeps_gaps=True)

    @property
    def prediction_columns(self) -> list[str]:
        return [name for model in self._models for name in model.columns]

    @property
    def _models(self) -> list[ModelSource]:
        found = (
            (each, each) if isinstance(each, str) else (each.name, each.columns)
            for each in self.predictions
        )
        given = self.threshold
        return [
            ModelSource(name, source, given.get(name) if isinstance(given, dict) else given)
            for name, source in found
        ]

    def scoring(self, outline: Outline) -> Scoring:
        models = self._models
        names = [each.name for each in models]
        if len(set(names)) < len(names):
            raise InputError("each model may be named only once.", field="predictions")
        cut = self.threshold if isinstance(self.threshold, dict) else ()
        for field, given in (("baseline", listed(self.baseline)), ("threshold", cut)):
            for name in (each for each in given if each not in names):
                hint = suggestion(name, names)
                raise InputError(f"{name!r} is not in `predictions`. {hint}", field=field)
        design = self.design()
        if outline.table is not None:
            needed = [self.truth, *listed(self.weight), *listed(self.query)]
            answers = [] if self.missing == "drop" else self.prediction_columns
            known = [it for it in (*needed, *design.columns, *answers) if it in outline.types]
            usable = complete_rows(select(outline.table, known), {*needed} & {*known})
            answers = [name for name in answers if name in known]
            design = replace(design, others=stray_keys(usable, design.by, design.cluster, answers))
        return Scoring(
            outline,
            self.truth,
            self.positive,
            models,
            names[0] if self.baseline is None else self.baseline,
            metrics_of(self.metrics or []),
            self.missing == "drop",
            design,
            self.weight,
            self.query,
            self.curves,
        )

    def check(self, outline: Outline) -> Self:
        scoring = self.scoring(outline)
        self.design().check(outline)
        check_requirement(self.require, len(self.predictions))
        filled: dict[str, object] = {"baseline": scoring.baseline}
        if outline.table is not None:  # What the columns hold decides how they are read.
            if self.weight is None:
                read = {it for each in scoring.formula_metrics for it in each.columns}
                used = {self.truth, *self.prediction_columns, *self.design().columns, *read}
                refuse_frequency_table(outline.table, used, "weight")
            keys = [each.key for each in scoring.metrics]
            check_margins(self.margin, keys)
            filled["metrics"] = list(dict.fromkeys(self.metrics or keys))
            if self.curves:
                check_curves(scoring)
            if isinstance(self.threshold, float) and scoring.inputs.reads_labels:
                check_shared_threshold([*scoring.inputs.answers.values()])
            if outline.rows <= QUICK_ROWS or not scoring.only_rankings:  # Ranking is the work.
                scored, formulas = scoring.compiled.outline, scoring.compiled.formulas
                limit_work(self.resamples_for(scored.rows), scored.rows, formulas)
                check_rows(scored, formulas, scoring.design, self.scheme)
            if not self.as_coded:
                check_coding(scoring)
        return self.model_copy(update=filled)

    def resamples_for(self, rows: int) -> int:
        return (9999 if rows <= 100_000 else 1999) if self.resamples == "auto" else self.resamples
