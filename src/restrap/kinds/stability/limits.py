"""Estimates a job's work, to size its chunks and to refuse too much."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from restrap.analysis.modelling.features import shape_of
from restrap.core.models.learner import Candidate, LinearLearner
from restrap.core.models.problem import Shape
from restrap.errors import LimitError
from restrap.kinds.stability.paths import selects_by_fit, shares_path
from restrap.kinds.stability.variants import named_preparations
from restrap.tables.outline import Outline

if TYPE_CHECKING:
    from restrap.kinds.stability.spec import StabilitySpec

MAX_FITS = 500_000
MAX_HOURS = 48
MAX_VALUES = 20_000_000
MAX_SELECTIONS = 200_000_000
PROBE_ROWS = 5000
CONFIRMING_CELLS = 2_000_000


def half_shape(spec: "StabilitySpec", outline: Outline) -> Shape:
    features = spec.features or [name for name in outline.types if name != spec.target]
    return replace(shape_of(outline, features), rows=max(outline.rows // 2, 1))


def panel_seconds(panel: Sequence[Candidate], shape: Shape, *, shuffles: bool) -> float:
    """To fit candidates that share a fit, and perhaps to shuffle each feature for each."""
    first, probed = panel[0], min(shape.rows, PROBE_ROWS) * shuffles
    width = first.width(shape)
    if shares_path(first):
        fit = 5e-4 + shape.rows * width * (1e-8 + 2e-11 * min(shape.rows, width))
        return fit + len(panel) * (shuffles * 5e-4 + probed * width * 1e-8)
    fit = first.seconds(shape)
    additive = isinstance(first.learner, LinearLearner) and not first.options and first.degree == 1
    per_row = 3e-8 if additive else 1e-8 * width + 0.02 * fit / shape.rows
    return fit + probed * shape.features * per_row


def needs_shuffles(spec: "StabilitySpec", candidate: Candidate, features: int) -> bool:
    dense = spec.track == "selection" and not selects_by_fit(candidate, features)
    return dense or spec.track == "importance"


def limit_work(
    spec: "StabilitySpec", outline: Outline, candidates: Sequence[Candidate], classes: int
) -> None:
    """Assumes that screening keeps as many candidates as it may, and the slowest ones."""
    shape, variants = half_shape(spec, outline), len(named_preparations(spec.variants))
    kept = min(spec.keep or len(candidates), len(candidates))
    tables, test_draws = (
        (1 + (spec.null.repeats or 0), spec.null.resamples) if spec.null else (1, 0)
    )
    per_draw = 2 * variants * (len(spec.perturbations) if spec.perturbations else 1)
    main, tests = per_draw * spec.resamples * spec.seeds, per_draw * 2 * tables * test_draws
    panels = {shares_path(each) or place: each for place, each in enumerate(candidates)}.values()
    screens = 2 * variants * tables
    fits = screens * sum(each.fits for each in panels) + main * kept
    fits += tests * min(kept, len(panels))
    _limit(fits, MAX_FITS, "fits")
    costs = sorted(
        panel_seconds([each], shape, shuffles=needs_shuffles(spec, each, shape.features))
        for each in panels
    )
    seconds = screens * sum(costs) + (main + tests) * sum(costs[-kept:])
    _limit(round(seconds / 3600), MAX_HOURS, "hours of one core")
    most = MAX_SELECTIONS if spec.track == "selection" else MAX_VALUES
    _limit(main * kept * _targets(spec, shape, classes), most, "tracked values")
    _limit(tests * min(kept, len(panels)) * shape.features, MAX_VALUES * 2, "values for the test")


def _targets(spec: "StabilitySpec", shape: Shape, classes: int) -> int:
    lines = classes if classes > 2 else 1
    counts = {
        "coefficients": (shape.numbers + shape.indicators) * lines,
        "predictions": min(spec.points, 2 * shape.rows) * lines,
        "score": 1,
    }
    return counts.get(spec.track, shape.features)


def _limit(needed: int, most: int, what: str) -> None:
    if needed > most:
        raise LimitError(
            f"this needs about {needed:,} {what}, and the limit is {most:,}. Lower this, `keep`, "
            "`seeds` or `null.repeats`, or list fewer models, features, variants or perturbations.",
            field="resamples",
        )
