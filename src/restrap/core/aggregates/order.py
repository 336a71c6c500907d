"""Statistics of sorted rows."""

from restrap.core.aggregates.definition import aggregate, aggregate_with
from restrap.core.aggregates.moments import POSITIVE
from restrap.core.aggregates.quantity import Quantity
from restrap.core.aggregates.rows import Fraction, Numbers, Rows
from restrap.errors import InputError


@aggregate
def quantile(rows: Rows, x: Numbers, q: Fraction) -> Quantity:
    """Linear interpolation between order statistics: type 7 of Hyndman and Fan (1996)."""
    return rows.middle("quantile", x, q)


@aggregate
def median(rows: Rows, x: Numbers) -> Quantity:
    return quantile(rows, x, 0.5)


@aggregate
def min_(rows: Rows, x: Numbers) -> Quantity:
    return quantile(rows, x, 0.0)


@aggregate
def max_(rows: Rows, x: Numbers) -> Quantity:
    return quantile(rows, x, 1.0)


@aggregate
def iqr(rows: Rows, x: Numbers) -> Quantity:
    return (quantile(rows, x, 0.75) - quantile(rows, x, 0.25)).having(bounds=POSITIVE)


@aggregate
def trimmed_mean(rows: Rows, x: Numbers, cut: Fraction) -> Quantity:
    """The mean without the ⌊cut·n⌋ rows at each end."""
    if cut >= 0.5:
        raise InputError("`cut` is the share taken from each end, so it must be below 0.5.")
    return rows.middle("trimmed_mean", x, cut)


@aggregate
def mad(rows: Rows, x: Numbers) -> Quantity:
    """The median distance from the median, unscaled."""
    return rows.ordered("mad", (x,)).having(bounds=POSITIVE)


@aggregate_with(of_ranks=True)
def spearman(rows: Rows, x: Numbers, y: Numbers) -> Quantity:
    return rows.ordered("spearman", (x, y)).having(bounds=(-1.0, 1.0))
