"""Runs `pp_decision`, and the classical criteria for a decision under uncertainty."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from restrap.analysis.chunks import Outcome
from restrap.analysis.pursuit.clustering import ClusteringAnalysis, ClusteringSummary, Part
from restrap.analysis.pursuit.specs import ROWS_SHOWN
from restrap.core.arrays import Floats, Ints
from restrap.core.pursuit.clustering import Clustering
from restrap.kinds.pp_decision.spec import DecisionCriterion, PpDecisionResult, PpDecisionSpec
from restrap.tables.columns import plain


class PpDecision(ClusteringAnalysis[PpDecisionSpec]):
    result = PpDecisionResult

    @cached_property
    def problem(self) -> Clustering:
        payoffs, index = self.indicators.values, self.windowed_index(self.spec.window)
        return Clustering(payoffs, index, self.spec.seed, non_negative=True, one_scale=True)

    def merge(self, parts: Sequence[Part]) -> Outcome:
        payoffs, ids = self.indicators.values, self.indicators.ids
        summary = ClusteringSummary(self, parts)
        values = classical_criteria(payoffs, self.spec.optimism)
        best = best_action(summary.solution.scores, payoffs)
        criteria = {name: self._choice(name, each) for name, each in values.items()}
        return summary.outcome(values, best=plain(ids.slice(best, 1))[0], criteria=criteria)

    def _choice(self, name: str, values: Floats) -> DecisionCriterion:
        chosen = favourites(name, values, self.indicators.values)[:ROWS_SHOWN]
        ids = plain(self.indicators.ids.gather(chosen))
        return DecisionCriterion(best=[*ids], value=values[chosen[0]])


def classical_criteria(payoffs: Floats, optimism: float) -> dict[str, Floats]:
    """Each action's value by each criterion, from payoffs (states, actions). Savage's is a regret.

    >>> classical_criteria(np.array([[0.0, 4.0], [10.0, 5.0]]), 0.5)["savage"].tolist()
    [4.0, 5.0]
    """
    worst, best = payoffs.min(axis=0), payoffs.max(axis=0)
    return {
        "maximin": worst,
        "maximax": best,
        "laplace": payoffs.mean(axis=0),
        "hurwicz": optimism * best + (1 - optimism) * worst,
        "savage": (payoffs.max(axis=1, keepdims=True) - payoffs).max(axis=0),
    }


def favourites(name: str, values: Floats, payoffs: Floats) -> Ints:
    """The actions that a criterion prefers, with any that tie but for rounding error."""
    merits = -values if name == "savage" else values
    rounding = 8 * np.finfo(float).eps * np.abs(payoffs).max()
    return np.flatnonzero(merits >= merits.max() - rounding)


def best_action(scores: Floats, payoffs: Floats) -> int:
    """The top score. A weight of 0 can tie an action with one that dominates it, so ties go to
    the greater total payoff, and then to the greater payoff state by state."""
    top = np.flatnonzero(scores == scores.max())
    tied = payoffs[:, top]
    return int(top[np.lexsort(-np.vstack([tied[::-1], tied.sum(axis=0)]))[0]])
