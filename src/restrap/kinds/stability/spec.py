"""The request and result of `stability`, and the checks that fill in the request's defaults."""

import math
from collections.abc import Sequence
from typing import Any, Literal, Self, TypeVar

from restrap.analysis.modelling.dataset import check_metrics, task_of
from restrap.analysis.modelling.dependence import TargetRows, explaining, set_aside
from restrap.analysis.modelling.features import features_of, with_own_features
from restrap.analysis.modelling.metrics import (
    ScoredTable,
    check_reads,
    on_table,
    refuse_shuffling,
    try_out,
)
from restrap.analysis.modelling.models import candidates_of, usual_metrics
from restrap.analysis.modelling.splits import refuse_doubted_dates
from restrap.analysis.results import Result
from restrap.analysis.specs import listed
from restrap.core.models.learner import Candidate
from restrap.errors import InputError
from restrap.kinds.stability.candidates import limit_work, with_paths
from restrap.kinds.stability.fields import (
    AnyFields,
    BlockPerturbation,
    BootstrapPerturbation,
    ModelDrawn,
    NoisePerturbation,
    Perturbation,
    ShuffledNull,
    StabilityFields,
    Track,
)
from restrap.kinds.stability.records import (
    FitProblem,
    HalfRecord,
    NullTest,
    ScreenedModel,
    SpreadSources,
    StabilityEstimate,
    TriedPerturbation,
)
from restrap.kinds.stability.splitting import ArrangedRows, roles_of
from restrap.kinds.stability.variants import named_variants
from restrap.records import Directed
from restrap.tables.outline import Outline

SpecT = TypeVar("SpecT", bound=AnyFields)

KEEP = 10


class StabilityResult(Directed, Result):
    """What survives the perturbations.

    Its tables are `fits`, `replicates`, `breakdown`, `rows` and, up to 2 million lines, `draws`.
    """

    kind: Literal["stability"] = "stability"
    """The analysis that was run."""
    track: Track
    """What the estimates are of."""
    metric: str
    """The metric behind every score and importance."""
    estimates: list[StabilityEstimate]
    """One for each feature, coefficient or row, in the table's order; or else just one."""
    sources: SpreadSources | None
    """What causes the spread, over all the estimates. Null if there is none."""
    test: NullTest | None
    """The PCS test, if there was a `null`."""
    screened: list[ScreenedModel]
    """Every candidate, kept or dropped, in the order asked."""
    halves: list[HalfRecord]
    """The two splits."""
    perturbations: list[TriedPerturbation]
    """Every perturbation of the data."""
    variants: list[TriedPerturbation]
    """Every variant."""
    fits: int
    """The perturbed fits made."""
    failed_fits: int
    """Those that failed, and so count in no estimate."""
    problems: list[FitProblem]
    """The commonest failures and warnings of fits, at most 50. The table `fits` has each one."""


class StabilitySpec(StabilityFields[StabilityResult]):
    """Which conclusions survive other reasonable data, preparations, models and seeds."""

    kind: Literal["stability"] = "stability"
    """The analysis to run."""

    def check(self, outline: Outline) -> Self:
        for field, names in (("cluster", self.cluster), ("time", self.time)):
            for name in listed(names):
                outline.require(name, field=field)
                if name == self.target:
                    raise InputError(f"{name!r} is the target, so it cannot be this.", field=field)
        named = with_own_features(_with_feature_sets(self, outline), outline)
        spec = named.model_copy(update=_model_defaults(named, outline))
        spec = spec.model_copy(update=_dependence_defaults(spec, named.features, outline))
        spec = with_own_features(spec, outline, by_default=named.features is None)
        with explaining(spec.found_structure):
            spec = spec.model_copy(update=_perturbation_defaults(spec, outline))
            arranged = None if outline.table is None else ArrangedRows.of(spec, outline)
            for place, perturbation in enumerate(spec.perturbations or ()):
                field = f"perturbations[{place}]"
                _check_perturbation(spec, perturbation, outline, arranged, field)
        _check_metric(spec, outline, arranged)
        _check_variants(spec, arranged)
        if arranged and spec.is_ordered:
            spec = spec.model_copy(update={"gap": arranged.units.gap})
        if spec.task is not None:
            models = with_paths(spec.models, lambda _: 1.0)
            classify = spec.task == "classification"
            metrics = [*spec.metrics, *spec.statistics]
            candidates = candidates_of(models, classify=classify, metrics=metrics)
            _check_track(spec, candidates)
            limit_work(spec, outline, candidates, len(arranged.target.classes) if arranged else 0)
        return spec


def _with_feature_sets(spec: SpecT, outline: Outline) -> SpecT:
    """If every variant names its features, the job's are those that any of them names."""
    sets = [each.features for each in named_variants(spec.variants).values()]
    named = dict.fromkeys(name for each in sets for name in each or ())
    for name in named:
        outline.require(name, field="variants.features")
    if spec.target in named:
        problem = f"{spec.target!r} is the target, so it cannot be a feature."
        raise InputError(problem, field="variants.features")
    if None in sets:
        return spec
    return spec.model_copy(update={"features": [*dict.fromkeys([*(spec.features or ()), *named])]})


def _check_variants(spec: StabilitySpec, arranged: ArrangedRows | None) -> None:
    variants = named_variants(spec.variants).values()
    for features in ({*each.features} for each in variants if each.features):
        if strangers := sorted(features - {*(spec.features or features)}):
            problem = f"{strangers[0]!r} is not among the job's `features`. List it there."
            raise InputError(problem, field="variants.features")
        for place, model in enumerate(spec.models):
            if features.isdisjoint(model.features or features):
                problem = f"one set has none of the features of models[{place}]."
                raise InputError(problem, field="variants.features")
    if all(each.target == "none" for each in variants):
        return
    if spec.task == "classification":
        raise InputError("classes have no logarithm.", field="variants.target")
    if arranged and (least := arranged.target.values.min()) <= 0:
        problem = f"`log` needs a target above 0, and {spec.target!r} goes down to {least:g}."
        raise InputError(problem, field="variants.target")


def _model_defaults(spec: StabilitySpec, outline: Outline) -> dict[str, Any]:
    task = task_of(spec, outline, spec.metrics)
    check_metrics(spec.metrics, task, field="metric")
    usual = usual_metrics(spec.models, outline, spec.target, classify=task == "classification")
    return {
        "task": task,
        "metric": spec.metric or (usual[0].key if task and usual else None),
        "features": features_of(spec, outline, roles_of(spec, outline)),
        "keep": KEEP if spec.keep is None and spec.threshold is None else spec.keep,
    }


def _check_metric(spec: StabilitySpec, outline: Outline, arranged: ArrangedRows | None) -> None:
    scored = [*spec.metrics, *spec.statistics]
    check_reads(scored, outline, None)
    if arranged is None:
        return
    table = ScoredTable(outline, arranged.used.places, arranged.target)
    on_rows = [on_table(each, lambda: table, weighted=False) for each in scored]
    try_out(on_rows, table, lambda: arranged.units)
    if spec.null and spec.target in listed(spec.null.shuffle) and not spec.is_ordered:
        refuse_shuffling(spec.metrics, None, "null")


def _dependence_defaults(
    spec: StabilitySpec, named: list[str] | None, outline: Outline
) -> dict[str, Any]:
    """What the table shows of rows that the spec says nothing about."""
    table, features = outline.table, spec.features or []
    if table is None or not spec.is_unstructured or spec.independent is not None:
        return {}
    refuse_doubted_dates(outline, "time")
    rows = TargetRows(spec, table)
    found = rows.dependence(features, named=named or (), taken=roles_of(spec, outline))
    if found is None:
        copies = ArrangedRows.of(spec, outline).copies
        if copies:
            copies.refuse_mixtures()
        return {"independent": None if copies and copies.groups is None else not copies}
    return {
        "independent": False,
        "cluster": found.group,
        "time": found.time[0] if found.time and len(found.time) == 1 else found.time,
        "gap": found.gap if spec.gap is None and found.group is None else spec.gap,
        "features": named or set_aside(table, found, features),
    }


def _perturbation_defaults(spec: StabilitySpec, outline: Outline) -> dict[str, Any]:
    given = spec.perturbations or []
    if any(each in given[:place] for place, each in enumerate(given)):
        raise InputError("one is listed twice. Raise `resamples` instead.", field="perturbations")
    null = spec.null and _checked_null(spec, spec.null, outline)
    if given or (outline.table is None and spec.is_unstructured) or spec.features is None:
        # Only the rows tell whether they are in time order, and the features whether a lag is used.
        return {"null": null}
    usual = BlockPerturbation() if spec.is_ordered else BootstrapPerturbation()
    return {"perturbations": [usual], "null": null}


def _checked_null(spec: StabilitySpec, null: ShuffledNull, outline: Outline) -> ShuffledNull:
    moved = listed(null.shuffle) or [spec.target]
    for name in moved:
        outline.require(name, field="null.shuffle")
    if moved != [spec.target] and not set(moved) <= set(spec.features or moved) - {spec.target}:
        raise InputError("name either the target, or some of the features.", field="null.shuffle")
    if null.strata is not None:
        outline.require(null.strata, field="null.strata")
        if not spec.is_unstructured or spec.independent is False or null.strata in moved:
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
    spec: StabilitySpec,
    given: Perturbation,
    outline: Outline,
    arranged: ArrangedRows | None,
    field: str,
) -> None:
    if isinstance(given, NoisePerturbation):
        _check_noise(spec, given, outline, f"{field}.columns")
    elif isinstance(given, BlockPerturbation) and given.block_length and arranged:
        most = max((arranged.units.time_count - arranged.units.gap) // 6, 1)
        if given.block_length > most:
            problem = f"this leaves too little to resample. The limit is {most}, half of the first"
            raise InputError(f"{problem} third of the series.", field=f"{field}.block_length")
    elif given.method == "residual" and spec.task == "classification":
        raise InputError("classes have no residuals. Use `parametric`.", field=field)
    elif isinstance(given, ModelDrawn) and spec.cluster:
        problem = f"`{given.method}` treats rows as independent. Use `bootstrap` with clusters."
        raise InputError(problem, field=field)
    elif isinstance(given, ModelDrawn) and spec.task == "classification":
        for model in (each for each in spec.models if not each.gives_probabilities()):
            raise InputError(
                f"`{given.method}` draws classes by probability, and {model.stem!r} gives none. "
                "Use `bootstrap`, or another model.",
                field=field,
            )


def _check_noise(
    spec: StabilitySpec, noise: NoisePerturbation, outline: Outline, field: str
) -> None:
    usable = {*(spec.features or outline.types)} - {spec.target}
    if noise.columns is None and all(outline.types[name] != "number" for name in usable):
        raise InputError("no feature is numeric, so there is nothing to add noise to.", field=field)
    for name in noise.columns or ():
        outline.require(name, "number", field=field)
        if name not in usable and (name != spec.target or spec.task == "classification"):
            raise InputError(f"{name!r} is neither a feature nor a numeric target.", field=field)


def _check_track(spec: StabilitySpec, candidates: Sequence[Candidate]) -> None:
    if spec.track != "coefficients":
        return
    for candidate in (each for one in candidates for each in one.options or [one]):
        if not candidate.learner.is_linear or candidate.degree > 1:
            raise InputError(
                f"{candidate.name!r} has no single coefficient per feature. Track `importance`, "
                "or use only linear, ridge, lasso, elastic_net, logistic, lda, of degree 1.",
                field="track",
            )
