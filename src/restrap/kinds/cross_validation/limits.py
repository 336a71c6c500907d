"""How much work a cross-validation is, and how much is too much."""

from restrap.analysis.modelling.features import shape_of
from restrap.core.models.learner import Candidate
from restrap.core.models.problem import Shape
from restrap.errors import LimitError
from restrap.kinds.cross_validation.setting import CURVE_FOLDS, HALVINGS, Setting
from restrap.tables.outline import Outline

MAX_FITS = 250_000
MAX_SHORTCUT_FITS = 500_000_000
MAX_HOURS = 200
MAX_COLUMNS = 50_000
MAX_CELLS = 500_000_000


def check_work(setting: Setting, outline: Outline, folds: int) -> None:
    spec, shape = setting.spec, shape_of(outline, setting.features)
    halves = 2 * HALVINGS * (spec.interval == "conservative_z")
    runs = folds * (1 + spec.permutations + halves) + 1
    runs += 2 * len(setting.fractions) * min(folds, CURVE_FOLDS)
    candidates = setting.candidates
    quick = [each for each in candidates if each.is_fast(shape)]
    slow = sum(_refits(each, shape) for each in candidates if not each.is_fast(shape))
    _check_fits(runs * slow, MAX_FITS, "model fits")
    _check_fits(runs * len(quick), MAX_SHORTCUT_FITS, "fits, even by shortcuts")
    _check_size(candidates, shape)
    tested = max(shape.rows // folds, 1)
    hours = runs * sum(each.fold_seconds(shape, tested) for each in candidates) / 3600
    if hours > MAX_HOURS:
        raise LimitError(
            f"This needs {runs * len(candidates):,} model fits, or roughly {hours:,.0f} hours of "
            f"computing, and the limit is {MAX_HOURS}. Use fewer rows or folds, or quicker models."
        )


def _refits(candidate: Candidate, shape: Shape) -> int:
    """Tuning by shortcuts adds no fits to speak of."""
    return 1 if all(each.is_fast(shape) for each in candidate.options) else candidate.fits


def _check_fits(fits: int, limit: int, what: str) -> None:
    if fits > limit:
        raise LimitError(
            f"This needs {fits:,} {what}, and the limit is {limit:,}. Ask for fewer folds, "
            "repeats, permutations or candidates."
        )


def _check_size(candidates: list[Candidate], shape: Shape) -> None:
    widest = max(candidates, key=lambda candidate: candidate.width(shape))
    width = widest.width(shape)
    if width > max(MAX_COLUMNS, shape.features) or width * shape.rows > MAX_CELLS:
        raise LimitError(
            f"{widest.name} would see {width:,} columns of {shape.rows:,} rows. The limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Lower `degree`, or use `select`.",
            field="models",
        )
    if len(candidates) * shape.rows > MAX_CELLS // 2:
        raise LimitError(
            f"{len(candidates):,} candidates on {shape.rows:,} rows make more than the limit of "
            f"{MAX_CELLS // 2:,} predictions. Try fewer at a time.",
            field="models",
        )
