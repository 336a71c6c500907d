"""The long outputs: a row per fold and model, and a row per prediction."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from restrap.analysis.modelling.splits import TimeSeriesSplit
from restrap.core.arrays import Floats, Ints
from restrap.core.models.fitting import HeldOut
from restrap.kinds.cross_validation.evidence import Evidence
from restrap.kinds.cross_validation.records import FoldPeriod
from restrap.kinds.cross_validation.trial import pooled


def folds_table(evidence: Evidence) -> pl.DataFrame:
    setting, (trained, tested) = evidence.setting, evidence.sizes
    scores = _own_scores(evidence) if evidence.pools_all else evidence.fold_scores
    models, folds = np.divmod(np.arange(len(scores) * tested.size), tested.size)
    columns = {
        "model": _names(evidence).gather(models),
        "fold": folds,
        "repeat": _repeats(evidence, folds),
        "train_rows": trained[folds],
        "test_rows": tested[folds],
        **{metric.key: scores[:, place].ravel() for place, metric in enumerate(setting.metrics)},
    }
    return pl.DataFrame(columns, nan_to_null=True)


def predictions_table(evidence: Evidence, original_rows: Callable[[Ints], Ints]) -> pl.DataFrame:
    """A failed fit's rows are left out. `row` counts the user's own table from 0."""
    return pl.concat(_predictions(evidence, original_rows), how="diagonal")


def periods(evidence: Evidence) -> list[FoldPeriod] | None:
    split, trial = evidence.setting.split, evidence.trial
    if not isinstance(split, TimeSeriesSplit):
        return None
    line, ends = split.timeline(evidence.setting.rows), []
    for folds in trial.batches(range(trial.count), 1):
        for fold in range(len(folds)):
            trained, tested = line.ranks[folds.train(fold)], line.ranks[folds.test(fold)]
            trained = trained if trained.size else tested[:1] * 0
            ends += [trained.min(), trained.max(), tested.min(), tested.max()]
    values, names = line.values(np.array(ends)), list(FoldPeriod.model_fields)
    return [
        FoldPeriod(**dict(zip(names, values[start:], strict=False)))
        for start in range(0, len(values), 4)
    ]


def _predictions(
    evidence: Evidence, original_rows: Callable[[Ints], Ints]
) -> Iterator[pl.DataFrame]:
    setting, names = evidence.setting, iter(enumerate(_names(evidence)))
    classes = setting.rows.target.classes
    shown = pl.Series(classes).gather if classes else pl.Series
    for runs in evidence.kept:
        (truth, made), (rows, folds) = pooled(runs), _rows_and_folds(runs)
        failed = np.hstack([run.failed for run in runs])
        shared = {
            "row": original_rows(setting.used.places[rows]),
            "fold": folds,
            "repeat": _repeats(evidence, folds),
            "truth": shown(truth),
        }
        for line, (place, name) in zip(range(len(made.values)), names, strict=False):
            columns = {**shared, "prediction": shown(made.values[line])}
            calibrated = setting.candidates[place].learner.gives == "probabilities"
            if made.probabilities is not None and calibrated:
                columns |= zip(
                    (f"p_{level}" for level in classes), made.probabilities[line], strict=True
                )
            frame = pl.DataFrame(columns).filter(~failed[line, folds])
            yield frame.insert_column(0, pl.repeat(name, frame.height, eager=True).alias("model"))


def _rows_and_folds(runs: list[HeldOut]) -> tuple[Ints, Ints]:
    sizes = np.concatenate([run.folds.sizes for run in runs])
    rows = np.concatenate([run.folds.tests[run.folds.real] for run in runs])
    return rows, np.repeat(np.arange(sizes.size), sizes)


def _own_scores(evidence: Evidence) -> Floats:
    """Pooled folds were not scored one by one."""
    problem, metrics = evidence.trial.problem, evidence.setting.metrics
    teams = [
        [np.hstack([run.scores(problem, metric) for run in runs]) for metric in metrics]
        for runs in evidence.kept
    ]
    return np.concatenate(teams, axis=1).swapaxes(0, 1)


def _names(evidence: Evidence) -> pl.Series:
    return pl.Series([candidate.name for candidate in evidence.setting.candidates])


def _repeats(evidence: Evidence, folds: Ints) -> Ints:
    once = evidence.setting.split.tests_each_row_once
    return np.zeros_like(folds) if once else folds // evidence.trial.stride
