"""Turns the scores into each model's record, the comparisons, and a choice."""

from collections import Counter
from functools import cached_property
from math import comb

import numpy as np

from restrap.analysis.comparing import compare
from restrap.analysis.validation.measuring import NullScores, RealAssociation
from restrap.analysis.validation.records import ValidatedModel
from restrap.analysis.validation.scores import Measurements, MetricScores
from restrap.core.models.problem import as_loss
from restrap.core.validation.no_signal import permutation_p_value
from restrap.records import Comparison, Histogram

_SHOWN_FOLDS = 200


class ModelRanking:
    """The candidates by their first metric. A `model` is a place among them."""

    def __init__(self, found: Measurements) -> None:
        self._found, self._setup, self._candidates = found, found.setup, found.setup.candidates
        self.scores = [MetricScores(found, metric) for metric in found.setup.metrics]
        self._first = self.scores[0]
        self._losses = self._first.losses

    @cached_property
    def models(self) -> list[ValidatedModel]:
        return [self._record(model) for model in range(len(self._candidates))]

    @cached_property
    def best(self) -> int | None:
        """Among models whose scores differ only by rounding, the simplest."""
        return self._simplest_within(0.0)

    @property
    def simplest_within_one_se(self) -> int | None:
        if self.best is None:
            return None
        error = self.models[self.best].scores[self._first.metric.key].std_error
        return self._simplest_within(error or 0.0)

    def against(self, baseline: int) -> list[Comparison]:
        """Every other model against this one, on each metric."""
        by_metric = [self._compared(scores, baseline) for scores in self.scores]
        return [each for by_model in zip(*by_metric, strict=True) for each in by_model]

    def against_best(self) -> list[Comparison]:
        """The data picked the best, so any pair of models might have been compared."""
        if self.best is None:
            return []
        scored = np.count_nonzero(np.isfinite(self._losses))
        return self._compared(self._first, self.best, unseen=comb(scored - 1, 2))

    @property
    def intervals_for(self) -> str:
        setup, found = self._setup, self._found
        rows = found.train_sizes.mean() if setup.estimator == "oob" else setup.units.size
        new = "later" if setup.units.times is not None else "new"
        scored = f"sets of about {found.test_sizes.mean():,.0f} {new} rows"
        if setup.pools_all:
            scored = f"{new} rows"
        elif pooled := [each.metric.key for each in self.scores if each.pooled]:
            scored += f" (for {', '.join(pooled)}, on all of them together)"
        return (
            f"The mean score that this way of modelling gets on {scored}, when it is trained on "
            f"about {rows:,.0f} rows like these. It is not the score of any one fitted model."
        )

    def _compared(self, scores: MetricScores, baseline: int, unseen: int = 0) -> list[Comparison]:
        others = (model for model in range(len(self._candidates)) if model != baseline)
        differences = [scores.difference(model, baseline) for model in others]
        return compare(differences, self._setup.spec.confidence, unseen=unseen)

    def _simplest_within(self, margin: float) -> int | None:
        least = self._losses.min()
        if np.isinf(least):
            return None
        limit = least + margin + self._first.resolution + 1e-12 * abs(least)
        near: list[int] = np.flatnonzero(self._losses <= limit).tolist()
        return min(
            near, key=lambda model: (self._candidates[model].complexity, self._losses[model])
        )

    def _record(self, model: int) -> ValidatedModel:
        found, candidate, first = self._found, self._candidates[model], self._first
        chosen = (
            each for each in candidate.options if each.name in found.train_logs[model].choices
        )
        permuted = self._setup.spec.permutations > 0
        p_value, textbook_p_value = self._p_values(model) if permuted else (None, None)
        curve = found.curves[model] if self._setup.fractions else ()
        return ValidatedModel(
            name=candidate.name,
            type=candidate.type,
            params=dict(candidate.settings),
            scores={each.metric.key: each.score(model) for each in self.scores},
            aic=found.aic[model],
            bic=found.bic[model],
            p_value=p_value,
            textbook_p_value=textbook_p_value,
            null_scores=Histogram.of(self._null.scores[model]) if permuted else None,
            fold_scores=first.by_fold[model, :_SHOWN_FOLDS].tolist(),
            failed_fits=found.failures[model],
            tuned=next((dict(each.settings) for each in chosen), None),
            choices=dict(Counter(found.fold_logs[model].choices)) if candidate.options else None,
            learning_curve=[first.learning_point(model, point) for point in curve] or None,
        )

    @cached_property
    def _null(self) -> NullScores:
        scores = self._found.joined(NullScores, lambda part: part.scores)
        return NullScores(scores, self._found.joined(NullScores, lambda part: part.associations))

    def _p_values(self, model: int) -> tuple[float | None, float | None]:
        """Against no signal; and the same from the score's rank alone.

        In time, the studentised association must stand out as well as the score: sliding the
        features parts their calm spells from the target's, which alone moves a score.
        """
        metric, null = self._first.metric, self._null
        observed = float(as_loss(metric, self._first.held_out[model]))
        if np.isinf(observed):
            return None, None
        by_score = permutation_p_value(observed, as_loss(metric, null.scores[model]))
        if self._setup.units.times is None:
            return by_score, by_score
        real = self._found.joined(RealAssociation, lambda part: part.associations)[model]
        return max(by_score, permutation_p_value(-real, -null.associations[model])), by_score
