"""The search for the best direction, in steps that different workers can take."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from restrap.core.pursuit.effort import SEARCH_ROWS, SIFTING_ROWS, Effort
from restrap.core.pursuit.landscape import CLOSELY, EXACTLY, Landscape, Summit, highest
from restrap.core.streams import stream

_SAME_SUMMIT = 0.99


@dataclass(frozen=True)
class Search:
    """Climbs from many starts, hops on from the leaders, and polishes the best on every row."""

    landscape: Landscape
    effort: Effort
    seed: int
    position: tuple[int, ...] = ()
    """Tells this search's random streams from those of others with the same seed."""

    @cached_property
    def sample(self) -> Landscape:
        return self._thinned(SEARCH_ROWS)

    def explore(self, start: int) -> Summit:
        generator = stream(self.seed, "pursuit start", *self.position, start)
        return self.sample.climb(self.sample.start(start, generator))

    def leaders(self, summits: Sequence[Summit]) -> list[int]:
        """The starts that climbed highest, with repeats of one summit put last."""
        ranked = sorted(range(len(summits)), key=lambda start: -summits[start].index)
        points = np.array([summit.point for summit in summits])
        points = np.abs(points) if self.landscape.non_negative else points
        distinct: list[int] = []
        for start in ranked:
            if np.all(np.abs(points[distinct] @ points[start]) < _SAME_SUMMIT):
                distinct.append(start)
                if len(distinct) == self.effort.leaders:
                    break
        return list(dict.fromkeys(distinct + ranked))[: self.effort.leaders]

    def refine(self, start: int, summit: Summit) -> Summit:
        generator = stream(self.seed, "pursuit hops", *self.position, start)
        hopped = self.sample.hop(summit, self.effort.hops, generator)
        # A summit is often a kink where some rows' scores meet. Stopping short of it would rank
        # those rows by chance, and not as the tie that they are.
        exactly = self.effort.exact and self.sample is self.landscape
        return self.sample.climb(hopped.point, EXACTLY if exactly else CLOSELY)

    def finish(self, refined: Sequence[Summit]) -> Summit:
        if self.sample is self.landscape:
            return highest(refined)
        sifting = self._thinned(SIFTING_ROWS)
        best = highest([sifting.climb(summit.point) for summit in refined])
        if sifting.index.extent:
            best = self._look_again(sifting, best)
        return self.landscape.climb(best.point, CLOSELY)

    def run(self, *hints: Summit) -> Summit:
        """Every step at once. `hints` are further starts."""
        summits = [*map(self.explore, range(self.effort.starts)), *hints]
        return self.finish([self.refine(start, summits[start]) for start in self.leaders(summits)])

    def _look_again(self, larger: Landscape, best: Summit) -> Summit:
        """A range depends on extreme rows, which a small sample lacks, so it can hide a summit."""
        generator = stream(self.seed, "pursuit second look", *self.position)
        starts = (larger.start(number, generator) for number in range(2 * self.effort.leaders))
        best = highest([best, *map(larger.climb, starts)])
        return larger.hop(best, self.effort.leaders, generator)

    def _thinned(self, size: int) -> Landscape:
        columns = self.landscape.columns
        if columns.shape[1] <= size:
            return self.landscape
        generator = stream(self.seed, "pursuit rows", *self.position)
        rows = generator.choice(columns.shape[1], size, replace=False)
        # If nearly all rows are alike, this keeps the sample from being constant.
        rows[:2] = columns[0].argmin(), columns[0].argmax()
        return self.landscape.on(np.sort(rows))
