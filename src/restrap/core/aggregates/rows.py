"""What an aggregate's definition works with."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar, cast

import numpy as np

from restrap.core.aggregates.leaves import Gram, Ordered, Sum, Tally
from restrap.core.aggregates.quantity import UNBOUNDED, Bounds, Quantity, Traits
from restrap.core.arrays import Array, Bools, Floats

T = TypeVar("T")

FEWEST_TO_SHOW_A_SIGN = 6  # Values spread around 0 would all be positive under 2.5% of the time.

# A definition's annotations tell the formula compiler what each argument must be.
Numbers = Annotated[Floats, "numbers"]
Probabilities = Annotated[Floats, "probabilities"]
Condition = Annotated[Bools, "condition"]
Counted = Annotated[Bools, "counted"]  # A condition; of anything else, that it has a value.
Fraction = Annotated[float, "fraction"]
Share = Annotated[float, "share"]  # A fraction above 0.
Whole = Annotated[float, "whole"]
Constant = Annotated[float, "constant"]


@dataclass(frozen=True)
class Groups:
    """Each row's group, from 0 to `count` - 1. Boolean codes mean that True is positive."""

    codes: Array
    count: int

    @property
    def binary(self) -> bool:
        return bool(self.codes.dtype == bool)


Labels = Annotated[Groups, "labels"]
Classes = Annotated[Groups, "classes"]  # Labels that share their codes with the call's others.
Answers = Annotated[Groups, "answers"]  # Classes that are only matched, so they may be any number.


@dataclass(frozen=True)
class Predictor:
    """Numbers, with one name; or the codes of text, with a name for each level after the first."""

    names: list[str]
    values: Array

    @property
    def is_text(self) -> bool:
        return bool(self.values.dtype != float)

    @property
    def columns(self) -> list[Floats]:
        """The numbers, or an indicator for each name."""
        codes = range(1, len(self.names) + 1)
        return [1.0 * (self.values == code) for code in codes] if self.is_text else [self.values]


Predictors = Annotated[Predictor, "predictors"]


class Rows:
    """The rows that an aggregate covers: `weight` is 0 outside its `where=`, and None if all 1.

    Equal requests get the same leaf, so statistics share their sums.
    """

    def __init__(self, size: int, weight: Array | None = None) -> None:
        self.size = size
        self.weight = weight
        self._made: dict[tuple[object, ...], tuple[object, object]] = {}

    @property
    def weighted(self) -> bool:
        return self.weight is not None and self.weight.dtype != bool

    def where(self, condition: Bools) -> "Rows":
        return Rows(self.size, condition if self.weight is None else self.weight * condition)

    def sum(self, *factors: Array) -> Quantity:
        return self._once("sum", factors, lambda: Sum(self.size, factors, self.weight))

    def sums(self, groups: Groups, *factors: Array) -> Quantity:
        """A vector: the sum within each group."""
        return Tally(groups.codes, groups.count, factors, self.weight)

    def count(self) -> Quantity:
        """The number of rows; with weights, Kish's effective number."""
        if self.weight is None or not self.weighted:
            return self.sum()
        return (self.sum() ** 2).over(self.sum(self.weight))

    def mean(self, x: Floats) -> Quantity:
        mean = self.sum(self.centred(x)) / self.sum() + self.centre(x)[..., 0]
        return mean.having(support=lambda: self.support(x))

    def support(self, x: Floats) -> Bounds:
        """Values that all have one sign are taken as amounts, and those from 0 to 1 as shares."""
        covered = x if self.weight is None else x[self.weight > 0]
        values = covered if covered.size >= FEWEST_TO_SHOW_A_SIGN else x
        if values.size < 3:
            return UNBOUNDED
        low, high = values.min(), values.max()
        if low >= 0:
            return 0.0, 1.0 if high <= 1 else math.inf
        return -math.inf, 0.0 if high <= 0 else math.inf

    def moment(self, *columns: Floats) -> Quantity:
        """The mean product of the columns, each less a fixed value near its mean."""
        return self.sum(*map(self.centred, columns)) / self.sum()

    def spread(self, x: Floats) -> Quantity:
        """The variance, dividing by n."""
        return self.moment(x, x).excess_over(self.moment(x) ** 2)

    def covariance(self, x: Floats, y: Floats) -> Quantity:
        """The covariance, dividing by n."""
        return self.moment(x, y) - self.moment(x) * self.moment(y)

    def bessel(self) -> Quantity:
        return self.count() / (self.count() - 1)

    def share(self, condition: Bools, counted: str = "rows") -> Quantity:
        trials = ((self.count(), counted),)
        share = self.sum(condition) / self.sum()
        return share.having(bounds=(0.0, 1.0), trials=trials, binomial=not self.weighted)

    def scaled(self, *columns: Array | float) -> Floats:
        """The columns stacked for a `Gram`, with each row times the root of its weight."""
        root = np.ones(self.size) if self.weight is None else np.sqrt(self.weight, dtype=float)
        return np.stack(np.broadcast_arrays(*(column * root for column in columns)), axis=-2)

    def gram(self, *columns: Array | float) -> Gram:
        return Gram(self.scaled(*columns), self.weight)

    def ordered(
        self, method: str, columns: tuple[Array, ...], *options: object, width: int = 0
    ) -> Quantity:
        return Ordered(method, columns, self.weight, *options, width=width)

    def middle(self, method: str, x: Floats, option: float) -> Quantity:
        """An ordered reduction that lies among the values, as a quantile does."""
        leaf = self.ordered(method, (x,), option)
        leaf.traits = Traits(support=lambda: self.support(x))
        return leaf

    def centred(self, x: Floats) -> Floats:
        """Sums of powers keep their digits only when the values are near 0."""

        def find() -> Floats:
            if self.weight is None or self.weight.ndim > 1:
                return x - self.centre(x)
            return np.where(self.weight > 0, x - self.centre(x), 0.0)  # Others may be undefined.

        return self._once("centred", (x,), find)

    def centre(self, x: Floats) -> Floats:
        """The mean, held within the range so that a constant column is centred to exactly 0."""

        def find() -> Floats:
            covered = x
            if self.weight is not None and self.weight.ndim == 1 and self.weight.any():
                covered = x.compress(self.weight > 0, axis=-1)
            middle = np.clip(covered.mean(-1), covered.min(-1), covered.max(-1))
            return np.asarray(middle)[..., None]

        return self._once("centre", (x,), find)

    def _once(self, what: str, arrays: tuple[Array, ...], make: Callable[[], T]) -> T:
        key = (what, *map(id, arrays))
        if key not in self._made:
            self._made[key] = (arrays, make())  # Keeping the arrays keeps their ids unique.
        return cast(T, self._made[key][1])
