"""Registers aggregates. A definition's name and annotations are its syntax in a formula."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar, cast, get_args, get_origin

import numpy as np

from restrap.core.aggregates.quantity import UNBOUNDED, Bounds, Quantity
from restrap.core.arrays import Floats

Define = TypeVar("Define", bound=Callable[..., Any])


@dataclass(frozen=True)
class Parameter:
    name: str
    takes: str
    repeats: bool
    follows_repeats: bool


@dataclass(frozen=True)
class Allowed:
    wording: str
    holds: Callable[[float], bool]


# What a parameter takes, if it is one number and not a column.
CONSTANTS = {
    "fraction": Allowed("a number from 0 to 1", lambda value: 0 <= value <= 1),
    "share": Allowed("a number above 0 and at most 1", lambda value: 0 < value <= 1),
    "whole": Allowed("a whole number of 1 or more", lambda value: value >= 1 and value % 1 == 0),
    "constant": Allowed("a number", math.isfinite),
}
ALWAYS_POOLED = 10**18
"""As a metric's `least_rows`."""
Reads = Literal["value", "label", "score", "probability", "ranking"]


@dataclass(frozen=True)
class Aggregate:
    name: str
    define: Callable[..., Any]
    one_sided: bool = field(default=False, kw_only=True)
    """Whether only large values are evidence against a null hypothesis."""
    of_ranks: bool = field(default=False, kw_only=True)
    """Whether only the order of its numbers matters."""
    in_order: bool = field(default=False, kw_only=True)
    """Whether the order of the rows matters."""

    @cached_property
    def parameters(self) -> list[Parameter]:
        _rows, *given = inspect.signature(self.define).parameters.values()
        return [
            Parameter(
                each.name,
                get_args(each.annotation)[1],
                each.kind == each.VAR_POSITIONAL,
                each.kind == each.KEYWORD_ONLY,
            )
            for each in given
        ]

    @property
    def has_terms(self) -> bool:
        """Whether it gives several named numbers."""
        return get_origin(inspect.signature(self.define).return_annotation) is dict

    def apply(self, *arguments: object) -> Quantity | dict[str, Quantity]:
        names = [each.name for each in self.parameters if each.follows_repeats]
        count = len(arguments) - len(names)
        last = arguments[count:]
        with np.errstate(all="ignore"):
            made = self.define(*arguments[:count], **dict(zip(names, last, strict=True)))
        return cast(Quantity | dict[str, Quantity], made)

    @property
    def usage(self) -> str:
        names = ("…" if each.repeats else each.name for each in self.parameters)
        return f"{self.name}({', '.join(names)})"


@dataclass(frozen=True)
class Metric(Aggregate):
    """An aggregate of (truth, prediction), and all that other code may know of it.

    Its own parameters, such as a quantile, follow the columns in its definition.
    """

    reads: Reads
    """What a prediction is to it. A `ranking` is scored within queries, by `by_query`."""
    higher_is_better: bool
    bounds: Bounds
    needs_positive: bool = False
    """Whether, with two classes, the value depends on which is positive."""
    least_rows: int = 0
    """The fewest rows, or rows of each class, on which its value is steady enough to be averaged
    with others. 0 for a plain mean over rows, which suits any number."""
    rests_on: Literal["predictions", "squared_error", "hits", "positive_hits", "negative_hits"] = (
        "predictions"
    )
    """What fixes its value, given the truth: only the mean squared error, only which rows are
    right, or with two classes only which rows of one class are."""
    squared: bool = False
    """Whether it grows as the square of the errors."""
    relative: bool = False
    """Whether it measures errors against the truth's own spread, which takes two rows."""
    chance: float | None = None
    """Its value for random predictions, if that is the same on every table."""
    averages_precision: bool = False
    """Whether it averages precisions down a ranking, so that on few rows even a random order
    scores above a tie."""
    kinked: bool = False
    """Whether its true value may well be perfect, though noise keeps its estimate from that."""
    graded: bool = False
    """Whether a ranking gains as much as each truth says, so that none may be negative."""
    constants: tuple[float, ...] = ()
    """The values given to its parameters."""
    text: str = ""
    """How a spec wrote it, if with parameters."""
    scorer: Callable[..., Floats] | None = field(default=None, compare=False)
    """What `score_rows` calls in its place, if it reads more than the truth and the prediction."""

    def __call__(self, *arguments: object) -> Quantity:
        """The score on some `Rows`. A definition may narrow `bounds` for the columns at hand."""
        score = cast(Quantity, super().apply(*arguments, *self.constants))
        return score.having(bounds=self.bounds) if score.traits.bounds == UNBOUNDED else score

    apply = __call__

    def by_query(self, ranking: object) -> Floats:
        return cast(Floats, super().apply(ranking, *self.constants))

    @property
    def key(self) -> str:
        """Its name in a spec and in a result."""
        return self.text or self.name

    @property
    def perfect(self) -> float:
        return self.bounds[self.higher_is_better]

    @property
    def scale(self) -> Literal["binomial", "log", "linear"]:
        """Where its error least depends on its size: as a rate, a loss, or a plain number."""
        if self.reads in ("label", "score") and all(map(math.isfinite, self.bounds)):
            return "binomial"
        return "log" if math.isfinite(self.perfect) and not self.kinked else "linear"

    @property
    def poolable(self) -> bool:
        """Whether different fits' predictions may be scored together, which ranks may not."""
        return not self.of_ranks

    def needs_every_class(self, classes: int) -> bool:
        return self.of_ranks or (self.least_rows > 0 and classes == 2)


AGGREGATES: dict[str, Aggregate] = {}
METRICS: dict[str, Metric] = {}


def aggregate(define: Define, **properties: bool) -> Define:
    name = define.__name__.rstrip("_")
    AGGREGATES[name] = Aggregate(name, define, **properties)
    return define


def aggregate_with(**properties: bool) -> Callable[[Define], Define]:
    return lambda define: aggregate(define, **properties)


def metric(
    reads: Reads,
    better: Literal["higher", "lower"],
    bounds: Bounds = (0.0, math.inf),
    **properties: Any,
) -> Callable[[Callable[..., Quantity]], Metric]:
    """Registers a metric for every kind of job. `properties` are the other fields of `Metric`."""

    def register(define: Callable[..., Quantity]) -> Metric:
        name, given = define.__name__, {"of_ranks": reads == "score", **properties}
        made = Metric(name, define, reads, better == "higher", bounds, **given)
        AGGREGATES[name] = METRICS[name] = made
        return made

    return register


def ranking_metric(**properties: Any) -> Callable[[Callable[..., Floats]], Metric]:
    """Registers a score from 0 to 1 for each query. It is no aggregate of rows, so no formula's."""

    def register(define: Callable[..., Floats]) -> Metric:
        name = define.__name__.rstrip("_")
        METRICS[name] = Metric(name, define, "ranking", True, (0.0, 1.0), **properties)
        return METRICS[name]

    return register
