"""Turns a sparse model with no `alpha` into a path of penalties."""

from collections.abc import Callable, Sequence

import numpy as np

from restrap.analysis.modelling.model_types import ElasticNetModel, LassoModel
from restrap.analysis.modelling.models import ModelSpec, candidates_of
from restrap.core.models.learner import Candidate

PENALTIES = 100
DEPTH = 100
# An elastic net with no lasso part is never empty. As in glmnet, its path starts as for this share.
_LEAST_SHARE = 1e-3


def with_paths(
    models: Sequence[ModelSpec], largest_penalty: Callable[[Candidate], float]
) -> list[ModelSpec]:
    """`largest_penalty` gives the λmax of a lasso on a candidate's columns."""
    return [_on_path(model, largest_penalty) if _lacks_alpha(model) else model for model in models]


def _lacks_alpha(model: ModelSpec) -> bool:
    return isinstance(model, LassoModel | ElasticNetModel) and model.alpha is None


def _on_path(model: ModelSpec, largest_penalty: Callable[[Candidate], float]) -> ModelSpec:
    options = candidates_of([model.model_copy(update={"tune": False})], classify=False, metrics=[])
    top = max(
        largest_penalty(each) / max(each.learner.params.get("l1_ratio", 1), _LEAST_SHARE)
        for each in options
    )
    penalties = (top or 1.0) * np.geomspace(1, 1 / DEPTH, PENALTIES)
    return model.model_copy(update={"alpha": penalties.tolist()})


def shares_path(candidate: Candidate) -> tuple[object, ...] | None:
    """What lassos must have in common to be solved on one path. None for other candidates."""
    if candidate.type != "lasso" or candidate.options:
        return None
    return candidate.degree, candidate.select, candidate.scale


def selects_by_fit(candidate: Candidate, features: int) -> bool:
    """Whether fitting can leave features out. Other models give every feature some weight."""
    if candidate.options:
        return all(selects_by_fit(option, features) for option in candidate.options)
    settings = candidate.settings
    sparse = settings.get("l1_ratio") and settings.get("C", True)
    return bool(sparse) or candidate.type == "lasso" or (candidate.select or features) < features
