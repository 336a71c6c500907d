"""The ways to perturb the data, and the null of a PCS test, as users write them."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from restrap.analysis.specs import Column, Options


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

    method: Literal["blocks", "moving_block", "circular_block", "stationary"] = "blocks"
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

    method: Literal["parametric", "residual"] = "parametric"
    """`parametric` draws normal errors, or classes by probability. `residual` draws residuals."""


Perturbation = Annotated[
    BootstrapPerturbation
    | SubsamplePerturbation
    | BlockPerturbation
    | NoisePerturbation
    | ModelPerturbation,
    Field(discriminator="method"),
]
PerturbationName = Literal[
    "bootstrap",
    "subsample",
    "blocks",
    "moving_block",
    "circular_block",
    "stationary",
    "noise",
    "parametric",
    "residual",
]


def _as_objects(given: Any) -> Any:
    if given is None:
        return None
    several = given if isinstance(given, list | tuple) else [given]
    return [{"method": each} if isinstance(each, str) else each for each in several]


Perturbations = Annotated[
    Annotated[list[Perturbation], Field(min_length=1, max_length=20)] | None,
    BeforeValidator(
        _as_objects,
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
