"""Refuses values that an aggregate cannot take, and shows a row that has one."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from restrap.core.arrays import Array, Bools
from restrap.formula.calls import AggregateCall
from restrap.formula.syntax import Node, columns_in
from restrap.formula.values import unseen_values

# Standard errors take fourth powers of the values, and those have to fit in a float.
_LARGEST = 1e70
_OF_RANKS = ("roc_auc", "average_precision", "spearman", "ks")


def check_values(
    call: AggregateCall, series: Mapping[Node, pl.Series], table: pl.DataFrame
) -> None:
    covered = None
    if call.where is not None:
        _check(call.where, "condition", series[call.where], None, table)
        covered = series[call.where].to_numpy() == 1
    if call.weight is not None:
        _check(call.weight, "weight", series[call.weight], covered, table)
    for node, takes in call.arguments:
        if takes != "fraction":
            _check(node, takes, series[node], covered, table)


def check_covers_rows(call: AggregateCall, met: pl.Series, table: pl.DataFrame) -> None:
    """Only a total has a value on no rows. For the rest, an empty `where=` is usually a typo."""
    if call.where is not None and not met.sum() and call.aggregate.name not in ("count", "sum"):
        hints = unseen_values(call.where, table)
        call.where.refuse(" ".join(["no row meets this condition.", *hints]))


def check_magnitudes(call: AggregateCall, series: Mapping[Node, pl.Series]) -> None:
    covered = True if call.where is None else series[call.where].to_numpy() == 1
    for node, takes in () if call.aggregate.name in _OF_RANKS else call.arguments:
        if takes in ("numbers", "predictors") and series[node].dtype.is_float():
            size = np.abs(series[node].to_numpy()).max(initial=0, where=covered)
            if size > _LARGEST or 0 < size < 1 / _LARGEST:
                node.refuse(
                    f"`{node.text}` reaches {size:.1e}, and its spread cannot be computed outside "
                    f"{1 / _LARGEST:.0e} to {_LARGEST:.0e}. Change its units, or take its log."
                )


def _check(
    node: Node, takes: str, column: pl.Series, covered: Bools | None, table: pl.DataFrame
) -> None:
    for faulty, problem, advice in _faults(takes, column):
        faulty = faulty if covered is None else faulty & covered
        if faulty.any():
            row = int(faulty.argmax())
            cells = [f"{name} = {table.get_column(name)[row]!r}" for name in columns_in(node)[:5]]
            place = f" where {', '.join(cells)}" if cells else ""
            node.refuse(f"`{node.text}` is {problem}{place}. {advice}")


def _faults(takes: str, column: pl.Series) -> Iterator[tuple[Array, str, str]]:
    leave_out = "Leave such rows out with `where=` or `prepare.where`."
    if column.has_nulls():
        yield column.is_null().to_numpy(), "undefined", leave_out
    if not column.dtype.is_numeric():
        return
    values = column.to_numpy()
    yield ~np.isfinite(values), "not a finite number", leave_out
    if takes == "condition":
        yield (values != 0) & (values != 1), "neither 0 nor 1", "Write a condition, as in `x > 0`."
    elif takes == "weight":
        yield values < 0, "negative", "A weight is 0 or more."
    elif takes == "probabilities":
        yield (values < 0) | (values > 1), "outside 0 to 1", "This metric takes probabilities."
    elif takes == "classes" and column.dtype.is_float():
        yield values != np.round(values), "not a class", "Cut a score, as in `score > 0.5`."
