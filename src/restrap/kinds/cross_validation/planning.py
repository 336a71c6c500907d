"""Cuts a cross-validation into steps, and packs them into chunks."""

from collections.abc import Iterator

from restrap.analysis.chunks import spans
from restrap.kinds.cross_validation.setting import CURVE_FOLDS, HALVINGS, Setting
from restrap.kinds.cross_validation.steps import Step, Study
from restrap.kinds.cross_validation.trial import Trial

_CHUNK_SECONDS = 0.6
_SET_UP_SECONDS = 1e-3


def planned(setting: Setting, trial: Trial, *, halves: bool) -> list[list[Step]]:
    chunks: list[list[Step]] = [[]]
    filled = 0.0
    for step, seconds in _steps(setting, trial, halves):
        if chunks[-1] and filled + seconds > _CHUNK_SECONDS:
            chunks.append([])
            filled = 0.0
        chunks[-1].append(step)
        filled += seconds
    return chunks


def _steps(setting: Setting, trial: Trial, halves: bool) -> Iterator[tuple[Step, float]]:
    folds, in_time = trial.count, trial.problem.units.times is not None
    # For each study: how many items it has, and how many folds' work each item is.
    studies: dict[Study, tuple[int, int]] = {
        "train": (1, 1),
        "folds": (folds, 1),
        "halves": (HALVINGS * halves, 2 * folds),
        "permutations": (setting.spec.permutations, folds),
        "association": (int(in_time and setting.spec.permutations > 0), folds),
        "curve": (len(setting.fractions), 2 * min(folds, CURVE_FOLDS)),
    }
    for first, stop, seconds in _teams(setting, trial):
        for study, (items, weight) in studies.items():
            whole = study == "folds" and seconds * trial.stride < _CHUNK_SECONDS
            size = trial.stride if whole else 1
            each = seconds * weight * size + _set_up(study, trial) * (stop - first)
            for span in spans(items // size, each) if items else ():
                step = Step(study, first, stop, span.start * size, span.stop * size)
                yield step, each * len(span)


def _set_up(study: Study, trial: Trial) -> float:
    """Permutations that change the folds or the features cannot share a shortcut's set-up."""
    units = trial.problem.units
    apart = units.times is not None or units.strata is not None
    return _SET_UP_SECONDS if study == "permutations" and apart else 0.0


def _teams(setting: Setting, trial: Trial) -> Iterator[tuple[int, int, float]]:
    """Runs of candidates that are quick enough to share their folds, with their time per fold."""
    problem, first, total = trial.problem, 0, 0.0
    shape, tested = problem.features.shape, trial.split.cells(problem.units)
    for place, candidate in enumerate(setting.candidates):
        seconds = candidate.fold_seconds(shape, tested)
        if place > first and total + seconds > _CHUNK_SECONDS:
            yield first, place, total
            first, total = place, 0.0
        total += seconds
    yield first, len(setting.candidates), total
