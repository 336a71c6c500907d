"""The search for the best direction, in steps that different workers can take."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from restrap.core.pursuit.effort import SEARCH_ROWS, SIFTING_ROWS, Effort
from restrap.core.pursuit.landscape import EXACT, TIGHT, Landscape, Maximum, highest
from restrap.core.streams import stream

_SAME_MAXIMUM = 0.99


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

    def explore(self, start: int) -> Maximum:
        generator = stream(self.seed, "pursuit start", *self.position, start)
        return self.sample.climb(self.sample.start(start, generator))

    def leaders(self, maxima: Sequence[Maximum]) -> list[int]:
        """The starts that climbed highest, with repeats of one maximum put last."""
        ranked = sorted(range(len(maxima)), key=lambda start: -maxima[start].index)
        points = np.array([maximum.point for maximum in maxima])
        points = np.abs(points) if self.landscape.non_negative else points
        distinct: list[int] = []
        for start in ranked:
            if np.all(np.abs(points[distinct] @ points[start]) < _SAME_MAXIMUM):
                distinct.append(start)
                if len(distinct) == self.effort.leaders:
                    break
        return list(dict.fromkeys(distinct + ranked))[: self.effort.leaders]

    def refine(self, start: int, maximum: Maximum) -> Maximum:
        generator = stream(self.seed, "pursuit hops", *self.position, start)
        hopped = self.sample.hop(maximum, self.effort.hops, generator)
        # A maximum is often a kink where some rows' scores meet. Stopping short of it would rank
        # those rows by chance, and not as the tie that they are.
        exactly = self.effort.exact and self.sample is self.landscape
        return self.sample.climb(hopped.point, EXACT if exactly else TIGHT)

    def finish(self, refined: Sequence[Maximum]) -> Maximum:
        if self.sample is self.landscape:
            return highest(refined)
        sifting = self._thinned(SIFTING_ROWS)
        best = highest([sifting.climb(maximum.point) for maximum in refined])
        if sifting.index.extent:
            best = self._search_again(sifting, best)
        return self.landscape.climb(best.point, TIGHT)

    def run(self, *hints: Maximum) -> Maximum:
        """Every step at once. `hints` are further starts."""
        maxima = [*map(self.explore, range(self.effort.starts)), *hints]
        return self.finish([self.refine(start, maxima[start]) for start in self.leaders(maxima)])

    def _search_again(self, larger: Landscape, best: Maximum) -> Maximum:
        """A range depends on extreme rows, which a small sample lacks, so it can hide a maximum."""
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
