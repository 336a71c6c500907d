"""The rounds of a clustering job: pilots, starts, hops, the finish, then noise and resamples."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeVar

from restrap.analysis.chunks import Analysis, spans
from restrap.analysis.pursuit.indicators import Indicators
from restrap.analysis.pursuit.specs import ClusteringFields, PursuitWindow
from restrap.core.pursuit import noise
from restrap.core.pursuit.clustering import Clustering
from restrap.core.pursuit.effort import (
    AGAINST_NOISE,
    BRIEF,
    PILOT,
    SEARCH_ROWS,
    Effort,
    climb_seconds,
    most_clusters,
)
from restrap.core.pursuit.indices import Index
from restrap.core.pursuit.landscape import Summit
from restrap.core.pursuit.replicates import Replicate
from restrap.core.pursuit.search import Search

SpecT = TypeVar("SpecT", bound=ClusteringFields[Any])
Step = Literal["pilots", "starts", "hops", "finish", "noise", "resamples"]


@dataclass(frozen=True)
class Task:
    step: Step
    numbers: Sequence[int]
    clusters: int | None = None
    summits: dict[int, Summit] = field(default_factory=dict)
    """What the step before found, by number."""


@dataclass(frozen=True)
class Findings:
    """What each step found, by number. A task's part is one of these, and they add up."""

    pilots: dict[int, float] = field(default_factory=dict)
    starts: dict[int, Summit] = field(default_factory=dict)
    hops: dict[int, Summit] = field(default_factory=dict)
    finish: dict[int, Summit] = field(default_factory=dict)
    noise: dict[int, float] = field(default_factory=dict)
    resamples: dict[int, Replicate | None] = field(default_factory=dict)

    @classmethod
    def of(cls, parts: Sequence["Findings"]) -> "Findings":
        whole = cls()
        for part in parts:
            for step, found in vars(part).items():
                getattr(whole, step).update(found)
        return whole


class ClusteringRounds(Analysis[SpecT, Task, Findings]):
    @abstractmethod
    def pose(self) -> Clustering:
        """The problem to solve."""

    @cached_property
    def indicators(self) -> Indicators:
        return Indicators.of(self)

    def windowed(self, window: PursuitWindow) -> Index:
        match window.rule:
            case "spread":
                return Index(spread=window.factor or 0)
            case "range":
                return Index(extent=window.factor or 0)
            case "wide":
                return Index(extent=1, fixed=self.indicators.varying / 2)
        return Index(fixed=window.value or 0)

    def plan(self, parts: Sequence[Findings]) -> list[Task]:
        found = Findings.of(parts)
        if self._needs_pilots and not found.pilots:
            counts = range(2, most_clusters(self.indicators.rows) + 1)
            return self._tasks(Task("pilots", counts), PILOT.starts)
        clusters = self.clusters(found)
        if not found.starts:
            return self._tasks(Task("starts", range(self._effort.starts), clusters), 1)
        if not found.hops:
            leaders = self._search(clusters).leaders(list(found.starts.values()))
            summits = {start: found.starts[start] for start in leaders}
            return self._tasks(Task("hops", leaders, clusters, summits), self._effort.hops)
        if not found.finish:
            return [Task("finish", [0], clusters, found.hops)]
        if found.noise or found.resamples:
            return []
        drawn = [Task("resamples", list(each), clusters, found.finish) for each in self._resamples]
        return [*self._noise_tasks, *drawn]

    def run(self, chunk: Task) -> Findings:
        numbers, summits = chunk.numbers, chunk.summits
        problem, search = self.problem(chunk.clusters), self._search(chunk.clusters)
        match chunk.step:
            case "pilots":
                return Findings(pilots={count: problem.pilot(count) for count in numbers})
            case "starts":
                return Findings(starts={start: search.explore(start) for start in numbers})
            case "hops":
                return Findings(hops={each: search.refine(each, summits[each]) for each in numbers})
            case "finish":
                return Findings(finish={0: search.finish(list(summits.values()))})
            case "noise":
                trial = self._posed.trial_silhouette
                return Findings(noise={each: trial(each, chunk.clusters) for each in numbers})
        original = problem.projection(summits[0], chunk.clusters)
        return Findings(resamples={each: problem.replicate(each, original) for each in numbers})

    def expected_chunks(self) -> int:
        return 3 + self._needs_pilots + len(self._noise_tasks) + len(self._resamples)

    def clusters(self, found: Findings) -> int | None:
        """The number of clusters, unless it is to be chosen from the final scores."""
        if self.spec.clusters != "auto":
            return self.spec.clusters
        return max(found.pilots, key=found.pilots.__getitem__, default=None)

    def problem(self, clusters: int | None) -> Clustering:
        return self._posed.into(clusters)

    @cached_property
    def _posed(self) -> Clustering:
        return self.pose()

    def _search(self, clusters: int | None) -> Search:
        return self.problem(clusters).search(self._effort)

    @property
    def _effort(self) -> Effort:
        return self.spec.effort(self.indicators.rows)

    @property
    def _needs_pilots(self) -> bool:
        return self.spec.dynamic and self.spec.clusters == "auto"

    @property
    def _noise_tasks(self) -> list[Task]:
        """A number of clusters that was chosen from the table is chosen from the noise too."""
        asked = None if self.spec.clusters == "auto" else self.spec.clusters
        if noise.is_tall(self.indicators.rows, self.indicators.varying, asked or 2):
            return []
        tables = range(1 + noise.noise_tables(self.spec.confidence))
        return self._tasks(Task("noise", tables, asked), AGAINST_NOISE.starts + 1)

    @property
    def _resamples(self) -> list[range]:
        shape = self.spec.shape(self.indicators.rows)
        return spans(self.spec.resamples, BRIEF.seconds(*shape)) if self.spec.resamples else []

    def _tasks(self, whole: Task, climbs_each: int) -> list[Task]:
        shape = self.spec.shape(min(self.indicators.rows, SEARCH_ROWS))
        cuts = spans(len(whole.numbers), climbs_each * climb_seconds(*shape))
        return [replace(whole, numbers=list(whole.numbers[cut.start : cut.stop])) for cut in cuts]
