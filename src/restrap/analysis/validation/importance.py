"""Permutation importance (Breiman, 2001) on held-out rows, for one candidate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from restrap.analysis.chunks import spans
from restrap.analysis.validation.items import ShuffledFolds, WorkItem
from restrap.analysis.validation.measuring import CrossValidator
from restrap.core.arrays import Floats, Ints
from restrap.core.models.fitted import FitError, Fitted
from restrap.core.models.fitting import HeldOut, Training, end_to_end
from restrap.core.models.scoring import mean_defined, score_rows
from restrap.core.splits.folds import Folds, Forward, KFold
from restrap.core.streams import stream
from restrap.core.validation.allowances import understated_gain
from restrap.core.validation.blocks import PooledBlocks, in_blocks
from restrap.core.validation.uncertainty import Uncertainty
from restrap.records import Estimate, Interval

_MOST_SHUFFLES = 10
_ENOUGH_ROWS = 5000
_MOST_REDRAWN_FOLDS = 20
_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Importance:
    """A feature is shuffled whole, before it is prepared, so a text column counts as one."""

    validator: CrossValidator

    def plan(self, model: int) -> list[WorkItem]:
        shape = self.validator.problem.features.shape
        predicted = shape.features * self._shuffles / self._fold_count
        seconds = self.validator.setup.candidates[model].seconds(shape) * (1 + predicted / 4)
        own = slice(model, model + 1)
        return [WorkItem("importance", own, each) for each in spans(self._fold_count, seconds)]

    def run(self, item: WorkItem) -> ShuffledFolds:
        validator, problem = self.validator, self.validator.problem
        (candidate,) = validator.setup.candidates[item.candidates]
        folds = self.validator.coarse_split.draw(problem.units, item.numbers, validator.seed)
        tested, scores, kept = np.flatnonzero(folds.sizes), [], []
        try:
            for fold in tested.tolist():
                fitted = Training(problem, folds.train(fold)).fit(candidate, validator.seed)
                run = self._shuffled(fitted, folds.test(fold), item.numbers[fold])
                scores.append(run.scores(problem, validator.setup.metrics[0])[:, 0])
                kept += [run] if self._pools else []
        except FitError as error:
            return ShuffledFolds([], [], folds.train_sizes, folds.sizes, str(error))
        return ShuffledFolds(scores, kept, folds.train_sizes[tested], folds.sizes[tested])

    def estimates(self, parts: Sequence[ShuffledFolds]) -> list[Estimate]:
        """Largest first. Intervals are by the corrected t."""
        setup = self.validator.setup
        values, replicates, overlap = self._scores(parts)
        level = setup.spec.confidence
        losses = -setup.metrics[0].sign * _from_intact(values) + 0.0
        # A row that shows a feature's worth when tested also makes the fits rely on it more.
        found = Uncertainty.corrected(_from_intact(replicates), 2 * overlap)
        half = found.quantile(level) * found.std_error
        lows, highs = losses - half, losses + half + np.maximum(understated_gain(losses, half), 0)
        return [
            Estimate(
                name=setup.features[at],
                value=losses[at],
                std_error=found.std_error[at],
                interval=Interval(method="corrected_t", level=level, low=lows[at], high=highs[at]),
            )
            for at in np.argsort(-losses, kind="stable")
        ]

    def _scores(self, parts: Sequence[ShuffledFolds]) -> tuple[Floats, Floats, float]:
        """Unshuffled, then by feature: the score, its replicates, and how much those overlap."""
        setup, problem = self.validator.setup, self.validator.problem
        metric, trained = setup.metrics[0], np.hstack([part.train_sizes for part in parts])
        if self._pools:
            runs = [run for part in parts for run in part.kept]
            truth, made = end_to_end(runs)
            rows = np.hstack([run.folds.test(0) for run in runs])
            blocks = PooledBlocks(problem, rows, self.validator.seed)
            by_block = np.array([blocks.scores(metric, made[at]) for at in range(len(made.values))])
            overlap = blocks.overlap(trained.mean() * self._shuffles)
            return score_rows(problem, metric, truth, made), by_block, overlap
        by_fold = np.column_stack([each for part in parts for each in part.scores])
        replicates = by_fold if problem.units.times is None else in_blocks(by_fold)
        tested = np.hstack([part.test_sizes for part in parts])[: replicates.shape[1]]
        return mean_defined(by_fold), replicates, setup.split.overlap(trained, tested)

    def _shuffled(self, fitted: Fitted, test: Ints, number: int) -> HeldOut:
        """Predictions of the rows as they are, and then with each feature shuffled."""
        problem, features = self.validator.problem, self.validator.problem.features
        rows = np.tile(test, self._shuffles)
        donors = stream(self.validator.seed, "importance", number).choice(self._donors, rows.size)
        plain, versions = fitted.predict(features.take(rows)), 1 + features.shape.features
        made = plain[None, None].map(lambda array: array.repeat(versions, axis=0))
        used = np.flatnonzero(fitted.design.kept)
        size = max(_CELLS_AT_ONCE // (rows.size * versions), 1)
        both = features.take(np.concatenate([rows, donors]))
        for batch in (used[start : start + size] for start in range(0, used.size, size)):
            found = fitted.predict(both.shuffled(batch, rows.size + np.arange(rows.size)))
            for at, feature in enumerate(batch.tolist()):
                made.put((1 + feature, 0), found.take(np.arange(rows.size) + at * rows.size))
        if problem.origin is not None:
            made = replace(made, rows=np.broadcast_to(problem.origin[rows], made.values.shape))
        folds, failed = Folds.of(problem.units.size, [rows]), np.zeros((versions, 1), dtype=bool)
        return HeldOut(folds, problem.target[rows][None], made, failed, [])

    @cached_property
    def _fold_count(self) -> int:
        """One round of the folds."""
        count = self.validator.coarse_split.count(self.validator.problem.units)
        if isinstance(self.validator.coarse_split, KFold):
            return self.validator.coarse_split.folds
        return count if self.validator.repeats == 1 else min(count, _MOST_REDRAWN_FOLDS)

    @property
    def _shuffles(self) -> int:
        if self.validator.setup.metrics[0].in_order:
            return 1
        return min(max(_ENOUGH_ROWS // self.validator.problem.units.size, 1), _MOST_SHUFFLES)

    @property
    def _pools(self) -> bool:
        metric, pooled = self.validator.setup.metrics[0], self.validator.setup.pooled
        return self._fold_count == 1 or (metric in pooled and metric.least_rows > 0)

    @cached_property
    def _donors(self) -> Ints:
        """Not just a fold's own rows, which may all be of one group. In time, any tested row."""
        units, split = self.validator.problem.units, self.validator.coarse_split
        if not isinstance(split, Forward):
            return np.arange(units.size)
        assert units.times is not None
        return np.flatnonzero(units.times >= split.edges(units, 0).test_start)


def _from_intact(scores: Floats) -> Floats:
    """How each shuffled feature changes the score. The first line is that of the intact rows."""
    intact, shuffled = scores[0], scores[1:]
    return np.asarray(shuffled - intact)
