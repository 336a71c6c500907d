"""The analysis that the three clustering kinds share.

Its rounds are:

1. `pilots`: for the dynamic index with `clusters: auto`, a short search for each number.
2. `starts`: a climb from each start.
3. `hops`: basin hopping from the best of those.
4. `finish`: a last climb, on every row.
5. `noise` and `resamples`: the test against noise, and the bootstrap.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np

from restrap.analysis.chunks import Analysis, Outcome, packed
from restrap.analysis.pursuit.indicators import IndicatorTable
from restrap.analysis.pursuit.specs import (
    ClusteringFields,
    ClusteringOutput,
    ClusterTrial,
    PursuitWindow,
    ScoreCluster,
)
from restrap.core.arrays import Array
from restrap.core.pursuit import clustering, effort
from restrap.core.pursuit.clustering import Clustering, Replicate
from restrap.core.pursuit.grouping import ranks, silhouette
from restrap.core.pursuit.indices import Index
from restrap.core.pursuit.search import Maximum
from restrap.records import Estimate, Histogram, Interval, Notice

SpecT = TypeVar("SpecT", bound=ClusteringFields[Any])
Round = Literal["pilots", "starts", "hops", "finish", "noise", "resamples"]

_NEAR_BEST = 0.999
_WEAK_SILHOUETTE = 0.6
_ROUNDING = 1e-12


@dataclass(frozen=True)
class RoundChunk:
    """Some of one round's work."""

    round: Round
    numbers: Sequence[int]
    """Which starts, noise tables or resamples to do; for pilots, the numbers of clusters."""
    clusters: int | None = None
    maxima: dict[int, Maximum] = field(default_factory=dict)
    """What the round before found, by start."""


@dataclass(frozen=True)
class RoundResults:
    """What each round found, by the numbers of its chunks. A chunk's part is one of these."""

    pilots: dict[int, float] = field(default_factory=dict)
    starts: dict[int, Maximum] = field(default_factory=dict)
    hops: dict[int, Maximum] = field(default_factory=dict)
    finish: dict[int, Maximum] = field(default_factory=dict)
    noise: dict[int, float] = field(default_factory=dict)
    resamples: dict[int, Replicate | None] = field(default_factory=dict)

    @classmethod
    def of(cls, parts: Sequence["RoundResults"]) -> "RoundResults":
        whole = cls()
        for part in parts:
            for joined, found in zip(vars(whole).values(), vars(part).values(), strict=True):
                joined.update(found)
        return whole


class ClusteringAnalysis(Analysis[SpecT, RoundChunk, RoundResults]):
    result: type[ClusteringOutput]

    @cached_property
    @abstractmethod
    def problem(self) -> Clustering:
        """The table and the index."""

    @cached_property
    def indicators(self) -> IndicatorTable:
        return IndicatorTable.of(self)

    def windowed_index(self, window: PursuitWindow) -> Index:
        match window.rule:
            case "spread":
                return Index(spread=window.factor or 0)
            case "range":
                return Index(extent=window.factor or 0)
            case "wide":
                return Index(extent=1, fixed=self.indicators.varying / 2)
        return Index(fixed=window.value or 0)

    def plan(self, parts: Sequence[RoundResults]) -> list[RoundChunk]:
        found = RoundResults.of(parts)
        if self._needs_pilots and not found.pilots:
            counts = range(2, effort.most_clusters(self.indicators.rows) + 1)
            return self._chunks(RoundChunk("pilots", counts), effort.PILOT.starts)
        clusters = self.clusters(found)
        if not found.starts:
            return self._chunks(RoundChunk("starts", range(self._effort.starts), clusters), 1)
        if not found.hops:
            search = self.problem.search(self._effort, clusters)
            leaders = search.leaders(list(found.starts.values()))
            maxima = {start: found.starts[start] for start in leaders}
            return self._chunks(RoundChunk("hops", leaders, clusters, maxima), self._effort.hops)
        if not found.finish:
            return [RoundChunk("finish", [0], clusters, found.hops)]
        if found.noise or found.resamples:
            return []
        drawn = [RoundChunk("resamples", each, clusters, found.finish) for each in self._resamples]
        return [*self._noise_chunks, *drawn]

    def run(self, chunk: RoundChunk) -> RoundResults:
        numbers, clusters, maxima = chunk.numbers, chunk.clusters, chunk.maxima
        problem, search = self.problem, self.problem.search(self._effort, clusters)
        match chunk.round:
            case "pilots":
                return RoundResults(pilots={count: problem.pilot(count) for count in numbers})
            case "starts":
                return RoundResults(starts={start: search.explore(start) for start in numbers})
            case "hops":
                refined = {start: search.refine(start, maxima[start]) for start in numbers}
                return RoundResults(hops=refined)
            case "finish":
                return RoundResults(finish={0: search.finish(list(maxima.values()))})
            case "noise":
                found = {number: problem.noise_silhouette(number, clusters) for number in numbers}
                return RoundResults(noise=found)
        original = problem.projection(maxima[0], clusters)
        replicates = {number: problem.replicate(number, clusters, original) for number in numbers}
        return RoundResults(resamples=replicates)

    def merge(self, parts: Sequence[RoundResults]) -> Outcome:
        return ClusteringSummary(self, parts).outcome({})

    def expected_chunks(self) -> int:
        return 3 + self._needs_pilots + len(self._noise_chunks) + len(self._resamples)

    def clusters(self, found: RoundResults) -> int | None:
        """The number of clusters, unless it is to be chosen from the final scores."""
        if self.spec.clusters != "auto":
            return self.spec.clusters
        return max(found.pilots, key=found.pilots.__getitem__, default=None)

    @property
    def _effort(self) -> effort.Effort:
        return self.spec.effort(self.indicators.rows)

    @property
    def _needs_pilots(self) -> bool:
        return self.spec.dynamic and self.spec.clusters == "auto"

    @property
    def _noise_chunks(self) -> list[RoundChunk]:
        """A number of clusters that was chosen from the table is chosen from the noise too."""
        asked = None if self.spec.clusters == "auto" else self.spec.clusters
        if clustering.is_tall(self.indicators.rows, self.indicators.varying, asked or 2):
            return []
        tables = range(1 + clustering.noise_tables(self.spec.confidence))
        return self._chunks(RoundChunk("noise", tables, asked), effort.AGAINST_NOISE.starts + 1)

    @property
    def _resamples(self) -> list[list[int]]:
        count, shape = self.spec.resamples, self.spec.shape(self.indicators.rows)
        seconds = effort.BRIEF.seconds(*shape)
        return packed((number, seconds) for number in range(count)) if count else []

    def _chunks(self, whole: RoundChunk, climbs_each: int) -> list[RoundChunk]:
        shape = self.spec.shape(min(self.indicators.rows, effort.SEARCH_ROWS))
        seconds = climbs_each * effort.climb_seconds(*shape)
        cuts = packed((number, seconds) for number in whole.numbers)
        return [replace(whole, numbers=numbers) for numbers in cuts]


class ClusteringSummary:
    """Turns what the rounds found into a result."""

    def __init__(self, job: ClusteringAnalysis[Any], parts: Sequence[RoundResults]) -> None:
        self._result, self._indicators = job.result, job.indicators
        self._found = RoundResults.of(parts)
        self._asked = job.clusters(self._found)
        self._scaled, self._level = job.problem.scaled, job.spec.confidence
        self._projection = job.problem.projection(self._found.finish[0], self._asked)
        self._replicates = [each for each in self._found.resamples.values() if each]
        self.solution = self._projection.solution

    def outcome(self, columns: dict[str, Array], **more: Any) -> Outcome:
        """The result, with any further columns for its rows, and any further fields."""
        columns = self._columns | columns
        rows = self._indicators.shown(columns)
        result = self._result.model_validate({**self._fields(), "rows": rows, **more})
        return Outcome(result, {"rows": lambda: self._indicators.table(columns)})

    def _fields(self) -> dict[str, Any]:
        trials = self._found.pilots or self._projection.silhouettes_tried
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
            held = clustering.row_stability(self._scaled, labels, self._replicates, self._level)
            columns |= {"rank_low": held.low, "rank_high": held.high, "stability": held.kept}
        return columns

    @cached_property
    def _starts_at_best(self) -> int:
        reached = [maximum.index for maximum in (self._found.starts | self._found.hops).values()]
        return int(np.sum(np.array(reached) >= _NEAR_BEST * max(reached)))

    @cached_property
    def _silhouette(self) -> float:
        return silhouette(self.solution.scores, self.solution.clusters)

    @cached_property
    def _p_value(self) -> float:
        if trials := self._found.noise:
            return clustering.simulated_p_value(np.array([trials[each] for each in sorted(trials)]))
        indicators = self._indicators
        return clustering.bounded_p_value(self._silhouette, indicators.rows, indicators.varying)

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
        level = self._level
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
        by_chance = self._p_value > 1 - self._level + _ROUNDING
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
