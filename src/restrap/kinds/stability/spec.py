"""The request and result of `stability`, and the checks that fill in the request's defaults."""

import math
from collections.abc import Sequence
from typing import Any, Literal, Self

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
from restrap.analysis.modelling.timeline import refuse_doubted_dates
from restrap.analysis.results import Result
from restrap.analysis.specs import listed
from restrap.core.models.learner import Candidate
from restrap.errors import InputError
from restrap.kinds.stability.candidates import limit_work, with_paths
from restrap.kinds.stability.fields import (
    BlockPerturbation,
    BootstrapPerturbation,
    NoisePerturbation,
    Perturbation,
    ShuffledNull,
    StabilityFields,
    Track,
)
from restrap.kinds.stability.splitting import ArrangedRows, roles_of
from restrap.records import Directed, Estimate, Histogram, Interval, Number, Record
from restrap.tables.outline import Outline

KEEP = 10
_LINEAR = ("linear", "ridge", "lasso", "elastic_net", "logistic", "lda")


class SpreadSources(Record):
    """The share of the variance over all fits that each source causes. They add up to 1."""

    split: float
    """Which half was perturbed, with the models kept for it."""
    data: float
    """The draw of the perturbed data."""
    preparation: float
    """The variant."""
    model: float
    """The kept model."""
    seed: float
    """The algorithm's seed. With `seeds: 1` this is 0, and its part counts as the data's."""
    interaction: float
    """Sources acting together, as when two models react differently to one draw."""


class Breakdown(Record):
    """An estimate from only the fits of one model, variant or perturbation."""

    name: str
    """The model, variant or perturbation."""
    value: Number
    """The mean over its fits."""
    low: Number
    """The lower end of its perturbation interval."""
    high: Number
    """The upper end."""


class StabilityEstimate(Estimate):
    """What was tracked, over all the fits: its mean, standard deviation and percentiles."""

    feature: str | None
    """The feature that it is about."""
    row: int | None
    """For a prediction, the row of your table, counting from 0."""
    rank: int
    """Its place, from 1, by value; for coefficients, by size in the feature's own sd. Equal values
    follow the table's order."""
    stability: Number
    """The share of fits that select the feature, find it important, or agree with the value's
    sign. Null for predictions and scores."""
    stable: bool | None
    """Whether the interval stays on one side of 0 under every model, variant and perturbation, and
    `held_out_p_value` is at most 1 − `confidence`."""
    held_out_p_value: Number = None
    """Tests whether the effect that the best model finds in each half shows in the other. It is
    adjusted for all the estimates. Null for predictions and scores."""
    sources: SpreadSources | None
    """What causes its spread. Null if there is none."""
    by_model: list[Breakdown]
    """Under each kept model. In a large result only the top ranks have these three lists; the
    table `breakdown` has them all."""
    by_variant: list[Breakdown]
    """Under each variant, if there are several."""
    by_perturbation: list[Breakdown]
    """Under each perturbation, if there are several."""
    p_value: Number
    """With `null`: the PCS test of this feature, adjusted for all the features tested."""
    null: Breakdown | None
    """With `null`: the mean and percentiles of this estimate's value over the null tables."""


class ScreenedModel(Record):
    """A candidate, and how it fared on held-out rows."""

    name: str
    """Its name."""
    params: dict[str, Any]
    """The settings that it was given."""
    score: Number
    """Its held-out score, averaged over the halves and variants."""
    scores: list[Number]
    """The same for each half. Null where a fit failed or the metric was undefined."""
    kept: bool
    """Whether it was kept for any half."""
    kept_in: list[int]
    """The halves that it was kept for, counting from 0."""
    selects_by: Literal["fit", "shuffling"] | None
    """For `selection`: whether its fit leaves features out, or it selects those whose shuffling
    raises its held-out loss by two standard errors."""


class HalfRecord(Record):
    """One of the two splits."""

    perturbed_rows: int
    """The rows that the models were fitted to."""
    held_out_rows: int
    """The rows that they were screened and scored on."""
    baseline_score: Number
    """The held-out score of a model that ignores the features."""
    kept_score: Number
    """The mean held-out score of the kept models."""


class TriedPerturbation(Record):
    """A perturbation of the data or of its preparation, and how its fits went."""

    name: str
    """Its name in the breakdowns and tables."""
    settings: dict[str, Any]
    """What it was, with the defaults filled in."""
    fits: int
    """The fits made under it."""
    failed_fits: int
    """Those that failed, and so count in no estimate."""
    score: Number
    """The others' mean held-out score."""


class FitProblem(Record):
    """Fits of one model that failed, or warned, for one reason."""

    model: str
    """The model's name."""
    stage: Literal["screening", "perturbation", "test"]
    """When it happened."""
    failed: bool
    """Whether the fits failed. If not, they only warned."""
    reason: str
    """What went wrong."""
    count: int
    """In how many fits."""


class NullTest(Record):
    """The PCS test: whether the kept models predict better than they do on null tables."""

    statistic: Number
    """Their mean held-out score."""
    p_value: Number
    """The share of tables, the real one included, that score at least as well. In time, it is at
    least the share whose strongest feature has as much evidence."""
    textbook_p_value: Number = None
    """The share that score at least as well, with no allowance for a changing spread."""
    rejected: bool
    """Whether `p_value` is at most 1 − `confidence`."""
    significant: list[str]
    """The features whose own p-value is that small too."""
    repeats: int
    """The number of null tables."""
    null_interval: Interval
    """The percentiles of the score over the null tables."""
    histogram: Histogram
    """The score over the null tables."""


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
    """One for each feature, coefficient or row, in the table's order; or one for the score."""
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
    """Every preparation."""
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
        named = with_own_features(self, outline)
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
        if arranged and spec.is_ordered:
            spec = spec.model_copy(update={"gap": arranged.units.gap})
        if spec.task is not None:
            models = with_paths(spec.models, lambda _: 1.0)
            classify = spec.task == "classification"
            candidates = candidates_of(models, classify=classify, metrics=spec.metrics)
            _check_track(spec, candidates)
            limit_work(spec, outline, candidates, len(arranged.target.classes) if arranged else 0)
        return spec


def _model_defaults(spec: StabilitySpec, outline: Outline) -> dict[str, Any]:
    metrics, target = spec.metrics, spec.target
    task = task_of(
        outline, target, task=spec.task, models=spec.models, metrics=metrics, positive=spec.positive
    )
    check_metrics(metrics, task, field="metric")
    roles, usual = (
        roles_of(spec, outline),
        usual_metrics(spec.models, classify=task == "classification"),
    )
    return {
        "task": task,
        "metric": spec.metric or (task and usual[0].key),
        "features": features_of(outline, spec.prepare, target, spec.features, roles, spec.models),
        "keep": KEEP if spec.keep is None and spec.threshold is None else spec.keep,
    }


def _check_metric(spec: StabilitySpec, outline: Outline, arranged: ArrangedRows | None) -> None:
    check_reads(spec.metrics, outline, None)
    if arranged is None:
        return
    table = ScoredTable(outline, arranged.used.places, arranged.target)
    try_out([on_table(each, lambda: table, weighted=False) for each in spec.metrics], table)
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
    rows = TargetRows(table, spec.target, classes=spec.task == "classification")
    found = rows.dependence(
        spec.prepare, features, named=named or (), taken=roles_of(spec, outline)
    )
    if found is None:
        copies = ArrangedRows.of(spec, outline).copies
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
    elif given.method in ("residual", "parametric") and spec.cluster:
        problem = f"`{given.method}` treats rows as independent. Use `bootstrap` with clusters."
        raise InputError(problem, field=field)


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
        if candidate.type not in _LINEAR or candidate.degree > 1:
            raise InputError(
                f"{candidate.name!r} has no single coefficient per feature. Track `importance`, "
                f"or use only {', '.join(_LINEAR)}, of degree 1.",
                field="track",
            )
