"""Carries out one step."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from restrap.core.arrays import Array, Floats
from restrap.core.models.fitting import FitLog, HeldOut, scores_without_predicting
from restrap.core.models.learner import Candidate
from restrap.core.models.problem import mean_defined, score_rows
from restrap.core.splits.folds import Folds, KFold, LeaveOut, Predefined, deal, thinned
from restrap.core.streams import stream
from restrap.core.validation.no_signal import rotated_in_time, shuffled, swapped_by_group
from restrap.core.validation.optimism import information_criteria, no_information_score
from restrap.core.validation.uncertainty import PooledBlocks, Uncertainty
from restrap.kinds.cross_validation.setting import CURVE_FOLDS, Setting
from restrap.kinds.cross_validation.steps import Finding, Step
from restrap.kinds.cross_validation.trial import Trial

_PERMUTED_CELLS = 2**17


@dataclass(frozen=True)
class Studies:
    setting: Setting
    trial: Trial

    def run(self, step: Step) -> Finding:
        finding: Finding = getattr(self, step.study)(step, self.setting.candidates[step.candidates])
        return finding

    def train(self, step: Step, candidates: list[Candidate]) -> Finding:
        """Measures each metric on all rows; then each one's score by chance; then AIC and BIC."""
        problem, metrics = self.trial.problem, self.setting.metrics
        whole, columns = Folds.whole(problem.units.size), list(map(self._free_columns, candidates))
        by_chance = getattr(self.setting.split, "estimator", None) == "632plus"
        values = np.full((len(candidates), 2 * len(metrics) + 2, 1), np.nan)
        quick = (
            None
            if by_chance or any(columns)
            else scores_without_predicting(self.trial.problem, candidates, metrics, whole)
        )
        if quick is not None:
            values[:, : len(metrics)] = quick
            return Finding(step, values, [FitLog() for _ in candidates])
        run = self.trial.predict(candidates, whole)
        values[:, : len(metrics)] = self._scores(run)
        for place in np.flatnonzero(~run.failed[:, 0]).tolist():
            made, found = run.prediction[place, 0], values[place, len(metrics) :, 0]
            if by_chance:
                found[:-2] = [no_information_score(problem, metric, made) for metric in metrics]
            if columns[place]:
                found[-2:] = information_criteria(problem, made, columns[place])
        return Finding(step, values, run.logs)

    def folds(self, step: Step, candidates: list[Candidate]) -> Finding:
        """Measures each metric in each fold, unless the predictions are to be pooled."""
        return self._without_predicting(step, candidates) or self._by_predicting(step, candidates)

    def halves(self, step: Step, candidates: list[Candidate]) -> Finding:
        """Measures the gap in each metric between two disjoint halves of the rows."""
        gaps = []
        for number in step.numbers:
            sides = deal(self.trial.problem.units, 2, stream(self.trial.seed, "halves", number))
            halves = [self.trial.on(np.flatnonzero(sides == side)) for side in (0, 1)]
            first, second = (
                half.overall(candidates, self.setting.metrics, half.problem.target[None])
                for half in halves
            )
            gaps.append(first - second)
        return Finding(step, np.dstack(gaps))

    def permutations(self, step: Step, candidates: list[Candidate]) -> Finding:
        """Measures the first metric on each rearranged target; in time, its association too."""
        metrics = self.setting.metrics[:1]
        if self.trial.problem.units.times is not None:
            found = [each.with_association(candidates, *metrics) for each in self._slid(step)]
            return Finding(step, np.dstack(found))
        size = max(_PERMUTED_CELLS // (self.trial.problem.units.size * len(candidates)), 1)
        batches = (
            step.numbers[start : start + size] for start in range(0, len(step.numbers), size)
        )
        scores = [
            self.trial.overall(candidates, metrics, self._rearranged(numbers))
            for numbers in batches
        ]
        return Finding(step, np.dstack(scores))

    def association(self, step: Step, candidates: list[Candidate]) -> Finding:
        """Measures on the real table what `permutations` does on the others, in time."""
        found = self.trial.with_association(candidates, self.setting.metrics[0])
        return Finding(step, found[..., None])

    def curve(self, step: Step, candidates: list[Candidate]) -> Finding:
        """Measures, at each fraction: score, standard error, freedom, training score, and rows."""
        points = [self._point(candidates, self.setting.fractions[each]) for each in step.numbers]
        return Finding(step, np.dstack(points))

    def _without_predicting(self, step: Step, candidates: list[Candidate]) -> Finding | None:
        trial, scores, sizes = self.trial, [], []
        if (
            trial.pooled
            or trial.count == 1
            or not trial.may_be_quick(candidates, self.setting.metrics)
        ):
            return None
        for folds in trial.batches(step.numbers, 1):
            if (
                quick := scores_without_predicting(
                    trial.problem, candidates, self.setting.metrics, folds
                )
            ) is None:
                return None
            scores.append(quick)
            sizes.append([folds.train_sizes, folds.sizes])
        return Finding(step, np.dstack(scores), [FitLog() for _ in candidates], np.hstack(sizes))

    def _by_predicting(self, step: Step, candidates: list[Candidate]) -> Finding:
        logs, scores, sizes, kept = [], [], [], []
        pools_all = self.trial.pooled.issuperset(self.setting.metrics)
        room = self.trial.kept_folds(self.setting) - step.start
        for folds in self.trial.batches(step.numbers, len(candidates)):
            run = self.trial.predict(candidates, folds)
            unscored = np.empty((len(candidates), 0, len(folds)))
            scores.append(unscored if pools_all else self._scores(run))
            sizes.append([folds.train_sizes, folds.sizes])
            logs.append(run.logs)
            kept += [run.first(room)] if room > 0 else []
            room -= len(folds)
        joined = [FitLog.of(*own) for own in zip(*logs, strict=True)]
        return Finding(step, np.dstack(scores), joined, np.hstack(sizes), kept)

    def _scores(self, run: HeldOut) -> Floats:
        return np.stack([run.scores(self.trial.problem, each) for each in self.setting.metrics], 1)

    def _free_columns(self, candidate: Candidate) -> int:
        problem = self.trial.problem
        return (
            0 if candidate.is_tuned else candidate.learner.free_columns(candidate.recipe, problem)
        )

    def _slid(self, step: Step) -> Iterator[Trial]:
        """In time it is the features that move, or a calm test period would pass for signal."""
        trial, problem, reach = self.trial, self.trial.problem, self.setting.reach
        times, lags = problem.units.times, reach.back + reach.ahead
        assert times is not None
        for moved in rotated_in_time(np.arange(times.size), step.numbers, trial.seed, times, lags):
            slid = replace(problem, features=problem.features.take(np.argsort(moved)))
            yield replace(trial, problem=slid)

    def _rearranged(self, numbers: range) -> Array:
        problem, split, seed = self.trial.problem, self.trial.split, self.trial.seed
        target, units = problem.target, problem.units
        if isinstance(split, Predefined):
            return shuffled(target, numbers, seed, split.labels)
        if units.groups is not None:
            return swapped_by_group(target, numbers, seed, units.groups)
        return shuffled(target, numbers, seed)

    @cached_property
    def _curve_folds(self) -> Folds:
        split, units = self.trial.split, self.trial.problem.units
        split = KFold(10).resized(units) if isinstance(split, LeaveOut) else split
        count = split.count(units)
        return split.draw(units, range(max(count - CURVE_FOLDS, 0), count), self.trial.seed)

    def _point(self, candidates: list[Candidate], fraction: float) -> Floats:
        trial, metric = self.trial, self.setting.metrics[0]
        folds = thinned(self._curve_folds, trial.problem.units, fraction, trial.seed)
        own = Folds.masked(folds.train_weights() > 0, folds.weights)
        held, trained = (trial.predict(candidates, each) for each in (folds, own))
        failed = held.failed.any(axis=1)
        overlap = self.setting.split.overlap(self._curve_folds.train_sizes, folds.sizes)
        if held.is_too_small(trial.problem, metric) and metric.poolable:
            (truth, made), rows = held.pooled(), folds.tests[folds.real]
            blocks = PooledBlocks(trial.problem, rows, trial.seed)
            values = score_rows(trial.problem, metric, truth, made)
            scores = np.array([blocks.scores(metric, made[line]) for line in range(failed.size)])
            overlap = blocks.overlap(self._curve_folds.train_sizes.mean())
        else:
            scores = held.scores(trial.problem, metric)
            values = mean_defined(scores)
        scores[failed] = np.nan
        errors = [Uncertainty.corrected(line, overlap) for line in scores]
        return np.column_stack(
            [
                np.where(failed, np.nan, values),
                [(each.std_error, each.df) for each in errors],
                mean_defined(trained.scores(trial.problem, metric)),
                np.full(len(candidates), folds.train_sizes.mean()),
            ]
        )
