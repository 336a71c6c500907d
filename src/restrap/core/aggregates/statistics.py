"""Totals and moments, statistics of sorted rows, and test statistics that compare groups."""

import math

import numpy as np

from restrap.core.aggregates.definition import (
    Condition,
    Counted,
    Fraction,
    Labels,
    Numbers,
    aggregate,
)
from restrap.core.aggregates.leaves import Groups, Rows, Upscale
from restrap.core.aggregates.quantity import Bounds, Quantity, Tail
from restrap.errors import InputError

POSITIVE = (0.0, math.inf)

MAX_CELLS = 10_000


@aggregate(is_total=True)
def count(rows: Rows, *counted: Counted) -> Quantity:
    return (rows.sum(*counted) * Upscale()).having(bounds=POSITIVE)


@aggregate(is_total=True)
def sum_(rows: Rows, x: Numbers) -> Quantity:
    def support() -> Bounds:
        low, high = rows.support(x)
        return low and -math.inf, high and math.inf

    total = (rows.sum(rows.centred(x)) + rows.sum() * rows.centre(x)[..., 0]) * Upscale()
    return total.having(support=support, tail=lambda: Tail(x, rows.weight, is_total=True))


@aggregate(sign_flips=True)
def mean(rows: Rows, x: Numbers) -> Quantity:
    binary = x.flat[0] in (0, 1) and ((x == 1) | (x == 0)).all()
    if binary:
        return rows.share(x == 1)
    if rows.weight is None or x.ndim + rows.weight.ndim > 2 or rows.centred(x).any():
        return rows.mean(x).having(tail=lambda: Tail(x, rows.weight))
    # A group that is all one value, such as 0, may yet hold some like the other rows'.
    own = rows.centre(x)[0]
    low, high = (each.mean() if each.size else own for each in (x[x < own], x[x > own]))
    return rows.mean(x).having(bounds=(low, high), trials=((rows.count(), "rows"),))


@aggregate()
def geometric_mean(rows: Rows, x: Numbers) -> Quantity:
    return rows.mean(np.log(x)).exp().having(bounds=POSITIVE)


@aggregate()
def var(rows: Rows, x: Numbers) -> Quantity:
    variance = rows.spread(x) * rows.bessel()
    return variance.having(bounds=POSITIVE, tail=lambda: Tail(x, rows.weight, is_variance=True))


@aggregate()
def sd(rows: Rows, x: Numbers) -> Quantity:
    return var(rows, x).sqrt().having(bounds=POSITIVE)


@aggregate()
def skew(rows: Rows, x: Numbers) -> Quantity:
    first = rows.moment(x)
    third = rows.moment(x, x, x) - 3 * first * rows.moment(x, x) + 2 * first**3
    return (third / rows.spread(x) ** 1.5).having(tail=lambda: _powers(rows, x, 3))


@aggregate()
def kurtosis(rows: Rows, x: Numbers) -> Quantity:
    """Excess kurtosis: 0 for a normal distribution."""
    first, second, third = rows.moment(x), rows.moment(x, x), rows.moment(x, x, x)
    fourth = rows.moment(x, x, x, x) - 4 * first * third + 6 * first**2 * second - 3 * first**4
    excess = fourth / rows.spread(x) ** 2 - 3
    return excess.having(bounds=(-2.0, math.inf), tail=lambda: _powers(rows, x, 4))


def _powers(rows: Rows, x: Numbers, power: int) -> Tail | None:
    """The powers of the standardised values, whose mean is the skewness or the kurtosis."""
    centred, weight = rows.centred(x), rows.weight
    if weight is not None and not weight.any():
        return None
    spread = math.sqrt(np.average(centred**2, weights=weight))
    return Tail((centred / spread) ** power, weight) if spread else None


@aggregate()
def cov(rows: Rows, x: Numbers, y: Numbers) -> Quantity:
    return (rows.covariance(x, y) * rows.bessel()).having(
        model_error=lambda: (rows.spread(x) * rows.spread(y) / (rows.count() - 1)).sqrt()
    )


@aggregate()
def corr(rows: Rows, x: Numbers, y: Numbers) -> Quantity:
    scale = rows.spread(x).sqrt() * rows.spread(y).sqrt()
    r = rows.covariance(x, y) / scale
    return r.having(bounds=(-1.0, 1.0), model_error=lambda: (1 - r**2) / (rows.count() - 1).sqrt())


@aggregate(sign_flips=True)
def sharpe(rows: Rows, x: Numbers) -> Quantity:
    """The mean over the standard deviation, per period."""
    return rows.mean(x) / sd(rows, x)


@aggregate()
def min_variance_weight(rows: Rows, x: Numbers, y: Numbers) -> Quantity:
    """The share to hold of x, with the rest in y, that gives the least variance."""
    shared = rows.covariance(x, y)
    return (rows.spread(y) - shared) / (rows.spread(x) + rows.spread(y)).excess_over(2 * shared)


@aggregate(in_order=True)
def max_drawdown(rows: Rows, returns: Numbers) -> Quantity:
    """The largest fall of compounded wealth from its peak, as a share of that peak."""
    if rows.weighted:
        raise InputError("it takes no weights. Multiply the returns by the position held instead.")
    returns = returns if rows.weight is None else returns * rows.weight
    if returns.ndim == 1 and returns.min() < -1:
        raise InputError(
            f"a return of {returns.min():g} loses more than everything. Give returns as fractions, "
            "so that a fall of 5% is -0.05."
        )
    growth = np.log1p(np.maximum(returns, -1 + 1e-16))
    fall = Rows(rows.size).ordered("drawdown", (growth,))
    return (1 - (0 - fall).exp()).having(bounds=(0.0, 1.0))


@aggregate()
def quantile(rows: Rows, x: Numbers, q: Fraction) -> Quantity:
    """Linear interpolation between order statistics: type 7 of Hyndman and Fan (1996)."""
    return rows.middle("quantile", x, q)


@aggregate()
def median(rows: Rows, x: Numbers) -> Quantity:
    return quantile(rows, x, 0.5)


@aggregate()
def min_(rows: Rows, x: Numbers) -> Quantity:
    return quantile(rows, x, 0.0)


@aggregate()
def max_(rows: Rows, x: Numbers) -> Quantity:
    return quantile(rows, x, 1.0)


@aggregate()
def iqr(rows: Rows, x: Numbers) -> Quantity:
    return (quantile(rows, x, 0.75) - quantile(rows, x, 0.25)).having(bounds=POSITIVE)


@aggregate()
def trimmed_mean(rows: Rows, x: Numbers, cut: Fraction) -> Quantity:
    """The mean without the ⌊cut·n⌋ rows at each end."""
    if cut >= 0.5:
        raise InputError("`cut` is the share taken from each end, so it must be below 0.5.")
    return rows.middle("trimmed_mean", x, cut)


@aggregate()
def mad(rows: Rows, x: Numbers) -> Quantity:
    """The median distance from the median, unscaled."""
    return rows.ordered("mad", (x,)).having(bounds=POSITIVE)


@aggregate(of_ranks=True)
def spearman(rows: Rows, x: Numbers, y: Numbers) -> Quantity:
    return rows.ordered("spearman", (x, y)).having(bounds=(-1.0, 1.0))


@aggregate(studentizes="mean")
def welch_t(rows: Rows, x: Numbers, condition: Condition) -> Quantity:
    """The rows that meet the condition against the others, without assuming equal variances."""
    first, second = rows.where(condition), rows.where(~condition)
    variance = var(first, x) / first.count() + var(second, x) / second.count()
    return (first.mean(x) - second.mean(x)) / variance.sqrt()


@aggregate(omnibus="means")
def anova_f(rows: Rows, x: Numbers, group: Labels) -> Quantity:
    centred, sizes = rows.centred(x), rows.sums(group)
    explained = (rows.sums(group, centred) ** 2).over(sizes).sum()
    between = explained.excess_over(rows.sum(centred) ** 2 / rows.sum())
    within = rows.sum(centred, centred).excess_over(explained)
    groups = sizes.present().sum()
    ratio = between / (groups - 1) / (within / (rows.count() - groups))
    return ratio.having(bounds=POSITIVE)


@aggregate(omnibus="frequencies")
def chi2(rows: Rows, a: Labels, b: Labels) -> Quantity:
    """Pearson's statistic, n·(Σ O²/(row total · column total) − 1), with no correction."""
    if a.count * b.count > MAX_CELLS:
        raise InputError(
            f"this is a {a.count} × {b.count} table; the limit is {MAX_CELLS:,} cells."
        )
    cells = rows.sums(Groups(a.codes * b.count + b.codes, a.count * b.count))
    margins = _outer(rows.sums(a), rows.sums(b))
    association = (cells**2).over(margins).sum().excess_over(rows.sum() / rows.sum())
    return (rows.count() * association).having(bounds=POSITIVE)


@aggregate(omnibus="distributions", of_ranks=True)
def ks(rows: Rows, x: Numbers, condition: Condition) -> Quantity:
    """The largest gap between two empirical distribution functions."""
    sizes = (rows.where(condition).count(), rows.where(~condition).count())
    return rows.ordered("ks", (x, condition)).having(bounds=(0.0, 1.0), sample_sizes=sizes)


def _outer(first: Quantity, second: Quantity) -> Quantity:
    return Quantity(
        lambda a, b: (a[:, None] * b).reshape(-1, *a.shape[1:]),
        [first, second],
        lambda d, _, a, b: (
            (d.reshape(len(a), *b.shape) * b).sum(axis=1),
            (d.reshape(len(a), *b.shape) * a[:, None]).sum(axis=0),
        ),
    )
