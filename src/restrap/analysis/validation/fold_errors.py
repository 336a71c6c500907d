"""Standard errors from the spread of the folds' scores, where the rows' influences will not do."""

from functools import cached_property

import numpy as np

from restrap.analysis.validation.gathering import Measurements, Scores
from restrap.analysis.validation.items import HalfGaps
from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Floats, Ints
from restrap.core.splits.folds import Predefined
from restrap.core.validation.blocks import in_blocks
from restrap.core.validation.uncertainty import Uncertainty, values_of, variance_of


class FoldErrors:
    """For every candidate's score on one metric. The arguments are those of `ScoreErrors`."""

    def __init__(self, found: Measurements, metric: Metric, place: int, scores: Scores) -> None:
        self._found, self._metric, self._place, self._scores = found, metric, place, scores
        self._setup, self._problem = found.setup, found.problem

    def uncertainty(
        self, model: Ints, baseline: Ints | None, splits: Floats, *, one_round: bool
    ) -> Uncertainty:
        """By the corrected t, the conservative Z, or for a metric of ordered rows their blocks."""
        if self._setup.halvings:
            found = Uncertainty.conservative(values_of(self._half_gaps, model, baseline))
        elif self._metric.in_order:
            error = values_of(self._histories, model, baseline).std(axis=-1, ddof=1)
            found = Uncertainty(error, np.full_like(error, self._found.truth.size**0.5 - 1))
        else:
            found = self._corrected(model, baseline, one_round=one_round)
            # It has doubled the rows' own variance already.
            found = found.plus(found.std_error * np.sqrt(np.maximum(splits - 1, 0) / 2))
            found = found.plus(np.sqrt(variance_of(self._training_covariance, model, baseline)))
        return found.plus(*values_of(self.share_effects, model, baseline).T)

    def _corrected(self, model: Ints, baseline: Ints | None, *, one_round: bool) -> Uncertainty:
        """Blocks of rows stand in where too few folds have a score, as with seldom-made calls."""
        found = Uncertainty.corrected(values_of(self._replicates, model, baseline), self.overlap)
        found = found.unshrunk(self.overlap) if one_round else found
        scored = ~np.isnan(values_of(self._scores.reported, model, baseline))
        lacking = scored & np.isnan(found.std_error)
        if self._by_blocks or not lacking.any():
            return found
        pooled = Uncertainty.corrected(
            values_of(self._blocks, model, baseline), self._blocks_overlap
        )
        error = np.where(lacking, pooled.std_error, found.std_error)
        return Uncertainty(error, np.where(lacking, pooled.df, found.df))

    @cached_property
    def overlap(self) -> float:
        """The corrected t's term for shared training rows."""
        found = self._found
        if self._by_blocks:
            return self._blocks_overlap
        tested = found.test_sizes[: self._replicates.shape[-1]]
        return self._setup.split.overlap(found.train_sizes, tested)

    @cached_property
    def _training_covariance(self) -> Floats:
        """(candidates, candidates): what training rows add to the error of a numeric formula.

        A quantile of the errors may move far more with the fit than with the tested rows.
        """
        found, metric, units = self._found, self._metric, self._problem.units
        if metric.always_pooled and metric.reads == "value":
            firsts = found.firsts
            if firsts.size == units.size:
                runs = [made.take(firsts) for made in found.predictions_by_run]
                lines = np.nan_to_num(units.totals(found.training_influence(metric, runs)))
                return np.asarray(lines @ lines.T)
        return np.zeros((self._scores.train.size, self._scores.train.size))

    @cached_property
    def share_effects(self) -> Floats:
        """(candidates, shifts): the errors that stratified folds hide."""
        found = self._found
        given = isinstance(found.validator.split, Predefined)
        stratified = self._problem.units.strata is not None and not given
        if not (stratified and (self._setup.halvings or not self._by_blocks)):
            return np.empty((self._scores.train.size, 0))
        runs = found.predictions_by_run
        return np.vstack([found.class_shares.effects(self._metric, made) for made in runs])

    @cached_property
    def _half_gaps(self) -> Floats:
        return self._found.joined(HalfGaps, lambda part: part.gaps[:, self._place])

    @cached_property
    def _histories(self) -> Floats:
        found = self._found
        return np.array([found.blocks.histories(self._metric, made) for made in found.predictions])

    @property
    def _by_blocks(self) -> bool:
        return self._scores.by_fold is None or self._found.validator.fold_count == 1

    @cached_property
    def _replicates(self) -> Floats:
        """(candidates, folds): the scores of the folds, or of blocks in their place."""
        by_fold = self._scores.by_fold
        if by_fold is None or self._by_blocks:
            return self._blocks
        return by_fold if self._problem.units.times is None else in_blocks(by_fold)

    @cached_property
    def _blocks(self) -> Floats:
        found = self._found
        return np.array([found.blocks.scores(self._metric, made) for made in found.predictions])

    @property
    def _blocks_overlap(self) -> float:
        return self._found.blocks.overlap(self._found.train_sizes.mean())
