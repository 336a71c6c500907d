"""Variance-stabilising scales, chosen by a statistic's range."""

import math
from dataclasses import dataclass

import numpy as np

from restrap.core.arrays import Floats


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

    def slope(self, x: Floats) -> Floats:
        if not math.isfinite(min(abs(self.low), abs(self.high))):
            return np.ones_like(x)
        return 1 / (x - self.low) + 1 / (self.high - x)

    def step(self, value: float, distance: Floats) -> Floats:
        """Where a move from `value` ends, if it sets out at this length and follows the scale."""
        start = np.array(value)
        with np.errstate(all="ignore"):
            end = self.forward(start) + distance * self.slope(start)
            match math.isfinite(self.low), math.isfinite(self.high):
                case True, True:
                    return np.asarray(self.low + (self.high - self.low) / (1 + np.exp(-end)))
                case True, False:
                    return np.asarray(self.low + np.exp(end))
                case False, True:
                    return np.asarray(self.high - np.exp(-end))
        return np.asarray(end)
