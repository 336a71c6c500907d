"""Runs `pp_decision`."""

from collections.abc import Sequence

from restrap.analysis.chunks import Outcome
from restrap.analysis.pursuit.clustering import ClusteringAnalysis, ClusteringSummary, RoundResults
from restrap.analysis.pursuit.results import ROWS_SHOWN
from restrap.core.arrays import Floats
from restrap.core.pursuit.clustering import Clustering
from restrap.core.pursuit.criteria import best_action, classical_criteria, favourites
from restrap.kinds.pp_decision.spec import DecisionCriterion, PpDecisionResult, PpDecisionSpec
from restrap.tables.columns import plain


class PpDecision(ClusteringAnalysis[PpDecisionSpec]):
    def clustering(self) -> Clustering:
        return Clustering.of(
            self.indicators.values,
            self.windowed_index(self.spec.window),
            self.spec.seed,
            non_negative=True,
            one_scale=True,
        )

    def merge(self, parts: Sequence[RoundResults]) -> Outcome:
        summary, payoffs = ClusteringSummary(self, parts), self.indicators.values
        values = classical_criteria(payoffs, self.spec.optimism)
        best = best_action(summary.solution.scores, payoffs)
        return summary.outcome(
            PpDecisionResult,
            values,
            best=plain(self.indicators.ids.slice(best, 1))[0],
            criteria={name: self._choice(name, each) for name, each in values.items()},
        )

    def _choice(self, name: str, values: Floats) -> DecisionCriterion:
        chosen = favourites(name, values, self.indicators.values)[:ROWS_SHOWN]
        ids = plain(self.indicators.ids.gather(chosen))
        return DecisionCriterion(best=[*ids], value=values[chosen[0]])
