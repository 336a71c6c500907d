"""Evaluates row expressions, and finds the typos and faults that only the data can show."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from restrap.core.aggregates.definition import CONSTANTS
from restrap.core.arrays import Array, Bools, Ints
from restrap.errors import suggestion
from restrap.formula.calls import AggregateCall
from restrap.formula.syntax import AstNode, Call, Constant, Name, columns_in, walk
from restrap.tables.columns import comparable, fractional_share, unnamed

# Standard errors take fourth powers of the values, and those have to fit in a float.
_LARGEST = 1e70
_FLOAT_ERROR = 0.005  # A softmax in bfloat16 can be off by this much.


def evaluate(table: pl.DataFrame, expr: pl.Expr) -> pl.Series:
    """One value per row, also where the expression is a constant."""
    values = table.select(expr).to_series().alias("")
    return values if values.len() == table.height else values.new_from_index(0, table.height)


def equalities(node: AstNode) -> list[tuple[str, object]]:
    """Each (column, value) that the formula tests for equality."""
    found: list[tuple[str, object]] = []
    for call in walk(node):
        if isinstance(call, Call) and call.name in ("==", "!=", "in"):
            names = [each.name for each in call.arguments if isinstance(each, Name)]
            values = [each.value for each in call.arguments if isinstance(each, Constant)]
            found += [(name, value) for name in names for value in values]
    return list(dict.fromkeys(found))


def unseen_values(node: AstNode, table: pl.DataFrame) -> list[str]:
    """A sentence for each text that the formula looks for and the table never holds."""
    sentences = []
    for name, value in equalities(node):
        column = unnamed(table, name)
        if column.dtype == pl.String and not (column == value).any():
            levels = column.drop_nulls().unique(maintain_order=True).head(1000)
            hint = suggestion(str(value), levels)
            sentences.append(f"Column {name!r} never holds {value!r}. {hint}")
    return sentences


def check_values(
    call: AggregateCall, series: Mapping[AstNode, pl.Series], table: pl.DataFrame
) -> None:
    covered = None
    if call.where is not None:
        _check(call.where, "condition", series[call.where], None, table)
        covered = series[call.where].to_numpy() == 1
    if call.weight is not None:
        _check(call.weight, "weight", series[call.weight], covered, table)
    for node, takes in call.arguments:
        if takes not in CONSTANTS:
            _check(node, takes, series[node], covered, table)
    labels = call.taking("classes", "answers")
    if len(labels) == 2:
        _check_labels(call, labels[0], labels[1], series)


def not_probabilities(
    columns: Sequence[pl.Series], covered: Bools | None, rows: Ints | None
) -> str | None:
    """What is wrong, if the classes' probabilities do not add up to 1 but for their rounding.

    `rows` has each row's number in the user's table, if that is not its place here.
    """
    values = np.array([each.cast(pl.Float64).to_numpy() for each in columns])
    totals = values.sum(axis=0)
    suspects = np.flatnonzero((np.abs(totals - 1) > _FLOAT_ERROR) & (covered is None or covered))
    if not suspects.size:
        return None
    strays = ((step, values - np.round(values / step) * step) for step in (0.1, 0.01, 0.001))
    rounded = (step for step, off in strays if not (np.abs(off) > 1e-6).any())
    error = next(rounded, 0.0001) / 2 + 1e-7
    # A value of 0 cannot have been rounded up.
    raised = np.count_nonzero(values[:, suspects], axis=0)
    too_high = totals[suspects] > 1 + error * raised
    wrong = suspects[too_high | (totals[suspects] < 1 - error * len(values))]
    if not wrong.size:
        return None
    row = wrong[0] if rows is None else rows[wrong[0]]
    return (
        f"add up to {totals[wrong[0]]:.4g} in row {row} (counting from 0), but the "
        "probabilities of all the classes add up to 1. Divide each by their sum, or use a metric "
        "of scores, such as `roc_auc`."
    )


def check_covers_rows(call: AggregateCall, met: pl.Series, table: pl.DataFrame) -> None:
    """Refuses a `where=` that no row meets, which is usually a typo. A total allows one."""
    if call.where is not None and not met.sum() and not call.aggregate.is_total:
        hints = unseen_values(call.where, table)
        call.where.refuse(" ".join(["no row meets this condition.", *hints]))


def check_magnitudes(call: AggregateCall, series: Mapping[AstNode, pl.Series]) -> None:
    covered = True if call.where is None else series[call.where].to_numpy() == 1
    for node in () if call.aggregate.of_ranks else call.taking("numbers", "predictors"):
        if series[node].dtype.is_float():
            size = np.abs(series[node].to_numpy()).max(initial=0, where=covered)
            if size > _LARGEST or 0 < size < 1 / _LARGEST:
                node.refuse(
                    f"`{node.text}` reaches {size:.1e}, and its spread cannot be computed outside "
                    f"{1 / _LARGEST:.0e} to {_LARGEST:.0e}. Change its units, or take its log."
                )


def _check_labels(
    call: AggregateCall, truth: AstNode, prediction: AstNode, series: Mapping[AstNode, pl.Series]
) -> None:
    """Refuses predictions that are scores, or labels in another code than the truth's."""
    actual, called = series[truth], series[prediction]
    if fractional_share(called) > 0.5 and not fractional_share(actual):
        prediction.refuse(
            f"`{prediction.text}` is not a class where it holds fractions. Cut a score, as in "
            '`f1(status == "bad", score > 0.5)`.'
        )
    if (actual.dtype == pl.String) != (called.dtype == pl.String):
        actual, called = comparable([actual.drop_nulls().unique(), called.drop_nulls().unique()])
        if not called.is_in(actual.implode()).any():
            call.node.refuse(
                "the truth and the prediction differ in type, and have no label in common. Make "
                'both conditions, as in `f1(status == "bad", score > 0.5)`.'
            )


def _check(
    node: AstNode, takes: str, column: pl.Series, covered: Bools | None, table: pl.DataFrame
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
