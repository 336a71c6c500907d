"""Scores each model on the same resamples, and compares it with the baseline."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, product

import numpy as np
from scipy.special import ndtri

from restrap.core.aggregates.catalog import METRICS
from restrap.core.arrays import Ints
from restrap.kinds.common.comparisons import holm, verdict
from restrap.kinds.common.results import Estimate, Interval, Notice
from restrap.kinds.common.work import Analysis, Outcome
from restrap.kinds.resampling.design import MAX_WORK, Segment, missing_values, segment_rows
from restrap.kinds.resampling.estimates import Judged, judge, trimmed
from restrap.kinds.resampling.study import Chunk, Finding, Part, Study, in_segment, replicates_table
from restrap.kinds.score_predictions.floors import least_p, least_p_of_difference
from restrap.kinds.score_predictions.layout import Layout, layout_of
from restrap.kinds.score_predictions.scoring import Entry, Scoring
from restrap.kinds.score_predictions.spec import (
    PredictionComparison,
    ScoredModel,
    ScorePredictionsResult,
    ScorePredictionsSpec,
)
from restrap.tables.columns import (
    is_complete,
    select,
)
from restrap.tables.outline import Outline

_POWER = 0.8

_Key = tuple[object, ...]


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
        return self.spec.scoring(replace(Outline.of(self.table), origin=self._origin))

    @cached_property
    def _layout(self) -> Layout:
        outline, formulas = self._scoring.scored
        assert outline.table is not None
        return layout_of(self.spec, outline.table, formulas)

    @cached_property
    def _study(self) -> Study:
        layout, (_, formulas) = self._layout, self._scoring.scored
        return Study(
            layout.table,
            formulas,
            layout.design,
            layout.scheme,
            seed=self.spec.seed,
            interval="auto",
        )

    @cached_property
    def _segments(self) -> list[tuple[Segment | None, Ints]]:
        """Each segment that has a truth, with those rows."""
        by = self.spec.design().by
        known = np.flatnonzero(is_complete(self.table, [self.spec.truth, *by]))
        found = segment_rows(select(self.table, by)[known] if by else self.table, by)
        return [(segment, known if rows is None else known[rows]) for segment, rows in found]

    def plan(self, parts: Sequence[Part]) -> Sequence[Chunk]:
        return [] if parts else self._study.chunks(range(self._resamples))

    @cached_property
    def _fewest_resamples(self) -> int:
        """With fewer, the smallest possible p-value is not significant once it is adjusted."""
        tests = sum(each.compared for each in self._scoring.entries) * len(self._segments)
        return math.ceil(2 * tests / (1 - self.spec.confidence))

    @property
    def _resamples(self) -> int:
        rows, study = self.table.height, self._study
        usual = self.spec.resamples_for(rows)
        most = min(study.most_resamples, MAX_WORK // (rows * len(self._scoring.scored[1].calls)))
        wanted = min(2 * self._fewest_resamples, most) if self.spec.resamples == "auto" else 0
        return max(usual, wanted)

    def run(self, chunk: Chunk) -> Part:
        return self._study.run(chunk)

    def merge(self, parts: Sequence[Part]) -> Outcome:
        findings = self._study.findings(parts)
        scored = list(map(self._scored, findings))
        scores = [each for each in scored if not each.entry.compared]
        notices = (notice for each in scored for notice in each.judged.notices)
        comparisons = list(self._comparisons([each for each in scored if each.entry.compared]))
        result = ScorePredictionsResult(
            rows_used=self._study.cases.used,
            rows_dropped=self._study.cases.dropped,
            warnings=trimmed([*self._notices(scores), *notices]),
            resamples=findings[0].resamples,
            models=list(_models(scores)),
            comparisons=[*comparisons, *self._unjudged(comparisons)],
        )
        names = [each.judged.estimate.name for each in scored]
        return Outcome(result, {"replicates": lambda: replicates_table(findings, names)})

    def _scored(self, finding: Finding) -> _Scored:
        entry = self._scoring.entries[finding.statistic.place]
        return _Scored(
            entry, finding, judge(finding, self._name(entry), "auto", self.spec.confidence)
        )

    def _notices(self, scores: Sequence[_Scored]) -> Iterator[Notice]:
        yield from self._scoring.notices()
        yield from missing_values(self.table, [self.spec.truth, *self.spec.design().columns])
        yield from filter(None, [self._layout.notice])
        yield from self._study.design_notices()
        yield from _backwards(scores)
        scored = {_key(each.finding.segment) for each in scores}
        for segment in (each for each, _ in self._segments if _key(each) not in scored):
            message = f"{in_segment('The segment', segment)} has no row with every prediction."
            yield Notice(code="unscored_segment", message=message)
        if self._resamples + 1 < self._fewest_resamples:
            message = (
                f"So many comparisons need {self._fewest_resamples:,} resamples before the best of "
                "them is sure to count. Ask for more resamples, or for fewer comparisons."
            )
            yield Notice(code="p_floor", message=message)

    def _unjudged(self, judged: Sequence[PredictionComparison]) -> Iterator[PredictionComparison]:
        """A segment with nothing to compare must still stop a gate."""
        done = {(_key(each.segment), each.model, each.metric) for each in judged}
        compared = [each for each in self._scoring.entries if each.compared]
        interval = Interval(method="none", level=self.spec.confidence, low=None, high=None)
        for (segment, _), entry in product(self._segments, compared):
            if (_key(segment), entry.model, entry.metric) not in done:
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
                    unanswered=self._skipped[entry][_key(segment)][0],
                )

    @cached_property
    def _skipped(self) -> dict[Entry, dict[_Key, tuple[int, int]]]:
        """In each segment, the rows that only the model passed over, and only the baseline."""
        found, scoring = {}, self._scoring
        for entry in (each for each in scoring.entries if each.compared):
            ours, theirs = (
                scoring.unanswered(it, entry.metric) for it in (entry.model, scoring.baseline)
            )
            found[entry] = {
                _key(segment): (
                    int(np.sum(ours[rows] > theirs[rows])),
                    int(np.sum(theirs[rows] > ours[rows])),
                )
                for segment, rows in self._segments
            }
        return found

    def _name(self, entry: Entry) -> str:
        minus = f" − {self._scoring.baseline}" if entry.compared else ""
        return f"{entry.metric} of {entry.model}{minus}"

    def _comparisons(self, differences: Sequence[_Scored]) -> Iterator[PredictionComparison]:
        p_values = holm([each.p_value() for each in differences])
        past_margin = holm([self._p_past_margin(each) for each in differences])
        alpha = (1 - self.spec.confidence) / max(len(differences), 1)
        for each, p_value, p_past_margin in zip(differences, p_values, past_margin, strict=True):
            metric, segment = each.entry.metric, each.finding.segment
            higher_is_better = METRICS[metric].higher_is_better
            # The rows that a model passed over could undo whatever is in its favour.
            by_model, by_baseline = self._skipped[each.entry][_key(segment)]
            ahead = (each.finding.evidence.value > 0) == higher_is_better
            if by_model if ahead else by_baseline:
                p_value = math.nan
            yield PredictionComparison(
                model=each.entry.model,
                baseline=self._scoring.baseline,
                metric=metric,
                difference=each.judged.estimate,
                p_value=p_value,
                verdict=verdict(
                    each.finding.evidence.value,
                    p_value,
                    higher_is_better=higher_is_better,
                    confidence=self.spec.confidence,
                    p_past_margin=math.nan if by_model else p_past_margin,
                ),
                segment=segment,
                margin=self.spec.margin_for(metric),
                detectable_difference=each.detectable(alpha),
                unanswered=by_model,
            )

    def _p_past_margin(self, difference: _Scored) -> float:
        metric = METRICS[difference.entry.metric]
        if not (margin := self.spec.margin_for(metric.name)):
            return math.nan
        higher = metric.higher_is_better
        return difference.p_beyond(-margin if higher else margin, above=higher)


def _key(segment: Segment | None) -> _Key:
    return tuple((segment or {}).values())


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
