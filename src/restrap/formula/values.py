"""Evaluates compiled row expressions, and finds the typos that only the data can show."""

import polars as pl

from restrap.errors import suggestion
from restrap.formula.syntax import Call, Constant, Name, Node, walk
from restrap.tables.columns import unnamed


def evaluate(table: pl.DataFrame, expr: pl.Expr) -> pl.Series:
    """One value per row, also where the expression is a constant."""
    values = table.select(expr).to_series().alias("")
    return values if values.len() == table.height else values.new_from_index(0, table.height)


def equalities(node: Node) -> list[tuple[str, object]]:
    """Each (column, value) that the formula tests for equality."""
    found: list[tuple[str, object]] = []
    for call in walk(node):
        if isinstance(call, Call) and call.name in ("==", "!=", "in"):
            names = [each.name for each in call.arguments if isinstance(each, Name)]
            values = [each.value for each in call.arguments if isinstance(each, Constant)]
            found += [(name, value) for name in names for value in values]
    return list(dict.fromkeys(found))


def unseen_values(node: Node, table: pl.DataFrame) -> list[str]:
    """A sentence for each text that the formula looks for and the table never holds."""
    sentences = []
    for name, value in equalities(node):
        column = unnamed(table, name)
        if column.dtype == pl.String and not (column == value).any():
            levels = column.drop_nulls().unique(maintain_order=True).head(1000)
            hint = suggestion(str(value), levels)
            sentences.append(f"Column {name!r} never holds {value!r}. {hint}")
    return sentences
