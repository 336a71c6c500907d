"""Room for the rare rows that a table tends to lack, and that would cost far more than any it has.

Each kind of room lies on one side of a statistic, and is given as a further standard error there.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from restrap.core.aggregates.quantity import RowLosses
from restrap.core.arrays import Floats, Ints
from restrap.core.intervals.heavy_tails import HeavyTail

# Resampling allows for losses up to this times the largest seen.
_SEEN_REACH = 2
# Poisson's 97.5% limit for an event that was never seen is 3.69, or 1.96 times this.
_EVENTS_PER_ERROR = 1.88
_SUREST_ROWS = 1000


@dataclass(frozen=True)
class SureRows:
    """A mean loss of probabilities, whose surest rows may be wrong though the table's never are."""

    factor: float
    count: float
    possible: Callable[[Ints], Floats]
    surest: Ints
    """Some of the rows that could lose more than `reach`."""
    reach: float
    flawless: bool
    """Whether every row's likeliest class is right."""

    @classmethod
    def of(cls, losses: RowLosses, count: float) -> Self:
        possible = losses.possible(np.arange(losses.seen.size))
        worst, reach = possible.max(axis=0), _SEEN_REACH * float(losses.seen.max())
        rows = np.flatnonzero(worst > reach)
        surest = rows[np.argsort(-worst[rows], kind="stable")[:_SUREST_ROWS]]
        flawless = bool((losses.seen <= possible.min(axis=0)).all())
        return cls(1.0, count, losses.possible, surest, reach, flawless)

    def added(self, error: float, rivals: Sequence["FarRows"]) -> float:
        """A rival that is as sure of the same row would lose as much.

        A model that is never wrong does not show whether its mistakes would be shared.
        """
        if not self.surest.size:
            return 0.0
        losses = abs(self.factor) * self.possible(self.surest)
        for each in () if self.flawless else rivals:
            theirs = each.possible(self.surest) if isinstance(each, SureRows) else None
            if theirs is not None and theirs.shape == losses.shape:
                losses = losses - abs(each.factor) * theirs
        beyond = max(float(losses.max()) - abs(self.factor) * self.reach, 0)
        return _EVENTS_PER_ERROR * beyond / max(self.count, 1)


@dataclass(frozen=True)
class Disagreements:
    """Two models' labels may yet differ on costly rows, though they differ only on cheap ones."""

    factor: float
    cost: float
    """What such a row moves a score by."""

    @classmethod
    def sides(cls, influence: Floats, rows: int) -> list[Self]:
        """From each unit's `influence` on one model's score. The units hold so many `rows`."""
        squares = (influence - influence.mean()) ** 2
        telling = squares @ np.sqrt(squares) / (squares.sum() or 1)
        return [cls(side, float(telling * math.sqrt(influence.size / rows))) for side in (-1, 1)]

    def added(self, error: float, _: Sequence["FarRows"]) -> float:
        return math.sqrt(max((_EVENTS_PER_ERROR * self.factor * self.cost) ** 2 - error**2, 0))


FarRows = HeavyTail | SureRows | Disagreements


def scaled(part: FarRows, factor: float) -> FarRows:
    return replace(part, factor=part.factor * factor)


def far_errors(parts: Sequence[FarRows], error: float) -> tuple[float, float]:
    """The standard errors that unseen rows add below and above a statistic that has this one."""
    down, up = ([each for each in parts if side * each.factor > 0] for side in (-1, 1))
    below, above = (
        math.hypot(*(each.added(error, rivals) for each in own))
        for own, rivals in ((down, up), (up, down))
    )
    return below, above
