"""How much a fitted model relies on each feature, seen by shuffling it among held-out rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from restrap.core.aggregates.definition import Metric
from restrap.core.aggregates.metrics import mse
from restrap.core.aggregates.probabilities import brier
from restrap.core.arrays import Array, Floats, Ints
from restrap.core.models.estimators import softmax
from restrap.core.models.fitted import Fitted
from restrap.core.models.problem import LearningProblem, Prediction
from restrap.core.models.scoring import score_rows
from restrap.core.stability.joint_fits import source_features

_BATCH_CELLS = 1_000_000
# A change in the loss this much smaller than the loss is rounding error.
_ROUNDING = 1e-12
_EFFECT_SHUFFLES = 4


@dataclass(frozen=True)
class HeldOutShuffle:
    """Held-out rows, and the shuffle that is applied to one feature at a time."""

    problem: LearningProblem
    order: Ints
    units: Ints
    """Each row's cluster, or stretch of time. Rows that share one are not independent."""
    truth: Array
    """What metrics score against: the target in its own units, whatever scale `problem` has."""
    shared_features: Sequence[int] = ()
    """Measures of a time or a place, such as the year's growth in a panel of firms."""

    @cached_property
    def series(self) -> Ints | None:
        """The rows in time order, if each has a time of its own."""
        times = self.problem.units.times
        return None if times is None or np.unique(times).size < times.size else times.argsort()

    @cached_property
    def shared(self) -> list[Ints]:
        """The groups of rows that share a value of each of the `shared_features`."""
        columns = self.problem.features.columns
        return [np.unique_inverse(columns[at]).inverse_indices for at in self.shared_features]

    @cached_property
    def by_unit(self) -> tuple[Ints, Ints]:
        """The rows sorted by unit, and where each unit starts."""
        rows = np.argsort(self.units, kind="stable")
        return rows, np.unique(self.units[rows], return_index=True)[1]

    @cached_property
    def least_p_value(self) -> float:
        """The chance of any one arrangement of these targets. A few classes may match by luck."""
        counts = np.unique_counts(self.problem.target).counts
        arrangements = gammaln(counts.sum() + 1) - gammaln(counts + 1).sum()
        return float(np.clip(np.exp(-arrangements), 1e-300, 0.5))


class Reliance:
    """Model reliance: what becomes of one model's predictions when each feature is shuffled."""

    def __init__(self, fitted: Fitted, shuffle: HeldOutShuffle) -> None:
        self._fitted, self._shuffle, self._problem = fitted, shuffle, shuffle.problem
        self._columns = fitted.design.apply(shuffle.problem.features)
        if fitted.candidate.learner.prepared:
            self._intact = fitted.predict_columns(self._columns)
        else:
            self._intact = fitted.predict(shuffle.problem.features)
        self._additive = hasattr(fitted.estimator, "coef_") and fitted.design.recipe.degree == 1

    @cached_property
    def used(self) -> Ints:
        return np.flatnonzero(self._fitted.selected())

    def effects(self) -> Floats:
        """What each used feature adds to the prediction, as (features, classes, rows).

        In a linear model that is its own terms. In any other, it is what shuffling takes away.
        For numbers and for two classes, the second axis has length 1.
        """
        classes, order = self._problem.classes, self._shuffle.order
        found = np.zeros((self.used.size, max(classes, 1), order.size))
        if self.used.size and self._additive:
            terms = self._terms(self.used)
            seen = self._fitted.estimator.classes_[-terms.shape[1] :] if classes else [0]
            found[:, seen] = terms
        else:
            for _ in range(_EFFECT_SHUFFLES):
                for batch in self._batches():
                    change = _outputs(self._intact) - _outputs(self._predicted(batch, order))
                    found[np.searchsorted(self.used, batch)] += change / _EFFECT_SHUFFLES
                order = order[self._shuffle.order]
        if classes > 2:
            return np.asarray(found - found.mean(axis=1, keepdims=True))
        return found[:, -1:]

    def parameters(self) -> Floats:
        """How many numbers each feature's effect rests on: infinity, unless the model is linear."""
        levels, classes = self._problem.features.levels, self._problem.classes
        if not self._additive:
            return np.full(levels.size, np.inf)
        columns = np.bincount(source_features(self._fitted.design), minlength=levels.size)
        return np.asarray((columns - (levels > 0)) * max(classes - 1, 1), dtype=float)

    def importance(self, metric: Metric) -> Floats:
        """(features,): how much worse the metric gets when each is shuffled (Breiman, 2001)."""
        problem, found = self._problem, np.zeros(self._problem.features.levels.size)
        truth = self._shuffle.truth
        intact = score_rows(problem, metric, truth, self._intact)
        for features, made in self._shuffled():
            change = score_rows(problem, metric, truth, made) - intact
            found[features] = np.where(np.abs(change) <= _ROUNDING * np.abs(intact), 0, change)
        return 0 - found if metric.higher_is_better else found

    def evidence(self) -> Floats:
        """(features,): the rise in squared error or Brier score on shuffling, in standard errors.

        It is about standard normal for a feature that the model uses to no purpose.
        """
        found, intact = np.zeros(self._problem.features.levels.size), self._losses(self._intact)
        rows, starts = self._shuffle.by_unit
        for features, made in self._shuffled():
            rises = self._losses(made) - intact
            if starts.size < rows.size:
                rises = np.add.reduceat(rises[:, rows], starts, axis=1)
            errors = np.maximum(rises.std(axis=1), _ROUNDING * intact.mean()) / starts.size**0.5
            found[features] = rises.mean(axis=1) / np.where(errors > 0, errors, np.inf)
        return found

    def _losses(self, made: Prediction) -> Floats:
        problem = self._problem
        alone = made.take(np.arange(problem.target.size)[:, None])
        metric = brier if problem.classes else mse
        return score_rows(problem, metric, problem.target[:, None], alone)

    def _shuffled(self) -> Iterator[tuple[Ints, Prediction]]:
        """Batches of the features in use, with the predictions after shuffling each."""
        order = self._shuffle.order
        for batch in self._batches():
            yield batch, self._shifted(batch) if self._additive else self._predicted(batch, order)

    def _batches(self) -> list[Ints]:
        width, rows = self._columns.shape
        cells = rows * (8 if self._additive else max(width, self._fitted.design.kept.size))
        size = max(_BATCH_CELLS // cells, 1)
        return [self.used[start : start + size] for start in range(0, self.used.size, size)]

    def _predicted(self, batch: Ints, order: Ints) -> Prediction:
        """Predicts with each feature of the batch shuffled, in one call since calls can be slow."""
        made = self._fitted.predict(self._problem.features.shuffled(batch, order))
        return made.take(np.arange(batch.size * order.size).reshape(batch.size, -1))

    def _terms(self, batch: Ints) -> Floats:
        estimator, sources = self._fitted.estimator, source_features(self._fitted.design)
        own = np.flatnonzero(np.isin(sources, batch))
        own = own[np.argsort(sources[own], kind="stable")]
        terms = np.atleast_2d(estimator.coef_).T[own, :, None] * self._columns[own, None]
        if own.size > batch.size:
            terms = np.add.reduceat(terms, np.searchsorted(sources[own], batch))
        return np.asarray(terms)

    def _shifted(self, batch: Ints) -> Prediction:
        """The same for a linear model, where a shuffled feature moves only its own terms."""
        estimator, terms = self._fitted.estimator, self._terms(batch)
        shifts = terms.take(self._shuffle.order, axis=-1) - terms
        if self._intact.probabilities is None:
            return Prediction(self._intact.values + shifts[:, 0])
        intact = np.log(np.maximum(self._intact.probabilities, 1e-300))
        logits = intact[:, None].repeat(batch.size, axis=1)
        logits[estimator.classes_[-shifts.shape[1] :]] += shifts.swapaxes(0, 1)
        probabilities = softmax(logits).swapaxes(0, 1)
        return Prediction(probabilities.argmax(axis=1), probabilities)


def _outputs(made: Prediction) -> Floats:
    return made.values[..., None, :] if made.probabilities is None else made.probabilities
