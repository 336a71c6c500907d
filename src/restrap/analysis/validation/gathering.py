"""Joins what the work items measured, and keeps what every metric's scores share."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from math import exp, lgamma, log
from typing import NamedTuple, TypeVar

import numpy as np

from restrap.analysis.validation.items import (
    CurvePoint,
    CurvePoints,
    FoldScores,
    Measurement,
    TrainingScores,
)
from restrap.analysis.validation.measuring import CrossValidator
from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.models.fitting import FitLog, HeldOut, end_to_end
from restrap.core.models.problem import Prediction
from restrap.core.splits.folds import Predefined, Units
from restrap.core.validation.allowances import MOST_HIDDEN, optimism_shares
from restrap.core.validation.blocks import PooledBlocks
from restrap.core.validation.class_shares import ClassShares, design_effects
from restrap.core.validation.uncertainty import coarseness, training_influence

T = TypeVar("T")

_MANY_FOLDS = 12
_TIES_READ = 4000
_FEWEST_CALLS = 4


class Scores(NamedTuple):
    """One metric's scores, each with an entry for every candidate."""

    reported: Floats
    held_out: Floats
    train: Floats
    by_fold: Floats | None
    """(candidates, folds), unless the metric is pooled."""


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
        return np.concatenate([run.folds.tested for run in self.kept[0]])

    @cached_property
    def firsts(self) -> Ints:
        """Where each row is first found in `tested`."""
        return np.unique(self.tested, return_index=True)[1]

    @property
    def kept_sizes(self) -> Ints:
        return np.concatenate([run.folds.sizes for run in self.kept[0]])

    @cached_property
    def truth(self) -> Array:
        return self.problem.target[self.tested]

    @cached_property
    def class_counts(self) -> Ints:
        return np.bincount(self.problem.target) if self.problem.classes else np.zeros(0, np.int64)

    def sampled(self, model: int, most: int) -> tuple[Ints, Prediction]:
        """Some of the rows that a candidate predicted in the first repeat, evenly spaced."""
        size = self.problem.units.size
        if all(part.kept is not None for run in self._parts(FoldScores) for part in run):
            runs, line = [(it, at) for it in self.kept for at in range(len(it[0].failed))][model]
        else:  # One long fold will do, since none was predicted to be scored.
            runs, line = list(self.validator.predict([self.setup.candidates[model]], range(1))), 0
        count = int(self.test_sizes.cumsum().searchsorted(size)) + 1
        runs = [replace(it.first(count), prediction=it.prediction[line, :count]) for it in runs]
        rows = np.concatenate([run.folds.tested for run in runs])
        made, places = end_to_end(runs)[1], np.argsort(rows[:size])
        places = places[np.linspace(0, places.size - 1, min(places.size, most)).astype(np.int64)]
        return rows[places], made.take(places)

    def gave_only_labels(self, model: int) -> bool:
        """Whether nothing shows how near a candidate's rows are to another label."""
        learner = self.setup.candidates[model].learner
        if learner.labels_will_do:
            probabilities = self.predictions[model].probabilities
            return probabilities is not None and bool((probabilities.max(axis=0) == 1).all())
        return learner.gives == "labels"

    def training_influence(self, metric: Metric, runs: list[Prediction]) -> Floats:
        by_run = np.split(self.selects, np.cumsum([len(made.values) for made in runs])[:-1])
        pairs = zip(runs, by_run, strict=True)
        return np.vstack([training_influence(self.problem, metric, *each) for each in pairs])

    @cached_property
    def optimism_shares(self) -> Floats:
        """How much each candidate overfits a number, going by the repeats."""
        size, folds = self.problem.units.size, self.validator.folds_per_repeat
        if folds == 1 or min(self.validator.fold_count, self.validator.kept_folds) == folds:
            return np.full(len(self.failures), MOST_HIDDEN)
        order = self.tested[: 2 * size].reshape(2, size).argsort() + np.array([[0], [size]])
        predicted = np.array([each.values[order] for each in self.predictions])
        return optimism_shares(self.problem.target, predicted, folds)

    @cached_property
    def selects(self) -> Bools:
        """Whether a candidate may drop a small effect, by its penalty or by tuning."""
        return np.array([each.is_tuned or each.learner.selects for each in self.setup.candidates])

    @cached_property
    def coarseness(self) -> Floats:
        """For each candidate that may be a tree, the probability that two rows share a leaf."""
        found = np.zeros(len(self.failures))
        if trees := [at for at, it in enumerate(self.setup.candidates) if it.learner.may_be_tree]:
            folds = np.repeat(np.arange(self.kept_sizes.size), self.kept_sizes)
            if self.leaves_out_rows:  # A leaf's rows then tie only with those of the same target.
                folds = np.unique_inverse(self.truth).inverse_indices
            first = min(folds.size, self.problem.units.size)
            places = np.arange(0, first, first // _TIES_READ + 1)
            found[trees] = [
                coarseness(self.predictions[at].take(places), folds[places]) for at in trees
            ]
        return found

    @property
    def leaves_out_rows(self) -> bool:
        """Whether each fold tests a single row."""
        return bool(self.test_sizes.max() == 1)

    @cached_property
    def calls_df(self) -> Floats:
        """For each candidate, Satterthwaite's df for how often it gives its less common labels."""
        classes, repeats = self.problem.classes, self.tested.size / self.problem.units.size
        counts = np.sort([np.bincount(it.values, minlength=classes) for it in self.predictions])
        calls = np.maximum(counts[:, :-1] / max(repeats, 1), _FEWEST_CALLS)
        return np.asarray((classes - 1) ** 2 / (1 / calls).sum(axis=1))

    @cached_property
    def blocks(self) -> PooledBlocks:
        return PooledBlocks(self.problem, self.tested, self.validator.seed)

    @cached_property
    def class_shares(self) -> ClassShares:
        problem = replace(self.problem, units=self.drawn_units)
        return ClassShares(problem, self.tested, self.validator.seed)

    @cached_property
    def drawn_units(self) -> Units:
        """What another table would draw afresh: rows or groups, but not predefined folds."""
        given = isinstance(self.validator.split, Predefined)
        return self.setup.rows.units() if given else self.problem.units

    @property
    def grouped(self) -> bool:
        return self.setup.rows.groups is not None or self.setup.split.group_column is not None

    @cached_property
    def design_effect(self) -> float:
        """How many rows count as one, where a group's rows tend to share their class."""
        return max(float(design_effects(self.problem).mean()), 1) if self.grouped else 1

    @property
    def effective_units(self) -> float:
        return min(
            self.problem.units.effective, self.setup.effective_share * self.problem.units.size
        )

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
