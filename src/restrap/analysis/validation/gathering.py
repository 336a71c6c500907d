"""Joins what the work items measured, and keeps what every metric's scores share."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from math import exp, lgamma, log
from typing import TypeVar

import numpy as np

from restrap.analysis.validation.items import (
    CurvePoint,
    CurvePoints,
    FoldScores,
    Measurement,
    TrainingScores,
)
from restrap.analysis.validation.measuring import CrossValidator
from restrap.core.arrays import Array, Floats, Ints
from restrap.core.models.fitting import FitLog, HeldOut, end_to_end
from restrap.core.models.problem import (
    Prediction,
)
from restrap.core.validation.uncertainty import (
    ClassShares,
    PooledBlocks,
    design_effects,
)

T = TypeVar("T")

_MANY_FOLDS = 12


class Measurements:
    """All that was measured. Arrays and lists are by candidate, unless they say otherwise."""

    def __init__(self, validator: CrossValidator, measured: Sequence[Measurement]) -> None:
        self.validator, self.setup, self.problem = validator, validator.setup, validator.problem
        self._measured = measured
        trained, folds = self._parts(TrainingScores), self._parts(FoldScores)
        self.train_logs = [log for (part,) in trained for log in part.logs]
        self.fold_logs = [
            FitLog.of(*logs)
            for run in folds
            for logs in zip(*(part.logs for part in run), strict=True)
        ]
        logs = zip(self.train_logs, self.fold_logs, strict=True)
        self.failures = np.array([len(whole.failures) + len(rest.failures) for whole, rest in logs])
        self.aic = self.joined(TrainingScores, lambda part: part.aic)
        self.bic = self.joined(TrainingScores, lambda part: part.bic)
        self.fold_scores = self.joined(FoldScores, lambda part: part.scores)
        self.train_sizes = np.hstack([part.train_sizes for part in folds[0]])
        self.test_sizes = np.hstack([part.test_sizes for part in folds[0]])
        self.share_tested = min(int(self.test_sizes.sum()) / self.problem.units.size, 1)

    def joined(self, kind: type[T], read: Callable[[T], Floats]) -> Floats:
        """One field of these parts: candidates on the first axis, and numbers on the last."""
        runs = self._parts(kind)
        return np.concatenate([np.concatenate(list(map(read, run)), axis=-1) for run in runs])

    @cached_property
    def curves(self) -> list[tuple[CurvePoint, ...]]:
        runs = ([each for part in run for each in part.points] for run in self._parts(CurvePoints))
        return [curve for run in runs for curve in zip(*run, strict=True)]

    @cached_property
    def kept(self) -> list[list[HeldOut]]:
        """For each run of candidates, the predictions of its first folds.

        Folds that were scored without predictions get them only now.
        """
        validator, found = self.validator, defaultdict[int, list[HeldOut]](list)
        for item, part in self._measured:
            if isinstance(part, FoldScores):
                numbers = range(item.numbers.start, min(item.numbers.stop, validator.kept_folds))
                late = validator.predict(self.setup.candidates[item.candidates], numbers)
                found[item.candidates.start] += late if part.kept is None else part.kept
        return list(found.values())

    @cached_property
    def predictions_by_run(self) -> list[Prediction]:
        return [end_to_end(runs)[1] for runs in self.kept]

    @cached_property
    def predictions(self) -> list[Prediction]:
        """Each candidate's kept predictions, end to end."""
        return [made[line] for made in self.predictions_by_run for line in range(len(made.values))]

    @cached_property
    def tested(self) -> Ints:
        """The row behind each of `predictions`."""
        return np.concatenate([run.folds.tests[run.folds.real] for run in self.kept[0]])

    @property
    def kept_sizes(self) -> Ints:
        return np.concatenate([run.folds.sizes for run in self.kept[0]])

    @cached_property
    def truth(self) -> Array:
        return self.problem.target[self.tested]

    @cached_property
    def class_counts(self) -> Ints:
        return np.bincount(self.problem.target) if self.problem.classes else np.zeros(0, np.int64)

    @cached_property
    def blocks(self) -> PooledBlocks:
        return PooledBlocks(self.problem, self.tested, self.validator.seed)

    @cached_property
    def class_shares(self) -> ClassShares:
        return ClassShares(self.problem, self.tested, self.validator.seed)

    @property
    def grouped(self) -> bool:
        return self.setup.rows.groups is not None or self.setup.split.group_column is not None

    @cached_property
    def design_effect(self) -> float:
        """How many rows count as one, where a group's rows tend to share their class."""
        return max(float(design_effects(self.problem).mean()), 1) if self.grouped else 1

    @cached_property
    def weights_worth(self) -> float:
        """Kish's effective number of rows, as a share of them all."""
        weights = self.setup.scored_table.weights if self.setup.spec.weight else None
        return 1.0 if weights is None else float(weights.mean() ** 2 / np.mean(weights**2))

    @cached_property
    def folds_agree(self) -> bool:
        """Whether there are so few folds, or so many, that their scores hide the fit's error."""
        trained, tested = self.train_sizes.sum(), self.test_sizes.sum()
        return self.validator.fold_count > 1 and not 1.25 * tested < trained < _MANY_FOLDS * tested

    @cached_property
    def least_p_value(self) -> float:
        """On a handful of rows, any pattern of signs or of classes is likely enough by chance."""
        counts, rows = self.class_counts.tolist(), self.problem.units.size
        orders = lgamma(rows + 1) - sum(lgamma(count + 1) for count in counts)
        return 2 * exp(-min(orders, rows * log(2)))

    def _parts(self, kind: type[T]) -> list[list[T]]:
        """The parts of one kind, for each run of candidates that shared their folds."""
        found = defaultdict[int, list[T]](list)
        for item, part in self._measured:
            if isinstance(part, kind):
                found[item.candidates.start].append(part)
        return list(found.values())
