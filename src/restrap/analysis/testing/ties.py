"""Finds how far apart two values of a statistic can be through rounding alone.

100.1 + 100.4 and 100.2 + 100.3 differ as floats, by an amount that grows with the data's offset and
not with the statistic. So no fixed tolerance will do, and this measures one.
"""

from collections.abc import Iterable

import numpy as np
import polars as pl

from restrap.core.aggregates.quantity import Quantity, Values
from restrap.core.arrays import Floats
from restrap.formula.arguments import Arguments
from restrap.formula.statistics import Formulas
from restrap.formula.syntax import COMPARISONS, Call, Node, columns_in, walk
from restrap.tables.columns import unnamed

_EPSILON = float(np.finfo(float).eps)
_BLOW_UP = 1e6
_MAGNIFICATION = 256  # So that the jitter stands clear of the rounding that it measures.


class Jittered(Formulas):
    """The same formulas, with each measurement moved by a magnified rounding error.

    Equal values move alike, and conditions see the values unmoved, so ranks and groups are kept.
    """

    def __init__(self, formulas: Formulas) -> None:
        super().__init__(formulas.formulas, formulas.types)
        uses = [use for call in self.calls.values() for use in (*call.arguments, (call.where, ""))]
        discrete = {node for node, takes in uses if takes not in ("numbers", "predictors")}
        self._measured = set(self.row_expressions) - discrete

    def arguments(self, table: pl.DataFrame) -> Arguments:
        """Unchecked, since the jitter may push a value just out of its range."""
        return Arguments(table.height, self.evaluate(table, self.row_expressions))

    def evaluate(self, table: pl.DataFrame, nodes: Iterable[Node]) -> dict[Node, pl.Series]:
        names = {name for node in self._measured for name in columns_in(node)}
        moved = table.with_columns(_jitter(unnamed(table, name)).alias(name) for name in names)
        series = super().evaluate(table, nodes)
        for node in self._measured.intersection(series):
            tests = (isinstance(n, Call) and n.name in (*COMPARISONS, "in") for n in walk(node))
            if any(tests):
                series[node] = _jitter(series[node])
            else:
                series |= super().evaluate(moved, [node])
        return series


def without_blow_ups(values: Floats, observed: float) -> Floats:
    """NaN for values so far out that they divide by a rounding error, and say nothing of ties."""
    sizes = np.abs(values)
    finite = sizes[np.isfinite(sizes)]
    usual = max(abs(observed), np.quantile(finite, 0.75) if finite.size else 0.0)
    return np.where(sizes <= _BLOW_UP * usual, values, np.nan)


def rounding_in_data(values: Floats, jittered: Floats) -> float:
    """From some replicates, and the same ones on jittered data."""
    with np.errstate(invalid="ignore"):
        moves = np.abs(values - jittered)
    return 4 * float(np.max(moves, initial=0, where=np.isfinite(moves))) / _MAGNIFICATION


def rounding_in_steps(quantity: Quantity, known: Values) -> float:
    """What the statistic's own arithmetic adds: each step's rounding, times its derivative."""
    with np.errstate(invalid="ignore"):
        steps = [np.abs(by * known[node]).sum() for node, by in quantity.adjoints(known).items()]
    return _EPSILON * float(np.sum(steps, where=np.isfinite(steps)))


def rounding_in_sums(values: Floats) -> float:
    """Sums taken in another order differ by far less than this share of the null's spread."""
    finite = values[np.isfinite(values)]
    return 1e-10 * float(np.abs(finite - np.median(finite)).mean()) if finite.size else 0.0


def _jitter(column: pl.Series) -> pl.Series:
    if not column.dtype.is_numeric():
        return column
    column = column.cast(pl.Float64)
    bits = column.to_numpy().view(np.uint64)
    scrambled = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return column * pl.Series(1 + _MAGNIFICATION * _EPSILON * scrambled.view(np.int64) / 2.0**63)
