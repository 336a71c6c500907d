"""Runs a bootstrap: one round of resamples, or as many as `auto` needs."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from restrap.analysis.chunks import Analysis, Outcome
from restrap.analysis.resampling.dependence import dependence_notices
from restrap.analysis.resampling.estimates import Judged, interval_of, judge, trimmed
from restrap.analysis.resampling.schemes import BlockScheme
from restrap.analysis.resampling.study import Chunk, Finding, Part, Study, replicates_table
from restrap.core.intervals.choice import CLASSICS, Method, named
from restrap.kinds.bootstrap.spec import (
    MAX_AUTO_RESAMPLES,
    BootstrapEstimate,
    BootstrapResult,
    BootstrapSpec,
    ConvergencePoint,
)
from restrap.records import Histogram, Notice
from restrap.tables.outline import Outline

_FIRST_ROUND = 2000
_CHECKPOINTS = 6


class Bootstrap(Analysis[BootstrapSpec, Chunk, Part]):
    @cached_property
    def _study(self) -> Study:
        spec, formulas = self.spec, self.spec.formulas(Outline.of(self.table))
        design = spec.design()
        return Study(
            self.table,
            formulas,
            design,
            spec.scheme,
            seed=spec.seed,
            interval=spec.interval,
            origin=self._origin,
        )

    def plan(self, parts: Sequence[Part]) -> Sequence[Chunk]:
        if self.spec.resamples != "auto":
            return [] if parts else self._study.chunks(range(self.spec.resamples))
        if not parts:
            return self._study.chunks(range(_FIRST_ROUND))
        findings = self._study.findings(parts)
        drawn, excess = findings[0].resamples, self._excess_error(findings)
        # The error falls as the root of the count; a tenth more saves most further rounds.
        wanted = math.ceil(drawn * min(1.1 * excess**2, 10)) if excess > 1 else drawn
        wanted = min(wanted, MAX_AUTO_RESAMPLES, self._study.most_resamples)
        return self._study.chunks(range(drawn, wanted)) if wanted > drawn else []

    def expected_chunks(self) -> int:
        if self.spec.resamples != "auto":
            return 1
        typical = min(int(8 / self.spec.tolerance**2), MAX_AUTO_RESAMPLES)
        return 1 + len(self._study.chunks(range(min(typical, self._study.most_resamples))))

    def run(self, chunk: Chunk) -> Part:
        return self._study.run(chunk)

    def merge(self, parts: Sequence[Part]) -> Outcome:
        findings = self._study.findings(parts)
        judged = [self._judge(finding) for finding in findings]
        notices = [*self._study.notices(), *(each for one in judged for each in one.notices)]
        blocks = isinstance(self.spec.scheme, BlockScheme)
        notices += dependence_notices(
            self.table, self._study.cases, self.spec.design(), blocks=blocks
        )
        if self.spec.resamples == "auto" and self._excess_error(findings) > 1:
            message = "The Monte Carlo error is still above `tolerance` at the most resamples."
            notices.append(Notice(code="tolerance_not_met", message=message))
        result = BootstrapResult(
            rows_used=self._study.cases.used,
            rows_dropped=self._study.cases.dropped,
            warnings=trimmed(notices),
            resamples=findings[0].resamples,
            estimates=list(map(self._estimate, findings, judged)),
        )
        names = [estimate.name for estimate in result.estimates]
        return Outcome(result, {"replicates": lambda: replicates_table(findings, names)})

    def _judge(self, finding: Finding) -> Judged:
        return judge(finding, finding.statistic.name, self.spec.interval, self.spec.confidence)

    def _excess_error(self, findings: Sequence[Finding]) -> float:
        """The largest Monte Carlo error, as a multiple of the tolerance."""
        methods = (self._judge(finding).method for finding in findings)
        errors = (
            method.monte_carlo_error(self.spec.confidence) / method.evidence.std_error
            for method in methods
            if method and method.evidence.varies
        )
        return max(errors, default=0.0) / self.spec.tolerance

    def _estimate(self, finding: Finding, judged: Judged) -> BootstrapEstimate:
        evidence, method, level = finding.evidence, judged.method, self.spec.confidence
        others = (
            named(name, evidence, level) for name in CLASSICS if method and name != method.name
        )
        return BootstrapEstimate(
            **dict(judged.estimate),
            statistic=finding.statistic.formula,
            segment=finding.segment,
            rows_used=finding.rows,
            bias=method and float(np.mean(evidence.replicates - evidence.value)),
            monte_carlo_error=method and method.monte_carlo_error(level),
            block_length=finding.drawer.blocking and finding.drawer.blocking.length,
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
