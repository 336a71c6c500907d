"""The ways to prepare the features, as users write them."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import product
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, Field

from restrap.analysis.specs import Options
from restrap.core.models.preparation import Imputation, OutlierRule, Preparation, Scaling
from restrap.errors import suggestion

_USUAL = Preparation()
_Few = Field(min_length=1, max_length=10)
_VERBS = {"impute": "imputation", "scale": "scaling"}
_CHOICES = {"imputation": Imputation, "scaling": Scaling, "outliers": OutlierRule}
_OWNERS = {
    choice: name for name, kind in _CHOICES.items() for choice in get_args(kind) if choice != "none"
}


class PreparationVariant(Options):
    """A way to prepare numeric features. Lists of choices stand for every combination."""

    imputation: Imputation | Annotated[list[Imputation], _Few] = _USUAL.imputation
    """What fills a missing number. A flag marks it too. `impute` means the same."""
    scaling: Scaling | Annotated[list[Scaling], _Few] = _USUAL.scaling
    """By mean and sd, by median and IQR, to [0, 1], or not at all. `scale` means the same."""
    outliers: OutlierRule | Annotated[list[OutlierRule], _Few] = _USUAL.outliers
    """Clip to the 1st and 99th percentiles, or drop training rows three IQRs past a quartile."""

    def preparations(self) -> list[Preparation]:
        given = (getattr(self, name) for name in _CHOICES)
        lists: list[list[Any]] = [each if isinstance(each, list) else [each] for each in given]
        return [Preparation(*choices) for choices in product(*lists)]


def _as_object(given: Any) -> Any:
    if isinstance(given, str):
        if given not in _OWNERS:
            raise ValueError(f"{given[:100]!r} is not a choice here. {suggestion(given, _OWNERS)}")
        return {_OWNERS[given]: given}
    if isinstance(given, dict):
        renamed = {_VERBS.get(name, name): value for name, value in given.items()}
        if len(renamed) < len(given):
            raise ValueError("one choice is given under both of its names. Keep one.")
        return renamed
    return given


def _as_objects(given: Any) -> Any:
    several = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return [_as_object(each) for each in several] or [{}]


Variants = Annotated[
    list[PreparationVariant],
    Field(min_length=1, max_length=50),
    BeforeValidator(
        _as_objects, json_schema_input_type=list[PreparationVariant | str] | PreparationVariant
    ),
]


def named_preparations(variants: Sequence[PreparationVariant]) -> dict[str, Preparation]:
    """The distinct preparations, each named by the choices in which they differ."""
    found = list(dict.fromkeys(each for variant in variants for each in variant.preparations()))
    varied = [name for name in _CHOICES if len({getattr(each, name) for each in found}) > 1]
    return {
        ", ".join(f"{name}={asdict(each)[name]}" for name in varied or _CHOICES): each
        for each in found
    }
