"""The fields of every spec, and how a fault in one is explained."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, Generic, Literal, Self, TypeVar, cast

import polars as pl
from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, ErrorDetails, PydanticCustomError

from restrap.analysis.results import Result
from restrap.core.aggregates import METRICS, Metric, metric_named
from restrap.core.aggregates.definition import CONSTANTS
from restrap.errors import InputError, suggestion
from restrap.formula.metrics import formula_metric
from restrap.records import Documented, Requirement
from restrap.tables.outline import NUMBER_FORMAT, NUMERIC, Outline, code_of

ResultT = TypeVar("ResultT", bound=Result)
# A lone -99 may well be real, and a job has no way to say so.
_HIGHEST_CODE, _HIGHEST_LONE_CODE = -99, -999
_FEW_CLASSES = 20


class _MetricSchema:
    """The JSON schema of a metric's name. One with parameters has them in brackets."""

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        called = [
            name
            for name, metric in METRICS.items()
            if any(each.takes in CONSTANTS for each in metric.parameters)
        ]
        plain = {"enum": [name for name in METRICS if name not in called], "type": "string"}
        pattern = {"pattern": rf"^({'|'.join(called)})\(.+\)$", "type": "string"}
        return {"anyOf": [plain, pattern]} if called else plain


# The format tells a form which strings are column names, and which are formulas.
Column = Annotated[str, WithJsonSchema({"type": "string", "format": "column"})]
Formula = Annotated[str, WithJsonSchema({"type": "string", "format": "formula"})]
Cell = bool | int | float | str
MetricName = Annotated[str, AfterValidator(lambda text: metric_named(text).key), _MetricSchema()]
Label = Annotated[str, Field(max_length=200)]
Margins = float | Mapping[str, float] | None
"""One non-inferiority margin for all the metrics, or a margin for each."""


def margin_for(margins: Margins, metric: str) -> float | None:
    return margins.get(metric) if isinstance(margins, Mapping) else margins


def check_margins(margins: Margins, metrics: Iterable[str]) -> None:
    if isinstance(margins, Mapping) and (stray := set(margins) - set(metrics)):
        raise InputError(f"{min(stray)!r} is not among the metrics.", field="margin")


def check_requirement(require: Requirement | None, models: int) -> None:
    """A gate with nothing to judge would let everything through."""
    if require is not None and models < 2:
        raise InputError("one model makes no comparisons to judge. Add another.", field="require")


def check_score_column(outline: Outline, name: str, field: str) -> None:
    """Refuses a column that cannot hold scores. Text may, unless its numbers could be misread."""
    if code_of(outline.require(name, field=field)) in (None, NUMBER_FORMAT):
        outline.require(name, *NUMERIC, "text", field=field)
    if outline.table is not None:
        refuse_missing_code(outline.table.get_column(name), field)


def refuse_missing_code(column: pl.Series, field: str) -> None:
    """Refuses a code such as -999, which a data frame or a Parquet file may still hold."""
    if not column.dtype.is_numeric() or cast(float, column.min() or 0) > _HIGHEST_CODE:
        return
    from restrap.tables.inference import far_code

    if (code := far_code(values := column.alias(""))) is None:
        return
    if code <= (_HIGHEST_CODE if (values == code).sum() > 1 else _HIGHEST_LONE_CODE):
        raise InputError(
            f"{column.name!r} holds {code:g}, far from its other values. If that stands for no "
            "value, make it a null, or leave those rows out with `prepare.where`.",
            field=field,
        )


def refuse_misspelt_classes(name: str, classes: Sequence[object], field: str) -> None:
    """Refuses `Yes` beside `yes`. Among many classes, such as letters, case may well matter."""
    spellings: dict[str, object] = {}
    for each in classes if len(classes) <= _FEW_CLASSES else ():
        if (first := spellings.setdefault(str(each).strip().casefold(), each)) != each:
            raise InputError(
                f"{name!r} holds both {first!r:.100} and {each!r:.100}. Spell them alike or, if "
                "they are two classes, rename one.",
                field=field,
            )


def listed(columns: str | list[str] | None) -> list[str]:
    """The columns in a field that takes one name, several or none."""
    return [columns] if isinstance(columns, str) else list(columns or ())


class Options(Documented):
    """Any object that users write. An unknown field is refused, with the nearest known one."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, given: Any) -> Any:
        for name in given if isinstance(given, dict) else ():
            if name not in cls.model_fields:
                hint = suggestion(str(name), cls.model_fields)
                raise PydanticCustomError(
                    "unknown_field", "{message}", {"message": f"unknown field {name!r}. {hint}"}
                )
        return given


class MetricFormula(Options):
    """A metric of your own."""

    name: str = Field(min_length=1, max_length=200)
    """Its key in the scores."""
    formula: Formula
    """A statistic of `truth`, `prediction` and any column."""
    better: Literal["higher", "lower"]
    """Which way is better."""


MetricSpec = MetricName | MetricFormula


def metric_of(given: MetricSpec, field: str) -> Metric:
    if isinstance(given, str):
        return metric_named(given)
    higher = given.better == "higher"
    return formula_metric(given.name, given.formula, f"{field}.formula", higher=higher)


def metrics_of(given: Sequence[MetricSpec]) -> list[Metric]:
    """The metrics that a spec's `metrics` field names, without repeats."""
    found: dict[str, Metric] = {}
    for place, each in enumerate(given):
        metric = metric_of(each, f"metrics[{place}]")
        if found.setdefault(metric.key, metric) != metric:
            raise InputError(f"two metrics are named {metric.key!r}.", field=f"metrics[{place}]")
    return list(found.values())


def directions(metrics: Iterable[Metric]) -> dict[str, Literal["higher", "lower"]]:
    """Which way is better for each metric, as a result's `better` field has it."""
    return {each.key: "higher" if each.higher_is_better else "lower" for each in metrics}


class Prepare(Options):
    """Changes to the table before the analysis, made in the order of these fields."""

    order_by: Column | list[Column] | None = None
    """Sort the rows by this column, or these, ascending. Ties keep their order."""
    per: Column | list[Column] | None = None
    """Keep `lag`, `lead`, `diff` and `pct_change` within each value of this column."""
    derive: dict[str, Formula] = Field(default={}, max_length=200)
    """New columns, as `{name: row expression}`. Each may use those before it."""
    where: Formula | None = None
    """Keep the rows where this condition holds."""
    last: int | None = Field(default=None, ge=1, le=10**12)
    """Keep only the last N rows."""


class Spec(Options, Generic[ResultT]):
    """A request for one analysis of one table."""

    kind: str
    """The analysis to run."""
    dataset: str | None = Field(default=None, max_length=200)
    """The id of an uploaded dataset. Give this or `data`."""
    data: dict[str, Annotated[list[Cell | None], Field(fail_fast=True)]] | None = None
    """A small table, as `{column: [values]}`, with null for a missing value."""
    prepare: Prepare = Field(default_factory=Prepare)
    """Sorting, derived columns and filters, applied first."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """The same spec, data and seed always give the same result."""
    confidence: float = Field(default=0.95, ge=0.5, le=0.9999)
    """The level of every interval."""
    labels: dict[Label, Label] = Field(default={}, max_length=32)
    """Your own tags, to find the job by."""
    timeout_seconds: float | None = Field(default=None, gt=0, le=7 * 86_400)
    """Fail the job once it has run for this long."""
    notify: str | None = Field(default=None, max_length=2000, json_schema_extra={"format": "uri"})
    """A URL that the service calls when the job ends. Its operator must have allowed it."""

    @model_validator(mode="after")
    def _one_table(self) -> Self:
        if self.dataset is not None and self.data is not None:
            raise ValueError("give `dataset` or `data`, not both.")
        return self

    def check(self, outline: Outline) -> Self:
        """Refuse what the prepared table's outline shows to be wrong, or too much work.

        Returns the spec with the defaults that depend on the table filled in. Checking that spec
        again changes nothing. The API calls this, so it must be quick and load no heavy library.
        """
        raise NotImplementedError


def explain(error: ValidationError, given: object) -> InputError:
    """An error for the first invalid field. In a union, it is from the branch that got furthest."""
    faults = [(_path(fault, given), fault) for fault in error.errors()]
    first = faults[0][0]
    path = max((path for path, _ in faults if path[: len(first)] == first), key=len)
    here = [fault for other, fault in faults if other == path]
    telling = [fault for fault in here if not fault["type"].endswith("_type")] or here
    messages = dict.fromkeys(_message(fault) for fault in telling)
    field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return InputError(" Or: ".join(messages), field=field.removeprefix(".") or None)


def _path(fault: ErrorDetails, given: Any) -> tuple[str | int, ...]:
    """The fault's place in the user's own JSON, without the names of union branches."""
    path: list[str | int] = []
    tagged = None
    for step in fault["loc"]:
        if given is not tagged and isinstance(given, dict) and step == given.get("type"):
            tagged = given  # A union's tag, which may be one of its object's keys as well.
            continue
        with suppress(LookupError, TypeError, AttributeError):  # An estimator may be indexed too.
            given = given[step]
            path.append(step)
    return (*path, fault["loc"][-1]) if fault["type"] == "missing" else tuple(path)


def _message(fault: ErrorDetails) -> str:
    context = fault.get("ctx", {})
    match fault["type"]:
        case "missing":
            return "this field is required."
        case "union_tag_invalid":
            return _unknown_choice(context["tag"], context["expected_tags"])
        case "union_tag_not_found":
            return f"this object needs the field {context['discriminator']}."
        case "literal_error" if isinstance(fault["input"], str):
            return _unknown_choice(fault["input"], context["expected"])
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return message if message.endswith((".", "?", "…")) else f"{message}."


def _unknown_choice(given: str, expected: str) -> str:
    choices = [choice.strip("'") for choice in expected.replace(" or ", ", ").split(", ")]
    return f"{given[:100]!r} is not a choice here. {suggestion(given, choices)}"
