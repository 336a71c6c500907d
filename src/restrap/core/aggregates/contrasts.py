"""Test statistics that compare groups."""

from restrap.core.aggregates.definition import aggregate, aggregate_with
from restrap.core.aggregates.moments import POSITIVE, var
from restrap.core.aggregates.quantity import Quantity
from restrap.core.aggregates.rows import Condition, Groups, Labels, Numbers, Rows
from restrap.errors import InputError

MAX_CELLS = 10_000


@aggregate
def welch_t(rows: Rows, x: Numbers, condition: Condition) -> Quantity:
    """The rows that meet the condition against the others, without assuming equal variances."""
    first, second = rows.where(condition), rows.where(~condition)
    variance = var(first, x) / first.count() + var(second, x) / second.count()
    return (first.mean(x) - second.mean(x)) / variance.sqrt()


@aggregate_with(one_sided=True)
def anova_f(rows: Rows, x: Numbers, group: Labels) -> Quantity:
    centred, sizes = rows.centred(x), rows.sums(group)
    explained = (rows.sums(group, centred) ** 2).over(sizes).sum()
    between = explained.excess_over(rows.sum(centred) ** 2 / rows.sum())
    within = rows.sum(centred, centred).excess_over(explained)
    groups = sizes.present().sum()
    ratio = between / (groups - 1) / (within / (rows.count() - groups))
    return ratio.having(bounds=POSITIVE)


@aggregate_with(one_sided=True)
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


@aggregate_with(one_sided=True, of_ranks=True)
def ks(rows: Rows, x: Numbers, condition: Condition) -> Quantity:
    """The largest gap between two empirical distribution functions."""
    return rows.ordered("ks", (x, condition)).having(bounds=(0.0, 1.0))


def _outer(first: Quantity, second: Quantity) -> Quantity:
    return Quantity(
        lambda a, b: (a[:, None] * b).reshape(-1, *a.shape[1:]),
        [first, second],
        lambda d, _, a, b: (
            (d.reshape(len(a), *b.shape) * b).sum(axis=1),
            (d.reshape(len(a), *b.shape) * a[:, None]).sum(axis=0),
        ),
    )
