"""The shapes that every result is built from."""

import ast
import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from itertools import pairwise
from types import ModuleType
from typing import Annotated, Literal, Self, TypeVar

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from restrap.core.arrays import Floats


def _defined(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


# JSON has no NaN or infinity, so these become null. Whoever makes one adds a warning to say why.
Number = Annotated[float | None, AfterValidator(_defined)]
Verdict = Literal["better", "worse", "non_inferior", "inconclusive"]
Requirement = Literal["better", "non_inferior"]
Margin = Annotated[float, Field(ge=0)]
Segment = dict[str, bool | int | float | str | None]
T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
_MOST_NOTICES_OF_A_CODE = 20


class Documented(BaseModel):
    """A frozen model, whose JSON schema describes each field by the docstring under it.

    pydantic's `use_attribute_docstrings` parses the source of each class as it is defined, which
    takes longer than a small job. Here that waits until a schema is asked for.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def __get_pydantic_json_schema__(
        cls, core_schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        schema = handler(core_schema)
        fields = handler.resolve_ref_schema(schema)["properties"]
        for owner in (each for each in cls.__mro__ if issubclass(each, Documented)):
            described = _field_docstrings(inspect.getmodule(owner))
            for name, field in fields.items():
                if text := described.get((owner.__name__, name)):
                    field.setdefault("description", text)
        return schema


@cache
def _field_docstrings(module: ModuleType) -> dict[tuple[str, str], str]:
    """The docstring under each field in a module, by the names of the class and the field."""
    found = {}
    statements = ast.parse(inspect.getsource(module)).body
    for owner in (each for each in statements if isinstance(each, ast.ClassDef)):
        for pair in pairwise(owner.body):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[owner.name, name] = inspect.cleandoc(text)
    return found


class Record(Documented):
    """Any object in a result. Its fields hold only what JSON can."""

    model_config = ConfigDict(json_schema_serialization_defaults_required=True)


class Notice(Record):
    """Something that a reader of the result should know."""

    code: str
    """A stable name for programs to match."""
    message: str
    """What happened, and what it means for the result."""


def trimmed(notices: Iterable[Notice]) -> list[Notice]:
    """The warnings without repeats, and with no more than a screenful of any one code."""
    kept = []
    for code, alike in grouped(dict.fromkeys(notices), lambda each: each.code).items():
        kept += alike[:_MOST_NOTICES_OF_A_CODE]
        if (more := len(alike) - _MOST_NOTICES_OF_A_CODE) > 0:
            kept.append(Notice(code=code, message=f"There are {more:,} more warnings like these."))
    return kept


class Interval(Record):
    """A range for an estimate."""

    method: str
    """The method really used."""
    level: float
    """The share of such intervals that should hold the true value."""
    low: Number
    """The lower end, or null if there is none."""
    high: Number
    """The upper end, or null if there is none."""


class Estimate(Record):
    """A value, and how sure it is."""

    name: str
    """What was estimated."""
    value: Number
    """The estimate, or null if it is undefined."""
    std_error: Number
    """Its standard error."""
    interval: Interval
    """Its interval."""


class Comparison(Record):
    """One model against the baseline, on one metric."""

    model: str
    """The model's name."""
    baseline: str
    """The name of the model that it is compared with."""
    metric: str
    """The metric compared."""
    difference: Estimate
    """The model's score minus the baseline's."""
    p_value: Number
    """Two-sided, against no difference, adjusted for the number of comparisons."""
    verdict: Verdict
    """What the data show, given which way is better for the metric."""
    segment: Segment | None = None
    """The values of the `by` columns."""
    margin: float | None = None
    """The loss that counts as no loss."""


class Gate(Record):
    """Whether every comparison meets the spec's `require`."""

    require: Requirement
    """The verdict that each comparison needs, or better."""
    passed: bool
    """Whether all of them have it."""
    failures: list[Comparison]
    """Those that do not, worst first."""


class Ranked(Record):
    """A model's place on the first metric, within its segment. One with no score has none."""

    rank: int | None = None
    """1 is the best. Equal scores share a rank."""
    rank_low: int | None = None
    """The best rank that it could truly have. These intervals hold for all models at once."""
    rank_high: int | None = None
    """The worst rank that it could truly have."""
    tied_for_best: bool | None = None
    """Whether the data leave it open that this model is the best."""


class Directed(Record):
    """A result with scores, some of which may be the user's own formulas."""

    better: dict[str, Literal["higher", "lower"]] = {}
    """Which way is better, for each metric."""

    def higher(self, metric: str) -> bool | None:
        """Whether higher is better. None if a stored result does not say: then the metric does."""
        return self.better[metric] == "higher" if metric in self.better else None


class ComparedModels(Record):
    """What every comparison of models concludes."""

    tied_for_best: list[str] = []
    """The models that the data cannot rule out as the best; with `by`, in some segment."""
    gate: Gate | None = None
    """Whether the comparisons meet the spec's `require`, if it has one."""


class Histogram(Record):
    """A distribution in equal bins."""

    edges: list[float]
    """The bins' edges: one more than there are counts."""
    counts: list[int]
    """How many values fall in each bin."""

    @classmethod
    def of(cls, values: Floats, bins: int = 40) -> Self:
        values = values[np.isfinite(values)]
        if values.size == 0:
            return cls(edges=[], counts=[])
        low, high = float(values.min()), float(values.max())
        if high - low <= 1e-12 * max(abs(low), abs(high)):
            return cls(edges=[low, high], counts=[values.size])
        places = np.minimum(((values - low) / (high - low) * bins).astype(np.intp), bins - 1)
        counts = np.bincount(places, minlength=bins)
        return cls(edges=np.linspace(low, high, bins + 1).tolist(), counts=counts.tolist())


def segment_name(segment: Segment | None) -> str:
    values = {name: "(missing)" if it is None else it for name, it in (segment or {}).items()}
    return ", ".join(f"{column}={value}" for column, value in values.items())


def in_segment(name: str, segment: Segment | None) -> str:
    return f"{name} [{segment_name(segment)}]" if segment else name


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
