"""The candidates to screen: their paths of penalties, and what fitting them costs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from restrap.analysis.modelling.features import shape_of
from restrap.analysis.modelling.model_types import ElasticNetModel, LassoModel
from restrap.analysis.modelling.models import ModelSpec, candidates_of
from restrap.core.aggregates.metrics import mse
from restrap.core.models.learner import Candidate
from restrap.core.models.problem import Shape
from restrap.errors import LimitError
from restrap.kinds.stability.fields import AnyFields
from restrap.kinds.stability.variants import named_variants
from restrap.tables.outline import Outline

PENALTIES = 100
PATH_RATIO = 100  # The largest penalty over the smallest.
# An elastic net with no lasso part is never empty. As in glmnet, its path starts as for this share.
_LEAST_SHARE = 1e-3

MAX_FITS = 500_000
MAX_HOURS = 48
MAX_VALUES = 20_000_000
MAX_SELECTIONS = 200_000_000
SHUFFLED_ROWS = 5000
CONFIRMING_CELLS = 2_000_000


def with_paths(
    models: Sequence[ModelSpec], largest_penalty: Callable[[Candidate], float]
) -> list[ModelSpec]:
    """Gives each lasso or elastic net with no `alpha` a path of penalties.

    `largest_penalty` gives the λmax of a lasso on a candidate's columns.
    """
    return [_on_path(model, largest_penalty) for model in models]


def _on_path(model: ModelSpec, largest_penalty: Callable[[Candidate], float]) -> ModelSpec:
    if not isinstance(model, LassoModel | ElasticNetModel) or model.alpha is not None:
        return model
    options = candidates_of([model.model_copy(update={"tune": False})], classify=False, metrics=[])
    top = max(
        largest_penalty(each) / max(each.learner.params.get("l1_ratio", 1), _LEAST_SHARE)
        for each in options
    )
    penalties = (top or 1.0) * np.geomspace(1, 1 / PATH_RATIO, PENALTIES)
    return model.model_copy(update={"alpha": penalties.tolist()})


def in_variant(candidate: Candidate, columns: Sequence[int], *, log: bool) -> Candidate:
    """The candidate limited to these columns, if any. On logs, it is tuned by squared error."""
    if log and candidate.options:
        candidate = replace(candidate, metric=mse)
    if not columns:
        return candidate
    shared = tuple(sorted({*columns} & {*(candidate.columns or columns)}))
    options = tuple(replace(each, columns=shared) for each in candidate.options)
    return replace(candidate, columns=shared, options=options)


def shares_path(candidate: Candidate) -> tuple[object, ...] | None:
    """What lassos must have in common to be solved on one path. None for other candidates."""
    if not candidate.has_lasso_path:
        return None
    return candidate.recipe, candidate.learner.params["l1_ratio"]


def selects_by_fit(candidate: Candidate, features: int) -> bool:
    """Whether fitting can leave features out. Other models give every feature some weight."""
    if candidate.options:
        return all(selects_by_fit(option, features) for option in candidate.options)
    learner, features = candidate.learner, len(candidate.columns or range(features))
    sparse = bool(learner.params.get("l1_ratio"))
    return learner.prepared and (sparse or (candidate.select or features) < features)


def fit_seconds(together: Sequence[Candidate], shape: Shape, *, shuffles: bool) -> float:
    """The time to fit candidates jointly, and with `shuffles` to shuffle each one's features."""
    first, shuffled_rows = together[0], min(shape.rows, SHUFFLED_ROWS) * shuffles
    width = first.width(shape)
    if shares_path(first):
        fit = 5e-4 + shape.rows * width * (1e-8 + 2e-11 * min(shape.rows, width))
        return fit + len(together) * (shuffles * 5e-4 + shuffled_rows * width * 1e-8)
    fit = first.seconds(shape) * (1 if first.options else first.learner.cost.sharers)
    additive = first.learner.is_linear and not first.options and first.degree == 1
    per_row = 3e-8 if additive else 1e-8 * width + 0.02 * fit / shape.rows
    return fit + shuffled_rows * shape.features * per_row


def needs_shuffles(spec: AnyFields, candidate: Candidate, features: int) -> bool:
    """Whether what is tracked comes from shuffling each feature among held-out rows."""
    dense = spec.track == "selection" and not selects_by_fit(candidate, features)
    return dense or spec.track == "importance"


def limit_work(
    spec: AnyFields, outline: Outline, candidates: Sequence[Candidate], classes: int
) -> None:
    """Refuses too large a job. Assumes screening keeps the most, and the slowest, that it may."""
    features = spec.features or [name for name in outline.types if name != spec.target]
    shape = replace(shape_of(outline, features), rows=max(outline.rows // 2, 1))
    variants = len(named_variants(spec.variants))
    kept = min(spec.most_kept or len(candidates), len(candidates))
    tables, test_draws = 1 + spec.null_repeats, spec.null.resamples if spec.null else 0
    per_draw = 2 * variants * (len(spec.perturbations) if spec.perturbations else 1)
    main, tests = per_draw * spec.resamples * spec.seeds, per_draw * 2 * tables * test_draws
    distinct = {shares_path(each) or place: each for place, each in enumerate(candidates)}.values()
    screens = 2 * variants * tables
    fits = screens * sum(each.fits for each in distinct) + main * kept
    fits += tests * min(kept, len(distinct))
    _limit(fits, MAX_FITS, "fits")
    costs = sorted(
        fit_seconds([each], shape, shuffles=needs_shuffles(spec, each, shape.features))
        for each in distinct
    )
    seconds = screens * sum(costs) + (main + tests) * sum(costs[-kept:])
    _limit(round(seconds / 3600), MAX_HOURS, "hours of one core")
    most = MAX_SELECTIONS if spec.track == "selection" else MAX_VALUES
    _limit(main * kept * _estimand_count(spec, shape, classes), most, "tracked values")
    _limit(tests * min(kept, len(distinct)) * shape.features, MAX_VALUES * 2, "values for the test")


def _estimand_count(spec: AnyFields, shape: Shape, classes: int) -> int:
    outputs = classes if classes > 2 else 1
    counts = {
        "coefficients": (shape.numbers + shape.indicators) * outputs,
        "predictions": min(spec.points, 2 * shape.rows) * outputs,
        "score": 1,
        "statistic": 1,
    }
    return counts.get(spec.tracked, shape.features)


def _limit(needed: int, most: int, what: str) -> None:
    if needed > most:
        raise LimitError(
            f"this needs about {needed:,} {what}, and the limit is {most:,}. Lower this, `keep`, "
            "`seeds` or `null.repeats`, or list fewer models, features, variants or perturbations.",
            field="resamples",
        )
