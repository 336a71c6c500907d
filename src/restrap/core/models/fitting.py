"""Fits candidates to training rows, and predicts the rows held out."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from restrap.core.aggregates.definition import Metric
from restrap.core.aggregates.probabilities import brier
from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.models.fitted import FitError, Fitted, inputs_of, noting, scorable
from restrap.core.models.learner import INNER_FOLDS, PRIOR, Candidate, FoldBatch
from restrap.core.models.preparation import ColumnDesign, Preparation, inliers
from restrap.core.models.problem import Features, LearningProblem, Prediction
from restrap.core.models.scoring import (
    as_loss,
    mean_defined,
    rows_needed,
    score_rows,
    score_squared_errors,
)
from restrap.core.splits.folds import Folds, inner_split

USUAL = Preparation()


class FoldPrediction(NamedTuple):
    """One candidate's predictions for one fold."""

    prediction: Prediction
    name: str
    """The name of the candidate, or of the option that tuning chose."""
    notes: tuple[str, ...]


class Training:
    """One set of training rows. Candidates that prepare them alike share that work.

    Rows may repeat; tuning then keeps their copies together.
    """

    def __init__(self, problem: LearningProblem, rows: Ints, how: Preparation = USUAL) -> None:
        self.problem = problem.take(rows)
        if how.outliers == "drop" and (kept := inliers(self.problem.features)).any():
            self.problem = problem.take(rows[kept])
        self.preparation = how
        self._incomplete = problem.features.incomplete
        self._latest: tuple[ColumnDesign, Floats] | None = None

    def fit(self, candidate: Candidate, seed: int) -> Fitted:
        """Tunes the candidate if it has options, prepares the rows and fits. Raises `FitError`."""
        candidate, problem = self._chosen(candidate, seed), self.problem
        with noting() as notes:
            design, x = self._inputs(candidate)
            if self._one_class:
                note = "The training rows held one class, so it was predicted."
                warnings.warn(note, stacklevel=1)
                candidate = replace(candidate, learner=PRIOR)
            estimator = candidate.learner.fit(x, problem, seed)
        return Fitted(candidate, design, estimator, problem.classes, (*candidate.notes, *notes))

    def predict(
        self,
        candidates: Sequence[Candidate],
        tested: Features,
        seed: int,
        on_fit: Callable[[Fitted], None],
    ) -> Sequence[FoldPrediction | FitError]:
        """Fits candidates that share work, and predicts. If a shared fit fails, each goes alone."""
        try:
            chosen = [self._chosen(each, seed) for each in candidates]
            if chosen[0].learner.fits_together and not self._one_class:
                return self._predict_together(chosen, tested, seed)
            if len(chosen) == 1:
                fitted = self.fit(chosen[0], seed)
                made = fitted.predict(tested)
                on_fit(fitted)
                return [FoldPrediction(made, fitted.candidate.name, fitted.notes)]
        except FitError as error:
            if len(candidates) == 1:
                return [error]
        return [self.predict([each], tested, seed, on_fit)[0] for each in candidates]

    def _predict_together(
        self, candidates: list[Candidate], tested: Features, seed: int
    ) -> list[FoldPrediction]:
        learners = [each.learner for each in candidates]
        with noting() as notes:
            design, x = self._inputs(candidates[0])
            given = inputs_of(candidates[0], design, tested)
            made = learners[0].predict_together(learners, x, self.problem, given, seed)
        pairs = zip(made, candidates, strict=True)
        return [FoldPrediction(scorable(own), it.name, (*it.notes, *notes)) for own, it in pairs]

    @property
    def _one_class(self) -> bool:
        return bool(self.problem.classes and np.ptp(self.problem.target) == 0)

    def _chosen(self, candidate: Candidate, seed: int) -> Candidate:
        if self.problem.target.size == 0:
            raise FitError("No rows were left to train on.")
        return _tuned(self, candidate, seed) if candidate.options else candidate

    def _inputs(self, candidate: Candidate) -> tuple[ColumnDesign, Any]:
        """The design, and the (rows, columns) that the learner is given."""
        features, recipe = self.problem.features, candidate.recipe
        if not candidate.learner.prepared:
            design = ColumnDesign.identity(features, candidate.columns)
            return design, inputs_of(candidate, design, features)
        if self._latest is None or self._latest[0].recipe != recipe:
            self._latest = ColumnDesign.learn(
                self.problem, recipe, self.preparation, self._incomplete
            )
        return self._latest[0], self._latest[1].T


@dataclass
class FitLog:
    """What happened to one candidate's fits, with an entry for each time."""

    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)
    """The names of the options that tuning chose."""

    @classmethod
    def of(cls, *logs: "FitLog") -> "FitLog":
        return cls(
            [each for log in logs for each in log.failures],
            [each for log in logs for each in log.notes],
            [each for log in logs for each in log.choices],
        )


@dataclass(frozen=True)
class HeldOut:
    """Predictions for the test rows of some folds. The axes are (candidates, folds, rows)."""

    folds: Folds
    truth: Array
    prediction: Prediction
    failed: Bools
    logs: list[FitLog]

    def scores(self, problem: LearningProblem, metric: Metric) -> Floats:
        """A score per candidate and fold: NaN where it is undefined, or the fit failed."""
        weights = None if self.folds.real.all() else self.folds.real
        found = score_rows(problem, metric, self.truth, self.prediction, weights)
        return np.where(self.failed, np.nan, found)

    def is_too_small(self, problem: LearningProblem, needed: float) -> bool:
        """Whether any fold has fewer rows than are needed, or fewer rows of a class."""
        folds, classes = self.folds, problem.classes
        counts = folds.class_counts(problem.target, classes) if classes else folds.sizes
        return bool(counts.min() < needed)

    def first(self, count: int) -> "HeldOut":
        """The first folds' predictions, without their training rows and logs."""
        folds = Folds(self.folds.rows, self.folds.tests[:count], self.folds.sizes[:count])
        made, failed = self.prediction[:, :count], self.failed[:, :count]
        return HeldOut(folds, self.truth[:count], made, failed, [])


def cross_predict(
    problem: LearningProblem,
    candidates: Sequence[Candidate],
    folds: Folds,
    seed: int,
    preparation: Preparation = USUAL,
    targets: Array | None = None,
    on_fit: Callable[[Fitted], None] = lambda fitted: None,
) -> HeldOut:
    """Fits each candidate on each fold, and predicts its test rows. Failures are only logged.

    With (targets, rows) in place of the problem's own, there is an axis after the candidates.
    `on_fit` is shown each model that was refitted on its own.
    """
    lines = problem.target[None] if targets is None else targets
    shape = (len(candidates), len(lines), *folds.tests.shape)
    probabilities = np.zeros((*shape[:3], problem.classes, shape[3])) if problem.classes else None
    rows = None if problem.origin is None else np.broadcast_to(problem.origin[folds.tests], shape)
    made = Prediction(np.zeros(shape, lines.dtype), probabilities, rows)
    failed, logs = np.zeros(shape[:3], dtype=bool), [FitLog() for _ in candidates]

    done = np.broadcast_to(folds.sizes == 0, shape[:3]).copy()
    if preparation == USUAL and folds.train_sizes.all():
        for run, batch in _fast_batches(problem, candidates, folds):
            with np.errstate(all="ignore"):
                done[run] |= batch.learners[0].predict_folds(batch, lines, made[run])
    options = (option for each in candidates for option in each.options or [each])
    if problem.classes == 2 and any(each.learner.adds_margins for each in options):
        made = replace(made, margins=np.array(probabilities))

    runs = list(sharing_runs(candidates, lambda each: each.learner.fits_together))
    for line, fold in np.argwhere(~done.all(axis=0)):
        training = Training(problem.with_target(lines[line]), folds.train(fold), preparation)
        tested = problem.features.take(folds.test(fold))
        unserved = ([at for at in run if not done[at, line, fold]] for run in runs)
        for places in filter(None, unserved):
            found = training.predict([candidates[at] for at in places], tested, seed, on_fit)
            for place, each in zip(places, found, strict=True):
                if isinstance(each, FitError):
                    failed[place, line, fold] = True
                    logs[place].failures.append(str(each))
                else:
                    made.put((place, line, fold), each.prediction)
                    logs[place].notes += each.notes
                    logs[place].choices.append(each.name)

    truth = lines.take(folds.tests, axis=1)
    if targets is None:
        return HeldOut(folds, truth[0], made[:, 0], failed[:, 0], logs)
    return HeldOut(folds, truth, made, failed, logs)


def scores_without_predicting(
    problem: LearningProblem,
    candidates: Sequence[Candidate],
    metrics: Sequence[Metric],
    folds: Folds,
) -> Floats | None:
    """(candidates, metrics, folds), if the learners can give every fold's squared error alone."""
    fast = all(each.is_fast(problem.features.shape) for each in candidates)
    if not (fast and may_skip_predicting(candidates, metrics)):
        return None
    found = []
    for _, batch in _fast_batches(problem, candidates, folds):
        with np.errstate(all="ignore"):
            if (own := batch.learners[0].squared_errors(batch)) is None:
                return None
        found.append(own)
    errors = np.concatenate(found)
    spreads = np.sqrt(errors.mean(axis=0))  # Any like size will do, unless a metric reads them.
    if any(metric.relative for metric in metrics):
        spreads = problem.target[folds.tests].std(axis=1, where=folds.real)
    return np.stack([score_squared_errors(each, errors, spreads) for each in metrics], axis=1)


def may_skip_predicting(candidates: Sequence[Candidate], metrics: Sequence[Metric]) -> bool:
    able = all(each.learner.gives_squared_errors and not each.options for each in candidates)
    return able and all(metric.rests_on == "squared_error" for metric in metrics)


def sharing_runs(
    candidates: Sequence[Candidate], shares: Callable[[Candidate], bool]
) -> Iterator[range]:
    """The index ranges of adjacent candidates that can share work, by learner and recipe."""

    def kind(place: int) -> object:
        each = candidates[place]
        return (type(each.learner), each.recipe) if shares(each) and not each.is_tuned else place

    for _, run in groupby(range(len(candidates)), kind):
        places = list(run)
        yield range(places[0], places[-1] + 1)


def _fast_batches(
    problem: LearningProblem, candidates: Sequence[Candidate], folds: Folds
) -> Iterator[tuple[slice, FoldBatch]]:
    """Batches of adjacent candidates that share one fast route, each with its slice of them."""
    shape = problem.features.shape
    for run in sharing_runs(candidates, lambda each: each.is_fast(shape)):
        if (first := candidates[run.start]).is_fast(shape):
            learners = [candidates[place].learner for place in run]
            batch = FoldBatch(learners, *first.recipe.narrowing(problem), folds)
            yield slice(run.start, run.stop), batch


def _tuned(training: Training, candidate: Candidate, seed: int) -> Candidate:
    """The option with the best inner score; among equals, the best Brier score, or the first."""
    problem, options, metric = training.problem, candidate.options, candidate.metric
    assert metric is not None
    split = inner_split(problem.units, INNER_FOLDS)
    if split.count(problem.units) < (2 if problem.units.times is None else 1):
        raise FitError("The training rows were too few to split again for tuning.")
    folds = split.all_folds(problem.units, seed)
    inner = cross_predict(problem, options, folds, seed, training.preparation)
    losses = _inner_losses(problem, inner, metric)
    if problem.classes:  # On few rows or a rare class, counts often tie and ranks are undefined.
        tied = np.isclose(losses, losses.min(), rtol=1e-12, atol=0)
        if np.count_nonzero(tied) > 1:
            losses = np.where(tied, _inner_losses(problem, inner, brier), np.inf)
    failed = [(it, log) for it, log in zip(options, inner.logs, strict=True) if log.failures]
    why = "".join(log.failures[0] for _, log in failed[:1])
    if np.isinf(losses).all():
        raise FitError(f"Tuning found no option with a defined {metric.key}. {why}".strip())
    names = ", ".join(each.name for each, _ in failed[:5]) + ", …" * (len(failed) > 5)
    notes = (f"Tuning passed over {names}, which failed. {why}",) if failed else ()
    return replace(options[int(losses.argmin())], notes=notes)


def _inner_losses(problem: LearningProblem, inner: HeldOut, metric: Metric) -> Floats:
    scores = mean_defined(inner.scores(problem, metric))
    is_small = inner.is_too_small(problem, rows_needed(metric, problem.target, problem.units))
    is_small |= bool(metric.scorer and metric.least_rows)  # A few rows may hold most of the weight.
    if metric.poolable and (is_small or np.isnan(scores).all()):
        scores = score_rows(problem, metric, *end_to_end([inner]))
    return np.where(inner.failed.any(axis=1), np.inf, as_loss(metric, scores))


def end_to_end(runs: Sequence[HeldOut]) -> tuple[Array, Prediction]:
    """The truth and the predictions of all these folds as one long fold, without the padding."""

    def joined(arrays: list[Array]) -> Array:
        own = [_unpadded(each, run.folds) for each, run in zip(arrays, runs, strict=True)]
        return own[0] if len(own) == 1 else np.concatenate(own, axis=-1)

    given = [run.prediction for run in runs]
    probabilities = [
        it.probabilities.swapaxes(-2, -3) for it in given if it.probabilities is not None
    ]
    margins = [it.margins.swapaxes(-2, -3) for it in given if it.margins is not None]
    rows = [it.rows for it in given if it.rows is not None]
    made = Prediction(
        values=joined([each.values for each in given]),
        probabilities=joined(probabilities) if probabilities else None,
        rows=joined(rows) if rows else None,
        margins=joined(margins) if margins else None,
    )
    return joined([run.truth for run in runs]), made


def _unpadded(values: Array, folds: Folds) -> Array:
    flat = values.reshape(*values.shape[:-2], -1)
    return flat if folds.real.all() else flat.compress(folds.real.ravel(), -1)
