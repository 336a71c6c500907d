"""A quantity is arithmetic, not yet carried out, on reductions of the rows.

Given those reductions for many resamples at once, it gives its value in each, and its derivatives.
A quantity that is a vector keeps that axis first, so it broadcasts with those that are not.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from restrap.core.arrays import Array, Floats, Ints

Values = dict["Quantity", Array]
Bounds = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)
# (adjoint of the output, the output, *the inputs) -> the adjoint of each input
Pullback = Callable[..., Sequence[Any]]
# From a count of trials to the share of them that an outcome may take, though none showed it.
UnseenShare = Callable[["Quantity"], "Quantity"]


class RateGaps(NamedTuple):
    """A vector whose elements are `scales` times the gaps between rates and what was expected."""

    values: Quantity
    null_variances: Quantity
    """Each element's variance if the true vector is 0."""
    scales: Quantity
    rates: Quantity
    trials: Quantity


class RowLosses(NamedTuple):
    """The losses of predicted probabilities. They are 0 for a row that does not count."""

    seen: Floats
    possible: Callable[[Ints], Floats]
    """For some rows, (classes, rows): each one's loss if that class were true."""
    rows: Quantity
    """Their effective number."""


class Tail(NamedTuple):
    """The values that a statistic averages or adds up, of which a few may be huge."""

    values: Floats
    weight: Array | None
    is_total: bool = False
    is_variance: bool = False
    """Whether it averages their squared distances from their mean instead."""
    truth: Floats | None = None
    """What was predicted, if the values are squared errors."""


class Holding(NamedTuple):
    """The constraint of a rate that is read at the best threshold with another rate at `floor`."""

    floor: float
    trials: Quantity
    """How many rows the held rate rests on."""
    at: Callable[[Floats], Quantity]
    """The rate at other floors, which rise."""


@dataclass(frozen=True)
class Traits:
    """What is known of a statistic beyond its value. Intervals and tests make use of it."""

    bounds: Bounds = UNBOUNDED
    """Its range on any table."""
    support: Callable[[], Bounds] | None = None
    """For an average or a quantile: the range that its column seems to be confined to."""
    trials: tuple[tuple[Quantity, str], ...] = ()
    """For a rate: the counts that limit how well it can be known, each with what it counts."""
    model_error: Callable[[], Quantity] | None = None
    """Its standard error by normal theory, as a floor. Resampling cannot show what would come of
    two columns' rare large values meeting in one row, if they never do."""
    tail: Callable[[], Tail | None] | None = None
    losses: Callable[[], RowLosses] | None = None
    unseen: Callable[[UnseenShare], Sequence[Quantity]] | None = None
    """What it would be with each outcome that could well happen, but that no row has."""
    binomial: bool = False
    """Whether it is simply the successes over its one count of trials."""
    kinked: bool = False
    """Whether it folds at 0, where its true value may well lie, as the size of a gap does."""
    holding: Holding | None = None
    sample_sizes: tuple[Quantity, Quantity] | None = None
    """If it is the largest gap between two samples' distribution functions: their sizes."""
    quantile: tuple[float, Quantity] | None = None
    """If it is a quantile other than the least or the greatest value: q, and its number of rows."""
    length_of: RateGaps | None = None
    """The vector whose length it estimates, if it does."""


class Quantity:
    """A node in a statistic's expression graph. It gives a value, and derivatives by its leaves."""

    __array_ufunc__ = None  # So that `array + quantity` comes to __radd__.

    def __init__(
        self,
        function: Callable[..., Any],
        inputs: Iterable[Operand] = (),
        pullback: Pullback | None = None,
    ) -> None:
        self.function = function
        self.pullback = pullback
        self.inputs = tuple(map(constant, inputs))
        self.traits = Traits()
        self._below: list[Quantity] | None = None

    def value(self, known: Values) -> Array:
        """The value, given those of the leaves. `known` also keeps every step for reuse."""
        if self not in known:
            with np.errstate(all="ignore"):
                return self._value(known)
        return known[self]

    def _value(self, known: Values) -> Array:
        if self not in known:
            known[self] = self.function(*[each._value(known) for each in self.inputs])
        return known[self]

    def adjoints(self, known: Values) -> Values:
        """The derivative by each quantity below this one, in reverse mode."""
        found: Values = {self: np.ones_like(self.value(known))}
        for node in reversed(self.walk()):
            if node.pullback is None or node not in found:
                continue
            inputs = [each.value(known) for each in node.inputs]
            with np.errstate(all="ignore"):
                shares = node.pullback(found[node], known[node], *inputs)
                for each, value, share in zip(node.inputs, inputs, shares, strict=True):
                    spread = np.ndim(share) > np.ndim(value) > 0
                    found[each] = found.get(each, 0) + (share.sum(axis=0) if spread else share)
        return found

    def walk(self) -> list[Quantity]:
        """Every quantity that this one is made of, once, inputs first."""
        if self._below is None:
            self._below = list(dict.fromkeys(node for each in self.inputs for node in each.walk()))
        return [*self._below, self]

    def having(self, **traits: Any) -> Quantity:
        same = copy(self) if self.inputs else Quantity(lambda a: a, [self], lambda d, *_: (d,))
        same.traits = replace(self.traits, **traits)
        return same

    def __add__(self, other: Operand) -> Quantity:
        return Quantity(np.add, [self, other], lambda d, *_: (d, d))

    def __sub__(self, other: Operand) -> Quantity:
        return Quantity(np.subtract, [self, other], lambda d, *_: (d, -d))

    def __mul__(self, other: Operand) -> Quantity:
        return Quantity(np.multiply, [self, other], lambda d, _, a, b: (d * b, d * a))

    def __truediv__(self, other: Operand) -> Quantity:
        return Quantity(np.divide, [self, other], lambda d, out, _, b: (d / b, -d * out / b))

    def __pow__(self, other: Operand) -> Quantity:
        return Quantity(
            np.power,
            [self, other],
            lambda d, out, a, b: (d * b * a ** (b - 1), d * out * np.log(a)),
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: Operand) -> Quantity:
        return constant(other) - self

    def __rtruediv__(self, other: Operand) -> Quantity:
        return constant(other) / self

    def __getitem__(self, place: int | slice) -> Quantity:
        def pullback(adjoint: Array, _: Array, vector: Array) -> tuple[Array]:
            share = np.zeros_like(vector)
            share[place] = adjoint
            return (share,)

        return Quantity(lambda vector: vector[place], [self], pullback)

    def abs(self) -> Quantity:
        size = Quantity(np.abs, [self], lambda d, _, a: (d * np.where(a < 0, -1, 1),))
        return size.having(kinked=True)

    def exp(self) -> Quantity:
        return Quantity(np.exp, [self], lambda d, out, _: (d * out,))

    def log(self) -> Quantity:
        return Quantity(np.log, [self], lambda d, _, a: (d / a,))

    def sqrt(self) -> Quantity:
        return Quantity(np.sqrt, [self], lambda d, out, _: (np.where(out > 0, d / out / 2, 0),))

    def sum(self) -> Quantity:
        """The sum of a vector."""
        return Quantity(
            lambda vector: vector.sum(axis=0),
            [self],
            lambda d, _, vector: (np.broadcast_to(d, vector.shape),),
        )

    def present(self) -> Quantity:
        """1 where this is positive, and 0 elsewhere."""
        return Quantity(lambda a: 1.0 * (a > 0), [self])

    def over(self, divisor: Quantity) -> Quantity:
        """This divided by `divisor`, or 0 where the divisor is 0."""

        def pullback(adjoint: Array, value: Array, _: Array, by: Array) -> tuple[Array, Array]:
            share = ratio(adjoint, by)
            return share, -share * value

        return Quantity(ratio, [self, divisor], pullback)

    def excess_over(self, other: Quantity) -> Quantity:
        """A difference that cannot be negative, and is 0 where it is only rounding error."""
        return Quantity(
            lambda a, b: np.where(a - b <= 1e-13 * a, 0, a - b),
            [self, other],
            lambda d, *_: (d, -d),
        )


Operand = Quantity | float | Array


def constant(value: Operand) -> Quantity:
    if isinstance(value, Quantity):
        return value
    fixed = np.asarray(value, dtype=float)
    return Quantity(lambda: fixed)


def ratio(values: Array | float, divisor: Array | float) -> Array:
    """`values / divisor`, or 0 where the divisor is 0."""
    return np.asarray(values / np.where(divisor > 0, divisor, np.inf))
