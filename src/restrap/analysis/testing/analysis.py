"""The work of every test: draw the null distribution, then whatever its safeguards need."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np

from restrap.analysis.chunks import Analysis, Outcome
from restrap.analysis.resampling import bootstrap
from restrap.analysis.resampling.design import CompleteCases
from restrap.analysis.testing.intervals import IntervalCheck
from restrap.analysis.testing.models import HypothesisResult, HypothesisSpec
from restrap.analysis.testing.p_values import NullDistribution, Safeguard
from restrap.core.arrays import Floats

SpecT = TypeVar("SpecT", bound=HypothesisSpec[Any])
# The second round's chunks carry the null distribution's centre, from which any worker can make the
# same safeguards. They and their parts also carry the place of the safeguard that they are for.
Chunk = range | tuple[float, int, bootstrap.Chunk]
Part = Floats | tuple[int, bootstrap.Part]


class Test(Protocol):
    """A test as the textbook has it, and what keeps it from rejecting too often."""

    usable: CompleteCases
    guarded_up_to: float
    """The largest tail probability that calls for the safeguards."""

    def chunks(self) -> list[range]: ...
    def run(self, replicates: range) -> Floats: ...
    def distribution(self, values: Floats) -> NullDistribution: ...
    def safeguards(self, centre: float) -> Iterator[Safeguard | IntervalCheck]: ...


class HypothesisAnalysis(Analysis[SpecT, Chunk, Part]):
    result: ClassVar[type[HypothesisResult]]
    _null: NullDistribution | None = None
    _made: list[Safeguard | IntervalCheck] | None = None

    @abstractmethod
    def test(self) -> Test: ...

    def plan(self, parts: Sequence[Part]) -> Sequence[Chunk]:
        if not parts:
            return self._test.chunks()
        if isinstance(parts[-1], tuple):
            return []
        return [
            (self._distribution(parts).centre, place, chunk)
            for place, each in enumerate(self._needed(parts))
            if isinstance(each, IntervalCheck)
            for chunk in each.chunks()
        ]

    def run(self, chunk: Chunk) -> Part:
        if isinstance(chunk, range):
            return self._test.run(chunk)
        centre, place, pieces = chunk
        check = self._safeguards(centre)[place]
        assert isinstance(check, IntervalCheck)
        return place, check.run(pieces)

    def merge(self, parts: Sequence[Part]) -> Outcome:
        null, safeguards = self._distribution(parts), []
        for place, each in enumerate(self._needed(parts)):
            own = [part[1] for part in parts if isinstance(part, tuple) and part[0] == place]
            safeguards.append(each if isinstance(each, Safeguard) else each.safeguard(own))
        return null.outcome(self.result, self._test.usable, self.spec, safeguards)

    @cached_property
    def _test(self) -> Test:
        return self.test()

    def _needed(self, parts: Sequence[Part]) -> list[Safeguard | IntervalCheck]:
        null = self._distribution(parts)
        suggestive = null.smaller_tail <= self._test.guarded_up_to
        return self._safeguards(null.centre) if suggestive else []

    # The first round's parts never change, so what follows from them is worked out once.

    def _distribution(self, parts: Sequence[Part]) -> NullDistribution:
        if self._null is None:
            values = np.concatenate([part for part in parts if not isinstance(part, tuple)])
            self._null = self._test.distribution(values)
        return self._null

    def _safeguards(self, centre: float) -> list[Safeguard | IntervalCheck]:
        if self._made is None:
            with np.errstate(all="ignore"):
                self._made = list(self._test.safeguards(centre))
        return self._made
