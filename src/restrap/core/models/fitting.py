"""Fits candidates and predicts held-out rows, by the quickest route that is exact."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from restrap.core.aggregates.catalog import metric_named
from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.models.candidates import INNER_FOLDS, Candidate, Preparation
from restrap.core.models.pipeline import FitError, Fitted, Training
from restrap.core.models.problem import Prediction, Problem
from restrap.core.models.scoring import as_loss, is_poolable, mean_defined, score_rows
from restrap.core.models.shortcuts.catalog import Shortcuts
from restrap.core.splits.folds import Folds
from restrap.core.splits.schemes import inner_split

USUAL = Preparation()


@dataclass
class Log:
    """What happened to one candidate's fits, with an entry for each time."""

    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)
    """The names of the options that tuning chose."""

    @classmethod
    def of(cls, *logs: "Log") -> "Log":
        return cls(
            [each for log in logs for each in log.failures],
            [each for log in logs for each in log.notes],
            [each for log in logs for each in log.choices],
        )


@dataclass(frozen=True)
class HeldOut:
    """Predictions for the test rows of some folds. The axes are candidates, folds and rows."""

    folds: Folds
    truth: Array
    prediction: Prediction
    failed: Bools
    logs: list[Log]

    def scores(self, problem: Problem, metric: str) -> Floats:
        """A score per candidate and fold: NaN where it is undefined, or the fit failed."""
        weights = None if self.folds.real.all() else self.folds.real
        found = score_rows(problem, metric, self.truth, self.prediction, weights)
        return np.where(self.failed, np.nan, found)

    def is_too_small(self, problem: Problem, metric: str) -> bool:
        """Whether any fold has fewer rows, or rows of a class, than the metric is averaged over."""
        counts = self.folds.sizes
        if problem.classes:
            width, real = problem.classes, self.folds.real
            cells = np.nonzero(real)[0] * width + self.truth[real]
            counts = np.bincount(cells, minlength=counts.size * width)
        return bool(counts.min() < metric_named(metric).least_rows)

    def first(self, count: int) -> "HeldOut":
        """The first folds' predictions, without their training rows and logs."""
        folds = Folds(self.folds.rows, self.folds.tests[:count], self.folds.sizes[:count])
        return HeldOut(
            folds, self.truth[:count], self.prediction[:, :count], self.failed[:, :count], []
        )

    def pooled(self) -> tuple[Array, Prediction]:
        """The truth and the predictions of all the folds, end to end."""
        real, truth = self.folds.real, self.truth.reshape(*self.truth.shape[:-2], -1)
        return truth.compress(real.ravel(), axis=-1), self.prediction.unpadded(real)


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
    targets = problem.target[None]
    each = cross_predict_each(problem, targets, candidates, folds, seed, preparation, shortcuts)
    return HeldOut(folds, each.truth[0], each.prediction[:, 0], each.failed[:, 0], each.logs)


def cross_predict_each(
    problem: Problem,
    targets: Array,
    candidates: Sequence[Candidate],
    folds: Folds,
    seed: int,
    preparation: Preparation = USUAL,
    shortcuts: Shortcuts | None = None,
) -> HeldOut:
    """`cross_predict` for each line of `targets`, which adds an axis after the candidates."""
    shape = (len(candidates), len(targets), *folds.tests.shape)
    probabilities = np.zeros((*shape[:3], problem.classes, shape[3])) if problem.classes else None
    prediction = Prediction(np.zeros(shape, targets.dtype), probabilities)
    truth, logs = targets.take(folds.tests, axis=1), [Log() for _ in candidates]
    found = HeldOut(folds, truth, prediction, np.zeros(shape[:3], dtype=bool), logs)
    done = np.broadcast_to(folds.sizes == 0, shape[:3]).copy()
    if preparation == USUAL:
        (shortcuts or Shortcuts(problem)).fill(prediction, done, candidates, targets, folds)
    for line, fold in np.argwhere(~done.all(axis=0)):
        training = Training(problem.with_target(targets[line]), folds.train(fold), preparation)
        tested = problem.features.take(folds.test(fold))
        for place in np.flatnonzero(~done[:, line, fold]).tolist():
            try:
                fitted = _fit(training, candidates[place], seed)
                prediction.put((place, line, fold), fitted.predict(tested))
                logs[place].notes += fitted.notes
                logs[place].choices.append(fitted.candidate.name)
            except FitError as error:
                found.failed[place, line, fold] = True
                logs[place].failures.append(str(error))
    return found


def _fit(training: Training, candidate: Candidate, seed: int) -> Fitted:
    if training.problem.target.size == 0:
        raise FitError("No rows were left to train on.")
    return training.fit(_tuned(training, candidate, seed) if candidate.options else candidate, seed)


def _tuned(training: Training, candidate: Candidate, seed: int) -> Candidate:
    """The option with the best inner score; among equals, the best Brier score, or the first."""
    problem, options = training.problem, candidate.options
    split = inner_split(problem.units, INNER_FOLDS)
    if split.count(problem.units) < (2 if problem.units.times is None else 1):
        raise FitError("The training rows were too few to split again for tuning.")
    folds = split.all_folds(problem.units, seed)
    inner = cross_predict(problem, options, folds, seed, training.preparation)
    losses = _inner_losses(problem, inner, candidate.metric)
    if problem.classes:  # On few rows or a rare class, counts often tie and ranks are undefined.
        tied = np.isclose(losses, losses.min(), rtol=1e-12, atol=0)
        if np.count_nonzero(tied) > 1:
            losses = np.where(tied, _inner_losses(problem, inner, "brier"), np.inf)
    if np.isinf(losses).all():
        why = next((text for log in inner.logs for text in log.failures), "")
        raise FitError(f"Tuning found no option with a defined {candidate.metric}. {why}".strip())
    return options[int(losses.argmin())]


def _inner_losses(problem: Problem, inner: HeldOut, metric: str) -> Floats:
    scores = mean_defined(inner.scores(problem, metric))
    if is_poolable(metric) and (np.isnan(scores).all() or inner.is_too_small(problem, metric)):
        scores = score_rows(problem, metric, *inner.pooled())
    return np.where(inner.failed.any(axis=1), np.inf, as_loss(metric, scores))
