"""The model types whose code is the user's: an estimator in Python, and a registered plugin."""

import sys
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from inspect import signature
from itertools import chain
from typing import Any, Literal, NoReturn

import numpy as np
from pydantic import Field, JsonValue, field_validator
from pydantic_core import PydanticOmit, to_jsonable_python

from restrap.analysis.modelling import plugins
from restrap.analysis.modelling.frames import CALLERS_STYLE, PLAIN_PANDAS, FrameStyle
from restrap.analysis.modelling.models import ModelSpec, Params
from restrap.analysis.specs import Spec
from restrap.core.aggregates.definition import Metric
from restrap.core.models.learner import Cost, Learner, Output
from restrap.core.models.outside import (
    OutsideError,
    OutsideLearner,
    guarded,
    labels_by_probabilities,
    params_of,
    reads_documents,
    seeded,
    steps_of,
    tags_of,
)
from restrap.errors import InputError, suggestion
from restrap.tables.outline import Outline

_REGISTER = (
    "Register a function that makes it, with RESTRAP_MODELS=NAME=module:factory on the server, and "
    'ask for {"type": "plugin", "plugin": "NAME"}.'
)


class _OutsideModel(ModelSpec):
    # Nothing tells what a fit will cost, so each is a chunk of its own.
    cost = Cost(0.35, 1e-7)
    rank = 10

    params: dict[str, JsonValue] = Field(default={}, max_length=200)
    """Its arguments. A list of values makes one candidate of each."""

    @abstractmethod
    def _made(self, settings: Params) -> Any:
        """The estimator with these settings, or None where it must not be loaded."""

    @property
    @abstractmethod
    def _style(self) -> FrameStyle: ...

    def _is_one_value(self, name: str, value: list[Any]) -> bool:
        return not value

    @cached_property
    def _reads_prose(self) -> bool:
        return self._first is None or any(map(reads_documents, self._parts))

    @property
    def reads_prose(self) -> bool:
        return self._reads_prose

    def named_columns(self, outline: Outline) -> Collection[str]:
        """The columns that any `ColumnTransformer` in it lists, or picks for being dates."""
        picks = [it for each in self._selectors for it in each]
        names = {it for it in picks if isinstance(it, str)}
        if any("datetime" in str(getattr(it, "dtype_include", "")) for it in picks):
            names |= {name for name, kind in outline.types.items() if kind in ("date", "datetime")}
        return names

    @property
    def last_position(self) -> int:
        """Only its first `ColumnTransformer` sees the features."""
        places = [it for each in self._selectors[:1] for pick in each for it in _positions(pick)]
        return sys.maxsize if min(places, default=0) < 0 else max(places, default=-1)

    @property
    def takes_one_text(self) -> bool:
        return self._first is not None and reads_documents(steps_of(self._first)[0])

    @property
    def unexpected_columns(self) -> Collection[str]:
        return self._style.index

    def predicts(self, classify: bool) -> bool:
        tags = tags_of(self._first)
        if kind := tags and tags.estimator_type:
            return bool(kind == ("classifier" if classify else "regressor"))
        return classify or self._first is None or not _has(self._first, "predict_proba")

    def gives_probabilities(self) -> bool:
        return self._first is None or self._are_all_probable

    def learner(self, settings: Params, classify: bool, metrics: Sequence[Metric]) -> Learner:
        estimator = self._made(settings)
        gives, margins = _output(estimator, metrics)
        only_labels = all(each.reads == "label" for each in metrics)
        optional = only_labels and gives != "labels" and not labels_by_probabilities(estimator)
        return OutsideLearner(
            estimator,
            self._style,
            quiet=isinstance(self, PluginModel),
            labels_will_do=optional,
            gives=gives,
            adds_margins=margins,
            prepared=False,
            cost=self.cost,
        )

    def choices(self) -> dict[str, list[Any]]:
        return {
            name: each if isinstance(each, list) and not self._is_one_value(name, each) else [each]
            for name, each in self.params.items()
        }

    @cached_property
    def _first(self) -> Any:
        return self._made({name: values[0] for name, values in self.choices().items()})

    @cached_property
    def _are_all_probable(self) -> bool:
        values = ({name: it} for name, each in self.choices().items() for it in each[1:])
        first = {name: each[0] for name, each in self.choices().items()}
        others = (self._made(first | changed) for changed in values)
        return all(_has(each, "predict_proba") for each in chain([self._first], others))

    @cached_property
    def _selectors(self) -> list[list[Any]]:
        """For each `ColumnTransformer` in it: the names, places and functions it picks by."""
        listed = (getattr(each, "transformers", None) for each in self._parts)
        return [
            [it for step in steps for it in np.atleast_1d(step[-1]).tolist()]
            for steps in listed
            if isinstance(steps, list)
        ]

    @cached_property
    def _parts(self) -> list[Any]:
        """The estimator, and every other inside it."""
        with self._making(quiet=False):
            inner = params_of(self._first).values()
        return [self._first, *(each for each in inner if hasattr(each, "fit"))]

    @contextmanager
    def _making(self, *, quiet: bool) -> Iterator[None]:
        try:
            with guarded(quiet=quiet), seeded(0):
                yield
        except OutsideError as error:
            problem = f"{self.name or self.stem!r} could not be made. {error!s:.500}"
            raise InputError(problem, field="models") from error


class PluginModel(_OutsideModel):
    """A model that the operator registered. `GET /v1/plugins` lists them."""

    type: Literal["plugin"] = "plugin"
    """The kind of model."""
    plugin: str = Field(min_length=1, max_length=100)
    """The name that it was registered under."""

    @property
    def stem(self) -> str:
        return self.plugin

    def check(self, field: str) -> None:
        plugins.find(self.plugin, f"{field}.plugin")
        known = self._schema["properties"]
        for name, values in self.choices().items():
            if name not in known:
                hint = suggestion(name, known) if known else "It has none."
                problem = f"{self.plugin!r} has no typed parameter {name!r:.100}. {hint}"
                raise InputError(problem, field=f"{field}.params")
            for fault in filter(None, (self._fault(name, each) for each in values)):
                raise InputError(fault, field=f"{field}.params.{name}")
        for name in self._schema.get("required", ()):
            if name not in self.params:
                raise InputError("this field is required.", field=f"{field}.params.{name}")

    def _made(self, settings: Params) -> Any:
        if (factory := self._found[1]) is None:
            return None
        with self._making(quiet=True):
            return _usable(factory(settings))

    @property
    def _style(self) -> FrameStyle:
        """The same wherever it runs, and whatever the data came as."""
        return PLAIN_PANDAS

    def _is_one_value(self, name: str, value: list[Any]) -> bool:
        return not value or (name in self._schema["properties"] and not self._fault(name, value))

    def _fault(self, name: str, value: JsonValue) -> str | None:
        from jsonschema_rs import Draft202012Validator

        own, shared = self._schema["properties"][name], {"$defs": self._schema.get("$defs", {})}
        faults = []
        for branch in own.get("anyOf", [own]):
            if not (error := next(Draft202012Validator(branch | shared).iter_errors(value), None)):
                return None
            faults.append(f"{error.message:.300}.")
        return " Or: ".join(faults)

    @property
    def _schema(self) -> dict[str, Any]:
        return self._found[0].params or {}

    @cached_property
    def _found(self) -> tuple[plugins.Plugin, plugins.Factory | None]:
        return plugins.find(self.plugin, "models")


class EstimatorModel(_OutsideModel):
    """In Python, any object that scikit-learn can clone, fit and ask to predict."""

    type: Literal["estimator"] = "estimator"
    """The kind of model."""
    estimator: Any
    """It is cloned for each fit, and never changed."""
    params: dict[str, Any] = Field(default={}, max_length=200)
    """What its `set_params` is given. A list, array or range makes one candidate of each value."""

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: object) -> NoReturn:
        raise PydanticOmit  # JSON cannot hold it.

    @field_validator("params")
    @classmethod
    def _listed(cls, params: dict[str, Any]) -> dict[str, Any]:
        ranges = {name: list(it) for name, it in params.items() if isinstance(it, range)}
        arrays = {name: it.tolist() for name, it in params.items() if hasattr(it, "tolist")}
        return params | ranges | arrays

    @field_validator("estimator")
    @classmethod
    def _is_code(cls, estimator: Any) -> Any:
        if isinstance(estimator, str | dict):
            raise ValueError(
                f"this takes a Python object, and nothing is imported by name. {_REGISTER}"
            )
        return _usable(estimator)

    @property
    def stem(self) -> str:
        return type(steps_of(self.estimator)[-1]).__name__

    def shown(self, settings: Params) -> Params:
        """The last step's own settings are shown too, and tell like estimators apart."""
        varied = {name.rpartition("__")[2] for name in settings}
        with self._making(quiet=False):
            own = _changed(steps_of(self.estimator)[-1]).items()
        fixed = {name: value for name, value in own if name not in varied}
        return dict(to_jsonable_python({**fixed, **settings}, fallback=_as_json))

    def _made(self, settings: Params) -> Any:
        from sklearn.base import clone

        if not settings:
            return self.estimator
        with self._making(quiet=False):
            return clone(self.estimator, safe=False).set_params(**settings)

    @property
    def _style(self) -> FrameStyle:
        return CALLERS_STYLE.get()


def refuse_estimators(spec: Spec[Any]) -> None:
    """For a spec that is about to be sent to a server."""
    for place, model in enumerate(dict(spec).get("models") or ()):
        if isinstance(model, EstimatorModel):
            raise InputError(
                f"{model.stem} is a Python object, and code is never sent to a server. {_REGISTER} "
                "Or run it in this process, with `restrap.run`.",
                field=f"models[{place}]",
            )


def _usable(estimator: Any) -> Any:
    if isinstance(estimator, type):
        raise OutsideError(
            f"{estimator.__name__} is a class. Give an object: {estimator.__name__}()."
        )
    kind = getattr(tags_of(estimator), "estimator_type", None)
    if not (hasattr(estimator, "fit") and _has(estimator, "predict")):
        raise OutsideError(f"A model needs `fit` and `predict`, and {estimator!r:.100} lacks one.")
    if kind not in ("classifier", "regressor", None):
        raise OutsideError(f"{estimator!r:.100} does not predict a target: its kind is {kind}.")
    return estimator


def _has(estimator: Any, method: str) -> bool:
    """Whether its last step has the method. An unfitted stack shows it only on its class."""
    last = steps_of(estimator)[-1]
    return hasattr(last if hasattr(last, "predict") else type(last), method)


def _output(estimator: Any, metrics: Sequence[Metric]) -> tuple[Output, bool]:
    """Which output to take from it for these metrics, and whether to take its margins too."""
    if estimator is None:
        return "probabilities", False
    reads, probable = {each.reads for each in metrics}, _has(estimator, "predict_proba")
    has_margins = _has(estimator, "decision_function")
    by_margin = "score" in reads and has_margins
    # The interval of a metric of labels depends on how near the rows are to another label.
    nearness = any(each.follows_label_rates for each in metrics)
    wanted = "probability" in reads or ("score" in reads and not by_margin)
    if probable and (wanted or nearness or labels_by_probabilities(estimator)):
        return "probabilities", by_margin
    return "scores" if by_margin or (nearness and has_margins) else "labels", False


def _positions(pick: Any) -> list[int]:
    if not isinstance(pick, slice):
        return [pick] if type(pick) is int else []
    last = [pick.stop - 1] if type(pick.stop) is int else []
    return [*last, *_positions(pick.start or None)]


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)


def _changed(estimator: Any) -> dict[str, Any]:
    """Its plain settings that are not its class's defaults."""
    defaults = signature(type(estimator).__init__).parameters
    params = params_of(estimator, deep=False)
    plain = ((name, each) for name, each in params.items() if isinstance(each, int | float | str))
    return {
        name: each
        for name, each in plain
        if each == each and each != getattr(defaults.get(name), "default", None)
    }
