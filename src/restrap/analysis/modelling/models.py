"""What every model spec has, and how one becomes candidates."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import inf, isclose, prod
from typing import Annotated, Any, ClassVar, Literal, Protocol, Self, TypeVar

from pydantic import Field

from restrap.analysis.specs import Cell, Column, Options, Prepare
from restrap.core.aggregates.definition import Metric
from restrap.core.aggregates.metrics import accuracy, balanced_accuracy, mse
from restrap.core.aggregates.probabilities import brier
from restrap.core.models.learner import Candidate, Cost, Learner
from restrap.errors import InputError, LimitError
from restrap.tables.columns import is_lopsided
from restrap.tables.outline import Outline

MAX_CANDIDATES = 1000

T = TypeVar("T")
Several = Annotated[list[T], Field(min_length=1, max_length=MAX_CANDIDATES)]
Count = Annotated[int, Field(ge=1, le=100_000)]
Degree = Annotated[int, Field(ge=1, le=20)]
Penalty = Annotated[float, Field(ge=0, le=1e18)]
Positive = Annotated[float, Field(ge=1e-18, le=1e18)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Portion = Annotated[float, Field(gt=0, le=1)]
Rounds = Annotated[int, Field(ge=1, le=10_000)]
Few = Annotated[int, Field(ge=1, le=20)]
Branching = Annotated[int, Field(ge=2, le=100_000)]
Task = Literal["regression", "classification"]
Params = Mapping[str, Any]

_SHAPING = ("degree", "select", "scale")


class ModelSpec(Options):
    """A model to try. A list of values makes one candidate of each, or with `tune`, a search."""

    # A model type says how it is built in these class variables, and gives its parameters as
    # fields under scikit-learn's names.
    regressor: ClassVar[Learner | None] = None
    classifier: ClassVar[Learner | None] = None
    cost: ClassVar[Cost] = Cost()
    repeated: ClassVar[bool] = True
    """Whether the default split may be repeated for it. A search for directions takes too long."""
    rank: ClassVar[int]
    """Orders the model types from simple to complex, for the one-standard-error rule."""
    flexibility: ClassVar[Mapping[str, int]] = {}
    """The parameters that make it more flexible as they rise (1) or fall (-1). None is high."""
    for_classes: ClassVar[tuple[str, ...]] = ()
    """The parameters that mean nothing for a numeric target."""
    encodes_levels: ClassVar[bool] = False
    """Whether a category becomes a column for each level."""

    type: str
    """The kind of model."""
    name: str | None = Field(default=None, min_length=1, max_length=200)
    """Its name in the result. By default, the type and whatever sets it apart."""
    features: list[Column] | None = Field(default=None, min_length=1, max_length=100_000)
    """Its own columns, in place of the spec's `features`."""
    tune: bool = False
    """Choose among listed values inside each training set, by an inner cross-validation."""

    @property
    def stem(self) -> str:
        """What its candidates' names start with, if it has no name."""
        return self.type

    @property
    def reads_prose(self) -> bool:
        """Whether it can read free text as text, rather than as one category for each row."""
        return False

    def named_columns(self, outline: Outline) -> Collection[str]:
        """The columns that its own code asks for, as far as that can be seen."""
        return ()

    @property
    def last_position(self) -> int:
        """The last column that its own code picks by position, or -1 if it picks none so."""
        return -1

    @property
    def takes_one_text(self) -> bool:
        """Whether it hands all its input to a text vectorizer, which reads only one column."""
        return False

    @property
    def unexpected_columns(self) -> Collection[str]:
        """The columns that its own code would not expect, and so does not get by default."""
        return ()

    def check(self, field: str) -> None:
        """Refuses a model that cannot be had here, whatever the table."""

    def predicts(self, classify: bool) -> bool:
        return (self.classifier if classify else self.regressor) is not None

    def gives_probabilities(self) -> bool:
        return True

    def arguments(self, settings: Params, classify: bool) -> Params:
        """The estimator's arguments. An optional one that was left unset is not passed."""
        fields = type(self).model_fields
        optional = {name for name, field in fields.items() if field.default is None}
        unset = {name for name in settings.keys() & optional if settings[name] is None}
        return {name: value for name, value in settings.items() if name not in unset}

    def unusable(self, classify: bool) -> dict[str, str]:
        """The parameters given that could have no effect, each with the reason."""
        given = (name for name in self.for_classes if dict(self).get(name))
        return {} if classify else dict.fromkeys(given, misfit(classify))

    def learner(self, settings: Params, classify: bool, metrics: Sequence[Metric]) -> Learner:
        blank = self.classifier if classify else self.regressor
        assert blank is not None
        params = self.arguments(settings, classify)
        return replace(blank, params=params, cost=self.cost_of(settings))

    def cost_of(self, settings: Params) -> Cost:
        return self.cost

    def choices(self) -> dict[str, list[Any]]:
        """Every setting's values to try."""
        given = {name: value for name, value in self if name not in ModelSpec.model_fields}
        return {name: each if isinstance(each, list) else [each] for name, each in given.items()}

    def shown(self, settings: Params) -> Params:
        """The settings as the result reports them."""
        return settings

    def grid(self) -> list[Params]:
        choices = self.choices()
        return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]

    def candidate(self, settings: Params, classify: bool, metrics: Sequence[Metric]) -> Candidate:
        shaping = {name: settings[name] for name in _SHAPING if name in type(self).model_fields}
        own = {name: value for name, value in settings.items() if name not in shaping}
        varied = {name: values for name, values in self.choices().items() if len(values) > 1}
        learner = self.learner(own, classify, metrics)
        width = min(_magnitude(shaping.get("select")), len(self.features or ()) or inf)
        fitted = {**settings, **learner.params}
        flexibility = (sign * _magnitude(fitted[name]) for name, sign in self.flexibility.items())
        return Candidate(
            name=_named(self.name or self.stem, settings, varied),
            type=self.type,
            learner=learner,
            settings=self.shown(settings),
            complexity=(self.rank, shaping.get("degree", 1), width, *flexibility),
            **shaping,
        )


class PreparedModel(ModelSpec):
    """A model that is given only numbers: encoded, filled and scaled inside each training set."""

    encodes_levels = True

    degree: Degree | Several[Degree] = 1
    """Add the powers and products of the numeric features, up to this degree."""
    select: Count | Several[Count | None] | None = None
    """Keep only this many features: those most tied to the target in the training rows."""
    scale: bool | Several[bool] = True
    """Standardise the numeric features, by the training rows."""


class ModellingSpec(Protocol):
    """The fields that every spec which fits models has."""

    @property
    def prepare(self) -> Prepare: ...
    @property
    def target(self) -> str: ...
    @property
    def features(self) -> list[str] | None: ...
    @property
    def task(self) -> Task | None: ...
    @property
    def positive(self) -> Cell | None: ...
    @property
    def models(self) -> Sequence[ModelSpec] | None: ...
    def model_copy(self, *, update: Mapping[str, Any] | None = None) -> Self: ...


def as_model(given: Any) -> Any:
    """Turns a bare estimator, a (name, estimator) pair or a dict with one into a model's spec."""
    if isinstance(given, tuple) and len(given) == 2:
        given = {"name": given[0], "estimator": given[1]}
    if isinstance(given, dict):
        return {"type": "estimator", **given} if "estimator" in given else given
    return {"type": "estimator", "estimator": given} if hasattr(given, "fit") else given


def misfit(classify: bool) -> str:
    suits, taken = ("numbers", "classes") if classify else ("classes", "numbers")
    return f"this is for {suits}, and the target is taken as {taken}. Leave it out, or set `task`."


def usual_metrics(
    models: Sequence[ModelSpec], outline: Outline, target: str, *, classify: bool
) -> list[Metric] | None:
    """Metrics that all of these models can be scored by. None if that takes rows not at hand."""
    if not classify:
        return [mse]
    if all(each.gives_probabilities() for each in models):
        return [brier, accuracy]
    if outline.table is None:
        return None
    lopsided = is_lopsided(outline.table.get_column(target))
    return [balanced_accuracy, accuracy] if lopsided else [accuracy]


def candidates_of(
    models: Sequence[ModelSpec],
    *,
    classify: bool,
    metrics: Sequence[Metric],
    features: Sequence[str] | None = None,
    probable: bool = False,
) -> list[Candidate]:
    """The models' candidates in order, each with its own name. Tuning goes by the first metric.

    `features` are the job's, with every model's own among them. Only fitting needs them.
    With `probable`, the models that can give probabilities do so even if no metric reads them.
    """
    count = sum(prod(map(len, model.choices().values())) for model in models)
    if count > MAX_CANDIDATES:
        raise LimitError(
            f"these make {count:,} candidates, and the limit is {MAX_CANDIDATES:,}. List fewer "
            "values.",
            field="models",
        )
    made = [
        (model, candidate)
        for place, model in enumerate(models)
        for read in [[*metrics, brier] if probable and model.gives_probabilities() else metrics]
        for candidate in _expanded(model, classify, read, f"models[{place}]")
    ]
    named = zip(made, _told_apart(made), strict=True)
    return [_reading(candidate, model.features, features) for (model, _), candidate in named]


def _reading(
    candidate: Candidate, own: list[str] | None, features: Sequence[str] | None
) -> Candidate:
    if own is None or not features:
        return candidate
    places = {name: place for place, name in enumerate(features)}
    columns = None if own == features else tuple(places[name] for name in own)
    options = tuple(replace(each, columns=columns) for each in candidate.options)
    settings = {**candidate.settings, "features": own}
    return replace(candidate, columns=columns, options=options, settings=settings)


def _expanded(
    model: ModelSpec, classify: bool, metrics: Sequence[Metric], field: str
) -> list[Candidate]:
    if not model.predicts(classify):
        does, instead = ("numbers", "logistic") if classify else ("classes", "linear")
        raise InputError(
            f"{model.stem!r} predicts {does}, and this target is not taken as {does}. Use a model "
            f"such as {instead!r}, or set `task`.",
            field=field,
        )
    for name, reason in model.unusable(classify).items():
        raise InputError(reason, field=f"{field}.{name}")
    options = [model.candidate(settings, classify, metrics) for settings in model.grid()]
    for metric in metrics:
        for lacking in (each for each in options if not each.learner.suits(metric)):
            needed = "scores that rank the rows" if metric.reads == "score" else "probabilities"
            raise InputError(
                f"{metric.key} needs {needed}, and {lacking.name!r} gives none. Choose a metric "
                f"of labels, such as {accuracy.key}.",
                field=field,
            )
    if not model.tune:
        return options
    given = {**dict(model), **dict(model).get("params", {})}
    if not any(given[name] == values for name, values in model.choices().items()):
        raise InputError(
            "there is nothing to tune: give a parameter a list of values.", field=field
        )
    settings = {name: each if each[1:] else each[0] for name, each in model.choices().items()}
    most = max(options, key=lambda option: option.complexity)
    tuned = replace(most, settings=model.shown(settings), options=tuple(options), metric=metrics[0])
    return [replace(tuned, name=model.name or model.stem)]


def _told_apart(made: list[tuple[ModelSpec, Candidate]]) -> list[Candidate]:
    """Makes the names unique, by adding the settings that differ, or failing that a number."""
    names = [_telling_name(model, candidate, made) for model, candidate in made]
    taken: Counter[str] = Counter()
    unique = []
    for name, (_, candidate) in zip(names, made, strict=True):
        taken[name] += 1
        while taken[name] > 1:
            name = f"{name} #{taken[name]}"
            taken[name] += 1
        unique.append(replace(candidate, name=name))
    return unique


def _telling_name(
    model: ModelSpec, candidate: Candidate, made: list[tuple[ModelSpec, Candidate]]
) -> str:
    twins = [other for _, other in made if other.name == candidate.name]
    if model.name or len(twins) == 1:
        return candidate.name
    if candidate.options:
        return f"{model.stem}(tuned)"
    fixed = [twin.settings for twin in twins if not twin.options]
    rivals = {name: [each.get(name) for each in fixed] for name in candidate.settings}
    differing = {name: each for name, each in rivals.items() if len(set(map(repr, each))) > 1}
    return _named(model.stem, candidate.settings, differing)


def _named(stem: str, settings: Params, rivals: Mapping[str, list[Any]]) -> str:
    """A name such as `ridge(alpha=0.1)`. `rivals` has each shown setting's other values."""
    shown = (f"{name}={_shown(name, settings[name], values)}" for name, values in rivals.items())
    return f"{stem}({', '.join(shown)})" if rivals else stem


def _shown(name: str, value: object, rivals: list[Any]) -> str:
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, float) or name == "max_features":  # There, 1 is not 1.0.
        return str(value)
    near = (
        each for each in rivals if isinstance(each, float) and isclose(each, value, rel_tol=1e-5)
    )
    return str(value) if any(each != value for each in near) else f"{value:g}"


def _magnitude(value: float | list[int] | None) -> float:
    return inf if value is None else sum(value) if isinstance(value, list) else value
