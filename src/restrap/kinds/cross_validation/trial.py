"""Runs candidates through the folds of one split of one problem."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Array, Floats, Ints
from restrap.core.models.fitting import HeldOut, cross_predict, may_skip_predicting
from restrap.core.models.learner import Candidate
from restrap.core.models.problem import LearningProblem, Prediction, mean_defined, score_rows
from restrap.core.splits.folds import Folds, Holdout, KFold, Predefined, Split
from restrap.core.validation.no_signal import fold_products, studentised
from restrap.kinds.cross_validation.setting import Setting

_BATCH_CELLS = 2**22
_KEPT_PREDICTIONS = 1_000_000


@dataclass(frozen=True)
class Trial:
    problem: LearningProblem
    split: Split
    seed: int
    pooled: frozenset[Metric] = frozenset()
    """The metrics that are computed once, on the predictions of all the folds together."""

    @cached_property
    def count(self) -> int:
        return self.split.count(self.problem.units)

    @property
    def stride(self) -> int:
        """The folds that are drawn together."""
        return self.split.folds if isinstance(self.split, KFold) else 1

    def kept_folds(self, setting: Setting) -> int:
        """The predictions of the first repeat are kept, and of later ones while there is room."""
        if setting.split.tests_each_row_once or self.pooled:
            return self.count
        room = _KEPT_PREDICTIONS // (self.problem.units.size * len(setting.candidates))
        return max(room, 1) * self.stride

    def may_be_quick(self, candidates: Sequence[Candidate], metrics: list[Metric]) -> bool:
        long = (
            isinstance(self.split, KFold | Holdout | Predefined) and self.problem.units.size >= 2000
        )
        return long and may_skip_predicting(candidates, metrics)

    def on(self, rows: Ints) -> "Trial":
        problem = self.problem.take(rows)
        return replace(self, problem=problem, split=self.split.resized(problem.units))

    def batches(
        self, numbers: range, lines: int, problem: LearningProblem | None = None
    ) -> Iterator[Folds]:
        """These folds, as many at a time as `lines` predictions of each can fit in memory."""
        units = (problem or self.problem).units
        cells = self.split.cells(units) * lines * (self.problem.classes + 1)
        size = max(_BATCH_CELLS // cells, 1)
        size -= size % self.stride if size > self.stride else 0
        for start in range(0, len(numbers), size):
            yield self.split.draw(units, numbers[start : start + size], self.seed)

    def predict(self, candidates: Sequence[Candidate], folds: Folds) -> HeldOut:
        return cross_predict(self.problem, candidates, folds, self.seed)

    def overall(
        self, candidates: Sequence[Candidate], metrics: list[Metric], targets: Array
    ) -> Floats:
        """The cross-validated scores by candidate, metric and target; NaN where a fit failed."""
        problem = self.problem
        if problem.units.strata is not None and len(targets) > 1:  # Folds follow the classes.
            return np.dstack([self.overall(candidates, metrics, each[None]) for each in targets])
        lines = len(candidates) * len(targets)
        runs = (
            cross_predict(problem, candidates, folds, self.seed, targets=targets)
            for folds in self.batches(range(self.count), lines, problem.with_target(targets[0]))
        )
        return self._scored(runs, metrics)

    def with_association(self, candidates: Sequence[Candidate], metric: Metric) -> Floats:
        """By candidate: the cross-validated score, and the studentised link with the truth."""
        problem, products = self.problem, []

        def runs() -> Iterator[HeldOut]:
            for folds in self.batches(range(self.count), len(candidates)):
                run = self.predict(candidates, folds)
                products.append(fold_products(problem, run))
                yield run

        scores = self._scored(runs(), [metric])
        return np.column_stack([scores, studentised(np.sum(products, axis=0))])

    def _scored(self, runs: Iterable[HeldOut], metrics: list[Metric]) -> Floats:
        if self.pooled.isdisjoint(metrics):
            return self._averaged(runs, metrics)
        held = list(runs)
        scores = (
            (self._scored_together if each in self.pooled else self._averaged)(held, [each])
            for each in metrics
        )
        return np.concatenate(list(scores), axis=1)

    def _averaged(self, runs: Iterable[HeldOut], metrics: list[Metric]) -> Floats:
        scores, failed = [], []
        for run in runs:
            scores.append(
                np.stack([run.scores(self.problem, metric) for metric in metrics], axis=1)
            )
            failed.append(run.failed.any(axis=-1))
        means = mean_defined(np.concatenate(scores, axis=-1))
        return np.where(np.any(failed, axis=0)[:, None], np.nan, means)

    def _scored_together(self, runs: list[HeldOut], metrics: list[Metric]) -> Floats:
        truth, prediction = pooled(runs)
        scores = [score_rows(self.problem, metric, truth, prediction) for metric in metrics]
        failed = np.any([run.failed.any(axis=-1) for run in runs], axis=0)
        return np.where(failed[:, None], np.nan, np.stack(scores, axis=1))


def pooled(runs: Sequence[HeldOut]) -> tuple[Array, Prediction]:
    """The truth and predictions of all these runs' folds, end to end."""
    if len(runs) == 1:
        return runs[0].pooled()
    truths, made = zip(*(run.pooled() for run in runs), strict=True)
    values = np.concatenate([each.values for each in made], axis=-1)
    probabilities = [each.probabilities for each in made if each.probabilities is not None]
    joined = Prediction(values, np.concatenate(probabilities, axis=-1) if probabilities else None)
    return np.concatenate(truths, axis=-1), joined
