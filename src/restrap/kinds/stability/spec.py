"""The `stability` kind's spec and result."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from restrap.analysis.modelling.dataset import Task
from restrap.analysis.modelling.model_types import Model
from restrap.analysis.modelling.splits import Gap, Times
from restrap.analysis.results import Result
from restrap.analysis.specs import Cell, Column, MetricName, Spec
from restrap.kinds.stability.checks import checked
from restrap.kinds.stability.perturbations import Null, Perturbations
from restrap.kinds.stability.records import (
    FitProblem,
    HalfRecord,
    NullTest,
    ScreenedModel,
    SpreadSources,
    StabilityEstimate,
    TriedPerturbation,
)
from restrap.kinds.stability.variants import PreparationVariant, Variants
from restrap.tables.outline import Outline

Track = Literal["selection", "coefficients", "importance", "predictions", "score"]
Percentile = Annotated[float, Field(ge=0, le=100)]


class StabilityResult(Result):
    """What survives the perturbations.

    Its tables are `fits`, `replicates`, `breakdown`, `rows` and, up to 2 million lines, `draws`.
    """

    kind: Literal["stability"] = "stability"
    """The analysis that was run."""
    track: Track
    """What the estimates are of."""
    metric: str
    """The metric behind every score and importance."""
    estimates: list[StabilityEstimate]
    """One for each feature, coefficient or row, in the table's order; or one for the score."""
    sources: SpreadSources | None
    """What causes the spread, over all the estimates. Null if there is none."""
    test: NullTest | None
    """The PCS test, if there was a `null`."""
    screened: list[ScreenedModel]
    """Every candidate, kept or dropped, in the order asked."""
    halves: list[HalfRecord]
    """The two splits."""
    perturbations: list[TriedPerturbation]
    """Every perturbation of the data."""
    variants: list[TriedPerturbation]
    """Every preparation."""
    fits: int
    """The perturbed fits made."""
    failed_fits: int
    """Those that failed, and so count in no estimate."""
    problems: list[FitProblem]
    """The commonest failures and warnings of fits, at most 50. The table `fits` has each one."""


class StabilitySpec(Spec[StabilityResult]):
    """Which conclusions survive other reasonable data, preparations, models and seeds."""

    kind: Literal["stability"] = "stability"
    """The analysis to run."""
    target: Column
    """The column to predict."""
    features: list[Column] | None = Field(default=None, min_length=1, max_length=100_000)
    """The columns to predict from. By default, every column with no other role."""
    models: list[Model] = Field(min_length=1, max_length=100)
    """The models to screen. A `lasso` or `elastic_net` with no `alpha` stands for 100 penalties."""
    track: Track = "selection"
    """What to follow through the perturbations."""
    metric: MetricName | None = None
    """What screening, scores and importance go by: by default `mse`, or `brier` for classes."""
    task: Task | None = None
    """Whether the target is numbers or classes. By default, it is worked out."""
    positive: Cell | None = None
    """With two classes, the one that metrics, coefficients and predictions refer to."""
    keep: int | None = Field(default=None, ge=1, le=1000)
    """Keep this many of the best candidates: 10, unless `threshold` is given."""
    threshold: float | None = None
    """Keep the candidates whose held-out score is at least this good."""
    resamples: int = Field(default=100, ge=2, le=100_000)
    """The draws of each perturbation, in each half."""
    perturbations: Perturbations = None
    """How to perturb the data. By default `bootstrap`, or `blocks` for rows in time order."""
    variants: Variants = Field(default_factory=lambda: [PreparationVariant()])
    """The preparations to try, such as `{"imputation": ["mean", "median"]}`."""
    seeds: int = Field(default=1, ge=1, le=100)
    """The seeds that each draw is fitted with. With 2 or more, their share of the spread shows."""
    null: Null = None
    """Run the PCS test against this, such as `"shuffle"` for a shuffled target."""
    cluster: Column | None = None
    """Keep rows that share this column's value together, in halves, draws and the null. By
    default, a column that the table shows to name customers, patients or the like."""
    time: Times | None = None
    """The rows' time: a column, several, or [] for the rows' order. Models are then scored only on
    later rows. By default, a time along which the target depends on its neighbours."""
    gap: Gap | None = None
    """The time values left out before the rows that are scored. By default, as far as the target
    overlaps its neighbours, or looks ahead."""
    independent: bool | None = None
    """True takes the rows as independent, whatever the table shows. By default the table decides;
    false says that it showed groups, a time or copies, which were then respected."""
    points: int = Field(default=1000, ge=1, le=10_000)
    """The most rows to track predictions for. Rows with no target come first."""
    percentiles: list[Percentile] = Field(default=[10, 90], min_length=2, max_length=2)
    """The ends of every perturbation interval. `confidence` sets only the tests' level."""

    @model_validator(mode="after")
    def _percentiles_ascend(self) -> Self:
        if self.percentiles[0] >= self.percentiles[1]:
            raise ValueError("`percentiles` needs its lower end first.")
        return self

    def check(self, outline: Outline) -> Self:
        return checked(self, outline)
