"""Turns the evidence into each model's record, the comparisons, and a choice."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from math import comb

import numpy as np

from restrap.analysis.comparing import Difference, compare
from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Floats
from restrap.core.models.learner import Candidate
from restrap.core.models.problem import as_loss, bounds_of
from restrap.core.validation.no_signal import permutation_p_value
from restrap.core.validation.uncertainty import Uncertainty, score_interval
from restrap.kinds.cross_validation.evidence import Evidence
from restrap.kinds.cross_validation.records import LearningPoint, ValidatedModel, ValidatedScore
from restrap.records import Comparison, Estimate, Histogram, Interval

_SHOWN_FOLDS = 200


@dataclass(frozen=True)
class Ranking:
    evidence: Evidence

    @property
    def candidates(self) -> list[Candidate]:
        return self.evidence.setting.candidates

    @property
    def metrics(self) -> list[Metric]:
        return self.evidence.setting.metrics

    @property
    def level(self) -> float:
        return self.evidence.setting.spec.confidence

    @cached_property
    def best(self) -> int | None:
        """Among models whose scores differ only by rounding, the simplest."""
        return self._simplest_within(0.0)

    @cached_property
    def simplest(self) -> int | None:
        if self.best is None:
            return None
        return self._simplest_within(
            np.nan_to_num(self.evidence.uncertainty(0, self.best).std_error)
        )

    def models(self) -> list[ValidatedModel]:
        evidence = self.evidence
        nulls, curves = evidence.of("permutations"), evidence.of("curve")
        shown = int(self.metrics[0] not in evidence.trial.pooled)
        logs = zip(self.candidates, evidence.logs("train"), evidence.logs("folds"), strict=True)
        return [
            ValidatedModel(
                name=candidate.name,
                type=candidate.type,
                params=dict(candidate.settings),
                scores={metric.key: self._own_score(place, metric) for metric in self.metrics},
                aic=evidence.trained[place, -2],
                bic=evidence.trained[place, -1],
                p_value=None if nulls is None else self._p_value(place, nulls[place]),
                textbook_p_value=None if nulls is None else self._rank(place, nulls[place, 0]),
                null_scores=None if nulls is None else Histogram.of(nulls[place, 0]),
                fold_scores=evidence.fold_scores[place, :shown, :_SHOWN_FOLDS].ravel().tolist(),
                failed_fits=evidence.failures[place],
                tuned=next(
                    (dict(o.settings) for o in candidate.options if o.name in whole.choices), None
                ),
                choices=dict(Counter(folds.choices)) if candidate.options else None,
                learning_curve=None if curves is None else self._curve(place, curves[place]),
            )
            for place, (candidate, whole, folds) in enumerate(logs)
        ]

    def comparisons(self) -> list[Comparison]:
        baseline = [each.name for each in self.candidates].index(
            self.evidence.setting.spec.baseline or ""
        )
        by_metric = [self._compared(metric, baseline, 0) for metric in self.metrics]
        return [each for by_model in zip(*by_metric, strict=True) for each in by_model]

    def against_best(self) -> list[Comparison]:
        """The data picked the best, so any pair of models might have been compared."""
        scored = np.count_nonzero(np.isfinite(self._losses))
        return (
            []
            if self.best is None
            else self._compared(self.metrics[0], self.best, comb(scored - 1, 2))
        )

    @cached_property
    def _losses(self) -> Floats:
        return as_loss(self.metrics[0], self.evidence.values[:, 0])

    @cached_property
    def _resolutions(self) -> dict[Metric, float]:
        return {metric: self.evidence.resolution(metric) for metric in self.metrics}

    @cached_property
    def _bounds(self) -> dict[Metric, tuple[float, float]]:
        return {metric: bounds_of(self.evidence.trial.problem, metric) for metric in self.metrics}

    @cached_property
    def _associations(self) -> Floats | None:
        return self.evidence.of("association")

    def _simplest_within(self, margin: float) -> int | None:
        least = self._losses.min()
        if np.isinf(least):
            return None
        limit = least + margin + self._resolutions[self.metrics[0]] + 1e-12 * abs(least)
        near = np.flatnonzero(self._losses <= limit).tolist()
        return int(
            min(near, key=lambda place: (self.candidates[place].complexity, self._losses[place]))
        )

    def _own_score(self, model: int, metric: Metric) -> ValidatedScore:
        evidence, place = self.evidence, self.metrics.index(metric)
        value, spread = evidence.values[model, place], evidence.uncertainty(place, model)
        one_round = evidence.uncertainty(place, model, one_round=True)
        centres = {value, value + evidence.leave_out_bias(place, model)}
        ends = np.array([self._ends(metric, model, each, one_round) for each in centres])
        return ValidatedScore(
            name=metric.key,
            value=value,
            std_error=spread.std_error,
            interval=self._interval(evidence.method, ends.min(), ends.max()),
            train=evidence.trained[model, place],
        )

    def _ends(
        self, metric: Metric, model: int, value: float, spread: Uncertainty
    ) -> tuple[float, float]:
        trials, bounds = self.evidence.trials(metric, model), self._bounds[metric]
        return score_interval(metric, bounds, value, spread, self.level, trials)

    def _interval(self, method: str, low: float, high: float) -> Interval:
        return Interval(method=method, level=self.level, low=low, high=high)

    def _rank(self, model: int, null: Floats) -> float | None:
        observed = float(as_loss(self.metrics[0], self.evidence.held_out[model, 0]))
        losses = as_loss(self.metrics[0], null)
        return None if np.isinf(observed) else permutation_p_value(observed, losses)

    def _p_value(self, model: int, null: Floats) -> float | None:
        """In time, the studentised association must stand out as well as the score.

        Sliding the features parts their calm spells from the target's, which alone moves a score.
        """
        found = self._rank(model, null[0])
        if found is None or self._associations is None:
            return found
        return max(found, permutation_p_value(-self._associations[model, 1, 0], -null[1]))

    def _curve(self, model: int, points: Floats) -> list[LearningPoint]:
        evidence, metric, curve = self.evidence, self.metrics[0], []
        for fraction, (value, *error, train, rows) in zip(
            evidence.setting.fractions, points.T, strict=True
        ):
            spread = Uncertainty(*error).plus(*evidence.share_effects[0][model])
            ends = self._ends(metric, model, value, evidence.for_curve(spread))
            score = ValidatedScore(
                name=metric.key,
                value=value,
                std_error=spread.std_error,
                interval=self._interval("corrected_t", *ends),
                train=train,
            )
            curve.append(LearningPoint(fraction=fraction, rows=rows, score=score))
        return curve

    def _compared(self, metric: Metric, baseline: int, unseen_pairs: int) -> list[Comparison]:
        others = [place for place in range(len(self.candidates)) if place != baseline]
        differences = [self._difference(metric, place, baseline) for place in others]
        return compare(differences, self.level, unseen=unseen_pairs)

    def _difference(self, metric: Metric, model: int, baseline: int) -> Difference:
        evidence, place = self.evidence, self.metrics.index(metric)
        own, other = evidence.values[[model, baseline], place]
        least = max(
            evidence.least_error(place, model, baseline),
            self._resolutions[metric],
            1e-10 * abs(own),
        )
        found = evidence.uncertainty(place, model, baseline)
        found = found.of_difference(metric, least, evidence.class_counts)
        found = found.no_surer_than(evidence.least_p_value, own - other)
        value, half = own - other, found.quantile(self.level) * found.std_error
        # The test and the interval must hold whether or not the bias is taken out.
        unbiased = value - evidence.bias_between(place, model, baseline)
        low, high = min(value, unbiased), max(value, unbiased)
        span = self._bounds[metric][1] - self._bounds[metric][0]
        interval = self._interval(evidence.method, *np.clip([low - half, high + half], -span, span))
        estimate = Estimate(
            name=metric.key, value=value, std_error=found.std_error, interval=interval
        )
        names = (self.candidates[each].name for each in (model, baseline))
        p_value = found.p_value(float(np.clip(0, low, high)))
        return Difference(next(names), next(names), metric, estimate, p_value)
