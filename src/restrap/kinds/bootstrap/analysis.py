"""Runs a bootstrap: one round of resamples, or as many as `auto` needs."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from restrap.analysis.chunks import Analysis, Outcome
from restrap.analysis.resampling.bootstrap import (
    Bootstrapped,
    Chunk,
    Estimated,
    Part,
    SegmentedBootstrap,
    estimated,
    interval_of,
    replicates_table,
)
from restrap.analysis.resampling.design import AvailableCases, compile_statistics
from restrap.analysis.resampling.overlooked import dependence_notices
from restrap.core.intervals.choice import CLASSICS, Method, named
from restrap.kinds.bootstrap.spec import (
    MAX_AUTO_RESAMPLES,
    BootstrapEstimate,
    BootstrapResult,
    BootstrapSpec,
    ConvergencePoint,
)
from restrap.records import Histogram, Notice, trimmed

_FIRST_ROUND = 2000
_CHECKPOINTS = 6


class Bootstrap(Analysis[BootstrapSpec, Chunk, Part]):
    @cached_property
    def _bootstrap(self) -> SegmentedBootstrap:
        spec, formulas = self.spec, compile_statistics(self.spec.statistics, self.outline)
        cases = AvailableCases(self.table, formulas, spec.design(), self.outline.origin)
        assert spec.scheme
        return SegmentedBootstrap(cases, spec.scheme, spec.seed, spec.interval)

    def plan(self, parts: Sequence[Part]) -> Sequence[Chunk]:
        if self.spec.resamples != "auto":
            return [] if parts else self._bootstrap.chunks(range(self.spec.resamples))
        if not parts:
            return self._bootstrap.chunks(range(_FIRST_ROUND))
        results = self._bootstrap.results(parts)
        drawn, excess = results[0].resamples, self._excess_error(results)
        # The error falls as the root of the count; a tenth more saves most further rounds.
        wanted = math.ceil(drawn * min(1.1 * excess**2, 10)) if excess > 1 else drawn
        wanted = min(wanted, MAX_AUTO_RESAMPLES, self._bootstrap.most_resamples)
        return self._bootstrap.chunks(range(drawn, wanted)) if wanted > drawn else []

    def expected_chunks(self) -> int:
        if self.spec.resamples != "auto":
            return 1
        typical = min(int(8 / self.spec.tolerance**2), MAX_AUTO_RESAMPLES)
        return 1 + len(self._bootstrap.chunks(range(min(typical, self._bootstrap.most_resamples))))

    def run(self, chunk: Chunk) -> Part:
        return self._bootstrap.run(chunk)

    def merge(self, parts: Sequence[Part]) -> Outcome:
        results = self._bootstrap.results(parts)
        judged = [self._judge(replicated) for replicated in results]
        cases = self._bootstrap.cases
        notices = [*cases.notices(), *self._bootstrap.design_notices()]
        notices += [notice for each in judged for notice in each.notices]
        notices += dependence_notices(cases, self.spec.scheme)
        if self.spec.resamples == "auto" and self._excess_error(results) > 1:
            message = "The Monte Carlo error is still above `tolerance` at the most resamples."
            notices.append(Notice(code="tolerance_not_met", message=message))
        result = BootstrapResult(
            rows_used=cases.used,
            rows_dropped=cases.dropped,
            warnings=trimmed(notices),
            resamples=results[0].resamples,
            estimates=list(map(self._estimate, results, judged)),
        )
        names = [estimate.name for estimate in result.estimates]
        return Outcome(result, {"replicates": lambda: replicates_table(results, names)})

    def _judge(self, replicated: Bootstrapped) -> Estimated:
        name = replicated.statistic.name
        return estimated(replicated, name, self.spec.interval, self.spec.confidence)

    def _excess_error(self, results: Sequence[Bootstrapped]) -> float:
        """The largest Monte Carlo error, as a multiple of the tolerance."""
        methods = (self._judge(replicated).method for replicated in results)
        errors = (
            method.monte_carlo_error(self.spec.confidence) / method.evidence.std_error
            for method in methods
            if method and method.evidence.varies
        )
        return max(errors, default=0.0) / self.spec.tolerance

    def _estimate(self, replicated: Bootstrapped, judged: Estimated) -> BootstrapEstimate:
        evidence, method, level = replicated.evidence, judged.method, self.spec.confidence
        others = (
            named(name, evidence, level) for name in CLASSICS if method and name != method.name
        )
        return BootstrapEstimate(
            **dict(judged.estimate),
            statistic=replicated.statistic.formula,
            segment=replicated.segment,
            rows_used=replicated.resampler.sample.observations,
            bias=method and float(np.mean(evidence.replicates - evidence.value)),
            monte_carlo_error=method and method.monte_carlo_error(level),
            block_length=replicated.resampler.blocking and replicated.resampler.blocking.length,
            histogram=Histogram.of(evidence.replicates),
            convergence=list(_convergence(method, level)) if method else [],
            other_intervals=[interval_of(other, level) for other in others if other],
        )


def _convergence(method: Method, level: float) -> Iterator[ConvergencePoint]:
    total = method.evidence.replicates.size
    counts = (total >> halvings for halvings in reversed(range(_CHECKPOINTS)))
    for count in (count for count in counts if count >= 20 or count == total):
        then = method if count == total else named(method.name, method.evidence.first(count), level)
        if then:
            low, high = then.ends(level).tolist()
            error = then.evidence.std_error
            yield ConvergencePoint(resamples=count, std_error=error, low=low, high=high)
