"""How a statistic or a metric is defined.

A definition is a function of `Rows` and some columns, which returns a `Quantity`. Its name is its
name in a formula, and its annotations say what each argument must be. A decorator registers it.
"""

import inspect
import math
import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar, cast, get_args, get_origin

import numpy as np

from restrap.core.aggregates.leaves import Groups
from restrap.core.aggregates.quantity import UNBOUNDED, Bounds, Quantity
from restrap.core.arrays import Array, Bools, Floats
from restrap.errors import suggestion

Define = TypeVar("Define", bound=Callable[..., Any])

_NUMBER = r"\s*-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\s*"
_WITH_PARAMETERS = re.compile(rf"(\w+)\(({_NUMBER}(?:,{_NUMBER})*)\)")

Numbers = Annotated[Floats, "numbers"]
Probabilities = Annotated[Floats, "probabilities"]
Condition = Annotated[Bools, "condition"]
Counted = Annotated[Bools, "counted"]  # A condition; of anything else, that it has a value.
Fraction = Annotated[float, "fraction"]
Share = Annotated[float, "share"]  # A fraction above 0.
Whole = Annotated[float, "whole"]
Constant = Annotated[float, "constant"]


Labels = Annotated[Groups, "labels"]
Classes = Annotated[Groups, "classes"]  # Labels that share their codes with the call's others.
Answers = Annotated[Groups, "answers"]  # Classes that are only matched, so they may be any number.


@dataclass(frozen=True)
class Predictor:
    """Numbers, with one name; or the codes of text, with a name for each level after the first."""

    names: list[str]
    values: Array

    @property
    def is_text(self) -> bool:
        return bool(self.values.dtype != float)

    @property
    def columns(self) -> list[Floats]:
        """The numbers, or an indicator for each name."""
        codes = range(1, len(self.names) + 1)
        return [1.0 * (self.values == code) for code in codes] if self.is_text else [self.values]


Predictors = Annotated[Predictor, "predictors"]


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
"""The `least_rows` of a metric that is never averaged over folds."""
Reads = Literal["value", "label", "score", "probability", "ranking"]


@dataclass(frozen=True)
class Aggregate:
    """A function of many rows that a formula can call, such as `mean`."""

    name: str
    define: Callable[..., Any]
    _: KW_ONLY
    omnibus: Literal["means", "frequencies", "distributions"] | None = None
    """For a test statistic of which only large values count: what it compares between groups."""
    studentizes: str | None = None
    """For a two-sample t statistic of (x, condition): the aggregate whose difference it scales."""
    has_residuals: bool = False
    """Whether it is a least-squares fit, whose residuals can be resampled."""
    sign_flips: bool = False
    """Whether the wild bootstrap may flip the signs of its influence values."""
    of_ranks: bool = False
    """Whether only the order of its numbers matters."""
    in_order: bool = False
    """Whether the order of the rows matters."""
    is_total: bool = False
    """Whether it adds up its rows, and so has a value when there are none."""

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
    """The kind of prediction that it needs. A `ranking` is scored within queries, by `by_query`."""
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
    """Whether it folds at its perfect value, so that noise biases its estimate away from that."""
    graded: bool = False
    """Whether a ranking metric reads the truth as a graded gain, which must not be negative."""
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
    def sign(self) -> int:
        """Times a change in the score, it gives the gain."""
        return 1 if self.higher_is_better else -1

    @property
    def perfect(self) -> float:
        return self.bounds[self.higher_is_better]

    @property
    def scale(self) -> Literal["binomial", "log", "linear"]:
        """The scale that stabilises its variance, on which its interval is built."""
        if self.reads in ("label", "score") and all(map(math.isfinite, self.bounds)):
            return "binomial"
        return "log" if math.isfinite(self.perfect) and not self.kinked else "linear"

    @property
    def poolable(self) -> bool:
        """Whether different fits' predictions may be scored together, which ranks may not."""
        return not self.of_ranks

    @property
    def always_pooled(self) -> bool:
        """Whether no fold is large enough to be scored alone, as for a formula with a quantile."""
        return self.least_rows == ALWAYS_POOLED

    @property
    def follows_label_rates(self) -> bool:
        """Whether it moves with how often each class is predicted, which varies by fit.

        Accuracy hardly does, since a row that is a toss-up is as often right either way.
        """
        return self.reads == "label" and (self.rests_on != "hits" or self.least_rows > 0)

    def needs_every_class(self, classes: int) -> bool:
        return self.of_ranks or (self.least_rows > 0 and classes == 2)


AGGREGATES: dict[str, Aggregate] = {}
METRICS: dict[str, Metric] = {}


def aggregate(**properties: Any) -> Callable[[Define], Define]:
    def register(define: Define) -> Define:
        name = define.__name__.rstrip("_")
        AGGREGATES[name] = Aggregate(name, define, **properties)
        return define

    return register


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


def metric_named(text: str) -> Metric:
    """The metric that a spec names, with any parameters in brackets. Raises `ValueError`."""
    called = _WITH_PARAMETERS.fullmatch(text)
    name, values = (called[1], called[2].split(",")) if called else (text, [])
    if name not in METRICS and "(" in name:
        raise ValueError(
            f"{text[:100]!r} is not a metric with numbers in brackets, as `pinball(0.9)` is. Write "
            'a formula as {"name": …, "formula": …, "better": …}.'
        )
    if name not in METRICS:
        raise ValueError(f"{text[:100]!r} is not a choice here. {suggestion(name, METRICS)}")
    metric, constants = METRICS[name], tuple(map(float, values))
    wanted = [each for each in metric.parameters if each.takes in CONSTANTS]
    if len(constants) != len(wanted):
        names = ", ".join(each.name for each in wanted)
        raise ValueError(f"write `{name}({names})`." if wanted else f"write just `{name}`.")
    for parameter, value in zip(wanted, constants, strict=True):
        if not (allowed := CONSTANTS[parameter.takes]).holds(value):
            raise ValueError(f"`{parameter.name}` of `{name}` is {allowed.wording}.")
    return replace(metric, constants=constants, text=text) if constants else metric
