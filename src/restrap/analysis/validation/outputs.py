"""The long outputs: a row per fold and model, a row per prediction, and each fold's periods."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from restrap.analysis.modelling.timeline import Timeline
from restrap.analysis.validation.measuring import CrossValidator
from restrap.analysis.validation.records import FoldPeriod
from restrap.analysis.validation.scores import Measurements
from restrap.core.arrays import Ints
from restrap.core.models.fitting import HeldOut, end_to_end


def folds_table(found: Measurements) -> pl.DataFrame:
    setup, trained, tested, scores = (
        found.setup,
        found.train_sizes,
        found.test_sizes,
        found.fold_scores,
    )
    if setup.pools_all:  # The folds were not scored one by one.
        scores = np.concatenate(
            [np.dstack(list(map(found.validator.score, runs))) for runs in found.kept]
        )
    models, folds = np.divmod(np.arange(len(scores) * tested.size), tested.size)
    columns = {
        "model": _names(found).gather(models),
        "fold": folds,
        "repeat": _repeats(found, folds),
        "train_rows": trained[folds],
        "test_rows": tested[folds],
        **{metric.key: scores[:, place].ravel() for place, metric in enumerate(setup.metrics)},
    }
    return pl.DataFrame(columns, nan_to_null=True)


def predictions_table(found: Measurements, original_rows: Callable[[Ints], Ints]) -> pl.DataFrame:
    """A failed fit's rows are left out. `row` counts the user's own table from 0."""
    return pl.concat(_predictions(found, original_rows), how="diagonal")


def periods(validator: CrossValidator, line: Timeline) -> list[FoldPeriod]:
    ends = []
    for folds in validator.batches(range(validator.fold_count), 1):
        for fold in range(len(folds)):
            trained, tested = line.ranks[folds.train(fold)], line.ranks[folds.test(fold)]
            trained = trained if trained.size else tested[:1] * 0
            ends += [trained.min(), trained.max(), tested.min(), tested.max()]
    times = line.values(np.array(ends))
    return [
        FoldPeriod(train_start=first, train_end=last, test_start=start, test_end=end)
        for first, last, start, end in (times[at : at + 4] for at in range(0, len(times), 4))
    ]


def _predictions(
    found: Measurements, original_rows: Callable[[Ints], Ints]
) -> Iterator[pl.DataFrame]:
    setup, names = found.setup, iter(enumerate(_names(found)))
    classes = setup.rows.target.classes
    shown = pl.Series(classes).gather if classes else pl.Series
    for runs in found.kept:
        (truth, made), (rows, folds) = end_to_end(runs), _rows_and_folds(runs)
        failed = np.hstack([run.failed for run in runs])
        shared = {
            "row": original_rows(setup.used.places[rows]),
            "fold": folds,
            "repeat": _repeats(found, folds),
            "truth": shown(truth),
        }
        for line, (place, name) in zip(range(len(made.values)), names, strict=False):
            columns = {**shared, "prediction": shown(made.values[line])}
            calibrated = setup.candidates[place].learner.gives == "probabilities"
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


def _names(found: Measurements) -> pl.Series:
    return pl.Series([candidate.name for candidate in found.setup.candidates])


def _repeats(found: Measurements, folds: Ints) -> Ints:
    once = found.setup.split.tests_each_row_once
    return np.zeros_like(folds) if once else folds // found.validator.folds_per_repeat
