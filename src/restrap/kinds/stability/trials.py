"""The units of a job's work, and what each gives back."""

from dataclasses import dataclass
from typing import Literal

from restrap.core.arrays import Array, Floats

# A `rival` trial fits, to a null table, the models that were kept for the real one.
# A `confirmation` trial tests, on held-out rows, what the best model learned from its whole half.
Stage = Literal["screening", "confirmation", "perturbation", "test", "rival"]


@dataclass(frozen=True)
class Trial:
    """One fit: of one candidate, or of several lassos on one path. Every field is a place."""

    stage: Stage
    world: int
    half: int
    variant: int
    models: tuple[int, ...]
    perturbation: int = 0
    resample: int = 0
    seed: int = 0
    best: int = 0
    """The best candidate in screening, which `parametric` and `residual` draws come from."""


@dataclass(frozen=True)
class Reading:
    """What a trial showed, with a line per model. Test trials hold only the models' mean."""

    trial: Trial
    scores: Floats
    values: Array | None = None
    evidence: Floats | None = None
    failure: str | None = None
    notes: tuple[str, ...] = ()
