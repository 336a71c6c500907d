"""Compiles statistics: arithmetic over aggregates of row expressions."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import polars as pl

from restrap.core.aggregates.bounds import possible_range
from restrap.core.aggregates.definition import CONSTANTS
from restrap.core.aggregates.leaves import FEWEST_TO_SHOW_A_SIGN, Rows, Upscale
from restrap.core.aggregates.quantity import Bounds, Quantity, constant
from restrap.core.arrays import Array, Bools, Ints
from restrap.errors import FormulaError, InputError, suggestion
from restrap.formula.arguments import Arguments
from restrap.formula.calls import AggregateCall, aggregate_calls
from restrap.formula.rows import OPERATORS, RowCompiler
from restrap.formula.syntax import AstNode, Call, Constant, Name, columns_in, walk
from restrap.formula.values import (
    check_covers_rows,
    check_magnitudes,
    check_values,
    evaluate,
    not_probabilities,
)
from restrap.tables.columns import select, unnamed
from restrap.tables.outline import ColumnType

_ARITHMETIC: dict[str, Callable[..., Quantity]] = {
    **OPERATORS,
    "log": Quantity.log,
    "exp": Quantity.exp,
    "sqrt": Quantity.sqrt,
    "abs": Quantity.abs,
}


@dataclass(frozen=True)
class Statistic:
    """One number to estimate: a whole formula, or one term of `coef`."""

    name: str
    formula: str
    quantity: Quantity
    place: int
    """The index of its formula among those asked for."""
    refusal: str | None = None
    """Why it is undefined, in a segment whose rows cannot give it."""


def required_by(formula: AstNode) -> list[str]:
    """The columns in which a missing value drops the row: all, unless `is_missing` tests them."""
    tests = (node for node in walk(formula) if isinstance(node, Call) and node.name == "is_missing")
    tested = {name for node in tests for name in columns_in(node)}
    return [name for name in columns_in(formula) if name not in tested]


class Formulas:
    """Statistics that have been checked against the columns' types, ready for any such table.

    `classes` holds the classes that an expression is known to take, whichever a table shows.
    `places` numbers the formulas, where they are only some of those asked for.
    """

    def __init__(
        self,
        formulas: Sequence[AstNode],
        types: Mapping[str, ColumnType],
        classes: Mapping[AstNode, pl.Series] | None = None,
        places: Sequence[int] | None = None,
    ) -> None:
        self.formulas = formulas
        self.places = places or range(len(formulas))
        self.types = types
        self.classes = classes or {}
        self.calls = {call.node: call for each in formulas for call in aggregate_calls(each, types)}
        self.columns = list(dict.fromkeys(name for each in formulas for name in columns_in(each)))
        self._compiler = RowCompiler({name: types[name] for name in self.columns})
        expressions = (node for call in self.calls.values() for node in call.row_expressions)
        self.row_expressions = list(dict.fromkeys(expressions))

    @property
    def required_columns(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.formulas for name in required_by(each)))

    @property
    def in_order(self) -> list[Call]:
        """The aggregates that depend on the order of the rows."""
        return [node for node, call in self.calls.items() if call.aggregate.in_order]

    def refuse_disorder(self, cause: str) -> None:
        for node in self.in_order:
            node.refuse(f"`{node.name}` needs one series with its rows in order, {cause}")

    def only(self, places: Sequence[int]) -> "Formulas":
        return Formulas([self.formulas[at] for at in places], self.types, self.classes, places)

    def evaluate(self, table: pl.DataFrame, nodes: Iterable[AstNode]) -> dict[AstNode, pl.Series]:
        def values(node: AstNode) -> pl.Series:
            if isinstance(node, Name):
                return unnamed(table, node.name)
            used = select(table, self.columns) if self.columns else table
            return evaluate(used, self._compiler.compile(node).expr)

        return {node: values(node) for node in nodes}

    def check_conditions(self, table: pl.DataFrame) -> None:
        calls = {call: call.where for call in self.calls.values() if call.where is not None}
        met = self.evaluate(table, calls.values())
        for call, where in calls.items():
            check_covers_rows(call, met[where], table)

    def check_probabilities(self, table: pl.DataFrame, rows: Callable[[], Ints]) -> None:
        """`rows` gives each row's number in the user's table."""
        for call in self.calls.values():
            if len(nodes := call.taking("probabilities")) > 1:
                series = self.evaluate(table, call.row_expressions)
                covered = None if call.where is None else series[call.where].to_numpy() == 1
                if problem := not_probabilities([series[each] for each in nodes], covered, rows()):
                    call.node.refuse(f"these columns {problem}")

    def arguments(self, table: pl.DataFrame) -> Arguments:
        """The row expressions on a table with no required value missing, or a refusal."""
        series = self.evaluate(table, self.row_expressions)
        for call in self.calls.values():
            check_values(call, series, table)
        return Arguments(table.height, series, self.classes)

    def check_magnitudes(self, arguments: Arguments) -> None:
        for call in self.calls.values():
            check_magnitudes(call, arguments.series)

    def build(self, arguments: Arguments) -> list[Statistic]:
        builder = _Builder(self.calls, arguments)
        numbered = zip(self.places, self.formulas, strict=True)
        return [each for at, formula in numbered for each in self._statistics(formula, at, builder)]

    def _statistics(self, formula: AstNode, place: int, builder: "_Builder") -> list[Statistic]:
        text, terms = formula.source.text, builder.terms(formula)
        return [Statistic(name, text, quantity, place) for name, quantity in terms.items()]


class _Builder:
    """Makes the quantities of formulas on one table, sharing what they have in common."""

    def __init__(self, calls: Mapping[Call, AggregateCall], arguments: Arguments) -> None:
        self.rows = arguments.rows
        self._calls = calls
        self._arguments = arguments
        self._rows: dict[tuple[AstNode | None, AstNode | None], Rows] = {}
        self._defined: dict[Call, Quantity | dict[str, Quantity]] = {}

    def terms(self, formula: AstNode) -> dict[str, Quantity]:
        built = self._build(formula)
        return built if isinstance(built, dict) else {formula.source.text: built}

    def _build(self, node: AstNode) -> Quantity | dict[str, Quantity]:
        if isinstance(node, Constant):
            return constant(float(node.value))
        assert isinstance(node, Call)
        if node in self._calls:
            if node not in self._defined:
                self._defined[node] = self._define(self._calls[node])
            return self._defined[node]
        if node.name == "[]":
            return self._term(*node.arguments)
        return _ARITHMETIC[node.name](*map(self._single, node.arguments))

    def _single(self, node: AstNode) -> Quantity:
        built = self._build(node)
        if isinstance(built, dict):
            node.refuse(f'this has several terms. Pick one, as in `{node.text}["{[*built][-1]}"]`.')
        return built

    def _term(self, fit: AstNode, key: AstNode) -> Quantity:
        terms = self._build(fit)
        assert isinstance(terms, dict)
        assert isinstance(key, Constant)
        name = str(key.value)
        if name not in terms:
            key.refuse(f"there is no term {name[:100]!r}. {suggestion(name, terms)}")
        return terms[name]

    def _define(self, call: AggregateCall) -> Quantity | dict[str, Quantity]:
        covered = None if call.where is None else self._arguments.condition(call.where)
        if (call.where, call.weight) not in self._rows:
            weight = self._weight(call.weight, covered)
            self._rows[call.where, call.weight] = Rows(self._arguments.rows, weight)
        try:
            return call.aggregate.apply(
                self._rows[call.where, call.weight], *self._values(call, covered)
            )
        except FormulaError:
            raise
        except InputError as error:
            call.node.refuse(error.detail)

    def _weight(self, node: AstNode | None, covered: Bools | None) -> Array | None:
        if node is None:
            return covered
        weight = self._arguments.numbers(node, covered)
        return weight if covered is None else weight * covered

    def _values(self, call: AggregateCall, covered: Bools | None) -> Iterable[object]:
        arguments = self._arguments
        classes = call.taking("classes")
        shared = dict(zip(classes, arguments.groups(*classes), strict=True))
        if answers := call.taking("answers"):
            shared = dict(zip(answers, arguments.groups(*answers, most=math.inf), strict=True))
        for node, takes in call.arguments:
            if isinstance(node, Constant) and takes in CONSTANTS:
                yield float(node.value)
            elif takes == "condition":
                yield arguments.condition(node)
            elif takes == "counted":
                yield arguments.counted(node)
            elif takes in ("classes", "answers"):
                yield shared[node]
            elif takes == "labels":
                yield arguments.groups(node)[0]
            elif takes == "predictors":
                yield arguments.predictor(node, covered)
            else:
                yield arguments.numbers(node, covered)


class SegmentFormulas(Formulas):
    """Formulas for one segment. Classes come from the whole table, so two of three are not binary.

    A formula that only some segments refuse, such as a fit to too few rows, is undefined there.
    A segment too short to show whether its values are amounts goes by the whole table.
    """

    def __init__(self, formulas: Formulas, whole: pl.DataFrame) -> None:
        nodes = {node for call in formulas.calls.values() for node in call.taking("classes")}
        series = formulas.evaluate(whole, nodes)
        seen = {node: each.unique() for node, each in series.items()}
        classes = {**seen, **formulas.classes}
        super().__init__(formulas.formulas, formulas.types, classes, formulas.places)
        self._whole = whole
        self._whole_range = cache(self._range_on_whole)

    @cached_property
    def _whole_builder(self) -> _Builder:
        return _Builder(self.calls, self.arguments(self._whole))

    def _statistics(self, formula: AstNode, place: int, builder: _Builder) -> list[Statistic]:
        try:
            found = super()._statistics(formula, place, builder)
        except FormulaError as error:
            undefined = Upscale() * math.nan
            terms = super()._statistics(formula, place, self._whole_builder)
            return [replace(each, quantity=undefined, refusal=error.problem) for each in terms]
        if builder.rows < FEWEST_TO_SHOW_A_SIGN and len(found) == 1:
            quantity = found[0].quantity
            quantity.traits = replace(quantity.traits, support=lambda: self._whole_range(formula))
        return found

    def _range_on_whole(self, formula: AstNode) -> Bounds:
        return possible_range(next(iter(self._whole_builder.terms(formula).values())))
