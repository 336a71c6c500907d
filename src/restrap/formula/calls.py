"""Checks a statistic's formula against the columns' types, before any row is read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from restrap.core.aggregates import AGGREGATES, METRICS, Aggregate
from restrap.core.aggregates.definition import CONSTANTS
from restrap.errors import suggestion
from restrap.formula.rows import OPERATORS, ROW_FUNCTIONS, SHIFTS, RowCompiler, refuse_doubt
from restrap.formula.syntax import AstNode, Call, Constant, Name
from restrap.tables.outline import NUMERIC, STRAY_WORDS, ColumnType, code_of

FUNCTIONS = ("log", "exp", "sqrt", "abs")
_KEYWORDS = {"where": "condition", "weight": "numbers"}


@dataclass(frozen=True)
class AggregateCall:
    """An aggregate in a formula, with each argument matched to what its parameter takes."""

    node: Call
    aggregate: Aggregate
    arguments: tuple[tuple[AstNode, str], ...]
    where: AstNode | None
    weight: AstNode | None

    def taking(self, *kinds: str) -> list[AstNode]:
        """The arguments whose parameters take one of these kinds."""
        return [node for node, takes in self.arguments if takes in kinds]

    @property
    def row_expressions(self) -> list[AstNode]:
        given = [node for node, takes in self.arguments if takes not in CONSTANTS]
        return [node for node in (*given, self.where, self.weight) if node is not None]


def aggregate_calls(formula: AstNode, types: Mapping[str, ColumnType]) -> list[AggregateCall]:
    compiler = RowCompiler(types)
    calls = [_bind(node) for node in _aggregates(formula, compiler)]
    if not calls:
        formula.refuse("a statistic needs an aggregate, such as `mean(x)`.")
    for call in calls:
        keywords = [(node, _KEYWORDS[key]) for key, node in call.node.keywords if key in _KEYWORDS]
        for node, takes in (*call.arguments, *keywords):
            _check_type(node, takes, compiler)
        _check_classes(call, compiler)
    return calls


def _aggregates(node: AstNode, compiler: RowCompiler) -> Iterator[Call]:
    match node:
        case Constant(value=str()):
            node.refuse("text cannot be part of a statistic's arithmetic.")
        case Name():
            compiler.compile(node)
            node.refuse(f"a column must be inside an aggregate, as in `mean({node.text})`.")
        case Call(name=name) if name in AGGREGATES:
            yield node
        case Call(name="[]", arguments=(Call(name=name) as fit, Constant(value=str()))) if (
            name in AGGREGATES and AGGREGATES[name].has_terms
        ):
            yield fit
        case Call(name=name, arguments=arguments, keywords=()) if name in OPERATORS or (
            name in FUNCTIONS and len(arguments) == 1
        ):
            for argument in arguments:
                yield from _aggregates(argument, compiler)
        case Call():
            node.refuse(_why_not(node.name))


def _why_not(name: str) -> str:
    if name == "[]":
        return 'only an aggregate of several terms has one to pick, as in `coef(y, x)["x"]`.'
    if name in FUNCTIONS:
        return f"`{name}` takes one argument."
    if name in SHIFTS:
        return f"`{name}` depends on the order of rows: use it in `prepare.derive`."
    if name in METRICS:
        return f"`{name}` scores whole queries: ask `score_predictions` for it, with `query`."
    if not name.isidentifier() or name in ("and", "or", "not", "if", "in", *ROW_FUNCTIONS):
        return f"`{name}` works on rows, so it belongs inside an aggregate, as in `mean(x > 0)`."
    return f"there is no aggregate {name[:100]!r}. {suggestion(name, (*AGGREGATES, *FUNCTIONS))}"


def _bind(node: Call) -> AggregateCall:
    aggregate = AGGREGATES[node.name]
    last = [each for each in aggregate.parameters if each.follows_repeats]
    fixed = [each for each in aggregate.parameters if not each.repeats and each not in last]
    repeating = [each for each in aggregate.parameters if each.repeats]
    keywords = dict(node.keywords)
    unfilled = [each.name for each in (*fixed[len(node.arguments) :], *last)]
    for key, value in node.keywords:
        if key not in (*unfilled, *_KEYWORDS):
            hint = suggestion(key, (*unfilled, *_KEYWORDS))
            value.refuse(f"`{node.name}` takes no `{key[:100]}=` here. {hint}")
    given = [*node.arguments, *(keywords[name] for name in unfilled if name in keywords)]
    parameters = fixed + repeating * (len(given) - len(fixed) - len(last)) + last
    if len(given) != len(parameters):
        node.refuse(f"write `{aggregate.usage}`, with `where=` and `weight=` if you need them.")
    arguments = tuple((each, one.takes) for each, one in zip(given, parameters, strict=True))
    return AggregateCall(node, aggregate, arguments, keywords.get("where"), keywords.get("weight"))


def _check_type(node: AstNode, takes: str, compiler: RowCompiler) -> None:
    if takes in CONSTANTS:
        allowed, value = CONSTANTS[takes], node.value if isinstance(node, Constant) else None
        if not isinstance(value, int | float) or not allowed.holds(value):
            node.refuse(f"{allowed.wording} is needed here.")
        return
    found = compiler.compile(node).type
    if isinstance(node, Constant) and found == "text":
        node.refuse(f"this is a piece of text. To name a column, write col({node.text}).")
    if takes == "predictors":
        refuse_doubt(node, found)
    if takes == "condition" and found != "number":  # Numbers pass if they are all 0 or 1.
        compiler.condition(node)
    if takes in ("numbers", "probabilities") or (takes == "predictors" and found != "text"):
        compiler.number(node)


def _check_classes(call: AggregateCall, compiler: RowCompiler) -> None:
    found = [compiler.compile(node).type for node in call.taking("classes", "answers")]
    types = set(found)
    if types != {"text"}:  # Beside numbers, text is read as the plain numbers that it spells.
        refuse_doubt(call.node, *(each for each in found if code_of(each) != STRAY_WORDS))
    if len(types) > 1 and not types <= {*NUMERIC, "text"}:
        call.node.refuse(f"the truth and the prediction are {' and '.join(sorted(types))}.")
