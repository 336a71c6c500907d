"""What users write in a `stability` spec: its perturbations, null, variants and other fields.

They stand apart from `spec.py`, whose checks call `splitting` and `candidates`, which read them.
"""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import product
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from restrap.analysis.modelling.dataset import Task
from restrap.analysis.modelling.dependence import RowStructure
from restrap.analysis.modelling.metrics import for_task
from restrap.analysis.modelling.model_types import Model
from restrap.analysis.modelling.splits import Gap, Times
from restrap.analysis.prepare import Reach, reach_of
from restrap.analysis.specs import (
    Cell,
    Column,
    MetricSpec,
    Options,
    ResultT,
    Spec,
    listed,
    metric_of,
)
from restrap.core.aggregates.definition import Metric
from restrap.core.models.preparation import Imputation, OutlierRule, Preparation, Scaling
from restrap.errors import suggestion

Track = Literal["selection", "coefficients", "importance", "predictions", "score"]
BlockMethod = Literal["blocks", "moving_block", "circular_block", "stationary"]
ModelMethod = Literal["parametric", "residual"]
Percentile = Annotated[float, Field(ge=0, le=100)]

_USUAL = Preparation()
_Few = Field(min_length=1, max_length=10)
_VERBS = {"impute": "imputation", "scale": "scaling"}
_CHOICES = {"imputation": Imputation, "scaling": Scaling, "outliers": OutlierRule}
_OWNERS = {
    choice: name for name, kind in _CHOICES.items() for choice in get_args(kind) if choice != "none"
}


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


Perturbation = Annotated[
    BootstrapPerturbation
    | SubsamplePerturbation
    | BlockPerturbation
    | NoisePerturbation
    | ModelPerturbation,
    Field(discriminator="method"),
]
PerturbationName = Literal["bootstrap", "subsample", BlockMethod, "noise", ModelMethod]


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


Null = Annotated[
    ShuffledNull | None,
    BeforeValidator(_as_null, json_schema_input_type=ShuffledNull | NullName | bool | None),
]


def name_of(perturbation: Perturbation) -> str:
    given = perturbation.model_dump(exclude_defaults=True, exclude={"method"})
    shown = ", ".join(f"{name}={value}"[:100] for name, value in given.items())
    return f"{perturbation.method}({shown})" if shown else perturbation.method


class PreparationVariant(Options):
    """A way to prepare numeric features. Lists of choices stand for every combination."""

    imputation: Imputation | Annotated[list[Imputation], _Few] = _USUAL.imputation
    """What fills a missing number. A flag marks it too. `impute` means the same."""
    scaling: Scaling | Annotated[list[Scaling], _Few] = _USUAL.scaling
    """By mean and sd, by median and IQR, to [0, 1], or not at all. `scale` means the same."""
    outliers: OutlierRule | Annotated[list[OutlierRule], _Few] = _USUAL.outliers
    """Clip to the 1st and 99th percentiles, or drop training rows three IQRs past a quartile."""

    def preparations(self) -> list[Preparation]:
        given = self.imputation, self.scaling, self.outliers
        lists: list[list[Any]] = [each if isinstance(each, list) else [each] for each in given]
        return [Preparation(*choices) for choices in product(*lists)]


def _as_variant(given: Any) -> Any:
    if isinstance(given, str):
        if given not in _OWNERS:
            raise ValueError(f"{given[:100]!r} is not a choice here. {suggestion(given, _OWNERS)}")
        return {_OWNERS[given]: given}
    if isinstance(given, dict):
        renamed = {_VERBS.get(name, name): value for name, value in given.items()}
        if len(renamed) < len(given):
            raise ValueError("one choice is given under both of its names. Keep one.")
        return renamed
    return given


def _as_variants(given: Any) -> Any:
    several = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return [_as_variant(each) for each in several] or [{}]


Variants = Annotated[
    list[PreparationVariant],
    Field(min_length=1, max_length=50),
    BeforeValidator(
        _as_variants, json_schema_input_type=list[PreparationVariant | str] | PreparationVariant
    ),
]


def named_preparations(variants: Sequence[PreparationVariant]) -> dict[str, Preparation]:
    """The distinct preparations, each named by the choices in which they differ."""
    found = list(dict.fromkeys(each for variant in variants for each in variant.preparations()))
    varied = [name for name in _CHOICES if len({asdict(each)[name] for each in found}) > 1]
    return {
        ", ".join(f"{name}={asdict(each)[name]}" for name in varied or _CHOICES): each
        for each in found
    }


class StabilityFields(Spec[ResultT]):
    target: Column
    """The column to predict."""
    features: list[Column] | None = Field(default=None, min_length=1, max_length=100_000)
    """The columns to predict from. By default, every column with no other role."""
    models: list[Model] = Field(min_length=1, max_length=100)
    """The models to screen. A `lasso` or `elastic_net` with no `alpha` stands for 100 penalties."""
    track: Track = "selection"
    """What to follow through the perturbations."""
    metric: MetricSpec | None = None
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

    @property
    def metrics(self) -> list[Metric]:
        """The metric, or none until the task is known."""
        return (
            [] if self.metric is None else [for_task(metric_of(self.metric, "metric"), self.task)]
        )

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
