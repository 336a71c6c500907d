"""Puts the findings of a clustering job into the fields of its result."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from restrap.analysis.chunks import Outcome
from restrap.analysis.pursuit.results import ClusterTrial, ScoreCluster
from restrap.analysis.pursuit.rounds import ClusteringRounds, Findings
from restrap.analysis.results import Result
from restrap.core.arrays import Array
from restrap.core.pursuit import noise
from restrap.core.pursuit.grouping import ranks, silhouette
from restrap.core.pursuit.replicates import steadiness
from restrap.records import Estimate, Histogram, Interval, Notice

_NEAR_BEST = 0.999
_WEAK_SILHOUETTE = 0.6
_ROUNDING = 1e-12


class Summary:
    def __init__(self, job: ClusteringRounds[Any], parts: Sequence[Findings]) -> None:
        self._spec, self._indicators = job.spec, job.indicators
        self._found = Findings.of(parts)
        self._asked = job.clusters(self._found)
        self._problem = job.problem(self._asked)
        self._projection = self._problem.projection(self._found.finish[0], self._asked)
        self._replicates = [each for each in self._found.resamples.values() if each]
        self.solution = self._projection.solution

    def outcome(self, shape: type[Result], columns: dict[str, Array], **more: Any) -> Outcome:
        """The result, with any further columns for its rows, and any further fields."""
        columns = self._columns | columns
        rows = self._indicators.shown(columns)
        result = shape.model_validate({**self._fields(), "rows": rows, **more})
        return Outcome(result, {"rows": lambda: self._indicators.table(columns)})

    def _fields(self) -> dict[str, Any]:
        trials = self._found.pilots or self._projection.trials
        return {
            "rows_used": self._indicators.rows,
            "rows_dropped": self._indicators.dropped,
            "warnings": [*self._indicators.warnings, *self._warnings()],
            "index": self._projection.index,
            "direction": self._indicators.named(self._projection.direction),
            "radius": self._projection.radius,
            "starts": len(self._found.starts),
            "starts_at_best": self._starts_at_best,
            "clusters": [self._cluster(label) for label in range(self.solution.clusters)],
            "silhouette": self._silhouette,
            "clusters_p_value": self._p_value,
            "cluster_trials": [ClusterTrial(clusters=k, silhouette=s) for k, s in trials.items()],
            "histogram": Histogram.of(self.solution.scores),
            "weights": self._weights() if len(self._replicates) > 1 else [],
        }

    @cached_property
    def _columns(self) -> dict[str, Array]:
        scores, labels = self.solution.scores, self.solution.labels
        columns: dict[str, Array] = {"score": scores, "rank": ranks(scores), "cluster": labels + 1}
        if self._replicates:
            held = steadiness(self._problem.scaled, labels, self._replicates, self._spec.confidence)
            columns |= {"rank_low": held.low, "rank_high": held.high, "stability": held.kept}
        return columns

    @cached_property
    def _starts_at_best(self) -> int:
        reached = [summit.index for summit in (self._found.starts | self._found.hops).values()]
        return int(np.sum(np.array(reached) >= _NEAR_BEST * max(reached)))

    @cached_property
    def _silhouette(self) -> float:
        return silhouette(self.solution.scores, self.solution.clusters)

    @cached_property
    def _p_value(self) -> float:
        if trials := self._found.noise:
            return noise.simulated_p_value(np.array([trials[each] for each in sorted(trials)]))
        indicators = self._indicators
        return noise.bounded_p_value(self._silhouette, indicators.rows, indicators.varying)

    def _cluster(self, label: int) -> ScoreCluster:
        members = self.solution.labels == label
        scores, kept = self.solution.scores[members], self._columns.get("stability")
        return ScoreCluster(
            cluster=label + 1,
            size=scores.size,
            mean=scores.mean(),
            low=scores.min(),
            high=scores.max(),
            stability=None if kept is None else kept[members].mean(),
        )

    def _weights(self) -> list[Estimate]:
        level = self._spec.confidence
        drawn = np.array([each.direction for each in self._replicates])
        lows, highs = np.quantile(drawn, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return [
            Estimate(
                name=name,
                value=self._projection.direction[place],
                std_error=drawn[:, place].std(ddof=1),
                interval=Interval(
                    method="percentile", level=level, low=lows[place], high=highs[place]
                ),
            )
            for place, name in enumerate(self._indicators.names)
        ]

    def _warnings(self) -> Iterator[Notice]:
        if self._asked and self.solution.clusters < self._asked:
            yield Notice(
                code="fewer_clusters",
                message=f"The scores take only {self.solution.clusters} distinct values, so there "
                f"are that many clusters, not {self._asked}.",
            )
        if self._starts_at_best == 1 and len(self._found.starts) > 1:
            yield Notice(
                code="best_reached_once",
                message="Only one start reached the best index, so another seed may find a higher "
                "one. Raise `starts`, or widen the window if there is one.",
            )
        by_chance = self._p_value > 1 - self._spec.confidence + _ROUNDING
        if by_chance or self._silhouette < _WEAK_SILHOUETTE:
            rival = (
                f"a search of noise does as well (p = {self._p_value:.2g})"
                if by_chance
                else "one bell curve cut in two gives 0.56"
            )
            yield Notice(
                code="weak_clusters",
                message=f"The mean silhouette is {self._silhouette:.2f}, and {rival}. Read the "
                "clusters as grades of the score, not as natural groups.",
            )
        if lost := len(self._found.resamples) - len(self._replicates):
            yield Notice(
                code="degenerate_resamples",
                message=f"{lost} resamples drew only identical rows, and were left out.",
            )
