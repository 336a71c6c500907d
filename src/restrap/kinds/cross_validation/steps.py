"""The pieces that a cross-validation's work is cut into, and what each one finds."""

from dataclasses import dataclass, field
from typing import Literal

from restrap.core.arrays import Floats, Ints
from restrap.core.models.fitting import FitLog, HeldOut

Study = Literal["train", "folds", "halves", "permutations", "association", "curve"]


@dataclass(frozen=True)
class Step:
    study: Study
    first_candidate: int
    stop_candidate: int
    start: int
    stop: int
    """It covers these folds, halvings, permutations or fractions."""

    @property
    def candidates(self) -> slice:
        return slice(self.first_candidate, self.stop_candidate)

    @property
    def numbers(self) -> range:
        return range(self.start, self.stop)


@dataclass(frozen=True)
class Finding:
    step: Step
    values: Floats
    """By candidate, then by what the study measures, then by the step's numbers."""
    logs: list[FitLog] = field(default_factory=list)
    sizes: Ints | None = None
    """For folds: the distinct rows trained on, and the rows tested."""
    kept: list[HeldOut] = field(default_factory=list)
    """For folds: the predictions of as many of the first as the `predictions` table shows."""
