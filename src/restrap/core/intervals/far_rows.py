"""Room for the rare rows that a table tends to lack, and that would cost far more than any it has.

Each kind of room lies on one side of a statistic, and is given as a further standard error there.
The constants were set on samples of about 300 pairs of models of real tables.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from restrap.core.aggregates.quantity import RowLosses, ratio
from restrap.core.arrays import Floats, Ints

# The relative variance over which room grows. For the squares of normal values it is 2.
_HEAVY = (3.0, 9.0)
_MOST_ROOM = 4.0
# Another tail lends at most this many times a mean's own size.
_MOST_LENT = 3.0
# A truth's tail lends up to two errors of its variance, growing over these ranges: of its squares'
# relative variance, and of that variance's relative error.
_TRUTH_ROOM, _HEAVY_TRUTH, _TRUTH_UNSEEN = 2.0, (6.0, 14.0), (0.05, 0.2)
# A side gets all its room if at least this share of the values lie on it.
_SIDE_SHARE = 0.1
# The further a mean's relative error falls below this, the more of its tail the table shows.
_TAIL_UNSEEN = 0.3
# A tail keeps all its room in a difference whose error is at least this share of its own.
_UNSHARED = 0.5
# Resampling allows for losses up to this times the largest seen.
_SEEN_REACH = 2
# Poisson's 97.5% limit for an event that was never seen is 3.69, or 1.96 times this.
_EVENTS_PER_ERROR = 1.88
_SUREST_ROWS = 1000


@dataclass(frozen=True)
class HeavyTail:
    """One side of a mean whose largest rows suggest larger ones to come. Arrays hold many means."""

    factor: float
    """How far the statistic moves as that side grows by 1."""
    size: Floats | float
    """The mean of the rows' sizes."""
    error: Floats | float
    """The mean's standard error."""
    heaviness: Floats | float
    """From 0 to 1."""
    room: Floats | float
    """How many standard errors the unseen rows may add."""

    @classmethod
    def sides(
        cls,
        relative_variance: Floats | float,
        size: Floats | float,
        negative_share: Floats | float,
        find_error: Callable[[], Floats | float],
    ) -> list[Self]:
        """Those that are heavy. The first three arguments are as in `Tail`."""
        shares = np.minimum(np.array([1 - negative_share, negative_share]) / _SIDE_SHARE, 1)
        # Values of both signs may be gaps between two losses, which show half of their spread.
        hidden = 1 + shares.min(axis=0)
        heaviness = np.nan_to_num(shares * np.interp(hidden * relative_variance, _HEAVY, (0, 1)))
        if not heaviness.any():
            return []
        error = find_error()
        most = _MOST_ROOM * np.minimum(np.sqrt(hidden) * ratio(error, size) / _TAIL_UNSEEN, 1)
        pairs = zip((1, -1), heaviness, strict=True)
        return [cls(side, size, error, it, it * most) for side, it in pairs if it.any()]

    def with_truth(self, own_variance: float, relative_variance: float, size: float) -> Self:
        """With room for a row beyond the largest truths, which a model may not reach at all.

        The last two are of the truth's squared deviations, and `own_variance` is this tail's.
        """
        unseen = self.error / self.size * math.sqrt(relative_variance / own_variance)
        heavy = np.interp(relative_variance, _HEAVY_TRUTH, (0, 1))
        share = heavy * np.interp(unseen, _TRUTH_UNSEEN, (0, 1))
        lent = share * np.minimum(_TRUTH_ROOM * unseen * size, _MOST_LENT * self.size)
        return replace(self, room=np.fmax(self.room, self.heaviness * ratio(lent, self.error)))

    def added(self, error: Floats | float, rivals: Sequence["FarRows"]) -> Floats:
        """Models that err alike differ by a small `error`. Unseen rows then cost them alike too.

        If they do not, the next huge row may cost this one what the last ones cost its rival.
        """
        own, most = abs(self.factor) * self.error, _MOST_LENT * abs(self.factor) * self.size
        reach = own * self.room
        for each in (each for each in rivals if isinstance(each, HeavyTail)):
            lent = self.heaviness * abs(each.factor) * each.error * each.room
            reach = np.maximum(reach, np.minimum(lent, most))
        unshared = np.minimum(ratio(error, own), 1)
        return np.asarray(reach * unshared * np.minimum(unshared / _UNSHARED, 1))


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

    def added(self, error: Floats | float, rivals: Sequence["FarRows"]) -> float:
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


FarRows = HeavyTail | SureRows


def scaled(part: FarRows, factor: float) -> FarRows:
    return replace(part, factor=part.factor * factor)


def far_errors(parts: Sequence[FarRows], error: Floats | float) -> tuple[Floats, Floats]:
    """The standard errors that unseen rows add below and above a statistic that has this one."""
    down, up = ([each for each in parts if side * each.factor > 0] for side in (-1, 1))
    below, above = (
        np.sqrt(sum(each.added(error, rivals) ** 2 for each in own))
        for own, rivals in ((down, up), (up, down))
    )
    return below, above


def pair_errors(
    values: Floats, errors: Floats, pairs: tuple[Ints, Ints], pair_error: Floats
) -> tuple[Floats, Floats]:
    """The same for differences between the means of (lines, rows), which have these `errors`."""
    counts, sizes = np.count_nonzero(values, axis=1), np.abs(values).sum(axis=1)
    spreads = ratio(np.vecdot(values, values) * counts, sizes**2) - 1
    negative_shares = ratio(np.count_nonzero(values < 0, axis=1), counts)

    def sides(lines: Ints) -> list[HeavyTail]:
        tail = spreads[lines], sizes[lines] / values.shape[1], negative_shares[lines]
        return HeavyTail.sides(*tail, lambda: errors[lines])

    first, second = map(sides, pairs)
    return far_errors([*first, *(scaled(each, -1) for each in second)], pair_error)
