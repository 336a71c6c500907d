"""Turns features into finite numbers, by rules learned from training rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.models.candidates import MAX_LEVELS, Imputation, Preparation
from restrap.core.models.problem import Features


@dataclass(frozen=True)
class Indicators:
    """One column per level seen. A level never seen gets each one's share of the training rows.

    A linear model then predicts its average over the levels, whatever they are named. Past
    `MAX_LEVELS`, the rarest levels share one more column.
    """

    feature: int
    slots: Ints
    """Each code's column, or -1 if it was not seen."""
    shares: Floats

    @classmethod
    def learn(cls, features: Features, feature: int) -> Self:
        codes = features.columns[feature].astype(np.int64)
        counts = np.bincount(codes, minlength=features.levels[feature])
        seen = np.flatnonzero(counts)
        common = np.sort(seen[np.argsort(-counts[seen], kind="stable")[:MAX_LEVELS]])
        slots = np.where(counts > 0, MAX_LEVELS, -1)
        slots[common] = np.arange(common.size)
        return cls(feature, slots, np.bincount(slots[seen], counts[seen]) / codes.size)

    def apply(self, features: Features) -> Floats:
        slots = self.slots[features.columns[self.feature].astype(np.int64)]
        columns: Floats = (slots == np.arange(self.shares.size)[:, None]).astype(float)
        columns[:, slots < 0] = self.shares[:, None]
        return columns


@dataclass(frozen=True)
class Encoding:
    """Gives the numbers with their gaps filled; and flags for those gaps, then categories."""

    numeric: Ints
    flagged: Ints
    """The numeric features with a gap in some training row."""
    fills: Floats
    limits: Floats | None
    categories: tuple[Indicators, ...]

    @classmethod
    def learn(cls, features: Features, preparation: Preparation, incomplete: Bools) -> Self:
        """`incomplete` marks the features that may have a gap later, and so need a filler."""
        numeric = np.flatnonzero(features.levels == 0)
        fills, flagged = np.zeros(features.levels.size), []
        for feature in np.flatnonzero(incomplete):
            column = features.columns[feature]
            known = column[~np.isnan(column)]
            fills[feature] = _filler(known, preparation.imputation)
            flagged += [feature] * (known.size < column.size)
        texts = np.flatnonzero(features.levels).tolist()
        categories = [Indicators.learn(features, each) for each in texts]
        winsorized = preparation.outliers == "winsorize"
        limits = _quantiles(features.columns[numeric], [0.01, 0.99]) if winsorized else None
        return cls(numeric, np.array(flagged, dtype=np.int64), fills, limits, tuple(categories))

    @property
    def indicator_sources(self) -> Ints:
        """The feature behind each line of `indicators`."""
        owners = (np.full(each.shares.size, each.feature) for each in self.categories)
        return np.concatenate([self.flagged, *owners])

    def numbers(self, features: Features) -> Floats:
        numbers = features.columns[self.numeric] if self.categories else features.columns
        if self.limits is not None:
            numbers = np.clip(numbers, *self.limits)
        if features.incomplete.any():
            numbers = np.where(np.isnan(numbers), self.fills[self.numeric, None], numbers)
        return numbers

    def indicators(self, features: Features) -> Floats:
        flags = np.isnan(features.columns[self.flagged]).astype(float)
        return np.concatenate([flags, *(each.apply(features) for each in self.categories)])


def inliers(features: Features) -> Bools:
    """The rows within Tukey's outer fences on every numeric feature whose quartiles differ."""
    numbers = features.columns[features.levels == 0]
    low, high = _quantiles(numbers, [0.25, 0.75])
    reach = np.where(high > low, 3 * (high - low), np.inf)
    return np.asarray(~((numbers < low - reach) | (numbers > high + reach)).any(axis=0))


def _quantiles(numbers: Floats, levels: list[float]) -> Floats:
    """For each level, a column with one value per feature; 0 for a feature with no values."""
    empty = np.isnan(numbers).all(axis=1, keepdims=True)
    found = np.nanquantile(np.where(empty, 0, numbers), levels, axis=1)
    return np.asarray(found).reshape(len(levels), len(numbers), 1)


def _filler(known: Floats, imputation: Imputation) -> float:
    if imputation == "zero" or known.size == 0:
        return 0.0
    if imputation == "most_frequent":
        values, counts = np.unique_counts(known)
        return float(values[counts == counts.max()].min())
    return float(np.median(known) if imputation == "median" else known.mean())
