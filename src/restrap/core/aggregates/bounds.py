"""The values that a statistic can take, by interval arithmetic on those of its aggregates."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from restrap.core.aggregates.leaves import Leaf
from restrap.core.aggregates.quantity import UNBOUNDED, Bounds, Quantity


def possible_range(quantity: Quantity) -> Bounds:
    """As `100 * mean(x > 0)` lies in (0, 100), and a ratio of mean amounts is not negative."""
    traits = quantity.traits
    if traits.support is not None:
        return traits.support()
    if traits.bounds != UNBOUNDED or isinstance(quantity, Leaf):
        return traits.bounds
    if not quantity.inputs:
        constant = quantity.value({})
        return float(constant.min()), float(constant.max())
    if quantity.function not in _RULES:
        return UNBOUNDED
    with np.errstate(all="ignore"):
        return _RULES[quantity.function](*map(possible_range, quantity.inputs))


def _at_corners(function: Callable[..., Any]) -> Callable[..., Bounds]:
    """The rule for a function that is monotone in each argument."""

    def rule(*ranges: Bounds) -> Bounds:
        # A corner such as 0 · ∞ is undefined, and the others span what is near it.
        corners = [float(function(*corner)) for corner in product(*ranges)]
        defined = [each for each in corners if not math.isnan(each)]
        return (min(defined), max(defined)) if len(defined) > 1 else UNBOUNDED

    return rule


def _abs(x: Bounds) -> Bounds:
    return max(0.0, x[0], -x[1]), max(-x[0], x[1])


def _positive_part(x: Bounds) -> Bounds:
    return max(x[0], 0.0), max(x[1], 0.0)


def _divide(x: Bounds, divisor: Bounds) -> Bounds:
    if divisor[0] < 0 < divisor[1]:
        return UNBOUNDED
    sign = 1 if divisor[1] > 0 else -1
    low, high = _at_corners(np.reciprocal)(_abs(divisor))
    return _RULES[np.multiply](x, (sign * low, sign * high))


def _power(base: Bounds, exponent: Bounds) -> Bounds:
    even = exponent[0] == exponent[1] and exponent[0] % 2 == 0
    return _at_corners(np.power)(_abs(base), exponent) if even or base[0] >= 0 else UNBOUNDED


_RULES: dict[object, Callable[..., Bounds]] = {
    **{each: _at_corners(each) for each in (np.add, np.subtract, np.multiply, np.exp)},
    np.divide: _divide,
    np.power: _power,
    np.abs: _abs,
    np.log: lambda x: _at_corners(np.log)(_positive_part(x)),
    np.sqrt: lambda x: _at_corners(np.sqrt)(_positive_part(x)),
}
