"""Totals, means and higher moments."""

import math

import numpy as np

from restrap.core.aggregates.definition import aggregate
from restrap.core.aggregates.leaves import Upscale
from restrap.core.aggregates.quantity import Bounds, Quantity
from restrap.core.aggregates.rows import Counted, Numbers, Rows

POSITIVE = (0.0, math.inf)


@aggregate
def count(rows: Rows, *counted: Counted) -> Quantity:
    return (rows.sum(*counted) * Upscale()).having(bounds=POSITIVE)


@aggregate
def sum_(rows: Rows, x: Numbers) -> Quantity:
    def support() -> Bounds:
        low, high = rows.support(x)
        return low and -math.inf, high and math.inf

    total = (rows.sum(rows.centred(x)) + rows.sum() * rows.centre(x)[..., 0]) * Upscale()
    return total.having(support=support)


@aggregate
def mean(rows: Rows, x: Numbers) -> Quantity:
    binary = x.flat[0] in (0, 1) and ((x == 1) | (x == 0)).all()
    if binary:
        return rows.share(x == 1)
    if rows.weight is None or x.ndim + rows.weight.ndim > 2 or rows.centred(x).any():
        return rows.mean(x)
    # A group that is all one value, such as 0, may yet hold some like the other rows'.
    own = rows.centre(x)[0]
    low, high = (each.mean() if each.size else own for each in (x[x < own], x[x > own]))
    return rows.mean(x).having(bounds=(low, high), trials=((rows.count(), "rows"),))


@aggregate
def geometric_mean(rows: Rows, x: Numbers) -> Quantity:
    return rows.mean(np.log(x)).exp().having(bounds=POSITIVE)


@aggregate
def var(rows: Rows, x: Numbers) -> Quantity:
    return (rows.spread(x) * rows.bessel()).having(bounds=POSITIVE)


@aggregate
def sd(rows: Rows, x: Numbers) -> Quantity:
    return var(rows, x).sqrt().having(bounds=POSITIVE)


@aggregate
def skew(rows: Rows, x: Numbers) -> Quantity:
    first = rows.moment(x)
    third = rows.moment(x, x, x) - 3 * first * rows.moment(x, x) + 2 * first**3
    return third / rows.spread(x) ** 1.5


@aggregate
def kurtosis(rows: Rows, x: Numbers) -> Quantity:
    """Excess kurtosis: 0 for a normal distribution."""
    first, second, third = rows.moment(x), rows.moment(x, x), rows.moment(x, x, x)
    fourth = rows.moment(x, x, x, x) - 4 * first * third + 6 * first**2 * second - 3 * first**4
    return (fourth / rows.spread(x) ** 2 - 3).having(bounds=(-2.0, math.inf))


@aggregate
def cov(rows: Rows, x: Numbers, y: Numbers) -> Quantity:
    return (rows.covariance(x, y) * rows.bessel()).having(
        model_error=lambda: (rows.spread(x) * rows.spread(y) / (rows.count() - 1)).sqrt()
    )


@aggregate
def corr(rows: Rows, x: Numbers, y: Numbers) -> Quantity:
    scale = rows.spread(x).sqrt() * rows.spread(y).sqrt()
    r = rows.covariance(x, y) / scale
    return r.having(bounds=(-1.0, 1.0), model_error=lambda: (1 - r**2) / (rows.count() - 1).sqrt())


@aggregate
def sharpe(rows: Rows, x: Numbers) -> Quantity:
    """The mean over the standard deviation, per period."""
    return rows.mean(x) / sd(rows, x)


@aggregate
def min_variance_weight(rows: Rows, x: Numbers, y: Numbers) -> Quantity:
    """The share to hold of x, with the rest in y, that gives the least variance."""
    shared = rows.covariance(x, y)
    return (rows.spread(y) - shared) / (rows.spread(x) + rows.spread(y)).excess_over(2 * shared)
