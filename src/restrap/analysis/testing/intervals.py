"""Bounds a test's p-values by the default bootstrap interval of its statistic."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from restrap.analysis.resampling.bootstrap import Chunk, Part, SegmentedBootstrap
from restrap.analysis.resampling.dependence import RowDependence
from restrap.analysis.resampling.design import SamplingDesign
from restrap.analysis.resampling.estimates import estimated
from restrap.analysis.resampling.schemes import BlockScheme, IidScheme
from restrap.analysis.testing.dependence import dependence_notice
from restrap.analysis.testing.models import HypothesisSpec
from restrap.analysis.testing.p_values import Safeguard
from restrap.core.intervals.choice import Method
from restrap.formula.statistics import Formulas
from restrap.records import Notice

_NO_INTERVAL = Notice(
    code="undefined",
    message=(
        "The statistic hangs on a group of one row or cluster, whose variation is unknown, so "
        "`p_value` can show nothing. `textbook_p_value` assumes that it varies as the others do."
    ),
)


class IntervalCheck:
    """A bootstrap of one formula, as the `bootstrap` kind would run it.

    `null` is its value under the hypothesis. If `folded`, the test is of its distance from 0.
    """

    def __init__(
        self,
        table: pl.DataFrame,
        formulas: Formulas,
        design: SamplingDesign,
        null: float,
        spec: HypothesisSpec[Any],
        dependence: RowDependence | None = None,
        folded: bool = False,
    ) -> None:
        self._null, self._spec, self._folded = null, spec, folded
        self._notice = dependence_notice(dependence) if dependence else None
        if dependence is not None:
            table, design = dependence.resampled(table, design)
        serial = dependence is not None and dependence.serial
        scheme = BlockScheme(method="stationary") if serial else IidScheme()
        self._bootstrap = SegmentedBootstrap(
            table, formulas, design, scheme, seed=spec.seed, interval="auto"
        )

    def chunks(self) -> list[Chunk]:
        return self._bootstrap.chunks(range(self._spec.resamples))

    def run(self, chunk: Chunk) -> Part:
        return self._bootstrap.run(chunk)

    def safeguard(self, parts: Sequence[Part]) -> Safeguard:
        (replicated,) = self._bootstrap.results(parts)
        method = estimated(replicated, "", "auto", self._spec.confidence).method
        if method is None:
            return Safeguard(0.5, 0.5, _NO_INTERVAL)
        tails = (_tail(method, self._null, self._spec.confidence, above=up) for up in (False, True))
        # An interval at its own floor says nothing against a p that is smaller still.
        floor = 1 / (replicated.evidence.replicates.size + 1)
        less, greater = (0.0 if tail <= floor else tail for tail in tails)
        found = Safeguard(less, greater, self._notice, replicated.resamples)
        return found.folded() if self._folded else found


def _tail(method: Method, null: float, confidence: float, *, above: bool) -> float:
    """An end can waver as the level rises, so those at the spec's own level have the last word."""
    tails = (1 - confidence) / np.array([2, 1])
    gaps = method.curve(tails) - null if above else null - method.curve(1 - tails)
    holding = tails[~(gaps > 0)] * (1 + 1e-9)
    return float(np.max(holding, initial=method.tail_probability(null, above=above)))
