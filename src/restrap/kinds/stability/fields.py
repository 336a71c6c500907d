"""What users write in a `stability` spec: its perturbations, null and other fields.

They stand apart from `spec.py`, whose checks call `splitting` and `candidates`, which read them.
"""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from restrap.analysis.modelling.dependence import RowStructure
from restrap.analysis.modelling.metrics import for_task
from restrap.analysis.modelling.model_types import Model
from restrap.analysis.modelling.models import Task
from restrap.analysis.modelling.splits import Gap, Times
from restrap.analysis.prepare import Reach, reach_of
from restrap.analysis.specs import (
    Cell,
    Column,
    Formula,
    MetricSpec,
    Options,
    ResultT,
    Spec,
    listed,
    metric_of,
)
from restrap.core.aggregates.definition import Metric
from restrap.formula.metrics import formula_metric
from restrap.kinds.stability.variants import PreparationVariant, Variants

TrackName = Literal["selection", "coefficients", "importance", "predictions", "score"]
Track = Literal[TrackName, "statistic"]
BlockMethod = Literal["blocks", "moving_block", "circular_block", "stationary"]
ModelMethod = Literal["parametric", "residual"]
Percentile = Annotated[float, Field(ge=0, le=100)]


class BootstrapPerturbation(Options):
    """Rows, or whole clusters, drawn with replacement."""

    method: Literal["bootstrap"] = "bootstrap"
    """The way to perturb the data."""


class SubsamplePerturbation(Options):
    """Rows, or whole clusters, drawn without replacement."""

    method: Literal["subsample"] = "subsample"
    """The way to perturb the data."""
    fraction: float = Field(default=0.5, gt=0, lt=1)
    """The share of the half that each draw keeps."""


class BlockPerturbation(Options):
    """Runs of neighbouring times, drawn with replacement."""

    method: BlockMethod = "blocks"
    """The block bootstrap to use. `blocks` is the circular one."""
    block_length: int | None = Field(default=None, ge=1, le=10**9)
    """The time values in a block. By default it is chosen from the target's autocorrelation."""


class NoisePerturbation(Options):
    """The same rows, with Gaussian noise added."""

    method: Literal["noise"] = "noise"
    """The way to perturb the data."""
    scale: float = Field(default=0.1, gt=0, le=100)
    """The noise's standard deviation, as a multiple of each column's."""
    columns: list[Column] | None = Field(default=None, min_length=1, max_length=100_000)
    """The numeric columns to blur, which may include the target. By default, numeric features."""


class ModelPerturbation(Options):
    """The same rows, with a new target drawn from the best screened model."""

    method: ModelMethod = "parametric"
    """`parametric` draws normal errors, or classes by probability. `residual` draws residuals."""


class AugmentPerturbation(Options):
    """The real rows, and more whose target is drawn from the best screened model."""

    method: Literal["augment"] = "augment"
    """The new rows take their features from real ones. Their target is drawn as by `parametric`."""
    fraction: float = Field(default=1, gt=0, le=10)
    """How many rows to add, as a multiple of the real ones."""


Perturbation = Annotated[
    BootstrapPerturbation
    | SubsamplePerturbation
    | BlockPerturbation
    | NoisePerturbation
    | ModelPerturbation
    | AugmentPerturbation,
    Field(discriminator="method"),
]
PerturbationName = Literal["bootstrap", "subsample", BlockMethod, "noise", ModelMethod, "augment"]
ModelDrawn = ModelPerturbation | AugmentPerturbation


def _as_perturbations(given: Any) -> Any:
    if given is None:
        return None
    several = given if isinstance(given, list | tuple) else [given]
    return [{"method": each} if isinstance(each, str) else each for each in several]


Perturbations = Annotated[
    Annotated[list[Perturbation], Field(min_length=1, max_length=20)] | None,
    BeforeValidator(
        _as_perturbations,
        json_schema_input_type=list[Perturbation | PerturbationName]
        | Perturbation
        | PerturbationName
        | None,
    ),
]


class ShuffledNull(Options):
    """Data in which some columns have no link to the rest."""

    method: Literal["shuffle"] = "shuffle"
    """Rows are shuffled; clusters trade values whole; a series is shifted in time."""
    shuffle: Column | Annotated[list[Column], Field(min_length=1, max_length=100_000)] | None = None
    """The target (the default), or features to move together, which tests only those."""
    strata: Column | None = None
    """Shuffle only among rows that share this column's value, so that its effect stays."""
    repeats: int | None = Field(default=None, ge=1, le=99_999)
    """The null tables to analyse. By default, enough for p to reach half of 1 − `confidence`."""
    resamples: int = Field(default=5, ge=1, le=10_000)
    """The resamples behind each side of the test, at most the spec's own."""


NullName = Literal["shuffle", "shuffle_target", "shuffled_target"]


def _as_null(given: Any) -> Any:
    if given is True or given in get_args(NullName):
        return {}
    if isinstance(given, str):
        raise ValueError('write "shuffle" to shuffle the target, or {"shuffle": [features]}.')
    return None if given is False else given


NullField = Annotated[
    ShuffledNull | None,
    BeforeValidator(_as_null, json_schema_input_type=ShuffledNull | NullName | bool | None),
]


def name_of(perturbation: Perturbation) -> str:
    given = perturbation.model_dump(exclude_defaults=True, exclude={"method"})
    shown = ", ".join(f"{name}={value}"[:100] for name, value in given.items())
    return f"{perturbation.method}({shown})" if shown else perturbation.method


class TrackedStatistic(Options):
    """A number of your own, read from each fit's predictions for held-out rows."""

    statistic: Formula
    """A statistic of `prediction`, `truth` and any column."""


class StabilityFields(Spec[ResultT]):
    target: Column
    """The column to predict."""
    features: list[Column] | None = Field(default=None, min_length=1, max_length=100_000)
    """The columns to predict from. By default, every column with no other role."""
    models: list[Model] = Field(min_length=1, max_length=100)
    """The models to screen. A `lasso` or `elastic_net` with no `alpha` stands for 100 penalties."""
    track: TrackName | TrackedStatistic = "selection"
    """What to follow through the perturbations."""
    metric: MetricSpec | None = None
    """What screening, scores and importance go by: by default `mse`, or `brier` for classes."""
    task: Task | None = None
    """Whether the target is numbers or classes. By default, it is worked out."""
    positive: Cell | None = None
    """With two classes, the one that metrics, coefficients and predictions refer to."""
    keep: Annotated[int, Field(ge=1, le=1000)] | Literal["within_one_se"] | None = None
    """Keep this many of the best candidates (10, unless `threshold` is given), or all whose
    held-out score is within one standard error of the best."""
    threshold: float | None = None
    """Keep the candidates whose held-out score is at least this good."""
    resamples: int = Field(default=100, ge=2, le=100_000)
    """The draws of each perturbation, in each half."""
    perturbations: Perturbations = None
    """How to perturb the data. By default `bootstrap`, or `blocks` for rows in time order."""
    variants: Variants = Field(default_factory=lambda: [PreparationVariant()])
    """The preparations, sets of features and forms of the target to try, such as
    `{"imputation": ["mean", "median"]}`."""
    seeds: int = Field(default=1, ge=1, le=100)
    """The seeds that each draw is fitted with. With 2 or more, their share of the spread shows."""
    null: NullField = None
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

    @property
    def metrics(self) -> list[Metric]:
        """The metric, or none until the task is known."""
        given = [] if self.metric is None else [self.metric]
        return [for_task(metric_of(each, "metric"), self.task) for each in given]

    @property
    def statistics(self) -> list[Metric]:
        """The tracked statistic, if there is one, as a metric whose direction means nothing."""
        if isinstance(self.track, str):
            return []
        text = self.track.statistic
        return [for_task(formula_metric(text, text, "track.statistic", higher=True), self.task)]

    @property
    def tracked(self) -> Track:
        return self.track if isinstance(self.track, str) else "statistic"

    @property
    def most_kept(self) -> int | None:
        return self.keep if isinstance(self.keep, int) else None

    @property
    def reach(self) -> Reach:
        """How far the target and the features look back and ahead."""
        return reach_of(self.prepare, self.target, self.features)

    @property
    def is_ordered(self) -> bool:
        """Whether the rows are in time, as `time`, a block bootstrap, a lag or a lead says."""
        blocks = any(isinstance(each, BlockPerturbation) for each in self.perturbations or ())
        return self.time is not None or blocks or self.reach != Reach()

    @property
    def is_unstructured(self) -> bool:
        """Whether the spec has no cluster and no time."""
        return self.cluster is None and not self.is_ordered

    @property
    def found_structure(self) -> RowStructure | None:
        """The cluster or the time, if it was the table that showed it."""
        if self.independent is not False or self.is_unstructured:
            return None
        return RowStructure(self.cluster, listed(self.time), self.gap or 0)

    @property
    def null_repeats(self) -> int:
        """How many null tables there are."""
        return (self.null and self.null.repeats) or 0


AnyFields = StabilityFields[Any]
