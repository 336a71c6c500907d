"""Compiles row expressions, such as `log(price) > 3`, to polars expressions."""

import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from operator import eq, ge, gt, le, lt, ne
from typing import Any

import polars as pl

from restrap.core.aggregates import AGGREGATES
from restrap.errors import suggestion
from restrap.formula.syntax import COMPARISONS, AstNode, Call, Constant, Name
from restrap.tables.dates import SEVERAL
from restrap.tables.outline import NUMERIC, STRAY_WORDS, ColumnType, Doubt, code_of, column_type

_TIMES: tuple[ColumnType, ...] = ("date", "datetime")
_MICROSECONDS_A_DAY = 86_400e6
_NO_NUMBER = -sys.float_info.max  # Not NaN, which a comparison takes for a missing value.

OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
}
_ARITHMETIC: dict[str, Callable[..., pl.Expr]] = {
    **OPERATORS,
    "log": pl.Expr.log,
    "exp": pl.Expr.exp,
    "sqrt": pl.Expr.sqrt,
    "abs": pl.Expr.abs,
}
_LOGIC: dict[str, Callable[..., pl.Expr]] = {
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
}
_ORDER = dict(zip(COMPARISONS, (eq, ne, lt, le, gt, ge), strict=True))
_CALENDAR = ("year", "month", "weekday")
_OF_ONE = ("log", "exp", "sqrt", "abs", "is_missing", *_CALENDAR)
SHIFTS = ("lag", "lead", "diff", "pct_change")
ROW_FUNCTIONS = (*_OF_ONE, *SHIFTS, "likeliest")

# Polars evaluates an operand each time that it is used, so nesting these multiplies the work.
_USES_OF_OPERANDS = dict.fromkeys(COMPARISONS, 3) | {"diff": 2, "pct_change": 2, "likeliest": 2}
_MOST_STEPS = 30_000


@dataclass(frozen=True)
class Typed:
    expr: pl.Expr
    type: ColumnType


class RowCompiler:
    """Compiles for a table whose columns are those of `types`, in that order.

    `per` names the columns that shifts stay within; None forbids shifts.
    """

    def __init__(self, types: Mapping[str, ColumnType], per: Sequence[str] | None = None) -> None:
        self._types = types
        self._places = {name: place for place, name in enumerate(types)}
        self._per = per

    def compile(self, node: AstNode) -> Typed:
        if isinstance(node, Constant):
            return _literal(node)
        if isinstance(node, Name):
            if node.name not in self._types:
                hint = suggestion(node.name, self._types)
                node.refuse(f"there is no column {node.name[:100]!r}. {hint}")
            return Typed(self.column(node.name), self._types[node.name])
        assert isinstance(node, Call)
        self._check_call(node)
        return self._operation(node)

    def column(self, name: str) -> pl.Expr:
        return pl.nth(self._places[name])  # By place, since polars reads some names as patterns.

    def number(self, node: AstNode) -> pl.Expr:
        return _as_number(node, self.compile(node))

    def condition(self, node: AstNode) -> pl.Expr:
        typed = self.compile(node)
        if typed.type != "boolean":
            refuse_doubt(node, typed.type)
            example = f'{node.text} == "a"' if typed.type == "text" else f"{node.text} > 0"
            node.refuse(f"`{node.text}` is {typed.type}, not a condition such as `{example}`.")
        return typed.expr

    def _check_call(self, call: Call) -> None:
        if call.name in AGGREGATES:
            call.refuse(f"`{call.name}` sums up many rows, but one value per row is needed here.")
        if call.name == "[]":
            call.refuse("only `coef(…)` has terms to pick with [ ].")
        if call.name in SHIFTS and self._per is None:
            call.refuse(f"`{call.name}` depends on the order of rows: use it in `prepare.derive`.")
        if call.name not in (*ROW_FUNCTIONS, *_ARITHMETIC, *_LOGIC, *_ORDER, "in", "if"):
            hint = suggestion(call.name, ROW_FUNCTIONS)
            call.refuse(f"there is no function {call.name[:100]!r}. {hint}")
        if call.name in _OF_ONE and (len(call.arguments) != 1 or call.keywords):
            call.refuse(f"`{call.name}` takes one argument.")
        if _steps(call) > _MOST_STEPS:
            call.refuse("this is nested too deeply. Name its inner parts in `prepare.derive`.")

    def _operation(self, call: Call) -> Typed:
        name, arguments = call.name, call.arguments
        if name in SHIFTS:
            return self._shift(call)
        if name in _ARITHMETIC:
            return _arithmetic(name, arguments, [self.compile(each) for each in arguments])
        if name in _LOGIC:
            return Typed(_LOGIC[name](*map(self.condition, arguments)), "boolean")
        if name in _ORDER:
            return Typed(self._compare(name, *arguments), "boolean")
        if name == "in":
            return self._membership(call)
        if name == "if":
            return self._choice(call)
        if name == "likeliest":
            return self._likeliest(call)
        operand = self.compile(arguments[0])
        if name == "is_missing":
            return Typed(operand.expr.is_null(), "boolean")
        if operand.type not in _TIMES:
            refuse_doubt(arguments[0], operand.type)
            call.refuse(f"`{name}` needs a date, but `{arguments[0].text}` is {operand.type}.")
        return Typed(getattr(_own_clock(arguments[0], operand).dt, name)().cast(pl.Int64), "number")

    def _compare(self, name: str, *nodes: AstNode) -> pl.Expr:
        operands = [self.compile(node) for node in nodes]
        is_equality = name in ("==", "!=")
        if is_equality and any(each.type in NUMERIC for each in operands):
            operands = list(map(_beside_numbers, operands))
        left, right = operands
        types = {left.type, right.type}
        if not is_equality or types != {"text"}:
            refuse_doubt(nodes[0], left.type, right.type)
        if types & set(_TIMES):
            sides = _on_one_clock(nodes, operands)
        elif types <= set(NUMERIC):
            sides = list(map(_comparable, nodes, operands))
        elif types == {"text"}:
            sides = [left.expr, right.expr]
        else:
            nodes[0].refuse(f"this compares {left.type} with {right.type}. Only text is quoted.")
        compared: pl.Expr = _ORDER[name](*sides)
        return compared

    def _membership(self, call: Call) -> Typed:
        member, *choices = call.arguments
        if not isinstance(member, Name) or not 0 < len(choices) <= 200:
            call.refuse('`in` takes a column and 1 to 200 values, as in `region in ("a", "b")`.')
        tests = (self._compare("==", member, choice) for choice in choices)
        return Typed(reduce(operator.or_, tests), "boolean")

    def _choice(self, call: Call) -> Typed:
        condition = self.condition(call.arguments[0])
        yes, no = map(self.compile, call.arguments[1:])
        if yes.type != no.type and not {yes.type, no.type} <= set(NUMERIC):
            refuse_doubt(call, yes.type, no.type)
            call.refuse(f"one branch is {yes.type} and the other is {no.type}.")
        if _zone(yes) != _zone(no):
            several = pl.Datetime("us", SEVERAL)
            times = _on_one_clock(call.arguments[1:], [yes, no])
            yes, no = (Typed(each.cast(several), column_type(several)) for each in times)
        chosen = pl.when(condition).then(yes.expr).when(~condition).then(no.expr)  # Or missing.
        kind = no.type if code_of(no.type) else yes.type
        return Typed(chosen, kind if yes.type == no.type else "number")

    def _likeliest(self, call: Call) -> Typed:
        """The label whose score is highest, or the first of those that tie."""
        labels = [each.value for each in call.arguments[::2] if isinstance(each, Constant)]
        texts = {isinstance(each, str) for each in labels}
        if call.keywords or len(texts) != 1 or len(call.arguments) != 2 * len(labels):
            call.refuse('write each label and then its score, as in `likeliest("a", p, "b", q)`.')
        scores = [self.number(each) for each in call.arguments[1::2]]
        known = pl.all_horizontal(each.is_not_nan() for each in scores)
        choices = pl.Series(labels, strict=False)
        best = pl.lit(choices).gather(pl.concat_list(scores).list.arg_max())
        return Typed(pl.when(known).then(best), column_type(choices.dtype))

    def _shift(self, call: Call) -> Typed:
        steps = shift_steps(call)
        node = call.arguments[0]
        now = self.compile(node)
        shifted = now.expr.shift(-steps if call.name == "lead" else steps)
        if self._per:
            shifted = shifted.over([self.column(name) for name in self._per])
        then = Typed(shifted, now.type)
        if call.name in ("lag", "lead"):
            return then
        if call.name == "diff":
            return _arithmetic("-", (node, node), [now, then])
        return Typed(_as_number(node, now) / _as_number(node, then) - 1, "number")


def shift_steps(call: Call) -> int:
    """The k of `lag(x, k)` and its kin."""
    given = [*call.arguments[1:], *(node if key == "k" else call for key, node in call.keywords)]
    steps = [node.value if isinstance(node, Constant) else None for node in given] or [1]
    if not call.arguments or len(steps) > 1 or not isinstance(steps[0], int) or steps[0] < 0:
        call.refuse(f"write `{call.name}(x)`, or `{call.name}(x, k)` with a whole k of 0 or more.")
    return int(steps[0])


def _steps(node: AstNode) -> int:
    if not isinstance(node, Call):
        return 1
    steps = [_steps(each) for each in node.arguments]
    again = steps[0] if node.name == "if" else 0
    return 1 + again + sum(steps) * _USES_OF_OPERANDS.get(node.name, 1)


def _literal(node: Constant) -> Typed:
    if isinstance(node.value, bool):
        return Typed(pl.lit(node.value), "boolean")
    if isinstance(node.value, str):
        return Typed(pl.lit(node.value), "text")
    return Typed(pl.lit(node.value, pl.Int64 if isinstance(node.value, int) else None), "number")


def refuse_doubt(node: AstNode, *types: ColumnType) -> None:
    for kind in types:
        if isinstance(kind, Doubt):
            node.refuse(kind.message)


def _beside_numbers(typed: Typed) -> Typed:
    """Casts a column of numbers with stray words, for `==`. A word equals no number."""
    if code_of(typed.type) != STRAY_WORDS:
        return typed
    values = typed.expr.replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False)
    return Typed(pl.when(typed.expr.is_not_null()).then(values.fill_null(_NO_NUMBER)), "number")


def _as_number(node: AstNode, typed: Typed) -> pl.Expr:
    refuse_doubt(node, typed.type)
    if typed.type not in NUMERIC:
        hint = f" To name a column, write col({node.text})." if isinstance(node, Constant) else ""
        node.refuse(f"`{node.text}` is {typed.type}, but a number is needed here.{hint}")
    return typed.expr.cast(pl.Float64)


def _arithmetic(name: str, nodes: Sequence[AstNode], operands: Sequence[Typed]) -> Typed:
    if name == "-" and any(each.type in _TIMES for each in operands):
        later, earlier = _on_one_clock(nodes, operands)
        return Typed((later - earlier).dt.total_microseconds() / _MICROSECONDS_A_DAY, "number")
    return Typed(_ARITHMETIC[name](*map(_as_number, nodes, operands)), "number")


def _comparable(node: AstNode, typed: Typed) -> pl.Expr:
    if typed.type == "boolean":
        return typed.expr.cast(pl.Int64)
    # Polars ranks NaN above every number, which would make `log(-1) > 0` true.
    return typed.expr if isinstance(node, Constant) else typed.expr.fill_nan(None)


def _on_one_clock(nodes: Sequence[AstNode], operands: Sequence[Typed]) -> list[pl.Expr]:
    """Makes times comparable: as instants if all have a zone, or else by their own clocks."""
    times = list(map(_as_time, nodes, operands))
    zones = set(map(_zone, times))
    if None not in zones:
        return [each.expr.cast(pl.Datetime("us")) for each in times]
    for node, each in zip(nodes, times, strict=True):
        if each.type == "datetime" and not _zone(each) and zones - {None, "UTC"}:
            node.refuse(f"`{node.text}` has no time zone, but the other time has. Give both one.")
    return list(map(_own_clock, nodes, times))


def _own_clock(node: AstNode, time: Typed) -> pl.Expr:
    if _zone(time) == SEVERAL:
        node.refuse(
            f"`{node.text}` holds times of several zones, so they share no calendar. Write them "
            'in one zone or with none, or compare them with an instant: "2024-01-31T00:00Z".'
        )
    return time.expr.dt.replace_time_zone(None) if _zone(time) else time.expr.cast(pl.Datetime)


def _zone(time: Typed) -> str | None:
    return getattr(time.type, "zone", None)


def _as_time(node: AstNode, typed: Typed) -> Typed:
    refuse_doubt(node, typed.type)
    if typed.type in _TIMES:
        return typed
    try:
        moment = datetime.fromisoformat(str(node.value) if isinstance(node, Constant) else "")
    except ValueError:
        node.refuse('a date is needed here, written as "2024-01-31".')
    kind = column_type(utc := pl.Datetime("us", "UTC"))
    return Typed(pl.lit(moment).cast(utc), kind) if moment.tzinfo else Typed(pl.lit(moment), "date")
