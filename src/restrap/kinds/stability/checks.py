"""Fills in a spec's defaults, and refuses what cannot be answered."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from restrap.analysis.modelling.dataset import check_metrics, task_of
from restrap.analysis.modelling.dependence import TargetRows, explaining, set_aside
from restrap.analysis.modelling.features import features_of
from restrap.analysis.modelling.models import candidates_of
from restrap.analysis.specs import listed
from restrap.core.aggregates.catalog import metric_named
from restrap.core.models.learner import Candidate
from restrap.errors import InputError
from restrap.kinds.stability.layout import (
    Layout,
    count_times,
    found_in,
    is_open,
    is_ordered,
    roles_of,
)
from restrap.kinds.stability.limits import limit_work
from restrap.kinds.stability.paths import with_paths
from restrap.kinds.stability.perturbations import (
    BlockPerturbation,
    BootstrapPerturbation,
    NoisePerturbation,
    Perturbation,
    ShuffledNull,
)
from restrap.tables.outline import Outline

if TYPE_CHECKING:
    from restrap.kinds.stability.spec import StabilitySpec

SpecT = TypeVar("SpecT", bound="StabilitySpec")

KEEP = 10
_DEFAULT_METRICS = {"regression": "mse", "classification": "brier", None: None}
_LINEAR = ("linear", "ridge", "lasso", "elastic_net", "logistic", "lda")


def checked(given: SpecT, outline: Outline) -> SpecT:
    for field in ("cluster", "time"):
        for name in listed(getattr(given, field)):
            outline.require(name, field=field)
            if name == given.target:
                raise InputError(f"{name!r} is the target, so it cannot be this.", field=field)
    spec = given.model_copy(update=_model_defaults(given, outline))
    spec = spec.model_copy(update=_dependence_defaults(spec, given.features, outline))
    with explaining(found_in(spec)):
        spec = spec.model_copy(update=_perturbation_defaults(spec, outline))
        layout = None if outline.table is None else Layout.of(spec, outline)
        for place, perturbation in enumerate(spec.perturbations or ()):
            _check_perturbation(spec, perturbation, outline, layout, f"perturbations[{place}]")
    if layout and is_ordered(spec):
        spec = spec.model_copy(update={"gap": layout.units.gap})
    if spec.task is not None:
        models = with_paths(spec.models, lambda _: 1.0)
        classify = spec.task == "classification"
        candidates = candidates_of(
            models, classify=classify, metrics=[metric_named(each) for each in listed(spec.metric)]
        )
        _check_track(spec, candidates)
        limit_work(spec, outline, candidates, len(layout.target.classes) if layout else 0)
    return spec


def _model_defaults(spec: "StabilitySpec", outline: Outline) -> dict[str, Any]:
    metrics, target = [metric_named(each) for each in listed(spec.metric)], spec.target
    task = task_of(
        outline, target, task=spec.task, models=spec.models, metrics=metrics, positive=spec.positive
    )
    check_metrics(metrics, task, field="metric")
    roles = roles_of(spec, outline)
    return {
        "task": task,
        "metric": spec.metric or _DEFAULT_METRICS[task],
        "features": features_of(outline, spec.prepare, target, spec.features, roles),
        "keep": KEEP if spec.keep is None and spec.threshold is None else spec.keep,
    }


def _dependence_defaults(
    spec: "StabilitySpec", named: list[str] | None, outline: Outline
) -> dict[str, Any]:
    """What the table shows of rows that the spec says nothing about."""
    table, features = outline.table, spec.features or []
    if table is None or not is_open(spec) or spec.independent is not None:
        return {}
    rows = TargetRows(table, spec.target, classes=spec.task == "classification")
    found = rows.dependence(
        spec.prepare, features, named=named or (), taken=roles_of(spec, outline)
    )
    if found is None:
        copies = Layout.of(spec, outline).copies
        return {"independent": None if copies and copies.groups is None else not copies}
    return {
        "independent": False,
        "cluster": found.group,
        "time": found.time[0] if found.time and len(found.time) == 1 else found.time,
        "gap": found.gap if spec.gap is None and found.group is None else spec.gap,
        "features": named or set_aside(table, found, features),
    }


def _perturbation_defaults(spec: "StabilitySpec", outline: Outline) -> dict[str, Any]:
    given = spec.perturbations or []
    if any(each in given[:place] for place, each in enumerate(given)):
        raise InputError("one is listed twice. Raise `resamples` instead.", field="perturbations")
    null = spec.null and _checked_null(spec, spec.null, outline)
    if given or (outline.table is None and is_open(spec)) or spec.features is None:
        # Only the rows tell whether they are in time order, and the features whether a lag is used.
        return {"null": null}
    usual = BlockPerturbation() if is_ordered(spec) else BootstrapPerturbation()
    return {"perturbations": [usual], "null": null}


def _checked_null(spec: "StabilitySpec", null: ShuffledNull, outline: Outline) -> ShuffledNull:
    moved = listed(null.shuffle) or [spec.target]
    for name in moved:
        outline.require(name, field="null.shuffle")
    if moved != [spec.target] and not set(moved) <= set(spec.features or moved) - {spec.target}:
        raise InputError("name either the target, or some of the features.", field="null.shuffle")
    if null.strata is not None:
        outline.require(null.strata, field="null.strata")
        if not is_open(spec) or spec.independent is False or null.strata in moved:
            problem = "this is for `independent` rows, and a column that is not itself shuffled."
            raise InputError(problem, field="null.strata")
    tables = 1 / (1 - spec.confidence) - 1e-6
    repeats = null.repeats or math.ceil(2 * tables) - 1
    if repeats + 1 < tables:
        raise InputError(
            f"with {repeats}, p can never be as low as {1 - spec.confidence:g}. Use at least "
            f"{math.ceil(tables) - 1}.",
            field="null.repeats",
        )
    resamples = min(null.resamples, spec.resamples)
    return null.model_copy(update={"shuffle": moved, "repeats": repeats, "resamples": resamples})


def _check_perturbation(
    spec: "StabilitySpec", given: Perturbation, outline: Outline, layout: Layout | None, field: str
) -> None:
    if isinstance(given, NoisePerturbation):
        _check_noise(spec, given, outline, f"{field}.columns")
    elif isinstance(given, BlockPerturbation) and given.block_length and layout:
        most = max((count_times(layout.units) - layout.units.gap) // 6, 1)
        if given.block_length > most:
            problem = f"this leaves too little to resample. The limit is {most}, half of the first"
            raise InputError(f"{problem} third of the series.", field=f"{field}.block_length")
    elif given.method == "residual" and spec.task == "classification":
        raise InputError("classes have no residuals. Use `parametric`.", field=field)
    elif given.method in ("residual", "parametric") and spec.cluster:
        problem = f"`{given.method}` treats rows as independent. Use `bootstrap` with clusters."
        raise InputError(problem, field=field)


def _check_noise(
    spec: "StabilitySpec", noise: NoisePerturbation, outline: Outline, field: str
) -> None:
    usable = {*(spec.features or outline.types)} - {spec.target}
    if noise.columns is None and all(outline.types[name] != "number" for name in usable):
        raise InputError("no feature is numeric, so there is nothing to add noise to.", field=field)
    for name in noise.columns or ():
        outline.require(name, "number", field=field)
        if name not in usable and (name != spec.target or spec.task == "classification"):
            raise InputError(f"{name!r} is neither a feature nor a numeric target.", field=field)


def _check_track(spec: "StabilitySpec", candidates: Sequence[Candidate]) -> None:
    if spec.track != "coefficients":
        return
    for candidate in (each for one in candidates for each in one.options or [one]):
        if candidate.type not in _LINEAR or candidate.degree > 1:
            raise InputError(
                f"{candidate.name!r} has no single coefficient per feature. Track `importance`, "
                f"or use only {', '.join(_LINEAR)}, of degree 1.",
                field="track",
            )
