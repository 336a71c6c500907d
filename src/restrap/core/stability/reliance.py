"""How much a fitted model relies on each feature, seen by shuffling it among held-out rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from restrap.core.aggregates.catalog import METRICS
from restrap.core.arrays import Floats, Ints
from restrap.core.models.logistic import softmax
from restrap.core.models.pipeline import Fitted
from restrap.core.models.problem import Features, Prediction, Problem
from restrap.core.models.scoring import score_rows
from restrap.core.stability.panels import owners

_BATCH_CELLS = 1_000_000
# A change in the loss this much smaller than the loss is rounding error.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Probe:
    """Held-out rows, and the shuffle that is applied to one feature at a time."""

    problem: Problem
    order: Ints
    units: Ints
    """Each row's cluster, or stretch of time. Rows that share one are not independent."""

    @cached_property
    def by_unit(self) -> tuple[Ints, Ints]:
        """The rows sorted by unit, and where each unit starts."""
        rows = np.argsort(self.units, kind="stable")
        return rows, np.unique(self.units[rows], return_index=True)[1]


class Reliance:
    def __init__(self, fitted: Fitted, probe: Probe) -> None:
        self._fitted, self._probe, self._problem = fitted, probe, probe.problem
        self._columns = fitted.design.apply(probe.problem.features)
        self._intact = fitted.predict_columns(self._columns)

    def importance(self, metric: str) -> Floats:
        """How much worse the metric gets (Breiman, 2001)."""
        problem, found = self._problem, np.zeros(self._problem.features.levels.size)
        intact = score_rows(problem, metric, problem.target, self._intact)
        for features, made in self._shuffled():
            change = score_rows(problem, metric, problem.target, made) - intact
            found[features] = np.where(np.abs(change) <= _ROUNDING * np.abs(intact), 0, change)
        return 0 - found if METRICS[metric].higher_is_better else found

    def evidence(self) -> Floats:
        """The rise in squared error, or in the Brier score, in standard errors.

        It is about standard normal for a feature that the model uses to no purpose.
        """
        found, intact = np.zeros(self._problem.features.levels.size), self._losses(self._intact)
        rows, starts = self._probe.by_unit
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
        metric = "brier" if problem.classes else "mse"
        return score_rows(problem, metric, problem.target[:, None], alone)

    def _shuffled(self) -> Iterator[tuple[Ints, Prediction]]:
        """Batches of the features in use, with the predictions after shuffling each."""
        fitted, (width, rows) = self._fitted, self._columns.shape
        additive = hasattr(fitted.estimator, "coef_") and fitted.design.recipe.degree == 1
        cells = rows * (8 if additive else max(width, fitted.design.kept.size))
        used, size = np.flatnonzero(fitted.selected()), max(_BATCH_CELLS // cells, 1)
        for start in range(0, used.size, size):
            batch = used[start : start + size]
            yield batch, self._shifted(batch) if additive else self._predicted(batch)

    def _predicted(self, batch: Ints) -> Prediction:
        """All the shuffled tables go through the model as one, since a call can cost a lot."""
        features, order = self._problem.features, self._probe.order
        copies = np.repeat(features.columns[:, None], batch.size, axis=1)
        copies[batch, np.arange(batch.size)] = features.columns[batch][:, order]
        made = self._fitted.predict(Features(copies.reshape(len(copies), -1), features.levels))
        return made.take(np.arange(batch.size * order.size).reshape(batch.size, -1))

    def _shifted(self, batch: Ints) -> Prediction:
        """In a linear model, a feature moves only its own terms."""
        estimator, sources = self._fitted.estimator, owners(self._fitted.design)
        own = np.flatnonzero(np.isin(sources, batch))
        own = own[np.argsort(sources[own], kind="stable")]
        terms = np.atleast_2d(estimator.coef_).T[own, :, None] * self._columns[own, None]
        if own.size > batch.size:
            terms = np.add.reduceat(terms, np.searchsorted(sources[own], batch))
        shifts = terms.take(self._probe.order, axis=-1) - terms
        if self._intact.chances is None:
            return Prediction(self._intact.values + shifts[:, 0])
        logits = np.log(np.maximum(self._intact.chances, 1e-300))[:, None].repeat(batch.size, 1)
        logits[estimator.classes_[-shifts.shape[1] :]] += shifts.swapaxes(0, 1)
        chances = softmax(logits).swapaxes(0, 1)
        return Prediction(chances.argmax(axis=1), chances)
