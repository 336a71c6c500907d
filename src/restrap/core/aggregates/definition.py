"""Registers aggregates. A definition's name and annotations are its syntax in a formula."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar, cast, get_args

import numpy as np

from restrap.core.aggregates.quantity import UNBOUNDED, Quantity

Define = TypeVar("Define", bound=Callable[..., Any])
Reads = Literal["value", "label", "score", "probability"]


@dataclass(frozen=True)
class Parameter:
    name: str
    takes: str
    repeats: bool


@dataclass(frozen=True)
class Aggregate:
    name: str
    define: Callable[..., Quantity | dict[str, Quantity]]
    one_sided: bool = field(default=False, kw_only=True)

    @cached_property
    def parameters(self) -> list[Parameter]:
        _rows, *given = inspect.signature(self.define).parameters.values()
        return [
            Parameter(each.name, get_args(each.annotation)[1], each.kind == each.VAR_POSITIONAL)
            for each in given
        ]

    def apply(self, *arguments: object) -> Quantity | dict[str, Quantity]:
        with np.errstate(all="ignore"):
            return self.define(*arguments)

    @property
    def usage(self) -> str:
        names = ("…" if each.repeats else each.name for each in self.parameters)
        return f"{self.name}({', '.join(names)})"


@dataclass(frozen=True)
class Metric(Aggregate):
    """An aggregate of (truth, prediction)."""

    reads: Reads
    higher_is_better: bool
    bounds: tuple[float, float]
    needs_positive: bool
    """Whether, with two classes, the value depends on which is positive."""
    least_rows: int
    """The fewest rows, or rows of each class, on which its value is steady enough to be averaged
    with others. 0 for a plain mean over rows, which suits any number."""
    averages_precision: bool
    """Whether it averages precisions down a ranking, so that on few rows even a random order
    scores above a tie."""

    def apply(self, *arguments: object) -> Quantity:
        """A definition may narrow the range for the arguments at hand."""
        score = cast(Quantity, super().apply(*arguments))
        return score.having(bounds=self.bounds) if score.traits.bounds == UNBOUNDED else score


AGGREGATES: dict[str, Aggregate] = {}
METRICS: dict[str, Metric] = {}


def aggregate(define: Define) -> Define:
    name = define.__name__.rstrip("_")
    AGGREGATES[name] = Aggregate(name, define)
    return define


def discrepancy(define: Define) -> Define:
    """An aggregate of which only large values are evidence against a null hypothesis."""
    AGGREGATES[define.__name__] = Aggregate(define.__name__, define, one_sided=True)
    return define


def metric(
    reads: Reads,
    better: Literal["higher", "lower"],
    bounds: tuple[float, float] = (0.0, math.inf),
    *,
    needs_positive: bool = False,
    least_rows: int = 0,
    averages_precision: bool = False,
) -> Callable[[Define], Define]:
    def register(define: Define) -> Define:
        name = define.__name__
        traits = (bounds, needs_positive, least_rows, averages_precision)
        made = Metric(name, define, reads, better == "higher", *traits)
        AGGREGATES[name] = METRICS[name] = made
        return define

    return register
