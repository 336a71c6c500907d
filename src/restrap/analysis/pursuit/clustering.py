"""The analysis that the three clustering kinds share.

For each direction in turn, its rounds are:

1. `pilots`: for the dynamic index with `clusters: auto`, a short search for each number.
2. `starts`: a climb from each start.
3. `hops`: basin hopping from the best of those.
4. `finish`: a last climb, on every row.
5. `noise` and `resamples`: the test against noise, and the first direction's bootstrap.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np

from restrap.analysis.chunks import Analysis, Outcome, packed
from restrap.analysis.pursuit.indicators import IndicatorTable, degenerate_resamples
from restrap.analysis.pursuit.results import (
    ClusteringOutput,
    ClusterTrial,
    PursuitDirection,
    ScoreCluster,
)
from restrap.analysis.pursuit.specs import ClusteringFields, PursuitWindow
from restrap.core.arrays import Array, Floats
from restrap.core.pursuit import clustering, effort
from restrap.core.pursuit.clustering import Clustering, Projection, Replicate, Solution
from restrap.core.pursuit.grouping import ranks, silhouette, weakest_silhouette
from restrap.core.pursuit.indices import Index
from restrap.core.pursuit.ranking import rank_intervals
from restrap.core.pursuit.search import Maximum
from restrap.records import Notice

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
    earlier: tuple[Floats, ...] = ()
    """The directions found so far."""


@dataclass(frozen=True)
class RoundResults:
    """What the rounds found for one direction, by the numbers of their chunks."""

    pilots: dict[int, float] = field(default_factory=dict)
    starts: dict[int, Maximum] = field(default_factory=dict)
    hops: dict[int, Maximum] = field(default_factory=dict)
    finish: dict[int, Maximum] = field(default_factory=dict)
    noise: dict[int, Floats] = field(default_factory=dict)
    resamples: dict[int, Replicate | None] = field(default_factory=dict)
    weights: dict[int, Floats] = field(default_factory=dict)
    """The direction that `finish` found."""

    @classmethod
    def of(cls, parts: Sequence["Part"], direction: int) -> "RoundResults":
        whole = cls()
        for part in (part for place, part in parts if place == direction):
            for joined, found in zip(vars(whole).values(), vars(part).values(), strict=True):
                joined.update(found)
        return whole


Part = tuple[int, RoundResults]
"""The index of a chunk's direction, and what the chunk found."""


class ClusteringAnalysis(Analysis[SpecT, RoundChunk, Part]):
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

    def plan(self, parts: Sequence[Part]) -> list[RoundChunk]:
        earlier: tuple[Floats, ...] = ()
        for direction in range(self.directions):
            found = RoundResults.of(parts, direction)
            if chunks := self._next_round(found, self.problem.after(earlier)):
                return [replace(chunk, earlier=earlier) for chunk in chunks]
            earlier += (found.weights[0],)
        return []

    def run(self, chunk: RoundChunk) -> Part:
        return len(chunk.earlier), self._run(chunk, self.problem.after(chunk.earlier))

    def merge(self, parts: Sequence[Part]) -> Outcome:
        return ClusteringSummary(self, parts).outcome({})

    def expected_chunks(self) -> int:
        each = 3 + self._needs_pilots + len(self._noise_chunks)
        return self.directions * each + len(self._resamples)

    @cached_property
    def directions(self) -> int:
        """How many directions to find: those asked for, if the rows have so many dimensions."""
        asked = self.spec.searches
        return asked if asked == 1 else min(asked, self.problem.dimensions())

    def _next_round(self, found: RoundResults, problem: Clustering) -> list[RoundChunk]:
        if self._needs_pilots and not found.pilots:
            counts = range(2, effort.most_clusters(self.indicators.rows) + 1)
            return self._chunks(RoundChunk("pilots", counts), effort.PILOT.starts)
        clusters = self.clusters(found)
        if not found.starts:
            return self._chunks(RoundChunk("starts", range(self._effort.starts), clusters), 1)
        if not found.hops:
            search = problem.search(self._effort, clusters)
            leaders = search.leaders(list(found.starts.values()))
            maxima = {start: found.starts[start] for start in leaders}
            return self._chunks(RoundChunk("hops", leaders, clusters, maxima), self._effort.hops)
        if not found.finish:
            return [RoundChunk("finish", [0], clusters, found.hops)]
        if found.noise or found.resamples:
            return []
        resamples = [] if problem.earlier else self._resamples
        drawn = [RoundChunk("resamples", each, clusters, found.finish) for each in resamples]
        return [*self._noise_chunks, *drawn]

    def _run(self, chunk: RoundChunk, problem: Clustering) -> RoundResults:
        numbers, clusters, maxima = chunk.numbers, chunk.clusters, chunk.maxima
        search = problem.search(self._effort, clusters)
        match chunk.round:
            case "pilots":
                return RoundResults(pilots={count: problem.pilot(count) for count in numbers})
            case "starts":
                return RoundResults(starts={start: search.explore(start) for start in numbers})
            case "hops":
                refined = {start: search.refine(start, maxima[start]) for start in numbers}
                return RoundResults(hops=refined)
            case "finish":
                best = search.finish(list(maxima.values()))
                weights = search.landscape.weights(best.point)
                return RoundResults(finish={0: best}, weights={0: weights})
            case "noise":
                found = {each: problem.noise_silhouettes(each, clusters) for each in numbers}
                return RoundResults(noise=found)
        original = problem.projection(maxima[0], clusters)
        replicates = {number: problem.replicate(number, clusters, original) for number in numbers}
        return RoundResults(resamples=replicates)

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
        """The noise test's chunks. With `clusters: auto`, each noise table chooses its own."""
        asked = None if self.spec.clusters == "auto" else self.spec.clusters
        is_tall = clustering.is_tall(self.indicators.rows, self.indicators.varying, asked or 2)
        if is_tall and not clustering.are_ratings(self.problem.values).any():
            return []
        tables = range(1 + clustering.noise_tables(self.spec.confidence))
        climbs = effort.against_noise(whiten=self.problem.whiten).starts + 1
        return self._chunks(RoundChunk("noise", tables, asked), climbs)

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

    def __init__(self, job: ClusteringAnalysis[Any], parts: Sequence[Part]) -> None:
        self._job, self._indicators = job, job.indicators
        self._level: float = job.spec.confidence
        self._rounds = [RoundResults.of(parts, each) for each in range(job.directions)]
        self._projections: list[Projection] = []
        for place, found in enumerate(self._rounds):
            problem = job.problem.after(tuple(each.weights[0] for each in self._rounds[:place]))
            self._projections.append(problem.projection(found.finish[0], job.clusters(found)))
        self._found, self._projection = self._rounds[0], self._projections[0]
        self._replicates = [each for each in self._found.resamples.values() if each]
        self.solution = self._projection.solution

    def outcome(self, columns: dict[str, Array], **more: Any) -> Outcome:
        """The result, with any further columns for its rows, and any further fields."""
        indicators, columns = self._indicators, self._columns | columns
        directions = [each.direction for each in self._projections]
        shared = indicators.result_fields(columns, directions, self._job.problem.scaled)
        result = self._job.result.model_validate({**shared, **self._fields(), **more})
        later: dict[str, Array] = {}
        for number, each in enumerate(self._projections[1:], 2):
            later[f"score_{number}"] = each.solution.scores
            later[f"cluster_{number}"] = each.solution.labels + 1
        return Outcome(result, {"rows": lambda: indicators.table(columns | later)})

    def _fields(self) -> dict[str, Any]:
        directions = list(map(self._direction, self._projections, self._rounds))
        trials = self._found.pilots or self._projection.silhouettes_tried
        drawn = [each.direction for each in self._replicates]
        return {
            **dict(directions[0]),
            "directions": directions,
            "warnings": [*self._indicators.warnings, *self._warnings(directions[0])],
            "radius": self._projection.radius,
            "starts": len(self._found.starts),
            "starts_at_best": self._starts_at_best,
            "cluster_trials": [ClusterTrial(clusters=k, silhouette=s) for k, s in trials.items()],
            "weights": self._indicators.estimates(self._projection.direction, drawn, self._level),
        }

    @cached_property
    def _columns(self) -> dict[str, Array]:
        scores, labels = self.solution.scores, self.solution.labels
        columns: dict[str, Array] = {"score": scores, "rank": ranks(scores), "cluster": labels + 1}
        if replicates := self._replicates:
            scaled = self._job.problem.scaled
            rules = [each.rule for each in replicates]
            low, high = rank_intervals(scaled, columns["rank"], rules, self._level)
            kept = clustering.share_kept(scaled, labels, replicates)
            columns |= {"rank_low": low, "rank_high": high, "stability": kept}
        return columns

    @cached_property
    def _starts_at_best(self) -> int:
        reached = [maximum.index for maximum in (self._found.starts | self._found.hops).values()]
        return int(np.sum(np.array(reached) >= _NEAR_BEST * max(reached)))

    def _direction(self, projection: Projection, found: RoundResults) -> PursuitDirection:
        solution, indicators = projection.solution, self._indicators
        width = silhouette(solution.scores, solution.clusters)
        if noise := found.noise:
            p_value = clustering.simulated_p_value(np.array([noise[at] for at in sorted(noise)]))
        else:
            weakest = weakest_silhouette(solution.scores, solution.clusters)
            flat = clustering.are_flat(self._job.problem.scaled).any()
            p_value = clustering.bounded_p_value(
                weakest, indicators.rows, indicators.varying, flat=bool(flat)
            )
        kept = self._columns.get("stability") if projection is self._projection else None
        return PursuitDirection(
            direction=indicators.named(projection.direction),
            index=projection.index,
            clusters=[_cluster(solution, label, kept) for label in range(solution.clusters)],
            silhouette=width,
            clusters_p_value=p_value,
            clustered=not self._by_chance(p_value) and width >= _WEAK_SILHOUETTE,
        )

    def _by_chance(self, p_value: float) -> bool:
        return p_value > 1 - self._level + _ROUNDING

    def _warnings(self, first: PursuitDirection) -> Iterator[Notice]:
        job, asked = self._job, self._job.clusters(self._found)
        if asked and self.solution.clusters < asked:
            yield Notice(
                code="fewer_clusters",
                message=f"The scores take only {self.solution.clusters} distinct values, so there "
                f"are that many clusters, not {asked}.",
            )
        if job.directions < job.spec.searches:
            yield Notice(
                code="fewer_directions",
                message=f"The rows do not vary in {job.spec.searches} independent directions, so "
                f"the search stopped after {job.directions}.",
            )
        if self._starts_at_best == 1 and len(self._found.starts) > 1:
            yield Notice(
                code="best_reached_once",
                message="Only one start reached the best index, so another seed may find a higher "
                "one. Raise `starts`, or widen the window if there is one.",
            )
        if not first.clustered:
            rival = (
                f"a search of noise does as well (p = {first.clusters_p_value:.2g})"
                if self._by_chance(first.clusters_p_value)
                else "one bell curve cut in two gives 0.56"
            )
            yield Notice(
                code="weak_clusters",
                message=f"The mean silhouette is {first.silhouette:.2f}, and {rival}. Read the "
                "clusters as grades of the score, not as natural groups.",
            )
        yield from degenerate_resamples(list(self._found.resamples.values()))


def _cluster(solution: Solution, label: int, kept: Floats | None) -> ScoreCluster:
    members = solution.labels == label
    scores = solution.scores[members]
    return ScoreCluster(
        cluster=label + 1,
        size=scores.size,
        mean=scores.mean(),
        low=scores.min(),
        high=scores.max(),
        stability=None if kept is None else kept[members].mean(),
    )
