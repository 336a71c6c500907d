"""An index over the directions of one table, and the moves that a search makes on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from restrap.core.arrays import Floats, Ints
from restrap.core.pursuit.ascent import climb
from restrap.core.pursuit.axes import orientation, principal_axes
from restrap.core.pursuit.indices import Index

_SHORTEST_HOP, _LONGEST_HOP = 0.05, 0.6
# Shares add up to a constant. Without a ridge, whitening would blow up that sum's rounding error.
_RIDGE = 1e-10


class Tolerance(NamedTuple):
    """A climb ends when a step's relative gain is below `gain`, or after `steps` steps."""

    gain: float
    steps: int


LOOSE, TIGHT, EXACT = Tolerance(1e-4, 200), Tolerance(1e-7, 200), Tolerance(0.0, 3_000)


@dataclass(frozen=True)
class Maximum:
    """A local maximum of the index."""

    index: float
    point: Floats


@dataclass(frozen=True)
class Landscape:
    """The function to maximise. A point on it stands for a direction, as `ascent` describes."""

    columns: Floats
    """(columns, rows): the varying features, centred and perhaps whitened."""
    metric: Floats
    """Weights w are scaled so that wᵀ·metric·w = 1."""
    basis: Floats
    """Turns weights for `columns` into weights for the table's own."""
    index: Index
    non_negative: bool

    @classmethod
    def over(cls, scaled: Floats, index: Index, *, non_negative: bool, whiten: bool) -> Self:
        """`scaled` is (features, rows). A constant feature takes no part."""
        varying = np.ptp(scaled, axis=1) > 0
        basis, columns = np.eye(len(scaled))[:, varying], scaled[varying]
        columns -= columns.mean(axis=1, keepdims=True)
        metric = np.eye(len(columns))
        if whiten and non_negative:
            # Whitening fixes the scores' variance. Doing only that keeps the weights' meaning.
            metric = columns @ columns.T / (columns.shape[1] - 1)
            metric += _RIDGE * np.diag(metric.diagonal())
        elif whiten:
            variances, axes = principal_axes(columns.T)
            turn = axes / np.sqrt(variances / (1 - 1 / columns.shape[1]))
            basis, columns, metric = basis @ turn, turn.T @ columns, np.eye(len(variances))
        return cls(np.ascontiguousarray(columns), metric, basis, index, non_negative)

    def on(self, rows: Ints) -> Self:
        return replace(self, columns=self.columns.take(rows, axis=1))

    def start(self, number: int, generator: np.random.Generator) -> Floats:
        """Equal weights, then by turns: at random, towards a row, and by the table's spread."""
        size, rows = len(self.columns), self.columns.shape[1]
        if number == 0:
            return np.ones(size)
        weights = generator.standard_normal(size)
        if number % 3 == 0:
            return weights
        leaning = self.columns[:, generator.integers(rows, size=1 if number % 3 == 2 else 8)]
        weights = leaning @ generator.standard_normal(leaning.shape[1]) + 1e-3 * weights
        return self._start_at(weights * orientation(weights))

    def climb(self, start: Floats, tolerance: Tolerance = LOOSE) -> Maximum:
        point, index = start.copy(), np.array(self.index, dtype=float)
        value = climb(self.columns, self.metric, index, self.non_negative, point, *tolerance)
        return Maximum(value, point)

    def hop(self, maximum: Maximum, hops: int, generator: np.random.Generator) -> Maximum:
        """Climbs again from near the best point so far: monotonic basin hopping (Leary, 2000)."""
        size = maximum.point.size
        lengths = _SHORTEST_HOP * (_LONGEST_HOP / _SHORTEST_HOP) ** generator.random((hops, 1))
        for jump in lengths * generator.standard_normal((hops, size)) / np.sqrt(size):
            maximum = highest([maximum, self.climb(maximum.point + jump)])
        return maximum

    def weights(self, point: Floats) -> Floats:
        """The point's weights for the table's columns, scaled as the index sees them."""
        weights = point**2 if self.non_negative else point
        if self.non_negative:
            # A square only nears 0.
            weights = np.where(weights < 1e-7 * weights.max(), 0.0, weights)
        weights = self.basis @ weights / np.sqrt(weights @ self.metric @ weights)
        return np.asarray(orientation(weights) * weights + 0.0)

    def point(self, weights: Floats) -> Floats:
        """A start near these weights for the table's columns, even if they all take no part."""
        return self._start_at(np.linalg.lstsq(self.basis, weights)[0] + 1e-9)

    def _start_at(self, weights: Floats) -> Floats:
        """A weight that starts at 0 would stay there, since its square is flat."""
        if not self.non_negative:
            return weights
        return np.asarray(np.sqrt(np.maximum(weights / np.abs(weights).max(), 0.01)))


def highest(maxima: Sequence[Maximum]) -> Maximum:
    return max(maxima, key=lambda maximum: maximum.index)
