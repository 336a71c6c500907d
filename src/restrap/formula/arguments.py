"""Turns evaluated row expressions into the arrays that aggregates take."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

import numpy as np
import polars as pl

from restrap.core.aggregates.definition import Predictor
from restrap.core.aggregates.leaves import Groups
from restrap.core.arrays import Array, Bools, Floats
from restrap.formula.syntax import AstNode, Name
from restrap.tables.columns import codes, comparable

MAX_GROUPS = 1000

T = TypeVar("T")


@dataclass(frozen=True)
class Arguments:
    """The value of each row expression, for `rows` rows.

    A longer series holds a stack of tables, one after another. `arrange` can make such a stack
    from a finished array, which spares converting it again. `classes` holds values that an
    expression is known to take, though these rows may not show them.
    """

    rows: int
    series: Mapping[AstNode, pl.Series]
    classes: Mapping[AstNode, pl.Series] = field(default_factory=dict)
    arrange: Callable[[AstNode, Array], Array] = lambda _, values: values
    _converted: dict[object, Any] = field(default_factory=dict)
    _arranged: dict[object, Any] = field(default_factory=dict)

    def of(self, rows: int, series: Mapping[AstNode, pl.Series]) -> "Arguments":
        """The arguments for other rows of the same expressions."""
        return Arguments(rows, series, self.classes)

    def rearranged(self, arrange: Callable[[AstNode, Array], Array]) -> "Arguments":
        return replace(self, arrange=arrange, _arranged={})

    def numbers(self, node: AstNode, covered: Bools | None = None) -> Floats:
        """The expression as floats. Outside the `covered` rows, what is undefined becomes 0."""
        values = self._array("numbers", node, lambda column: column.cast(pl.Float64).to_numpy())
        if covered is None or np.isfinite(values).all():
            return values
        return np.where(covered, values, 0.0)

    def condition(self, node: AstNode) -> Bools:
        return self._array("condition", node, lambda column: _ones(column).to_numpy())

    def counted(self, node: AstNode) -> Bools:
        if self.series[node].dtype == pl.Boolean:
            return self.condition(node)
        return self._array("counted", node, lambda column: column.is_not_null().to_numpy())

    def groups(self, *nodes: AstNode, most: float = MAX_GROUPS) -> list[Groups]:
        """Codes that these expressions share. If they hold only 0 and 1, then 1 is positive."""
        if self._once(("binary", nodes), lambda: all(map(_is_binary, self._values(nodes)))):
            return [Groups(self.condition(node), 2) for node in nodes]
        places, levels = self._codes(nodes, most)
        return [Groups(each, len(levels)) for each in map(self._shaped, nodes, places)]

    def predictor(self, node: AstNode, covered: Bools | None) -> Predictor:
        """A regression's predictor: numbers, or text coded by the `covered` rows' levels."""
        name = node.name if isinstance(node, Name) else node.text
        if self.series[node].dtype != pl.String:
            return Predictor([name], self.numbers(node, covered))
        (places,), levels = self._codes((node,), MAX_GROUPS)
        places = self._shaped(node, places)
        seen = np.unique(places if covered is None else np.where(covered, places, -1))
        seen = seen[seen >= 0]
        recoded = np.zeros(len(levels) + 1, dtype=np.int64)
        recoded[seen] = np.arange(seen.size)
        return Predictor([f"{name}[{levels[at]}]" for at in seen[1:]], recoded[places])

    def _values(self, nodes: tuple[AstNode, ...]) -> list[pl.Series]:
        known = [self.classes[node] for node in nodes if node in self.classes]
        return [*(self.series[node] for node in nodes), *known]

    def _codes(self, nodes: tuple[AstNode, ...], most: float) -> tuple[list[Array], list[Any]]:
        def find() -> tuple[list[Array], list[Any]]:
            columns = comparable(self._values(nodes))
            places, levels = codes(pl.concat(columns))
            ends = np.cumsum([len(column) for column in columns])
            return np.split(np.maximum(places, 0), ends)[: len(nodes)], levels

        places, levels = self._once(("codes", nodes), find)
        if len(levels) > most:
            nodes[0].refuse(f"this has {len(levels):,} levels; the limit is {most:,}.")
        return places, levels

    def _array(self, kind: str, node: AstNode, convert: Callable[[pl.Series], Array]) -> Array:
        if (kind, node) not in self._arranged:  # The same array each time lets sums be shared.
            flat = self._once((kind, node), lambda: convert(self.series[node]))
            self._arranged[kind, node] = self._shaped(node, flat)
        return cast(Array, self._arranged[kind, node])

    def _shaped(self, node: AstNode, flat: Array) -> Array:
        return self.arrange(node, flat) if flat.size == self.rows else flat.reshape(-1, self.rows)

    def _once(self, key: object, make: Callable[[], T]) -> T:
        if key not in self._converted:
            self._converted[key] = make()
        return cast(T, self._converted[key])


def _is_binary(column: pl.Series) -> bool:
    if not column.dtype.is_numeric():
        return column.dtype == pl.Boolean
    values = column.to_numpy()
    return bool(((values == 0) | (values == 1)).all())


def _ones(column: pl.Series) -> pl.Series:
    return (column if column.dtype == pl.Boolean else column == 1).fill_null(False)
