"""The long outputs: a row per fold and model, a row per prediction, and each fold's periods."""

from collections.abc import Callable

import numpy as np
import polars as pl

from restrap.analysis.modelling.timeline import Timeline
from restrap.analysis.validation.measuring import CrossValidator
from restrap.analysis.validation.records import FoldPeriod
from restrap.analysis.validation.scores import Measurements
from restrap.core.arrays import Ints


def folds_table(found: Measurements) -> pl.DataFrame:
    setup, tested, scores = found.setup, found.test_sizes, found.fold_scores
    if setup.pools_all:  # The folds were not scored one by one.
        scores = np.concatenate(
            [np.dstack(list(map(found.validator.score, runs))) for runs in found.kept]
        )
    models, folds = np.divmod(np.arange(len(scores) * tested.size), tested.size)
    columns = {
        "model": pl.Series([each.name for each in setup.candidates]).gather(models),
        "fold": folds,
        "repeat": _repeats(found, folds),
        "train_rows": found.train_sizes[folds],
        "test_rows": tested[folds],
        **{metric.key: scores[:, place].ravel() for place, metric in enumerate(setup.metrics)},
    }
    return pl.DataFrame(columns, nan_to_null=True)


def predictions_table(found: Measurements, original_rows: Callable[[Ints], Ints]) -> pl.DataFrame:
    """A failed fit's rows are left out. `row` counts the user's own table from 0."""
    setup, classes, frames = found.setup, found.setup.rows.target.classes, []
    shown = pl.Series(classes).gather if classes else pl.Series
    folds = np.repeat(np.arange(found.kept_sizes.size), found.kept_sizes)
    shared = {
        "row": original_rows(setup.used.places[found.tested]),
        "fold": folds,
        "repeat": _repeats(found, folds),
        "truth": shown(found.truth),
    }
    failures = np.vstack([np.hstack([run.failed for run in runs]) for runs in found.kept])
    for candidate, made, failed in zip(setup.candidates, found.predictions, failures, strict=True):
        name = pl.repeat(candidate.name, folds.size, eager=True)
        columns = {"model": name, **shared, "prediction": shown(made.values)}
        if made.probabilities is not None and candidate.learner.gives == "probabilities":
            columns |= zip((f"p_{level}" for level in classes), made.probabilities, strict=True)
        frames.append(pl.DataFrame(columns).filter(~failed[folds]))
    return pl.concat(frames, how="diagonal")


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


def _repeats(found: Measurements, folds: Ints) -> Ints:
    once = found.setup.split.tests_each_row_once
    return np.zeros_like(folds) if once else folds // found.validator.folds_per_repeat
