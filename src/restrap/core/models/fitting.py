"""Fits candidates and predicts held-out rows, by the quickest route that is exact."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.models.candidates import INNER_FOLDS, Candidate, Preparation
from restrap.core.models.pipeline import FitError, Fitted, Training
from restrap.core.models.problem import Prediction, Problem
from restrap.core.models.scoring import as_loss, mean_defined, score_folds, score_rows
from restrap.core.models.shortcuts.catalog import Shortcuts
from restrap.core.splits.folds import Folds
from restrap.core.splits.schemes import inner_split

USUAL = Preparation()


@dataclass
class Log:
    """What happened to one candidate's fits, with how many times each thing did."""

    failures: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    choices: Counter[str] = field(default_factory=Counter)
    """The names of the options that tuning chose."""

    def __iadd__(self, other: Self) -> Self:
        self.failures += other.failures
        self.notes += other.notes
        self.choices += other.choices
        return self


@dataclass(frozen=True)
class HeldOut:
    """Predictions for the test rows of some folds. The axes are candidates, folds and rows."""

    folds: Folds
    prediction: Prediction
    failed: Bools
    logs: list[Log]

    def scores(self, problem: Problem, metric: str) -> Floats:
        """A score per candidate and fold: NaN where it is undefined, or the fit failed."""
        found = score_folds(problem, metric, self.folds, self.prediction)
        return np.where(self.failed, np.nan, found)


def fit(
    problem: Problem, candidate: Candidate, rows: Ints, seed: int, preparation: Preparation = USUAL
) -> Fitted:
    """The candidate, prepared, tuned and fitted on these rows alone. Raises `FitError`.

    Rows may repeat; tuning then keeps their copies together. To predict other rows, call
    `.predict(problem.features.take(others))`.
    """
    return _fit(Training(problem, rows, preparation), candidate, seed)


def cross_predict(
    problem: Problem,
    candidates: Sequence[Candidate],
    folds: Folds,
    seed: int,
    preparation: Preparation = USUAL,
    shortcuts: Shortcuts | None = None,
) -> HeldOut:
    """What `fit` would predict for each fold's test rows. Failures are logged, not raised.

    Pass the same `shortcuts` to several calls on one problem, to share their set-up.
    """
    shape = (len(candidates), *folds.tests.shape)
    chances = np.zeros((*shape[:2], problem.classes, shape[2])) if problem.classes else None
    prediction = Prediction(np.zeros(shape, problem.target.dtype), chances)
    found = HeldOut(folds, prediction, np.zeros(shape[:2], bool), [Log() for _ in candidates])
    done = np.zeros(shape[:2], dtype=bool)
    if preparation == USUAL:
        done = (shortcuts or Shortcuts(problem)).fill(prediction, candidates, folds)
    for fold in np.flatnonzero(~done.all(axis=0)):
        training = Training(problem, folds.train(fold), preparation)
        tested = problem.features.take(folds.test(fold))
        for place in np.flatnonzero(~done[:, fold]):
            try:
                fitted = _fit(training, candidates[place], seed)
                _record(found, place, fold, fitted, fitted.predict(tested))
            except FitError as error:
                found.failed[place, fold] = True
                found.logs[place].failures[str(error)] += 1
    return found


def _record(found: HeldOut, place: int, fold: int, fitted: Fitted, made: Prediction) -> None:
    size = made.values.size
    found.prediction.values[place, fold, :size] = made.values
    if found.prediction.chances is not None:
        found.prediction.chances[place, fold, :, :size] = made.chances
    found.logs[place].notes.update(fitted.notes)
    found.logs[place].choices[fitted.candidate.name] += 1


def _fit(training: Training, candidate: Candidate, seed: int) -> Fitted:
    return training.fit(_tuned(training, candidate, seed) if candidate.options else candidate, seed)


def _tuned(training: Training, candidate: Candidate, seed: int) -> Candidate:
    """The option with the best inner score; among equals, the first."""
    problem, options = training.problem, candidate.options
    split = inner_split(problem.units, INNER_FOLDS)
    if split.count(problem.units) < (2 if problem.units.times is None else 1):
        raise FitError("The training rows were too few to split again for tuning.")
    folds = split.all_folds(problem.units, seed)
    inner = cross_predict(problem, options, folds, seed, training.preparation)
    scores = mean_defined(inner.scores(problem, candidate.metric))
    if np.isnan(scores).all():
        scores = _pooled_scores(problem, candidate.metric, inner)
    losses = np.where(inner.failed.any(axis=1), np.inf, as_loss(candidate.metric, scores))
    if np.isinf(losses).all():
        why = next((text for log in inner.logs for text in log.failures), "")
        raise FitError(f"Tuning found no option with a defined {candidate.metric}. {why}".strip())
    return options[int(losses.argmin())]


def _pooled_scores(problem: Problem, metric: str, inner: HeldOut) -> Floats:
    """For inner folds too small to score one by one."""
    real = inner.folds.real
    return score_rows(
        problem, metric, problem.target[inner.folds.tests[real]], inner.prediction.unpadded(real)
    )
