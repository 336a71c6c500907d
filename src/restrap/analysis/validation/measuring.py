"""Cuts a cross-validation into work items, and runs each through the folds."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from restrap.analysis.chunks import packed, spans
from restrap.analysis.modelling.dataset import problem_of
from restrap.analysis.validation.items import (
    CurvePoint,
    CurvePoints,
    FoldScores,
    HalfGaps,
    Measure,
    Measured,
    NullScores,
    RealAssociation,
    TrainingScores,
    WorkItem,
)
from restrap.analysis.validation.setup import CURVE_FOLDS, Setup
from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Array, Floats, Ints
from restrap.core.models.fitted import Fitted
from restrap.core.models.fitting import (
    FitLog,
    HeldOut,
    cross_predict,
    end_to_end,
    may_skip_predicting,
    scores_without_predicting,
    sharing_runs,
)
from restrap.core.models.learner import Candidate
from restrap.core.models.problem import LearningProblem
from restrap.core.models.scoring import mean_defined, score_rows
from restrap.core.splits.folds import (
    Folds,
    Holdout,
    KFold,
    LeaveOut,
    Predefined,
    Split,
    Units,
    deal,
)
from restrap.core.splits.thinning import thinned
from restrap.core.streams import stream
from restrap.core.validation.blocks import PooledBlocks
from restrap.core.validation.no_signal import (
    fold_products,
    rotated_in_time,
    shuffled,
    studentised,
    swapped_by_group,
)
from restrap.core.validation.optimism import information_criteria, no_information_score
from restrap.core.validation.uncertainty import LEAST_UNITS, Uncertainty

_CHUNK_SECONDS = 0.6
_SET_UP_SECONDS = 1e-3
_BATCH_CELLS = 2**22
_FAMILY_CELLS = 2**27
_PERMUTED_CELLS = 2**17
_KEPT_PREDICTIONS = 1_000_000
_MANY_ROWS = 2000
_MOST_INFLUENCES = 2**25
# Past this many, a list of models that share their sums is fitted sooner than it is read by row.
_MOST_QUICK_INFLUENCES = 2**18
_SHORT_LIST = 4


@dataclass(frozen=True)
class CrossValidator:
    """Runs a setup's candidates through one split of one problem."""

    setup: Setup
    problem: LearningProblem
    split: Split

    @classmethod
    def of(cls, setup: Setup) -> Self:
        rows = setup.rows
        problem = problem_of(rows.table, setup.features, rows.target, setup.units, setup.candidates)
        return cls(setup, problem.scored_by(setup.metrics), setup.split.scheme(setup.rows))

    @property
    def seed(self) -> int:
        return self.setup.spec.seed

    @cached_property
    def fold_count(self) -> int:
        return self.split.count(self.problem.units)

    @cached_property
    def coarse_split(self) -> Split:
        """The split, for work that leave-one-out would make too slow. Ten folds stand for that."""
        units = self.problem.units
        return KFold(10).resized(units) if isinstance(self.split, LeaveOut) else self.split

    @property
    def folds_per_repeat(self) -> int:
        return self.split.folds if isinstance(self.split, KFold) else 1

    @property
    def repeats(self) -> int:
        once = self.setup.split.tests_each_row_once
        return 1 if once else self.fold_count // self.folds_per_repeat

    @cached_property
    def by_influence(self) -> bool:
        """Whether errors may come from the rows' influences, which takes every row's prediction."""
        units, candidates = self.problem.units, self.setup.candidates
        if self.setup.spec.interval != "auto" or not isinstance(self.split, KFold | LeaveOut):
            return False
        quick = all(each.is_fast(self.problem.features.shape) for each in candidates)
        most = (
            _MOST_QUICK_INFLUENCES if quick and len(candidates) > _SHORT_LIST else _MOST_INFLUENCES
        )
        return units.effective >= LEAST_UNITS and len(candidates) * units.size <= most

    @property
    def kept_folds(self) -> int:
        """How many folds' predictions to keep: the first repeat's, and more while there is room."""
        if self.setup.split.tests_each_row_once or self.setup.pooled:
            return self.fold_count
        room = _KEPT_PREDICTIONS // (self.problem.units.size * len(self.setup.candidates))
        return max(room, 1) * self.folds_per_repeat

    def plan(self) -> list[list[WorkItem]]:
        """The chunks of work. Candidates that share a fit, or are quick, share work items."""
        shape, tested = self.problem.features.shape, self.split.cells(self.problem.units)
        seconds = [each.fold_seconds(shape, tested) for each in self.setup.candidates]
        families = ((each, sum(seconds[each])) for each in self._families())
        runs = [slice(run[0].start, run[-1].stop) for run in packed(families, _CHUNK_SECONDS)]
        items = (item for run in runs for item in self._items(run, sum(seconds[run])))
        return packed(items, _CHUNK_SECONDS)

    def run(self, item: WorkItem) -> Measured:
        candidates, numbers = self.setup.candidates[item.candidates], item.numbers
        match item.measure:
            case "train":
                return self.training_scores(candidates)
            case "folds":
                quick = self._folds_without_predicting(candidates, numbers)
                return quick or self._folds(candidates, numbers)
            case "halves":
                return HalfGaps(np.dstack([self._half_gap(candidates, each) for each in numbers]))
            case "permutations":
                return self._null_scores(candidates, numbers)
            case "association":
                return RealAssociation(self._with_association(candidates).associations[:, 0])
            case _:
                assert item.measure == "curve"
                fractions = self.setup.fractions[numbers.start : numbers.stop]
                return CurvePoints([self._curve_points(candidates, each) for each in fractions])

    def training_scores(
        self, candidates: list[Candidate], on_fit: Callable[[Fitted], None] = lambda fitted: None
    ) -> TrainingScores:
        """The scores of fits to all the rows, with AIC and BIC. NaN where no such fit is made."""
        problem, metrics, logs = self.problem, self.setup.metrics, [FitLog() for _ in candidates]
        scores, no_information = np.full((2, len(candidates), len(metrics)), np.nan)
        aic, bic = np.full((2, len(candidates)), np.nan)
        places = [place for place, each in enumerate(candidates) if self.fits_all_rows(each)]
        fitted, whole = [candidates[place] for place in places], Folds.whole(problem.units.size)
        plus = self.setup.bootstrap_estimator == "632plus"
        columns = [each.free_columns(problem) for each in fitted]
        plain = places and not (plus or any(columns))
        quick = scores_without_predicting(problem, fitted, metrics, whole) if plain else None
        if quick is not None:
            scores[places] = quick[..., 0]
        elif places:
            run = cross_predict(problem, fitted, whole, self.seed, on_fit=on_fit)
            scores[places] = self.score(run)[..., 0]
            for line, at in enumerate(places):
                logs[at], made = run.logs[line], run.prediction[line, 0]
                if plus and not run.failed[line, 0]:
                    no_information[at] = [no_information_score(problem, it, made) for it in metrics]
                if columns[line] and not run.failed[line, 0]:
                    aic[at], bic[at] = information_criteria(problem, made, columns[line])
        return TrainingScores(scores, no_information, aic, bic, logs)

    def fits_all_rows(self, candidate: Candidate) -> bool:
        """Whether to fit it to all rows. A user's model is not, just for a training score."""
        needed = self.setup.bootstrap_estimator != "oob" or isinstance(self.split, LeaveOut)
        return needed or candidate.learner.scores_training or candidate.is_tuned

    def batches(self, numbers: range, lines: int, units: Units | None = None) -> Iterator[Folds]:
        """Draws these folds in batches that leave room for `lines` predictions of each test row."""
        units = units or self.problem.units
        cells = self.split.cells(units) * lines * (self.problem.classes + 1)
        size = max(_BATCH_CELLS // cells, 1)
        size -= size % self.folds_per_repeat if size > self.folds_per_repeat else 0
        for start in range(0, len(numbers), size):
            yield self.split.draw(units, numbers[start : start + size], self.seed)

    def predict(self, candidates: list[Candidate], numbers: range) -> Iterator[HeldOut]:
        for folds in self.batches(numbers, len(candidates)):
            yield cross_predict(self.problem, candidates, folds, self.seed)

    def score(self, run: HeldOut) -> Floats:
        """Each fold's scores, as (candidates, metrics, folds)."""
        return np.stack([run.scores(self.problem, each) for each in self.setup.metrics], axis=1)

    def _families(self) -> Iterator[slice]:
        """Cuts the candidates into runs. Those that share a fit stay together, memory allowing."""
        problem, candidates = self.problem, self.setup.candidates
        shape = problem.features.shape
        most = max(_FAMILY_CELLS // (shape.rows * (problem.classes + 1)), 1)
        for run in sharing_runs(
            candidates, lambda it: it.learner.fits_together or it.is_fast(shape)
        ):
            last = {candidates[place].learner.family: place for place in run}
            start = end = run.start
            for place in run:
                end = max(end, last[candidates[place].learner.family])
                if place in (end, start + most - 1):
                    yield slice(start, place + 1)
                    start = place + 1

    def _items(self, run: slice, fold_seconds: float) -> Iterator[tuple[WorkItem, float]]:
        setup, units, folds = self.setup, self.problem.units, self.fold_count
        permutations, in_time = setup.spec.permutations, units.times is not None
        # Permutations that change the folds or the features cannot share a fast route's set-up.
        set_up = _SET_UP_SECONDS * (run.stop - run.start) * (in_time or units.strata is not None)
        counts_and_seconds: dict[Measure, tuple[int, float]] = {
            "train": (1, fold_seconds),
            "folds": (folds, fold_seconds),
            "halves": (setup.halvings, fold_seconds * 2 * folds),
            "permutations": (permutations, fold_seconds * folds + set_up),
            "association": (int(in_time and permutations > 0), fold_seconds * folds),
            "curve": (len(setup.fractions), fold_seconds * 2 * min(folds, CURVE_FOLDS)),
        }
        for measure, (count, seconds) in counts_and_seconds.items():
            whole_repeats = measure == "folds" and seconds * self.folds_per_repeat < _CHUNK_SECONDS
            size = self.folds_per_repeat if whole_repeats else 1
            for span in spans(count // size, seconds * size) if count else ():
                numbers = range(span.start * size, span.stop * size)
                yield WorkItem(measure, run, numbers), seconds * len(numbers)

    def _folds(self, candidates: list[Candidate], numbers: range) -> FoldScores:
        scores, trained, tested, logs, kept = [], [], [], [], []
        room = self.kept_folds - numbers.start
        for run in self.predict(candidates, numbers):
            unscored = np.empty((len(candidates), 0, len(run.folds)))
            scores.append(unscored if self.setup.pools_all else self.score(run))
            trained.append(run.folds.train_sizes)
            tested.append(run.folds.sizes)
            logs.append(run.logs)
            kept += [run.first(room)] if room > 0 else []
            room -= len(run.folds)
        joined = [FitLog.of(*own) for own in zip(*logs, strict=True)]
        return FoldScores(np.dstack(scores), np.hstack(trained), np.hstack(tested), joined, kept)

    def _folds_without_predicting(
        self, candidates: list[Candidate], numbers: range
    ) -> FoldScores | None:
        """Long folds that train on all the other rows may be scored from squared errors alone."""
        problem, metrics = self.problem, self.setup.metrics
        on_the_rest = isinstance(self.split, KFold | Holdout | Predefined)
        long = on_the_rest and problem.units.size >= _MANY_ROWS
        averaged = self.fold_count > 1 and not (self.setup.pooled or self.by_influence)
        if not (long and averaged and may_skip_predicting(candidates, metrics)):
            return None
        scores, sizes = [], []
        for folds in self.batches(numbers, 1):
            if (quick := scores_without_predicting(problem, candidates, metrics, folds)) is None:
                return None
            scores.append(quick)
            sizes.append(folds.sizes)
        tested, logs = np.hstack(sizes), [FitLog() for _ in candidates]
        return FoldScores(np.dstack(scores), problem.units.size - tested, tested, logs, None)

    def _half_gap(self, candidates: list[Candidate], number: int) -> Floats:
        sides, scores = deal(self.problem.units, 2, stream(self.seed, "halves", number)), []
        for side in (0, 1):
            problem = self.problem.take(np.flatnonzero(sides == side))
            half = replace(self, problem=problem, split=self.split.resized(problem.units))
            runs = half.predict(candidates, range(half.fold_count))
            scores.append(half._overall(runs, self.setup.metrics))
        return np.asarray(scores[0] - scores[1])

    def _null_scores(self, candidates: list[Candidate], numbers: range) -> NullScores:
        units = self.problem.units
        if units.times is not None:
            shifted = self._time_shifted(units.times, numbers)
            found = [each._with_association(candidates) for each in shifted]
            scores = np.hstack([each.scores for each in found])
            return NullScores(scores, np.hstack([each.associations for each in found]))
        # Stratified folds follow the classes, so there each target needs folds of its own.
        size = max(_PERMUTED_CELLS // (units.size * len(candidates)), 1)
        drawn = (self._rearranged(numbers[at : at + size]) for at in range(0, len(numbers), size))
        batches = drawn if units.strata is None else (line[None] for each in drawn for line in each)
        scores = np.hstack([self._on_targets(candidates, targets) for targets in batches])
        return NullScores(scores, np.full_like(scores, np.nan))

    def _rearranged(self, numbers: range) -> Array:
        target, groups = self.problem.target, self.problem.units.groups
        if isinstance(self.split, Predefined):
            return shuffled(target, numbers, self.seed, self.split.labels)
        if groups is not None:
            return swapped_by_group(target, numbers, self.seed, groups)
        return shuffled(target, numbers, self.seed)

    def _on_targets(self, candidates: list[Candidate], targets: Array) -> Floats:
        """(candidates, targets): the first metric, with each target in place of the real one."""
        units, lines = self.problem.units.restratified(targets[0]), len(candidates) * len(targets)
        runs = (
            cross_predict(self.problem, candidates, folds, self.seed, targets=targets)
            for folds in self.batches(range(self.fold_count), lines, units)
        )
        return self._overall(runs, self.setup.metrics[:1])[:, 0]

    def _time_shifted(self, times: Ints, numbers: range) -> Iterator[Self]:
        """Null tables that shift the features in time. Moving the target would fake a signal."""
        problem, lags = self.problem, self.setup.reach.back + self.setup.reach.ahead
        for moved in rotated_in_time(np.arange(times.size), numbers, self.seed, times, lags):
            features = problem.features.take(np.argsort(moved))
            yield replace(self, problem=replace(problem, features=features))

    def _with_association(self, candidates: list[Candidate]) -> NullScores:
        """Each candidate's first metric, and the studentised link of its predictions and truth."""
        products = []

        def runs() -> Iterator[HeldOut]:
            for run in self.predict(candidates, range(self.fold_count)):
                products.append(fold_products(self.problem, run))
                yield run

        scores = self._overall(runs(), self.setup.metrics[:1])
        return NullScores(scores, studentised(products)[:, None])

    def _overall(self, runs: Iterable[HeldOut], metrics: list[Metric]) -> Floats:
        """(candidates, metrics, …): the score over all these folds, or NaN if a fit failed."""
        pooled, failed, held = self.setup.pooled, [], []
        by_fold: dict[Metric, list[Floats]] = {each: [] for each in metrics if each not in pooled}
        for run in runs:
            failed.append(run.failed.any(axis=-1))
            held += [] if pooled.isdisjoint(metrics) else [run]
            for metric, found in by_fold.items():
                found.append(run.scores(self.problem, metric))
        scores = [
            score_rows(self.problem, metric, *end_to_end(held))
            if metric in pooled
            else mean_defined(np.concatenate(by_fold[metric], axis=-1))
            for metric in metrics
        ]
        return np.where(np.any(failed, axis=0)[:, None], np.nan, np.stack(scores, axis=1))

    @cached_property
    def _curve_folds(self) -> Folds:
        units, split = self.problem.units, self.coarse_split
        count = split.count(units)
        return split.draw(units, range(max(count - CURVE_FOLDS, 0), count), self.seed)

    def _curve_points(self, candidates: list[Candidate], fraction: float) -> list[CurvePoint]:
        problem, metric = self.problem, self.setup.metrics[0]
        folds = thinned(self._curve_folds, problem.units, fraction, self.seed)
        held = cross_predict(problem, candidates, folds, self.seed)
        if held.is_too_small(problem, self.setup.rows_needed(metric)) and metric.poolable:
            truth, made = end_to_end([held])
            blocks = PooledBlocks(problem, folds.tested, self.seed)
            values = score_rows(problem, metric, truth, made)
            scores = np.array([blocks.scores(metric, made[line]) for line in range(values.size)])
            overlap = blocks.overlap(self._curve_folds.train_sizes.mean())
        else:
            scores = held.scores(problem, metric)
            values = mean_defined(scores)
            overlap = self.setup.split.overlap(self._curve_folds.train_sizes, folds.sizes)
        failed = held.failed.any(axis=1)
        values[failed] = scores[failed] = np.nan
        own_rows = Folds.masked(folds.train_weights() > 0, folds.weights)
        trained = cross_predict(problem, candidates, own_rows, self.seed).scores(problem, metric)
        rows = folds.train_sizes.mean()
        return [
            CurvePoint(fraction, rows, value, Uncertainty.corrected(line, overlap), train)
            for value, line, train in zip(values, scores, mean_defined(trained), strict=True)
        ]
