"""The requests that the pursuit kinds share.

Most of them score and rank rows. Two predict a target, by a cross-validation and one more fit.
"""

from collections import Counter
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self

import polars as pl
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from restrap.analysis.modelling.features import identifiers, refuse_default_doubts
from restrap.analysis.modelling.models import ModelSpec, Task
from restrap.analysis.modelling.splits import SplitField
from restrap.analysis.results import Result
from restrap.analysis.specs import Column, MetricSpec, Options, ResultT, Spec
from restrap.analysis.validation.checks import ValidationSpec, checked_setup
from restrap.analysis.validation.records import ValidatedScore
from restrap.analysis.validation.setup import Setup
from restrap.core.aggregates.definition import Metric
from restrap.core.pursuit.effort import BRIEF, Effort, most_clusters
from restrap.errors import InputError, LimitError, suggestion
from restrap.records import Comparison
from restrap.tables.columns import complete_rows, numbers
from restrap.tables.outline import NUMBER_FORMAT, NUMERIC, STRAY_WORDS, Outline

ROWS_SHOWN = 1_000
MOST_FEATURES = 500
_MOST_SECONDS = 6 * 3_600
_USUAL_FACTORS = {"spread": 0.5, "range": 0.25}

WindowRule = Literal["spread", "range", "wide", "fixed"]
ClusterCount = Annotated[int, Field(ge=2, le=50)]


class PursuitWindow(Options):
    """How near two scores must be to count as neighbours. It is recomputed for each direction."""

    rule: WindowRule = "spread"
    """`factor` × the scores' sd; `factor` × their range; their range plus half the number of
    features; or `value`."""
    factor: float | None = Field(default=None, ge=1e-6, le=1_000)
    """For `spread` (0.5 unless given) and `range` (0.25)."""
    value: float | None = Field(default=None, ge=1e-9, le=1e6)
    """For `fixed`, in the units of the scores."""

    @model_validator(mode="after")
    def _fits_the_rule(self) -> Self:
        if (self.rule == "fixed") != (self.value is not None):
            raise ValueError("`value` and the rule 'fixed' go together. Give both or neither.")
        if self.factor is not None and self.rule not in _USUAL_FACTORS:
            raise ValueError(f"the rule {self.rule!r} takes no `factor`. Leave it out.")
        return self

    def filled(self) -> Self:
        return self.model_copy(update={"factor": self.factor or _USUAL_FACTORS.get(self.rule)})


def _as_window(given: object) -> object:
    return {"rule": given} if isinstance(given, str) else given


Window = Annotated[
    PursuitWindow,
    BeforeValidator(_as_window, json_schema_input_type=PursuitWindow | WindowRule),
    AfterValidator(PursuitWindow.filled),
]


def has_costs(fields: dict[str, Any]) -> bool:
    """The default of `non_negative`: to name a cost is to say which way is better."""
    return bool(fields.get("cost"))


class RankingFields(Spec[ResultT]):
    features: list[Column] | None = Field(default=None, min_length=1, max_length=MOST_FEATURES)
    """The columns to project. By default, every numeric column that does not identify the rows."""
    id: Column | None = None
    """The column that names the rows. By default they are numbered from 0."""
    cost: list[Column] = Field(default=[], max_length=MOST_FEATURES)
    """The features in which less is better. They are reversed before they are weighted."""
    resamples: int | None = Field(default=None, ge=20, le=5_000)
    """Bootstrap the whole analysis this many times, for intervals on its weights and ranks."""

    def check(self, outline: Outline) -> Self:
        """The default features and effort depend on the rows, so without them neither is fixed."""
        completed = self._completed(outline)
        return self if outline.table is None else completed

    def usual_features(self, outline: Outline) -> list[str]:
        numeric = [name for name, of in outline.types.items() if of in NUMERIC and name != self.id]
        naming = set() if outline.table is None else identifiers(outline.table, numeric)
        return [name for name in numeric if name not in naming]

    def _completed(self, outline: Outline) -> Self:
        if self.id is not None:
            outline.require(self.id, field="id")
        features = self.features or self._default_features(outline)
        for name, count in Counter(features).items():
            outline.require(name, *NUMERIC, field="features")
            if count > 1:
                raise InputError(f"{name!r} is listed twice. List it once.", field="features")
        for name in self.cost:
            if name not in features:
                hint = suggestion(name, features)
                raise InputError(f"{name!r} is not among the features. {hint}", field="cost")
        spec = self.model_copy(update={"features": features})
        if outline.table is not None:
            spec._check_rows(_usable_rows(outline.table, features))
        if (seconds := spec.seconds(max(outline.rows, 1))) > _MOST_SECONDS:
            raise LimitError(
                f"this would take about {seconds / 3_600:,.0f} hours of computing, and the limit "
                f"is {_MOST_SECONDS // 3_600}. Ask for fewer resamples, features or rows, or for a "
                "shorter search.",
                field="resamples" if self.resamples else None,
            )
        return spec

    def seconds(self, rows: int) -> float:
        """A guess at the whole job's time."""
        raise NotImplementedError

    def _default_features(self, outline: Outline) -> list[str]:
        doubted = outline.in_doubt(STRAY_WORDS, NUMBER_FORMAT)
        refuse_default_doubts(outline, (name for name in doubted if name != self.id))
        features = self.usual_features(outline)
        if not features:
            problem = "the table has no numeric column to project, besides any that identify rows."
            raise InputError(problem, field="features")
        if len(features) > MOST_FEATURES:
            raise LimitError(
                f"the table has {len(features):,} numeric columns, and the limit is "
                f"{MOST_FEATURES}. List the ones to use.",
                field="features",
            )
        return features

    def _check_rows(self, rows: pl.DataFrame) -> None:
        if _distinct(rows, enough=2) < 2:
            raise InputError(
                "every feature is constant, so nothing tells the rows apart.", field="features"
            )


class ClusteringFields(RankingFields[ResultT]):
    dynamic: ClassVar[bool] = False

    clusters: ClusterCount | Literal["auto"] = "auto"
    """How many groups. `auto` takes the number, from 2 to 10, with the best mean silhouette."""
    starts: int | None = Field(default=None, ge=1, le=10_000)
    """How many directions the search starts from. By default 64 to 256, more for fewer rows."""

    @property
    def searches(self) -> int:
        """How many directions to find."""
        return 1

    def _completed(self, outline: Outline) -> Self:
        spec = super()._completed(outline)
        return spec.model_copy(update={"starts": self.effort(outline.rows).starts})

    def effort(self, rows: int) -> Effort:
        usual = Effort.for_rows(rows)
        return replace(usual, starts=self.starts or usual.starts)

    def shape(self, rows: int) -> tuple[int, int, int]:
        """What a climb's cost depends on: rows, features, and clusters within the index."""
        clusters = most_clusters(rows) if self.clusters == "auto" else self.clusters
        return rows, len(self.features or ()), clusters if self.dynamic else 0

    def _check_rows(self, rows: pl.DataFrame) -> None:
        super()._check_rows(rows)
        if self.clusters != "auto" and (found := _distinct(rows, self.clusters)) < self.clusters:
            raise InputError(
                f"{self.clusters} clusters need as many distinct rows, and the features have only "
                f"{found}. Ask for fewer, or for 'auto'.",
                field="clusters",
            )

    def seconds(self, rows: int) -> float:
        shape = self.shape(rows)
        searching = self.searches * self.effort(rows).seconds(*shape)
        return searching + (self.resamples or 0) * BRIEF.seconds(*shape)


class FreeClusteringFields(ClusteringFields[ResultT]):
    non_negative: bool = Field(default_factory=has_costs)
    """Allow no negative weight, so that a row better in every feature never ranks lower. By
    default, true if `cost` is given."""
    whiten: bool = False
    """Give every direction the same variance, to find clusters that lie off the main axis."""
    directions: int = Field(default=1, ge=1, le=10)
    """How many directions to find. Each search takes out the structure that the earlier ones
    found. Ranks come from the first."""

    @property
    def searches(self) -> int:
        return self.directions

    def _check_rows(self, rows: pl.DataFrame) -> None:
        super()._check_rows(rows)
        if self.whiten and rows.height <= rows.width + 1:
            raise InputError(
                f"with {rows.height} rows and {rows.width} features, some whitened direction shows "
                "any grouping at all. Use fewer features, or do not whiten.",
                field="whiten",
            )


def _usable_rows(table: pl.DataFrame, features: list[str]) -> pl.DataFrame:
    """The features' complete rows, under names that polars cannot take for patterns."""
    columns = [table.get_column(name) for name in features]
    for column in columns:
        numbers(column)
    renamed = pl.DataFrame([each.alias(str(place)) for place, each in enumerate(columns)])
    rows = complete_rows(renamed, renamed.columns)
    if rows.height >= 2:
        return rows
    emptiest = max(columns, key=pl.Series.null_count)
    gaps = f" {emptiest.name!r} is missing in {emptiest.null_count():,} of {table.height:,} rows."
    raise InputError(
        f"ranking needs two rows with a value in every feature, and there are {rows.height}."
        + (f"{gaps} Fill it in, or leave it out." if emptiest.has_nulls() else ""),
        field="features",
    )


def _distinct(rows: pl.DataFrame, enough: int) -> int:
    """Counts distinct rows, but may stop early once there are enough."""
    found = rows.head(4 * enough).n_unique()
    return found if found >= enough else rows.n_unique()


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
    metrics: list[MetricSpec] | None = Field(default=None, min_length=1, max_length=20)
    """By default `rmse` and `mae`, or for classes `accuracy` and `brier`."""
    split: SplitField = None
    """The folds for the score, as in `cross_validation`."""
    independent: bool | None = None
    """True takes the rows as independent, whatever the table shows. By default the table decides;
    false says that it showed groups, a time or copies, which were then respected."""

    def models(self) -> list[ModelSpec]:
        """The plain model to compare with, then this kind's own."""
        raise NotImplementedError

    def setup(self, outline: Outline) -> Setup:
        """The cross-validation that this spec stands for, once checked."""
        names = ValidationSpec.model_fields.keys() - {"data"}
        fields = {name: value for name, value in self if name in names}
        metrics = self.metrics or [each.key for each in self.usual_metrics]
        fields |= {"task": self.task, "metrics": metrics, "models": self.models()}
        return checked_setup(ValidationSpec[Result].model_validate(fields), outline)

    def filled_from(self, setup: Setup) -> Self:
        filled = ("features", "metrics", "split", "independent")
        return self.model_copy(update={name: value for name, value in setup.spec if name in filled})

    def check(self, outline: Outline) -> Self:
        return self.filled_from(self.setup(outline))
