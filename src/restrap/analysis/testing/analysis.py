"""The work of every test: draw the null distribution, then whatever its safeguards need."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np
import polars as pl

from restrap.analysis.chunks import Analysis, Outcome
from restrap.analysis.resampling import bootstrap
from restrap.analysis.resampling.design import AvailableCases, CompleteCases
from restrap.analysis.resampling.overlooked import LEAVE_CLUSTER_OUT, dependence_notices
from restrap.analysis.testing.safeguards import IntervalCheck, Safeguard, pairing_notices
from restrap.analysis.testing.specs import HypothesisResult, HypothesisSpec, Subject
from restrap.core.arrays import Floats
from restrap.core.permutations.arrangements import monte_carlo_p_value
from restrap.records import Histogram, Notice

_NOTABLY_MORE = 2
_RAISED = Notice(
    code="p_raised",
    message=(
        "Allowing for unequal spreads, skew and few rows, the evidence is weaker than "
        "`textbook_p_value` says, so `p_value` is larger."
    ),
)

SpecT = TypeVar("SpecT", bound=HypothesisSpec[Any])


class CheckChunk(NamedTuple):
    """Some of the bootstrap of an `IntervalCheck`, which is the second round's work."""

    centre: float
    """The null distribution's mean, from which any worker can make the same safeguards."""
    check: int
    pieces: bootstrap.Chunk


class CheckPart(NamedTuple):
    check: int
    drawn: bootstrap.Part


Chunk = range | CheckChunk
Part = Floats | CheckPart


@dataclass(frozen=True)
class NullDistribution:
    """The statistic as observed, and in each table made under the null hypothesis."""

    observed: float
    values: Floats
    tolerance: float
    """A value this close to the observed one is a tie, and counts in both tails."""
    exact: bool = False

    @property
    def centre(self) -> float:
        finite = self.values[np.isfinite(self.values)]
        return float(finite.mean()) if finite.size else self.observed

    @cached_property
    def _defined(self) -> Floats:
        return self.values[~np.isnan(self.values)]

    @cached_property
    def textbook(self) -> Safeguard:
        """The shares of values at or beyond the observed one, on each side."""
        gaps, count = self._defined - self.observed, self._defined.size
        hits = (int(np.count_nonzero(side * gaps >= -self.tolerance)) for side in (-1, 1))
        less, greater = (
            max(each, 1) / max(count, 1) if self.exact else monte_carlo_p_value(each, count)
            for each in hits
        )
        return Safeguard(less, greater, resamples=0 if self.exact else max(count, 1))

    def notices(self, tail: float, sides: int, alpha: float) -> Iterator[Notice]:
        count = self._defined.size
        if lost := self.values.size - count:
            message = f"The statistic is undefined in {lost:,} resamples, which are left out."
            yield Notice(code="undefined_resamples", message=message)
        if (np.abs(self._defined - self.observed) <= self.tolerance).all():
            message = "The statistic is the same in every resample, so the test can show nothing."
            yield Notice(code="no_variation", message=message)
        elif self.exact and sides / count > alpha:
            message = f"With only {count} arrangements, p can never fall below {sides / count:.3g}."
            yield Notice(code="few_arrangements", message=message)
        if not self.exact and tail <= 1 / (count + 1):
            message = f"No resample was as extreme, so p is at its floor for {count:,} resamples."
            yield Notice(code="p_floor", message=message)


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
    _cached_null: NullDistribution | None = None
    _cached_safeguards: list[Safeguard | IntervalCheck] | None = None

    @cached_property
    @abstractmethod
    def test(self) -> Test: ...

    @abstractmethod
    def subject(self) -> Subject: ...

    def plan(self, parts: Sequence[Part]) -> Sequence[Chunk]:
        if not parts:
            return self.test.chunks()
        if isinstance(parts[-1], CheckPart):
            return []
        return [
            CheckChunk(self._distribution(parts).centre, place, chunk)
            for place, each in enumerate(self._needed_safeguards(parts))
            if isinstance(each, IntervalCheck)
            for chunk in each.bootstrap.chunks(each.replicates)
        ]

    def run(self, chunk: Chunk) -> Part:
        if isinstance(chunk, range):
            return self.test.run(chunk)
        check = self._safeguards(chunk.centre)[chunk.check]
        assert isinstance(check, IntervalCheck)
        return CheckPart(chunk.check, check.bootstrap.run(chunk.pieces))

    def merge(self, parts: Sequence[Part]) -> Outcome:
        null, safeguards = self._distribution(parts), []
        for place, each in enumerate(self._needed_safeguards(parts)):
            own = [it.drawn for it in parts if isinstance(it, CheckPart) and it.check == place]
            safeguards.append(each if isinstance(each, Safeguard) else each.safeguard(own))
        spec, usable = self.spec, self.test.usable
        alternative = spec.alternative or "two_sided"
        bounds = [null.textbook, *safeguards]
        less = max(bounds, key=lambda each: each.less)
        greater = max(bounds, key=lambda each: each.greater)
        tail = Safeguard(less.less, greater.greater).tail(alternative)
        draws = (greater if tail == greater.greater else less).resamples
        sides = 2 if alternative == "two_sided" else 1
        p, textbook = min(sides * tail, 1.0), min(sides * null.textbook.tail(alternative), 1.0)
        level = round(1 - spec.confidence, 12)
        notices = list(dict.fromkeys(each.notice for each in safeguards if each.notice))
        if not notices and (p > _NOTABLY_MORE * textbook or textbook <= level < p):
            notices.append(_RAISED)
        if p <= level and spec.cluster is not None and not spec.independent:
            cases = AvailableCases(usable.whole, usable.formulas, usable.design)
            notices += dependence_notices(cases, advice=LEAVE_CLUSTER_OUT)
        subject = self.subject()
        if p > level and subject.group is not None:
            notices += pairing_notices(usable, subject.group)
        fields = {
            "rows_used": usable.table.height,
            "rows_dropped": usable.dropped,
            "warnings": [*usable.notices(), *notices, *null.notices(tail, sides, level)],
            "subject": subject,
            "statistic": null.observed,
            "alternative": alternative,
            "p_value": p,
            "textbook_p_value": textbook,
            "p_less": less.less,
            "p_greater": greater.greater,
            "significant": p <= level,
            "level": level,
            "exact": null.exact,
            "resamples": null.values.size,
            "monte_carlo_error": sides * math.sqrt(tail * (1 - tail) / draws) if draws else 0.0,
            "histogram": Histogram.of(null.values),
        }
        tables = {"replicates": lambda: pl.DataFrame({"statistic": null.values}, nan_to_null=True)}
        return Outcome(self.result.model_validate(fields), tables)

    def _needed_safeguards(self, parts: Sequence[Part]) -> list[Safeguard | IntervalCheck]:
        null = self._distribution(parts)
        suggestive = null.textbook.tail("two_sided") <= self.test.guarded_up_to
        return self._safeguards(null.centre) if suggestive else []

    # The first round's parts never change, so what follows from them is worked out once.

    def _distribution(self, parts: Sequence[Part]) -> NullDistribution:
        if self._cached_null is None:
            values = np.concatenate([part for part in parts if isinstance(part, np.ndarray)])
            self._cached_null = self.test.distribution(values)
        return self._cached_null

    def _safeguards(self, centre: float) -> list[Safeguard | IntervalCheck]:
        if self._cached_safeguards is None:
            with np.errstate(all="ignore"):
                self._cached_safeguards = list(self.test.safeguards(centre))
        return self._cached_safeguards
