"""The scale that a target is fitted on. Scores and predictions are always on the target's own."""

from dataclasses import dataclass, replace

import numpy as np

from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Array, Floats
from restrap.core.models.problem import LearningProblem, Prediction
from restrap.core.models.scoring import score_rows

_LARGEST_POWER = 170.0  # The variance of squared errors takes a prediction to the fourth power.


class TargetScale:
    """The target as it is."""

    def forward(self, target: Array) -> Array:
        return target

    def back(self, fitted: Array) -> Array:
        return fitted

    def problem(self, problem: LearningProblem) -> LearningProblem:
        return problem

    def metric(self, metric: Metric) -> Metric:
        """The metric of the real truth, and of predictions that are on this scale."""
        return metric


@dataclass(frozen=True)
class LogScale(TargetScale):
    """`factor` × the logarithm.

    With the target's mean as the factor, a coefficient is an effect at that mean, in the target's
    units. Coefficients and penalties then mean much the same as they do with no logarithm.
    """

    factor: float

    def forward(self, target: Array) -> Array:
        return np.asarray(self.factor * np.log(target))

    def back(self, fitted: Array) -> Array:
        return np.asarray(np.exp(np.clip(fitted / self.factor, -_LARGEST_POWER, _LARGEST_POWER)))

    def problem(self, problem: LearningProblem) -> LearningProblem:
        return problem.with_target(self.forward(problem.target))

    def metric(self, metric: Metric) -> Metric:
        def scorer(
            problem: LearningProblem, truth: Array, made: Prediction, weights: Array | None
        ) -> Floats:
            made = replace(made, values=self.back(made.values))
            return score_rows(problem, metric, truth, made, weights)

        return replace(metric, scorer=scorer)
