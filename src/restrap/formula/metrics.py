"""Metrics that a spec writes as formulas of `truth`, `prediction` and any column."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from restrap.core.aggregates import AGGREGATES, METRICS, Metric
from restrap.core.aggregates.definition import Numbers
from restrap.core.aggregates.leaves import Rows
from restrap.core.aggregates.quantity import UNBOUNDED, Quantity
from restrap.formula.statistics import required_by
from restrap.formula.syntax import AstNode, Call, Constant, Name, columns_in, parse, walk

TRUTH, PREDICTION = "truth", "prediction"
_MATCHES = ("==", "!=")

Use = Literal["number", "label", "spelling"]
"""What a formula needs a name to be. A `label` is matched with another column, or is a class to an
aggregate such as `f1`. A `spelling` is matched with a class as the table writes it."""


@dataclass(frozen=True)
class FormulaMetric(Metric):
    """A metric that a spec gives as a formula. It reads values, unless a kind says otherwise."""

    formula: AstNode = field(kw_only=True)

    @property
    def columns(self) -> list[str]:
        """The other columns that it reads."""
        return [name for name in columns_in(self.formula) if name not in (TRUTH, PREDICTION)]

    @property
    def required_columns(self) -> list[str]:
        """The other columns in which a missing value drops the row."""
        return [name for name in required_by(self.formula) if name in self.columns]

    @property
    def scores_gaps(self) -> bool:
        """Whether it says itself what a missing prediction costs."""
        return PREDICTION not in required_by(self.formula)

    @property
    def tells_classes_apart(self) -> bool:
        """Whether its value would change if the other of two classes were positive."""
        uses = _name_uses(self.formula, "number", skip_symmetric=True)
        return any(name in (TRUTH, PREDICTION) and use != "spelling" for name, use in uses)

    def uses(self) -> set[tuple[str, Use]]:
        """Each name, with each thing that it is needed as. Only text counts as a spelling here."""
        return set(_name_uses(self.formula, "number", skip_symmetric=False))

    def reading(self, read: Callable[[Name, Use], AstNode], classes: Collection[object]) -> AstNode:
        """The formula, with each name replaced by what `read` gives for it there."""

        def replaced(node: AstNode, use: Use) -> AstNode:
            if not isinstance(node, Call):
                return read(node, use) if isinstance(node, Name) else node
            arguments = tuple(map(replaced, node.arguments, _uses(node, classes)))
            keywords = tuple((key, replaced(it, _keyword_use(key))) for key, it in node.keywords)
            return replace(node, arguments=arguments, keywords=keywords)

        return replaced(self.formula, "number")


def formula_metric(name: str, text: str, place: str, *, higher: bool) -> FormulaMetric:
    """Parses and checks a metric's formula. `place` is the spec's field that holds it."""
    formula = parse(text, place)
    if PREDICTION not in columns_in(formula):
        formula.refuse(
            f"this never reads `{PREDICTION}`, so every model would get the same score. Write "
            f"`{PREDICTION}` for each model's own, as in `mean(abs({TRUTH} - {PREDICTION}))`."
        )
    whole = AGGREGATES.get(formula.name) if isinstance(formula, Call) else None
    if whole and whole.has_terms:
        formula.refuse('this has several terms, and a metric is one number. Pick one with ["…"].')
    # To filter out gaps sets no price on them, so the usual rule for skipped rows must hold.
    unfiltered = _without_gap_filters(formula)
    if _filters_gaps_throughout(formula) and PREDICTION in required_by(unfiltered):
        formula = unfiltered
    return FormulaMetric(name, _unknown, "value", higher, UNBOUNDED, formula=formula)


def _name_uses(node: AstNode, use: Use, *, skip_symmetric: bool) -> Iterator[tuple[str, Use]]:
    if isinstance(node, Name):
        yield node.name, use
    if isinstance(node, Call):
        children = [(each, _keyword_use(key)) for key, each in node.keywords]
        if not (skip_symmetric and _is_symmetric(node)):
            children += zip(node.arguments, _uses(node, ()), strict=False)
        for child, own in children:
            yield from _name_uses(child, own, skip_symmetric=skip_symmetric)


def _is_symmetric(call: Call) -> bool:
    """Whether it treats two classes alike, as `truth == prediction` and `accuracy` do."""
    names = [each.name if isinstance(each, Name) else None for each in call.arguments]
    if names not in ([TRUTH, PREDICTION], [PREDICTION, TRUTH]):
        return False
    if metric := METRICS.get(call.name):
        return metric.reads != "value" and not metric.needs_positive
    return call.name in _MATCHES


def aggregates_in(formula: AstNode) -> list[Call]:
    return [each for each in walk(formula) if isinstance(each, Call) and each.name in AGGREGATES]


def _filters_gaps_throughout(formula: AstNode) -> bool:
    conditions = (dict(each.keywords).get("where") for each in aggregates_in(formula))
    return all(each is not None and _other_conditions(each) != each for each in conditions)


def _without_gap_filters(node: AstNode) -> AstNode:
    if not isinstance(node, Call):
        return node
    keywords = (
        (key, _other_conditions(each) if key == "where" else each) for key, each in node.keywords
    )
    return replace(
        node,
        arguments=tuple(map(_without_gap_filters, node.arguments)),
        keywords=tuple((key, each) for key, each in keywords if each is not None),
    )


def _other_conditions(condition: AstNode) -> AstNode | None:
    """The condition without any `not is_missing(prediction)`, or None if nothing else is left."""
    match condition:
        case Call(name="not", arguments=[Call(name="is_missing", arguments=[Name(name=name)])]):
            return None if name == PREDICTION else condition
        case Call(name="and"):
            parts = tuple(filter(None, map(_other_conditions, condition.arguments)))
            return replace(condition, arguments=parts) if parts[1:] else next(iter(parts), None)
    return condition


def with_keyword(formula: AstNode, key: Literal["where", "weight"], column: AstNode) -> AstNode:
    """The formula with this condition or weight on every aggregate, besides any of its own."""
    if not isinstance(formula, Call):
        return formula
    if formula.name not in AGGREGATES:
        arguments = tuple(with_keyword(each, key, column) for each in formula.arguments)
        return replace(formula, arguments=arguments)
    keywords = dict(formula.keywords)
    if (own := keywords.get(key)) is not None:
        place = (own.source, own.start, own.end)
        met = Call(*place, "==", (own, Constant(*place, 1)))  # A condition may be 0s and 1s.
        column = Call(*place, *(("and", (met, column)) if key == "where" else ("*", (own, column))))
    return replace(formula, keywords=tuple({**keywords, key: column}.items()))


def _keyword_use(key: str) -> Use:
    return "number" if key == "weight" else "label"


def _uses(call: Call, classes: Collection[object]) -> Iterator[Use]:
    """What the call needs each of its arguments to be."""
    if call.name in AGGREGATES:
        takes = [each.takes for each in AGGREGATES[call.name].parameters]
        labels = ("classes", "answers", "labels", "condition")
        padded = [*takes, *["numbers"] * len(call.arguments)]
        return ("label" if each in labels else "number" for each in padded)
    use: Use = "label" if call.name in ("and", "or", "not") else "number"
    if call.name in ("==", "!=", "in"):
        values = [each.value for each in call.arguments if isinstance(each, Constant)]
        spelt = (
            isinstance(it, str) or (it in classes and not isinstance(it, bool)) for it in values
        )
        use = "spelling" if any(spelt) else "label"
    first: Use = "label" if call.name == "if" else use
    return iter([first, *[use] * len(call.arguments)])


def _unknown(rows: Rows, *columns: Numbers) -> Quantity:
    """A stand-in definition, since a formula has no value or range without the table's columns."""
    return rows.sum() * math.nan
