"""Scores each model on the same resamples, and compares it with the baseline."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, groupby, product

import numpy as np
from scipy.special import ndtri

from restrap.core.aggregates.catalog import METRICS
from restrap.kinds.common.comparisons import holm, verdict
from restrap.kinds.common.results import Estimate, Interval, Notice
from restrap.kinds.common.work import Analysis, Outcome
from restrap.kinds.resampling.design import MAX_WORK, Segment
from restrap.kinds.resampling.estimates import Judged, judge, trimmed
from restrap.kinds.resampling.study import Chunk, Finding, Part, Study, in_segment, replicates_table
from restrap.kinds.score_predictions.floors import least_p, least_p_of_difference
from restrap.kinds.score_predictions.scoring import Entry, Scoring
from restrap.kinds.score_predictions.spec import (
    PredictionComparison,
    ScoredModel,
    ScorePredictionsResult,
    ScorePredictionsSpec,
)
from restrap.tables.columns import complete_rows, joint_codes, one_row_each, plain, unnamed
from restrap.tables.outline import Outline

_POWER = 0.8


@dataclass(frozen=True)
class _Scored:
    entry: Entry
    finding: Finding
    judged: Judged

    def p_value(self) -> float:
        """For any difference, on either side."""
        chance = np.min([self.p_beyond(0, above=side) for side in (True, False)])
        return float(np.maximum(chance, least_p_of_difference(self.finding)))

    def p_beyond(self, null: float, *, above: bool) -> float:
        """Twice the one-sided p-value, so that it agrees with the two-sided interval."""
        if self.judged.method is None:
            return math.nan
        return max(2 * self.judged.method.chance_beyond(null, above=above), least_p(self.finding))

    def detectable(self, alpha: float) -> float:
        if self.judged.method is None:
            return math.nan
        low, high = self.judged.method.ends(1 - alpha)
        return float((high - low) / 2 * (1 + ndtri(_POWER) / ndtri(1 - alpha / 2)))


class ScorePredictions(Analysis[ScorePredictionsSpec, Chunk, Part]):
    @cached_property
    def _scoring(self) -> Scoring:
        return self.spec.scoring(Outline.of(self.table))

    @cached_property
    def _study(self) -> Study:
        spec, formulas = self.spec, self._scoring.formulas()
        return Study(
            self.table, formulas, spec.design(), spec.scheme, seed=spec.seed, interval="auto"
        )

    def plan(self, parts: Sequence[Part]) -> Sequence[Chunk]:
        return [] if parts else self._study.chunks(range(self._resamples))

    @cached_property
    def _fewest_resamples(self) -> int:
        """With fewer, the smallest possible p-value is not significant once it is adjusted."""
        tests = sum(each.compared for each in self._scoring.entries) * len(self._study.segments)
        return math.ceil(2 * tests / (1 - self.spec.confidence))

    @property
    def _resamples(self) -> int:
        rows, study = self.table.height, self._study
        usual = self.spec.resamples_for(rows)
        most = min(study.most_resamples, MAX_WORK // (rows * len(study.usable.formulas.calls)))
        wanted = min(2 * self._fewest_resamples, most) if self.spec.resamples == "auto" else 0
        return max(usual, wanted)

    def run(self, chunk: Chunk) -> Part:
        return self._study.run(chunk)

    def merge(self, parts: Sequence[Part]) -> Outcome:
        findings = self._study.findings(parts)
        scored = [
            _Scored(entry, finding, judge(finding, self._name(entry), "auto", self.spec.confidence))
            for entry, finding in zip(cycle(self._scoring.entries), findings)
        ]
        scores = [each for each in scored if not each.entry.compared]
        notices = (notice for each in scored for notice in each.judged.notices)
        result = ScorePredictionsResult(
            rows_used=self._study.usable.table.height,
            rows_dropped=self._study.usable.dropped,
            warnings=trimmed([*self._study.notices(), *notices, *self._notices(scores)]),
            resamples=findings[0].resamples,
            models=list(_models(scores)),
            comparisons=[
                *self._comparisons([each for each in scored if each.entry.compared]),
                *self._unjudged(),
            ],
        )
        names = [each.judged.estimate.name for each in scored]
        return Outcome(result, {"replicates": lambda: replicates_table(findings, names)})

    def _notices(self, scores: Sequence[_Scored]) -> Iterator[Notice]:
        yield from _backwards(scores)
        for segment in self._unscored_segments:
            message = f"{in_segment('The segment', segment)} has no row with every prediction."
            yield Notice(code="unscored_segment", message=message)
        if self._resamples + 1 < self._fewest_resamples:
            message = (
                f"So many comparisons need {self._fewest_resamples:,} resamples before the best of "
                "them is sure to count. Ask for more resamples, or for fewer comparisons."
            )
            yield Notice(code="p_floor", message=message)

    @cached_property
    def _unscored_segments(self) -> list[Segment]:
        """Those that have truths, and lost all their rows to missing predictions."""
        by = self.spec.design().by
        if not by or not self._study.usable.dropped:
            return []
        known = complete_rows(self.table, [self.spec.truth, *by])
        rows = one_row_each(joint_codes(map(known.get_column, by), known.height))
        found = zip(*(plain(unnamed(known, name)[rows]) for name in by), strict=True)
        scored = {tuple(each[name] for name in by) for each, _ in self._study.segments if each}
        return [dict(zip(by, each, strict=True)) for each in found if each not in scored]

    def _unjudged(self) -> Iterator[PredictionComparison]:
        """A segment with nothing to compare must still stop a gate."""
        compared = [each for each in self._scoring.entries if each.compared]
        interval = Interval(method="none", level=self.spec.confidence, low=None, high=None)
        for segment, entry in product(self._unscored_segments, compared):
            name = in_segment(self._name(entry), segment)
            yield PredictionComparison(
                model=entry.model,
                baseline=self._scoring.baseline,
                metric=entry.metric,
                difference=Estimate(name=name, value=None, std_error=None, interval=interval),
                p_value=None,
                verdict="inconclusive",
                segment=segment,
                margin=self.spec.margin_for(entry.metric),
                detectable_difference=None,
            )

    def _name(self, entry: Entry) -> str:
        minus = f" − {self._scoring.baseline}" if entry.compared else ""
        return f"{entry.metric} of {entry.model}{minus}"

    def _comparisons(self, differences: Sequence[_Scored]) -> Iterator[PredictionComparison]:
        p_values = holm([each.p_value() for each in differences])
        past_margin = holm([self._p_past_margin(each) for each in differences])
        alpha = (1 - self.spec.confidence) / max(len(differences), 1)
        for each, p_value, p_past_margin in zip(differences, p_values, past_margin, strict=True):
            metric = each.entry.metric
            yield PredictionComparison(
                model=each.entry.model,
                baseline=self._scoring.baseline,
                metric=metric,
                difference=each.judged.estimate,
                p_value=p_value,
                verdict=verdict(
                    each.finding.evidence.value,
                    p_value,
                    higher_is_better=METRICS[metric].higher_is_better,
                    confidence=self.spec.confidence,
                    p_past_margin=p_past_margin,
                ),
                segment=each.finding.segment,
                margin=self.spec.margin_for(metric),
                detectable_difference=each.detectable(alpha),
            )

    def _p_past_margin(self, difference: _Scored) -> float:
        metric = METRICS[difference.entry.metric]
        if not (margin := self.spec.margin_for(metric.name)):
            return math.nan
        higher = metric.higher_is_better
        return difference.p_beyond(-margin if higher else margin, above=higher)


def _models(scores: Sequence[_Scored]) -> Iterator[ScoredModel]:
    for (name, segment), own in groupby(scores, lambda it: (it.entry.model, it.finding.segment)):
        estimates = {each.entry.metric: each.judged.estimate for each in own}
        yield ScoredModel(name=name, segment=segment, scores=estimates)


def _backwards(scores: Sequence[_Scored]) -> Iterator[Notice]:
    for each in scores:
        estimate = each.judged.estimate
        if each.entry.metric == "roc_auc" and (estimate.interval.high or 1) < 0.5:
            message = f"{estimate.name} is below 0.5. Is it a score for the other class?"
            yield Notice(code="worse_than_chance", message=message)
