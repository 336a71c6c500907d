"""Turns models' joint estimates into ranks, comparisons and tables."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from restrap.analysis import comparing
from restrap.analysis.comparing import Pairs, Ranking, ScoredModels, holm
from restrap.analysis.comparison_tables import comparison_tables
from restrap.analysis.ranking.specs import LEADERS, RankingSpec
from restrap.analysis.specs import Margins, margin_for
from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.comparisons.joint import JointEstimates
from restrap.core.comparisons.max_t import MaxT
from restrap.records import Comparison, Estimate, Interval, Segment


@dataclass(frozen=True)
class JointScore:
    """Every model's score in one segment, with their joint uncertainty. Arrays are (models,)."""

    key: str
    higher_is_better: bool
    segment: Segment | None
    joint: JointEstimates
    values: Floats
    """The scores as they are reported. `low` and `high` end their intervals, found by `method`."""
    low: Floats
    high: Floats
    method: str
    span: float = math.inf
    """The largest difference that is possible."""
    skipped: Ints | None = None
    """(models, models): the items that the first left out, and the second answered."""
    contenders: Bools | None = None
    """Marks the models that have no score, and yet could hold any rank."""

    def estimate(self, model: int, level: float) -> Estimate:
        ends = {"low": self.low[model], "high": self.high[model]}
        return Estimate(
            name=self.key,
            value=self.values[model],
            std_error=self.joint.std_errors[model - self.values.size],
            interval=Interval(method=self.method, level=level, **ends),
        )

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1


@dataclass(frozen=True)
class Standings:
    """The models' ranks and comparisons. `scores` is by segment, and the first in each ranks.

    Every pair has the same standing, so that naming a baseline moves no rank. A gate is the
    exception: its comparisons are then the question, and come first as they do in other kinds.
    """

    spec: RankingSpec[Any]
    names: Sequence[str]
    first_in_table: int
    scores: Sequence[Sequence[JointScore]]
    margins: Margins

    def fields(self) -> dict[str, Any]:
        """The fields of `RankingResult`."""
        summary = comparing.summary(self.rankings, self.comparisons, self.spec.require)
        return {"baseline": self.spec.baseline, "comparisons": self.comparisons, **summary}

    def tables(self) -> dict[str, Callable[[], pl.DataFrame]]:
        return comparison_tables(self.rankings, self.comparisons)

    def models(self) -> Iterator[tuple[int, int, dict[str, Any]]]:
        """In rank order: the segment's index, the model's, and the fields of `RankedModel`."""
        for at, (scores, ranking) in enumerate(zip(self.scores, self.rankings, strict=True)):
            leaders = np.array((order := ranking.order)[:LEADERS])
            for model in order:
                fields = {
                    "name": self.names[model],
                    "segment": scores[0].segment,
                    "scores": {it.key: it.estimate(model, self.spec.confidence) for it in scores},
                    "beats": [self.names[each] for each in leaders[ranking.beats[model, leaders]]],
                }
                yield at, model, fields | ranking.places[model]

    @cached_property
    def rankings(self) -> list[Ranking]:
        return self._ranked(0, self.comparisons if self.spec.require else ())

    @cached_property
    def comparisons(self) -> list[Comparison]:
        spec, names = self.spec, self.names
        baseline = self.first_in_table if spec.baseline is None else names.index(spec.baseline)
        pairs = comparing.against(baseline, len(names))
        found = [
            (segment, metric, difference)
            for segment, scores in enumerate(self.scores)
            for metric, score in enumerate(scores)
            for difference in self._pairs(score, *pairs, margin_for(self.margins, score.key))
        ]
        differences = [difference for *_, difference in found]
        if spec.require:
            return comparing.compare(differences, spec.confidence, spec.require)
        rankings = [self.rankings, *map(self._ranked, range(1, len(self.scores[0])))]
        adjusted = [rankings[metric][segment].p_value(each) for segment, metric, each in found]
        return comparing.compare(differences, spec.confidence, None, adjusted)

    def _ranked(self, metric: int, settled: Sequence[Comparison] = ()) -> list[Ranking]:
        segments = [self._scored_models(scores[metric]) for scores in self.scores]
        return comparing.rank(segments, self.spec.confidence, settled)

    def _scored_models(self, score: JointScore) -> ScoredModels:
        max_t = MaxT(score.joint, self.spec.seed)

        def adjust(model: Ints, baseline: Ints, p_values: Floats) -> Floats:
            """Max-t, or Holm's where smaller: it is exact for one pair, and has no floor."""
            bound = holm(p_values)
            if np.count_nonzero(bound > p_values) == 0:
                return bound
            return np.minimum(bound, max_t(model, baseline, p_values))

        pairs = self._pairs(score, *comparing.every_pair(len(self.names)))
        return ScoredModels(score.joint.values, pairs, adjust, contenders=score.contenders)

    def _pairs(
        self, score: JointScore, model: Ints, baseline: Ints, margin: float | None = None
    ) -> Pairs:
        found, std_error = score.joint.differences(model, baseline)
        low, high = found.ends(self.spec.confidence)
        side = score.sign
        return Pairs(
            names=self.names,
            metric=score,
            method="t",
            level=self.spec.confidence,
            model=model,
            baseline=baseline,
            value=found.value,
            std_error=std_error,
            low=np.minimum(low.clip(-score.span), found.value),
            high=np.maximum(high.clip(max=score.span), found.value),
            p_value=found.p_value(),
            margin=margin,
            p_past_margin=found.p_beyond(-side * margin, side) if margin else None,
            segment=score.segment,
            skipped=score.skipped,
        )
