"""All that an interval for one statistic is made from, and the scale that it is made on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from restrap.core.aggregates.quantity import Bounds, Traits
from restrap.core.arrays import Floats, Vector
from restrap.core.intervals.far_rows import FarRows
from restrap.core.intervals.norms import NoisyVector
from restrap.core.jit import kernel

# Maps a probability p to the end that the true value is below with confidence p.
Curve = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Precision:
    """How well the rows show a statistic's standard error."""

    shortfall: float
    """The factor by which the replicates' spread is known to be too small."""
    df: float
    """The degrees of freedom that the design leaves: its units, groups, weights and blocks."""
    effective_df: float
    """Those, or fewer if a few units carry the statistic, as with heavy tails or rare events."""


@dataclass(frozen=True)
class Evidence:
    """One statistic's value and replicates, and what else is known of its distribution."""

    value: float
    replicates: Floats
    """In the order drawn, without those that are undefined."""
    traits: Traits
    possible: Bounds
    """The values that the statistic can take, going by its formula and its columns' signs."""
    precision: Callable[[], Precision]
    """Found only on demand, since it reads the rows and the textbook methods do not need it."""
    serial: bool = False
    """Whether the units are a series, resampled in blocks."""
    symmetric: bool = False
    """Whether the replicates come from random signs, and so cannot show any skew."""
    error: float = math.nan
    errors: Floats | None = None
    """The delta-method standard errors: of the value, and of each replicate."""
    acceleration: float = math.nan
    jackknife_error: float = math.nan
    model_error: float = math.nan
    trials: float = math.nan
    """For a rate: the fewest independent trials that it rests on."""
    binomial: bool = False
    order: tuple[Floats, Floats, float] | None = None
    """For a quantile of independent rows: the sorted values, the rows up to each, and q."""
    unseen: Callable[[Floats, bool], tuple[Floats, Floats] | None] | None = None
    """How far down and up the statistic could move through outcomes that the rows never show."""
    crossed: Sequence[tuple[float, float]] = ()
    """For each grouping that was not resampled, the standard error that it adds, and its df."""
    far_rows: Sequence[FarRows] = ()
    """The parts of it that rare rows could move far."""
    open_tails: tuple[float, float] = (0.0, 0.0)
    """The chances that a quantile in it lies beyond all the rows, and so lowers or raises it."""
    most_trials: float = math.inf
    """For a weighted rate: as many equal trials as its weights are worth."""
    kinked: bool = False
    """Whether any part of it folds at 0, which misleads the methods that follow skew."""
    gap_scale: float = 0.0
    """For the largest gap between two distribution functions: the scale of Kolmogorov's law."""
    vector: NoisyVector | None = None
    """The vector whose length it estimates, if it does."""

    @property
    def total_error(self) -> float:
        return math.hypot(self.std_error, *(error for error, _ in self.crossed))

    @property
    def least_error(self) -> float:
        """The larger of the standard errors that owe nothing to the replicates, if there is one."""
        return float(np.fmax(self.jackknife_error, self.model_error))

    @cached_property
    def sorted(self) -> Floats:
        return np.sort(self.replicates)

    @cached_property
    def std_error(self) -> float:
        if self.replicates.size < 2:
            return math.nan
        return float(self.replicates.std(ddof=1)) if self.varies else 0.0

    @cached_property
    def rounding(self) -> float:
        """Replicates that differ by less than this are ties."""
        return 1e-14 * max(abs(self.sorted[0]), abs(self.sorted[-1]), 1.0 if self.unseen else 0.0)

    @cached_property
    def varies(self) -> bool:
        return bool(self.sorted[-1] - self.sorted[0] > self.rounding)

    def first(self, count: int) -> Self:
        errors = None if self.errors is None else self.errors[:count]
        return replace(self, replicates=self.replicates[:count], errors=errors)


@kernel
def quantiles(ordered: Vector, probabilities: Vector) -> Floats:
    """The (B + 1)p-th smallest of B values (Davison and Hinkley, 1997, 5.2), interpolated."""
    found = np.empty(probabilities.size)
    for at in range(found.size):
        place = min(max(probabilities[at] * (ordered.size + 1) - 1, 0.0), ordered.size - 1.0)
        below = int(place + 1e-9) if place >= 0 else 0
        low, high = ordered[below], ordered[min(below + 1, ordered.size - 1)]
        if place - below < 1e-9 or low == high or low == -np.inf:
            found[at] = low
        else:
            found[at] = low + (place - below) * (high - low)
    return found


@dataclass(frozen=True)
class Scale:
    """The log for a variance, Fisher's z for a correlation, the logit for a rate, or none."""

    low: float = -math.inf
    high: float = math.inf

    def holds(self, value: float) -> bool:
        """Whether the value is inside the range by more than rounding error."""
        return min(value - self.low, self.high - value) > 1e-13 * abs(value)

    def forward(self, x: Floats) -> Floats:
        x = np.clip(x, self.low, self.high)
        match math.isfinite(self.low), math.isfinite(self.high):
            case True, True:
                return np.log((x - self.low) / (self.high - x))
            case True, False:
                return np.log(x - self.low)
            case False, True:
                return -np.log(self.high - x)
        return x

    def derivative(self, x: Floats) -> Floats:
        if not math.isfinite(min(abs(self.low), abs(self.high))):
            return np.ones_like(x)
        return 1 / (x - self.low) + 1 / (self.high - x)

    def step(self, value: float, distance: Floats) -> Floats:
        """Adds `distance` on this scale, by the delta method, and transforms the end back."""
        start = np.array(value)
        with np.errstate(all="ignore"):
            end = self.forward(start) + distance * self.derivative(start)
            match math.isfinite(self.low), math.isfinite(self.high):
                case True, True:
                    return np.asarray(self.low + (self.high - self.low) / (1 + np.exp(-end)))
                case True, False:
                    return np.asarray(self.low + np.exp(end))
                case False, True:
                    return np.asarray(self.high - np.exp(-end))
        return np.asarray(end)
