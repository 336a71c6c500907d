"""A table as models see it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.models.candidates import MAX_LEVELS, Shape
from restrap.core.splits.folds import Units


@dataclass(frozen=True)
class Features:
    """The table's feature columns, with nothing yet learned from them."""

    columns: Floats
    """One line per feature: numbers, with NaN where missing, or a category's codes."""
    levels: Ints
    """The number of each feature's codes, one of which may stand for "missing"; 0 for numbers."""

    @cached_property
    def incomplete(self) -> Bools:
        with np.errstate(all="ignore"):
            return np.asarray(~np.isfinite(np.vecdot(self.columns, self.columns)))

    @cached_property
    def shape(self) -> Shape:
        (features, rows), gaps = self.columns.shape, int(self.incomplete.sum())
        indicators = int(np.minimum(self.levels, MAX_LEVELS + 1).sum()) + gaps
        pooled = bool(self.levels.max() > MAX_LEVELS)
        return Shape(rows, features, int((self.levels == 0).sum()), indicators, gaps > 0, pooled)

    def take(self, rows: Ints) -> "Features":
        return Features(self.columns.take(rows, axis=1), self.levels)


@dataclass(frozen=True)
class Problem:
    """What to predict, from what, and how the rows hang together."""

    features: Features
    target: Array
    """Numbers, or the codes of classes."""
    units: Units
    classes: int = 0
    """The number of classes; 0 for regression."""
    positive: int = 1
    """With two classes, the code of the one that metrics call positive."""

    def take(self, rows: Ints) -> "Problem":
        features, units = self.features.take(rows), self.units.take(rows)
        return replace(self, features=features, target=self.target[rows], units=units)

    def with_target(self, target: Array) -> "Problem":
        """The same rows with their targets rearranged, which the strata then follow."""
        return replace(self, target=target, units=self.units.restratified(target))


@dataclass(frozen=True)
class Prediction:
    """Rows are on the last axis. Any leading axes are for candidates and folds."""

    values: Array
    """Numbers, or the codes of classes."""
    probabilities: Floats | None = None
    """Each class's probability, on the axis before the rows. For an SVM that was not asked for
    probabilities, these only rank the rows."""

    def __getitem__(self, leading: int | slice | tuple[int | slice | None, ...]) -> "Prediction":
        probabilities = None if self.probabilities is None else self.probabilities[leading]
        return Prediction(self.values[leading], probabilities)

    def put(self, leading: tuple[int, ...], made: "Prediction") -> None:
        """Stores one model's predictions at the start of a padded line."""
        self.values[leading][: made.values.size] = made.values
        if self.probabilities is not None:
            self.probabilities[leading][:, : made.values.size] = made.probabilities

    def take(self, rows: Ints) -> "Prediction":
        """These rows. Lines of rows add an axis before the classes."""
        if self.probabilities is None:
            return Prediction(self.values.take(rows, axis=-1, mode="clip"))
        probabilities = np.moveaxis(self.probabilities.take(rows, axis=-1), -1 - rows.ndim, -2)
        return Prediction(self.values.take(rows, axis=-1), probabilities)

    def unpadded(self, real: Bools) -> "Prediction":
        """The real rows of every fold, end to end."""
        values = self.values.reshape(*self.values.shape[:-2], -1)
        probabilities = self.probabilities
        if probabilities is not None:
            probabilities = probabilities.swapaxes(-2, -3).reshape(
                *values.shape[:-1], -1, real.size
            )
        joined = Prediction(values, probabilities)
        return joined if real.all() else joined.take(np.flatnonzero(real))
